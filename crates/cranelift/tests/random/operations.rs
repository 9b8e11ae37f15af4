//! A random instruction that computes, of any scalar type that it takes.

use crate::body::Body;
use crate::program::{FLOATS, INTEGERS, TYPES};
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, TrapCode, Type, Value};

const WORDS: &[Type] = INTEGERS.split_at(4).0;
const SEVERAL_BYTES: &[Type] = INTEGERS.split_at(1).1;

/// Instructions whose operands all have one type: which, how many operands, and the types.
const UNIFORM: &[(&[Opcode], usize, &[Type])] = &[
    (&[Ineg, Iabs, Bitrev, Clz, Cls, Ctz, Popcnt], 1, &INTEGERS),
    (&[Bswap, Isplit], 1, SEVERAL_BYTES),
    (&[Bnot], 1, &TYPES),
    (&[Band, Bor, Bxor], 2, &TYPES),
    (&[Bitselect], 3, &TYPES),
    (&[Iadd, Isub, Imul, Smin, Smax, Umin, Umax], 2, &INTEGERS),
    (&[UaddOverflow, SaddOverflow, UsubOverflow, SsubOverflow], 2, &INTEGERS),
    (&[Umulhi, Smulhi, UmulOverflow, SmulOverflow, Iconcat], 2, WORDS),
    (&[Fneg, Fabs, Sqrt, Ceil, Floor, Trunc, Nearest], 1, &FLOATS),
    (&[Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax, Fcopysign], 2, &FLOATS),
    (&[Fma], 3, &FLOATS),
];

impl Body<'_> {
    pub(crate) fn operation(&mut self) {
        let (integer, word, float) = (self.pick(&INTEGERS), self.pick(WORDS), self.pick(&FLOATS));
        let (opcode, ty, operands) = match self.random.u8(..28) {
            0 | 1 => {
                let opcode = self.pick(&[Ishl, Ushr, Sshr, Rotl, Rotr]);
                (opcode, integer, vec![self.operand(integer), self.any_integer()])
            }
            2 => {
                let (opcode, mut divisor) =
                    (self.pick(&[Udiv, Sdiv, Urem, Srem]), self.operand(word));
                if !self.dares() {
                    let (two, not_one) = (self.integer(word, 2), self.integer(word, !1));
                    let even = self.b.ins().band(divisor, not_one);
                    divisor = self.b.ins().bor(even, two);
                }
                (opcode, word, vec![self.operand(word), divisor])
            }
            3 | 4 => {
                let from = self.pick(&INTEGERS);
                let opcode = match from.bits().cmp(&integer.bits()) {
                    std::cmp::Ordering::Less => self.pick(&[Uextend, Sextend]),
                    std::cmp::Ordering::Equal => Bmask,
                    std::cmp::Ordering::Greater => Ireduce,
                };
                (opcode, integer, vec![self.operand(from)])
            }
            5 => (Bmask, integer, vec![self.condition()]),
            6 => {
                let ty = self.pick(&TYPES);
                (Select, ty, vec![self.condition(), self.operand(ty), self.operand(ty)])
            }
            7 => {
                let [first, second] = [(); 2].map(|()| {
                    let (how, left, right) =
                        (self.pick(IntCC::all()), self.operand(word), self.operand(word));
                    // Not of an earlier comparison, which the translator would see through.
                    let left = self.b.ins().bnot(left);
                    self.b.ins().icmp(how, left, right)
                });
                let (ty, one) = (self.pick(&TYPES), self.integer(INTEGERS[0], 1));
                let condition = match self.random.u8(..4) {
                    0 => self.b.ins().bor(first, second),
                    1 => self.b.ins().band(first, second),
                    2 => self.b.ins().bxor(first, one),
                    _ => first,
                };
                (SelectSpectreGuard, ty, vec![condition, self.operand(ty), self.operand(ty)])
            }
            8 => (self.pick(&[FcvtFromSint, FcvtFromUint]), float, vec![self.operand(word)]),
            9 => {
                let opcodes = if self.dares() {
                    [FcvtToSint, FcvtToUint]
                } else {
                    [FcvtToSintSat, FcvtToUintSat]
                };
                (self.pick(&opcodes), word, vec![self.operand(float)])
            }
            10 if float == F32 => (Fdemote, F32, vec![self.operand(F64)]),
            10 => (Fpromote, F64, vec![self.operand(F32)]),
            11 => {
                let opcode = self.pick(&[
                    UaddOverflowCin,
                    SaddOverflowCin,
                    UsubOverflowBin,
                    SsubOverflowBin,
                ]);
                (
                    opcode,
                    integer,
                    vec![self.operand(integer), self.operand(integer), self.comparison()],
                )
            }
            12 | 13 => {
                let comparison = self.comparison();
                return self.keep(comparison);
            }
            14 => {
                let (from, to) =
                    self.pick(&[(I32, F32), (F32, I32), (I64, F64), (F64, I64), (word, word)]);
                let operand = self.operand(from);
                let cast = self.b.ins().bitcast(to, MemFlagsData::new(), operand);
                return self.keep(cast);
            }
            15 => return self.trap_or_nothing(),
            _ => {
                let all =
                    UNIFORM.iter().flat_map(|row| row.0.iter().map(move |&it| (it, row.1, row.2)));
                let (opcode, count, types) = self.pick(&Vec::from_iter(all));
                let ty = self.pick(types);
                (opcode, ty, (0..count).map(|_| self.operand(ty)).collect())
            }
        };
        let replaced = self.part.is_for_cranelift.then(|| self.replacement(opcode, ty, &operands));
        for result in replaced.flatten().unwrap_or_else(|| self.emit(opcode, ty, &operands)) {
            let result = self.with_known_bits(opcode, result);
            self.keep(result);
        }
    }

    /// Whether to write something that may trap.
    fn dares(&mut self) -> bool {
        self.part.plan.may_trap && self.random.bool()
    }

    pub(crate) fn emit(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Vec<Value> {
        let (inst, dfg) = match *operands {
            [a] => self.b.ins().Unary(opcode, ty, a),
            [a, b] => self.b.ins().Binary(opcode, ty, a, b),
            [a, b, c] => self.b.ins().Ternary(opcode, ty, a, b, c),
            _ => unreachable!(),
        };
        dfg.inst_results(inst).to_vec()
    }

    /// A computed NaN may have any bits, unless the compiler is told otherwise.
    fn with_known_bits(&mut self, opcode: Opcode, value: Value) -> Value {
        let ty = self.b.func.dfg.value_type(value);
        let only_moves_bits =
            matches!(opcode, Fneg | Fabs | Fcopysign | Select | SelectSpectreGuard)
                || matches!(opcode, Band | Bor | Bxor | Bnot | Bitselect);
        if !ty.is_float() || only_moves_bits || self.part.plan.canonicalizes_nans {
            return value;
        }
        let (is_nan, other) =
            (self.b.ins().fcmp(FloatCC::Unordered, value, value), self.operand(ty));
        self.b.ins().select(is_nan, other, value)
    }

    fn comparison(&mut self) -> Value {
        let ty = self.pick(&TYPES);
        let (left, right) = (self.operand(ty), self.operand(ty));
        if ty.is_float() {
            let how = self.pick(FloatCC::all());
            return self.float_comparison(how, left, right);
        }
        let how = self.pick(IntCC::all());
        self.b.ins().icmp(how, left, right)
    }

    pub(crate) fn condition(&mut self) -> Value {
        let comparison = self.comparison();
        match self.random.u8(..8) {
            0 | 1 => self.any_integer(),
            2 => {
                let (opcode, other) = (self.pick(&[Band, Bor, Bxor]), self.comparison());
                self.emit(opcode, INTEGERS[0], &[comparison, other])[0]
            }
            3 => {
                let (ty, bits) = (self.pick(SEVERAL_BYTES), self.random.i64(0..3));
                let (wide, constant) =
                    (self.b.ins().uextend(ty, comparison), self.integer(ty, bits));
                if self.random.bool() {
                    let how = self.pick(&[IntCC::Equal, IntCC::NotEqual]);
                    return self.b.ins().icmp(how, wide, constant);
                }
                let opcode = self.pick(&[Band, Bxor]);
                self.emit(opcode, ty, &[wide, constant])[0]
            }
            _ => comparison,
        }
    }

    fn trap_or_nothing(&mut self) {
        let code = TrapCode::unwrap_user(2);
        if !self.dares() {
            self.b.ins().nop();
        } else if self.random.bool() {
            let ty = self.pick(&[I32, I64]);
            let (left, right) = (self.operand(ty), self.operand(ty));
            let sum = self.b.ins().uadd_overflow_trap(left, right, code);
            self.keep(sum);
        } else {
            let condition = self.condition();
            match self.random.bool() {
                true => self.b.ins().trapz(condition, code),
                false => self.b.ins().trapnz(condition, code),
            };
        }
    }
}
