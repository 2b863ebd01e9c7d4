//! Addresses to names, inlined frames and source lines.
//!
//! One module is read at a time, and let go before the next, so that memory peaks at what the
//! largest needs.

mod dwarf;
mod later;
mod module;
mod perf_map;
mod place;
mod symbols;
mod table;

use std::fs::File;
use std::os::unix::fs::MetadataExt as _;
use std::sync::Arc;

use hashbrown::HashMap;
pub use later::name_from_disk;
use module::ModuleFiles;
use object::Object as _;
use place::{Holder, Place, Places};
use table::FunctionTable;

use crate::binary::{Elf, ElfAddress};
use crate::kernel::sys::MappedFile;
use crate::profile::{FunctionId, LocationId, Module, ModuleId, ModuleKind, Profile, gap_name};
use crate::target::{DebugFiles, ModuleSource, Root};

/// The one function that stands for all of a process's JIT code that has no name.
const UNNAMED_JIT_CODE: &str = "[unnamed JIT code]";
/// How many addresses are remembered from one profile to the next.
const MAX_REMEMBERED: usize = 1 << 16;

/// Names the profiles of one run.
pub struct Symbolizer {
    debug_files: DebugFiles,
    /// What was learned of the last profile's files.
    remembered: HashMap<FileVersion, Learned>,
}

#[derive(PartialEq, Eq, Hash)]
struct FileVersion {
    path: String,
    inode: (u64, u64),
    changed: (i64, i64),
}

#[derive(Default)]
struct Learned {
    places: Places,
    warnings: Vec<String>,
}

impl Symbolizer {
    /// A symbolizer that looks for debug files in these places.
    pub fn new(debug_files: DebugFiles) -> Self {
        Self {
            debug_files,
            remembered: HashMap::new(),
        }
    }

    /// Gives frames to every location that has a module but no frames. `sources` has an entry for
    /// each module. What cannot be named goes by its address, and faults become warnings.
    pub fn name(&mut self, profile: &mut Profile, sources: &[ModuleSource]) {
        for (module, source) in profile.modules.iter_mut().zip(sources) {
            describe(module, source);
        }
        let mut earlier = std::mem::take(&mut self.remembered);
        let mut room = MAX_REMEMBERED;
        for work in Work::of(profile, |profile, id| {
            profile.locations[id.index()].frames.is_empty()
        }) {
            let module = &profile.modules[work.module.index()];
            let addresses = work.addresses(profile);
            let (mut learned, mut version) = (Learned::default(), None);
            match sources.get(work.module.index()) {
                Some(ModuleSource::File { file, root }) => {
                    version = FileVersion::of(module, file);
                    learned = version
                        .as_ref()
                        .and_then(|version| earlier.remove(version))
                        .unwrap_or_default();
                    self.learn(module, file, root, &addresses, &mut learned);
                }
                Some(ModuleSource::Anonymous {
                    root,
                    pid_in_namespace,
                }) => {
                    learned.places =
                        perf_map::name(root, *pid_in_namespace, &addresses, &mut learned.warnings);
                }
                Some(ModuleSource::None) | None => {}
            }
            for &address in &addresses {
                learned
                    .places
                    .entry(address)
                    .or_insert_with(|| unnamed(module, address));
            }
            work.enter(profile, &learned.places);
            add_warnings(&mut profile.warnings, &learned.warnings);
            if let Some((version, left)) = version.zip(room.checked_sub(learned.places.len())) {
                room = left;
                self.remembered.insert(version, learned);
            }
        }
    }

    fn learn(
        &self,
        module: &Module,
        file: &File,
        root: &Root,
        addresses: &[u64],
        learned: &mut Learned,
    ) {
        let new = addresses
            .iter()
            .filter(|&address| !learned.places.contains_key(address));
        let new: Vec<_> = new.copied().map(ElfAddress).collect();
        if new.is_empty() {
            return;
        }
        let files = ModuleFiles {
            module,
            file: Some(file),
            root,
            debug_files: &self.debug_files,
        };
        let mut warnings = Vec::new();
        learned.places.extend(files.name(&new, &mut warnings));
        add_warnings(&mut learned.warnings, &warnings);
    }
}

/// Notes what reports need to know of a module's file once it is gone.
fn describe(module: &mut Module, source: &ModuleSource) {
    let ModuleSource::File { file, root } = source else {
        return;
    };
    module.owner = root.author_of(file, &module.path);
    if module.kind == ModuleKind::Executable {
        let bytes = MappedFile::new(file).ok();
        module.entry = bytes.and_then(|bytes| Some(Elf::parse(&bytes).ok()?.object().entry()));
    }
}

impl FileVersion {
    fn of(module: &Module, file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self {
            path: module.path.clone(),
            inode: (metadata.dev(), metadata.ino()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

/// The locations of one module that are to be named.
struct Work {
    module: ModuleId,
    locations: Vec<LocationId>,
    /// The functions that the module has already.
    known: Vec<FunctionId>,
}

impl Work {
    fn of(profile: &Profile, wanted: impl Fn(&Profile, LocationId) -> bool) -> Vec<Self> {
        let modules = (0..profile.modules.len() as u32).map(ModuleId);
        let mut all: Vec<_> = modules
            .map(|module| Self {
                module,
                locations: Vec::new(),
                known: Vec::new(),
            })
            .collect();
        for (id, location) in (0..).map(LocationId).zip(&profile.locations) {
            if let Some(module) = location.module.filter(|_| wanted(profile, id)) {
                all[module.index()].locations.push(id);
            }
        }
        for (id, function) in (0..).map(FunctionId).zip(&profile.functions) {
            if let Some(module) = function.module {
                all[module.index()].known.push(id);
            }
        }
        all.retain(|work| !work.locations.is_empty() || !work.known.is_empty());
        all
    }

    /// In ascending order, each once.
    fn addresses(&self, profile: &Profile) -> Vec<u64> {
        let mut addresses: Vec<_> = self
            .locations
            .iter()
            .map(|id| profile.locations[id.index()].address)
            .collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// Sets the frames of those locations that have a place.
    fn enter(&self, profile: &mut Profile, places: &Places) {
        let place =
            |&id: &LocationId| Some((id, places.get(&profile.locations[id.index()].address)?));
        let (ids, places): (Vec<_>, Vec<_>) = self.locations.iter().filter_map(place).unzip();
        let table = FunctionTable::new(&mut profile.functions, self.module, &self.known);
        for (id, frames) in ids.into_iter().zip(table.frames(&places)) {
            profile.locations[id.index()].frames = frames;
        }
    }
}

fn unnamed(module: &Module, address: u64) -> Place {
    let (name, starts) = match module.kind {
        ModuleKind::Anonymous => (UNNAMED_JIT_CODE.to_owned(), Vec::new()),
        _ => (gap_name(&module.path, address), vec![address]),
    };
    Place::within(Arc::new(Holder {
        name,
        symbol: None,
        starts,
        is_gap: true,
    }))
}

fn add_warnings(warnings: &mut Vec<String>, new: &[String]) {
    for warning in new {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
}
