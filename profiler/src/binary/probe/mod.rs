//! Chooses where probes go: on cheap and safe instructions that provably run once for each call.

mod aarch64;
mod body;
mod callers;
mod copies;
mod count;
mod exits;
mod ifunc;
mod indirect;
mod instruction;
mod listing;
mod planner;
mod references;
mod timing;
mod x86_64;

use ebprof_ebpf::probe::Condition;
use planner::Planner;

use std::collections::BTreeSet;

use super::functions::{Catalog, Function};
use super::{ElfAddress, FileOffset};

/// What the caller knows of the target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether probes may go on `call` instructions. They must not where the target has a shadow
    /// stack or may turn one on, since older kernels emulate a call without it.
    pub probe_calls: bool,
}

/// A function to probe.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// It, from the same [`Catalog`].
    pub function: &'a Function,
    /// Whether its calls are to be timed as well as counted.
    pub timed: bool,
}

/// The probes of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// By offset. Other functions' plans may have sites at the same offsets.
    pub sites: Vec<Site>,
    /// Whether it is Go code, whose stack may move during a call.
    pub is_go: bool,
    /// The other names of the code that is probed, whose calls are in the count too.
    pub aliases: Vec<String>,
    /// Why calls may be missed, each to follow the function's name. Empty if the count is exact.
    pub inexact: Vec<String>,
    /// If it is to be timed, why some calls, or all, may get no latency.
    pub untimed: Option<String>,
    /// If it is to be timed, the symbols that it jumps to through the PLT. Their exits, in whatever
    /// module, end its calls too.
    pub tail_callees: BTreeSet<String>,
}

/// An instruction to probe. Its roles apply in the order of the fields, before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// Where it is in memory.
    pub address: ElfAddress,
    /// Where it is in the file.
    pub offset: FileOffset,
    /// What a hit costs.
    pub cost: Cost,
    /// The frame of the call. None if the site is in the caller, just before or after the call.
    /// Such a site only counts.
    pub frame: Option<Frame>,
    /// What a hit adds to the count: mostly 1 or 0, and below 0 where a jump back to the entry, or
    /// on to another copy of the function, is about to be counted as a call.
    pub weight: i8,
    /// Whether a call begins here.
    pub enters: Option<Enter>,
    /// Whether a call ends here, if one with this frame has begun.
    pub exits: bool,
    /// What the flags must be for it to end, on a branch of which only one way leads to a return.
    pub exit_condition: Option<Condition>,
}

/// How often a site that begins a call is hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enter {
    /// Once, so a call with the same frame that is still open has been abandoned.
    Once,
    /// On each round of a loop, so a call with the same frame that is still open keeps its start.
    /// The function calls nothing, so none can have been abandoned.
    Repeatedly,
}

/// What the kernel does with the instruction under a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// It emulates it, so a hit is one trap.
    Emulated,
    /// It runs a copy under single-stepping, which is a second and much dearer trap.
    Stepped,
}

/// How to find a call's frame from the registers at a site: `CFA = base + cfa_offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The register.
    pub base: Register,
    /// In bytes.
    pub cfa_offset: i32,
}

/// A register that a frame is found from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// `rsp` or `sp`.
    StackPointer,
    /// `rbp` or `x29`.
    FramePointer,
}

/// Why a function cannot be probed, to follow its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unprobeable {
    /// The file is 32-bit, or for another kind of CPU.
    #[error("only x86-64 and AArch64 code can be probed")]
    Architecture,
    /// Its symbol points at data.
    #[error("its symbol does not point at valid instructions")]
    NotCode,
    /// The kernel refuses or mishandles all that would do.
    #[error("it has no instruction that runs once for each call and is safe to probe")]
    NoSafeSite,
    /// It is an IFUNC whose implementations are not written in its resolver.
    #[error("its code is chosen at load time, and its resolver does not tell from what")]
    UnknownImplementation,
}

/// Plans the probes of many functions of one file at once, which takes one pass over its code.
pub fn plan(
    catalog: &Catalog<'_>,
    requests: &[Request<'_>],
    options: Options,
) -> Vec<Result<Plan, Unprobeable>> {
    let Some(planner) = Planner::new(catalog.layout(), requests, options) else {
        return vec![Err(Unprobeable::Architecture); requests.len()];
    };
    let mut plans = planner.plan_all(requests);
    for (plan, request) in plans.iter_mut().zip(requests) {
        if let Ok(plan) = plan
            && catalog.is_inlined(request.function)
        {
            plan.note(planner::INLINED);
        }
    }
    plans
}
