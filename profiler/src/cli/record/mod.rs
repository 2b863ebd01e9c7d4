//! `ebprof record`: profiles processes or a command, and reports.

mod options;
mod rotation;
mod session;
mod target;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use options::Recording;
use rotation::Rotation;
pub use session::{Session, Unnamed};

use super::output;
use crate::symbolize::Symbolizer;
use crate::target::DebugFiles;

/// The options of `record`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    rotation: rotation::Options,
    #[command(flatten)]
    output: output::Options,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let every = options.rotation.every;
    let outputs = options.output.resolve()?;
    let mut request = options
        .recording
        .resolve(every.is_some(), &options.output.debug_dirs)?;
    request.set_output_taken(outputs.takes_stdout());
    let debug_files = DebugFiles::new(&options.output.debug_dirs);
    let rotation = Rotation::new(&options.rotation, &outputs, &debug_files)?;
    let mut session = Session::start(request, &outputs, !outputs.quiet())?;

    let mut next_cut = every.map(|every| Instant::now() + every);
    let ending = loop {
        if let Some(ending) = session.record_until(next_cut)? {
            break ending;
        }
        // After a stop, a burst of empty intervals would push the real ones out of `--keep`.
        let next = |(last, every): (Instant, Duration)| {
            Instant::max(last + every, Instant::now() + every / 2)
        };
        next_cut = next_cut.zip(every).map(next);
        rotation
            .iter()
            .try_for_each(|rotation| rotation.write(session.cut()))?;
    };
    let (status, (mut profile, sources)) = session.finish(ending);
    if let Some(rotation) = rotation {
        rotation.finish((profile, sources))?;
    } else {
        Symbolizer::new(debug_files).name(&mut profile, &sources);
        outputs.write(&profile)?;
    }
    Ok(status)
}
