//! Low-level editing, for parsers, inliners and reducers. Nothing here checks anything.

use super::function::{BlockData, InstData, ValueData};
use super::{
    BlockList, Condition, Definition, Environment, Exit, Function, Guard, Op, SourcePosition,
};
use crate::entity::{Block, FuncId, GuardRef, Inst, TypeRef, Value};
use crate::types::{Repr, Type};

/// These methods can write any function, well formed or not, in SSA form or not.
/// To write one from scratch, a [`Builder`](crate::Builder) is easier.
impl Function {
    /// A body for `id`, with its parameters and an empty entry block.
    pub fn new(env: &Environment, id: FuncId) -> Self {
        let mut func = Self {
            id,
            params: Vec::new(),
            order: Vec::new(),
            blocks: Default::default(),
            insts: Default::default(),
            values: Default::default(),
            operands: Vec::new(),
            inst_lists: Vec::new(),
            block_lists: Vec::new(),
            named_types: Vec::new(),
            guards: Default::default(),
            virtual_objects: Default::default(),
            annotations: Default::default(),
            known: Default::default(),
        };
        func.reset(env, id);
        func
    }

    /// Makes this what [`new`](Self::new) returns, but keeps its memory.
    pub(crate) fn reset(&mut self, env: &Environment, id: FuncId) {
        self.id = id;
        self.params.clear();
        self.order.clear();
        self.blocks.clear();
        self.insts.clear();
        self.values.clear();
        self.operands.clear();
        self.inst_lists.clear();
        self.block_lists.clear();
        self.named_types.clear();
        self.named_types.extend(Repr::ALL.iter().map(|repr| repr.ty()));
        self.guards.clear();
        self.virtual_objects = Default::default();
        self.annotations = Default::default();
        for (index, &ty) in env.signature_of(id).params().iter().enumerate() {
            let param = self.define_value(ty, Definition::Param(index as u32));
            self.params.push(param);
        }
        self.add_block();
    }

    /// Adds an empty block after the others.
    pub fn add_block(&mut self) -> Block {
        self.forget();
        let block = self.reserve_block();
        self.place(block);
        block
    }

    /// A block that is not part of the function until it is placed.
    #[inline]
    pub(crate) fn reserve_block(&mut self) -> Block {
        Block(self.blocks.push(BlockData::default()))
    }

    #[inline]
    pub(crate) fn place(&mut self, block: Block) {
        if !std::mem::replace(&mut self.blocks[block].placed, true) {
            self.order.push(block);
        }
    }

    /// Removes the blocks, other than the entry, for which `keep` is false.
    pub fn retain_blocks(&mut self, mut keep: impl FnMut(Block) -> bool) {
        self.forget();
        let entry = self.entry();
        self.order.retain(|&block| {
            self.blocks[block].placed = block == entry || keep(block);
            self.blocks[block].placed
        });
    }

    /// Marks a block as seldom run, so that it is laid out of the way.
    pub fn set_cold(&mut self, block: Block, cold: bool) {
        self.blocks[block].cold = cold;
    }

    /// Adds a value for instructions to assign: once in SSA form, or any number of times before.
    #[inline]
    pub fn add_value(&mut self, ty: Type) -> Value {
        self.forget();
        self.define_value(ty, Definition::None)
    }

    /// Adds a literal: see [`Type::constant`].
    #[inline]
    pub fn add_literal(&mut self, repr: Repr, bits: u64) -> Value {
        self.forget();
        self.define_value(Type::constant(repr, bits), Definition::Literal)
    }

    #[inline]
    pub(crate) fn define_value(&mut self, ty: Type, definition: Definition) -> Value {
        Value(self.values.push(ValueData { ty, definition }))
    }

    /// Lets an operation name `ty`.
    #[inline]
    pub fn add_named_type(&mut self, ty: Type) -> TypeRef {
        self.forget();
        match ty.repr() {
            Some(repr) if repr.ty() == ty => TypeRef(repr as u32),
            _ => {
                self.named_types.push(ty);
                TypeRef::new(self.named_types.len() - 1)
            }
        }
    }

    /// Lets an [`Op::Guard`] name this condition and exit.
    pub fn add_guard(&mut self, condition: Condition, exit: Exit) -> GuardRef {
        self.forget();
        GuardRef(self.guards.push(Guard { condition, exit }))
    }

    /// Lets an [`Op::Phi`] or an [`Op::Switch`] name these blocks.
    pub fn add_block_list(&mut self, blocks: impl IntoIterator<Item = Block>) -> BlockList {
        self.forget();
        let start = self.block_lists.len() as u32;
        self.block_lists.extend(blocks);
        BlockList { start, len: self.block_lists.len() as u32 - start }
    }

    /// An operation of `other` as this function must write it. `block` translates its blocks.
    pub fn import_op(&mut self, other: &Self, op: Op, block: impl Fn(Block) -> Block) -> Op {
        let mut list =
            |list| self.add_block_list(other.block_list(list).iter().map(|&it| block(it)));
        match op {
            Op::Phi(labels) => Op::Phi(list(labels)),
            Op::Switch(targets) => Op::Switch(list(targets)),
            Op::Jump(target) => Op::Jump(block(target)),
            Op::Branch(targets) => Op::Branch(targets.map(block)),
            Op::Load(access, ty) => Op::Load(access, self.add_named_type(other.named_type(ty))),
            Op::New(ty) => Op::New(self.add_named_type(other.named_type(ty))),
            Op::Is(ty) => Op::Is(self.add_named_type(other.named_type(ty))),
            Op::Refine(ty) => Op::Refine(self.add_named_type(other.named_type(ty))),
            Op::FromBits(ty) => Op::FromBits(self.add_named_type(other.named_type(ty))),
            Op::Guard(guard) => {
                Op::Guard(self.add_guard(other.guard(guard).condition, other.guard(guard).exit))
            }
            Op::VirtualNew(shape) => {
                let (ty, fields) = other.virtual_object(shape);
                Op::VirtualNew(self.add_virtual_object(ty, fields))
            }
            // No default, so that a new operation that names part of its function cannot be missed.
            Op::Copy | Op::Unary(_) | Op::Binary(_) | Op::Overflowing(_) | Op::Compare(_) => op,
            Op::Convert(..) | Op::Select | Op::Store(_) | Op::Field | Op::StackSlot(_) => op,
            Op::Object(_) | Op::Box | Op::Unbox(_) | Op::VirtualBox | Op::Frame(_) => op,
            Op::Call(_) | Op::CallIndirect(_) | Op::InlineCall(_) | Op::Finish(_) => op,
            Op::FunctionAddress(_) | Op::Poll | Op::Return | Op::Exit(_) => op,
            Op::TryCall(_) | Op::Throw | Op::TailCall(_) | Op::StackMemory { .. } => op,
            Op::MultiplyAdd | Op::AtomicLoad(..) | Op::AtomicStore(_) | Op::AtomicUpdate(..) => op,
            Op::CompareExchange(_) | Op::Fence | Op::LandingCall(..) | Op::Inspect(_) => op,
            Op::SetPinnedRegister => op,
        }
    }

    /// Adds an instruction at the end of `block`.
    pub fn append(&mut self, block: Block, op: Op, operands: &[Value], results: &[Value]) -> Inst {
        let inst = self.add_inst(op, operands, results, SourcePosition::MAX);
        let data = &mut self.blocks[block];
        let opens_block = matches!(op, Op::Phi(_)) && data.body.range().is_empty();
        let list = if opens_block { &mut data.phis } else { &mut data.body };
        list.push(&mut self.inst_lists, inst);
        inst
    }

    /// Adds an instruction before the one at `index` in the block's [`body`](Self::body), whose
    /// source position it takes. It costs time in proportion to what follows in the block.
    ///
    /// # Panics
    /// If `index` is past the end of the body.
    pub fn insert(
        &mut self,
        block: Block,
        index: usize,
        op: Op,
        operands: &[Value],
        results: &[Value],
    ) -> Inst {
        let next = self.body(block)[index..].first().copied();
        let position = next.and_then(|next| self.position(next)).unwrap_or(SourcePosition::MAX);
        let inst = self.add_inst(op, operands, results, position);
        let body = &mut self.blocks[block].body;
        body.push(&mut self.inst_lists, inst);
        self.inst_lists[body.range()][index..].rotate_right(1);
        inst
    }

    /// Records an instruction that is in no block yet.
    pub(crate) fn add_inst(
        &mut self,
        op: Op,
        operands: &[Value],
        results: &[Value],
        position: SourcePosition,
    ) -> Inst {
        self.forget();
        let inst = self.start_inst(op, operands, results.len(), position);
        self.operands.extend_from_slice(results);
        for &result in results {
            self.link(result, inst);
        }
        inst
    }

    /// Makes `inst` the definition of `result`, unless that is a parameter or a literal.
    pub(crate) fn link(&mut self, result: Value, inst: Inst) {
        if let Some(data) = self.values.items.get_mut(result.index())
            && !matches!(data.definition, Definition::Param(_) | Definition::Literal)
        {
            data.definition = Definition::Result(inst);
        }
    }

    /// Records an instruction that is in no block yet. The caller pushes its results next.
    #[inline(always)]
    pub(crate) fn start_inst(
        &mut self,
        op: Op,
        operands: &[Value],
        result_count: usize,
        position: SourcePosition,
    ) -> Inst {
        let start = self.operands.len() as u32;
        self.operands.extend_from_slice(operands);
        let (operand_count, result_count) = (operands.len() as u32, result_count as u32);
        Inst(self.insts.push(InstData { op, start, operand_count, result_count, position }))
    }

    /// Changes what an instruction does and reads. Its results stay.
    pub fn replace(&mut self, inst: Inst, op: Op, operands: &[Value]) {
        self.forget();
        let data = &mut self.insts[inst];
        let results = data.results();
        data.op = op;
        data.start = self.operands.len() as u32;
        data.operand_count = operands.len() as u32;
        self.operands.extend_from_slice(operands);
        self.operands.extend_from_within(results);
    }

    /// The instruction's operands, to change them.
    #[inline]
    pub fn operands_mut(&mut self, inst: Inst) -> &mut [Value] {
        self.forget();
        &mut self.operands[self.insts[inst].operands()]
    }

    /// Removes the block's phis and other instructions for which `keep` is false.
    pub fn retain_insts(&mut self, block: Block, mut keep: impl FnMut(&Self, Inst) -> bool) {
        self.forget();
        let mut data = self.blocks[block];
        for list in [&mut data.phis, &mut data.body] {
            let mut kept = 0;
            for index in list.range() {
                let inst = self.inst_lists[index];
                if keep(self, inst) {
                    self.inst_lists[list.range().start + kept] = inst;
                    kept += 1;
                }
            }
            list.truncate(kept);
        }
        self.blocks[block] = data;
    }

    /// Gives the instruction a source position.
    pub fn set_position(&mut self, inst: Inst, position: SourcePosition) {
        self.insts[inst].position = position;
    }
}
