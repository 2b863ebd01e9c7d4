//! Picks the hottest functions to count, and follows how much time each has had.

use ebprof_ebpf::unwind::table::Frame;
use hashbrown::HashMap;

use super::Probes;
use super::slot::Mark;
use crate::binary::ElfAddress;
use crate::kernel::Maps;
use crate::record::processes::Processes;
use crate::record::samples::Samples;
use crate::record::{Error, Role};

/// How long the target is sampled before they are picked.
pub const SAMPLING_NS: u64 = 1_000_000_000;

/// For each slot, the weight so far of the samples in its function's own code.
#[derive(Default)]
pub struct Weights(Vec<u64>);

impl Weights {
    pub fn of(&self, slot: usize) -> u64 {
        self.0.get(slot).copied().unwrap_or(0)
    }

    pub fn are_known(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Probes {
    /// Adds a pattern for each of the hottest functions so far, unless there is no sample yet.
    pub(super) fn choose_hottest(
        &mut self,
        maps: &Maps,
        processes: &mut Processes,
        samples: &Samples,
    ) -> Result<(), Error> {
        let mut by_module: HashMap<u16, (Vec<u64>, Vec<u64>)> = HashMap::new();
        for (frame, weight) in samples.innermost_weights(maps) {
            by_module
                .entry(frame.module())
                .or_default()
                .extend([(frame.offset(), weight)]);
        }
        let mut functions: HashMap<String, u64> = HashMap::new();
        for (module, (offsets, weights)) in by_module {
            let Some((_, file)) = processes.modules.get(module).path.rsplit_once('/') else {
                continue;
            };
            for (function, weight) in self
                .resolver
                .functions_at(&processes.modules, module, &offsets)
                .into_iter()
                .zip(weights)
            {
                let Some(name) = function.map(|function| function.name) else {
                    continue;
                };
                let pattern = if name.starts_with(&format!("{file}+0x")) {
                    name
                } else {
                    format!("{file}:{name}")
                };
                *functions.entry(pattern).or_default() += weight;
            }
        }
        if functions.is_empty() {
            return Ok(());
        }
        let mut hottest: Vec<_> = functions.into_iter().collect();
        hottest.sort_by(|one, other| (other.1, &one.0).cmp(&(one.1, &other.0)));
        hottest.truncate(std::mem::take(&mut self.count_hot.0));
        let options: Vec<_> = hottest
            .iter()
            .map(|(pattern, _)| format!("--count '{}'", pattern.replace('\'', r"'\''")))
            .collect();
        self.resolver.notices.push(format!(
            "counting the hottest functions; for exact counts of a whole run: {} --budget off",
            options.join(" ")
        ));

        let known = self.resolver.slots.len();
        for pattern in hottest
            .iter()
            .filter_map(|(pattern, _)| pattern.parse().ok())
        {
            self.resolver.add_pattern(Role::Count, pattern);
        }
        processes
            .changed
            .extend(processes.live().collect::<Vec<_>>());
        self.resolve(processes)?;
        for slot in &mut self.resolver.slots[known..] {
            slot.off_since = Some(Mark {
                time_ns: self.started_ns.unwrap_or(0),
                weight: 0,
            });
            slot.lapse("was counted only once it was known to be hot");
        }
        self.is_urgent = true;
        Ok(())
    }

    /// The weights so far, which only `--count-hot` goes to the cost of following.
    pub fn weights(&self, maps: &Maps, processes: &Processes, samples: &Samples) -> Weights {
        if self.count_hot.1 == 0 {
            return Weights::default();
        }
        let innermost = samples.innermost_weights(maps);
        let weight = |slot: &super::slot::Slot| {
            let module = processes.modules.get(slot.module);
            let extents = slot
                .function
                .copies
                .iter()
                .filter_map(|&entry: &ElfAddress| module.extent(entry));
            let frames = extents.map(|extent| {
                Frame::new(slot.module, extent.start.0).0..Frame::new(slot.module, extent.end.0).0
            });
            frames
                .map(|frames| {
                    innermost
                        .iter()
                        .filter(|(frame, _)| frames.contains(&frame.0))
                        .map(|(_, weight)| weight)
                        .sum::<u64>()
                })
                .sum()
        };
        Weights(self.resolver.slots.iter().map(weight).collect())
    }
}
