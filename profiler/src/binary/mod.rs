//! One ELF file: its functions, unwind rows and probe sites, as pure functions of its bytes.

pub mod cfi;
mod compressed;
pub mod demangle;
mod elf;
pub mod functions;
pub mod go;
mod layout;
pub mod plt;
pub mod probe;
mod relocations;
pub mod symbols;

pub use compressed::{MAX_INFLATED_BYTES, StoredSection, UNUSED_DWARF, mini_debug_info};
pub use elf::{Arch, Elf, ElfAddress, ElfError, FileOffset, Segment};
