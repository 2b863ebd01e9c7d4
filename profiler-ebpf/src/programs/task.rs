//! Reads the kernel's `task_struct`, and tells whether a task is one of ours.

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated as kernel;
use bytemuck::Pod;
use ebprof_ebpf::config::Scope;
use ebprof_ebpf::state::{Control, Process};
use ebprof_ebpf::unwind::{Architecture as _, Native, Registers};

use crate::helpers::field;
use crate::maps::{CGROUP, Controls, PROCESSES, config, entry, found};

const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x0020_0000;
/// `sizeof(struct upid)`: a number, and a pointer to its namespace.
const UPID_BYTES: u32 = 16;

/// A pointer to a `task_struct`. One that the verifier trusts is read with no call of a helper.
#[derive(Clone, Copy, PartialEq)]
pub struct Task<const IS_TRUSTED: bool = false>(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: The helper has no arguments.
        Self(unsafe { kernel::bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(field(self.0, config!(offsets.task_group_leader)))
    }

    /// The depth of its pid namespace.
    #[inline(always)]
    pub fn namespace_level(self) -> u32 {
        field(self.ids(), config!(offsets.pid_level))
    }

    /// Its id and its namespace at one depth.
    #[inline(always)]
    pub fn id_at(self, level: u32) -> (u32, u64) {
        let [id, namespace]: [u64; 2] = field(
            self.ids(),
            config!(offsets.pid_numbers).wrapping_add(level.wrapping_mul(UPID_BYTES)),
        );
        (id as u32, namespace)
    }

    /// The thread id as ebprof sees it, or 0 if it is outside ebprof's pid namespace.
    #[inline(always)]
    pub fn id(self, controls: Controls) -> u32 {
        let level = controls.get(Control::NamespaceLevel) as u32;
        if level == 0 {
            return field(self.0, config!(offsets.task_pid));
        }
        let (id, namespace) = self.id_at(level);
        if namespace == controls.get(Control::Namespace) && level <= self.namespace_level() {
            id
        } else {
            0
        }
    }

    #[inline(always)]
    fn ids(self) -> u64 {
        field(self.0, config!(offsets.task_thread_pid))
    }
}

impl Task<true> {
    #[inline(always)]
    pub fn trusted() -> Self {
        Self(current_task() as u64)
    }
}

impl<const IS_TRUSTED: bool> Task<IS_TRUSTED> {
    /// A field of the task, or of what one of its fields points to.
    #[inline(always)]
    fn field<T: Pod>(structure: u64, offset: u32) -> T {
        if !IS_TRUSTED {
            return field(structure, offset);
        }
        // SAFETY: The offset is a constant to the verifier, which checks it against the kernel's BTF.
        unsafe { (structure.wrapping_add(offset.into()) as *const T).read_volatile() }
    }

    /// How many pages of its process are executable.
    #[inline(always)]
    pub fn executable_pages(self) -> u64 {
        match self.memory() {
            0 => 0,
            memory => Self::field(memory, config!(offsets.mm_exec_vm)),
        }
    }

    #[inline(always)]
    pub fn name(self) -> [u64; 2] {
        Self::field(self.0, config!(offsets.task_comm))
    }

    /// Its `mm_struct`, or 0.
    #[inline(always)]
    pub fn memory(self) -> u64 {
        Self::field(self.0, config!(offsets.task_mm))
    }

    /// Whether it is in `execve`, where its registers and its memory belong to different programs.
    #[inline(always)]
    pub fn is_in_exec(self) -> bool {
        let bit = config!(offsets.task_in_execve_bit);
        Self::field::<u8>(self.0, bit / 8) >> (bit % 8) & 1 != 0
    }

    #[inline(always)]
    pub fn has_user_stack(self) -> bool {
        let flags: u32 = Self::field(self.0, config!(offsets.task_flags));
        flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD) == 0 && !self.is_in_exec()
    }

    /// Whether it is stepping over a uprobe.
    #[inline(always)]
    pub fn is_in_probe(self) -> bool {
        if config!(offsets.task_utask) == 0 {
            return false;
        }
        let probes: u64 = Self::field(self.0, config!(offsets.task_utask));
        probes != 0 && field::<u64>(probes, config!(offsets.utask_active_uprobe)) != 0
    }
}

/// The current task, as a pointer that the verifier trusts.
#[inline(always)]
pub fn current_task() -> *mut task_struct {
    // SAFETY: The helper has no arguments.
    unsafe { kernel::bpf_get_current_task_btf() }
}

/// The registers with which a task last entered the kernel.
#[inline(always)]
pub fn read_user_registers(task: *mut task_struct, registers: &mut Registers) {
    // SAFETY: The verifier checks the task, and `registers` is at least as large as the read.
    unsafe {
        let saved = kernel::bpf_task_pt_regs(task);
        kernel::bpf_probe_read_kernel(
            registers.as_mut_ptr().cast(),
            8 * Native::REGISTER_COUNT as u32,
            saved as *const _,
        );
    }
}

/// One of those registers of the current task.
#[inline(always)]
pub fn user_register(register: u8) -> u64 {
    saved_word(Native::in_pt_regs(register))
}

/// The flags among those registers.
#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
pub fn user_flags() -> u64 {
    const EFLAGS: usize = 18;
    saved_word(EFLAGS)
}

#[inline(always)]
fn saved_word(position: usize) -> u64 {
    // SAFETY: The verifier checks the task.
    let saved = unsafe { kernel::bpf_task_pt_regs(current_task()) };
    field(saved as u64, 8 * position as u32)
}

/// The process of the current task, where it is followed. It is one word, since LLVM leaves the
/// second word of a `None` undefined, and the verifier then refuses to see it spilled.
pub struct Current {
    pub process: &'static mut Process,
}

impl Current {
    /// The current process, if it is in the map.
    #[inline(always)]
    pub fn followed(controls: Controls) -> Option<Self> {
        let pid = current_pid(controls);
        Some(Self {
            process: found(PROCESSES.get_ptr_mut(&pid))?,
        })
    }

    /// The current process, if it is recorded.
    #[inline(always)]
    pub fn recorded(controls: Controls) -> Option<Self> {
        if config!(scope) != Scope::LISTED {
            return Self::joining(controls);
        }
        Self::followed(controls).filter(|current| current.process.flags & Process::RECORDED != 0)
    }

    /// The current process, if it is in the cgroup or on the machine that is recorded. It is added
    /// to the map if it is new.
    #[inline(always)]
    pub fn joining(controls: Controls) -> Option<Self> {
        let (scope, pid) = (config!(scope), current_pid(controls));
        let is_in_scope = scope == Scope::ALL
            || scope == Scope::CGROUP && CGROUP.current_task_under_cgroup(0) == Ok(true);
        if pid == 0 || !is_in_scope {
            return None;
        }
        let new = || Process {
            pid,
            layout: new_layout(controls),
            flags: Process::RECORDED | Process::WITH_CHILDREN,
            paused: config!(starts_on_call),
            ..Process::default()
        };
        let Some(process) = entry(&PROCESSES, &pid, new) else {
            controls.word(Control::LostProcesses).add(1);
            return None;
        };
        Some(Self { process })
    }
}

/// A name for a set of mappings that no table describes yet.
#[inline(always)]
pub fn new_layout(controls: Controls) -> u64 {
    controls.word(Control::LastLayout).add(1) + 1
}

/// The kernel's own id of the current thread.
#[inline(always)]
pub fn current_kernel_id() -> u32 {
    aya_ebpf::helpers::bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
fn current_pid(controls: Controls) -> u32 {
    if controls.get(Control::NamespaceLevel) == 0 {
        (aya_ebpf::helpers::bpf_get_current_pid_tgid() >> 32) as u32
    } else {
        Task::current().leader().id(controls)
    }
}
