//! Sorts a block's operands into the reads and steps of the [`Script`], and notes where each value
//! is defined.
//!
//! One loop runs over all of a block's operands, whatever instructions they belong to, and does the
//! same for a use as for a def. Loops by instruction, or a branch by kind, would be mispredicted.

use super::barriers::Barriers;
use super::leaders::Hint;
use super::owners::{Owner, Owners};
use super::script::{Read, Script, Step};
use crate::flow::{BlockFlow, Position};
use crate::palette::Palette;
use crate::table::{BATCH, Tape};
use crate::values::{NEVER, ValuesView};
use core::hint::select_unpredictable as select;
use core::ops::Range;
use phinch_lir::{Block, Constraint, Function, Instruction, Kind, Location, Operand, Value};

pub(super) struct Writer<'a> {
    pub(super) function: &'a Function,
    pub(super) palette: &'a Palette,
    pub(super) owners: &'a Owners,
    pub(super) values: ValuesView<'a>,
    /// An operand that takes a constant as it is gets its location here, and has no read.
    pub(super) locations: &'a mut [Location],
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
    pub(super) fn block(&mut self, block: Block, flow: &'a BlockFlow) {
        let (function, instructions) = (self.function, self.function.instructions(block).indices());
        (self.block, self.flow) = (block, flow);
        self.to_position = (flow.start + 1).wrapping_sub(instructions.start as u32);
        self.script.steps.push(Step { before: flow.exit, action: Step::END });
        let (first, last) =
            (Instruction::new(instructions.start), Instruction::new(instructions.end - 1));
        let mut left = function.operand_range(first).start..function.operand_range(last).end;
        if !self.owners.bare.is_empty() {
            left.end = self.down_to_first_bare(first, last, left.end);
        }
        self.operands(left);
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
        let function = self.function;
        while !left.is_empty() {
            let batch = left.start.max(left.end.saturating_sub(BATCH))..left.end;
            // Most functions have none of these, and get a loop that does not ask.
            left.end = match (
                function.has_derived_pointers() | self.palette.has_overlaps,
                function.has_constants(),
            ) {
                (true, _) => self.ordinary_operands::<true, true>(batch),
                (_, true) => self.ordinary_operands::<false, true>(batch),
                _ => self.ordinary_operands::<false, false>(batch),
            };
            if !left.is_empty() {
                left.end = self.rest_of_instruction(left.end);
            }
        }
    }

    /// Takes operands from the end of `left` for as long as they are of the commonest kinds. Returns
    /// the end of the others.
    #[inline(never)]
    fn ordinary_operands<const UNUSUAL_VALUES: bool, const CONSTANTS: bool>(
        &mut self,
        left: Range<usize>,
    ) -> usize {
        let Self { function, palette, script: Script { reads, steps, .. }, hints, .. } = self;
        let (to_position, mut values) = (self.to_position, self.values.reborrow());
        let operands = &function.all_operands()[..left.end];
        let marks = &self.owners.marks[1..][..left.end];
        let (new_reads, new_steps) = (reads.room(left.len()), steps.room(left.len()));
        let (mut read_count, mut step_count, mut end) = (0, 0, left.end);
        let (mut owner, mut last_result) = (Owner::NONE, NEVER);
        for index in left.rev() {
            let operand = operands[index];
            owner = owner.min(marks[index]);
            let (is_def, position) = (operand.is_def(), owner.index().wrapping_add(to_position));
            // A second result is not plain, nor is one that may be in memory. Any simpler test of
            // that compiles to a branch on `is_def`.
            let rival = select(operand.constraint() == Constraint::Any, position, last_result);
            let is_odd_result = select(is_def, rival, NEVER) == position;
            if owner.has_effects() || is_odd_result || is_def != operand.is_late() {
                break;
            }
            let value = match (operand.value(), operand.constraint()) {
                (Some(value), _) if UNUSUAL_VALUES && is_unusual(function, palette, value) => break,
                (Some(value), constraint @ (Constraint::Register | Constraint::Any)) => {
                    let is_constant = CONSTANTS && function.constant(value).is_some();
                    let is_flexible = (constraint == Constraint::Any) | operand.accepts_constant();
                    if is_constant && is_flexible {
                        break;
                    }
                    value
                }
                (Some(value), Constraint::Tied(input))
                    if tie(function, hints, owner, input, value, position) =>
                {
                    value
                }
                _ => break,
            };
            new_reads[read_count] = Read::new(value, position, index, false);
            new_steps[step_count] = Step { before: position + 1, action: index as u32 };
            read_count += usize::from(!is_def);
            step_count += usize::from(is_def);
            last_result = select(is_def, position, last_result);
            values[value].start |= select(is_def, position, 0);
            end = index;
        }
        reads.advance(read_count);
        steps.advance(step_count);
        end
    }

    /// Takes an instruction's operands before `end`, whatever they are. Returns where they start.
    #[inline(never)]
    fn rest_of_instruction(&mut self, end: usize) -> usize {
        let function = self.function;
        let owner = self.owners.marks[end..].iter().find(|&&mark| mark != Owner::NONE);
        let instruction = Instruction::new(owner.map_or(0, |owner| owner.index() as usize));
        let (first, position) =
            (function.operand_range(instruction).start, self.position(instruction));
        let operands = function.operands(instruction);
        let has_unusual_values = function.has_derived_pointers() | self.palette.has_overlaps;
        let mut has_step = operands[end - first..].iter().any(|operand| operand.is_def());
        let mut is_plain = !function.has_effects(instruction);
        for (index, &operand) in (first..end).zip(operands).rev() {
            let (Some(value), constraint) = (operand.value(), operand.constraint()) else {
                is_plain = false;
                continue;
            };
            is_plain &= !(has_unusual_values && is_unusual(function, self.palette, value));
            if operand.is_use() {
                is_plain &= self.read(operand, value, position, index);
                continue;
            }
            self.values[value].start = position;
            if has_unusual_values {
                self.require_base(value, position);
            }
            is_plain &= operand.is_late()
                & match constraint {
                    Constraint::Tied(input) => {
                        hint_tie(self.hints, operands[usize::from(input)], value, position);
                        operands[usize::from(input)].constraint() == Constraint::Register
                    }
                    _ => constraint == Constraint::Register,
                };
            if core::mem::replace(&mut has_step, true) {
                is_plain = false;
            } else {
                self.script.steps.push(Step { before: position + 1, action: index as u32 });
            }
        }
        if !is_plain {
            self.constrain(instruction, has_step);
        }
        first
    }

    /// Says whether a plain instruction may have this use.
    #[inline(always)]
    fn read(&mut self, operand: Operand, value: Value, position: Position, index: usize) -> bool {
        let (constraint, function) = (operand.constraint(), self.function);
        let is_constant = || function.has_constants() && function.constant(value).is_some();
        if operand.accepts_constant() && is_constant() {
            self.locations[index] = Location::constant(value);
            return true;
        }
        self.script.reads.push(Read::new(value, position, index, constraint == Constraint::State));
        if function.has_derived_pointers() {
            self.read_base(value, position);
        }
        !operand.is_late()
            && match constraint {
                Constraint::Register | Constraint::State => true,
                // A constant has no home to be read from where registers are short.
                Constraint::Any => !is_constant(),
                _ => false,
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
        steps.push(Step { before: position, action: Step::CONSTRAINED });
        self.barriers.add(
            self.function,
            (self.block, self.flow),
            instruction,
            position,
            &mut self.values,
        );
    }

    /// A derived pointer that is used needs its base from the moment that it is defined.
    pub(super) fn require_base(&mut self, value: Value, position: Position) {
        if self.values[value].is_used() {
            self.read_base(value, position);
        }
    }

    /// Also lets the pointer's definition know that it is used, before the block's reads are linked.
    pub(super) fn read_base(&mut self, value: Value, position: Position) {
        if let Kind::Derived(base) = self.function.kind(value) {
            let end = &mut self.values[value].end;
            *end = position.max(*end);
            self.script.reads.push(Read::new(base, position, 0, true));
        }
    }
}

/// Whether a value is a derived pointer, or of a class whose registers overlap others.
#[inline]
fn is_unusual(function: &Function, palette: &Palette, value: Value) -> bool {
    matches!(function.kind(value), Kind::Derived(_)) || palette.overlaps(function.class(value))
}

/// Hints a tie, if its input is one that a plain instruction may have.
#[inline(never)]
fn tie(
    function: &Function,
    hints: &mut Tape<Hint>,
    owner: Owner,
    input: u16,
    result: Value,
    at: Position,
) -> bool {
    let input = function.operands(Instruction::new(owner.index() as usize))[usize::from(input)];
    let is_plain = input.constraint() == Constraint::Register;
    if is_plain {
        hint_tie(hints, input, result, at);
    }
    is_plain
}

#[inline(always)]
fn hint_tie(hints: &mut Tape<Hint>, input: Operand, target: Value, at: Position) {
    if let Some(follower) = input.value() {
        hints.push(Hint { follower, target, at, is_tie: true, ends_chain: false });
    }
}
