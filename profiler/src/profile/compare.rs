//! What changed between two profiles, function by function.

use std::collections::BTreeMap;

use super::pattern::without_version;
use super::{Calls, Change, Estimate, EventId, FunctionId, ModuleKind, Profile, Summary};

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Metric {
    /// The time of each function, for runs that did the same work
    Time,
    /// Its share of the run, for runs of different lengths or on different machines
    Share,
    /// Its latency if it was timed, else its own time for each call
    PerCall,
}

/// One of the two runs.
pub struct Side<'a> {
    /// Its samples and calls.
    pub summary: &'a Summary<'a>,
    /// The event that is compared.
    pub event: Option<EventId>,
    /// How many independent samples the event has.
    samples: f64,
}

impl<'a> Side<'a> {
    /// A run, by one of its events.
    pub fn new(summary: &'a Summary<'a>, event: Option<EventId>) -> Self {
        /// Counts that are all multiples of so much are sums of periods, as in a folded file.
        const LEAST_PERIOD: u64 = 1000;
        let counts = || {
            event
                .into_iter()
                .flat_map(|id| summary.samples_of(id))
                .map(|s| s.count)
        };
        let period = Some(counts().fold(0, common_divisor))
            .filter(|&period| period >= LEAST_PERIOD && counts().any(|count| count != period));
        Self {
            summary,
            event,
            samples: (counts().sum::<u64>() / period.unwrap_or(1)) as f64,
        }
    }

    /// Whether its event tells time.
    pub fn tells_time(&self) -> bool {
        (self.event).is_some_and(|id| self.summary.event(id).ns_per_weight.is_some())
    }

    /// The weight of all of its samples.
    pub fn weight(&self) -> u64 {
        self.event.map_or(0, |id| self.summary.event(id).all.weight)
    }

    /// What a weight amounts to: percent for a share, else nanoseconds or events.
    pub fn estimate(&self, weight: u64, metric: Metric) -> Estimate {
        let all = self.weight();
        let time = (self.event).and_then(|id| self.summary.event(id).nanoseconds(all));
        let whole = match metric {
            Metric::Share => 100.0,
            Metric::Time | Metric::PerCall => time.unwrap_or(all as f64),
        };
        Estimate::sampled(self.share(weight), self.samples, whole)
    }

    fn share(&self, weight: u64) -> f64 {
        (weight as f64 / self.weight().max(1) as f64).min(1.0)
    }

    fn per_call(&self, found: &Found<'_>) -> Option<Estimate> {
        let calls = found.calls.filter(|calls| calls.count > 0)?;
        let own_ns = self.summary.own_ns_while_counted(calls)?;
        let covered = calls.counted_ns as f64 / self.summary.profile.duration_ns.max(1) as f64;
        let share = Some(self.share(found.own)).filter(|&share| share > 0.0)?;
        let estimate = Estimate::sampled(share, self.samples * covered.min(1.0), own_ns / share);
        Some(estimate.scaled(1.0 / calls.count as f64))
    }
}

/// A function in one run.
#[derive(Clone, Copy, Default)]
struct Found<'a> {
    function: Option<FunctionId>,
    own: u64,
    total: u64,
    calls: Option<&'a Calls>,
}

/// One function in both runs.
pub struct Difference<'a> {
    /// Its name.
    pub name: &'a str,
    /// The path of its module, or nothing.
    pub module: &'a str,
    /// The file name of its module, or nothing.
    pub module_name: &'a str,
    /// The change in the metric, if both runs have it.
    pub change: Option<Change>,
    /// The change in its mean latency, if both runs timed it.
    pub latency: Option<Change>,
    /// Its calls before and after.
    pub calls: [Option<&'a Calls>; 2],
    /// Its larger share of either run.
    pub share: f64,
}

/// Every function of either run, with significant changes first. With `total`, a function's figure
/// takes in all that it calls.
pub fn compare<'a>(sides: &[Side<'a>; 2], metric: Metric, total: bool) -> Vec<Difference<'a>> {
    let functions = pair_up(sides);
    let timed = |pair: &[Found<'_>; 2]| {
        let [before, after] = pair.map(|found| Estimate::mean_of(found.calls?.latency.as_ref()?));
        before.zip(after)
    };
    let counted = functions.iter().filter(|pair| pair[1].calls.is_some());
    let each_counted = 1.0 / counted.count().max(1) as f64;
    let difference = |pair: &[Found<'a>; 2]| {
        let weights = pair.map(|found| if total { found.total } else { found.own });
        let shares = [0, 1].map(|at| sides[at].share(weights[at]));
        let latency = timed(pair).map(|(before, after)| Change::new(before, after, each_counted));
        let change = match metric {
            Metric::PerCall => latency.or_else(|| {
                let [before, after] = [0, 1].map(|at| sides[at].per_call(&pair[at]));
                Some(Change::new(before?, after?, each_counted))
            }),
            _ => (weights != [0, 0]).then(|| {
                let [before, after] = [0, 1].map(|at| sides[at].estimate(weights[at], metric));
                Change::new(before, after, shares[0].midpoint(shares[1]))
            }),
        };
        let known = |at: usize| Some((sides[at].summary.profile, pair[at].function?));
        let (profile, id) = known(1).or(known(0))?;
        let (name, module) = profile.order_of(id);
        let calls = pair.map(|found| found.calls);
        (change.is_some() || calls.iter().any(Option::is_some)).then(|| Difference {
            name,
            module,
            module_name: profile.module_name(id),
            change,
            latency,
            calls,
            share: shares[0].max(shares[1]),
        })
    };
    let mut differences: Vec<_> = functions.iter().filter_map(difference).collect();
    differences.sort_by_key(|one| {
        let size = one.change.map(|change| change.difference().abs().to_bits());
        std::cmp::Reverse((one.change.is_some_and(|c| c.is_significant()), size))
    });
    differences
}

/// Functions are the same if their names are, and their modules' names but for versions.
fn pair_up<'a>(sides: &[Side<'a>; 2]) -> Vec<[Found<'a>; 2]> {
    let profiles = [0, 1].map(|at| sides[at].summary.profile);
    let programs = |profile: &Profile| {
        let modules = profile.modules.iter();
        modules
            .filter(|module| module.kind == ModuleKind::Executable)
            .count()
    };
    // The old and the new build of one program often have different names.
    let one_program = profiles.map(programs) == [1, 1];
    let no_modules = profiles.map(programs).contains(&0)
        && (profiles.iter()).any(|profile| profile.functions.iter().any(|f| f.module.is_none()));
    let mut pairs = BTreeMap::<_, [Found<'a>; 2]>::new();
    for (at, side) in sides.iter().enumerate() {
        let (profile, summary) = (profiles[at], side.summary);
        for &id in &summary.functions {
            let module = match profile.module_name(id) {
                _ if no_modules || one_program && profile.is_in(id, ModuleKind::Executable) => "",
                name => without_version(name),
            };
            let found = &mut pairs.entry((profile.order_of(id).0, module)).or_default()[at];
            found.function = Some(id);
            found.calls = found.calls.or(summary.calls(id));
            if let Some(event) = side.event.map(|event| summary.event(event)) {
                found.own += event.own(id).weight;
                found.total = found.total.saturating_add(event.total(id).weight);
            }
        }
    }
    pairs.into_values().collect()
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
