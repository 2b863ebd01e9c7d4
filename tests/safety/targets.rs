//! Which processes are recorded and which are left alone, and what is counted unasked.

use std::process::Command;

use super::{Target, copy};
use crate::require;
use crate::support::{Json, Outcome, Process, Recording, ebprof, program, record};

/// A copy of a program under a name that no other process has, too long for the kernel to keep whole.
fn uniquely_named(source: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("Named-{:016x}", fastrand::u64(..));
    copy(&program(source), &folder.path().join(&name));
    (folder, name)
}

#[test]
fn a_name_picks_its_process_and_unrelated_namesakes_are_listed() {
    require!(root);
    let (folder, name) = uniquely_named("many.c");
    let refusal = || Outcome::of(ebprof().args(["--name", &name]));
    refusal().assert_fails(1, "no process is named");

    let mut target = Process::ready(&mut Command::new(folder.path().join(&name)));
    for typed in [&name, &name.to_lowercase()] {
        let recording = Recording::start(&[&"--name", typed, &"--count", &"add_1000"]);
        target.send_line("");
        assert_eq!(target.read_line(), "right");
        assert_eq!(recording.stop().json.exact_calls("add_1000"), 1);
    }

    let other = Process::ready(&mut Command::new(folder.path().join(&name)));
    for pid in [target.pid(), other.pid()] {
        refusal().assert_fails(1, &pid);
    }
}

#[test]
fn namesakes_that_form_a_tree_are_all_recorded_as_with_children() {
    require!(root);
    let (folder, name) = uniquely_named("family.c");
    let mut target = Process::ready(&mut Command::new(folder.path().join(&name)));
    let pid = target.pid();
    for (options, calls) in [
        (vec!["--name", &name], 7),
        (vec!["--pid", &pid, "--children"], 7),
        (vec!["--pid", &pid], 1),
    ] {
        let words = [&options[..], &["--count", "serve"]].concat();
        let recording = Recording::start(&words.iter().map(|word| word as _).collect::<Vec<_>>());
        target.send_line("");
        assert_eq!(target.read_line(), "served");
        assert_eq!(
            recording.stop().json.exact_calls("serve"),
            calls,
            "{options:?}"
        );
    }
}

#[test]
fn the_hottest_functions_are_counted_unasked_and_timed_over_the_same_period() {
    require!(root);
    let recorded = record(&[&"--count-hot", &"2", &"--", &program("steady.c")]);
    let duration = recorded.json.0["duration_s"].as_f64().unwrap();
    for (name, each_ms) in [("heavy", 6.0), ("medium", 3.0)] {
        let row = recorded.json.function(name);
        assert!(
            row["calls_exact"] == false && row["calls"].as_u64() > Some(0),
            "{row}"
        );
        assert!(row["counted_s"].as_f64().unwrap() < duration - 0.9, "{row}");
        assert!(
            recorded
                .outcome
                .stderr
                .contains(&format!("--count 'steady:{name}'"))
        );
        // Over the whole run, with the calls of only a part, it would be far more.
        let line = recorded
            .outcome
            .stdout
            .lines()
            .find(|line| line.contains(name));
        let words: Vec<_> = line.unwrap().split_whitespace().collect();
        let unit = words.iter().position(|&word| word == name).unwrap() - 1;
        let shown: f64 = words[unit - 1].parse().unwrap();
        assert!(
            words[unit] == "ms" && (0.8..1.25).contains(&(shown / each_ms)),
            "{line:?}"
        );
    }
    assert!(recorded.json.function("light").get("calls").is_none());
}

#[test]
fn ten_thousand_threads_need_few_open_files_and_each_is_counted() {
    require!(root);
    let mut target = Target::start("crowd.c", &[]);
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=1024").arg(ebprof().get_program());
    let pid = target.process.pid();
    let mut recording = Recording::spawn_from(
        limited,
        &[
            &"--pid",
            &pid,
            &"--count",
            &"visit",
            &"--budget",
            &"off",
            &"-d",
            &"0",
        ],
    );
    recording.wait_for("ebprof: recording");
    target.process.send_line("");
    let json = recording.finish().json;
    assert_eq!(json.exact_calls("visit"), 10_000);
    assert!(json.share("compute", "total") > 0.0);
}

/// In a pid namespace of its own, where the next pid can be chosen. The second target keeps the
/// recording going, and ebprof is stopped so that it learns of the exit only after the reuse.
const REUSE: &str = r#"
mkfifo idle said ready
"$1" 0 <>idle >ready & first=$!; read -r _ <ready
"$1" 0 <>idle >ready & second=$!; read -r _ <ready
"$0" --pid $first,$second -d 0 -F 999 --count 'tiny_*' --budget off -o json:- 2>said & ebprof=$!
exec 3<said
while read -r line <&3 && [ "${line#ebprof: recording}" = "$line" ]; do :; done
kill -STOP $ebprof
kill -KILL $first; wait $first || :
echo $((first - 1)) >/proc/sys/kernel/ns_last_pid
"$1" 1 <>idle >ready & newcomer=$!; read -r _ <ready
[ $newcomer = $first ]
kill -CONT $ebprof
sleep 1.5
kill -TERM $ebprof; wait $ebprof
"#;

#[test]
fn a_newcomer_with_the_pid_of_a_target_is_not_recorded() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    copy(&program("flat_out.c"), &folder.path().join("flat_out"));
    let mut script = Command::new("unshare");
    script.args([
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
        "sh",
        "-ec",
        REUSE,
    ]);
    script.arg(ebprof().get_program()).arg("./flat_out");
    let outcome = Outcome::of(script.current_dir(&folder));
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    let json = Json::parse(&outcome.stdout);
    let row = json.function("tiny_both");
    assert!(row["calls"] == 0 && row["total"][0] == 0, "{row}");
    // A probe in the newcomer would cost it dearly, even if it counted nothing.
    assert!(json.estimated_overhead_percent() < 0.5, "{json:?}");
}
