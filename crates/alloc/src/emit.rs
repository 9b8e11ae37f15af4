//! Writes the final locations and moves, in the order of the client's instructions.
//!
//! Needs: the draft and the slots.
//! Gives: the allocation, but for its maps, debug locations and unreachable blocks.
//!
//! A join fills its registers on a guess that they will be read. So the edges are taken last to
//! first, carrying the registers that some path does read, and a copy into any other is dropped.
//!
//! ```text
//! b1:  r0 <- s0; r1 <- s1; jump -> b2        the load of r1 goes
//! b2:  call use v0 fixed(r0) clobbers(r1)
//! ```
//!
//! Moves are listed kind by kind, in the order in which the kinds run, and then sorted by counting.

use crate::draft::{Draft, DraftMove, Pass, StandIn};
use crate::facts::Facts;
use crate::flow::{Incoming, moves_can_precede};
use crate::palette::mask_of;
use crate::sequence::{Sequencer, Sink, Spare, Transfer};
use crate::slots::{Slots, Store};
use crate::table::{Tape, push_sparingly};
use crate::values::Values;
use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use phinch_lir::{
    Allocation, Block, Class, Edge, EdgeMove, Instruction, Location, Move, RegisterSet,
};

type Unsorted = Tape<(Instruction, Location, Location)>;

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pub(crate) sequencer: Sequencer,
    /// The moves of edges at the starts of blocks, those within blocks, and those before jumps.
    at_starts: Unsorted,
    within: Unsorted,
    before_jumps: Unsorted,
    /// The edges that need a new block, each with its target and the number of its route.
    split: Vec<(Edge, Block, u32)>,
    /// By instruction: where its next move goes.
    places: Vec<u32>,
}

pub(crate) struct Emitter<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) values: &'a Values,
    pub(crate) draft: &'a mut Draft,
    pub(crate) slots: &'a mut Slots,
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
        self.0.spare(class, purpose.number())
    }
}

impl Emitter<'_> {
    pub(crate) fn run(&mut self) {
        let Buffers { at_starts, within, before_jumps, split, .. } = self.buffers;
        [at_starts, within, before_jumps].into_iter().for_each(Tape::clear);
        split.clear();
        self.resolve_operands();
        self.stores_after_definitions();
        self.presets();
        self.moves_within_blocks();
        if !self.draft.in_use.is_empty() || self.draft.has_notes {
            self.edges();
        }
        self.sort_moves();
        self.split_edges();
    }

    fn resolve_operands(&mut self) {
        for &(index, block) in &self.draft.in_homes {
            let location = &mut self.allocation.locations[index as usize];
            if let Some(StandIn::Home(value)) =
                location.as_slot().map(|slot| self.draft.stand_in(slot))
            {
                // Deoptimisation state does not keep a value from being parked.
                let mut parked = self.draft.parked_around(self.facts.flow, block);
                let parked = parked.find(|held| held.value() == value);
                *location = parked.map_or(self.slots.resolve(*location), |held| held.location);
            }
        }
    }

    fn stores_after_definitions(&mut self) {
        let Facts { function, flow, .. } = self.facts;
        for &(value, _) in self.draft.homes.entries() {
            let ((slot, store), state) = (self.slots.of(self.draft, value), &self.values[value]);
            if store == Store::AfterDefinition
                && let (Some(block), Some(register)) =
                    (function.defining_block(value), state.origin)
            {
                // Phis are at the block's start, and each instruction is one position further.
                let offset = (state.start - flow.blocks[block].start) as usize;
                let next = Instruction::new(function.first_instruction(block).index() + offset);
                self.buffers.within.push((next, slot, register.into()));
                if offset == 0 {
                    self.draft.usages[block].read.insert(register);
                }
            }
        }
    }

    /// Nothing says which registers are free where these go, so one is borrowed.
    fn presets(&mut self) {
        let Facts { function, palette, .. } = self.facts;
        let presets = core::mem::take(&mut self.slots.presets);
        for together in presets.chunk_by(|left, right| left.block == right.block) {
            let Buffers { sequencer, within, .. } = self.buffers;
            for preset in together {
                let slot = self.slots.of(self.draft, preset.phi).0;
                sequencer.add(slot, Location::constant(preset.constant), preset.constant);
            }
            let before = function.terminator(together[0].block);
            let mut sink = Placed(self.slots, |to, from| within.push((before, to, from)));
            sequencer.run(function, palette, || *function.machine().allocatable(), &mut sink);
        }
        self.slots.presets = presets;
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
            self.buffers.within.push_if(self.is_needed(transfer), copy);
        }
        for index in 0..self.draft.sole_stores.len() {
            let (block, held) = self.draft.sole_stores[index];
            let (to, from, value) = (self.draft.home(held.value()), held.location, held.value());
            if let Some(register) =
                from.as_register().filter(|_| self.is_needed(Transfer { to, from, value }))
            {
                self.draft.usages[block].read.insert(register);
            }
        }
    }

    #[inline(never)]
    fn edges(&mut self) {
        let flow = self.facts.flow;
        // A back edge's source comes before its header, so it must take all that the header keeps to be read.
        for id in flow.loops_outside_in() {
            let header = flow.loops[id].header;
            let (_, back_edges) = flow.entrances_and_back_edges(header);
            let (entry, has_stored_phis) =
                (self.draft.loops[id].entry, self.has_stored_phis(header));
            let admitted = self.draft.held[entry.range()].iter();
            let admitted: RegisterSet =
                admitted.filter_map(|held| held.location.as_register()).collect();
            let read = admitted & (self.draft.usages[header].read | self.draft.usages[header].kept);
            for (number, route) in back_edges.range().zip(flow.numbered(back_edges)) {
                let sources = self.gather(number, route.edge, &read, has_stored_phis);
                self.buffers.sequencer.forget();
                self.read_after(route.source, &sources);
            }
        }
        for &block in flow.order.iter().rev() {
            let (routes, read) = (flow.blocks[block].incoming, self.draft.usages[block].read);
            if self.draft.joins[block].is_none() {
                flow.numbered(routes).iter().for_each(|route| self.read_after(route.source, &read));
                continue;
            }
            let has_stored_phis = self.has_stored_phis(block);
            for (number, route) in routes.range().zip(flow.numbered(routes)) {
                if self.draft.transfers_by_route[number].is_empty() && !has_stored_phis {
                    self.read_after(route.source, &read);
                    continue;
                }
                let sources = self.gather(number, route.edge, &read, has_stored_phis);
                self.read_after(route.source, &sources);
                if !self.buffers.sequencer.is_empty() {
                    self.place(block, number, route);
                }
            }
        }
    }

    #[inline(always)]
    fn read_after(&mut self, block: Block, registers: &RegisterSet) {
        let usage = &mut self.draft.usages[block];
        usage.read = usage.read | (*registers & usage.kept);
    }

    #[inline]
    fn has_stored_phis(&self, block: Block) -> bool {
        let phis = self.facts.function.parameters(block);
        phis.iter().any(|&phi| self.slots.store(phi) == Store::ByDefinition)
    }

    /// Gives the sequencer the copies of one route, after which the registers in `read` are read.
    /// Returns those that are read from its start.
    #[inline(never)]
    fn gather(
        &mut self,
        route: usize,
        edge: Edge,
        read: &RegisterSet,
        has_stored_phis: bool,
    ) -> RegisterSet {
        let (draft, slots) = (&*self.draft, &*self.slots);
        let (mut unwritten, mut sources) = (*read, RegisterSet::EMPTY);
        let mut add_source = |is_needed: bool, from: Location| {
            let (class, mask) = mask_of(from);
            sources.set_mask(class, sources.mask(class) | select(is_needed, mask, 0));
        };
        for &transfer in &draft.transfers[draft.transfers_by_route[route].range()] {
            let (class, to) = mask_of(transfer.to);
            unwritten.set_mask(class, unwritten.mask(class) & !to);
            let is_needed = select(to != 0, read.mask(class) & to != 0, self.is_needed(transfer));
            add_source(is_needed, transfer.from);
            self.buffers.sequencer.add_if(
                is_needed,
                slots.resolve(transfer.to),
                slots.resolve(transfer.from),
                transfer.value,
            );
        }
        for &Pass { phi, argument, .. } in if has_stored_phis { draft.passes_on(edge) } else { &[] }
        {
            if slots.store(phi) != Store::ByDefinition {
                continue;
            }
            let (slot, (own_slot, own_store)) =
                (slots.resolve(draft.home(phi)), slots.of(draft, argument.value()));
            // A constant's home is good only for the instruction that asked for it.
            let is_lacking = (own_slot != slot)
                | (argument.is_dirty() & (own_store == Store::WhenEvicted))
                | self.values[argument.value()].is_constant();
            add_source(is_lacking, argument.location);
            self.buffers.sequencer.add_if(
                is_lacking,
                slot,
                slots.resolve(argument.location),
                argument.value(),
            );
        }
        unwritten | sources
    }

    /// An edge's moves go before its jump if that is all the instruction does, or else at the start
    /// of its target if no other edge leads there. Only then is the edge split.
    #[inline(never)]
    fn place(
        &mut self,
        join: Block,
        number: usize,
        &Incoming { source, via, edge, .. }: &Incoming,
    ) {
        let Facts { function, palette, flow, .. } = self.facts;
        let Buffers { sequencer, at_starts, before_jumps, split, .. } = self.buffers;
        let (moves, before) = if via != source || moves_can_precede(function, via) {
            if self.draft.has_notes {
                self.draft.notes[via].has_edge_moves = true;
            }
            (before_jumps, function.terminator(via))
        } else if flow.incoming(join).len() == 1 && join != function.entry() {
            (at_starts, function.first_instruction(join))
        } else {
            push_sparingly(split, (edge, join, number as u32));
            return sequencer.forget();
        };
        let mut sink = Placed(self.slots, |to, from| moves.push((before, to, from)));
        sequencer.run(function, palette, || self.draft.in_use_at(join), &mut sink);
    }

    fn split_edges(&mut self) {
        let Facts { function, palette, .. } = self.facts;
        self.buffers.split.sort_unstable();
        for index in 0..self.buffers.split.len() {
            let (edge, join, route) = self.buffers.split[index];
            let read = self.draft.usages[join].read;
            self.gather(route as usize, edge, &read, !function.parameters(join).is_empty());
            let moves = &mut self.allocation.edge_moves;
            let mut sink =
                Placed(self.slots, |to, from| push_sparingly(moves, EdgeMove::new(edge, to, from)));
            self.buffers.sequencer.run(function, palette, || self.draft.in_use_at(join), &mut sink);
        }
    }

    fn sort_moves(&mut self) {
        let Buffers { at_starts, within, before_jumps, places, .. } = self.buffers;
        let kinds = [&at_starts[..], within, before_jumps];
        places.clear();
        places.resize(self.facts.function.instruction_count(), 0);
        let places = &mut places[..];
        kinds.into_iter().flatten().for_each(|(before, ..)| places[before.index()] += 1);
        let mut total = 0;
        for place in &mut *places {
            (*place, total) = (total, total + *place);
        }
        let (moves, none) = (&mut self.allocation.moves, Location::NONE);
        moves.reserve_exact(total as usize);
        moves.resize(total as usize, Move::new(Instruction::default(), none, none));
        kinds.into_iter().flatten().for_each(|&(before, to, from)| {
            let place = &mut places[before.index()];
            moves[*place as usize] = Move::new(before, to, from);
            *place += 1;
        });
    }
}
