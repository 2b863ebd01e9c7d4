//! Go programs, stripped or not.

use super::{Folder, frames, named, sample};
use crate::require;
use crate::support::{Recorded, is_installed};

pub const GO_BUILD: &str = "go build -o program";

#[test]
fn stripped_go_has_the_names_and_lines_of_its_dwarf() {
    require!(is_installed("llvm-symbolizer"), "llvm");
    for (source, flags) in [
        ("spinner.go", ""),
        ("spinner.go", "-buildmode=pie"),
        ("crossing.go", "-buildmode=pie"),
        (
            "crossing.go",
            "-buildmode=pie -ldflags=-extldflags=-fuse-ld=lld",
        ),
    ] {
        let folder = Folder::new();
        folder.run(&format!("{GO_BUILD} {flags} $SOURCES/{source}"));
        let mut code = folder.instructions("objdump -dw -j .text program");
        code.retain(|(_, label)| {
            ["main.", "fmt.(*pp).", "runtime.mallocgc"]
                .iter()
                .any(|start| label.starts_with(start))
        });
        // In a file that cgo has rewritten, DWARF has the wrong line for main's inlined call.
        code.retain(|(_, label)| !label.ends_with(".abi0") && label != "main.main");
        let listed: String = code
            .iter()
            .map(|(address, _)| format!("{address:#x}\n"))
            .collect();
        std::fs::write(folder.join("addresses"), listed).unwrap();
        let said =
            folder.run("llvm-symbolizer --output-style=JSON -e program < addresses; strip program");
        let stack = |line| {
            let said: serde_json::Value = serde_json::from_str(line).unwrap();
            let frame = |frame: &serde_json::Value| {
                (
                    frame["FunctionName"].as_str().unwrap().to_owned(),
                    frame["Line"].as_u64().unwrap() as u32,
                )
            };
            said["Symbol"]
                .as_array()
                .unwrap()
                .iter()
                .map(frame)
                .collect()
        };
        let expected: Vec<Vec<_>> = said.lines().map(stack).collect();
        assert!(expected.iter().filter(|frames| frames.len() > 1).count() > 100);

        let profile = named(
            &folder.join("program"),
            code.iter().map(|(address, _)| *address),
        );
        let wrong: Vec<_> = frames(&profile)
            .into_iter()
            .zip(&expected)
            .filter(|(ours, theirs)| ours != *theirs)
            .collect();
        assert!(
            wrong.is_empty(),
            "{source} {flags}: {} of {}: {:?}",
            wrong.len(),
            code.len(),
            &wrong[..wrong.len().min(10)]
        );
    }
}

fn recorded(source: &str, flags: &str) -> Recorded {
    let folder = Folder::new();
    let target = folder.start(&format!(
        "{GO_BUILD} {flags} $SOURCES/{source}; exec ./program"
    ));
    sample(&target)
}

#[test]
fn go_stacks_are_whole_and_keep_the_caller_of_a_function_with_no_frame() {
    require!(root);
    for flags in ["", "-ldflags=-s"] {
        let recorded = recorded("spinner.go", flags);
        let path = ["runtime.goexit", "main.work", "main.(*hasher).leaf"];
        assert!(recorded.share_through(&path) > 0.9, "{recorded:?}");
        assert!(
            recorded.json.share("main.mix", "self") > 0.2,
            "{recorded:?}"
        );
        assert!(recorded.json.whole_share() > 0.99, "{recorded:?}");
    }
}

#[test]
fn go_stacks_lead_through_c_and_back() {
    require!(root);
    for flags in ["", "-buildmode=pie -ldflags=-w"] {
        let recorded = recorded("crossing.go", flags);
        for calls in [
            &["main.direct", "main.leaf"][..],
            &["c_outer", "c_leaf"],
            &["c_outer", "main.calledBack", "main.leaf"],
        ] {
            let path = [&["runtime.goexit", "main.work"], calls].concat();
            assert!(
                recorded.share_through(&path) > 0.05,
                "{path:?}: {recorded:?}"
            );
        }
        assert!(recorded.json.whole_share() > 0.95, "{recorded:?}");
    }
}
