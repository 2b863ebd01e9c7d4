//! Takes off the functions that are too dear for the budget, and puts them back for windows.

use ebprof_ebpf::probe::Counter;
use ebprof_ebpf::state::Control;

use super::Probes;
use crate::kernel::Maps;

/// The least time between two windows.
const WINDOW_GAP_NS: u64 = 1_500_000_000;
/// A window opens once every bucket is this close to full.
const NEARLY_FULL_NS: u64 = 100_000_000;
/// Fewer calls than this tell nothing of a function's rate: it may just have had its turn.
const FEW_CALLS: u64 = 24;

/// What the functions have cost since a recent moment.
#[derive(Default)]
pub struct Ledger {
    /// For each slot, its totals at that moment.
    opening: Vec<Spending>,
    /// What the functions that stay on may have cost since then.
    allowed_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Spending {
    cost_ns: u64,
    calls: u64,
}

impl Probes {
    fn totals(&self, maps: &Maps) -> impl Iterator<Item = Spending> {
        (0..self.resolver.slots.len() as u32).map(|slot| Spending {
            cost_ns: maps.functions.get(Counter::CostNs.of(slot) as usize),
            calls: maps.functions.get(Counter::Calls.of(slot) as usize),
        })
    }

    /// What all probes have cost all threads so far.
    pub fn cost_ns(&self, maps: &Maps) -> u64 {
        self.totals(maps).map(|total| total.cost_ns).sum()
    }

    /// Judges functions by what they cost from now on.
    pub fn forgive(&mut self, maps: &Maps) {
        self.ledger = Ledger {
            opening: self.totals(maps).collect(),
            allowed_ns: 0,
        };
    }

    /// Closes the window, allows this much more cost, and takes off the dearest functions until the
    /// rest are within all that was allowed. Those with few calls may cost `spare_ns` on top.
    pub fn shed(&mut self, maps: &Maps, allowed_ns: u64, mut spare_ns: u64, now_ns: u64) {
        self.is_urgent |= std::mem::take(&mut self.is_window_open);
        self.ledger.allowed_ns += allowed_ns;
        let recent = self.totals(maps).enumerate().map(|(slot, total)| {
            let opening = self.ledger.opening.get(slot).copied().unwrap_or_default();
            Spending {
                cost_ns: total.cost_ns - opening.cost_ns,
                calls: total.calls.abs_diff(opening.calls),
            }
        });
        let recent: Vec<_> = recent.collect();
        let mut steady: Vec<_> = self.resolver.slots.iter_mut().zip(recent).collect();
        steady.retain(|(slot, recent)| !slot.is_shed && recent.cost_ns > 0);
        steady.sort_by_cached_key(|(slot, recent)| (!slot.bounds_region(), recent.cost_ns));
        let mut left_ns = self.ledger.allowed_ns;
        for (slot, recent) in steady {
            if recent.calls < FEW_CALLS && recent.cost_ns <= spare_ns {
                spare_ns -= recent.cost_ns;
            } else if recent.cost_ns <= left_ns {
                left_ns -= recent.cost_ns;
            } else {
                self.has_lost_region |= slot.bounds_region();
                (slot.is_shed, self.is_urgent) = (true, true);
            }
        }
        if self.is_urgent {
            self.shed_at_ns = now_ns;
        }
    }

    /// Puts back the functions that were taken off, if they have had no window yet, or if the last
    /// has been paid for and the run `can_afford` another.
    pub fn open_window(&mut self, maps: &Maps, can_afford: bool, now_ns: u64) {
        let is_paid_for = can_afford
            && self.shed_at_ns != 0
            && now_ns - self.shed_at_ns >= WINDOW_GAP_NS
            && maps.controls.get(Control::RefilledAtNs) < now_ns + NEARLY_FULL_NS;
        if !self.is_window_open && (is_paid_for || self.owes_window) && !self.links.is_closing() {
            self.owes_window = false;
            (self.is_window_open, self.is_urgent) = (true, true);
        }
    }
}
