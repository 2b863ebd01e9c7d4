//! Runs at each uprobe: counts the call, takes its callers and switches regions.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use ebprof_ebpf::config::Scope;
use ebprof_ebpf::probe::{Cookie, Counter};
use ebprof_ebpf::records::Source;
use ebprof_ebpf::state::{Control, DEFAULT_BUDGET_PERCENT};
use ebprof_ebpf::unwind::{Architecture as _, Native, Step};

use crate::budget::{Thread, is_in_region};
use crate::helpers::{Shared, UserMemory, cookie, now_ns};
use crate::maps::{Controls, FUNCTIONS, LAST_HITS, config, found};
use crate::stack::Walk;
use crate::task::{Current, current_kernel_id, user_register};
use crate::timing::{self, CallFrame};

#[uprobe]
fn probe(context: ProbeContext) -> u32 {
    hit(Cookie(cookie(context.as_ptr())));
    0
}

#[inline(always)]
pub fn counter(cookie: Cookie, counter: Counter) -> Option<Shared> {
    found(FUNCTIONS.get_ptr_mut(counter.of(cookie.slot()))).map(Shared::new)
}

#[inline(always)]
fn hit(cookie: Cookie) -> Option<()> {
    let controls = Controls::new()?;
    if is_taken(controls, cookie) {
        return None;
    }
    let cost = if cookie.has(Cookie::DEAR) {
        controls.get(Control::DearProbeCostNs)
    } else {
        controls.get(Control::CheapProbeCostNs)
    };
    // A trap stays until all that share it are off, so each is judged by the whole of it.
    let total = counter(cookie, Counter::CostNs)?;
    if cookie.has(Cookie::SHARED) && is_idle_exit(cookie) {
        total.add(cost);
        return None;
    }
    let now = now_ns();
    let chill = chill_ns(cookie, controls, now)?;
    total.add(cost + chill);
    let mut thread = Thread::current(controls);
    let paid_ns = thread.as_ref().map_or(0, |thread| thread.paid_ns);
    let current = Current::recorded(controls);
    if !cookie.has(Cookie::SHARED) {
        // A cgroup's probes cannot be scoped to its processes, so bystanders pay for them too.
        let is_bystander = config!(scope) == Scope::CGROUP && current.is_none();
        let ratio = if is_bystander {
            1024 * 100 / DEFAULT_BUDGET_PERCENT
        } else {
            controls.get(Control::BudgetRatio)
        };
        if let Some(thread) = &mut thread {
            thread.owe_roughly(chill);
            thread.pay_within(ratio, controls, cost, now);
        }
    }
    let mut current = current.filter(|_| controls.get(Control::Recording) != 0)?;
    #[cfg(bpf_target_arch = "x86_64")]
    let cookie = cookie.at_hit(crate::task::user_flags);

    if cookie.has(Cookie::START) {
        current.process.paused = 0;
    } else if cookie.has(Cookie::STOP) {
        current.process.paused = 1;
    }
    if config!(during_call) != 0 && cookie.has(Cookie::OPEN) {
        bound_region(cookie, thread.as_deref_mut()?, true);
    }
    let is_recorded = is_in_region(&current, thread.as_deref_mut(), || {
        user_register(Native::SP)
    });
    if config!(during_call) != 0 && cookie.has(Cookie::CLOSE) {
        bound_region(cookie, thread.as_deref_mut()?, false);
    }
    let mut walked_ns = 0;
    if is_recorded && cookie.weight() != 0 {
        counter(cookie, Counter::Calls)?.add(cookie.weight() as u64);
        if config!(caller_depth) != 0 {
            walked_ns = take_callers(cookie, controls, &mut current, thread).unwrap_or(0);
        }
    }
    if config!(timing) != 0 && is_recorded && cookie.has(Cookie::ENTER) {
        timing::enter(cookie, current.process.pid, paid_ns + walked_ns);
    }
    if config!(timing) != 0 && cookie.has(Cookie::LEAVE) {
        timing::leave(cookie, current.process.pid, now, paid_ns);
    }
    Some(())
}

/// Whether it only ends the calls of a function that has had none. The exits of a tail callee have
/// a probe for each function that jumps to it, and there can be a hundred.
#[inline(always)]
fn is_idle_exit(cookie: Cookie) -> bool {
    cookie.0 & Cookie::ACTIONS == Cookie::LEAVE
        && cookie.weight() == 0
        && counter(cookie, Counter::Entered).is_some_and(|entered| entered.get() == 0)
}

/// What a hit costs beyond the calibrated cost, which is that in a tight loop. Once other work has
/// had the caches and the predictors for some microseconds, a cheap hit takes 2.5 times as long.
#[inline(always)]
fn chill_ns(cookie: Cookie, controls: Controls, now_ns: u64) -> Option<u64> {
    let hit_at = counter(cookie, Counter::HitAtNs)?;
    let pause_ns = now_ns.saturating_sub(hit_at.get());
    hit_at.set(now_ns);
    Some((pause_ns / 32).min(controls.get(Control::CheapProbeCostNs) * 3 / 2))
}

/// While links replace each other, a hit runs the program for each of them: the newest first, since
/// the kernel puts a new consumer at the head of its list. So a run that comes after a newer link's
/// is for the same hit.
#[inline(always)]
fn is_taken(controls: Controls, cookie: Cookie) -> bool {
    if controls.get(Control::Overlapping) == 0 {
        return false;
    }
    let key = [cookie.identity(), current_kernel_id().into()];
    let Some(last) = found(LAST_HITS.get_ptr_mut(&key)) else {
        let _ = LAST_HITS.insert(&key, &cookie, 0);
        return false;
    };
    core::mem::replace(last, cookie).is_newer_than(cookie)
}

/// The outermost call bounds the region. A frame above it means that it was left unseen.
#[inline(always)]
fn bound_region(cookie: Cookie, thread: &mut Thread, opens: bool) {
    let frame = CallFrame::cfa(cookie);
    if frame >= thread.region_frame {
        thread.region_frame = if opens { frame } else { 0 };
    }
}

/// Gives what the walk cost. A call whose stack is lost shows as the difference from the function's
/// count.
#[inline(always)]
fn take_callers(
    cookie: Cookie,
    controls: Controls,
    current: &mut Current,
    thread: Option<&mut Thread>,
) -> Option<u64> {
    let total = counter(cookie, Counter::CostNs)?;
    let (index, walk) = Walk::claim()?;
    let depth = config!(caller_depth);
    let rule = cookie.rule::<Native>();
    // The cookie alone finds the direct caller, which thus needs no rows.
    let steps_out = depth == 1 && !cookie.has(Cookie::AT_CALLER);
    let starts_inside = !cookie.has(Cookie::AT_CALLER) && !steps_out;
    walk.begin(
        index,
        controls,
        current,
        Source::call(cookie.slot(), starts_inside),
        depth + u32::from(starts_inside),
    );
    if steps_out && walk.copy.cursor.step::<Native>(&rule, &UserMemory) != Step::Caller {
        walk.break_off();
    }
    walk.finish(controls, cookie.weight() as u64);
    let cost_ns = walk.charge(thread, total);
    walk.release();
    Some(cost_ns)
}
