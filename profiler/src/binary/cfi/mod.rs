//! Unwind rules for the code of a file: from its call frame information, else from the code itself.

mod aarch64;
mod chunk;
mod convert;
mod go;
mod infer;
mod section;
mod x86_64;

use std::cell::OnceCell;
use std::ops::Range;

pub use chunk::Chunk;
use ebprof_ebpf::unwind::Rule;
use section::{Entry, Section};

use super::go::GoTable;
use super::{Arch, Elf, ElfAddress};

/// The rule from one address up to the next row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// Where it starts to apply.
    pub address: ElfAddress,
    /// The rule.
    pub rule: Rule,
}

/// An index of the unwind entries of one file. Its methods must all be given that same file.
pub struct Cfi {
    eh_frame: Option<Section>,
    /// Read only if `.eh_frame` leaves a gap, since it has to be inflated and sorted.
    debug_frame: OnceCell<Option<Section>>,
}

impl Cfi {
    /// Finds the entries. This reads next to nothing if the linker has indexed them, as is usual.
    pub fn new(elf: &Elf<'_>) -> Self {
        Self {
            eh_frame: Section::eh_frame(elf),
            debug_frame: OnceCell::new(),
        }
    }

    /// The code that one entry covers, which is a function or a part of one.
    pub fn entry_at(&self, elf: &Elf<'_>, address: ElfAddress) -> Option<Range<ElfAddress>> {
        self.entries(elf, byte_at(address)).pop()
    }

    /// The code of every entry that overlaps this range, in order.
    pub fn entries(&self, elf: &Elf<'_>, range: Range<ElfAddress>) -> Vec<Range<ElfAddress>> {
        let entries = self.overlapping(elf, range);
        entries.into_iter().map(|(_, entry)| entry.code).collect()
    }

    /// The code of the first of those entries.
    pub fn first_entry(
        &self,
        elf: &Elf<'_>,
        range: Range<ElfAddress>,
    ) -> Option<Range<ElfAddress>> {
        // Most gaps are the padding before a function.
        let near = ElfAddress(range.start.0.saturating_add(64)).min(range.end);
        let first = |end| self.entries(elf, range.start..end).into_iter().next();
        first(near).or_else(|| first(range.end))
    }

    /// The rule that the file states for this address.
    pub fn rule_at(&self, elf: &Elf<'_>, address: ElfAddress) -> Option<Rule> {
        let (section, entry) = self.overlapping(elf, byte_at(address)).pop()?;
        let mut rows = Vec::new();
        section.push_rows(elf, &entry, byte_at(address), &mut rows);
        Some(rows.pop()?.rule).filter(|&rule| rule != Rule::UNKNOWN)
    }

    /// All the rows of the entry that covers this address.
    pub fn entry_rows(&self, elf: &Elf<'_>, address: ElfAddress) -> Vec<Row> {
        let mut rows = Vec::new();
        if let Some((section, entry)) = self.overlapping(elf, byte_at(address)).pop() {
            section.push_rows(elf, &entry, entry.code.clone(), &mut rows);
        }
        rows
    }

    /// Rows for every address in this range. Between entries they are inferred from the code.
    pub fn rows(&self, elf: &Elf<'_>, range: Range<ElfAddress>) -> Vec<Row> {
        let (mut rows, mut done) = (Vec::new(), range.start);
        if let Some((arch, table)) = elf.arch().zip(GoTable::parse(elf)) {
            for function in table.functions_in(range.clone()) {
                // Go pads its functions to 32 or 64 bytes. A longer gap holds C code.
                if rows.is_empty() || function.range.start.0.saturating_sub(done.0) >= 64 {
                    self.push_native_rows(elf, done..function.range.start, &mut rows);
                }
                for row in go::rows(arch, &function).take_while(|row| row.address < range.end) {
                    done = done.max(row.address);
                    rows.pop_if(|last: &mut Row| last.address == done);
                    rows.push(Row {
                        address: done,
                        ..row
                    });
                }
                done = done.max(function.range.end);
            }
        }
        self.push_native_rows(elf, done..range.end, &mut rows);
        rows.dedup_by_key(|row| row.rule);
        rows
    }

    fn push_native_rows(&self, elf: &Elf<'_>, range: Range<ElfAddress>, rows: &mut Vec<Row>) {
        if range.is_empty() {
            return;
        }
        let mut done = range.start;
        for (section, entry) in self.overlapping(elf, range.clone()) {
            let wanted = entry.code.start.max(done)..entry.code.end.min(range.end);
            if wanted.is_empty() {
                continue;
            }
            infer::push_rows(self, elf, done..wanted.start, rows);
            done = wanted.end;
            if elf.arch() == Some(Arch::Aarch64)
                && elf
                    .bytes(entry.code.clone())
                    .is_some_and(aarch64::is_misdescribed)
            {
                infer::push_rows(self, elf, wanted, rows);
            } else {
                section.push_rows(elf, &entry, wanted, rows);
            }
        }
        infer::push_rows(self, elf, done..range.end, rows);
    }

    fn overlapping(&self, elf: &Elf<'_>, range: Range<ElfAddress>) -> Vec<(&Section, Entry)> {
        let mut found: Vec<_> = (self.eh_frame.iter())
            .flat_map(|section| {
                section
                    .entries(elf, range.clone())
                    .into_iter()
                    .map(move |entry| (section, entry))
            })
            .collect();
        if matches!(&found[..], [(_, only)] if only.code.start <= range.start && range.end <= only.code.end)
        {
            return found;
        }
        if let Some(section) = self.debug_frame.get_or_init(|| Section::debug_frame(elf)) {
            found.extend(
                section
                    .entries(elf, range)
                    .into_iter()
                    .map(|entry| (section, entry)),
            );
            found.sort_by_key(|(_, entry)| entry.code.start);
            found.dedup_by_key(|(_, entry)| entry.code.start);
        }
        found
    }
}

fn byte_at(address: ElfAddress) -> Range<ElfAddress> {
    address..ElfAddress(address.0.saturating_add(1))
}
