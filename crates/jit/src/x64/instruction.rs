//! The machine instructions that lowering selects and emission writes.
//!
//! Each is one LIR instruction. Its operands are those of its fields, in order, then any that its
//! comment lists, then its result. The flags and the scratch registers never carry anything from
//! one to the next.

use crate::code::{Assumptions, Needs};
use crate::type_test::Step;
use phinch_hir::{
    BinaryOp, CheckedOp, Class, Comparison, Conversion, FuncId, Inst, Kind, Repr, UnaryOp,
};

/// What lowering hands to emission, beside the LIR function.
#[derive(Debug, Default)]
pub(super) struct Selection {
    /// By LIR instruction: what it does, and the HIR instruction that it comes from.
    pub(super) instructions: Vec<(Op, Option<Inst>)>,
    pub(super) type_tests: Vec<Step>,
    /// The entries of jump tables, as positions among their block's edges.
    pub(super) cases: Vec<u32>,
    pub(super) allocations: Vec<NewObject>,
    pub(super) outgoing_words: u32,
    /// The bytes that `stack_slot` asks for.
    pub(super) local_bytes: u64,
    pub(super) has_calls: bool,
    pub(super) needs: Needs,
    pub(super) assumed: Assumptions,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NewObject {
    pub(super) kind: Kind,
    pub(super) class: Option<Class>,
    /// The header and the whole size in bytes, if it can be made in the allocation buffer.
    pub(super) inline: Option<(u64, i32)>,
    /// A bit for each of its first words that is written before anything can read it.
    pub(super) written: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Size {
    S8,
    S16,
    S32,
    S64,
}

impl Size {
    /// The size of arithmetic on a value.
    #[inline]
    pub(super) fn of(repr: Repr) -> Self {
        if repr.bytes() == 8 { Self::S64 } else { Self::S32 }
    }

    #[inline]
    pub(super) fn from_bytes(bytes: u8) -> Self {
        [Self::S8, Self::S16, Self::S32, Self::S64][bytes.trailing_zeros() as usize % 4]
    }

    #[inline]
    pub(super) fn bits(self) -> u8 {
        8 << self as u8
    }
}

/// What an address counts from. Only `Operand` takes an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Operand,
    /// The arguments and results of the calls that this function makes.
    Outgoing,
    /// Its own arguments and results.
    Incoming,
    /// Its `stack_slot`s.
    Locals,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub(super) base: Base,
    /// If there is an index operand, how far it is shifted left.
    pub(super) shift: Option<u8>,
    pub(super) displacement: i32,
    /// The load or store, if it may fault.
    pub(super) fault: Option<Inst>,
}

impl Address {
    pub(super) fn new(base: Base, displacement: i32) -> Self {
        Self { base, shift: None, displacement, fault: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    /// One operand, wherever the allocator left it.
    Operand,
    Immediate(i32),
    Memory(Address),
}

/// A condition code, numbered as the hardware does, so that opposites are neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flag {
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

/// A question, fused into the instruction that wants the answer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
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
    /// `left, right`, compared with `Eq`, `Gt` or `Ge`.
    Float {
        size: Size,
        how: Comparison,
    },
    /// `reference`, put through these of `Selection::type_tests`.
    Type {
        first: u32,
        count: u32,
        otherwise: bool,
    },
}

/// Holds if the answer to `question` is `wanted`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Test {
    pub(super) question: Question,
    pub(super) wanted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alu {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Compare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shift {
    Left,
    Right,
    SignedRight,
    RotateLeft,
    RotateRight,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    /// Defines the parameters that arrive in registers.
    Entry,
    /// `tied`: gives a value another kind.
    Copy,
    /// A load or a move that fills the register.
    Extend {
        from: Size,
        to: Size,
        signed: bool,
        source: Source,
    },
    LoadFloat(Size, Address),
    Store(Size, Address, Source),
    /// `value`.
    StoreFloat(Size, Address),
    /// `lea`.
    Address(Size, Address),
    /// `left` first. The result may be in any register.
    Add(Size, Source),
    /// `tied` first.
    Alu(Alu, Size, Source),
    /// Changes memory in place.
    Modify(Alu, Size, Address, Source),
    /// `left` first; it is tied unless the source is an immediate.
    Multiply(Size, Source),
    /// `rax, right -> rdx`.
    MultiplyHigh {
        size: Size,
        signed: bool,
    },
    /// `rax, divisor -> rax` or `rdx`. It traps as HIR says.
    Divide {
        size: Size,
        signed: bool,
        remainder: bool,
    },
    /// `tied`.
    ShiftBy(Shift, Size, u8),
    /// `tied, rcx`.
    ShiftByCl(Shift, Size),
    /// `value, count`, with BMI2.
    ShiftByAny(Shift, Size),
    /// `value`, rotated right, with BMI2.
    Rotate(Size, u8),
    /// `inverted` first, with BMI1.
    AndNot(Size, Source),
    /// `value`, tied for `Neg` and `Not`.
    Unary(UnaryOp, Size),
    /// `tied` first, and the frame state before the result.
    Checked(CheckedOp, Size, Source),
    /// `tied, right -> wrapped, overflowed`. `UMul` takes and gives `rax`.
    Overflowing(CheckedOp, Size),
    Set(Test),
    /// `if_true, tied if_false`.
    Select(Test, Size),
    /// `if_true, tied if_false`.
    SelectFloat(Test),
    /// `left` first; it is tied, except for plain arithmetic with AVX.
    FloatBinary(BinaryOp, Size, Source),
    /// `value`.
    FloatUnary(UnaryOp, Size),
    /// `value`. One side at least is a float.
    Convert {
        how: Conversion,
        from: Repr,
        to: Repr,
    },
    FunctionAddress(FuncId),
    /// `arguments.. -> results..`, in their registers.
    Call(FuncId),
    /// `callee, arguments.. -> results..`.
    CallIndirect,
    /// `references, bytes`, for this of `Selection::allocations`.
    Allocate(u32),
    /// `primitive`.
    BoxImmortal(Kind),
    Poll,
    /// `state..`. Takes the HIR instruction's exit unless the test holds.
    Guard(Test),
    /// `state..`.
    Exit,
    Jump,
    Branch(Test),
    /// `index`, into these of `Selection::cases`. The last is the default.
    Switch {
        first: u32,
        count: u32,
    },
    /// `results..`, in their registers.
    Return,
}

impl Op {
    /// A word for the LIR text.
    pub(super) fn name(self) -> String {
        match self {
            Self::Extend { source: Source::Memory(_), .. } => "load".into(),
            Self::Alu(alu, ..) => format!("{alu:?}").to_lowercase(),
            Self::Unary(operator, _) | Self::FloatUnary(operator, _) => operator.name().into(),
            Self::FloatBinary(operator, ..) => format!("float_{operator}"),
            Self::Checked(operator, ..) => format!("checked_{operator}"),
            Self::Convert { how, .. } => how.name().into(),
            _ => {
                let mut name = String::new();
                for letter in format!("{self:?}").chars().take_while(char::is_ascii_alphabetic) {
                    if letter.is_ascii_uppercase() && !name.is_empty() {
                        name.push('_');
                    }
                    name.push(letter.to_ascii_lowercase());
                }
                name
            }
        }
    }
}
