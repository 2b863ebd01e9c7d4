//! The result of a run as plain data.

mod builder;
mod calls;
mod compare;
mod filter;
mod lines;
mod links;
mod lookup;
mod merge;
mod noise;
mod paths;
mod pattern;
mod stacks;
mod summary;
mod text;
mod tree;

pub use builder::{Builder, Overflow};
pub use calls::{CallStack, Calls, Latency};
pub use compare::{Difference, Metric, Side, compare};
pub use filter::Filter;
pub use lines::{LineWeight, Place};
pub use links::{Link, Links};
pub use merge::Merger;
pub use noise::{Change, Estimate};
pub use paths::{Layout, Measure, Paths, Step};
pub use pattern::{
    Fit, Pattern, PatternError, glob_matches, module_matches, qualified_name, without_arguments,
    without_place,
};
pub use stacks::{StackInterner, Stacks};
pub use summary::{Amount, EventSummary, Summary};
pub use text::{acts_on_terminal, file_name, gap_name, hex, printable};
pub use tree::{Node, Pruning};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The position in its table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A position in [`Profile::events`].
    EventId,
    /// A position in [`Profile::modules`].
    ModuleId,
    /// A position in [`Profile::functions`].
    FunctionId,
    /// A position in [`Profile::locations`].
    LocationId,
    /// A position in [`Profile::stacks`].
    StackId,
    /// A position in [`Profile::threads`].
    ThreadId,
}

/// How the warning of a profile with no samples begins.
pub const NO_SAMPLES: &str = "no samples";

/// Everything that one run recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was recorded, as in `detect (pid 1234)`.
    pub title: String,
    /// When recording began, since the Unix epoch.
    pub start_ns: u64,
    /// The wall time recorded.
    pub duration_ns: u64,
    /// The CPU time that the target used meanwhile, by the scheduler's account. Unknown for
    /// foreign profiles, and where only regions of the run were recorded.
    pub cpu_time_ns: Option<u64>,
    /// What was sampled. Empty if only calls were counted.
    pub events: Vec<Event>,
    /// The files that code ran from.
    pub modules: Vec<Module>,
    /// One entry for each function, however often it was inlined or cloned.
    pub functions: Vec<Function>,
    /// The instructions that stacks pass through.
    pub locations: Vec<Location>,
    /// The distinct stacks.
    pub stacks: Stacks,
    /// The threads that were seen.
    pub threads: Vec<Thread>,
    /// The samples, added up.
    pub samples: Vec<Sample>,
    /// One entry for each function that was counted or timed.
    pub calls: Vec<Calls>,
    /// What recording cost the target.
    pub overhead: Option<Overhead>,
    /// What the reader must know to trust the numbers, a sentence each.
    pub warnings: Vec<String>,
}

/// Something that was sampled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// As the user wrote it.
    pub requested: String,
    /// What was sampled, which is `cpu-clock` for `cycles` on a machine with no PMU.
    pub name: String,
    /// What a sample's weight counts.
    pub unit: Unit,
    /// The attributes that reached the kernel, one line for each PMU.
    pub programmed: Vec<String>,
    /// Samples that were taken but could not be kept.
    pub lost: u64,
}

/// What the weight of an event's samples counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// Occurrences of the event.
    #[default]
    Count,
    /// CPU cycles. A share of them is that share of [`Profile::cpu_time_ns`].
    Cycles,
    /// Nanoseconds on a CPU. A share of them is that share of [`Profile::cpu_time_ns`].
    CpuNanoseconds,
    /// Nanoseconds off the CPU.
    WaitNanoseconds,
    /// Nanoseconds on a CPU in user mode alone, or in kernel mode alone.
    ModeNanoseconds,
}

/// A file that code ran from, or what stands in for one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    /// The path as the target saw it, or a name in brackets such as `[kernel]` or `[vdso]`.
    pub path: String,
    /// The GNU build id, or nothing.
    pub build_id: Vec<u8>,
    /// What it is.
    pub kind: ModuleKind,
    /// The user who chose the source paths in it. Only what that user may read is shown as its
    /// source, and with no such user only what everyone may.
    pub owner: Option<u32>,
    /// The link-time address at which an executable starts.
    pub entry: Option<u64>,
}

/// What a [`Module`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// The main program of a process.
    Executable,
    /// A shared library, or the vDSO.
    #[default]
    Library,
    /// The kernel, or one of its modules.
    Kernel,
    /// Code of one process that has no file, as a JIT compiler makes.
    Anonymous,
    /// No code: it holds the rows that ebprof adds, such as `[probe overhead]`.
    Marker,
}

/// A function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Demangled. No two functions of a module have the same.
    pub name: String,
    /// As in the symbol table, where that differs.
    pub mangled: Option<String>,
    /// Its module, unless a foreign profile leaves that out.
    pub module: Option<ModuleId>,
    /// The link-time address of its entry, unless it was only seen inlined.
    pub address: Option<u64>,
    /// Its source file.
    pub file: Option<String>,
}

/// An instruction. For a caller it is the last byte of the call, not the return address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// Its module, unless a foreign profile leaves that out.
    pub module: Option<ModuleId>,
    /// The link-time address; in the kernel and in anonymous code, the run-time address.
    pub address: u64,
    /// Its offset in the module's file.
    pub file_offset: u64,
    /// The inlined functions, innermost first, then the one that holds the code. Empty until named.
    pub frames: Vec<Frame>,
}

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// The line in [`Function::file`], or 0.
    pub line: u32,
}

/// A thread under one name: a thread that is renamed, or whose process execs, appears again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The process id.
    pub pid: u32,
    /// The thread id.
    pub tid: u32,
    /// The name of the process.
    pub process: String,
    /// The name of the thread.
    pub name: String,
    /// The container that it ran in.
    pub container: Option<String>,
}

/// The samples of one event on one stack of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The event.
    pub event: EventId,
    /// The thread.
    pub thread: ThreadId,
    /// The stack.
    pub stack: StackId,
    /// Whether the stack reaches the thread's outermost frame.
    pub whole: bool,
    /// How many samples.
    pub count: u64,
    /// The sum of their periods, in the event's [`Unit`].
    pub weight: u64,
}

/// What recording cost the thread that paid most, as a share of wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overhead {
    /// Hits times their cost.
    pub estimated_percent: f64,
    /// The most that was allowed, if there was a budget.
    pub budget_percent: Option<f64>,
}
