//! Running through sudo, and with no more than the capabilities that each feature needs.

use std::fs;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{copy, is_installed};
use crate::support::{Json, NOBODY, Outcome, Process, ebprof, has_multi_links, program, skipped};
use crate::{cgroup, require};

const STRANGER: u32 = 65533;

/// A folder that anyone can write to, with copies of ebprof and of a program to profile.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.set_mode("", 0o777);
        copy(ebprof().get_program().as_ref(), &desk.path("ebprof"));
        copy(&program("many.c"), &desk.path("many"));
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// A command line as this user, with just these capabilities.
    fn run_as(&self, user: u32, capabilities: &str, line: &str) -> Command {
        let added: String = capabilities
            .split_whitespace()
            .map(|name| format!(",+{name}"))
            .collect();
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={user}"), format!("--regid={user}")]);
        command.args([
            format!("--inh-caps=-all{added}"),
            format!("--ambient-caps=-all{added}"),
        ]);
        command.arg("--clear-groups").args(line.split_whitespace());
        command.current_dir(&self.0).stdin(Stdio::null());
        command
    }

    fn record(&self, capabilities: &str, options: &str) -> Outcome {
        let line = format!("./ebprof -o json:- -F 999 --budget off {options}");
        Outcome::of(&mut self.run_as(NOBODY, capabilities, &line))
    }

    /// Runs a script as nobody on a terminal, where a sudoers file of our own lets them run ebprof.
    fn with_sudo(&self, script: &str) -> Outcome {
        let rules = format!(
            "Defaults env_reset, use_pty, !fqdn, !syslog, !pam_session, !pam_acct_mgmt, secure_path=/usr/bin:/bin\n\
             nobody ALL=(root) NOPASSWD: {}\n",
            self.path("ebprof").display()
        );
        fs::write(self.path("sudoers"), rules).unwrap();
        self.set_mode("sudoers", 0o440);
        fs::write(self.path("job"), script).unwrap();
        let set_up = "mount --bind sudoers /etc/sudoers
            exec setpriv --reuid=65534 --regid=65534 --clear-groups script -qec 'sh -e job' /dev/null";
        let mut command = Command::new("unshare");
        command.args(["--mount", "--net", "sh", "-ec", set_up]);
        // At the end of its input, `script` would type Ctrl-D.
        let (input, _open) = std::io::pipe().unwrap();
        Outcome::of(
            command
                .env("SHELL", "/bin/sh")
                .current_dir(&self.0)
                .stdin(input),
        )
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

#[track_caller]
fn report(outcome: &Outcome) -> Json {
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    Json::parse(&outcome.stdout)
}

/// The capabilities for sampling and for probes on this kernel, unless it wants all of root's.
fn least() -> Option<[&'static str; 2]> {
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoia.trim().parse::<i32>().unwrap() > 2 {
        skipped("kernel.perf_event_paranoid at 2 or less");
        return None;
    }
    Some([
        "bpf perfmon",
        if has_multi_links() {
            "bpf perfmon"
        } else {
            "bpf perfmon sys_admin"
        },
    ])
}

fn assert_samples_and_counts(json: &Json) {
    assert!(json.function("add_1000")["calls"].as_u64() > Some(0));
    assert!(json.function("add_1000")["latency_ns"]["count"].as_u64() > Some(0));
    assert_eq!(json.function("add_1000")["callers"][0]["name"], "call_all");
    assert!(json.function("__libc_start_main")["total"][1].as_u64() > Some(0));
    assert!(
        json.functions()
            .iter()
            .any(|row| row["module"] == "[kernel]" && row["name"] == "schedule")
    );
    assert!(!json.warns("vdso"), "{}", json.0["warnings"]);
}

const EVERYTHING: &str = "-d 1 --off-cpu --time add_1000 --callers";

#[test]
fn two_capabilities_serve_for_ones_own_processes_and_neither_can_be_spared() {
    require!(root);
    let Some([sampling, probing]) = least() else {
        return;
    };
    let desk = Desk::new();
    let target = Process::ready(&mut desk.run_as(NOBODY, "", "./many busy"));
    let attach = format!("--pid {}", target.id());
    for target in [&attach, "-- ./many busy"] {
        assert_samples_and_counts(&report(
            &desk.record(probing, &format!("{EVERYTHING} {target}")),
        ));
    }
    report(&desk.record(sampling, &format!("-d 0.1 --off-cpu {attach}")));
    for alone in ["bpf", "perfmon"] {
        desk.record(alone, &attach)
            .assert_fails(1, "CAP_BPF and CAP_PERFMON");
    }
}

#[test]
fn file_capabilities_serve_as_well() {
    require!(root);
    require!(is_installed("setcap"), "setcap");
    let Some([_, probing]) = least() else { return };
    let desk = Desk::new();
    let names: Vec<_> = probing
        .split(' ')
        .map(|name| format!("cap_{name}"))
        .collect();
    let set = Outcome::of(
        Command::new("setcap")
            .arg(names.join(",") + "=ep")
            .arg(desk.path("ebprof")),
    );
    assert_eq!(set.status, Some(0), "{set:#?}");
    let target = Process::ready(&mut desk.run_as(NOBODY, "", "./many busy"));
    for target in [&format!("--pid {}", target.id()), "-- ./many busy"] {
        assert_samples_and_counts(&report(&desk.record("", &format!("{EVERYTHING} {target}"))));
    }
}

#[test]
fn another_users_process_takes_one_more() {
    require!(root);
    let Some([_, probing]) = least() else { return };
    let desk = Desk::new();
    let target = Process::ready(&mut desk.run_as(STRANGER, "", "./many busy"));
    let options = format!("{EVERYTHING} --pid {}", target.id());
    desk.record(probing, &options)
        .assert_fails(1, "CAP_SYS_PTRACE");
    assert_samples_and_counts(&report(
        &desk.record(&format!("{probing} sys_ptrace"), &options),
    ));

    std::os::unix::fs::chown(desk.path("many"), Some(STRANGER), None).unwrap();
    desk.set_mode("many", 0o700);
    let with_files = format!("{probing} sys_ptrace dac_read_search");
    assert_samples_and_counts(&report(&desk.record(&with_files, &options)));
}

#[test]
fn a_cgroup_takes_no_more_than_its_processes() {
    let cgroup = cgroup!();
    let Some([_, probing]) = least() else { return };
    let desk = Desk::new();
    let target = Process::ready(&mut desk.run_as(STRANGER, "", "./many busy"));
    fs::write(cgroup.folder.join("inner/cgroup.procs"), target.pid()).unwrap();
    let (many, folder) = (desk.path("many"), cgroup.folder.display());
    // Probes in a cgroup go on the file, so they must stay off the system's libraries.
    let options = EVERYTHING.replace("add_", &format!("{}:add_", many.display()));
    assert_samples_and_counts(&report(&desk.record(
        &format!("{probing} sys_ptrace"),
        &format!("{options} --cgroup {folder}"),
    )));
}

#[test]
fn a_deleted_library_and_another_user_to_launch_as_take_their_own() {
    require!(root);
    let Some([_, probing]) = least() else { return };
    let desk = Desk::new();
    copy(
        &crate::support::library("churn.c", &["-DLIBRARY"]),
        &desk.path("libgone.so"),
    );
    let target = Process::ready(&mut desk.run_as(NOBODY, "", "env LD_PRELOAD=./libgone.so ./many"));
    fs::remove_file(desk.path("libgone.so")).unwrap();
    let options = format!("-d 0.1 --count plugin_work --pid {}", target.id());
    let refused = desk.record(probing, &options);
    assert!(
        refused.status == Some(1) && refused.stderr.contains("plugin_work"),
        "{refused:#?}"
    );
    let json = report(&desk.record(&format!("{probing} checkpoint_restore"), &options));
    assert_eq!(json.exact_calls("plugin_work"), 0);

    let launch = format!("--user {STRANGER} -- id -u");
    let outcome = desk.record(&format!("{probing} setuid setgid sys_ptrace kill"), &launch);
    assert!(
        outcome.stderr.lines().any(|line| line == "65533"),
        "{outcome:#?}"
    );
}

#[test]
fn on_a_terminal_ebprof_calls_sudo_and_the_command_keeps_the_callers_user_and_environment() {
    require!(root);
    require!(
        is_installed("sudo") && is_installed("script"),
        "sudo and script"
    );
    let desk = Desk::new();
    let outcome = desk.with_sudo(
        r#"mkdir bin; cp /usr/bin/env bin/only-on-this-path
        export PATH=$PWD/bin:$PATH LD_LIBRARY_PATH=$PWD/lib SECRET='two
lines = one value' EMPTY= NOT_UTF8="$(printf '\377')"
        env -0 >before
        ./ebprof -q -o out.json -- only-on-this-path -0 >after
        ./ebprof -q -- sh -c 'id -u; cat /proc/$PPID/cmdline; exit 7' >seen || echo $? >status"#,
    );
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    let [before, after] = ["before", "after"].map(|name| {
        let bytes = fs::read(desk.path(name)).unwrap();
        let mut variables: Vec<_> = bytes
            .split(|&byte| byte == 0)
            .map(|text| text.escape_ascii().to_string())
            .collect();
        variables.retain(|text| !text.starts_with("_="));
        variables.sort();
        variables
    });
    assert!(
        before
            .iter()
            .any(|text| text.starts_with("LD_LIBRARY_PATH="))
    );
    assert!(before == after, "the environments differ");
    let seen = desk.read("seen");
    assert!(
        seen.starts_with("65534\n") && seen.contains("ebprof\0") && !seen.contains("one value"),
        "{seen}"
    );
    assert_eq!(desk.read("status"), "7\n");
    assert_eq!(fs::metadata(desk.path("out.json")).unwrap().uid(), NOBODY);
}

#[test]
fn sudo_is_called_to_attach_and_to_look_into_another_users_process() {
    require!(root);
    require!(
        is_installed("sudo") && is_installed("script"),
        "sudo and script"
    );
    let desk = Desk::new();
    let target = Process::ready(&mut desk.run_as(STRANGER, "", "./many busy"));
    let outcome = desk.with_sudo(&format!(
        "./ebprof --pid {0} -d 0.1 --count add_1000 >recorded
        ./ebprof functions --pid {0} add_1000 >listed
        ./ebprof doctor --pid {0} >examined",
        target.id()
    ));
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    assert!(desk.read("recorded").contains("add_1000") && desk.read("listed").contains("add_1000"));
    assert!(desk.read("examined").contains("/many\nok"));
}

#[test]
fn under_plain_sudo_the_command_is_the_callers_with_their_home() {
    require!(root);
    require!(
        is_installed("sudo") && is_installed("script"),
        "sudo and script"
    );
    let desk = Desk::new();
    let outcome = desk.with_sudo(
        r#"sudo "$PWD/ebprof" -q -o out.json -- sh -c 'echo $(id -u) $(id -G) $USER $LOGNAME $HOME' >seen
        echo 65534 $(id -G nobody) nobody nobody ~nobody >expected"#,
    );
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    assert_eq!(desk.read("seen"), desk.read("expected"));
    assert_eq!(fs::metadata(desk.path("out.json")).unwrap().uid(), NOBODY);
}
