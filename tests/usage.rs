//! Mistakes on the command line and in the set-up. Each gives one line, before anything is recorded.

use std::os::unix::process::CommandExt as _;
use std::process::Command;

use crate::require;
use crate::support::{NOBODY, Outcome, Process, ebprof, program};

fn idle() -> Process {
    Process::ready(&mut Command::new(program("lifetime.c")))
}

#[test]
fn options_that_make_no_sense_are_usage_errors() {
    for (arguments, words) in [
        ("", "nothing to profile"),
        ("-e cycels -- true", "cycles"),
        ("--count 1000 -- true", "use -c 1000"),
        ("-e none -- true", "nothing to record"),
        ("--callers -- true", "--callers splits the calls"),
        ("--pid 4194305 -- make", "only `-- sleep TIME`"),
        ("--every 5s -- true", "--every needs a file"),
    ] {
        Outcome::of(ebprof().args(arguments.split_whitespace())).assert_fails(2, words);
    }
}

#[test]
fn a_pid_that_does_not_exist_is_named() {
    Outcome::of(ebprof().args(["--pid", "4194305"])).assert_fails(1, "no process has pid 4194305");
}

#[test]
fn without_privileges_the_fix_is_sudo() {
    require!(root);
    // The build folder may be closed to other users.
    let binary = std::fs::File::open(ebprof().get_program()).unwrap();
    let mut command = Command::new("/proc/self/fd/0");
    command
        .stdin(binary)
        .uid(NOBODY)
        .gid(NOBODY)
        .current_dir("/");
    Outcome::of(command.args(["--", "true"])).assert_fails(1, "sudo");
}

#[test]
fn a_pattern_with_no_match_is_refused_with_a_suggestion() {
    require!(root);
    let target = idle();
    Outcome::of(ebprof().args(["--pid", &target.pid(), "--count", "handle_reqest"])).assert_fails(
        1,
        "no function matches 'handle_reqest' in lifetime; did you mean handle_request?",
    );
}

#[test]
fn an_unwritable_output_stops_the_command_from_starting() {
    let folder = tempfile::tempdir().unwrap();
    let (output, trace) = (
        folder.path().join("missing/out.json"),
        folder.path().join("ran"),
    );
    Outcome::of(
        ebprof()
            .arg("-o")
            .arg(output)
            .args(["--", "touch"])
            .arg(&trace),
    )
    .assert_fails(1, "missing/out.json");
    assert!(!trace.exists());
}

#[test]
fn a_command_that_cannot_run_has_the_status_that_a_shell_gives() {
    require!(root);
    for probes in [&[][..], &["--count", "main"]] {
        for (command, status) in [("/no/such/program", 127), ("/dev/null", 126)] {
            Outcome::of(ebprof().args(probes).args(["--", command])).assert_fails(status, command);
        }
    }
}
