//! Keeps what recording costs the target within the budget. The programs charge each thread and
//! each CPU, and wake this side when a bucket is empty. Whatever is dearest then gives way.

use ebprof_ebpf::state::{Control, DEFAULT_BUDGET_PERCENT};

use super::Plan;
use super::probes::Probes;
use crate::kernel::{self, Maps, Samplers};
use crate::profile::Overhead;

/// What the programs spend on a stack, besides what they charge for each of its user frames.
const STACK_COST_NS: u64 = 1000;
/// Buckets refill at this share of the budget, since costs are estimates.
const MARGIN: f64 = 0.8;
/// A window opens only while the run is within this share of it, since that adds a burst.
const WINDOW_MARGIN: f64 = 0.6;
/// Attaching may take this many times the budget. At the budget itself, all of a busy server's
/// functions would take a quarter of a minute.
const ATTACHING_FACTOR: f64 = 4.0;
/// Once attaching has cost this much, functions are judged at once, and not when a bucket is empty.
const STRICT_AFTER_NS: f64 = 4e6;
/// Rates are judged over at least this long.
const LEAST_SPAN_NS: u64 = 4_000_000;
/// And over at most about this long, so that a quiet past does not hide a busy present.
const MOST_SPAN_NS: u64 = 250_000_000;

pub struct Budget {
    percent: Option<f64>,
    /// When attaching began, and then when recording did.
    started_ns: u64,
    /// What had been spent by then.
    spent_before_ns: u64,
    /// The totals when rates were last judged.
    last: Totals,
    forgiven_at_ns: u64,
    sampling_slowed_by: f64,
    wait_stride: u64,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    time_ns: u64,
    refilled_at_ns: u64,
    probes_ns: u64,
    samples_ns: u64,
    waits_ns: u64,
}

impl Totals {
    fn read(maps: &Maps, probes: Option<&Probes>, time_ns: u64) -> Self {
        Self {
            time_ns,
            refilled_at_ns: maps.controls.get(Control::RefilledAtNs).max(time_ns),
            probes_ns: probes.map_or(0, |probes| probes.cost_ns(maps)),
            samples_ns: maps.controls.get(Control::SamplesPaidNs),
            waits_ns: maps.controls.get(Control::WaitsPaidNs),
        }
    }
}

impl Budget {
    pub fn new(plan: &Plan, maps: &Maps) -> Self {
        let interrupt_ns = if plan.events.is_empty() {
            0
        } else {
            kernel::interrupt_cost_ns()
        };
        maps.controls
            .set(Control::SampleCostNs, interrupt_ns + STACK_COST_NS);
        maps.controls.set(Control::WaitCostNs, STACK_COST_NS);
        maps.controls.set(Control::WaitStride, 1);
        let ratio = plan
            .budget_percent
            .map_or(0.0, |percent| 1024.0 * 100.0 / (percent * MARGIN));
        maps.controls.set(Control::BudgetRatio, ratio as u64);
        let started_ns = kernel::now_ns();
        Self {
            percent: plan.budget_percent,
            started_ns,
            spent_before_ns: 0,
            last: Totals::default(),
            forgiven_at_ns: 0,
            sampling_slowed_by: 1.0,
            wait_stride: 1,
        }
    }

    /// Counts overhead as a share of the time from now on.
    pub fn start(&mut self, maps: &Maps, probes: Option<&Probes>) {
        self.started_ns = kernel::now_ns();
        self.spent_before_ns += self.spent_ns(maps, probes) as u64;
        self.last = Totals::read(maps, probes, self.started_ns);
    }

    pub fn is_exceeded(&self, maps: &Maps) -> bool {
        maps.controls.get(Control::OverBudget) != 0
    }

    /// If a bucket is empty and still draining, brings the cost down to half of what refills it.
    pub fn enforce(
        &mut self,
        maps: &Maps,
        samplers: &mut Samplers,
        mut probes: Option<&mut Probes>,
        now_ns: u64,
    ) {
        let span_ns = now_ns.saturating_sub(self.last.time_ns);
        let is_exceeded = self.is_exceeded(maps);
        if span_ns < LEAST_SPAN_NS || !is_exceeded && span_ns < MOST_SPAN_NS {
            return;
        }
        let refill = self.refill();
        let totals = Totals::read(maps, probes.as_deref(), now_ns);
        let last = std::mem::replace(&mut self.last, totals);
        maps.controls.set(Control::OverBudget, 0);
        // How many times faster than it refills the emptiest bucket has drained.
        let excess =
            totals.refilled_at_ns.saturating_sub(last.refilled_at_ns) as f64 / span_ns as f64;
        if !is_exceeded || excess <= 1.0 {
            if let Some(probes) = &mut probes
                && now_ns - self.forgiven_at_ns >= MOST_SPAN_NS
            {
                self.forgiven_at_ns = now_ns;
                probes.forgive(maps);
            }
            return;
        }
        let (probes_ns, samples_ns, waits_ns) = (
            totals.probes_ns - last.probes_ns,
            totals.samples_ns - last.samples_ns,
            totals.waits_ns - last.waits_ns,
        );
        let allowed_ns = (probes_ns + samples_ns + waits_ns) as f64 / (2.0 * excess);
        let parts = [probes_ns, samples_ns, waits_ns]
            .iter()
            .filter(|&&part| part as f64 > allowed_ns / 8.0)
            .count();
        let over = |part_ns: u64| part_ns as f64 * parts as f64 / allowed_ns;
        if let Some(probes) = probes.filter(|_| over(probes_ns) > 1.0) {
            // A thread does more once its overhead is gone, and so hits what is left more often.
            let working = (1.0 - excess * refill).max(0.05);
            let allowed_ns = allowed_ns / parts as f64 * working;
            // Samples and waits are judged again once the probes are off.
            return probes.shed(maps, allowed_ns as u64, self.spare_ns(), now_ns);
        }
        if over(waits_ns) > 1.0 {
            self.wait_stride = (self.wait_stride as f64 * over(waits_ns)).ceil() as u64;
            maps.controls.set(Control::WaitStride, self.wait_stride);
        }
        if over(samples_ns) > 1.0 && samplers.slow_down(over(samples_ns)).is_ok() {
            self.sampling_slowed_by *= over(samples_ns);
            for event in 0..samplers.events().len() {
                maps.controls.set_nth(
                    Control::ClockPeriodsNs,
                    event,
                    samplers.clock_period_ns(event).unwrap_or(0),
                );
            }
        }
    }

    /// Before the start, hits are worth nothing, so the functions that are in get only a quarter of
    /// the refill. Tells whether the batches so far have been paid for.
    pub fn pace_attaching(&mut self, maps: &Maps, probes: &mut Probes, now_ns: u64) -> bool {
        let spent_ns = self.spent_ns(maps, Some(probes));
        let Some(percent) = self.percent.filter(|_| spent_ns > STRICT_AFTER_NS) else {
            self.last.time_ns = now_ns;
            return true;
        };
        let span_ns = now_ns - std::mem::replace(&mut self.last.time_ns, now_ns);
        // Functions are judged by what they cost all threads, and the budget is for one.
        let spread =
            probes.cost_ns(maps) as f64 / maps.controls.get(Control::MostPaidNs).max(1) as f64;
        let allowed_ns = span_ns as f64 * self.refill() / 4.0 * spread;
        probes.shed(maps, allowed_ns as u64, self.spare_ns(), now_ns);
        spent_ns < (now_ns - self.started_ns) as f64 * percent / 100.0 * ATTACHING_FACTOR
    }

    /// Whether the run so far, with its changes of links, leaves room for a window.
    pub fn affords_window(&self, maps: &Maps, probes: &Probes, now_ns: u64) -> bool {
        let so_far = self.overhead(maps, Some(probes), now_ns).estimated_percent;
        (self.percent).is_none_or(|percent| so_far < percent * WINDOW_MARGIN)
    }

    /// The share of the time at which buckets refill.
    fn refill(&self) -> f64 {
        self.percent.unwrap_or(DEFAULT_BUDGET_PERCENT as f64) / 100.0 * MARGIN
    }

    /// What functions with few calls may cost on top.
    fn spare_ns(&self) -> u64 {
        (MOST_SPAN_NS as f64 * self.refill() / 4.0) as u64
    }

    /// What the thread or the CPU that has paid most has lost since the start.
    fn spent_ns(&self, maps: &Maps, probes: Option<&Probes>) -> f64 {
        let unseen_ns = probes.map_or(0, |probes| probes.unseen_cost_ns);
        (maps.controls.get(Control::MostPaidNs) + unseen_ns).saturating_sub(self.spent_before_ns)
            as f64
    }

    /// Of the run so far.
    pub fn overhead(&self, maps: &Maps, probes: Option<&Probes>, now_ns: u64) -> Overhead {
        let share =
            self.spent_ns(maps, probes) / now_ns.saturating_sub(self.started_ns).max(1) as f64;
        Overhead {
            estimated_percent: 100.0 * share.min(1.0),
            budget_percent: self.percent,
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let (factor, stride) = (self.sampling_slowed_by, self.wait_stride);
        let sampling = (factor > 1.0).then(|| format!("sampling was slowed {factor:.1} times"));
        let waits = (stride > 1).then(|| format!("only one wait in {stride} was recorded"));
        let changes = sampling.into_iter().chain(waits);
        changes.map(|change| {
            format!("{change} to stay within the budget; weights are scaled to match")
        })
    }
}
