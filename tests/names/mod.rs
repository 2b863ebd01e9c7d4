//! Names, source lines and the files that they come from.

mod damage;
mod debuginfod;
mod deployed;
mod go;
mod lines;
mod real;
mod runtimes;
mod symbols;
mod untrusted;

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use ebprof::profile::{Location, Module, ModuleId, Profile};
use ebprof::symbolize::Symbolizer;
use ebprof::target::{DebugFiles, ModuleSource, Root};
use tempfile::TempDir;

use crate::support::{
    Process, Recorded, Recording, go_cache, is_installed, output_of, sources, wait_until,
};

/// A folder to build and change programs in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell that runs the script in the folder. `$SOURCES` is `tests/programs`.
    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.0.path());
        shell.env("SOURCES", sources()).env("GOCACHE", go_cache());
        shell.env_remove("DEBUGINFOD_URLS");
        shell
    }

    /// Runs a script, which must succeed, and gives what it prints.
    #[track_caller]
    fn run(&self, script: &str) -> String {
        output_of(&mut self.shell(script))
    }

    /// Starts a script that ends in `exec`, and waits until it prints `ready`.
    fn start(&self, script: &str) -> Process {
        Process::ready(&mut self.shell(script))
    }

    /// The address of each instruction that objdump finds, with the label that it stands under.
    fn instructions(&self, objdump: &str) -> Vec<(u64, String)> {
        let (listing, mut label) = (self.run(objdump), "");
        let instruction = |line| {
            if let Some((_, name)) =
                str::strip_suffix(line, ">:").and_then(|line| line.split_once(" <"))
            {
                label = name;
            }
            let (address, text) = line.split_once(":\t")?;
            let text = text.split('\t').nth(1)?;
            let is_padding = ["nop", "int3", "xchg   %ax,%ax"]
                .iter()
                .any(|word| text.contains(word));
            (!is_padding).then_some((
                u64::from_str_radix(address.trim(), 16).ok()?,
                label.to_owned(),
            ))
        };
        listing.lines().filter_map(instruction).collect()
    }
}

/// A profile with a location at each of these addresses of a file, named as after a recording.
fn named(path: &Path, addresses: impl IntoIterator<Item = u64>) -> Profile {
    let mut profile = unnamed(path, addresses);
    name(&mut profile, File::open(path).unwrap());
    profile
}

fn unnamed(path: &Path, addresses: impl IntoIterator<Item = u64>) -> Profile {
    let location = |address| Location {
        module: Some(ModuleId(0)),
        address,
        ..Location::default()
    };
    Profile {
        modules: vec![Module {
            owner: None,
            entry: None,
            path: path.display().to_string(),
            ..Module::default()
        }],
        locations: addresses.into_iter().map(location).collect(),
        ..Profile::default()
    }
}

fn name(profile: &mut Profile, file: File) {
    let source = ModuleSource::File {
        file: Arc::new(file),
        root: Arc::new(Root::host().unwrap()),
    };
    Symbolizer::new(DebugFiles::default()).name(profile, &[source]);
}

/// The functions and lines of each location, innermost first.
fn frames(profile: &Profile) -> Vec<Vec<(String, u32)>> {
    let frames = |location: &Location| {
        let frames = location.frames.iter();
        frames
            .map(|frame| {
                (
                    profile.functions[frame.function.index()].name.clone(),
                    frame.line,
                )
            })
            .collect()
    };
    profile.locations.iter().map(frames).collect()
}

/// The function that holds each location.
fn holders(profile: &Profile) -> Vec<String> {
    frames(profile)
        .into_iter()
        .map(|mut frames| frames.pop().unwrap().0)
        .collect()
}

fn only_child(parent: &Process) -> String {
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id()));
    children.unwrap().trim().to_owned()
}

/// Waits until a process has used so many more hundredths of a second, however busy the machine.
fn wait_for_cpu(pid: &str, ticks: u64) {
    let process = procfs::process::Process::new(pid.parse().unwrap()).unwrap();
    let used = || process.stat().map(|stat| stat.utime + stat.stime).unwrap();
    let start = used();
    wait_until("the target has run", || used() >= start + ticks);
}

/// Records about 300 samples.
fn sample(target: &Process) -> Recorded {
    sample_pid(&target.pid(), &[])
}

fn sample_pid(pid: &str, options: &[&dyn AsRef<OsStr>]) -> Recorded {
    sample_for(pid, options, 30)
}

/// Records so many hundredths of a second of CPU time.
fn sample_for(pid: &str, options: &[&dyn AsRef<OsStr>], ticks: u64) -> Recorded {
    let usual: [&dyn AsRef<OsStr>; 6] = [&"-F", &"999", &"--budget", &"off", &"--pid", &pid];
    let recording = Recording::start(&[&usual, options].concat());
    wait_for_cpu(pid, ticks);
    recording.stop()
}

/// Checks that `sorter` has its names and its inlined frames.
#[track_caller]
fn assert_sorts(recorded: &Recorded) {
    let path = ["_start", "main", "sort_once", "compare", "mix"];
    assert!(recorded.share_through(&path) > 0.5, "{recorded:?}");
}
