//! Atomic accesses, as Armv8.0 has them. What was in memory waits in the first scratch register.

use super::Emitter;
use crate::aarch64::abi::{SCRATCH, SECOND_SCRATCH, ZERO};
use crate::aarch64::assembler::{Alu, Ordered, Right};
use crate::aarch64::instruction::Atomically;
use crate::aarch64::jumps::{Condition, Flag, Jump};
use crate::emit::Label;
use crate::instruction::Size;
use phinch_hir::AtomicOp;

impl Emitter<'_> {
    pub(super) fn ordered(&mut self, how: Ordered, at: Atomically, register: u8, status: u8) {
        self.may_fault(at.fault);
        self.code.ordered(how, at.size, register, self.register(at.address), status);
    }

    /// The result's register is no operand's, and until the end says whether the store failed.
    pub(super) fn update(&mut self, op: AtomicOp, at: Atomically, value: u8, to: u8) {
        let (again, size) = (self.start_exclusively(at), at.size.max(Size::S32));
        let new = if op == AtomicOp::Exchange { value } else { self.combine(op, at.size, value) };
        self.finish_exclusively(at, new, to, again);
        self.code.copy(size, to, SCRATCH);
    }

    pub(super) fn compare_exchange(&mut self, at: Atomically, [expected, new, to]: [u8; 3]) {
        let (again, done, size) =
            (self.start_exclusively(at), self.code.label(), at.size.max(Size::S32));
        self.code.compare(size, SCRATCH, Right::plain(expected));
        self.code.jump_if(Flag::NOT_EQUAL, done);
        self.finish_exclusively(at, new, SECOND_SCRATCH, again);
        self.code.bind(done);
        self.code.copy(size, to, SCRATCH);
    }

    fn start_exclusively(&mut self, at: Atomically) -> Label {
        let again = self.code.label();
        self.code.bind(again);
        self.ordered(Ordered::LoadExclusive, at, SCRATCH, 0);
        again
    }

    fn finish_exclusively(&mut self, at: Atomically, new: u8, status: u8, again: Label) {
        self.ordered(Ordered::StoreExclusive, at, new, status);
        self.code.jump_by(Jump::If(Condition::NotZero(Size::S32, status), true), again);
    }

    /// Returns the register that has what to store.
    fn combine(&mut self, op: AtomicOp, stored: Size, value: u8) -> u8 {
        let (size, new, right) = (stored.max(Size::S32), SECOND_SCRATCH, Right::plain(value));
        let alu = match op {
            AtomicOp::Add => Alu::Add,
            AtomicOp::Sub => Alu::Sub,
            AtomicOp::And | AtomicOp::Nand => Alu::And,
            AtomicOp::Or => Alu::Or,
            AtomicOp::Xor => Alu::Xor,
            _ => return self.extremum(op, stored, value),
        };
        self.code.alu(alu, size, new, SCRATCH, right);
        if op == AtomicOp::Nand {
            self.code.alu(Alu::OrNot, size, new, ZERO, Right::plain(new));
        }
        new
    }

    fn extremum(&mut self, op: AtomicOp, stored: Size, value: u8) -> u8 {
        let (size, mut old) = (stored.max(Size::S32), SCRATCH);
        let keeps_old = match op {
            AtomicOp::Min => Flag::LESS,
            AtomicOp::Max => Flag::GREATER,
            AtomicOp::UMin => Flag::LOWER,
            AtomicOp::UMax => Flag::HIGHER,
            _ => unreachable!("`{op}` has no AArch64 code"),
        };
        if stored < size && matches!(op, AtomicOp::Min | AtomicOp::Max) {
            old = SECOND_SCRATCH;
            self.code.bitfield(true, size, old, SCRATCH, 0, stored.bits() - 1);
        }
        self.code.compare(size, old, Right::plain(value));
        self.code.select(keeps_old, size, SECOND_SCRATCH, old, value);
        SECOND_SCRATCH
    }
}
