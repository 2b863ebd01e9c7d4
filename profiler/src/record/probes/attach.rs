//! Puts the probes that are wanted in: batch by batch at the start, and again when they change.

use std::ops::Range;
use std::time::Duration;

use ebprof_ebpf::probe::{Cookie, Counter};

use super::links::ALL_SLOTS;
use super::resolve::Probe;
use super::slot::{Mark, Slot};
use super::{LATE, Probes};
use crate::kernel::{self, Programs};
use crate::record::Error;
use crate::record::processes::Processes;
use crate::record::samples::Samples;

/// While a link changes, a hit waits for the kernel's locks, and takes about this many times as long.
const CONTENTION: u64 = 30;

impl Probes {
    /// Attaches one more batch, and tells whether any is left.
    pub fn attach_batch(
        &mut self,
        programs: &Programs,
        processes: &Processes,
    ) -> Result<bool, Error> {
        let slots = self.resolver.slots.len() as u32;
        if self.admitted == 0 && self.batch < slots {
            self.batch = self.links.divide(self.wanted.keys().copied(), slots);
        }
        self.forgive(&programs.maps);
        let batch = self.admitted..self.admitted + self.batch;
        self.admitted = batch.end;
        self.stale.extend(self.wanted.keys());
        self.relink(programs, processes, batch)?;
        self.changed_at_ns = kernel::now_ns();
        Ok(self.admitted < slots)
    }

    /// How long the links have been as they are.
    pub fn since_last_change(&self, now_ns: u64) -> Duration {
        Duration::from_nanos(now_ns.saturating_sub(self.changed_at_ns))
    }

    /// Counts from now on, with every batch in.
    pub fn start(&mut self, time_ns: u64) {
        (self.admitted, self.started_ns) = (ALL_SLOTS.end, Some(time_ns));
        for slot in &mut self.resolver.slots {
            slot.start(time_ns);
            self.owes_window |= slot.is_shed;
        }
    }

    /// Puts functions on or off in every process, and keeps account of their time.
    pub(super) fn switch(
        &mut self,
        programs: &Programs,
        processes: &Processes,
        samples: &Samples,
    ) -> Result<(), Error> {
        let is_open = self.is_window_open;
        let set_timed_from = |slots: &[Slot], time_ns| {
            for (number, _) in (0..)
                .zip(slots)
                .filter(|(_, slot)| slot.off_since.is_some())
            {
                programs
                    .maps
                    .functions
                    .set(Counter::TimedFromNs.of(number) as usize, time_ns);
            }
        };
        set_timed_from(&self.resolver.slots, u64::MAX);
        self.stale.extend(self.wanted.keys());
        self.relink(programs, processes, 0..self.admitted)?;
        let time_ns = kernel::now_ns();
        set_timed_from(&self.resolver.slots, time_ns);
        let weights = self.weights(&programs.maps, processes, samples);
        for (number, slot) in self.resolver.slots.iter_mut().enumerate() {
            slot.switch(
                (is_open || !slot.is_shed) && !self.overwritten.contains(&slot.module),
                Mark {
                    time_ns,
                    weight: weights.of(number),
                },
            );
        }
        Ok(())
    }

    /// Brings the links of these slots up to date in the processes where they are not.
    pub(super) fn relink(
        &mut self,
        programs: &Programs,
        processes: &Processes,
        range: Range<u32>,
    ) -> Result<(), Error> {
        if self.stale.is_empty() {
            return Ok(());
        }
        let before = (kernel::now_ns(), self.cost_ns(&programs.maps));
        for pid in std::mem::take(&mut self.stale) {
            let (slots, wanted) = (
                &self.resolver.slots,
                self.wanted.get(&pid).cloned().unwrap_or_default(),
            );
            let is_shed = |cookie: Cookie| slots[cookie.slot() as usize].is_shed;
            let probes = wanted
                .iter()
                .filter(|(module, _)| !self.overwritten.contains(module))
                .flat_map(|(&module, probes)| probes.iter().map(move |&probe| (module, probe)));
            let probes = probes.filter(|&(_, (_, cookie))| {
                cookie.slot() < range.end && (self.is_window_open || !is_shed(cookie))
            });
            let mut outcome =
                self.links
                    .set(programs, &processes.modules, pid, &range, probes, is_shed)?;
            outcome
                .added
                .retain(|(_, cookie)| slots[cookie.slot() as usize].off_since.is_none());
            self.for_slots_of(outcome.refused.iter(), |slot| {
                slot.doubt("has an instruction that the kernel refuses to probe");
            });
            if self.started_ns.is_some() && (!self.is_held || self.leaderless.contains(&pid)) {
                self.for_slots_of(outcome.added.iter(), |slot| slot.lapse(LATE));
            }
        }
        let charged_ns = self.cost_ns(&programs.maps) - before.1;
        let taken_ns = kernel::now_ns() - before.0;
        let lost_ns = taken_ns
            .min(CONTENTION * charged_ns)
            .max(kernel::displaced_ns(taken_ns));
        // As much again goes to the links that are closed, which nothing waits for.
        self.unseen_cost_ns += 2 * lost_ns.saturating_sub(charged_ns);
        Ok(())
    }

    /// Runs `mark` on the functions that these probes count, or that they bound regions by.
    pub(super) fn for_slots_of<'a>(
        &mut self,
        probes: impl Iterator<Item = &'a Probe>,
        mark: impl Fn(&mut Slot),
    ) {
        for (_, cookie) in probes {
            if cookie.weight() != 0 || cookie.has(Cookie::START | Cookie::STOP | Cookie::OPEN) {
                mark(&mut self.resolver.slots[cookie.slot() as usize]);
            }
        }
    }
}
