//! The builder's calls that catch, carry a frame, or take the function's place; throws;
//! and what a foreign runtime needs.

use super::{Builder, Operand, Operands};
use crate::entity::{Block, FuncId, Inst, SignatureId, Value};
use crate::ir::{Callee, Inspected, Op};
use crate::types::{Repr, Type};

/// What a [`Builder`] is to call: a [`FuncId`], or a [`SignatureId`] and a `ptr`.
#[derive(Clone, Copy, Debug)]
pub struct CallTarget {
    callee: Callee,
    address: Option<Value>,
}

impl From<FuncId> for CallTarget {
    fn from(function: FuncId) -> Self {
        Self { callee: Callee::Direct(function), address: None }
    }
}

impl From<(SignatureId, Value)> for CallTarget {
    fn from((signature, address): (SignatureId, Value)) -> Self {
        Self { callee: Callee::Indirect(signature), address: Some(address) }
    }
}

/// What comes of [`Builder::try_call`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tried {
    /// The callee's results, for the code that follows.
    pub results: Vec<Value>,
    /// What was thrown, for the handler. Set a variable to it if several calls share one.
    pub exception: Value,
    /// A cold block, still empty, that runs if something was thrown.
    pub handler: Block,
}

impl Builder<'_> {
    /// A call that leaves by `frame` if this function is invalidated meanwhile: see [`Op::Call`].
    pub fn call_with_frame(
        &mut self,
        target: impl Into<CallTarget>,
        arguments: impl Operands,
        frame: Value,
    ) -> &[Value] {
        let target = target.into();
        let op = match target.callee {
            Callee::Direct(function) => Op::Call(function),
            Callee::Indirect(signature) => Op::CallIndirect(signature),
        };
        let call = self.emit_any_call(op, target, arguments, Some(frame));
        self.func.results(call)
    }

    /// A poll that leaves by `frame` if this function is invalidated meanwhile.
    pub fn poll_with_frame(&mut self, frame: Value) {
        self.emit(Op::Poll, &[frame], 0);
    }

    /// An [`Op::TryCall`], and a branch to a new handler if it throws. The code that follows goes
    /// in a new block, and runs if it returns.
    pub fn try_call(
        &mut self,
        target: impl Into<CallTarget>,
        arguments: impl Operands,
        frame: Option<Value>,
    ) -> Tried {
        let target = target.into();
        let call = self.emit_any_call(Op::TryCall(target.callee), target, arguments, frame);
        let mut results = self.func.results(call).to_vec();
        let caught = results.split_off(results.len() - 2);
        let (handler, returned) = (self.cold_block(), self.block());
        self.branch(caught[0], handler, returned);
        self.switch_to(returned);
        for (result, &ty) in results.iter_mut().zip(target.callee.signature(self.env).results()) {
            if self.func.ty(*result) != ty {
                *result = self.refine(*result, ty);
            }
        }
        Tried { results, exception: caught[1], handler }
    }

    /// Ends the block by throwing an object, or null.
    pub fn throw(&mut self, exception: impl Operand) {
        let exception = self.value(exception);
        self.emit(Op::Throw, &[exception], 0);
    }

    /// Ends the block by calling another function in this one's place: see [`Op::TailCall`].
    pub fn tail_call(&mut self, target: impl Into<CallTarget>, arguments: impl Operands) {
        let target = target.into();
        self.emit_any_call(Op::TailCall(target.callee), target, arguments, None);
    }

    /// An [`Op::LandingCall`]. It returns the callee's results, which landing was taken, and the two
    /// payloads.
    pub fn landing_call(
        &mut self,
        target: impl Into<CallTarget>,
        arguments: impl Operands,
        landings: u16,
    ) -> &[Value] {
        let target = target.into();
        let call =
            self.emit_any_call(Op::LandingCall(target.callee, landings), target, arguments, None);
        self.func.results(call)
    }

    /// See [`Op::Inspect`].
    pub fn inspect(&mut self, what: Inspected) -> Value {
        self.emit_typed(Op::Inspect(what), &[], Type::PTR)
    }

    /// See [`Op::SetPinnedRegister`].
    pub fn set_pinned_register(&mut self, value: impl Operand) {
        let value = value.into_value(self, |_| Some(Repr::Ptr));
        self.emit(Op::SetPinnedRegister, &[value], 0);
    }

    fn emit_any_call(
        &mut self,
        op: Op,
        target: CallTarget,
        arguments: impl Operands,
        frame: Option<Value>,
    ) -> Inst {
        let mut operands = std::mem::take(&mut self.context.operands);
        operands.clear();
        operands.extend(target.address);
        arguments.push_to(self, target.callee.signature(self.env).params(), &mut operands);
        operands.extend(frame);
        let count = self.func.result_count(self.env, op);
        let call = self.emit(op, &operands, count);
        self.context.operands = operands;
        for index in 0..count {
            let ty = self.func.output_type(self.env, call, index);
            self.add_result(call, ty.expect("the call has so many results"));
        }
        call
    }
}
