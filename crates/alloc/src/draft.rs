//! What the scan decides, before slots have numbers and stores have places.
//!
//! A live value that is in no register is in its *home*: a slot of its own. Until the slots are
//! shared out, each value's home is a stand-in slot numbered after the client's and the spare ones.

use crate::flow::{Flow, LoopId, Position};
use crate::sequence::{Sink, Spare, Transfer};
use crate::table::{Span, SparseMap, Table};
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{
    Block, Class, Edge, Function, Instruction, Location, Register, RegisterSet, Slot, Value,
};

pub(crate) const SPARE_SLOTS: usize = 2 * CLASSES;

/// A value that is somewhere other than only in its home.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    /// The value, and in the top bit whether its home lacks it.
    bits: u32,
    /// An allocatable register, but for the result of a terminator or a copy at a safepoint.
    pub(crate) location: Location,
}

impl Held {
    const DIRTY: u32 = 1 << 31;
    /// A filler for entries that are written before they are read.
    pub(crate) const NOTHING: Self =
        Self { bits: 0, location: Location::register(Register::from_index(0)) };

    #[inline]
    pub(crate) fn new(value: Value, location: Location, is_dirty: bool) -> Self {
        Self { bits: value.index() as u32 | if is_dirty { Self::DIRTY } else { 0 }, location }
    }

    #[inline]
    pub(crate) fn value(self) -> Value {
        Value::new((self.bits & !Self::DIRTY) as usize)
    }

    /// Whether `other` is the same value. If so, this becomes dirty where that is.
    #[inline]
    pub(crate) fn absorb(&mut self, other: Self) -> bool {
        let is_same = self.value() == other.value();
        self.bits |= if is_same { other.bits } else { 0 };
        is_same
    }

    #[inline]
    pub(crate) fn set_dirty(&mut self, is_dirty: bool) {
        *self = Self::new(self.value(), self.location, is_dirty);
    }

    #[inline]
    pub(crate) fn is_dirty(self) -> bool {
        self.bits & Self::DIRTY != 0
    }
}

/// The registers at one point. It may include values that are dead there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) held: Span,
    /// The loop where it was taken. Values that are parked around that loop are not in `held`.
    pub(crate) within: LoopId,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockDraft {
    /// Kept for a header, and for every block if there are debug labels.
    pub(crate) entry: Span,
    pub(crate) exit: State,
    pub(crate) moves: Span,
    pub(crate) safepoints: Span,
    /// The connections whose moves run at its start and before its jump.
    pub(crate) first: Option<ConnectionId>,
    pub(crate) last: Option<ConnectionId>,
    /// Whether all that `exit` holds is live at its end, and in an allocatable register.
    pub(crate) is_exact: bool,
    /// Whether its terminator leaves a result where no other instruction may find it.
    pub(crate) strands_results: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DraftMove {
    pub(crate) before: Instruction,
    pub(crate) transfer: Transfer,
}

/// An index into [`Draft::connections`].
pub(crate) type ConnectionId = u32;

/// The parallel move of one edge.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Connection {
    /// Its copies, but for those into the homes of phis, which follow from its `passes`.
    pub(crate) transfers: Span,
    pub(crate) passes: Span,
    /// The registers in use once it is done.
    pub(crate) in_use: RegisterSet,
}

/// An argument on its way to a phi that is used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub(crate) phi: Value,
    pub(crate) argument: Value,
    pub(crate) from: Location,
    /// Whether the argument's home lacks it.
    pub(crate) is_dirty: bool,
    pub(crate) frequency: f32,
}

/// Why a value needs a home.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HomeUse {
    /// The number and total frequency of the stores that one store at the definition would replace.
    pub(crate) stores: u32,
    pub(crate) store_frequency: f32,
    /// Whether its definition writes the home, and leaves it in no register that could be stored.
    pub(crate) is_born_there: bool,
    /// The client's slot that is its home.
    pub(crate) fixed: Option<Slot>,
}

/// What a slot in the draft stands for.
pub(crate) enum StandIn {
    Fixed,
    Spare(usize),
    Home(Value),
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    first_spare: usize,
    pub(crate) blocks: Table<Block, BlockDraft>,
    pub(crate) connections: Vec<Connection>,
    /// The connections that have no place in any block.
    pub(crate) split_edges: Vec<(Edge, ConnectionId)>,
    pub(crate) transfers: Vec<Transfer>,
    pub(crate) passes: Vec<Pass>,
    pub(crate) held: Vec<Held>,
    /// The values that each loop does not use, and that keep their registers all through it.
    pub(crate) parked: Table<LoopId, Span>,
    pub(crate) moves: Vec<DraftMove>,
    /// Where the references are while the collector runs.
    pub(crate) safepoints: Vec<(Instruction, Span)>,
    pub(crate) homes: SparseMap<HomeUse>,
    /// The operands that were given a home, each with its block.
    pub(crate) in_homes: Vec<(u32, Block)>,
    /// In order: where a value dies in one block, though it is live in a later one.
    pub(crate) deaths: Vec<(Position, Value)>,
}

impl Draft {
    /// Loops nested higher than this park nothing, which bounds every walk out of a nest.
    pub(crate) const PARKING_HEIGHT: u32 = 8;

    pub(crate) fn reset(&mut self, function: &Function, flow: &Flow) {
        self.first_spare = function.fixed_slot_count();
        self.blocks.reset(function.block_count(), BlockDraft::default());
        self.parked.reset(flow.loops.len(), Span::default());
        self.homes.reset(function.value_count());
        self.connections.clear();
        self.split_edges.clear();
        self.transfers.clear();
        self.passes.clear();
        self.held.clear();
        self.moves.clear();
        self.safepoints.clear();
        self.in_homes.clear();
        self.deaths.clear();
    }

    #[inline]
    pub(crate) fn home(&self, value: Value) -> Location {
        Slot::new(self.first_spare + SPARE_SLOTS + value.index()).into()
    }

    #[inline]
    pub(crate) fn stand_in(&self, slot: Slot) -> StandIn {
        match slot.index().checked_sub(self.first_spare) {
            None => StandIn::Fixed,
            Some(spare @ ..SPARE_SLOTS) => StandIn::Spare(spare),
            Some(home) => StandIn::Home(Value::new(home - SPARE_SLOTS)),
        }
    }

    #[inline]
    pub(crate) fn need_home(&mut self, value: Value) -> &mut HomeUse {
        self.homes.entry(value, HomeUse::default())
    }

    #[inline]
    pub(crate) fn count_store(&mut self, value: Value, frequency: f32) {
        let home = self.need_home(value);
        home.stores += 1;
        home.store_frequency += frequency;
    }

    /// The spans of `held` that are parked by `innermost` and the loops around it, up to the first
    /// that contains `destination`. All of those loops must have been scanned.
    #[inline]
    pub(crate) fn parked_until<'a>(
        &'a self,
        flow: &'a Flow,
        innermost: LoopId,
        destination: Position,
    ) -> impl Iterator<Item = Span> + 'a {
        let mut id = innermost;
        core::iter::from_fn(move || {
            let found = &flow.loops[id];
            if id == LoopId::ROOT
                || found.contains(destination)
                || found.height > Self::PARKING_HEIGHT
            {
                return None;
            }
            Some(self.parked[core::mem::replace(&mut id, found.parent)])
        })
    }

    /// Everything that is parked while `block` runs.
    #[inline]
    pub(crate) fn parked_around<'a>(
        &'a self,
        flow: &'a Flow,
        block: Block,
    ) -> impl Iterator<Item = Held> + 'a {
        self.parked_until(flow, flow.blocks[block].innermost, 0)
            .flat_map(|span| self.held[span.range()].iter().copied())
    }

    /// What is in registers on the way from `source` to the block at `destination`. It is the state
    /// that `source` ends in, unless the way leaves loops; then that is extended by what they park.
    #[inline]
    pub(crate) fn leaving(&mut self, flow: &Flow, source: Block, destination: Position) -> Span {
        let State { held, within } = self.blocks[source].exit;
        if flow.loops[within].contains(destination) {
            held
        } else {
            self.leaving_loops(flow, held, within, destination)
        }
    }

    fn leaving_loops(
        &mut self,
        flow: &Flow,
        held: Span,
        within: LoopId,
        destination: Position,
    ) -> Span {
        let start = self.held.len();
        let mut all = core::mem::take(&mut self.held);
        for span in self.parked_until(flow, within, destination).filter(|span| !span.is_empty()) {
            all.extend_from_within(span.range());
        }
        self.held = all;
        if self.held.len() == start {
            return held;
        }
        self.held.extend_from_within(held.range());
        Span::new(start, self.held.len())
    }

    /// A sink for moves that run before `instruction`.
    #[inline]
    pub(crate) fn before(&mut self, instruction: Instruction) -> impl Sink {
        Before { draft: self, instruction }
    }
}

struct Before<'a> {
    draft: &'a mut Draft,
    instruction: Instruction,
}

impl Sink for Before<'_> {
    #[inline]
    fn push(&mut self, transfer: Transfer) {
        self.draft.moves.push(DraftMove { before: self.instruction, transfer });
    }

    fn spare(&mut self, class: Class, purpose: Spare) -> Location {
        Slot::new(self.draft.first_spare + 2 * class.index() + purpose as usize).into()
    }
}
