//! Counting and timing calls.

mod counts;
mod generated;
mod generator;
mod harm;
mod latency;
mod listing;
mod real;
mod regions;
mod sites;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{
    Outcome, Process, Recorded, Recording, copy, output_of, program_with, record, sources,
};

/// The system's copy of a library.
fn system_library(name: &str) -> PathBuf {
    let found = Outcome::of(Command::new("cc").arg(format!("-print-file-name={name}")));
    std::fs::canonicalize(found.stdout.trim()).unwrap_or_default()
}

/// A file of `tests/programs`.
fn source(name: &str) -> String {
    sources().join(name).display().to_string()
}

/// Launches a program under ebprof, whose standard output is then the program's alone.
#[track_caller]
fn launch(options: &[&str], program: &Path, arguments: &[&str]) -> Recorded {
    let words = [
        &["-q"],
        options,
        &["--", program.to_str().unwrap()],
        arguments,
    ]
    .concat();
    record(&words.iter().map(|word| word as _).collect::<Vec<_>>())
}

/// Attaches to a process with no budget, and waits until recording has begun.
#[track_caller]
fn attach(process: &Process, options: &[&str]) -> Recording {
    let pid = process.pid();
    let words = [&["--pid", &pid, "--budget", "off"], options].concat();
    Recording::start(&words.iter().map(|word| word as _).collect::<Vec<_>>())
}

/// A copy that no other process uses, so that no other test's probes or programs meet ours.
fn private_copy(file: &Path, name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let private = folder.path().join(name);
    copy(file, &private);
    (folder, private)
}

/// A private copy of a program in `tests/programs`.
fn private_program(source: &str, flags: &[&str]) -> (TempDir, PathBuf) {
    private_copy(
        &program_with(source, flags),
        source.split('.').next().unwrap(),
    )
}
