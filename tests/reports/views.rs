//! The text views, the filters, and the JSON and folded forms of the sample profile.

use ebprof::profile::Unit;
use serde_json::json;

use super::{Desk, assert_lines, output_of, sample};

#[test]
fn the_flat_view_has_time_calls_and_latency_and_marks_what_is_not_exact() {
    let outcome = Desk::new().run("report shop.pb.gz");
    assert_eq!(outcome.stderr, "ebprof: warning: this machine has no PMU\n");
    let expected = [
        "server (pid 1234) · 10.0 s · 1,000 samples of cpu-clock · 30 samples of off-cpu · 3 lost \
         · 50 incomplete stacks · overhead ~4.6%",
        "self% total% self self% total% self calls self/call p50 p99 function module",
        "40.0 40.0 800 ms scan server",
        "25.0 30.0 500 ms gl::draw(int) libGL.so.1.3.401",
        "20.0 20.0 400 ms ≥800,000† 30 ns walk server",
        "10.0 50.0 200 ms 2,000 100 µs 400 µs 1.20 ms parse server",
        "0.0 95.0 0.0 100.0 main server",
        "100.0 100.0 3.00 s schedule [kernel]",
        "† counted during 600 ms of the 10.0 s; to stay within the budget; the same code is also named visit",
        "1,999 timed calls · 1 unfinished · min 140 µs · mean 440 µs · p50 400 µs · p90 400 µs · p99 1.20 ms · max 1.25 ms",
        "100 µs – 200 µs 300 ████████",
        "500 µs – 1 ms 0",
        "1,500 75.0 handle server",
        "500 25.0 main server",
        "100.0 3.00 s handle ← main",
        "cpu-clock: type=1 config=0x0 frequency=999",
    ];
    assert_lines(&outcome.stdout, &expected);
}

#[test]
fn json_has_every_function_whatever_the_limit() {
    let json = Desk::new().json("report shop.pb.gz -n 1");
    assert_eq!(json.functions().len(), 8);
    assert_eq!(json.0["events"][0]["incomplete_stacks"], 50);
    assert_eq!(
        json.0["overhead"],
        json!({"estimated_percent": 4.6, "budget_percent": 5.0})
    );
    let parse = json.function("parse");
    assert_eq!(
        (&parse["self"], &parse["total"]),
        (&json!([100, 0]), &json!([500, 0]))
    );
    assert_eq!(parse["total_weight"], json!([500_000_000, 0]));
    assert_eq!(parse["latency_ns"]["p99"], 1_200_000);
    assert_eq!(
        parse["callers"][0],
        json!({"name": "handle", "calls": 1500})
    );
    assert_eq!(json.exact_calls("parse"), 2000);
    assert_eq!(json.function("walk")["calls_exact"], false);
    assert_eq!(
        json.function("walk")["total"][0],
        200,
        "recursion counts once"
    );
    assert!(json.function("main").get("calls").is_none());
}

#[test]
fn folded_stacks_measure_what_show_says() {
    let desk = Desk::new();
    let expected = "render [4f9c4f9c4f9c];gl::draw(int);copy_page_[k] 50000000\n\
                    render [4f9c4f9c4f9c];main;handle;gl::draw(int) 250000000\n\
                    server;main;handle;parse 100000000\n\
                    server;main;handle;parse;scan 400000000\n\
                    server;main;walk;walk;walk 200000000\n";
    let folded = |show| desk.text(&format!("report shop.pb.gz -o folded:- --show {show}"));
    assert_eq!(folded("Cycles"), expected);
    assert_eq!(
        folded("off-cpu"),
        "server;main;handle;schedule_[k] 3000000000\n"
    );
    assert_eq!(
        folded("calls"),
        "[all];handle;parse 1500\n[all];main;parse 500\n[all];walk 800000\n"
    );
    desk.run("report shop.pb.gz --show faults")
        .assert_fails(2, "cpu-clock, off-cpu, calls");
}

#[test]
fn the_tree_goes_down_from_each_process_and_shows_waiting_too() {
    let expected = [
        "70.0 1.40 s server",
        "70.0 1.40 s └ main server",
        "50.0 1.00 s ├ handle server",
        "50.0 10.0 1.00 s │ └ parse server",
        "40.0 40.0 800 ms │ └ scan server",
        "20.0 400 ms └ walk server",
        "30.0 600 ms render [4f9c4f9c4f9c]",
        "off-cpu",
        "100.0 100.0 3.00 s └ schedule [kernel]",
    ];
    assert_lines(
        &Desk::new().text("report shop.pb.gz --view tree"),
        &expected,
    );
}

#[test]
fn the_graph_puts_callers_above_and_callees_below() {
    let expected = [
        "20.0 400 ms ← main server",
        "20.0 400 ms 400 ms ≥800,000† walk server",
        "20.0 400 ms → walk server",
        "500 ← main server",
        "50.0 1.00 s 1,500 ← handle server",
        "50.0 1.00 s 200 ms 2,000 parse server",
        "40.0 800 ms → scan server",
    ];
    assert_lines(
        &Desk::new().text("report shop.pb.gz --view graph"),
        &expected,
    );
}

#[test]
fn modules_and_threads_add_up() {
    let desk = Desk::new();
    let modules = [
        "70.0 95.0 1.40 s 0.0 100.0 0 ns ≥802,000 /opt/shop/server",
        "25.0 30.0 500 ms 0.0 0.0 0 ns /usr/lib/libGL.so.1.3.401",
    ];
    assert_lines(&desk.text("report shop.pb.gz --view modules"), &modules);
    let threads = [
        "70.0 1.40 s 100.0 3.00 s 1234 server",
        "50.0 1.00 s 100.0 3.00 s 1235 worker",
        "30.0 600 ms 0.0 0 ns 1300 render [4f9c4f9c4f9c]",
    ];
    assert_lines(&desk.text("report shop.pb.gz --view threads"), &threads);
}

#[test]
fn filters_narrow_the_report_and_keep_its_seconds() {
    let desk = Desk::new();
    let names = |filter: &str| {
        let json = desk.json(&format!("report shop.pb.gz {filter}"));
        Vec::from_iter(json.functions().iter().map(|f| f["name"].as_str().unwrap())).join(" ")
    };
    assert_eq!(names("--module libGL.so"), "gl::draw(int)");
    assert_eq!(names("--focus wal*"), "walk main");
    assert_eq!(
        names("--focus _ZN2gl4drawEi --module server"),
        "handle main"
    );
    assert_eq!(
        names("--sort total --module server"),
        "main handle parse scan walk"
    );
    assert!(names("--sort calls").starts_with("walk parse scan"));
    assert!(names("--sort p99").starts_with("parse scan"));
    for process in ["render", "1300", "4f9c4f9c4f9c"] {
        assert_eq!(
            desk.json(&format!("report shop.pb.gz --process {process}"))
                .samples(),
            300
        );
    }
    let focused = desk.text("report shop.pb.gz --focus parse");
    assert_lines(&focused, &["80.0 80.0 800 ms scan server"]);
    let folded = desk.text("report shop.pb.gz --module libGL -o folded:-");
    assert_lines(
        &folded,
        &["render [4f9c4f9c4f9c];gl::draw(int);[other modules] 50000000"],
    );
    let missed = desk.run("report shop.pb.gz --focus nothing").stderr;
    assert!(missed.contains("--focus: no function in the profile matches 'nothing'"));
}

#[test]
fn a_function_asked_for_by_name_is_shown_past_the_limit() {
    let text = Desk::new().text("report shop.pb.gz -n 1");
    assert!(
        text.contains("scan") && text.contains("2,000") && !text.contains("gl::draw"),
        "{text}"
    );
    assert!(text.contains("1 more counted function"), "{text}");
}

#[test]
fn every_view_fits_the_terminal() {
    let (desk, mut profile) = (Desk::new(), sample::shop());
    profile.functions[3].name = format!(
        "std::map<{}>::find(int const&)",
        "std::pair<int, long>, ".repeat(9)
    );
    desk.save("long.pb.gz", &profile);
    for view in ["flat", "tree", "graph", "modules", "threads"] {
        for width in [80, 100, 160] {
            let mut command = desk.ebprof(&format!("report long.pb.gz --view {view}"));
            let text = output_of(command.env("COLUMNS", width.to_string()));
            assert!(
                text.lines().all(|line| line.chars().count() <= width),
                "{text}"
            );
            assert!(
                view != "flat" || text.contains("std::map<*>::find("),
                "{text}"
            );
        }
    }
}

#[test]
fn pairs_of_events_give_instructions_per_cycle_and_miss_rates() {
    let pairs = [
        ("cycles", "instructions", "IPC", "1.50"),
        ("branches", "branch-misses", "branch-miss%", "150.00"),
    ];
    for (below, above, title, ratio) in pairs {
        let (desk, mut profile) = (Desk::new(), sample::shop());
        for (event, name) in profile.events.iter_mut().zip([below, above]) {
            (event.name, event.unit) = (name.into(), Unit::Count);
        }
        profile.samples[5].stack = profile.samples[0].stack;
        profile.samples[5].weight = 600 * sample::MS;
        desk.save("pair.pb.gz", &profile);
        let text = desk.text("report pair.pb.gz");
        assert!(text.contains(title), "{text}");
        assert_lines(
            &text,
            &[&format!(
                "40.0 40.0 400M 100.0 100.0 600M {ratio} scan server"
            )],
        );
    }
}

#[test]
fn an_event_that_leaves_out_the_kernel_is_not_scaled_to_all_cpu_time() {
    let (desk, mut profile) = (Desk::new(), sample::shop());
    profile.events[0].unit = Unit::ModeNanoseconds;
    desk.save("user.pb.gz", &profile);
    assert_lines(
        &desk.text("report user.pb.gz"),
        &["40.0 40.0 400 ms scan server"],
    );
}
