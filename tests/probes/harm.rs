//! Probes leave the target as it was.

use std::process::Command;

use super::{attach, output_of, private_copy, private_program, system_library};
use crate::require;
use crate::support::{Process, ebprof, has_multi_links, library, skipped};

#[test]
#[cfg(target_arch = "x86_64")]
fn hand_written_code_is_counted_where_that_is_safe_and_listed_where_it_is_not() {
    require!(root);
    if !is_x86_feature_detected!("avx") {
        return crate::support::skipped("a CPU with AVX");
    }
    let (_folder, program) = private_program("handwritten.c", &[]);
    for option in ["--count", "--time"] {
        let recorded = super::launch(&[option, "asm_*"], &program, &[]);
        assert_eq!(
            recorded.outcome.stdout,
            output_of(&mut Command::new(&program))
        );
        for name in [
            "vector_store",
            "long_nop",
            "starts_with_long_nop",
            "locked",
            "repeats",
            "holds_data",
            "holds_table",
            "joined",
            "joins",
        ] {
            assert_eq!(
                recorded.json.exact_calls(&format!("asm_{name}")),
                50,
                "{name}"
            );
        }
        assert_eq!(recorded.json.function("asm_repeats_at_once")["calls"], 50);
        assert!(
            recorded.json.warns("asm_unprobeable"),
            "{:?}",
            recorded.json
        );
    }
}

#[test]
fn no_probe_goes_on_a_call_where_there_may_be_a_shadow_stack() {
    let (_folder, program) = private_program("shapes.c", &[]);
    let bytes = std::fs::read(&program).unwrap();
    let elf = ebprof::binary::Elf::parse(&bytes).unwrap();
    let instructions = super::sites::disassemble(&program);
    let calls = |probe_calls| {
        let plans = super::sites::plan_all(&elf, probe_calls, false).into_iter();
        let sites = plans.flat_map(|(_, plan)| plan).flat_map(|plan| plan.sites);
        sites
            .filter(|site| super::sites::is_call(&instructions[&site.address.0]))
            .count()
    };
    assert!(calls(true) > 0);
    assert_eq!(calls(false), 0);
}

#[test]
fn a_child_forked_during_an_attach_is_freed_of_its_breakpoints() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let mut process = Process::ready(Command::new(program).arg("fork"));
    let recording = attach(&process, &["--count", "counted"]);
    process.send_line("fork");
    let said = [
        process.read_line(),
        process.read_line(),
        process.read_line(),
    ];
    assert_eq!(said, ["probed", "freed", "ready"]);
    let json = recording.stop().json;
    let row = json.function("counted");
    assert!(
        row["calls"] == 1000
            || (row["calls"].as_u64().unwrap() < 1000 && row["calls_exact"] == false),
        "{row}"
    );
}

#[test]
fn probes_come_out_of_a_library_before_it_is_written_over() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("plugin.so");
    let versions = [&[][..], &["-DWORK=second_work", "-DFRAME_BYTES=512"]];
    let [first, second] = versions.map(|flags| library("swapped.c", flags));
    let script = "import _ctypes, ctypes, shutil, sys
for source, name in zip(sys.argv[2:], ['first_work', 'second_work']):
    plugin = ctypes.CDLL(shutil.copyfile(source, sys.argv[1]))
    plugin[name](ctypes.c_long(10))
    _ctypes.dlclose(plugin._handle)";
    let [plugin, first, second] = [&plugin, &first, &second].map(|path| path.to_str().unwrap());
    let (python, arguments) = ("/usr/bin/python3", ["-c", script, plugin, first, second]);
    let json = super::launch(&["--count", "plugin:*_work"], python.as_ref(), &arguments).json;
    // Both have the same offset, so a probe that had stayed would count the second too.
    assert_eq!(json.function("first_work")["calls"], 1);
    assert_eq!(json.exact_calls("second_work"), 1);
}

#[test]
fn programs_give_their_usual_output_with_all_of_libc_probed() {
    require!(root);
    if !has_multi_links() {
        return skipped("Linux 6.10, since thousands of single links take many minutes to close");
    }
    let (folder, _) = private_copy(&system_library("libc.so.6"), "libc.so.6");
    let python = "import json, re, threading; t = threading.Thread(target=lambda: print(re.sub('a+', '-', json.dumps({'baa': 2 ** 0.5})))); t.start(); t.join()";
    let shell = "seq 300 | sort -r | gzip | gzip -d | sed s/1/x/ | tail -n 20; printf '%.3f %s\\n' 3.14159 pi";
    let commands = [
        &["/usr/bin/python3", "-S", "-c", python][..],
        &["sh", "-c", shell],
    ];
    for (command, option) in commands.into_iter().zip(["--count", "--time"]) {
        let usual = output_of(Command::new(command[0]).args(&command[1..]));
        let report = folder.path().join("report.json");
        let pattern = format!("{}/libc.so.6:*", folder.path().display());
        let mut probed = ebprof();
        probed
            .args(["-q", option, &pattern, "-o"])
            .arg(&report)
            .args(["--", "env"]);
        probed.arg(format!("LD_LIBRARY_PATH={}", folder.path().display()));
        assert_eq!(output_of(probed.args(command)), usual);
        let json =
            crate::support::Json(serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap());
        let counted = json.functions().iter().filter(|row| row["calls"].is_u64());
        assert!(counted.clone().count() > 1500);
        // An old version of a symbol is a function of its own, with the same name.
        for name in ["malloc", "strlen", "memcpy"] {
            let mut rows = counted.clone().filter(|row| row["name"] == name);
            assert!(rows.any(|row| row["calls"].as_u64() > Some(10)), "{name}");
        }
    }
}
