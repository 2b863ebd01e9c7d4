//! The headers of an ELF file, and the two ways to say where something is in it.

use std::ops::Range;

use object::{Object as _, ObjectSection as _, ObjectSegment as _, SegmentFlags};

/// A link-time address, as symbols and unwind entries give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElfAddress(pub u64);

/// A position in a file, as mappings and uprobes give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An instruction set that ebprof can unwind and probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

/// Bytes that are not a readable ELF file.
#[derive(Debug, thiserror::Error)]
#[error("not a valid ELF file: {0}")]
pub struct ElfError(#[from] object::Error);

/// The part of a loaded segment that comes from the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Where it starts in memory.
    pub address: ElfAddress,
    /// Where it starts in the file.
    pub offset: FileOffset,
    /// Its length in bytes.
    pub size: u64,
    /// Whether it holds code.
    pub executable: bool,
}

impl Segment {
    /// The address of the byte at this offset, if it is code in this segment.
    pub fn address_of(&self, offset: FileOffset) -> Option<ElfAddress> {
        let within = offset
            .0
            .checked_sub(self.offset.0)
            .filter(|&within| within < self.size)?;
        self.executable
            .then_some(ElfAddress(self.address.0 + within))
    }
}

/// A view of an ELF file. It reads only the headers, so it is cheap to make again.
pub struct Elf<'data> {
    data: &'data [u8],
    object: object::File<'data>,
    segments: Vec<Segment>,
}

impl<'data> Elf<'data> {
    /// Reads the headers.
    pub fn parse(data: &'data [u8]) -> Result<Self, ElfError> {
        let object = object::File::parse(data)?;
        let segments = object
            .segments()
            .filter_map(|segment| {
                let (offset, size) = segment.file_range();
                segment.address().checked_add(size)?;
                let in_file = (data.len() as u64).checked_sub(offset)?;
                Some(Segment {
                    address: ElfAddress(segment.address()),
                    offset: FileOffset(offset),
                    size: size.min(in_file),
                    executable: matches!(segment.flags(),
                        SegmentFlags::Elf { p_flags, .. } if p_flags.contains(object::elf::PF_X)),
                })
            })
            .collect();
        Ok(Self {
            data,
            object,
            segments,
        })
    }

    /// The parsed file, for what has no method here.
    pub fn object(&self) -> &object::File<'data> {
        &self.object
    }

    /// Its instruction set, unless that is a 32-bit or a foreign one.
    pub fn arch(&self) -> Option<Arch> {
        match self.object.architecture() {
            object::Architecture::X86_64 => Some(Arch::X86_64),
            object::Architecture::Aarch64 => Some(Arch::Aarch64),
            _ => None,
        }
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&'data [u8]> {
        self.object.build_id().ok().flatten()
    }

    /// The loaded segments.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Where the byte at this address is in the file.
    pub fn offset_of(&self, address: ElfAddress) -> Option<FileOffset> {
        let (segment, within) = self.segment_at(address)?;
        Some(FileOffset(segment.offset.0 + within))
    }

    /// The bytes from this address to the end of its segment.
    pub fn bytes_from(&self, address: ElfAddress) -> Option<&'data [u8]> {
        let (segment, within) = self.segment_at(address)?;
        let start = segment.offset.0;
        self.data
            .get((start + within) as usize..(start + segment.size) as usize)
    }

    /// The bytes at these addresses, if one segment holds them all.
    pub fn bytes(&self, range: Range<ElfAddress>) -> Option<&'data [u8]> {
        let size = range.end.0.checked_sub(range.start.0)?;
        self.bytes_from(range.start)?.get(..size as usize)
    }

    /// The address and the stored bytes of a section.
    pub fn section(&self, name: &str) -> Option<(ElfAddress, &'data [u8])> {
        let section = self.object.section_by_name(name)?;
        Some((ElfAddress(section.address()), section.data().ok()?))
    }

    /// The segment that holds an address, and how far into it that is.
    pub(super) fn segment_at(&self, address: ElfAddress) -> Option<(&Segment, u64)> {
        self.segments.iter().find_map(|segment| {
            let within = address.0.checked_sub(segment.address.0)?;
            (within < segment.size).then_some((segment, within))
        })
    }
}
