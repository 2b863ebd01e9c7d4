//! `--annotate`, and which source files it may show.

use std::os::unix::fs::{chown, symlink};

use super::files::{set_mode, through_sudo};
use super::{Desk, assert_lines, output_of, sample};
use crate::require;
use crate::support::NOBODY;

const ANNOTATE: &str = "report shop.pb.gz --annotate parse -o page.html";

pub fn desk_with_source() -> Desk {
    let desk = Desk::new();
    desk.write(
        "server.c",
        String::from_iter((1..=30).map(|line| format!("\tstatement_{line};\r\n"))),
    );
    desk
}

#[test]
fn annotate_shows_hot_lines_among_their_neighbours() {
    let desk = desk_with_source();
    let text = desk.text(ANNOTATE);
    let expected = [
        "8 statement_8;",
        "40.0 800 ms 10 statement_10;",
        "10.0 10.0 200 ms 11 statement_11;",
        "13 statement_13;",
    ];
    assert_lines(&text, &expected);
    assert!(!text.contains("statement_14"), "{text}");
    assert_lines(
        &desk.text("report shop.pb.gz --annotate gl::draw"),
        &["25.0 30.0 600 ms 0x2000"],
    );
}

#[test]
fn annotate_that_matches_nothing_leaves_the_table() {
    let outcome = Desk::new().run("report shop.pb.gz --annotate absent");
    assert!(outcome.stderr.contains("matches 'absent'"), "{outcome:#?}");
    assert_lines(&outcome.stdout, &["40.0 40.0 800 ms scan server"]);
}

#[test]
fn what_is_no_regular_file_of_a_sane_size_is_not_read() {
    let desk = Desk::new();
    let source = desk.path("server.c");
    let makers: [&dyn Fn(); 4] = [
        &|| drop(desk.tool("mkfifo", &["server.c"])),
        &|| symlink("/dev/zero", &source).unwrap(),
        &|| symlink("/proc/self/status", &source).unwrap(),
        &|| {
            std::fs::File::create(&source)
                .unwrap()
                .set_len(1 << 30)
                .unwrap()
        },
    ];
    for make in makers {
        make();
        let expected = [
            "server.c is missing or may not be shown.",
            "10.0 10.0 200 ms 11",
        ];
        assert_lines(&desk.text(ANNOTATE), &expected);
        std::fs::remove_file(&source).unwrap();
    }
}

#[test]
fn source_is_shown_only_if_the_caller_and_the_binarys_owner_may_read_it() {
    require!(root);
    let desk = desk_with_source();
    let shown = |owner, folder_mode, file_mode| {
        let mut profile = sample::shop();
        profile.modules[0].owner = owner;
        desk.save("shop.pb.gz", &profile);
        set_mode(&desk, ".", folder_mode);
        set_mode(&desk, "server.c", file_mode);
        let in_text = desk.text(ANNOTATE).contains("statement");
        assert_eq!(desk.read("page.html").contains("statement"), in_text);
        in_text
    };
    for owner in [Some(NOBODY), None] {
        assert!(shown(owner, 0o755, 0o644));
        assert!(!shown(owner, 0o755, 0o600));
        assert!(!shown(owner, 0o700, 0o644));
    }
    assert!(shown(Some(0), 0o755, 0o600));
    let mut as_caller = through_sudo(desk.ebprof("report shop.pb.gz --annotate parse"));
    assert!(!output_of(&mut as_caller).contains("statement"));
    // A profile that another user wrote cannot claim that root owns the binary.
    chown(desk.path("shop.pb.gz"), Some(NOBODY), None).unwrap();
    assert!(!shown(Some(0), 0o755, 0o600));
}
