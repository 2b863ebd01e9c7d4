//! Builds the tarballs and the Debian packages.

mod check;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum as _;

use crate::cargo::{self, Executables};
use crate::vm::Arch;
use crate::{host, packages};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: [&str; 5] = [
    "README.md",
    "CHANGELOG.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs",
];

#[derive(clap::Args)]
pub struct Options {
    /// Build for this machine only. Then install the tarball, the Debian package and the last
    /// commit, each outside the checkout, and profile a program with each
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    packages::install("packaging", &["binutils", "dpkg", "gcc", "git", "xz-utils"])?;
    let out = host::workspace().join("target/dist");
    fs::create_dir_all(&out)?;
    let native = release(&mut cargo::command())?;
    for &arch in Arch::value_variants()
        .iter()
        .filter(|arch| arch.is_native() || !options.check)
    {
        let binary = if arch.is_native() {
            native.clone()
        } else {
            release(&mut cargo::for_arch(arch)?)?
        };
        let stage = tempfile::tempdir()?;
        let prefix = stage.path().join("usr");
        fill(&prefix, &binary, &native)?;
        let (tarball, deb) = (
            tarball(&prefix, arch, &out)?,
            deb(stage.path(), arch, &out)?,
        );
        println!("{}\n{}", tarball.display(), deb.display());
        if options.check {
            check::run(&tarball, &deb)?;
        }
    }
    Ok(())
}

fn release(cargo: &mut Command) -> Result<PathBuf> {
    Executables::build(cargo.args(["build", "--release", "--locked", "--package=ebprof"]))?
        .path("ebprof")
}

/// Lays the files out as under `/usr`. `native` is a binary that runs here.
fn fill(prefix: &Path, binary: &Path, native: &Path) -> Result<()> {
    let documents = prefix.join("share/doc/ebprof");
    fs::create_dir_all(&documents)?;
    host::run(
        Command::new("install")
            .arg("-D")
            .arg(binary)
            .arg(prefix.join("bin/ebprof")),
    )?;
    host::run(Command::new("cp").arg("-r").args(DOCUMENTS).arg(documents))?;
    host::run(
        Command::new(native)
            .env_remove("SUDO_UID")
            .arg("generate")
            .arg(prefix.join("share")),
    )?;
    host::run(
        Command::new("chmod")
            .args(["-R", "u=rwX,go=rX"])
            .arg(prefix.join("..")),
    )
}

fn tarball(prefix: &Path, arch: Arch, out: &Path) -> Result<PathBuf> {
    let name = format!("ebprof-{VERSION}-{}-linux", arch.machine());
    let file = out.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args([
        "--create",
        "--gzip",
        "--sort=name",
        "--owner=0",
        "--group=0",
        "--file",
    ])
    .arg(&file);
    host::run(
        tar.arg(format!("--transform=s,^,{name}/,"))
            .arg("--directory")
            .arg(prefix)
            .args(["bin", "share"]),
    )?;
    Ok(file)
}

fn deb(stage: &Path, arch: Arch, out: &Path) -> Result<PathBuf> {
    let versions = host::output(
        Command::new("readelf")
            .arg("--version-info")
            .arg(stage.join("usr/bin/ebprof")),
    )?;
    let minor = |word: &str| {
        word.strip_prefix("GLIBC_2.")?
            .split('.')
            .next()?
            .parse::<u32>()
            .ok()
    };
    let glibc = versions
        .split_whitespace()
        .filter_map(minor)
        .max()
        .unwrap_or(0);
    let control = format!(
        "Package: ebprof\nVersion: {VERSION}\nArchitecture: {}\nMaintainer: The ebprof developers\n\
         Section: devel\nPriority: optional\nDepends: libc6 (>= 2.{glibc}), libgcc-s1\nRecommends: libpfm4, sudo\n\
         Description: profiler that gives time, call counts and latency from one run\n \
         It samples whole stacks of unmodified programs and counts their calls, with eBPF.\n",
        arch.debian()
    );
    fs::create_dir(stage.join("DEBIAN"))?;
    fs::write(stage.join("DEBIAN/control"), control)?;
    let file = out.join(format!("ebprof_{VERSION}_{}.deb", arch.debian()));
    host::output(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "--build"])
            .arg(stage)
            .arg(&file),
    )?;
    Ok(file)
}
