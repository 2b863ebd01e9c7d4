//! Where each function of a file starts and ends, by its symbols, Go's table and its unwind entries.

use std::cell::OnceCell;
use std::ops::Range;

use ebprof_ebpf::unwind::{Aarch64, Architecture as _, RuleKind, X86_64};

use super::cfi::Cfi;
use super::demangle::{Binding, Piece, split_symbol};
use super::go::GoTable;
use super::plt::plt_ranges;
use super::symbols::{CodeKind, Symbol, code_symbols, is_code};
use super::{Arch, Elf, ElfAddress};

/// How far code is taken to reach when nothing says where it ends.
const MAX_GAP_BYTES: u64 = 4096;

/// Whose a stretch of code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A function's, which starts where the stretch does.
    Function,
    /// It holds the cold blocks of some function.
    Cold,
    /// The linker's.
    Plt,
    /// Nothing tells, nor where it ends.
    Gap,
}

/// The functions of one file.
pub struct Layout<'a> {
    pub elf: &'a Elf<'a>,
    /// By address.
    pub symbols: Vec<Symbol<'a>>,
    pub go: Option<GoTable<'a>>,
    /// The positions in `symbols` of the longest at each address, for those that have a length.
    sized: Vec<u32>,
    /// The positions of those that are not local, by name.
    exports: OnceCell<Vec<u32>>,
    cfi: Cfi,
    plt: Vec<Range<ElfAddress>>,
}

impl<'a> Layout<'a> {
    pub fn new(elf: &'a Elf<'a>, debug: Option<&'a Elf<'a>>) -> Self {
        let (cfi, go) = (Cfi::new(elf), GoTable::parse(elf));
        let sources = debug.into_iter().chain([elf]);
        let mut symbols: Vec<_> = sources
            .flat_map(|source| code_symbols(elf, source))
            .collect();
        symbols.retain(|symbol| {
            let address = symbol.address;
            let has_entry = || {
                cfi.entry_at(elf, address)
                    .is_some_and(|code| code.start == address)
            };
            let in_go = go.is_some_and(|go| go.function_at(address).is_some());
            !in_go && (symbol.kind != CodeKind::Label || has_entry())
        });
        symbols.extend(
            go.iter()
                .flat_map(GoTable::functions)
                .map(|function| Symbol {
                    name: function.name,
                    address: function.range.start,
                    size: function.range.end.0.saturating_sub(function.range.start.0),
                    binding: Binding::Global,
                    file: None,
                    kind: CodeKind::Go,
                }),
        );
        symbols.sort_unstable_by_key(|symbol| {
            (
                symbol.address,
                !symbol.size,
                symbol.name,
                symbol.binding,
                symbol.file.is_none(),
            )
        });
        symbols.dedup_by_key(|symbol| (symbol.address, symbol.name));

        let mut sized: Vec<_> = (0..symbols.len() as u32).collect();
        sized.dedup_by_key(|&mut position| symbols[position as usize].address);
        sized.retain(|&position| symbols[position as usize].size > 0);
        let plt = plt_ranges(elf);
        Self {
            elf,
            symbols,
            go,
            sized,
            exports: OnceCell::new(),
            cfi,
            plt,
        }
    }

    /// The symbols whose addresses are in this range.
    pub fn symbols_in(&self, range: Range<u64>) -> &[Symbol<'a>] {
        let position = |address| {
            self.symbols
                .partition_point(|symbol| symbol.address.0 < address)
        };
        let first = position(range.start);
        &self.symbols[first..position(range.end).max(first)]
    }

    /// The symbols of this address.
    pub fn symbols_at(&self, address: u64) -> &[Symbol<'a>] {
        self.symbols_in(address..address.saturating_add(1))
    }

    /// The addresses that other modules know by this name, one for each of its versions.
    pub fn exported(&self, name: &str) -> Vec<u64> {
        let symbol = |position: &u32| &self.symbols[*position as usize];
        let exports = self.exports.get_or_init(|| {
            let mut exports: Vec<_> = (0..self.symbols.len() as u32).collect();
            exports.retain(|position| symbol(position).binding != Binding::Local);
            exports.sort_by_key(|position| symbol(position).name);
            exports
        });
        let first = exports.partition_point(|position| symbol(position).name < name);
        let named = exports[first..]
            .iter()
            .map(symbol)
            .take_while(|symbol| symbol.name == name);
        named.map(|symbol| symbol.address.0).collect()
    }

    /// Whether calls may go to this address, as they do not to cold blocks or into a function.
    pub fn starts_function(&self, address: u64) -> bool {
        matches!(self.extent_at(address), Some((range, Owner::Function)) if range.start == address)
    }

    /// The stretch of code around an address.
    pub fn extent_at(&self, address: u64) -> Option<(Range<u64>, Owner)> {
        if !is_code(self.elf, address) {
            return None;
        }
        let at = ElfAddress(address);
        let (range, owner) = match self.plt.iter().find(|range| range.contains(&at)) {
            Some(plt) => (plt.start.0..plt.end.0, Owner::Plt),
            None => (self.named_extent(address))
                .or_else(|| self.unwind_extent(at))
                .unwrap_or_else(|| self.gap(address)),
        };
        let loaded = self.elf.bytes_from(ElfAddress(range.start))?.len() as u64;
        let range = range.start..range.end.min(range.start + loaded);
        range.contains(&address).then_some((range, owner))
    }

    /// A symbol's length is believed only up to the next, so that no code is decoded over and over.
    fn named_extent(&self, address: u64) -> Option<(Range<u64>, Owner)> {
        let symbol = |position: &u32| &self.symbols[*position as usize];
        let after = self
            .sized
            .partition_point(|position| symbol(position).address.0 <= address);
        let own = symbol(self.sized[..after].last()?);
        let next = self
            .sized
            .get(after)
            .map_or(u64::MAX, |next| symbol(next).address.0);
        let range = own.address.0..own.address.0.saturating_add(own.size).min(next);
        range
            .contains(&address)
            .then(|| (range, owner_by_name(own)))
    }

    fn unwind_extent(&self, address: ElfAddress) -> Option<(Range<u64>, Owner)> {
        let code = self.cfi.entry_at(self.elf, address)?;
        let at_entry = match self.elf.arch()? {
            Arch::X86_64 => X86_64::AT_ENTRY,
            Arch::Aarch64 => Aarch64::AT_ENTRY,
        };
        let has_frame = || {
            self.cfi.rule_at(self.elf, code.start).is_some_and(|rule| {
                let same = (rule.base, rule.offset) == (at_entry.base, at_entry.offset);
                rule.kind != RuleKind::OUTERMOST && !same
            })
        };
        let owner = match self.symbols_at(code.start.0).first() {
            Some(symbol) => owner_by_name(symbol),
            None if has_frame() => Owner::Cold,
            None => Owner::Function,
        };
        Some((code.start.0..code.end.0, owner))
    }

    fn gap(&self, address: u64) -> (Range<u64>, Owner) {
        let ahead = address + 1..address.saturating_add(MAX_GAP_BYTES);
        let next_entry = (self.cfi)
            .first_entry(self.elf, ElfAddress(ahead.start)..ElfAddress(ahead.end))
            .map(|code| code.start);
        let next_symbol = self
            .symbols_in(ahead.clone())
            .first()
            .map(|symbol| symbol.address);
        let end = next_entry.into_iter().chain(next_symbol).min();
        (address..end.map_or(ahead.end, |end| end.0), Owner::Gap)
    }
}

/// The piece of its function that a symbol names.
pub fn piece_of<'a>(symbol: &Symbol<'a>) -> (&'a str, Piece) {
    match symbol.kind {
        CodeKind::Go => (symbol.name, Piece::Whole),
        _ => split_symbol(symbol.name),
    }
}

fn owner_by_name(symbol: &Symbol<'_>) -> Owner {
    match piece_of(symbol).1 {
        Piece::Cold => Owner::Cold,
        _ => Owner::Function,
    }
}
