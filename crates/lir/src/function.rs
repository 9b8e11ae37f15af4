//! A function, in flat arrays.

use crate::{
    Block, Class, Edge, IndexRange, Instruction, Machine, Operand, RegisterSet, Slot, Value,
};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// What a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Bits in a register of this class, which the collector never sees.
    Plain(Class),
    /// A pointer to a collected object, held in the first class.
    Reference,
    /// A pointer into the object that this reference names. While it lives, that *base* lives.
    Derived(Value),
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Definition {
    /// Nowhere. Nothing uses such a value.
    None,
    /// It is a parameter (a phi) of this block.
    Parameter(Block),
    /// A def of an instruction in this block.
    Result(Block),
    /// It is a [constant](Function::constant), available everywhere.
    Constant,
}

/// A request to say where `value` is, under the client's `label`, from one instruction up to
/// another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DebugLabel {
    /// The client's name for the value: a source variable, usually.
    pub label: u32,
    /// The value.
    pub value: Value,
    /// The first instruction of interest.
    pub start: Instruction,
    /// The instruction after the last one of interest.
    pub end: Instruction,
}

/// A value's definition and kind in one word, since passes read one for nearly every operand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ValueData(pub(crate) u32);

impl ValueData {
    pub(crate) const CLASS: u32 = 0b11;
    pub(crate) const REFERENCE: u32 = 1 << 2;
    pub(crate) const DERIVED: u32 = 1 << 3;
    pub(crate) const KIND: u32 = 0b1111;
    pub(crate) const PARAMETER: u32 = 1 << 4;
    pub(crate) const RESULT: u32 = 2 << 4;
    pub(crate) const CONSTANT: u32 = 3 << 4;
    pub(crate) const DEFINITION: u32 = 3 << 4;
    pub(crate) const USED: u32 = 1 << 6;
    pub(crate) const DECLARED: u32 = 1 << 7;
    pub(crate) const BLOCK_SHIFT: u32 = 8;

    #[inline]
    pub(crate) fn class(self) -> Class {
        Class::from_low_bits(self.0 as u8)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub(crate) instructions: Range<u32>,
    pub(crate) parameters: Range<u32>,
    pub(crate) edges: Range<u32>,
    pub(crate) frequency: Option<f32>,
    pub(crate) cold: bool,
    pub(crate) started: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct InstructionData {
    pub(crate) first_operand: u32,
    /// One more than an index into `clobber_sets`, or 0; and the `FLAGS`.
    pub(crate) effects: u32,
}

impl InstructionData {
    pub(crate) const SAFEPOINT: u32 = 1 << 31;
    pub(crate) const CALLS: u32 = 1 << 30;
    pub(crate) const RETURNS: u32 = 1 << 29;
    pub(crate) const FLAGS: u32 = Self::SAFEPOINT | Self::CALLS | Self::RETURNS;

    /// A return takes nothing from the values around it, so it is as plain as its operands.
    #[inline]
    fn has_effects(self) -> bool {
        self.effects & !Self::RETURNS != 0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct EdgeData {
    pub(crate) target: Block,
    pub(crate) arguments: Range<u32>,
}

/// What only the text form and diagnostics need.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) function: String,
    /// The names of instructions, end to end, and where each named instruction's ends.
    pub(crate) text: String,
    pub(crate) ends: Vec<(Instruction, usize)>,
    /// The numbers that a parsed file gave its values and blocks. Empty where they are the indices.
    pub(crate) values: Vec<u32>,
    pub(crate) blocks: Vec<u32>,
}

/// SSA code for one [`Machine`]: the allocation problem.
///
/// A [`Builder`](crate::Builder) lets only a well-formed function out: every index is in range,
/// every used value has one definition, arguments match parameters, and fixed registers exist and
/// are of their value's class. That definitions dominate their uses is checked by the allocator.
///
/// The accessors panic on an index that is not this function's, as a slice does.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) machine: Machine,
    pub(crate) names: Names,
    pub(crate) entry: Block,
    pub(crate) layout: Vec<Block>,
    pub(crate) blocks: Vec<BlockData>,
    /// Once finished, one more than there are instructions: the last marks the end of `operands`.
    pub(crate) instructions: Vec<InstructionData>,
    pub(crate) operands: Vec<Operand>,
    pub(crate) clobber_sets: Vec<RegisterSet>,
    pub(crate) edges: Vec<EdgeData>,
    pub(crate) arguments: Vec<Value>,
    pub(crate) parameters: Vec<Value>,
    pub(crate) values: Vec<ValueData>,
    /// Both by value, and only as long as their last entry needs.
    pub(crate) bases: Vec<Value>,
    pub(crate) constants: Vec<u64>,
    pub(crate) labels: Vec<DebugLabel>,
    pub(crate) fixed_slots: u32,
    /// By client's slot: whether an operand names it.
    pub(crate) named_slots: Vec<bool>,
    pub(crate) has_safepoints: bool,
    pub(crate) has_references: bool,
    pub(crate) has_groups: bool,
}

impl Function {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.names.function
    }

    /// The machine that it is for.
    #[inline]
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The block where it starts.
    #[inline]
    pub fn entry(&self) -> Block {
        self.entry
    }

    /// Every block, in the order of their instructions.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        &self.layout
    }

    /// The number of blocks.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The number of instructions.
    #[inline]
    pub fn instruction_count(&self) -> usize {
        self.instructions.len() - 1
    }

    /// The number of values, unused ones included.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The number of edges.
    #[inline]
    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// The number of slots that belong to the client: one more than the highest fixed slot.
    #[inline]
    pub fn fixed_slot_count(&self) -> usize {
        self.fixed_slots as usize
    }

    /// Whether an operand is fixed to this slot. An answer may write no other slot of the client's.
    #[inline]
    pub fn names_slot(&self, slot: Slot) -> bool {
        self.named_slots.get(slot.index()) == Some(&true)
    }

    /// The parameters (phis) of a block.
    #[inline]
    pub fn parameters(&self, block: Block) -> &[Value] {
        &self.parameters[widen(&self.blocks[block.index()].parameters)]
    }

    /// The instructions of a block. There is at least one.
    #[inline]
    pub fn instructions(&self, block: Block) -> IndexRange<Instruction> {
        IndexRange::new(self.blocks[block.index()].instructions.clone())
    }

    /// The first instruction of a block.
    #[inline]
    pub fn first_instruction(&self, block: Block) -> Instruction {
        Instruction(self.blocks[block.index()].instructions.start)
    }

    /// The last instruction of a block.
    #[inline]
    pub fn terminator(&self, block: Block) -> Instruction {
        Instruction(self.blocks[block.index()].instructions.end - 1)
    }

    /// The block that holds an instruction, by binary search.
    pub fn block_of(&self, instruction: Instruction) -> Block {
        let after =
            self.layout.partition_point(|&block| self.first_instruction(block) <= instruction);
        self.layout[after.saturating_sub(1)]
    }

    /// The edges that leave a block. They are numbered in the order of their instructions.
    #[inline]
    pub fn edges(&self, block: Block) -> IndexRange<Edge> {
        IndexRange::new(self.blocks[block.index()].edges.clone())
    }

    /// Where an edge goes.
    #[inline]
    pub fn target(&self, edge: Edge) -> Block {
        self.edges[edge.index()].target
    }

    /// What an edge gives its target's parameters.
    #[inline]
    pub fn arguments(&self, edge: Edge) -> &[Value] {
        &self.arguments[widen(&self.edges[edge.index()].arguments)]
    }

    /// How often the client expects a block to run, where it said.
    #[inline]
    pub fn frequency(&self, block: Block) -> Option<f32> {
        self.blocks[block.index()].frequency
    }

    /// Whether the client marked a block as rarely run.
    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }

    /// The operands of an instruction.
    #[inline]
    pub fn operands(&self, instruction: Instruction) -> &[Operand] {
        &self.operands[self.operand_range(instruction)]
    }

    /// The operands of all instructions, end to end.
    #[inline]
    pub fn all_operands(&self) -> &[Operand] {
        &self.operands
    }

    /// Where an instruction's operands are in [`all_operands`](Self::all_operands), and their
    /// locations in [`Allocation::locations`](crate::Allocation::locations).
    #[inline]
    pub fn operand_range(&self, instruction: Instruction) -> Range<usize> {
        let end = self.instructions[instruction.index() + 1].first_operand;
        self.instructions[instruction.index()].first_operand as usize..end as usize
    }

    /// The start of each instruction's [`operand_range`](Self::operand_range), in order.
    #[doc(hidden)]
    #[inline]
    pub fn operand_starts(&self) -> impl ExactSizeIterator<Item = u32> {
        self.instructions[..self.instruction_count()].iter().map(|data| data.first_operand)
    }

    /// The [`operand_range`](Self::operand_range) of each instruction, and whether it
    /// [`has_effects`](Self::has_effects): quicker than asking for each.
    #[doc(hidden)]
    #[inline]
    pub fn outline(
        &self,
        instructions: IndexRange<Instruction>,
    ) -> impl DoubleEndedIterator<Item = (Range<usize>, bool)> + ExactSizeIterator {
        let Range { start, end } = instructions.indices();
        self.instructions[start..end + 1].array_windows().map(|[this, next]| {
            (this.first_operand as usize..next.first_operand as usize, this.has_effects())
        })
    }

    /// Every instruction.
    #[doc(hidden)]
    #[inline]
    pub fn all_instructions(&self) -> IndexRange<Instruction> {
        IndexRange::new(0..self.instruction_count() as u32)
    }

    /// Whether an instruction clobbers a register, or is a call or a safepoint.
    #[doc(hidden)]
    #[inline]
    pub fn has_effects(&self, instruction: Instruction) -> bool {
        self.instructions[instruction.index()].has_effects()
    }

    /// The registers that an instruction overwrites besides its defs: those that the client gave,
    /// and those that [overlap](Machine::overlaps) them.
    #[inline]
    pub fn clobbers(&self, instruction: Instruction) -> &RegisterSet {
        let set = self.instructions[instruction.index()].effects & !InstructionData::FLAGS;
        self.clobber_sets.get((set as usize).wrapping_sub(1)).unwrap_or(&RegisterSet::EMPTY)
    }

    /// Whether the collector can run during an instruction.
    #[inline]
    pub fn is_safepoint(&self, instruction: Instruction) -> bool {
        self.instructions[instruction.index()].effects & InstructionData::SAFEPOINT != 0
    }

    /// Whether the client said that an instruction [is a call](crate::InstructionBuilder::calls).
    #[inline]
    pub fn is_call(&self, instruction: Instruction) -> bool {
        self.instructions[instruction.index()].effects & InstructionData::CALLS != 0
    }

    /// Whether the client said that an instruction [returns](crate::InstructionBuilder::returns).
    #[inline]
    pub fn is_return(&self, instruction: Instruction) -> bool {
        self.instructions[instruction.index()].effects & InstructionData::RETURNS != 0
    }

    /// Whether any instruction is a safepoint.
    #[doc(hidden)]
    #[inline]
    pub fn has_safepoints(&self) -> bool {
        self.has_safepoints
    }

    /// Whether any value is a reference or a derived pointer.
    #[doc(hidden)]
    #[inline]
    pub fn has_references(&self) -> bool {
        self.has_references
    }

    /// Whether any value is a constant.
    #[doc(hidden)]
    #[inline]
    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// Whether any value is a derived pointer.
    #[doc(hidden)]
    #[inline]
    pub fn has_derived_pointers(&self) -> bool {
        !self.bases.is_empty()
    }

    /// What a value is.
    #[inline]
    pub fn kind(&self, value: Value) -> Kind {
        let data = self.values[value.index()];
        match data.0 & (ValueData::REFERENCE | ValueData::DERIVED) {
            0 => Kind::Plain(data.class()),
            ValueData::REFERENCE => Kind::Reference,
            _ => Kind::Derived(self.bases[value.index()]),
        }
    }

    /// The class of registers that hold a value.
    #[inline]
    pub fn class(&self, value: Value) -> Class {
        self.values[value.index()].class()
    }

    /// Whether the collector may change a value: a reference or derived pointer, but no constant.
    #[inline]
    pub fn is_collected(&self, value: Value) -> bool {
        let bits = self.values[value.index()].0;
        bits & (ValueData::REFERENCE | ValueData::DERIVED) != 0
            && bits & ValueData::DEFINITION != ValueData::CONSTANT
    }

    /// Where a value comes from.
    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        let bits = self.values[value.index()].0;
        let block = Block(bits >> ValueData::BLOCK_SHIFT);
        match bits & ValueData::DEFINITION {
            ValueData::RESULT => Definition::Result(block),
            ValueData::PARAMETER => Definition::Parameter(block),
            ValueData::CONSTANT => Definition::Constant,
            _ => Definition::None,
        }
    }

    /// The block that defines a value, unless it is a constant or has no definition.
    #[inline]
    pub fn defining_block(&self, value: Value) -> Option<Block> {
        let bits = self.values[value.index()].0;
        let is_in_block =
            matches!(bits & ValueData::DEFINITION, ValueData::RESULT | ValueData::PARAMETER);
        is_in_block.then_some(Block(bits >> ValueData::BLOCK_SHIFT))
    }

    /// The client's bits for a constant value.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        (self.definition(value) == Definition::Constant).then(|| self.constants[value.index()])
    }

    /// The values whose locations the client wants to know.
    #[inline]
    pub fn debug_labels(&self) -> &[DebugLabel] {
        &self.labels
    }

    /// The name of an instruction; `op` where the client gave none.
    pub fn instruction_name(&self, instruction: Instruction) -> &str {
        let ends = &self.names.ends;
        let Ok(found) = ends.binary_search_by_key(&instruction, |&(named, _)| named) else {
            return "op";
        };
        let start = found.checked_sub(1).map_or(0, |before| ends[before].1);
        &self.names.text[start..ends[found].1]
    }
}

#[inline]
pub(crate) fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
