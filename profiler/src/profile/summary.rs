//! Adds a profile's samples up by function.

use std::borrow::Cow;
use std::ops::AddAssign;

use super::{Calls, EventId, Filter, FunctionId, Profile, Sample, Thread, Unit};

/// Samples, and the sum of their periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many samples.
    pub count: u64,
    /// Their periods together.
    pub weight: u64,
}

impl AddAssign<&Sample> for Amount {
    fn add_assign(&mut self, sample: &Sample) {
        self.count += sample.count;
        self.weight += sample.weight;
    }
}

/// What one event amounts to.
#[derive(Clone, Debug, Default)]
pub struct EventSummary {
    /// All samples that pass the filter. Percentages are of this.
    pub all: Amount,
    /// How many of them have a stack that does not reach its outermost frame.
    pub incomplete: u64,
    /// All samples, whatever the filter says.
    recorded: Amount,
    /// The time that a weight of one stands for, if the event tells time.
    pub ns_per_weight: Option<f64>,
    own: Vec<Amount>,
    total: Vec<Amount>,
}

impl EventSummary {
    /// The samples in the function's own code.
    pub fn own(&self, function: FunctionId) -> Amount {
        self.own[function.index()]
    }

    /// The samples with the function anywhere on the stack, each counted once.
    pub fn total(&self, function: FunctionId) -> Amount {
        self.total[function.index()]
    }

    /// The time that a weight stands for.
    pub fn nanoseconds(&self, weight: u64) -> Option<f64> {
        self.ns_per_weight.map(|ns| ns * weight as f64)
    }

    /// A weight as a share of all.
    pub fn percent(&self, weight: u64) -> f64 {
        100.0 * weight as f64 / self.all.weight.max(1) as f64
    }
}

/// The part of a profile that passes a filter, added up.
pub struct Summary<'a> {
    /// The whole profile.
    pub profile: &'a Profile,
    /// The samples that pass.
    pub samples: Cow<'a, [Sample]>,
    /// The functions that pass and were sampled or counted.
    pub functions: Vec<FunctionId>,
    events: Vec<EventSummary>,
    in_module: Vec<bool>,
    calls: Vec<Option<&'a Calls>>,
}

impl<'a> Summary<'a> {
    /// Adds up what passes the filter.
    pub fn new(profile: &'a Profile, filter: &Filter) -> Self {
        let samples = filter.samples(profile);
        let events = add_up(profile, &samples);
        let in_module = filter.functions(profile);
        let sampled = |id| events.iter().any(|e| e.total(id) != Amount::default());

        let focus = filter.focused(profile);
        let mut calls = vec![None; profile.functions.len()];
        for counted in &profile.calls {
            let id = counted.function;
            let mut callers = counted.callers.iter().flat_map(|c| profile.frames(c.stack));
            let in_focus = filter.focus.is_empty()
                || focus[id.index()]
                || sampled(id)
                || callers.any(|frame| focus[frame.function.index()]);
            calls[id.index()] = (in_focus && in_module[id.index()]).then_some(counted);
        }
        let functions = (profile.function_ids())
            .filter(|&id| in_module[id.index()] && (sampled(id) || calls[id.index()].is_some()))
            .collect();
        Self {
            profile,
            samples,
            functions,
            events,
            in_module,
            calls,
        }
    }

    /// What one event amounts to.
    pub fn event(&self, id: EventId) -> &EventSummary {
        &self.events[id.index()]
    }

    /// The samples of one event that pass.
    pub fn samples_of(&self, event: EventId) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |s| s.event == event)
    }

    /// Whether the function's module passes.
    pub fn shows(&self, function: FunctionId) -> bool {
        self.in_module[function.index()]
    }

    /// Whether the filter left samples out. Calls cannot be split the same way.
    pub fn is_narrowed(&self) -> bool {
        self.samples.len() < self.profile.samples.len()
    }

    /// The function's calls, if it was counted and passes.
    pub fn calls(&self, function: FunctionId) -> Option<&'a Calls> {
        self.calls[function.index()]
    }

    /// Every count that passes.
    pub fn counted(&self) -> impl Iterator<Item = &'a Calls> {
        self.calls.iter().flatten().copied()
    }

    /// Each thread that has samples, with its amount of each event, in the order of their ids.
    pub fn by_thread(&self) -> Vec<(&'a Thread, Vec<Amount>)> {
        let none = vec![Amount::default(); self.events.len()];
        let threads = self.profile.threads.iter();
        let mut threads: Vec<_> = threads.map(|thread| (thread, none.clone())).collect();
        for sample in self.samples.iter() {
            threads[sample.thread.index()].1[sample.event.index()] += sample;
        }
        threads.retain(|(_, amounts)| *amounts != none);
        threads.sort_by_key(|&(thread, _)| (thread.pid, &thread.process, thread.tid, &thread.name));
        threads
    }

    /// The first event that tells CPU time.
    pub fn clock(&self) -> Option<EventId> {
        self.profile.event_ids().find(|&id| {
            self.profile.events[id.index()].unit.is_cpu_time()
                && self.event(id).ns_per_weight.is_some()
        })
    }

    /// The CPU time of a function's own code in the period that its count covers.
    pub fn own_ns_while_counted(&self, calls: &Calls) -> Option<f64> {
        match calls.counted_self_ns {
            Some(ns) => Some(ns as f64),
            None if calls.is_whole(self.profile) && !self.is_narrowed() => {
                let clock = self.event(self.clock()?);
                clock.nanoseconds(clock.own(calls.function).weight)
            }
            None => None,
        }
    }

    /// The CPU time of the function's own code for each call, if both cover the same period.
    pub fn own_ns_per_call(&self, function: FunctionId) -> Option<f64> {
        let calls = self.calls(function).filter(|calls| calls.count > 0)?;
        let own_ns = self.own_ns_while_counted(calls).filter(|&ns| ns > 0.0)?;
        Some(own_ns / calls.count as f64)
    }
}

fn add_up(profile: &Profile, samples: &[Sample]) -> Vec<EventSummary> {
    let zeros = vec![Amount::default(); profile.functions.len()];
    let empty = EventSummary {
        own: zeros.clone(),
        total: zeros,
        ..EventSummary::default()
    };
    let mut events = vec![empty; profile.events.len()];
    let mut last_seen_in = vec![usize::MAX; profile.functions.len()];
    for (number, sample) in samples.iter().enumerate() {
        let event = &mut events[sample.event.index()];
        event.all += sample;
        event.incomplete += if sample.whole { 0 } else { sample.count };
        if let Some(innermost) = profile.frames(sample.stack).next() {
            event.own[innermost.function.index()] += sample;
        }
        profile.frames(sample.stack).for_each(|frame| {
            let function = frame.function.index();
            if std::mem::replace(&mut last_seen_in[function], number) != number {
                event.total[function] += sample;
            }
        });
    }
    for sample in &profile.samples {
        events[sample.event.index()].recorded += sample;
    }
    for (summary, event) in events.iter_mut().zip(&profile.events) {
        // A short run can use less than the scheduler accounts for; zero then means unknown.
        let measured = (profile.cpu_time_ns.filter(|&ns| ns > 0))
            .map(|ns| ns as f64 / summary.recorded.weight.max(1) as f64);
        summary.ns_per_weight = match event.unit {
            Unit::Count => None,
            Unit::Cycles => measured,
            Unit::CpuNanoseconds => measured.or(Some(1.0)),
            Unit::WaitNanoseconds | Unit::ModeNanoseconds => Some(1.0),
        };
    }
    events
}
