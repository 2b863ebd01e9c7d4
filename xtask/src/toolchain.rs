//! The tools that do not come from Debian: the parts of Rust for other targets, and Node.js.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{host, packages};

const NODE: u32 = 26;

/// Debian's Node.js is too old, so the user brings their own.
pub fn check_node() -> Result<()> {
    let version = host::output(Command::new("node").arg("--version")).unwrap_or_default();
    let major = version
        .trim_prefix('v')
        .split('.')
        .next()
        .and_then(|major| major.parse().ok());
    ensure!(
        major >= Some(NODE),
        "this needs Node.js {NODE} or later on the PATH; see nodejs.org"
    );
    Ok(())
}

/// The root of the toolchain.
pub fn sysroot() -> Result<PathBuf> {
    let path = host::output(Command::new("rustc").args(["--print", "sysroot"]))?;
    Ok(path.trim_end().into())
}

/// Installs the standard library's source, if it is missing, and gives its folder.
pub fn add_source() -> Result<PathBuf> {
    add("src/rust", ["component", "add", "rust-src"])
}

/// Installs the standard library for a target, if it is missing.
pub fn add_target(target: &str) -> Result<PathBuf> {
    add(target, ["target", "add", target])
}

fn add(folder: &str, rustup: [&str; 3]) -> Result<PathBuf> {
    let folder = sysroot()?.join("lib/rustlib").join(folder);
    if !folder.exists() {
        packages::confirm(&format!("{} with rustup", rustup[2]))?;
        host::run(Command::new("rustup").args(rustup))?;
    }
    Ok(folder)
}
