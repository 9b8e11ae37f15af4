//! A function's body, as flat arrays, and the ways to read it.

use std::ops::Range;

use super::names::Annotations;
use super::{BlockList, Environment, Exit, Guard, Known, Op, Signature, VirtualObjects};
use crate::entity::{Block, FuncId, GuardRef, Inst, List, Table, TypeRef, Value};
use crate::types::{Repr, Type};

/// The embedder's own number for a place in its source, such as a line or a bytecode offset.
/// `u32::MAX` means none.
pub type SourcePosition = u32;

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Definition {
    /// The parameter at this position.
    Param(u32),
    /// A constant that no instruction computes and that any block can use.
    /// [`Function::constant`] has its bits.
    Literal,
    /// A result of this instruction; before SSA construction, of the last that assigns it.
    Result(Inst),
    /// Nothing defines the value.
    None,
}

/// What a failed guard hands over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameState<'a> {
    /// Where execution goes on.
    pub exit: Exit,
    /// The values that it goes on with, and last any [parent frame](Function::parent_frame).
    pub values: &'a [Value],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct InstData {
    pub(crate) op: Op,
    /// Where the operands start in `Function::operands`. The results follow them.
    pub(crate) start: u32,
    pub(crate) operand_count: u32,
    pub(crate) result_count: u32,
    pub(crate) position: SourcePosition,
}

const _: () = assert!(size_of::<InstData>() == 28);

impl InstData {
    #[inline]
    pub(crate) fn operands(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.operand_count as usize
    }

    #[inline]
    pub(crate) fn results(&self) -> Range<usize> {
        self.operands().end..self.operands().end + self.result_count as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueData {
    pub(crate) ty: Type,
    pub(crate) definition: Definition,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockData {
    pub(crate) phis: List,
    pub(crate) body: List,
    pub(crate) cold: bool,
    /// Whether the block is in `Function::order`.
    pub(crate) placed: bool,
}

/// A function's body, in SSA form or not.
///
/// A [`Builder`](crate::Builder) makes one in SSA form. Passes keep the index of every value,
/// instruction and block, so some indices belong to things that are no longer in
/// [`blocks`](Self::blocks). A method that is given a handle from another function may panic.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) id: FuncId,
    pub(crate) params: Vec<Value>,
    pub(crate) order: Vec<Block>,
    pub(crate) blocks: Table<Block, BlockData>,
    pub(crate) insts: Table<Inst, InstData>,
    pub(crate) values: Table<Value, ValueData>,
    pub(crate) operands: Vec<Value>,
    pub(crate) inst_lists: Vec<Inst>,
    pub(crate) block_lists: Vec<Block>,
    pub(crate) named_types: Vec<Type>,
    pub(crate) guards: Table<GuardRef, Guard>,
    pub(crate) virtual_objects: VirtualObjects,
    pub(crate) annotations: Annotations,
    pub(crate) known: Known,
}

impl Function {
    /// The declaration that this is the body of.
    #[inline]
    pub fn id(&self) -> FuncId {
        self.id
    }

    /// The parameters.
    #[inline]
    pub fn params(&self) -> &[Value] {
        &self.params
    }

    /// The block where a call starts. In SSA form, nothing jumps to it.
    #[inline]
    pub fn entry(&self) -> Block {
        self.order[0]
    }

    /// The blocks, in the order that they were written in, the entry first.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        &self.order
    }

    /// Whether `block` is one of [`blocks`](Self::blocks).
    #[inline]
    pub fn has_block(&self, block: Block) -> bool {
        self.blocks.get(block).is_some_and(|data| data.placed)
    }

    /// One more than the greatest index of a block.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// One more than the greatest index of an instruction.
    #[inline]
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    /// One more than the greatest index of a value.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The phis that open the block. They read their inputs all at once.
    ///
    /// After SSA construction, the phis of one block list its predecessors in the same order.
    #[inline]
    pub fn phis(&self, block: Block) -> &[Inst] {
        &self.inst_lists[self.blocks[block].phis.range()]
    }

    /// The instructions after the phis, the terminator last.
    #[inline]
    pub fn body(&self, block: Block) -> &[Inst] {
        &self.inst_lists[self.blocks[block].body.range()]
    }

    /// The phis, then the body.
    #[inline]
    pub fn insts(&self, block: Block) -> impl DoubleEndedIterator<Item = Inst> + '_ {
        self.phis(block).iter().chain(self.body(block)).copied()
    }

    /// Whether the block was marked as seldom run.
    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold
    }

    /// The targets of the block's last instruction. A switch may repeat one.
    #[inline(always)]
    pub fn successors(&self, block: Block) -> &[Block] {
        match self.body(block).last().map(|&last| &self.insts[last].op) {
            Some(Op::Jump(target)) => std::slice::from_ref(target),
            Some(Op::Branch(targets)) => targets,
            Some(Op::Switch(targets)) => self.block_list(*targets),
            _ => &[],
        }
    }

    /// What the instruction does.
    #[inline]
    pub fn op(&self, inst: Inst) -> Op {
        self.insts[inst].op
    }

    /// Every value that the instruction reads, its frame state included.
    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Value] {
        &self.operands[self.insts[inst].operands()]
    }

    /// Every value that the instruction assigns.
    #[inline]
    pub fn results(&self, inst: Inst) -> &[Value] {
        &self.operands[self.insts[inst].results()]
    }

    /// A phi's inputs, one for each distinct predecessor; nothing, for another instruction.
    #[inline]
    pub fn phi_inputs(&self, phi: Inst) -> impl ExactSizeIterator<Item = (Block, Value)> + '_ {
        let labels = match self.op(phi) {
            Op::Phi(labels) => self.block_list(labels),
            _ => &[],
        };
        labels.iter().copied().zip(self.operands(phi).iter().copied())
    }

    /// The frame state of a guard, an exit or a frame. It has no values if the exit is a trap.
    #[inline]
    pub fn frame_state(&self, inst: Inst) -> Option<FrameState<'_>> {
        let (exit, tested) = match self.op(inst) {
            Op::Guard(guard) => {
                let guard = self.guard(guard);
                (guard.exit, guard.condition.tested_count())
            }
            Op::Exit(exit) | Op::Frame(exit) => (exit, 0),
            _ => return None,
        };
        Some(FrameState { exit, values: self.operands(inst).get(tested..)? })
    }

    /// The callee's signature, if the instruction is a call.
    #[inline]
    pub fn call_signature<'e>(&self, env: &'e Environment, inst: Inst) -> Option<&'e Signature> {
        Some(self.op(inst).callee()?.signature(env))
    }

    /// The source position that the instruction was given.
    #[inline]
    pub fn position(&self, inst: Inst) -> Option<SourcePosition> {
        Some(self.insts[inst].position).filter(|&position| position != SourcePosition::MAX)
    }

    /// The value's type.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values.get(value).map_or(Type::BOTTOM, |data| data.ty)
    }

    /// How the value is held, in a function that passes the checker.
    /// A bottom-typed value never exists at run time, and counts as an `i64`.
    #[inline]
    pub fn repr(&self, value: Value) -> Repr {
        self.ty(value).repr().unwrap_or(Repr::I64)
    }

    /// The value's bits, if its type proves it constant, as every literal's does.
    /// An `i32` is sign-extended, and null is 0.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        self.ty(value).as_constant()
    }

    /// Where the value comes from.
    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        self.values.get(value).map_or(Definition::None, |data| data.definition)
    }

    /// Whether the value is a literal.
    #[inline]
    pub fn is_literal(&self, value: Value) -> bool {
        self.definition(value) == Definition::Literal
    }

    /// The type that an operation names.
    #[inline]
    pub fn named_type(&self, reference: TypeRef) -> Type {
        self.named_types[reference.index()]
    }

    /// The guard that an [`Op::Guard`] names.
    #[inline]
    pub fn guard(&self, reference: GuardRef) -> Guard {
        self.guards[reference]
    }

    /// The blocks that an [`Op::Phi`] or an [`Op::Switch`] names.
    #[inline]
    pub fn block_list(&self, list: BlockList) -> &[Block] {
        &self.block_lists[list.range()]
    }
}
