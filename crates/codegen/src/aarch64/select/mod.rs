//! Instruction selection for AArch64.

mod atomics;
mod conditions;
mod integers;
mod memory;

use super::assembler::{Alu, Right};
use super::immediates::{Amount, Mask};
use super::instruction::{Aarch64, Op, OrZero, Question};
use super::jumps::Flag;
use crate::instruction::{InRegister, Shift, Size, Test};
use crate::lower::{self, At, Select, Side, Step};
use phinch_hir::{
    self as hir, Access, BinaryOp, CheckedOp, Comparison, Conversion, Repr, UnaryOp, Value,
};
use phinch_lir as lir;

type Lowering<'a> = lower::Lowering<'a, Aarch64>;

impl Select for Aarch64 {
    #[inline]
    fn binary(it: &mut Lowering<'_>, op: BinaryOp, left: Value, right: Value, result: Value) {
        let (repr, size) = (it.func.repr(left), Size::of(it.func.repr(left)));
        if !repr.is_float() {
            return it.integer_binary(op, size, left, right, result);
        }
        let (left, right) = (it.in_register(left), it.in_register(right));
        let to =
            if op == BinaryOp::CopySign { it.define_over(result, left) } else { it.define(result) };
        it.add(Op::FloatBinary { op, size, to, left, right });
    }

    fn unary(it: &mut Lowering<'_>, op: UnaryOp, value: Value, result: Value) {
        let (repr, size) = (it.func.repr(value), Size::of(it.func.repr(value)));
        let (value, to) = (it.in_register(value), it.define(result));
        let extend = |width| Op::Extract { signed: true, size, to, value, low: 0, width };
        let from_zero = |alu| Op::Alu { alu, size, to, left: None, right: Right::plain(value) };
        it.add(match op {
            _ if repr.is_float() => Op::FloatUnary { op, size, to, value },
            UnaryOp::Not if repr == Repr::Bool => {
                let right = Right::Mask(Mask::new(size, 1).expect("one bit is a mask"));
                Op::Alu { alu: Alu::Xor, size, to, left: Some(value), right }
            }
            UnaryOp::Not => from_zero(Alu::OrNot),
            UnaryOp::Neg => from_zero(Alu::Sub),
            UnaryOp::Extend8 => extend(8),
            UnaryOp::Extend16 => extend(16),
            UnaryOp::Extend32 => extend(32),
            _ => Op::Count { op, size, to, value },
        });
    }

    fn multiply_add(it: &mut Lowering<'_>, operands: [Value; 3], result: Value) {
        let (size, operands) =
            (Size::of(it.func.repr(result)), operands.map(|value| it.in_register(value)));
        let to = it.define(result);
        it.add(Op::FloatMultiplyAdd { size, to, operands });
    }

    fn convert(it: &mut Lowering<'_>, how: Conversion, value: Value, result: Value) {
        let (from, into) = (it.func.repr(value), it.func.repr(result));
        let (value, to) = (it.in_register(value), it.define(result));
        it.add(match how {
            Conversion::SignExtend | Conversion::Wrap => {
                let signed = how == Conversion::SignExtend;
                Op::Extract { signed, size: Size::of(into), to, value, low: 0, width: 32 }
            }
            _ => Op::Convert { how, from, into, to, value },
        });
    }

    fn overflowing(
        it: &mut Lowering<'_>,
        op: CheckedOp,
        operands: [Value; 2],
        wrapped: Value,
        _: bool,
    ) {
        let (size, left, right) = it.checked_operands(op, operands);
        let to = it.define(wrapped);
        it.add(Op::Overflowing { op, size, to, left, right });
    }

    fn checked(it: &mut Lowering<'_>, op: CheckedOp, operands: [Value; 2], result: Value) {
        if matches!(op, CheckedOp::Mul | CheckedOp::UMul) {
            return it.check_by_flags(op, operands, result);
        }
        let (size, left, right) = it.checked_operands(op, operands);
        let (to, way_out) = (it.define(result), it.way_out());
        it.add(Op::Checked { op, size, to, left, right, way_out });
    }

    #[inline]
    fn compare(
        it: &mut Lowering<'_>,
        how: Comparison,
        [left, right]: [Value; 2],
        _: bool,
    ) -> Test<Self> {
        match it.func.repr(left).is_float() {
            true => it.compare_floats(how, left, right),
            false => it.compare_integers(how, left, right),
        }
    }

    fn is_true(condition: InRegister) -> Test<Self> {
        Test::own(Question::NotZero(Size::S32, condition), true)
    }

    fn set(it: &mut Lowering<'_>, test: Test<Self>, result: lir::Value) {
        let to = it.write(result);
        it.add(Op::Set { test, to });
    }

    fn select(
        it: &mut Lowering<'_>,
        test: Test<Self>,
        repr: Repr,
        sides: [Side; 2],
        result: lir::Value,
    ) {
        let [yes, no] =
            sides.map(|(side, bits)| (repr.is_float() || bits != Some(0)).then(|| it.read(side)));
        let to = it.write(result);
        it.add(Op::Select { test, repr, to, yes, no });
    }

    #[inline]
    fn load(it: &mut Lowering<'_>, at: At, access: Access, result: Value) {
        it.load_value(at, access, result);
    }

    #[inline]
    fn store(it: &mut Lowering<'_>, at: At, access: Access, value: Value) {
        it.store_value(at, access, value);
    }

    fn atomic(it: &mut Lowering<'_>, op: hir::Op, operands: &[Value], results: &[Value]) {
        it.atomic_operation(op, operands, results);
    }

    fn field(it: &mut Lowering<'_>, base: Value, offset: Value, result: Value) {
        it.add_or_subtract(Alu::Add, Size::S64, base, offset, result);
    }

    fn step(
        it: &mut Lowering<'_>,
        step: Step,
        size: Size,
        mut value: lir::Value,
        result: lir::Value,
    ) {
        if let Step::Tag { shift, .. } = step {
            let shifted = it.temporary(Repr::I64);
            Self::step(it, Step::Shift(Shift::Left, shift), size, value, shifted);
            value = shifted;
        }
        if let Step::AtMost(most) = step {
            let most = it.literal(Repr::I64, most);
            let (left, right) = (it.read(value), Right::plain(it.read(most)));
            let (alu, flag) = (Alu::SubWithFlags, Flag::HIGHER);
            let test = Test::own(Question::Flags { alu, size, flag, left, right }, true);
            return Self::select(it, test, Repr::I64, [(most, None), (value, None)], result);
        }
        let value = it.read(value);
        let [integer, float] =
            if size == Size::S64 { [Repr::I64, Repr::F64] } else { [Repr::I32, Repr::F32] };
        let alu = |it: &mut Lowering<'_>, alu, left, right| Op::Alu {
            alu,
            size,
            to: it.write(result),
            left,
            right,
        };
        let bitcast =
            |to, from, into| Op::Convert { how: Conversion::Bitcast, from, into, to, value };
        let op = match step {
            Step::Add(right) | Step::Subtract(right) => {
                let right = Right::plain(it.read(right));
                alu(
                    it,
                    if matches!(step, Step::Add(_)) { Alu::Add } else { Alu::Sub },
                    Some(value),
                    right,
                )
            }
            Step::Negate => alu(it, Alu::Sub, None, Right::plain(value)),
            Step::AtMost(_) => unreachable!("it was selected above"),
            Step::And(bits) | Step::Or(bits) => {
                let mask = Mask::new(size, bits)
                    .map_or_else(|| Right::plain(it.read_literal(bits)), Right::Mask);
                alu(
                    it,
                    if matches!(step, Step::And(_)) { Alu::And } else { Alu::Or },
                    Some(value),
                    mask,
                )
            }
            Step::Tag { tag, .. } => alu(
                it,
                Alu::Add,
                Some(value),
                Right::Amount(Amount::new(tag.into()).expect("a byte fits")),
            ),
            Step::Multiply(factor) => {
                let factors = [value, it.read_literal(factor)];
                Op::MultiplyAdd {
                    subtracts: false,
                    size,
                    to: it.write(result),
                    factors,
                    addend: None,
                }
            }
            Step::MultiplyHigh { signed, factor } => {
                let right = it.read_literal(factor);
                Op::MultiplyHigh { signed, size, to: it.write(result), left: value, right }
            }
            Step::Shift(shift, count) => {
                Op::ShiftBy { shift, size, to: it.write(result), value, count }
            }
            Step::Extend { from, signed } => Op::Extract {
                signed,
                size,
                to: it.write(result),
                value,
                low: 0,
                width: from.bits(),
            },
            Step::FloatToBits => bitcast(it.write(result), float, integer),
            Step::BitsToFloat => bitcast(it.write(result), integer, float),
        };
        it.add(op);
    }
}

impl Lowering<'_> {
    fn read_literal(&mut self, bits: u64) -> InRegister {
        let literal = self.literal(Repr::I64, bits);
        self.read(literal)
    }

    #[inline]
    fn or_zero(&mut self, value: Value) -> OrZero {
        (self.constant(value) != Some(0)).then(|| self.in_register(value))
    }

    /// The flags of adding a negation are not those of a subtraction, so only a plain amount folds.
    fn checked_operands(
        &mut self,
        op: CheckedOp,
        [left, right]: [Value; 2],
    ) -> (Size, InRegister, Right<InRegister>) {
        let size = Size::of(self.func.repr(left));
        let bits = self.constant(right).filter(|_| !matches!(op, CheckedOp::Mul | CheckedOp::UMul));
        let amount = bits.and_then(|bits| Amount::new(bits & size.mask()));
        let left = self.in_register(left);
        (size, left, amount.map_or_else(|| Right::plain(self.in_register(right)), Right::Amount))
    }
}
