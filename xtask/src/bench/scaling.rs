//! How the cost of a recording grows with ten times the duration, threads, stacks or code.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::Bench;
use super::measure::Usage;
use super::table::Table;
use super::workload::Workload;
use crate::host;

pub const PACKAGES: &[&str] = &["gcc"];

#[derive(Clone, Copy)]
struct Size {
    seconds: u32,
    threads: u32,
    stacks: u32,
    functions: u32,
}

const BASE: Size = Size {
    seconds: 3,
    threads: 1,
    stacks: 100,
    functions: 100,
};

/// The part of the size that a case varies.
type Part = fn(&mut Size) -> &mut u32;

/// Each has its smaller value.
const CASES: [(&str, Part, u32); 4] = [
    ("seconds", |size| &mut size.seconds, 3),
    ("threads", |size| &mut size.threads, 20),
    ("stacks", |size| &mut size.stacks, 2000),
    ("functions", |size| &mut size.functions, 50_000),
];

pub fn run(bench: &Bench) -> Result<()> {
    let table = Table::begin(
        "An attach at 9,999 Hz, beyond its duration, beside a tenth the size",
        "a tenth",
    );
    for (name, part, small) in CASES.into_iter().filter(|(name, ..)| bench.wants(name)) {
        let attach = |value| {
            let mut size = BASE;
            *part(&mut size) = value;
            cost(bench, size)
        };
        let case = format!("{} {name}", 10 * small);
        bench.compare(&table, &case, Some(10.0), || {
            Ok([attach(10 * small)?, attach(small)?])
        })?;
    }
    Ok(())
}

fn cost(bench: &Bench, size: Size) -> Result<Usage> {
    let bulk = format!("-DBULK={}", size.functions);
    let mut wide = Command::new(host::compile("wide", &[&bulk], bench.scratch())?);
    wide.args([size.threads, size.stacks].map(|number| number.to_string()));
    let mut target = Workload::default().with(&mut wide)?.warm()?;
    let mut ebprof = bench.ebprof();
    ebprof.args(["-F9999", "--budget=off", "--pid", &target.pid()]);
    let used = Usage::of(ebprof.arg(format!("-d{}", size.seconds)))?;
    target.check()?;
    Ok(used.beyond(Duration::from_secs(size.seconds.into())))
}
