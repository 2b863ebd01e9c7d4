//! Which functions were inlined somewhere, by DWARF or by Go's table.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use gimli::{AttributeValue, DebugInfoOffset, LittleEndian, SectionId, constants as dw};

use crate::binary::demangle::without_hash;
use crate::binary::layout::{Layout, piece_of};
use crate::binary::symbols::Symbol;
use crate::binary::{Elf, ElfAddress, StoredSection, UNUSED_DWARF};

/// How many references lead from an inlined call to the entry with the name, at most.
const MAX_INDIRECTIONS: usize = 4;

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
type Unit<'a> = gimli::Unit<Reader<'a>>;

/// The functions that have inlined copies.
#[derive(Default)]
pub struct Inlined {
    entries: HashSet<ElfAddress>,
    /// Those that may be elsewhere than the unit that inlines them, or nowhere: by [`without_hash`].
    symbols: HashMap<String, String>,
}

/// The entry that describes a function apart from any of its copies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Here(DebugInfoOffset),
    /// In the file that `dwz` made for several to share.
    Shared(DebugInfoOffset),
}

type LineAndColumn = (Option<u64>, Option<u64>);

#[derive(Default)]
struct Uses {
    /// Where it is inlined: the first place, and whether there are others.
    inlined: Option<(LineAndColumn, bool)>,
    entries: Vec<ElfAddress>,
}

#[derive(Default)]
struct Declaration {
    symbol: Option<String>,
    external: bool,
    place: Option<LineAndColumn>,
}

impl Inlined {
    /// Reads as much as is sound.
    pub fn read(layout: &Layout<'_>, debug: Option<&Elf<'_>>) -> Self {
        let mut inlined = Self::default();
        if let Some(go) = &layout.go {
            let names = go.functions().flat_map(|function| function.inlined_names());
            for name in names.collect::<HashSet<_>>() {
                inlined.add_symbol(name.into());
            }
        }
        for elf in debug.into_iter().chain([layout.elf]) {
            let load = |id: SectionId| match UNUSED_DWARF.contains(&id) {
                true => Ok(Cow::default()),
                false => StoredSection::find(elf, id.name())?.bytes(),
            };
            if let Ok(sections) = gimli::DwarfSections::load(load) {
                inlined.add_dwarf(&sections.borrow(|bytes| Reader::new(bytes, LittleEndian)));
            }
        }
        inlined
    }

    pub fn has_entry(&self, entry: ElfAddress) -> bool {
        self.entries.contains(&entry)
    }

    pub fn has_symbol(&self, symbol: &Symbol<'_>) -> bool {
        self.symbols.contains_key(without_hash(piece_of(symbol).0))
    }

    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.symbols.values().map(String::as_str)
    }

    fn add_symbol(&mut self, symbol: String) {
        self.symbols.insert(without_hash(&symbol).into(), symbol);
    }

    fn add_dwarf(&mut self, dwarf: &Dwarf<'_>) {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok().flatten());
        let units: Vec<_> = headers.flat_map(|header| dwarf.unit(header)).collect();
        let mut uses = HashMap::new();
        for unit in &units {
            // What was read before a fault still holds.
            let _ = scan(dwarf, unit, &mut uses);
        }
        for (origin, uses) in uses {
            let Some((place, several)) = uses.inlined else {
                continue;
            };
            let declaration = declaration(dwarf, &units, origin);
            // GCC writes the part that it split from a function and put back as inlined at the
            // declaration.
            if !several && place.1.is_some() && declaration.place == Some(place) {
                continue;
            }
            if let Some(symbol) = declaration.symbol
                && (declaration.external || uses.entries.is_empty())
            {
                self.add_symbol(symbol);
            }
            self.entries.extend(uses.entries);
        }
    }
}

fn origin(unit: &Unit<'_>, value: AttributeValue<Reader<'_>>) -> Option<Origin> {
    match value {
        AttributeValue::UnitRef(offset) => {
            offset.to_debug_info_offset(&unit.header).map(Origin::Here)
        }
        AttributeValue::DebugInfoRef(offset) => Some(Origin::Here(offset)),
        AttributeValue::DebugInfoRefSup(offset) => Some(Origin::Shared(offset)),
        _ => None,
    }
}

fn scan<'a>(
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
    uses: &mut HashMap<Origin, Uses>,
) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    let mut discarded = false;
    while !entries.is_empty() {
        let Some(abbreviation) = entries.read_abbreviation()? else {
            continue;
        };
        let is_function = abbreviation.tag() == dw::DW_TAG_subprogram;
        if !is_function && abbreviation.tag() != dw::DW_TAG_inlined_subroutine {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        let (mut of, mut place, mut starts) = (None, (None, None), Vec::new());
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                dw::DW_AT_abstract_origin => of = origin(unit, attribute.value()),
                dw::DW_AT_call_line => place.0 = attribute.udata_value(),
                dw::DW_AT_call_column => place.1 = attribute.udata_value(),
                dw::DW_AT_low_pc if is_function => {
                    starts.extend(dwarf.attr_address(unit, attribute.value())?);
                }
                dw::DW_AT_ranges if is_function => {
                    let ranges = dwarf.attr_ranges(unit, attribute.value())?;
                    let starts_of = |mut ranges: gimli::RngListIter<Reader<'a>>| {
                        std::iter::from_fn(move || Some(ranges.next().ok()??.begin))
                    };
                    starts.extend(ranges.into_iter().flat_map(starts_of).take(4));
                }
                _ => {}
            }
        }
        if is_function {
            // The linker leaves the entries of the functions that it drops, with no address.
            discarded = matches!(starts[..], [0 | u64::MAX]);
        }
        let Some(of) = of.filter(|_| !discarded) else {
            continue;
        };
        let uses = uses.entry(of).or_default();
        uses.entries.extend(starts.into_iter().map(ElfAddress));
        if !is_function {
            let (first, several) = uses.inlined.get_or_insert((place, false));
            *several |= *first != place;
        }
    }
    Ok(())
}

fn declaration<'a>(dwarf: &Dwarf<'a>, units: &[Unit<'a>], first: Origin) -> Declaration {
    let mut declaration = Declaration::default();
    let (mut next, mut plain_name) = (Some(first), None);
    for _ in 0..MAX_INDIRECTIONS {
        let Some(Origin::Here(offset)) = next else {
            break;
        };
        let after = units.partition_point(|unit| unit.header.debug_info_offset() <= Some(offset));
        let found = units[..after].last().and_then(|unit| {
            let entry = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
            Some((unit, entry))
        });
        let Some((unit, entry)) = found else {
            break;
        };
        let number = |name| entry.attr_value(name)?.udata_value();
        let text = |name| {
            let text = dwarf.attr_string(unit, entry.attr_value(name)?).ok()?;
            Some(text.to_string_lossy().into_owned())
        };
        let line = number(dw::DW_AT_decl_line);
        let place = line.map(|line| (Some(line), number(dw::DW_AT_decl_column)));
        declaration.place = declaration.place.or(place);
        declaration.external |= entry.attr_value(dw::DW_AT_external).is_some();
        declaration.symbol = (declaration.symbol.take())
            .or_else(|| text(dw::DW_AT_linkage_name))
            .or_else(|| text(dw::DW_AT_MIPS_linkage_name));
        plain_name = plain_name.or_else(|| text(dw::DW_AT_name));
        let further = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        next = further
            .into_iter()
            .find_map(|name| origin(unit, entry.attr_value(name)?));
    }
    declaration.external |= declaration.symbol.is_some();
    declaration.symbol = declaration.symbol.or(plain_name);
    declaration
}
