//! Functions as Cranelift hands them to regalloc2.
//!
//! A [`Recording`] is laid out as Cranelift's `VCode` is (flat arrays with tables of offsets, and
//! clobbers in a hash map), so that an allocator pays the same to read either.

pub mod file;
pub mod peers;

use regalloc2::{Block, Function, Inst, InstRange, MachineEnv, Operand, PRegSet, RegClass, VReg};
use rustc_hash::FxBuildHasher;
use std::collections::HashMap;

/// Many short lists in one array.
#[derive(Debug, PartialEq)]
struct Lists<T> {
    items: Vec<T>,
    /// List `n` is `items[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<u32>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bounds: vec![0] }
    }
}

impl<T: Copy> Lists<T> {
    #[inline]
    fn get(&self, index: usize) -> &[T] {
        &self.items[self.bounds[index] as usize..self.bounds[index + 1] as usize]
    }

    fn push(&mut self, list: &[T]) {
        self.items.extend_from_slice(list);
        self.bounds.push(self.items.len() as u32);
    }

    fn clear(&mut self) {
        self.items.clear();
        self.bounds.truncate(1);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flow {
    Next,
    Branch,
    Return,
}

/// One function. Debug labels are not kept.
#[derive(Debug, Default, PartialEq)]
pub struct Recording {
    entry: u32,
    values: u32,
    /// Zero for a class without registers, whose size Cranelift panics rather than tell.
    slot_sizes: [u32; 3],
    /// The first instruction of each block, and the one after its last.
    blocks: Vec<(u32, u32)>,
    successors: Lists<Block>,
    predecessors: Lists<Block>,
    parameters: Lists<VReg>,
    /// One list for each item of `successors`.
    arguments: Lists<VReg>,
    flows: Vec<Flow>,
    operands: Lists<Operand>,
    clobbers: HashMap<u32, PRegSet, FxBuildHasher>,
}

impl Recording {
    /// Becomes a copy of `function`, reusing its own buffers.
    pub fn copy_from(&mut self, function: &dyn Function, machine: &MachineEnv) {
        let registers = PRegSet::from(machine);
        self.entry = function.entry_block().raw_u32();
        self.values = function.num_vregs() as u32;
        self.slot_sizes = [RegClass::Int, RegClass::Float, RegClass::Vector].map(|class| {
            if registers.is_empty(class) { 0 } else { function.spillslot_size(class) as u32 }
        });
        self.copy_blocks(function);
        self.copy_instructions(function);
    }

    fn copy_blocks(&mut self, function: &dyn Function) {
        self.blocks.clear();
        self.successors.clear();
        self.predecessors.clear();
        self.parameters.clear();
        self.arguments.clear();
        for block in (0..function.num_blocks()).map(Block::new) {
            let (range, successors) = (function.block_insns(block), function.block_succs(block));
            self.blocks.push((range.first().raw_u32(), range.last().next().raw_u32()));
            self.successors.push(successors);
            self.predecessors.push(function.block_preds(block));
            self.parameters.push(function.block_params(block));
            for edge in 0..successors.len() {
                self.arguments.push(function.branch_blockparams(block, range.last(), edge));
            }
        }
    }

    fn copy_instructions(&mut self, function: &dyn Function) {
        self.flows.clear();
        self.operands.clear();
        self.clobbers.clear();
        for inst in (0..function.num_insts()).map(Inst::new) {
            self.flows.push(if function.is_branch(inst) {
                Flow::Branch
            } else if function.is_ret(inst) {
                Flow::Return
            } else {
                Flow::Next
            });
            self.operands.push(function.inst_operands(inst));
            let clobbers = function.inst_clobbers(inst);
            if clobbers != PRegSet::empty() {
                self.clobbers.insert(inst.raw_u32(), clobbers);
            }
        }
    }
}

impl Function for Recording {
    #[inline]
    fn num_insts(&self) -> usize {
        self.flows.len()
    }

    #[inline]
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    fn entry_block(&self) -> Block {
        Block(self.entry)
    }

    #[inline]
    fn block_insns(&self, block: Block) -> InstRange {
        let (start, end) = self.blocks[block.index()];
        InstRange::new(Inst(start), Inst(end))
    }

    #[inline]
    fn block_succs(&self, block: Block) -> &[Block] {
        self.successors.get(block.index())
    }

    #[inline]
    fn block_preds(&self, block: Block) -> &[Block] {
        self.predecessors.get(block.index())
    }

    #[inline]
    fn block_params(&self, block: Block) -> &[VReg] {
        self.parameters.get(block.index())
    }

    #[inline]
    fn is_ret(&self, inst: Inst) -> bool {
        self.flows[inst.index()] == Flow::Return
    }

    #[inline]
    fn is_branch(&self, inst: Inst) -> bool {
        self.flows[inst.index()] == Flow::Branch
    }

    #[inline]
    fn branch_blockparams(&self, block: Block, _: Inst, edge: usize) -> &[VReg] {
        self.arguments.get(self.successors.bounds[block.index()] as usize + edge)
    }

    #[inline]
    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        self.operands.get(inst.index())
    }

    #[inline]
    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers.get(&inst.raw_u32()).copied().unwrap_or_default()
    }

    #[inline]
    fn num_vregs(&self) -> usize {
        self.values as usize
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        let size = self.slot_sizes[class as usize];
        assert!(size > 0, "the machine has no {class:?} registers");
        size as usize
    }

    // As every function of Cranelift's says.
    fn allow_multiple_vreg_defs(&self) -> bool {
        true
    }
}
