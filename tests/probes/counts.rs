//! Counts of calls, against the numbers that the programs' loops make.

use std::process::Command;

use super::{attach, launch, output_of, private_copy, private_program, source};
use crate::require;
use crate::support::{Json, Process, library, program_with};

#[track_caller]
fn assert_exact(json: &Json, expected: &[(&str, u64)]) {
    let counted: Vec<_> = expected
        .iter()
        .map(|&(name, _)| (name, json.exact_calls(name)))
        .collect();
    assert_eq!(counted, expected);
}

fn callers(json: &Json, name: &str) -> Vec<(String, u64)> {
    let callers = json.function(name)["callers"].as_array().unwrap().iter();
    let pair = |caller: &serde_json::Value| {
        (
            caller["name"].as_str().unwrap().into(),
            caller["calls"].as_u64().unwrap(),
        )
    };
    let mut callers: Vec<_> = callers.map(pair).collect();
    callers.sort();
    callers
}

#[test]
fn reshaped_functions_are_counted_once_for_each_call() {
    require!(root);
    for flags in [
        &["-O0"][..],
        &["-O3", "-g"],
        &["-Os", "-no-pie", "-fno-pie"],
        &["-static"],
        &["-fuse-ld=lld"],
    ] {
        let (_folder, program) = private_program("shapes.c", flags);
        let names = [
            "plain",
            "leaf",
            "pointed_to",
            "count_down*",
            "original",
            "chosen",
            "cloned",
            "mostly_hot",
            "recursive",
            "is_even",
            "is_odd",
            "never_called",
        ];
        let recorded = launch(&names.map(|name| ["--count", name]).concat(), &program, &[]);
        assert_eq!(
            recorded.outcome.stdout,
            output_of(&mut Command::new(&program))
        );
        let expected = [
            ("plain", 200),
            ("leaf", 300),
            ("pointed_to", 200),
            ("count_down", 100),
            ("count_down_then_call", 100),
            ("original", 200),
            ("chosen", 100),
            ("cloned", 200),
            ("mostly_hot", 100),
            ("recursive", 500),
            ("is_even", 400),
            ("is_odd", 300),
            ("never_called", 0),
        ];
        assert_exact(&recorded.json, &expected);
        assert_eq!(
            recorded.json.function("original")["aliases"][0],
            "other_name"
        );
    }
}

#[test]
fn the_clones_and_pieces_of_a_function_are_one_row() {
    require!(root);
    let (_folder, program) = private_program("shapes.c", &["-O3"]);
    let symbols = output_of(Command::new("nm").arg(&program));
    for piece in ["cloned.constprop.1", "split.part."] {
        assert!(symbols.contains(piece), "the compiler made no {piece}");
    }
    let json = launch(&["--count", "*", "--callers"], &program, &[]).json;
    assert!(
        json.functions()
            .iter()
            .all(|row| !row["name"].as_str().unwrap().contains(".cold"))
    );
    assert_exact(&json, &[("cloned", 200), ("mostly_hot", 100)]);
    // Every inlined test passes here, so none of the calls is missed, but some could have been.
    assert_eq!(json.function("split")["calls"], 400);
    assert_eq!(json.function("split")["calls_exact"], false);
    let expected = [
        ("calls_split".into(), 100),
        ("calls_split_too".into(), 100),
        ("main".into(), 200),
    ];
    assert_eq!(callers(&json, "split"), expected);
    assert_eq!(callers(&json, "leaf"), [("main".into(), 300)]);
}

#[test]
fn functions_that_the_linker_folded_share_one_count_and_show_both_names() {
    require!(root);
    let (_folder, program) = private_program(
        "shapes.c",
        &["-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"],
    );
    let json = launch(&["--count", "twin_*"], &program, &[]).json;
    assert_exact(&json, &[("twin_a", 200)]);
    assert_eq!(json.function("twin_a")["aliases"][0], "twin_b");
    assert!(json.find("twin_b").is_none());
}

#[test]
fn an_inlined_function_is_not_exact_and_says_why() {
    require!(root);
    let (_folder, program) = private_program("shapes.c", &["-g"]);
    let json = launch(
        &["--count", "sometimes_inlined", "--count", "always_inlined"],
        &program,
        &[],
    )
    .json;
    let row = json.function("sometimes_inlined");
    assert_eq!(
        (&row["calls"], &row["calls_exact"]),
        (&100.into(), &false.into())
    );
    assert!(
        row["inexact_because"].to_string().contains("inlined"),
        "{row}"
    );
    assert!(json.warns("inlined into all its callers"), "{json:?}");
}

#[test]
fn a_stripped_function_is_counted_by_its_address() {
    require!(root);
    let start = super::listing::address_by_nm(&program_with("shapes.c", &[]), "mostly_hot");
    let (_folder, program) = private_program("shapes.c", &["-s"]);
    let name = format!("shapes+{start:#x}");
    assert_exact(
        &launch(&["--count", &name], &program, &[]).json,
        &[(&name, 100)],
    );
}

#[test]
fn static_namesakes_have_a_row_each() {
    require!(root);
    let (_folder, program) = super::listing::namesakes();
    let json = launch(&["--count", "helper"], &program, &[]).json;
    assert_exact(
        &json,
        &[("helper (namesake.c)", 1), ("helper (second.c)", 1)],
    );
    assert!(json.share("helper (second.c)", "self") > 0.3);
}

#[test]
fn cpp_constructors_destructors_and_overloads_are_counted_apart() {
    require!(root);
    for flags in [&["-O0"][..], &[]] {
        let (_folder, program) = private_program("names.cc", flags);
        let expected = [
            ("geometry::Shape::Shape()", 20),
            ("geometry::Shape::~Shape()", 20),
            ("geometry::Shape::~Shape() [deleting]", 10),
            ("geometry::area(char*)", 20),
            ("geometry::area(char**)", 10),
            ("geometry::twice<double>(double)", 10),
        ];
        assert_exact(
            &launch(&["--count", "geometry::*"], &program, &[]).json,
            &expected,
        );
    }
}

#[test]
fn go_is_counted_and_timed_while_its_stacks_grow() {
    require!(root);
    for (flags, option) in [("", "--time"), ("-s -w", "--time"), ("-s -w", "--count")] {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("callers");
        let mut build = Command::new("go");
        build
            .env("GOCACHE", crate::support::go_cache())
            .args(["build", "-ldflags", flags, "-o"]);
        output_of(build.arg(&program).arg(source("callers.go")));
        let recorded = launch(&[option, "main.*"], &program, &[]);
        assert_eq!(
            recorded.outcome.stdout,
            output_of(&mut Command::new(&program))
        );
        assert_exact(
            &recorded.json,
            &[("main.(*tree).descend", 2000), ("main.cold", 20)],
        );
        let timed = &recorded.json.function("main.(*tree).descend")["latency_ns"]["count"];
        assert_eq!(timed.as_u64(), (option == "--time").then_some(2000));
        assert_eq!(recorded.json.function("main.double")["calls_exact"], false);
    }
}

#[test]
fn threads_that_change_cpus_and_are_sampled_lose_no_call() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let json = launch(
        &["--time", "counted", "--callers=all", "-F", "9999"],
        &program,
        &["threads"],
    )
    .json;
    assert_exact(&json, &[("counted", 80_000)]);
    assert_eq!(json.function("counted")["latency_ns"]["count"], 80_000);
    assert_eq!(callers(&json, "counted"), [("wander".into(), 80_000)]);
}

#[test]
fn the_children_of_a_launch_are_counted_across_fork_and_exec() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let json = launch(&["--count", "counted"], &program, &["children"]).json;
    assert_exact(&json, &[("counted", 3 * (2 * 100 + 35))]);
}

#[test]
fn calls_are_split_by_caller_and_by_stack() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let json = launch(&["--count", "counted", "--callers"], &program, &[]).json;
    assert_eq!(
        callers(&json, "counted"),
        [("first_caller".into(), 30), ("second_caller".into(), 5)]
    );
    for (depth, outermost) in [("--callers=2", "outer_b"), ("--callers=all", "_start")] {
        let stacks = launch(
            &["--count", "counted", depth, "--show", "calls"],
            &program,
            &[],
        )
        .stacks;
        let mut calls: Vec<_> = stacks.iter().map(|(_, calls)| *calls).collect();
        calls.sort_unstable();
        assert_eq!(calls, [5, 10, 20], "{stacks:?}");
        let (frames, _) = stacks.iter().find(|(_, calls)| *calls == 20).unwrap();
        assert!(
            frames.ends_with(&["outer_b", "first_caller", "counted"].map(String::from)),
            "{frames:?}"
        );
        assert_eq!(frames[1], outermost);
    }
}

#[test]
fn a_library_that_a_launch_loads_later_misses_no_call() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let (_other, late) = private_copy(&library("shapes.c", &[]), "liblate.so");
    let json = launch(
        &["--count", "liblate:plain"],
        &program,
        &["load", late.to_str().unwrap()],
    )
    .json;
    assert_exact(&json, &[("plain", 1000)]);
}

#[test]
fn a_library_loaded_after_an_attach_is_probed_when_it_appears() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let (_other, late) = private_copy(&library("shapes.c", &[]), "liblate.so");
    let mut process = Process::ready(Command::new(program).arg("load-later").arg(late));
    let recording = attach(&process, &["--count", "liblate:plain"]);
    process.send_line("load");
    let json = recording.finish().json;
    let row = json.function("plain");
    let calls = row["calls"].as_u64().unwrap();
    assert!((500..=1000).contains(&calls), "{row}");
    assert!(row["calls_exact"] == false || calls == 1000, "{row}");
}

#[test]
fn a_process_whose_main_thread_has_exited_never_gives_an_exact_zero() {
    require!(root);
    let (_folder, program) = private_program("calls.c", &[]);
    let mut process = Process::ready(Command::new(program).arg("headless"));
    let recording = attach(&process, &["--count", "counted"]);
    process.send_line("go");
    assert_eq!(process.read_line(), "done");
    assert_exact(&recording.stop().json, &[("counted", 1000)]);
}
