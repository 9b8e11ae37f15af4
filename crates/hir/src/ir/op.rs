//! What an instruction does.

use std::fmt;

use super::{
    Access, AtomicOp, BinaryOp, CheckedOp, Comparison, Conversion, Environment, Signature, UnaryOp,
};
use crate::entity::{Block, FuncId, GuardRef, ObjectId, SignatureId, TypeRef, VirtualRef};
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
    /// `arguments.., frame? -> results..`, of a function of the module or of the runtime.
    ///
    /// A [`Frame`](Self::Frame) promises that its exit, given the instruction's results, does what
    /// the code after it does. It is taken if this function is invalidated during the call.
    Call(FuncId),
    /// `ptr, arguments.., frame? -> results..`.
    CallIndirect(SignatureId),
    /// `-> ptr`, for [`Op::CallIndirect`].
    FunctionAddress(FuncId),
    /// `frame?`: a safepoint and nothing else. The frame is as for a [`Call`](Self::Call).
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
    /// `arguments.., frame? -> results..`: a [`Call`](Self::Call) that its author wants inlined.
    /// With a frame, an exit of the callee may go on by that.
    InlineCall(FuncId),
    /// `primitive -> object`: a [virtual](Self::is_virtual) [`Box`](Self::Box).
    VirtualBox,
    /// `references, bytes, fields.. -> object`: a [virtual](Self::is_virtual) [`New`](Self::New),
    /// and a store of each field.
    VirtualNew(VirtualRef),
    /// `state.. -> frame`: a [virtual](Self::is_virtual) value that may end a frame state. When that
    /// state's function has its results, this exit is taken with them after its own values.
    Frame(Exit),
    /// `frame -> results..`: takes the exits of a frame and of those that it names, the last of
    /// which finishes this inlined function, and goes on with that function's results.
    Finish(FuncId),
    /// `ptr?, arguments.., frame? -> results.., threw, exception`: a call that catches what is
    /// thrown during it. A safepoint.
    ///
    /// If the callee returns, `threw` is false and `exception` is null. If not, each of its results
    /// is zero or null. A branch on `threw` right after the call costs nothing.
    TryCall(Callee),
    /// Terminator: `exception`, an object or null. Leaves functions until a [`TryCall`](Self::TryCall).
    Throw,
    /// Terminator: `ptr?, arguments..`. Leaves the function, and calls another in its place.
    /// Both signatures are [`tail`](crate::Signature::tail).
    TailCall(Callee),
    /// `i64 -> object` of the named type, on the author's word: the reference that has these bits.
    /// With a literal, and a type that has no mortal object, it is itself a literal.
    FromBits(TypeRef),
    /// `-> ptr` to memory of the frame: a word for each reference, and then uninitialised bytes.
    ///
    /// The instruction gives the same address each time it runs in one call, and sets the references
    /// to null. They are roots until the function is left.
    StackMemory {
        /// How many references.
        references: u32,
        /// How many bytes follow them.
        bytes: u32,
        /// A power of two, up to 4,096; or up to 16, if there are references. None gives less than 16.
        alignment: u16,
    },
    /// `left, right, addend -> float`: `left * right + addend`, rounded once.
    MultiplyAdd,
    /// `ptr -> integer`, held as the given representation.
    ///
    /// Like every atomic access it is sequentially consistent, and its address must be a multiple of
    /// its size. A narrow one ignores the upper bits of its operands, and zero-extends its result.
    AtomicLoad(Access, Repr),
    /// `ptr, integer`.
    AtomicStore(Access),
    /// `ptr, integer -> integer`: changes memory in one step, and gives what was there.
    AtomicUpdate(AtomicOp, Access),
    /// `ptr, expected, new -> integer`: gives what is in memory, and replaces it if that is `expected`.
    CompareExchange(Access),
    /// Every thread sees the accesses before it happen before those after it.
    Fence,
    /// `ptr?, arguments.. -> results.., landed, payload, payload`: a call with so many *landings*, at
    /// which the unwinder of a foreign runtime may go on.
    ///
    /// `landed` is an `i32`: 0 after a return, and else the landing's number, from 1. The payloads are
    /// `i64`s that mean nothing after a return, and the results mean nothing after a landing.
    LandingCall(Callee, u16),
    /// `-> ptr`: something of the machine, for a foreign runtime.
    Inspect(Inspected),
    /// `ptr`: what [`Inspected::PinnedRegister`] gives from now on, in callers and callees too.
    SetPinnedRegister,
}

/// What an [`Op::Inspect`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inspected {
    /// The address of the caller's frame pointer, above which is the return address.
    FramePointer,
    /// The stack pointer, which is the same throughout the function's body.
    StackPointer,
    /// Where the function will return to.
    ReturnAddress,
    /// The register that no value is allocated to.
    PinnedRegister,
    /// The address of the landing with this number, in the function's one [`Op::LandingCall`].
    Landing(u16),
}

impl Inspected {
    /// The words for those that have no number, in the text form.
    pub(crate) const NAMES: [(Self, &str); 4] = [
        (Self::FramePointer, "frame_pointer"),
        (Self::StackPointer, "stack_pointer"),
        (Self::ReturnAddress, "return_address"),
        (Self::PinnedRegister, "pinned_register"),
    ];
}

/// What a call calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// This function.
    Direct(FuncId),
    /// The function of this signature at the `ptr` that is the first operand.
    Indirect(SignatureId),
}

impl Callee {
    /// Its signature.
    #[inline]
    pub fn signature(self, env: &Environment) -> &Signature {
        match self {
            Self::Direct(function) => env.signature_of(function),
            Self::Indirect(signature) => env.signature(signature),
        }
    }

    /// The position of the first argument among the call's operands.
    #[inline]
    pub const fn first_argument(self) -> usize {
        matches!(self, Self::Indirect(_)) as usize
    }
}

impl Op {
    /// How many bytes of the frame it gives the address of, if it does.
    #[inline]
    pub const fn stack_bytes(self) -> Option<u64> {
        match self {
            Self::StackSlot(bytes) => Some(bytes as u64),
            Self::StackMemory { references, bytes, .. } => {
                Some(8 * references as u64 + bytes as u64)
            }
            _ => None,
        }
    }

    /// Whether the result is only a description, for frame states and other virtual values to use.
    ///
    /// Nothing is computed until an exit is taken. Then each virtual object is made once, however
    /// often the state and its frames name it.
    #[inline]
    pub const fn is_virtual(self) -> bool {
        matches!(self, Self::VirtualBox | Self::VirtualNew(_) | Self::Frame(_))
    }

    /// What it calls, if it is any sort of call.
    #[inline]
    pub const fn callee(self) -> Option<Callee> {
        match self {
            Self::Call(function) | Self::InlineCall(function) => Some(Callee::Direct(function)),
            Self::CallIndirect(signature) => Some(Callee::Indirect(signature)),
            Self::TryCall(callee) | Self::TailCall(callee) => Some(callee),
            Self::LandingCall(callee, _) => Some(callee),
            _ => None,
        }
    }

    /// Whether it is a call that returns, or a poll: its operands may end with a
    /// [`Frame`](Self::Frame) by which to leave afterwards.
    #[inline]
    pub const fn may_carry_frame(self) -> bool {
        matches!(self, Self::Poll)
            || self.callee().is_some() && !matches!(self, Self::TailCall(_) | Self::LandingCall(..))
    }

    /// How it reaches memory, if it is an atomic access.
    #[inline]
    pub const fn atomic_access(self) -> Option<Access> {
        match self {
            Self::AtomicLoad(access, _) | Self::AtomicStore(access) => Some(access),
            Self::AtomicUpdate(_, access) | Self::CompareExchange(access) => Some(access),
            _ => None,
        }
    }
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

impl Exit {
    /// Whether the collector can run after the exit is taken.
    pub fn can_collect(self, env: &Environment) -> bool {
        match self {
            Self::Trap(_) => false,
            Self::Resume(callee) => env.signature_of(callee).can_collect(),
            Self::Deoptimize(_) => true,
        }
    }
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
