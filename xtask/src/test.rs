//! `cargo xtask test`: every test, on this machine.

use anyhow::Result;

use crate::{cargo, host, packages, toolchain};

/// What the tests need. Guests have a shorter list of their own.
const PACKAGES: &[&str] = &[
    "binutils",
    "binutils-aarch64-linux-gnu",
    "chromium",
    "debuginfod",
    "default-jdk-headless",
    "dwz",
    "g++",
    "gcc",
    "golang-go",
    "iproute2",
    "libc6-dev",
    "libpfm4",
    "libsqlite3-dev",
    "linux-perf",
    "lld",
    "llvm",
    "make",
    "mold",
    "procps",
    "python3",
    "redis-server",
    "sqlite3",
    "strace",
    "sudo",
    "tmux",
    "valgrind",
    "xz-utils",
];

/// Runs a test binary as root. It keeps the caller's tools, but is not told of the caller: ebprof
/// would run the programs that it launches as that user.
const ROOT_RUNNER: &str = r#"target.'cfg(all())'.runner = ["sh", "-c",
    'exec sudo --preserve-env env -u SUDO_UID -u SUDO_GID -u SUDO_USER PATH="$PATH" "$@"', "sh"]"#;

#[derive(clap::Args)]
pub struct Options {
    /// Passed to each test binary: parts of test names, or its options
    #[arg(allow_hyphen_values = true, value_name = "FILTER")]
    arguments: Vec<String>,
}

pub fn run(options: Options) -> Result<()> {
    packages::install("the tests", PACKAGES)?;
    toolchain::check_node()?;
    let mut test = cargo::command();
    test.args(["test", "--workspace", "--no-fail-fast"]);
    if !rustix::process::geteuid().is_root() {
        eprintln!("xtask: the tests load BPF programs, so they run through sudo");
        test.args(["--config", ROOT_RUNNER]);
    }
    host::run(test.arg("--").args(options.arguments))
}
