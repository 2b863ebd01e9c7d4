//! Takes a stack: walks it, and adds it to its tally or sends it to user space.

mod copy;
mod window;

use core::ffi::c_void;
use core::mem::offset_of;

use aya_ebpf::bindings::{BPF_NOEXIST, task_struct};
use aya_ebpf::helpers::generated::{bpf_get_stack, bpf_get_task_stack};
use ebprof_ebpf::records::{self, End, Header, Kind, MAX_FRAMES, MAX_KERNEL_DEPTH, Source};
use ebprof_ebpf::state::{Control, Table, Tally};
use ebprof_ebpf::unwind::table::{Cells, Frame, Mapping, find_rule};
use ebprof_ebpf::unwind::{Architecture as _, MAX_DEPTH, Native, Rule};

use self::window::Window;
use crate::budget::Thread;
use crate::helpers::{Flow, Shared, cpu, now_ns, repeat};
use crate::maps::{CELLS, Controls, TABLES, TALLIES, WALKS, config, found, volatile};
use crate::ring::{self, Wake};
use crate::task::{Current, Task, current_kernel_id, new_layout, read_user_registers};

const CACHED_RULES: usize = 512;

/// What it takes to walk one frame.
const FRAME_COST_NS: u64 = 50;

/// The scratch space for one stack. It is in a map since the verifier then keeps no track of it.
#[repr(C)]
pub struct Walk {
    /// Set while a program that can be preempted uses it.
    busy: u64,
    /// From the interrupted instruction to the one that a precise event blames.
    pub skid: u64,
    /// How much of the middle of the stack is left out of its copy.
    uncopied_bytes: u64,
    table: Table,
    window: Window,
    pub copy: records::Copy,
    record: Record,
    cache: [Cached; CACHED_RULES],
}

#[repr(C)]
struct Record {
    stack: records::Stack,
    frames: [u64; MAX_FRAMES],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Cached {
    address: u64,
    version: u64,
    frame: Frame,
    rule: Rule,
}

struct KernelCells;

impl Cells for KernelCells {
    #[inline(always)]
    fn get(&self, index: u32) -> Option<u64> {
        CELLS.get(index).map(volatile)
    }
}

impl Walk {
    #[inline(always)]
    pub fn at(index: u32) -> Option<&'static mut Self> {
        found(WALKS.get_ptr_mut(index))
    }

    /// One of the scratch spaces that belong to no CPU, with its number. It must be released.
    #[inline(always)]
    pub fn claim() -> Option<(u32, &'static mut Self)> {
        let mut index = 0;
        repeat(config!(walks) - 2 * config!(cpus), try_claim, &mut index);
        Some((index, Self::at(index).filter(|_| index != 0)?))
    }

    #[inline(always)]
    pub fn release(&mut self) {
        Shared::new(&mut self.busy).replace(1, 0);
    }

    /// Sends the registers and the kernel frames of a thread that is not running. Gives its key.
    #[inline(always)]
    pub fn send_sleeper(
        &mut self,
        index: u32,
        controls: Controls,
        task: *mut task_struct,
        source: Source,
    ) -> Option<u64> {
        let thread: Task = Task(task as u64);
        // SAFETY: The buffer is larger than the size that is passed, and the iterator holds the task.
        let bytes = unsafe {
            bpf_get_task_stack(
                task,
                self.record.frames.as_mut_ptr().cast(),
                8 * MAX_KERNEL_DEPTH as u32,
                0,
            )
        };
        read_user_registers(task, &mut self.copy.cursor.registers);
        self.copy.cursor.start::<Native>();
        let stack = &mut self.record.stack;
        stack.header = Header {
            kind: Kind::STACK,
            pid: thread.leader().id(controls),
            time_ns: now_ns(),
            value: index.into(),
        };
        (stack.source, stack.depth_limit, stack.weight, stack.layout) =
            (source, MAX_DEPTH as u32, 0, 0);
        (stack.kernel_depth, stack.user_depth) = ((bytes.max(0) / 8) as u32, 0);
        (stack.tid, stack.thread_name, stack.process_name) =
            (thread.id(controls), thread.name(), thread.leader().name());
        stack.key = mix(mix(0, stack.tid.into()), stack.header.time_ns);
        stack.end = if thread.has_user_stack() {
            End::ASLEEP
        } else {
            End::WHOLE
        };
        self.send_copy(false)?;
        self.send(Wake::Later).then_some(self.record.stack.key)
    }

    /// Starts a stack of the current thread in scratch space number `index`.
    #[inline(always)]
    pub fn begin(
        &mut self,
        index: u32,
        controls: Controls,
        current: &mut Current,
        source: Source,
        depth_limit: u32,
    ) {
        let task = Task::trusted();
        let stack = &mut self.record.stack;
        stack.header = Header {
            kind: Kind::STACK,
            pid: current.process.pid,
            time_ns: 0,
            value: index.into(),
        };
        (stack.source, stack.depth_limit) = (source, depth_limit);
        (stack.kernel_depth, stack.user_depth) = (0, 0);
        stack.thread_name = task.name();
        let thread = u64::from(current_kernel_id()) << 32 | u64::from(source.0);
        stack.key = mix(
            mix(
                mix(mix(0, controls.get(Control::TallyEpoch)), thread),
                stack.thread_name[0],
            ),
            stack.thread_name[1],
        );
        self.skid = 0;

        if !task.has_user_stack() {
            stack.end = End::WHOLE;
            return;
        }
        // `mprotect` can make memory executable without a store into the tree of mappings.
        let pages = task.executable_pages();
        if pages != current.process.executable_pages {
            current.process.layout = new_layout(controls);
            current.process.executable_pages = pages;
        }
        stack.layout = volatile(&current.process.layout);
        read_user_registers(task.0 as *mut _, &mut self.copy.cursor.registers);
        self.copy.cursor.start::<Native>();
        stack.end = End::DEEP;
        if Native::is_32_bit(&self.copy.cursor.registers) {
            stack.depth_limit = 1;
        }
        if source.called().is_none() && task.is_in_probe() {
            stack.end = End::IN_PROBE;
        } else if self.copy.cursor.address() == 0 {
            // A worker that the kernel runs for the process.
            stack.end = End::WHOLE;
        }
    }

    /// Adds the kernel's frames. The kernel's walk of the user stack is never asked for, since it
    /// can panic some kernels.
    #[inline(always)]
    pub fn add_kernel_frames(&mut self, context: *mut c_void) {
        // SAFETY: The buffer is larger than the size that is passed.
        let bytes = unsafe {
            bpf_get_stack(
                context,
                self.record.frames.as_mut_ptr().cast(),
                8 * MAX_KERNEL_DEPTH as u32,
                0,
            )
        };
        self.record.stack.kernel_depth = (bytes.max(0) / 8) as u32;
        repeat(
            self.record.stack.kernel_depth,
            hash_kernel_frame,
            &mut &mut *self,
        );
    }

    /// Adds the innermost of the kernel's frames alone.
    #[inline(always)]
    pub fn add_kernel_frame(&mut self, address: u64) {
        let Record { stack, frames } = &mut self.record;
        (frames[0], stack.kernel_depth, stack.key) = (address, 1, mix(stack.key, address));
    }

    /// Gives up on the user stack.
    #[inline(always)]
    pub fn break_off(&mut self) {
        self.record.stack.end = End::BROKEN;
    }

    /// Walks the user stack and records the whole. Gives its key, unless it was lost.
    #[inline(always)]
    pub fn finish(&mut self, controls: Controls, weight: u64) -> Option<u64> {
        if self.record.stack.end == End::DEEP {
            let epoch = controls.get(Control::CellsEpoch);
            self.table = found(TABLES.get_ptr_mut(&self.record.stack.layout))
                .map_or_else(Table::default, |table| *table);
            self.window.forget();
            repeat(MAX_DEPTH as u32, step, &mut &mut *self);
            if controls.get(Control::CellsEpoch) != epoch {
                (self.record.stack.end, self.record.stack.user_depth) = (End::BROKEN, 0);
                self.record.stack.key = mix(self.record.stack.key, now_ns());
            }
        }
        let stack = &mut self.record.stack;
        let is_pending = stack.end == End::PENDING;
        // The last frame that is wanted needs no rule, so its address alone says what it is.
        // And when user space falls behind, a stack that is cut beats a sample that is lost.
        let needs_copy =
            is_pending && stack.user_depth + 1 < stack.depth_limit && !ring::is_filled(5);
        stack.key = mix(stack.key, bytemuck::cast::<_, u32>(stack.end).into());
        if is_pending {
            stack.key = mix(
                mix(stack.key, stack.layout),
                if needs_copy {
                    now_ns()
                } else {
                    self.copy.cursor.address()
                },
            );
        }
        let key = stack.key;
        if let Some(tally) = found(TALLIES.get_ptr_mut(&key)) {
            Shared::new(&mut tally.count).add(1);
            Shared::new(&mut tally.weight).add(weight);
            return Some(key);
        }

        let task = Task::current();
        (stack.weight, stack.header.time_ns) = (weight, now_ns());
        (stack.tid, stack.process_name) = (task.id(controls), task.leader().name());
        // The last eighth of the ring is kept for news of forks and exits.
        if ring::is_filled(7) {
            return None;
        }
        if is_pending {
            self.send_copy(needs_copy)?;
        }
        if !self.send(if is_pending || ring::is_filled(1) {
            Wake::Now
        } else {
            Wake::Later
        }) {
            return None;
        }
        if !needs_copy {
            // With no room for a tally, the next of its kind is sent up as this one was.
            let _ = TALLIES.insert(&key, &Tally::default(), BPF_NOEXIST.into());
        }
        Some(key)
    }

    /// Charges a thread and a total for the user frames of the last walk, and gives the amount.
    #[inline(always)]
    pub fn charge(&self, thread: Option<&mut Thread>, total: Shared) -> u64 {
        let cost_ns = FRAME_COST_NS * u64::from(self.record.stack.user_depth);
        total.add(cost_ns);
        if let Some(thread) = thread {
            thread.owe(cost_ns);
        }
        cost_ns
    }

    #[inline(always)]
    fn send(&self, wake: Wake) -> bool {
        let stack = &self.record.stack;
        let frames = (volatile(&stack.kernel_depth) as usize
            + volatile(&stack.user_depth) as usize)
            .min(MAX_FRAMES);
        ring::send_part(&self.record, offset_of!(Record, frames) + 8 * frames, wake)
    }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ product >> 32)
        .wrapping_mul(0xd6e8_feb8_6659_fd93)
        .rotate_left(29)
}

/// Each CPU starts with a different one.
extern "C" fn try_claim(attempt: u64, claimed: &mut u32) -> Flow {
    let first = 2 * config!(cpus);
    let Some(turn) = cpu()
        .wrapping_add(attempt as u32)
        .checked_rem(config!(walks) - first)
    else {
        return Flow::Break;
    };
    if !Walk::at(first + turn).is_some_and(|walk| Shared::new(&mut walk.busy).replace(0, 1)) {
        return Flow::Continue;
    }
    *claimed = first + turn;
    Flow::Break
}

extern "C" fn hash_kernel_frame(index: u64, walk: &mut &mut Walk) -> Flow {
    let Record { stack, frames } = &mut walk.record;
    stack.key = mix(stack.key, frames[index as usize % (MAX_KERNEL_DEPTH + 1)]);
    Flow::Continue
}

/// Adds one frame.
extern "C" fn step(_: u64, walk: &mut &mut Walk) -> Flow {
    let Some(end) = add_frame(walk) else {
        return Flow::Continue;
    };
    walk.record.stack.end = end;
    Flow::Break
}

#[inline(always)]
fn add_frame(walk: &mut Walk) -> Option<End> {
    let Walk {
        copy: records::Copy { cursor, .. },
        record: Record { stack, frames },
        table,
        cache,
        window,
        skid,
        ..
    } = walk;
    if table.version == 0 {
        return Some(End::PENDING);
    }
    let address = cursor.address();
    let cached = &mut cache[(address ^ address >> 9) as usize % CACHED_RULES];
    if cached.address != address || cached.version != table.version {
        cached.version = 0;
        let Some(mapping) = Mapping::find(&KernelCells, table.mappings, address) else {
            // Code that is running is mapped, so then it is the table that is wrong.
            return Some(if cursor.is_innermost() {
                End::PENDING
            } else {
                End::BROKEN
            });
        };
        cached.frame = mapping.frame(address);
        match find_rule::<Native>(&KernelCells, mapping.directory, cached.frame.offset()) {
            Some(rule) => {
                (cached.rule, cached.address, cached.version) = (rule, address, table.version)
            }
            None if stack.user_depth + 1 < stack.depth_limit => return Some(End::PENDING),
            None => cached.rule = Rule::UNKNOWN,
        }
    }
    let frame = cursor
        .shown(cached.frame, &cached.rule)
        .0
        .wrapping_add(core::mem::take(skid));
    let depth = volatile(&stack.user_depth);
    let Some(slot) = frames.get_mut(depth as usize + volatile(&stack.kernel_depth) as usize) else {
        return Some(End::DEEP);
    };
    (*slot, stack.key, stack.user_depth) = (frame, mix(stack.key, frame), depth + 1);
    cursor.leave::<Native>(&cached.rule, window, stack.user_depth >= stack.depth_limit)
}
