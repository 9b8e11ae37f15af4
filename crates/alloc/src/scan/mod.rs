//! The linear scan: one walk along the block order that carries the contents of the registers.
//!
//! Needs: liveness, next uses and hints.
//! Gives: a location for every reachable operand, the moves within blocks, and
//! the parallel move of every edge, all in a [`Draft`]. Phis stay phis until their join has decided
//! where they are.
//!
//! A value has at most one register, and may be in its home as well. Its life is split wherever it
//! loses or changes that register.

mod choice;
mod claims;
mod connect;
mod constrained;
mod header;
mod join;
mod plain;
mod survivors;

use crate::Error;
use crate::demands::Demands;
use crate::draft::{Draft, DraftMove, Held, State};
use crate::flow::{Flow, LoopId, Position};
use crate::liveness::{Barrier, Link, Live, Liveness, Uses};
use crate::palette::Palette;
use crate::search::Search;
use crate::sequence::{Sequencer, Transfer};
use crate::table::{Span, SparseMap};
use crate::values::{ValueState, Values, ValuesView};
use alloc::vec::Vec;
use phinch_lir::{Block, Function, Instruction, Location, Operand, Register, RegisterSet, Value};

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
    arrivals: Vec<connect::Arrival>,
    brought: Vec<Held>,
    displaced: Vec<(u32, Held)>,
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
    operands: &'a [Operand],
    links: &'a [Link],
    values: ValuesView<'a>,
    draft: &'a mut Draft,
    buffers: &'a mut Buffers,
    locations: &'a mut [Location],

    /// The value in each register that is `occupied` or `parked`.
    holders: [Held; Register::COUNT],
    occupied: RegisterSet,
    /// Registers whose values an open loop does not use. Such a value counts as being in its home.
    /// If nothing takes the register before the loop closes, it was there all along instead.
    parked: RegisterSet,
    /// The registers that the header of the current loop has values in.
    expected: RegisterSet,
    /// The block whose end the registers are at right now.
    loaded: Option<Block>,
    /// For the constrained instruction being placed: the value that each register is read for.
    readers: [Value; Register::COUNT],

    block: Block,
    exit: Position,
    current_loop: LoopId,
    frequency: f32,
    live_out: Live,
    instruction: Instruction,
    position: Position,
    /// The barriers after `position`, and where the first is.
    barriers: &'a [Barrier],
    next_barrier: Position,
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
        operands: function.all_operands(),
        links: &uses.links,
        values: values.view(),
        draft,
        buffers,
        locations,
        holders: [Held::new(Value::default(), Location::NONE, false); Register::COUNT],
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
        barriers: &uses.barriers,
        next_barrier: uses.barriers[0].position,
        argument_links: uses.argument_links.len(),
    };
    for &block in &flow.order {
        scan.block(block)?;
        while scan.current_loop != LoopId::ROOT
            && flow.loops[scan.current_loop].end == flow.blocks[block].exit
        {
            scan.close_loop();
        }
    }
    scan.draft.split_edges.sort_unstable();
    Ok(())
}

impl Scan<'_> {
    #[inline]
    fn block(&mut self, block: Block) -> Result<(), Error> {
        let (function, flow) = (self.function, &self.flow.blocks[block]);
        (self.block, self.position, self.exit, self.frequency) =
            (block, flow.start, flow.exit, flow.frequency);
        match self.only_source() {
            Some(source) => self.inherit(source),
            None => self.join(),
        }
        if !function.debug_labels().is_empty() && !flow.is_header {
            self.draft.blocks[block].entry = self.save();
        }
        self.live_out = self.liveness.at_end_of(self.flow, block);
        let (moves, safepoints) = (self.draft.moves.len(), self.draft.safepoints.len());
        for ((operands, has_effects), instruction) in
            function.outline(block).zip(function.instructions(block))
        {
            self.instruction = instruction;
            self.position += 1;
            if has_effects || self.plain(operands).is_none() {
                self.constrained()?;
            }
        }

        let routes = self.flow.leaving(flow);
        for route in routes {
            for &argument in function.arguments(route.edge) {
                self.argument_links -= 1;
                self.values[argument].next_use = self.uses.argument_links[self.argument_links];
            }
        }
        let mut held = if routes.is_empty() { Span::default() } else { self.save() };
        let strands_results = !self.buffers.stranded.is_empty();
        if strands_results {
            self.draft.held.append(&mut self.buffers.stranded);
            held.end = self.draft.held.len() as u32;
        }
        self.loaded = Some(block);
        let (moves, safepoints) = (
            Span::new(moves, self.draft.moves.len()),
            Span::new(safepoints, self.draft.safepoints.len()),
        );
        let draft = &mut self.draft.blocks[block];
        draft.exit = State { held, within: self.current_loop };
        (draft.moves, draft.safepoints, draft.strands_results) =
            (moves, safepoints, strands_results);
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

    /// Puts the registers as `source` leaves them, without what is dead in the current block.
    fn inherit(&mut self, source: Block) {
        let (start, live) = (self.position, self.liveness.at_start_of(self.flow, self.block));
        let leaving = self.draft.leaving(self.flow, source, start);
        let Self { draft, liveness, values, holders, occupied, palette, .. } = self;
        let leaving = &draft.held[leaving.range()];
        if self.loaded == Some(source) {
            for held in leaving {
                let state = &mut values[held.value()];
                if !liveness.is_needed(live, start, state)
                    && let Some(register) = state.register.take()
                {
                    occupied.remove(register);
                }
            }
            return;
        }
        core::mem::take(occupied)
            .iter()
            .for_each(|register| values[holders[register.index()].value()].register = None);
        for &held in leaving {
            let state = &mut values[held.value()];
            if let Some(register) = held.location.as_register()
                && liveness.is_needed(live, start, state)
                && palette.allocatable.contains(register)
            {
                state.register = Some(register);
                holders[register.index()] = held;
                occupied.insert(register);
            }
        }
    }

    #[inline]
    fn save(&mut self) -> Span {
        let held = &mut self.draft.held;
        let start = held.len();
        self.occupied.iter().for_each(|register| held.push(self.holders[register.index()]));
        Span::new(start, held.len())
    }

    /// Whether nothing needs a value after the use that has this link.
    #[inline(always)]
    fn dies_at(&mut self, link: Link, value: Value) -> bool {
        link.is_final() || (link.is_last() && self.dies_here(value))
    }

    /// Whether nothing needs `value` after this instruction, given that this block does not.
    #[inline]
    fn dies_here(&mut self, value: Value) -> bool {
        let dies = !self.liveness.is_needed(self.live_out, self.position + 1, &self.values[value]);
        if dies {
            self.draft.deaths.push((self.position, value));
        }
        dies
    }

    #[inline]
    fn holder(&self, register: Register) -> Value {
        self.holders[register.index()].value()
    }

    /// Whether `value` is in a register and, on some path, not in its home.
    #[inline]
    fn is_dirty(&self, value: Value) -> bool {
        self.values[value]
            .register
            .is_some_and(|register| self.holders[register.index()].is_dirty())
    }

    /// Puts `value` in a register that nothing else needs.
    #[inline(always)]
    fn occupy(&mut self, register: Register, value: Value, is_dirty: bool) -> &mut ValueState {
        self.holders[register.index()] = Held::new(value, register.into(), is_dirty);
        self.occupied.insert(register);
        self.parked.remove(register);
        let state = &mut self.values[value];
        state.register = Some(register);
        if !state.is_expected {
            state.preferred = Some(register);
        }
        state
    }

    /// Puts a value that is being defined in a register, and draws its leader there.
    #[inline(always)]
    fn define(&mut self, register: Register, value: Value, can_store_after: bool) {
        if !self.values[value].is_used() {
            return self.parked.remove(register);
        }
        let state = self.occupy(register, value, true);
        state.origin = can_store_after.then_some(register);
        if let Some(leader) = state.leader() {
            let leader = &mut self.values[leader];
            if !leader.is_expected {
                leader.preferred = Some(register);
            }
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
        if let Some(register) = self.values[value].register.take() {
            self.occupied.remove(register);
        }
    }

    #[inline]
    fn release_registers(&mut self, registers: RegisterSet) {
        self.occupied = self.occupied - registers;
        registers.iter().for_each(|register| {
            self.values[self.holders[register.index()].value()].register = None
        });
    }

    /// Makes sure that `value` is in its home before the current instruction.
    #[inline]
    fn store(&mut self, value: Value) {
        if let Some(register) = self.values[value].register.filter(|_| self.is_dirty(value)) {
            self.emit_store(self.holders[register.index()]);
            self.holders[register.index()].set_dirty(false);
        }
    }

    #[inline]
    fn emit_store(&mut self, held: Held) {
        self.draft.count_store(held.value(), self.frequency);
        self.emit(self.draft.home(held.value()), held.location, held.value());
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
