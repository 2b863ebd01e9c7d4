//! Lines and inlined frames of every instruction, against addr2line, however the DWARF is stored.

use super::{Folder, frames, holders, named};

const BUILD: &str = "cc -O2 -g $SOURCES/sorter.c -o sorter";
const SEPARATE: &str = "objcopy --only-keep-debug sorter sorter.debug; strip sorter";

/// Builds `sorter`, and checks that after `change` we say of it what addr2line said before.
#[track_caller]
fn agrees_with_addr2line(build: &str, change: &str) {
    let folder = Folder::new();
    folder.run(build);
    let mut code = folder.instructions("objdump -dw sorter");
    let ours = ["main", "sort_once", "compare", "helper", "helper.cold"];
    code.retain(|(_, label)| ours.contains(&label.as_str()));
    let addresses: Vec<_> = code
        .iter()
        .map(|(address, _)| format!("{address:x}"))
        .collect();
    let said = folder.run(&format!(
        "addr2line -aifp -e sorter {}",
        addresses.join(" ")
    ));
    let frame = |text: &str| {
        let (name, place) = text.split_once(" at ").unwrap();
        let line = place.split([':', ' ', '\n']).nth(1).unwrap();
        (name.to_owned(), line.parse::<u32>().unwrap())
    };
    let stack = |entry: &str| {
        entry
            .split_once(": ")
            .unwrap()
            .1
            .split(" (inlined by) ")
            .map(frame)
            .collect()
    };
    let expected: Vec<Vec<_>> = said.split("\n0x").map(stack).collect();
    assert!(expected.iter().any(|frames| frames.len() == 3), "{said}");

    folder.run(change);
    let profile = named(
        &folder.join("sorter"),
        code.iter().map(|(address, _)| *address),
    );
    assert_eq!(profile.warnings, [""; 0]);
    assert_eq!(frames(&profile), expected);
    for function in &profile.functions {
        let file = if function.name == "helper" {
            "/namesake.c"
        } else {
            "/sorter.c"
        };
        assert!(
            function.file.as_ref().unwrap().ends_with(file),
            "{function:?}"
        );
    }
}

#[test]
fn dwarf_in_the_program_gives_lines_and_inlined_frames() {
    for flags in [
        "-gdwarf-4",
        "-gdwarf-5",
        "-no-pie",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ] {
        agrees_with_addr2line(&format!("{BUILD} $SOURCES/namesake.c {flags}"), "");
    }
}

#[test]
fn compressed_dwarf_gives_the_same() {
    // The first unit is left out when the others are inflated.
    let build = "cc -O2 -g -Dmain=other -c $SOURCES/stubs.c
        cc -O2 -g stubs.o $SOURCES/namesake.c $SOURCES/sorter.c -o sorter";
    for format in ["zlib", "zlib-gnu", "zstd"] {
        agrees_with_addr2line(
            build,
            &format!("objcopy --compress-debug-sections={format} sorter"),
        );
    }
    agrees_with_addr2line(
        build,
        "objcopy -R .debug_aranges --compress-debug-sections sorter",
    );
}

#[test]
fn compressed_units_that_refer_to_each_other_give_the_same() {
    agrees_with_addr2line(
        &format!("{BUILD} -flto"),
        "objcopy --compress-debug-sections sorter",
    );
}

#[test]
fn a_debuglink_gives_the_same() {
    let link = format!("{SEPARATE}; objcopy --add-gnu-debuglink=sorter.debug sorter");
    agrees_with_addr2line(BUILD, &link);
    agrees_with_addr2line(
        BUILD,
        &format!("{link}; mkdir .debug; mv sorter.debug .debug"),
    );
    agrees_with_addr2line(&format!("{BUILD} -Wl,--build-id=none"), &link);
}

#[test]
fn dwarf_that_dwz_has_shared_gives_the_same() {
    crate::require!(crate::support::is_installed("dwz"), "dwz");
    for flags in ["", "--dwarf-5"] {
        agrees_with_addr2line(
            BUILD,
            &format!("cp sorter twin; dwz {flags} -m common -r sorter twin"),
        );
    }
}

#[test]
fn split_dwarf_gives_the_same() {
    agrees_with_addr2line(BUILD, &format!("{BUILD} -gsplit-dwarf"));
    let pack = "dwp -e sorter; rm *.dwo";
    agrees_with_addr2line(BUILD, &format!("{BUILD} -gdwarf-4 -gsplit-dwarf; {pack}"));
}

#[test]
fn missing_split_dwarf_leaves_the_names_and_gives_a_warning() {
    let folder = Folder::new();
    folder.run(&format!("{BUILD} -gsplit-dwarf; rm *.dwo"));
    let code = folder.instructions("objdump -dw --disassemble=compare sorter");
    let profile = named(&folder.join("sorter"), [code[0].0]);
    assert_eq!(holders(&profile), ["compare"]);
    assert!(
        profile.warnings[0].contains("sorter.dwo"),
        "{:?}",
        profile.warnings
    );
}

#[test]
fn a_debug_file_from_another_build_is_skipped_with_a_warning() {
    for flags in ["", "-Wl,--build-id=none"] {
        let folder = Folder::new();
        folder.run(&format!("{BUILD} {flags}"));
        let entry = folder.instructions("objdump -dw --disassemble=compare sorter")[0].0;
        folder.run(&format!(
            "{SEPARATE}; objcopy --add-gnu-debuglink=sorter.debug sorter
             {BUILD}.debug {flags} -Dcompare=impostor"
        ));
        let profile = named(&folder.join("sorter"), [entry + 4]);
        assert_eq!(holders(&profile), [format!("sorter+{entry:#x}")]);
        let [warning] = &profile.warnings[..] else {
            panic!("{:?}", profile.warnings);
        };
        assert!(warning.contains("sorter.debug") && warning.contains("another build"));
    }
}
