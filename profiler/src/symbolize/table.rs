//! Enters the places of one module into a profile, so that one function is one entry.

use std::sync::Arc;

use hashbrown::HashMap;

use super::place::{Holder, Place, SourceFrame};
use crate::binary::demangle::{function_name, go_function_name};
use crate::profile::{Frame, Function, FunctionId, ModuleId, file_name, qualified_name};

/// The functions of one module.
pub struct FunctionTable<'a> {
    functions: &'a mut Vec<Function>,
    module: ModuleId,
    by_name: HashMap<String, FunctionId>,
    /// The functions that were there before, as counted ones are, by their entries.
    by_entry: HashMap<u64, FunctionId>,
    inlined: HashMap<(Arc<str>, Option<Arc<str>>), FunctionId>,
}

impl<'a> FunctionTable<'a> {
    /// `known` are the module's functions so far.
    pub fn new(functions: &'a mut Vec<Function>, module: ModuleId, known: &[FunctionId]) -> Self {
        let known = known.iter().map(|&id| (&functions[id.index()], id));
        Self {
            by_name: known
                .clone()
                .map(|(function, id)| (function.name.clone(), id))
                .collect(),
            by_entry: known
                .filter_map(|(function, id)| Some((function.address?, id)))
                .collect(),
            inlined: HashMap::new(),
            functions,
            module,
        }
    }

    /// The frames of each place.
    pub fn frames(mut self, places: &[&Place]) -> Vec<Vec<Frame>> {
        // Holders go first, so that a function that was also inlined is known by then.
        let holders: Vec<_> = places
            .iter()
            .map(|place| self.holder(&place.holder))
            .collect();
        self.choose_files(places, &holders);
        for (place, &id) in places.iter().zip(&holders) {
            // Its inlined copies go by DWARF's name for it, which may be an alias of the symbol.
            if let Some(frame) = place.frames.last() {
                self.inlined
                    .entry((frame.symbol.clone(), frame.file.clone()))
                    .or_insert(id);
            }
        }
        let frames = places.iter().zip(holders).map(|(place, holder)| {
            let Some((outermost, inlined)) = place.frames.split_last() else {
                return vec![Frame {
                    function: holder,
                    line: 0,
                }];
            };
            let mut frames = Vec::with_capacity(place.frames.len());
            for source in inlined.iter().filter(|source| !source.symbol.is_empty()) {
                let function = self.inlined(source);
                frames.push(self.frame(function, source));
            }
            frames.push(self.frame(holder, outermost));
            frames
        });
        frames.collect()
    }

    fn holder(&mut self, holder: &Holder) -> FunctionId {
        let known = holder
            .starts
            .iter()
            .find_map(|start| self.by_entry.get(start));
        let id = match known.or(self.by_name.get(&holder.name)) {
            Some(&id) => id,
            None => self.add(holder.name.clone(), holder.symbol.as_deref()),
        };
        let function = &mut self.functions[id.index()];
        function.address = function.address.or(holder.starts.first().copied());
        id
    }

    /// A function has one file, but can include its body from another. The file with the most
    /// places keeps the most lines.
    fn choose_files(&mut self, places: &[&Place], holders: &[FunctionId]) {
        let mut votes = HashMap::<_, usize>::new();
        for (place, &id) in places.iter().zip(holders) {
            if let Some(file) = place.frames.last().and_then(|frame| frame.file.as_deref()) {
                *votes.entry((id, file)).or_default() += 1;
            }
        }
        let mut votes: Vec<_> = votes
            .into_iter()
            .map(|(choice, count)| (count, choice))
            .collect();
        votes.sort_unstable();
        for (_, (id, file)) in votes.into_iter().rev() {
            self.functions[id.index()]
                .file
                .get_or_insert_with(|| file.to_owned());
        }
    }

    fn inlined(&mut self, source: &SourceFrame) -> FunctionId {
        let key = (source.symbol.clone(), source.file.clone());
        if let Some(&id) = self.inlined.get(&key) {
            return id;
        }
        let name = match source.is_go {
            true => go_function_name(&source.symbol).to_owned(),
            false => function_name(&source.symbol).into_owned(),
        };
        let file = source.file.as_deref();
        // A mangled name says which function it is; a plain one, such as `init`, only with its file.
        let is_unique = *name != *source.symbol;
        let is_same = |function: &Function| {
            is_unique
                || file.is_none()
                || function.file.is_none()
                || function.file.as_deref() == file
        };
        let places = file.into_iter().flat_map(|file| [file_name(file), file]);
        let names =
            std::iter::once(name.clone()).chain(places.map(|place| qualified_name(&name, place)));
        let (mut found, mut free, mut taken) = (None, None, None);
        for name in names {
            match self.by_name.get(&name) {
                Some(&id) if is_same(&self.functions[id.index()]) => found = Some(id),
                Some(&id) => taken = Some(id),
                None => free = free.or(Some(name)),
            }
        }
        let id = match (found, free, taken) {
            (Some(id), ..) | (None, None, Some(id)) => id,
            (None, free, _) => self.add(free.unwrap_or(name), is_unique.then_some(&*source.symbol)),
        };
        let function = &mut self.functions[id.index()];
        function.file = function.file.take().or(file.map(String::from));
        self.inlined.insert(key, id);
        id
    }

    fn frame(&self, function: FunctionId, source: &SourceFrame) -> Frame {
        let in_its_file =
            self.functions[function.index()].file.as_deref() == source.file.as_deref();
        Frame {
            function,
            line: if in_its_file { source.line } else { 0 },
        }
    }

    fn add(&mut self, name: String, symbol: Option<&str>) -> FunctionId {
        let id = FunctionId(self.functions.len() as u32);
        self.by_name.insert(name.clone(), id);
        self.functions.push(Function {
            mangled: symbol
                .filter(|symbol| function_name(symbol) != *symbol)
                .map(String::from),
            name,
            module: Some(self.module),
            ..Function::default()
        });
        id
    }
}
