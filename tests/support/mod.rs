//! What the tests share: running ebprof, and building and starting the programs that it profiles.

mod build;
mod cgroup;
mod json;
mod process;
mod run;
mod tools;

pub use build::{library, program, program_with, sources};
pub use cgroup::Cgroup;
pub use json::Json;
pub use process::{Process, wait_until};
pub use run::{Outcome, Recorded, Recording, ebprof, record};
pub use tools::{copy, go_cache, is_installed, output_of};

pub const NOBODY: u32 = 65534;

/// Ends a test that cannot run here, and says so. In CI, where all is installed, that is a failure.
#[macro_export]
macro_rules! require {
    ($condition:expr, $what:expr) => {
        if !$crate::support::available($condition, $what) {
            return;
        }
    };
    (root) => {
        $crate::require!(rustix::process::geteuid().is_root(), "root")
    };
}

/// Whether the tests have a QEMU guest to themselves.
pub fn is_guest() -> bool {
    std::env::var_os("EBPROF_GUEST").is_some()
}

/// A margin for error, or in a guest three times it. An emulated clock drops ticks, and an emulated
/// kernel takes so long to copy a page of the stack that samples find it missing.
pub fn margin(usual: f64) -> f64 {
    if is_guest() { 3.0 * usual } else { usual }
}

/// Whether sysfs has a PMU for the cores.
pub fn has_pmu() -> bool {
    let pmus = std::fs::read_dir("/sys/bus/event_source/devices").unwrap();
    let is_core = |pmu: &std::path::Path| pmu.ends_with("cpu") || pmu.join("cpus").exists();
    pmus.flatten().any(|pmu| is_core(&pmu.path()))
}

/// Whether the kernel attaches many probes to a process with one link.
pub fn has_multi_links() -> bool {
    procfs::KernelVersion::current().unwrap() >= procfs::KernelVersion::new(6, 10, 0)
}

pub fn available(present: bool, what: &str) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
        skipped(what);
    }
    present
}

/// Says that a test was skipped, past the harness, which hides the output of tests that pass.
pub fn skipped(needs: &str) {
    use std::io::Write as _;
    let thread = std::thread::current();
    let test = thread.name().unwrap_or_default();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs {needs}");
}
