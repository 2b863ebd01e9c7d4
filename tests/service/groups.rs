//! Cgroups, containers and the whole machine.

use std::fs;
use std::process::Command;

use crate::support::{Outcome, Process, Recording, ebprof, is_guest, program, record};
use crate::{cgroup, require};

#[test]
fn a_parallel_build_has_whole_stacks_and_names_for_processes_long_gone() {
    let cgroup = cgroup!();
    require!(
        Command::new("make").arg("--version").output().is_ok(),
        "make"
    );
    let folder = tempfile::tempdir().unwrap();
    let objects: Vec<_> = (0..100).map(|number| format!("unit{number}.o")).collect();
    for (number, object) in objects.iter().enumerate() {
        let source =
            format!("#include <stdio.h>\nint f{number}(int n) {{ return printf(\"%d\", n); }}\n");
        fs::write(folder.path().join(object).with_extension("c"), source).unwrap();
    }
    let recording = Recording::start(&[&"--cgroup", &cgroup.folder, &"-F999", &"--budget=off"]);
    let build = Outcome::of(
        cgroup
            .shell("exec make -j4 CFLAGS=-O2 \"$@\"")
            .args(objects)
            .current_dir(&folder),
    );
    assert_eq!(build.status, Some(0), "{build:#?}");
    let recorded = recording.stop();
    assert!(
        recorded.json.whole_share() >= 0.99,
        "{}",
        recorded.json.0["events"]
    );
    assert!(recorded.share_through(&["_start", "toplev::main(int, char**)"]) > 0.3);
    assert!(recorded.share_through(&[&format!("as [{}]", &cgroup.id[..12]), "_start"]) > 0.0);
}

#[test]
fn a_container_is_found_by_a_prefix_of_its_id_and_nothing_outside_it_is_recorded() {
    let cgroup = cgroup!();
    // Probes for a cgroup go into every process that maps the file, so this is a private copy.
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("lifetime");
    crate::support::copy(&program("lifetime.c"), &copy);
    let mut inside = Process::ready(cgroup.shell("exec \"$1\"").arg(&copy));
    let mut outside = Process::ready(&mut Command::new(&copy));
    let saved = folder.path().join("saved.pb.gz");
    let id = &cgroup.id[..12];
    let recording = Recording::start(&[
        &"--container",
        &id.to_uppercase(),
        &"--count",
        &"lifetime:handle_request",
        &"--budget=off",
        &"-o",
        &saved,
    ]);
    for process in [&mut inside, &mut outside] {
        process.send_line("go");
        process.wait();
    }
    assert_eq!(recording.stop().json.exact_calls("handle_request"), 1000);
    let threads = Outcome::of(ebprof().args(["report", "--view=threads"]).arg(saved)).stdout;
    assert!(
        threads.contains(id) && threads.contains(&inside.pid()),
        "{threads}"
    );
    assert!(
        !threads.contains(&format!(" {} ", outside.pid())),
        "{threads}"
    );
}

#[test]
fn a_cgroup_or_container_that_does_not_exist_is_named() {
    let _cgroup = cgroup!();
    Outcome::of(ebprof().args(["--cgroup", "no/such"])).assert_fails(1, "no cgroup v2 at no/such");
    Outcome::of(ebprof().args(["--container", "web"])).assert_fails(1, "container web");
}

#[test]
fn the_whole_machine_has_every_process() {
    if !is_guest() {
        return crate::support::skipped("a QEMU guest, since it records every process");
    }
    let _split = Process::start(Command::new(program("split.c")).arg("600"));
    let _child = Process::ready(Command::new(program("lifetime.c")).arg("busy-child"));
    let recorded = record(&[&"--all", &"-d", &"3", &"--budget=off"]);
    for (process, function) in [("split", "direct"), ("lifetime", "main")] {
        let all = recorded.share_through(&[process]);
        let whole = recorded.share_through(&[process, "_start"]);
        let inside = recorded.share_through(&[process, "_start", function]);
        assert!(inside > 0.05 && whole > 0.9 * all, "{:#?}", recorded.stacks);
    }
    assert!(recorded.share_through(&["ebprof", "_start", "main"]) > 0.0);
}
