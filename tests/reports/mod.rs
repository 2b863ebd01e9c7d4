//! Reports, formats and comparisons. All but `recorded` and `top` start from a file and need no root.

mod diff;
mod files;
mod hostile;
mod html;
mod peers;
mod reading;
mod recorded;
mod sample;
mod saving;
mod sources;
mod top;
mod views;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ebprof::profile::Profile;
use tempfile::TempDir;

use crate::support::{Json, Outcome, ebprof, is_installed, output_of};

/// A scratch folder to run commands in. It starts with the sample profile as `shop.pb.gz`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.save("shop.pb.gz", &sample::shop());
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, profile: &Profile) {
        ebprof::report::save(profile, &mut fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// ebprof with these arguments, which hold no spaces.
    fn ebprof(&self, arguments: &str) -> Command {
        let mut command = ebprof();
        command
            .current_dir(self.0.path())
            .env_remove("COLUMNS")
            .args(arguments.split(' '));
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.ebprof(arguments))
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        output_of(&mut self.ebprof(arguments))
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Json {
        Json::parse(&self.text(&format!("{arguments} -o json:-")))
    }

    /// What another program prints here.
    #[track_caller]
    fn tool(&self, program: &str, arguments: &[&str]) -> String {
        output_of(
            Command::new(program)
                .args(arguments)
                .current_dir(self.0.path()),
        )
    }
}

/// Checks that the text has these lines in this order, however wide their gaps are.
#[track_caller]
fn assert_lines(text: &str, expected: &[&str]) {
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let mut lines = text.lines().map(words);
    for wanted in expected {
        assert!(
            lines.any(|line| line == words(wanted)),
            "no line {wanted:?} in order in:\n{text}"
        );
    }
}
