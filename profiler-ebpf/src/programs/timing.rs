//! Times calls by pairing an entry with an exit in the same frame. No return address is changed.

use ebprof_ebpf::probe::{Bucket, Cookie, Counter};
use ebprof_ebpf::unwind::{Architecture as _, Memory as _, Native};

use crate::helpers::{Shared, UserMemory, now_ns};
use crate::maps::{BUCKETS, CALLS, entry, found};
use crate::probe::counter;
use crate::task::{current_kernel_id, user_register};

/// `offsetof(runtime.g, stack.hi)`, which cgo relies on too.
const GO_STACK_TOP_OFFSET: u64 = 8;

/// Which call this is. It does not name the thread, since fibers and goroutines change theirs.
#[repr(C)]
pub struct CallKey {
    pid: u32,
    slot: u32,
    /// The CFA, or in Go, whose stacks move, its distance from the top.
    frame: u64,
    goroutine: u64,
}

/// A call that has not returned.
#[repr(C)]
pub struct Call {
    start_ns: u64,
    return_address: u64,
    thread: u64,
    /// What the thread had paid for probes before this call.
    paid_ns: u64,
}

/// The frame in which a probe was hit.
pub struct CallFrame {
    key: CallKey,
    return_address: u64,
}

impl CallFrame {
    #[inline(always)]
    pub fn cfa(cookie: Cookie) -> u64 {
        let rule = cookie.rule::<Native>();
        user_register(rule.base).wrapping_add(rule.offset as u64)
    }

    #[inline(always)]
    fn current(cookie: Cookie, pid: u32) -> Option<Self> {
        let cfa = Self::cfa(cookie);
        let place = cookie.rule::<Native>().return_address;
        let return_address = match place.register() {
            Some(register) => user_register(register),
            None => UserMemory.read(place.address(cfa, cfa)?)?,
        };
        let mut key = CallKey {
            pid,
            slot: cookie.slot(),
            frame: cfa,
            goroutine: 0,
        };
        if cookie.has(Cookie::GO) {
            key.goroutine = user_register(Native::GOROUTINE);
            key.frame = UserMemory
                .read(key.goroutine.wrapping_add(GO_STACK_TOP_OFFSET))?
                .wrapping_sub(cfa);
        }
        Some(Self {
            key,
            return_address: Native::unsign(return_address),
        })
    }
}

/// Starts the clock, in place of any call in this frame that never returned.
#[inline(always)]
pub fn enter(cookie: Cookie, pid: u32, paid_ns: u64) -> Option<()> {
    let CallFrame {
        key,
        return_address,
    } = CallFrame::current(cookie, pid)?;
    if cookie.has(Cookie::REPEATS) && CALLS.get_ptr(&key).is_some() {
        return None;
    }
    counter(cookie, Counter::Entered)?.add(1);
    let call = Call {
        start_ns: now_ns(),
        return_address,
        thread: current_kernel_id().into(),
        paid_ns,
    };
    CALLS.insert(&key, &call, 0).ok()
}

/// Stops the clock, and takes off what the thread has paid for probes meanwhile.
#[inline(always)]
pub fn leave(cookie: Cookie, pid: u32, now_ns: u64, paid_ns: u64) -> Option<()> {
    let frame = CallFrame::current(cookie, pid)?;
    let call = found(CALLS.get_ptr_mut(&frame.key))?;
    let is_same_call = call.return_address == frame.return_address
        && call.start_ns >= counter(cookie, Counter::TimedFromNs)?.get();
    let probes_ns = if call.thread == u64::from(current_kernel_id()) {
        paid_ns.saturating_sub(call.paid_ns)
    } else {
        0
    };
    let latency = now_ns
        .saturating_sub(call.start_ns)
        .saturating_sub(probes_ns);
    let _ = CALLS.remove(&frame.key);
    if !is_same_call {
        return None;
    }
    let new = || Bucket {
        min_ns: latency,
        max_ns: latency,
        ..Bucket::default()
    };
    let bucket = entry(&BUCKETS, &Bucket::key(cookie.slot(), latency), new)?;
    Shared::new(&mut bucket.count).add(1);
    Shared::new(&mut bucket.sum_ns).add(latency);
    Shared::new(&mut bucket.min_ns).improve(latency, |new, old| new < old);
    Shared::new(&mut bucket.max_ns).improve(latency, |new, old| new > old);
    Some(())
}
