//! Where the known objects lie.
//!
//! They have headers and no fields. The headers are read-only, and each ends where a guard region
//! begins, so that a load or a store faults instead of reaching another object. The system limits a
//! process's regions, so past [`MOST_GUARDS`] objects several share a guard, and a load from one
//! may read its neighbour's header.

use crate::header::{Header, WORD, word_at};
use phinch_hir::ObjectId;
use std::alloc::{Layout, handle_alloc_error};
use std::ptr;

const MOST_GUARDS: u64 = 256;
/// A multiple of the size of a page, on any target.
const GUARD_BYTES: u64 = 1 << 16;

/// Groups of headers, each at the end of some pages that a guard follows.
#[derive(Debug, Default)]
pub(crate) struct KnownObjects {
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
        let require = |is_done: bool| {
            if !is_done {
                handle_alloc_error(Layout::array::<u8>(bytes as usize).expect("it is small"));
            }
        };
        // SAFETY: a new anonymous mapping overlaps nothing, and all that follows stays inside it.
        unsafe {
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let start = libc::mmap(ptr::null_mut(), bytes as usize, protection, flags, -1, 0);
            require(start != libc::MAP_FAILED);
            let start = start.expose_provenance() as u64;
            let known = Self { start, bytes, count, group_size, stride };
            for (index, header) in (0..).zip(headers) {
                *word_at(known.address_of(index) - WORD) = header.0;
            }
            let protect = |address, bytes: u64, protection| {
                require(libc::mprotect(word_at(address).cast(), bytes as usize, protection) == 0);
            };
            protect(start, bytes, libc::PROT_READ);
            for group in 1..=bytes / stride {
                protect(start + group * stride - GUARD_BYTES, GUARD_BYTES, libc::PROT_NONE);
            }
            known
        }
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

impl Drop for KnownObjects {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: the mapping is ours, and no reference is current once its heap is gone.
            unsafe { libc::munmap(word_at(self.start).cast(), self.bytes as usize) };
        }
    }
}
