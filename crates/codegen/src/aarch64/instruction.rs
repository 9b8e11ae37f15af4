//! The instructions that are AArch64's own.

use super::abi;
use super::assembler::{Alu, Extension, Right, Transfer, Way};
use super::jumps::Flag;
use crate::convention::Registers;
use crate::instruction::{Base, InRegister, Processor, Shift, Size, Test, WayOut, variant_name};
use phinch_hir::{AtomicOp, BinaryOp, CheckedOp, Conversion, Inst, Repr, UnaryOp};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Aarch64;

impl Processor for Aarch64 {
    type Op = Op;
    type Question = Question;

    const REGISTERS: &'static Registers = &abi::REGISTERS;

    fn name(op: &Op) -> Option<String> {
        Some(match op {
            Op::Alu { alu, .. } => variant_name(alu),
            Op::Transfer { transfer, .. } => match transfer.way {
                Way::LoadSignedTo32 | Way::LoadSignedTo64 => "load".into(),
                way => variant_name(&way),
            },
            Op::Count { op, .. } | Op::FloatUnary { op, .. } => op.name().into(),
            Op::FloatBinary { op, .. } => format!("float_{op}"),
            Op::Checked { op, .. } => format!("checked_{op}"),
            Op::Atomic { op, .. } => format!("atomic_{op}"),
            Op::Convert { how, .. } => how.name().into(),
            _ => return None,
        })
    }
}

/// An operand, or else the register that is always zero.
pub(crate) type OrZero = Option<InRegister>;

/// Any address. One that no instruction has takes another to add up its terms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub(crate) base: Base,
    /// The index, and how far it is shifted left.
    pub(crate) index: Option<(InRegister, Extension, u8)>,
    pub(crate) displacement: i32,
    /// The load or store, if it may fault.
    pub(crate) fault: Option<Inst>,
}

/// Where an atomic access goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomically {
    pub(crate) size: Size,
    pub(crate) address: InRegister,
    /// The access, if it may fault.
    pub(crate) fault: Option<Inst>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Question {
    /// Whether `flag` holds after an operation that only sets the flags.
    Flags {
        alu: Alu,
        size: Size,
        flag: Flag,
        left: InRegister,
        right: Right<InRegister>,
    },
    Float {
        size: Size,
        flag: Flag,
        left: InRegister,
        right: OrZero,
    },
    NotZero(Size, InRegister),
    /// Whether this bit is set.
    Bit(InRegister, u8),
}

#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub(crate) enum Op {
    /// The register is the result of a load, or what is stored.
    Transfer { transfer: Transfer, register: OrZero, address: Address },
    Alu { alu: Alu, size: Size, to: InRegister, left: OrZero, right: Right<InRegister> },
    MultiplyAdd { subtracts: bool, size: Size, to: InRegister, factors: [InRegister; 2], addend: OrZero },
    MultiplyHigh { signed: bool, size: Size, to: InRegister, left: InRegister, right: InRegister },
    /// It traps as HIR says.
    Divide { op: BinaryOp, size: Size, to: InRegister, left: InRegister, right: InRegister },
    /// Takes `width` bits from bit `low` up, and extends them.
    Extract { signed: bool, size: Size, to: InRegister, value: InRegister, low: u8, width: u8 },
    ShiftBy { shift: Shift, size: Size, to: InRegister, value: InRegister, count: u8 },
    Shift { shift: Shift, size: Size, to: InRegister, value: InRegister, count: InRegister },
    Count { op: UnaryOp, size: Size, to: InRegister, value: InRegister },
    /// An addition or a subtraction.
    Checked { op: CheckedOp, size: Size, to: InRegister, left: InRegister, right: Right<InRegister>, way_out: WayOut },
    Overflowing { op: CheckedOp, size: Size, to: InRegister, left: InRegister, right: Right<InRegister> },
    Set { test: Test<Aarch64>, to: InRegister },
    Select { test: Test<Aarch64>, repr: Repr, to: InRegister, yes: OrZero, no: OrZero },
    /// The result of `copysign` replaces `left`.
    FloatBinary { op: BinaryOp, size: Size, to: InRegister, left: InRegister, right: InRegister },
    FloatUnary { op: UnaryOp, size: Size, to: InRegister, value: InRegister },
    FloatMultiplyAdd { size: Size, to: InRegister, operands: [InRegister; 3] },
    /// `ldar` or `stlr`.
    Ordered { stores: bool, at: Atomically, register: InRegister },
    /// A loop round `ldaxr` and `stlxr`, as is the next. A narrow `value` is extended as `op` needs.
    Atomic { op: AtomicOp, at: Atomically, value: InRegister, to: InRegister },
    /// A narrow `expected` is extended with zeros.
    CompareExchange { at: Atomically, expected: InRegister, new: InRegister, to: InRegister },
    Fence,
    /// One side at least is a float.
    Convert { how: Conversion, from: Repr, into: Repr, to: InRegister, value: InRegister },
}
