//! Safe handles to the BPF programs, their maps and their links.

mod btf;
mod calibrate;
mod error;
mod hazards;
mod keeper;
pub mod machine;
mod maps;
mod object;
mod priority;
mod programs;
mod sampler;
mod sideband;
pub mod sys;
mod uprobes;

pub use calibrate::{interrupt_cost_ns, probe_costs_ns};
pub use error::Error;
pub use hazards::{has_shadow_stacks, stack_reading_hazard};
pub use keeper::{KEEPER_ARGUMENT, Keeper, keep_probes};
pub use machine::Obstacle;
pub use maps::{Controls, Map, Maps, Sizes};
pub use priority::{Priority, displaced_ns};
pub use programs::Programs;
use rustix::process::{Resource, Rlimit};
pub use sampler::{Coverage, SamplerError, Samplers, has_pmu, lacks_event, online_cpus};
pub use sideband::{Change, Notice, Sideband};
pub use uprobes::has_multi_links;

/// Lets this process open as many files as it may, and gives the limit that it had.
pub fn raise_file_limit() -> Rlimit {
    let old = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: old.maximum,
            ..old
        },
    );
    old
}

/// The time by the clock of the programs and of perf's records.
pub fn now_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
