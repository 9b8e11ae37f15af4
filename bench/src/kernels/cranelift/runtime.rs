//! What Cranelift's code calls: the allocator's slow path, which walks frame pointers and reads the
//! stack maps, and the handler for failed guards.

use phinch::hir::{Class, Kind};
use phinch::runtime::{Heap, Mutator};
use std::cell::{Cell, RefCell};
use std::ops::Range;

const HEADER: u64 = 8;

/// The references that are live across one call, as offsets from the stack pointer.
pub(super) struct Safepoint {
    pub(super) return_address: usize,
    pub(super) offsets: Vec<u32>,
}

/// Compiled code has the address of this as a constant.
pub(super) struct State {
    /// The allocation buffer's bounds, each plus a header, as Phinch keeps them.
    pub(super) top: Cell<u64>,
    pub(super) end: Cell<u64>,
    /// What the slow path made last: `preserve_all` has no results.
    pub(super) newest: Cell<u64>,
    pub(super) heap: RefCell<Heap>,
    /// What each `new` makes.
    pub(super) sites: Vec<(Kind, Option<Class>)>,
    /// From the lowest to the highest address of any kernel function.
    code: Option<Range<usize>>,
    /// By return address.
    safepoints: Vec<Safepoint>,
}

impl State {
    pub(super) fn new(heap: Heap) -> Self {
        let (top, end) = (Cell::new(HEADER), Cell::new(HEADER));
        let (newest, sites, code, safepoints) = Default::default();
        Self { top, end, newest, heap: RefCell::new(heap), sites, code, safepoints }
    }

    /// Takes note of a function, whose return addresses count from its start.
    pub(super) fn add_function(&mut self, start: usize, size: usize, safepoints: Vec<Safepoint>) {
        let code = self.code.get_or_insert(start..start);
        *code = code.start.min(start)..code.end.max(start + size);
        let placed = |it: Safepoint| Safepoint { return_address: start + it.return_address, ..it };
        self.safepoints.extend(safepoints.into_iter().map(placed));
        self.safepoints.sort_by_key(|it| it.return_address);
    }
}

/// What a frame pointer points at.
#[repr(C)]
pub(super) struct Link {
    caller: *mut Link,
    return_address: usize,
}

/// The compiled frames above the slow path's own.
struct Frames<'a> {
    state: &'a State,
    innermost: *mut Link,
}

impl Mutator for Frames<'_> {
    fn buffer(&self) -> Range<u64> {
        self.state.top.get() - HEADER..self.state.end.get() - HEADER
    }

    fn set_buffer(&self, buffer: Range<u64>) {
        self.state.top.set(buffer.start + HEADER);
        self.state.end.set(buffer.end + HEADER);
    }

    fn visit_frames(&self, visit: &mut dyn FnMut(&mut u64)) {
        let (mut link, safepoints) = (self.innermost, &self.state.safepoints);
        let code = self.state.code.clone().unwrap_or_default();
        // SAFETY: a compiled function that calls keeps a frame pointer, and its stack pointer is
        // just above its callee's link. Each offset in a map is that of a word in the frame.
        unsafe {
            while code.contains(&(*link).return_address) {
                let found = safepoints
                    .binary_search_by_key(&(*link).return_address, |it| it.return_address);
                for &offset in found.iter().flat_map(|&index| &safepoints[index].offsets) {
                    visit(&mut *link.add(1).byte_add(offset as usize).cast());
                }
                link = (*link).caller;
            }
        }
    }
}

/// # Safety
/// Only the compiled slow path calls this, with its own frame pointer.
pub(super) unsafe extern "C" fn allocate(
    state: &State,
    innermost: *mut Link,
    site: usize,
    references: u64,
    bytes: u64,
) -> u64 {
    let (frames, mut heap) = (Frames { state, innermost }, state.heap.borrow_mut());
    let (kind, class) = state.sites[site];
    // SAFETY: the frames hold all the roots.
    let object = unsafe { heap.allocate(&frames, (), kind, class, references, bytes) };
    state.newest.set(object.expect("a kernel fits in the heap"));
    state.newest.get()
}

pub(super) extern "C" fn deoptimize(id: u64, _state: *const u64) -> u64 {
    panic!("guard {id} failed, which no kernel's guard does")
}
