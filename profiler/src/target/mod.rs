//! What is profiled, as the machine shows it: processes, cgroups, users, and the files that code
//! and its names come from.

mod cgroup;
mod debug_files;
mod debuginfod;
mod mapping;
mod process;
mod root;
mod user;

pub use cgroup::{
    CgroupError, cgroup_cpu_time_ns, cgroup_members, container_of, find_cgroup, find_container,
};
pub use debug_files::{DebugFile, DebugFiles, Wanted};
pub use mapping::{MappedCode, vdso};
pub use process::{Pid, ProcessError};
pub use root::{MAX_FILE_BYTES, ModuleSource, Root};
pub use user::{User, as_calling_user};
