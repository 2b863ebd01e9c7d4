//! `ebprof doctor`, and failed runs that give the same diagnosis. A machine with a fault is made in
//! a mount namespace, by covering the files that tell of it.

use std::process::Command;

use serde_json::Value;

use super::Target;
use crate::require;
use crate::support::{Outcome, Process, Recording, ebprof, program, program_with};

const NO_BTF: &str = "mount -t tmpfs none /sys/kernel/btf";
const POWERLESS: &str = "setpriv --bounding-set=-all --inh-caps=-all";

fn release(name: &str) -> String {
    format!(
        "mount -t tmpfs none /dev/shm; cd /dev/shm; echo {name} >osrelease; echo '#1 SMP' >version
        for file in osrelease version; do mount --bind $file /proc/sys/kernel/$file; done"
    )
}

/// ebprof, after these commands and through this one.
fn on_machine(set_up: &str, through: &str) -> Command {
    let mut command = Command::new("unshare");
    let script = format!("{set_up}\nexec {through} \"$@\"");
    command.args(["--mount", "sh", "-ec", &script, "sh"]);
    command.arg(ebprof().get_program());
    command
}

fn examine(command: &mut Command, options: &[&str]) -> Value {
    let outcome = Outcome::of(command.args(["doctor", "--json"]).args(options));
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    let examination: Value = serde_json::from_str(&outcome.stdout).unwrap();
    for finding in examination["findings"].as_array().unwrap() {
        assert_eq!(
            finding["status"] != "ok",
            finding["fix"].is_string(),
            "{finding}"
        );
    }
    examination
}

#[track_caller]
fn finding<'a>(examination: &'a Value, check: &str, module: Option<&str>) -> &'a Value {
    let mut findings = examination["findings"].as_array().unwrap().iter();
    let found = findings.find(|one| one["check"] == check && one["module"].as_str() == module);
    found.unwrap_or_else(|| panic!("no {check} in {examination:#}"))
}

#[test]
fn where_all_works_the_doctor_says_so() {
    require!(root);
    let examination = examine(&mut ebprof(), &[]);
    assert_eq!(examination["can_record"], true);
    for check in [
        "kernel",
        "btf",
        "lockdown",
        "privileges",
        "sampling",
        "probes",
        "off-cpu",
    ] {
        assert_eq!(finding(&examination, check, None)["status"], "ok");
    }
    let pmu = finding(&examination, "pmu", None);
    assert_eq!(pmu["status"] == "ok", crate::support::has_pmu(), "{pmu}");
}

#[test]
fn a_failed_run_says_in_one_line_what_the_doctor_does() {
    require!(root);
    let lockdown = "mount -t tmpfs none /sys/kernel/security
        echo 'none integrity [confidentiality]' >/sys/kernel/security/lockdown";
    let old = format!("{}\n{NO_BTF}", release("4.19.0"));
    for (set_up, through, check, words) in [
        ("", POWERLESS, "privileges", "sudo"),
        (
            "",
            "unshare --map-root-user",
            "privileges",
            "user namespace",
        ),
        (NO_BTF, "", "btf", "CONFIG_DEBUG_INFO_BTF"),
        (&old, "", "kernel", "Linux 4.19 is too old"),
        (lockdown, POWERLESS, "lockdown", "lockdown=integrity"),
    ] {
        let examination = examine(&mut on_machine(set_up, through), &[]);
        assert_eq!(examination["can_record"], false);
        let found = finding(&examination, check, None);
        assert_eq!(found["status"], "failed");
        let [detail, fix] = ["detail", "fix"].map(|key| found[key].as_str().unwrap());

        let run = Outcome::of(on_machine(set_up, through).args(["--", "echo", "ran"]));
        run.assert_fails(1, words);
        assert_eq!(run.stderr, format!("ebprof: {detail}; {fix}\n"));
        let text = Outcome::of(on_machine(set_up, through).arg("doctor")).stdout;
        assert!(text.contains(detail) && text.contains(fix), "{text}");
    }
}

#[test]
fn an_old_version_number_alone_stops_nothing() {
    require!(root);
    let examination = examine(&mut on_machine(&release("5.14.0-503.el9"), ""), &[]);
    assert_eq!(examination["can_record"], true);
    assert_eq!(finding(&examination, "kernel", None)["status"], "limited");
}

#[test]
fn on_a_kernel_that_can_lock_up_no_stack_is_read_and_the_report_says_why() {
    require!(root);
    let target = Target::start("flat_out.c", &["1"]);
    let pid = target.process.pid();
    for (version, is_guarded) in [("6.1.35", true), ("6.1.36", false)] {
        let machine = || on_machine(&release(version), "");
        let recording =
            Recording::spawn_from(machine(), &[&"--pid", &pid, &"-F", &"999", &"-d", &"1"]);
        let recorded = recording.finish();
        let has_callers = recorded.share_through(&["work", "tiny_both"]) > 0.0;
        assert!(recorded.json.share("tiny_both", "self") > 0.0);
        assert_eq!(has_callers, !is_guarded, "{:?}", recorded.stacks);
        assert_eq!(recorded.json.warns("can lock up Linux 6.1.35"), is_guarded);
        let examination = examine(&mut machine(), &[]);
        assert_eq!(
            finding(&examination, "stacks", None)["status"] == "limited",
            is_guarded
        );
    }
}

#[test]
fn each_module_is_checked_for_symbols_and_unwind_data() {
    require!(root);
    let bare = [
        "-s",
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
    ];
    for (path, status) in [
        (program("many.c"), "ok"),
        (program_with("many.c", &bare), "limited"),
    ] {
        let process = Process::ready(&mut Command::new(&path));
        let examination = examine(&mut ebprof(), &["--pid", &process.pid()]);
        for check in ["symbols", "unwinding"] {
            let found = finding(&examination, check, path.to_str());
            assert_eq!(found["status"], status, "{found}");
        }
        assert!(examination.to_string().contains("libc.so.6"));
    }
    Outcome::of(ebprof().args(["doctor", "--pid", "4194305"]))
        .assert_fails(1, "no process has pid");
}
