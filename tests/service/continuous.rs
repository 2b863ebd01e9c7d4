//! One profile for each interval.

use std::assert_matches;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::require;
use crate::support::{Json, Outcome, Process, ebprof, margin, program, wait_until};

/// Records 3.2 s of work, a second at a time, and gives the files in order.
fn record_every_second(folder: &Path, options: &[&str]) -> Vec<String> {
    let mut command = ebprof();
    command
        .args([
            "-q",
            "--every",
            "1s",
            "--count",
            "recurse",
            "-o",
            "run.pb.gz",
        ])
        .args(options);
    let outcome = Outcome::of(
        command
            .arg("--")
            .arg(program("split.c"))
            .arg("3.2")
            .current_dir(folder),
    );
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut files: Vec<_> = files.collect();
    files.sort();
    files
}

#[test]
fn the_intervals_add_up_to_the_whole_run() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let files = record_every_second(folder.path(), &["-e", "cpu-clock"]);
    assert!(files.len() >= 4, "{files:?}");
    assert!(
        files
            .iter()
            .all(|file| file.starts_with("run-") && file.ends_with("Z.pb.gz"))
    );
    let merged = Outcome::of(
        ebprof()
            .args(["report", "-o", "json:-"])
            .args(files)
            .current_dir(&folder),
    );
    let json = Json::parse(&merged.stdout);
    assert_eq!(json.exact_calls("recurse"), 10 * 300);
    let seconds = json.function("main")["total_weight"][0].as_f64().unwrap() / 1e9;
    assert!((seconds / 3.2 - 1.0).abs() < margin(0.1), "{seconds}");
}

#[test]
fn a_count_that_began_late_is_exact_in_the_intervals_after() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let files = record_every_second(folder.path(), &["--count-hot", "1"]);
    let exactness = files.iter().filter_map(|file| {
        let mut report = ebprof();
        let report = report.args(["report", "-o", "json:-", file]);
        let json = Json::parse(&Outcome::of(report.current_dir(&folder)).stdout);
        json.find("direct")?["calls_exact"].as_bool()
    });
    let exactness: Vec<_> = exactness.collect();
    assert_matches!(exactness[..], [false, .., true]);
}

#[test]
fn only_the_newest_are_kept_and_other_files_are_left_alone() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run-19990101T000000Z.pb.gz"), "").unwrap();
    let files = record_every_second(folder.path(), &["--keep", "2"]);
    assert_eq!(files.len(), 3, "{files:?}");
    assert!(files[0].contains("1999"));
}

#[test]
fn intervals_that_pass_while_ebprof_is_stopped_leave_no_empty_profiles() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let target = Process::ready(&mut Command::new(program("shares.c")));
    let mut command = ebprof();
    command.args([
        "-q",
        "--every",
        "1s",
        "-o",
        "run.json",
        "--pid",
        &target.pid(),
    ]);
    let mut running = Process::start(command.current_dir(&folder));
    let ebprof = Pid::from_raw(running.id() as i32).unwrap();
    let signal = |signal| kill_process(ebprof, signal).unwrap();
    let files = || {
        let paths = folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        Vec::from_iter(paths.filter(|path| path.extension() == Some("json".as_ref())))
    };
    wait_until("an interval is written", || !files().is_empty());
    signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(4));
    signal(Signal::CONT);
    wait_until("two more are", || files().len() >= 3);
    let written = files();
    running.kill();
    for path in written {
        let json = Json::parse(&std::fs::read_to_string(path).unwrap());
        assert!(
            json.0["duration_s"].as_f64().unwrap() > 0.25,
            "{}",
            json.0["duration_s"]
        );
    }
}

#[test]
fn the_files_of_programs_that_have_ended_are_let_go() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("once");
    let mut command = ebprof();
    command
        .args(["-q", "--every", "1s", "--count", "no_such_function", "-o"])
        .arg(folder.path().join("run.pb.gz"));
    command.args(["--", "sh", "-c", r#"cp "$1" "$0" && "$0" && read line"#]);
    let mut running = Process::ready(command.arg(&copy).arg(program("lifetime.c")));
    let descriptors = format!("/proc/{}/fd", running.id());
    let is_held = || {
        let files = std::fs::read_dir(&descriptors).unwrap();
        files
            .flatten()
            .any(|file| file.path().read_link().is_ok_and(|path| path == copy))
    };
    wait_until("the file is opened", is_held);
    running.send_line("go");
    wait_until("the file is closed", || !is_held());
    assert!(running.is_running());
}
