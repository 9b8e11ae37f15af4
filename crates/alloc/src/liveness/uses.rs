//! One backward pass over all operands.
//!
//! Needs: the block order.
//! Gives: each value's span of positions and its hints; the scan's [`Script`], which links each use
//! to the next; the values that each block imports and exports; and the [`Barriers`].

use super::barriers::Barriers;
use super::script::{Read, Script, Step};
use super::undominated;
use crate::Error;
use crate::flow::{BlockFlow, Flow, LoopId, Position, Route};
use crate::table::{Span, Table};
use crate::values::{NEVER, ValueState, Values, ValuesView};
use alloc::vec::Vec;
use core::mem::take;
use core::ops::Range;
use phinch_lir::{Block, Constraint, Function, Instruction, Kind, Operand, Value};

/// A value that a block uses and does not define.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Import {
    pub(crate) value: Value,
    pub(crate) block: Block,
    /// The index in the script of the block's last read of it.
    pub(crate) last_read: u32,
    /// Whether an instruction wants it in a register, rather than passing it on. Set only in loops.
    pub(crate) is_wanted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    imports: Span,
    exports: Span,
}

#[derive(Debug, Default)]
pub(crate) struct Uses {
    pub(crate) barriers: Barriers,
    traffic: Table<Block, Traffic>,
    imports: Vec<Import>,
    exports: Vec<Value>,
    /// By depth: the loops around the current block.
    nest: Vec<LoopId>,
}

impl Uses {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        values: &mut Values,
        script: &mut Script,
    ) -> Result<(), Error> {
        values.reset(function.value_count(), ValueState::FRESH);
        self.traffic.cover(function.block_count(), Traffic::default());
        self.barriers.reset(function, flow);
        self.nest.clear();
        let (mut imports, mut exports) = (take(&mut self.imports), take(&mut self.exports));
        let Script { mut reads, mut steps } = take(script);
        imports.clear();
        exports.clear();
        steps.clear();
        reads.clear();
        reads.reserve_exact(function.all_operands().len() + function.argument_count() + 1);
        reads.push(Read { position: NEVER, ..Read::default() });
        let (block, barriers) = (function.entry(), &mut self.barriers);
        let mut pass = Pass {
            values: values.view(),
            reads,
            steps,
            imports,
            exports,
            barriers,
            block,
            flow: flow.blocks[block],
            too_early: None,
        };
        for &block in flow.order.iter().rev() {
            let (imports, exports) = (pass.imports.len(), pass.exports.len());
            pass.block(function, flow, block);
            let (imports, exports) =
                (Span::new(imports, pass.imports.len()), Span::new(exports, pass.exports.len()));
            self.traffic[block] = Traffic { imports, exports };
            if pass.flow.innermost != LoopId::ROOT {
                pass.extend_through_loops(function, flow, imports, &mut self.nest);
            }
        }
        let Pass { reads, steps, imports, exports, mut too_early, .. } = pass;
        (*script, self.imports, self.exports) = (Script { reads, steps }, imports, exports);
        if flow.order.len() + flow.passed < function.block_count() {
            let is_unreachable =
                |&value: &Value| values[value].start == 0 && function.constant(value).is_none();
            too_early =
                too_early.or(self.imports.iter().map(|import| import.value).find(is_unreachable));
        }
        self.barriers.finish(flow);
        too_early.map_or(Ok(()), |value| Err(undominated(function, value)))
    }

    /// The values that `block` uses and does not define, constants included, last used first.
    #[inline]
    pub(crate) fn imports(&self, block: Block) -> &[Import] {
        &self.imports[self.traffic[block].imports.range()]
    }

    /// The imports of every block, in the order of their last reads.
    pub(crate) fn all_imports(&self) -> impl ExactSizeIterator<Item = &Import> {
        self.imports.iter().rev()
    }

    /// The values that `block` defines and another block uses.
    #[inline]
    pub(super) fn exports(&self, block: Block) -> &[Value] {
        &self.exports[self.traffic[block].exports.range()]
    }

    /// Every value that some block exports, by member number.
    pub(super) fn globals(&self) -> &[Value] {
        &self.exports
    }
}

/// It owns its lists for the while, which saves a load on every push.
struct Pass<'a> {
    values: ValuesView<'a>,
    reads: Vec<Read>,
    steps: Vec<Step>,
    imports: Vec<Import>,
    exports: Vec<Value>,
    barriers: &'a mut Barriers,
    block: Block,
    flow: BlockFlow,
    /// A value with a use that does not come after its definition.
    too_early: Option<Value>,
}

impl Pass<'_> {
    #[inline]
    fn block(&mut self, function: &Function, flow: &Flow, block: Block) {
        (self.block, self.flow) = (block, flow.blocks[block]);
        self.steps.push(Step { before: self.flow.exit, action: Step::END, ..Step::default() });
        self.edge_arguments(function, flow);
        self.instructions(function, flow);
        let (phis, start) = (function.parameters(block), self.flow.start);
        if function.has_derived_pointers() {
            phis.iter().for_each(|&phi| self.require_base(function, phi, start));
        }
        phis.iter().for_each(|&phi| self.define(phi, start));
    }

    #[inline]
    fn edge_arguments(&mut self, function: &Function, flow: &Flow) {
        let source = &flow.blocks[self.block];
        for &Route { target, edge, .. } in flow.leaving(source).iter().rev() {
            let arguments = function.arguments(edge);
            if arguments.is_empty() {
                continue;
            }
            let (destination, loop_end) = (&flow.blocks[target], flow.loops[source.innermost].end);
            for (&argument, &phi) in arguments.iter().zip(function.parameters(target)).rev() {
                self.read_with_base(function, argument, source.exit, 0, Read::FLEXIBLE, false);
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

    #[inline(never)]
    fn instructions(&mut self, function: &Function, flow: &Flow) {
        let (operands, mut position) = (function.all_operands(), self.flow.exit);
        let has_derived = function.has_derived_pointers();
        for (range, has_effects) in function.outline(self.block).rev() {
            position -= 1;
            let (first, mut index) = (range.start, range.end);
            if has_effects | has_derived {
                self.unusual(function, flow, first..index, position, false);
                continue;
            }
            let mut has_step = false;
            for &operand in operands[range].iter().rev() {
                index -= 1;
                match (operand.value(), operand.constraint()) {
                    (Some(value), Constraint::Register)
                        if operand == Operand::read(value, Constraint::Register) =>
                    {
                        self.read(function, value, position, index, 0, true);
                    }
                    (Some(value), Constraint::Register)
                        if operand.is_def() && operand.is_late() && !has_step =>
                    {
                        self.define(value, position);
                        self.steps.push(Step {
                            value,
                            operand: index as u32,
                            before: position + 1,
                            action: Step::RESULT,
                        });
                        has_step = true;
                    }
                    (Some(value), Constraint::Tied(input))
                        if operand.is_late()
                            && !has_step
                            && let tied = first + usize::from(input)
                            && let Some(input) = operands[tied].value()
                            && operands[tied] == Operand::read(input, Constraint::Register) =>
                    {
                        self.define(value, position);
                        self.steps.push(Step {
                            value,
                            operand: index as u32,
                            before: position + 1,
                            action: tied as u32,
                        });
                        self.follow_tie(function, flow, input, value, position);
                        has_step = true;
                    }
                    _ => {
                        self.unusual(function, flow, first..index + 1, position, has_step);
                        break;
                    }
                }
            }
        }
    }

    /// Takes what is left of an instruction's operands, whatever they are.
    #[inline(never)]
    fn unusual(
        &mut self,
        function: &Function,
        flow: &Flow,
        left: Range<usize>,
        position: Position,
        mut has_step: bool,
    ) {
        let offset = (position - self.flow.start - 1) as usize;
        let instruction = Instruction::new(function.first_instruction(self.block).index() + offset);
        let (first, operands) = (left.start, function.operands(instruction));
        let (mut is_plain, mut tie) = (!function.has_effects(instruction), None);
        let has_derived = function.has_derived_pointers();
        for (index, &operand) in left.zip(operands).rev() {
            let (Some(value), constraint) = (operand.value(), operand.constraint()) else {
                is_plain = false;
                continue;
            };
            is_plain &= operand.is_def() == operand.is_late();
            is_plain &= !(has_derived && matches!(function.kind(value), Kind::Derived(_)));
            if operand.is_use() {
                let (mut flags, mut wants_register) = (0, true);
                if operand.accepts_constant() || constraint == Constraint::Any {
                    let is_constant = function.constant(value).is_some();
                    wants_register = constraint != Constraint::State
                        && !(operand.accepts_constant() && is_constant);
                    let is_flexible =
                        !wants_register || (constraint == Constraint::Any && !is_constant);
                    flags = if is_flexible { Read::FLEXIBLE } else { 0 };
                }
                is_plain &= matches!(
                    constraint,
                    Constraint::Register | Constraint::Any | Constraint::State
                );
                self.read_with_base(function, value, position, index, flags, wants_register);
                continue;
            }
            self.define(value, position);
            if has_derived {
                self.require_base(function, value, position);
            }
            let mut action = Step::RESULT;
            if let Constraint::Tied(input) = constraint {
                action = (first + usize::from(input)) as u32;
                is_plain &= operands[usize::from(input)].constraint() == Constraint::Register;
                tie = operands[usize::from(input)].value().map(|input| (input, value));
            } else {
                is_plain &= constraint == Constraint::Register;
            }
            if core::mem::replace(&mut has_step, true) {
                is_plain = false;
            } else {
                self.steps.push(Step {
                    value,
                    operand: index as u32,
                    before: position + 1,
                    action,
                });
            }
        }
        if let Some((input, result)) = tie {
            self.follow_tie(function, flow, input, result, position);
        }
        if !is_plain {
            self.constrain(function, instruction, position, has_step);
        }
    }

    #[inline]
    fn constrain(
        &mut self,
        function: &Function,
        instruction: Instruction,
        position: Position,
        has_step: bool,
    ) {
        self.steps.truncate(self.steps.len() - usize::from(has_step));
        self.steps.push(Step { before: position, action: Step::CONSTRAINED, ..Step::default() });
        self.barriers.add(function, &self.flow, instruction, position, &mut self.values);
    }

    /// A tied input follows its result, unless it lives on.
    #[inline]
    fn follow_tie(
        &mut self,
        function: &Function,
        flow: &Flow,
        input: Value,
        result: Value,
        position: Position,
    ) {
        let leader = self.values[result].leader_or(result);
        let loop_start = flow.loops[self.flow.innermost].start;
        let is_of_this_trip = function
            .defining_block(input)
            .is_some_and(|block| flow.blocks[block].start >= loop_start);
        let state = &mut self.values[input];
        if state.end <= position && is_of_this_trip && input != leader {
            state.follow(leader);
        }
    }

    #[inline(always)]
    fn define(&mut self, value: Value, position: Position) {
        let state = &mut self.values[value];
        if state.seen == position && position != self.flow.start {
            core::hint::cold_path();
            self.too_early = Some(value);
        }
        // Whatever use is met next seems the last of its block, and so gets a closer look.
        (state.start, state.seen) = (position, NEVER);
        if state.end > self.flow.exit {
            state.member = self.exports.len() as u32;
            self.exports.push(value);
        }
    }

    /// A derived pointer that is used needs its base from the moment that it is defined.
    fn require_base(&mut self, function: &Function, value: Value, position: Position) {
        if let (Kind::Derived(base), true) = (function.kind(value), self.values[value].is_used()) {
            self.read(function, base, position, 0, Read::FLEXIBLE, false);
        }
    }

    #[inline(always)]
    fn read_with_base(
        &mut self,
        function: &Function,
        value: Value,
        position: Position,
        index: usize,
        flags: u32,
        wants_register: bool,
    ) {
        self.read(function, value, position, index, flags, wants_register);
        if function.has_derived_pointers()
            && let Kind::Derived(base) = function.kind(value)
        {
            self.read(function, base, position, 0, Read::FLEXIBLE, false);
        }
    }

    #[inline(always)]
    fn read(
        &mut self,
        function: &Function,
        value: Value,
        position: Position,
        index: usize,
        flags: u32,
        wants_register: bool,
    ) {
        let state = &mut self.values[value];
        let mut link = state.next_use | flags;
        if state.seen > self.flow.exit {
            if state.start != 0 {
                core::hint::cold_path();
                self.too_early = Some(value);
            }
            if function.defining_block(value) == Some(self.block) {
                link |= u32::from(!state.is_used()) * Read::DIES;
            } else {
                self.imports.push(Import {
                    value,
                    block: self.block,
                    last_read: self.reads.len() as u32,
                    is_wanted: false,
                });
            }
            state.end = state.end.max(position);
        }
        state.seen = position;
        if wants_register {
            state.next_use = position;
        }
        self.reads.push(Read { value, position, operand: index as u32, link });
    }

    /// An import lives to the end of every loop around the block that it was defined before, and the
    /// outermost of those ends last.
    fn extend_through_loops(
        &mut self,
        function: &Function,
        flow: &Flow,
        imports: Span,
        nest: &mut Vec<LoopId>,
    ) {
        let innermost = &flow.loops[self.flow.innermost];
        let (mut id, mut depth) = (self.flow.innermost, innermost.depth as usize);
        if nest.len() <= depth {
            nest.resize(depth + 1, LoopId::ROOT);
        }
        while nest[depth] != id {
            nest[depth] = id;
            (id, depth) = (flow.loops[id].parent, depth - 1);
        }
        let nest = &nest[1..innermost.depth as usize + 1];
        for import in &mut self.imports[imports.range()] {
            let state = &mut self.values[import.value];
            import.is_wanted = state.next_use < self.flow.exit;
            // Only a use in this very block can have set an end that is not past it.
            if state.end <= self.flow.exit {
                let defined = function
                    .defining_block(import.value)
                    .map_or(0, |block| flow.blocks[block].start);
                let outermost =
                    nest.get(nest.partition_point(|&id| flow.loops[id].start <= defined));
                state.end = outermost.map_or(state.end, |&id| flow.loops[id].end);
            }
        }
    }
}
