//! What an instruction reads and writes, and where it needs each value.

use crate::{Register, Subset, Value};
use core::fmt;

/// Where an operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// Any allocatable register of the value's class.
    Register,
    /// A register of the value's class, or a slot.
    Any,
    /// Any slot.
    Stack,
    /// Exactly this register.
    Fixed(Register),
    /// Exactly the slot with this index. Slots up to the highest one fixed belong to the client,
    /// which decides where they are: incoming and outgoing stack arguments, usually.
    FixedSlot(u16),
    /// For a def: the location of the use at this position among the instruction's operands.
    Tied(u16),
    /// An allocatable register of the value's class in this subset.
    Subset(Subset),
    /// For a def: the instruction writes both this register and the client's slot with this index.
    /// The operand's location is the register.
    FixedAndSlot(Register, u16),
    /// For a use: deoptimisation state. It asks only where the value is (register, slot or
    /// constant), and so keeps the value alive but never loads it.
    State,
    /// A register outside allocation, named directly. See [`Operand::reserved`].
    Reserved(Register),
    /// The allocatable register whose number is one above that of the operand before it. The two
    /// are in one [`Group`](crate::Group), whose first operand is a `Register` or a `Subset`: for
    /// an aligned pair, the subset of the even registers.
    Next,
}

const DEF: u32 = 1;
const LATE: u32 = 2;
const CONSTANT: u32 = 4;
const FLAG_BITS: u32 = 3;
const NO_VALUE: u32 = u32::MAX >> FLAG_BITS;

/// One read (a *use*) or write (a *def*) of a value by an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand {
    bits: u32,
    constraint: Constraint,
}

impl Operand {
    /// A use. It is early, so a late def may take its register, unless marked [`late`](Self::late).
    #[inline]
    pub const fn read(value: Value, constraint: Constraint) -> Self {
        let index = if value.0 > NO_VALUE { NO_VALUE } else { value.0 };
        Self { bits: index << FLAG_BITS, constraint }
    }

    /// A def. It is late unless marked [`early`](Self::early).
    #[inline]
    pub const fn write(value: Value, constraint: Constraint) -> Self {
        Self { bits: Self::read(value, constraint).bits | DEF | LATE, constraint }
    }

    /// A register that is the instruction's own from start to end: an early def of a fresh value.
    #[inline]
    pub const fn temporary(value: Value) -> Self {
        Self::write(value, Constraint::Register).early()
    }

    /// A register outside allocation, such as the stack pointer. It carries no value.
    #[inline]
    pub const fn reserved(register: Register) -> Self {
        Self::read(Value(NO_VALUE), Constraint::Reserved(register))
    }

    /// The same operand, early.
    #[inline]
    #[must_use]
    pub const fn early(self) -> Self {
        Self { bits: self.bits & !LATE, ..self }
    }

    /// The same operand, late.
    #[inline]
    #[must_use]
    pub const fn late(self) -> Self {
        Self { bits: self.bits | LATE, ..self }
    }

    /// The same use, which also takes a constant value as it is, in no location.
    #[inline]
    #[must_use]
    pub const fn or_constant(self) -> Self {
        Self { bits: self.bits | CONSTANT, ..self }
    }

    /// The same operand, of another value.
    #[inline]
    pub(crate) const fn with_value(self, value: Value) -> Self {
        let flags = self.bits & ((1 << FLAG_BITS) - 1);
        Self { bits: Self::read(value, self.constraint).bits | flags, ..self }
    }

    /// The value read or written. A [reserved](Self::reserved) operand has none.
    #[inline]
    pub const fn value(self) -> Option<Value> {
        match self.constraint {
            Constraint::Reserved(_) => None,
            _ => Some(self.given_value()),
        }
    }

    /// The value that it was made with, even if its constraint carries none.
    #[inline]
    pub(crate) const fn given_value(self) -> Value {
        Value(self.bits >> FLAG_BITS)
    }

    /// Where it may be.
    #[inline]
    pub const fn constraint(self) -> Constraint {
        self.constraint
    }

    /// Whether it is a def.
    #[inline]
    pub const fn is_def(self) -> bool {
        self.bits & DEF != 0
    }

    /// Whether it is a use.
    #[inline]
    pub const fn is_use(self) -> bool {
        !self.is_def()
    }

    /// Whether it is read or written after the clobbers and the collector.
    #[inline]
    pub const fn is_late(self) -> bool {
        self.bits & LATE != 0
    }

    /// Whether a constant value may be given as it is.
    #[inline]
    pub const fn accepts_constant(self) -> bool {
        self.bits & CONSTANT != 0 || matches!(self.constraint, Constraint::State)
    }

    /// How many slots it needs the client to have.
    #[inline]
    pub(crate) const fn fixed_slots(self) -> u32 {
        match self.constraint {
            Constraint::FixedSlot(slot) | Constraint::FixedAndSlot(_, slot) => slot as u32 + 1,
            _ => 0,
        }
    }

    /// Whether it is well-formed whatever its value and instruction are.
    #[inline]
    pub(crate) const fn is_ordinary(self) -> bool {
        matches!(self.constraint, Constraint::Register | Constraint::Any | Constraint::Stack)
            & (self.bits & CONSTANT == 0)
    }
}

impl fmt::Debug for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = if self.is_late() { "late" } else { "early" };
        let role = if self.is_def() { "def" } else { "use" };
        match self.value() {
            Some(value) => write!(f, "{time} {role} {value:?} {:?}", self.constraint),
            None => self.constraint.fmt(f),
        }
    }
}
