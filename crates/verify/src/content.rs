//! What a location holds, as far as one forward pass can tell.
//!
//! Contents are the SSA names of the allocated code, with moves seen through: each is made at one
//! point, which dominates every point where some location holds it.

use phinch_lir::Value;

const STALE: u32 = 1 << 31;
const MERGE: u32 = 1 << 30;
const LOAD: u32 = 1 << 29;
const SLOT: u32 = 1 << 28;
const NOTHING: u32 = 1 << 27;

/// An [`Origin`], and whether it has been through a collection without being in the map. That
/// spoils it only if it turns out to be a reference or a derived pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Content(u32);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Nothing,
    /// A result or a constant; never a parameter, since no instruction writes one.
    Value(Value),
    /// Whatever the read of a slot with this index in the timeline found.
    Load(usize),
    /// Whatever some register held on entering some join, by its index among such merges.
    Merge(usize),
    /// Whatever the slot with this index held on entering a node, which is given alongside.
    Slot(u32),
}

impl Content {
    pub(crate) const NOTHING: Self = Self(NOTHING);
    /// The number of [ranges](Self::range).
    pub(crate) const RANGES: usize = (STALE / NOTHING) as usize;

    #[inline]
    pub(crate) fn value(value: Value) -> Self {
        Self(value.index() as u32)
    }

    #[inline]
    pub(crate) fn load(index: usize) -> Self {
        Self(LOAD | index as u32)
    }

    #[inline]
    pub(crate) fn merge(index: usize) -> Self {
        Self(MERGE | index as u32)
    }

    #[inline]
    pub(crate) fn slot(index: u32) -> Self {
        Self(SLOT | index)
    }

    #[inline]
    pub(crate) fn origin(self) -> Origin {
        let bits = self.0 & !STALE;
        if bits >= MERGE {
            Origin::Merge((bits - MERGE) as usize)
        } else if bits >= LOAD {
            Origin::Load((bits - LOAD) as usize)
        } else if bits >= SLOT {
            Origin::Slot(bits - SLOT)
        } else if bits == NOTHING {
            Origin::Nothing
        } else {
            Origin::Value(Value::new(bits as usize))
        }
    }

    /// A small number that is the same for contents that one constructor makes from nearby indices.
    #[inline]
    pub(crate) fn range(self) -> usize {
        (self.0 / NOTHING) as usize % Self::RANGES
    }

    #[inline]
    pub(crate) fn is_stale(self) -> bool {
        self.0 & STALE != 0
    }

    #[inline]
    pub(crate) fn stale_if(self, is_stale: bool) -> Self {
        Self(self.0 | (u32::from(is_stale) * STALE))
    }

    #[inline]
    pub(crate) fn fresh(self) -> Self {
        Self(self.0 & !STALE)
    }

    /// What a register holds where two paths meet: the same if they agree, or else `merge`.
    #[inline]
    pub(crate) fn meet(self, other: Self, merge: Self) -> Self {
        if self.fresh() == other.fresh() { Self(self.0 | other.0) } else { merge }
    }

    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self.0
    }
}
