//! Profiles as bytes, with one file or folder for each format.

mod columns;
mod diff;
mod folded;
mod format;
mod gmon;
mod html;
mod input;
mod json;
mod listing;
mod live;
mod names;
mod notes;
mod pprof;
mod svg;
mod text;
mod units;

use std::cmp::Reverse;
use std::io::{self, Write};

pub use diff::Diff;
pub use format::Format;
pub use input::{ReadError, read};
pub use json::write_document as write_json;
pub use listing::SourceReader;
pub use live::{Live, Request};
pub use pprof::write as save;
pub use text::Terminal;

use crate::profile::{EventId, Filter, FunctionId, Measure, Pattern, Profile, Summary};

/// The kinds of text report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// One row for each function
    #[default]
    Flat,
    /// The call tree, from the top down
    Tree,
    /// Each function with its callers and callees
    Graph,
    /// One row for each executable and library
    Modules,
    /// One row for each process and thread
    Threads,
}

/// The orders of functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// By the samples in their own code
    #[default]
    #[value(name = "self")]
    Own,
    /// By the samples in them and in all that they call
    Total,
    /// By how often they were called
    Calls,
    /// By the 99th percentile of their latency
    P99,
}

/// What the reader asked for.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The kind of text report.
    pub view: View,
    /// Functions to show line by line.
    pub annotate: Vec<Pattern>,
    /// What to keep.
    pub filter: Filter,
    /// The event to measure, or `calls`.
    pub show: Option<String>,
    /// The order of functions.
    pub sort: Sort,
    /// The most rows of a table, where 0 is all.
    pub limit: Option<usize>,
    /// Where source lines come from.
    pub sources: Option<SourceReader>,
}

impl Settings {
    fn rows(&self) -> usize {
        match self.limit {
            None => 20,
            Some(0) => usize::MAX,
            Some(rows) => rows,
        }
    }

    /// What `show` means in this profile.
    pub fn measure(&self, profile: &Profile) -> Result<Measure, Error> {
        let Some(show) = &self.show else {
            let first = profile.event_ids().next();
            return Ok(first.map_or(Measure::Calls, Measure::Event));
        };
        let named = profile.event_ids().find(|id| {
            let event = &profile.events[id.index()];
            [&event.name, &event.requested].map(|name| name.eq_ignore_ascii_case(show))
                != [false; 2]
        });
        let calls = show.eq_ignore_ascii_case("calls").then_some(Measure::Calls);
        named.map(Measure::Event).or(calls).ok_or_else(|| {
            let names = profile.events.iter().map(|event| event.name.as_str());
            Error::NoSuchEvent(
                show.clone(),
                Vec::from_iter(names.chain(["calls"])).join(", "),
            )
        })
    }
}

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `--show` names nothing in the profile.
    #[error("--show: '{0}' is not in the profile; choose from {1}")]
    NoSuchEvent(String, String),
    /// A comparison of samples, of a profile that has none.
    #[error("the profiles have no event in common; for calls and latency, use --metric per-call")]
    NoSamples,
    /// A comparison of amounts in different units.
    #[error("cannot compare {} with {}; use --metric share", .0[0], .0[1])]
    DifferentEvents([String; 2]),
    /// A comparison for each call, with no function to compare.
    #[error("no function has a time for each call in both profiles; record with --count or --time")]
    NoCalls,
}

/// A profile, ready to be written in any format.
pub struct Report<'a> {
    profile: &'a Profile,
    summary: Summary<'a>,
    settings: &'a Settings,
    measure: Measure,
}

impl<'a> Report<'a> {
    /// Adds the profile up as the settings say.
    pub fn new(profile: &'a Profile, settings: &'a Settings) -> Result<Self, Error> {
        Ok(Self {
            profile,
            measure: settings.measure(profile)?,
            summary: Summary::new(profile, &settings.filter),
            settings,
        })
    }

    /// Writes one format. Only text heeds the terminal.
    pub fn write(&self, format: Format, terminal: Terminal, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, terminal, out),
            Format::Json => json::write(self, out),
            Format::Folded => folded::write(self, out),
            Format::Pprof => pprof::write(self.profile, out),
            Format::Html => html::write(self, out),
            Format::Svg => svg::write(self, out),
            Format::Gmon => gmon::write(self, out),
        }
    }

    /// The event that is shown, or the first if calls are.
    fn event(&self) -> Option<EventId> {
        self.measure.event().or(self.profile.event_ids().next())
    }

    /// What is shown, and beside it the time off the CPU, unless the reader chose.
    fn measures_side_by_side(&self) -> Vec<Measure> {
        let waits = self
            .profile
            .event_ids()
            .skip(1)
            .filter(|&id| self.is_waiting(id));
        let waits = waits
            .filter(|_| self.settings.show.is_none())
            .map(Measure::Event);
        [self.measure].into_iter().chain(waits).collect()
    }

    /// The functions in the order that was asked for.
    fn ranked(&self) -> Vec<FunctionId> {
        self.ranked_by(self.settings.sort, self.measure)
    }

    fn ranked_by(&self, sort: Sort, measure: Measure) -> Vec<FunctionId> {
        let event = measure.event().or(self.event());
        let event = event.map(|id| self.summary.event(id));
        let mut functions = self.summary.functions.clone();
        functions.sort_by_cached_key(|&id| {
            let own = event.map(|event| event.own(id).weight);
            let total = event.map(|event| event.total(id).weight);
            let calls = self.summary.calls(id);
            let count = calls.map(|calls| calls.count);
            let key = match sort {
                Sort::Own => [own, total, count],
                Sort::Total => [total, own, count],
                Sort::Calls => [count, own, total],
                Sort::P99 => {
                    let p99 = calls.and_then(|calls| calls.latency.as_ref()?.percentile_ns(99));
                    [p99, own, total]
                }
            };
            (Reverse(key), self.profile.order_of(id))
        });
        functions
    }
}
