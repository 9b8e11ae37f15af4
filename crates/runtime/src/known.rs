//! Where the known objects lie.
//!
//! They have headers and no fields. The headers are read-only, and each ends where a guard region
//! begins, so that a load or a store faults instead of reaching another object. The system limits a
//! process's regions, so past [`MOST_GUARDS`] objects several share a guard, and a load from one
//! may read its neighbour's header.

use crate::header::{Header, WORD, word_at};
use phinch_hir::ObjectId;
use region::Protection;
use std::alloc::{Layout, handle_alloc_error};

const MOST_GUARDS: u64 = 256;
/// A multiple of the size of a page, on any target.
const GUARD_BYTES: u64 = 1 << 16;

/// Kept only to be freed.
struct Memory(#[expect(dead_code)] region::Allocation);

// SAFETY: the pages belong to no thread, and nothing is done with them through this.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memory")
    }
}

/// Groups of headers, each at the end of some pages that a guard follows.
#[derive(Debug, Default)]
pub(crate) struct KnownObjects {
    _memory: Option<Memory>,
    start: u64,
    bytes: u64,
    count: u64,
    group_size: u64,
    /// From one group to the next.
    stride: u64,
}

impl KnownObjects {
    pub(crate) fn new(headers: impl ExactSizeIterator<Item = Header>) -> Self {
        let count = headers.len() as u64;
        if count == 0 {
            return Self::default();
        }
        let group_size = count.div_ceil(MOST_GUARDS);
        let stride = (group_size * WORD).next_multiple_of(GUARD_BYTES) + GUARD_BYTES;
        let bytes = stride * count.div_ceil(group_size);
        let size = Layout::array::<u8>(bytes as usize).expect("it is small");
        let mut memory = region::alloc(size.size(), Protection::READ_WRITE)
            .unwrap_or_else(|_| handle_alloc_error(size));
        let start = memory.as_mut_ptr::<u8>().expose_provenance() as u64;
        let known = Self { _memory: Some(Memory(memory)), start, bytes, count, group_size, stride };
        // SAFETY: the memory is new, and all of this stays inside it.
        unsafe {
            for (index, header) in (0..).zip(headers) {
                *word_at(known.address_of(index) - WORD) = header.0;
            }
            let protect = |address, bytes: u64, protection| {
                region::protect(word_at(address), bytes as usize, protection)
                    .unwrap_or_else(|_| handle_alloc_error(size));
            };
            protect(start, bytes, Protection::READ);
            for group in 1..=bytes / stride {
                protect(start + group * stride - GUARD_BYTES, GUARD_BYTES, Protection::NONE);
            }
        }
        known
    }

    /// A group is filled from its guard down.
    fn address_of(&self, index: u64) -> u64 {
        let (group, place) = (index / self.group_size, index % self.group_size);
        self.start + (group + 1) * self.stride - GUARD_BYTES - WORD * place
    }

    pub(crate) fn address(&self, object: ObjectId) -> Option<u64> {
        let index = object.index() as u64;
        (index < self.count).then(|| self.address_of(index))
    }

    /// The known object that a reference is to, if it is to one.
    pub(crate) fn object_at(&self, reference: u64) -> Option<ObjectId> {
        self.covers(reference).then(|| {
            let group = (reference - self.start) / self.stride;
            let place = (self.address_of(group * self.group_size) - reference) / WORD;
            ObjectId::new((group * self.group_size + place) as usize)
        })
    }

    /// Whether an address is among the headers and their guards.
    #[inline]
    pub(crate) fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}
