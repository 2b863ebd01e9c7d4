//! The summary by function, for scripts.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::Report;
use crate::profile::{Amount, Calls, EventSummary, FunctionId, Latency, Profile, acts_on_terminal};

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    title: &'a str,
    duration_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_time_s: Option<f64>,
    events: Vec<Event<'a>>,
    #[serde(serialize_with = "each_function")]
    functions: &'a Report<'a>,
    threads: Vec<Thread<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<Overhead>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Event<'a> {
    requested: &'a str,
    name: &'a str,
    samples: u64,
    weight: u64,
    lost: u64,
    incomplete_stacks: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    programmed: &'a [String],
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(rename = "self")]
    own: Vec<u64>,
    total: Vec<u64>,
    self_weight: Vec<u64>,
    total_weight: Vec<u64>,
    #[serde(flatten)]
    calls: Option<Counted<'a>>,
}

#[derive(Serialize)]
struct Counted<'a> {
    calls: u64,
    calls_exact: bool,
    counted_s: f64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    inexact_because: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    aliases: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    self_ns_per_call: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ns: Option<Timed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    callers: Vec<Caller<'a>>,
}

#[derive(Serialize)]
struct Timed {
    count: u64,
    #[serde(flatten)]
    spread: Option<Spread>,
    unfinished: u64,
    resolution: u64,
}

#[derive(Serialize)]
struct Spread {
    min: u64,
    mean: u64,
    p50: u64,
    p90: u64,
    p99: u64,
    max: u64,
}

#[derive(Serialize)]
struct Caller<'a> {
    name: &'a str,
    calls: u64,
}

#[derive(Serialize)]
struct Thread<'a> {
    pid: u32,
    tid: u32,
    process: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<&'a str>,
    samples: Vec<u64>,
    weight: Vec<u64>,
}

#[derive(Serialize)]
struct Overhead {
    estimated_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget_percent: Option<f64>,
}

pub fn write(report: &Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let profile = report.profile;
    let events = profile.event_ids().zip(&profile.events).map(|(id, event)| {
        let summary = report.summary.event(id);
        Event {
            requested: &event.requested,
            name: &event.name,
            samples: summary.all.count,
            weight: summary.all.weight,
            lost: event.lost,
            incomplete_stacks: summary.incomplete,
            programmed: &event.programmed,
        }
    });
    let threads = report
        .summary
        .by_thread()
        .into_iter()
        .map(|(thread, amounts)| Thread {
            pid: thread.pid,
            tid: thread.tid,
            process: &thread.process,
            name: &thread.name,
            container: thread.container.as_deref(),
            samples: amounts.iter().map(|amount| amount.count).collect(),
            weight: amounts.iter().map(|amount| amount.weight).collect(),
        });
    let document = Document {
        format_version: 1,
        title: &profile.title,
        duration_s: seconds(profile.duration_ns),
        cpu_time_s: profile.cpu_time_ns.map(seconds),
        events: events.collect(),
        functions: report,
        threads: threads.collect(),
        overhead: profile.overhead.map(|overhead| Overhead {
            estimated_percent: overhead.estimated_percent,
            budget_percent: overhead.budget_percent,
        }),
        warnings: &profile.warnings,
    };
    write_document(&document, out)
}

/// Writes any value as JSON that is safe to show on a terminal.
pub fn write_document(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(TerminalSafe(out), document)?;
    writeln!(out)
}

/// Escapes what could act on a terminal, since serde_json escapes only ASCII's control characters.
/// It writes whole characters at a time.
struct TerminalSafe<'a>(&'a mut dyn Write);

impl Write for TerminalSafe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut written = 0;
        for (at, mark) in text.match_indices(|c| c != '\n' && acts_on_terminal(c)) {
            self.0.write_all(&bytes[written..at])?;
            mark.encode_utf16()
                .try_for_each(|unit| write!(self.0, "\\u{unit:04x}"))?;
            written = at + mark.len();
        }
        self.0.write_all(&bytes[written..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Each function is made as it is written, since there can be a million.
fn each_function<S: Serializer>(report: &&Report<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(report.ranked().into_iter().map(|id| function(report, id)))
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn function<'a>(report: &Report<'a>, id: FunctionId) -> Function<'a> {
    let (profile, summary) = (report.profile, &report.summary);
    let amounts = |of: fn(&EventSummary, FunctionId) -> Amount| {
        let amounts = profile
            .event_ids()
            .map(|event| of(summary.event(event), id));
        amounts.map(|amount| (amount.count, amount.weight)).unzip()
    };
    let (own, self_weight) = amounts(EventSummary::own);
    let (total, total_weight) = amounts(EventSummary::total);
    Function {
        name: &profile.function(id).name,
        module: profile.module_of(id).map(|module| module.path.as_str()),
        file: profile.function(id).file.as_deref(),
        own,
        total,
        self_weight,
        total_weight,
        calls: summary.calls(id).map(|calls| Counted {
            calls: calls.count,
            calls_exact: calls.inexact.is_empty(),
            counted_s: seconds(calls.counted_ns),
            inexact_because: &calls.inexact,
            aliases: &calls.aliases,
            self_ns_per_call: summary.own_ns_per_call(id),
            latency_ns: calls.latency.as_ref().map(timed),
            callers: callers(profile, calls),
        }),
    }
}

fn callers<'a>(profile: &'a Profile, calls: &Calls) -> Vec<Caller<'a>> {
    let caller = |(id, calls)| Caller {
        name: profile.name_or_unknown(id),
        calls,
    };
    calls
        .direct_callers(profile)
        .into_iter()
        .map(caller)
        .collect()
}

fn timed(latency: &Latency) -> Timed {
    let spread = || {
        Some(Spread {
            min: latency.min_ns,
            mean: latency.mean_ns()?,
            p50: latency.percentile_ns(50)?,
            p90: latency.percentile_ns(90)?,
            p99: latency.percentile_ns(99)?,
            max: latency.max_ns,
        })
    };
    Timed {
        count: latency.count(),
        spread: spread(),
        unfinished: latency.unfinished,
        resolution: latency.resolution_ns,
    }
}
