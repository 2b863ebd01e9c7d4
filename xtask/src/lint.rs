//! `cargo xtask lint`: each language's formatter, linter and type checker, with warnings denied.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, host, packages, toolchain};

pub fn run() -> Result<()> {
    packages::install(
        "the linters",
        &["clang-tidy", "g++", "golang-go", "shellcheck"],
    )?;
    let results = [
        ("Rust", rust()),
        ("C and C++", c()),
        ("Go", go()),
        ("JavaScript", javascript()),
        ("shell", shell()),
    ];
    let failed: Vec<_> = (results.into_iter())
        .filter_map(|(language, result)| Some(format!("{language}: {:#}", result.err()?)))
        .collect();
    ensure!(failed.is_empty(), "{}", failed.join("; "));
    Ok(())
}

fn rust() -> Result<()> {
    host::run(cargo::command().args(["fmt", "--all", "--check"]))?;
    let everything = ["clippy", "--workspace", "--all-targets", "--locked"];
    host::run(
        cargo::command()
            .args(everything)
            .args(["--", "--deny=warnings"]),
    )
}

fn c() -> Result<()> {
    // The programs are for GCC, which has attributes that Clang lacks.
    let flags = ["--", "-Wall", "-Wextra", "-Wno-unknown-attributes"];
    host::run(
        Command::new("clang-tidy")
            .arg("--quiet")
            .args(sources(&["*.c", "*.cc", "*.cpp"])?)
            .args(flags),
    )
}

fn go() -> Result<()> {
    // Each file is a program of its own.
    for file in sources(&["*.go"])? {
        let changes = host::output(Command::new("gofmt").arg("-d").arg(&file))?;
        ensure!(changes.is_empty(), "gofmt would change {file}:\n{changes}");
        host::run(Command::new("go").arg("vet").arg(file))?;
    }
    Ok(())
}

fn javascript() -> Result<()> {
    toolchain::check_node()?;
    let npx = |package, program| {
        let mut npx = Command::new("npx");
        npx.args(["--yes", "--package", package, program]);
        npx
    };
    let scripts = sources(&["*.js", "*.d.ts"])?;
    let strictly = [
        "--noEmit",
        "--allowJs",
        "--checkJs",
        "--strict",
        "--target",
        "es2022",
    ];
    host::run(npx("typescript@7.1.2", "tsc").args(strictly).args(&scripts))?;
    // The page's scripts share one scope, which only the type checker sees whole.
    let rules = ["--deny-warnings", "--allow=no-unused-vars"];
    host::run(npx("oxlint@1.101.0", "oxlint").args(rules).args(&scripts))
}

fn shell() -> Result<()> {
    host::run(Command::new("shellcheck").args(sources(&["*.sh", ".ci/run"])?))
}

/// The project's files that match these globs, committed or not.
fn sources(globs: &[&str]) -> Result<Vec<String>> {
    let list = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--",
    ];
    let files = host::output(Command::new("git").args(list).args(globs))?;
    Ok(files.split_terminator('\0').map(str::to_owned).collect())
}
