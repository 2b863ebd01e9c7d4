//! `ebprof top`: a live view of a recording.

mod screen;
mod streams;

use std::collections::VecDeque;
use std::io::{self, IsTerminal as _};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use self::screen::{Screen, Update};
use self::streams::Diverted;
use super::UsageError;
use super::output::{self, Outputs};
use super::record::{Recording, Session, Unnamed};
use crate::profile::{Merger, Profile};
use crate::record::Ending;
use crate::report::{Live, Request};
use crate::symbolize::Symbolizer;
use crate::target::DebugFiles;

const INTERVAL: Duration = Duration::from_secs(1);
/// The intervals on the screen. One has too few samples for its rows to hold still.
const WINDOW: usize = 5;
const REACTION: Duration = Duration::from_millis(100);
const DEFAULT_FILE: &str = "ebprof-top.pb.gz";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    output: output::Options,
}

/// Work that must not hold up the recording.
enum Job {
    Add(Box<Unnamed>),
    Save,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let debug_dirs = &options.output.debug_dirs;
    let outputs = options.output.resolve()?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let message = "top needs a terminal; for a series of profiles in files, use --every";
        return Err(UsageError(message.to_owned()).into());
    }
    let mut request = options.recording.resolve(true, debug_dirs)?;
    request.set_output_taken(true);
    let (status, whole) = {
        let diverted = Diverted::new()?;
        let session = Session::start(request, &outputs, false)?;
        diverted.restore_input()?;
        let screen = Screen::open(Live::new(outputs.settings().clone()))?;
        let (jobs, queue) = mpsc::channel();
        let (updates, debug_files) = (screen.updates(), DebugFiles::new(debug_dirs));
        let files = outputs.only_files(DEFAULT_FILE);
        let worker = std::thread::spawn(move || work(&queue, debug_files, &files, &updates));
        let status = record(session, &screen, &jobs);
        drop(jobs);
        (
            status,
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    };
    // What was recorded before a failure is still written.
    outputs.write(&whole.profile()?)?;
    status
}

fn record(mut session: Session, screen: &Screen, jobs: &Sender<Job>) -> Result<ExitCode> {
    let mut next_cut = Instant::now() + INTERVAL;
    let ending = loop {
        if let Some(ending) = session.record_until(Some(next_cut.min(Instant::now() + REACTION)))? {
            break ending;
        }
        let request = screen.request();
        if request == Some(Request::Quit) {
            // As when time is up, a launched command is told to end.
            break Ending::Duration;
        }
        if Instant::now() >= next_cut {
            next_cut = Instant::now() + INTERVAL;
            let _ = jobs.send(Job::Add(session.cut().into()));
        }
        if request == Some(Request::Save) {
            let _ = jobs.send(Job::Save);
        }
    };
    let (status, last) = session.finish(ending);
    let _ = jobs.send(Job::Add(last.into()));
    Ok(status)
}

/// Names each interval and keeps the screen up to date. Gives the sum of all intervals.
fn work(
    jobs: &Receiver<Job>,
    debug_files: DebugFiles,
    files: &Outputs,
    screen: &Sender<Update>,
) -> Merger {
    let mut symbolizer = Symbolizer::new(debug_files);
    let (mut whole, mut window) = (Merger::default(), VecDeque::<Profile>::new());
    for job in jobs {
        let update = match job {
            Job::Add(unnamed) => {
                let (mut profile, sources) = *unnamed;
                symbolizer.name(&mut profile, &sources);
                // An idle second says nothing of the others.
                profile
                    .warnings
                    .retain(|warning| !warning.starts_with(crate::profile::NO_SAMPLES));
                whole.add(&profile);
                window.push_back(profile);
                window.drain(..window.len().saturating_sub(WINDOW));
                let mut latest = Merger::default();
                window.iter().for_each(|profile| latest.add(profile));
                latest
                    .profile()
                    .map(|sum| Update::Profile(sum.into()))
                    .map_err(Into::into)
            }
            Job::Save => save(&whole, files).map(Update::Message),
        };
        let _ = screen.send(update.unwrap_or_else(|error| Update::Message(format!("{error:#}"))));
    }
    whole
}

fn save(whole: &Merger, files: &Outputs) -> Result<String> {
    files.write_reports(&whole.profile()?)?;
    let names: Vec<_> = files
        .paths()
        .map(|path| path.display().to_string())
        .collect();
    Ok(format!("saved {}", names.join(", ")))
}
