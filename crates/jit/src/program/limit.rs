//! How far compiled code may grow the stack.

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
/// The default on a stack whose size nobody has told, such as that of another library's coroutine.
const UNKNOWN: usize = 32 << 10;
/// Stands for a thread's budget that was never set.
const DEFAULT: usize = MOST + 1;
/// The least that a coroutine has.
pub(super) const SMALLEST_STACK: usize = 2 * LEAST_RESERVE;

thread_local! {
    /// This thread's stack, once the system has told of it: its start, its default limit and its end.
    static BOUNDS: Cell<[usize; 3]> = const { Cell::new([0; 3]) };
}

/// What a program knows of the stack that its outermost calls may use.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// The lowest limit on a coroutine's stack, or 0 on a thread's.
    floor: usize,
    /// The most bytes, or `DEFAULT`.
    budget: usize,
}

impl Room {
    pub(super) const OF_THREAD: Self = Self { floor: 0, budget: DEFAULT };

    pub(super) fn of_coroutine(bounds: Range<usize>) -> Self {
        Self { floor: floor(&bounds), budget: MOST }
    }

    pub(super) fn with_budget(self, bytes: usize) -> Self {
        Self { budget: if bytes == DEFAULT { MOST } else { bytes }, ..self }
    }
}

fn floor(bounds: &Range<usize>) -> usize {
    bounds.start + (bounds.len() / 4).clamp(LEAST_RESERVE, RESERVE)
}

/// The limit for a call that starts at `here`. It shares that of an outer call on the same stack,
/// whose `outer` range goes from its limit to its entry, and is empty if there is none.
#[inline(always)]
pub(super) fn find(here: usize, outer: Range<usize>, room: &Cell<Room>) -> usize {
    if outer.end != 0 {
        return if outer.contains(&here) { outer.start } else { search(here, outer, room) };
    }
    let [_, floor, end] = BOUNDS.get();
    if room.get().budget == DEFAULT && (floor..end).contains(&here) {
        floor
    } else {
        search(here, outer, room)
    }
}

#[cold]
fn search(here: usize, outer: Range<usize>, room: &Cell<Room>) -> usize {
    let Room { floor: own_floor, budget } = room.get();
    if own_floor != 0 {
        return if outer.end != 0 {
            outer.start
        } else {
            own_floor.max(here.saturating_sub(budget))
        };
    }
    let bounds = bounds();
    let outer_bottom = match bounds.contains(&outer.end) {
        true => bounds.start,
        false => outer.start.saturating_sub(LEAST_RESERVE),
    };
    if (outer_bottom..outer.end).contains(&here) {
        outer.start
    } else if bounds.contains(&here) {
        floor(&bounds).max(here.saturating_sub(budget))
    } else {
        here.saturating_sub(if budget == DEFAULT { UNKNOWN } else { budget })
    }
}

/// Empty if the system cannot say just now.
fn bounds() -> Range<usize> {
    if BOUNDS.get() == [0; 3]
        && let Some((start, end)) = thread_stack().or_else(first_stack)
    {
        BOUNDS.set([start, floor(&(start..end)).max(end.saturating_sub(MOST)), end]);
    }
    let [start, _, end] = BOUNDS.get();
    start..end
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
    (bounds.0..bounds.1).contains(&(&raw const limit).addr()).then_some(bounds)
}
