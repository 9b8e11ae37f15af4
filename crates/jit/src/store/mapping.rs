//! The address space of one program, in which no page is ever writable and executable at once.
//!
//! It is reserved whole, so that a 32-bit distance reaches from any part to any other. It holds the
//! [`State`] of code that is not shared, a [`Link`] for the service and for each function, the zones,
//! and a spare page.
//!
//! A *zone* is as large as a call can reach, so x86-64 has one and AArch64 several. It starts with a
//! stub for each link, and the rest is code. So whatever a call cannot reach, it reaches a stub for.

use crate::host::{self, CALL_REACH, STUB_BYTES};
use crate::state::{Link, State};
use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};
use phinch_codegen::limits::{CODE_BYTES, FUNCTIONS};
use phinch_hir::FuncId;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr, slice};

/// A multiple of the size of a page, on any system. So is every part's offset.
const STATE_BYTES: usize = 1 << 16;
const ENTRIES: usize = FUNCTIONS + 1;
const FIRST_ZONE: usize = STATE_BYTES + ENTRIES * size_of::<Link>();
const ZONE_STUB_BYTES: usize = ENTRIES * STUB_BYTES;
pub(crate) const ZONES: usize = CODE_BYTES.div_ceil(CALL_REACH - ZONE_STUB_BYTES);
const SPARE: usize = FIRST_ZONE + ZONES * ZONE_STUB_BYTES + CODE_BYTES;
pub(crate) const BYTES: usize = SPARE + STATE_BYTES;

/// Shared code is replaced in aligned pieces of this size. Each may become a mapping of its own, and
/// a process has only about 65,000 of those.
const PIECE_BYTES: usize = 1 << 16;

// Commands of `membarrier`.
const SYNC_CORES: i32 = 1 << 5;
const REGISTER_TO_SYNC_CORES: i32 = 1 << 6;

pub(crate) const STATE: usize = 0;
/// The link and stub of the service. Those of the functions follow.
pub(crate) const SERVICE: usize = 0;

#[inline]
pub(crate) fn entry(function: FuncId) -> usize {
    SERVICE + 1 + function.index()
}

pub(crate) const fn link_offset(entry: usize) -> usize {
    STATE_BYTES + entry * size_of::<Link>()
}

pub(crate) const fn stub_offset(zone: usize, entry: usize) -> usize {
    FIRST_ZONE + zone * CALL_REACH + entry * STUB_BYTES
}

pub(crate) fn code_area(zone: usize) -> Range<usize> {
    stub_offset(zone, ENTRIES)..stub_offset(zone + 1, 0).min(SPARE)
}

pub(crate) const fn zone_at(offset: usize) -> usize {
    (offset - FIRST_ZONE) / CALL_REACH
}

#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut u8,
    page: usize,
    /// Whether other threads may be running the code while it is written.
    pub(crate) is_shared: bool,
    is_damaged: AtomicBool,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: the links are atomic, code is written under the registry's lock, and the state has one thread.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(is_shared: bool) -> io::Result<Self> {
        if is_shared {
            membarrier(REGISTER_TO_SYNC_CORES)?;
        }
        let start = map(BYTES, PROT_NONE)?;
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mapping = Self { start, page, is_shared, is_damaged: AtomicBool::new(false) };
        mapping.protect(&(STATE..FIRST_ZONE), PROT_READ | PROT_WRITE)?;
        Ok(mapping)
    }

    #[inline]
    pub(crate) fn address(&self, offset: usize) -> usize {
        self.start.expose_provenance() + offset
    }

    #[inline]
    pub(crate) fn offset_of(&self, address: usize) -> Option<usize> {
        address.checked_sub(self.start.addr()).filter(|&offset| offset < BYTES)
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        // SAFETY: the first page is readable and writable for the mapping's life, zeros are a
        // valid state, and every field is a cell.
        unsafe { &*self.start.cast() }
    }

    #[inline]
    fn link(&self, entry: usize) -> &Link {
        assert!(entry < ENTRIES);
        // SAFETY: the links are readable, writable and aligned, and zeros are a valid one.
        unsafe { &*self.start.add(link_offset(entry)).cast() }
    }

    #[inline]
    pub(crate) fn link_of(&self, function: FuncId) -> &Link {
        self.link(entry(function))
    }

    /// Makes a new link lead to the service.
    pub(crate) fn open_link(&self, entry: usize) {
        let state = if self.is_shared { ptr::null_mut() } else { self.start.cast() };
        self.link(entry).state.store(state, Ordering::Relaxed);
        self.link(entry).destination.store(host::serve as *const () as usize, Ordering::Release);
    }

    pub(crate) fn stub_address(&self, function: FuncId) -> usize {
        self.address(stub_offset(0, entry(function)))
    }

    pub(crate) fn service_address(&self) -> usize {
        self.address(stub_offset(0, SERVICE))
    }

    /// The function need not be declared.
    pub(crate) fn function_of_stub(&self, address: usize) -> Option<FuncId> {
        self.function_of_entry(address, |entry| stub_offset(0, entry))
    }

    /// Gives nothing for the service's link.
    #[inline]
    pub(crate) fn function_of_link(&self, link: *const Link) -> Option<FuncId> {
        self.function_of_entry(link.addr(), link_offset)
    }

    #[inline]
    fn function_of_entry(&self, address: usize, offset: fn(usize) -> usize) -> Option<FuncId> {
        let distance = self.offset_of(address)?.checked_sub(offset(SERVICE + 1))?;
        let stride = offset(1) - offset(0);
        let index = distance / stride;
        (distance % stride == 0 && index < FUNCTIONS).then(|| FuncId::new(index))
    }

    /// Makes every other thread see what this one has written, and fetch its instructions anew.
    pub(crate) fn synchronize(&self) {
        if self.is_shared {
            membarrier(SYNC_CORES).expect("it fails only if the process has not registered");
        }
    }

    /// Lets `change` write some stubs or code, which every thread can run once this returns. Only one
    /// thread writes at a time.
    pub(crate) fn write(
        &self,
        range: Range<usize>,
        change: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
        assert!(FIRST_ZONE <= range.start && range.start <= range.end && range.end <= SPARE);
        if self.is_shared {
            self.write_copy(range, change)
        } else {
            self.write_in_place(range, change)
        }
    }

    /// Changes a copy of the pages, makes that executable, and moves it over them. The system does so
    /// in one step, so another thread runs either the old bytes or the new, and never faults.
    ///
    /// Of instructions that can be running, only a call ever changes, and into another call. Arm's
    /// manual allows that of `bl`.
    fn write_copy(&self, range: Range<usize>, change: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let pieces =
            range.start - range.start % PIECE_BYTES..range.end.next_multiple_of(PIECE_BYTES);
        let (bytes, within) = (pieces.len(), range.start - pieces.start);
        // Pages that were never written cannot be read yet.
        self.protect(&pieces, PROT_READ | PROT_EXEC)?;
        let copy = map(bytes, PROT_READ | PROT_WRITE)?;
        // SAFETY: the pieces are in the mapping, readable, and written by no other thread. The copy is
        // this method's own until it takes their place.
        unsafe {
            let live = self.start.add(pieces.start);
            copy.copy_from_nonoverlapping(live, bytes);
            change(slice::from_raw_parts_mut(copy.add(within), range.len()));
            // A thread may fetch any of the copy the moment that it is in place.
            host::publish(slice::from_raw_parts(copy, bytes));
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            if libc::mprotect(copy.cast(), bytes, PROT_READ | PROT_EXEC) != 0
                || libc::mremap(copy.cast(), bytes, bytes, flags, live) == libc::MAP_FAILED
            {
                let error = io::Error::last_os_error();
                libc::munmap(copy.cast(), bytes);
                // A system that runs out of memory halfway has already unmapped the old pages.
                let is_gone = libc::msync(live.cast(), bytes, libc::MS_ASYNC) != 0;
                self.is_damaged.fetch_or(is_gone, Ordering::Relaxed);
                return Err(error);
            }
            // An instruction cache may be indexed by the virtual address.
            host::publish(slice::from_raw_parts(live.add(within), range.len()));
        }
        self.synchronize();
        Ok(())
    }

    /// Meanwhile nothing on the pages can run.
    fn write_in_place(
        &self,
        range: Range<usize>,
        change: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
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
    pub(crate) fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    /// Gives the system the pages that touch `freed` and lie wholly in `unused`.
    pub(crate) fn discard(&self, freed: Range<usize>, unused: Range<usize>) {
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

fn map(bytes: usize, protection: i32) -> io::Result<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    match unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.cast()),
    }
}

fn membarrier(command: i32) -> io::Result<()> {
    // SAFETY: it touches no memory.
    match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: a call borrows its program, so none of this code is running.
        unsafe { libc::munmap(self.start.cast(), BYTES) };
    }
}
