//! The list of functions, as a table and as JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::binary::functions::{Function, Module};
use crate::binary::probe::{self, Cost, Plan, Request, Site, Unprobeable};
use crate::profile::printable;

/// Longer names push what follows them to the right.
const NAME_ALIGNED: usize = 40;
/// How many aliases the table lists.
const MAX_ALIASES: usize = 4;

const LEGEND: &str = "\
cheap: the kernel emulates the probed instructions, at under 1 µs a hit
dear: it has to step through them, at about 1 µs on bare metal and 10 µs in a virtual machine
mixed: some of each";

/// One function.
#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mangled: Option<&'a str>,
    module: &'a str,
    address: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<Probes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Probes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inexact: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    untimed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unprobeable: Option<String>,
}

#[derive(Serialize)]
struct Probes {
    cost: &'static str,
    sites: Vec<String>,
}

/// Plans how each function would be counted, and how it would be timed.
pub fn rows<'a>(
    module: &Module<'a, '_>,
    functions: &'a [Function],
    options: probe::Options,
) -> Vec<Row<'a>> {
    let plans = |timed| {
        let requests: Vec<_> = functions
            .iter()
            .map(|function| Request { function, timed })
            .collect();
        probe::plan(module.catalog, &requests, options)
    };
    let plans = plans(false).into_iter().zip(plans(true));
    let rows = functions.iter().zip(plans);
    let mut rows: Vec<_> = rows
        .map(|(function, (count, time))| Row::new(module.path, function, count, time.ok()))
        .collect();
    rows.sort_by_key(|row| row.name);
    rows
}

impl<'a> Row<'a> {
    fn new(
        module: &'a str,
        function: &'a Function,
        count: Result<Plan, Unprobeable>,
        time: Option<Plan>,
    ) -> Self {
        let unprobeable = count.as_ref().err().map(Unprobeable::to_string);
        let count = count.unwrap_or_else(|_| Plan {
            aliases: function.aliases.clone(),
            ..Plan::default()
        });
        let time = time.unwrap_or_default();
        let can_time = time.sites.iter().any(|site| site.enters.is_some());
        Self {
            name: &function.name,
            mangled: function.mangled.as_deref(),
            module,
            address: format!("{:#x}", function.entry.0),
            count: Probes::of(&count.sites),
            time: Probes::of(&time.sites).filter(|_| can_time),
            aliases: count.aliases,
            inexact: count.inexact,
            untimed: time.untimed,
            unprobeable,
        }
    }

    fn notes(&self) -> Vec<String> {
        let labelled = |label: &str, reason: &String| format!("{label}: {reason}");
        let mut notes = Vec::new();
        notes.extend(
            self.unprobeable
                .iter()
                .map(|reason| labelled("cannot be probed", reason)),
        );
        notes.extend(
            self.inexact
                .iter()
                .map(|reason| labelled("not exact", reason)),
        );
        notes.extend(
            self.untimed
                .iter()
                .map(|reason| labelled("not always timed", reason)),
        );
        let (listed, others) = self.aliases.split_at(self.aliases.len().min(MAX_ALIASES));
        match (listed.join(", "), others.len()) {
            (names, _) if names.is_empty() => {}
            (names, 0) => notes.push(format!("same code as {names}")),
            (names, more) => notes.push(format!("same code as {names} and {more} more")),
        }
        notes
    }
}

impl Probes {
    fn of(sites: &[Site]) -> Option<Self> {
        let has = |cost| sites.iter().any(|site| site.cost == cost);
        let cost = match (has(Cost::Emulated), has(Cost::Stepped)) {
            (true, true) => "mixed",
            (true, false) => "cheap",
            (false, true) => "dear",
            (false, false) => return None,
        };
        let mut sites: Vec<_> = sites
            .iter()
            .map(|site| format!("{:#x}", site.address.0))
            .collect();
        sites.dedup();
        Some(Self { cost, sites })
    }
}

pub fn write_text(rows: &[Row<'_>], out: &mut dyn Write) -> io::Result<()> {
    for rows in rows.chunk_by(|one, other| one.module == other.module) {
        let widest = |width: fn(&Row<'_>) -> usize| rows.iter().map(width).max().unwrap_or(0);
        let address = widest(|row| row.address.len()).max("address".len());
        let name = widest(|row| row.name.chars().count()).min(NAME_ALIGNED);
        writeln!(out, "{}\n", printable(rows[0].module))?;
        writeln!(out, "{:>address$}  --count  --time  function", "address")?;
        for row in rows {
            let cost = |probes: &Option<Probes>| probes.as_ref().map_or("-", |probes| probes.cost);
            let (count, time, notes) = (cost(&row.count), cost(&row.time), row.notes().join("; "));
            let line = format!(
                "{:>address$}  {count:7}  {time:6}  {:name$}  {notes}",
                row.address, row.name
            );
            writeln!(out, "{}", printable(line.trim_end()))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{LEGEND}")
}
