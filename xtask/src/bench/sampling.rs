//! What it costs to get named, whole stacks from a running program: ebprof, and each of its peers.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use super::measure::{Limit, Usage};
use super::table::{Table, Unit};
use super::workload::Workload;
use super::{Bench, crates};
use crate::{host, vm};

pub const PACKAGES: &[&str] = &["gcc", "linux-perf", "python3", "redis-server"];

const SECONDS: u64 = 5;
const HERTZ: &str = "999";
/// The file in the scratch folder that each profiler saves.
pub const SAVED: &str = "saved";

pub type Start = fn(&Path) -> Result<Workload>;

/// A guest has the first three.
pub const WORKLOADS: [(&str, Start); 5] = [
    ("python3", Workload::python),
    ("tiny C", Workload::tiny_c),
    ("Redis", Workload::redis),
    ("Node", Workload::node),
    ("rustc", Workload::rustc),
];

/// Wall time beyond the recording, CPU time, peak memory and the size of the saved file.
type Cost = [f64; 4];

const MEASURES: [(&str, Unit); 4] = [
    ("wall time beyond it", Unit::Seconds),
    ("CPU time", Unit::Seconds),
    ("peak memory", Unit::Bytes),
    ("saved file", Unit::Bytes),
];

/// Records a target, and ends it as soon as the profiler can do without it.
type Attach = fn(&Bench, Workload) -> Result<Cost>;

struct Peer {
    name: &'static str,
    method: &'static str,
    attach: Attach,
    /// For each measure, the most that ebprof's figure should be of the peer's.
    goals: [Option<f64>; 4],
}

const HALF: [Option<f64>; 4] = [Some(0.5), Some(0.5), Some(1.0), None];

pub fn beside_perf(bench: &Bench) -> Result<()> {
    let peer = Peer {
        name: "perf",
        method: "perf record --call-graph dwarf plus perf report --no-inline",
        attach: |bench, mut target| {
            let (pid, seconds) = (target.pid(), SECONDS.to_string());
            let recorded = perf_record(bench, &["--pid", &pid, "--", "sleep", &seconds])?;
            target.check()?;
            drop(target);
            cost(bench, recorded.then(perf_report(bench)?), SECONDS)
        },
        goals: [0.25, 0.25, 0.5, 0.01].map(Some),
    };
    let table = compare(bench, &peer)?;
    if bench.wants("-- true") {
        let launch = ["--", "true"];
        let figures = in_turn(bench, || {
            let ours = cost(bench, ebprof(bench, &launch)?, 0)?;
            let perfs = perf_record(bench, &launch)?.then(perf_report(bench)?);
            Ok([ours, cost(bench, perfs, 0)?])
        })?;
        print(&table, "-- true", figures, [Some(1.0), None, None, None]);
    }
    Ok(())
}

/// With no PMU it demands a kernel setting, even of root. That is changed only in a guest.
pub fn beside_samply(bench: &Bench) -> Result<()> {
    const PARANOIA: &str = "/proc/sys/kernel/perf_event_paranoid";
    if vm::is_guest() {
        fs::write(PARANOIA, "1")?;
    } else if fs::read_to_string(PARANOIA)?.trim().parse::<i32>()? > 1 {
        return bench.in_guest("samply", &crates::SAMPLY.path());
    }
    let peer = Peer {
        name: "samply",
        method: "samply record --save-only --unstable-presymbolicate",
        attach: |bench, mut target| {
            let mut samply = Command::new(crates::SAMPLY.path());
            samply.args(["record", "--save-only", "--unstable-presymbolicate"]);
            samply.args(["--rate", HERTZ, "--pid", &target.pid(), "--output", SAVED]);
            // It ignores --duration on Linux.
            let limit = Limit {
                time: Duration::from_secs(SECONDS),
                from: "Recording process",
            };
            samply.stdin(Stdio::null()).stdout(Stdio::null());
            let used = Usage::until(samply.current_dir(bench.scratch()), Some(limit))?;
            target.check()?;
            cost(bench, used, SECONDS)
        },
        goals: HALF,
    };
    compare(bench, &peer).map(drop)
}

/// It samples every process until it has loaded its target's tables, so it runs only in a guest.
pub fn beside_profile_bee(bench: &Bench) -> Result<()> {
    if !vm::is_guest() {
        return bench.in_guest("profile-bee", &crates::PROFILE_BEE.path());
    }
    host::run(Command::new("mount").args(["-t", "tracefs", "tracefs", "/sys/kernel/tracing"]))?;
    let peer = Peer {
        name: "probee",
        method: "probee --dwarf",
        attach: |bench, mut target| {
            let mut probee = Command::new(crates::PROFILE_BEE.path());
            probee.args(["--dwarf", "--frequency", HERTZ, "--pid", &target.pid()]);
            probee.args(["--time", &(1000 * SECONDS).to_string(), "--collapse", SAVED]);
            let used = Usage::of(probee.current_dir(bench.scratch()))?;
            target.check()?;
            cost(bench, used, SECONDS)
        },
        goals: HALF,
    };
    compare(bench, &peer).map(drop)
}

fn compare(bench: &Bench, peer: &Peer) -> Result<Table> {
    let title = format!("A {SECONDS} s attach at {HERTZ} Hz, beside {}", peer.method);
    let table = Table::begin(&title, peer.name);
    let workloads = &WORKLOADS[..if vm::is_guest() { 3 } else { WORKLOADS.len() }];
    for (case, start) in workloads.iter().filter(|(case, _)| bench.wants(case)) {
        // Each gets a fresh target, so that both see the same stretch of its work.
        let figures = in_turn(bench, || {
            let ours = attach_ebprof(bench, start(bench.scratch())?)?;
            Ok([ours, (peer.attach)(bench, start(bench.scratch())?)?])
        })?;
        print(&table, case, figures, peer.goals);
    }
    Ok(table)
}

/// For each measure, the medians of ebprof and of its peer.
fn in_turn(bench: &Bench, mut both: impl FnMut() -> Result<[Cost; 2]>) -> Result<[[f64; 2]; 4]> {
    let figures: [f64; 8] = bench.medians(|| {
        let costs = both()?;
        Ok(std::array::from_fn(|at| costs[at % 2][at / 2]))
    })?;
    Ok(std::array::from_fn(|at| {
        [figures[2 * at], figures[2 * at + 1]]
    }))
}

fn print(table: &Table, case: &str, figures: [[f64; 2]; 4], goals: [Option<f64>; 4]) {
    for (((measure, unit), figures), goal) in MEASURES.into_iter().zip(figures).zip(goals) {
        table.row(case, measure, unit, figures, goal);
    }
}

/// Adds the size of the saved file, and removes that.
fn cost(bench: &Bench, used: Usage, recorded_s: u64) -> Result<Cost> {
    let saved = bench.scratch().join(SAVED);
    let bytes = fs::metadata(&saved)?.len();
    fs::remove_file(saved)?;
    let beyond_s = used.wall_s - recorded_s as f64;
    Ok([beyond_s, used.cpu_s, used.peak_bytes, bytes as f64])
}

fn attach_ebprof(bench: &Bench, mut target: Workload) -> Result<Cost> {
    let used = ebprof(bench, &["--pid", &target.pid(), "-d", &SECONDS.to_string()])?;
    target.check()?;
    cost(bench, used, SECONDS)
}

fn ebprof(bench: &Bench, target: &[&str]) -> Result<Usage> {
    let mut command = bench.ebprof();
    command.args(["-F", HERTZ, "-o", &format!("pprof:{SAVED}")]);
    Usage::of(command.args(target).current_dir(bench.scratch()))
}

/// perf, with its files and its cache of binaries in the scratch folder.
pub fn perf(bench: &Bench) -> Command {
    let mut perf = Command::new("perf");
    perf.current_dir(bench.scratch())
        .arg("--buildid-dir")
        .arg(bench.scratch().join("perf-cache"));
    perf
}

pub fn perf_record(bench: &Bench, target: &[&str]) -> Result<Usage> {
    let options = ["record", "--call-graph", "dwarf", "-F", HERTZ, "-o", SAVED];
    Usage::of(perf(bench).args(options).args(target))
}

/// Without inlined frames, which perf gets from addr2line: that takes it minutes on Node and rustc.
pub fn perf_report(bench: &Bench) -> Result<Usage> {
    Usage::of(perf(bench).args(["report", "--stdio", "--no-inline", "--input", SAVED]))
}
