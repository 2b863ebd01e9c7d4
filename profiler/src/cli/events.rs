//! `ebprof events`: the events of a CPU, and the exact bits that an event becomes.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::output::buffered;
use super::{UsageError, notice};
use crate::event::{self, Catalog, Encoding, Entry, Section, Spec};
use crate::kernel;
use crate::profile::printable;
use crate::report::write_json;

#[derive(clap::Args)]
pub struct Options {
    /// Only events with this in their name, masks or description; * and ? are wildcards
    pattern: Option<String>,
    /// The events of this CPU model, by libpfm4's or OProfile's name, such as skl or core_2
    #[arg(long, value_name = "CPU")]
    model: Option<String>,
    /// Show the attributes that this event is opened with; repeatable
    #[arg(long, value_name = "EVENT", conflicts_with = "pattern")]
    encode: Vec<String>,
    /// Print JSON: an array of events, or with --encode one line for each event
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let catalog = match &options.model {
        Some(model) => Catalog::of_model(model).map_err(classify)?,
        None => Catalog::of_this_machine(),
    };
    if options.encode.is_empty() {
        list(&catalog, &options)?;
    } else {
        let specs = catalog.parse(&options.encode).map_err(classify)?;
        buffered(io::stdout(), |out| {
            specs
                .iter()
                .try_for_each(|spec| write_spec(spec, options.json, out))
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// All but a missing library are mistakes on the command line.
fn classify(error: event::Error) -> anyhow::Error {
    match error {
        event::Error::Library(_) => error.into(),
        _ => UsageError(error.to_string()).into(),
    }
}

fn list(catalog: &Catalog, options: &Options) -> anyhow::Result<()> {
    let pattern = options.pattern.as_deref().unwrap_or_default();
    let is_there = |entry: &Entry| match &options.model {
        Some(_) => entry.to_try.is_empty(),
        None => entry.to_try.is_empty() || !entry.to_try.iter().all(kernel::lacks_event),
    };
    let mut sections = catalog.sections();
    for section in &mut sections {
        section
            .entries
            .retain(|entry| entry.matches(pattern) && is_there(entry));
    }
    sections.retain(|section| !section.entries.is_empty());
    let gap = catalog.gap();
    if sections.is_empty() {
        let gap = gap.map(|gap| format!("; {gap}")).unwrap_or_default();
        anyhow::bail!("no event matches '{pattern}'{gap}");
    }
    buffered(io::stdout(), |out| {
        if !options.json {
            return write_sections(&sections, out);
        }
        let entries: Vec<_> = sections
            .iter()
            .flat_map(|section| &section.entries)
            .collect();
        write_json(&entries, out)
    })?;
    gap.into_iter().for_each(notice);
    Ok(())
}

fn write_sections(sections: &[Section], out: &mut dyn Write) -> io::Result<()> {
    for (index, section) in sections.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{}", section.title)?;
        let width = section
            .entries
            .iter()
            .map(|entry| entry.name.len())
            .max()
            .unwrap_or(0);
        for entry in &section.entries {
            let code = entry
                .code
                .as_ref()
                .map(|code| format!("{code}  "))
                .unwrap_or_default();
            write!(out, "  {:width$}  {code}{}", entry.name, entry.description)?;
            if let Some(alias) = entry.aliases.first() {
                write!(out, " (also {alias})")?;
            }
            writeln!(out, "{}", if entry.precise { " [precise]" } else { "" })?;
            for mask in &entry.masks {
                let name = format!("  :{}", mask.name);
                let default = if mask.default { " [default]" } else { "" };
                writeln!(
                    out,
                    "  {name:width$}  {}  {}{default}",
                    mask.value, mask.description
                )?;
            }
        }
    }
    Ok(())
}

fn write_spec(spec: &Spec, as_json: bool, out: &mut dyn Write) -> io::Result<()> {
    if !as_json {
        return spec.encodings.iter().try_for_each(|encoding| {
            let line = encoding.describe(&encoding.attributes(spec.rate));
            writeln!(out, "{}: {line}", printable(&spec.name))
        });
    }
    let pmus: Vec<_> = spec
        .encodings
        .iter()
        .map(|encoding| attributes(spec, encoding))
        .collect();
    let mut first = pmus[0].clone();
    if pmus.len() > 1 {
        first["pmus"] = pmus.into();
    }
    writeln!(out, "{first}")
}

fn attributes(spec: &Spec, encoding: &Encoding) -> Value {
    let attr = encoding.attributes(spec.rate);
    let mut object =
        json!({"name": spec.name, "type": attr.type_, "precise_ip": attr.precise_ip()});
    for (name, config) in Encoding::configs(&attr) {
        object[name] = format!("{config:#x}").into();
    }
    for (name, is_set) in Encoding::flags(&attr) {
        object[name] = is_set.into();
    }
    if let Some((name, value)) = Encoding::rate(&attr) {
        object[name] = value.into();
    }
    if let Some(pmu) = &encoding.pmu {
        object["pmu"] = pmu.as_str().into();
    }
    if let Some(cpus) = &encoding.cpus {
        object["cpus"] = cpus.as_slice().into();
    }
    object
}
