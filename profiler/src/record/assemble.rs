//! Turns sums of raw frames into a profile, with all but the names in user space.

use std::collections::BTreeMap;

use ebprof_ebpf::records::End;
use ebprof_ebpf::unwind::MAX_DEPTH;
use ebprof_ebpf::unwind::table::Frame as RawFrame;
use hashbrown::{HashMap, HashSet};

use super::modules::{MARKERS, MAX_MODULES, Modules, is_kernel};
use super::samples::{Key, MAX_FRAMES, MAX_STACKS, MAX_THREADS, Marker, Sums};
use crate::binary::FileOffset;
use crate::binary::demangle::function_name;
use crate::kernel::Programs;
use crate::profile::{
    EventId, Frame, Function, FunctionId, Location, LocationId, Module, ModuleId, ModuleKind,
    Profile, Sample, StackId, StackInterner,
};
use crate::target::ModuleSource;

/// Kernel functions under which all time goes to handling a probe.
const PROBE_HANDLERS: [&str; 11] = [
    "asm_exc_int3",
    "asm_exc_debug",
    "exc_int3",
    "noist_exc_debug",
    "uprobe_notify_resume",
    "do_debug_exception",
    "do_el0_brk64",
    "do_el0_softstep",
    "el0_brk64",
    "el0_dbg",
    "el0_softstp",
];

/// A profile in the making, with where the names of each of its modules come from.
pub struct Assembly<'a> {
    pub profile: Profile,
    pub sources: Vec<ModuleSource>,
    /// The calls of the function in each slot, by the stack of their callers.
    pub callers: HashMap<u16, BTreeMap<StackId, i64>>,
    modules: &'a Modules,
    programs: &'a Programs,
    module_ids: HashMap<u16, ModuleId>,
    kernel_module_ids: HashMap<String, ModuleId>,
    function_ids: HashMap<(ModuleId, String), FunctionId>,
    location_ids: HashMap<RawFrame, LocationId>,
    stacks: StackInterner,
}

impl<'a> Assembly<'a> {
    pub fn new(profile: Profile, modules: &'a Modules, programs: &'a Programs) -> Self {
        Self {
            profile,
            sources: Vec::new(),
            callers: HashMap::new(),
            modules,
            programs,
            module_ids: HashMap::new(),
            kernel_module_ids: HashMap::new(),
            function_ids: HashMap::new(),
            location_ids: HashMap::new(),
            stacks: StackInterner::default(),
        }
    }

    /// Adds the samples, each event's weights multiplied by its scale.
    pub fn add_sums(&mut self, mut sums: Sums, scales: &[f64], is_probing: bool) {
        let in_handler: HashSet<_> = (sums.frames.iter().copied())
            .filter(|&frame| is_probing && is_kernel(frame))
            .filter(|frame| {
                self.programs
                    .kernel_name(frame.0)
                    .is_some_and(|(name, _)| PROBE_HANDLERS.contains(&&*name))
            })
            .collect();
        let mut all: Vec<_> = std::mem::take(&mut sums.sums).into_iter().collect();
        all.sort_unstable_by_key(|(key, _)| (key.stack, key.thread, key.source.0));
        let (mut deep, mut compat) = (false, false);
        let mut merged = HashMap::new();
        for (
            Key {
                source,
                thread,
                stack,
                end,
            },
            tally,
        ) in all
        {
            let mut frames = sums.frames_of(stack);
            if let Some(slot) = source.called() {
                let stack = self.stack(
                    frames
                        .get(usize::from(source.starts_inside())..)
                        .unwrap_or_default(),
                );
                *self
                    .callers
                    .entry(slot)
                    .or_default()
                    .entry(stack)
                    .or_default() += tally.weight as i64;
                continue;
            }
            let is_overhead =
                end == End::IN_PROBE || frames.iter().any(|frame| in_handler.contains(frame));
            if is_overhead || frames.is_empty() {
                frames = vec![
                    if is_overhead {
                        Marker::ProbeOverhead
                    } else {
                        Marker::Unknown
                    }
                    .frame(),
                ];
            }
            deep |= end == End::DEEP;
            compat |= end == End::COMPAT;
            let (event, whole) = (EventId(source.0), is_overhead || end == End::WHOLE);
            let mut add = |frames: &[RawFrame], count, weight| {
                let stack = self.stack(frames);
                let samples = &mut self.profile.samples;
                let at = *merged
                    .entry((event, thread, stack, whole))
                    .or_insert_with(|| {
                        samples.push(Sample {
                            event,
                            thread,
                            stack,
                            whole,
                            count: 0,
                            weight: 0,
                        });
                        samples.len() - 1
                    });
                samples[at].count += count;
                samples[at].weight +=
                    (weight as f64 * scales.get(event.index()).unwrap_or(&1.0)) as u64;
            };
            let was_ready = tally.ready_ns > 0;
            if tally.weight > 0 || !was_ready {
                add(&frames, tally.count, tally.weight);
            }
            if was_ready {
                frames.insert(0, Marker::WaitingForCpu.frame());
                add(
                    &frames,
                    if tally.weight > 0 { 0 } else { tally.count },
                    tally.ready_ns,
                );
            }
        }
        self.warn_if(
            deep,
            format!(
                "some stacks were deeper than {MAX_DEPTH} frames, and lack their outermost ones"
            ),
        );
        self.warn_if(
            compat,
            "some samples are of 32-bit code, which gets only its innermost frame".to_owned(),
        );
        self.warn_if(
            sums.threads_overflowed,
            format!("threads after the first {MAX_THREADS} are told apart by name only"),
        );
        self.warn_if(
            sums.stacks_overflowed,
            format!("stacks after the first {MAX_STACKS}, or after {MAX_FRAMES} frames in all, have only their innermost frame and count as incomplete; split the run with --every"),
        );
        self.profile.threads = sums.threads;
    }

    pub fn warn_if(&mut self, condition: bool, warning: String) {
        self.profile.warnings.extend(condition.then_some(warning));
    }

    pub fn stack(&mut self, frames: &[RawFrame]) -> StackId {
        let locations: Vec<_> = frames.iter().map(|&frame| self.location(frame)).collect();
        self.stacks.intern(&locations)
    }

    pub fn module(&mut self, number: u16) -> ModuleId {
        *self.module_ids.entry(number).or_insert_with(|| {
            let module = self.modules.get(number);
            if let Some(failure) = &module.failure {
                self.profile.warnings.push(format!(
                    "{} has no names or unwind rows, as it cannot be read: {failure}",
                    module.path
                ));
            }
            self.sources.push(module.source.clone());
            self.profile.modules.push(Module {
                path: module.path.clone(),
                kind: module.kind,
                ..Module::default()
            });
            ModuleId(self.profile.modules.len() as u32 - 1)
        })
    }

    fn location(&mut self, frame: RawFrame) -> LocationId {
        if let Some(&id) = self.location_ids.get(&frame) {
            return id;
        }
        let location = if is_kernel(frame) {
            let (name, module) = self
                .programs
                .kernel_name(frame.0)
                .unwrap_or_else(|| ("[unnamed kernel code]".to_owned(), None));
            let module = self.kernel_module(module.unwrap_or_else(|| "[kernel]".to_owned()));
            self.named(module, function_name(&name).into_owned(), frame.0)
        } else if frame.module() == MARKERS {
            let module = self.module(MARKERS);
            self.named(
                module,
                Marker::NAMES[frame.offset() as usize].to_owned(),
                frame.offset(),
            )
        } else {
            Location {
                module: Some(self.module(frame.module())),
                address: frame.offset(),
                file_offset: frame.offset(),
                frames: Vec::new(),
            }
        };
        self.profile.locations.push(location);
        let id = LocationId(self.profile.locations.len() as u32 - 1);
        self.location_ids.insert(frame, id);
        id
    }

    fn kernel_module(&mut self, path: String) -> ModuleId {
        *self
            .kernel_module_ids
            .entry(path)
            .or_insert_with_key(|path| {
                self.sources.push(ModuleSource::None);
                self.profile.modules.push(Module {
                    path: path.clone(),
                    kind: ModuleKind::Kernel,
                    ..Module::default()
                });
                ModuleId(self.profile.modules.len() as u32 - 1)
            })
    }

    fn named(&mut self, module: ModuleId, name: String, address: u64) -> Location {
        let function = *self
            .function_ids
            .entry((module, name))
            .or_insert_with_key(|(_, name)| {
                self.profile.functions.push(Function {
                    name: name.clone(),
                    module: Some(module),
                    ..Function::default()
                });
                FunctionId(self.profile.functions.len() as u32 - 1)
            });
        Location {
            module: Some(module),
            address,
            file_offset: 0,
            frames: vec![Frame { function, line: 0 }],
        }
    }

    /// Reads each file for its build id and for the link-time addresses of its locations.
    pub fn finish(mut self) -> (Profile, Vec<ModuleSource>) {
        let mut segments = HashMap::new();
        for (&number, &id) in &self.module_ids {
            self.modules.get(number).read(|elf| {
                self.profile.modules[id.index()].build_id =
                    elf.build_id().unwrap_or_default().to_vec();
                segments.insert(id, elf.segments().to_vec());
            });
        }
        for location in &mut self.profile.locations {
            let segments = location
                .module
                .and_then(|module| segments.get(&module))
                .into_iter()
                .flatten();
            let mut addresses =
                segments.filter_map(|segment| segment.address_of(FileOffset(location.file_offset)));
            location.address = addresses
                .next()
                .map_or(location.address, |address| address.0);
        }
        self.warn_if(
            self.modules.overflowed,
            format!("code beyond the first {MAX_MODULES} modules has no names"),
        );
        self.profile.stacks = self.stacks.finish();
        (self.profile, self.sources)
    }
}
