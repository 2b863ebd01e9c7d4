//! Runs ebprof beside its peers, on the same work in the same run, and prints the ratios.

mod bpf_time;
mod budget;
mod commands;
mod counting;
mod crates;
mod endurance;
mod features;
mod fleet;
mod measure;
mod per_sample;
mod reports;
mod sampling;
mod scaling;
mod table;
mod workload;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use self::measure::Usage;
use self::table::{Table, Unit};
use crate::cargo::{self, Executables};
use crate::{host, packages, vm};

#[derive(clap::Args)]
pub struct Options {
    /// The benchmarks to run [default: all]
    benchmarks: Vec<Benchmark>,
    /// Run only the cases whose names hold this text
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// How often to run each case; the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Measure this binary, in place of a release build
    #[arg(long, value_name = "FILE")]
    ebprof: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// What the profiler itself costs, beside perf with DWARF stacks
    Sampling,
    /// The same beside samply
    Samply,
    /// The same beside profile-bee, in a QEMU guest
    ProfileBee,
    /// The same with ten times the duration, threads, stacks or code
    Scaling,
    /// What one sample of 30 frames costs the target, beside perf with DWARF stacks
    PerSample,
    /// A cgroup of 1,000 processes over 100 binaries
    Fleet,
    /// Reports on a million distinct stacks, beside go tool pprof
    Reports,
    /// report, diff, top, functions, events and doctor, each beside its nearest peer
    Commands,
    /// What each option of a recording adds to the profiler's own cost
    Features,
    /// What counting and timing add to the target, beside bpftrace
    Counting,
    /// What the default budget lets --count '*' cost a busy process
    Budget,
    /// Memory over ten minutes of new threads, processes and libraries
    Endurance,
}

type Run = fn(&Bench) -> Result<()>;

impl Benchmark {
    /// The Debian packages that it needs, and the function that runs it.
    fn parts(self) -> (&'static [&'static str], Run) {
        match self {
            Self::Commands => (commands::PACKAGES, commands::run),
            Self::Features => (features::PACKAGES, features::run),
            Self::Fleet => (fleet::PACKAGES, fleet::run),
            Self::PerSample => (per_sample::PACKAGES, per_sample::run),
            Self::Reports => (reports::PACKAGES, reports::run),
            Self::Budget => (budget::PACKAGES, budget::run),
            Self::Endurance => (endurance::PACKAGES, endurance::run),
            Self::Counting => (counting::PACKAGES, counting::run),
            Self::Sampling => (sampling::PACKAGES, sampling::beside_perf),
            Self::Samply => (sampling::PACKAGES, sampling::beside_samply),
            Self::ProfileBee => (&[], sampling::beside_profile_bee),
            Self::Scaling => (scaling::PACKAGES, scaling::run),
        }
    }

    fn install_peer(self) -> Result<()> {
        match self {
            Self::Samply => crates::SAMPLY.install(),
            Self::ProfileBee => crates::PROFILE_BEE.install(),
            _ => Ok(()),
        }
    }
}

/// What every benchmark is given.
struct Bench {
    ebprof: PathBuf,
    scratch: tempfile::TempDir,
    case: Option<String>,
    runs: usize,
}

impl Bench {
    /// The binary under test.
    fn ebprof(&self) -> Command {
        Command::new(&self.ebprof)
    }

    /// A folder that is removed at the end.
    fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Whether the user asked for this case.
    fn wants(&self, case: &str) -> bool {
        self.case
            .as_ref()
            .is_none_or(|text| case.to_lowercase().contains(&text.to_lowercase()))
    }

    /// Runs a benchmark in a guest, which gets this task, ebprof and the peer's program.
    fn in_guest(&self, benchmark: &str, peer: &Path) -> Result<()> {
        let task = env::current_exe()?;
        let mut command = Command::new(&task);
        command.args(["bench", benchmark, "--runs", &self.runs.to_string()]);
        command.args(self.case.iter().flat_map(|case| ["--case", case]));
        command.arg("--ebprof").arg(&self.ebprof);
        vm::run_command(&command, vec![task, self.ebprof.clone(), peer.into()])
    }

    /// Runs ebprof and its peer in turn, and prints the medians of what they cost.
    fn compare(
        &self,
        table: &Table,
        case: &str,
        goal: Option<f64>,
        mut both: impl FnMut() -> Result<[Usage; 2]>,
    ) -> Result<()> {
        let [wall, peers_wall, cpu, peers_cpu, memory, peers_memory] = self.medians(|| {
            let [ours, peers] = both()?;
            Ok([
                ours.wall_s,
                peers.wall_s,
                ours.cpu_s,
                peers.cpu_s,
                ours.peak_bytes,
                peers.peak_bytes,
            ])
        })?;
        table.row(case, "wall time", Unit::Seconds, [wall, peers_wall], goal);
        table.row(case, "CPU time", Unit::Seconds, [cpu, peers_cpu], goal);
        table.row(
            case,
            "peak memory",
            Unit::Bytes,
            [memory, peers_memory],
            goal,
        );
        Ok(())
    }

    /// Runs a case as often as the user asked, and gives the median of each of its figures. A case
    /// runs ebprof and its peer in turn, so that a busy spell of the machine falls on both.
    fn medians<const N: usize>(
        &self,
        mut case: impl FnMut() -> Result<[f64; N]>,
    ) -> Result<[f64; N]> {
        let mut runs = (0..self.runs).map(|_| case()).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|figure| {
            runs.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            runs[runs.len() / 2][figure]
        }))
    }
}

pub fn run(options: Options) -> Result<()> {
    let benchmarks = match &options.benchmarks[..] {
        [] => Benchmark::value_variants(),
        chosen => chosen,
    };
    let needed: Vec<_> = benchmarks
        .iter()
        .flat_map(|benchmark| benchmark.parts().0)
        .copied()
        .collect();
    if !vm::is_guest() {
        packages::install("the benchmarks", &needed)?;
    }
    for benchmark in benchmarks {
        benchmark.install_peer()?;
    }
    let ebprof = match &options.ebprof {
        Some(path) => std::path::absolute(path)?,
        None => Executables::build(cargo::command().args([
            "build",
            "--release",
            "--package",
            "ebprof",
        ]))?
        .path("ebprof")?,
    };
    if !rustix::process::geteuid().is_root() {
        let mut path = OsString::from("PATH=");
        path.extend(env::var_os("PATH"));
        let mut again = host::as_root("env");
        again
            .arg(path)
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1));
        if options.ebprof.is_none() {
            again.arg("--ebprof").arg(ebprof);
        }
        return host::run(&mut again);
    }
    let bench = Bench {
        ebprof,
        scratch: tempfile::tempdir()?,
        case: options.case,
        runs: options.runs.into(),
    };
    benchmarks
        .iter()
        .try_for_each(|benchmark| benchmark.parts().1(&bench))
}
