//! What is being judged, and how large it may be.

use alloc::vec::Vec;
use phinch_lir::{Allocation, Function};

/// The most blocks with several predecessors that a function may have.
pub const JOIN_LIMIT: usize = 1 << 22;
/// The most moves, operands and map entries that an allocation may have in all.
pub const SIZE_LIMIT: usize = 1 << 28;

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) function: &'a Function,
    pub(crate) allocation: &'a Allocation,
}

impl Input<'_> {
    /// The number of places where the allocation names a location.
    pub(crate) fn size(self) -> usize {
        let it = self.allocation;
        it.locations.len() + it.moves.len() + it.edge_moves.len() + it.map_entries.len()
    }
}

/// What a full list grows by. Doubling a long one would leave a quarter of its memory unused.
pub(crate) fn growth<T>(length: usize) -> usize {
    length.clamp(64, (64 << 10) / size_of::<T>()).max(length / 32)
}

/// Adds to a list that may become long.
#[inline(always)]
pub(crate) fn push<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(growth::<T>(list.len()));
    }
    list.push(item);
}
