//! The instructions that are x86-64's own. Where one has no `left`, its result replaces that.

use super::abi;
use crate::convention::Registers;
use crate::instruction::{Anywhere, Base, InRegister, Processor, Shift, Size, Test, WayOut};
use phinch_hir::{AtomicOp, BinaryOp, CheckedOp, Comparison, Conversion, Inst, Repr, UnaryOp};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct X64;

impl Processor for X64 {
    type Op = Op;
    type Question = Question;

    const REGISTERS: &'static Registers = &abi::REGISTERS;

    fn name(op: &Op) -> Option<String> {
        Some(match op {
            Op::Extend { source: Source::Memory(_), .. } => "load".into(),
            Op::Alu { alu, .. } => format!("{alu:?}").to_lowercase(),
            Op::Unary { op, .. } | Op::FloatUnary { op, .. } => op.name().into(),
            Op::FloatBinary { op, .. } => format!("float_{op}"),
            Op::Checked { op, .. } => format!("checked_{op}"),
            Op::Atomic { op, .. } => format!("atomic_{op}"),
            Op::Convert { how, .. } => how.name().into(),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub(crate) base: Base,
    /// The index, and how far it is shifted left.
    pub(crate) index: Option<(InRegister, u8)>,
    pub(crate) displacement: i32,
    /// The load or store, if it may fault.
    pub(crate) fault: Option<Inst>,
}

impl Address {
    pub(super) fn new(base: Base, displacement: i32) -> Self {
        Self { base, index: None, displacement, fault: None }
    }

    /// `value + (value << shift) + displacement`.
    pub(super) fn multiple(value: InRegister, shift: u8, displacement: i32) -> Self {
        Self { index: Some((value, shift)), ..Self::new(Base::Register(value), displacement) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Operand(Anywhere),
    Immediate(i32),
    Memory(Address),
}

impl From<Anywhere> for Source {
    #[inline]
    fn from(operand: Anywhere) -> Self {
        Self::Operand(operand)
    }
}

impl From<InRegister> for Source {
    #[inline]
    fn from(operand: InRegister) -> Self {
        Self::Operand(operand.into())
    }
}

/// A condition code, numbered as the hardware does, so that opposites are neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    Overflow,
    NoOverflow,
    Below,
    AboveOrEqual,
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Sign,
    NoSign,
    Parity,
    NoParity,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

impl Flag {
    /// This flag if `holds`, and else its opposite.
    #[inline]
    pub(super) fn is(self, holds: bool) -> Self {
        use Flag::*;
        #[rustfmt::skip]
        const ALL: [Flag; 16] = [
            Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above,
            Sign, NoSign, Parity, NoParity, Less, GreaterOrEqual, LessOrEqual, Greater,
        ];
        ALL[self as usize ^ usize::from(!holds)]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Question {
    Compare {
        size: Size,
        flag: Flag,
        left: Source,
        right: Source,
    },
    /// Whether the two have a bit in common.
    Overlap {
        size: Size,
        left: Source,
        right: Source,
    },
    /// `how` is `Eq`, `Gt` or `Ge`.
    Float {
        size: Size,
        how: Comparison,
        left: InRegister,
        right: Anywhere,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alu {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Compare,
}

#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub(crate) enum Op {
    /// A load or a move that fills the register.
    Extend { from: Size, size: Size, signed: bool, to: InRegister, source: Source },
    LoadFloat { size: Size, to: InRegister, address: Address },
    Store { size: Size, address: Address, source: Source },
    StoreFloat { size: Size, address: Address, value: InRegister },
    /// `lea`.
    Address { size: Size, to: InRegister, address: Address },
    Add { size: Size, to: InRegister, left: InRegister, right: Source },
    Alu { alu: Alu, size: Size, to: InRegister, right: Source },
    /// Changes memory in place.
    Modify { alu: Alu, size: Size, address: Address, right: Source },
    /// The result replaces `left`, unless `right` is an immediate.
    Multiply { size: Size, to: InRegister, left: Anywhere, right: Source },
    /// `rax * right -> rdx`.
    MultiplyHigh { size: Size, signed: bool, right: InRegister },
    /// `rax / right -> rax` or `rdx`. It traps as HIR says.
    Divide { size: Size, signed: bool, remainder: bool, right: Anywhere },
    ShiftBy { shift: Shift, size: Size, to: InRegister, count: u8 },
    ShiftByCl { shift: Shift, size: Size, to: InRegister },
    /// With BMI2.
    ShiftByAny { shift: Shift, size: Size, to: InRegister, left: Anywhere, count: InRegister },
    /// To the right, with BMI2.
    Rotate { size: Size, to: InRegister, left: InRegister, count: u8 },
    /// `!left & right`, with BMI1.
    AndNot { size: Size, to: InRegister, left: InRegister, right: Source },
    Unary { op: UnaryOp, size: Size, to: InRegister },
    Checked { op: CheckedOp, size: Size, to: InRegister, right: Source, way_out: WayOut },
    /// `UMul` takes and gives `rax`.
    Overflowing { op: CheckedOp, size: Size, to: InRegister, right: Source, is_asked: bool },
    Set { test: Test<X64>, to: InRegister },
    Select { test: Test<X64>, size: Size, to: InRegister, yes: Anywhere },
    SelectFloat { test: Test<X64>, to: InRegister, yes: Anywhere },
    /// The result replaces `left`, except in plain arithmetic with AVX.
    FloatBinary { op: BinaryOp, size: Size, to: InRegister, left: InRegister, right: Source },
    FloatUnary { op: UnaryOp, size: Size, to: InRegister },
    /// The result replaces the addend. With FMA.
    MultiplyAdd { size: Size, to: InRegister, left: InRegister, right: Anywhere },
    /// `xadd` if it adds, and else `xchg`. The result replaces the value.
    Exchange { adds: bool, size: Size, address: Address, to: InRegister },
    /// A loop round `cmpxchg`. The result is in `rax`, and a narrow `value` is extended as `op` needs.
    Atomic { op: AtomicOp, size: Size, address: Address, value: InRegister, to: InRegister },
    /// What is expected, and the result, are in `rax`.
    CompareExchange { size: Size, address: Address, new: InRegister, to: InRegister },
    Fence,
    /// One side at least is a float.
    Convert { how: Conversion, from: Repr, into: Repr, to: InRegister, value: InRegister },
}
