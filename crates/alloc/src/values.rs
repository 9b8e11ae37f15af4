//! What the allocator knows about each value.

use crate::flow::Position;
use crate::table::{Table, View};
use core::hint::select_unpredictable as select;
use phinch_lir::{Register, Value};

/// The position of a use that never comes.
pub(crate) const NEVER: Position = (1 << 29) - 1;

/// A value's number in the live sets.
pub(crate) type Member = u32;
/// The number of every value that only its own block uses. It is in no set.
pub(crate) const LOCAL: Member = 0;
/// The number of every constant. It is in all sets: only a constant's `end` tells when it is done with.
pub(crate) const CONSTANT: Member = 1;

const NO_LEADER: Value = Value::new(u32::MAX as usize);

pub(crate) type Values = Table<Value, ValueState>;
pub(crate) type ValuesView<'a> = View<'a, Value, ValueState>;

/// What the instruction being placed does to a value's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It is needed after the instruction.
    Lives,
    /// It is not needed once the early uses are read.
    Dies,
    /// It is needed somewhere, anywhere, until the instruction ends, and no longer.
    Lingers,
}

/// A register of a value's class that the value would like, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wish(u8);

impl Wish {
    pub(crate) const NONE: Self = Self(u8::MAX);

    #[inline(always)]
    pub(crate) fn of(register: Register) -> Self {
        Self(register.number())
    }

    #[inline(always)]
    pub(crate) fn mask(self) -> u64 {
        u64::from(self != Self::NONE) << (self.0 % 64)
    }
}

/// One record, half a cache line, because a pass that wants one field soon wants the others.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(crate) struct ValueState {
    // Its life, which is settled before the scan.
    /// Where it is defined; 0 for a constant.
    pub(crate) start: Position,
    /// Its first use of any kind.
    pub(crate) first_use: Position,
    /// The last position at which it is live; 0 if nothing uses it.
    pub(crate) end: Position,
    pub(crate) member: Member,
    leader: Value,

    // Its prospects and its place, at the point that the backward pass or the scan has reached.
    /// The next use along the block order that would like it in a register, through phis too.
    pub(crate) next_use: Position,
    /// The register that holds it.
    pub(crate) register: Option<Register>,
    /// The register likeliest to save a move: that of a fixed use, or the last that it or one of its
    /// followers had.
    pub(crate) preferred: Wish,
    /// Where the header of an open loop expects it.
    pub(crate) expected: Wish,
    /// For a phi: where the first edge to be scanned brings it.
    pub(crate) promised: Wish,
    /// The register that it is defined in, if a store can follow its definition.
    pub(crate) origin: Option<Register>,
    pub(crate) fate: Fate,
}

impl ValueState {
    pub(crate) const FRESH: Self = Self {
        start: 0,
        first_use: NEVER,
        end: 0,
        member: LOCAL,
        leader: NO_LEADER,
        next_use: NEVER,
        register: None,
        preferred: Wish::NONE,
        expected: Wish::NONE,
        promised: Wish::NONE,
        origin: None,
        fate: Fate::Lives,
    };

    #[inline]
    pub(crate) fn is_used(&self) -> bool {
        self.end != 0
    }

    /// Meaningful once the backward pass has met every definition.
    #[inline]
    pub(crate) fn is_constant(&self) -> bool {
        self.start == 0
    }

    /// The value that this one becomes through tied operands and the next phi, or the phi of its
    /// loop that it ends up as. Sharing its register saves a move.
    #[inline]
    pub(crate) fn leader_or(&self, itself: Value) -> Value {
        select(self.leader == NO_LEADER, itself, self.leader)
    }

    #[inline]
    pub(crate) fn is_expected(&self) -> bool {
        self.expected != Wish::NONE
    }

    /// Keeps a value that would die early until the end of the current instruction.
    #[inline]
    pub(crate) fn linger(&mut self) {
        if self.fate == Fate::Dies {
            self.fate = Fate::Lingers;
        }
    }

    #[inline]
    pub(crate) fn follow_if(&mut self, is_following: bool, leader: Value) {
        self.leader = select(is_following, leader, self.leader);
    }
}
