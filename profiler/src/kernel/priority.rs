//! How ebprof stands against the processes that it shares the CPUs with. Without
//! `CAP_SYS_NICE` it stays where it is.

use std::sync::LazyLock;

use procfs::{Current as _, LoadAverage};
use rustix::process::{getpriority_process, setpriority_process};

/// Each step of niceness changes a thread's weight by this factor.
const STEP: f64 = 1.25;
/// Nine times the weight.
const STEPS_AHEAD: i32 = 10;

/// The niceness that ebprof was started with.
#[derive(Clone, Copy)]
pub struct Priority(i32);

impl Priority {
    /// That of the calling thread.
    pub fn current() -> Self {
        Self(getpriority_process(None).unwrap_or(0))
    }

    /// Weighs about as much as all that wait for one CPU, so that a crowd does not hold up the start
    /// or the report. On a machine with a CPU to spare, that is no change.
    pub fn keep_pace(self) {
        self.raise(crowd_steps());
    }

    /// Goes ahead of the target, for work that is short, and that the target pays for if it waits.
    pub fn go_ahead(self) {
        self.raise(STEPS_AHEAD + crowd_steps());
    }

    /// Goes back to it, for a child to inherit.
    pub fn restore(self) {
        self.raise(0);
    }

    fn raise(self, steps: i32) {
        let _ = setpriority_process(None, self.0 - steps);
    }
}

/// What others lose, on each CPU, while one of ebprof's threads runs for this long.
pub fn displaced_ns(running_ns: u64) -> u64 {
    let (others, cpus) = crowd();
    if others >= cpus {
        running_ns / u64::from(cpus)
    } else {
        0
    }
}

fn crowd_steps() -> i32 {
    let (others, cpus) = crowd();
    (f64::from(others) / f64::from(cpus)).max(1.0).log(STEP) as i32
}

/// How many other threads want a CPU now, and how many CPUs there are.
fn crowd() -> (u32, u32) {
    static CPUS: LazyLock<usize> =
        LazyLock::new(|| super::online_cpus().map_or(1, |cpus| cpus.len()));
    let others = LoadAverage::current().map_or(0, |load| load.cur.saturating_sub(1));
    (others, *CPUS as u32)
}
