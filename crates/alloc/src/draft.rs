//! What the scan decides, before slots have numbers and stores have places.
//!
//! A live value that is in no register is in its *home*: a slot of its own. Until the slots are
//! shared out, each value's home is a stand-in slot numbered after the client's and the spare ones.

use crate::facts::Facts;
use crate::flow::{Flow, LoopId, Position};
use crate::sequence::{Sink, Spare, Transfer};
use crate::snapshot::{Bank, Holder, Row};
use crate::table::{Span, SparseMap, Table, Tape};
use alloc::vec::Vec;
use core::num::NonZeroU32;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Block, Class, Edge, Instruction, Location, RegisterSet, Slot, Value};

/// A value that is somewhere other than only in its home.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Held {
    pub(crate) holder: Holder,
    /// An allocatable register, but for the result of a terminator or a copy at a safepoint.
    pub(crate) location: Location,
}

impl Held {
    #[inline]
    pub(crate) fn new(value: Value, location: Location, is_dirty: bool) -> Self {
        Self { holder: Holder::new(value, is_dirty), location }
    }

    #[inline]
    pub(crate) fn value(self) -> Value {
        self.holder.value()
    }

    #[inline]
    pub(crate) fn is_dirty(self) -> bool {
        self.holder.is_dirty()
    }
}

/// How a block leaves the registers. It may include values that are dead there.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ending {
    /// In `Draft::rows`. Values that are parked around the loop that it is `within` are not there.
    pub(crate) rows: Span,
    pub(crate) within: LoopId,
    /// In `Draft::held`, by value: results that its terminator leaves where nothing else may find them.
    pub(crate) stranded: Span,
}

/// What a block does with the contents that the registers start with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// Those that it reads. Emission adds those that it keeps for a later block to read.
    pub(crate) read: RegisterSet,
    /// Those that may still be there at its end.
    pub(crate) kept: RegisterSet,
}

/// What only maps and debug locations need to know of a block.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Notes {
    /// In `Draft::held`, if there are debug labels and it is no header: the registers at its start.
    pub(crate) entry: Span,
    pub(crate) moves: Span,
    pub(crate) safepoints: Span,
    /// Whether an edge's moves run before its jump.
    pub(crate) has_edge_moves: bool,
}

/// Both are in `Draft::held`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoopDraft {
    /// The registers at the start of its header.
    pub(crate) entry: Span,
    /// The values that it does not use, and that keep their registers all through it.
    pub(crate) parked: Span,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DraftMove {
    pub(crate) before: Instruction,
    pub(crate) transfer: Transfer,
}

/// An argument on its way to a phi that is used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass {
    pub(crate) phi: Value,
    pub(crate) argument: Held,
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

/// The slots that stand in for homes, by the first of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StandIns(u32);

impl StandIns {
    #[inline(always)]
    pub(crate) fn of(self, value: Value) -> Location {
        // No sum is this large, and saying so spares `Location` its own test.
        Slot::new((self.0 as usize + value.index()) % (1 << 30)).into()
    }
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
    spares_per_class: usize,
    pub(crate) stand_ins: StandIns,
    /// The spare slots that its moves use.
    pub(crate) spares: Vec<(Class, Spare)>,
    pub(crate) endings: Table<Block, Ending>,
    pub(crate) usages: Table<Block, Usage>,
    /// Kept only if `has_notes`.
    pub(crate) notes: Table<Block, Notes>,
    pub(crate) has_notes: bool,
    pub(crate) loops: Table<LoopId, LoopDraft>,
    pub(crate) rows: Tape<Row>,
    /// For a block whose edges may need moves: one more than the index in `in_use` of the registers
    /// in use as it starts. The routes into it then have `transfers_by_route`.
    pub(crate) joins: Table<Block, Option<NonZeroU32>>,
    pub(crate) in_use: Tape<RegisterSet>,
    /// An edge's copies, but for those into the homes of phis, which follow from its passes.
    pub(crate) transfers: Tape<Transfer>,
    pub(crate) transfers_by_route: Vec<Span>,
    pub(crate) passes: Tape<Pass>,
    /// Only for an edge that has arguments.
    pub(crate) passes_by_edge: Table<Edge, Span>,
    pub(crate) held: Tape<Held>,
    pub(crate) moves: Tape<DraftMove>,
    /// The stores that are a block's only reads of what a register starts with.
    pub(crate) sole_stores: Tape<(Block, Held)>,
    /// Where the references are while the collector runs.
    pub(crate) safepoints: Vec<(Instruction, Span)>,
    pub(crate) homes: SparseMap<HomeUse>,
    /// The operands that were given a home, each with its block.
    pub(crate) in_homes: Vec<(u32, Block)>,
}

impl Draft {
    /// Loops nested higher than this park nothing, which bounds every walk out of a nest.
    pub(crate) const PARKING_HEIGHT: u32 = 8;

    pub(crate) fn reset(&mut self, Facts { function, palette, flow, .. }: Facts<'_>) {
        let blocks = function.block_count();
        self.first_spare = function.fixed_slot_count();
        self.spares_per_class = Spare::count(palette.has_overlaps);
        self.stand_ins = StandIns((self.first_spare + self.spare_count()) as u32);
        self.has_notes = (function.has_references() && function.has_safepoints())
            || !function.debug_labels().is_empty();
        self.notes.reset(if self.has_notes { blocks } else { 0 }, Notes::default());
        self.loops.reset(flow.loops.len(), LoopDraft::default());
        self.joins.reset(blocks, None);
        self.homes.reset(function.value_count());
        self.endings.cover(blocks, Ending::default());
        self.usages.cover(blocks, Usage::default());
        self.passes_by_edge.cover(function.edge_count(), Span::default());
        if self.transfers_by_route.len() < flow.route_count() {
            self.transfers_by_route.resize(flow.route_count(), Span::default());
        }
        self.spares.clear();
        self.rows.clear();
        self.in_use.clear();
        self.transfers.clear();
        self.passes.clear();
        self.held.clear();
        self.moves.clear();
        self.sole_stores.clear();
        self.safepoints.clear();
        self.in_homes.clear();
    }

    pub(crate) fn spare_count(&self) -> usize {
        self.spares_per_class * CLASSES
    }

    pub(crate) fn spare(&self, class: Class, purpose: Spare) -> Location {
        Slot::new(self.first_spare + class.index() * self.spares_per_class + purpose.number())
            .into()
    }

    pub(crate) fn in_use_at(&self, join: Block) -> RegisterSet {
        self.joins[join].map_or(RegisterSet::EMPTY, |number| self.in_use[number.get() as usize - 1])
    }

    /// The passes of an edge into a block that has phis.
    #[inline(always)]
    pub(crate) fn passes_on(&self, edge: Edge) -> &[Pass] {
        &self.passes[self.passes_by_edge[edge].range()]
    }

    #[inline]
    pub(crate) fn home(&self, value: Value) -> Location {
        self.stand_ins.of(value)
    }

    #[inline]
    pub(crate) fn stand_in(&self, slot: Slot) -> StandIn {
        match slot.index().checked_sub(self.first_spare) {
            None => StandIn::Fixed,
            Some(spare) if spare < self.spare_count() => StandIn::Spare(spare),
            Some(home) => StandIn::Home(Value::new(home - self.spare_count())),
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
            Some(self.loops[core::mem::replace(&mut id, found.parent)].parked)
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

    /// The rows of registers on the way from `source` to the block at `destination`. They are those
    /// that `source` ends with, unless the way leaves loops; then what those park is added.
    #[inline(always)]
    pub(crate) fn leaving(&mut self, flow: &Flow, source: Block, destination: Position) -> Span {
        let Ending { rows, within, .. } = self.endings[source];
        if flow.loops[within].contains(destination) {
            rows
        } else {
            self.leaving_loops(flow, rows, within, destination)
        }
    }

    #[inline(never)]
    fn leaving_loops(
        &mut self,
        flow: &Flow,
        own: Span,
        within: LoopId,
        destination: Position,
    ) -> Span {
        if self.parked_until(flow, within, destination).all(Span::is_empty) {
            return own;
        }
        let mut rows = core::mem::take(&mut self.rows);
        let start = rows.len();
        own.range().for_each(|index| rows.push(rows[index]));
        let spans = self.parked_until(flow, within, destination);
        for held in spans.flat_map(|span| &self.held[span.range()]) {
            let Some(register) = held.location.as_register() else { continue };
            let bank = Bank::of(register);
            let index = (start..rows.len()).find(|&index| rows[index].bank == bank);
            let index = index.unwrap_or_else(|| {
                rows.push(Row::empty(bank));
                rows.len() - 1
            });
            rows[index].insert(register, held.holder);
        }
        self.rows = rows;
        Span::new(start, self.rows.len())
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
        self.draft.spares.push((class, purpose));
        self.draft.spare(class, purpose)
    }
}
