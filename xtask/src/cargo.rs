//! Runs cargo, and learns what it built.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::vm::Arch;
use crate::{host, packages, toolchain};

/// The cargo that runs this task, not told of this task's own package. Build scripts that watch those
/// variables would run again whenever one build goes through a task and the next does not.
pub fn command() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// A cargo that installs `NAME@VERSION` under a root, without its default features.
pub fn install(package: &str, root: &Path) -> Command {
    let mut cargo = command();
    cargo.args(["install", "--quiet", "--locked", "--no-default-features"]);
    cargo.arg(package).arg("--root").arg(root);
    cargo
}

/// A cargo that builds for this architecture.
pub fn for_arch(arch: Arch) -> Result<Command> {
    if arch.is_native() {
        return Ok(command());
    }
    let machine = arch.machine();
    let compiler = format!("gcc-{}-linux-gnu", machine.replace('_', "-"));
    let libc = format!("libc6-dev-{}-cross", arch.debian());
    packages::install("cross-building", &[&compiler, &libc])?;
    let target = format!("{machine}-unknown-linux-gnu");
    toolchain::add_target(&target)?;
    let mut cargo = command();
    cargo.arg(format!(
        "--config=target.{target}.linker='{machine}-linux-gnu-gcc'"
    ));
    cargo.env("CARGO_BUILD_TARGET", target);
    Ok(cargo)
}

/// The programs that one run of cargo built, by the names of their targets.
pub struct Executables(Vec<(String, PathBuf)>);

impl Executables {
    /// Runs a cargo command that builds.
    pub fn build(cargo: &mut Command) -> Result<Self> {
        let messages = host::output(cargo.arg("--message-format=json-render-diagnostics"))?;
        let executable = |line| {
            let message: Value = serde_json::from_str(line).ok()?;
            let name = message["target"]["name"].as_str()?;
            Some((name.to_owned(), message["executable"].as_str()?.into()))
        };
        Ok(Self(messages.lines().filter_map(executable).collect()))
    }

    /// The path of one of them.
    pub fn path(&self, target: &str) -> Result<PathBuf> {
        let found = self.0.iter().find(|(name, _)| name == target);
        Ok(found
            .with_context(|| format!("cargo did not build {target}"))?
            .1
            .clone())
    }
}
