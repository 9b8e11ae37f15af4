//! Operands checked ahead of time, for a client that copies millions of them from another IR.

use crate::function::ValueData;
use crate::{Class, Constraint, Machine, Operand, Value};

/// All of an operand but its value, which is plain bits of one class.
///
/// An IR has few forms, so a translator can keep them in a table. Adding an operand by
/// [`formed`](crate::InstructionBuilder::formed) means the same as declaring its value and adding
/// it, but the work that does not depend on the value has been done.
#[derive(Clone, Copy, Debug)]
pub struct OperandForm {
    /// With value 0.
    operand: Operand,
    /// What it sets in its value's record, and the bits there that must be clear, class apart.
    sets: u8,
    forbids: u8,
    needs_check: bool,
}

impl OperandForm {
    /// The form of `operand`, for functions of `machine` and of no other.
    pub fn new(machine: &Machine, operand: Operand, class: Class) -> Self {
        let is_sound = match operand.constraint() {
            Constraint::Fixed(register) => {
                machine.registers().contains(register)
                    && register.class() == class
                    && !operand.accepts_constant()
            }
            _ => operand.is_ordinary(),
        };
        let (sets, forbids) = match operand.is_def() {
            true => (0, ValueData::DEFINITION),
            false => (ValueData::USED, 0),
        };
        Self {
            operand: operand.with_value(Value(0)),
            sets: (sets | ValueData::DECLARED | class.index() as u32) as u8,
            forbids: (forbids | ValueData::KIND) as u8,
            needs_check: !is_sound,
        }
    }

    #[inline(always)]
    pub(super) fn operand(self, value: Value) -> Operand {
        self.operand.with_value(value)
    }

    pub(super) fn class(self) -> Class {
        Class::from_low_bits(self.sets)
    }

    #[inline(always)]
    pub(super) fn needs_check(self) -> bool {
        self.needs_check
    }

    /// A value's record after this operand, whose defs write `definition`; `None` if the two
    /// disagree. Nothing could predict whether it is a def or a first mention, so neither branches.
    #[inline(always)]
    pub(super) fn applied(self, data: ValueData, definition: u32) -> Option<ValueData> {
        let sets = u32::from(self.sets);
        let is_declared = u32::from(data.0 & ValueData::DECLARED != 0);
        let expected = sets & ValueData::CLASS & is_declared.wrapping_neg();
        let defines = definition & u32::from(self.operand.is_def()).wrapping_neg();
        (data.0 & u32::from(self.forbids) == expected).then_some(ValueData(data.0 | sets | defines))
    }
}
