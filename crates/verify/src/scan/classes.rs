//! The *usual* registers, which the short ways may take: allocatable, and overlapping no other.

use phinch_lir::{Class, Machine, Register};

const UNUSUAL: u8 = u8::MAX;

/// By register: the index of its class, or `UNUSUAL`. One look-up then answers both questions.
#[derive(Clone, Debug)]
pub(super) struct Classes([u8; Register::COUNT]);

impl Default for Classes {
    fn default() -> Self {
        Self([UNUSUAL; Register::COUNT])
    }
}

impl Classes {
    pub(super) fn reset(&mut self, machine: &Machine) {
        *self = Self::default();
        for class in machine.classes() {
            machine
                .preference(class)
                .iter()
                .for_each(|it| self.0[it.index()] = class.index() as u8);
        }
        if machine.has_overlaps() {
            let overlapping =
                machine.registers().iter().filter(|&it| !machine.overlaps(it).is_empty());
            overlapping.for_each(|it| self.0[it.index()] = UNUSUAL);
        }
    }

    #[inline(always)]
    pub(super) fn is_usual(&self, register: Register) -> bool {
        self.0[register.index()] != UNUSUAL
    }

    /// Whether a register is usual, and of this class.
    #[inline(always)]
    pub(super) fn is(&self, register: Register, class: Class) -> bool {
        self.0[register.index()] == class.index() as u8
    }

    /// Whether two registers are usual, and of one class.
    #[inline(always)]
    pub(super) fn are_alike(&self, one: Register, other: Register) -> bool {
        self.is_usual(one) && self.0[one.index()] == self.0[other.index()]
    }
}
