//! Builds the BPF objects. They are checked in, so that installing ebprof needs only stable Rust.

use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{host, packages, toolchain};

const LINKER_VERSION: &str = "0.13.0";
/// For the LLVM of the project's Rust version, whose bitcode the linker must read.
const LINKER_FEATURE: &str = "llvm-23";
const TARGET: &str = "bpfel-unknown-none";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing: run clippy on the programs, and fail if an object is stale
    #[arg(long)]
    check: bool,
}

pub fn run(options: Options) -> Result<()> {
    let linker = linker()?;
    let libraries = host::output(Command::new("rustc").args(["--print", "target-libdir"]))?;
    let objcopy = Path::new(libraries.trim_end()).with_file_name("bin/rust-objcopy");
    for arch in ["x86_64", "aarch64"] {
        let folder = Path::new("target/bpf-programs").join(arch);
        if options.check {
            host::run(cargo("clippy", arch, &folder, &linker)?.args(["--", "-D", "warnings"]))?;
        }
        host::run(&mut cargo("build", arch, &folder, &linker)?)?;
        // The linker makes BTF out of DWARF, which is of no use after that.
        let built = folder.join("stripped.o");
        let mut strip = Command::new(&objcopy);
        host::run(
            strip
                .arg("--strip-debug")
                .arg(folder.join(TARGET).join("bpf/programs"))
                .arg(&built),
        )?;

        let embedded = format!("profiler/bpf/{arch}.o");
        if fs::read(&embedded).ok() != Some(fs::read(&built)?) {
            ensure!(!options.check, "{embedded} is stale: run `cargo xtask bpf`");
            fs::copy(&built, &embedded)?;
        }
    }
    Ok(())
}

/// Builds bpf-linker on the compiler's own LLVM, which is newer than Debian's.
fn linker() -> Result<PathBuf> {
    let mut files = fs::read_dir(toolchain::sysroot()?.join("lib"))?.flatten();
    let is_llvm = |file: &fs::DirEntry| file.file_name().as_bytes().starts_with(b"libLLVM.so");
    let llvm = files
        .find(is_llvm)
        .context("the toolchain has no libLLVM")?;
    let recipe = format!("{LINKER_VERSION} {}", llvm.path().display());
    let prefix = host::cached("bpf-linker", &recipe, |prefix| {
        packages::confirm("bpf-linker with cargo")?;
        fs::create_dir(prefix.join("lib"))?;
        for name in [llvm.file_name(), "libLLVM.so".into()] {
            symlink(llvm.path(), prefix.join("lib").join(name))?;
        }
        let mut install = crate::cargo::install(&format!("bpf-linker@{LINKER_VERSION}"), prefix);
        host::run(
            install
                .args(["--features", LINKER_FEATURE])
                .env("LLVM_PREFIX", prefix),
        )
    })?;
    Ok(prefix.join("bin/bpf-linker"))
}

fn cargo(verb: &str, arch: &str, folder: &Path, linker: &Path) -> Result<Command> {
    let mut flags = vec![
        format!("--cfg=bpf_target_arch=\"{arch}\""),
        format!("-Clinker={}", linker.display()),
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        "-Ctarget-cpu=v3".to_owned(),
    ];
    // BTF names source files. No name may depend on the machine.
    let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
    flags.push(remap(host::workspace(), "."));
    flags.push(remap(&toolchain::add_source()?, "rust"));
    flags.extend(
        crate_folders()?
            .iter()
            .map(|folder| remap(folder, "crates")),
    );

    let mut cargo = crate::cargo::command();
    // The target has no standard library of its own, and building one is not yet stable.
    cargo.env("RUSTC_BOOTSTRAP", "1");
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.args([
        verb,
        "--quiet",
        "--locked",
        "--package=ebprof-ebpf",
        "--features=programs",
        "--profile=bpf",
    ]);
    cargo
        .args(["-Zbuild-std=core", "--target", TARGET, "--target-dir"])
        .arg(folder);
    Ok(cargo)
}

/// Where cargo unpacks the crates of each registry.
fn crate_folders() -> Result<Vec<PathBuf>> {
    let home = env::var_os("CARGO_HOME").context("run this through cargo")?;
    let registries = fs::read_dir(Path::new(&home).join("registry").join("src"))?;
    registries.map(|entry| Ok(entry?.path())).collect()
}
