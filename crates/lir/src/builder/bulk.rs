//! Fills a function one array at a time, for a translator that copies millions of instructions.
//!
//! A loop over instructions, with one over each one's operands inside it, is mispredicted about once
//! an instruction. Here one loop takes all of a block's operands, and leaves the unusual ones for later.
//! It only notices that something is amiss: the translator then builds the function the ordinary way, to learn what.

use super::Builder;
use crate::function::{BlockData, EdgeData, InstructionData, ValueData};
use crate::{Block, Class, Constraint, Instruction, Machine, Operand, RegisterSet, Value};
use alloc::vec::Vec;

/// All of an operand but its value, which is plain bits of one class. An IR has few forms, so a
/// translator can keep them in a table.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// With value 0.
    operand: Operand,
    /// What it sets in its value's record, and the bits there that must be clear, class apart.
    sets: u8,
    forbids: u8,
    /// Whether its rules involve another operand, or its value may be none.
    is_unusual: bool,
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
            is_unusual: !is_sound,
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

/// Fills a [`Builder`] that has its values and nothing else. Give it the instructions, then the
/// blocks in order, each with its edges, then the usual operands, and last the unusual ones.
#[derive(Debug)]
pub struct Bulk<'a> {
    builder: &'a mut Builder,
    /// The instructions that blocks have taken so far.
    taken: u32,
    /// Not 0 if an operand disagrees with its value's record.
    faults: u32,
}

impl<'a> Bulk<'a> {
    /// Drops all but the first `count` values of a filled function, which must not mention the rest.
    pub fn keep_values(builder: &mut Builder, count: usize) {
        builder.function.values.truncate(count);
    }

    /// Adds an instruction for each of `starts` but the last: where its operands start. They must
    /// rise from 0, and the last is the number of operands.
    pub fn new(builder: &'a mut Builder, starts: &[u32]) -> Self {
        let (&count, starts) = starts.split_last().unwrap_or((&0, &[]));
        let data = |&first_operand: &u32| InstructionData { first_operand, effects: 0 };
        builder.function.instructions.extend(starts.iter().map(data));
        builder.function.operands.resize(count as usize, Operand::temporary(Value(0)));
        Self { builder, taken: 0, faults: 0 }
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
        let function = &mut self.builder.function;
        let in_block = (function.blocks.len() as u32) << ValueData::BLOCK_SHIFT;
        let first_parameter = function.parameters.len() as u32;
        for (value, class) in parameters {
            let data = function.values.get_mut(value.index()).filter(|data| data.0 == 0)?;
            data.0 = ValueData::DECLARED | ValueData::PARAMETER | in_block | class.index() as u32;
            function.parameters.push(value);
        }
        let start = core::mem::replace(&mut self.taken, end);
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

    /// Adds those operands of all instructions that have usual forms. `None` if anything is amiss.
    #[inline(always)]
    pub fn usual_operands<'f, T>(
        &mut self,
        sources: &[T],
        mut translate: impl FnMut(&T) -> (&'f Form, Value),
    ) -> Option<()> {
        let Builder { function, to_check, .. } = self.builder;
        (self.taken as usize == function.instructions.len()).then_some(())?;
        let (values, operands) = (&mut function.values[..], &mut function.operands[..]);
        let (sources, mut index, mut faults) = (sources.get(..operands.len())?, 0, 0);
        for (number, block) in function.blocks.iter().enumerate() {
            let next = function.instructions.get(block.instructions.end as usize);
            let end =
                next.map_or(usize::MAX, |next| next.first_operand as usize).min(sources.len());
            while index < end {
                let (form, value) = translate(&sources[index]);
                if form.is_unusual {
                    defer(to_check, block, index);
                } else {
                    operands[index] = form.operand(value);
                    faults |= form.apply(values.get_mut(value.index())?, definition_in(number));
                }
                index += 1;
            }
        }
        self.faults |= faults;
        Some(())
    }

    /// Adds the rest, each of which is given with its instruction. `None` if anything is amiss.
    #[inline]
    pub fn unusual_operands<T>(
        mut self,
        sources: &[T],
        mut translate: impl FnMut(Instruction, &T) -> Option<(Form, Value)>,
    ) -> Option<()> {
        let Builder { function, to_check, .. } = self.builder;
        let (mut block, mut owner) = (0, 0);
        for (instruction, index) in to_check {
            owner = instruction.index().max(owner);
            let later = function.instructions[owner + 1..].iter();
            owner += later.take_while(|next| next.first_operand <= *index).count();
            while function.blocks[block].instructions.end as usize <= owner {
                block += 1;
            }
            *instruction = Instruction::new(owner);
            let (form, value) = translate(*instruction, &sources[*index as usize])?;
            let operand = form.operand(value);
            function.operands[*index as usize] = operand;
            function.fixed_slots = operand.fixed_slots().max(function.fixed_slots);
            if operand.value().is_some() {
                self.faults |=
                    form.apply(function.values.get_mut(value.index())?, definition_in(block));
            }
        }
        for argument in &function.arguments {
            function.values.get_mut(argument.index())?.0 |= ValueData::USED;
        }
        function.layout.extend((0..function.blocks.len() as u32).map(Block));
        (self.faults == 0).then_some(())
    }
}

/// What a def in this block writes to its value's record.
#[inline(always)]
fn definition_in(block: usize) -> u32 {
    ValueData::RESULT | (block as u32) << ValueData::BLOCK_SHIFT
}

/// Lists an operand under its block's first instruction, until its own is found.
#[cold]
#[inline(never)]
fn defer(unusual: &mut Vec<(Instruction, u32)>, block: &BlockData, operand: usize) {
    unusual.push((Instruction(block.instructions.start), operand as u32));
}
