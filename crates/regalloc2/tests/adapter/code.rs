//! A regalloc2 function that tests write by hand. The drop-in's tests use it too.

use regalloc2::{
    Block, Function, Inst, InstRange, MachineEnv, Operand, PReg, PRegSet, RegClass, VReg,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub(crate) instructions: std::ops::Range<usize>,
    pub(crate) parameters: Vec<VReg>,
    pub(crate) successors: Vec<Block>,
    pub(crate) arguments: Vec<Vec<VReg>>,
    pub(crate) predecessors: Vec<Block>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InstructionData {
    pub(crate) operands: Vec<Operand>,
    pub(crate) clobbers: PRegSet,
    pub(crate) is_branch: bool,
    pub(crate) is_return: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    pub(crate) blocks: Vec<BlockData>,
    pub(crate) instructions: Vec<InstructionData>,
    pub(crate) cold_blocks: Vec<Block>,
    pub(crate) entry: u32,
    pub(crate) vregs: usize,
    pub(crate) labels: Vec<(VReg, Inst, Inst, u32)>,
    /// Asking for a size that is `None` panics, as Cranelift does.
    pub(crate) slot_sizes: [Option<usize>; 3],
    pub(crate) names_last_slot: bool,
    pub(crate) allows_multiple_defs: bool,
    current: usize,
}

impl Code {
    /// Starts in block 0, with room for 64 virtual registers.
    pub(crate) fn new() -> Self {
        let mut code = Self { vregs: 64, slot_sizes: [Some(1), Some(2), None], ..Self::default() };
        code.block(0, &[]);
        code
    }

    pub(crate) fn block(&mut self, number: usize, parameters: &[VReg]) -> &mut Self {
        let start = self.instructions.len();
        self.current = number;
        let block = self.data(number);
        (block.instructions, block.parameters) = (start..start, parameters.to_vec());
        self
    }

    pub(crate) fn op(&mut self, operands: &[Operand]) -> &mut Self {
        self.instructions.push(InstructionData { operands: operands.into(), ..Default::default() });
        self.blocks[self.current].instructions.end = self.instructions.len();
        self
    }

    pub(crate) fn clobbering(&mut self, pregs: impl IntoIterator<Item = PReg>) -> &mut Self {
        self.instructions.last_mut().unwrap().clobbers = pregs.into_iter().collect();
        self
    }

    pub(crate) fn ret(&mut self, operands: &[Operand]) -> &mut Self {
        self.op(operands).instructions.last_mut().unwrap().is_return = true;
        self
    }

    pub(crate) fn branch(&mut self, operands: &[Operand], to: &[(usize, &[VReg])]) -> &mut Self {
        self.op(operands).instructions.last_mut().unwrap().is_branch = true;
        let source = self.current;
        for &(target, arguments) in to {
            self.blocks[source].successors.push(Block::new(target));
            self.blocks[source].arguments.push(arguments.to_vec());
            self.data(target).predecessors.push(Block::new(source));
        }
        self
    }

    fn data(&mut self, block: usize) -> &mut BlockData {
        self.blocks.resize(self.blocks.len().max(block + 1), BlockData::default());
        &mut self.blocks[block]
    }
}

impl Function for Code {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }
    fn entry_block(&self) -> Block {
        Block(self.entry)
    }
    fn block_insns(&self, block: Block) -> InstRange {
        let range = &self.blocks[block.index()].instructions;
        InstRange::new(Inst::new(range.start), Inst::new(range.end))
    }
    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }
    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }
    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }
    fn is_ret(&self, inst: Inst) -> bool {
        self.instructions[inst.index()].is_return
    }
    fn is_branch(&self, inst: Inst) -> bool {
        self.instructions[inst.index()].is_branch
    }
    fn branch_blockparams(&self, block: Block, _: Inst, successor: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments[successor]
    }
    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.instructions[inst.index()].operands
    }
    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.instructions[inst.index()].clobbers
    }
    fn num_vregs(&self) -> usize {
        self.vregs
    }
    fn debug_value_labels(&self) -> &[(VReg, Inst, Inst, u32)] {
        &self.labels
    }
    fn spillslot_size(&self, class: RegClass) -> usize {
        self.slot_sizes[class as usize].expect("the class is not in use")
    }
    fn multi_spillslot_named_by_last_slot(&self) -> bool {
        self.names_last_slot
    }
    fn allow_multiple_vreg_defs(&self) -> bool {
        self.allows_multiple_defs
    }
    fn is_block_cold(&self, block: Block) -> bool {
        self.cold_blocks.contains(&block)
    }
}

/// `count` integer registers and as many float ones.
pub(crate) fn machine(count: usize) -> MachineEnv {
    let first = |class| (0..count).map(|number| PReg::new(number, class)).collect();
    MachineEnv {
        preferred_regs_by_class: [first(RegClass::Int), first(RegClass::Float), PRegSet::empty()],
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

pub(crate) fn r(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

pub(crate) fn v(number: usize) -> VReg {
    VReg::new(number, RegClass::Int)
}
