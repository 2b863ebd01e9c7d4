//! The reporting options, and the writing of what they ask for.

mod file;
mod source;
mod spec;

pub(super) use file::buffered;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;

use self::spec::Output;
use super::{UsageError, notice};
use crate::profile::{Filter, Measure, Pattern, Profile};
use crate::report::{self, Format, Report, Settings, Sort, Terminal, View};

/// The options of every command that reports.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "reporting")]
#[command(next_help_heading = "Reporting")]
pub struct Options {
    /// Also write this file: .pb.gz (the saved profile), .html, .svg, .json, .folded, .txt or
    /// gmon.out. FORMAT:- takes over standard output. Repeatable
    #[arg(short, long, value_name = "[FORMAT:]FILE")]
    output: Vec<OsString>,
    /// No text report and no progress; warnings still appear
    #[arg(short, long)]
    quiet: bool,
    /// The kind of text report
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    view: View,
    /// Show these functions line by line, with source where it is found
    #[arg(long, value_name = "PATTERN")]
    annotate: Vec<Pattern>,
    /// Only stacks that pass through these functions
    #[arg(long, value_name = "PATTERN")]
    focus: Vec<Pattern>,
    /// Only functions in this module
    #[arg(long)]
    module: Vec<String>,
    /// Only processes with this name, pid or container
    #[arg(long, value_name = "NAME")]
    process: Vec<String>,
    /// What trees, flame graphs and folded stacks measure [default: the first event]
    #[arg(long, value_name = "EVENT|calls")]
    show: Option<String>,
    /// The order of functions
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    sort: Sort,
    /// The most rows to show; 0 shows all [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Another place to look for debug files; repeatable
    #[arg(long = "debug-dir", value_name = "DIR")]
    pub debug_dirs: Vec<PathBuf>,
}

impl Options {
    /// Checks the options, and proves that every file can be written.
    pub fn resolve(&self) -> Result<Outputs> {
        let outputs = self.output.iter().map(|spec| Output::parse(spec));
        let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        for (at, output) in outputs.iter().enumerate() {
            let clashes =
                |other: &Output| other.path == output.path && other.format != output.format;
            if outputs[..at].iter().any(clashes) && output.path != Some("/dev/null".into()) {
                let place = output.path.clone().unwrap_or("standard output".into());
                let message = format!("two formats cannot both go to {}", place.display());
                return Err(UsageError(message).into());
            }
        }
        check_debug_dirs(&self.debug_dirs)?;
        outputs.iter().try_for_each(Output::check)?;

        let takes_stdout = outputs.iter().any(|output| output.path.is_none());
        if !takes_stdout && !self.quiet {
            outputs.push(Output {
                format: Format::Text,
                path: None,
            });
        }
        // Standard output can block for good, so files come first.
        outputs.sort_by_key(|output| output.path.is_none());
        let settings = Settings {
            view: self.view,
            annotate: self.annotate.clone(),
            filter: Filter {
                focus: self.focus.clone(),
                modules: self.module.clone(),
                processes: self.process.clone(),
            },
            show: self.show.clone(),
            sort: self.sort,
            limit: self.limit,
            sources: Some(source::read),
        };
        Ok(Outputs {
            outputs,
            settings,
            takes_stdout,
            quiet: self.quiet,
        })
    }
}

/// Refuses a mistyped `--debug-dir`.
pub fn check_debug_dirs(folders: &[PathBuf]) -> Result<()> {
    match folders.iter().find(|folder| !folder.is_dir()) {
        Some(folder) => anyhow::bail!("--debug-dir: {} is not a folder", folder.display()),
        None => Ok(()),
    }
}

/// What to write, and where.
#[derive(Clone, Debug)]
pub struct Outputs {
    outputs: Vec<Output>,
    settings: Settings,
    takes_stdout: bool,
    quiet: bool,
}

impl Outputs {
    /// Whether standard output is kept for one format, so that nothing else may write there.
    pub fn takes_stdout(&self) -> bool {
        self.takes_stdout
    }

    /// Whether progress is unwanted.
    pub fn quiet(&self) -> bool {
        self.quiet
    }

    /// Checks `--show` against the events that are about to be recorded.
    pub fn check_events(&self, events: Vec<crate::profile::Event>) -> Result<()> {
        let profile = Profile {
            events,
            ..Profile::default()
        };
        let measure = self.settings.measure(&profile);
        Ok(measure
            .map(drop)
            .map_err(|error| UsageError(error.to_string()))?)
    }

    /// The same outputs, with `-STAMP` before each file's extension.
    pub fn stamped(&self, stamp: &str) -> Self {
        Self {
            outputs: self.outputs.iter().map(|one| one.stamped(stamp)).collect(),
            ..self.clone()
        }
    }

    /// The outputs that are files, or if there are none, the saved profile at this path.
    pub fn only_files(&self, otherwise: &str) -> Self {
        let mut files = self.clone();
        files.outputs.retain(|output| output.path.is_some());
        if files.outputs.is_empty() {
            files.outputs.push(Output {
                format: Format::Pprof,
                path: Some(otherwise.into()),
            });
        }
        files
    }

    /// The files that are written.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.outputs
            .iter()
            .filter_map(|output| output.path.as_ref())
    }

    /// What the reader asked for.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The formats that are written.
    pub fn formats(&self) -> impl Iterator<Item = Format> {
        self.outputs.iter().map(|output| output.format)
    }

    /// The profile's own warnings, and one for each option that matches nothing in it.
    pub fn warnings(&self, profile: &Profile) -> Vec<String> {
        let annotate = (self.settings.annotate.iter())
            .filter(|pattern| profile.matching(pattern).is_empty())
            .map(|pattern| format!("--annotate: no function in the profile matches '{pattern}'"));
        let shows_calls = self.settings.show.is_some()
            && matches!(self.settings.measure(profile), Ok(Measure::Calls));
        let no_calls = (shows_calls && profile.calls.is_empty())
            .then(|| "--show calls: no function was counted; record with --count".to_owned());
        let own = profile.warnings.iter().cloned();
        own.chain(self.settings.filter.misses(profile))
            .chain(annotate)
            .chain(no_calls)
            .collect()
    }

    /// Tells the warnings, and writes every output that can be written.
    pub fn write(&self, profile: &Profile) -> Result<()> {
        for warning in self.warnings(profile) {
            notice(format_args!("warning: {warning}"));
        }
        self.write_reports(profile)
    }

    /// Writes every output that can be written.
    pub fn write_reports(&self, profile: &Profile) -> Result<()> {
        // The saved profile needs no sums, and no mistake in the options may cost it.
        let report = LazyLock::new(|| Report::new(profile, &self.settings));
        self.write_each(|format, terminal, out| match format {
            Format::Pprof => report::save(profile, out),
            _ => match &*report {
                Ok(report) => report.write(format, terminal, out),
                Err(error) => Err(io::Error::other(error.to_string())),
            },
        })
    }

    /// Tries every output, and returns the last failure after telling the others.
    pub fn write_each(
        &self,
        fill: impl Fn(Format, Terminal, &mut dyn Write) -> io::Result<()> + Sync,
    ) -> Result<()> {
        let failures = (self.outputs.iter()).filter_map(|output| {
            output
                .write(|terminal, out| fill(output.format, terminal, out))
                .err()
        });
        let last = failures.reduce(|earlier, later| {
            notice(format_args!("{earlier:#}"));
            later
        });
        last.map_or(Ok(()), Err)
    }
}
