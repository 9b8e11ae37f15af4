//! A linear memory behind guard pages, and the instance's own words below it.

use crate::layout::{Layout, PAGE_BYTES};
use anyhow::{Context, Result, ensure};
use std::{io, ptr, slice};

/// Any 32-bit index, plus any 32-bit offset, plus the widest access.
const REACH: usize = (8 << 30) + PAGE_BYTES;
const MOST_PAGES: u64 = 1 << 16;

pub(crate) struct Memory {
    mapping: *mut u8,
    /// The bytes of the mapping that come before the linear memory.
    below: usize,
    most_pages: u32,
}

impl Memory {
    pub(crate) fn new(layout: Layout, pages: u64, most_pages: Option<u64>) -> Result<Self> {
        let below = layout.bytes().next_multiple_of(PAGE_BYTES);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, wherever the system likes, overlaps nothing.
        let mapping =
            unsafe { libc::mmap(ptr::null_mut(), below + REACH, libc::PROT_NONE, flags, -1, 0) };
        ensure!(mapping != libc::MAP_FAILED, "cannot map a memory: {}", io::Error::last_os_error());
        let most_pages = most_pages.unwrap_or(MOST_PAGES) as u32;
        let mut memory = Self { mapping: mapping.cast(), below, most_pages };
        let opened = memory.open(0).and_then(|()| memory.grow(pages as u32));
        opened.with_context(|| format!("no room for a memory of {pages} pages"))?;
        Ok(memory)
    }

    /// The address of byte 0, which compiled code is given.
    pub(crate) fn base(&self) -> *mut u8 {
        self.mapping.wrapping_add(self.below)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        let length = self.pages() as usize * PAGE_BYTES;
        // SAFETY: these pages are open, and compiled code does not run while they are borrowed.
        unsafe { slice::from_raw_parts_mut(self.base(), length) }
    }

    /// Returns how many pages there were.
    pub(crate) fn grow(&mut self, more: u32) -> Option<u32> {
        let before = self.pages();
        let after = before.checked_add(more).filter(|&pages| pages <= self.most_pages)?;
        self.open(after)?;
        *self.word(Layout::PAGES) = after.to_le_bytes();
        Some(before)
    }

    /// The bytes at one of the [`Layout`]'s offsets.
    pub(crate) fn word<const BYTES: usize>(&mut self, offset: i32) -> &mut [u8; BYTES] {
        // SAFETY: as in `bytes`.
        let below = unsafe { slice::from_raw_parts_mut(self.mapping, self.below) };
        let start = self.below - offset.unsigned_abs() as usize;
        below[start..].first_chunk_mut().expect("the layout's words end below the memory")
    }

    fn pages(&mut self) -> u32 {
        u32::from_le_bytes(*self.word(Layout::PAGES))
    }

    fn open(&mut self, pages: u32) -> Option<()> {
        let (bytes, access) =
            (self.below + pages as usize * PAGE_BYTES, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the range is inside our own mapping.
        (unsafe { libc::mprotect(self.mapping.cast(), bytes, access) } == 0).then_some(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { libc::munmap(self.mapping.cast(), self.below + REACH) };
    }
}
