//! The operands as the scan wants them: two flat lists, of reads and of steps.
//!
//! A plain instruction is only its reads and, if it has a result, one step. The scan then has no
//! loop over instructions, or over the operands of each, for the processor to mispredict.

use crate::flow::Position;
use crate::table::Tape;
use crate::values::NEVER;
use phinch_lir::Value;

/// A use of a value: by an operand, or as the base of a derived pointer that is used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Read {
    pub(crate) value: Value,
    pub(crate) position: Position,
    /// The index of its operand. Meaningful only in a plain instruction.
    pub(crate) operand: u32,
    /// The value's next use, once that is known, and the flags below.
    link: u32,
}

impl Read {
    const DIES: u32 = 1 << 31;
    const PASSIVE: u32 = 1 << 30;

    /// A passive read needs its value alive, and does not care where.
    #[inline(always)]
    pub(super) fn new(value: Value, position: Position, operand: usize, is_passive: bool) -> Self {
        Self {
            value,
            position,
            operand: operand as u32,
            link: u32::from(is_passive) * Self::PASSIVE,
        }
    }

    /// Where it would like the value in a register.
    #[inline(always)]
    pub(super) fn wanted_at(&self) -> Position {
        self.position | (self.link & Self::PASSIVE).saturating_sub(1) & NEVER
    }

    #[inline(always)]
    pub(super) fn link(&mut self, next_use: Position, dies: bool) {
        self.link |= next_use | (u32::from(dies) * Self::DIES);
    }

    #[inline(always)]
    pub(crate) fn next_use(&self) -> Position {
        self.link & NEVER
    }

    /// Whether nothing needs the value after this.
    #[inline(always)]
    pub(crate) fn dies(&self) -> bool {
        self.link & Self::DIES != 0
    }

    #[inline(always)]
    pub(crate) fn die_if(&mut self, dies: bool) {
        self.link |= u32::from(dies) * Self::DIES;
    }
}

/// What the scan does once the reads before it are done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// The first position whose reads come after it.
    pub(crate) before: Position,
    /// Place the result at this operand, of the plain instruction just before `before`; or one of
    /// the constants below.
    pub(crate) action: u32,
}

impl Step {
    /// Place all of the constrained instruction at `before`.
    pub(crate) const CONSTRAINED: u32 = u32::MAX - 1;
    /// End the block, whose edge arguments are at `before`.
    pub(crate) const END: u32 = u32::MAX;
}

/// All three lists run backwards.
#[derive(Debug, Default)]
pub(crate) struct Script {
    /// The first is at `NEVER`. It stands for every edge argument, which has no read of its own.
    pub(crate) reads: Tape<Read>,
    pub(crate) steps: Tape<Step>,
    /// For each edge argument: its next use after the edge.
    pub(crate) after_arguments: Tape<Position>,
}
