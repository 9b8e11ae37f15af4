//! Fills a function one array at a time, for a translator that copies millions of instructions.
//!
//! A loop over instructions, with one over each one's operands inside it, is mispredicted about once
//! an instruction. Here one loop takes all the operands. It only notices that something is amiss:
//! the translator then builds the function the ordinary way, to learn what.

use super::Builder;
use crate::function::{BlockData, EdgeData, InstructionData, ValueData};
use crate::{Block, Class, Constraint, Instruction, Machine, Operand, RegisterSet, Value};

/// All of an operand but its value, which is plain bits of one class. An IR has few forms, so a
/// translator can keep them in a table.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// With value 0.
    operand: Operand,
    /// What it sets in its value's record, and the bits there that must be clear, class apart.
    sets: u8,
    forbids: u8,
    needs_check: bool,
}

impl Form {
    /// The form of `operand`, for functions of `machine` and of no other.
    pub fn new(machine: &Machine, operand: Operand, class: Class) -> Self {
        let is_sound = match operand.constraint() {
            Constraint::Fixed(register) => {
                machine.registers().contains(register)
                    && register.class() == class
                    && !operand.accepts_constant()
            }
            _ => operand.is_ordinary(),
        };
        let (sets, forbids) = match operand.is_def() {
            true => (0, ValueData::DEFINITION),
            false => (ValueData::USED, 0),
        };
        Self {
            operand: operand.with_value(Value(0)),
            sets: (sets | ValueData::DECLARED | class.index() as u32) as u8,
            forbids: (forbids | ValueData::KIND) as u8,
            needs_check: !is_sound,
        }
    }

    /// The operand of this form and this value.
    #[inline(always)]
    pub fn operand(&self, value: Value) -> Operand {
        self.operand.with_value(value)
    }

    /// The class of its value.
    pub fn class(&self) -> Class {
        Class::from_low_bits(self.sets)
    }

    /// Updates a value's record for an operand whose defs write `definition`, and returns the bits
    /// in which the two disagree. Nothing could predict a def or a first mention, so neither branches.
    #[inline(always)]
    fn apply(&self, data: &mut ValueData, definition: u32) -> u32 {
        let (known, sets) = (data.0, u32::from(self.sets));
        data.0 = known | sets | definition & u32::from(self.operand.is_def()).wrapping_neg();
        let is_declared = u32::from(known & ValueData::DECLARED != 0);
        (known & u32::from(self.forbids) ^ sets & ValueData::CLASS) & is_declared.wrapping_neg()
    }
}

/// What starts at an operand, or 0: an instruction, and a block (as what its defs write).
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Opening {
    instruction: u32,
    definition: u32,
}

/// Fills a [`Builder`] that has its values and nothing else. Give it the instructions, then the
/// blocks in order, each with its edges, and last the operands.
#[derive(Debug)]
pub struct Bulk<'a> {
    builder: &'a mut Builder,
    /// The instructions that blocks have taken so far.
    taken: u32,
}

impl<'a> Bulk<'a> {
    /// Drops all but the first `count` values of a filled function, which must not mention the rest.
    pub fn keep_values(builder: &mut Builder, count: usize) {
        builder.function.values.truncate(count);
    }

    /// Adds an instruction for each of `starts` but the last: where its operands start. They must
    /// rise from 0, and the last is the number of operands.
    pub fn new(builder: &'a mut Builder, starts: &[u32]) -> Self {
        let Builder { function, openings, .. } = builder;
        let (&count, starts) = starts.split_last().unwrap_or((&0, &[]));
        let data = |&first_operand: &u32| InstructionData { first_operand, effects: 0 };
        function.instructions.extend(starts.iter().map(data));
        openings.clear();
        openings.resize(count as usize + 1, Opening::default());
        let openings = &mut openings[..];
        for (&start, instruction) in starts.iter().zip(0..) {
            openings[start as usize].instruction = instruction;
        }
        Self { builder, taken: 0 }
    }

    /// Says what an instruction overwrites besides its defs.
    #[inline]
    pub fn clobbers(&mut self, instruction: Instruction, registers: RegisterSet) {
        if !registers.is_empty() {
            self.builder.add_clobbers(instruction, registers);
        }
    }

    /// Adds the next block, which takes at least one instruction: those up to `end`.
    #[inline(always)]
    pub fn block(
        &mut self,
        end: u32,
        cold: bool,
        parameters: impl Iterator<Item = (Value, Class)>,
    ) -> Option<()> {
        let Builder { function, openings, .. } = self.builder;
        let in_block = (function.blocks.len() as u32) << ValueData::BLOCK_SHIFT;
        let first_parameter = function.parameters.len() as u32;
        for (value, class) in parameters {
            let data = function.values.get_mut(value.index()).filter(|data| data.0 == 0)?;
            data.0 = ValueData::DECLARED | ValueData::PARAMETER | in_block | class.index() as u32;
            function.parameters.push(value);
        }
        let start = core::mem::replace(&mut self.taken, end);
        let first_operand = function.instructions.get(start as usize)?.first_operand;
        openings[first_operand as usize].definition = ValueData::RESULT | in_block;
        let edges = function.edges.len() as u32;
        function.blocks.push(BlockData {
            instructions: start..end,
            parameters: first_parameter..function.parameters.len() as u32,
            edges: edges..edges,
            frequency: None,
            cold,
            started: true,
        });
        Some(())
    }

    /// Adds an edge out of the last block.
    #[inline(always)]
    pub fn edge(&mut self, target: Block, arguments: impl Iterator<Item = Value>) {
        let function = &mut self.builder.function;
        let start = function.arguments.len() as u32;
        arguments.for_each(|value| function.arguments.push(value));
        function.edges.push(EdgeData { target, arguments: start..function.arguments.len() as u32 });
        if let Some(block) = function.blocks.last_mut() {
            block.edges.end += 1;
        }
    }

    /// Adds the operands of all instructions. `None` if anything is amiss.
    #[inline(always)]
    pub fn operands<T>(
        self,
        operands: &[T],
        mut translate: impl FnMut(&T) -> (Form, Value),
    ) -> Option<()> {
        let Builder { function, openings, to_check, .. } = self.builder;
        let (values, slots) = (&mut function.values[..], &mut function.fixed_slots);
        let (mut instruction, mut definition, mut disagreement) = (0, 0, 0);
        let sources = operands.iter().zip(&openings[..operands.len()]).enumerate();
        function.operands.resize(operands.len(), Operand::temporary(Value(0)));
        for ((index, (source, opening)), operand) in sources.zip(&mut function.operands) {
            instruction = opening.instruction.max(instruction);
            definition = opening.definition.max(definition);
            let (form, value) = translate(source);
            *operand = form.operand(value);
            if form.needs_check {
                to_check.push((Instruction(instruction), index as u32));
                *slots = operand.fixed_slots().max(*slots);
                if operand.value().is_none() {
                    continue;
                }
            }
            disagreement |= form.apply(values.get_mut(value.index())?, definition);
        }
        for argument in &function.arguments {
            values.get_mut(argument.index())?.0 |= ValueData::USED;
        }
        function.layout.extend((0..function.blocks.len() as u32).map(Block));
        (disagreement == 0 && self.taken as usize == function.instructions.len()).then_some(())
    }
}
