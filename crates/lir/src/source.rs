//! The trait for a client with instructions of its own.

use crate::{Block, Builder, Function, InstructionBuilder, Kind, Machine, Malformed, Value};

/// A view of your own code as an allocation problem.
///
/// Blocks and values are numbered densely from 0, and block 0 is the entry. Instructions are
/// numbered in the order that they are described: all of block 0, then all of block 1, and so on.
///
/// ```
/// use phinch_lir::*;
///
/// enum Op { Load(Value), Return(Value) }
/// struct Code { machine: Machine, ops: Vec<Op> }
///
/// impl Source for Code {
///     fn machine(&self) -> &Machine { &self.machine }
///     fn block_count(&self) -> usize { 1 }
///     fn value_count(&self) -> usize { 1 }
///     fn instruction_count(&self, _: Block) -> usize { self.ops.len() }
///     fn describe(&self, _: Block, index: usize, instruction: &mut InstructionBuilder<'_>) {
///         instruction.operand(match self.ops[index] {
///             Op::Load(result) => Operand::write(result, Constraint::Register),
///             Op::Return(input) => Operand::read(input, Constraint::Any),
///         });
///     }
/// }
///
/// let machine: Machine = "machine {\n class int 8: r0 r1\n }".parse()?;
/// let mut builder = Builder::new(&machine, "");
/// let code = Code { machine, ops: vec![Op::Load(Value::new(0)), Op::Return(Value::new(0))] };
/// assert_eq!(builder.load(&code)?.instruction_count(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Source {
    /// The machine that the code is for.
    fn machine(&self) -> &Machine;

    /// The number of blocks.
    fn block_count(&self) -> usize;

    /// The number of values.
    fn value_count(&self) -> usize;

    /// The number of instructions in a block.
    fn instruction_count(&self, block: Block) -> usize;

    /// Gives the operands, clobbers and targets of the instruction at `index` in `block`.
    fn describe(&self, block: Block, index: usize, instruction: &mut InstructionBuilder<'_>);

    /// The function's name, for diagnostics.
    fn name(&self) -> &str {
        "function"
    }

    /// What a value is. By default, plain bits in the first class.
    fn kind(&self, _value: Value) -> Kind {
        Kind::Plain(crate::Class::FIRST)
    }

    /// The bits of a value that is a [constant](Builder::constant).
    fn constant(&self, _value: Value) -> Option<u64> {
        None
    }

    /// The parameters (phis) of a block.
    fn parameters(&self, _block: Block) -> impl Iterator<Item = Value> {
        core::iter::empty()
    }

    /// Adds what is optional: [frequencies](Builder::set_frequency), [cold
    /// blocks](Builder::set_cold) and [debug labels](Builder::debug_label).
    fn annotate(&self, _builder: &mut Builder) {}
}

impl Builder {
    /// Resets the builder and copies `source` into it.
    pub fn load(&mut self, source: &impl Source) -> Result<&Function, Malformed> {
        self.reset(source.machine(), source.name());
        self.add_values(source.value_count());
        self.add_blocks(source.block_count());
        if self.has_failed() {
            return self.finish();
        }
        for value in (0..source.value_count()).map(Value::new) {
            self.declare(value, source.kind(value));
            if let Some(bits) = source.constant(value) {
                self.define_constant(value, bits);
            }
        }
        for block in (0..source.block_count()).map(Block::new) {
            self.start(block);
            source.parameters(block).for_each(|value| self.parameter(value));
            for index in 0..source.instruction_count(block).min(crate::limits::INSTRUCTIONS + 1) {
                source.describe(block, index, &mut self.instruction());
            }
        }
        source.annotate(self);
        self.finish()
    }
}
