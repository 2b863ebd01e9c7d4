//! Tries each way of installing ebprof, outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, host};

pub fn run(tarball: &Path, deb: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [unpacked, installed, built] =
        ["tarball", "deb", "cargo"].map(|name| scratch.path().join(name));
    fs::create_dir(&unpacked)?;
    host::run(
        Command::new("tar")
            .args(["--extract", "--strip-components=1", "--file"])
            .arg(tarball)
            .arg("--directory")
            .arg(&unpacked),
    )?;
    // In a root of its own, where the libraries that it depends on are not listed.
    fs::create_dir_all(installed.join("var/lib/dpkg"))?;
    host::output(
        Command::new("dpkg")
            .args([
                "--force-depends",
                "--force-not-root",
                "--force-bad-path",
                "--root",
            ])
            .arg(&installed)
            .arg("--install")
            .arg(deb),
    )?;
    let mut install = cargo::command();
    install.args([
        "install",
        "--locked",
        "--quiet",
        "--git",
        &format!("file://{}", host::workspace().display()),
        "ebprof",
        "--root",
    ]);
    host::run(
        install
            .arg(&built)
            .arg("--target-dir")
            .arg(host::workspace().join("target"))
            .current_dir(&scratch),
    )?;

    let program = host::compile("split", &[], scratch.path())?;
    for prefix in [&unpacked, &installed.join("usr"), &built] {
        let mut ebprof = host::as_root("env");
        ebprof
            .arg(prefix.join("bin/ebprof"))
            .args(["--count", "recurse", "-o", "json:-", "--"]);
        let report: serde_json::Value =
            serde_json::from_str(&host::output(ebprof.arg(&program).current_dir("/"))?)?;
        let mut functions = report["functions"].as_array().into_iter().flatten();
        let hottest = &report["functions"][0]["name"];
        let is_counted =
            functions.any(|function| function["name"] == "recurse" && function["calls"] == 3000);
        ensure!(
            hottest == "direct" && is_counted,
            "{} gave {report}",
            prefix.display()
        );
        ensure!(
            prefix == &built || prefix.join("share/man/man1/ebprof.1").exists(),
            "{} has no man page",
            prefix.display()
        );
    }
    println!(
        "the tarball, the Debian package and cargo install each profiled and counted a program"
    );
    Ok(())
}
