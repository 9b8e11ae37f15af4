//! Picks the shortest form of each machine instruction. The encoder crate writes its bytes.

use super::abi::{RAX, RCX, RDX};
use super::instruction::{Alu, Flag};
use super::sink::Buffer;
use crate::instruction::{Shift, Size};
use cranelift_assembler_x64::{
    self as encoder, AmodeOffset, AmodeOffsetPlusKnownOffset, GprMem, NonRspGpr, Scale, XmmMem,
    inst,
};
use phinch_hir::BinaryOp;
use std::num::NonZero;

pub(super) type Memory = encoder::Amode<u8>;
/// A general register, or memory.
pub(super) type Integer = GprMem<u8, u8>;
/// A vector register, or memory.
pub(super) type Float = XmmMem<u8, u8>;

/// The encoder wants a code for every division, though ours are checked before they run.
const CANNOT_TRAP: encoder::TrapCode = encoder::TrapCode(NonZero::<u8>::MAX);

#[inline]
pub(super) fn memory(base: u8, index: Option<(u8, u8)>, offset: i32) -> Memory {
    let (simm32, trap) = (AmodeOffset::new(offset), None);
    match index {
        Some((index, shift)) => {
            let (index, scale) = (NonRspGpr::new(index), Scale::new(shift));
            Memory::ImmRegRegShift { base, index, scale, simm32, trap }
        }
        None => {
            let simm32 = AmodeOffsetPlusKnownOffset { simm32, offset: None };
            Memory::ImmReg { base, simm32, trap }
        }
    }
}

#[inline]
pub(super) fn at(base: u8, offset: i32) -> Memory {
    memory(base, None, offset)
}

/// Tells the encoder that registers are plain numbers.
struct Numbers;

impl encoder::Registers for Numbers {
    type ReadGpr = u8;
    type ReadWriteGpr = u8;
    type WriteGpr = u8;
    type ReadXmm = u8;
    type ReadWriteXmm = u8;
    type WriteXmm = u8;
}

/// Encodes one instruction; or, given a size, its 32-bit or its 64-bit form.
macro_rules! put {
    ($buffer:expr, $name:ident $operands:tt) => {
        inst::$name::<Numbers>::new $operands.encode($buffer)
    };
    ($buffer:expr, $size:expr, $narrow:ident | $wide:ident $operands:tt) => {
        if $size == Size::S64 { put!($buffer, $wide $operands) } else { put!($buffer, $narrow $operands) }
    };
}

/// Encodes the row of a table that `$key` picks.
macro_rules! pick {
    ($buffer:expr, $key:expr, $size:expr, $operands:tt, $($row:pat => $narrow:ident | $wide:ident,)*) => {
        match $key { $($row => put!($buffer, $size, $narrow | $wide $operands),)* }
    };
}

/// Defines methods of the form `name(size, to, from)` that have one 32-bit and one 64-bit encoding.
macro_rules! two_operands {
    ($($method:ident($to:ty, $from:ty) => $narrow:ident | $wide:ident,)*) => {$(
        pub(super) fn $method(&mut self, size: Size, to: $to, from: $from) {
            put!(self, size, $narrow | $wide(to, from));
        }
    )*};
}

impl Buffer {
    two_operands! {
        mov(u8, Integer) => movl_rm | movq_rm,
        lea(u8, Memory) => leal_rm | leaq_rm,
        test(Integer, u8) => testl_mr | testq_mr,
        multiply(u8, Integer) => imull_rm | imulq_rm,
        count_ones(u8, Integer) => popcntl_rm | popcntq_rm,
        count_leading_zeros(u8, Integer) => lzcntl_rm | lzcntq_rm,
        count_trailing_zeros(u8, Integer) => tzcntl_a | tzcntq_a,
        highest_bit(u8, Integer) => bsrl_rm | bsrq_rm,
        lowest_bit(u8, Integer) => bsfl_rm | bsfq_rm,
        load_float(u8, Memory) => movss_a_m | movsd_a_m,
        store_float(Memory, u8) => movss_c_m | movsd_c_m,
        compare_floats(u8, Float) => ucomiss_a | ucomisd_a,
        square_root(u8, Float) => sqrtss_a | sqrtsd_a,
        resize_float_to(u8, Float) => cvtsd2ss_a | cvtss2sd_a,
        bits_to_float(u8, Integer) => movd_a | movq_a,
        bits_from_float(Integer, u8) => movd_b | movq_b,
    }

    /// Copies a whole register, unless it is there already.
    #[inline]
    pub(super) fn copy(&mut self, to: u8, from: u8) {
        if to != from {
            self.mov(Size::S64, to, Integer::Gpr(from));
        }
    }

    /// May change the flags.
    pub(super) fn constant(&mut self, to: u8, bits: u64) {
        match bits {
            0 => self.alu(Alu::Xor, Size::S32, to, Integer::Gpr(to)),
            _ => self.constant_keeping_flags(to, bits),
        }
    }

    pub(super) fn constant_keeping_flags(&mut self, to: u8, bits: u64) {
        match (u32::try_from(bits), i32::try_from(bits as i64)) {
            (Ok(small), _) => put!(self, movl_oi(to, small)),
            (_, Ok(negative)) => put!(self, movq_mi_sxl(Integer::Gpr(to), negative)),
            _ => put!(self, movabsq_oi(to, bits)),
        }
    }

    pub(super) fn extend(&mut self, from: Size, to: Size, signed: bool, result: u8, it: Integer) {
        match (from, signed) {
            (Size::S8, false) => put!(self, movzbl_rm(result, it)),
            (Size::S16, false) => put!(self, movzwl_rm(result, it)),
            (Size::S8, true) => put!(self, to, movsbl_rm | movsbq_rm(result, it)),
            (Size::S16, true) => put!(self, to, movswl_rm | movswq_rm(result, it)),
            (Size::S32, true) if to == Size::S64 => put!(self, movslq_rm(result, it)),
            _ => self.mov(from, result, it),
        }
    }

    pub(super) fn store(&mut self, size: Size, to: Memory, from: u8) {
        match size {
            Size::S8 => put!(self, movb_mr(Integer::Mem(to), from)),
            Size::S16 => put!(self, movw_mr(Integer::Mem(to), from)),
            _ => put!(self, size, movl_mr | movq_mr(Integer::Mem(to), from)),
        }
    }

    pub(super) fn store_immediate(&mut self, size: Size, to: Memory, value: i32) {
        match size {
            Size::S8 => put!(self, movb_mi(Integer::Mem(to), value as u8)),
            Size::S16 => put!(self, movw_mi(Integer::Mem(to), value as u16)),
            _ => put!(self, size, movl_mi | movq_mi_sxl(Integer::Mem(to), value)),
        }
    }

    pub(super) fn alu(&mut self, alu: Alu, size: Size, to: u8, from: Integer) {
        pick!(self, alu, size, (to, from),
            Alu::Add => addl_rm | addq_rm,
            Alu::Sub => subl_rm | subq_rm,
            Alu::And => andl_rm | andq_rm,
            Alu::Or => orl_rm | orq_rm,
            Alu::Xor => xorl_rm | xorq_rm,
            Alu::Compare => cmpl_rm | cmpq_rm,
        );
    }

    pub(super) fn alu_into(&mut self, alu: Alu, size: Size, to: Integer, from: u8) {
        pick!(self, alu, size, (to, from),
            Alu::Add => addl_mr | addq_mr,
            Alu::Sub => subl_mr | subq_mr,
            Alu::And => andl_mr | andq_mr,
            Alu::Or => orl_mr | orq_mr,
            Alu::Xor => xorl_mr | xorq_mr,
            Alu::Compare => cmpl_mr | cmpq_mr,
        );
    }

    /// Only a comparison may be of a single byte.
    pub(super) fn alu_immediate(&mut self, alu: Alu, size: Size, to: Integer, value: i32) {
        match i8::try_from(value) {
            _ if size == Size::S8 => put!(self, cmpb_mi(to, value as u8)),
            Ok(value) => pick!(self, alu, size, (to, value),
                Alu::Add => addl_mi_sxb | addq_mi_sxb,
                Alu::Sub => subl_mi_sxb | subq_mi_sxb,
                Alu::And => andl_mi_sxb | andq_mi_sxb,
                Alu::Or => orl_mi_sxb | orq_mi_sxb,
                Alu::Xor => xorl_mi_sxb | xorq_mi_sxb,
                Alu::Compare => cmpl_mi_sxb | cmpq_mi_sxb,
            ),
            Err(_) => pick!(self, alu, size, (to, value),
                Alu::Add => addl_mi | addq_mi_sxl,
                Alu::Sub => subl_mi | subq_mi_sxl,
                Alu::And => andl_mi | andq_mi_sxl,
                Alu::Or => orl_mi | orq_mi_sxl,
                Alu::Xor => xorl_mi | xorq_mi_sxl,
                Alu::Compare => cmpl_mi | cmpq_mi,
            ),
        }
    }

    /// Sets the flags as `left - value` would.
    pub(super) fn compare_immediate(&mut self, size: Size, left: Integer, value: i32) {
        match (left, value) {
            (Integer::Gpr(register), 0) => self.test(size, left, register),
            _ => self.alu_immediate(Alu::Compare, size, left, value),
        }
    }

    /// Only the zero flag means anything afterwards.
    pub(super) fn test_immediate(&mut self, size: Size, left: Integer, mask: i32) {
        // A narrower access than the program's might not fault where that would.
        let may_narrow = size == Size::S8 || !left.is_memory();
        match u8::try_from(mask) {
            Ok(mask) if may_narrow => put!(self, testb_mi(left, mask)),
            _ => put!(self, size, testl_mi | testq_mi(left, mask)),
        }
    }

    pub(super) fn negate(&mut self, size: Size, register: u8) {
        put!(self, size, negl_m | negq_m(Integer::Gpr(register)));
    }

    pub(super) fn not(&mut self, size: Size, register: u8) {
        put!(self, size, notl_m | notq_m(Integer::Gpr(register)));
    }

    pub(super) fn swap_bytes(&mut self, size: Size, register: u8) {
        put!(self, size, bswapl_o | bswapq_o(register));
    }

    /// Locked, as are the next two.
    pub(super) fn exchange(&mut self, size: Size, at: Memory, register: u8) {
        match size {
            Size::S8 => put!(self, xchgb_rm(register, at)),
            Size::S16 => put!(self, xchgw_rm(register, at)),
            _ => put!(self, size, xchgl_rm | xchgq_rm(register, at)),
        }
    }

    pub(super) fn exchange_and_add(&mut self, size: Size, at: Memory, register: u8) {
        match size {
            Size::S8 => put!(self, lock_xaddb_mr(at, register)),
            Size::S16 => put!(self, lock_xaddw_mr(at, register)),
            _ => put!(self, size, lock_xaddl_mr | lock_xaddq_mr(at, register)),
        }
    }

    /// Stores `new` if memory holds what `rax` does, and otherwise loads `rax`.
    pub(super) fn compare_exchange(&mut self, size: Size, at: Memory, new: u8) {
        match size {
            Size::S8 => put!(self, lock_cmpxchgb_mr(at, new, RAX)),
            Size::S16 => put!(self, lock_cmpxchgw_mr(at, new, RAX)),
            _ => put!(self, size, lock_cmpxchgl_mr | lock_cmpxchgq_mr(at, new, RAX)),
        }
    }

    pub(super) fn fence(&mut self) {
        inst::mfence_zo::new().encode(self);
    }

    pub(super) fn multiply_immediate(&mut self, size: Size, to: u8, from: Integer, factor: i32) {
        match i8::try_from(factor) {
            Ok(factor) => put!(self, size, imull_rmi_sxb | imulq_rmi_sxb(to, from, factor)),
            Err(_) => put!(self, size, imull_rmi | imulq_rmi_sxl(to, from, factor)),
        }
    }

    /// `rdx:rax = rax * factor`.
    pub(super) fn multiply_wide(&mut self, size: Size, signed: bool, factor: Integer) {
        pick!(self, signed, size, (RAX, RDX, factor),
            true => imull_m | imulq_m,
            false => mull_m | mulq_m,
        );
    }

    /// Divides `rax`: the quotient goes to `rax` and the remainder to `rdx`.
    pub(super) fn divide(&mut self, size: Size, signed: bool, divisor: Integer) {
        if signed {
            put!(self, size, cltd_zo | cqto_zo(RDX, RAX));
        } else {
            self.constant(RDX, 0);
        }
        pick!(self, signed, size, (RAX, RDX, divisor, CANNOT_TRAP),
            true => idivl_m | idivq_m,
            false => divl_m | divq_m,
        );
    }

    pub(super) fn shift_by(&mut self, shift: Shift, size: Size, register: u8, count: u8) {
        pick!(self, shift, size, (Integer::Gpr(register), count),
            Shift::Left => shll_mi | shlq_mi,
            Shift::Right => shrl_mi | shrq_mi,
            Shift::SignedRight => sarl_mi | sarq_mi,
            Shift::RotateLeft => roll_mi | rolq_mi,
            Shift::RotateRight => rorl_mi | rorq_mi,
        );
    }

    pub(super) fn shift_by_cl(&mut self, shift: Shift, size: Size, register: u8) {
        pick!(self, shift, size, (Integer::Gpr(register), RCX),
            Shift::Left => shll_mc | shlq_mc,
            Shift::Right => shrl_mc | shrq_mc,
            Shift::SignedRight => sarl_mc | sarq_mc,
            Shift::RotateLeft => roll_mc | rolq_mc,
            Shift::RotateRight => rorl_mc | rorq_mc,
        );
    }

    /// BMI2 has no such rotation.
    pub(super) fn shift_by_any(&mut self, shift: Shift, size: Size, to: u8, from: Integer, by: u8) {
        pick!(self, shift, size, (to, from, by),
            Shift::Left => shlxl_rmv | shlxq_rmv,
            Shift::Right => shrxl_rmv | shrxq_rmv,
            _ => sarxl_rmv | sarxq_rmv,
        );
    }

    pub(super) fn rotate_right(&mut self, size: Size, to: u8, from: Integer, count: u8) {
        put!(self, size, rorxl_rmi | rorxq_rmi(to, from, count));
    }

    pub(super) fn and_not(&mut self, size: Size, to: u8, inverted: u8, other: Integer) {
        put!(self, size, andnl_rvm | andnq_rvm(to, inverted, other));
    }

    pub(super) fn push(&mut self, register: u8) {
        put!(self, pushq_o(register));
    }

    pub(super) fn pop(&mut self, register: u8) {
        put!(self, popq_o(register));
    }

    pub(super) fn call_indirect(&mut self, callee: Integer) {
        put!(self, callq_m(callee));
    }

    pub(super) fn jump_indirect(&mut self, register: u8) {
        put!(self, jmpq_m(Integer::Gpr(register)));
    }

    pub(super) fn ret(&mut self) {
        inst::retq_zo::new().encode(self);
    }

    pub(super) fn copy_float(&mut self, to: u8, from: u8) {
        if to != from {
            put!(self, movaps_a(to, Float::Xmm(from)));
        }
    }

    /// Stores all 16 bytes, at any alignment.
    pub(super) fn store_vector(&mut self, to: Memory, from: u8) {
        put!(self, movups_b(Float::Mem(to), from));
    }

    pub(super) fn load_vector(&mut self, to: u8, from: Memory) {
        put!(self, movups_a(to, Float::Mem(from)));
    }

    /// `And`, `Or` or `Xor` of two whole registers.
    pub(super) fn float_bits(&mut self, alu: Alu, to: u8, from: u8) {
        match alu {
            Alu::And => put!(self, andps_a(to, Float::Xmm(from))),
            Alu::Or => put!(self, orps_a(to, Float::Xmm(from))),
            _ => put!(self, xorps_a(to, Float::Xmm(from))),
        }
    }

    /// `Min` and `Max` are the hardware's, which gives `from` for NaNs and for zeros.
    pub(super) fn float(&mut self, operator: BinaryOp, size: Size, to: u8, from: Float) {
        pick!(self, operator, size, (to, from),
            BinaryOp::Add => addss_a | addsd_a,
            BinaryOp::Sub => subss_a | subsd_a,
            BinaryOp::Mul => mulss_a | mulsd_a,
            BinaryOp::Div => divss_a | divsd_a,
            BinaryOp::Min => minss_a | minsd_a,
            _ => maxss_a | maxsd_a,
        );
    }

    pub(super) fn float_avx(&mut self, op: BinaryOp, size: Size, to: u8, left: u8, right: Float) {
        pick!(self, op, size, (to, left, right),
            BinaryOp::Add => vaddss_b | vaddsd_b,
            BinaryOp::Sub => vsubss_b | vsubsd_b,
            BinaryOp::Mul => vmulss_b | vmulsd_b,
            _ => vdivss_b | vdivsd_b,
        );
    }

    /// Adds `left * right` to `to`.
    pub(super) fn multiply_add(&mut self, size: Size, to: u8, left: u8, right: Float) {
        put!(self, size, vfmadd231ss_a | vfmadd231sd_a(to, left, right));
    }

    pub(super) fn round(&mut self, size: Size, register: u8, mode: u8) {
        put!(self, size, roundss_rmi | roundsd_rmi(register, Float::Xmm(register), mode));
    }

    pub(super) fn integer_to_float(&mut self, integer: Size, float: Size, to: u8, from: u8) {
        // The conversion keeps the rest of the register, and would wait for whatever last wrote it.
        self.float_bits(Alu::Xor, to, to);
        pick!(self, float, integer, (to, Integer::Gpr(from)),
            Size::S64 => cvtsi2sdl_a | cvtsi2sdq_a,
            _ => cvtsi2ssl_a | cvtsi2ssq_a,
        );
    }

    /// Gives the least integer for a float that does not fit.
    pub(super) fn float_to_integer(&mut self, float: Size, integer: Size, to: u8, from: u8) {
        pick!(self, float, integer, (to, Float::Xmm(from)),
            Size::S64 => cvttsd2si_a | cvttsd2si_aq,
            _ => cvttss2si_a | cvttss2si_aq,
        );
    }
}

macro_rules! conditional {
    ($($flag:ident $set:ident $narrow:ident $wide:ident,)*) => {
        impl Buffer {
            /// Makes the whole register 0 or 1.
            pub(super) fn set(&mut self, flag: Flag, to: u8) {
                match flag { $(Flag::$flag => put!(self, $set(Integer::Gpr(to))),)* }
                put!(self, movzbl_rm(to, Integer::Gpr(to)));
            }

            pub(super) fn move_if(&mut self, flag: Flag, size: Size, to: u8, from: Integer) {
                pick!(self, flag, size, (to, from), $(Flag::$flag => $narrow | $wide,)*);
            }
        }
    };
}

conditional! {
    Overflow seto_m cmovol_rm cmovoq_rm,
    NoOverflow setno_m cmovnol_rm cmovnoq_rm,
    Below setb_m cmovbl_rm cmovbq_rm,
    AboveOrEqual setae_m cmovael_rm cmovaeq_rm,
    Equal sete_m cmovel_rm cmoveq_rm,
    NotEqual setne_m cmovnel_rm cmovneq_rm,
    BelowOrEqual setbe_m cmovbel_rm cmovbeq_rm,
    Above seta_m cmoval_rm cmovaq_rm,
    Sign sets_m cmovsl_rm cmovsq_rm,
    NoSign setns_m cmovnsl_rm cmovnsq_rm,
    Parity setp_m cmovpl_rm cmovpq_rm,
    NoParity setnp_m cmovnpl_rm cmovnpq_rm,
    Less setl_m cmovll_rm cmovlq_rm,
    GreaterOrEqual setge_m cmovgel_rm cmovgeq_rm,
    LessOrEqual setle_m cmovlel_rm cmovleq_rm,
    Greater setg_m cmovgl_rm cmovgq_rm,
}
