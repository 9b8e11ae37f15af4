//! How far compiled code may grow the stack.

use crate::state::CallState;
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
    static BOUNDS: Range<usize> = thread_stack();
}

/// An address in the caller's frame, or just below.
#[inline(never)]
pub(super) fn pointer() -> usize {
    let marker = 0u8;
    ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// The limit for a call that starts at `here`. It shares that of an `outer` call on the same stack.
pub(super) fn limit(here: usize, outer: &CallState, budget: Option<usize>) -> usize {
    let bounds = BOUNDS.with(Range::clone);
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

/// Empty if the system cannot say.
fn thread_stack() -> Range<usize> {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after the first call has filled them in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start.addr()..start.addr() + size
}
