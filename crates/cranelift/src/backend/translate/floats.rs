//! Arithmetic on `f32` and `f64`, and conversions to and from them.

use super::super::settings::Means;
use super::held::Held;
use super::{Kind, Refusal, Result, Translator};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use phinch_hir::{BinaryOp, Comparison, Conversion, TrapCode, UnaryOp, Value};

impl Translator<'_> {
    pub(super) fn float_unary(&mut self, opcode: Opcode, operand: Held, to: Kind) -> Result<Held> {
        let value = operand.low;
        let operator = match opcode {
            _ if operand.kind == Kind::I128 || to == Kind::I128 => {
                return Err(Refusal::Feature("a conversion between i128 and a float"));
            }
            Opcode::Fneg => return Ok(Held::exact(to, self.b.neg(value))),
            Opcode::Fabs => return Ok(Held::exact(to, self.b.abs(value))),
            Opcode::Sqrt => UnaryOp::Sqrt,
            Opcode::Ceil => UnaryOp::Ceil,
            Opcode::Floor => UnaryOp::Floor,
            Opcode::Trunc => UnaryOp::Trunc,
            Opcode::Nearest => UnaryOp::Nearest,
            Opcode::Fpromote | Opcode::Fdemote => {
                let resized = self.b.convert(Conversion::Resize, to.repr(), value);
                return Ok(self.computed(to, resized));
            }
            Opcode::FcvtFromSint | Opcode::FcvtFromUint => {
                let signed = opcode == Opcode::FcvtFromSint;
                let is_whole = !signed && !operand.kind.is_narrow();
                let how = if is_whole { Conversion::UIntToFloat } else { Conversion::IntToFloat };
                let integer = self.extended(operand, signed);
                return Ok(Held::exact(to, self.b.convert(how, to.repr(), integer)));
            }
            Opcode::FcvtToSint => return Ok(self.truncate(Conversion::FloatToInt, value, to)),
            Opcode::FcvtToUint => return Ok(self.truncate(Conversion::FloatToUInt, value, to)),
            Opcode::FcvtToSintSat => {
                return Ok(self.truncate(Conversion::FloatToIntSaturating, value, to));
            }
            Opcode::FcvtToUintSat => {
                return Ok(self.truncate(Conversion::FloatToUIntSaturating, value, to));
            }
            Opcode::Bnot => {
                let bits = self.bitcast(operand, to.integer());
                let inverted = self.integer_unary(opcode, bits, bits.kind)?;
                return Ok(self.bitcast(inverted, to));
            }
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let result = if operator == UnaryOp::Sqrt || self.settings.rounding == Means::Instruction {
            self.b.unary(operator, value)
        } else {
            self.call_library(self.declarations.library(opcode, to)?, &[value])
        };
        Ok(self.computed(to, result))
    }

    fn truncate(&mut self, how: Conversion, float: Value, to: Kind) -> Held {
        let mut value = self.b.convert(how, to.repr(), float);
        if to.is_narrow() {
            let greatest = to.mask() as i64;
            let bounds: &[_] = match how {
                Conversion::FloatToInt | Conversion::FloatToIntSaturating => {
                    &[(Comparison::Gt, greatest / 2), (Comparison::Lt, !(greatest / 2))]
                }
                _ => &[(Comparison::UGt, greatest)],
            };
            for &(beyond, bound) in bounds {
                let is_beyond = self.b.compare(beyond, value, bound);
                if how.can_trap() {
                    self.b.trap_if(is_beyond, TrapCode::Overflow);
                } else {
                    value = self.b.select(is_beyond, bound, value);
                }
            }
        }
        Held::loose(to, value)
    }

    pub(super) fn float_binary(&mut self, opcode: Opcode, left: Held, right: Held) -> Result<Held> {
        let kind = left.kind;
        let operator = match opcode {
            Opcode::Fadd => BinaryOp::Add,
            Opcode::Fsub => BinaryOp::Sub,
            Opcode::Fmul => BinaryOp::Mul,
            Opcode::Fdiv => BinaryOp::Div,
            Opcode::Fmin => BinaryOp::Min,
            Opcode::Fmax => BinaryOp::Max,
            Opcode::Fcopysign => {
                return Ok(Held::exact(kind, self.b.copysign(left.low, right.low)));
            }
            Opcode::Band | Opcode::Bor | Opcode::Bxor => {
                let [left, right] = [left, right].map(|it| self.bitcast(it, kind.integer()));
                let bits = self.binary(opcode, left, right)?;
                return Ok(self.bitcast(bits, kind));
            }
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let result = self.b.binary(operator, left.low, right.low);
        Ok(self.computed(kind, result))
    }

    pub(super) fn fused(&mut self, operands: [Held; 3]) -> Result<Held> {
        let (kind, [a, b, c]) = (operands[0].kind, operands.map(|it| it.low));
        let result = if self.settings.fma == Means::Instruction {
            self.b.fma(a, b, c)
        } else {
            self.call_library(self.declarations.library(Opcode::Fma, kind)?, &[a, b, c])
        };
        Ok(self.computed(kind, result))
    }

    /// The result of arithmetic, whose NaNs may have to be the canonical one.
    fn computed(&mut self, kind: Kind, value: Value) -> Held {
        if !self.settings.canonicalizes_nans {
            return Held::exact(kind, value);
        }
        let bits = if kind == Kind::F32 { Ieee32::NAN.bits().into() } else { Ieee64::NAN.bits() };
        let (canonical, is_nan) = (self.b.literal(kind.repr(), bits), self.b.ne(value, value));
        Held::exact(kind, self.b.select(is_nan, canonical, value))
    }

    pub(super) fn compare_floats(&mut self, how: FloatCC, left: Value, right: Value) -> Value {
        match how {
            FloatCC::Equal => self.b.eq(left, right),
            FloatCC::NotEqual => self.b.ne(left, right),
            FloatCC::LessThan => self.b.lt(left, right),
            FloatCC::LessThanOrEqual => self.b.le(left, right),
            FloatCC::GreaterThan => self.b.gt(left, right),
            FloatCC::GreaterThanOrEqual => self.b.ge(left, right),
            FloatCC::OrderedNotEqual => {
                let sides = (self.b.lt(left, right), self.b.gt(left, right));
                self.b.or(sides.0, sides.1)
            }
            FloatCC::Unordered if left == right => self.b.ne(left, left),
            FloatCC::Unordered => {
                let nans = (self.b.ne(left, left), self.b.ne(right, right));
                self.b.or(nans.0, nans.1)
            }
            // Each of the others is the opposite of one of those.
            _ => {
                let opposite = self.compare_floats(how.complement(), left, right);
                self.b.not(opposite)
            }
        }
    }
}
