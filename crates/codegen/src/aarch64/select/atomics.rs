//! Atomic accesses and fences.

use super::Lowering;
use crate::aarch64::instruction::{Atomically, Op};
use crate::instruction::Size;
use crate::lower::Step;
use phinch_hir::{self as hir, Access, AtomicOp, Repr, Value};
use phinch_lir::{self as lir, Constraint};

impl Lowering<'_> {
    pub(super) fn atomic_operation(&mut self, op: hir::Op, operands: &[Value], results: &[Value]) {
        let Some(access) = op.atomic_access() else {
            self.add(Op::Fence);
            return;
        };
        let moved = self.func.repr(*results.first().unwrap_or_else(|| &operands[1]));
        let (size, address) =
            (Size::from_bytes(access.bytes(moved)), self.whole_address(operands[0], access));
        let fault = self.note_access(access);
        let at = |it: &mut Self| Atomically { size, address: it.read(address), fault };
        let op = match op {
            hir::Op::AtomicLoad(..) => {
                Op::Ordered { stores: false, at: at(self), register: self.define(results[0]) }
            }
            hir::Op::AtomicStore(_) => {
                Op::Ordered { stores: true, at: at(self), register: self.in_register(operands[1]) }
            }
            hir::Op::AtomicUpdate(op, _) => {
                let (value, result) =
                    (self.atomic_operand(op, size, operands[1]), self.result(results[0]));
                let (at, value) = (at(self), self.read(value));
                Op::Atomic { op, at, value, to: self.write_early(result, Constraint::Register) }
            }
            _ => {
                // It too is compared without sign.
                let expected = self.atomic_operand(AtomicOp::UMin, size, operands[1]);
                let (at, expected, new) =
                    (at(self), self.read(expected), self.in_register(operands[2]));
                Op::CompareExchange { at, expected, new, to: self.define(results[0]) }
            }
        };
        self.add(op);
    }

    /// These instructions have no offset.
    fn whole_address(&mut self, base: Value, access: Access) -> lir::Value {
        let base = self.value(base);
        if access.offset() == 0 {
            return base;
        }
        let offset = self.literal(Repr::I64, i64::from(access.offset()) as u64);
        self.step(Step::Add(offset), Size::S64, base)
    }
}
