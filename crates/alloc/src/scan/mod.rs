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
mod inherit;
mod join;
mod plain;
mod survivors;

use crate::Error;
use crate::demands::Demands;
use crate::draft::{Connection, Draft, DraftMove, Ending, Held, Place};
use crate::flow::{Flow, LoopId, Position};
use crate::liveness::{Barrier, Liveness, Read, Script, Step, Uses};
use crate::palette::Palette;
use crate::search::Search;
use crate::sequence::{Sequencer, Transfer};
use crate::snapshot::{Holder, Holders};
use crate::table::{BATCH, Span, SparseMap, Tape};
use crate::values::{ValueState, Values, ValuesView};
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
    /// At a header: the uses that count for a value, each with its frequency.
    credits: Tape<(Value, f32)>,
    ranking: Vec<(u32, u32)>,
    arrivals: Vec<connect::Arrival>,
    brought: Tape<(Held, f32)>,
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
    /// The script, and the index of the next read.
    reads: &'a mut [Read],
    next_read: usize,
    steps: &'a [Step],
    values: ValuesView<'a>,
    draft: &'a mut Draft,
    buffers: &'a mut Buffers,
    locations: &'a mut [Location],

    /// The value in each register that is `occupied` or `parked`.
    holders: Holders,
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
    /// What to add to a position in this block to get the index of its instruction.
    to_instruction: u32,
    position: Position,
    /// The barriers after `position`, and where the first is.
    barriers: &'a [Barrier],
    next_barrier: Position,
}

pub(crate) fn scan(
    facts: Facts<'_>,
    script: &mut Script,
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
        next_read: script.reads.len() - 1,
        reads: &mut script.reads,
        steps: &script.steps,
        values: values.view(),
        draft,
        buffers,
        locations,
        holders: Holders::NONE,
        occupied: RegisterSet::EMPTY,
        parked: RegisterSet::EMPTY,
        expected: RegisterSet::EMPTY,
        loaded: None,
        readers: [Value::default(); Register::COUNT],
        block: function.entry(),
        exit: 0,
        current_loop: LoopId::ROOT,
        frequency: 1.0,
        to_instruction: 0,
        position: 0,
        barriers: &uses.barriers.list,
        next_barrier: uses.barriers.list[0].position,
    };
    scan.find_deaths();
    for &block in &flow.order {
        scan.block(block)?;
        while scan.current_loop != LoopId::ROOT
            && flow.loops[scan.current_loop].end == flow.blocks[block].exit
        {
            scan.close_loop();
        }
    }
    scan.draft.connections[Place::NewBlock as usize].sort_unstable_by_key(Connection::edge);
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
            self.draft.blocks[block].entry = self.list_registers();
        }
        self.to_instruction =
            (function.first_instruction(block).index() as u32).wrapping_sub(flow.start + 1);
        let (moves, safepoints) = (self.draft.moves.len(), self.draft.safepoints.len());
        if function.has_derived_pointers() {
            self.skip_reads(flow.start);
        }
        self.follow_steps()?;
        if flow.has_arguments {
            self.skip_reads(flow.exit);
        }

        let first_stranded = self.draft.held.len();
        if !self.buffers.stranded.is_empty() {
            self.buffers.stranded.sort_unstable_by_key(|held| held.value());
            self.buffers.stranded.drain(..).for_each(|held| self.draft.held.push(held));
        }
        let stranded = Span::new(first_stranded, self.draft.held.len());
        self.draft.endings[block] =
            Ending { rows: self.save(), within: self.current_loop, stranded };
        self.loaded = Some(block);
        let (moves, safepoints) = (
            Span::new(moves, self.draft.moves.len()),
            Span::new(safepoints, self.draft.safepoints.len()),
        );
        let draft = &mut self.draft.blocks[block];
        (draft.moves, draft.safepoints) = (moves, safepoints);
        Ok(())
    }

    /// Marks the last reads of those imports that no successor of their block needs.
    #[inline(never)]
    fn find_deaths(&mut self) {
        let (flow, liveness, imports) = (self.flow, self.liveness, self.uses.all_imports());
        let (values, reads) = (self.values.reborrow(), &mut *self.reads);
        for batch in imports.rchunks(BATCH) {
            let (deaths, mut count) = (self.draft.deaths.room(batch.len()), 0);
            for import in batch.iter().rev() {
                let (state, read) = (&values[import.value], &mut reads[import.last_read as usize]);
                let has_later_use = state.end > read.position;
                let is_live = liveness.contains(liveness.at_end_of(flow, import.block), state);
                read.set_dies(!(has_later_use & is_live));
                deaths[count] = (read.position, import.value);
                count += usize::from(has_later_use & !is_live);
            }
            self.draft.deaths.advance(count);
        }
    }

    #[inline(never)]
    fn follow_steps(&mut self) -> Result<(), Error> {
        while let Some((&step, rest)) = self.steps.split_last() {
            self.steps = rest;
            if self.plain_reads(step.before).is_none() {
                return self.explain_failure();
            }
            self.position = step.before - 1;
            let placed = match step.action {
                Step::RESULT => self.plain_result(step),
                Step::END => break,
                Step::CONSTRAINED => {
                    self.position = step.before;
                    Some(self.constrained()?)
                }
                _ => self.tied_result(step),
            };
            if placed.is_none() {
                return self.explain_failure();
            }
        }
        Ok(())
    }

    /// A plain instruction fails only if it has no solution, which the search can put into words.
    #[cold]
    fn explain_failure(&mut self) -> Result<(), Error> {
        let instruction = self.instruction();
        let Buffers { demands, search, .. } = self.buffers;
        demands.collect(
            self.function,
            instruction,
            &mut self.locations[self.function.operand_range(instruction)],
        )?;
        search.solve(self.function, instruction, &mut demands.registers)?;
        Err(Error::at(self.function, instruction, crate::Cause::SearchLimit))
    }

    /// Passes the reads at a position that has no instruction.
    #[inline]
    fn skip_reads(&mut self, position: Position) {
        while let read = self.reads[self.next_read]
            && read.position == position
        {
            self.values[read.value].next_use = read.next_use();
            self.next_read -= 1;
        }
    }

    #[inline]
    fn instruction(&self) -> Instruction {
        Instruction::new(self.position.wrapping_add(self.to_instruction) as usize)
    }

    #[inline]
    fn holder(&self, register: Register) -> Value {
        self.holders[register].value()
    }

    #[inline]
    fn held(&self, register: Register) -> Held {
        Held { holder: self.holders[register], location: register.into() }
    }

    /// Whether `value` is in a register and, on some path, not in its home.
    #[inline]
    fn is_dirty(&self, value: Value) -> bool {
        self.values[value].register.is_some_and(|register| self.holders[register].is_dirty())
    }

    /// Puts `value` in a register that nothing else needs.
    #[inline(always)]
    fn occupy(&mut self, register: Register, value: Value, is_dirty: bool) -> &mut ValueState {
        self.holders[register] = Holder::new(value, is_dirty);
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

    /// Makes sure that `value` is in its home before the current instruction.
    #[inline]
    fn store(&mut self, value: Value) {
        if let Some(register) = self.values[value].register.filter(|_| self.is_dirty(value)) {
            self.emit_store(self.held(register));
            self.holders[register].set_dirty(false);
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
            .push(DraftMove { before: self.instruction(), transfer: Transfer { to, from, value } });
    }

    /// The home of `value`, as the location of the operand at `index`.
    fn home_for(&mut self, index: usize, value: Value) -> Location {
        self.draft.in_homes.push((index as u32, self.block));
        self.draft.home(value)
    }
}
