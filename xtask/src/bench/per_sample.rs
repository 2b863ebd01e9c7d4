//! What one sample of 30 frames costs: in the program, and in all to the target.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::Bench;
use super::bpf_time::Statistics;
use super::sampling::perf;
use super::table::{Table, Unit};
use crate::host;

pub const PACKAGES: &[&str] = &["bpftool", "gcc", "linux-perf"];

const HERTZ: u32 = 999;
const GOAL_S: f64 = 3e-6;

/// What one sample costs the program built from `gaps.c`.
pub fn loss_s(bench: &Bench, program: &Path) -> Result<f64> {
    gap_s(&mut sampling(bench, program, "3"))
}

fn sampling(bench: &Bench, program: &Path, seconds: &str) -> Command {
    let mut command = bench.ebprof();
    command
        .args(["-q", &format!("-F{HERTZ}"), "--"])
        .arg(program)
        .arg(seconds);
    command
}

fn gap_s(command: &mut Command) -> Result<f64> {
    let output = host::output(command.stderr(Stdio::null()))?;
    Ok(output.trim().parse::<f64>().context("no median")? / 1e9)
}

pub fn run(bench: &Bench) -> Result<()> {
    let program = host::compile("gaps", &[], bench.scratch())?;
    let rate = format!("-F{HERTZ}");
    let [ours, perfs, in_program] = bench.medians(|| {
        let ours = loss_s(bench, &program)?;
        let perfs = gap_s(
            perf(bench)
                .args([
                    "record",
                    "--call-graph=dwarf",
                    "--output=gaps.data",
                    &rate,
                    "--",
                ])
                .arg(&program)
                .arg("3"),
        )?;
        let statistics = Statistics::enable()?;
        let mut child = sampling(bench, &program, "4")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let before = statistics.seconds_after(Duration::from_secs(1), child.id());
        let start = std::time::Instant::now();
        let after = statistics.seconds_after(Duration::from_secs(2), child.id());
        let samples = start.elapsed().as_secs_f64() * f64::from(HERTZ);
        child.wait()?;
        Ok([ours, perfs, (after? - before?) / samples])
    })?;
    let table = Table::begin(
        "One sample of 30 frames, beside perf record --call-graph dwarf",
        "perf",
    );
    table.row(
        "30 frames",
        "target's loss",
        Unit::Seconds,
        [ours, perfs],
        Some(1.0),
    );
    let table = Table::begin("The same sample, by the kernel's statistics", "limit");
    table.row(
        "30 frames",
        "BPF time",
        Unit::Seconds,
        [in_program, GOAL_S],
        Some(1.0),
    );
    Ok(())
}
