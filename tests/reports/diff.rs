//! Comparisons of profiles whose differences are known.

use ebprof::profile::Profile;

use super::{Desk, assert_lines, sample};

/// The sample ten times over, with this much time in `scan` for each 400 before.
fn run_with(scan: u64) -> Profile {
    let mut profile = sample::shop();
    (profile.samples[0].count, profile.samples[0].weight) = (scan, scan * sample::MS);
    for sample in &mut profile.samples {
        (sample.count, sample.weight) = (10 * sample.count, 10 * sample.weight);
    }
    profile.cpu_time_ns = Some((600 + scan) * 20 * sample::MS);
    profile.warnings.clear();
    profile
}

pub fn desk_with_runs() -> Desk {
    let desk = Desk::new();
    for (name, scan) in [("a", 400), ("noisy", 408), ("slow", 480)] {
        desk.save(name, &run_with(scan));
    }
    desk
}

#[test]
fn noise_is_no_change_and_a_slower_function_is_found() {
    let desk = desk_with_runs();
    assert_lines(
        &desk.text("diff a noisy --fail-above 0"),
        &["No significant change."],
    );
    let json = desk.json("diff a slow");
    let changed = json.functions().iter().filter(|f| f["significant"] == true);
    assert_eq!(Vec::from_iter(changed.map(|f| &f["name"])), ["scan"]);
    assert_eq!(json.function("scan")["before"], 8e9);
    assert!((json.function("scan")["change_percent"].as_f64().unwrap() - 20.0).abs() < 1e-6);
    assert!(desk.text("diff slow a --fail-above 0").contains("faster"));
}

#[test]
fn fail_above_sets_the_exit_status() {
    let desk = desk_with_runs();
    desk.run("diff a slow -q --fail-above 10%")
        .assert_fails(3, "scan (+20.0%)");
    assert_eq!(desk.run("diff a slow --fail-above 25").status, Some(0));
    assert_eq!(desk.run("diff a slow --fail-above=-1").status, Some(2));
    desk.run("diff a slow -o gmon.out")
        .assert_fails(2, "comparison");
}

#[test]
fn a_longer_run_of_a_renamed_program_has_the_same_shares_and_time_per_call() {
    let desk = desk_with_runs();
    let mut renamed = run_with(400);
    renamed.modules[0].path = "/opt/shop/server-new".into();
    renamed.modules[1].path = "/usr/lib/libGL.so.1.4".into();
    desk.save("renamed", &renamed);
    desk.text("report renamed renamed -o twice.pb.gz");
    assert_eq!(
        desk.run("diff a twice.pb.gz --fail-above 50").status,
        Some(3)
    );
    for metric in ["share", "per-call"] {
        let text = desk.text(&format!("diff a twice.pb.gz --metric {metric}"));
        assert_lines(
            &text,
            &[
                "2,000 4,000 +100.0% parse server-new",
                "No significant change.",
            ],
        );
    }
}

#[test]
fn a_library_with_a_new_version_in_its_name_is_the_same() {
    let desk = Desk::new();
    for (name, path) in [("old", "/lib/libGL-1.2.so"), ("new", "/lib/libGL-1.3.so")] {
        let mut profile = run_with(400);
        profile.modules[1].path = path.into();
        desk.save(name, &profile);
    }
    assert_lines(&desk.text("diff old new"), &["No significant change."]);
    desk.run("diff old new --show calls")
        .assert_fails(2, "--metric per-call");
}

#[test]
fn longer_calls_are_found_though_they_use_no_more_cpu() {
    let (desk, mut waiting) = (desk_with_runs(), run_with(400));
    let latency = waiting.calls[0].latency.as_mut().unwrap();
    latency.buckets.iter_mut().for_each(|bucket| bucket.0 *= 2);
    (latency.sum_ns, latency.max_ns) = (2 * latency.sum_ns, 2 * latency.max_ns);
    desk.save("waiting", &waiting);
    desk.run("diff a waiting -q --metric per-call --fail-above 50")
        .assert_fails(3, "parse (+100.0%)");
    let text = desk.text("diff a waiting");
    assert!(
        text.contains("slower") && text.contains("2.40 ms"),
        "{text}"
    );
}

#[test]
fn the_differential_flame_graph_and_folded_stacks_hold_both_runs() {
    let desk = desk_with_runs();
    desk.write("one", "main;gone 10\nmain;kept 50\n");
    desk.write("two", "main;kept 70\nmain;new 5\n");
    assert_eq!(
        desk.text("diff one two -o folded:-"),
        "main;gone 10 0\nmain;kept 50 70\nmain;new 0 5\n"
    );
    let svg = desk.text("diff a slow -o svg:-");
    assert!(svg.contains("scan (9,600,000 µs, 44.44%; +7.41%)"), "{svg}");
    assert!(
        svg.contains("copy_page (1,000,000 µs, 4.63%; 0.00%)"),
        "{svg}"
    );
    desk.run("diff one a").assert_fails(1, "--metric share");
}

#[test]
fn the_periods_in_folded_files_are_not_taken_for_samples() {
    let desk = Desk::new();
    desk.write("one", "main;f 50050050\nmain;g 49049049\n");
    desk.write("two", "main;f 58058058\nmain;g 43043043\n");
    assert_lines(&desk.text("diff one two"), &["No significant change."]);
}
