//! Arithmetic, on integers of up to 64 bits. Floats and `i128` are passed on from here.
//!
//! An `i8` or an `i16` is computed as an `i32`. Its upper bits are set right only for an operation
//! whose result depends on them.

use super::held::{Form, Held};
use super::{Kind, Refusal, Result, Translator};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use phinch_hir::{BinaryOp, CheckedOp, Comparison, Definition, Op, TrapCode, UnaryOp, Value};

/// How deeply the condition of a Spectre guard may nest.
const GUARD_DEPTH: u8 = 4;

impl Translator<'_> {
    #[inline]
    pub(super) fn unary(&mut self, opcode: Opcode, operand: Held, to: Kind) -> Result<Held> {
        match opcode {
            Opcode::Uextend => Ok(self.widen(operand, to, false)),
            Opcode::Sextend => Ok(self.widen(operand, to, true)),
            Opcode::Ireduce => Ok(self.narrow(operand, to)),
            _ if operand.kind.is_float() || to.is_float() => self.float_unary(opcode, operand, to),
            _ => self.integer_unary(opcode, operand, to),
        }
    }

    pub(super) fn integer_unary(
        &mut self,
        opcode: Opcode,
        operand: Held,
        to: Kind,
    ) -> Result<Held> {
        let kind = operand.kind;
        match opcode {
            Opcode::Bmask => {
                let truth =
                    Held::flag(if to == Kind::I128 { Kind::I64 } else { to }, self.truth(operand));
                let one = self.bits(truth);
                let mask = self.b.neg(one);
                return Ok(Held::loose(to, mask));
            }
            Opcode::Iabs => {
                let zero = self.constant(kind, 0);
                let is_negative = self.compare(IntCC::SignedLessThan, operand, zero);
                let negated = self.integer_unary(Opcode::Ineg, operand, to)?;
                return Ok(self.select(is_negative, negated, operand));
            }
            Opcode::Cls => {
                let (top, one) =
                    (self.constant(Kind::I32, kind.bits() - 1), self.constant(kind, 1));
                let signs = self.binary(Opcode::Sshr, operand, top)?;
                let differences = self.binary(Opcode::Bxor, operand, signs)?;
                let zeros = self.integer_unary(Opcode::Clz, differences, to)?;
                return self.binary(Opcode::Isub, zeros, one);
            }
            _ if kind == Kind::I128 => return self.wide_unary(opcode, operand),
            _ => {}
        }
        let unused = if kind.is_narrow() { 32 - kind.bits() } else { 0 };
        let value = match opcode {
            Opcode::Clz | Opcode::Popcnt => self.unsigned(operand),
            _ => self.bits(operand),
        };
        let exact = match opcode {
            Opcode::Ineg => return Ok(Held::loose(kind, self.b.neg(value))),
            Opcode::Bnot => return Ok(Held::loose(kind, self.b.not(value))),
            Opcode::Popcnt => self.count_ones(value, kind),
            Opcode::Clz => {
                let zeros = self.b.clz(value);
                if unused == 0 { zeros } else { self.b.sub(zeros, unused) }
            }
            Opcode::Ctz => {
                let stopped = if unused == 0 { value } else { self.b.or(value, 1 << kind.bits()) };
                self.b.ctz(stopped)
            }
            Opcode::Bitrev | Opcode::Bswap => {
                let how =
                    if opcode == Opcode::Bswap { UnaryOp::ByteSwap } else { UnaryOp::BitReverse };
                let reversed = self.b.unary(how, value);
                if unused == 0 { reversed } else { self.b.ushr(reversed, unused) }
            }
            _ => return Err(Refusal::Instruction(opcode)),
        };
        Ok(Held::exact(kind, exact))
    }

    /// Of a value that is held as `kind` is.
    pub(super) fn count_ones(&mut self, value: Value, kind: Kind) -> Value {
        if self.settings.has_popcnt {
            return self.b.popcnt(value);
        }
        let bits = 8 * i64::from(kind.repr().bytes());
        let repeated = |byte: u64| ((u64::MAX >> (64 - bits)) / 0xff * byte) as i64;
        let mut sums = value;
        for (width, pattern) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            let shifted = self.b.ushr(sums, width);
            let halves = [sums, shifted].map(|it| self.b.and(it, repeated(pattern)));
            sums = self.b.add(halves[0], halves[1]);
        }
        // The product has the sum of all the bytes in its top one.
        let product = self.b.mul(sums, repeated(1));
        self.b.ushr(product, bits - 8)
    }

    #[inline]
    pub(super) fn binary(&mut self, opcode: Opcode, left: Held, right: Held) -> Result<Held> {
        let kind = left.kind;
        let operator = match opcode {
            _ if kind.is_float() => return self.float_binary(opcode, left, right),
            Opcode::Smin => return Ok(self.choose(IntCC::SignedLessThan, left, right)),
            Opcode::Smax => return Ok(self.choose(IntCC::SignedGreaterThan, left, right)),
            Opcode::Umin => return Ok(self.choose(IntCC::UnsignedLessThan, left, right)),
            Opcode::Umax => return Ok(self.choose(IntCC::UnsignedGreaterThan, left, right)),
            _ if kind == Kind::I128 => return self.wide_binary(opcode, left, right),
            Opcode::Iadd if left.form == Form::Pointer => return Ok(self.advance(left, right)),
            Opcode::Iadd if right.form == Form::Pointer => return Ok(self.advance(right, left)),
            Opcode::Iadd => BinaryOp::Add,
            Opcode::Isub => BinaryOp::Sub,
            Opcode::Imul => BinaryOp::Mul,
            Opcode::Band => return Ok(self.bitwise(BinaryOp::And, left, right)),
            Opcode::Bor => return Ok(self.bitwise(BinaryOp::Or, left, right)),
            Opcode::Bxor => return Ok(self.bitwise(BinaryOp::Xor, left, right)),
            Opcode::Ishl => return Ok(self.shift(BinaryOp::Shl, left, right)),
            Opcode::Ushr => return Ok(self.shift(BinaryOp::UShr, left, right)),
            Opcode::Sshr => return Ok(self.shift(BinaryOp::Shr, left, right)),
            Opcode::Rotl => return Ok(self.shift(BinaryOp::Rotl, left, right)),
            Opcode::Rotr => return Ok(self.shift(BinaryOp::Rotr, left, right)),
            Opcode::Udiv => return Ok(self.divide(BinaryOp::UDiv, left, right)),
            Opcode::Urem => return Ok(self.divide(BinaryOp::URem, left, right)),
            Opcode::Sdiv => return Ok(self.divide(BinaryOp::Div, left, right)),
            Opcode::Srem => return Ok(self.divide(BinaryOp::Rem, left, right)),
            Opcode::Umulhi => return Ok(self.high_product(left, right, false)),
            Opcode::Smulhi => return Ok(self.high_product(left, right, true)),
            Opcode::Iconcat => return self.concatenate(left, right),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let (left, right) = self.ordered(operator != BinaryOp::Sub, left, right);
        let (left, right) = (self.bits(left), self.bits(right));
        Ok(Held::loose(kind, self.b.binary(operator, left, right)))
    }

    /// With any literal on the right, where lowering looks for it.
    #[inline]
    fn ordered(&self, commutes: bool, left: Held, right: Held) -> (Held, Held) {
        if commutes && self.known(left).is_some() { (right, left) } else { (left, right) }
    }

    #[inline]
    fn advance(&mut self, pointer: Held, offset: Held) -> Held {
        if let Some(bits) = self.known(offset) {
            return self.displaced(pointer, bits as i64);
        }
        let offset = self.bits(offset);
        let sum = Held::pointer(self.indexed(pointer.low, offset));
        Held { displacement: pointer.displacement, ..sum }
    }

    fn bitwise(&mut self, operator: BinaryOp, left: Held, right: Held) -> Held {
        let (left, right) = self.ordered(true, left, right);
        match (operator, left.form, right.form, self.known(right)) {
            (_, Form::Flag, Form::Flag, _) => {
                return Held::flag(left.kind, self.b.binary(operator, left.low, right.low));
            }
            (BinaryOp::And, Form::Flag, _, Some(bits)) if bits & 1 == 1 => return left,
            (BinaryOp::Xor, Form::Flag, _, Some(1)) => {
                return Held::flag(left.kind, self.b.not(left.low));
            }
            _ => {}
        }
        let is_loose = match operator {
            BinaryOp::And => left.form == Form::Loose && right.form == Form::Loose,
            _ => left.form == Form::Loose || right.form == Form::Loose,
        };
        let operands = (self.bits(left), self.bits(right));
        let result = self.b.binary(operator, operands.0, operands.1);
        if is_loose { Held::loose(left.kind, result) } else { Held::exact(left.kind, result) }
    }

    /// A shift's count, held as `kind` is. HIR takes it modulo 32 or 64, and any other width is
    /// done here.
    pub(super) fn count(&mut self, count: Held, kind: Kind) -> Value {
        let mask = kind.bits() - 1;
        if let Some(bits) = self.known(count) {
            return self.b.literal(kind.repr(), bits & mask as u64);
        }
        // Every count has the seven bits that matter.
        let own = if count.kind.repr() == Kind::I32.repr() { Kind::I32 } else { Kind::I64 };
        let count = Held::exact(own, self.bits(count));
        let count = match kind {
            Kind::I64 | Kind::I128 => self.widen(count, Kind::I64, false),
            _ => self.narrow(count, Kind::I32),
        };
        if kind.is_narrow() { self.b.and(count.low, mask) } else { count.low }
    }

    fn shift(&mut self, operator: BinaryOp, operand: Held, count: Held) -> Held {
        let kind = operand.kind;
        let count = self.count(count, kind);
        let value = match operator {
            BinaryOp::Shl => self.bits(operand),
            _ => self.extended(operand, operator == BinaryOp::Shr),
        };
        match operator {
            BinaryOp::UShr => Held::exact(kind, self.b.ushr(value, count)),
            BinaryOp::Rotl | BinaryOp::Rotr if kind.is_narrow() => {
                // An `i32` that is full of copies rotates as each of them should.
                let copies = self.b.mul(value, (u64::from(u32::MAX) / kind.mask()) as i64);
                Held::loose(kind, self.b.binary(operator, copies, count))
            }
            _ => Held::loose(kind, self.b.binary(operator, value, count)),
        }
    }

    fn divide(&mut self, operator: BinaryOp, left: Held, right: Held) -> Held {
        let (kind, signed) = (left.kind, matches!(operator, BinaryOp::Div | BinaryOp::Rem));
        let (left, right) = (self.extended(left, signed), self.extended(right, signed));
        let result = self.b.binary(operator, left, right);
        if kind.is_narrow() && operator == BinaryOp::Div {
            let overflows = self.b.eq(result, 1 << (kind.bits() - 1));
            self.b.trap_if(overflows, TrapCode::Overflow);
        }
        if signed { Held::loose(kind, result) } else { Held::exact(kind, result) }
    }

    fn high_product(&mut self, left: Held, right: Held, signed: bool) -> Held {
        let kind = left.kind;
        let (left, right) = (self.extended(left, signed), self.extended(right, signed));
        if kind.is_narrow() {
            let product = self.b.mul(left, right);
            return Held::loose(kind, self.b.ushr(product, kind.bits()));
        }
        let operator = if signed { BinaryOp::MulHigh } else { BinaryOp::UMulHigh };
        Held::exact(kind, self.b.binary(operator, left, right))
    }

    /// The left operand if it compares so with the right, and otherwise the right.
    fn choose(&mut self, how: IntCC, left: Held, right: Held) -> Held {
        let holds = self.compare(how, left, right);
        self.select(holds, left, right)
    }

    fn concatenate(&mut self, low: Held, high: Held) -> Result<Held> {
        let whole = match low.kind {
            Kind::I8 => Kind::I16,
            Kind::I16 => Kind::I32,
            Kind::I32 => Kind::I64,
            _ => return Ok(Held::pair(self.bits(low), self.bits(high))),
        };
        let count = self.constant(Kind::I32, low.kind.bits());
        let (low, high) = (self.widen(low, whole, false), self.widen(high, whole, false));
        let high = self.shift(BinaryOp::Shl, high, count);
        self.binary(Opcode::Bor, low, high)
    }

    pub(super) fn split(&mut self, whole: Held) -> Result<[Held; 2]> {
        let half = match whole.kind {
            Kind::I16 => Kind::I8,
            Kind::I32 => Kind::I16,
            Kind::I64 => Kind::I32,
            Kind::I128 => return Ok([whole.low, whole.high].map(|it| Held::exact(Kind::I64, it))),
            _ => return Err(Refusal::Invalid),
        };
        let count = self.constant(Kind::I32, half.bits());
        let high = self.shift(BinaryOp::UShr, whole, count);
        Ok([self.narrow(whole, half), self.narrow(high, half)])
    }

    /// The wrapped result, and whether it overflowed.
    pub(super) fn overflowing(
        &mut self,
        opcode: Opcode,
        left: Held,
        right: Held,
    ) -> Result<[Held; 2]> {
        let (checked, operator, signed) = match opcode {
            Opcode::SaddOverflow => (CheckedOp::Add, BinaryOp::Add, true),
            Opcode::SsubOverflow => (CheckedOp::Sub, BinaryOp::Sub, true),
            Opcode::SmulOverflow => (CheckedOp::Mul, BinaryOp::Mul, true),
            Opcode::UaddOverflow => (CheckedOp::UAdd, BinaryOp::Add, false),
            Opcode::UsubOverflow => (CheckedOp::USub, BinaryOp::Sub, false),
            Opcode::UmulOverflow => (CheckedOp::UMul, BinaryOp::Mul, false),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let kind = left.kind;
        let (result, overflowed) = if kind == Kind::I128 {
            self.wide_overflowing(opcode, left, right)?
        } else {
            let (left, right) = (self.extended(left, signed), self.extended(right, signed));
            if kind.is_narrow() {
                let whole = self.b.binary(operator, left, right);
                let kept = self.extended(Held::loose(kind, whole), signed);
                (Held::loose(kind, whole), self.b.ne(whole, kept))
            } else {
                let (result, overflowed) = self.b.overflowing(checked, left, right);
                (Held::exact(kind, result), overflowed)
            }
        };
        Ok([result, Held::flag(Kind::I8, overflowed)])
    }

    /// As [`overflowing`](Self::overflowing), with a carry or a borrow that comes in.
    pub(super) fn carrying(&mut self, opcode: Opcode, operands: [Held; 3]) -> Result<[Held; 2]> {
        let step = match opcode {
            Opcode::SaddOverflowCin => Opcode::SaddOverflow,
            Opcode::UaddOverflowCin => Opcode::UaddOverflow,
            Opcode::SsubOverflowBin => Opcode::SsubOverflow,
            Opcode::UsubOverflowBin => Opcode::UsubOverflow,
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let [left, right, carry] = operands;
        let carry = Held::flag(Kind::I8, self.truth(carry));
        let carry = self.widen(carry, left.kind, false);
        let [partial, first] = self.overflowing(step, left, right)?;
        let [result, second] = self.overflowing(step, partial, carry)?;
        // If both steps overflow, the second has undone the first.
        Ok([result, self.bitwise(BinaryOp::Xor, first, second)])
    }

    pub(super) fn ternary(&mut self, opcode: Opcode, operands: [Held; 3]) -> Result<Held> {
        let [first, second, third] = operands;
        let (kind, integer) = (second.kind, second.kind.integer());
        match opcode {
            Opcode::Select => {
                let condition = self.truth(first);
                Ok(self.select(condition, second, third))
            }
            Opcode::SelectSpectreGuard => {
                self.refuse_barrier()?;
                let condition = self.truth(first);
                let (second, third) = (self.bitcast(second, integer), self.bitcast(third, integer));
                let chosen = self.guarded(condition, [second, third], GUARD_DEPTH)?;
                Ok(self.bitcast(chosen, kind))
            }
            Opcode::Bitselect => {
                let differences = self.binary(Opcode::Bxor, second, third)?;
                let chosen = self.binary(Opcode::Band, differences, first)?;
                self.binary(Opcode::Bxor, chosen, third)
            }
            Opcode::Fma => self.fused(operands),
            _ => Err(Refusal::Instruction(opcode)),
        }
    }

    /// A choice between integers with no branch. Only one by a single comparison of integers is sure
    /// to have none, so any other condition is taken apart.
    fn guarded(&mut self, condition: Value, [yes, no]: [Held; 2], depth: u8) -> Result<Held> {
        let func = self.b.function();
        let made = match func.definition(condition) {
            Definition::Result(inst) if depth > 0 => Some((func.op(inst), func.operands(inst))),
            _ => None,
        };
        match made {
            Some((Op::Compare(_), &[left, _])) if !func.repr(left).is_float() => {
                Ok(self.select(condition, yes, no))
            }
            Some((Op::Unary(UnaryOp::Not), &[inner])) => self.guarded(inner, [no, yes], depth - 1),
            Some((Op::Binary(operator @ (BinaryOp::And | BinaryOp::Or)), &[first, second])) => {
                let rest = self.guarded(second, [yes, no], depth - 1)?;
                let choices = if operator == BinaryOp::Or { [yes, rest] } else { [rest, no] };
                self.guarded(first, choices, depth - 1)
            }
            _ => Err(Refusal::Feature("a Spectre guard that does not compare integers")),
        }
    }

    /// The code generator has no `csdb` to put after a guard against speculation.
    pub(super) fn refuse_barrier(&self) -> Result {
        if self.settings.wants_speculation_barriers {
            return Err(Refusal::Setting("use_csdb=true".into()));
        }
        Ok(())
    }

    pub(super) fn select(&mut self, condition: Value, if_true: Held, if_false: Held) -> Held {
        let kind = if_true.kind;
        if if_true.form == Form::Pointer || if_false.form == Form::Pointer {
            let (left, right) = (self.pointer(if_true), self.pointer(if_false));
            return Held::pointer(self.b.select(condition, left, right));
        }
        let (left, right) = (self.bits(if_true), self.bits(if_false));
        let low = self.b.select(condition, left, right);
        if kind == Kind::I128 {
            return Held::pair(low, self.b.select(condition, if_true.high, if_false.high));
        }
        let is_loose = if_true.form == Form::Loose || if_false.form == Form::Loose;
        if is_loose { Held::loose(kind, low) } else { Held::exact(kind, low) }
    }

    #[inline]
    pub(super) fn compare(&mut self, how: IntCC, left: Held, right: Held) -> Value {
        if left.kind == Kind::I128 {
            return self.wide_compare(how, left, right);
        }
        if left.form == Form::Flag {
            match (how, self.known(right)) {
                (IntCC::NotEqual, Some(0)) | (IntCC::Equal, Some(1)) => return left.low,
                (IntCC::Equal, Some(0)) | (IntCC::NotEqual, Some(1)) => {
                    return self.b.not(left.low);
                }
                _ => {}
            }
        }
        let signed = how.unsigned() != how;
        let (left, right) = (self.extended(left, signed), self.extended(right, signed));
        self.b.compare(comparison(how), left, right)
    }
}

#[inline]
pub(super) fn comparison(how: IntCC) -> Comparison {
    match how {
        IntCC::Equal => Comparison::Eq,
        IntCC::NotEqual => Comparison::Ne,
        IntCC::SignedLessThan => Comparison::Lt,
        IntCC::SignedLessThanOrEqual => Comparison::Le,
        IntCC::SignedGreaterThan => Comparison::Gt,
        IntCC::SignedGreaterThanOrEqual => Comparison::Ge,
        IntCC::UnsignedLessThan => Comparison::ULt,
        IntCC::UnsignedLessThanOrEqual => Comparison::ULe,
        IntCC::UnsignedGreaterThan => Comparison::UGt,
        IntCC::UnsignedGreaterThanOrEqual => Comparison::UGe,
    }
}
