//! Writes each block of a function again, with room for more instructions and more blocks.

use phinch_hir::{BinaryOp, Block, Function, Inst, Op, Repr, Type, Value};

/// A copy of a function that is being added to.
#[derive(Debug)]
pub(crate) struct Expanded {
    pub(crate) func: Function,
    first_added: usize,
    /// For each added instruction, the original that it serves.
    served: Vec<Inst>,
}

/// The place at which one instruction is being written again.
pub(super) struct Rewriter<'a> {
    pub(super) func: &'a mut Function,
    /// That instruction.
    inst: Inst,
    /// The block that is being filled, and what it has so far.
    block: Block,
    body: Vec<Inst>,
}

impl Expanded {
    pub(super) fn new(func: &Function) -> Self {
        Self { func: func.clone(), first_added: func.inst_count(), served: Vec::new() }
    }

    /// The instruction of the function as it was given that this one is, or serves.
    pub(crate) fn written(&self, inst: Inst) -> Inst {
        inst.index().checked_sub(self.first_added).map_or(inst, |index| self.served[index])
    }

    /// Gives `each` every instruction, phis too. It must [keep](Rewriter::keep) those that stay.
    pub(super) fn rewrite(&mut self, mut each: impl FnMut(&mut Rewriter<'_>, Inst)) {
        let (blocks, mut insts) = (self.func.blocks().to_vec(), Vec::new());
        // By block: the one that now has its terminator.
        let mut ends: Vec<_> = (0..self.func.block_count()).map(Block::new).collect();
        let (func, inst, block) = (&mut self.func, Inst::new(0), blocks[0]);
        let mut at = Rewriter { func, inst, block, body: Vec::new() };
        for &block in &blocks {
            insts.clear();
            insts.extend(at.func.insts(block));
            at.block = block;
            for &inst in &insts {
                at.inst = inst;
                each(&mut at, inst);
                let added = inst.index().checked_sub(self.first_added);
                let served = added.map_or(inst, |index| self.served[index]);
                self.served.resize(at.func.inst_count() - self.first_added, served);
            }
            ends[block.index()] = at.block;
            at.switch_to(block);
        }
        for block in blocks {
            relabel(&mut self.func, block, &ends);
        }
    }
}

fn relabel(func: &mut Function, block: Block, ends: &[Block]) {
    for index in 0..func.phis(block).len() {
        let phi = func.phis(block)[index];
        if func.phi_inputs(phi).any(|(source, _)| ends[source.index()] != source) {
            let labels: Vec<_> = func.phi_inputs(phi).map(|it| ends[it.0.index()]).collect();
            let op = Op::Phi(func.add_block_list(labels));
            func.set_op(phi, op);
        }
    }
}

impl Rewriter<'_> {
    pub(super) fn block(&self) -> Block {
        self.block
    }

    pub(super) fn add_block(&mut self, is_cold: bool) -> Block {
        let block = self.func.add_block();
        self.func.set_cold(block, is_cold || self.func.is_cold(self.block));
        block
    }

    /// Ends the present block, which has its terminator, and starts an empty one.
    pub(super) fn switch_to(&mut self, block: Block) {
        let is_phi = |&inst: &Inst| matches!(self.func.op(inst), Op::Phi(_));
        let (phis, body) = self.body.split_at(self.body.partition_point(is_phi));
        self.func.set_phis(self.block, phis);
        self.func.set_body(self.block, body);
        self.body.clear();
        self.block = block;
    }

    pub(super) fn keep(&mut self, inst: Inst) {
        self.body.push(inst);
    }

    pub(super) fn add(&mut self, op: Op, operands: &[Value], results: &[Value]) {
        self.body.push(self.func.add_inst_like(self.inst, op, operands, results));
    }

    /// Adds an instruction with one new result.
    pub(super) fn compute(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let result = self.func.add_value(ty);
        self.add(op, operands, &[result]);
        result
    }

    /// Applies an operator to an `i64` or a `ptr`, and a constant that does nothing if it is 0.
    pub(super) fn adjust(&mut self, op: BinaryOp, word: Value, constant: u64) -> Value {
        if constant == 0 {
            return word;
        }
        let constant = self.func.add_literal(Repr::I64, constant);
        self.compute(Op::Binary(op), &[word, constant], self.func.repr(word).ty())
    }
}
