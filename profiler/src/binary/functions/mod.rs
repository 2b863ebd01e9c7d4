//! Finds the functions that a pattern names.

mod group;
mod inlined;
mod miss;
mod search;
mod select;

use std::cell::OnceCell;
use std::collections::HashMap;

pub use group::{best, told_apart};
pub use miss::Miss;
pub use select::{Module, Selection, select};

use super::layout::{Layout, Owner};
use super::symbols::Symbol;
use super::{Elf, ElfAddress, FileOffset};
use crate::profile::{Fit, Pattern, file_name, gap_name};
use inlined::Inlined;

/// The functions of one file.
pub struct Catalog<'a> {
    elf: &'a Elf<'a>,
    debug: Option<&'a Elf<'a>>,
    file_name: &'a str,
    layout: OnceCell<Layout<'a>>,
    inlined: OnceCell<Inlined>,
}

/// A function as its programmer knows it, with all the copies that the compiler made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// As reports print it.
    pub name: String,
    /// As in the symbol table, where that differs.
    pub mangled: Option<String>,
    /// The other names of the same code, whose calls cannot be told from its own.
    pub aliases: Vec<String>,
    /// Where it starts; for an IFUNC, where its resolver does. With the file, this identifies it.
    pub entry: ElfAddress,
    /// Whether the pattern named it in full, with no wildcard.
    pub named: bool,
    /// Where it and each of its copies start, `entry` first.
    pub copies: Vec<ElfAddress>,
}

impl<'a> Catalog<'a> {
    /// Reads nothing until it is asked. `path` gives unnamed functions their names, and `debug` is
    /// a separate file with symbols or DWARF.
    pub fn new(path: &'a str, elf: &'a Elf<'a>, debug: Option<&'a Elf<'a>>) -> Self {
        Self {
            elf,
            debug,
            file_name: file_name(path),
            layout: OnceCell::new(),
            inlined: OnceCell::new(),
        }
    }

    /// The functions that fit a pattern, by address, taking this file for the module that it names.
    pub fn find(&self, pattern: &Pattern) -> Vec<Function> {
        self.find_in(pattern, true)
    }

    /// The function that starts at an address, whether it has a name or not.
    pub fn function_at(&self, entry: ElfAddress) -> Option<Function> {
        let layout = self.layout();
        let Some(symbol) = group::best(layout.symbols_at(entry.0).iter()) else {
            return layout.starts_function(entry.0).then(|| Function {
                name: gap_name(self.file_name, entry.0),
                mangled: None,
                aliases: Vec::new(),
                entry,
                named: true,
                copies: vec![entry],
            });
        };
        let namesakes = search::namesakes(layout, &search::name_of(symbol));
        let mut functions = group::functions(layout, namesakes).into_iter();
        functions.find(|function| function.copies.contains(&entry))
    }

    /// For each offset, the function that holds the code there.
    pub fn functions_around(
        &self,
        offsets: impl Iterator<Item = FileOffset>,
    ) -> Vec<Option<Function>> {
        let mut by_start = HashMap::new();
        let function = |offset| {
            let mut segments = self.elf.segments().iter();
            let address = segments.find_map(|segment| segment.address_of(offset))?;
            let start = ElfAddress(self.start_around(address.0)?);
            by_start
                .entry(start)
                .or_insert_with(|| self.function_at(start))
                .clone()
        };
        offsets.map(function).collect()
    }

    /// Whether the compiler put the function's code into some caller, where no probe sees the call.
    /// Only debug information and Go's table tell.
    pub fn is_inlined(&self, function: &Function) -> bool {
        let inlined = self.inlined();
        function.copies.iter().any(|&entry| {
            let named = |symbol: &Symbol<'_>| inlined.has_symbol(symbol);
            inlined.has_entry(entry) || self.layout().symbols_at(entry.0).iter().any(named)
        })
    }

    pub(super) fn layout(&self) -> &Layout<'a> {
        self.layout
            .get_or_init(|| Layout::new(self.elf, self.debug))
    }

    fn inlined(&self) -> &Inlined {
        (self.inlined).get_or_init(|| Inlined::read(self.layout(), self.debug))
    }

    /// Outside the pattern's module, only a function whose name is the whole pattern fits.
    fn find_in(&self, pattern: &Pattern, in_module: bool) -> Vec<Function> {
        if let Some(address) = pattern.address() {
            let function = in_module.then(|| self.function_at(ElfAddress(address)));
            return function.flatten().into_iter().collect();
        }
        let layout = self.layout();
        let (symbols, fit) = search::matching(layout, pattern, in_module);
        let mut functions = group::functions(layout, symbols);
        // A pattern such as `helper (a.c)` picks one of the functions that share a name.
        if search::names_a_place(pattern) {
            functions.retain(|function| pattern.matches_name(&function.name));
        }
        for function in &mut functions {
            function.named = fit == Some(Fit::Full);
        }
        functions
    }

    /// How well the functions that [`Self::find_in`] gives fit, at less cost where it can be.
    fn fit_in(&self, pattern: &Pattern, in_module: bool) -> Option<Fit> {
        if pattern.has_wildcard() && !pattern.may_be_literal() {
            return search::first_fit(self.layout(), pattern, in_module);
        }
        let is_full = self.find_in(pattern, in_module).first()?.named;
        Some(if is_full { Fit::Full } else { Fit::Wildcard })
    }

    /// The start of the function that holds an address.
    fn start_around(&self, address: u64) -> Option<u64> {
        let (range, owner) = self.layout().extent_at(address)?;
        (owner == Owner::Function).then_some(range.start)
    }
}
