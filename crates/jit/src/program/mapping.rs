//! The address space of one program, in which no page is ever writable and executable at once.
//!
//! It is reserved whole, so that a 32-bit distance reaches from any part to any other. It holds the
//! [`State`], a [`Link`] for the service and for each function, the zones, and a spare page.
//!
//! A *zone* is as large as a call can reach, so x86-64 has one and AArch64 several. It starts with a
//! stub for each link, and the rest is code. So whatever a call cannot reach, it reaches a stub for.

use crate::host::{self, CALL_REACH, STUB_BYTES};
use crate::state::{Link, State};
use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};
use phinch_codegen::limits::{CODE_BYTES, FUNCTIONS};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr, slice};

/// A multiple of the size of a page, on any system. So is every part's offset.
const STATE_BYTES: usize = 1 << 16;
const ENTRIES: usize = FUNCTIONS + 1;
const FIRST_ZONE: usize = STATE_BYTES + ENTRIES * size_of::<Link>();
const ZONE_STUB_BYTES: usize = ENTRIES * STUB_BYTES;
pub(super) const ZONES: usize = CODE_BYTES.div_ceil(CALL_REACH - ZONE_STUB_BYTES);
const SPARE: usize = FIRST_ZONE + ZONES * ZONE_STUB_BYTES + CODE_BYTES;
const BYTES: usize = SPARE + STATE_BYTES;

pub(super) const STATE: usize = 0;

pub(super) const fn link_offset(entry: usize) -> usize {
    STATE_BYTES + entry * size_of::<Link>()
}

pub(super) const fn stub_offset(zone: usize, entry: usize) -> usize {
    FIRST_ZONE + zone * CALL_REACH + entry * STUB_BYTES
}

pub(super) fn code_area(zone: usize) -> Range<usize> {
    stub_offset(zone, ENTRIES)..stub_offset(zone + 1, 0).min(SPARE)
}

pub(super) const fn zone_at(offset: usize) -> usize {
    (offset - FIRST_ZONE) / CALL_REACH
}

#[derive(Debug)]
pub(super) struct Mapping {
    start: *mut u8,
    page: usize,
    is_damaged: AtomicBool,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a program is not `Sync`, and all that its interrupters touch is one atomic flag.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn new() -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), BYTES, PROT_NONE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mapping = Self { start: start.cast(), page, is_damaged: AtomicBool::new(false) };
        mapping.protect(&(STATE..FIRST_ZONE), PROT_READ | PROT_WRITE)?;
        Ok(mapping)
    }

    pub(super) fn address(&self, offset: usize) -> usize {
        self.start.expose_provenance() + offset
    }

    #[inline]
    pub(super) fn offset_of(&self, address: usize) -> Option<usize> {
        address.checked_sub(self.start.addr()).filter(|&offset| offset < BYTES)
    }

    #[inline]
    pub(super) fn state(&self) -> &State {
        // SAFETY: the first page is readable and writable for the mapping's life, zeros are a
        // valid state, and every field is a cell.
        unsafe { &*self.start.cast() }
    }

    pub(super) fn set_link(&self, entry: usize, link: Link) {
        assert!(entry < ENTRIES);
        // SAFETY: the links are writable and aligned, and Rust holds no reference to one.
        unsafe { self.start.add(link_offset(entry)).cast::<Link>().write(link) }
    }

    /// Lets `change` write some stubs or code. Meanwhile nothing on their pages can run.
    pub(super) fn write(
        &self,
        range: Range<usize>,
        change: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
        assert!(FIRST_ZONE <= range.start && range.start <= range.end && range.end <= SPARE);
        // A process can give up making pages executable at any time, as with `PR_SET_MDWE`. Learn
        // that from the spare page, before one that holds code has lost the right.
        self.protect(&(SPARE..SPARE + 1), PROT_READ | PROT_EXEC)?;
        self.protect(&(SPARE..SPARE + 1), PROT_NONE)?;
        let opened = self.protect(&range, PROT_READ | PROT_WRITE);
        if opened.is_ok() {
            // SAFETY: the range is in the mapping and now writable. Only this method makes a
            // reference to it, and no caller's `change` writes again.
            let bytes =
                unsafe { slice::from_raw_parts_mut(self.start.add(range.start), range.len()) };
            change(bytes);
            host::publish(bytes);
        }
        // A call that failed may still have changed some of the pages.
        let closed = self.protect(&range, PROT_READ | PROT_EXEC);
        self.is_damaged.fetch_or(closed.is_err(), Ordering::Relaxed);
        opened.and(closed)
    }

    /// Whether a [`write`](Self::write) has left code that cannot run.
    #[inline]
    pub(super) fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    /// Gives the system the pages that touch `freed` and lie wholly in `unused`.
    pub(super) fn discard(&self, freed: Range<usize>, unused: Range<usize>) {
        let [start, end] = self.pages(&freed);
        let start = start.max(unused.start.next_multiple_of(self.page));
        let end = end.min(unused.end - unused.end % self.page);
        if FIRST_ZONE <= start && start < end && end <= BYTES {
            // SAFETY: these are whole pages of the code area, which Rust holds no reference to.
            // If the system declines, they only stay resident.
            unsafe {
                libc::madvise(self.start.add(start).cast(), end - start, libc::MADV_DONTNEED)
            };
        }
    }

    fn pages(&self, range: &Range<usize>) -> [usize; 2] {
        [range.start - range.start % self.page, range.end.next_multiple_of(self.page)]
    }

    fn protect(&self, range: &Range<usize>, protection: i32) -> io::Result<()> {
        let [start, end] = self.pages(range);
        // SAFETY: each caller's range is in the mapping, which starts and ends on a page.
        match unsafe { libc::mprotect(self.start.add(start).cast(), end - start, protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: a call borrows its program, so none of this code is running.
        unsafe { libc::munmap(self.start.cast(), BYTES) };
    }
}
