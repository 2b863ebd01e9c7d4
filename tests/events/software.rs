//! Events that every machine has, and what happens where there is no PMU.

use super::{assert_near, has_pmu, record_shares, weight};
use crate::require;
use crate::support::{Outcome, Process, Recording, ebprof, program, skipped};

#[test]
fn a_period_gives_one_sample_for_so_many_events() {
    require!(root);
    let mut toucher = Process::ready(&mut std::process::Command::new(program("toucher.c")));
    let events = "page-faults:100,cpu-clock";
    let recording = Recording::start(&[
        &"--pid",
        &toucher.pid(),
        &"-e",
        &events,
        &"--budget",
        &"off",
    ]);
    toucher.send_line("");
    assert!(toucher.wait().success());
    let recorded = recording.finish();
    // Each CPU counts its own period, and the faults of other processes too.
    assert_near(weight(&recorded, "touch", 0), 20_000.0, 0.15);
    assert_eq!(
        recorded.json.function("touch")["self"][0].as_f64().unwrap() * 100.0,
        weight(&recorded, "touch", 0)
    );
    assert_eq!(
        recorded.json.0["events"][0]["programmed"][0],
        "type=1 config=0x2 period=100"
    );
    assert_eq!(recorded.json.0["events"][1]["name"], "cpu-clock");
}

#[test]
fn with_no_pmu_only_cycles_has_a_stand_in() {
    require!(root);
    if has_pmu() {
        return skipped("a machine with no PMU");
    }
    let recorded = record_shares(&["-e", "CPU_CYCLES:1000000"], 500);
    assert_eq!(recorded.json.0["events"][0]["name"], "cpu-clock");
    assert_eq!(
        recorded.outcome.stderr.matches("has no PMU").count(),
        1,
        "{:#?}",
        recorded.outcome
    );
    assert!(recorded.json.samples() > 0);
    for event in ["instructions", "r1fdc", "LLC-load-misses"] {
        Outcome::of(ebprof().args(["-e", event, "--", "true"]))
            .assert_fails(1, "this machine has no PMU");
    }
}

#[test]
fn a_precise_event_has_whole_stacks() {
    require!(root);
    // The kernel holds a precise clock to the same rules as a precise counter.
    let recorded = record_shares(&["-e", "cpu-clock:pp"], 2000);
    let programmed = recorded.json.0["events"][0]["programmed"].to_string();
    assert!(programmed.contains("precise_ip=2"), "{programmed}");
    assert!(recorded.share_through(&["main", "round_of_work", "major"]) > 0.5);
    assert!(recorded.json.whole_share() >= 1.0 - crate::support::margin(0.01));
}
