//! The instructions that compiled code leaves to its instance, or to the C library.

use crate::instance::State;
use phinch::hir::{Signature, TrapCode, Type};
use std::ops::Range;

/// A table may refuse to grow, and here does so past this length.
const LONGEST_TABLE: u32 = 10_000_000;

/// A runtime function of `i32`s: the instruction's immediates, and then its operands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Helper {
    MemoryGrow,
    MemoryInit,
    DataDrop,
    TableGrow,
    TableFill,
    TableCopy,
    TableInit,
    ElemDrop,
}

impl Helper {
    /// In the order of their declaration, with their numbers of parameters and results.
    pub(crate) const ALL: [(Self, usize, usize); 8] = [
        (Self::MemoryGrow, 1, 1),
        (Self::MemoryInit, 4, 0),
        (Self::DataDrop, 1, 0),
        (Self::TableGrow, 3, 1),
        (Self::TableFill, 4, 0),
        (Self::TableCopy, 5, 0),
        (Self::TableInit, 5, 0),
        (Self::ElemDrop, 1, 0),
    ];

    pub(crate) fn signature(self) -> Signature {
        let (_, params, results) = Self::ALL[self as usize];
        Signature::new(vec![Type::I32; params], vec![Type::I32; results]).no_collect()
    }
}

/// A function of the C library, for the instructions that programs use too often for a [`Helper`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Native {
    Fill,
    Copy,
}

impl Native {
    /// In the order of their declaration.
    pub(crate) const ALL: [Self; 2] = [Self::Fill, Self::Copy];

    pub(crate) fn signature(self) -> Signature {
        let source = match self {
            Self::Fill => Type::I32,
            Self::Copy => Type::PTR,
        };
        Signature::new([Type::PTR, source, Type::I64], [Type::PTR]).no_collect()
    }

    pub(crate) fn address(self) -> *const () {
        match self {
            Self::Fill => libc::memset as *const (),
            Self::Copy => libc::memmove as *const (),
        }
    }
}

/// How many functions are declared before the module's own.
pub(crate) const BUILT_IN: usize = Helper::ALL.len() + Native::ALL.len();

impl State<'_> {
    pub(crate) fn help(&mut self, helper: Helper, words: &[u32]) -> Result<Option<u32>, TrapCode> {
        let memory = self.memory.bytes();
        match (helper, words) {
            (Helper::MemoryGrow, &[more]) => {
                return Ok(Some(self.memory.grow(more).unwrap_or(u32::MAX)));
            }
            (Helper::MemoryInit, &[segment, to, from, count]) => {
                copy(memory, to, self.data[segment as usize], from, count)?;
            }
            (Helper::DataDrop, &[segment]) => self.data[segment as usize] = &[],
            (Helper::TableGrow, &[table, reference, more]) => {
                return Ok(Some(self.grow_table(table, reference, more).unwrap_or(u32::MAX)));
            }
            (Helper::TableFill, &[table, to, reference, count]) => {
                part(&mut self.tables[table as usize], to, count)?.fill(reference);
            }
            (Helper::TableCopy, &[target, source, to, from, count]) => {
                let moved = part(&mut self.tables[source as usize], from, count)?.to_vec();
                copy(&mut self.tables[target as usize], to, &moved, 0, count)?;
            }
            (Helper::TableInit, &[table, segment, to, from, count]) => {
                let source = &self.elements[segment as usize];
                copy(&mut self.tables[table as usize], to, source, from, count)?;
            }
            (Helper::ElemDrop, &[segment]) => self.elements[segment as usize].clear(),
            _ => unreachable!("the checker lets no call break the signature of {helper:?}"),
        }
        Ok(None)
    }

    /// Returns the length that it had.
    pub(crate) fn grow_table(&mut self, index: u32, reference: u32, more: u32) -> Option<u32> {
        let declared = &self.module.declarations;
        let (table, layout) = (&mut self.tables[index as usize], declared.layout());
        let longest = declared.tables[index as usize].maximum.unwrap_or(u64::MAX);
        let before = table.len() as u32;
        let after = before.checked_add(more)?;
        if u64::from(after) > longest || after > LONGEST_TABLE {
            return None;
        }
        table.resize(after as usize, reference);
        *self.memory.word(layout.table_elements(index)) = (table.as_mut_ptr() as u64).to_le_bytes();
        *self.memory.word(layout.table_length(index)) = after.to_le_bytes();
        Some(before)
    }
}

fn span<T>(items: &[T], start: u32, count: u32) -> Result<Range<usize>, TrapCode> {
    let range = start as usize..start as usize + count as usize;
    (range.end <= items.len()).then_some(range).ok_or(TrapCode::OutOfBounds)
}

fn part<T>(items: &mut [T], start: u32, count: u32) -> Result<&mut [T], TrapCode> {
    let range = span(items, start, count)?;
    Ok(&mut items[range])
}

fn copy<T: Copy>(
    target: &mut [T],
    to: u32,
    source: &[T],
    from: u32,
    count: u32,
) -> Result<(), TrapCode> {
    part(target, to, count)?.copy_from_slice(&source[span(source, from, count)?]);
    Ok(())
}
