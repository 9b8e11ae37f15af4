//! Lets one loop run backwards over operands, and know the instruction of each.
//!
//! ```text
//! operands   a  b  c  d  e        i0 has a and b; i1 has none; i2 has the rest
//! marks      -  0  -  -  2        going backwards, the owner is the least mark so far
//! ```

use alloc::vec::Vec;
use phinch_lir::{Function, Instruction};

/// An instruction, and whether it has effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner(u32);

impl Owner {
    pub(super) const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.0 >> 1
    }

    #[inline(always)]
    pub(super) fn has_effects(self) -> bool {
        self.0 & 1 != 0
    }
}

#[derive(Debug, Default)]
pub(super) struct Owners {
    /// By the end of a range of operands: the instruction whose own end there.
    pub(super) marks: Vec<Owner>,
    /// The instructions that have effects and no operand to be found by, last first.
    pub(super) bare: Vec<Instruction>,
}

impl Owners {
    #[inline(never)]
    pub(super) fn compute(&mut self, function: &Function) {
        self.marks.clear();
        self.marks.resize(function.all_operands().len() + 1, Owner::NONE);
        let (marks, mut shortest) = (&mut self.marks[..], usize::MAX);
        let outline = || function.outline(function.all_instructions()).enumerate().rev();
        for (index, (range, has_effects)) in outline() {
            // An instruction with no operands is overwritten by the one before it.
            marks[range.end] = Owner(2 * index as u32 + u32::from(has_effects));
            shortest = shortest.min((range.end - range.start) | usize::from(!has_effects));
        }
        self.bare.clear();
        if shortest == 0 {
            let bare =
                outline().filter(|(_, (range, has_effects))| *has_effects && range.is_empty());
            self.bare.extend(bare.map(|(index, _)| Instruction::new(index)));
        }
    }
}
