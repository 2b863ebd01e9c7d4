//! Names addresses in one ELF file, from all that describes it.

use std::cell::LazyCell;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use super::dwarf::{DwarfFile, Lookup};
use super::place::{Holder, Place, Places, SourceFrame, Texts};
use super::symbols::SymbolTables;
use crate::binary::cfi::Cfi;
use crate::binary::demangle::{function_name, go_function_name};
use crate::binary::go::GoTable;
use crate::binary::plt::{PltCallee, PltStub, plt_ranges, plt_stubs};
use crate::binary::{Elf, ElfAddress};
use crate::kernel::sys::MappedFile;
use crate::profile::{Module, gap_name};
use crate::target::{DebugFiles, Root, Wanted};

/// Libraries walk DWARF's trees by recursion, and a damaged file can nest them very deep. Only the
/// part that is used costs memory.
const STACK_BYTES: usize = 512 << 20;

/// A module, and where to look for its names.
pub struct ModuleFiles<'a> {
    pub module: &'a Module,
    /// Its file, if that is at hand.
    pub file: Option<&'a File>,
    pub root: &'a Root,
    pub debug_files: &'a DebugFiles,
}

impl ModuleFiles<'_> {
    /// Names what it can of the sorted addresses. Everything that it reads is freed before it returns.
    pub fn name(&self, addresses: &[ElfAddress], warnings: &mut Vec<String>) -> Places {
        let mut places = Places::new();
        let named = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread =
                thread.spawn_scoped(scope, || self.read(addresses, &mut places, warnings))?;
            thread
                .join()
                .unwrap_or_else(|_| Err(anyhow::anyhow!("it is damaged")))
        });
        if let Err(error) = named {
            warnings.push(format!(
                "Could not read the names in {}: {error}.",
                self.module.path
            ));
        }
        places
    }

    fn read(
        &self,
        addresses: &[ElfAddress],
        places: &mut Places,
        warnings: &mut Vec<String>,
    ) -> anyhow::Result<()> {
        let Self {
            module,
            root,
            debug_files,
            ..
        } = *self;
        let path = Path::new(&module.path);
        let mapped = self.file.map(MappedFile::new).transpose()?;
        let own = mapped.as_deref().and_then(|bytes| {
            let problem = match Elf::parse(bytes) {
                Ok(elf) if is_build(&elf, &module.build_id) => return Some(elf),
                Ok(_) => "it was overwritten while it was recorded".to_owned(),
                Err(error) => error.to_string(),
            };
            warnings.push(format!(
                "Could not read the names in {}: {problem}.",
                module.path
            ));
            None
        });

        let debug_file = match &own {
            Some(elf) => debug_files.find(path, elf, root, warnings),
            None => {
                let wanted = Wanted {
                    module: path,
                    build_id: &module.build_id,
                    link: None,
                    checksum: None,
                };
                debug_files.find_wanted(&wanted, root, warnings)
            }
        };
        let debug_mapped = debug_file
            .as_ref()
            .map(|found| MappedFile::new(&found.file))
            .transpose()?;
        let debug = debug_mapped.as_deref().map(Elf::parse).transpose()?;

        let release_pages = &|| {
            [&mapped, &debug_mapped]
                .into_iter()
                .flatten()
                .for_each(MappedFile::release_pages)
        };
        let mut texts = Texts::default();
        if let Some(table) = own.as_ref().and_then(GoTable::parse) {
            name_go(&table, addresses, &mut texts, places);
        }
        let unnamed = addresses
            .iter()
            .filter(|address| !places.contains_key(&address.0));
        let mut addresses: Vec<_> = unnamed.copied().collect();
        let tables: Vec<_> = [&debug, &own].into_iter().flatten().collect();
        let tables = SymbolTables {
            files: &tables,
            release_pages,
        };
        self.name_native(own.as_ref(), &tables, &mut addresses, places);
        release_pages();

        let separate = debug_file.as_ref().zip(debug.as_ref());
        let separate = separate.map(|(found, elf)| (&found.file, elf, found.path.as_path()));
        let embedded = self
            .file
            .zip(own.as_ref())
            .map(|(file, elf)| (file, elf, path));
        for (file, elf, found_at) in separate.into_iter().chain(embedded) {
            let dwarf = DwarfFile {
                file,
                elf,
                path: found_at,
                module: path,
                root,
                debug_files,
                release_pages,
            };
            add_lines(&dwarf, &addresses, &mut texts, places, warnings);
            addresses.retain(|address| places[&address.0].frames.is_empty());
        }
        Ok(())
    }

    /// Gives every address a holder, and leaves in `addresses` those that may have source lines.
    fn name_native(
        &self,
        own: Option<&Elf<'_>>,
        tables: &SymbolTables<'_>,
        addresses: &mut Vec<ElfAddress>,
        places: &mut Places,
    ) {
        let cfi = LazyCell::new(|| own.map(|elf| (elf, Cfi::new(elf))));
        let unwind_entry = |address| {
            let (elf, cfi) = cfi.as_ref()?;
            Some(cfi.entry_at(elf, address)?.start)
        };
        let plt = own.map(plt_ranges).unwrap_or_default();
        let in_plt = |address: &ElfAddress| plt.iter().any(|range| range.contains(address));
        let stubs = own
            .filter(|_| addresses.iter().any(in_plt))
            .map(plt_stubs)
            .unwrap_or_default();
        let stub_at = |address: ElfAddress| {
            let stub = stubs.get(stubs.partition_point(|stub| stub.range.end <= address));
            stub.filter(|stub| stub.range.contains(&address))
        };

        let callees = addresses
            .iter()
            .filter_map(|&address| match stub_at(address)?.callee {
                PltCallee::Local(callee) => Some(callee),
                PltCallee::Symbol(_) => None,
            });
        let mut asked: Vec<_> = callees.chain(addresses.iter().copied()).collect();
        asked.sort_unstable();
        let holders = tables.holders(&asked, unwind_entry);
        let holder_at = |address| holders[asked.binary_search(&address).ok()?].clone();

        let stub_holder = |stub: &PltStub<'_>| {
            let callee = match stub.callee {
                PltCallee::Symbol(symbol) => function_name(symbol).into_owned(),
                PltCallee::Local(callee) => holder_at(callee)?.name.clone(),
            };
            let starts = vec![stub.range.start.0];
            Some(Arc::new(Holder {
                name: format!("{callee}@plt"),
                starts,
                ..Holder::default()
            }))
        };
        for &address in addresses.iter() {
            let stub = stub_at(address);
            let holder = stub
                .map_or_else(|| holder_at(address), stub_holder)
                .unwrap_or_else(|| {
                    let start = stub
                        .map(|stub| stub.range.start)
                        .or_else(|| unwind_entry(address));
                    let start = start.unwrap_or(address).0;
                    let name = gap_name(&self.module.path, start);
                    Arc::new(Holder {
                        name,
                        symbol: None,
                        starts: vec![start],
                        is_gap: true,
                    })
                });
            places.insert(address.0, Place::within(holder));
        }
        // The DWARF readers work out the address after each.
        addresses.retain(|address| !in_plt(address) && address.0 < u64::MAX);
    }
}

/// Whether the file is the build with this id, as far as one can tell.
pub fn is_build(elf: &Elf<'_>, build_id: &[u8]) -> bool {
    build_id.is_empty() || elf.build_id() == Some(build_id)
}

fn name_go(table: &GoTable<'_>, addresses: &[ElfAddress], texts: &mut Texts, places: &mut Places) {
    let mut holders = HashMap::new();
    for &address in addresses {
        let Some(function) = table.function_at(address) else {
            continue;
        };
        let holder = holders.entry(function.range.start).or_insert_with(|| {
            let name = go_function_name(function.name).to_owned();
            Arc::new(Holder {
                name,
                starts: vec![function.range.start.0],
                ..Holder::default()
            })
        });
        let frames = function.frames(address).into_iter();
        let frames = frames.map(|frame| SourceFrame {
            is_go: true,
            ..texts.frame(frame.name, frame.file, frame.line)
        });
        places.insert(
            address.0,
            Place {
                holder: holder.clone(),
                frames: frames.collect(),
            },
        );
    }
}

fn add_lines(
    dwarf: &DwarfFile<'_>,
    addresses: &[ElfAddress],
    texts: &mut Texts,
    places: &mut Places,
    warnings: &mut Vec<String>,
) {
    if addresses.is_empty() {
        return;
    }
    let frames = vec![Vec::new(); addresses.len()];
    let mut lookup = Lookup {
        addresses,
        frames,
        texts,
        warnings,
    };
    if let Err(error) = dwarf.look_up(&mut lookup) {
        let path = dwarf.path.display();
        (lookup.warnings).push(format!(
            "Could not read all the source lines in {path}: {error}."
        ));
    }
    for (address, frames) in addresses.iter().zip(lookup.frames) {
        let Some(place) = places.get_mut(&address.0) else {
            continue;
        };
        // DWARF has the function's name too, for when the symbols alone were stripped.
        if let Some(outermost) = frames.last().filter(|frame| !frame.symbol.is_empty())
            && place.holder.is_gap
        {
            let holder = Arc::make_mut(&mut place.holder);
            holder.name = function_name(&outermost.symbol).into_owned();
            holder.symbol = Some(outermost.symbol.to_string());
            holder.is_gap = false;
        }
        place.frames = frames;
    }
}
