//! Walks the compiled frames on the stack, and finds their roots.
//!
//! Whenever control leaves compiled code, a trampoline links an exit frame that holds every
//! register. From each one the walk climbs by frame sizes until a return address is not the
//! program's, noting where each frame keeps its caller's registers.

use super::body::Body;
use super::registry::Registry;
use crate::state::{CallState, ExitFrame, Registers};
use phinch_codegen::loader::{Place, Site};

/// How things stood when the innermost call began.
#[derive(Clone, Copy, Default)]
pub(super) struct Entrance {
    last_exit: usize,
    hid_frames: bool,
}

impl Entrance {
    /// That of a call which begins now, inside the one that `self` and `outer` describe.
    pub(super) fn inner(self, outer: &CallState) -> Self {
        Self { last_exit: outer.last_exit.addr(), hid_frames: self.hides_frames(outer) }
    }

    /// Whether control has left some call's compiled code with no exit frame, so that no walk can
    /// find that code's frames.
    pub(super) fn hides_frames(self, call: &CallState) -> bool {
        self.hid_frames || call.dispatch.is_some() && call.last_exit.addr() == self.last_exit
    }
}

/// Where the values of one suspended frame are.
pub(super) struct Words {
    stack: *mut u64,
    registers: [*mut u64; size_of::<Registers>() / 8],
}

impl Words {
    /// The words of whatever called the trampoline.
    ///
    /// # Safety
    /// The exit frame is on the stack, and stays there for as long as the result is used.
    #[inline]
    pub(super) unsafe fn of_caller(exit: *mut ExitFrame) -> Self {
        // SAFETY: the caller says that the frame is there.
        let first = unsafe { &raw mut (*exit).registers }.cast::<u64>();
        let registers = std::array::from_fn(|index| first.wrapping_add(index));
        Self { stack: exit.wrapping_add(1).cast(), registers }
    }

    /// The words of the caller of a frame of this size, as that frame will return them.
    pub(super) fn above(mut self, frame_size: u32) -> Self {
        self.stack = self.stack.wrapping_add(frame_size as usize / 8);
        self
    }

    /// # Safety
    /// The place comes from the frame's tables, or from the signature of the call that it makes.
    #[inline]
    pub(super) unsafe fn read(&self, place: Place) -> u64 {
        match place {
            Place::Constant(bits) => bits,
            // SAFETY: such a place is a word of the stack.
            _ => unsafe { self.pointer(place).read() },
        }
    }

    /// # Safety
    /// As for `read`, and the place is no constant.
    #[inline]
    pub(super) unsafe fn write(&self, place: Place, word: u64) {
        // SAFETY: such a place is a word of the stack, to which Rust holds no reference.
        unsafe { self.pointer(place).write(word) }
    }

    #[inline]
    fn pointer(&self, place: Place) -> *mut u64 {
        match place {
            Place::Register(index) => self.registers[usize::from(index)],
            Place::Stack(offset) => self.stack.wrapping_add(offset as usize / 8),
            Place::Constant(_) => unreachable!("a constant has no address"),
        }
    }
}

/// Visits each frame, innermost first, with the site at which it waits if that has a record.
pub(super) fn frames(registry: &Registry, mut visit: impl FnMut(&Body, Option<Site<'_>>, &Words)) {
    let mut exit = registry.mapping.state().call.get().last_exit;
    while !exit.is_null() {
        // SAFETY: a trampoline unlinks its frame before it returns, and `Program::call` unlinks
        // those that it abandons. They are all below this walk's caller, so they outlast it.
        let (mut words, mut call, previous) =
            unsafe { (Words::of_caller(exit), (*exit).return_address - 1, (*exit).previous) };
        let mut found: Option<(usize, &Body, Option<Site<'_>>)> = None;
        loop {
            if found.is_none_or(|last| last.0 != call) {
                let body = registry.body_at(call);
                found = body.map(|(body, offset)| (call, body, body.metadata.site(offset)));
            }
            let Some((_, body, site)) = found else { break };
            visit(body, site, &words);
            let frame = body.metadata.frame(site);
            // SAFETY: the place is that which the frame's own description gives.
            call = unsafe { words.read(Place::Stack(frame.return_address)) } as usize - 1;
            frame.saved_registers(|register, offset| {
                words.registers[usize::from(register)] = words.pointer(Place::Stack(offset));
            });
            words = words.above(frame.size);
        }
        exit = previous;
    }
}

/// Returns how many frames it walked.
pub(super) fn roots(registry: &Registry, mut visit: impl FnMut(&mut u64)) -> u64 {
    let mut count = 0;
    frames(registry, |body, site, words| {
        count += 1;
        if !body.metadata.has_references() {
            return;
        }
        let Some(site) = site else {
            let caller = registry.label(body.metadata.function());
            panic!("roots were asked for during a `nocollect` call from {caller}");
        };
        // SAFETY: the site is that of the frame.
        unsafe { update(site, words, &mut visit) };
    });
    count
}

/// While the references change, each derived pointer holds its distance from its base.
///
/// # Safety
/// `site` is where the frame of `words` waits.
unsafe fn update(site: Site<'_>, words: &Words, visit: &mut impl FnMut(&mut u64)) {
    // SAFETY: every place comes from the frame's map, which lists no constant.
    unsafe {
        for (pointer, base) in site.derived() {
            words.write(pointer, words.read(pointer).wrapping_sub(words.read(base)));
        }
        for place in site.references() {
            let mut reference = words.read(place);
            if reference != 0 {
                visit(&mut reference);
                words.write(place, reference);
            }
        }
        for (pointer, base) in site.derived() {
            words.write(pointer, words.read(pointer).wrapping_add(words.read(base)));
        }
    }
}
