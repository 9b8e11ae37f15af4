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
use phinch_codegen::loader::{Place, Site};
use std::iter::successors;

/// Where the values of one suspended frame are.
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
}

/// Each of these is unsafe as [`Store::walk`] is.
impl Stack {
    unsafe fn activations(&self) -> impl Iterator<Item = &Activation> {
        // SAFETY: a call unlinks its activation before it ends.
        unsafe { successors(self.innermost.get().as_ref(), |it| it.outer.as_ref()) }
    }

    unsafe fn exits(&self) -> impl Iterator<Item = *mut ExitFrame> {
        let linked = |exit: *mut ExitFrame| (!exit.is_null()).then_some(exit);
        // SAFETY: a trampoline unlinks its frame before it returns, and an abandoned one goes with
        // its activation.
        unsafe {
            self.activations().flat_map(move |activation| {
                successors(linked(activation.last_exit.get()), move |&it| linked((*it).previous))
            })
        }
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
        unsafe { self.exits().for_each(|exit| (*exit).registers[register] = state) }
    }
}

impl Store {
    /// Visits each frame, innermost first.
    ///
    /// # Safety
    /// The stack's `innermost` is true, and none of its frames returns meanwhile.
    pub(crate) unsafe fn walk(&self, stack: &Stack, mut visit: impl FnMut(Waiting<'_>)) {
        // The last frame's call, body and site. Recursion repeats them, which saves the searches.
        let mut last: Option<(usize, &Body, Option<Site<'_>>)> = None;
        let offset = |body: &Body, call: usize| call.wrapping_sub(self.mapping.address(body.start));
        // SAFETY: so the frames are there, and their bodies are not freed. Each place is one that a
        // frame's own description gives.
        unsafe {
            for exit in stack.exits() {
                let (mut words, mut call) = (Words::of_caller(exit), (*exit).return_address - 1);
                loop {
                    if last.is_none_or(|last| last.0 != call) {
                        let same = last.map(|last| last.1).filter(|it| offset(it, call) < it.bytes);
                        let body = same.or_else(|| Some(self.running_body(call)?.0));
                        last = body.map(|it| (call, it, it.metadata.site(offset(it, call) as u32)));
                    }
                    let Some((_, body, site)) = last else { break };
                    visit(Waiting { body, offset: offset(body, call) as u32, site, words: &words });
                    let frame = body.metadata.frame(site);
                    call = words.read(Place::Stack(frame.return_address)) as usize - 1;
                    frame.saved_registers(|register, offset| {
                        words.registers[usize::from(register)] =
                            words.pointer(Place::Stack(offset));
                    });
                    words = words.above(frame.size);
                }
            }
        }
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
        let each = |Waiting { body, site, words, .. }: Waiting<'_>| {
            count += 1;
            if !body.metadata.has_references() {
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
