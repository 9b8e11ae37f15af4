//! Other ways to say what Cranelift cannot compile for one of our targets. They differ from the
//! translator's on purpose, and draw no random number, so that both sides get the same program.

use crate::body::Body;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, TrapCode, Type, Value};

impl Body<'_> {
    fn one(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.emit(opcode, ty, operands)[0]
    }

    pub(crate) fn replacement(
        &mut self,
        opcode: Opcode,
        ty: Type,
        operands: &[Value],
    ) -> Option<Vec<Value>> {
        Some(match (opcode, operands) {
            (FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat, _)
                if matches!(ty, I8 | I16) =>
            {
                let signed = matches!(opcode, FcvtToSint | FcvtToSintSat);
                let (whole, half) = (self.one(opcode, I64, operands), 1 << (ty.bits() - 1));
                let [least, greatest] = if signed { [-half, half - 1] } else { [0, 2 * half - 1] };
                let (least, greatest) = (self.integer(I64, least), self.integer(I64, greatest));
                let below = self.one(if signed { Smin } else { Umin }, I64, &[whole, greatest]);
                let within = self.one(Smax, I64, &[below, least]);
                if opcode.can_trap() {
                    let moved = self.b.ins().icmp(IntCC::NotEqual, whole, within);
                    self.b.ins().trapnz(moved, TrapCode::INTEGER_OVERFLOW);
                }
                vec![self.one(Ireduce, ty, &[within])]
            }
            (
                UaddOverflowCin | SaddOverflowCin | UsubOverflowBin | SsubOverflowBin,
                &[a, b, carry],
            ) => {
                let is_sum = matches!(opcode, UaddOverflowCin | SaddOverflowCin);
                let step = if is_sum { Iadd } else { Isub };
                let wide_carry = if ty == I8 { carry } else { self.one(Uextend, ty, &[carry]) };
                let partial = self.one(step, ty, &[a, b]);
                let result = self.one(step, ty, &[partial, wide_carry]);
                let (term, sum) = if is_sum { (a, result) } else { (result, a) };
                let overflow = if matches!(opcode, UaddOverflowCin | UsubOverflowBin) {
                    let [less, at_most] = [IntCC::UnsignedLessThan, IntCC::UnsignedLessThanOrEqual]
                        .map(|how| self.b.ins().icmp(how, sum, term));
                    self.one(Select, I8, &[carry, at_most, less])
                } else {
                    let changes = [term, b].map(|it| self.one(Bxor, ty, &[sum, it]));
                    let (both, zero) = (self.one(Band, ty, &changes), self.integer(ty, 0));
                    self.b.ins().icmp(IntCC::SignedLessThan, both, zero)
                };
                vec![result, overflow]
            }
            (Iconcat, &[low, high]) if ty != I64 => {
                let whole = ty.double_width()?;
                let [low, high] = [low, high].map(|it| self.one(Uextend, whole, &[it]));
                let factor = self.integer(whole, 1 << ty.bits());
                let high = self.one(Imul, whole, &[high, factor]);
                vec![self.one(Iadd, whole, &[low, high])]
            }
            (Isplit, &[whole]) if ty != I128 => {
                let (half, count) = (ty.half_width()?, self.integer(I32, (ty.bits() / 2).into()));
                let high = self.one(Rotl, ty, &[whole, count]);
                [whole, high].map(|it| self.one(Ireduce, half, &[it])).into()
            }
            (Smin | Smax | Umin | Umax, &[a, b]) if ty == I128 => {
                let signed = matches!(opcode, Smin | Smax);
                let how = if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
                let is_less = self.b.ins().icmp(how, a, b);
                let choices =
                    if matches!(opcode, Smin | Umin) { [is_less, a, b] } else { [is_less, b, a] };
                self.emit(Select, ty, &choices)
            }
            (Cls, &[value]) => {
                let (doubled, one) = (self.one(Iadd, ty, &[value, value]), self.integer(ty, 1));
                let changes = self.one(Bxor, ty, &[value, doubled]);
                let stopped = self.one(Bor, ty, &[changes, one]);
                self.emit(Clz, ty, &[stopped])
            }
            (Bnot | Band | Bor | Bxor | Bitselect, _) if ty.is_float() => {
                let (integer, flags) = (ty.as_int(), MemFlagsData::new());
                let bits = Vec::from_iter(
                    operands.iter().map(|&it| self.b.ins().bitcast(integer, flags, it)),
                );
                let result = self.one(opcode, integer, &bits);
                vec![self.b.ins().bitcast(ty, flags, result)]
            }
            (Bitselect, &[mask, a, b]) if ty == I128 => {
                let inverse = self.one(Bnot, ty, &[mask]);
                let parts = [[mask, a], [inverse, b]].map(|it| self.one(Band, ty, &it));
                self.emit(Bor, ty, &parts)
            }
            (SelectSpectreGuard, _) => self.emit(Select, ty, operands),
            _ => return None,
        })
    }

    pub(crate) fn float_comparison(&mut self, how: FloatCC, left: Value, right: Value) -> Value {
        use FloatCC::*;
        let parts = match how {
            _ if !self.part.is_for_cranelift || cfg!(target_arch = "x86_64") => None,
            OrderedNotEqual => Some([LessThan, GreaterThan]),
            UnorderedOrEqual => Some([Unordered, Equal]),
            UnorderedOrLessThan => Some([Unordered, LessThan]),
            UnorderedOrLessThanOrEqual => Some([Unordered, LessThanOrEqual]),
            UnorderedOrGreaterThan => Some([Unordered, GreaterThan]),
            UnorderedOrGreaterThanOrEqual => Some([Unordered, GreaterThanOrEqual]),
            _ => None,
        };
        let Some(parts) = parts else { return self.b.ins().fcmp(how, left, right) };
        let parts = parts.map(|part| self.b.ins().fcmp(part, left, right));
        self.one(Bor, I8, &parts)
    }
}
