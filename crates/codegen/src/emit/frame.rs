//! The frame, and the code that enters and leaves it.
//!
//! From the stack pointer up it holds outgoing arguments, spill slots, `stack_slot`s, the
//! callee-saved registers that the function writes, and the return address if a call pushed that.
//! Above that is the *growth*: room for the arguments of a tail call that has more than this one.
//! The `lean` blocks have only the top of it.

use super::lean::Lean;
use super::requests::Stub;
use super::{Emitter, Encode};
use crate::convention::Convention;
use crate::frame::Frame;
use crate::input::Input;
use crate::instruction::{Processor, Selection};
use crate::limits;
use crate::state::SMALL_FRAME;
use crate::tables::Built;
use crate::unwind::{Kept, RETURN_ADDRESS, Rules};
use phinch_hir::TrapCode;
use phinch_lir::{Allocation, Function};

/// The bytes of a frame pointer and a return address.
const FRAME_RECORD: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct FrameLayout {
    convention: &'static Convention,
    pub(super) locals: u32,
    /// The bytes below the saved registers, and below the caller's stack pointer.
    lower_size: u32,
    pub(super) size: u32,
    /// The bytes that its own arguments take, if it pops them, and the room that it adds to those.
    popped: u32,
    growth: u32,
    /// The registers that the lean frame has, and the rest.
    saved: [u64; 2],
    tests_stack: bool,
    chains: bool,
}

impl FrameLayout {
    /// Also fills in the offset of each slot. Gives nothing for a frame past the limit.
    pub(super) fn new(
        input: Input<'_>,
        selection: &Selection<impl Processor>,
        lowered: &Function,
        allocation: &Allocation,
        lean: &Lean,
        slots: &mut Vec<i32>,
    ) -> Option<Self> {
        let (convention, has_calls) = (input.frame_convention(), selection.has_calls);
        let registers = convention.registers;
        let chains = input.options.chains_frames() || convention.chains_frames && has_calls;
        let written = allocation.written_registers(lowered) & *lowered.machine().callee_saved();
        let own = [
            chains.then_some(registers.frame_pointer),
            registers.link.filter(|_| chains || has_calls),
        ];
        let saved = written.iter().map(|it| registers.index(it)).chain(own.into_iter().flatten());
        let mut saved = saved.fold(0u64, |set, index| set | 1 << index);
        // An unwinder that lands here restores nothing that the frames below it had saved.
        if input.extras.preserve_all || selection.foreign.landing_calls > 0 {
            saved |= convention.kept() & !input.setting.foreign_pinned.map_or(0, |it| 1 << it);
        }
        let early = lean.registers().map_or(saved, |named| named & saved);
        let saved = [early, saved & !early];
        let upper_size = selection.growth
            + registers.pushed_by_call()
            + convention.saved_bytes(saved[0])
            + convention.saved_bytes(saved[1]);

        let spills = u64::from(selection.outgoing_bytes);
        let mut locals = spills + allocation.spill_size().next_multiple_of(8);
        if selection.local_bytes > 0 {
            locals = locals.next_multiple_of(16);
        }
        let is_aligned = has_calls || selection.local_bytes > 0;
        let size = (locals + selection.local_bytes + u64::from(upper_size))
            .next_multiple_of(if is_aligned { 16 } else { registers.stack_step.into() });
        if size > limits::FRAME_BYTES as u64 {
            return None;
        }
        slots.clear();
        for extent in &allocation.extents {
            slots.resize(extent.slot.index(), 0);
            slots.push(spills as i32 + extent.offset as i32);
        }
        let (locals, size) = (locals as u32, size as u32);
        let tests_stack = match input.is_foreign() {
            true => input.extras.stack_limit.is_some() && (has_calls || size > FRAME_RECORD),
            false => has_calls || size > SMALL_FRAME,
        };
        Some(Self {
            convention,
            locals,
            lower_size: size - upper_size,
            size,
            popped: selection.popped,
            growth: selection.growth,
            saved,
            tests_stack,
            chains,
        })
    }

    /// How far the frame pointer is above the stack pointer, if the frame is chained.
    pub(super) fn frame_pointer(&self) -> u32 {
        self.size - self.growth - FRAME_RECORD
    }

    /// The part of it that the lean blocks have.
    pub(super) fn lean(self) -> Self {
        let (convention, early) = (self.convention, self.saved[0]);
        let size = convention.registers.pushed_by_call() + convention.saved_bytes(early);
        let saved = [early, 0];
        Self { locals: 0, lower_size: 0, growth: 0, size, saved, tests_stack: false, ..self }
    }

    /// What there is before the prologue.
    pub(super) fn unbuilt(self) -> Self {
        Self { saved: [0; 2], ..self }.lean()
    }

    /// The link register, if a request must save it because the frame has not.
    fn unsaved_link(&self) -> Option<u64> {
        let link = self.convention.registers.link.map(|link| 1 << link);
        link.filter(|link| (self.saved[0] | self.saved[1]) & link == 0)
    }

    /// The bytes by which a request deepens the frame.
    #[inline]
    pub(super) fn request_bytes(&self) -> u32 {
        self.unsaved_link().map_or(0, |_| self.convention.registers.stack_step)
    }

    /// The frame as it is during a call or a request.
    pub(super) fn describe(self, epilogue: u32) -> Frame {
        let (convention, saved, size) =
            (self.convention, self.saved, self.size + self.request_bytes());
        let Self { popped, growth, .. } = self;
        let mut frame =
            Frame { size, popped, growth, return_address: 0, epilogue, saved, convention };
        let mut return_address = convention.registers.link.map_or_else(|| size - growth - 8, |_| 0);
        frame.saved_registers(|register, offset| {
            if Some(register) == convention.registers.link {
                return_address = offset;
            }
        });
        frame.return_address = return_address;
        frame
    }

    /// How to unwind it, in the middle of a request if `is_asking`.
    pub(super) fn rules(self, is_asking: bool) -> Rules {
        let (frame, mut rules) = (self.describe(0), Rules::default());
        let below = |offset| Some(Kept::Below(frame.size + frame.popped - offset));
        rules.depth = frame.popped + if is_asking { frame.size } else { self.size };
        frame.saved_registers(|register, offset| rules.set(register, below(offset)));
        if is_asking || self.unsaved_link().is_none() {
            let link = self.convention.registers.link;
            rules.set(link.unwrap_or(RETURN_ADDRESS), below(frame.return_address));
        }
        rules
    }
}

impl<P: Encode> Emitter<'_, P> {
    /// Builds the present frame, or what the lean one lacks of it.
    pub(super) fn prologue(&mut self, is_lean_built: bool) {
        let FrameLayout { size, lower_size, growth, saved, .. } = self.frame;
        self.expect_frame(
            |it| if is_lean_built { it.frame.lean() } else { it.frame.unbuilt() },
            false,
        );
        if self.frame.tests_stack {
            let overflows =
                match self.selection.foreign.limit_register.zip(self.input.extras.stack_limit) {
                    // That leaves room for a callee that has only its record, and so tests nothing.
                    Some((from, (_, loads))) => {
                        P::is_past_given_limit(self, from, loads, size + FRAME_RECORD)
                    }
                    None => P::is_past_limit(self, if size <= SMALL_FRAME { 0 } else { size }),
                };
            let built = if is_lean_built { Built::Lean } else { Built::Nothing };
            let trap = self.stub_in(built, Stub::Trap(TrapCode::StackOverflow));
            P::jump_if(self, overflows, true, trap);
        }
        if growth > 0 {
            self.probe(growth);
            P::move_return_address(self, -(growth as i32));
        }
        if self.is_foreign {
            self.save_and_describe(saved[0]);
        } else {
            for &set in &saved[usize::from(is_lean_built)..] {
                self.runs(set).for_each(|run| P::save(self, run, self.frame.chains));
            }
        }
        self.probe(lower_size);
        self.move_stack_pointer(-(lower_size as i32));
    }

    /// Reads each page of so many bytes below the stack pointer, from the top, so that the frame
    /// cannot step over the guard page of a stack that has no known limit. The stack pointer moves
    /// only then, since a signal's frame would go below it.
    fn probe(&mut self, bytes: u32) {
        if bytes > P::PROBE_STEP {
            P::probe(self, (bytes - 1) % P::PROBE_STEP + 1, bytes);
        }
    }

    pub(super) fn epilogue(&mut self) {
        self.leave_frame(0);
        P::return_to_caller(self);
    }

    /// Leaves nothing on the stack but the return address, and `kept` bytes of arguments.
    pub(super) fn leave_frame(&mut self, kept: u32) {
        self.return_to_lean_frame();
        self.runs(self.frame.saved[0]).rev().for_each(|run| P::restore(self, run));
        let dropped = self.frame.popped + self.frame.growth - kept;
        if dropped > 0 {
            P::move_return_address(self, dropped as i32);
        }
    }

    pub(super) fn return_to_lean_frame(&mut self) {
        self.move_stack_pointer(self.frame.lower_size as i32);
        self.runs(self.frame.saved[1]).rev().for_each(|run| P::restore(self, run));
    }

    /// A request is a call, which must not lose the function's own return address.
    pub(super) fn before_request(&mut self) {
        if let Some(link) = self.frame.unsaved_link() {
            P::save(self, link, false);
        }
    }

    pub(super) fn after_request(&mut self) {
        if let Some(link) = self.frame.unsaved_link() {
            P::restore(self, link);
        }
    }

    pub(super) fn runs(&self, set: u64) -> impl DoubleEndedIterator<Item = u64> + use<P> {
        self.frame.convention.runs(set).into_iter().map(|run| run.0).filter(|&run| run != 0)
    }

    pub(super) fn move_stack_pointer(&mut self, by: i32) {
        if by != 0 {
            P::move_stack_pointer(self, by);
        }
    }
}
