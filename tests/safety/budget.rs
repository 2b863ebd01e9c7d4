//! The budget's behaviour. What it costs to the percent is for `cargo xtask bench budget`.

use std::io::{BufRead as _, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal};

use super::Target;
use crate::require;
use crate::support::{Json, ebprof, program, record, wait_until};

const TINY: [&str; 3] = ["tiny_add", "tiny_double", "tiny_both"];

/// The batches done and the CPU seconds used, after this many calls of `rare`.
fn progress(target: &mut Target, rare_calls: u32) -> [f64; 2] {
    let answer = target.ask(&rare_calls.to_string());
    let figures: Vec<f64> = answer
        .split(' ')
        .map(|word| word.parse().unwrap())
        .collect();
    [figures[0], figures[2]]
}

/// Batches for each CPU second, over at least this many, while `rare` is called. Gives those calls.
fn throughput(target: &mut Target, cpu_seconds: f64) -> (f64, u64) {
    let start = progress(target, 0);
    for calls in (10..).step_by(10) {
        let [batches, used] = progress(target, 10);
        if used - start[1] >= cpu_seconds {
            return ((batches - start[0]) / (used - start[1]), calls);
        }
    }
    unreachable!()
}

fn assert_shed(json: &Json) {
    for name in TINY {
        let row = json.function(name);
        assert!(
            row["calls_exact"] == false && row["calls"].as_u64() > Some(0),
            "{row}"
        );
        assert!(
            row["counted_s"].as_f64().unwrap() < json.0["duration_s"].as_f64().unwrap(),
            "{row}"
        );
    }
}

/// With every call trapped, the program would be many times slower, so noise cannot decide this.
fn assert_budget_holds(callers: &str) {
    let mut target = Target::start("flat_out.c", &[callers]);
    let (alone, _) = throughput(&mut target, 0.3);
    let recording = target.attach("--count *");
    let (probed, rare_calls) = throughput(&mut target, 2.0);
    let json = recording.stop().json;
    assert!(probed > alone / 2.0, "{probed} against {alone}");
    assert_shed(&json);
    assert_eq!(json.exact_calls("rare"), rare_calls);
    assert_eq!(json.0["overhead"]["budget_percent"].as_f64(), Some(5.0));
    assert!(json.estimated_overhead_percent() > 0.1);
}

#[test]
fn tiny_functions_called_flat_out_come_off_and_a_rare_one_stays_exact() {
    require!(root);
    assert_budget_holds("1");
}

#[test]
fn hot_functions_come_off_when_many_threads_each_pay_little() {
    require!(root);
    assert_budget_holds("3");
}

#[test]
fn hot_functions_come_off_when_no_thread_lives_long_enough_to_pay_much() {
    require!(root);
    assert_budget_holds("relay");
}

#[test]
fn a_function_that_came_off_returns_for_windows_that_give_callers_and_latencies() {
    require!(root);
    let target = Target::start("flat_out.c", &["1"]);
    let code = target.code();
    let recording = target.attach("--time tiny_both --callers --budget 20");
    for _ in 0..2 {
        wait_until("the probes are off", || code.changed_bytes() == 0);
        wait_until("a window opens", || code.changed_bytes() > 0);
    }
    let json = recording.stop().json;
    let row = json.function("tiny_both");
    assert_eq!(row["calls_exact"], false);
    assert_eq!(row["callers"][0]["name"], "work", "{row}");
    assert!(row["latency_ns"]["count"].as_u64() > Some(0), "{row}");
    // An entry from one window with an exit from the next would be over a second apart.
    assert!(
        row["latency_ns"]["max"].as_u64().unwrap() < 1_400_000_000,
        "{row}"
    );
}

#[test]
fn sampling_that_alone_is_too_dear_is_slowed_and_still_weighs_the_time_used() {
    require!(root);
    let mut target = Target::start("flat_out.c", &["1"]);
    let recording = target.attach("-e cpu-clock -F 10000 --budget 0.2");
    let [_, before] = progress(&mut target, 0);
    throughput(&mut target, 1.5);
    let used = progress(&mut target, 0)[1] - before;
    let json = recording.stop().json;
    assert!(json.warns("sampling was slowed"), "{}", json.0["warnings"]);
    assert!(json.samples() < (used * 10000.0 / 3.0) as u64);
    let weighed = json.function("work")["total_weight"][0].as_f64().unwrap() / 1e9;
    assert!(
        (used / 2.0..used * 2.0).contains(&weighed),
        "{weighed} of {used}"
    );
}

#[test]
fn a_region_whose_own_probes_are_too_dear_ends_the_recording() {
    require!(root);
    let target = Target::start("flat_out.c", &["1"]);
    let json = target.attach("--during tiny_both").finish().json;
    assert!(
        json.warns("recording ended early"),
        "{}",
        json.0["warnings"]
    );
}

#[test]
fn while_ebprof_is_stopped_and_cannot_keep_its_budget_the_probes_are_out() {
    require!(root);
    let mut target = Target::start("many.c", &[]);
    let code = target.code();
    let recording = target.attach("--count add_100?");
    let probed = code.changed_bytes();
    assert!(probed >= 10);
    recording.signal(Signal::STOP);
    wait_until("the probes are out", || code.changed_bytes() == 0);
    assert_eq!(target.ask(""), "right");
    recording.signal(Signal::CONT);
    wait_until("the probes are back", || code.changed_bytes() == probed);
    assert_eq!(target.ask(""), "right");
    let json = recording.stop().json;
    let row = json.function("add_1000");
    assert!(row["calls"] == 1 && row["calls_exact"] == false, "{row}");
}

#[test]
fn probes_come_out_when_ebprof_is_held_up_and_the_budget_runs_out() {
    require!(root);
    let mut target = Target::start("calls.c", &["wait"]);
    let code = target.code();
    let recording = target.attach("-e none --count counted --budget 0.01");
    // As under a debugger.
    ebprof::kernel::sys::ptrace::seize(recording.id()).unwrap();
    recording.signal(Signal::WINCH);
    let process = procfs::process::Process::new(recording.id() as i32).unwrap();
    wait_until("it is held", || process.stat().unwrap().state == 't');
    assert!(code.changed_bytes() > 0);
    assert_eq!(target.ask(""), "done");
    wait_until("the probes are out", || code.changed_bytes() == 0);
}

#[test]
fn functions_that_come_off_while_others_go_in_are_still_counted() {
    require!(root);
    let target = Target::start("many.c", &["flat", "out"]);
    let (pid, every) = (target.process.pid(), "add_*");
    let json = crate::support::record(&[&"--pid", &pid, &"--count", &every, &"-d", &"2"]).json;
    for name in ["add_1000", "add_1500", "add_1999"] {
        let row = json.function(name);
        assert!(row["calls"].as_u64() > Some(0), "{row}");
        assert_eq!(row["calls_exact"], false, "{row}");
    }
}

/// An ebprof that has said why its start takes long, which at this budget is many minutes.
fn start_slowly(target: &Target) -> Child {
    let (pid, mut ebprof) = (target.process.pid(), ebprof());
    ebprof.args(["--pid", &pid, "--count", "add_*", "--budget", "0.01", "-q"]);
    let mut running = ebprof.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(running.stderr.as_mut().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("a larger --budget starts sooner")));
    running
}

#[test]
fn ctrl_c_ends_a_slow_start_with_the_probes_out() {
    require!(root);
    let target = Target::start("many.c", &["flat", "out"]);
    let (code, mut running) = (target.code(), start_slowly(&target));
    rustix::process::kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(1));
    assert_eq!(code.changed_bytes(), 0);
}

#[test]
fn the_exit_of_the_target_ends_a_slow_start() {
    require!(root);
    let mut target = Target::start("many.c", &["flat", "out"]);
    let mut running = start_slowly(&target);
    target.process.kill();
    wait_until("ebprof has ended", || running.try_wait().unwrap().is_some());
    assert_eq!(running.wait().unwrap().code(), Some(0));
}

#[test]
fn deep_callers_are_charged_by_the_frame() {
    require!(root);
    let calls = program("calls.c");
    let json = record(&[&"--count=descend", &"--callers=all", &"--", &calls, &"deep"]).json;
    let share = json.estimated_overhead_percent() / 100.0;
    // Fifty million frames.
    assert!(
        share * json.0["duration_s"].as_f64().unwrap() > 0.5,
        "{share}"
    );
}
