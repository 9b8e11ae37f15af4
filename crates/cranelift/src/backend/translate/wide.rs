//! Arithmetic on `i128`, as two `i64`, with no branch.

use super::held::Held;
use super::integers::comparison;
use super::{Kind, Refusal, Result, Translator};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use phinch_hir::{BinaryOp, Conversion, Repr, UnaryOp, Value};

impl Translator<'_> {
    pub(super) fn wide_unary(&mut self, opcode: Opcode, operand: Held) -> Result<Held> {
        let Held { low, high, .. } = operand;
        let count = match opcode {
            Opcode::Bnot => return Ok(Held::pair(self.b.not(low), self.b.not(high))),
            Opcode::Ineg => {
                let zero = self.constant(Kind::I128, 0);
                return self.wide_binary(Opcode::Isub, zero, operand);
            }
            Opcode::Bitrev | Opcode::Bswap => {
                let how =
                    if opcode == Opcode::Bswap { UnaryOp::ByteSwap } else { UnaryOp::BitReverse };
                return Ok(Held::pair(self.b.unary(how, high), self.b.unary(how, low)));
            }
            Opcode::Popcnt => {
                let counts = [low, high].map(|half| self.count_ones(half, Kind::I64));
                self.b.add(counts[0], counts[1])
            }
            Opcode::Clz => self.count_zeros(UnaryOp::Clz, high, low),
            Opcode::Ctz => self.count_zeros(UnaryOp::Ctz, low, high),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        Ok(Held::pair(count, self.b.i64(0)))
    }

    fn count_zeros(&mut self, how: UnaryOp, first: Value, second: Value) -> Value {
        let (near, far) = (self.b.unary(how, first), self.b.unary(how, second));
        let (far, is_far) = (self.b.add(far, 64), self.b.eq(first, 0));
        self.b.select(is_far, far, near)
    }

    pub(super) fn wide_binary(&mut self, opcode: Opcode, left: Held, right: Held) -> Result<Held> {
        Ok(match opcode {
            Opcode::Band => self.by_halves(BinaryOp::And, left, right),
            Opcode::Bor => self.by_halves(BinaryOp::Or, left, right),
            Opcode::Bxor => self.by_halves(BinaryOp::Xor, left, right),
            Opcode::Iadd | Opcode::Isub => {
                let operator = if opcode == Opcode::Iadd { BinaryOp::Add } else { BinaryOp::Sub };
                let Held { low, high, .. } = self.by_halves(operator, left, right);
                let carry = match operator {
                    BinaryOp::Add => self.b.ult(low, left.low),
                    _ => self.b.ult(left.low, right.low),
                };
                let carry = self.b.convert(Conversion::ZeroExtend, Repr::I64, carry);
                Held::pair(low, self.b.binary(operator, high, carry))
            }
            Opcode::Imul => {
                let mut high = self.b.binary(BinaryOp::UMulHigh, left.low, right.low);
                for (one, other) in [(left.low, right.high), (left.high, right.low)] {
                    let cross = self.b.mul(one, other);
                    high = self.b.add(high, cross);
                }
                Held::pair(self.b.mul(left.low, right.low), high)
            }
            Opcode::Ishl | Opcode::Ushr | Opcode::Sshr => {
                let count = self.count(right, Kind::I128);
                self.wide_shift(opcode, left, count)
            }
            Opcode::Rotl | Opcode::Rotr => {
                let count = self.count(right, Kind::I128);
                let rest = match self.b.function().constant(count) {
                    Some(count) => self.b.i64(128 - count as i64),
                    None => self.b.neg(count),
                };
                let (up, down) = if opcode == Opcode::Rotl { (count, rest) } else { (rest, count) };
                let up = self.wide_shift(Opcode::Ishl, left, up);
                let down = self.wide_shift(Opcode::Ushr, left, down);
                self.by_halves(BinaryOp::Or, up, down)
            }
            _ => return Err(Refusal::Instruction(opcode)),
        })
    }

    fn by_halves(&mut self, operator: BinaryOp, left: Held, right: Held) -> Held {
        let low = self.b.binary(operator, left.low, right.low);
        Held::pair(low, self.b.binary(operator, left.high, right.high))
    }

    /// By the count modulo 128. Bits move from the `source` half into the `sink`.
    fn wide_shift(&mut self, opcode: Opcode, operand: Held, count: Value) -> Held {
        let Held { low, high, .. } = operand;
        let (source, sink, along, against) = match opcode {
            Opcode::Ishl => (low, high, BinaryOp::Shl, BinaryOp::UShr),
            _ => (high, low, BinaryOp::UShr, BinaryOp::Shl),
        };
        let (operator, fill) = match opcode {
            Opcode::Sshr => (BinaryOp::Shr, self.b.shr(high, 63)),
            _ => (along, self.b.i64(0)),
        };
        let (source, sink) = if let Some(known) = self.b.function().constant(count) {
            let within = known as i64 & 63;
            let shifted =
                if within == 0 { source } else { self.b.binary(operator, source, within) };
            match known & 127 {
                0 => (source, sink),
                64.. => (fill, shifted),
                _ => {
                    let crossing = self.b.binary(against, source, 64 - within);
                    let rest = self.b.binary(along, sink, within);
                    (shifted, self.b.or(rest, crossing))
                }
            }
        } else {
            let shifted = self.b.binary(operator, source, count);
            // In two steps, so that a count of 0 lets nothing cross.
            let (nearly, complement) = (self.b.binary(against, source, 1), self.b.not(count));
            let crossing = self.b.binary(against, nearly, complement);
            let rest = self.b.binary(along, sink, count);
            let (near, half) = (self.b.or(rest, crossing), self.b.and(count, 64));
            let is_far = self.b.ne(half, 0);
            (self.b.select(is_far, fill, shifted), self.b.select(is_far, shifted, near))
        };
        if opcode == Opcode::Ishl { Held::pair(source, sink) } else { Held::pair(sink, source) }
    }

    pub(super) fn wide_overflowing(
        &mut self,
        opcode: Opcode,
        left: Held,
        right: Held,
    ) -> Result<(Held, Value)> {
        let is_sum = match opcode {
            Opcode::UaddOverflow | Opcode::SaddOverflow => true,
            Opcode::UsubOverflow | Opcode::SsubOverflow => false,
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let result =
            self.wide_binary(if is_sum { Opcode::Iadd } else { Opcode::Isub }, left, right)?;
        // A difference overflows just when the sum that undoes it does.
        let (term, sum) = if is_sum { (left, result) } else { (result, left) };
        if matches!(opcode, Opcode::UaddOverflow | Opcode::UsubOverflow) {
            return Ok((result, self.wide_compare(IntCC::UnsignedLessThan, sum, right)));
        }
        let changes = (self.b.xor(sum.high, term.high), self.b.xor(sum.high, right.high));
        let both = self.b.and(changes.0, changes.1);
        Ok((result, self.b.lt(both, 0)))
    }

    pub(super) fn wide_compare(&mut self, how: IntCC, left: Held, right: Held) -> Value {
        if matches!(how, IntCC::Equal | IntCC::NotEqual) {
            let Held { low, high, .. } = self.by_halves(BinaryOp::Xor, left, right);
            let differences = self.b.or(low, high);
            return self.b.compare(comparison(how), differences, 0);
        }
        let by_low = self.b.compare(comparison(how.unsigned()), left.low, right.low);
        let by_high = self.b.compare(comparison(how), left.high, right.high);
        let is_tie = self.b.eq(left.high, right.high);
        self.b.select(is_tie, by_low, by_high)
    }
}
