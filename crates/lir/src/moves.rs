//! The copies that an answer adds. Phinch's own run one after another and never go from a slot to
//! a slot; another allocator's may do either.

use crate::{Class, Edge, Instruction, Location};

/// A copy that runs before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// The instruction that it comes before.
    pub before: Instruction,
    /// The location written.
    pub to: Location,
    /// The location or constant read.
    pub from: Location,
    /// Whether it is in one *parallel move* with the copy before it, if that is at the same place.
    /// A parallel move reads all its sources and then writes its destinations, which must not overlap.
    pub with_previous: bool,
    /// What it copies if it goes from a slot to a slot, since a slot has no class. Such a copy is
    /// wrong without one, and any other ignores it.
    pub class: Option<Class>,
}

impl Move {
    /// `to <- from`, before an instruction.
    #[inline]
    pub const fn new(before: Instruction, to: Location, from: Location) -> Self {
        Self { before, to, from, with_previous: false, class: None }
    }

    /// The same copy, [in parallel](Self::with_previous) with the one before it.
    #[must_use]
    pub const fn parallel(self) -> Self {
        Self { with_previous: true, ..self }
    }

    /// The same copy from a slot to a slot, of a value of this [class](Self::class).
    #[must_use]
    pub const fn of_class(self, class: Class) -> Self {
        Self { class: Some(class), ..self }
    }
}

/// A copy that runs on an edge that has no other place for it. The client gives such an edge a new
/// block: these moves, then a jump to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EdgeMove {
    /// The edge.
    pub edge: Edge,
    /// The location written.
    pub to: Location,
    /// The location or constant read.
    pub from: Location,
    /// Whether it is in one *parallel move* with the copy before it, if that is at the same place.
    /// A parallel move reads all its sources and then writes its destinations, which must not overlap.
    pub with_previous: bool,
    /// What it copies if it goes from a slot to a slot, since a slot has no class. Such a copy is
    /// wrong without one, and any other ignores it.
    pub class: Option<Class>,
}

impl EdgeMove {
    /// `to <- from`, on an edge.
    #[inline]
    pub const fn new(edge: Edge, to: Location, from: Location) -> Self {
        Self { edge, to, from, with_previous: false, class: None }
    }

    /// The same copy, [in parallel](Self::with_previous) with the one before it.
    #[must_use]
    pub const fn parallel(self) -> Self {
        Self { with_previous: true, ..self }
    }

    /// The same copy from a slot to a slot, of a value of this [class](Self::class).
    #[must_use]
    pub const fn of_class(self, class: Class) -> Self {
        Self { class: Some(class), ..self }
    }
}

impl EdgeMove {
    /// The same copy, before an instruction.
    #[inline]
    pub const fn before(self, before: Instruction) -> Move {
        let Self { to, from, with_previous, class, .. } = self;
        Move { before, to, from, with_previous, class }
    }
}
