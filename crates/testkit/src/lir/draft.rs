//! A function as plain data, which a test can edit freely and even break.

use phinch_lir::{
    Block, Builder, Function, Instruction, Kind, Machine, Malformed, Operand, RegisterSet, Value,
};

/// A function that has not been through the builder.
#[derive(Clone, Debug)]
pub struct Draft {
    /// The function's name.
    pub name: String,
    /// Its machine.
    pub machine: Machine,
    /// By value: its kind, and its bits if it is a constant.
    pub values: Vec<(Kind, Option<u64>)>,
    /// By block.
    pub blocks: Vec<DraftBlock>,
    /// The order in which the blocks are filled.
    pub layout: Vec<Block>,
    /// Where it starts.
    pub entry: Block,
    /// Debug labels: label, value, start, end.
    pub labels: Vec<(u32, Value, Instruction, Instruction)>,
}

/// A block of a [`Draft`].
#[derive(Clone, Debug, Default)]
pub struct DraftBlock {
    /// Its phis.
    pub parameters: Vec<Value>,
    /// Its instructions, the terminator included.
    pub instructions: Vec<DraftInstruction>,
    /// The terminator's targets and their arguments.
    pub targets: Vec<(Block, Vec<Value>)>,
    /// How often it runs.
    pub frequency: Option<f32>,
    /// Whether it is cold.
    pub is_cold: bool,
}

/// An instruction of a [`Draft`].
#[derive(Clone, Debug, Default)]
pub struct DraftInstruction {
    /// Its name.
    pub name: String,
    /// Its operands.
    pub operands: Vec<Operand>,
    /// The registers that it overwrites.
    pub clobbers: RegisterSet,
    /// Whether it is a safepoint.
    pub is_safepoint: bool,
    /// Whether it is said to be a call.
    pub is_call: bool,
    /// Whether it is said to return.
    pub is_return: bool,
}

impl DraftInstruction {
    /// An instruction with operands and nothing else.
    pub fn new(name: &str, operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { name: name.into(), operands: operands.into_iter().collect(), ..Self::default() }
    }

    /// The values that it defines.
    pub fn results(&self) -> impl Iterator<Item = Value> {
        self.operands.iter().filter(|it| it.is_def()).filter_map(|it| it.value())
    }
}

/// `operand` with another value and constraint, and the same role and timing.
pub fn rewritten(operand: Operand, value: Value, constraint: phinch_lir::Constraint) -> Operand {
    let mut new = match operand.is_def() {
        true => Operand::write(value, constraint),
        false => Operand::read(value, constraint),
    };
    if operand.accepts_constant() && !new.accepts_constant() {
        new = new.or_constant();
    }
    if operand.is_late() { new.late() } else { new.early() }
}

/// The builder adds the wholes around a clobbered part. To give it those would clobber their other parts.
fn declared_clobbers(function: &Function, instruction: Instruction) -> RegisterSet {
    let (machine, clobbers) = (function.machine(), *function.clobbers(instruction));
    let spared = (*machine.registers() - clobbers).iter();
    clobbers
        - spared.flat_map(|it| std::iter::successors(Some(it), |&it| machine.whole(it))).collect()
}

impl Draft {
    /// A copy of `function`.
    pub fn of(function: &Function) -> Self {
        let instruction = |id| DraftInstruction {
            name: function.instruction_name(id).into(),
            operands: function.operands(id).to_vec(),
            clobbers: declared_clobbers(function, id),
            is_safepoint: function.is_safepoint(id),
            is_call: function.is_call(id),
            is_return: function.is_return(id),
        };
        let target = |edge| (function.target(edge), function.arguments(edge).to_vec());
        let block = |id| DraftBlock {
            parameters: function.parameters(id).to_vec(),
            instructions: function.instructions(id).map(instruction).collect(),
            targets: function.edges(id).map(target).collect(),
            frequency: function.frequency(id),
            is_cold: function.is_cold(id),
        };
        let values = (0..function.value_count()).map(Value::new);
        let labels = function.debug_labels().iter();
        Self {
            name: function.name().into(),
            machine: function.machine().clone(),
            values: values.map(|it| (function.kind(it), function.constant(it))).collect(),
            blocks: (0..function.block_count()).map(Block::new).map(block).collect(),
            layout: function.blocks().to_vec(),
            entry: function.entry(),
            labels: labels.map(|it| (it.label, it.value, it.start, it.end)).collect(),
        }
    }

    /// Adds a value that nothing defines yet.
    pub fn value(&mut self, kind: Kind) -> Value {
        self.values.push((kind, None));
        Value::new(self.values.len() - 1)
    }

    /// Resets `builder` and fills it. This itself makes no heap allocation.
    pub fn fill(&self, builder: &mut Builder) {
        builder.reset(&self.machine, &self.name);
        for &(kind, bits) in &self.values {
            match bits {
                Some(bits) => builder.constant(kind, bits),
                None => builder.value(kind),
            };
        }
        builder.add_blocks(self.blocks.len());
        for &id in &self.layout {
            let block = &self.blocks[id.index()];
            builder.start(id);
            block.parameters.iter().for_each(|&value| builder.parameter(value));
            if let Some(frequency) = block.frequency {
                builder.set_frequency(id, frequency);
            }
            if block.is_cold {
                builder.set_cold(id);
            }
            for (position, draft) in block.instructions.iter().enumerate() {
                let mut instruction = builder.push(&draft.name, draft.operands.iter().copied());
                instruction.clobbers(draft.clobbers);
                if draft.is_call {
                    instruction.calls();
                }
                if draft.is_return {
                    instruction.returns();
                }
                if draft.is_safepoint {
                    instruction.safepoint();
                }
                if position + 1 == block.instructions.len() {
                    for (target, arguments) in &block.targets {
                        instruction.target(*target, arguments.iter().copied());
                    }
                }
            }
        }
        builder.set_entry(self.entry);
        for &(label, value, start, end) in &self.labels {
            builder.debug_label(label, value, start, end);
        }
    }

    /// The function, if it is well-formed.
    pub fn build(&self) -> Result<Function, Malformed> {
        let mut builder = Builder::new(&self.machine, "");
        self.fill(&mut builder);
        builder.into_function()
    }
}
