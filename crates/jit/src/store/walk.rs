//! Walks the compiled frames on the stack, and finds their roots.
//!
//! Whenever control leaves compiled code, a trampoline links an exit frame that holds every
//! register. From each one the walk climbs by frame sizes until a return address is not the
//! program's, noting where each frame keeps its caller's registers.

use super::Store;
use super::body::Body;
use super::stack::Stack;
use crate::host;
use crate::state::{Activation, ExitFrame, Registers, State};
use phinch_codegen::loader::{Frame, Place, Site};
use std::iter::successors;
use std::ops::ControlFlow;

/// Where the values of one suspended frame are.
#[derive(Clone)]
pub(crate) struct Words {
    stack: *mut u64,
    registers: [*mut u64; size_of::<Registers>() / 8],
}

impl Words {
    /// The words of whatever called the trampoline.
    ///
    /// # Safety
    /// The exit frame is on the stack, and stays there for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn of_caller(exit: *mut ExitFrame) -> Self {
        // SAFETY: the caller says that the frame is there.
        let first = unsafe { &raw mut (*exit).registers }.cast::<u64>();
        let registers = std::array::from_fn(|index| first.wrapping_add(index));
        Self { stack: exit.wrapping_add(1).cast(), registers }
    }

    /// The words of the caller of a frame of this size, as that frame will return them.
    pub(crate) fn above(mut self, frame_size: u32) -> Self {
        self.stack = self.stack.wrapping_add(frame_size as usize / 8);
        self
    }

    pub(super) fn stack_pointer(&self) -> usize {
        self.stack.addr()
    }

    /// # Safety
    /// The place comes from the frame's tables, or from the signature of the call that it makes.
    #[inline]
    pub(crate) unsafe fn read(&self, place: Place) -> u64 {
        match place {
            Place::Constant(bits) => bits,
            // SAFETY: such a place is a word of the stack.
            _ => unsafe { self.pointer(place).read() },
        }
    }

    /// # Safety
    /// As for `read`, and the place is no constant.
    #[inline]
    pub(crate) unsafe fn write(&self, place: Place, word: u64) {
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

/// A compiled frame that waits for a call.
pub(crate) struct Waiting<'a> {
    pub(crate) body: &'a Body,
    /// That of the call, and its record if it has one.
    pub(crate) offset: u32,
    pub(crate) site: Option<Site<'a>>,
    pub(crate) words: &'a Words,
    /// The word that holds the address at which it will go on.
    pub(crate) return_address: *mut usize,
    /// Whether the call that it is part of has failed, and a handler is being sought.
    is_failing: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub(super) frame: *mut ExitFrame,
    is_failing: bool,
}

/// One activation's, innermost first.
///
/// # Safety
/// As for [`Store::walk`].
pub(super) unsafe fn exits(activation: &Activation) -> impl Iterator<Item = Exit> {
    let linked = |exit: *mut ExitFrame| (!exit.is_null()).then_some(exit);
    // SAFETY: nothing changes the failure while the stack is walked.
    let is_failing = unsafe { (*activation.failure.as_ptr()).is_some() };
    let frames = successors(linked(activation.last_exit.get()), move |&it| {
        // SAFETY: a trampoline unlinks its frame before it returns, and an abandoned one goes with
        // its activation.
        linked(unsafe { (*it).previous })
    });
    frames.map(move |frame| Exit { frame, is_failing })
}

/// What the tables say of one call.
struct Point<'a> {
    call: usize,
    body: &'a Body,
    offset: u32,
    site: Option<Site<'a>>,
    frame: Frame,
    /// What the callee takes off the stack.
    popped: u32,
}

/// Each of these is unsafe as [`Store::walk`] is.
impl Stack {
    unsafe fn activations(&self) -> impl Iterator<Item = &Activation> {
        // SAFETY: a call unlinks its activation before it ends.
        unsafe { successors(self.innermost.get().as_ref(), |it| it.outer.as_ref()) }
    }

    unsafe fn exits(&self) -> impl Iterator<Item = Exit> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.activations().flat_map(|activation| exits(activation)) }
    }

    /// Whether control has left some call's compiled code with no exit frame, so that no walk can
    /// find that code's frames.
    pub(super) unsafe fn hides_frames(&self) -> bool {
        // SAFETY: the caller makes the same promise.
        unsafe { self.activations() }.any(|it| !it.is_base() && it.last_exit.get().is_null())
    }

    /// Makes the frames of shared code go on with another thread's state. No compiled frame saves the
    /// pinned register, so each gets it from an exit frame.
    pub(crate) unsafe fn pin(&self, state: *const State) {
        let (register, state) = (host::state_register(), state.expose_provenance() as u64);
        // SAFETY: the caller makes the same promise.
        unsafe { self.exits().for_each(|exit| (*exit.frame).registers[register] = state) }
    }
}

impl Store {
    /// Visits each frame, innermost first.
    ///
    /// # Safety
    /// The stack's `innermost` is true, and none of its frames returns meanwhile.
    pub(crate) unsafe fn walk(&self, stack: &Stack, mut visit: impl FnMut(Waiting<'_>)) {
        let mut each = |frame: Waiting<'_>| {
            visit(frame);
            ControlFlow::<()>::Continue(())
        };
        // SAFETY: the caller makes the same promise.
        unsafe { stack.exits().for_each(|exit| _ = self.walk_from(exit, &mut each)) }
    }

    /// Visits the frames above one exit frame, up to the first that is not compiled.
    ///
    /// # Safety
    /// As for `walk`.
    pub(super) unsafe fn walk_from<T>(
        &self,
        Exit { frame: exit, is_failing }: Exit,
        mut visit: impl FnMut(Waiting<'_>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let mut last: Option<Point<'_>> = None;
        // SAFETY: so the frames are there, and their bodies are not freed. Each place is one that a
        // frame's own description gives.
        unsafe {
            let mut return_address = &raw mut (*exit).return_address;
            let mut words =
                Words::of_caller(exit).above((*exit).registers[ExitFrame::DROPPED] as u32);
            loop {
                // Recursion repeats a point, which saves the searches.
                let call = return_address.read() - 1;
                if last.as_ref().is_none_or(|last| last.call != call) {
                    last = self.point(call, is_failing && last.is_none(), last.map(|it| it.body));
                }
                let Some(Point { body, offset, site, ref frame, popped, .. }) = last else {
                    return ControlFlow::Continue(());
                };
                words.stack = words.stack.wrapping_sub(popped as usize / 8);
                visit(Waiting { body, offset, site, words: &words, return_address, is_failing })?;
                return_address = words.pointer(Place::Stack(frame.return_address)).cast();
                frame.saved_registers(|register, offset| {
                    words.registers[usize::from(register)] = words.pointer(Place::Stack(offset));
                });
                words = words.above(frame.size + frame.popped);
            }
        }
    }

    /// # Safety
    /// If the call is in a body, that has a frame.
    unsafe fn point<'a>(
        &'a self,
        call: usize,
        may_trap: bool,
        likely: Option<&'a Body>,
    ) -> Option<Point<'a>> {
        let offset = |body: &Body| call.wrapping_sub(self.mapping.address(body.start));
        let same = likely.filter(|it| offset(it) < it.bytes);
        // SAFETY: the caller makes the same promise.
        let body = same.or_else(|| Some(unsafe { self.running_body(call) }?.0))?;
        let (metadata, offset) = (&body.metadata, offset(body) as u32);
        let site = metadata.site(offset);
        let trap = (may_trap && site.is_none()).then(|| metadata.origin(offset)).flatten();
        let frame = trap.map_or_else(|| *metadata.frame(site), |it| metadata.frame_at_trap(it));
        let popped = metadata.landing(offset).map_or(0, |landing| landing.area.popped);
        Some(Point { call, body, offset, site, frame, popped })
    }

    /// Returns how many frames it walked.
    ///
    /// # Safety
    /// As for `walk`, and no other thread visits the stack's roots meanwhile.
    pub(crate) unsafe fn visit_roots(&self, stack: &Stack, mut visit: impl FnMut(&mut u64)) -> u64 {
        assert!(
            // SAFETY: the caller makes the same promise.
            !unsafe { stack.hides_frames() },
            "roots were asked for under a C function that is `nocollect`, or that was called by \
             its own address; give it to `install_native`, and call that function instead",
        );
        stack.held.visit(&mut visit);
        let mut count = 0;
        let each = |Waiting { body, site, words, is_failing, .. }: Waiting<'_>| {
            count += 1;
            // A frame that has trapped, or that cannot collect, goes when the failure is caught.
            if !body.metadata.has_references() || is_failing && site.is_none() {
                return;
            }
            let Some(site) = site else {
                let caller = self.registry().label(body.metadata.function());
                panic!("roots were asked for during a `nocollect` call from {caller}");
            };
            // SAFETY: the site is that of the frame.
            unsafe { update(site, words, &mut visit) };
        };
        // SAFETY: the caller makes the same promise.
        unsafe { self.walk(stack, each) };
        count
    }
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
        let mut update = |place| {
            let mut reference = words.read(place);
            if reference != 0 {
                visit(&mut reference);
                words.write(place, reference);
            }
        };
        site.references().for_each(&mut update);
        site.stack_references().for_each(update);
        for (pointer, base) in site.derived() {
            words.write(pointer, words.read(pointer).wrapping_add(words.read(base)));
        }
    }
}
