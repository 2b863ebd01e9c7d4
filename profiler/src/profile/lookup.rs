//! Follows the ids of a profile to what they stand for.

use super::{
    EventId, Frame, Function, FunctionId, Module, ModuleKind, Profile, StackId, Thread, Unit,
    file_name,
};

impl Profile {
    /// The id of every event.
    pub fn event_ids(&self) -> impl Iterator<Item = EventId> + Clone + use<> {
        (0..self.events.len() as u32).map(EventId)
    }

    /// The id of every function.
    pub fn function_ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len() as u32).map(FunctionId)
    }

    /// One function.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    /// The name of a function that may not be known.
    pub fn name_or_unknown(&self, id: Option<FunctionId>) -> &str {
        id.map_or("[unknown]", |id| &self.function(id).name)
    }

    /// The module of a function.
    pub fn module_of(&self, id: FunctionId) -> Option<&Module> {
        let module = self.function(id).module?;
        Some(&self.modules[module.index()])
    }

    /// The file name of a function's module, or nothing.
    pub fn module_name(&self, id: FunctionId) -> &str {
        self.module_of(id).map_or("", Module::name)
    }

    /// Whether a function is in a module of this kind.
    pub fn is_in(&self, id: FunctionId, kind: ModuleKind) -> bool {
        self.module_of(id).is_some_and(|module| module.kind == kind)
    }

    /// What functions are put in order by, so that no report depends on their ids.
    pub fn order_of(&self, id: FunctionId) -> (&str, &str) {
        let path = self.module_of(id).map_or("", |module| &module.path);
        (&self.function(id).name, path)
    }

    /// What was programmed, with a line for each event and PMU.
    pub fn programmed(&self) -> impl Iterator<Item = String> {
        (self.events.iter()).flat_map(|event| {
            event
                .programmed
                .iter()
                .map(|line| format!("{}: {line}", event.name))
        })
    }

    /// The frames of a stack, innermost first, inlined ones included.
    pub fn frames(&self, stack: StackId) -> impl DoubleEndedIterator<Item = Frame> {
        (self.stacks.get(stack).iter())
            .flat_map(|location| self.locations[location.index()].frames.iter().copied())
    }
}

impl Module {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        if self.path.starts_with('[') {
            &self.path
        } else {
            file_name(&self.path)
        }
    }
}

impl Thread {
    /// The container's name, with an id cut to the length that container tools show.
    pub fn short_container(&self) -> Option<&str> {
        let name = self.container.as_deref()?;
        let is_id = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(if is_id { &name[..12] } else { name })
    }

    /// The process's name, with its container.
    pub fn process_label(&self) -> String {
        match self.short_container() {
            Some(container) => format!("{} [{container}]", self.process),
            None => self.process.clone(),
        }
    }
}

impl Unit {
    /// Whether a share of the event is a share of CPU time.
    pub fn is_cpu_time(self) -> bool {
        matches!(self, Self::Cycles | Self::CpuNanoseconds)
    }
}
