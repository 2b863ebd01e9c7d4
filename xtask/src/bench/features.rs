//! What each option of a recording adds to the profiler's own cost.

use std::time::Duration;

use anyhow::Result;

use super::Bench;
use super::measure::Usage;
use super::table::Table;
use super::workload::Workload;

pub const PACKAGES: &[&str] = &["redis-server"];

const RUN: Duration = Duration::from_secs(3);

const CASES: [(&str, &str); 9] = [
    ("three events", "-e cpu-clock,page-faults,context-switches"),
    ("--off-cpu", "--off-cpu"),
    ("--count", "--count serverCron"),
    ("--time", "--time serverCron"),
    ("--callers", "--count setCommand --callers=all"),
    ("--during", "--during serverCron"),
    ("--count-hot", "--count-hot 10"),
    ("--every", "--every 1s -o every.pb.gz"),
    (
        "all formats",
        "-o a.pb.gz -o a.html -o a.svg -o a.json -o a.folded",
    ),
];

pub fn run(bench: &Bench) -> Result<()> {
    let title = "A 3 s attach to Redis at 999 Hz, beyond its duration, beside one with no options";
    let table = Table::begin(title, "plain");
    let mut target = Workload::redis(bench.scratch())?;
    let attach = |options: &str| {
        let mut ebprof = bench.ebprof();
        ebprof.args([
            "-F999",
            "--pid",
            &target.pid(),
            "-d",
            &RUN.as_secs().to_string(),
        ]);
        ebprof.args(options.split_whitespace());
        Usage::of(ebprof.current_dir(bench.scratch())).map(|used| used.beyond(RUN))
    };
    for (case, options) in CASES.into_iter().filter(|(case, _)| bench.wants(case)) {
        bench.compare(&table, case, None, || Ok([attach(options)?, attach("")?]))?;
    }
    target.check()
}
