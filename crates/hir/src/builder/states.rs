//! The builder's virtual objects, frames and marked calls.

use super::{Builder, Operand, Operands};
use crate::entity::{FuncId, Inst, Value};
use crate::ir::{Access, Exit, Op};
use crate::types::Type;

impl Builder<'_> {
    /// A box that is made only if an exit needs it: see [`Op::is_virtual`].
    pub fn virtual_box(&mut self, primitive: impl Operand) -> Value {
        let primitive = self.value(primitive);
        self.emit_inferred(Op::VirtualBox, &[primitive])
    }

    /// An object that is made, and given these fields in order, only if an exit needs it.
    pub fn virtual_object(
        &mut self,
        ty: Type,
        references: impl Operand,
        bytes: impl Operand,
        fields: &[(Access, Value)],
    ) -> Value {
        let mut operands = vec![self.value(references), self.value(bytes)];
        operands.extend(fields.iter().map(|field| field.1));
        let accesses: Vec<_> = fields.iter().map(|field| field.0).collect();
        let op = Op::VirtualNew(self.func.add_virtual_object(ty, &accesses));
        self.emit_inferred(op, &operands)
    }

    /// How the function goes on once a callee has its results: see [`Op::Frame`].
    pub fn frame(&mut self, exit: Exit, state: impl Operands) -> Value {
        let mut values = Vec::new();
        let types =
            if let Exit::Resume(to) = exit { self.env.signature_of(to).params() } else { &[] };
        state.push_to(self, types, &mut values);
        self.emit_typed(Op::Frame(exit), &values, Type::PTR)
    }

    /// A call that is to be inlined, perhaps with a [`frame`](Self::frame): see [`Op::InlineCall`].
    pub fn call_inline(
        &mut self,
        callee: FuncId,
        arguments: impl Operands,
        frame: Option<Value>,
    ) -> &[Value] {
        let (signature, mut operands) = (self.env.signature_of(callee), Vec::new());
        arguments.push_to(self, signature.params(), &mut operands);
        operands.extend(frame);
        self.emit_call(Op::InlineCall(callee), None, signature, operands)
    }

    /// Finishes an inlined function by the exit of `frame`, and returns its results: see
    /// [`Op::Finish`].
    pub fn finish_inlined(&mut self, inlined: FuncId, frame: Value) -> &[Value] {
        self.emit_call(Op::Finish(inlined), None, self.env.signature_of(inlined), [frame])
    }

    /// Says that the instructions that follow are inlined from `function`, or, if that is the one
    /// being built, no longer are. Their traps name it, and their exits leave it.
    pub fn set_origin(&mut self, function: FuncId) {
        let next = self.func.inst_count();
        let (earlier, first) = std::mem::replace(&mut self.origin, (function, next));
        if earlier != self.func.id() {
            (first..next).for_each(|index| self.func.set_origin(Inst::new(index), earlier.into()));
        }
    }
}
