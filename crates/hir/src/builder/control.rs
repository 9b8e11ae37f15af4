//! The builder's calls, guards and terminators.

use super::{Builder, Operand, Operands};
use crate::entity::{Block, FuncId, Inst, ObjectId, SignatureId, Value};
use crate::ir::{CheckedOp, Condition, Exit, Op, Signature, TrapCode};
use crate::types::{Repr, Type};

/// Each guard takes the [`Exit`] for when it fails, and the values of its frame state.
/// [`values`](Self::values) makes those of variables.
impl Builder<'_> {
    /// Calls a function of the module or of the runtime, and returns its results.
    pub fn call(&mut self, callee: FuncId, arguments: &[Value]) -> &[Value] {
        self.call_with(callee, arguments)
    }

    /// As [`call`](Self::call), with variables and numbers too: `b.call_with(f, (sum, x, 1))`.
    pub fn call_with(&mut self, callee: FuncId, arguments: impl Operands) -> &[Value] {
        self.emit_call(Op::Call(callee), None, self.env.signature_of(callee), arguments)
    }

    /// Calls the function at the `ptr` `target`, and returns its results.
    pub fn call_indirect(
        &mut self,
        signature: SignatureId,
        target: impl Operand,
        arguments: &[Value],
    ) -> &[Value] {
        self.call_indirect_with(signature, target, arguments)
    }

    /// As [`call_indirect`](Self::call_indirect), with variables and numbers too.
    pub fn call_indirect_with(
        &mut self,
        signature: SignatureId,
        target: impl Operand,
        arguments: impl Operands,
    ) -> &[Value] {
        let target = target.into_value(self, |_| Some(Repr::Ptr));
        let op = Op::CallIndirect(signature);
        self.emit_call(op, Some(target), self.env.signature(signature), arguments)
    }

    pub(super) fn emit_call(
        &mut self,
        op: Op,
        target: Option<Value>,
        signature: &Signature,
        arguments: impl Operands,
    ) -> &[Value] {
        let mut operands = std::mem::take(&mut self.context.operands);
        operands.clear();
        operands.extend(target);
        arguments.push_to(self, signature.params(), &mut operands);
        let inst = self.emit(op, &operands, signature.results().len());
        self.context.operands = operands;
        for &ty in signature.results() {
            self.add_result(inst, ty);
        }
        self.func.results(inst)
    }

    /// The function's address, for [`call_indirect`](Self::call_indirect).
    pub fn function_address(&mut self, function: FuncId) -> Value {
        self.emit_typed(Op::FunctionAddress(function), &[], Type::PTR)
    }

    fn emit_guard(
        &mut self,
        condition: Condition,
        tested: &[Value],
        exit: Exit,
        state: &[Value],
    ) -> Inst {
        let op = Op::Guard(self.func.add_guard(condition, exit));
        let result_count = usize::from(!matches!(condition, Condition::Equals(_)));
        self.emit_list(op, tested, state, &[], result_count)
    }

    /// Goes on only if `condition` is true.
    pub fn guard(&mut self, condition: impl Operand, exit: Exit, state: &[Value]) {
        let condition = self.value(condition);
        self.emit_guard(Condition::Equals(true), &[condition], exit, state);
    }

    /// Goes on only if `condition` is false.
    pub fn guard_not(&mut self, condition: impl Operand, exit: Exit, state: &[Value]) {
        let condition = self.value(condition);
        self.emit_guard(Condition::Equals(false), &[condition], exit, state);
    }

    /// Traps if `condition` is true.
    pub fn trap_if(&mut self, condition: impl Operand, code: TrapCode) {
        self.guard_not(condition, Exit::Trap(code), &[]);
    }

    /// Goes on only if `object` is a member of `ty`, and returns it with that type.
    pub fn guard_type(
        &mut self,
        object: impl Operand,
        ty: Type,
        exit: Exit,
        state: &[Value],
    ) -> Value {
        let object = self.value(object);
        let inst = self.emit_guard(Condition::Type(ty), &[object], exit, state);
        self.add_inferred_result(inst)
    }

    /// Goes on only if `object` is not null, and returns it with a type that says so.
    pub fn guard_not_null(&mut self, object: impl Operand, exit: Exit, state: &[Value]) -> Value {
        self.guard_type(object, Type::OBJECT, exit, state)
    }

    /// Goes on only if `object` is the known object `expected`, and returns it with its type.
    pub fn guard_is(
        &mut self,
        object: impl Operand,
        expected: ObjectId,
        exit: Exit,
        state: &[Value],
    ) -> Value {
        self.guard_type(object, self.env.types().object_type(expected), exit, state)
    }

    /// Traps unless `object` is a member of `ty`, and returns it with that type.
    pub fn cast(&mut self, object: impl Operand, ty: Type) -> Value {
        self.guard_type(object, ty, Exit::Trap(TrapCode::BadCast), &[])
    }

    /// Goes on only if the arithmetic does not overflow, and returns its result.
    pub fn checked(
        &mut self,
        operator: CheckedOp,
        left: impl Operand,
        right: impl Operand,
        exit: Exit,
        state: &[Value],
    ) -> Value {
        let operands = self.alike(left, right);
        let inst = self.emit_guard(Condition::NoOverflow(operator), &operands, exit, state);
        self.add_inferred_result(inst)
    }

    /// Ends the block with a jump.
    #[inline]
    pub fn jump(&mut self, target: Block) {
        self.emit(Op::Jump(target), &[], 0);
    }

    /// Ends the block with a choice of two.
    #[inline]
    pub fn branch(&mut self, condition: impl Operand, if_true: Block, if_false: Block) {
        let condition = self.value(condition);
        self.emit(Op::Branch([if_true, if_false]), &[condition], 0);
    }

    /// Ends the block with a jump to `cases[index]`, or to `default` if there is no such case.
    pub fn switch(&mut self, index: impl Operand, cases: &[Block], default: Block) {
        let index = self.value(index);
        let targets = self.func.add_block_list(cases.iter().copied().chain([default]));
        self.emit(Op::Switch(targets), &[index], 0);
    }

    /// Ends the block by returning `results`: `b.ret([sum])`, `b.ret([0])` or `b.ret(&values)`.
    pub fn ret(&mut self, results: impl IntoIterator<Item: Operand>) {
        let types = self.env.signature_of(self.func.id()).results();
        self.emit_list(Op::Return, &[], results, types, 0);
    }

    /// Ends the block by returning nothing.
    pub fn ret_void(&mut self) {
        self.emit(Op::Return, &[], 0);
    }

    /// Ends the block with a trap.
    pub fn trap(&mut self, code: TrapCode) {
        self.exit(Exit::Trap(code), &[]);
    }

    /// Ends the block as a failed guard would.
    pub fn exit(&mut self, exit: Exit, state: &[Value]) {
        self.emit(Op::Exit(exit), state, 0);
    }
}
