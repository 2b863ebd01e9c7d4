//! Adds profiles up, as from a fleet or from the intervals of one run.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::{
    Builder, CallStack, Calls, Event, EventId, Filter, Frame, Function, FunctionId, Latency,
    Location, Module, ModuleId, Overflow, Overhead, Profile, Sample, StackId, Summary,
};

/// The sum of the profiles added so far. Durations add up, like all else.
#[derive(Default)]
pub struct Merger {
    builder: Builder,
    modules: HashMap<(String, Vec<u8>), ModuleId>,
    /// The first module at each path. It holds the named functions of every build of that file.
    homes: HashMap<String, ModuleId>,
    counted: HashMap<FunctionId, Counted>,
    titles: Vec<String>,
    added: usize,
    /// How many samples there were when they were last combined.
    combined: usize,
    events_differ: bool,
}

/// A function that some of the profiles have counted.
struct Counted {
    /// Its place in the sum's calls.
    at: usize,
    /// How many profiles counted it.
    profiles: usize,
    /// The last of them. One profile can hold several builds of a file, which all count as one.
    last_profile: Option<usize>,
}

impl Merger {
    /// Adds one profile.
    pub fn add(&mut self, part: &Profile) {
        let events = self.add_run(part);
        let (functions, stacks) = self.add_code(part);
        let threads = part.threads.iter().cloned();
        let threads: Vec<_> = threads.map(|thread| self.builder.thread(thread)).collect();
        let samples = &mut self.builder.profile.samples;
        samples.extend(part.samples.iter().map(|sample| Sample {
            event: events[sample.event.index()],
            thread: threads[sample.thread.index()],
            stack: stacks[sample.stack.index()],
            ..*sample
        }));
        if samples.len() > 2 * self.combined {
            self.builder.combine_samples();
            self.combined = self.builder.profile.samples.len();
        }
        if !part.calls.is_empty() {
            let summary = Summary::new(part, &Filter::default());
            for calls in &part.calls {
                let callers = calls.callers.iter().map(|from| CallStack {
                    stack: stacks[from.stack.index()],
                    ..*from
                });
                self.add_calls(Calls {
                    function: functions[calls.function.index()],
                    counted_self_ns: summary.own_ns_while_counted(calls).map(|ns| ns as u64),
                    callers: callers.collect(),
                    ..calls.clone()
                });
            }
        }
        self.added += 1;
    }

    /// The sum so far.
    pub fn profile(&self) -> Result<Profile, Overflow> {
        let mut sum = self.builder.snapshot()?;
        sum.title = match self.titles.as_slice() {
            [title] => title.clone(),
            _ => format!("{} profiles", self.added),
        };
        let partly = self
            .counted
            .values()
            .filter(|one| one.profiles < self.added);
        for &Counted { at, profiles, .. } in partly {
            let why = format!("counted in {profiles} of the {} profiles", self.added);
            sum.calls[at].inexact.push(why);
        }
        if self.events_differ {
            // An event's samples no longer stand for all of the CPU time.
            sum.cpu_time_ns = None;
            let warning =
                "the profiles have different events; each event covers only those that have it";
            sum.warnings.push(warning.to_owned());
        }
        Ok(sum)
    }

    fn add_run(&mut self, part: &Profile) -> Vec<EventId> {
        let (sum, first) = (&mut self.builder.profile, self.added == 0);
        add_new(&mut self.titles, std::slice::from_ref(&part.title));
        add_new(&mut sum.warnings, &part.warnings);
        if sum.start_ns == 0 || (1..sum.start_ns).contains(&part.start_ns) {
            sum.start_ns = part.start_ns;
        }
        sum.duration_ns = sum.duration_ns.saturating_add(part.duration_ns);
        sum.cpu_time_ns = both(sum.cpu_time_ns.or(first.then_some(0)), part.cpu_time_ns);
        let dearer =
            |a: &Overhead, b: &Overhead| a.estimated_percent.total_cmp(&b.estimated_percent);
        sum.overhead = sum.overhead.into_iter().chain(part.overhead).max_by(dearer);

        let known = sum.events.len();
        let mut ids = Vec::new();
        for event in &part.events {
            let same = |(at, other): (usize, &Event)| {
                let id = EventId(at as u32);
                let same = (&other.name, other.unit) == (&event.name, event.unit);
                (same && !ids.contains(&id)).then_some(id)
            };
            ids.push(match sum.events.iter().enumerate().find_map(same) {
                Some(id) => {
                    let other = &mut sum.events[id.index()];
                    other.lost = other.lost.saturating_add(event.lost);
                    add_new(&mut other.programmed, &event.programmed);
                    id
                }
                None => {
                    sum.events.push(event.clone());
                    EventId(sum.events.len() as u32 - 1)
                }
            });
        }
        self.events_differ |= !first && (sum.events.len() != known || ids.len() != known);
        ids
    }

    fn add_code(&mut self, part: &Profile) -> (Vec<FunctionId>, Vec<StackId>) {
        let modules: Vec<_> = part.modules.iter().map(|m| self.add_module(m)).collect();
        let builder = &mut self.builder;
        let functions = part.functions.iter().map(|function| {
            // A name made of an address means nothing in another build.
            let is_address = function.name.contains("+0x");
            let module = function.module.map(|id| modules[id.index()]);
            builder.function(Function {
                module: module.map(|(own, home)| if is_address { own } else { home }),
                ..function.clone()
            })
        });
        let functions: Vec<_> = functions.collect();
        let locations = part.locations.iter().map(|location| {
            let frames = location.frames.iter().map(|frame| Frame {
                function: functions[frame.function.index()],
                ..*frame
            });
            builder.location(Location {
                module: location.module.map(|id| modules[id.index()].0),
                frames: frames.collect(),
                ..*location
            })
        });
        let locations: Vec<_> = locations.collect();
        let mut stack = Vec::new();
        let stacks = part.stacks.iter().map(|old| {
            stack.clear();
            stack.extend(old.iter().map(|id| locations[id.index()]));
            builder.stack(&stack)
        });
        (functions, stacks.collect())
    }

    /// The module's id, and that of the first module at its path.
    fn add_module(&mut self, module: &Module) -> (ModuleId, ModuleId) {
        let entry = self
            .modules
            .entry((module.path.clone(), module.build_id.clone()));
        let id = *entry.or_insert_with(|| self.builder.module(module.clone()));
        let home = *self.homes.entry_ref(&module.path).or_insert(id);
        // No user's source paths may be read with the rights of another.
        for shared in [id, home] {
            let owner = &mut self.builder.profile.modules[shared.index()].owner;
            owner.take_if(|owner| Some(*owner) != module.owner);
        }
        (id, home)
    }

    fn add_calls(&mut self, part: Calls) {
        let all = &mut self.builder.profile.calls;
        let counted = self.counted.entry(part.function).or_insert(Counted {
            at: all.len(),
            profiles: 0,
            last_profile: None,
        });
        let is_new_period = counted.last_profile.replace(self.added) != Some(self.added);
        counted.profiles += usize::from(is_new_period);
        let Some(sum) = all.get_mut(counted.at) else {
            return all.push(part);
        };
        add_new(&mut sum.aliases, &part.aliases);
        add_new(&mut sum.inexact, &part.inexact);
        sum.named |= part.named;
        sum.count = sum.count.saturating_add(part.count);
        if is_new_period {
            sum.counted_ns = sum.counted_ns.saturating_add(part.counted_ns);
        }
        sum.counted_self_ns = both(sum.counted_self_ns, part.counted_self_ns);
        let callers = sum.callers.iter().chain(&part.callers);
        sum.callers = added_by_key(callers.map(|from| (from.stack, from.count)))
            .map(|(stack, count)| CallStack { stack, count })
            .collect();
        sum.latency = (sum.latency.take().into_iter().chain(part.latency)).reduce(add_latency);
        // A call that one interval left unfinished may have been timed in the next.
        if let Some(latency) = &mut sum.latency {
            let untimed = sum.count.saturating_sub(latency.count());
            latency.unfinished = latency.unfinished.min(untimed);
        }
    }
}

fn add_latency(a: Latency, b: Latency) -> Latency {
    let timed = [&a, &b].into_iter().filter(|one| !one.buckets.is_empty());
    Latency {
        buckets: added_by_key(a.buckets.iter().chain(&b.buckets).copied()).collect(),
        min_ns: timed.map(|one| one.min_ns).min().unwrap_or(0),
        max_ns: a.max_ns.max(b.max_ns),
        sum_ns: a.sum_ns.saturating_add(b.sum_ns),
        unfinished: a.unfinished.saturating_add(b.unfinished),
        resolution_ns: a.resolution_ns.max(b.resolution_ns),
    }
}

fn added_by_key<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> impl Iterator<Item = (K, u64)> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, count) in counts {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(count);
    }
    sums.into_iter()
}

/// The sum, if both are known.
fn both(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    Some(a?.saturating_add(b?))
}

fn add_new(list: &mut Vec<String>, more: &[String]) {
    for text in more {
        if !list.contains(text) {
            list.push(text.clone());
        }
    }
}
