//! How far compiled code may grow the stack.

use crate::state::CallState;
use std::cell::Cell;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

/// What is left below the limit, for the runtime and for signal handlers.
const RESERVE: usize = 128 << 10;
const LEAST_RESERVE: usize = 16 << 10;
/// The default on a thread's own stack, which the system may let grow without end.
const MOST: usize = 1 << 30;
/// The default on a stack whose size the system does not know, such as a coroutine's.
const UNKNOWN: usize = 32 << 10;

thread_local! {
    /// The start and end of this thread's stack, once the system has told them.
    static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// An address in the caller's frame, or just below.
#[inline(never)]
pub(super) fn pointer() -> usize {
    let marker = 0u8;
    ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// The limit for a call that starts at `here`. It shares that of an `outer` call on the same stack.
pub(super) fn limit(here: usize, outer: &CallState, budget: Option<usize>) -> usize {
    let bounds = bounds();
    let outer_bottom = match bounds.contains(&outer.entry_stack) {
        true => bounds.start,
        false => outer.stack_limit.saturating_sub(LEAST_RESERVE),
    };
    if (outer_bottom..outer.entry_stack).contains(&here) {
        outer.stack_limit
    } else if bounds.contains(&here) {
        let reserve = (bounds.len() / 4).clamp(LEAST_RESERVE, RESERVE);
        (bounds.start + reserve).max(here.saturating_sub(budget.unwrap_or(MOST)))
    } else {
        here.saturating_sub(budget.unwrap_or(UNKNOWN))
    }
}

/// Empty if the system cannot say just now.
fn bounds() -> Range<usize> {
    if BOUNDS.get().is_none() {
        BOUNDS.set(thread_stack().or_else(first_stack));
    }
    BOUNDS.get().map_or(0..0, |(start, end)| start..end)
}

fn thread_stack() -> Option<(usize, usize)> {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after the first call has filled them in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some((start.addr(), start.addr() + size))
}

/// The stack of a process's first thread, for which `pthread_getattr_np` needs `/proc` and a free
/// descriptor. Linux puts the program's path at its very top.
fn first_stack() -> Option<(usize, usize)> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only ask, and `AT_EXECFN` is a string that lasts as long as the process.
    let end = unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as usize;
        let is_first = libc::gettid() == libc::getpid();
        if !is_first || path == 0 || libc::getrlimit(libc::RLIMIT_STACK, &raw mut limit) != 0 {
            return None;
        }
        path + CStr::from_ptr(ptr::with_exposed_provenance(path)).count_bytes()
    };
    let bounds = (end.saturating_sub(MOST.min(limit.rlim_cur as usize)), end);
    // After a `fork`, the first thread may have any stack.
    (bounds.0..bounds.1).contains(&pointer()).then_some(bounds)
}
