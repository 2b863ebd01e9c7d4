//! Programs as they are deployed: linked in every way, stripped, upgraded, and in containers.

use std::process::Command;

use super::{Folder, assert_sorts, only_child, sample, sample_pid, wait_for_cpu};
use crate::require;
use crate::support::{Json, Outcome, Process, Recording, ebprof, program_with, record};

/// Builds `sorter`, stripped, and `sorter.debug`. `$LINK` is that file's place in a build-id folder.
pub const BUILD_STRIPPED: &str = "cc -O2 -g $SOURCES/sorter.c -o sorter
    objcopy --only-keep-debug sorter sorter.debug; strip sorter
    ID=$(readelf -n sorter | sed -n 's/.*Build ID: //p'); LINK=.build-id/$(echo $ID | sed 's|..|&/|').debug";

#[test]
fn time_in_a_stub_is_the_stubs() {
    require!(root);
    let target = Process::ready(&mut Command::new(program_with(
        "stubs.c",
        &["-fno-builtin", "-s"],
    )));
    let recorded = sample(&target);
    assert!(
        recorded.json.share("labs@plt", "self") > 0.02,
        "{recorded:?}"
    );
    assert!(recorded.json.find("_init").is_none());
    assert!(recorded.json.whole_share() > 0.99);
}

#[test]
fn every_way_of_linking_gives_the_same_names_and_counts() {
    require!(root);
    for flag in [
        "-no-pie",
        "-static",
        "-static-pie",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ] {
        let sorter = program_with("sorter.c", &[flag]);
        let recorded = record(&[&"--count", &"sort_once", &"--", &sorter, &"150"]);
        assert!(
            recorded.share_through(&["_start", "main", "sort_once", "compare"]) > 0.5,
            "{flag}: {recorded:?}"
        );
        let rounds = recorded.outcome.stdout.lines().nth(1).unwrap();
        assert_eq!(
            recorded.json.exact_calls("sort_once").to_string(),
            rounds,
            "{flag}"
        );
    }
}

#[test]
fn a_deleted_or_upgraded_program_is_named_and_counted_from_the_file_that_runs() {
    require!(root);
    for upgrade in [
        "rm sorter",
        "cc -O1 -g -Dcompare=newer $SOURCES/sorter.c -o new; mv new sorter",
    ] {
        let folder = Folder::new();
        folder.run("cc -O2 -g $SOURCES/sorter.c -o sorter");
        let target = folder.start("exec ./sorter");
        folder.run(upgrade);
        let recorded = sample_pid(&target.pid(), &[&"--count", &"sort_once"]);
        assert_sorts(&recorded);
        assert!(
            recorded.json.function("sort_once")["calls"]
                .as_u64()
                .unwrap()
                > 0
        );
        assert_eq!(
            recorded.json.function("compare")["module"],
            folder.join("sorter").to_str().unwrap()
        );
    }
}

#[test]
fn a_debug_dir_names_and_counts_a_stripped_program() {
    require!(root);
    for place in ["$LINK", "$ID/debuginfo", "any-name"] {
        let folder = Folder::new();
        folder.run(&format!(
            "{BUILD_STRIPPED}; install -D sorter.debug debug/{place}; rm sorter.debug"
        ));
        let target = folder.start("exec ./sorter");
        let recorded = sample_pid(
            &target.pid(),
            &[
                &"--debug-dir",
                &folder.join("debug"),
                &"--count",
                &"sort_once",
            ],
        );
        assert_sorts(&recorded);
        assert!(
            recorded.json.function("sort_once")["calls"]
                .as_u64()
                .unwrap()
                > 0
        );
    }
}

#[test]
fn a_saved_profile_is_named_later_with_the_program_gone() {
    require!(root);
    let folder = Folder::new();
    let entry = folder.run(&format!(
        "{BUILD_STRIPPED}; nm sorter.debug | grep ' sort_once' | cut -d' ' -f1"
    ));
    let pattern = format!("sorter+0x{}", entry.trim());
    let (saved, sorter) = (folder.join("saved.pb.gz"), folder.join("sorter"));
    let recorded = record(&[&"-o", &saved, &"--count", &pattern, &"--", &sorter, &"200"]);
    assert!(recorded.json.find("compare").is_none());
    folder.run("mkdir debug; mv sorter.debug debug; rm sorter");

    let mut report = ebprof();
    report
        .args(["report", "-o", "json:-", "--debug-dir"])
        .arg(folder.join("debug"))
        .arg(saved);
    let json = Json::parse(&Outcome::of(&mut report).stdout);
    assert!(
        json.share("mix", "total") > 0.5 && json.share("sort_once", "total") > 0.8,
        "{json:?}"
    );
    assert_eq!(
        json.exact_calls("sort_once").to_string(),
        recorded.outcome.stdout.lines().nth(1).unwrap()
    );
}

/// A script that runs a stripped `/app/sorter` as pid 1 of a container, whose root is an overlay.
/// The program's debug file is only in there, on a mount of its own.
fn container(folder: &Folder) -> String {
    folder.run(&format!(
        "{BUILD_STRIPPED}
         mkdir -p image/app image/old image/usr/lib/debug scratch root; mv sorter image/app
         install -D sorter.debug debug/$LINK
         for library in $(ldd image/app/sorter | grep -o '/[^ ]*'); do install -D $library image$library; done"
    ));
    "exec unshare --mount --pid --fork --kill-child sh -ec '
        mount -t tmpfs none scratch; mkdir scratch/upper scratch/work
        mount -t overlay -o lowerdir=image,upperdir=scratch/upper,workdir=scratch/work none root
        mount --bind debug root/usr/lib/debug
        cd root; pivot_root . old; exec /app/sorter'"
        .into()
}

#[test]
fn a_container_is_named_from_its_own_files_even_when_it_has_gone() {
    require!(root);
    let folder = Folder::new();
    let mut runtime = folder.start(&container(&folder));
    let pid = only_child(&runtime);
    let recording = Recording::start(&[&"-F", &"999", &"--pid", &pid, &"--count", &"sort_once"]);
    wait_for_cpu(&pid, 30);
    runtime.kill();
    let recorded = recording.finish();
    assert_sorts(&recorded);
    assert_eq!(recorded.json.function("compare")["module"], "/app/sorter");
    assert!(
        recorded.json.function("sort_once")["calls"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert!(recorded.outcome.stdout.contains(&format!("(pid {pid})")));
}

#[test]
fn ebprof_inside_a_container_goes_by_the_pids_there() {
    require!(root);
    let folder = Folder::new();
    folder.run("cc -O2 -g $SOURCES/sorter.c -o sorter");
    let mut runtime =
        folder.start("exec unshare --mount-proc --pid --fork --kill-child ./sorter 1000000");
    let mut inside = Command::new("nsenter");
    inside
        .args(["--mount", "--pid", "--target", &only_child(&runtime)])
        .arg(ebprof().get_program());
    let recorded = Recording::spawn_from(
        inside,
        &[
            &"-F",
            &"999",
            &"-d",
            &"1",
            &"--pid",
            &"1",
            &"--count",
            &"sort_once",
        ],
    )
    .finish();
    runtime.kill();
    assert_sorts(&recorded);
    assert!(
        recorded.json.function("sort_once")["calls"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert!(recorded.outcome.stdout.contains("(pid 1)"), "{recorded:?}");
}
