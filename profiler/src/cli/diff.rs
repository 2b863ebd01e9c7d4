//! `ebprof diff`: tells what got slower or faster, and what is only noise.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{UsageError, input, notice, output};
use crate::profile::{Measure, Metric};
use crate::report::{Diff, Report, View};

const REGRESSION: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    /// The earlier profile
    before: PathBuf,
    /// The later profile
    after: PathBuf,
    /// What to compare [default: time]
    #[arg(long, value_enum, ignore_case = true)]
    metric: Option<Metric>,
    /// Exit with status 3 if something grew by more than this, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    output: output::Options,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    let valid = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    valid.ok_or("give a number of percent, such as 10")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let outputs = options.output.resolve()?;
    let settings = outputs.settings();
    if !outputs.formats().all(Diff::can_write) {
        let message = "a comparison can be written as text, json, folded, svg or html";
        return Err(UsageError(message.into()).into());
    }
    if settings.view != View::Flat || !settings.annotate.is_empty() {
        let message = "a comparison is by function; for one by stack, add -o diff.html";
        return Err(UsageError(message.into()).into());
    }
    let load = |path| input::load(path, &options.output.debug_dirs);
    let (before, after) = (load(&options.before)?, load(&options.after)?);
    for (role, profile) in [("before", &before), ("after", &after)] {
        outputs.check_events(profile.events.clone())?;
        if !profile.events.is_empty() && settings.measure(profile)? == Measure::Calls {
            let message = "--show picks the event to compare; for calls, use --metric per-call";
            return Err(UsageError(message.into()).into());
        }
        for warning in outputs.warnings(profile) {
            notice(format_args!("warning: {role}: {warning}"));
        }
    }
    let (before, after) = (
        Report::new(&before, settings)?,
        Report::new(&after, settings)?,
    );
    let diff = Diff::new([&before, &after], options.metric)?;
    outputs.write_each(|format, terminal, out| diff.write(format, terminal, out))?;

    let Some(limit) = options.fail_above else {
        return Ok(ExitCode::SUCCESS);
    };
    let regressions = diff.regressions(limit);
    if regressions.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    notice(format_args!(
        "grew by more than {limit}%: {}",
        regressions.join(", ")
    ));
    Ok(ExitCode::from(REGRESSION))
}
