//! Code that replaces other code at the same address.

use crate::require;
use crate::support::{library, program, record};

fn assert_never_confused(how: &str) {
    let first = library("swapped.c", &[]);
    let second = library("swapped.c", &["-DWORK=second_work", "-DFRAME_BYTES=512"]);
    let recorded = record(&[&"--", &program("swapper.c"), &how, &first, &second]);
    for (caller, own, other) in [
        ("run_first", "first_work", "second_work"),
        ("run_second", "second_work", "first_work"),
    ] {
        assert!(
            recorded.share_through(&["_start", caller, own]) > 0.05,
            "{:#?}",
            recorded.stacks
        );
        assert_eq!(recorded.share_through(&[caller, other]), 0.0);
        assert_eq!(
            recorded.share_through(&[own]),
            recorded.share_through(&["_start", caller, own]),
            "{:#?}",
            recorded.stacks
        );
    }
    assert!(recorded.json.whole_share() >= 0.99);
}

#[test]
fn a_library_loaded_where_another_was_has_its_own_names_and_rows() {
    require!(root);
    assert_never_confused("dlopen");
}

#[test]
fn a_file_mapped_straight_over_another_has_its_own_names_and_rows() {
    require!(root);
    assert_never_confused("fixed");
}

#[test]
fn a_mapping_moved_over_another_has_its_own_names_and_rows() {
    require!(root);
    assert_never_confused("remap");
}

#[test]
fn a_program_overwritten_in_place_lends_its_names_to_no_other() {
    require!(root);
    let folder = tempfile::tempdir().unwrap();
    let script = r#"cp "$1" "$0" && "$0" kernel && cp "$2" "$0" && "$0" 0.8"#;
    let (first, second) = (program("awkward.c"), program("split.c"));
    let recorded = record(&[
        &"--",
        &"sh",
        &"-c",
        &script,
        &folder.path().join("app"),
        &first,
        &second,
    ]);
    let share = recorded.share_through(&["_start", "main"]);
    assert!((0.3..0.7).contains(&share), "{share}");
    assert!((recorded.share_through(&["main", "direct"]) / share - 0.5).abs() < 0.15);
    assert!(recorded.json.warns("it was overwritten during the run"));
}
