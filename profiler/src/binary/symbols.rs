//! The symbols of a file that name code.

use object::elf::{STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};
use object::{Object as _, ObjectSymbol, SymbolFlags, SymbolKind};

use super::demangle::Binding;
use super::{Elf, ElfAddress};

/// A name for the code at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'data> {
    /// As the table has it.
    pub name: &'data str,
    /// Where the code starts.
    pub address: ElfAddress,
    /// Its length in bytes, or 0 if the table does not say.
    pub size: u64,
    /// How widely it is visible.
    pub binding: Binding,
    /// The source file that it is local to, and a number that tells files of one name apart.
    pub file: Option<(u32, &'data str)>,
    /// What is at the address.
    pub kind: CodeKind,
}

/// What a [`Symbol`] points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeKind {
    /// A function.
    Function,
    /// An IFUNC's resolver, which returns the code that calls go to.
    Resolver,
    /// A label in assembly language, which may as well stand on data.
    Label,
    /// A function from Go's own table.
    Go,
}

/// The symbols in the tables of `source` that point into the code of `elf`. The two are the same
/// file, or `source` is the debug file.
pub fn code_symbols<'data>(elf: &Elf<'_>, source: &Elf<'data>) -> Vec<Symbol<'data>> {
    let symbols = symbols(source).filter(|symbol| is_code(elf, symbol.address.0));
    symbols.collect()
}

/// The functions and labels in a file's tables, wherever they point.
pub fn symbols<'data>(source: &Elf<'data>) -> impl Iterator<Item = Symbol<'data>> {
    symbols_named_if(source, |_, _| true)
}

/// The same, with an empty name for each whose address and size are not wanted. In a large file,
/// names take most of the time.
pub fn symbols_named_if<'data>(
    source: &Elf<'data>,
    is_wanted: impl Fn(ElfAddress, u64) -> bool + Copy,
) -> impl Iterator<Item = Symbol<'data>> {
    let tables = [source.object().symbols(), source.object().dynamic_symbols()];
    tables.into_iter().flat_map(move |table| {
        let mut file = None;
        table.enumerate().filter_map(move |(position, symbol)| {
            if symbol.kind() == SymbolKind::File {
                // The linker lists the hidden symbols of all files under an empty name.
                let name = symbol.name().ok().filter(|name| !name.is_empty());
                file = name.map(|name| (position as u32, name));
            }
            convert(
                &symbol,
                file,
                is_wanted(ElfAddress(symbol.address()), symbol.size()),
            )
        })
    })
}

/// Whether the file loads an instruction, or something among them, at this address.
pub fn is_code(elf: &Elf<'_>, address: u64) -> bool {
    let mut code = elf.segments().iter().filter(|segment| segment.executable);
    code.any(|segment| address.wrapping_sub(segment.address.0) < segment.size)
}

fn convert<'data>(
    symbol: &impl ObjectSymbol<'data>,
    file: Option<(u32, &'data str)>,
    is_named: bool,
) -> Option<Symbol<'data>> {
    let SymbolFlags::Elf { st_info, .. } = symbol.flags() else {
        return None;
    };
    let kind = match st_info.st_type() {
        STT_FUNC => CodeKind::Function,
        STT_GNU_IFUNC => CodeKind::Resolver,
        STT_NOTYPE => CodeKind::Label,
        _ => return None,
    };
    let binding = match (symbol.is_weak(), symbol.is_local()) {
        (true, _) => Binding::Weak,
        (_, true) => Binding::Local,
        _ => Binding::Global,
    };
    symbol.section_index()?;
    // Arm's `$x` and `$d` only mark where code and data begin.
    let name = if is_named { symbol.name().ok()? } else { "" };
    (!is_named || !name.is_empty() && !name.starts_with('$')).then_some(Symbol {
        name,
        address: ElfAddress(symbol.address()),
        size: symbol.size(),
        binding,
        file: file.filter(|_| binding == Binding::Local),
        kind,
    })
}
