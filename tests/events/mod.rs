//! Events: their encodings, and sampling them on each kind of machine.

mod encoding;
mod machine;
mod pmu;
mod software;

use std::ffi::OsStr;
use std::process::Command;

use crate::support::{Recorded, ebprof, has_pmu, program, record};

/// Records so many rounds of `shares.c`, each of 400,000 turns of a loop.
#[track_caller]
fn record_shares(options: &[&str], rounds: u32) -> Recorded {
    let (shares, rounds) = (program("shares.c"), rounds.to_string());
    let mut arguments: Vec<&dyn AsRef<OsStr>> = options.iter().map(|one| one as _).collect();
    arguments.extend([&"--" as &dyn AsRef<OsStr>, &shares, &rounds]);
    record(&arguments)
}

/// A command that runs ebprof through a wrapper such as `strace`.
fn ebprof_through(wrapper: &str, arguments: &[&dyn AsRef<OsStr>]) -> Command {
    let mut command = Command::new(wrapper);
    command.args(arguments.iter().map(|one| one.as_ref()));
    command.arg(ebprof().get_program());
    command
}

/// The summed periods of an event's samples in a function itself.
#[track_caller]
fn weight(recorded: &Recorded, function: &str, event: usize) -> f64 {
    recorded.json.function(function)["self_weight"][event]
        .as_f64()
        .unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found / expected - 1.0).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}
