//! Atomic accesses and fences.

use super::Lowering;
use crate::instruction::{Base, Size};
use crate::lower::{At, Step};
use crate::x64::abi::RAX;
use crate::x64::instruction::{Address, Op};
use phinch_hir::{self as hir, Access, AtomicOp, Repr, Value};
use phinch_lir as lir;

impl Lowering<'_> {
    pub(super) fn atomic_operation(&mut self, op: hir::Op, operands: &[Value], results: &[Value]) {
        match (op, operands) {
            (hir::Op::AtomicLoad(access, _), &[at]) => {
                self.load_value(At::Address(at), access, results[0])
            }
            (hir::Op::AtomicStore(access), &[at, value]) => {
                let unused = self.temporary(Repr::I64);
                self.update(AtomicOp::Exchange, access, [at, value], unused);
            }
            (hir::Op::AtomicUpdate(op, access), &[at, value]) => {
                let result = self.result(results[0]);
                self.update(op, access, [at, value], result);
            }
            (hir::Op::CompareExchange(access), &[at, expected, new]) => {
                let size = Size::from_bytes(access.bytes(self.func.repr(new)));
                let (expected, result) = (self.value(expected), self.result(results[0]));
                self.read_in(expected, Self::fixed(RAX));
                let (address, new) = (self.simple_address(at, access), self.in_register(new));
                let to = self.write_in(result, Self::fixed(RAX));
                self.add(Op::CompareExchange { size, address, new, to });
            }
            _ => _ = self.add(Op::Fence),
        }
    }

    fn update(
        &mut self,
        op: AtomicOp,
        access: Access,
        [at, value]: [Value; 2],
        result: lir::Value,
    ) {
        let size = Size::from_bytes(access.bytes(self.func.repr(value)));
        let value = match op {
            AtomicOp::Sub => {
                let value = self.value(value);
                self.step(Step::Negate, size.max(Size::S32), value)
            }
            _ => self.atomic_operand(op, size, value),
        };
        let (address, value) = (self.simple_address(at, access), self.read(value));
        let op = match op {
            AtomicOp::Add | AtomicOp::Sub | AtomicOp::Exchange => {
                let (adds, to) = (op != AtomicOp::Exchange, self.write_over(result, value));
                Op::Exchange { adds, size, address, to }
            }
            _ => Op::Atomic {
                op,
                size,
                address,
                value,
                to: self.write_early(result, Self::fixed(RAX)),
            },
        };
        self.add(op);
    }

    /// With an index too, the smallest machine would have too few registers.
    fn simple_address(&mut self, at: Value, access: Access) -> Address {
        let (base, displacement) = self.without_constants(at, 0, access.offset());
        let address = Address::new(Base::Register(self.in_register(base)), displacement);
        Address { fault: self.note_access(access), ..address }
    }
}
