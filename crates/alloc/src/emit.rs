//! Writes the final locations and moves, in the order of the client's instructions.
//!
//! Needs: the draft and the slots.
//! Gives: the allocation, but for its maps, debug locations and unreachable blocks.

use crate::draft::{ConnectionId, Draft, DraftMove, Pass, StandIn};
use crate::scan::Facts;
use crate::sequence::{Sequencer, Sink, Spare, Transfer};
use crate::slots::{Slots, Store};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Allocation, Class, Edge, EdgeMove, Instruction, Location, Move};

pub(crate) struct Emitter<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) values: &'a Values,
    pub(crate) draft: &'a Draft,
    pub(crate) slots: &'a mut Slots,
    pub(crate) sequencer: &'a mut Sequencer,
    pub(crate) allocation: &'a mut Allocation,
}

#[derive(Clone, Copy)]
enum Place {
    Before(Instruction),
    NewBlock(Edge),
}

struct Placed<'a> {
    place: Place,
    slots: &'a mut Slots,
    allocation: &'a mut Allocation,
}

impl Sink for Placed<'_> {
    #[inline]
    fn push(&mut self, Transfer { to, from, .. }: Transfer) {
        match self.place {
            Place::Before(instruction) => {
                self.allocation.moves.push(Move::new(instruction, to, from))
            }
            Place::NewBlock(edge) => self.allocation.edge_moves.push(EdgeMove::new(edge, to, from)),
        }
    }

    fn spare(&mut self, class: Class, purpose: Spare) -> Location {
        self.slots.spare(class, purpose as usize)
    }
}

impl Emitter<'_> {
    /// `stores` is a buffer.
    pub(crate) fn run(&mut self, stores: &mut Vec<Move>) {
        let (function, draft) = (self.facts.function, self.draft);
        self.resolve_operands();
        self.stores_after_definitions(stores);
        let mut stores = stores.as_slice();
        for &block in function.blocks() {
            let drafted = &draft.blocks[block];
            if let Some(connection) = drafted.first {
                let first = function.first_instruction(block);
                self.stores_before(&mut stores, first.index());
                self.connection(connection, Place::Before(first));
            }
            for draft_move in &draft.moves[drafted.moves.range()] {
                self.stores_before(&mut stores, draft_move.before.index() + 1);
                self.draft_move(draft_move);
            }
            if let Some(connection) = drafted.last {
                let jump = function.terminator(block);
                self.stores_before(&mut stores, jump.index() + 1);
                self.connection(connection, Place::Before(jump));
            }
        }
        self.allocation.moves.extend_from_slice(stores);
        for &(edge, connection) in &draft.split_edges {
            self.connection(connection, Place::NewBlock(edge));
        }
    }

    fn resolve_operands(&mut self) {
        for &(index, block) in &self.draft.in_homes {
            let location = &mut self.allocation.locations[index as usize];
            if let Some(StandIn::Home(value)) =
                location.as_slot().map(|slot| self.draft.stand_in(slot))
            {
                // Deoptimisation state does not keep a value from being parked.
                let parked = self
                    .draft
                    .parked_around(self.facts.flow, block)
                    .find(|held| held.value() == value);
                *location =
                    parked.map_or_else(|| self.slots.of(self.draft, value).0, |held| held.location);
            }
        }
    }

    fn stores_after_definitions(&self, stores: &mut Vec<Move>) {
        let Facts { function, flow, .. } = self.facts;
        stores.clear();
        for (value, slot) in self.slots.stored_after_definition(self.draft) {
            let state = &self.values[value];
            if let (Some(block), Some(register)) = (function.defining_block(value), state.origin) {
                // Phis are at the block's start, and each instruction is one position further.
                let offset = (state.start - flow.blocks[block].start) as usize;
                let next = Instruction::new(function.first_instruction(block).index() + offset);
                stores.push(Move::new(next, slot, register.into()));
            }
        }
        stores.sort_unstable_by_key(|store| {
            (store.before.index() as u64) << 32 | store.to.index() as u64
        });
    }

    /// Takes the stores that precede instructions with an index below `limit`.
    #[inline]
    fn stores_before(&mut self, stores: &mut &[Move], limit: usize) {
        while let Some((store, rest)) =
            stores.split_first().filter(|(store, _)| store.before.index() < limit)
        {
            self.allocation.moves.push(*store);
            *stores = rest;
        }
    }

    /// The copy with its final locations, unless it is a store that an earlier one makes needless.
    #[inline(always)]
    fn resolve(&mut self, Transfer { to, from, value }: Transfer) -> Option<(Location, Location)> {
        if to != self.draft.home(value) {
            return Some((
                self.slots.resolve(self.draft, to),
                self.slots.resolve(self.draft, from),
            ));
        }
        let (slot, store) = self.slots.of(self.draft, value);
        let is_needless = store != Store::WhenEvicted && self.values[value].origin.is_some();
        (!is_needless).then(|| (slot, self.slots.resolve(self.draft, from)))
    }

    #[inline]
    fn draft_move(&mut self, &DraftMove { before, transfer }: &DraftMove) {
        if let Some((to, from)) = self.resolve(transfer) {
            self.allocation.moves.push(Move::new(before, to, from));
        }
    }

    fn connection(&mut self, id: ConnectionId, place: Place) {
        let (Facts { function, palette, .. }, draft) = (self.facts, self.draft);
        let connection = &draft.connections[id as usize];
        for &transfer in &draft.transfers[connection.transfers.range()] {
            if let Some((to, from)) = self.resolve(transfer) {
                self.sequencer.add(to, from, transfer.value);
            }
        }
        for &Pass { phi, argument, from, is_dirty, .. } in &draft.passes[connection.passes.range()]
        {
            if let (slot, Store::ByDefinition) = self.slots.of(draft, phi) {
                let (own_slot, store) = self.slots.of(draft, argument);
                if own_slot != slot || (is_dirty && store == Store::WhenEvicted) {
                    self.sequencer.add(slot, self.slots.resolve(draft, from), argument);
                }
            }
        }
        if !self.sequencer.is_empty() {
            let mut sink = Placed { place, slots: self.slots, allocation: self.allocation };
            self.sequencer.run(function, palette, connection.in_use, &mut sink);
        }
    }
}
