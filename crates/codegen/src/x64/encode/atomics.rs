//! Atomic accesses. A locked instruction is also a fence, so a load needs nothing but a `mov`.

use super::Emitter;
use crate::instruction::Size;
use crate::x64::abi::SCRATCH;
use crate::x64::assembler::Integer;
use crate::x64::instruction::{Address, Alu, Flag};
use phinch_hir::AtomicOp;

impl Emitter<'_> {
    pub(super) fn exchange(&mut self, adds: bool, size: Size, address: Address, register: u8) {
        let at = self.address(address);
        match adds {
            true => self.code.exchange_and_add(size, at, register),
            false => self.code.exchange(size, at, register),
        }
        if size < Size::S32 {
            self.code.extend(size, Size::S32, false, register, Integer::Gpr(register));
        }
    }

    pub(super) fn compare_exchange(&mut self, size: Size, address: Address, new: u8, old: u8) {
        let at = self.address(address);
        self.code.compare_exchange(size, at, new);
        // One that succeeds leaves all of `rax` as it was.
        if size < Size::S64 {
            self.code.extend(size, Size::S32, false, old, Integer::Gpr(old));
        }
    }

    pub(super) fn update_in_loop(
        &mut self,
        op: AtomicOp,
        size: Size,
        address: Address,
        value: u8,
        old: u8,
    ) {
        let (again, whole, value) = (self.code.label(), size.max(Size::S32), Integer::Gpr(value));
        let at = self.address(address);
        self.code.extend(size, whole, false, old, Integer::Mem(at));
        self.code.bind(again);
        let signed = matches!(op, AtomicOp::Min | AtomicOp::Max);
        self.code.extend(size, whole, signed, SCRATCH, Integer::Gpr(old));
        let (alu, takes_value) = match op {
            AtomicOp::And | AtomicOp::Nand => (Alu::And, None),
            AtomicOp::Or => (Alu::Or, None),
            AtomicOp::Xor => (Alu::Xor, None),
            AtomicOp::Min => (Alu::Compare, Some(Flag::Greater)),
            AtomicOp::Max => (Alu::Compare, Some(Flag::Less)),
            AtomicOp::UMin => (Alu::Compare, Some(Flag::Above)),
            AtomicOp::UMax => (Alu::Compare, Some(Flag::Below)),
            _ => unreachable!("`{op}` is lowered to another instruction"),
        };
        self.code.alu(alu, whole, SCRATCH, value);
        if let Some(flag) = takes_value {
            self.code.move_if(flag, whole, SCRATCH, value);
        } else if op == AtomicOp::Nand {
            self.code.not(whole, SCRATCH);
        }
        let at = self.address(address);
        self.code.compare_exchange(size, at, SCRATCH);
        self.code.jump_if(Flag::NotEqual, again);
    }
}
