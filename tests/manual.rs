//! The commands that the README and the manual show, run as they are written.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::cgroup;
use crate::support::{Outcome, Process, ebprof, program_with};

/// Examples with these events can only be refused on most machines.
const HARDWARE: [&str; 3] = ["-e cycles,", "-e cache-", "-e RESOURCE_"];
/// Targets other than the pid and the cgroup that the test puts its own in place of.
const STRANGERS: [&str; 4] = [" --all", " -a ", " --name", " --container"];
/// The saved profiles that examples read.
const PROFILES: [&str; 6] = ["run", "before", "after", "a", "b", "host-1"];

/// The whole commands in a page's code. `top` needs a terminal, and has tests of its own.
fn commands(page: &str) -> Vec<&str> {
    let code = page.split('`').skip(1).step_by(2).flat_map(str::lines);
    let is_placeholder = |word: &str| {
        word.len() > 2
            && word
                .bytes()
                .all(|c| b"[]".contains(&c) || c.is_ascii_uppercase())
    };
    code.map(|line| line.trim_start_matches("$ ").trim_start_matches("sudo "))
        .filter(|line| line.starts_with("ebprof ") && !line.starts_with("ebprof top"))
        .filter(|line| line.split(' ').count() > 2 && !line.split(' ').any(is_placeholder))
        .collect()
}

#[test]
fn every_command_in_the_manual_runs() {
    let cgroup = cgroup!();
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        let define = r#"ebprof() { "$0" "$@"; }"#;
        shell.args(["-c", &format!("{define}\n{script}")]);
        Outcome::of(shell.arg(ebprof().get_program()).current_dir(&folder))
    };
    let app = program_with("app.c", &["-g"]);
    let set_up = shell(&format!(
        "set -e; mkdir symbols; cp {} app; cp app detect; ebprof -q -o first.pb.gz -- ./app
         for name in {}; do cp first.pb.gz $name.pb.gz; done",
        app.display(),
        PROFILES.join(" ")
    ));
    assert_eq!(set_up.status, Some(0), "{set_up:#?}");
    let server = Process::ready(Command::new(folder.path().join("app")).arg("serve"));
    fs::write(cgroup.folder.join("inner/cgroup.procs"), server.pid()).unwrap();

    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|kind| kind == "md"));
    let pages = pages.chain([root.join("README.md")]);
    let pages: Vec<_> = pages
        .map(|page| fs::read_to_string(page).unwrap())
        .collect();
    let all: Vec<_> = pages.iter().flat_map(|page| commands(page)).collect();
    assert!(all.len() > 50, "{all:#?}");
    for command in all {
        let duration = if command.contains("doctor") {
            ""
        } else {
            " -d 0.4"
        };
        let ours = (command.replace(" -d 10", ""))
            .replace(" 1234", &format!(" {}{duration}", server.pid()))
            .replace(
                "system.slice",
                &format!("{}{duration}", cgroup.folder.display()),
            );
        let mut words = ours.split(' ').zip(ours.split(' ').skip(1));
        let is_ours = words.all(|(option, value)| match option {
            "--pid" | "-p" => value == server.pid(),
            "--cgroup" => Path::new(value) == cgroup.folder,
            _ => true,
        });
        assert!(
            is_ours && !STRANGERS.iter().any(|option| ours.contains(option)),
            "{ours}"
        );
        let outcome = shell(&ours);
        let is_refused = ["has no PMU", "no event", "cannot sample"]
            .iter()
            .any(|words| outcome.stderr.contains(words));
        let may_fail = HARDWARE.iter().any(|event| command.contains(event));
        assert!(
            outcome.status == Some(0) || may_fail && is_refused,
            "{command}: {outcome:#?}"
        );
    }
}
