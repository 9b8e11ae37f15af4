//! What an instruction does.

use std::fmt;

use super::{BinaryOp, CheckedOp, Comparison, Conversion, UnaryOp, Width};
use crate::entity::{Block, FuncId, GuardRef, ObjectId, SignatureId, TypeRef};
use crate::types::{Repr, Type};

/// An instruction's operation. Each variant lists `operands -> results`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// `value -> value`. The text form writes a copy of a literal as `const`.
    Copy,
    /// `inputs.. -> value`: one input for each listed predecessor.
    Phi(BlockList),
    /// `value -> value`.
    Unary(UnaryOp),
    /// `left, right -> value`.
    Binary(BinaryOp),
    /// `left, right -> wrapped, overflowed`.
    Overflowing(CheckedOp),
    /// `left, right -> bool`.
    Compare(Comparison),
    /// `value -> value`, held as the given representation.
    Convert(Conversion, Repr),
    /// `condition, if_true, if_false -> value`.
    Select,
    /// `address -> value` of the named type. An address is a `ptr`, an object or a `field`.
    Load(Access, TypeRef),
    /// `address, value`.
    Store(Access),
    /// `base, offset -> field`: an object or a field address, plus an `i64` of bytes.
    Field,
    /// `-> ptr` to this many uninitialised bytes of the frame, aligned to 16.
    /// The instruction gives the same address each time it runs in one call.
    StackSlot(u32),
    /// `references, bytes -> object` of the named kind or class; both counts are `i64`. From offset
    /// 0 it has that many null references, then that many zero bytes. A safepoint.
    New(TypeRef),
    /// `-> object`: a known object.
    Object(ObjectId),
    /// `primitive -> object`. A safepoint, unless the kind that boxes it is immortal.
    Box,
    /// `object -> primitive`. The operand's type must prove that it is such a box.
    Unbox(Repr),
    /// `object -> bool`: whether the object, or null, is a member of the named type.
    Is(TypeRef),
    /// `value -> value`, narrowed to the named type on the author's word, with no test.
    Refine(TypeRef),
    /// `tested.., state.. -> results`, as its [`Condition`] says. Takes its [`Exit`] on failure.
    Guard(GuardRef),
    /// `arguments.. -> results..`, of a function of the module or of the runtime.
    Call(FuncId),
    /// `ptr, arguments.. -> results..`.
    CallIndirect(SignatureId),
    /// `-> ptr`, for [`Op::CallIndirect`].
    FunctionAddress(FuncId),
    /// A safepoint and nothing else.
    Poll,
    /// Terminator: goes to the block.
    Jump(Block),
    /// Terminator: `bool`. Goes to the first block if it is true, else to the second.
    Branch([Block; 2]),
    /// Terminator: `index`, an unsigned integer. Goes to that entry of the list. The last entry is
    /// the default, which every greater index takes too. Entries may repeat.
    Switch(BlockList),
    /// Terminator: `results..`.
    Return,
    /// Terminator: `state..`. Traps or deoptimises, as a failed guard does.
    Exit(Exit),
}

/// The blocks of a phi or a switch: see [`Function::block_list`](crate::Function::block_list).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockList {
    pub(crate) start: u32,
    pub(crate) len: u32,
}

impl BlockList {
    #[inline]
    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// How a load or store reaches memory, which is little-endian and needs no alignment.
/// A plain offset converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    // Bytes rather than an `i32`, whose alignment would make every `Op` a word longer.
    offset: [u8; 4],
    width: Option<Width>,
    may_fault: bool,
}

impl Access {
    /// The whole value, `offset` bytes from the address.
    #[inline]
    pub const fn at(offset: i32) -> Self {
        Self { offset: offset.to_ne_bytes(), width: None, may_fault: false }
    }

    /// Moves only part of an integer.
    #[inline]
    pub const fn narrow(self, width: Width) -> Self {
        Self { width: Some(width), ..self }
    }

    /// The address may lie in a guard page, and the access then traps with
    /// [`TrapCode::OutOfBounds`]. Such a load happens even when its result is unused.
    #[inline]
    pub const fn faulting(self) -> Self {
        Self { may_fault: true, ..self }
    }

    /// The bytes added to the address.
    #[inline]
    pub const fn offset(self) -> i32 {
        i32::from_ne_bytes(self.offset)
    }

    /// The width, if the access is narrow.
    #[inline]
    pub const fn width(self) -> Option<Width> {
        self.width
    }

    /// Whether the access is [`faulting`](Self::faulting).
    #[inline]
    pub const fn may_fault(self) -> bool {
        self.may_fault
    }

    /// The bytes moved for a value held as `repr`.
    #[inline]
    pub fn bytes(self, repr: Repr) -> u8 {
        self.width.map_or(repr.bytes(), Width::bytes)
    }
}

impl From<i32> for Access {
    #[inline]
    fn from(offset: i32) -> Self {
        Self::at(offset)
    }
}

/// What a guard requires. Each variant lists `tested -> result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// `bool`: it has this value.
    Equals(bool),
    /// `object -> object`: it is a member of this type. A null check asks for [`Type::OBJECT`],
    /// and an identity guard for a known object's type.
    Type(Type),
    /// `left, right -> value`: the arithmetic does not overflow.
    NoOverflow(CheckedOp),
}

impl Condition {
    /// How many of the guard's operands are tested. The rest are its frame state.
    #[inline]
    pub const fn tested_count(self) -> usize {
        if matches!(self, Self::NoOverflow(_)) { 2 } else { 1 }
    }
}

/// How a function is left when a guard fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// The program traps. There is no frame state.
    Trap(TrapCode),
    /// This function, typically the general version of what remains, is run on the frame state's
    /// values. Its results are those of the function that was left.
    Resume(FuncId),
    /// The embedder's handler gets this number, such as a bytecode offset, and the frame state's
    /// values. It supplies the results of the function that was left.
    Deoptimize(u32),
}

/// A condition, and the way out when it does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guard {
    /// What must hold.
    pub condition: Condition,
    /// What happens otherwise.
    pub exit: Exit,
}

/// Why a program trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrapCode {
    /// Control reached code that it never should.
    Unreachable,
    /// An integer was divided by zero.
    DivisionByZero,
    /// A quotient, a conversion or checked arithmetic does not fit.
    Overflow,
    /// NaN was converted to an integer.
    InvalidConversion,
    /// An address or index is out of bounds.
    OutOfBounds,
    /// A reference is null.
    NullReference,
    /// An object is not of the type that it was cast to.
    BadCast,
    /// An indirect call's target is no function of that signature.
    BadCall,
    /// Calls are nested too deeply.
    StackOverflow,
    /// The heap has no room for an object.
    OutOfMemory,
    /// The embedder's own code.
    User(u16),
}

impl TrapCode {
    pub(crate) const NAMES: [(Self, &str); 10] = [
        (Self::Unreachable, "unreachable"),
        (Self::DivisionByZero, "division_by_zero"),
        (Self::Overflow, "overflow"),
        (Self::InvalidConversion, "invalid_conversion"),
        (Self::OutOfBounds, "out_of_bounds"),
        (Self::NullReference, "null_reference"),
        (Self::BadCast, "bad_cast"),
        (Self::BadCall, "bad_call"),
        (Self::StackOverflow, "stack_overflow"),
        (Self::OutOfMemory, "out_of_memory"),
    ];

    /// The word for this in the text form; a user's code is a number there.
    pub(crate) fn name(self) -> Option<&'static str> {
        Self::NAMES.iter().find(|entry| entry.0 == self).map(|entry| entry.1)
    }
}

impl fmt::Display for TrapCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(code) => write!(f, "user code {code}"),
            _ => f.write_str(&self.name().unwrap_or_default().replace('_', " ")),
        }
    }
}

impl std::error::Error for TrapCode {}
