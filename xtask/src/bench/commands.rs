//! What the subcommands other than `record` cost, each beside its nearest peer.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::Bench;
use super::measure::{Limit, Usage};
use super::sampling::{self, SAVED, WORKLOADS, perf};
use super::table::Table;
use crate::host;

pub const PACKAGES: &[&str] = &["bpftrace", "gcc", "linux-perf", "python3", "redis-server"];

const GOAL: Option<f64> = Some(0.5);
const RUN: Duration = Duration::from_secs(5);

pub fn run(bench: &Bench) -> Result<()> {
    saved_profiles(bench)?;
    top(bench)?;
    listings(bench)
}

fn saved_profiles(bench: &Bench) -> Result<()> {
    let title = "Profiles of 5 s at 999 Hz, beside perf report --no-inline and perf diff";
    let table = Table::begin(title, "perf");
    let ebprof =
        |arguments: &[&str]| Usage::of(bench.ebprof().args(arguments).current_dir(bench.scratch()));
    for (name, start) in WORKLOADS.into_iter().filter(|(name, _)| bench.wants(name)) {
        let (target, seconds) = (start(bench.scratch())?, RUN.as_secs().to_string());
        ebprof(&[
            "-F999",
            "--pid",
            &target.pid(),
            "-d",
            &seconds,
            "-o",
            "run.pb.gz",
        ])?;
        sampling::perf_record(bench, &["--pid", &target.pid(), "--", "sleep", &seconds])?;
        drop(target);
        bench.compare(&table, &format!("report {name}"), GOAL, || {
            Ok([
                ebprof(&["report", "run.pb.gz"])?,
                sampling::perf_report(bench)?,
            ])
        })?;
        bench.compare(&table, &format!("diff {name}"), GOAL, || {
            let peers = Usage::of(perf(bench).args(["diff", SAVED, SAVED]))?;
            Ok([ebprof(&["diff", "run.pb.gz", "run.pb.gz"])?, peers])
        })?;
    }
    Ok(())
}

fn top(bench: &Bench) -> Result<()> {
    let title =
        "5 s of top at 999 Hz, beside perf top --call-graph dwarf; wall time is after Ctrl-C";
    let table = Table::begin(title, "perf");
    for (name, start) in WORKLOADS.into_iter().filter(|(name, _)| bench.wants(name)) {
        let watch = |command: &mut Command| -> Result<Usage> {
            let target = start(bench.scratch())?;
            on_terminal(command.args(["-F999", "--pid", &target.pid()]))
        };
        bench.compare(&table, &format!("top {name}"), GOAL, || {
            let peers =
                watch(perf(bench).args(["top", "--stdio", "--call-graph=dwarf", "--delay=1"]))?;
            Ok([watch(bench.ebprof().arg("top"))?, peers])
        })?;
    }
    Ok(())
}

fn on_terminal(command: &mut Command) -> Result<Usage> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags)?;
    pty::unlockpt(&screen)?;
    let size = Winsize {
        ws_row: 50,
        ws_col: 160,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(&screen, size)?;
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags)?;
    std::thread::spawn(|| io::copy(&mut File::from(screen), &mut io::sink()));
    command.stdin(terminal.try_clone()?).stdout(terminal);
    let limit = Limit {
        time: RUN,
        from: "",
    };
    Ok(Usage::until(command, Some(limit))?.beyond(RUN))
}

fn listings(bench: &Bench) -> Result<()> {
    let title =
        "functions beside bpftrace -l, events beside perf list, doctor beside bpftrace --info";
    let table = Table::begin(title, "peer");
    let bpftrace = |arguments: &[&str]| Usage::of(Command::new("bpftrace").args(arguments));
    let files = [
        (
            "tiny C",
            host::compile("sorter", &[], bench.scratch())?,
            "*",
        ),
        ("python3", "/usr/bin/python3".into(), "*"),
        ("Redis", "/usr/bin/redis-server".into(), "*"),
        ("rustc", rustc_library()?, "*borrowck*"),
    ];
    for (name, file, pattern) in files.into_iter().filter(|(name, ..)| bench.wants(name)) {
        bench.compare(&table, &format!("functions {name}"), GOAL, || {
            let ours = Usage::of(bench.ebprof().arg("functions").arg(&file).arg(pattern))?;
            Ok([
                ours,
                bpftrace(&["-l", &format!("uprobe:{}:{pattern}", file.display())])?,
            ])
        })?;
    }
    if bench.wants("events") {
        bench.compare(&table, "events", GOAL, || {
            Ok([
                Usage::of(bench.ebprof().arg("events"))?,
                Usage::of(perf(bench).arg("list"))?,
            ])
        })?;
    }
    if bench.wants("doctor") {
        bench.compare(&table, "doctor", GOAL, || {
            Ok([
                Usage::of(bench.ebprof().arg("doctor"))?,
                bpftrace(&["--info"])?,
            ])
        })?;
    }
    Ok(())
}

/// The library that holds nearly all of the Rust compiler.
fn rustc_library() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO")).with_file_name("../lib");
    let mut files = fs::read_dir(folder)?.flatten();
    let found = files.find(|file| {
        file.file_name()
            .to_string_lossy()
            .starts_with("librustc_driver")
    });
    Ok(found
        .context("the toolchain has no librustc_driver")?
        .path()
        .canonicalize()?)
}
