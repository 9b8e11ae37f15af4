//! The operands as the scan wants them: two flat lists, of reads and of steps.
//!
//! Most instructions are *plain*: early uses and at most one late result, none particular about its
//! location. Such an instruction is only its reads and, if it has a result, one step. The scan then
//! has no loop over instructions, or over the operands of each, for the processor to mispredict.

use crate::flow::Position;
use crate::table::Tape;
use crate::values::NEVER;
use phinch_lir::Value;

/// A use of a value: by an operand, by an edge, or as the base of a derived pointer that is used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Read {
    pub(crate) value: Value,
    pub(crate) position: Position,
    /// The index of its operand. Meaningful only in a plain instruction.
    pub(crate) operand: u32,
    /// The value's next use, and the flags below. Until it is linked, the position is where this
    /// read itself wants the value in a register.
    pub(super) link: u32,
}

impl Read {
    const DIES: u32 = 1 << 31;
    pub(super) const FLEXIBLE: u32 = 1 << 30;

    #[inline]
    pub(crate) fn next_use(&self) -> Position {
        self.link & NEVER
    }

    /// Whether nothing needs the value after this.
    #[inline]
    pub(crate) fn dies(&self) -> bool {
        self.link & Self::DIES != 0
    }

    #[inline]
    pub(crate) fn set_dies(&mut self, dies: bool) {
        self.link |= u32::from(dies) * Self::DIES;
    }

    /// Whether it takes the value wherever that is.
    #[inline]
    pub(crate) fn is_flexible(&self) -> bool {
        self.link & Self::FLEXIBLE != 0
    }
}

/// What the scan does once the reads before it are done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// For a result: its value and the index of its operand.
    pub(crate) value: Value,
    pub(crate) operand: u32,
    /// The first position whose reads come after it.
    pub(crate) before: Position,
    /// The index of the operand that a result is tied to, or one of the constants below.
    pub(crate) action: u32,
}

impl Step {
    /// Place the result of the plain instruction just before `before`.
    pub(crate) const RESULT: u32 = u32::MAX;
    /// Place all of the instruction at `before`, which is not plain.
    pub(crate) const CONSTRAINED: u32 = u32::MAX - 1;
    /// End the block, whose edge arguments are at `before`.
    pub(crate) const END: u32 = u32::MAX - 2;
}

/// Both lists run backwards.
#[derive(Debug, Default)]
pub(crate) struct Script {
    /// The first, which the scan meets last, is at `NEVER`.
    pub(crate) reads: Tape<Read>,
    pub(crate) steps: Tape<Step>,
}
