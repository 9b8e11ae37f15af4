//! Sorts a block's operands into the reads and steps of the [`Script`].
//!
//! Needs: the blocks, last first.
//! Gives: reads that are not linked yet, where each value is defined, and the [`Barriers`].
//!
//! One loop runs over all of a block's operands, whatever instructions they belong to, and does the
//! same for a use as for a def. Loops by instruction, or a branch by kind, would be mispredicted.

use super::barriers::Barriers;
use super::script::{Read, Script, Step};
use crate::flow::{BlockFlow, Flow, Position, Route};
use crate::table::Tape;
use crate::values::{NEVER, ValuesView};
use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::ops::Range;
use phinch_lir::{Block, Constraint, Function, Instruction, Kind, Operand, Value};

/// The most operands that the flat loop takes from one instruction.
const SHORT: usize = 4;
/// Marks an owner that has more operands than that, or effects.
const UNUSUAL: u32 = 1 << 31;
/// The `seen` of a derived pointer whose only reads so far are not linked.
const SEEN_UNLINKED: Position = NEVER - 1;

/// The instruction that each operand belongs to.
#[derive(Debug, Default)]
pub(super) struct Owners {
    /// By operand, after `SHORT` places of padding. Only an instruction's last `SHORT` are right.
    table: Vec<u32>,
    /// The instructions that have effects and no operand to be found by, last first.
    bare: Vec<Instruction>,
}

impl Owners {
    pub(super) fn compute(&mut self, function: &Function) {
        let length = SHORT + function.all_operands().len();
        if self.table.len() < length {
            self.table.resize(length, 0);
        }
        let (table, mut shortest) = (&mut self.table[..], usize::MAX);
        let outline = || function.outline(function.all_instructions()).enumerate().rev();
        for (index, (range, has_effects)) in outline() {
            let is_unusual = has_effects | (range.end - range.start > SHORT);
            // This spills over into earlier instructions' places, which are written later.
            table[range.end..][..SHORT].fill(index as u32 | (u32::from(is_unusual) * UNUSUAL));
            shortest = shortest.min((range.end - range.start) | usize::from(!has_effects));
        }
        self.bare.clear();
        if shortest == 0 {
            let bare =
                outline().filter(|(_, (range, has_effects))| *has_effects && range.is_empty());
            self.bare.extend(bare.map(|(index, _)| Instruction::new(index)));
        }
    }
}

/// A wish that `follower` share the register of what it becomes: a phi, or a tied result.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hint {
    pub(super) follower: Value,
    pub(super) target: Value,
    /// It lapses if the follower lives past this.
    pub(super) until: Position,
    /// A header settles its own registers, so a chain of followers ends there.
    pub(super) ends_chain: bool,
}

pub(super) struct Writer<'a> {
    pub(super) function: &'a Function,
    pub(super) owners: &'a Owners,
    pub(super) values: ValuesView<'a>,
    pub(super) script: &'a mut Script,
    pub(super) hints: &'a mut Tape<Hint>,
    pub(super) barriers: &'a mut Barriers,
    pub(super) block: Block,
    pub(super) flow: &'a BlockFlow,
    /// What to add to the index of an instruction in this block to get its position.
    pub(super) to_position: u32,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn block(&mut self, flow: &'a Flow, block: Block) {
        let (function, first) = (self.function, self.function.first_instruction(block));
        (self.block, self.flow) = (block, &flow.blocks[block]);
        self.to_position = (self.flow.start + 1).wrapping_sub(first.index() as u32);
        let end = Step { before: self.flow.exit, action: Step::END, ..Step::default() };
        self.script.steps.push(end);
        if self.flow.has_arguments {
            self.edge_arguments(flow);
        }

        let last = function.terminator(block);
        let mut left = function.operand_range(first).start..function.operand_range(last).end;
        if !self.owners.bare.is_empty() {
            left.end = self.down_to_first_bare(first, last, left.end);
        }
        self.operands(left);

        let phis = function.parameters(block);
        if function.has_derived_pointers() {
            phis.iter().for_each(|&phi| self.require_base(phi, self.flow.start));
        }
        phis.iter().for_each(|&phi| self.values[phi].start = self.flow.start);
    }

    #[inline(never)]
    fn edge_arguments(&mut self, flow: &Flow) {
        let (function, source) = (self.function, self.flow);
        let loop_end = flow.loops[source.innermost].end;
        for &Route { target, edge, .. } in flow.leaving(source).iter().rev() {
            let destination = &flow.blocks[target];
            let is_forward = destination.start > source.start;
            let pairs = function.arguments(edge).iter().zip(function.parameters(target));
            for (&argument, &phi) in pairs.rev() {
                // An argument is wanted when its phi is. A loop counts it as used in any case.
                let wanted = if is_forward { self.values[phi].next_use } else { NEVER };
                self.read(argument, source.exit, 0, wanted.min(loop_end) | Read::FLEXIBLE);
                self.hints.push(Hint {
                    follower: argument,
                    target: phi,
                    until: NEVER,
                    ends_chain: destination.is_header,
                });
            }
        }
    }

    /// Takes everything from the block's first instruction with only effects, if it has one. Returns
    /// the end of the operands that are left.
    #[inline(never)]
    fn down_to_first_bare(
        &mut self,
        first: Instruction,
        last: Instruction,
        mut end: usize,
    ) -> usize {
        let bare = &self.owners.bare;
        let bare = &bare[bare.partition_point(|&instruction| instruction > last)..];
        for &instruction in bare.iter().take_while(|&&instruction| instruction >= first) {
            let start = self.function.operand_range(instruction).start;
            self.operands(start..end);
            self.constrain(instruction, false);
            end = start;
        }
        end
    }

    #[inline(always)]
    fn operands(&mut self, mut left: Range<usize>) {
        loop {
            left.end = self.ordinary_operands(left.clone());
            if left.is_empty() {
                return;
            }
            left.end = self.rest_of_instruction(left.end);
        }
    }

    /// Takes operands from the end of `left` for as long as they are of the commonest kinds. Returns
    /// the end of the others.
    #[inline(never)]
    fn ordinary_operands(&mut self, left: Range<usize>) -> usize {
        let Self { function, values, script: Script { reads, steps }, hints, .. } = self;
        let (has_derived, mut values) = (function.has_derived_pointers(), values.reborrow());
        let operands = &function.all_operands()[left.clone()];
        let owners = &self.owners.table[SHORT + left.start..][..operands.len()];
        let (new_reads, new_steps) = (reads.room(operands.len()), steps.room(operands.len()));
        let (mut read_count, mut step_count, mut last_result) = (0, 0, NEVER);
        let mut count = operands.len();
        while let Some(index) = count.checked_sub(1) {
            let (operand, owner) = (operands[index], owners[index]);
            let (is_def, position) = (operand.is_def(), owner.wrapping_add(self.to_position));
            let is_second_result = select(is_def, last_result, NEVER) == position;
            if owner >= UNUSUAL || is_second_result || is_def != operand.is_late() {
                break;
            }
            let (value, action) = match (operand.value(), operand.constraint()) {
                (Some(value), _) if has_derived && is_derived(function, value) => break,
                (Some(value), Constraint::Register) if !operand.accepts_constant() => {
                    (value, Step::RESULT)
                }
                (Some(value), Constraint::Tied(input)) => {
                    let first = function.operand_range(Instruction::new(owner as usize)).start;
                    let tied = first + usize::from(input);
                    let input = function.all_operands()[tied];
                    if input.constraint() != Constraint::Register {
                        break;
                    }
                    hint_tie(hints, input, value, position);
                    (value, tied as u32)
                }
                _ => break,
            };
            let operand = (left.start + index) as u32;
            new_reads[read_count] = Read { value, position, operand, link: position };
            new_steps[step_count] = Step { value, operand, before: position + 1, action };
            read_count += usize::from(!is_def);
            step_count += usize::from(is_def);
            last_result = select(is_def, position, last_result);
            values[value].start |= select(is_def, position, 0);
            count = index;
        }
        reads.advance(read_count);
        steps.advance(step_count);
        left.start + count
    }

    /// Takes an instruction's operands before `end`, whatever they are. Returns where they start.
    #[inline(never)]
    fn rest_of_instruction(&mut self, end: usize) -> usize {
        let function = self.function;
        let instruction =
            Instruction::new((self.owners.table[SHORT + end - 1] & !UNUSUAL) as usize);
        let (first, position) =
            (function.operand_range(instruction).start, self.position(instruction));
        let (operands, has_derived) =
            (function.operands(instruction), function.has_derived_pointers());
        let mut has_step = operands[end - first..].iter().any(|operand| operand.is_def());
        let (mut is_plain, mut tie) = (!function.has_effects(instruction), None);
        for (index, &operand) in (first..end).zip(operands).rev() {
            let (Some(value), constraint) = (operand.value(), operand.constraint()) else {
                is_plain = false;
                continue;
            };
            is_plain &= operand.is_def() == operand.is_late();
            is_plain &= !(has_derived && is_derived(function, value));
            if operand.is_use() {
                is_plain &= match constraint {
                    Constraint::Register | Constraint::State => true,
                    // A constant has no home to be read from where registers are short.
                    Constraint::Any => {
                        operand.accepts_constant() || function.constant(value).is_none()
                    }
                    _ => false,
                };
                self.read(value, position, index, self.wish(operand, value, position));
                continue;
            }
            self.values[value].start = position;
            if has_derived {
                self.require_base(value, position);
            }
            let mut action = Step::RESULT;
            if let Constraint::Tied(input) = constraint {
                action = (first + usize::from(input)) as u32;
                is_plain &= operands[usize::from(input)].constraint() == Constraint::Register;
                tie = Some((operands[usize::from(input)], value));
            } else {
                is_plain &= constraint == Constraint::Register;
            }
            if core::mem::replace(&mut has_step, true) {
                is_plain = false;
            } else {
                let step = Step { value, operand: index as u32, before: position + 1, action };
                self.script.steps.push(step);
            }
        }
        if let Some((input, result)) = tie {
            hint_tie(self.hints, input, result, position);
        }
        if !is_plain {
            self.constrain(instruction, has_step);
        }
        first
    }

    /// The first `link` of a use's read.
    #[inline]
    fn wish(&self, operand: Operand, value: Value, position: Position) -> u32 {
        let is_constant = || self.function.constant(value).is_some();
        match operand.constraint() {
            Constraint::State => NEVER | Read::FLEXIBLE,
            _ if operand.accepts_constant() && is_constant() => NEVER | Read::FLEXIBLE,
            Constraint::Any if !is_constant() => position | Read::FLEXIBLE,
            _ => position,
        }
    }

    #[inline]
    fn position(&self, instruction: Instruction) -> Position {
        (instruction.index() as u32).wrapping_add(self.to_position)
    }

    /// Gives an instruction a step of its own, in place of the one for its result.
    #[inline]
    fn constrain(&mut self, instruction: Instruction, has_step: bool) {
        let (position, steps) = (self.position(instruction), &mut self.script.steps);
        steps.truncate(steps.len() - usize::from(has_step));
        steps.push(Step { before: position, action: Step::CONSTRAINED, ..Step::default() });
        self.barriers.add(
            self.function,
            (self.block, self.flow),
            instruction,
            position,
            &mut self.values,
        );
    }

    /// A derived pointer that is used needs its base from the moment that it is defined.
    fn require_base(&mut self, value: Value, position: Position) {
        if self.values[value].seen != NEVER {
            self.read_base(value, position);
        }
    }

    #[inline(always)]
    fn read(&mut self, value: Value, position: Position, index: usize, link: u32) {
        self.script.reads.push(Read { value, position, operand: index as u32, link });
        if self.function.has_derived_pointers() {
            self.read_base(value, position);
        }
    }

    fn read_base(&mut self, value: Value, position: Position) {
        if let Kind::Derived(base) = self.function.kind(value) {
            let seen = &mut self.values[value].seen;
            *seen = SEEN_UNLINKED.min(*seen);
            let link = NEVER | Read::FLEXIBLE;
            self.script.reads.push(Read { value: base, position, operand: 0, link });
        }
    }
}

#[inline]
fn is_derived(function: &Function, value: Value) -> bool {
    matches!(function.kind(value), Kind::Derived(_))
}

/// A tied input follows its result, unless it lives on.
#[inline(always)]
fn hint_tie(hints: &mut Tape<Hint>, input: Operand, target: Value, until: Position) {
    if let Some(follower) = input.value() {
        hints.push(Hint { follower, target, until, ends_chain: false });
    }
}
