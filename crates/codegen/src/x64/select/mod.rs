//! Instruction selection for x86-64.

mod atomics;
mod conditions;
mod floats;
mod integers;
mod memory;

use super::instruction::{Address, Alu, Flag, Op, Question, Source, X64};
use crate::instruction::{InRegister, Size, Test};
use crate::lower::{self, At, Select, Side, Step};
use phinch_hir::{
    self as hir, Access, BinaryOp, CheckedOp, Comparison, Conversion, Repr, UnaryOp, Value,
};
use phinch_lir as lir;

type Lowering<'a> = lower::Lowering<'a, X64>;

impl Select for X64 {
    #[inline]
    fn binary(it: &mut Lowering<'_>, op: BinaryOp, left: Value, right: Value, result: Value) {
        match it.func.repr(left) {
            repr if repr.is_float() => it.float_binary(op, Size::of(repr), left, right, result),
            repr => it.integer_binary(op, Size::of(repr), left, right, result),
        }
    }

    fn unary(it: &mut Lowering<'_>, op: UnaryOp, value: Value, result: Value) {
        let (repr, size) = (it.func.repr(value), Size::of(it.func.repr(value)));
        match op {
            UnaryOp::Extend8 => it.extend(Size::S8, size, true, value, result),
            UnaryOp::Extend16 => it.extend(Size::S16, size, true, value, result),
            UnaryOp::Extend32 => it.extend(Size::S32, size, true, value, result),
            UnaryOp::BitReverse => it.reverse_bits(size, value, result),
            _ => {
                // Tying the counts too hides their false dependence on the result's register.
                let value = it.in_register(value);
                let to = it.define_over(result, value);
                it.add(match repr {
                    Repr::Bool => Op::Alu { alu: Alu::Xor, size, to, right: Source::Immediate(1) },
                    Repr::F32 | Repr::F64 => Op::FloatUnary { op, size, to },
                    _ => Op::Unary { op, size, to },
                });
            }
        }
    }

    fn multiply_add(it: &mut Lowering<'_>, [left, right, addend]: [Value; 3], result: Value) {
        if !it.input.setting.is_modern {
            return it.refuse("x86-64-v2 has no `fma`; see `Options::modern`".into());
        }
        let size = Size::of(it.func.repr(left));
        let (left, right, addend) =
            (it.in_register(left), it.float_operand(right), it.in_register(addend));
        let to = it.define_over(result, addend);
        it.add(Op::MultiplyAdd { size, to, left, right });
    }

    fn convert(it: &mut Lowering<'_>, how: Conversion, value: Value, result: Value) {
        match how {
            Conversion::SignExtend => it.extend(Size::S32, Size::S64, true, value, result),
            Conversion::Wrap => it.extend(Size::S32, Size::S32, false, value, result),
            _ => {
                let (from, into) = (it.func.repr(value), it.func.repr(result));
                let (value, to) = (it.in_register(value), it.define(result));
                it.add(Op::Convert { how, from, into, to, value });
            }
        }
    }

    fn overflowing(
        it: &mut Lowering<'_>,
        op: CheckedOp,
        operands: [Value; 2],
        wrapped: Value,
        is_asked: bool,
    ) {
        it.overflowing_arithmetic(op, operands, wrapped, is_asked);
    }

    fn checked(it: &mut Lowering<'_>, op: CheckedOp, [left, right]: [Value; 2], result: Value) {
        if op == CheckedOp::UMul {
            return it.check_by_flags(op, [left, right], result);
        }
        let size = Size::of(it.func.repr(left));
        let (left, right) = (it.in_register(left), it.immediate_or_anywhere(right));
        let (to, way_out) = (it.define_over(result, left), it.way_out());
        it.add(Op::Checked { op, size, to, right, way_out });
    }

    #[inline]
    fn compare(
        it: &mut Lowering<'_>,
        how: Comparison,
        [left, right]: [Value; 2],
        may_load: bool,
    ) -> Test<Self> {
        match it.func.repr(left).is_float() {
            true => it.compare_floats(how, left, right),
            false => it.compare_integers(how, left, right, may_load),
        }
    }

    fn is_true(condition: InRegister) -> Test<Self> {
        let (left, right) = (condition.into(), Source::Immediate(0));
        Test::own(Question::Compare { size: Size::S32, flag: Flag::NotEqual, left, right }, true)
    }

    fn set(it: &mut Lowering<'_>, test: Test<Self>, result: lir::Value) {
        let to = it.write(result);
        it.add(Op::Set { test, to });
    }

    fn select(
        it: &mut Lowering<'_>,
        test: Test<Self>,
        repr: Repr,
        [yes, no]: [Side; 2],
        result: lir::Value,
    ) {
        let yes = match yes {
            (constant, Some(_)) if !repr.is_float() => it.read(constant).into(),
            side => it.read_as_it_is(side),
        };
        let no = it.read(no.0);
        let to = it.write_over(result, no);
        it.add(match repr.is_float() {
            true => Op::SelectFloat { test, to, yes },
            false => Op::Select { test, size: Size::of(repr), to, yes },
        });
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
        let (address, to) = (it.use_mode(it.sum(base, offset, 0)), it.define(result));
        it.add(Op::Address { size: Size::S64, to, address });
    }

    fn step(it: &mut Lowering<'_>, step: Step, size: Size, value: lir::Value, result: lir::Value) {
        let integer = if size == Size::S64 { Repr::I64 } else { Repr::I32 };
        let float = if size == Size::S64 { Repr::F64 } else { Repr::F32 };
        let bitcast = |it: &mut Lowering<'_>, from, into| {
            let (value, to) = (it.read(value), it.write(result));
            Op::Convert { how: Conversion::Bitcast, from, into, to, value }
        };
        let alu = |it: &mut Lowering<'_>, alu, right| {
            let left = it.read(value);
            Op::Alu { alu, size, to: it.write_over(result, left), right }
        };
        let op = match step {
            Step::Add(right) | Step::Subtract(right) => {
                let right = it.read(right).into();
                alu(it, if matches!(step, Step::Add(_)) { Alu::Add } else { Alu::Sub }, right)
            }
            Step::And(mask) | Step::Or(mask) => {
                let mask = it.constant_source(size, mask);
                alu(it, if matches!(step, Step::And(_)) { Alu::And } else { Alu::Or }, mask)
            }
            Step::AtMost(most) => {
                let most = it.literal(integer, most);
                let (left, right) = (it.read(value).into(), it.read(most).into());
                let test =
                    Test::own(Question::Compare { size, flag: Flag::Above, left, right }, true);
                return Self::select(it, test, integer, [(most, None), (value, None)], result);
            }
            Step::Negate => {
                let value = it.read(value);
                Op::Unary { op: UnaryOp::Neg, size, to: it.write_over(result, value) }
            }
            Step::Multiply(factor) => {
                let (left, right) = (it.read(value), it.constant_source(size, factor));
                Op::Multiply { size, to: it.write_over(result, left), left: left.into(), right }
            }
            Step::MultiplyHigh { signed, factor } => {
                let factor = it.literal(Repr::I64, factor);
                return it.multiply_high(size, signed, factor, value, result);
            }
            Step::Shift(shift, count) => return it.shift_by(shift, size, value, count, result),
            Step::Tag { tag, shift: 1 } => {
                let address = Address::multiple(it.read(value), 0, tag.into());
                Op::Address { size, to: it.write(result), address }
            }
            Step::Tag { tag, shift } => {
                let shifted = it.temporary(Repr::I64);
                it.shift_by(crate::instruction::Shift::Left, size, value, shift, shifted);
                let (left, to) = (it.read(shifted), it.write(result));
                Op::Add { size, to, left, right: Source::Immediate(tag.into()) }
            }
            Step::Extend { from, signed } => {
                let (source, to) = (it.read_anywhere(value).into(), it.write(result));
                Op::Extend { from, size, signed, to, source }
            }
            Step::FloatToBits => bitcast(it, float, integer),
            Step::BitsToFloat => bitcast(it, integer, float),
        };
        it.add(op);
    }
}
