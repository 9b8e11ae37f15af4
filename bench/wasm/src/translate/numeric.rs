//! Arithmetic, comparisons and conversions. HIR's operators mean what WebAssembly's do.

use super::Translator;
use phinch::hir::{BinaryOp, Comparison, Conversion, Repr, UnaryOp};
use wasmparser::Operator as Op;

impl Translator<'_, '_> {
    #[inline]
    pub(super) fn numeric(&mut self, operator: &Op<'_>) {
        use Conversion::*;
        use Repr::{F32, F64, I32, I64};
        match operator {
            Op::I32Add | Op::I64Add | Op::F32Add | Op::F64Add => self.binary(BinaryOp::Add),
            Op::I32Sub | Op::I64Sub | Op::F32Sub | Op::F64Sub => self.binary(BinaryOp::Sub),
            Op::I32Mul | Op::I64Mul | Op::F32Mul | Op::F64Mul => self.binary(BinaryOp::Mul),
            Op::I32DivS | Op::I64DivS | Op::F32Div | Op::F64Div => self.binary(BinaryOp::Div),
            Op::I32DivU | Op::I64DivU => self.binary(BinaryOp::UDiv),
            Op::I32RemS | Op::I64RemS => self.binary(BinaryOp::Rem),
            Op::I32RemU | Op::I64RemU => self.binary(BinaryOp::URem),
            Op::I32And | Op::I64And => self.binary(BinaryOp::And),
            Op::I32Or | Op::I64Or => self.binary(BinaryOp::Or),
            Op::I32Xor | Op::I64Xor => self.binary(BinaryOp::Xor),
            Op::I32Shl | Op::I64Shl => self.binary(BinaryOp::Shl),
            Op::I32ShrS | Op::I64ShrS => self.binary(BinaryOp::Shr),
            Op::I32ShrU | Op::I64ShrU => self.binary(BinaryOp::UShr),
            Op::I32Rotl | Op::I64Rotl => self.binary(BinaryOp::Rotl),
            Op::I32Rotr | Op::I64Rotr => self.binary(BinaryOp::Rotr),
            Op::F32Min | Op::F64Min => self.binary(BinaryOp::Min),
            Op::F32Max | Op::F64Max => self.binary(BinaryOp::Max),
            Op::F32Copysign | Op::F64Copysign => self.binary(BinaryOp::CopySign),

            Op::I32Clz | Op::I64Clz => self.unary(UnaryOp::Clz),
            Op::I32Ctz | Op::I64Ctz => self.unary(UnaryOp::Ctz),
            Op::I32Popcnt | Op::I64Popcnt => self.unary(UnaryOp::Popcnt),
            Op::I32Extend8S | Op::I64Extend8S => self.unary(UnaryOp::Extend8),
            Op::I32Extend16S | Op::I64Extend16S => self.unary(UnaryOp::Extend16),
            Op::I64Extend32S => self.unary(UnaryOp::Extend32),
            Op::F32Abs | Op::F64Abs => self.unary(UnaryOp::Abs),
            Op::F32Neg | Op::F64Neg => self.unary(UnaryOp::Neg),
            Op::F32Sqrt | Op::F64Sqrt => self.unary(UnaryOp::Sqrt),
            Op::F32Ceil | Op::F64Ceil => self.unary(UnaryOp::Ceil),
            Op::F32Floor | Op::F64Floor => self.unary(UnaryOp::Floor),
            Op::F32Trunc | Op::F64Trunc => self.unary(UnaryOp::Trunc),
            Op::F32Nearest | Op::F64Nearest => self.unary(UnaryOp::Nearest),

            Op::I32Eqz | Op::I64Eqz | Op::RefIsNull => self.is_zero(),
            Op::I32Eq | Op::I64Eq | Op::F32Eq | Op::F64Eq => self.compare(Comparison::Eq),
            Op::I32Ne | Op::I64Ne | Op::F32Ne | Op::F64Ne => self.compare(Comparison::Ne),
            Op::I32LtS | Op::I64LtS | Op::F32Lt | Op::F64Lt => self.compare(Comparison::Lt),
            Op::I32LeS | Op::I64LeS | Op::F32Le | Op::F64Le => self.compare(Comparison::Le),
            Op::I32GtS | Op::I64GtS | Op::F32Gt | Op::F64Gt => self.compare(Comparison::Gt),
            Op::I32GeS | Op::I64GeS | Op::F32Ge | Op::F64Ge => self.compare(Comparison::Ge),
            Op::I32LtU | Op::I64LtU => self.compare(Comparison::ULt),
            Op::I32LeU | Op::I64LeU => self.compare(Comparison::ULe),
            Op::I32GtU | Op::I64GtU => self.compare(Comparison::UGt),
            Op::I32GeU | Op::I64GeU => self.compare(Comparison::UGe),

            Op::I32WrapI64 => self.convert(Wrap, I32),
            Op::I64ExtendI32S => self.convert(SignExtend, I64),
            Op::I64ExtendI32U => self.convert(ZeroExtend, I64),
            Op::F32DemoteF64 => self.convert(Resize, F32),
            Op::F64PromoteF32 => self.convert(Resize, F64),
            Op::I32ReinterpretF32 => self.convert(Bitcast, I32),
            Op::I64ReinterpretF64 => self.convert(Bitcast, I64),
            Op::F32ReinterpretI32 => self.convert(Bitcast, F32),
            Op::F64ReinterpretI64 => self.convert(Bitcast, F64),
            Op::F32ConvertI32S | Op::F32ConvertI64S => self.convert(IntToFloat, F32),
            Op::F32ConvertI32U | Op::F32ConvertI64U => self.convert(UIntToFloat, F32),
            Op::F64ConvertI32S | Op::F64ConvertI64S => self.convert(IntToFloat, F64),
            Op::F64ConvertI32U | Op::F64ConvertI64U => self.convert(UIntToFloat, F64),
            Op::I32TruncF32S | Op::I32TruncF64S => self.convert(FloatToInt, I32),
            Op::I32TruncF32U | Op::I32TruncF64U => self.convert(FloatToUInt, I32),
            Op::I64TruncF32S | Op::I64TruncF64S => self.convert(FloatToInt, I64),
            Op::I64TruncF32U | Op::I64TruncF64U => self.convert(FloatToUInt, I64),
            Op::I32TruncSatF32S | Op::I32TruncSatF64S => self.convert(FloatToIntSaturating, I32),
            Op::I32TruncSatF32U | Op::I32TruncSatF64U => self.convert(FloatToUIntSaturating, I32),
            Op::I64TruncSatF32S | Op::I64TruncSatF64S => self.convert(FloatToIntSaturating, I64),
            Op::I64TruncSatF32U | Op::I64TruncSatF64U => self.convert(FloatToUIntSaturating, I64),
            _ => self.stateful(operator),
        }
    }

    fn binary(&mut self, operator: BinaryOp) {
        let (right, left) = (self.pop(), self.pop());
        let value = self.b.binary(operator, left, right);
        self.push(value);
    }

    fn unary(&mut self, operator: UnaryOp) {
        let operand = self.pop();
        let value = self.b.unary(operator, operand);
        self.push(value);
    }

    fn compare(&mut self, how: Comparison) {
        let (right, left) = (self.pop(), self.pop());
        let value = self.b.compare(how, left, right);
        self.push(value);
    }

    fn is_zero(&mut self) {
        let operand = self.pop_as_it_is();
        let value = if self.is_bool(operand) { self.b.not(operand) } else { self.b.eq(operand, 0) };
        self.push(value);
    }

    fn convert(&mut self, how: Conversion, to: Repr) {
        let operand = self.pop();
        let value = self.b.convert(how, to, operand);
        self.push(value);
    }
}
