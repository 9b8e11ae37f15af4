//! A set of Lua's registers.

use crate::bytecode::{Count, Register};
use std::array;
use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Registers([u128; 2]);

impl Registers {
    pub(crate) const NONE: Self = Self([0; 2]);

    fn below(end: Register) -> Self {
        Self([0, 128].map(|start| !u128::MAX.unbounded_shl(end.saturating_sub(start) as u32)))
    }

    pub(crate) fn row(first: Register, count: Count) -> Self {
        Self::below(count.map_or(256, |count| first + count)) - Self::below(first)
    }

    pub(crate) fn one(register: Register) -> Self {
        Self::row(register, Some(1))
    }

    pub(crate) fn contains(self, register: Register) -> bool {
        self.0[register / 128] >> (register % 128) & 1 != 0
    }

    pub(crate) fn set(&mut self, register: Register, is_member: bool) {
        let one = Self::one(register);
        *self = if is_member { *self | one } else { *self - one };
    }
}

impl Iterator for Registers {
    type Item = Register;

    fn next(&mut self) -> Option<Register> {
        let half = self.0.iter().position(|&bits| bits != 0)?;
        let bit = self.0[half].trailing_zeros() as usize;
        self.0[half] &= self.0[half] - 1;
        Some(128 * half + bit)
    }
}

impl FromIterator<Register> for Registers {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        registers.into_iter().map(Self::one).fold(Self::NONE, BitOr::bitor)
    }
}

impl BitOr for Registers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(array::from_fn(|half| self.0[half] | other.0[half]))
    }
}

impl BitAnd for Registers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(array::from_fn(|half| self.0[half] & other.0[half]))
    }
}

impl Sub for Registers {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(array::from_fn(|half| self.0[half] & !other.0[half]))
    }
}
