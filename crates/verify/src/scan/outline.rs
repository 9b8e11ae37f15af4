//! Where instructions begin and which have effects, so that the scan can run flat over operands.

use alloc::vec::Vec;
use phinch_lir::{Function, Instruction};

#[derive(Clone, Debug, Default)]
pub(super) struct Outline {
    /// By operand: whether it is its instruction's first.
    pub(super) is_first: Vec<bool>,
    /// The instructions that have effects, and then a number past every instruction.
    pub(super) effects: Vec<u32>,
}

impl Outline {
    #[inline(never)]
    pub(super) fn draw(&mut self, function: &Function) {
        self.is_first.clear();
        self.is_first.resize(function.all_operands().len() + 1, false);
        self.effects.clear();
        let is_first = &mut self.is_first[..];
        for (start, index) in function.operand_starts().zip(0_u32..) {
            is_first[start as usize] = true;
            if function.has_effects(Instruction::new(index as usize)) {
                self.effects.push(index);
            }
        }
        self.effects.push(u32::MAX);
    }
}
