//! Stacks as sorted paths from the process to the innermost function, for trees and folded text.

use std::ops::Range;

use hashbrown::HashMap;

use super::{EventId, FunctionId, ModuleKind, Profile, StackId, Summary, Thread};

/// What a tree measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The weight of an event's samples.
    Event(EventId),
    /// Counted calls.
    Calls,
}

impl Measure {
    /// The event, if it is one.
    pub fn event(self) -> Option<EventId> {
        match self {
            Self::Event(id) => Some(id),
            Self::Calls => None,
        }
    }
}

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// Its text. Steps are in the order of this.
    pub name: String,
    /// Whether it is a function of the kernel.
    pub kernel: bool,
    /// The module's path, where that tells steps apart.
    pub module: String,
    /// The function, unless the step is a process or stands for hidden functions.
    pub function: Option<FunctionId>,
}

impl Step {
    /// What tells it from other steps in text.
    pub fn text(&self) -> (&str, bool) {
        (&self.name, self.kernel)
    }
}

/// How stacks become paths.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// Start each path with its process.
    pub processes: bool,
    /// Make one step of functions that have the same name in different modules.
    pub by_name: bool,
}

impl Layout {
    /// For a tree whose nodes lead to functions.
    pub const TOP_DOWN: Self = Self {
        processes: true,
        by_name: false,
    };
    /// For formats that know only names.
    pub const FOLDED: Self = Self {
        processes: true,
        by_name: true,
    };
}

/// Each distinct path once, with its weight, in the order of their steps.
pub struct Paths {
    /// What the numbers in a path stand for.
    pub steps: Vec<Step>,
    numbers: Vec<u32>,
    paths: Vec<(Range<usize>, u64)>,
}

impl Paths {
    /// The paths of all that passes the summary's filter.
    pub fn new(summary: &Summary<'_>, measure: Measure, layout: Layout) -> Self {
        let profile = summary.profile;
        let (steps, numbering) = Numbering::new(profile, layout);
        let (mut numbers, mut paths) = (Vec::new(), Vec::new());
        let mut add = |process: Option<u32>, stack: Option<StackId>, called, weight: u64| {
            let start = numbers.len();
            numbers.extend(process.filter(|_| layout.processes));
            let first = numbers.len();
            let callers = stack.into_iter().flat_map(|s| profile.frames(s).rev());
            let mut hidden = false;
            (callers.map(|frame| frame.function).chain(called)).for_each(|function| {
                if summary.shows(function) {
                    numbers.push(numbering.functions[function.index()]);
                } else {
                    hidden = true;
                    if numbers[first..]
                        .last()
                        .is_some_and(|&n| n != numbering.other)
                    {
                        numbers.push(numbering.other);
                    }
                }
            });
            if weight == 0 || hidden && numbers.len() == first {
                return numbers.truncate(start);
            }
            if numbers.len() == first {
                numbers.push(numbering.unknown);
            }
            // The process of a folded file is its outermost frame too.
            let (root, next) = (numbers[start] as usize, numbers[first] as usize);
            let repeats = steps[root].name == steps[next].name
                && (steps[next].function).is_some_and(|id| profile.module_of(id).is_none());
            let start = if repeats { first } else { start };
            paths.push((start..numbers.len(), weight));
        };
        match measure {
            Measure::Event(event) => {
                for sample in summary.samples_of(event) {
                    let process = numbering.threads[sample.thread.index()];
                    add(process, Some(sample.stack), None, sample.weight);
                }
            }
            Measure::Calls => {
                for calls in summary.counted() {
                    let (process, called) = (numbering.any_process, Some(calls.function));
                    let mut left = calls.count;
                    for from in &calls.callers {
                        add(process, Some(from.stack), called, from.count);
                        left = left.saturating_sub(from.count);
                    }
                    add(process, None, called, left);
                }
            }
        }
        Self {
            steps,
            numbers,
            paths,
        }
        .sorted()
    }

    fn sorted(mut self) -> Self {
        let path = |range: &Range<usize>| &self.numbers[range.clone()];
        self.paths
            .sort_unstable_by(|a, b| path(&a.0).cmp(path(&b.0)));
        self.paths.dedup_by(|next, kept| {
            let same = path(&next.0) == path(&kept.0);
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        self
    }

    /// The same paths, from the innermost function outwards.
    pub fn inverted(mut self) -> Self {
        for (range, _) in &self.paths {
            self.numbers[range.clone()].reverse();
        }
        self.sorted()
    }

    /// Every path, as positions in [`Self::steps`], with its weight.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u32], u64)> {
        (self.paths.iter()).map(|(range, weight)| (&self.numbers[range.clone()], *weight))
    }

    pub(super) fn get(&self, at: usize) -> (&[u32], u64) {
        let (range, weight) = &self.paths[at];
        (&self.numbers[range.clone()], *weight)
    }

    /// Of paths that are alike up to this depth, those that take this step there.
    pub(super) fn narrow(&self, range: &Range<usize>, depth: usize, step: u32) -> Range<usize> {
        let paths = &self.paths[range.clone()];
        let taken = |path: &(Range<usize>, u64)| self.numbers[path.0.clone()].get(depth);
        range.start + paths.partition_point(|path| taken(path) < Some(&step))
            ..range.start + paths.partition_point(|path| taken(path) <= Some(&step))
    }

    /// The weight of all paths.
    pub fn total(&self) -> u64 {
        self.iter().map(|(_, weight)| weight).sum()
    }
}

/// The position of everything among the sorted steps.
struct Numbering {
    functions: Vec<u32>,
    threads: Vec<Option<u32>>,
    /// Calls are not split by process.
    any_process: Option<u32>,
    other: u32,
    unknown: u32,
}

impl Numbering {
    fn new(profile: &Profile, layout: Layout) -> (Vec<Step>, Self) {
        let plain = |name: &str| Step {
            name: name.to_owned(),
            kernel: false,
            module: String::new(),
            function: None,
        };
        let processes: Vec<_> = profile.threads.iter().map(Thread::process_label).collect();
        let any_process = match processes.first() {
            Some(first) if processes.iter().all(|name| name == first) => first,
            _ => "[all]",
        };
        let names = ["[other modules]", "[unknown]", any_process];
        let functions = profile.function_ids().map(|id| {
            let (name, module) = profile.order_of(id);
            Step {
                name: name.to_owned(),
                kernel: profile.is_in(id, ModuleKind::Kernel),
                module: if layout.by_name { "" } else { module }.to_owned(),
                function: Some(id),
            }
        });
        let mut all: Vec<_> = (names
            .into_iter()
            .chain(processes.iter().map(String::as_str)))
        .map(plain)
        .chain(functions)
        .collect();
        all.sort_unstable();

        let mut steps: Vec<Step> = Vec::new();
        let mut functions = vec![0; profile.functions.len()];
        let mut by_name = HashMap::new();
        for step in all {
            let same = steps.last().is_some_and(|last| {
                last.text() == step.text() && (layout.by_name || last.function == step.function)
            });
            let number = steps.len() as u32 - u32::from(same);
            match step.function {
                Some(id) => functions[id.index()] = number,
                None => drop(by_name.insert(step.name.clone(), number)),
            }
            match steps.last_mut() {
                Some(last) if same => last.function = last.function.or(step.function),
                _ => steps.push(step),
            }
        }
        let process = |name: &str| (!name.is_empty()).then(|| by_name[name]);
        let numbering = Self {
            functions,
            threads: processes.iter().map(|name| process(name)).collect(),
            any_process: process(any_process),
            other: by_name[names[0]],
            unknown: by_name[names[1]],
        };
        (steps, numbering)
    }
}
