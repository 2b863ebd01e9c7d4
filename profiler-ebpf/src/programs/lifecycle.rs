//! Follows processes through fork, exec, changes to their code and exit.

use aya_ebpf::helpers::generated::bpf_send_signal_thread;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use ebprof_ebpf::records::{Header, Kind, Mapping};
use ebprof_ebpf::state::{Control, Process};

use crate::budget::Thread;
use crate::helpers::{Shared, field, now_ns};
use crate::maps::{Controls, PROCESSES, config};
use crate::ring::{Wake, is_filled, notify, send};
use crate::task::{Current, Task, new_layout};

const VM_EXEC: u64 = 4;
const SIGNAL_GROUP_EXIT: u32 = 4;
const SIGSTOP: u32 = 19;
const SIGWINCH: u32 = 28;

#[raw_tracepoint]
fn sched_process_fork(context: RawTracePointContext) -> u32 {
    fork(&context);
    0
}

#[inline(always)]
fn fork(context: &RawTracePointContext) -> Option<()> {
    let (controls, child) = (Controls::new()?, Task(context.arg(1)));
    if child.leader() != child {
        return None;
    }
    let pid = child.id(controls);
    // The pid may be that of a process that was recorded until it exited.
    if PROCESSES.get_ptr(&pid).is_some() {
        let _ = PROCESSES.remove(&pid);
    }
    let parent = Current::followed(controls).or_else(|| Current::joining(controls))?;
    if parent.process.flags & Process::WITH_CHILDREN != 0 {
        let process = Process {
            pid,
            exited_cpu_ns: 0,
            ..*parent.process
        };
        if let Err(error) = PROCESSES.insert(&pid, &process, 0) {
            controls.word(Control::LostProcesses).add(1);
            warn!(context, "no room for process {}: error {}", pid, error);
        }
    }
    // A child that is not followed still has its parent's breakpoints, which must come out.
    let wake = if config!(probing) != 0 {
        Wake::Now
    } else {
        Wake::Later
    };
    notify(Kind::FORK, parent.process.pid, pid.into(), wake);
    Some(())
}

#[raw_tracepoint]
fn sched_process_exec(_: RawTracePointContext) -> u32 {
    if let Some(controls) = Controls::new()
        && let Some(Current { process }) =
            Current::followed(controls).or_else(|| Current::joining(controls))
    {
        process.layout = new_layout(controls);
        process.flags |= Process::RECORDED;
        notify(Kind::EXEC, process.pid, 0, Wake::Now);
    }
    0
}

/// Runs for each store into a maple tree, which is where the kernel keeps mappings. It is the one
/// cheap tracepoint that sees `mmap`, `mremap` and a fixed mapping over an old one alike.
#[raw_tracepoint]
fn ma_write(context: RawTracePointContext) -> u32 {
    mapping_stored(context.arg(3));
    0
}

#[inline(always)]
fn mapping_stored(area: u64) -> Option<()> {
    if area == 0 {
        return None;
    }
    let controls = Controls::new()?;
    let Current { process } = Current::followed(controls)?;
    let task = Task::current();
    // Other trees hold other things, and a fork fills its child's tree.
    if field::<u64>(area, config!(offsets.vma_mm)) != task.memory()
        || field::<u64>(area, config!(offsets.vma_flags)) & VM_EXEC == 0
    {
        return None;
    }
    process.layout = new_layout(controls);
    if task.is_in_exec() {
        return None;
    }
    let file: u64 = field(area, config!(offsets.vma_file));
    let is_held = file != 0 && process.flags & Process::HELD != 0;
    let record = Mapping {
        header: Header {
            kind: Kind::MAPPING,
            pid: process.pid,
            time_ns: now_ns(),
            value: if is_held { task.id(controls).into() } else { 0 },
        },
        start: field(area, config!(offsets.vma_start)),
        end: field(area, config!(offsets.vma_end)),
        first_page: field(area, config!(offsets.vma_page_offset)),
        inode: field(
            field(file, config!(offsets.file_inode)),
            config!(offsets.inode_number),
        ),
    };
    if send(
        &record,
        if file != 0 || is_filled(1) {
            Wake::Now
        } else {
            Wake::Later
        },
    ) && is_held
    {
        // Any signal stops a traced thread, and ebprof swallows this one. Should ebprof die first,
        // SIGWINCH does no harm.
        let blocked: u64 = field(task.0, config!(offsets.task_blocked));
        // SAFETY: The helper takes only a number.
        unsafe {
            bpf_send_signal_thread(if blocked >> (SIGWINCH - 1) & 1 == 0 {
                SIGWINCH
            } else {
                SIGSTOP
            })
        };
    }
    Some(())
}

#[raw_tracepoint]
fn sched_process_exit(_: RawTracePointContext) -> u32 {
    exit();
    0
}

/// The process stays in the map, where its other threads may yet add their time, until user space
/// or the next fork with its pid takes it out.
#[inline(always)]
fn exit() -> Option<()> {
    let controls = Controls::new()?;
    Thread::retire(controls);
    let Current { process } = Current::followed(controls)?;
    let pid = process.pid;
    let task = Task::current();
    let shared: u64 = field(task.0, config!(offsets.task_signal));
    let exited = Shared::new(&mut process.exited_cpu_ns);
    // The first exit also brings in the threads that were gone before recording began.
    exited.replace(0, field(shared, config!(offsets.signal_runtime)));
    exited.add(field(task.0, config!(offsets.task_runtime)));
    if field::<u32>(shared, config!(offsets.signal_live)) == 0 {
        process.flags |= Process::EXITED;
        notify(Kind::EXIT, pid, 0, Wake::Now);
    } else if config!(probing) != 0
        && field::<u32>(shared, config!(offsets.signal_flags)) & SIGNAL_GROUP_EXIT == 0
        && (task.leader() == task || controls.get(Control::WatchThreads) != 0)
    {
        notify(Kind::THREAD_EXIT, pid, task.id(controls).into(), Wake::Now);
    }
    Some(())
}
