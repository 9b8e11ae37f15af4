//! Instruction selection, as far as it is the same on every processor.
//!
//! Needs: a checked function with no use of a bottom-typed value, and its survey.
//! Gives: a LIR function whose blocks are numbered by their position in the control flow's order,
//! and what each of its instructions does.
//!
//! It walks backwards, so it meets every use before the definition. A use either folds the
//! definition into itself or asks for its value, and a pure instruction that nothing asked for is
//! skipped. That is all the dead-code removal there is. Here the `branch` comes first and takes in
//! the `lt`, which asks for `%a` and `%b`; nothing asks for `%less` or `%unused`:
//!
//! ```text
//! %unused = mul %a, %a
//! %less = lt %a, %b
//! branch %less, yes, no      =>      branch use a, use b -> yes, no
//! ```
//!
//! A processor supplies the rest as a [`Select`].

mod addresses;
mod calls;
mod conditions;
mod control;
mod division;
mod foreign;
mod objects;
mod patterns;
mod sites;
mod states;
mod values;

pub(crate) use addresses::{At, Mode};
pub(crate) use conditions::Fold;
pub(crate) use values::Binding;

use crate::error::Error;
use crate::input::Input;
use crate::instruction::{Catch, InRegister, Op, Processor, Selection, Shift, Size, Test};
use crate::survey::Survey;
use phinch_hir::{
    self as hir, Access, BinaryOp, Block, CheckedOp, Comparison, Conversion, Function, Inst, Repr,
    UnaryOp, Value,
};
use phinch_lir::{self as lir, Operand, RegisterSet};
use std::ops::Range;

/// What a processor makes of each operation on primitives. A method adds operands and instructions
/// to the [`Lowering`] first to last; one that gives a test adds only its operands.
pub(crate) trait Select: Processor {
    /// Never a division of integers by a constant, unless that is 0, 1 or -1.
    fn binary(it: &mut Lowering<'_, Self>, op: BinaryOp, left: Value, right: Value, result: Value);
    fn unary(it: &mut Lowering<'_, Self>, op: UnaryOp, value: Value, result: Value);
    fn multiply_add(it: &mut Lowering<'_, Self>, operands: [Value; 3], result: Value);
    /// Never an `address`, a `to_bits`, or a conversion that leaves the bits as they are.
    fn convert(it: &mut Lowering<'_, Self>, how: Conversion, value: Value, result: Value);
    /// Leaves the flags for a `Question::Overflow`, which comes later if `is_asked`.
    fn overflowing(
        it: &mut Lowering<'_, Self>,
        op: CheckedOp,
        operands: [Value; 2],
        wrapped: Value,
        is_asked: bool,
    );
    /// Arithmetic that takes the guard's way out if it overflows.
    fn checked(it: &mut Lowering<'_, Self>, op: CheckedOp, operands: [Value; 2], result: Value);

    /// `may_load` lets the comparison take over a load.
    fn compare(
        it: &mut Lowering<'_, Self>,
        how: Comparison,
        operands: [Value; 2],
        may_load: bool,
    ) -> Test<Self>;
    fn is_true(condition: InRegister) -> Test<Self>;
    /// Ends an instruction that makes 0 or 1 of a test.
    fn set(it: &mut Lowering<'_, Self>, test: Test<Self>, result: lir::Value);
    /// Ends an instruction that gives `yes` if the test holds. `no` is the better one to overwrite.
    fn select(
        it: &mut Lowering<'_, Self>,
        test: Test<Self>,
        repr: Repr,
        sides: [Side; 2],
        result: lir::Value,
    );

    /// Neither may change the flags, unless it is of a `bool`, or `holds_flags` is false.
    fn load(it: &mut Lowering<'_, Self>, at: At, access: Access, result: Value);
    fn store(it: &mut Lowering<'_, Self>, at: At, access: Access, value: Value);
    /// An atomic access or a fence.
    fn atomic(it: &mut Lowering<'_, Self>, op: hir::Op, operands: &[Value], results: &[Value]);
    fn field(it: &mut Lowering<'_, Self>, base: Value, offset: Value, result: Value);

    /// One link of a sequence that the shared code spells out. Its last operand is its result.
    fn step(
        it: &mut Lowering<'_, Self>,
        step: Step,
        size: Size,
        value: lir::Value,
        result: lir::Value,
    );
}

/// One side of a `select`, and its bits if it is a constant.
pub(crate) type Side = (lir::Value, Option<u64>);

/// What is done to a value in a [`Select::step`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Add(lir::Value),
    Subtract(lir::Value),
    Negate,
    And(u64),
    Or(u64),
    /// The lesser of the two, without sign.
    AtMost(u64),
    Multiply(u64),
    MultiplyHigh {
        signed: bool,
        factor: u64,
    },
    Shift(Shift, u8),
    /// `value << shift | tag`, where the tag is small and fits below the shift.
    Tag {
        tag: u8,
        shift: u8,
    },
    Extend {
        from: Size,
        signed: bool,
    },
    FloatToBits,
    BitsToFloat,
}

/// What an instruction does besides writing its results.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    None,
    /// Overwrites the register with this index.
    Clobbers(u8),
    Calls,
    /// Calls, and may come back with no register as it was.
    CallsAndLands,
    Returns,
}

/// An instruction that waits for those before it to be selected. Its `Op` is in the selection,
/// at the same index.
#[derive(Clone, Debug)]
pub(crate) struct Pending {
    operands: Range<u32>,
    pub(crate) effect: Effect,
    is_safepoint: bool,
}

#[derive(Clone, Debug, Default)]
struct PendingBlock {
    instructions: Range<usize>,
    edges: Range<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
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
    /// What a call passes besides its own arguments, each with its register.
    extra_arguments: Vec<(lir::Value, u8)>,
    wide_literals: values::WideLiterals,
    /// By HIR instruction, in foreign code: the place of its stack memory, once an access has needed it.
    local_offsets: Vec<Option<u64>>,
}

pub(crate) struct Lowering<'a, P: Processor> {
    pub(crate) input: Input<'a>,
    pub(crate) func: &'a Function,
    pub(crate) survey: &'a Survey,
    buffers: &'a mut Buffers,
    builder: &'a mut lir::Builder,
    selection: &'a mut Selection<P>,
    /// The HIR instruction being lowered, its epoch, and the epoch at which its block starts.
    pub(crate) inst: Option<Inst>,
    epoch: u32,
    block_epoch: u32,
    /// That block, and the instruction's position in its body.
    block: Block,
    position: usize,
    /// Where the operands of the next machine instruction start.
    first_operand: u32,
    /// Whether a later instruction reads the flags of an earlier one.
    pub(crate) holds_flags: bool,
    /// Where the caller wants the results, if the convention returns them in memory.
    result_pointer: Option<lir::Value>,
    error: Option<Error>,
}

pub(crate) fn run<P: Select>(
    input: Input<'_>,
    buffers: &mut Buffers,
    builder: &mut lir::Builder,
    selection: &mut Selection<P>,
) -> Result<(), Error> {
    builder.reset(&input.setting.machine, input.name());
    buffers.reset(input.func, input.survey);
    selection.clear();
    selection.needs.null = input.options.model.null();
    let mut lowering = Lowering {
        input,
        func: input.func,
        survey: input.survey,
        buffers,
        builder,
        selection,
        inst: None,
        epoch: 0,
        block_epoch: 0,
        block: input.func.entry(),
        position: 0,
        first_operand: 0,
        holds_flags: false,
        result_pointer: None,
        error: None,
    };
    input.flow.order().iter().rev().for_each(|&block| lowering.block(block));
    if input.options.foreign.is_some() {
        lowering.check_foreign();
    }
    lowering.build();
    lowering.selection.instructions.reverse();
    lowering.list_assumptions();
    lowering.error.map_or(Ok(()), Err)
}

impl Buffers {
    /// By HIR value.
    pub(crate) fn lowered_values(&self, survey: &Survey) -> Vec<Option<lir::Value>> {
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
        self.local_offsets.clear();
        self.wide_literals = Default::default();
    }
}

impl<P: Select> Lowering<'_, P> {
    fn block(&mut self, block: Block) {
        let (first, first_edge) = (self.buffers.pending.len(), self.buffers.edges.len());
        let body = self.func.body(block);
        self.block_epoch = self.survey.epoch(body[0]);
        self.block = block;
        for (index, &inst) in body.iter().enumerate().rev() {
            if self.buffers.is_needed[inst.index()] {
                (self.epoch, self.position) = (self.survey.epoch(inst), index);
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
        let func = self.func;
        let (operands, results) = (func.operands(inst), func.results(inst));
        let pair = || [operands[0], operands[1]];
        match func.op(inst) {
            Hir::Binary(op) => self.binary(op, operands[0], operands[1], results[0]),
            Hir::Unary(op) => P::unary(self, op, operands[0], results[0]),
            Hir::Overflowing(op) => self.overflowing(op, pair(), results),
            Hir::Compare(_) | Hir::Is(_) => self.set(inst),
            Hir::FromBits(_) | Hir::Convert(Conversion::Address | Conversion::ToBits, _) => {
                self.selection.needs.trust |= matches!(func.op(inst), Hir::FromBits(_));
                let (from, to) = (self.value(operands[0]), self.result(results[0]));
                self.copy(from, to);
            }
            Hir::Convert(how, _) => P::convert(self, how, operands[0], results[0]),
            Hir::Select => self.select(operands, results[0]),
            Hir::Load(access, _) => P::load(self, At::Address(operands[0]), access, results[0]),
            Hir::Store(access) => P::store(self, At::Address(operands[0]), access, operands[1]),
            Hir::Field => P::field(self, operands[0], operands[1], results[0]),
            Hir::StackSlot(_) | Hir::StackMemory { .. } => self.stack_memory(inst, results[0]),
            Hir::New(ty) => self.new_object(func.named_type(ty), operands, results[0]),
            Hir::Object(object) => self.known_object(object, results[0]),
            Hir::Box => self.box_value(operands[0], results[0]),
            Hir::Unbox(repr) => self.unbox(repr, operands[0], results[0]),
            Hir::Guard(guard) => self.guard(func.guard(guard).condition, operands, results),
            Hir::Finish(inlined) => self.finish(inlined, inst),
            Hir::TailCall(callee) => self.tail_call(callee, operands),
            Hir::TryCall(callee) => self.call(callee, inst, Some(Catch::InRegisters)),
            Hir::LandingCall(callee, landings) => self.landing_call(callee, inst, landings),
            Hir::Inspect(what) => self.inspect(what, results[0]),
            Hir::SetPinnedRegister => self.set_pinned_register(operands[0]),
            Hir::MultiplyAdd => {
                P::multiply_add(self, [operands[0], operands[1], operands[2]], results[0])
            }
            op if op == Hir::Fence || op.atomic_access().is_some() => {
                P::atomic(self, op, operands, results)
            }
            op if let Some(callee) = op.callee() => self.call(callee, inst, None),
            Hir::Throw => self.throw(operands[0]),
            Hir::FunctionAddress(callee) => self.function_address(callee, results[0]),
            Hir::Poll => self.poll(inst),
            Hir::Jump(_) | Hir::Branch(_) | Hir::Switch(_) => self.go_to(block, inst),
            Hir::Return => self.return_values(operands),
            Hir::Exit(_) => {
                let way_out = self.way_out();
                self.push(Op::Exit(way_out));
            }
            op => self.has_no_code(op),
        }
    }

    /// Adds an operand to the next machine instruction, and returns its position there.
    #[inline]
    fn operand(&mut self, operand: Operand) -> u32 {
        self.buffers.operands.push(operand);
        self.buffers.operands.len() as u32 - 1 - self.first_operand
    }

    /// Adds one of the processor's own instructions.
    #[inline]
    pub(crate) fn add(&mut self, op: P::Op) -> &mut Pending {
        self.push(Op::Own(op))
    }

    /// Adds a machine instruction, with the operands given since the last one.
    #[inline]
    fn push(&mut self, op: Op<P>) -> &mut Pending {
        let end = self.buffers.operands.len() as u32;
        let operands = std::mem::replace(&mut self.first_operand, end)..end;
        self.selection.instructions.push((op, self.inst));
        let pending = Pending { operands, effect: Effect::None, is_safepoint: false };
        self.buffers.pending.push_mut(pending)
    }

    #[cold]
    pub(crate) fn refuse(&mut self, reason: String) {
        self.error = Some(self.input.refuse(self.inst, reason));
    }

    #[cold]
    pub(crate) fn has_no_code(&mut self, what: impl std::fmt::Debug) {
        self.refuse(format!("{what:?} has no code for {}", self.input.options.target));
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
                match it.effect {
                    Effect::None => &mut instruction,
                    Effect::Calls => instruction.clobbers(self.input.setting.caller_saved).calls(),
                    Effect::CallsAndLands => {
                        instruction.clobbers(*self.input.setting.machine.allocatable()).calls()
                    }
                    Effect::Returns => instruction.returns(),
                    Effect::Clobbers(index) => {
                        instruction.clobbers(RegisterSet::from_iter([P::REGISTERS.register(index)]))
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
