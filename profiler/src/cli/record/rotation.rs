//! Continuous use: one set of files for each interval, of which only the newest are kept.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::options::parse_duration;
use super::session::Unnamed;
use crate::cli::output::Outputs;
use crate::cli::{UsageError, notice};
use crate::symbolize::Symbolizer;
use crate::target::{DebugFiles, as_calling_user};

/// Files are stamped to the second.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "rotation")]
#[command(next_help_heading = "Continuous use")]
pub struct Options {
    /// Write one timestamped profile for each interval, such as 60s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub every: Option<Duration>,
    /// Keep only the newest N of the profiles that this run writes
    #[arg(long, value_name = "N", requires = "every", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
}

/// Names and writes profiles on a thread of its own, so that recording goes on meanwhile.
pub struct Rotation {
    profiles: SyncSender<Unnamed>,
    writer: JoinHandle<Result<()>>,
}

impl Rotation {
    /// Nothing, unless the options ask for intervals.
    pub fn new(
        options: &Options,
        outputs: &Outputs,
        debug_files: &DebugFiles,
    ) -> Result<Option<Self>> {
        let Some(every) = options.every else {
            return Ok(None);
        };
        if every < LEAST_INTERVAL {
            return Err(UsageError("--every must be at least 1s".to_owned()).into());
        }
        if outputs.paths().next().is_none() {
            return Err(UsageError(
                "--every needs a file to stamp, as in -o profile.pb.gz".to_owned(),
            )
            .into());
        }
        let (profiles, received) = mpsc::sync_channel::<Unnamed>(2);
        let (outputs, debug_files, keep) = (outputs.clone(), debug_files.clone(), options.keep);
        let writer = std::thread::spawn(move || {
            let mut symbolizer = Symbolizer::new(debug_files);
            let mut written = vec![VecDeque::<PathBuf>::new(); outputs.paths().count()];
            let (mut result, mut last_second) = (Ok(()), 0);
            for (mut profile, sources) in received {
                symbolizer.name(&mut profile, &sources);
                last_second = (profile.start_ns / 1_000_000_000).max(last_second + 1);
                let outputs = outputs.stamped(&stamp(last_second));
                // A full disk may pass, so the next interval is still tried.
                if let Err(error) = std::mem::replace(&mut result, outputs.write(&profile)) {
                    notice(format_args!("{error:#}"));
                }
                let Some(keep) = keep else { continue };
                // Each output keeps its own, so one that fails loses none, and the others go on.
                for (path, older) in outputs.paths().zip(&mut written) {
                    older.extend(path.exists().then(|| path.clone()));
                    for old in older.drain(..older.len().saturating_sub(keep as usize)) {
                        let _ = as_calling_user(|| std::fs::remove_file(old));
                    }
                }
            }
            result
        });
        Ok(Some(Self { profiles, writer }))
    }

    pub fn write(&self, profile: Unnamed) -> Result<()> {
        self.profiles
            .send(profile)
            .map_err(|_| anyhow::anyhow!("the thread that writes profiles has failed"))
    }

    /// Writes the last profile, and waits for all.
    pub fn finish(self, profile: Unnamed) -> Result<()> {
        self.write(profile)?;
        drop(self.profiles);
        self.writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// In UTC, as `20270104T203000Z`.
fn stamp(seconds_since_epoch: u64) -> String {
    let time = std::time::UNIX_EPOCH + Duration::from_secs(seconds_since_epoch);
    humantime::format_rfc3339_seconds(time)
        .to_string()
        .replace(['-', ':'], "")
}
