//! Finds Go's table, and the runtime's description of the program, in a file with no symbols.

use object::{Object as _, ObjectSection as _};

use super::{layout_of, u64_at};
use crate::binary::relocations::{Target, relocations};
use crate::binary::{Elf, ElfAddress};

/// Which word of `moduledata` is the address that code offsets count from.
pub const TEXT_WORD: u64 = 22;

/// The addresses that look like the table's header.
pub fn headers<'data>(elf: &Elf<'data>) -> impl Iterator<Item = ElfAddress> + use<'data> {
    let own = [".gopclntab", ".data.rel.ro.gopclntab"].map(|name| elf.section(name));
    // A C linker that makes a position-independent program merges the table with other data.
    let merged = elf
        .section(".go.buildinfo")
        .and(elf.section(".data.rel.ro"));
    (own.into_iter().chain([merged]).flatten())
        .flat_map(|(address, bytes)| words(address, bytes))
        .filter_map(|(address, bytes)| layout_of(bytes).and(Some(address)))
        .take(4)
}

/// The runtime's `moduledata`.
pub struct ModuleData<'elf, 'data> {
    elf: &'elf Elf<'data>,
    address: ElfAddress,
}

impl<'elf, 'data> ModuleData<'elf, 'data> {
    /// It starts with the address of the header and that of the names, which are so far into it.
    pub fn find(elf: &'elf Elf<'data>, header: ElfAddress, names: u64) -> Option<Self> {
        let stored = [".go.module", ".noptrdata"]
            .into_iter()
            .filter_map(|name| elf.object().section_by_name(name))
            .flat_map(|section| words(ElfAddress(section.address()), section.data().unwrap_or(&[])))
            .filter_map(|(address, bytes)| (u64_at(bytes, 0)? == header.0).then_some(address));
        let relocated = relocations(elf)
            .filter_map(|(address, target)| (target == Target::Address(header)).then_some(address));
        (stored.take(16).chain(relocated.take(16)))
            .map(|address| Self { elf, address })
            .find(|module| module.word(1) == header.0.checked_add(names))
    }

    /// One of its pointers. Some linkers leave those to the loader, and store only a zero.
    pub fn word(&self, index: u64) -> Option<u64> {
        let at = ElfAddress(self.address.0.checked_add(8 * index)?);
        let stored = u64_at(self.elf.bytes_from(at)?, 0).filter(|&stored| stored != 0);
        stored.or_else(
            || match relocations(self.elf).find(|(address, _)| *address == at)? {
                (_, Target::Address(target)) => Some(target.0),
                _ => None,
            },
        )
    }
}

fn words(start: ElfAddress, bytes: &[u8]) -> impl Iterator<Item = (ElfAddress, &[u8])> {
    let addresses = (start.0..u64::MAX).step_by(8).map(ElfAddress);
    addresses.zip(bytes.as_chunks::<8>().0.iter().map(|word| &word[..]))
}
