//! Why a recording cannot start or go on.

use std::io;

use ebprof_ebpf::probe::MAX_FUNCTIONS;
use ebprof_ebpf::state::MAX_EVENTS;

use crate::binary::functions::Miss;
use crate::kernel::{self, SamplerError};
use crate::target::ProcessError;

/// Why a recording cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel refused something.
    #[error(transparent)]
    Kernel(#[from] kernel::Error),
    /// An event cannot be sampled.
    #[error(transparent)]
    Sampler(#[from] SamplerError),
    /// A process cannot be attached to.
    #[error(transparent)]
    Process(#[from] ProcessError),
    /// A pattern matches nothing.
    #[error(transparent)]
    Miss(#[from] Miss),
    /// A pattern matches only what cannot be probed.
    #[error("{0}")]
    Unprobeable(String),
    /// There are more events than the programs have room for.
    #[error("at most {MAX_EVENTS} events can be recorded in one run")]
    TooManyEvents,
    /// The patterns match too much.
    #[error("the patterns match more than the {} functions that one run can probe; narrow them", MAX_FUNCTIONS - 1)]
    TooManyFunctions,
    /// The command did not start.
    #[error("cannot run {program}: {cause}")]
    Launch {
        /// Its first word.
        program: String,
        /// What exec said.
        cause: io::Error,
    },
    /// The command could not be traced.
    #[error(
        "cannot hold the command until its probes are in: {0}; that needs ptrace, so do not run ebprof under a debugger or strace -f"
    )]
    Hold(io::Error),
    /// A signal came while the probes were going in.
    #[error("interrupted before recording began, so there is nothing to report")]
    Interrupted,
}
