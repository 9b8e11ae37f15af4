//! What the allocator knows about each value.

use crate::flow::Position;
use crate::liveness::{LOCAL, Member};
use crate::table::{Table, View};
use core::hint::select_unpredictable as select;
use phinch_lir::{Register, Value};

/// The position of a use that never comes.
pub(crate) const NEVER: Position = (1 << 29) - 1;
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

/// One record, half a cache line, because a pass that wants one field soon wants the others.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(crate) struct ValueState {
    /// Where it is defined; 0 for a constant.
    pub(crate) start: Position,
    /// The last position at which it is live; 0 if nothing uses it.
    pub(crate) end: Position,
    /// The next use along the block order that would like it in a register, through phis too.
    pub(crate) next_use: Position,
    /// For the backward pass: the use, of any kind, that it met last.
    pub(crate) seen: Position,
    /// Its number in the live sets.
    pub(crate) member: Member,
    leader: Value,
    /// The register that holds it now.
    pub(crate) register: Option<Register>,
    /// Where it would like to be: at first the register of a fixed use, later the register that it
    /// or one of its followers last had.
    pub(crate) preferred: Option<Register>,
    /// Whether `preferred` is where the header of an open loop expects it.
    pub(crate) is_expected: bool,
    /// The register that it is defined in, if a store can follow its definition.
    pub(crate) origin: Option<Register>,
    pub(crate) fate: Fate,
}

impl ValueState {
    pub(crate) const FRESH: Self = Self {
        start: 0,
        end: 0,
        next_use: NEVER,
        seen: NEVER,
        member: LOCAL,
        leader: NO_LEADER,
        register: None,
        preferred: None,
        is_expected: false,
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

    /// The value that this one ends up as, through phis and tied operands. Sharing its register
    /// saves a move.
    #[inline]
    pub(crate) fn leader_or(&self, itself: Value) -> Value {
        select(self.leader == NO_LEADER, itself, self.leader)
    }

    #[inline]
    pub(crate) fn leader(&self) -> Option<Value> {
        (self.leader != NO_LEADER).then_some(self.leader)
    }

    #[inline]
    pub(crate) fn follow_if(&mut self, is_following: bool, leader: Value) {
        self.leader = select(is_following, leader, self.leader);
    }
}
