//! What `--count '*'` costs a busy process under the default budget, by its own throughput.
//!
//! The speed of a shared machine drifts by more than the budget. So a twin of the target shares its
//! CPU, and what the twin does in a second of CPU time is the unit of work.

mod subject;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use subject::Subject;

use super::table::{Table, Unit};
use super::workload::Workload;
use super::{Bench, per_sample};
use crate::host;

pub const PACKAGES: &[&str] = &["gcc", "redis-server"];

const RUN: Duration = Duration::from_secs(10);
const BUDGET: f64 = 0.05;
const DEFAULT_HERTZ: f64 = 99.0;
const LONGEST_STALL_S: f64 = 0.1;
/// How often the target is asked how it is doing.
const ASKING_GAP: Duration = Duration::from_millis(20);

type Start = fn(&Path) -> Result<Subject>;

const SUBJECTS: [(&str, Start); 2] = [("flat out", Subject::flat_out), ("Redis", Subject::redis)];

/// A target, alone or with its twin.
struct Watched {
    target: Subject,
    twin: Option<Subject>,
}

/// How it did for some time.
#[derive(Clone, Copy)]
struct Spell {
    wall_s: f64,
    /// The target's work, in CPU seconds of its twin. It is 0 with no twin.
    work_s: f64,
    stall_s: f64,
    questions: u64,
}

/// The spells of one run of ebprof, and its estimate.
struct Probed {
    /// Its start, its recording and its end.
    spells: [Spell; 3],
    estimate: f64,
}

pub fn run(bench: &Bench) -> Result<()> {
    let gaps = host::compile("gaps", &[], bench.scratch())?;
    // The timer interrupts the twin too, which hides what it costs.
    let timer = per_sample::loss_s(bench, &gaps)? * DEFAULT_HERTZ;
    let table = Table::begin("10 s of --count '*' under the default budget", "limit");
    for (case, start) in SUBJECTS.into_iter().filter(|(case, _)| bench.wants(case)) {
        let new_folder = || tempfile::tempdir_in(bench.scratch());
        let (folder, twins_folder) = (new_folder()?, new_folder()?);
        let mut watched = Watched {
            target: start(folder.path())?,
            twin: None,
        };
        let [start_s, stall_s, usual_stall_s] = bench.medians(|| {
            let spells = watched.probe(bench)?.spells;
            let usual = watched.watch_for(RUN / 2, false)?;
            Ok([spells[0].wall_s, joined(&spells).stall_s, usual.stall_s])
        })?;

        watched.target.pin()?;
        watched.twin.insert(start(twins_folder.path())?).pin()?;
        let [recording, whole, estimate, drift] = bench.medians(|| {
            let before = watched.watch_for(RUN / 2, false)?;
            let Probed { spells, estimate } = watched.probe(bench)?;
            let after = watched.watch_for(RUN / 2, false)?;
            let usual = joined(&[before, after]).pace();
            let lost =
                |spell: Spell| 1.0 - spell.pace() / usual + timer * spells[1].wall_s / spell.wall_s;
            let drift = (before.pace() - after.pace()).abs() / usual;
            Ok([lost(spells[1]), lost(joined(&spells)), estimate, drift])
        })?;

        let (share, seconds) = (Unit::Share, Unit::Seconds);
        for (measure, unit, figures, goal) in [
            (
                "loss while recording",
                share,
                [recording, BUDGET],
                Some(1.0),
            ),
            ("loss, start to exit", share, [whole, BUDGET], None),
            ("drift without ebprof", share, [drift, BUDGET], None),
            (
                "estimate, to the loss",
                share,
                [estimate, recording],
                Some(2.0),
            ),
            (
                "loss, to the estimate",
                share,
                [recording, estimate],
                Some(2.0),
            ),
            (
                "longest stall",
                seconds,
                [stall_s, LONGEST_STALL_S],
                Some(1.0),
            ),
            (
                "same without ebprof",
                seconds,
                [usual_stall_s, LONGEST_STALL_S],
                None,
            ),
            (
                "start, to the run",
                seconds,
                [start_s, RUN.as_secs_f64()],
                None,
            ),
        ] {
            table.row(case, measure, unit, figures, goal);
        }
    }
    Ok(())
}

impl Spell {
    fn pace(self) -> f64 {
        self.work_s / self.wall_s
    }
}

fn joined(spells: &[Spell]) -> Spell {
    Spell {
        wall_s: spells.iter().map(|spell| spell.wall_s).sum(),
        work_s: spells.iter().map(|spell| spell.work_s).sum(),
        stall_s: spells.iter().map(|spell| spell.stall_s).fold(0.0, f64::max),
        questions: spells.iter().map(|spell| spell.questions).sum(),
    }
}

impl Watched {
    /// Runs ebprof on the target, and checks its count of the rare function.
    fn probe(&mut self, bench: &Bench) -> Result<Probed> {
        let report = bench.scratch().join("budget.json");
        let mut ebprof = bench.ebprof();
        ebprof.args(["--pid", &self.target.workload.pid()]);
        ebprof.args(["--count", "*", "-d", "0", "-o"]).arg(&report);
        let (start, mut recording) = self.watch_during(|| Workload::recording(&mut ebprof))?;
        let during = self.watch_for(RUN, true)?;
        let (end, ()) = self.watch_during(|| recording.interrupt())?;

        let report: Value = serde_json::from_slice(&fs::read(report)?)?;
        let functions = report["functions"].as_array().context("no functions")?;
        let rare = functions.iter().find(|row| row["name"] == self.target.rare);
        let rare = rare.context("the rare function was not counted")?;
        ensure!(
            rare["calls_exact"] == true && rare["calls"] == during.questions,
            "{} calls were made, and the report has {rare}",
            during.questions
        );
        let estimate = report["overhead"]["estimated_percent"].as_f64();
        Ok(Probed {
            spells: [start, during, end],
            estimate: estimate.context("no estimate")? / 100.0,
        })
    }

    fn watch_during<T: Send>(
        &mut self,
        task: impl FnOnce() -> Result<T> + Send,
    ) -> Result<(Spell, T)> {
        std::thread::scope(|scope| {
            let task = scope.spawn(task);
            let spell = self.watch(false, || task.is_finished())?;
            Ok((spell, task.join().ok().context("a thread failed")??))
        })
    }

    fn watch_for(&mut self, time: Duration, calls_rare: bool) -> Result<Spell> {
        let started = Instant::now();
        self.watch(calls_rare, || started.elapsed() >= time)
    }

    fn watch(&mut self, calls_rare: bool, is_over: impl Fn() -> bool) -> Result<Spell> {
        let (first, started) = (self.target.progress(false)?, Instant::now());
        let twin_before = self.twin_so_far()?;
        let (mut last, mut stall_s, mut questions) = (first.work, 0.0_f64, 0);
        while !is_over() {
            std::thread::sleep(ASKING_GAP);
            let progress = self.target.progress(calls_rare)?;
            (last, stall_s) = (progress.work, stall_s.max(progress.stall_s));
            questions += 1;
        }
        let wall_s = started.elapsed().as_secs_f64();
        let twin = twin_before.zip(self.twin_so_far()?);
        let unit = twin.map(|(before, after)| (after[0] - before[0]) / (after[1] - before[1]));
        Ok(Spell {
            wall_s,
            work_s: unit.map_or(0.0, |unit| (last - first.work) / unit),
            stall_s,
            questions,
        })
    }

    /// Its work and its CPU seconds.
    fn twin_so_far(&mut self) -> Result<Option<[f64; 2]>> {
        let read = |twin: &mut Subject| Ok([twin.progress(false)?.work, twin.cpu_s()?]);
        self.twin.as_mut().map(read).transpose()
    }
}
