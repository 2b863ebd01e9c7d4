//! Go's own table of functions and lines, which its runtime needs and so survives stripping.
//!
//! The layouts are those of `runtime/symtab.go` and `runtime/runtime2.go`, from Go 1.18 on.

mod locate;
mod values;

use std::ops::Range;

use super::{Elf, ElfAddress};
use values::Values;

/// Which of a function's per-address tables holds indices into its tree of inlined calls.
const PCDATA_INLINE_INDEX: u32 = 2;
/// Which of a function's data blocks is that tree.
const FUNCDATA_INLINE_TREE: u32 = 3;
/// Far deeper than the compiler inlines. It ends the walk of a tree that has a cycle.
const MAX_INLINE_DEPTH: usize = 128;

/// What differs between the versions of the table.
#[derive(Clone, Copy)]
struct Layout {
    magic: u32,
    /// The fixed part of a `_func`, which ends in its id, flags, padding and number of data blocks.
    function_bytes: usize,
    /// The size of an `inlinedCall`, and where its name and the address of its call are.
    inlined_call: (usize, usize, usize),
    /// Which word of `moduledata` points to the data blocks.
    data_blocks_word: u64,
}

const LAYOUTS: [Layout; 2] = [
    // Go 1.18
    Layout {
        magic: 0xffff_fff0,
        function_bytes: 40,
        inlined_call: (20, 12, 16),
        data_blocks_word: 38,
    },
    // Go 1.20
    Layout {
        magic: 0xffff_fff1,
        function_bytes: 44,
        inlined_call: (16, 4, 8),
        data_blocks_word: 40,
    },
];

/// The table of one Go program. It borrows the file's bytes and holds nothing else.
#[derive(Clone, Copy)]
pub struct GoTable<'data> {
    layout: Layout,
    /// The size that every instruction is a multiple of.
    quantum: u8,
    text: u64,
    /// For each function and then for the end of the code: its offset in the code and in `records`.
    index: &'data [[u8; 8]],
    records: &'data [u8],
    names: &'data [u8],
    unit_files: &'data [u8],
    files: &'data [u8],
    values: &'data [u8],
    data_blocks: &'data [u8],
}

/// A Go function, or one in Go's assembly language.
#[derive(Clone)]
pub struct GoFunction<'data> {
    /// As a Go programmer writes it, such as `net/http.(*conn).serve`.
    pub name: &'data str,
    /// Its code, without the padding after it.
    pub range: Range<ElfAddress>,
    table: GoTable<'data>,
    record: &'data [u8],
}

/// A place in Go source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoFrame<'data> {
    /// The function.
    pub name: &'data str,
    /// The source file.
    pub file: Option<&'data str>,
    /// The line, or 0.
    pub line: u32,
}

impl<'data> GoTable<'data> {
    /// The table of a 64-bit program built by Go 1.18 or later.
    pub fn parse(elf: &Elf<'data>) -> Option<Self> {
        locate::headers(elf).find_map(|address| Self::at(elf, address))
    }

    fn at(elf: &Elf<'data>, address: ElfAddress) -> Option<Self> {
        let header = elf.bytes_from(address)?;
        let layout = layout_of(header)?;
        let word = |index: usize| u64_at(header, 8 + 8 * index);
        let part = |index| header.get(word(index)? as usize..);
        let records = part(7)?;
        let count = (word(0)? as usize).checked_add(1)?;
        let index = records.as_chunks().0.get(..count)?;
        let module = locate::ModuleData::find(elf, address, word(3)?)?;
        let data_blocks = module.word(layout.data_blocks_word);
        Some(Self {
            layout,
            quantum: header[6],
            text: module.word(locate::TEXT_WORD)?,
            index,
            records,
            names: part(3)?,
            unit_files: part(4)?,
            files: part(5)?,
            values: part(6)?,
            data_blocks: (data_blocks.and_then(|at| elf.bytes_from(ElfAddress(at)))).unwrap_or(&[]),
        })
    }

    /// Every function, by address.
    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'data>> + use<'data> {
        let table = *self;
        (0..self.index.len()).filter_map(move |position| table.function(position))
    }

    /// The functions that overlap a range, by address.
    pub fn functions_in(
        &self,
        range: Range<ElfAddress>,
    ) -> impl Iterator<Item = GoFunction<'data>> + use<'data> {
        let table = *self;
        let position = |address: ElfAddress| {
            let offset = address.0.saturating_sub(self.text);
            (self.index).partition_point(|entry| u32_at(entry, 0).map(u64::from) <= Some(offset))
        };
        (position(range.start).saturating_sub(1)..position(range.end))
            .filter_map(move |position| table.function(position))
            .filter(move |function| {
                function.range.start < range.end && range.start < function.range.end
            })
    }

    /// The function that holds an address.
    pub fn function_at(&self, address: ElfAddress) -> Option<GoFunction<'data>> {
        self.functions_in(address..ElfAddress(address.0.checked_add(1)?))
            .next()
    }

    fn function(&self, position: usize) -> Option<GoFunction<'data>> {
        let start_of = |position: usize| {
            let offset = u32_at(self.index.get(position)?, 0)?;
            self.text.checked_add(offset.into()).map(ElfAddress)
        };
        let record = (self.records).get(u32_at(self.index.get(position)?, 4)? as usize..)?;
        let mut function = GoFunction {
            name: text_at(self.names, u32_at(record, 4)?)?,
            range: start_of(position)?..start_of(position + 1)?,
            table: *self,
            record,
        };
        // C code that Go's linker took in is listed too, but has no tables.
        function.range.end = function.frame_sizes().last()?.0.end;
        Some(function)
    }
}

impl<'data> GoFunction<'data> {
    /// How far the stack pointer is below its value at the entry, for each stretch of the code.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (Range<ElfAddress>, i32)> + use<'data> {
        self.values(16)
    }

    /// Whether stacks begin with it, as with `runtime.goexit` and `runtime.mstart`.
    pub fn is_outermost(&self) -> bool {
        self.flags() & 1 != 0
    }

    /// Whether it loads the stack pointer, so that [`Self::frame_sizes`] may not hold.
    pub fn switches_stack(&self) -> bool {
        self.flags() & 2 != 0
    }

    /// The functions inlined at an address, innermost first, and then this one.
    pub fn frames(&self, mut address: ElfAddress) -> Vec<GoFrame<'data>> {
        let mut frames = Vec::new();
        while frames.len() < MAX_INLINE_DEPTH
            && let Some((name, call)) = self.inlined_at(address)
        {
            frames.push(self.frame(name, address));
            address = call;
        }
        frames.push(self.frame(self.name, address));
        frames
    }

    /// The functions that were inlined into this one, some more than once.
    pub fn inlined_names(&self) -> Vec<&'data str> {
        let stretches = self.inlined_calls().filter(|&(_, index)| index >= 0);
        let calls = stretches.filter_map(|(_, index)| self.inlined_call(index as usize));
        calls.map(|(name, _)| name).collect()
    }

    fn frame(&self, name: &'data str, address: ElfAddress) -> GoFrame<'data> {
        let file = self.values(20).at(address).and_then(|file| {
            let position = u32_at(self.record, 32)? as usize + file as usize;
            text_at(
                self.table.files,
                u32_at(self.table.unit_files, 4 * position)?,
            )
        });
        let line = self.values(24).at(address).unwrap_or(0);
        GoFrame { name, file, line }
    }

    /// The function inlined at an address, and an address that stands for the call of it.
    fn inlined_at(&self, address: ElfAddress) -> Option<(&'data str, ElfAddress)> {
        self.inlined_call(self.inlined_calls().at(address)? as usize)
    }

    /// For each stretch of its code, the position of the call that is inlined there.
    fn inlined_calls(&self) -> Values<'data> {
        self.values(self.table.layout.function_bytes + 4 * PCDATA_INLINE_INDEX as usize)
    }

    fn inlined_call(&self, index: usize) -> Option<(&'data str, ElfAddress)> {
        let Layout {
            function_bytes,
            inlined_call: (size, name_at, call_at),
            ..
        } = self.table.layout;
        let tables = u32_at(self.record, 28)?;
        let blocks = *self.record.get(function_bytes - 1)?;
        if tables <= PCDATA_INLINE_INDEX || u32::from(blocks) <= FUNCDATA_INLINE_TREE {
            return None;
        }
        let block_at = function_bytes + 4 * (tables as usize + FUNCDATA_INLINE_TREE as usize);
        let tree = u32_at(self.record, block_at)? as usize;
        let call = self.table.data_blocks.get(tree + size * index..)?;
        let name = text_at(self.table.names, u32_at(call, name_at)?)?;
        let call = ElfAddress((self.range.start.0).checked_add(u32_at(call, call_at)?.into())?);
        self.range.contains(&call).then_some((name, call))
    }

    fn flags(&self) -> u8 {
        let flags = self.record.get(self.table.layout.function_bytes - 3);
        flags.copied().unwrap_or(0)
    }

    /// The per-address table whose offset is in this field of the record.
    fn values(&self, field: usize) -> Values<'data> {
        let offset = u32_at(self.record, field).filter(|&offset| offset != 0);
        let bytes = offset.and_then(|offset| self.table.values.get(offset as usize..));
        Values::new(bytes.unwrap_or(&[]), self.range.clone(), self.table.quantum)
    }
}

/// A header starts with its magic number, two zeros, the quantum and the size of a pointer.
fn layout_of(header: &[u8]) -> Option<Layout> {
    let magic = u32_at(header, 0)?;
    let layout = LAYOUTS.into_iter().find(|layout| layout.magic == magic)?;
    matches!(header.get(4..8)?, [0, 0, 1 | 4, 8]).then_some(layout)
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The string that starts at an offset of a table of strings.
fn text_at(table: &[u8], at: u32) -> Option<&str> {
    let (before, from) = table.split_at_checked(at as usize)?;
    let from = &from[..from.len().min(1 << 16)];
    let text = std::ffi::CStr::from_bytes_until_nul(from)
        .ok()?
        .to_str()
        .ok()?;
    (before.last().is_none_or(|&byte| byte == 0) && !text.is_empty()).then_some(text)
}
