//! Where outputs go, and with whose rights.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::process::{Command, Stdio};

use super::{Desk, output_of};
use crate::require;
use crate::support::{NOBODY, Outcome};

/// As sudo would run it for that user.
pub fn through_sudo(mut command: Command) -> Command {
    command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())));
    command
}

pub fn set_mode(desk: &Desk, name: &str, mode: u32) {
    fs::set_permissions(desk.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_bad_output_is_refused_before_any_work() {
    let desk = Desk::new();
    let run = |options| desk.run(&format!("report gone -o fine.json {options}"));
    run("-o out.xyz").assert_fails(2, ".pb.gz");
    run("-o json:- -o folded:-").assert_fails(2, "standard output");
    run("-o nowhere/out.json").assert_fails(1, "cannot write nowhere/out.json: No such file");
    run("-o json:.").assert_fails(1, "directory");
    assert_eq!(fs::read_dir(desk.path(".")).unwrap().count(), 1);
}

#[test]
fn a_failing_output_loses_neither_the_others_nor_the_old_file() {
    let desk = Desk::new();
    desk.write("in.folded", "main 1\n");
    desk.write("gmon.out", "old");
    desk.write("OUT.JSON", "old");
    set_mode(&desk, "OUT.JSON", 0o640);
    let outcome =
        desk.run("report in.folded -o json:/dev/full -o gmon.out -o OUT.JSON -o svg:/dev/null");
    assert_eq!(
        (outcome.status, outcome.stderr.lines().count()),
        (Some(1), 2),
        "{outcome:#?}"
    );
    assert!(outcome.stdout.contains("main") && desk.read("OUT.JSON").contains("main"));
    assert_eq!(desk.read("gmon.out"), "old");
    assert_eq!(
        desk.path("OUT.JSON").metadata().unwrap().mode() & 0o777,
        0o640
    );
    assert_eq!(fs::read_dir(desk.path(".")).unwrap().count(), 4);
}

#[test]
fn a_fifo_gets_the_output_and_a_closed_pipe_is_no_error() {
    let desk = Desk::new();
    desk.tool("mkfifo", &["pipe"]);
    let folded = std::thread::scope(|scope| {
        let reader = scope.spawn(|| desk.read("pipe"));
        assert_eq!(desk.text("report shop.pb.gz -q -o folded:pipe"), "");
        reader.join().unwrap()
    });
    assert_eq!(folded.lines().count(), 5);

    desk.write("in.folded", folded);
    let (_, closed) = std::io::pipe().unwrap();
    let outcome = Outcome::of(desk.ebprof("report in.folded").stdout(Stdio::from(closed)));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
}

#[test]
fn under_sudo_files_are_the_callers_and_written_with_their_rights() {
    require!(root);
    let desk = Desk::new();
    fs::create_dir(desk.path("home")).unwrap();
    lchown(desk.path("home"), Some(NOBODY), None).unwrap();
    set_mode(&desk, ".", 0o755);
    for _ in ["new", "replaced"] {
        output_of(&mut through_sudo(
            desk.ebprof("report shop.pb.gz -o home/out.json"),
        ));
        let written = desk.path("home/out.json").metadata().unwrap();
        assert_eq!((written.uid(), written.gid()), (NOBODY, NOBODY));
    }

    desk.write("roots", "kept");
    symlink("../roots", desk.path("home/link.json")).unwrap();
    lchown(desk.path("home/link.json"), Some(NOBODY), None).unwrap();
    for output in ["home/link.json", "new.json"] {
        let mut command = through_sudo(desk.ebprof(&format!("report shop.pb.gz -o {output}")));
        Outcome::of(&mut command).assert_fails(1, "Permission denied");
    }
    desk.run("report shop.pb.gz -o home/link.json")
        .assert_fails(1, "another user's symbolic link");
    assert_eq!(desk.read("roots"), "kept");
}
