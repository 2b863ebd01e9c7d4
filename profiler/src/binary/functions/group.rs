//! Gathers symbols into functions: copies go together, namesakes apart, and aliases become one.

use std::collections::{BTreeMap, HashMap};

use super::Function;
use super::search::{Named, name_of};
use crate::binary::ElfAddress;
use crate::binary::demangle::{Binding, Piece, alias_rank, may_have_namesakes};
use crate::binary::layout::{Layout, piece_of};
use crate::binary::symbols::{CodeKind, Symbol};
use crate::profile::{file_name, qualified_name};

/// Of the symbols of one address, the one that gives the code its name.
pub fn best<'a, 'b>(symbols: impl Iterator<Item = &'b Symbol<'a>>) -> Option<&'b Symbol<'a>> {
    symbols.min_by_key(|symbol| (symbol.kind != CodeKind::Resolver, rank(symbol)))
}

/// The functions that these symbols belong to, by address.
pub fn functions<'a>(layout: &Layout<'_>, symbols: Vec<Named<'a>>) -> Vec<Function> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (symbol, name) in symbols {
        by_name.entry(name).or_default().push(symbol);
    }
    let mut functions = Vec::new();
    for (name, symbols) in by_name {
        for (unique_name, family) in told_apart(&name, symbols) {
            let mut function = function(layout, &name, &family);
            function.name = unique_name;
            functions.push((family[0], function));
        }
    }
    // Of the names of one address the best stays, and it lists the others among its aliases.
    functions.sort_by_cached_key(|(symbol, function)| (function.entry, rank(symbol)));
    functions.dedup_by(|(_, other), (_, kept)| {
        let same = other.entry == kept.entry;
        if same {
            other.copies.retain(|copy| !kept.copies.contains(copy));
            kept.copies.append(&mut other.copies);
        }
        same
    });
    functions
        .into_iter()
        .map(|(_, function)| function)
        .collect()
}

/// The functions among symbols that print as `name`: each one's own name, and its symbols with the
/// main one first.
pub fn told_apart<'a>(
    name: &str,
    symbols: Vec<&'a Symbol<'a>>,
) -> Vec<(String, Vec<&'a Symbol<'a>>)> {
    let families = families(symbols);
    let mut uses = HashMap::<_, usize>::new();
    for family in &families {
        *uses.entry(source_file(family[0])).or_default() += 1;
    }
    let alone = families.len() == 1;
    let named = families.into_iter().map(|family| {
        let name = match source_file(family[0]) {
            _ if alone || family[0].binding != Binding::Local => name.into(),
            Some(file) if uses[&Some(file)] == 1 => qualified_name(name, file),
            _ => qualified_name(name, &format!("{:#x}", family[0].address.0)),
        };
        (name, family)
    });
    named.collect()
}

fn source_file<'a>(symbol: &Symbol<'a>) -> Option<&'a str> {
    Some(file_name(symbol.file?.1))
}

fn rank<'a>(symbol: &Symbol<'a>) -> impl Ord + use<'a> {
    alias_rank(symbol.name, symbol.binding)
}

/// Splits the symbols of one name by function, each with its main symbol first.
fn families<'a>(mut symbols: Vec<&'a Symbol<'a>>) -> Vec<Vec<&'a Symbol<'a>>> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Key {
        Shared,
        File(u32),
        Address(ElfAddress),
    }
    symbols.sort_by_key(|symbol| {
        let old_version = symbol.name.contains('@') && !symbol.name.contains("@@");
        (
            piece_of(symbol).1,
            symbol.kind != CodeKind::Resolver,
            old_version,
            symbol.address,
        )
    });
    let has_shared = symbols.iter().any(|symbol| symbol.file.is_none());
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for symbol in symbols {
        let (base, piece) = piece_of(symbol);
        let key = match symbol.file {
            _ if symbol.binding != Binding::Local || !may_have_namesakes(base) => Key::Shared,
            // A copy is local even where its function is not.
            Some((file, _)) if piece != Piece::Whole && has_shared => {
                let own = Key::File(file);
                if families.contains_key(&own) {
                    own
                } else {
                    Key::Shared
                }
            }
            Some((file, _)) => Key::File(file),
            // Link-time optimization loses the files, and numbers the namesakes.
            None if piece == Piece::Whole && symbol.name.contains(".lto_priv.") => {
                Key::Address(symbol.address)
            }
            None => Key::Shared,
        };
        families.entry(key).or_default().push(symbol);
    }
    families.into_values().collect()
}

fn function(layout: &Layout<'_>, name: &str, family: &[&Symbol<'_>]) -> Function {
    let main = family[0];
    let mut copies: Vec<_> = family.iter().map(|symbol| symbol.address).collect();
    copies.sort_by_key(|&address| (address != main.address, address));
    copies.dedup();

    // A resolver's own name stands at the address of the IFUNC, but is not a name for its code.
    let others = copies
        .iter()
        .flat_map(|address| layout.symbols_at(address.0));
    let others =
        others.filter(|other| other.kind == CodeKind::Resolver || main.kind != CodeKind::Resolver);
    let mut aliases: Vec<_> = others.map(|other| name_of(other).into_owned()).collect();
    aliases.retain(|alias| alias != name);
    aliases.sort();
    aliases.dedup();

    let base = piece_of(main).0;
    Function {
        name: name.into(),
        mangled: (base != name).then(|| base.into()),
        aliases,
        entry: main.address,
        named: true,
        copies,
    }
}
