//! Writes the final locations and moves, in the order of the client's instructions.
//!
//! Needs: the draft, the edges' copies, and the slots.
//! Gives: the allocation, but for its maps, debug locations and unreachable blocks.
//!
//! An edge's moves go before its jump if that is all the instruction does, or else at the start of
//! its target if no other edge leads there. Only then is the edge split.

use crate::draft::{Draft, DraftMove, StandIn};
use crate::edges::{EdgeTransfer, Edges, moves_can_precede};
use crate::scan::Facts;
use crate::sequence::{Sequencer, Sink, Spare, Transfer};
use crate::slots::{Slots, defining_block};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Allocation, Block, Class, Edge, EdgeMove, Instruction, Location, Move};

pub(crate) struct Emitter<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) values: &'a Values,
    pub(crate) draft: &'a Draft,
    pub(crate) edges: &'a Edges,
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
        let Facts { function, flow, .. } = self.facts;
        self.resolve_operands();
        self.stores_at_definitions(stores);
        let mut stores = stores.as_slice();
        for &block in function.blocks() {
            if let Some(edge) =
                self.only_edge_into(block).filter(|&edge| !self.edges.transfers(edge).is_empty())
                && !moves_can_precede(function, flow.incoming(block)[0].source)
            {
                self.edge(edge, Place::Before(function.first_instruction(block)));
            }
            for draft_move in &self.draft.moves[self.draft.blocks[block].moves.range()] {
                self.stores_up_to(&mut stores, draft_move.before);
                self.draft_move(draft_move);
            }
            self.stores_up_to(&mut stores, function.terminator(block));
            for edge in function.edges(block).filter(|&edge| !self.edges.transfers(edge).is_empty())
            {
                if moves_can_precede(function, block) {
                    self.edge(edge, Place::Before(function.terminator(block)));
                } else if self.only_edge_into(function.target(edge)).is_none() {
                    self.edge(edge, Place::NewBlock(edge));
                }
            }
        }
    }

    #[inline]
    fn only_edge_into(&self, block: Block) -> Option<Edge> {
        match self.facts.flow.incoming(block) {
            [only] if block != self.facts.function.entry() => Some(only.edge),
            _ => None,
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
                    parked.map_or_else(|| self.slots.of(self.draft, value), |held| held.location);
            }
        }
    }

    fn stores_at_definitions(&self, stores: &mut Vec<Move>) {
        let Facts { function, flow, .. } = self.facts;
        stores.clear();
        for (value, slot) in self.slots.stored_at_definition(self.draft) {
            let block = defining_block(function, value);
            // Phis are at the block's start, and each instruction is one position further.
            let offset = (self.values[value].start - flow.blocks[block].start) as usize;
            let next = Instruction::new(function.first_instruction(block).index() + offset);
            stores.extend(
                self.draft.origins[value].map(|register| Move::new(next, slot, register.into())),
            );
        }
        stores.sort_unstable_by_key(|store| (store.before, store.to));
    }

    #[inline]
    fn stores_up_to(&mut self, stores: &mut &[Move], instruction: Instruction) {
        while let Some((store, rest)) =
            stores.split_first().filter(|(store, _)| store.before <= instruction)
        {
            self.allocation.moves.push(*store);
            *stores = rest;
        }
    }

    #[inline]
    fn draft_move(
        &mut self,
        &DraftMove { before, transfer: Transfer { to, from, value } }: &DraftMove,
    ) {
        if to != self.draft.home(value) || !self.slots.is_stored_at_definition(self.draft, value) {
            let (to, from) =
                (self.slots.resolve(self.draft, to), self.slots.resolve(self.draft, from));
            self.allocation.moves.push(Move::new(before, to, from));
        }
    }

    fn edge(&mut self, edge: Edge, place: Place) {
        let (Facts { function, flow, palette, .. }, draft) = (self.facts, self.draft);
        for &EdgeTransfer { transfer: Transfer { to, from, value }, is_dirty } in
            self.edges.transfers(edge)
        {
            let to = self.slots.resolve(draft, to);
            let is_there = to.as_slot().is_some()
                && to == self.slots.of(draft, value)
                && (!is_dirty || self.slots.is_stored_at_definition(draft, value));
            if !is_there {
                self.sequencer.add(to, self.slots.resolve(draft, from), value);
            }
        }
        let in_use = || draft.registers_entering(flow, function.target(edge));
        self.sequencer.run(
            function,
            palette,
            in_use,
            &mut Placed { place, slots: self.slots, allocation: self.allocation },
        );
    }
}
