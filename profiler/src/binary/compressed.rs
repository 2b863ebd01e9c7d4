//! Sections that are stored compressed.

use std::borrow::Cow;
use std::io::{self, Read};

use gimli::SectionId;
use object::{CompressedData, CompressionFormat, Object as _, ObjectSection as _};

use super::Elf;

/// DWARF sections that say nothing of functions and lines, and so are never inflated.
pub const UNUSED_DWARF: [SectionId; 6] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugNames,
    SectionId::DebugTypes,
];

/// The most that one section may inflate to.
pub const MAX_INFLATED_BYTES: u64 = 4 << 30;
/// The same for MiniDebugInfo, which holds only symbols.
const MAX_MINI_DEBUG_BYTES: u64 = 256 << 20;

/// A section as the file stores it.
#[derive(Clone, Copy)]
pub struct StoredSection<'data>(CompressedData<'data>);

impl<'data> StoredSection<'data> {
    /// A section, under its own name or an older tool's `.zdebug_` one. A missing one is empty.
    pub fn find(elf: &Elf<'data>, name: &str) -> io::Result<Self> {
        let object = elf.object();
        let section = (object.section_by_name(name))
            .or_else(|| object.section_by_name(&name.replacen(".debug_", ".zdebug_", 1)));
        let stored = section.map_or(Ok(CompressedData::none(&[])), |s| s.compressed_data());
        stored.map(Self).map_err(io::Error::other)
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.data.is_empty()
    }

    /// Whether it must be inflated.
    pub fn is_compressed(&self) -> bool {
        self.0.format != CompressionFormat::None
    }

    /// Its contents, inflated as they are read.
    pub fn reader(&self) -> io::Result<impl Read + use<'data>> {
        let CompressedData {
            format,
            data,
            uncompressed_size,
        } = self.0;
        let reader: Box<dyn Read> = match format {
            CompressionFormat::None => Box::new(data),
            _ if uncompressed_size > MAX_INFLATED_BYTES => {
                let limit = MAX_INFLATED_BYTES >> 30;
                return Err(io::Error::other(format!(
                    "a section is larger than {limit} GiB"
                )));
            }
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(data)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(data)?),
            _ => return Err(io::Error::other("a section has an unknown compression")),
        };
        Ok(reader.take(uncompressed_size))
    }

    /// Its contents.
    pub fn bytes(&self) -> io::Result<Cow<'data, [u8]>> {
        if !self.is_compressed() {
            return Ok(self.0.data.into());
        }
        let (mut reader, mut bytes) = (self.reader()?, Vec::new());
        bytes.try_reserve_exact(self.0.uncompressed_size as usize)?;
        reader.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// MiniDebugInfo: an ELF file inside a stripped one, with the symbols that `.dynsym` lacks.
pub fn mini_debug_info(elf: &Elf<'_>) -> io::Result<Option<Vec<u8>>> {
    let Some((_, stored)) = elf.section(".gnu_debugdata") else {
        return Ok(None);
    };
    let stream = liblzma::stream::Stream::new_stream_decoder(MAX_MINI_DEBUG_BYTES, 0)?;
    let mut bytes = Vec::new();
    liblzma::bufread::XzDecoder::new_stream(stored, stream)
        .take(MAX_MINI_DEBUG_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
