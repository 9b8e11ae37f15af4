//! One backward pass over all operands.
//!
//! Needs: the block order.
//! Gives: each value's span of positions and its hints; a link from each use to the next; the
//! values that each block imports and exports; and the instructions that take particular registers.

use super::undominated;
use crate::Error;
use crate::flow::{BlockFlow, Flow, LoopId, Position, Route};
use crate::table::{Span, Table};
use crate::values::{NEVER, NO_MEMBER, ValueState, Values, ValuesView};
use alloc::vec::Vec;
use core::ops::Range;
use phinch_lir::{
    Block, Class, Constraint, Function, Instruction, Kind, Operand, RegisterSet, Value,
};

/// What comes after a use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link(u32);

impl Link {
    const LAST: u32 = 1 << 31;
    const LAST_OF_BASE: u32 = 1 << 30;
    const FINAL: u32 = 1 << 29;

    #[inline]
    pub(crate) fn next_use(self) -> Position {
        self.0 & NEVER
    }

    /// Whether the block does not use the value again.
    #[inline]
    pub(crate) fn is_last(self) -> bool {
        self.0 & Self::LAST != 0
    }

    /// Whether nothing at all uses the value again. Only a last use can be final.
    #[inline]
    pub(crate) fn is_final(self) -> bool {
        self.0 & Self::FINAL != 0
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

/// A value that a block uses and does not define.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Import {
    pub(crate) value: Value,
    /// Whether an instruction wants it in a register, rather than passing it on. Set only in loops.
    pub(crate) is_read: bool,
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
    imports: Vec<Import>,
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

        let mut links = core::mem::take(&mut self.links);
        let mut pass = Pass {
            function,
            flow,
            operands: function.all_operands(),
            links: &mut links,
            values: values.view(),
            uses: self,
            has_references: function.has_references(),
            block,
            exit: 0,
            depth: 0,
            too_early: None,
        };
        for &block in flow.order.iter().rev() {
            pass.block(block);
        }
        let too_early = pass.too_early;
        self.links = links;
        if let Some(value) = too_early {
            return Err(undominated(function, value));
        }
        self.barriers.reverse();
        Ok(())
    }

    /// The values that `block` uses and does not define, constants included.
    #[inline]
    pub(crate) fn imports(&self, block: Block) -> &[Import] {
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
    operands: &'a [Operand],
    links: &'a mut [Link],
    values: ValuesView<'a>,
    uses: &'a mut Uses,
    has_references: bool,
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
        self.edge_arguments(flow);
        let mut position = flow.exit;
        for (operands, has_effects) in function.outline(block).rev() {
            position -= 1;
            if self.instruction(operands, position) | has_effects {
                let offset = (position - flow.start - 1) as usize;
                self.barrier(
                    Instruction::new(function.first_instruction(block).index() + offset),
                    position,
                );
            }
        }
        let parameters = function.parameters(block);
        if self.has_references {
            parameters.iter().for_each(|&parameter| self.require_base(parameter, flow.start));
        }
        parameters.iter().for_each(|&parameter| self.define(parameter, flow.start));
        if flow.innermost != LoopId::ROOT {
            for import in &mut self.uses.imports[imports..] {
                import.is_read = self.values[import.value].next_use < flow.exit;
            }
        }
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
    fn edge_arguments(&mut self, source: &BlockFlow) {
        let (function, flow) = (self.function, self.flow);
        for &Route { target, edge, .. } in flow.leaving(source).iter().rev() {
            let arguments = function.arguments(edge);
            if arguments.is_empty() {
                continue;
            }
            let (destination, loop_end) = (&flow.blocks[target], flow.loops[source.innermost].end);
            for (&argument, &phi) in arguments.iter().zip(function.parameters(target)).rev() {
                let link = self.use_with_base(argument, self.exit, false);
                self.uses.argument_links.push(link.next_use());
                // An argument is wanted when its phi is. A loop counts it as used in any case.
                let state = &self.values[phi];
                let wanted = if destination.start > source.start {
                    state.next_use.min(loop_end)
                } else {
                    loop_end
                };
                // A header settles its own registers, so a chain of followers ends there.
                let leader = if destination.is_header { phi } else { state.leader_or(phi) };
                let state = &mut self.values[argument];
                state.next_use = state.next_use.min(wanted);
                if leader != argument {
                    state.follow(leader);
                }
            }
        }
    }

    /// Says whether any operand may need a particular location.
    #[inline(always)]
    fn instruction(&mut self, range: Range<usize>, position: Position) -> bool {
        let operands = &self.operands[range.clone()];
        let (mut is_particular, mut tie) = (false, None);
        for (index, &operand) in range.zip(operands).rev() {
            let Some(value) = operand.value() else { continue };
            if operand.is_def() {
                if self.values[value].seen == position {
                    self.too_early = Some(value);
                }
                self.define(value, position);
                if self.has_references {
                    self.require_base(value, position);
                }
                match operand.constraint() {
                    Constraint::Register => {}
                    Constraint::Tied(input) => {
                        let input = operands[usize::from(input)];
                        tie = input.value().map(|input| (input, value));
                    }
                    _ => is_particular = true,
                }
            } else if operand.constraint() == Constraint::Register && !operand.accepts_constant() {
                self.links[index] = self.use_with_base(value, position, true);
            } else {
                is_particular |= !matches!(
                    operand.constraint(),
                    Constraint::Register | Constraint::Any | Constraint::State
                );
                self.links[index] = self.unusual_use(operand, value, position);
            }
        }
        if let Some((input, result)) = tie {
            self.follow_tie(input, result, position);
        }
        is_particular
    }

    #[inline(never)]
    fn unusual_use(&mut self, operand: Operand, value: Value, position: Position) -> Link {
        let is_passive = operand.accepts_constant()
            && (operand.constraint() == Constraint::State
                || self.function.constant(value).is_some());
        self.use_with_base(value, position, !is_passive)
    }

    #[inline]
    fn follow_tie(&mut self, input: Value, result: Value, position: Position) {
        let leader = self.values[result].leader_or(result);
        let state = &mut self.values[input];
        if state.end == position && input != leader {
            state.follow(leader);
        }
    }

    #[inline(never)]
    fn barrier(&mut self, instruction: Instruction, position: Position) {
        let (function, flow) = (self.function, &self.flow.blocks[self.block]);
        let operands = function.operands(instruction);
        let allocatable = *function.machine().allocatable();
        let mut taken = *function.clobbers(instruction) & allocatable;
        // A call is whatever takes a good part of the first class.
        let count = |set: RegisterSet| set.mask(Class::FIRST).count_ones();
        let is_call = count(taken) >= (count(allocatable) / 4 + 2).min(count(allocatable));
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

    #[inline(always)]
    fn define(&mut self, value: Value, position: Position) {
        let state = &mut self.values[value];
        // Whatever use is met next seems the last of its block, and so gets a closer look.
        (state.start, state.seen) = (position, NEVER);
        if state.member != NO_MEMBER {
            self.uses.exports.push(value);
        }
    }

    /// A derived pointer that is used needs its base from the moment that it is defined.
    #[inline]
    fn require_base(&mut self, value: Value, position: Position) {
        if let (Kind::Derived(base), true) =
            (self.function.kind(value), self.values[value].is_used())
        {
            self.use_base(base, position);
        }
    }

    #[inline(always)]
    fn use_with_base(&mut self, value: Value, position: Position, wants_register: bool) -> Link {
        let mut link = self.note_use(value, position, wants_register);
        if self.has_references
            && let Kind::Derived(base) = self.function.kind(value)
            && self.use_base(base, position).is_last()
        {
            link.0 |= Link::LAST_OF_BASE;
        }
        link
    }

    #[inline(never)]
    fn use_base(&mut self, base: Value, position: Position) -> Link {
        self.note_use(base, position, false)
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value, position: Position, wants_register: bool) -> Link {
        let state = &mut self.values[value];
        let (next_use, is_last) = (state.next_use, state.seen > self.exit);
        state.seen = position;
        if wants_register {
            state.next_use = position;
        }
        if !is_last {
            return Link(next_use);
        }
        if state.start != 0 {
            self.too_early = Some(value);
        }
        let definition = self.function.defining_block(value);
        if definition == Some(self.block) {
            state.end = state.end.max(position);
        } else {
            self.uses.imports.push(Import { value, is_read: false });
            if state.is_used() {
                return Link(next_use | Link::LAST);
            }
            self.first_import(value, position, definition);
        }
        Link(
            next_use
                | Link::LAST
                | if self.values[value].end == position { Link::FINAL } else { 0 },
        )
    }

    /// The first use that the pass meets is the last in the order.
    #[inline(never)]
    fn first_import(&mut self, value: Value, position: Position, definition: Option<Block>) {
        let state = &mut self.values[value];
        let mut defined = 0;
        if let Some(block) = definition {
            defined = self.flow.blocks[block].start;
            state.member = self.uses.globals.len() as u32;
            self.uses.globals.push(value);
        }
        // It lives to the end of every loop around here that it was defined before, and the
        // outermost of those ends last.
        let (nest, loops) = (&self.uses.nest[1..self.depth + 1], &self.flow.loops);
        let outermost = nest.get(nest.partition_point(|&id| loops[id].start <= defined));
        state.end = outermost.map_or(position, |&id| loops[id].end);
    }
}
