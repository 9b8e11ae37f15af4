//! What each of AArch64's own instructions must do.

mod decode;

use super::Audited;
use super::content::{Atom, Form};
use super::contract::{Access, Asks, Terms};
use super::step::{Condition, Decoded, Derivation};
use crate::aarch64::assembler::{Alu, Extension, Right, Transfer, Way};
use crate::aarch64::instruction::{Aarch64, Address, Atomically, Op, OrZero, Question};
use crate::aarch64::jumps::Flag;
use crate::instruction::Size::{self, S32, S64};
use crate::instruction::{InRegister, Shift};
use phinch_hir::{CheckedOp, Conversion, UnaryOp};

impl Audited for Aarch64 {
    const SPARE: &'static [u8] = &[16, 17];
    const NARROWEST: Size = S32;
    const EQUAL: Condition = Flag::EQUAL.0;
    const BELOW: Condition = Flag::LOWER.0;
    const FITS: (i64, Condition) = (1, Flag::GREATER_OR_EQUAL.0);

    fn decode(bytes: &[u8], decoded: &mut Decoded) {
        decode::decode(bytes, decoded);
    }

    fn describe(terms: &mut Terms<'_, Self>, op: &Op) {
        let size = terms.describe(op);
        terms.other_widths(&[size]);
    }

    fn question(terms: &mut Terms<'_, Self>, question: &Question) -> Option<Condition> {
        let flag = match *question {
            Question::Flags { alu, size, flag, left, right } => {
                let difference = terms.alu(alu, size, Some(left), right);
                terms.compares(difference, size);
                flag
            }
            Question::Float { size, flag, left, right } => {
                [Some(left), right].into_iter().for_each(|it| _ = terms.input(it, size));
                flag
            }
            Question::NotZero(size, value) => {
                let value = terms.input(Some(value), size);
                terms.compares(Some(value), size);
                Flag::NOT_EQUAL
            }
            Question::Bit(value, bit) => {
                let size = if bit < 32 { S32 } else { S64 };
                let bit = terms.input(Some(value), size).derive(Derivation::Bit(bit));
                terms.compares(bit, size);
                Flag::NOT_EQUAL
            }
        };
        Some(flag.0)
    }

    fn overflow(op: CheckedOp) -> Condition {
        let flag = match op {
            CheckedOp::Add | CheckedOp::Sub => Flag::OVERFLOW,
            CheckedOp::UAdd => Flag::HIGHER_OR_SAME,
            CheckedOp::USub => Flag::LOWER,
            // The upper half of the product is compared with what it should be.
            _ => Flag::NOT_EQUAL,
        };
        flag.0
    }
}

impl Terms<'_, Aarch64> {
    /// Returns the width of the operands of which it has said nothing else.
    fn describe(&mut self, op: &Op) -> Size {
        match *op {
            Op::Transfer { transfer, register, address } => {
                self.transfer(transfer, register, address)
            }
            Op::Alu { alu, size, to, left, right } => {
                let sum = self.alu(alu, size, left, right);
                self.gives(to, sum, size);
                size
            }
            Op::MultiplyHigh { size, to, .. } => {
                self.widths(to, &[S64]);
                size
            }
            Op::Divide { size, .. } => {
                self.contract.asks = Asks::ArithmeticTrap;
                size
            }
            Op::Extract { signed: false, to, value, low: 0, width: 32, .. } => {
                let value = self.value(value);
                self.gives(to, Some(value), S32);
                S32
            }
            Op::Count { op: UnaryOp::Popcnt, size, to, .. } => {
                self.widths(to, &[S32]);
                size
            }
            Op::Checked { op, size, to, left, right, way_out } => {
                self.contract.condition = Some(Aarch64::overflow(op) ^ 1);
                self.way_out(way_out);
                self.overflowing(op, size, [to, left], right)
            }
            Op::Overflowing { op, size, to, left, right } => {
                self.overflowing(op, size, [to, left], right)
            }
            Op::Set { ref test, .. } => {
                self.picks_by(test);
                S32
            }
            Op::Select { ref test, repr, .. } => {
                self.picks_by(test);
                Size::of(repr)
            }
            Op::Convert { how, from, into, to, value } => {
                let value = self.input(Some(value), Size::of(from));
                self.gives(to, (how == Conversion::Bitcast).then_some(value), Size::of(into));
                if how.can_trap() {
                    self.contract.asks = Asks::ArithmeticTrap;
                }
                Size::of(into)
            }
            Op::Ordered { stores: true, at, register } => {
                let value = self.input(Some(register), at.size);
                self.atomic(at).only_store(value);
                S64
            }
            Op::Ordered { stores: false, at, register } => {
                self.atomic(at);
                self.gives(register, Some(Form::of(Atom::Accessed)), at.size);
                at.size.max(S32)
            }
            Op::Atomic { at, value, .. } | Op::CompareExchange { at, new: value, .. } => {
                self.atomic(at).stores = true;
                self.widths(value, &[at.size, at.size.max(S32)]);
                at.size.max(S32)
            }
            Op::Fence => {
                self.contract.is_ordered = true;
                S64
            }
            Op::FloatMultiplyAdd { size, .. }
            | Op::MultiplyAdd { size, .. }
            | Op::Extract { size, .. }
            | Op::ShiftBy { size, .. }
            | Op::Shift { size, .. }
            | Op::Count { size, .. }
            | Op::FloatBinary { size, .. }
            | Op::FloatUnary { size, .. } => size,
        }
    }

    fn transfer(
        &mut self,
        Transfer { size, way }: Transfer,
        register: OrZero,
        address: Address,
    ) -> Size {
        let sum = self.address(address);
        if matches!(way, Way::Store | Way::StoreFloat) {
            let value = self.input(register, size);
            self.access(sum, size, address.fault).only_store(value);
            return S64;
        }
        let is_signed = matches!(way, Way::LoadSignedTo32 | Way::LoadSignedTo64);
        self.access(sum, size, address.fault).is_signed = is_signed;
        if let Some(to) = register {
            self.widths(to, &[if way == Way::LoadSignedTo64 { S64 } else { size.max(S32) }]);
            self.gives(to, Some(Form::of(Atom::Accessed)), size);
        }
        S64
    }

    fn atomic(&mut self, Atomically { size, address, fault }: Atomically) -> &mut Access {
        let address = self.input(Some(address), S64);
        self.contract.is_ordered = true;
        self.access(Some(address), size, fault)
    }

    fn address(&mut self, Address { base, index, displacement, .. }: Address) -> Option<Form> {
        let start = self.base(base).plus(Form::number(displacement.into()), 1)?;
        let Some((index, extension, shift)) = index else { return Some(start) };
        start.plus(self.right(S64, Right::Extended(index, extension, shift))?, 1)
    }

    fn overflowing(
        &mut self,
        op: CheckedOp,
        size: Size,
        [to, left]: [InRegister; 2],
        right: Right<InRegister>,
    ) -> Size {
        let sum = match op {
            CheckedOp::Add | CheckedOp::UAdd => self.alu(Alu::Add, size, Some(left), right),
            CheckedOp::Sub | CheckedOp::USub => self.alu(Alu::Sub, size, Some(left), right),
            _ => None,
        };
        self.gives(to, sum, size);
        self.contract.leaves_overflow = Some(op);
        size
    }

    /// The result, if it is a sum or a difference that a form can hold.
    fn alu(
        &mut self,
        alu: Alu,
        size: Size,
        left: OrZero,
        right: Right<InRegister>,
    ) -> Option<Form> {
        let (left, right) = (self.input(left, size), self.right(size, right)?);
        match alu {
            Alu::Add | Alu::AddWithFlags => left.plus(right, 1),
            Alu::Sub | Alu::SubWithFlags => left.plus(right, -1),
            _ => None,
        }
    }

    fn right(&mut self, size: Size, right: Right<InRegister>) -> Option<Form> {
        let (value, count) = match right {
            Right::Amount(amount) => (Form::number(amount.value()), 0),
            Right::Mask(_) => return None,
            Right::Shifted(it, shift, count) => {
                (Some(self.input(Some(it), size)).filter(|_| shift == Shift::Left)?, count)
            }
            Right::Extended(it, Extension::None, count) => (self.input(Some(it), size), count),
            Right::Extended(it, extension, count) => {
                let how = Derivation::Extension { is_signed: extension == Extension::SignedWord };
                (self.input(Some(it), S32).derive(how)?, count)
            }
        };
        Form::number(0).plus(value, 1 << count)
    }

    fn input(&mut self, operand: OrZero, size: Size) -> Form {
        let Some(operand) = operand else { return Form::number(0) };
        self.widths(operand, &[size]);
        self.value(operand)
    }
}
