//! The memory of a coroutine's stack.
//!
//! A process has about 65,000 mappings, and a page that is protected costs two. So the guard below a
//! stack is a *guard region*, as Linux has had since 6.13, and neighbouring stacks merge into one
//! mapping. An older system protects the guards of only so many stacks at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, ptr};

const MADV_GUARD_INSTALL: i32 = 102;
const MOST_PROTECTED: usize = 8192;
static PROTECTED: AtomicUsize = AtomicUsize::new(0);

/// Two words, since there may be very many.
pub(super) struct StackMemory {
    start: *mut libc::c_void,
    /// With the guard, which is the first.
    pages: u32,
    page_bits: u8,
    is_protected: bool,
}

impl StackMemory {
    pub(super) fn new(stack_bytes: usize) -> io::Result<Self> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let pages = u32::try_from(stack_bytes.div_ceil(page) + 1);
        let pages = pages.map_err(|_| io::ErrorKind::OutOfMemory)?;
        let (bytes, page_bits) = (pages as usize * page, page.ilog2() as u8);
        // `MAP_STACK` also keeps huge pages away, each of which would fill many stacks.
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new anonymous mapping overlaps nothing, and the guard is its first page.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let one_more = |count| (count < MOST_PROTECTED).then_some(count + 1);
            let is_protected = libc::madvise(start, page, MADV_GUARD_INSTALL) != 0
                && PROTECTED.fetch_update(Relaxed, Relaxed, one_more).is_ok();
            let memory = Self { start, pages, page_bits, is_protected };
            if is_protected && libc::mprotect(start, page, libc::PROT_NONE) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(memory)
        }
    }

    pub(super) fn bounds(&self) -> Range<usize> {
        let start = self.start.expose_provenance();
        start + (1 << self.page_bits)..start + self.bytes()
    }

    fn bytes(&self) -> usize {
        (self.pages as usize) << self.page_bits
    }
}

impl Drop for StackMemory {
    fn drop(&mut self) {
        // SAFETY: nothing runs on it any more. Cutting a hole makes a mapping, which the system may
        // refuse; then at least the memory is given back.
        unsafe {
            if libc::munmap(self.start, self.bytes()) != 0 {
                libc::madvise(self.start, self.bytes(), libc::MADV_DONTNEED);
            }
        }
        PROTECTED.fetch_sub(self.is_protected.into(), Relaxed);
    }
}
