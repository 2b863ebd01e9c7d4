//! Finds the symbols that cover some addresses.
//!
//! A large library has hundreds of thousands of symbols, of which a profile meets a few. So the
//! tables are only read through, never indexed, and only the symbols that are met are demangled.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use object::elf::SHF_EXECINSTR;
use object::{Object as _, ObjectSection as _, SectionFlags};

use super::place::Holder;
use crate::binary::demangle::{function_name, split_symbol};
use crate::binary::functions::{best, told_apart};
use crate::binary::symbols::{Symbol, symbols_named_if};
use crate::binary::{Elf, ElfAddress};

/// A string table can be tens of megabytes, so its pages are given back after so many symbols.
const SYMBOLS_PER_RELEASE: usize = 8192;

/// The symbol tables of one module.
pub struct SymbolTables<'a> {
    pub files: &'a [&'a Elf<'a>],
    /// Gives back the memory of what has been read of them so far.
    pub release_pages: &'a dyn Fn(),
}

impl<'a> SymbolTables<'a> {
    /// For each of the sorted addresses, the function that holds it.
    /// `unwind_entry` gives the start of the unwind entry that covers an address.
    pub fn holders(
        &self,
        addresses: &[ElfAddress],
        unwind_entry: impl Fn(ElfAddress) -> Option<ElfAddress>,
    ) -> Vec<Option<Arc<Holder>>> {
        let covering = self.covering(addresses, unwind_entry);
        let mut relatives: HashMap<_, _> = (covering.iter().flatten())
            .map(|symbol| (base(symbol), Vec::new()))
            .collect();
        for symbol in self.symbols(|_, _| true) {
            if let Some(relatives) = relatives.get_mut(base(&symbol)) {
                relatives.push(symbol);
            }
        }
        // A file and its debug file may both have a symbol, and only the latter its source file.
        for symbols in relatives.values_mut() {
            symbols.sort_by_key(|symbol| (symbol.address, symbol.name, symbol.file.is_none()));
            symbols.dedup_by_key(|symbol| (symbol.address, symbol.name));
        }
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (base, symbols) in &relatives {
            by_name
                .entry(function_name(base))
                .or_default()
                .extend(symbols);
        }
        let mut holders = HashMap::new();
        for (name, family) in by_name
            .into_iter()
            .flat_map(|(name, symbols)| told_apart(&name, symbols))
        {
            let holder = Arc::new(Holder {
                name,
                symbol: Some(base(family[0]).to_owned()),
                starts: family.iter().map(|symbol| symbol.address.0).collect(),
                is_gap: false,
            });
            holders.extend(
                family
                    .iter()
                    .map(|symbol| ((symbol.name, symbol.address), holder.clone())),
            );
        }
        let holder = |symbol: Symbol<'_>| holders.get(&(symbol.name, symbol.address)).cloned();
        covering.into_iter().map(|symbol| holder(symbol?)).collect()
    }

    fn covering(
        &self,
        addresses: &[ElfAddress],
        unwind_entry: impl Fn(ElfAddress) -> Option<ElfAddress>,
    ) -> Vec<Option<Symbol<'a>>> {
        let mut hit = Vec::new();
        // For each address, the symbols that start last before it, back to the address before.
        let mut nearest = vec![Vec::<Symbol<'a>>::new(); addresses.len()];
        let may_cover = |start: ElfAddress, size: u64| {
            let next = addresses.get(addresses.partition_point(|&address| address < start));
            next.is_some_and(|next| size == 0 || next.0 - start.0 < size)
        };
        for symbol in self.symbols(may_cover) {
            let next = addresses.partition_point(|&address| address < symbol.address);
            let Some(nearest) = nearest.get_mut(next) else {
                continue;
            };
            if covers(&symbol, addresses[next]) {
                hit.push(symbol);
            }
            if nearest
                .first()
                .is_some_and(|other| other.address < symbol.address)
            {
                nearest.clear();
            }
            if nearest
                .first()
                .is_none_or(|other| other.address == symbol.address)
            {
                nearest.push(symbol);
            }
        }
        hit.sort_by_key(|symbol| symbol.address);

        let sections = code_sections(self.files);
        let is_complete = self
            .files
            .iter()
            .any(|elf| elf.object().symbol_table().is_some());
        // Assembly often gives its symbols no size. One reaches to the next, but not into another
        // section or unwind entry. A stripped file lacks the next, so there only its own entry counts.
        let reaches = |label: &Symbol<'_>, address: ElfAddress| {
            let holds_both =
                |code: &Range<u64>| code.start <= label.address.0 && code.contains(&address.0);
            sections.iter().any(holds_both)
                && match unwind_entry(address) {
                    Some(entry) => entry == label.address || (is_complete && entry < label.address),
                    None => is_complete,
                }
        };

        let mut hit = hit.chunk_by(|a, b| a.address == b.address).peekable();
        // The symbols that have begun, with the innermost on top.
        let mut open = Vec::new();
        let mut label = None;
        let cover = |(&address, nearest): (&ElfAddress, &Vec<Symbol<'a>>)| {
            while let Some(aliases) = hit.next_if(|aliases| aliases[0].address <= address) {
                open.extend(aliases);
                open.extend(best(aliases.iter()));
            }
            while open.pop_if(|symbol| !covers(symbol, address)).is_some() {}
            if !nearest.is_empty() {
                label = best(nearest.iter())
                    .copied()
                    .filter(|_| nearest.iter().all(|symbol| symbol.size == 0));
            }
            let innermost = open.last().copied();
            innermost.or_else(|| label.filter(|label| reaches(label, address)))
        };
        addresses.iter().zip(&nearest).map(cover).collect()
    }

    fn symbols(
        &self,
        is_named: impl Fn(ElfAddress, u64) -> bool + Copy,
    ) -> impl Iterator<Item = Symbol<'a>> {
        let files = self.files.iter();
        let all = files
            .flat_map(move |elf| symbols_named_if(elf, is_named))
            .zip(1..);
        all.map(|(symbol, count)| {
            if count % SYMBOLS_PER_RELEASE == 0 {
                (self.release_pages)();
            }
            symbol
        })
    }
}

fn base<'a>(symbol: &Symbol<'a>) -> &'a str {
    split_symbol(symbol.name).0
}

fn covers(symbol: &Symbol<'_>, address: ElfAddress) -> bool {
    address
        .0
        .checked_sub(symbol.address.0)
        .is_some_and(|within| within < symbol.size)
}

/// A debug file has these sections' addresses and sizes too, though not their contents.
fn code_sections(files: &[&Elf<'_>]) -> Vec<Range<u64>> {
    let sections = files.iter().flat_map(|elf| elf.object().sections());
    sections
        .filter(|section| matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_EXECINSTR)))
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect()
}
