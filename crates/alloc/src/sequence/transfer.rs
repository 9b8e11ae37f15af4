//! What the sequencer takes and gives.

use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Class, Location, Register, Value};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transfer {
    pub(crate) to: Location,
    pub(crate) from: Location,
    /// The value copied.
    pub(crate) value: Value,
}

/// What a spare slot is wanted for. Each class has its own.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spare {
    Cycle,
    Borrowed,
    /// Only where registers overlap: for a source that is in the way of a destination, and for a
    /// register that is in the way of a borrowed one.
    Evacuated(Register),
    Lent(Register),
}

impl Spare {
    /// How many a class can have.
    pub(crate) fn count(has_overlaps: bool) -> usize {
        2 + usize::from(has_overlaps) * 2 * REGISTERS_PER_CLASS
    }

    pub(crate) fn number(self) -> usize {
        match self {
            Self::Cycle => 0,
            Self::Borrowed => 1,
            Self::Evacuated(register) => 2 + 2 * usize::from(register.number()),
            Self::Lent(register) => 3 + 2 * usize::from(register.number()),
        }
    }
}

/// Where the sequenced moves go.
pub(crate) trait Sink {
    fn push(&mut self, transfer: Transfer);
    fn spare(&mut self, class: Class, purpose: Spare) -> Location;
}
