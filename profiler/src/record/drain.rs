//! Reads the programs' records.

use bytemuck::{Pod, pod_read_unaligned};
use ebprof_ebpf::records::{self, End, Header, Kind, Stack, Weight};
use ebprof_ebpf::unwind::table::Frame;

use super::copy::StackCopy;
use super::{Recorder, State, Target};
use crate::kernel::now_ns;
use crate::target::Pid;

impl Recorder {
    /// Reads the records that are there, but not those that keep coming meanwhile.
    pub(super) fn drain(&mut self) {
        let began_ns = now_ns();
        while let Some(record) = self.ring.next() {
            let header: Header = prefix(&record);
            self.state.take(header, &record);
            if header.time_ns > began_ns {
                self.state.has_more = true;
                break;
            }
        }
        self.state
            .processes
            .catch_up(&self.state.programs.maps, began_ns);
    }
}

impl State {
    fn take(&mut self, header: Header, record: &[u8]) {
        let (pid, maps) = (Pid(header.pid), &self.programs.maps);
        match header.kind {
            Kind::COPY => {
                self.copies.insert(
                    header.value,
                    StackCopy::new(prefix::<records::Copy>(record).cursor),
                );
            }
            Kind::PIECE => {
                self.copies
                    .entry(header.value)
                    .and_modify(|copy| copy.add(&prefix(record)));
            }
            Kind::STACK => self.take_stack(&prefix(record), &record[size_of::<Stack>()..]),
            Kind::WEIGHT => self
                .samples
                .add_to(header.value, prefix::<Weight>(record).tally),
            Kind::FORK => {
                self.processes.catch_up(maps, header.time_ns);
                self.take_fork(pid, Pid(header.value as u32));
            }
            Kind::EXEC => {
                self.processes.catch_up(maps, header.time_ns);
                self.processes.adopt(maps, pid);
                self.probes
                    .iter_mut()
                    .for_each(|probes| probes.note_exec(pid));
            }
            Kind::MAPPING => {
                self.processes.catch_up(maps, header.time_ns);
                self.processes.remap(maps, &prefix(record));
                match &mut self.launched {
                    Some(launched) if header.value != 0 => {
                        launched.signalled.extend([header.value as u32])
                    }
                    _ => self.has_more = true,
                }
            }
            Kind::THREAD_EXIT => {
                self.probes
                    .iter_mut()
                    .for_each(|probes| probes.note_thread_exit(pid, Pid(header.value as u32)));
                self.processes.changed.insert(pid);
            }
            Kind::EXIT => {
                self.processes.catch_up(maps, header.time_ns);
                self.processes.exit(pid, header.time_ns);
            }
            // The budget reads its flag for itself. The record only had to wake us.
            _ => {}
        }
    }

    fn take_fork(&mut self, parent: Pid, child: Pid) {
        let maps = &self.programs.maps;
        match self.plan.target {
            Target::Running {
                children: false, ..
            } => {
                self.unfollowed_forks += 1;
                self.probes
                    .iter_mut()
                    .for_each(|probes| probes.note_stray(parent));
            }
            Target::Command(_) if parent.0 == std::process::id() => {
                self.processes.fork(maps, None, child)
            }
            _ => self.processes.fork(maps, Some(parent), child),
        }
    }

    fn take_stack(&mut self, stack: &Stack, frames: &[u8]) {
        let mut frames: Vec<_> = (frames.as_chunks().0.iter())
            .map(|&word| Frame(u64::from_ne_bytes(word)))
            .collect();
        // All but the first of the kernel's frames are return addresses.
        frames
            .iter_mut()
            .take(stack.kernel_depth as usize)
            .skip(1)
            .for_each(|frame| frame.0 -= 1);
        let (mut end, mut is_tallied) = (stack.end, true);
        if let End::PENDING | End::ASLEEP = end {
            end = self
                .copies
                .remove(&stack.header.value)
                .map_or(End::BROKEN, |mut copy| {
                    is_tallied = copy.bytes() == 0;
                    if end == End::ASLEEP {
                        copy.read_from(Pid(stack.header.pid));
                    }
                    self.processes
                        .finish_walk(&self.programs.maps, stack, &mut copy, &mut frames)
                });
        }
        let is_wait = self.plan.off_cpu && stack.source.0 as usize == self.plan.events.len();
        self.samples.add(stack, &frames, end, is_tallied || is_wait);
    }
}

fn prefix<T: Pod>(record: &[u8]) -> T {
    pod_read_unaligned(&record[..size_of::<T>()])
}
