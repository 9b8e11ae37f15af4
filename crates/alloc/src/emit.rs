//! Writes the final locations and moves, in the order of the client's instructions.
//!
//! Needs: the draft and the slots.
//! Gives: the allocation, but for its maps, debug locations and unreachable blocks.
//!
//! Moves are listed kind by kind, in the order in which the kinds run, and then sorted by counting.
//! Merging the kinds block by block would be mispredicted at every turn.

use crate::draft::{Connection, Draft, DraftMove, Pass, Place, StandIn};
use crate::scan::Facts;
use crate::sequence::{Sequencer, Sink, Spare, Transfer};
use crate::slots::{Slots, Store};
use crate::table::{Tape, growth};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Allocation, Class, EdgeMove, Instruction, Location, Move};

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    unsorted: Tape<(Instruction, Location, Location)>,
    /// By instruction: where its next move goes.
    places: Vec<u32>,
}

pub(crate) struct Emitter<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) values: &'a Values,
    pub(crate) draft: &'a Draft,
    pub(crate) slots: &'a mut Slots,
    pub(crate) sequencer: &'a mut Sequencer,
    pub(crate) buffers: &'a mut Buffers,
    pub(crate) allocation: &'a mut Allocation,
}

/// Hands the sequenced moves of one edge to a function.
struct Placed<'a, F>(&'a mut Slots, F);

impl<F: FnMut(Location, Location)> Sink for Placed<'_, F> {
    #[inline(always)]
    fn push(&mut self, Transfer { to, from, .. }: Transfer) {
        self.1(to, from);
    }

    fn spare(&mut self, class: Class, purpose: Spare) -> Location {
        self.0.spare(class, purpose as usize)
    }
}

impl Emitter<'_> {
    pub(crate) fn run(&mut self) {
        let draft = self.draft;
        self.buffers.unsorted.clear();
        self.resolve_operands();
        self.connections_within_blocks(&draft.connections[Place::BlockStart as usize]);
        self.stores_after_definitions();
        self.moves_within_blocks();
        self.connections_within_blocks(&draft.connections[Place::BeforeJump as usize]);
        self.sort_moves();
        self.connections_on_edges();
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
                *location = parked.map_or(self.slots.resolve(*location), |held| held.location);
            }
        }
    }

    fn stores_after_definitions(&mut self) {
        let Facts { function, flow, .. } = self.facts;
        for &(value, _) in self.draft.homes.entries() {
            let ((slot, store), state) = (self.slots.of(self.draft, value), &self.values[value]);
            if let (Some(block), Some(register)) = (function.defining_block(value), state.origin) {
                // Phis are at the block's start, and each instruction is one position further.
                let offset = (state.start - flow.blocks[block].start) as usize;
                let next = Instruction::new(function.first_instruction(block).index() + offset);
                let copy = (next, slot, register.into());
                self.buffers.unsorted.push_if(store == Store::AfterDefinition, copy);
            }
        }
    }

    /// Whether a copy is anything but a store that an earlier one makes needless.
    #[inline(always)]
    fn is_needed(&self, Transfer { to, value, .. }: Transfer) -> bool {
        (to != self.draft.home(value))
            | (self.slots.store(value) == Store::WhenEvicted)
            | self.values[value].origin.is_none()
    }

    fn moves_within_blocks(&mut self) {
        for &DraftMove { before, transfer } in self.draft.moves.iter() {
            let copy = (before, self.slots.resolve(transfer.to), self.slots.resolve(transfer.from));
            self.buffers.unsorted.push_if(self.is_needed(transfer), copy);
        }
    }

    fn connections_within_blocks(&mut self, connections: &[Connection]) {
        let Facts { function, palette, .. } = self.facts;
        for connection in connections {
            self.gather(connection);
            let before = Instruction::new(connection.at as usize);
            let mut sink = Placed(self.slots, |to, from| {
                self.buffers.unsorted.push((before, to, from));
            });
            let in_use = &self.draft.in_use[connection.in_use as usize];
            self.sequencer.run(function, palette, || *in_use, &mut sink);
        }
    }

    fn connections_on_edges(&mut self) {
        let Facts { function, palette, .. } = self.facts;
        for connection in self.draft.connections[Place::NewBlock as usize].iter() {
            self.gather(connection);
            let (edge, moves) = (connection.edge(), &mut self.allocation.edge_moves);
            let mut sink = Placed(self.slots, |to, from| {
                if moves.len() == moves.capacity() {
                    moves.reserve_exact(growth(moves.len()));
                }
                moves.push(EdgeMove::new(edge, to, from));
            });
            let in_use = &self.draft.in_use[connection.in_use as usize];
            self.sequencer.run(function, palette, || *in_use, &mut sink);
        }
    }

    /// Gives the sequencer the copies of one edge.
    #[inline(always)]
    fn gather(&mut self, connection: &Connection) {
        let (draft, slots) = (self.draft, &*self.slots);
        for &transfer in &draft.transfers[connection.transfers.range()] {
            let (to, from) = (slots.resolve(transfer.to), slots.resolve(transfer.from));
            self.sequencer.add_if(self.is_needed(transfer), to, from, transfer.value);
        }
        if !slots.has_stored_phis() {
            return;
        }
        for &Pass { phi, argument, .. } in &draft.passes[connection.passes.range()] {
            let (slot, store) = slots.of(draft, phi);
            if store != Store::ByDefinition {
                continue;
            }
            let (own_slot, own_store) = slots.of(draft, argument.value());
            // A constant's home is good only for the instruction that asked for it.
            let is_lacking = (own_slot != slot)
                | (argument.is_dirty() & (own_store == Store::WhenEvicted))
                | self.values[argument.value()].is_constant();
            let from = slots.resolve(argument.location);
            self.sequencer.add_if(is_lacking, slot, from, argument.value());
        }
    }

    fn sort_moves(&mut self) {
        let Buffers { unsorted, places } = self.buffers;
        places.clear();
        places.resize(self.facts.function.instruction_count(), 0);
        let places = &mut places[..];
        unsorted.iter().for_each(|(before, ..)| places[before.index()] += 1);
        let mut total = 0;
        for place in &mut *places {
            (*place, total) = (total, total + *place);
        }
        let (moves, none) = (&mut self.allocation.moves, Location::NONE);
        moves.resize(unsorted.len(), Move::new(Instruction::default(), none, none));
        for &(before, to, from) in unsorted.iter() {
            let place = &mut places[before.index()];
            moves[*place as usize] = Move::new(before, to, from);
            *place += 1;
        }
    }
}
