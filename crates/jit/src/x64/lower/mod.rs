//! Instruction selection.
//!
//! Needs: a checked function with no use of a bottom-typed value, and its survey.
//! Gives: a LIR function whose blocks are numbered by their position in the control flow's order,
//! and what each of its instructions does.
//!
//! It walks backwards, so it meets every use before the definition. A use either folds the
//! definition into itself or asks for its value, and a pure instruction that nothing asked for is
//! skipped. That is all the dead-code removal there is.

mod calls;
mod conditions;
mod control;
mod division;
mod floats;
mod integers;
mod memory;
mod objects;
mod values;

use super::Input;
use super::abi::{self, Processor};
use super::instruction::{Op, Selection};
use crate::Error;
use crate::survey::Survey;
use phinch_hir::{self as hir, Block, Function, Inst};
use phinch_lir::{self as lir, Operand, RegisterSet};
use std::ops::Range;
use values::Binding;

/// What an instruction overwrites besides its results.
#[derive(Clone, Copy, Debug)]
enum Clobbers {
    Nothing,
    Register(u8),
    CallerSaved,
}

/// An instruction that waits for those before it to be selected. Its `Op` is in the selection,
/// at the same index.
#[derive(Clone, Debug)]
struct Pending {
    operands: Range<u32>,
    clobbers: Clobbers,
    is_safepoint: bool,
}

#[derive(Clone, Debug, Default)]
struct PendingBlock {
    instructions: Range<usize>,
    edges: Range<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    /// By HIR value.
    bindings: Vec<Binding>,
    /// By HIR instruction: whether it must run, or something has asked for a result of it.
    is_needed: Vec<bool>,
    /// Both last first.
    pending: Vec<Pending>,
    blocks: Vec<PendingBlock>,
    operands: Vec<Operand>,
    /// Each edge's target and arguments.
    edges: Vec<(Block, Range<usize>)>,
    arguments: Vec<lir::Value>,
    /// By HIR block: the last edge that was made to it.
    edge_to: Vec<usize>,
    /// The functions that this one names.
    callees: Vec<hir::FuncId>,
    /// The parameters or results that are being received.
    arrivals: Vec<calls::Arrival>,
}

struct Lowering<'a> {
    input: Input<'a>,
    func: &'a Function,
    survey: &'a Survey,
    processor: &'a Processor,
    buffers: &'a mut Buffers,
    builder: &'a mut lir::Builder,
    selection: &'a mut Selection,
    /// The HIR instruction being lowered, its epoch, and the epoch at which its block starts.
    inst: Option<Inst>,
    epoch: u32,
    block_epoch: u32,
    /// That block, and what follows the instruction in it.
    block: Block,
    rest: &'a [Inst],
    /// Where the operands of the next machine instruction start.
    first_operand: u32,
    error: Option<Error>,
}

pub(super) fn run(
    input: Input<'_>,
    processor: &Processor,
    buffers: &mut Buffers,
    builder: &mut lir::Builder,
    selection: &mut Selection,
) -> Result<(), Error> {
    builder.reset(&processor.machine, input.name());
    buffers.reset(input.func, input.survey);
    selection.reset();
    let mut lowering = Lowering {
        input,
        func: input.func,
        survey: input.survey,
        processor,
        buffers,
        builder,
        selection,
        inst: None,
        epoch: 0,
        block_epoch: 0,
        block: input.func.entry(),
        rest: &[],
        first_operand: 0,
        error: None,
    };
    input.flow.order().iter().rev().for_each(|&block| lowering.block(block));
    lowering.build();
    lowering.selection.instructions.reverse();
    lowering.list_assumptions();
    lowering.error.map_or(Ok(()), Err)
}

impl Buffers {
    /// By HIR value.
    pub(super) fn lowered_values(&self, survey: &Survey) -> Vec<Option<lir::Value>> {
        let lowered = |index| match self.bindings[survey.root(hir::Value::new(index)).index()] {
            Binding::Wanted(value) | Binding::Free(value) => Some(value),
            _ => None,
        };
        (0..self.bindings.len()).map(lowered).collect()
    }

    fn reset(&mut self, func: &Function, survey: &Survey) {
        self.is_needed.clone_from(&survey.must_run);
        self.bindings.clear();
        self.bindings.resize(func.value_count(), Binding::Unused);
        self.edge_to.clear();
        self.edge_to.resize(func.block_count(), usize::MAX);
        self.pending.clear();
        self.blocks.clear();
        self.operands.clear();
        self.edges.clear();
        self.arguments.clear();
        self.callees.clear();
    }
}

impl Selection {
    fn reset(&mut self) {
        self.instructions.clear();
        self.type_tests.clear();
        self.cases.clear();
        self.allocations.clear();
        self.assumed.clear();
        (self.outgoing_words, self.local_bytes, self.has_calls, self.needs) = Default::default();
    }
}

impl Lowering<'_> {
    fn block(&mut self, block: Block) {
        let (first, first_edge) = (self.buffers.pending.len(), self.buffers.edges.len());
        let body = self.func.body(block);
        self.block_epoch = self.survey.epoch(body[0]);
        self.block = block;
        for (index, &inst) in body.iter().enumerate().rev() {
            if self.buffers.is_needed[inst.index()] {
                (self.epoch, self.rest) = (self.survey.epoch(inst), &body[index + 1..]);
                self.in_order(Some(inst), |this| this.instruction(block, inst));
            }
        }
        if block == self.func.entry() {
            self.in_order(None, Self::entry);
        }
        let instructions = first..self.buffers.pending.len();
        let edges = first_edge..self.buffers.edges.len();
        self.buffers.blocks.push(PendingBlock { instructions, edges });
    }

    /// Lets `select` add machine instructions first to last.
    #[inline]
    fn in_order(&mut self, source: Option<Inst>, select: impl FnOnce(&mut Self)) {
        let first = self.buffers.pending.len();
        self.inst = source;
        select(self);
        if self.buffers.pending.len() > first + 1 {
            self.buffers.pending[first..].reverse();
            self.selection.instructions[first..].reverse();
        }
    }

    #[inline]
    fn instruction(&mut self, block: Block, inst: Inst) {
        use hir::Op as Hir;
        let (func, env) = (self.func, self.input.env);
        let (operands, results) = (func.operands(inst), func.results(inst));
        let is_float = || func.repr(operands[0]).is_float();
        match func.op(inst) {
            Hir::Binary(op) if is_float() => self.float_binary(op, operands, results[0]),
            Hir::Binary(op) => self.binary(op, operands[0], operands[1], results[0]),
            Hir::Unary(op) if is_float() => self.float_unary(op, operands[0], results[0]),
            Hir::Unary(op) => self.unary(op, operands[0], results[0]),
            Hir::Overflowing(op) => self.overflowing(op, operands, results),
            Hir::Compare(_) | Hir::Is(_) => self.set(inst),
            Hir::Convert(how, to) => self.convert(how, operands[0], to, results[0]),
            Hir::Select => self.select(operands, results[0]),
            Hir::Load(access, _) => self.load(operands[0], access, results[0]),
            Hir::Store(access) => self.store(operands[0], access, operands[1]),
            Hir::Field => self.field(operands[0], operands[1], results[0]),
            Hir::StackSlot(bytes) => self.stack_slot(bytes, results[0]),
            Hir::New(ty) => self.new_object(func.named_type(ty), operands, results[0]),
            Hir::Object(object) => self.known_object(object, results[0]),
            Hir::Box => self.box_value(operands[0], results[0]),
            Hir::Unbox(repr) => self.unbox(repr, operands[0], results[0]),
            Hir::Guard(guard) => self.guard(func.guard(guard).condition, operands, results),
            Hir::Call(callee) => self.call(Some(callee), env.signature_of(callee), inst),
            Hir::CallIndirect(signature) => self.call(None, env.signature(signature), inst),
            Hir::FunctionAddress(callee) => self.function_address(callee, results[0]),
            Hir::Poll => self.push(Op::Poll).is_safepoint = true,
            Hir::Jump(_) | Hir::Branch(_) | Hir::Switch(_) => self.go_to(block, inst),
            Hir::Return => self.return_values(operands),
            Hir::Exit(_) => {
                self.frame_state();
                self.push(Op::Exit);
            }
            op => self.refuse(format!("{op:?} has no x86-64 code")),
        }
    }

    #[inline]
    fn operand(&mut self, operand: Operand) {
        self.buffers.operands.push(operand);
    }

    /// How many operands the next machine instruction has so far.
    #[inline]
    fn operand_count(&self) -> u16 {
        (self.buffers.operands.len() as u32 - self.first_operand) as u16
    }

    /// Adds a machine instruction, with the operands given since the last one.
    #[inline]
    fn push(&mut self, op: Op) -> &mut Pending {
        let end = self.buffers.operands.len() as u32;
        let operands = std::mem::replace(&mut self.first_operand, end)..end;
        self.selection.instructions.push((op, self.inst));
        let pending = Pending { operands, clobbers: Clobbers::Nothing, is_safepoint: false };
        self.buffers.pending.push_mut(pending)
    }

    #[cold]
    fn refuse(&mut self, reason: String) {
        self.error = Some(Error::refused(self.input.name(), self.inst, reason));
    }

    /// Hands the blocks to the builder, first to last.
    fn build(&mut self) {
        let flow = self.input.flow;
        self.builder.add_blocks(flow.order().len());
        for (position, &block) in flow.order().iter().enumerate() {
            self.builder.start(lir::Block::new(position));
            if self.survey.is_cold(block) {
                self.builder.set_cold(lir::Block::new(position));
            }
            self.parameters(block);
            let buffers = &*self.buffers;
            let pending = &buffers.blocks[buffers.blocks.len() - 1 - position];
            for index in pending.instructions.clone().rev() {
                let it = &buffers.pending[index];
                let mut instruction = self.builder.instruction();
                let operands = it.operands.start as usize..it.operands.end as usize;
                instruction.operands(buffers.operands[operands].iter().copied());
                match it.clobbers {
                    Clobbers::Nothing => &mut instruction,
                    Clobbers::CallerSaved => instruction.clobbers(self.processor.caller_saved),
                    Clobbers::Register(index) => {
                        instruction.clobbers(RegisterSet::from_iter([abi::register(index)]))
                    }
                };
                if it.is_safepoint {
                    instruction.safepoint();
                }
                if self.input.options.name_instructions {
                    instruction.name(&self.selection.instructions[index].0.name());
                }
                if index == pending.instructions.start {
                    for (target, arguments) in &buffers.edges[pending.edges.clone()] {
                        let target = lir::Block::new(flow.position(*target).unwrap_or(usize::MAX));
                        let arguments = &buffers.arguments[arguments.clone()];
                        instruction.target(target, arguments.iter().copied());
                    }
                }
            }
        }
    }

    fn list_assumptions(&mut self) {
        let callees = &mut self.buffers.callees;
        callees.push(self.func.id());
        callees.sort_unstable();
        callees.dedup();
        for &callee in &*callees {
            self.selection.assumed.add(callee, self.input.env.signature_of(callee));
        }
    }
}
