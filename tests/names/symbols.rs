//! Which function holds each instruction, against objdump.

use std::fs::File;

use ebprof::profile::{Function, FunctionId, ModuleId};

use super::{Folder, holders, name, named, unnamed};
use crate::require;
use crate::support::is_installed;

/// Checks every instruction of every stub that objdump labels, and gives the labels.
#[track_caller]
fn stubs_agree_with(objdump: &str, folder: &Folder) -> Vec<String> {
    let mut code = folder.instructions(&format!("{objdump} -dw program"));
    // mold writes symbols for its stubs.
    code.iter_mut()
        .for_each(|(_, label)| *label = label.replace("$pltgot", "@plt").replace("$plt", "@plt"));
    code.retain(|(_, label)| label.ends_with("@plt") && !label.starts_with('*'));
    let (addresses, labels): (Vec<_>, Vec<_>) = code.into_iter().unzip();
    folder.run("llvm-strip program");
    assert_eq!(holders(&named(&folder.join("program"), addresses)), labels);
    labels
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stubs_are_named_whichever_linker_made_them() {
    require!(is_installed("llvm-strip"), "llvm");
    for flags in [
        "",
        "-no-pie",
        "-Wl,-z,now",
        "-fcf-protection -Wl,-z,ibtplt",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=lld -Wl,-z,force-ibt",
        "-fuse-ld=mold",
    ] {
        let folder = Folder::new();
        folder.run(&format!("cc -O2 $SOURCES/sorter.c -o program {flags}"));
        assert!(
            stubs_agree_with("objdump", &folder).contains(&"qsort@plt".into()),
            "{flags}"
        );
    }
}

#[test]
fn aarch64_stubs_are_named() {
    require!(
        ["llvm-strip", "aarch64-linux-gnu-as"].map(is_installed) == [true; 2],
        "llvm, and binutils for AArch64"
    );
    for linker in [
        "aarch64-linux-gnu-ld",
        "aarch64-linux-gnu-ld -z force-bti -z pac-plt",
        "ld.lld",
        "mold",
    ] {
        let folder = Folder::new();
        folder.run(&format!(
            "echo 'bl first; bl second; b third' | aarch64-linux-gnu-as -o calls.o
             {linker} -shared calls.o -o program"
        ));
        let mut labels = stubs_agree_with("aarch64-linux-gnu-objdump", &folder);
        labels.sort();
        labels.dedup();
        assert_eq!(labels, ["first@plt", "second@plt", "third@plt"], "{linker}");
    }
}

#[test]
fn a_stub_for_an_ifunc_of_the_same_file_has_its_name() {
    for flags in ["", "-fuse-ld=lld"] {
        let folder = Folder::new();
        folder.run(&format!(
            "echo '#include <string.h>
                   int main(int count, char **words) {{ return strlen(words[count - 1]) + 1; }}' |
             cc -O2 -static -x c - -o program {flags}"
        ));
        let call = folder
            .run("objdump -d --disassemble=main program | grep -oP '\\t(call|bl)\\s+\\K\\w+'");
        let stub = u64::from_str_radix(call.trim(), 16).unwrap();
        assert_eq!(
            holders(&named(&folder.join("program"), [stub])),
            ["strlen@plt"]
        );
    }
}

#[test]
fn stripped_code_goes_by_its_unwind_entry_and_never_by_the_nearest_symbol() {
    let folder = Folder::new();
    folder.run("cc -O2 -rdynamic $SOURCES/sorter.c -o sorter");
    let code = folder.instructions("objdump -dw -j .text sorter");
    folder.run("strip sorter");
    let profile = named(
        &folder.join("sorter"),
        code.iter().map(|(address, _)| *address),
    );
    let entry = code.iter().find(|(_, label)| label == "compare").unwrap().0;
    for ((address, label), name) in code.iter().zip(holders(&profile)) {
        match label.as_str() {
            "main" | "sort_once" | "_start" => assert_eq!(name, *label),
            "compare" => assert_eq!(name, format!("sorter+{entry:#x}")),
            _ => assert!(
                name.starts_with("sorter+0x"),
                "{address:#x} in {label} is {name}"
            ),
        }
    }
}

#[test]
fn mini_debug_info_names_a_stripped_program() {
    let folder = Folder::new();
    folder.run("cc -O2 $SOURCES/sorter.c -o sorter");
    let code = folder.instructions("objdump -dw -j .text sorter");
    folder.run(
        "objcopy --only-keep-debug sorter mini; xz mini; strip sorter
         objcopy --add-section .gnu_debugdata=mini.xz sorter",
    );
    let (addresses, labels): (Vec<_>, Vec<_>) = code.into_iter().unzip();
    assert_eq!(holders(&named(&folder.join("sorter"), addresses)), labels);
}

/// Two files' `helper`s, and the addresses of each one's pieces.
fn namesakes(files: [&str; 2]) -> (Folder, Vec<u64>, Vec<u64>) {
    let folder = Folder::new();
    let [first, second] = files;
    folder.run(&format!(
        "mkdir sub; cp $SOURCES/namesake.c {first}; cp $SOURCES/namesake.c {second}
         cc -O2 -freorder-blocks-and-partition -c -DFIRST {first} -o first.o
         cc -O2 -freorder-blocks-and-partition {second} first.o -o program"
    ));
    let addresses = |symbol: &str| -> Vec<_> {
        let listed = folder.run(&format!(
            "nm -n program | grep ' {symbol}$' | cut -d' ' -f1"
        ));
        listed
            .lines()
            .map(|digits| u64::from_str_radix(digits, 16).unwrap())
            .collect()
    };
    let (whole, cold) = (addresses("helper"), addresses("helper.cold"));
    (folder, whole, cold)
}

#[test]
fn static_functions_of_one_name_are_told_apart_and_keep_their_pieces() {
    let (folder, whole, cold) = namesakes(["a.c", "b.c"]);
    let profile = named(&folder.join("program"), [whole, cold].concat());
    assert_eq!(
        holders(&profile),
        ["helper (b.c)", "helper (a.c)"].repeat(2)
    );

    let (folder, whole, _) = namesakes(["a.c", "sub/a.c"]);
    let expected: Vec<_> = whole
        .iter()
        .map(|entry| format!("helper ({entry:#x})"))
        .collect();
    assert_eq!(holders(&named(&folder.join("program"), whole)), expected);
}

#[test]
fn a_symbol_that_both_a_file_and_its_debug_file_have_is_one_function() {
    let (folder, whole, _) = namesakes(["a.c", "b.c"]);
    folder.run(
        "objcopy --only-keep-debug program program.debug
         objcopy --strip-debug --add-gnu-debuglink=program.debug program",
    );
    let complain = folder.run("nm -n program | grep -m1 ' complain$' | cut -d' ' -f1");
    let complain = u64::from_str_radix(complain.trim(), 16).unwrap();
    let profile = named(&folder.join("program"), [whole[0], whole[1], complain]);
    assert_eq!(
        holders(&profile),
        ["helper (b.c)", "helper (a.c)", "complain (b.c)"]
    );
}

#[test]
fn samples_in_a_counted_function_land_on_it_whatever_it_is_called() {
    let (folder, whole, cold) = namesakes(["a.c", "b.c"]);
    let mut profile = unnamed(&folder.join("program"), [whole[0] + 1, cold[0], whole[1]]);
    profile.functions.push(Function {
        name: "alias".into(),
        module: Some(ModuleId(0)),
        address: Some(whole[0]),
        ..Function::default()
    });
    name(&mut profile, File::open(folder.join("program")).unwrap());
    let ids = profile
        .locations
        .iter()
        .map(|location| location.frames[0].function);
    assert_eq!(Vec::from_iter(ids), [0, 0, 1].map(FunctionId));
}
