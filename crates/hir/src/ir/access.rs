//! How a load or a store reaches memory, and what it promises.

use std::fmt;

use super::Width;
use crate::entity::Region;
use crate::types::Repr;

/// One more than the index of the width, or 0 for the whole value.
const WIDTH: u8 = 7;
const MAY_FAULT: u8 = 1 << 3;
const IMMUTABLE: u8 = 1 << 4;

/// How a load or store reaches memory, which is little-endian and needs no alignment.
/// A plain offset converts into one.
///
/// An access that promises nothing may overlap any other, and such a load is read on every trip of
/// a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    // Seven bytes with no alignment, since any more would make every `Op` a word longer.
    offset: [u8; 4],
    /// One more than the index, or 0.
    region: [u8; 2],
    flags: u8,
}

impl Access {
    /// The whole value, `offset` bytes from the address.
    #[inline]
    pub const fn at(offset: i32) -> Self {
        Self { offset: offset.to_ne_bytes(), region: [0; 2], flags: 0 }
    }

    /// Moves only part of an integer; or, with [`Width::U32`], a compressed reference.
    #[inline]
    pub const fn narrow(self, width: Width) -> Self {
        Self { flags: self.flags & !WIDTH | (width as u8 + 1), ..self }
    }

    /// The address may lie in a guard page, and the access then traps with
    /// [`TrapCode::OutOfBounds`](crate::TrapCode::OutOfBounds). Such a load happens even when its
    /// result is unused.
    #[inline]
    pub const fn faulting(self) -> Self {
        Self { flags: self.flags | MAY_FAULT, ..self }
    }

    /// Promises that no access in another region touches these bytes, and that only stores and calls
    /// change them: not another thread, a `poll` or an allocation.
    #[inline]
    pub const fn in_region(self, region: Region) -> Self {
        Self { region: (region.0 as u16).wrapping_add(1).to_ne_bytes(), ..self }
    }

    /// Promises, of a load, that nothing changes these bytes after it, nor in a loop around it in
    /// which its address stays the same. The stores that initialise them come earlier.
    #[inline]
    pub const fn immutable(self) -> Self {
        Self { flags: self.flags | IMMUTABLE, ..self }
    }

    /// The bytes added to the address.
    #[inline]
    pub const fn offset(self) -> i32 {
        i32::from_ne_bytes(self.offset)
    }

    /// The width, if the access is narrow.
    #[inline]
    pub const fn width(self) -> Option<Width> {
        match self.flags & WIDTH {
            0 => None,
            number => Some(Width::ALL[number as usize - 1]),
        }
    }

    /// Whether the access is [`faulting`](Self::faulting).
    #[inline]
    pub const fn may_fault(self) -> bool {
        self.flags & MAY_FAULT != 0
    }

    /// The region that the access is [in](Self::in_region), if it says.
    #[inline]
    pub const fn region(self) -> Option<Region> {
        match u16::from_ne_bytes(self.region) {
            0 => None,
            number => Some(Region(number as u32 - 1)),
        }
    }

    /// Whether the load is [`immutable`](Self::immutable).
    #[inline]
    pub const fn is_immutable(self) -> bool {
        self.flags & IMMUTABLE != 0
    }

    /// The bytes moved for a value held as `repr`.
    #[inline]
    pub fn bytes(self, repr: Repr) -> u8 {
        self.width().map_or(repr.bytes(), Width::bytes)
    }
}

impl From<i32> for Access {
    #[inline]
    fn from(offset: i32) -> Self {
        Self::at(offset)
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Access").field("offset", &self.offset()).field("width", &self.width()))
            .field("may_fault", &self.may_fault())
            .field("region", &self.region())
            .field("is_immutable", &self.is_immutable())
            .finish()
    }
}
