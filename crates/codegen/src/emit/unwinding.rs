//! Follows the frame from one instruction to the next, if unwind tables are asked for.
//!
//! The encoders report each push, pop and move of the stack pointer. Code that is jumped to starts
//! from the frame that it expects, whatever the code above it left.
//!
//! The frame's address is the stack pointer that the function returns with. That is above the
//! arguments if it pops them, and so is the one address that a tail call does not change.

use super::frame::FrameLayout;
use super::{Emitter, Encode, Mark};
use crate::unwind::{Kept, RETURN_ADDRESS, Rules};

#[derive(Debug, Default)]
pub(super) struct Unwinding {
    present: Rules,
    /// What holds from each point on.
    rows: Vec<(Mark, Rules)>,
}

impl Unwinding {
    pub(super) fn clear(&mut self) {
        self.rows.clear();
    }
}

impl<P: Encode> Emitter<'_, P> {
    #[inline]
    fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        if self.input.options.unwind_tables {
            let Unwinding { present, rows } = &mut self.lists.unwinding;
            change(present);
            rows.push((self.code.mark(), present.clone()));
        }
    }

    /// The code from here on has this frame, and is in the middle of a request if `is_asking`.
    #[inline]
    pub(super) fn expect_frame(
        &mut self,
        layout: impl FnOnce(&Self) -> FrameLayout,
        is_asking: bool,
    ) {
        if self.input.options.unwind_tables {
            let rules = layout(self).rules(is_asking);
            self.change_rules(|present| *present = rules);
        }
    }

    /// Follows an instruction that has added to the stack pointer.
    #[inline]
    pub(crate) fn stack_moved(&mut self, by: i32) {
        self.change_rules(|rules| rules.depth = rules.depth.wrapping_add_signed(-by));
    }

    /// Follows one that has pushed so many bytes, of which the lowest hold these registers.
    #[inline]
    pub(crate) fn pushed(&mut self, bytes: u32, registers: &[u8]) {
        self.change_rules(|rules| {
            rules.depth += bytes;
            for (&register, offset) in registers.iter().zip((0..).step_by(8)) {
                rules.set(register, Some(Kept::Below(rules.depth - offset)));
            }
        });
    }

    /// Follows one that has popped so many bytes, and given these registers their values back.
    #[inline]
    pub(crate) fn popped(&mut self, bytes: u32, registers: &[u8]) {
        self.change_rules(|rules| {
            rules.depth -= bytes;
            registers.iter().for_each(|&register| rules.set(register, None));
        });
    }

    /// Follows one that has popped the return address into a register.
    pub(crate) fn popped_return_address(&mut self, to: u8) {
        self.change_rules(|rules| {
            rules.depth -= 8;
            rules.set(RETURN_ADDRESS, Some(Kept::In(to)));
        });
    }

    /// Follows a call whose callee pops so many bytes. An unwinder looks up its last byte, with the
    /// stack pointer that the callee would return with.
    pub(super) fn callee_pops(&mut self, bytes: u32) {
        let last_byte = self.code.last_byte();
        self.stack_moved(bytes as i32);
        self.lists.unwinding.rows.last_mut().into_iter().for_each(|row| row.0 = last_byte);
    }

    /// DWARF's instructions for the finished code.
    pub(super) fn unwind_program(&self) -> Option<Box<[u8]>> {
        let rows = self.lists.unwinding.rows.iter().map(|(mark, it)| (self.code.offset(*mark), it));
        let options = self.input.options;
        options.unwind_tables.then(|| crate::unwind::program(self.input.setting.convention, rows))
    }
}
