//! Keeps account of what recording has cost each thread, and each CPU: a hundred threads that share
//! one each pay little of the wall time, however much they are slowed.

use ebprof_ebpf::records::Kind;
use ebprof_ebpf::state::{Control, burst_refill_ns};

use crate::helpers::{Shared, field};
use crate::maps::{CPUS, Controls, THREADS, config, entry, found};
use crate::ring::{Wake, notify};
use crate::task::{Current, Task, current_kernel_id};

const UNSTRETCHED: u64 = 16;
const MOST_STRETCH: u64 = 8 * UNSTRETCHED;
/// Several of the scheduler's turns.
const STRETCH_SPAN_NS: u64 = 50_000_000;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Account {
    /// The wall time that it has lost.
    lost_ns: u64,
    /// When its token bucket will be full again.
    refilled_at_ns: u64,
}

impl Account {
    /// Wakes user space if the bucket is then empty.
    #[inline(always)]
    fn pay(&mut self, ratio: u64, stretch: u64, controls: Controls, cost_ns: u64, now_ns: u64) {
        let cost_ns = cost_ns * stretch / UNSTRETCHED;
        self.lost_ns += cost_ns;
        raise(
            controls.word(Control::MostPaidNs),
            self.lost_ns,
            self.lost_ns / 128,
        );
        if ratio == 0 {
            return;
        }
        let refilled_at_ns = self.refilled_at_ns.max(now_ns) + cost_ns * ratio / 1024;
        self.refilled_at_ns = refilled_at_ns;
        raise(
            controls.word(Control::RefilledAtNs),
            refilled_at_ns,
            1_000_000,
        );
        let over = controls.word(Control::OverBudget);
        if refilled_at_ns - now_ns > burst_refill_ns(ratio) * stretch / UNSTRETCHED
            && over.get() == 0
        {
            over.set(notify(Kind::OVER_BUDGET, 0, 0, Wake::Now).into());
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Thread {
    account: Account,
    /// The CPU time that it has paid.
    pub paid_ns: u64,
    /// What the buckets have yet to be charged.
    owed_ns: u64,
    /// How much longer work takes it than on a CPU of its own, times [`UNSTRETCHED`].
    stretch: u64,
    /// When that was last worked out, and how long it had waited for a CPU by then.
    stretched_at_ns: u64,
    queued_ns: u64,
    /// The CFA of the call whose duration is recorded, or 0 outside it.
    pub region_frame: u64,
}

impl Thread {
    /// A new thread takes over the debts of those that have exited, or else work that is done by one
    /// short thread or process after another would never empty a bucket.
    #[inline(always)]
    pub fn current(controls: Controls) -> Option<&'static mut Self> {
        let thread = entry(&THREADS, &current_kernel_id(), || Self {
            account: Account {
                lost_ns: controls.get(Control::ExitedPaidNs),
                refilled_at_ns: controls.get(Control::ExitedRefilledAtNs),
            },
            paid_ns: 0,
            owed_ns: 0,
            stretch: UNSTRETCHED,
            stretched_at_ns: 0,
            queued_ns: 0,
            region_frame: 0,
        });
        if thread.is_none() {
            controls.word(Control::LostThreads).add(1);
        }
        thread
    }

    /// Forgets the current thread, which is exiting.
    #[inline(always)]
    pub fn retire(controls: Controls) -> Option<()> {
        let Account {
            lost_ns,
            refilled_at_ns,
        } = found(THREADS.get_ptr_mut(&current_kernel_id()))?.account;
        raise(controls.word(Control::ExitedPaidNs), lost_ns, 0);
        raise(
            controls.word(Control::ExitedRefilledAtNs),
            refilled_at_ns,
            0,
        );
        THREADS.remove(&current_kernel_id()).ok()
    }

    /// Adds to the next charge a cost that was known only after this one.
    #[inline(always)]
    pub fn owe(&mut self, cost_ns: u64) {
        self.paid_ns += cost_ns;
        self.owed_ns += cost_ns;
    }

    /// The same for a guess, which no latency is corrected by.
    #[inline(always)]
    pub fn owe_roughly(&mut self, cost_ns: u64) {
        self.owed_ns += cost_ns;
    }

    /// Charges the thread and its CPU.
    #[inline(always)]
    pub fn pay(&mut self, controls: Controls, cost_ns: u64, now_ns: u64) {
        self.pay_within(
            controls.get(Control::BudgetRatio),
            controls,
            cost_ns,
            now_ns,
        );
    }

    /// The same with this [`Control::BudgetRatio`].
    #[inline(always)]
    pub fn pay_within(&mut self, ratio: u64, controls: Controls, cost_ns: u64, now_ns: u64) {
        self.paid_ns += cost_ns;
        let cost_ns = cost_ns + core::mem::take(&mut self.owed_ns);
        self.measure_stretch(now_ns);
        self.account
            .pay(ratio, self.stretch, controls, cost_ns, now_ns);
        if let Some(cpu) = found(CPUS.get_ptr_mut(0)) {
            cpu.pay(ratio, UNSTRETCHED, controls, cost_ns, now_ns);
        }
    }

    /// On a crowded machine, a thread that gets half a CPU loses 2 ms for each that it pays.
    #[inline(always)]
    fn measure_stretch(&mut self, now_ns: u64) {
        let span_ns = now_ns.saturating_sub(self.stretched_at_ns);
        if span_ns < STRETCH_SPAN_NS || config!(offsets.task_run_delay) == 0 {
            return;
        }
        let queued_ns: u64 = field(Task::current().0, config!(offsets.task_run_delay));
        let own_ns = span_ns.saturating_sub(queued_ns.wrapping_sub(self.queued_ns));
        self.stretch = (span_ns * UNSTRETCHED / own_ns.max(1)).min(MOST_STRETCH);
        (self.stretched_at_ns, self.queued_ns) = (now_ns, queued_ns);
    }
}

/// Keeps a maximum to within `slack`, so that CPUs seldom write to the line that all of them read.
#[inline(always)]
fn raise(maximum: Shared, value: u64, slack: u64) {
    if value > maximum.get() + slack {
        maximum.set(value);
    }
}

/// Whether the current thread, with this stack pointer, is in the region that is recorded.
#[inline(always)]
pub fn is_in_region(
    current: &Current,
    thread: Option<&mut Thread>,
    stack_pointer: impl FnOnce() -> u64,
) -> bool {
    if current.process.paused != 0 {
        return false;
    }
    if config!(during_call) == 0 {
        return true;
    }
    thread.is_some_and(|thread| {
        // An exception or a `longjmp` leaves a call without passing its exits.
        if stack_pointer() > thread.region_frame {
            thread.region_frame = 0;
        }
        thread.region_frame != 0
    })
}
