//! Measures the time that threads spend off the CPU, by the stack on which they left it.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_NOEXIST, task_struct};
use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use ebprof_ebpf::records::{Header, Kind, Source, Weight};
use ebprof_ebpf::state::{Control, MAX_EVENTS, Wait};
use ebprof_ebpf::unwind::{Architecture as _, Native};

use crate::budget::{Thread, is_in_region};
use crate::helpers::{Shared, cpu, field, now_ns};
use crate::maps::{Controls, PROCESSES, TALLIES, WAITS, config, found};
use crate::ring::{self, Wake};
use crate::stack::Walk;
use crate::task::{Current, Task, user_register};

const TASK_RUNNING: u32 = 0;
const TASK_DEAD: u32 = 0x80;

#[raw_tracepoint]
fn sched_switch(context: RawTracePointContext) -> u32 {
    let (preempted, next, state): (u8, u64, u32) = (context.arg(0), context.arg(2), context.arg(3));
    if let Some(controls) = Controls::recording() {
        arrive(controls, Task(next));
        if state != TASK_DEAD {
            depart(&context, controls, preempted != 0 || state == TASK_RUNNING);
        }
    }
    0
}

#[raw_tracepoint]
fn sched_waking(context: RawTracePointContext) -> u32 {
    if let Some(controls) = Controls::recording()
        && let Some(wait) = found(WAITS.get_ptr_mut(&Task(context.arg(0)).id(controls)))
        && wait.ready_ns == 0
    {
        wait.ready_ns = now_ns();
    }
    0
}

/// Runs once for each task when recording has begun, to start the waits of those that are already
/// off the CPU. Returning 1 makes the kernel offer the same task again after user space has read.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn sleepers(context: &[*mut task_struct; 2]) -> u32 {
    if ring::is_filled(4) {
        return 1;
    }
    start_wait(context[1]);
    0
}

#[inline(always)]
fn start_wait(task: *mut task_struct) -> Option<()> {
    let (controls, thread) = (Controls::recording()?, Task(task as u64));
    if task.is_null() {
        return None;
    }
    let process = found(PROCESSES.get_ptr_mut(&thread.leader().id(controls)))?;
    let is_running = || field::<u8>(thread.0, config!(offsets.task_on_cpu)) != 0;
    let state: u32 = field(thread.0, config!(offsets.task_state));
    let id = thread.id(controls);
    if process.paused != 0 || is_running() || state == TASK_DEAD || WAITS.get_ptr(&id).is_some() {
        return None;
    }
    let (index, walk) = Walk::claim()?;
    let key = walk.send_sleeper(index, controls, task, Source(event()));
    walk.release();
    let wait = Wait {
        key: key?,
        since_ns: 0,
        ready_ns: (state == TASK_RUNNING).into(),
        stride: 1,
    };
    WAITS.insert(&id, &wait, BPF_NOEXIST.into()).ok()?;
    if is_running() {
        let _ = WAITS.remove(&id);
    }
    Some(())
}

#[inline(always)]
fn event() -> u32 {
    config!(off_cpu).wrapping_sub(1) % MAX_EVENTS
}

#[inline(always)]
fn depart(context: &RawTracePointContext, controls: Controls, is_ready: bool) -> Option<()> {
    let mut current = Current::recorded(controls)?;
    let stride = controls.get(Control::WaitStride);
    // SAFETY: The helper has no arguments.
    if u64::from(unsafe { bpf_get_prandom_u32() }).checked_rem(stride)? != 0 {
        return None;
    }
    let now = now_ns();
    let mut thread = Thread::current(controls);
    let cost = controls.get(Control::WaitCostNs);
    controls.word(Control::WaitsPaidNs).add(cost);
    if let Some(thread) = &mut thread {
        thread.pay(controls, cost, now);
    }
    if !is_in_region(&current, thread.as_deref_mut(), || {
        user_register(Native::SP)
    }) {
        return None;
    }
    // A sample can interrupt this, so each CPU has a second scratch space.
    let index = config!(cpus) + cpu();
    let walk = Walk::at(index)?;
    walk.begin(
        index,
        controls,
        &mut current,
        Source(event()),
        config!(depth),
    );
    walk.add_kernel_frames(context.as_ptr());
    let kept = walk.finish(controls, 0).and_then(|key| {
        let wait = Wait {
            key,
            since_ns: now,
            ready_ns: if is_ready { now } else { 0 },
            stride,
        };
        WAITS.insert(&Task::current().id(controls), &wait, 0).ok()
    });
    walk.charge(thread, controls.word(Control::WaitsPaidNs));
    if kept.is_none() {
        controls.nth(Control::LostSamples, event() as usize).add(1);
    }
    kept
}

#[inline(always)]
fn arrive(controls: Controls, task: Task) -> Option<()> {
    let id = task.id(controls);
    let wait = *found(WAITS.get_ptr_mut(&id))?;
    let _ = WAITS.remove(&id);
    let now = now_ns();
    let waited = wait.between(controls.get(Control::IntervalStartNs), now);
    if let Some(tally) = found(TALLIES.get_ptr_mut(&wait.key)) {
        Shared::new(&mut tally.weight).add(waited.weight);
        Shared::new(&mut tally.ready_ns).add(waited.ready_ns);
        return Some(());
    }
    let header = Header {
        kind: Kind::WEIGHT,
        pid: 0,
        time_ns: now,
        value: wait.key,
    };
    if !ring::send(
        &Weight {
            header,
            tally: waited,
        },
        Wake::Later,
    ) {
        controls.nth(Control::LostSamples, event() as usize).add(1);
    }
    Some(())
}
