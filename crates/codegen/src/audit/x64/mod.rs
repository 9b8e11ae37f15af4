//! What each of x86-64's own instructions must do.

mod decode;

use super::Audited;
use super::content::{Atom, Form};
use super::contract::{Access, Asks, Terms};
use super::step::{Condition, Decoded};
use crate::instruction::InRegister;
use crate::instruction::Size::{self, S8, S32, S64};
use crate::x64::instruction::{Address, Alu, Flag, Op, Question, Source, X64};
use phinch_hir::{BinaryOp, CheckedOp, Comparison, Conversion};

impl Audited for X64 {
    const SPARE: &'static [u8] = &[];
    const NARROWEST: Size = S8;
    const EQUAL: Condition = Flag::Equal as u8;
    const BELOW: Condition = Flag::Below as u8;
    const FITS: (i64, Condition) = (-1, Flag::BelowOrEqual as u8);

    fn decode(bytes: &[u8], decoded: &mut Decoded) {
        decode::decode(bytes, decoded);
    }

    fn describe(terms: &mut Terms<'_, Self>, op: &Op) {
        let size = terms.describe(op);
        terms.other_widths(&[size]);
    }

    fn question(terms: &mut Terms<'_, Self>, question: &Question) -> Option<Condition> {
        let flag = match *question {
            Question::Compare { size, flag, left, right } => {
                let (left, right) = (terms.source(left, size), terms.source(right, size));
                terms.compares(left.plus(right, -1), size);
                flag
            }
            Question::Overlap { size, left, right } => {
                [left, right].into_iter().for_each(|it| _ = terms.source(it, size));
                if let (Source::Operand(left), Source::Immediate(0..=255)) = (left, right) {
                    terms.widths(left, &[S8]);
                }
                Flag::NotEqual
            }
            Question::Float { size, how, left, right } => {
                [left.into(), right].into_iter().for_each(|it| terms.widths(it, &[size]));
                match how {
                    Comparison::Gt => Flag::Above,
                    Comparison::Ge => Flag::AboveOrEqual,
                    _ => return None,
                }
            }
        };
        Some(flag as u8)
    }

    fn overflow(op: CheckedOp) -> Condition {
        let carries = matches!(op, CheckedOp::UAdd | CheckedOp::USub);
        (if carries { Flag::Below } else { Flag::Overflow }) as u8
    }
}

impl Terms<'_, X64> {
    /// Returns the width of the operands of which it has said nothing else.
    fn describe(&mut self, op: &Op) -> Size {
        match *op {
            Op::Extend { from, size, signed, to, source } => {
                let value = self.source(source, from);
                if let Some(access) = &mut self.contract.access {
                    access.is_signed = signed && from < size;
                    self.gives(to, Some(value), from);
                }
                return if signed { size } else { from.max(S32) };
            }
            Op::LoadFloat { size, to, address } => {
                let value = self.source(Source::Memory(address), size);
                self.gives(to, Some(value), size);
            }
            Op::Store { size, address, source } => self.store(size, address, source),
            Op::StoreFloat { size, address, value } => self.store(size, address, value.into()),
            Op::Address { size, to, address } => {
                let sum = self.address(address);
                self.gives(to, sum, size);
            }
            Op::Add { size, to, left, right } => {
                let sum = self.value(left).plus(self.source(right, size), 1);
                self.gives(to, sum, size);
            }
            Op::Alu { alu, size, to, right } => {
                let (left, right) = (self.value(to), self.source(right, size));
                if matches!(alu, Alu::Add | Alu::Sub) {
                    self.gives(to, left.plus(right, if alu == Alu::Add { 1 } else { -1 }), size);
                } else if alu == Alu::Xor && left == right {
                    self.excuse_all();
                }
            }
            Op::Modify { alu, size, address, right } => {
                let (old, right) = (Form::of(Atom::Accessed), self.source(right, size));
                let access = self.memory(address, size);
                access.stores = true;
                if matches!(alu, Alu::Add | Alu::Sub) {
                    access.value = old.plus(right, if alu == Alu::Add { 1 } else { -1 });
                }
            }
            Op::Multiply { size, right, .. } | Op::AndNot { size, right, .. } => {
                _ = self.source(right, size)
            }
            Op::Divide { size, .. } => {
                // Small numbers take a shorter division.
                self.other_widths(&[size, S32]);
                self.contract.asks = Asks::ArithmeticTrap;
            }
            Op::Checked { op, size, to, right, way_out } => {
                self.overflowing(op, size, to, right);
                self.contract.condition = Some(X64::overflow(op) ^ 1);
                self.way_out(way_out);
            }
            Op::Overflowing { op, size, to, right, .. } => self.overflowing(op, size, to, right),
            Op::Set { ref test, .. } | Op::Select { ref test, .. } => self.picks_by(test),
            Op::SelectFloat { ref test, to, yes } => {
                self.test(test);
                // The value that it keeps is never touched, and the other is moved whole.
                let (kept, moved) = (self.value(to), self.value(yes));
                self.excuse_inputs_in(to);
                if kept == moved {
                    self.excuse(to);
                }
            }
            Op::FloatBinary { op, size, to, right, .. } => {
                if self.source(right, size) == self.value(to) && op == BinaryOp::CopySign {
                    self.excuse_all();
                }
            }
            Op::Convert { how, from, into, to, value } => {
                // An unsigned `i32` goes through 64 bits.
                let is_unsigned = matches!(
                    how,
                    Conversion::UIntToFloat
                        | Conversion::FloatToUInt
                        | Conversion::FloatToUIntSaturating
                );
                for (operand, repr) in [(value, from), (to, into)] {
                    self.widths(
                        operand,
                        &[if is_unsigned && !repr.is_float() { S64 } else { Size::of(repr) }],
                    );
                }
                if how.can_trap() {
                    self.contract.asks = Asks::ArithmeticTrap;
                }
            }
            Op::Exchange { size, address, to, .. } => self.atomic(size, address, to, to),
            Op::Atomic { size, address, value, to, .. } => {
                self.atomic(size, address, value, to);
                self.widths(to, &[size]);
            }
            Op::CompareExchange { size, address, new, to } => self.atomic(size, address, new, to),
            Op::Fence => self.contract.is_ordered = true,
            Op::MultiplyAdd { .. }
            | Op::MultiplyHigh { .. }
            | Op::ShiftBy { .. }
            | Op::ShiftByCl { .. }
            | Op::ShiftByAny { .. }
            | Op::Rotate { .. }
            | Op::Unary { .. }
            | Op::FloatUnary { .. } => {}
        }
        size_of(op)
    }

    fn overflowing(&mut self, op: CheckedOp, size: Size, to: InRegister, right: Source) {
        let (left, right) = (self.value(to), self.source(right, size));
        match op {
            CheckedOp::Add | CheckedOp::UAdd => self.gives(to, left.plus(right, 1), size),
            CheckedOp::Sub | CheckedOp::USub => self.gives(to, left.plus(right, -1), size),
            _ => {}
        }
        self.contract.leaves_overflow = Some(op);
    }

    fn atomic(&mut self, size: Size, address: Address, value: InRegister, to: InRegister) {
        self.memory(address, size).stores = true;
        self.contract.is_ordered = true;
        self.widths(to, &[size.max(S32)]);
        self.widths(value, &[size, size.max(S32)]);
    }

    fn store(&mut self, size: Size, address: Address, source: Source) {
        let value = self.source(source, size);
        self.memory(address, size).only_store(value);
    }

    fn source(&mut self, source: Source, size: Size) -> Form {
        match source {
            Source::Operand(operand) => {
                self.widths(operand, &[size]);
                self.value(operand)
            }
            Source::Immediate(number) => Form::number(number.into()),
            Source::Memory(address) => {
                self.memory(address, size);
                Form::of(Atom::Accessed)
            }
        }
    }

    fn memory(&mut self, address: Address, size: Size) -> &mut Access {
        let sum = self.address(address);
        self.access(sum, size, address.fault)
    }

    fn address(&mut self, Address { base, index, displacement, .. }: Address) -> Option<Form> {
        let start = self.base(base).plus(Form::number(displacement.into()), 1)?;
        index.map_or(Some(start), |(index, shift)| start.plus(self.value(index), 1 << shift))
    }
}

fn size_of(op: &Op) -> Size {
    match *op {
        Op::Extend { size, .. }
        | Op::LoadFloat { size, .. }
        | Op::Store { size, .. }
        | Op::StoreFloat { size, .. }
        | Op::Address { size, .. }
        | Op::Add { size, .. }
        | Op::Alu { size, .. }
        | Op::Modify { size, .. }
        | Op::Multiply { size, .. }
        | Op::MultiplyHigh { size, .. }
        | Op::Divide { size, .. }
        | Op::ShiftBy { size, .. }
        | Op::ShiftByCl { size, .. }
        | Op::ShiftByAny { size, .. }
        | Op::Rotate { size, .. }
        | Op::AndNot { size, .. }
        | Op::Unary { size, .. }
        | Op::Checked { size, .. }
        | Op::Overflowing { size, .. }
        | Op::Select { size, .. }
        | Op::FloatBinary { size, .. }
        | Op::FloatUnary { size, .. }
        | Op::MultiplyAdd { size, .. }
        | Op::Exchange { size, .. }
        | Op::Atomic { size, .. }
        | Op::CompareExchange { size, .. } => size,
        Op::Set { .. } => S32,
        Op::SelectFloat { .. } | Op::Convert { .. } | Op::Fence => S64,
    }
}
