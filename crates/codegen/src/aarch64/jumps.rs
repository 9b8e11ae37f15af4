//! Conditions, and the instructions that name a label.
//!
//! A conditional jump reaches 1 MiB, or 32 KiB if it tests a bit. For a label further away it
//! becomes the opposite jump over a veneer: a plain `b`, which reaches 128 MiB.

use super::abi::{SCRATCH, SECOND_SCRATCH};
use crate::emit;
use crate::instruction::Size;

/// A condition on the flags, numbered as the hardware does, so that opposites are neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flag(pub(crate) u8);

impl Flag {
    pub(crate) const EQUAL: Self = Self(0);
    pub(crate) const NOT_EQUAL: Self = Self(1);
    /// Also: an addition carried.
    pub(crate) const HIGHER_OR_SAME: Self = Self(2);
    pub(crate) const LOWER: Self = Self(3);
    /// Of floats: less.
    pub(crate) const MINUS: Self = Self(4);
    /// Of floats: unordered.
    pub(crate) const OVERFLOW: Self = Self(6);
    pub(crate) const HIGHER: Self = Self(8);
    /// Of floats: less or equal.
    pub(crate) const LOWER_OR_SAME: Self = Self(9);
    pub(crate) const GREATER_OR_EQUAL: Self = Self(10);
    pub(crate) const LESS: Self = Self(11);
    pub(crate) const GREATER: Self = Self(12);
    pub(crate) const LESS_OR_EQUAL: Self = Self(13);

    /// This flag if `holds`, and else its opposite.
    #[inline]
    pub(super) fn is(self, holds: bool) -> Self {
        Self(self.0 ^ u8::from(!holds))
    }
}

/// What a jump can depend on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    Flag(Flag),
    NotZero(Size, u8),
    /// A register, and the bit in it that is set.
    Bit(u8, u8),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Jump {
    Always,
    /// If the condition comes out as the `bool`.
    If(Condition, bool),
    /// No jump: it puts the address of a later label in the first scratch register.
    Address,
}

fn field(offset: i32, bits: u32) -> u32 {
    (offset >> 2) as u32 & ((1 << bits) - 1)
}

fn conditional(condition: Condition, holds: bool, offset: i32) -> u32 {
    let way = u32::from(holds) << 24;
    match condition {
        Condition::Flag(flag) => 0x5400_0000 | field(offset, 19) << 5 | u32::from(flag.is(holds).0),
        Condition::NotZero(size, register) => {
            let wide = u32::from(size == Size::S64) << 31;
            wide | 0x3400_0000 | way | field(offset, 19) << 5 | u32::from(register)
        }
        Condition::Bit(register, bit) => {
            let bit = u32::from(bit / 32) << 31 | u32::from(bit % 32) << 19;
            bit | 0x3600_0000 | way | field(offset, 14) << 5 | u32::from(register)
        }
    }
}

/// The two fields of an `adr` or an `adrp`.
pub(super) fn split_distance(distance: i32) -> u32 {
    (distance as u32 & 3) << 29 | field(distance, 19) << 5
}

impl emit::Jump for Jump {
    const ALWAYS: Self = Self::Always;
    const SHORT_BYTES: u32 = 4;
    /// Four make `udf`.
    const FILLER: u8 = 0;
    const ALIGNS_LOOPS: bool = false;

    #[inline]
    fn long_bytes(self) -> u32 {
        match self {
            Self::Always => 4,
            Self::If(..) => 8,
            Self::Address => 12,
        }
    }

    #[inline]
    fn is_near(self, distance: i32) -> bool {
        let reach = if matches!(self, Self::If(Condition::Bit(..), _)) { 1 << 15 } else { 1 << 20 };
        (-reach..reach).contains(&(distance + 4))
    }

    #[inline]
    fn write(self, size: u32, distance: i32, code: &mut Vec<u8>) {
        let mut put = |word: u32| code.extend(word.to_le_bytes());
        let (offset, always) = (distance + 4, 0x1400_0000 | field(distance + 4, 26));
        let [scratch, second] = [SCRATCH, SECOND_SCRATCH].map(u32::from);
        let adr = |offset| 0x1000_0000 | split_distance(offset) | scratch;
        match (self, size) {
            (Self::Always, _) => put(always),
            (Self::If(condition, holds), 4) => put(conditional(condition, holds, offset)),
            (Self::If(condition, holds), _) => {
                [conditional(condition, !holds, 8), always].into_iter().for_each(put)
            }
            (Self::Address, 4) => put(adr(offset)),
            (Self::Address, _) => {
                // `adr` for the low half of the distance, then `movz` and `add` for the rest.
                let offset = distance + 12;
                put(adr(offset & 0xffff));
                put(0xd2a0_0000 | (offset as u32 >> 16) << 5 | second);
                put(0x8b00_0000 | second << 16 | scratch << 5 | scratch);
            }
        }
    }

    fn pad(bytes: usize, code: &mut Vec<u8>) {
        (0..bytes / 4).for_each(|_| code.extend(0xd503_201f_u32.to_le_bytes()));
    }
}
