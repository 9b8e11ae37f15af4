//! How values are held, and where an instance keeps what compiled code reads.
//!
//! A reference is an `i32`: 0 for null, or else one more than the index of a function, or than the
//! host's own number. The rest lies below the linear memory, at the offsets that [`Layout`] gives.

use phinch::hir::Repr;
use wasmparser::ValType;

pub(crate) const PAGE_BYTES: usize = 1 << 16;

pub(crate) fn repr(ty: ValType) -> Repr {
    match ty {
        ValType::I32 | ValType::Ref(_) => Repr::I32,
        ValType::I64 => Repr::I64,
        ValType::F32 => Repr::F32,
        ValType::F64 => Repr::F64,
        ValType::V128 => unreachable!("the validator refuses vectors"),
    }
}

/// Offsets from the linear memory. The validator's limits keep them all far inside an `i32`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    pub(crate) globals: u32,
    pub(crate) tables: u32,
    pub(crate) functions: u32,
}

impl Layout {
    /// The `i32` size of the memory, in pages.
    pub(crate) const PAGES: i32 = -8;

    pub(crate) fn global(self, index: u32) -> i32 {
        Self::PAGES - 8 - 8 * index as i32
    }

    /// The `ptr` to a table's references.
    pub(crate) fn table_elements(self, index: u32) -> i32 {
        self.global(self.globals + 2 * index)
    }

    /// The `i32` length of a table.
    pub(crate) fn table_length(self, index: u32) -> i32 {
        self.table_elements(index) - 8
    }

    /// The start of an array, by reference, of the functions' addresses.
    pub(crate) fn addresses(self) -> i32 {
        self.table_elements(self.tables) - 8 * self.functions as i32
    }

    /// The start of an array, by reference, of the `i32` numbers of the functions' types.
    /// Null has the number 0, which no type has.
    pub(crate) fn type_numbers(self) -> i32 {
        self.addresses() - 4 * (self.functions as i32 + 1)
    }

    pub(crate) fn bytes(self) -> usize {
        self.type_numbers().unsigned_abs() as usize
    }
}
