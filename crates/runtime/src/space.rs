//! One half of the heap, and Cheney's algorithm for copying what is alive to the other.

use crate::header::{Counts, Header, WORD, word_at};
use phinch_hir::TrapCode;
use std::ops::Range;

/// A small object is copied as this many words, whatever its size, which saves a loop.
const COPIED_AT_ONCE: usize = 4;
/// Neither an address nor a tagged primitive, so that code that follows it faults.
const POISON: u64 = 0xdead_dead_dead_dea8;

/// Memory in which objects lie from `start` to `top`. Pages that are never used cost nothing.
#[derive(Debug, Default)]
pub(crate) struct Space {
    /// Empty: only its capacity is used, and only through addresses.
    memory: Vec<u64>,
    pub(crate) start: u64,
    pub(crate) top: u64,
    end: u64,
}

impl Space {
    pub(crate) fn new(bytes: u64) -> Result<Self, TrapCode> {
        let mut memory = Vec::<u64>::new();
        let words = (bytes / WORD) as usize + COPIED_AT_ONCE;
        memory.try_reserve_exact(words).map_err(|_| TrapCode::OutOfMemory)?;
        let start = memory.as_mut_ptr().expose_provenance() as u64;
        Ok(Self { memory, start, top: start, end: start + bytes })
    }

    fn base(&self) -> u64 {
        self.memory.as_ptr().addr() as u64
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.end.saturating_sub(self.base())
    }

    pub(crate) fn used(&self) -> u64 {
        self.top - self.start
    }

    /// Empties the space.
    pub(crate) fn reset(&mut self) {
        (self.start, self.top) = (self.base(), self.base());
    }

    /// Empties the space, and starts past its old objects if `room` bytes are left there. Stale
    /// references then keep pointing at poison, not at new objects.
    pub(crate) fn reset_further_on(&mut self, room: u64) {
        if room <= self.end - self.top { self.start = self.top } else { self.reset() }
    }

    /// Takes `bytes` of free memory.
    ///
    /// # Panics
    /// If they do not fit.
    pub(crate) fn take(&mut self, bytes: u64) -> Range<u64> {
        assert!(bytes <= self.end - self.top, "the space is as large as the heap's budget");
        self.top += bytes;
        self.top - bytes..self.top
    }

    pub(crate) fn poison(&mut self) {
        for address in (self.start..self.top).step_by(WORD as usize) {
            // SAFETY: the word is in `memory`.
            unsafe { word_at(address).write(POISON) };
        }
    }
}

/// One collection under way.
pub(crate) struct Copier {
    /// The lowest address that an old object can have, and the words from there to the highest.
    from: u64,
    from_words: u64,
    top: *mut u64,
}

impl Copier {
    /// # Panics
    /// Unless all of `from` would fit in `to`.
    pub(crate) fn new(from: &Space, to: &Space) -> Self {
        assert!(from.used() <= to.end - to.top, "every object may survive");
        Self { from: from.start + WORD, from_words: from.used() / WORD, top: word_at(to.top) }
    }

    /// Where the object is from now on. Null, tagged and immortal references stay as they are.
    ///
    /// # Safety
    /// `reference` was current when the collection began, or is one that this has returned.
    #[inline(always)]
    pub(crate) unsafe fn forward(&mut self, reference: u64) -> u64 {
        // The rotation makes a tag a high bit, so one comparison rejects those too.
        if reference.wrapping_sub(self.from).rotate_right(WORD.ilog2()) >= self.from_words {
            return reference;
        }
        // SAFETY: the reference is to an old object. The new space has room for all of those, and
        // both spaces end in `COPIED_AT_ONCE` spare words.
        unsafe {
            let old = word_at(reference - WORD);
            let header = Header(*old);
            if !header.is_valid() {
                return header.0;
            }
            let mut words = header.counts().words as usize + 1;
            if header.is_large() {
                *self.top = *old.sub(1);
                words = Counts::unpack(*self.top).words as usize + 1;
                self.top = self.top.add(1);
            }
            if words <= COPIED_AT_ONCE {
                self.top.copy_from_nonoverlapping(old, COPIED_AT_ONCE);
            } else {
                self.top.copy_from_nonoverlapping(old, words);
            }
            *old = self.top.add(1).addr() as u64;
            self.top = self.top.add(words);
            *old
        }
    }

    /// Copies all that the objects copied so far can reach.
    ///
    /// # Safety
    /// `to` is the space given to [`new`](Self::new), and objects hold only current references.
    pub(crate) unsafe fn finish(self, to: &mut Space) {
        // A local of its own stays in registers.
        let mut copier = Self { ..self };
        let mut scan = word_at(to.top);
        while scan < copier.top {
            // SAFETY: whole objects lie one after another from `scan` to `top`.
            unsafe {
                let first = Header(*scan);
                let (counts, fields) = match first.is_valid() {
                    true => (first.counts(), scan.add(1)),
                    false => (Counts::unpack(first.0), scan.add(2)),
                };
                for index in 0..counts.references as usize {
                    *fields.add(index) = copier.forward(*fields.add(index));
                }
                scan = fields.add(counts.words as usize);
            }
        }
        to.top = scan.addr() as u64;
    }
}
