//! Builds a [`Function`], and refuses one that is malformed.
//!
//! Whatever can be checked when it is added is checked then, while it is in cache. What may refer
//! forwards (uses, edges, bases) is checked by `finish`, in `check`.

pub(crate) mod bulk;
mod check;
mod instruction;

pub use instruction::InstructionBuilder;

use crate::function::{BlockData, Names, ValueData};
use crate::{
    Block, DebugLabel, Defect, Function, Instruction, Kind, Machine, Malformed, Operand, Value,
    limits,
};
use alloc::borrow::ToOwned;
use alloc::vec::Vec;

/// Builds a [`Function`]. The first mistake is kept and returned by [`finish`](Self::finish).
///
/// Blocks may be filled in any order, each in one go; the first one started is the entry. After
/// [`reset`](Self::reset) the builder reuses its buffers, so a warm one makes no heap allocation.
#[derive(Clone, Debug)]
pub struct Builder {
    function: Function,
    /// The block being filled, and whether it has its targets already.
    current: Option<Block>,
    terminated: bool,
    /// Operands whose rules involve another operand or their value's kind, for `check`.
    to_check: Vec<(Instruction, u32)>,
    /// For `check`: each parameter's position in its block, by value.
    positions: Vec<u32>,
    defect: Option<Finding>,
    finished: bool,
}

#[derive(Clone, Debug)]
struct Finding {
    defect: Defect,
    block: Option<Block>,
    instruction: Option<Instruction>,
}

impl Builder {
    /// Starts an empty function for `machine`.
    pub fn new(machine: &Machine, name: &str) -> Self {
        let function = Function {
            machine: machine.clone(),
            names: Names { function: name.into(), ..Names::default() },
            entry: Block(0),
            layout: Vec::new(),
            blocks: Vec::new(),
            instructions: Vec::new(),
            operands: Vec::new(),
            clobber_sets: Vec::new(),
            edges: Vec::new(),
            arguments: Vec::new(),
            parameters: Vec::new(),
            values: Vec::new(),
            bases: Vec::new(),
            constants: Vec::new(),
            labels: Vec::new(),
            fixed_slots: 0,
            named_slots: Vec::new(),
            has_safepoints: false,
            has_references: false,
            has_groups: false,
        };
        Self {
            function,
            current: None,
            terminated: false,
            to_check: Vec::new(),
            positions: Vec::new(),
            defect: None,
            finished: false,
        }
    }

    /// Forgets the function so far and starts an empty one, keeping the memory.
    pub fn reset(&mut self, machine: &Machine, name: &str) {
        let function = &mut self.function;
        function.machine.clone_from(machine);
        name.clone_into(&mut function.names.function);
        function.names.text.clear();
        function.names.ends.clear();
        function.names.values.clear();
        function.names.blocks.clear();
        function.layout.clear();
        function.blocks.clear();
        function.instructions.clear();
        function.operands.clear();
        function.clobber_sets.clear();
        function.edges.clear();
        function.arguments.clear();
        function.parameters.clear();
        function.values.clear();
        function.bases.clear();
        function.constants.clear();
        function.labels.clear();
        function.fixed_slots = 0;
        function.named_slots.clear();
        (function.has_safepoints, function.has_references, function.has_groups) =
            (false, false, false);
        self.to_check.clear();
        (self.current, self.terminated, self.defect, self.finished) = (None, false, None, false);
    }

    /// Adds a value.
    #[inline]
    pub fn value(&mut self, kind: Kind) -> Value {
        let value = Value::new(self.function.values.len());
        self.add_values(1);
        self.declare(value, kind);
        value
    }

    /// Adds `count` values at once, for a client with a numbering of its own. Each one that the
    /// function mentions needs a [`declare`](Self::declare).
    #[inline]
    pub fn add_values(&mut self, count: usize) {
        self.finished_is_final();
        match self.function.values.len().saturating_add(count) {
            total @ ..=limits::VALUES => self.function.values.resize(total, ValueData(0)),
            _ => self.fail(Defect::TooLarge { what: "values", limit: limits::VALUES }),
        }
    }

    /// Says what a value from [`add_values`](Self::add_values) is. Saying the same again is fine.
    #[inline]
    pub fn declare(&mut self, value: Value, kind: Kind) {
        if let (Kind::Plain(class), Some(data)) =
            (kind, self.function.values.get_mut(value.index()))
        {
            // No branch on whether this is the first time: nothing could predict it.
            let wanted = ValueData::DECLARED | class.index() as u32;
            let known = data.0 & (ValueData::DECLARED | ValueData::KIND);
            if (known == 0) | (known == wanted) {
                data.0 |= wanted;
                return;
            }
        }
        self.declare_collected(value, kind);
    }

    /// Adds a constant: a value that no instruction defines and that needs no slot. A move from it
    /// makes it again wherever it is wanted. `bits` is yours: the number itself, or an index into
    /// a table. A constant reference (null, an immortal object) never moves and is in no map.
    pub fn constant(&mut self, kind: Kind, bits: u64) -> Value {
        let value = self.value(kind);
        self.define_constant(value, bits);
        value
    }

    /// Makes a declared value a [constant](Self::constant).
    pub fn define_constant(&mut self, value: Value, bits: u64) {
        self.finished_is_final();
        if self.define(value, ValueData::CONSTANT) {
            set_growing(&mut self.function.constants, value, bits);
        }
    }

    /// Adds an empty block, to be filled after [`start`](Self::start).
    #[inline]
    pub fn block(&mut self) -> Block {
        let block = Block::new(self.function.blocks.len());
        self.add_blocks(1);
        block
    }

    /// Adds `count` blocks at once, for a client with a numbering of its own.
    #[inline]
    pub fn add_blocks(&mut self, count: usize) {
        self.finished_is_final();
        match self.function.blocks.len().saturating_add(count) {
            total @ ..=limits::BLOCKS => self.function.blocks.resize(total, BlockData::default()),
            _ => self.fail(Defect::TooLarge { what: "blocks", limit: limits::BLOCKS }),
        }
    }

    /// Ends the block being filled and starts on `block`.
    #[inline(always)]
    pub fn start(&mut self, block: Block) {
        self.finished_is_final();
        self.close_block();
        let function = &mut self.function;
        let Some(data) = function.blocks.get_mut(block.index()) else {
            return self.fail(Defect::UnknownBlock(block));
        };
        if core::mem::replace(&mut data.started, true) {
            return self.fail_in(Some(block), Defect::BlockFilledTwice(block));
        }
        let at = |length: usize| length as u32..length as u32;
        data.instructions = at(function.instructions.len());
        data.parameters = at(function.parameters.len());
        data.edges = at(function.edges.len());
        if function.layout.is_empty() {
            function.entry = block;
        }
        function.layout.push(block);
        (self.current, self.terminated) = (Some(block), false);
    }

    /// Makes a started block the entry, in place of the first one started.
    pub fn set_entry(&mut self, block: Block) {
        self.finished_is_final();
        match self.function.blocks.get(block.index()) {
            Some(data) if data.started => self.function.entry = block,
            _ => self.fail(Defect::UnknownBlock(block)),
        }
    }

    /// Adds a parameter (a phi) to the block being filled.
    #[inline]
    pub fn parameter(&mut self, value: Value) {
        let Some(block) = self.current else {
            self.finished_is_final();
            return self.fail(Defect::OutsideBlock);
        };
        if self.define(value, ValueData::PARAMETER | block.0 << ValueData::BLOCK_SHIFT) {
            self.function.parameters.push(value);
        }
    }

    /// Says how often a block runs, relative to the others. Blocks without one get an estimate.
    pub fn set_frequency(&mut self, block: Block, frequency: f32) {
        self.finished_is_final();
        match self.function.blocks.get_mut(block.index()) {
            Some(data) if frequency.is_finite() && frequency >= 0.0 => {
                data.frequency = Some(frequency)
            }
            Some(_) => self.fail(Defect::BadFrequency(block)),
            None => self.fail(Defect::UnknownBlock(block)),
        }
    }

    /// Marks a block as rarely run, so that spills and reloads gather there.
    pub fn set_cold(&mut self, block: Block) {
        self.finished_is_final();
        match self.function.blocks.get_mut(block.index()) {
            Some(data) => data.cold = true,
            None => self.fail(Defect::UnknownBlock(block)),
        }
    }

    /// Adds an instruction with no name or operands yet to the block being filled.
    #[inline]
    pub fn instruction(&mut self) -> InstructionBuilder<'_> {
        InstructionBuilder::new(self)
    }

    /// Adds an instruction with this name and these operands to the block being filled.
    #[inline]
    pub fn push(
        &mut self,
        name: &str,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstructionBuilder<'_> {
        let mut instruction = self.instruction();
        instruction.name(name).operands(operands);
        instruction
    }

    /// Asks where `value` is from instruction `start` up to `end`. The answers are the
    /// allocation's [`debug_locations`](crate::Allocation::debug_locations) with this `label`.
    pub fn debug_label(&mut self, label: u32, value: Value, start: Instruction, end: Instruction) {
        self.finished_is_final();
        if value.index() >= self.function.values.len() {
            return self.fail(Defect::UndefinedValue(value));
        }
        self.function.labels.push(DebugLabel { label, value, start, end });
    }

    /// The function, or the first mistake made in building it. Adding to a finished function is a
    /// mistake too: [`reset`](Self::reset) first.
    pub fn finish(&mut self) -> Result<&Function, Malformed> {
        if !self.finished {
            self.close_block();
            self.function.close_instructions();
            self.finished = true;
            if self.defect.is_none() {
                self.defect =
                    check::function(&mut self.function, &self.to_check, &mut self.positions).err();
            }
        }
        match &self.defect {
            None => Ok(&self.function),
            Some(found) => Err(Malformed::new(
                &self.function,
                found.block,
                found.instruction,
                found.defect.clone(),
            )),
        }
    }

    /// As [`finish`](Self::finish), but gives the function away.
    pub fn into_function(mut self) -> Result<Function, Malformed> {
        self.finish()?;
        Ok(self.function)
    }

    /// Whether a mistake has been seen so far. Some show only at [`finish`](Self::finish).
    pub(crate) fn has_failed(&self) -> bool {
        self.defect.is_some()
    }

    pub(crate) fn names(&mut self) -> &mut Names {
        &mut self.function.names
    }

    #[inline(never)]
    fn declare_collected(&mut self, value: Value, kind: Kind) {
        self.finished_is_final();
        let Some(&data) = self.function.values.get(value.index()) else {
            return self.fail(Defect::UndefinedValue(value));
        };
        if data.0 & ValueData::DECLARED != 0 {
            if self.function.kind(value) != kind {
                self.fail(Defect::TwoKinds(value));
            }
            return;
        }
        let mut flag = ValueData::REFERENCE;
        if let Kind::Derived(base) = kind {
            flag = ValueData::DERIVED;
            set_growing(&mut self.function.bases, value, base);
        }
        self.function.values[value.index()].0 |= ValueData::DECLARED | flag;
        self.function.has_references = true;
    }

    #[inline]
    fn define(&mut self, value: Value, definition: u32) -> bool {
        match self.function.values.get_mut(value.index()) {
            Some(data) if data.0 & ValueData::DEFINITION == 0 => {
                data.0 |= definition;
                return true;
            }
            Some(_) => self.fail(Defect::DefinedTwice(value)),
            None => self.fail(Defect::UndefinedValue(value)),
        }
        false
    }

    #[inline]
    fn close_block(&mut self) {
        if let Some(block) = self.current.take() {
            let function = &mut self.function;
            let data = &mut function.blocks[block.index()];
            data.instructions.end = function.instructions.len() as u32;
            data.parameters.end = function.parameters.len() as u32;
            data.edges.end = function.edges.len() as u32;
        }
    }

    #[inline]
    fn finished_is_final(&mut self) {
        if self.finished {
            self.fail(Defect::AlreadyFinished);
        }
    }

    #[cold]
    fn fail(&mut self, defect: Defect) {
        self.fail_in(self.current, defect);
    }

    #[cold]
    fn fail_in(&mut self, block: Option<Block>, defect: Defect) {
        self.defect.get_or_insert(Finding { defect, block, instruction: None });
    }
}

fn set_growing<T: Clone + Default>(table: &mut Vec<T>, value: Value, entry: T) {
    if table.len() <= value.index() {
        table.resize(value.index() + 1, T::default());
    }
    table[value.index()] = entry;
}
