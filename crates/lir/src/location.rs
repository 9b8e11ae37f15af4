//! Where a value is.

use crate::{Register, Slot, Value};
use core::fmt;

const FIRST_SLOT: u32 = Register::COUNT as u32;
const CONSTANT: u32 = 1 << 31;

/// A register, a stack slot, or a constant value that needs neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(u32);

impl Location {
    /// No location: what an operand has before it is given one.
    pub const NONE: Self = Self(u32::MAX);

    /// A register.
    #[inline]
    pub const fn register(register: Register) -> Self {
        Self(register.index() as u32)
    }

    /// A stack slot. One far past [`limits::SLOTS`](crate::limits::SLOTS) is [`NONE`](Self::NONE).
    #[inline]
    pub const fn slot(slot: Slot) -> Self {
        if slot.0 < CONSTANT - FIRST_SLOT { Self(FIRST_SLOT + slot.0) } else { Self::NONE }
    }

    /// The constant `value` itself.
    #[inline]
    pub const fn constant(value: Value) -> Self {
        if value.0 < CONSTANT { Self(CONSTANT | value.0) } else { Self::NONE }
    }

    /// The register, if it is one.
    #[inline]
    pub const fn as_register(self) -> Option<Register> {
        if self.0 < FIRST_SLOT { Some(Register::from_index(self.0 as u8)) } else { None }
    }

    /// The slot, if it is one.
    #[inline]
    pub const fn as_slot(self) -> Option<Slot> {
        if self.0 >= FIRST_SLOT && self.0 < CONSTANT {
            Some(Slot(self.0 - FIRST_SLOT))
        } else {
            None
        }
    }

    /// The constant value, if it is one.
    #[inline]
    pub const fn as_constant(self) -> Option<Value> {
        if self.0 >= CONSTANT && self.0 != u32::MAX { Some(Value(self.0 - CONSTANT)) } else { None }
    }

    /// An index for tables by location: the registers come first and the slots follow them.
    /// Constants and [`NONE`](Self::NONE) lie far beyond both.
    #[doc(hidden)]
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Default for Location {
    /// [`Location::NONE`].
    #[inline]
    fn default() -> Self {
        Self::NONE
    }
}

impl From<Register> for Location {
    #[inline]
    fn from(register: Register) -> Self {
        Self::register(register)
    }
}

impl From<Slot> for Location {
    #[inline]
    fn from(slot: Slot) -> Self {
        Self::slot(slot)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_register(), self.as_slot(), self.as_constant()) {
            (Some(register), ..) => register.fmt(f),
            (_, Some(slot), _) => slot.fmt(f),
            (.., Some(value)) => write!(f, "const({value:?})"),
            _ => f.write_str("none"),
        }
    }
}
