//! Physical registers, their classes, and sets of them.

use crate::limits::{CLASSES, REGISTERS_PER_CLASS};
use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};

/// A class of interchangeable registers, numbered in the order that the machine declares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class(u8);

impl Class {
    /// The first class, which also holds references and derived pointers.
    pub const FIRST: Class = Class(0);

    /// The class with this index, if it is below [`limits::CLASSES`](crate::limits::CLASSES).
    #[inline]
    pub const fn new(index: usize) -> Option<Self> {
        if index < CLASSES { Some(Self(index as u8)) } else { None }
    }

    #[inline]
    pub(crate) const fn from_low_bits(bits: u8) -> Self {
        Self(bits % CLASSES as u8)
    }

    /// Its index, counted from 0.
    #[inline]
    pub const fn index(self) -> usize {
        // The remainder changes nothing, but lets tables by class go without a bounds check.
        self.0 as usize % CLASSES
    }
}

/// A physical register: a class and a number within it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(u8);

impl Register {
    /// One more than the largest [`index`](Self::index).
    #[doc(hidden)]
    pub const COUNT: usize = CLASSES * REGISTERS_PER_CLASS;

    /// Register `number` of `class`. The number is taken modulo 64.
    #[inline]
    pub const fn new(class: Class, number: u8) -> Self {
        Self(class.0 << 6 | number & 63)
    }

    /// The register with this [`index`](Self::index).
    #[doc(hidden)]
    #[inline]
    pub const fn from_index(index: u8) -> Self {
        Self(index)
    }

    /// Its class.
    #[inline]
    pub const fn class(self) -> Class {
        Class(self.0 >> 6)
    }

    /// Its number within its class: usually the hardware encoding.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 & 63
    }

    /// Its index among the registers of all classes.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// Its bit in the [mask](RegisterSet::mask) of its class.
    #[inline]
    pub const fn bit(self) -> u64 {
        1 << self.number()
    }
}

impl fmt::Debug for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "register {} of class {}", self.number(), self.class().0)
    }
}

/// A named part of a class, made by [`MachineBuilder::subset`](crate::MachineBuilder::subset).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subset(pub(crate) u8);

/// A set of registers of any classes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet([u64; CLASSES]);

impl RegisterSet {
    /// The set of no registers.
    pub const EMPTY: Self = Self([0; CLASSES]);

    /// The members of one class: bit `n` stands for register number `n`.
    #[inline]
    pub const fn mask(&self, class: Class) -> u64 {
        self.0[class.index()]
    }

    /// Replaces the members of one class.
    #[inline]
    pub const fn set_mask(&mut self, class: Class, mask: u64) {
        self.0[class.index()] = mask;
    }

    /// Whether `register` is a member.
    #[inline]
    pub const fn contains(&self, register: Register) -> bool {
        self.mask(register.class()) & register.bit() != 0
    }

    /// Adds `register`.
    #[inline]
    pub const fn insert(&mut self, register: Register) {
        self.0[register.class().index()] |= register.bit();
    }

    /// Takes `register` out.
    #[inline]
    pub const fn remove(&mut self, register: Register) {
        self.0[register.class().index()] &= !register.bit();
    }

    /// Whether it has no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, mask| all | mask) == 0
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|mask| mask.count_ones() as usize).sum()
    }

    /// The members, by class and then by number.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Register> + Clone + use<> {
        Members(self.0)
    }
}

#[derive(Clone)]
struct Members([u64; CLASSES]);

impl Iterator for Members {
    type Item = Register;

    #[inline]
    fn next(&mut self) -> Option<Register> {
        let (class, mask) = (0..).zip(&mut self.0).find(|(_, mask)| **mask != 0)?;
        let register = Register::new(Class(class), mask.trailing_zeros() as u8);
        *mask &= *mask - 1;
        Some(register)
    }

    // One tight loop a class, for `for_each` and all else that is built on this.
    #[inline]
    fn fold<B, F: FnMut(B, Register) -> B>(self, mut result: B, mut combine: F) -> B {
        for (class, mut mask) in (0..).zip(self.0) {
            while mask != 0 {
                result = combine(result, Register::new(Class(class), mask.trailing_zeros() as u8));
                mask &= mask - 1;
            }
        }
        result
    }
}

macro_rules! set_operator {
    ($trait:ident, $method:ident, $combine:expr) => {
        impl $trait for RegisterSet {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(core::array::from_fn(|class| $combine(self.0[class], other.0[class])))
            }
        }
    };
}

set_operator!(BitOr, bitor, |left, right| left | right);
set_operator!(BitAnd, bitand, |left, right| left & right);
set_operator!(Sub, sub, |left: u64, right: u64| left & !right);

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::EMPTY;
        registers.into_iter().for_each(|register| set.insert(register));
        set
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
