//! DWARF sections, mapped or inflated.

use std::borrow::Cow;
use std::fs::File;

use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use typed_arena::Arena;

use crate::binary::UNUSED_DWARF;
use crate::binary::{Elf, StoredSection};
use crate::kernel::sys::MappedFile;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Owns the files and the inflated sections that readers borrow.
#[derive(Default)]
pub struct Store {
    files: Arena<MappedFile>,
    inflated: Arena<Vec<u8>>,
}

impl Store {
    pub fn elf(&self, file: &File) -> anyhow::Result<Elf<'_>> {
        Ok(Elf::parse(self.files.alloc(MappedFile::new(file)?))?)
    }

    /// The wanted sections of a file. The others are empty.
    pub fn sections<'a>(
        &'a self,
        elf: &Elf<'a>,
        wanted: impl Fn(SectionId) -> bool,
    ) -> anyhow::Result<DwarfSections<Reader<'a>>> {
        DwarfSections::load(|id| {
            if UNUSED_DWARF.contains(&id) || !wanted(id) {
                return Ok(Reader::default());
            }
            self.section(elf, id.name())
        })
    }

    pub fn section<'a>(&'a self, elf: &Elf<'a>, name: &str) -> anyhow::Result<Reader<'a>> {
        let bytes = match StoredSection::find(elf, name)?.bytes()? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.inflated.alloc(bytes),
        };
        Ok(Reader::new(bytes, LittleEndian))
    }
}
