//! Fills in one instruction.

use super::{Builder, Finding};
use crate::function::{EdgeData, InstructionData, ValueData};
use crate::text::is_word;
use crate::{Block, Defect, Function, Instruction, Kind, Operand, RegisterSet, Value, limits};

/// Describes the instruction that a [`Builder`] added last.
#[derive(Debug)]
pub struct InstructionBuilder<'a> {
    builder: &'a mut Builder,
    id: Instruction,
    /// What this instruction's defs write into their values' records.
    definition: u32,
}

impl<'a> InstructionBuilder<'a> {
    #[inline]
    pub(super) fn new(builder: &'a mut Builder) -> Self {
        let function = &mut builder.function;
        let id = Instruction(function.instructions.len() as u32);
        let block = builder.current.unwrap_or_default();
        let is_misplaced = builder.current.is_none() | builder.terminated;
        function
            .instructions
            .push(InstructionData { first_operand: function.operands.len() as u32, effects: 0 });
        let mut this =
            Self { builder, id, definition: ValueData::RESULT | block.0 << ValueData::BLOCK_SHIFT };
        if is_misplaced {
            this.builder.finished_is_final();
            this.fail(if this.builder.current.is_none() {
                Defect::OutsideBlock
            } else {
                Defect::AfterTargets
            });
        }
        this
    }

    /// The instruction's number, by which the allocation will refer to it.
    #[inline]
    pub fn id(&self) -> Instruction {
        self.id
    }

    /// Names it for the text form and for diagnostics: any one word but `move`.
    pub fn name(&mut self, name: &str) -> &mut Self {
        let names = &mut self.builder.function.names;
        if !is_word(name) || name == "move" {
            self.fail(Defect::BadInstructionName(name.into()));
        } else {
            if names.ends.pop_if(|(named, _)| *named == self.id).is_some() {
                names.text.truncate(names.ends.last().map_or(0, |&(_, end)| end));
            }
            names.text.push_str(name);
            names.ends.push((self.id, names.text.len()));
        }
        self
    }

    /// As [`Builder::declare`], for a client that learns a value's kind from its operands.
    #[inline]
    pub fn declare(&mut self, value: Value, kind: Kind) -> &mut Self {
        self.builder.declare(value, kind);
        self
    }

    /// Adds an operand.
    #[inline(always)]
    pub fn operand(&mut self, operand: Operand) -> &mut Self {
        let function = &mut self.builder.function;
        let index = function.operands.len() as u32;
        function.operands.push(operand);
        if let Some(value) = operand.value() {
            let (added, clash) = match operand.is_def() {
                true => (self.definition, ValueData::DEFINITION),
                false => (ValueData::USED, 0),
            };
            match function.values.get_mut(value.index()) {
                Some(data) if data.0 & clash == 0 => data.0 |= added,
                Some(_) => self.fail(Defect::DefinedTwice(value)),
                None => self.fail(Defect::UndefinedValue(value)),
            }
        }
        if !operand.is_ordinary() {
            self.builder.to_check.push((self.id, index));
            let count = &mut self.builder.function.fixed_slots;
            *count = operand.fixed_slots().max(*count);
        }
        self
    }

    /// Adds operands.
    #[inline]
    pub fn operands(&mut self, operands: impl IntoIterator<Item = Operand>) -> &mut Self {
        for operand in operands {
            self.operand(operand);
        }
        self
    }

    /// Adds registers that it overwrites besides its defs. Those that overlap them are lost too.
    #[inline]
    pub fn clobbers(&mut self, registers: RegisterSet) -> &mut Self {
        if !registers.is_empty() {
            self.builder.add_clobbers(self.id, registers);
        }
        self
    }

    /// Says that the collector can run during it, so that it gets a reference map.
    #[inline]
    pub fn safepoint(&mut self) -> &mut Self {
        let function = &mut self.builder.function;
        function.instructions[self.id.index()].effects |= InstructionData::SAFEPOINT;
        function.has_safepoints = true;
        self
    }

    /// Says that it is a call, whatever it [clobbers](Self::clobbers). This only guides the
    /// allocator, which otherwise takes for a call what clobbers a good part of the first class.
    #[inline]
    pub fn calls(&mut self) -> &mut Self {
        self.builder.function.instructions[self.id.index()].effects |= InstructionData::CALLS;
        self
    }

    /// Says that this way out of the function is a return. This only guides the allocator, which
    /// otherwise takes a way out that has no operands and is alone in its block for a trap, and so
    /// for cold.
    #[inline]
    pub fn returns(&mut self) -> &mut Self {
        self.builder.function.instructions[self.id.index()].effects |= InstructionData::RETURNS;
        self
    }

    /// Adds an edge to `block`, with an argument for each of its parameters. An instruction with
    /// targets ends its block; a last instruction with none leaves the function.
    #[inline(always)]
    pub fn target(
        &mut self,
        block: Block,
        arguments: impl IntoIterator<Item = Value>,
    ) -> &mut Self {
        let start = self.builder.function.arguments.len() as u32;
        for value in arguments {
            self.builder.function.arguments.push(value);
            match self.builder.function.values.get_mut(value.index()) {
                Some(data) => data.0 |= ValueData::USED,
                None => self.fail(Defect::UndefinedValue(value)),
            }
        }
        let function = &mut self.builder.function;
        function
            .edges
            .push(EdgeData { target: block, arguments: start..function.arguments.len() as u32 });
        self.builder.terminated = true;
        self
    }

    #[inline(always)]
    fn fail(&mut self, defect: Defect) {
        self.builder.fail_at(self.id, defect);
    }
}

impl Builder {
    pub(super) fn add_clobbers(&mut self, instruction: Instruction, registers: RegisterSet) {
        let function = &mut self.function;
        let all = function.machine.with_overlaps(registers) | *function.clobbers(instruction);
        let unknown = registers - *function.machine.registers();
        // Nearly every call clobbers what the one before it did.
        if function.clobber_sets.last() != Some(&all) {
            function.clobber_sets.push(all);
        }
        let effects = &mut function.instructions[instruction.index()].effects;
        *effects = *effects & InstructionData::FLAGS | function.clobber_sets.len() as u32;
        if let Some(register) = unknown.iter().next() {
            self.fail_at(instruction, Defect::UnknownRegister(register));
        }
    }

    #[cold]
    fn fail_at(&mut self, instruction: Instruction, defect: Defect) {
        let (block, instruction) = (self.current, self.current.map(|_| instruction));
        self.defect.get_or_insert(Finding { defect, block, instruction });
    }
}

impl Function {
    /// Adds the entry that ends the last instruction's operands.
    pub(super) fn close_instructions(&mut self) {
        self.instructions
            .push(InstructionData { first_operand: self.operands.len() as u32, effects: 0 });
    }

    /// The limit that the function is past, if any.
    pub(super) fn excess(&self) -> Option<Defect> {
        let sizes = [
            ("instructions", self.instruction_count(), limits::INSTRUCTIONS),
            ("operands", self.operands.len(), limits::OPERANDS),
            ("edges", self.edges.len(), limits::OPERANDS),
            ("edge arguments", self.arguments.len(), limits::OPERANDS),
        ];
        let (what, _, limit) = sizes.into_iter().find(|&(_, size, limit)| size > limit)?;
        Some(Defect::TooLarge { what, limit })
    }
}
