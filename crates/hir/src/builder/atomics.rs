//! The builder's atomic accesses. [`Op::AtomicLoad`] has the rules for them all.

use super::{Builder, Operand};
use crate::entity::Value;
use crate::ir::{Access, AtomicOp, Op};
use crate::types::Repr;

impl Builder<'_> {
    /// See [`Op::AtomicLoad`].
    pub fn atomic_load(
        &mut self,
        repr: Repr,
        address: impl Operand,
        access: impl Into<Access>,
    ) -> Value {
        let address = self.pointer(address);
        self.emit_typed(Op::AtomicLoad(access.into(), repr), &[address], repr.ty())
    }

    /// See [`Op::AtomicStore`].
    pub fn atomic_store(
        &mut self,
        address: impl Operand,
        access: impl Into<Access>,
        value: impl Operand,
    ) {
        let operands = [self.pointer(address), self.value(value)];
        self.emit(Op::AtomicStore(access.into()), &operands, 0);
    }

    /// Changes an integer in memory, and returns what was there.
    pub fn atomic_update(
        &mut self,
        operator: AtomicOp,
        address: impl Operand,
        access: impl Into<Access>,
        value: impl Operand,
    ) -> Value {
        let operands = [self.pointer(address), self.value(value)];
        self.emit_inferred(Op::AtomicUpdate(operator, access.into()), &operands)
    }

    /// Stores `new` if memory holds `expected`, and returns what it held.
    pub fn compare_exchange(
        &mut self,
        address: impl Operand,
        access: impl Into<Access>,
        expected: impl Operand,
        new: impl Operand,
    ) -> Value {
        let (address, [expected, new]) = (self.pointer(address), self.alike(expected, new));
        self.emit_inferred(Op::CompareExchange(access.into()), &[address, expected, new])
    }

    /// See [`Op::Fence`].
    pub fn fence(&mut self) {
        self.emit(Op::Fence, &[], 0);
    }

    fn pointer(&mut self, address: impl Operand) -> Value {
        address.into_value(self, |_| Some(Repr::Ptr))
    }
}
