//! Names a saved profile, from files that were not at hand when it was recorded.

use std::fs::File;
use std::path::PathBuf;

use hashbrown::HashSet;

use super::module::{ModuleFiles, is_build};
use super::place::Places;
use super::{Work, add_warnings};
use crate::binary::{Elf, ElfAddress};
use crate::kernel::sys::MappedFile;
use crate::profile::{
    Function, FunctionId, LocationId, Module, ModuleKind, Profile, gap_name, qualified_name,
};
use crate::target::{DebugFiles, Root};

/// Adds the names, lines and inlined frames that the profile lacks, from files with the same build
/// ids: in `debug_dirs`, in the standard places, and at the modules' own paths.
pub fn name_from_disk(profile: &mut Profile, debug_dirs: &[PathBuf]) {
    let root = match Root::host() {
        Ok(root) => root,
        Err(error) => {
            return profile
                .warnings
                .push(format!("Could not look for debug files: {error}."));
        }
    };
    let debug_files = DebugFiles::new(debug_dirs);
    let lacks_lines = |profile: &Profile, id: LocationId| {
        profile.locations[id.index()]
            .frames
            .iter()
            .all(|frame| frame.line == 0)
    };
    for work in Work::of(profile, lacks_lines) {
        let module = profile.modules[work.module.index()].clone();
        if module.build_id.is_empty()
            || !matches!(module.kind, ModuleKind::Executable | ModuleKind::Library)
        {
            continue;
        }
        let entries = work
            .known
            .iter()
            .filter_map(|id| gap_entry(&profile.functions[id.index()], &module));
        let mut addresses: Vec<_> = entries
            .chain(work.addresses(profile))
            .map(ElfAddress)
            .collect();
        addresses.sort_unstable();
        addresses.dedup();
        if addresses.is_empty() {
            continue;
        }
        let file = root
            .open(&module.path)
            .ok()
            .filter(|file| is_file_of(&module, file));
        let files = ModuleFiles {
            module: &module,
            file: file.as_ref(),
            root: &root,
            debug_files: &debug_files,
        };
        let mut warnings = Vec::new();
        let mut places = files.name(&addresses, &mut warnings);
        places.retain(|_, place| !place.holder.is_gap);
        rename_gaps(profile, &module, &work.known, &places);
        work.enter(profile, &places);
        add_warnings(&mut profile.warnings, &warnings);
    }
    drop_unused_functions(profile);
}

fn is_file_of(module: &Module, file: &File) -> bool {
    MappedFile::new(file)
        .is_ok_and(|bytes| Elf::parse(&bytes).is_ok_and(|elf| is_build(&elf, &module.build_id)))
}

/// The entry of a function that goes by its address.
fn gap_entry(function: &Function, module: &Module) -> Option<u64> {
    function
        .address
        .filter(|&entry| function.name == gap_name(&module.path, entry))
}

/// A function that was counted keeps its id and gets its name. The other gaps only give way.
fn rename_gaps(profile: &mut Profile, module: &Module, known: &[FunctionId], places: &Places) {
    let counted: HashSet<_> = profile.calls.iter().map(|calls| calls.function).collect();
    let mut names: HashSet<_> = known
        .iter()
        .map(|id| profile.functions[id.index()].name.clone())
        .collect();
    for id in known {
        let function = &mut profile.functions[id.index()];
        let Some((entry, place)) =
            gap_entry(function, module).and_then(|entry| Some((entry, places.get(&entry)?)))
        else {
            continue;
        };
        let holder = &place.holder;
        if !counted.contains(id) {
            function.address = None;
        } else if names.insert(holder.name.clone()) {
            function.name.clone_from(&holder.name);
            function.mangled = holder
                .symbol
                .clone()
                .filter(|symbol| *symbol != holder.name);
        } else {
            function.name = qualified_name(&holder.name, &format!("{entry:#x}"));
        }
    }
}

fn drop_unused_functions(profile: &mut Profile) {
    let Profile {
        functions,
        locations,
        calls,
        ..
    } = profile;
    let frames = locations
        .iter_mut()
        .flat_map(|location| &mut location.frames);
    let uses = frames
        .map(|frame| &mut frame.function)
        .chain(calls.iter_mut().map(|calls| &mut calls.function));
    let mut old = std::mem::take(functions);
    let mut new_ids = vec![None; old.len()];
    for id in uses {
        *id = *new_ids[id.index()].get_or_insert_with(|| {
            functions.push(std::mem::take(&mut old[id.index()]));
            FunctionId(functions.len() as u32 - 1)
        });
    }
}
