//! The saved profile loses nothing, and profiles add up.

use std::io::Read as _;

use ebprof::profile::{EventId, FunctionId, LocationId, Merger, Profile, Sample, ThreadId};
use ebprof::report::{self, Format, Report, Settings, Terminal, View};

use super::{Desk, assert_lines, sample};

fn reloaded(profile: &Profile) -> Profile {
    let mut bytes = Vec::new();
    report::save(profile, &mut bytes).unwrap();
    report::read(&mut bytes.as_slice()).unwrap()
}

/// Every view and format.
fn reports(profile: &Profile, show: &str) -> Vec<String> {
    let views = [
        View::Flat,
        View::Tree,
        View::Graph,
        View::Modules,
        View::Threads,
    ];
    let formats = [
        Format::Json,
        Format::Folded,
        Format::Html,
        Format::Svg,
        Format::Gmon,
    ];
    let kinds = views
        .map(|view| (view, Format::Text))
        .into_iter()
        .chain(formats.map(|f| (View::Flat, f)));
    let written = kinds.map(|(view, format)| {
        let settings = Settings {
            view,
            show: Some(show.into()),
            annotate: Vec::from_iter((view == View::Tree).then(|| "*".parse().unwrap())),
            ..Settings::default()
        };
        let mut bytes = Vec::new();
        let report = Report::new(profile, &settings).unwrap();
        report
            .write(format, Terminal::default(), &mut bytes)
            .unwrap();
        bytes.escape_ascii().to_string()
    });
    written.collect()
}

#[test]
fn a_file_of_format_version_1_still_opens_whole() {
    let saved = include_bytes!("version-1.pb.gz");
    let (read, expected) = (report::read(&mut saved.as_slice()).unwrap(), sample::shop());
    assert_eq!(reports(&read, "cycles"), reports(&expected, "cycles"));
    assert_eq!(
        (read.modules, read.functions),
        (expected.modules, expected.functions)
    );
    assert_eq!(
        (read.locations, read.threads),
        (expected.locations, expected.threads)
    );
    assert_eq!(
        (read.events, read.start_ns),
        (expected.events, expected.start_ns)
    );
}

#[test]
fn every_report_of_a_random_profile_is_the_same_after_saving() {
    for seed in 0..20 {
        let (mut random, mut profile) = (fastrand::Rng::with_seed(seed), sample::shop());
        for _ in 0..random.usize(..60) {
            let locations = profile.locations.len() as u32;
            let stack =
                Vec::from_iter((0..random.usize(..6)).map(|_| LocationId(random.u32(..locations))));
            let sample = Sample {
                event: EventId(random.u32(..2)),
                thread: ThreadId(random.u32(..3)),
                stack: profile.stacks.push(&stack),
                whole: random.bool(),
                count: random.u64(1..4),
                weight: random.u64(..4) * 100 * sample::MS,
            };
            profile.samples.push(sample);
        }
        profile.calls[1].function = FunctionId(random.u32(3..8));
        profile.cpu_time_ns = profile.cpu_time_ns.filter(|_| random.bool());
        let show = random.choice(["cycles", "off-cpu", "calls"]).unwrap();
        assert_eq!(
            reports(&reloaded(&profile), show),
            reports(&profile, show),
            "seed {seed}"
        );
    }
}

#[test]
fn a_profile_with_no_samples_or_no_events_is_saved_and_reported() {
    let desk = Desk::new();
    let idle = Profile {
        samples: Vec::new(),
        calls: Vec::new(),
        ..sample::shop()
    };
    let counted = Profile {
        samples: Vec::new(),
        events: Vec::new(),
        ..sample::shop()
    };
    for profile in [idle, counted] {
        assert_eq!(
            reports(&reloaded(&profile), "calls"),
            reports(&profile, "calls")
        );
        desk.save("few.pb.gz", &profile);
        desk.text("report few.pb.gz -o a.html -o a.svg -o a.json -o a.folded -o gmon.out");
    }
}

#[test]
fn the_saved_profile_holds_everything_whatever_the_filters() {
    let desk = Desk::new();
    desk.text("report shop.pb.gz --focus walk -o again.pb.gz");
    assert_eq!(
        desk.text("report again.pb.gz"),
        desk.text("report shop.pb.gz")
    );
}

#[test]
fn merged_profiles_add_up_across_builds_and_mark_counts_that_not_all_have() {
    let (desk, mut rebuilt) = (Desk::new(), sample::shop());
    rebuilt.modules[0].build_id.push(1);
    desk.save("rebuilt.pb.gz", &rebuilt);
    let expected = [
        "40.0 40.0 1.60 s scan server",
        "20.0 20.0 800 ms ≥1,600,000† 30 ns walk server",
        "10.0 50.0 400 ms 4,000 100 µs 400 µs 1.20 ms parse server",
        "3,000 75.0 handle server",
    ];
    assert_lines(&desk.text("report shop.pb.gz rebuilt.pb.gz"), &expected);

    desk.save(
        "uncounted.pb.gz",
        &Profile {
            calls: Vec::new(),
            ..sample::shop()
        },
    );
    let json = desk.json("report shop.pb.gz uncounted.pb.gz");
    assert_eq!(
        (json.samples(), &json.0["events"][0]["lost"]),
        (2000, &6.into())
    );
    assert_eq!(json.function("parse")["calls_exact"], false);
    assert_eq!(json.function("parse")["self_ns_per_call"], 100_000.0);
}

#[test]
fn a_module_of_two_users_is_nobodys_once_merged() {
    let mut merger = Merger::default();
    for (owner, build) in [(0, 1), (1000, 2)] {
        let mut part = sample::shop();
        (part.modules[0].owner, part.modules[0].build_id) = (Some(owner), vec![build]);
        merger.add(&part);
    }
    let merged = merger.profile().unwrap();
    let parse = merged.functions.iter().find(|one| one.name == "parse");
    assert_eq!(
        merged.modules[parse.unwrap().module.unwrap().index()].owner,
        None
    );
}

#[test]
fn a_call_that_ends_in_the_next_interval_is_not_unfinished_once_merged() {
    let (mut first, mut second) = (sample::shop(), sample::shop());
    let timed = first.calls[0].latency.as_ref().unwrap().count();
    (first.calls[0].count, second.calls[0].count) = (timed + 1, timed - 1);
    first.calls[0].latency.as_mut().unwrap().unfinished = 1;
    second.calls[0].latency.as_mut().unwrap().unfinished = 0;
    let mut merger = Merger::default();
    merger.add(&first);
    merger.add(&second);
    let merged = merger.profile().unwrap();
    assert_eq!(merged.calls[0].latency.as_ref().unwrap().unfinished, 0);
}

#[test]
fn two_builds_counted_in_one_profile_cover_its_time_once() {
    let mut both = sample::shop();
    both.calls.push(both.calls[0].clone());
    let mut merger = Merger::default();
    merger.add(&both);
    let merged = &merger.profile().unwrap().calls[0];
    assert_eq!((merged.count, merged.counted_ns), (4000, both.duration_ns));
}

#[test]
fn a_newer_version_is_refused() {
    let (desk, mut bytes) = (Desk::new(), Vec::new());
    let saved = include_bytes!("version-1.pb.gz").as_slice();
    flate2::read::GzDecoder::new(saved)
        .read_to_end(&mut bytes)
        .unwrap();
    // Field 1000 again, with the value 2. In protobuf the last one counts.
    bytes.extend([0xc0, 0x3e, 2]);
    desk.write("newer.pprof", bytes);
    desk.run("report newer.pprof")
        .assert_fails(1, "format version 2");
}
