//! The other programs that tests run.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Outcome;

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).exists())
}

/// Runs a command, which must succeed, and gives what it prints.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let outcome = Outcome::of(command);
    assert_eq!(outcome.status, Some(0), "{command:?}: {outcome:#?}");
    outcome.stdout
}

/// Copies a program. One that this process had open for writing could not be run while another
/// test forks.
#[track_caller]
pub fn copy(from: &Path, to: &Path) {
    output_of(Command::new("cp").arg(from).arg(to));
}

/// A place for Go's build cache that every user has.
pub fn go_cache() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    std::env::temp_dir().join(format!("ebprof-test-go-{user}"))
}
