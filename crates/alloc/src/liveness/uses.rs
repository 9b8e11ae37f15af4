//! One backward pass over all operands.
//!
//! Needs: the block order.
//! Gives: each value's span of positions and its hints; a link from each use to the next; the
//! values that each block imports and exports; and the instructions that take particular registers.

use super::undominated;
use crate::Error;
use crate::flow::{Flow, LoopId, Position};
use crate::table::{Span, Table};
use crate::values::{NEVER, NO_MEMBER, ValueState, Values};
use alloc::vec::Vec;
use phinch_lir::{
    Block, Constraint, Definition, Function, Instruction, Kind, Operand, RegisterSet, Value,
};

/// What comes after a use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link(u32);

impl Link {
    const LAST: u32 = 1 << 31;
    const LAST_OF_BASE: u32 = 1 << 30;

    #[inline]
    pub(crate) fn next_use(self) -> Position {
        self.0 & NEVER
    }

    /// Whether the block does not use the value again.
    #[inline]
    pub(crate) fn is_last(self) -> bool {
        self.0 & Self::LAST != 0
    }

    /// Whether the value is a derived pointer, and the block does not need its base again.
    #[inline]
    pub(crate) fn is_last_of_base(self) -> bool {
        self.0 & Self::LAST_OF_BASE != 0
    }
}

/// An instruction that takes particular registers from the values that live across it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barrier {
    pub(crate) position: Position,
    pub(crate) frequency: f32,
    /// Whether it clobbers so much that a value which it evicts has nowhere to go.
    pub(crate) is_call: bool,
    /// Its clobbers and fixed registers.
    pub(crate) taken: RegisterSet,
}

/// What the barriers within a loop add up to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoopBarriers {
    pub(crate) call_frequency: f32,
    pub(crate) taken_by_calls: RegisterSet,
    pub(crate) taken_by_others: RegisterSet,
}

/// Who uses one of the client's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tenant {
    Nobody,
    Reader(Value),
    /// The value is defined there and nothing else ever is, so the slot can be its home.
    Owner(Value),
    Several,
}

#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    imports: Span,
    exports: Span,
}

#[derive(Debug, Default)]
pub(crate) struct Uses {
    /// By operand.
    pub(crate) links: Vec<Link>,
    /// For each edge argument, the value's next use: last argument first.
    pub(crate) argument_links: Vec<Position>,
    /// In order, and ended by one at `NEVER`.
    pub(crate) barriers: Vec<Barrier>,
    pub(crate) loops: Table<LoopId, LoopBarriers>,
    /// Every value that some block imports, constants aside.
    pub(super) globals: Vec<Value>,
    traffic: Table<Block, Traffic>,
    imports: Vec<Value>,
    exports: Vec<Value>,
    tenants: Vec<Tenant>,
    /// By depth: the loops around the current block.
    nest: Vec<LoopId>,
}

impl Uses {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        values: &mut Values,
    ) -> Result<(), Error> {
        values.reset(function.value_count(), ValueState::FRESH);
        if self.links.len() < function.all_operands().len() {
            self.links.resize(function.all_operands().len(), Link::default());
        }
        self.traffic.cover(function.block_count(), Traffic::default());
        self.loops.reset(flow.loops.len(), LoopBarriers::default());
        self.argument_links.clear();
        self.globals.clear();
        self.imports.clear();
        self.exports.clear();
        self.nest.clear();
        self.tenants.clear();
        self.tenants.resize(function.fixed_slot_count(), Tenant::Nobody);
        self.barriers.clear();
        let block = function.entry();
        self.barriers.push(Barrier {
            position: NEVER,
            frequency: 0.0,
            is_call: false,
            taken: RegisterSet::EMPTY,
        });

        let mut pass =
            Pass { function, flow, values, uses: self, block, exit: 0, depth: 0, too_early: None };
        for &block in flow.order.iter().rev() {
            pass.block(block);
        }
        if let Some(value) = pass.too_early {
            return Err(undominated(function, value));
        }
        self.barriers.reverse();
        Ok(())
    }

    /// The values that `block` uses and does not define, constants included.
    #[inline]
    pub(crate) fn imports(&self, block: Block) -> &[Value] {
        &self.imports[self.traffic[block].imports.range()]
    }

    /// The values that `block` defines and another block uses.
    #[inline]
    pub(super) fn exports(&self, block: Block) -> &[Value] {
        &self.exports[self.traffic[block].exports.range()]
    }

    /// Whether the client's slot serves as the home of `value`.
    pub(crate) fn is_home(&self, slot: u16, value: Value) -> bool {
        self.tenants[usize::from(slot)] == Tenant::Owner(value)
    }
}

struct Pass<'a> {
    function: &'a Function,
    flow: &'a Flow,
    values: &'a mut Values,
    uses: &'a mut Uses,
    block: Block,
    exit: Position,
    depth: usize,
    /// A value with a use that comes before its definition.
    too_early: Option<Value>,
}

impl Pass<'_> {
    #[inline]
    fn block(&mut self, block: Block) {
        let (function, flow) = (self.function, &self.flow.blocks[block]);
        let (imports, exports) = (self.uses.imports.len(), self.uses.exports.len());
        (self.block, self.exit) = (block, flow.exit);
        self.enter_loops(flow.innermost);
        self.edge_arguments();
        let mut position = flow.exit;
        for instruction in function.instructions(block).rev() {
            position -= 1;
            self.instruction(instruction, position);
        }
        let parameters = function.parameters(block);
        if function.has_references() {
            parameters.iter().for_each(|&parameter| self.require_base(parameter, flow.start));
        }
        parameters.iter().for_each(|&parameter| self.define(parameter, flow.start));
        self.uses.traffic[block] = Traffic {
            imports: Span::new(imports, self.uses.imports.len()),
            exports: Span::new(exports, self.uses.exports.len()),
        };
        if flow.is_header {
            let inner = self.uses.loops[flow.innermost];
            let outer = &mut self.uses.loops[self.flow.loops[flow.innermost].parent];
            outer.call_frequency += inner.call_frequency;
            outer.taken_by_calls = outer.taken_by_calls | inner.taken_by_calls;
            outer.taken_by_others = outer.taken_by_others | inner.taken_by_others;
        }
    }

    #[inline]
    fn enter_loops(&mut self, mut id: LoopId) {
        self.depth = self.flow.loops[id].depth as usize;
        if self.uses.nest.len() <= self.depth {
            self.uses.nest.resize(self.depth + 1, LoopId::ROOT);
        }
        let mut depth = self.depth;
        while self.uses.nest[depth] != id {
            self.uses.nest[depth] = id;
            (id, depth) = (self.flow.loops[id].parent, depth - 1);
        }
    }

    #[inline]
    fn edge_arguments(&mut self) {
        let function = self.function;
        for edge in function.edges(self.block).rev() {
            let (arguments, target) = (function.arguments(edge), function.target(edge));
            if arguments.is_empty() {
                continue;
            }
            let is_header = self.flow.blocks[target].is_header;
            for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)).rev() {
                let link = self.use_with_base(argument, self.exit, true);
                self.uses.argument_links.push(link.next_use());
                // A header settles its own registers, so a chain of followers ends there.
                let leader =
                    if is_header { parameter } else { self.values[parameter].leader_or(parameter) };
                if leader != argument {
                    self.values[argument].follow(leader);
                }
            }
        }
    }

    #[inline]
    fn instruction(&mut self, instruction: Instruction, position: Position) {
        let function = self.function;
        let range = function.operand_range(instruction);
        let operands = &function.all_operands()[range.clone()];
        let mut is_barrier = function.has_effects(instruction);
        let mut tie = None;
        for (index, &operand) in range.zip(operands).rev() {
            let Some(value) = operand.value() else { continue };
            if operand.is_def() {
                if self.values[value].seen == position {
                    self.too_early = Some(value);
                }
                self.define(value, position);
                if function.has_references() {
                    self.require_base(value, position);
                }
            } else {
                let is_passive = operand.accepts_constant()
                    && (operand.constraint() == Constraint::State
                        || function.constant(value).is_some());
                self.uses.links[index] = self.use_with_base(value, position, !is_passive);
            }
            match operand.constraint() {
                Constraint::Register => {}
                Constraint::Tied(input) => tie = Some((operands[usize::from(input)], value)),
                _ => is_barrier = true,
            }
        }
        if let Some((input, result)) = tie {
            self.follow_tie(input, result, position);
        }
        if is_barrier {
            self.barrier(instruction, position);
        }
    }

    #[inline]
    fn follow_tie(&mut self, input: Operand, result: Value, position: Position) {
        let leader = self.values[result].leader_or(result);
        if let Some(input) =
            input.value().filter(|&input| self.values[input].end == position && input != leader)
        {
            self.values[input].follow(leader);
        }
    }

    fn barrier(&mut self, instruction: Instruction, position: Position) {
        let (function, flow) = (self.function, &self.flow.blocks[self.block]);
        let operands = function.operands(instruction);
        let allocatable = *function.machine().allocatable();
        let mut taken = *function.clobbers(instruction) & allocatable;
        let is_call = !taken.is_empty()
            && function.machine().classes().any(|class| {
                2 * taken.mask(class).count_ones() > allocatable.mask(class).count_ones() / 2 + 4
            });
        for &operand in operands.iter().rev() {
            let Some(value) = operand.value() else { continue };
            match operand.constraint() {
                Constraint::Fixed(register) => {
                    taken.insert(register);
                    if operand.is_use() {
                        self.values[value].preferred = Some(register);
                    }
                }
                Constraint::FixedAndSlot(register, slot) => {
                    taken.insert(register);
                    self.rent(slot, value, true);
                }
                Constraint::FixedSlot(slot) => self.rent(slot, value, operand.is_def()),
                Constraint::Tied(input) => {
                    if let Constraint::FixedSlot(slot) = operands[usize::from(input)].constraint() {
                        self.uses.tenants[usize::from(slot)] = Tenant::Several;
                    }
                }
                _ => {}
            }
        }
        if taken.is_empty() {
            return;
        }
        self.uses.barriers.push(Barrier { position, frequency: flow.frequency, is_call, taken });
        let total = &mut self.uses.loops[flow.innermost];
        if is_call {
            total.call_frequency += flow.frequency;
            total.taken_by_calls = total.taken_by_calls | taken;
        } else {
            total.taken_by_others = total.taken_by_others | taken;
        }
    }

    fn rent(&mut self, slot: u16, value: Value, is_def: bool) {
        let tenant = &mut self.uses.tenants[usize::from(slot)];
        *tenant = match *tenant {
            Tenant::Reader(other) | Tenant::Owner(other) if other != value => Tenant::Several,
            Tenant::Nobody | Tenant::Reader(_) if is_def => Tenant::Owner(value),
            Tenant::Nobody => Tenant::Reader(value),
            same => same,
        };
    }

    #[inline]
    fn define(&mut self, value: Value, position: Position) {
        let state = &mut self.values[value];
        state.start = position;
        if state.member != NO_MEMBER {
            self.uses.exports.push(value);
        }
    }

    /// A derived pointer that is used needs its base from the moment that it is defined.
    fn require_base(&mut self, value: Value, position: Position) {
        if let (Kind::Derived(base), true) =
            (self.function.kind(value), self.values[value].is_used())
        {
            self.note_use(base, position, false);
        }
    }

    #[inline(always)]
    fn use_with_base(&mut self, value: Value, position: Position, wants_register: bool) -> Link {
        let mut link = self.note_use(value, position, wants_register);
        if self.function.has_references()
            && let Kind::Derived(base) = self.function.kind(value)
            && self.note_use(base, position, false).is_last()
        {
            link.0 |= Link::LAST_OF_BASE;
        }
        link
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value, position: Position, wants_register: bool) -> Link {
        let state = &mut self.values[value];
        if state.start != 0 {
            self.too_early = Some(value);
        }
        let (next_use, is_last) = (state.next_use, state.seen > self.exit);
        state.seen = position;
        if wants_register {
            state.next_use = position;
        }
        if !is_last {
            return Link(next_use);
        }
        match self.function.definition(value) {
            Definition::Result(block) | Definition::Parameter(block) if block == self.block => {
                state.end = state.end.max(position);
            }
            definition => self.import(value, position, definition),
        }
        Link(next_use | Link::LAST)
    }

    #[inline]
    fn import(&mut self, value: Value, position: Position, definition: Definition) {
        self.uses.imports.push(value);
        let state = &mut self.values[value];
        if state.is_used() {
            return;
        }
        let mut defined = 0;
        if let Definition::Result(block) | Definition::Parameter(block) = definition {
            defined = self.flow.blocks[block].start;
            state.member = self.uses.globals.len() as u32;
            self.uses.globals.push(value);
        }
        // This is its last use. It lives to the end of every loop around here that it was defined
        // before, and the outermost of those ends last.
        let (nest, loops) = (&self.uses.nest[1..self.depth + 1], &self.flow.loops);
        let outermost = nest.get(nest.partition_point(|&id| loops[id].start <= defined));
        state.end = outermost.map_or(position, |&id| loops[id].end);
    }
}
