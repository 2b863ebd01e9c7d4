//! Folded files as people save them, and files that are no profile.

use std::io::Read as _;

use ebprof::report::{self, Format, Report, Settings, Terminal};

use super::{Desk, output_of};

const CLEAN: &str = "app;main 5\napp;main;do work 30\napp;main;read_[k] 7\n";

#[test]
fn folded_files_read_the_same_however_they_were_saved() {
    let desk = Desk::new();
    let variants = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        format!("\n  \n{}", CLEAN.replace('\n', " \n\n")),
        format!("# made by hand\n{}", CLEAN.trim_end()),
        CLEAN.replace(" 30", "\t30.0"),
        CLEAN.replace(" 30", " 10\napp;main;do work 20"),
    ];
    for variant in variants {
        desk.write("in.folded", &variant);
        assert_eq!(
            desk.text("report in.folded -o folded:-"),
            CLEAN,
            "{variant:?}"
        );
        let json = desk.json("report in.folded");
        assert_eq!(
            (json.samples(), &json.function("main")["self"][0]),
            (42, &5.into())
        );
    }
    desk.tool("gzip", &["in.folded"]);
    let mut piped = desk.ebprof("report - -o folded:-");
    assert_eq!(
        output_of(piped.stdin(std::fs::File::open(desk.path("in.folded.gz")).unwrap())),
        CLEAN
    );
}

#[test]
fn a_file_that_is_no_profile_gives_one_line_with_the_cause() {
    let desk = Desk::new();
    let saved = std::fs::read(desk.path("shop.pb.gz")).unwrap();
    let cases: [(&[u8], &str); 11] = [
        (b"", "empty"),
        (&saved[..saved.len() / 2], "truncated"),
        (&saved[..saved.len() - 2], "truncated"),
        (b"PERFILE2\x68\0\0\0", "perf's own format"),
        (
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
            "not a whole pprof or folded file",
        ),
        (b"\xff\xfea\0;\0b\0 \x001\0", "UTF-16"),
        (b"Dear reader,\n", "line 1 is not a folded stack"),
        (b"a;b 1\n\na;c -4\n", "line 3"),
        (b"a;b 1,200\n", "'1,200'"),
        (b"a;b 1.5\n", "'1.5'"),
        (b"a 9223372036854775807\nb 1\n", "add up to more"),
    ];
    for (bytes, cause) in cases {
        desk.write("bad", bytes);
        desk.run("report bad -o out.json").assert_fails(1, cause);
        assert!(!desk.path("out.json").exists());
    }
    desk.run("report shop.pb.gz gone")
        .assert_fails(1, "cannot read gone: No such file");
    desk.run("report .").assert_fails(1, "directory");
}

#[test]
fn no_cut_of_a_saved_file_reads_as_a_profile() {
    let saved = include_bytes!("version-1.pb.gz");
    for length in 0..saved.len() {
        assert!(report::read(&mut &saved[..length]).is_err(), "{length}");
    }
}

#[test]
fn a_corrupted_file_gives_an_error_or_reports() {
    let mut whole = Vec::new();
    let saved = include_bytes!("version-1.pb.gz").as_slice();
    flate2::read::GzDecoder::new(saved)
        .read_to_end(&mut whole)
        .unwrap();
    let (mut random, mut reported) = (fastrand::Rng::with_seed(8), 0);
    for _ in 0..1000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..3) {
            bytes[random.usize(..whole.len())] = random.u8(..);
        }
        let Ok(profile) = report::read(&mut bytes.as_slice()) else {
            continue;
        };
        let settings = Settings::default();
        let report = Report::new(&profile, &settings).unwrap();
        for format in [
            Format::Text,
            Format::Json,
            Format::Html,
            Format::Svg,
            Format::Pprof,
        ] {
            report
                .write(format, Terminal::default(), &mut std::io::sink())
                .unwrap();
        }
        let _ = report.write(Format::Gmon, Terminal::default(), &mut std::io::sink());
        reported += 1;
    }
    assert!(reported > 100, "{reported}");
}

#[test]
fn a_very_deep_stack_is_reported() {
    let desk = Desk::new();
    desk.write("deep.folded", format!("{}leaf 1\n", "f;".repeat(100_000)));
    desk.text("report deep.folded --view tree -o a.html -o a.svg -o a.pb.gz");
    assert_eq!(desk.json("report a.pb.gz").function("f")["total"][0], 1);
}
