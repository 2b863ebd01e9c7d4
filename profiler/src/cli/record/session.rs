//! A recording as the user sees it: its time limit, its progress and its notices.

use std::io::IsTerminal as _;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::options::Request;
use crate::cli::notice;
use crate::cli::output::Outputs;
use crate::profile::{Profile, printable};
use crate::record::{Ending, Recorder, Run, Target};
use crate::target::{ModuleSource, Pid};

/// How often progress and notices are brought up to date.
const REFRESH: Duration = Duration::from_millis(200);
/// How many processes a notice lists.
const MAX_LISTED: usize = 5;

/// A profile without its names, and where those are to be found.
pub type Unnamed = (Profile, Vec<ModuleSource>);

/// A recording that is running.
pub struct Session {
    run: Run,
    started: Instant,
    duration: Option<Duration>,
    progress: ProgressBar,
    has_told_of_daemons: bool,
}

impl Session {
    /// Starts recording.
    pub fn start(
        Request { plan, duration }: Request,
        outputs: &Outputs,
        with_progress: bool,
    ) -> Result<Self> {
        // A command's own output would tear a progress bar.
        let with_progress = with_progress && !matches!(plan.target, Target::Command(_));
        let recorder = Recorder::prepare(plan)?;
        outputs.check_events(recorder.events())?;
        let mut run = Run::start(recorder, |reason| notice(reason))?;
        run.recorder.take_notices().into_iter().for_each(notice);

        let title = printable(run.recorder.title()).into_owned();
        let mut progress = ProgressBar::hidden();
        if with_progress && std::io::stderr().is_terminal() {
            let template = if duration.is_some() {
                "recording {msg} {bar:24} {eta} left; Ctrl-C reports now"
            } else {
                "{spinner} recording {msg} for {elapsed}; Ctrl-C reports"
            };
            progress = ProgressBar::new(duration.unwrap_or_default().as_millis() as u64)
                .with_style(ProgressStyle::with_template(template)?)
                .with_message(title);
        } else if with_progress {
            let how_long = duration.map_or("until Ctrl-C".to_owned(), |duration| {
                format!("for {duration:?}")
            });
            notice(format_args!("recording {title} {how_long}"));
        }
        Ok(Self {
            run,
            started: Instant::now(),
            duration,
            progress,
            has_told_of_daemons: false,
        })
    }

    /// Records until this time. Tells why, if the recording has to end before.
    pub fn record_until(&mut self, until: Option<Instant>) -> Result<Option<Ending>> {
        let end = self.duration.map(|duration| self.started + duration);
        loop {
            let step = [until, end]
                .into_iter()
                .flatten()
                .fold(Instant::now() + REFRESH, Instant::min);
            let ending = self.run.record_until(step)?;
            self.progress
                .set_position(self.started.elapsed().as_millis() as u64);
            for line in self.run.recorder.take_notices() {
                self.progress.suspend(|| notice(line));
            }
            let ending = ending.or((Some(step) == end).then_some(Ending::Duration));
            if ending.is_some() || Some(step) == until {
                return Ok(ending);
            }
            let daemons = self.run.recorder.survivors();
            if self.run.recorder.command_status().is_some()
                && !daemons.is_empty()
                && !self.has_told_of_daemons
            {
                self.has_told_of_daemons = true;
                notice(format_args!(
                    "the command has ended, and left {} running; recording until that ends, or Ctrl-C",
                    list(&daemons)
                ));
            }
        }
    }

    /// The profile since the last one.
    pub fn cut(&mut self) -> Unnamed {
        self.run.cut()
    }

    /// Stops recording. Gives the status to exit with, and the last profile.
    pub fn finish(mut self, ending: Ending) -> (ExitCode, Unnamed) {
        self.progress.finish_and_clear();
        let profile = self.run.finish(ending);
        let recorder = &self.run.recorder;
        let survivors = recorder.survivors();
        if !survivors.is_empty() {
            notice(format_args!("still running: {}", list(&survivors)));
        }
        let status = recorder
            .command_status()
            .filter(|_| ending != Ending::Duration);
        (status.unwrap_or(0).into(), profile)
    }
}

fn list(processes: &[Pid]) -> String {
    let mut names: Vec<_> = processes
        .iter()
        .take(MAX_LISTED)
        .map(|pid| format!("{} (pid {})", pid.name(), pid.0))
        .collect();
    names.extend(
        processes
            .len()
            .checked_sub(MAX_LISTED)
            .filter(|&more| more > 0)
            .map(|more| format!("{more} more")),
    );
    names.join(", ")
}
