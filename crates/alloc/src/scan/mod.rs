//! The linear scan: one walk along the block order that carries the contents of the registers.
//!
//! Needs: liveness, next uses and hints.
//! Gives: a location for every reachable operand, the moves within blocks, and the registers at
//! both ends of every block, all in a [`Draft`]. Phis stay phis: a join only decides where they are.
//!
//! A value has at most one register, and may be in its home as well. Its life is split wherever it
//! loses or changes that register.

mod choice;
mod claims;
mod constrained;
mod header;
mod join;
mod plain;
mod survivors;

use crate::Error;
use crate::demands::Demands;
use crate::draft::{Draft, DraftMove, Held, State};
use crate::flow::{Flow, LoopId, Position};
use crate::liveness::{Live, Liveness, Uses};
use crate::palette::Palette;
use crate::search::Search;
use crate::sequence::{Sequencer, Transfer};
use crate::table::{Span, SparseMap};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Block, Function, Instruction, Location, Register, RegisterSet, Value};

/// What is known of a function before the scan, and does not change after it.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) function: &'a Function,
    pub(crate) palette: &'a Palette,
    pub(crate) flow: &'a Flow,
    pub(crate) uses: &'a Uses,
    pub(crate) liveness: &'a Liveness,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pub(crate) demands: Demands,
    pub(crate) search: Search,
    pub(crate) sequencer: Sequencer,
    votes: SparseMap<join::Vote>,
    ranking: Vec<(u32, u32)>,
    /// The values that the current instruction is the last to need.
    dying: Vec<Value>,
    /// Results that the last instruction left in a reserved register or a shared slot.
    stranded: Vec<Held>,
}

struct Scan<'a> {
    function: &'a Function,
    palette: &'a Palette,
    flow: &'a Flow,
    uses: &'a Uses,
    liveness: &'a Liveness,
    values: &'a mut Values,
    draft: &'a mut Draft,
    buffers: &'a mut Buffers,
    locations: &'a mut [Location],

    /// The value in each register that is `occupied` or `parked`.
    holders: [Value; Register::COUNT],
    occupied: RegisterSet,
    /// Registers whose values an open loop does not use. Such a value counts as being in its home.
    /// If nothing takes the register before the loop closes, it was there all along instead.
    parked: RegisterSet,
    /// The registers that the header of the current loop has values in.
    expected: RegisterSet,
    /// The saved state that the registers are in right now.
    loaded: Option<State>,
    /// For the constrained instruction being placed: the value that each register is read for.
    readers: [Value; Register::COUNT],

    block: Block,
    exit: Position,
    current_loop: LoopId,
    frequency: f32,
    live_out: Live,
    instruction: Instruction,
    position: Position,
    /// The first barrier after `position`.
    next_barrier: usize,
    /// How many of the argument links are still to come.
    argument_links: usize,
}

pub(crate) fn scan(
    facts: Facts<'_>,
    values: &mut Values,
    buffers: &mut Buffers,
    draft: &mut Draft,
    locations: &mut [Location],
) -> Result<(), Error> {
    let Facts { function, palette, flow, uses, liveness } = facts;
    draft.reset(function, flow);
    buffers.votes.reset(function.value_count());
    buffers.stranded.clear();
    let mut scan = Scan {
        function,
        palette,
        flow,
        uses,
        liveness,
        values,
        draft,
        buffers,
        locations,
        holders: [Value::default(); Register::COUNT],
        occupied: RegisterSet::EMPTY,
        parked: RegisterSet::EMPTY,
        expected: RegisterSet::EMPTY,
        loaded: None,
        readers: [Value::default(); Register::COUNT],
        block: function.entry(),
        exit: 0,
        current_loop: LoopId::ROOT,
        frequency: 1.0,
        live_out: Live::default(),
        instruction: Instruction::default(),
        position: 0,
        next_barrier: 0,
        argument_links: uses.argument_links.len(),
    };
    for &block in &flow.order {
        scan.block(block)?;
        scan.follow_argument_links();
        while scan.current_loop != LoopId::ROOT
            && flow.loops[scan.current_loop].end == flow.blocks[block].exit
        {
            scan.close_loop();
        }
    }
    Ok(())
}

impl Scan<'_> {
    #[inline]
    fn block(&mut self, block: Block) -> Result<(), Error> {
        let (function, flow) = (self.function, &self.flow.blocks[block]);
        (self.block, self.position, self.exit, self.frequency) =
            (block, flow.start, flow.exit, flow.frequency);
        let keeps_every_entry = !function.debug_labels().is_empty();
        if let Some(source) = self.only_source() {
            if self.only_jumps() && !keeps_every_entry {
                self.draft.blocks[block].exit = self.draft.blocks[source].exit;
                return Ok(());
            }
            self.inherit(source);
            if keeps_every_entry {
                self.draft.blocks[block].entry = self.save();
            }
        } else {
            self.join();
        }
        self.live_out = self.liveness.at_end_of(self.flow, block);
        let (moves, safepoints) = (self.draft.moves.len(), self.draft.safepoints.len());
        for instruction in function.instructions(block) {
            self.instruction = instruction;
            self.position += 1;
            if function.has_effects(instruction) || self.plain().is_none() {
                self.constrained()?;
            }
        }
        let mut held = if function.edges(block).len() == 0 { Span::default() } else { self.save() };
        let strands_results = !self.buffers.stranded.is_empty();
        if strands_results {
            let start = if held.is_empty() { self.draft.held.len() } else { held.start as usize };
            self.draft.held.append(&mut self.buffers.stranded);
            held = Span::new(start, self.draft.held.len());
        }
        let exit = State { held, within: self.current_loop };
        self.loaded = (function.edges(block).len() != 0).then_some(exit);
        let (moves, safepoints) = (
            Span::new(moves, self.draft.moves.len()),
            Span::new(safepoints, self.draft.safepoints.len()),
        );
        let draft = &mut self.draft.blocks[block];
        (draft.exit, draft.moves, draft.safepoints, draft.strands_results) =
            (exit, moves, safepoints, strands_results);
        Ok(())
    }

    /// The one predecessor, if the block can simply carry on with its registers.
    #[inline]
    fn only_source(&self) -> Option<Block> {
        let [only] = self.flow.incoming(self.block) else { return None };
        let needs_join = self.block == self.function.entry()
            || !self.function.parameters(self.block).is_empty()
            || self.draft.blocks[only.source].strands_results;
        (!needs_join).then_some(only.source)
    }

    #[inline]
    fn only_jumps(&self) -> bool {
        let last = self.function.terminator(self.block);
        last == self.function.first_instruction(self.block)
            && self.function.operand_range(last).is_empty()
            && !self.function.has_effects(last)
    }

    #[inline]
    fn inherit(&mut self, source: Block) {
        let (start, live) = (self.position, self.liveness.at_start_of(self.flow, self.block));
        let exit = self.draft.blocks[source].exit;
        if self.loaded == Some(exit) && exit.within == self.current_loop {
            for index in exit.held.range() {
                let value = self.draft.held[index].value();
                let state = &self.values[value];
                if state.end < start || !self.liveness.contains(live, state) {
                    self.release(value);
                }
            }
            return;
        }
        self.release_all();
        let Self { draft, flow, liveness, values, holders, occupied, .. } = self;
        draft.for_each_leaving(flow, source, start, |held| {
            let state = &mut values[held.value()];
            if let Some(register) = held.location.as_register()
                && state.end >= start
                && liveness.contains(live, state)
            {
                (state.register, state.is_dirty) = (Some(register), held.is_dirty());
                holders[register.index()] = held.value();
                occupied.insert(register);
            }
        });
    }

    #[inline]
    fn follow_argument_links(&mut self) {
        for edge in self.function.edges(self.block) {
            for &argument in self.function.arguments(edge) {
                self.argument_links -= 1;
                self.values[argument].next_use = self.uses.argument_links[self.argument_links];
            }
        }
    }

    #[inline]
    fn save(&mut self) -> Span {
        let start = self.draft.held.len();
        for register in self.occupied.iter() {
            let value = self.holders[register.index()];
            self.draft.held.push(Held::new(value, register.into(), self.values[value].is_dirty));
        }
        Span::new(start, self.draft.held.len())
    }

    /// Whether nothing needs `value` after this instruction, given that this block does not.
    #[inline]
    fn dies_here(&mut self, value: Value) -> bool {
        let state = &self.values[value];
        if state.end <= self.position {
            return true;
        }
        let dies = !self.liveness.contains(self.live_out, state);
        if dies {
            self.draft.deaths.push((self.position, value));
        }
        dies
    }

    /// Puts `value` in a register that nothing else needs.
    #[inline]
    fn occupy(&mut self, register: Register, value: Value, is_dirty: bool) {
        self.holders[register.index()] = value;
        self.occupied.insert(register);
        self.parked.remove(register);
        let state = &mut self.values[value];
        (state.register, state.is_dirty) = (Some(register), is_dirty);
        if !state.is_expected {
            state.preferred = Some(register);
        }
    }

    /// Puts a value that is being defined in a register, and draws its leader there.
    #[inline]
    fn define(&mut self, register: Register, value: Value, can_store_after: bool) {
        let state = &self.values[value];
        if !state.is_used() {
            return self.parked.remove(register);
        }
        let leader = state.leader_or(value);
        self.occupy(register, value, true);
        self.draft.origins[value] = can_store_after.then_some(register);
        let leader = &mut self.values[leader];
        if !leader.is_expected {
            leader.preferred = Some(register);
        }
    }

    /// Whether a move can follow the current instruction within its block.
    #[inline]
    fn has_next_instruction(&self) -> bool {
        self.position + 1 < self.exit
    }

    /// Forgets that `value` is in a register.
    #[inline]
    fn release(&mut self, value: Value) {
        let state = &mut self.values[value];
        state.is_dirty = false;
        if let Some(register) = state.register.take() {
            self.occupied.remove(register);
        }
    }

    #[inline]
    fn release_all(&mut self) {
        for register in core::mem::take(&mut self.occupied).iter() {
            let state = &mut self.values[self.holders[register.index()]];
            (state.register, state.is_dirty) = (None, false);
        }
    }

    /// Makes sure that `value` is in its home before the current instruction.
    #[inline]
    fn store(&mut self, value: Value) {
        let state = &mut self.values[value];
        if let (true, Some(register)) = (core::mem::take(&mut state.is_dirty), state.register) {
            self.draft.count_store(value, self.frequency);
            self.emit(self.draft.home(value), register.into(), value);
        }
    }

    /// Where `value` can be copied from.
    #[inline]
    fn source(&self, value: Value) -> Location {
        let state = &self.values[value];
        match state.register {
            Some(register) => register.into(),
            None if state.is_constant() => Location::constant(value),
            None => self.draft.home(value),
        }
    }

    #[inline]
    fn emit(&mut self, to: Location, from: Location, value: Value) {
        self.draft
            .moves
            .push(DraftMove { before: self.instruction, transfer: Transfer { to, from, value } });
    }

    /// The home of `value`, as the location of the operand at `index`.
    fn home_for(&mut self, index: usize, value: Value) -> Location {
        self.draft.in_homes.push((index as u32, self.block));
        self.draft.home(value)
    }
}
