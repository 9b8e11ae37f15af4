//! The machine instructions that lowering selects and emission writes, as far as every processor
//! has them.
//!
//! Each is one LIR instruction, and names its operands by the handles that lowering got when it
//! added them. The scratch registers never carry anything from one to the next. Nor do the flags,
//! except from overflowing arithmetic to the one [`Question::Overflow`] that asks about it.

use crate::code::{Assumptions, Needs};
use crate::convention::Registers;
use crate::tables::{CallArea, Observed, Place, Request};
use crate::type_test::Step;
use phinch_hir::{BinaryOp, CheckedOp, FuncId, Inspected, Inst, Repr, TrapCode};
use std::fmt::Debug;
use std::ops::Range;

/// The instructions that are a processor's own.
pub(crate) trait Processor: Debug + Default + Copy + 'static {
    type Op: Copy + Debug;
    /// A comparison, fused into the instruction that wants the answer.
    type Question: Copy + Debug;

    const REGISTERS: &'static Registers;

    /// A word for the LIR text, where the variant's own name will not do.
    fn name(op: &Self::Op) -> Option<String>;
}

/// An operand that is in a register, by its position among its instruction's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InRegister(pub(crate) u8);

/// An operand that may also be in a slot, or be a constant if it asked for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anywhere(pub(crate) u8);

impl From<InRegister> for Anywhere {
    #[inline]
    fn from(operand: InRegister) -> Self {
        Self(operand.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<P: Processor> {
    Own(P::Op),
    /// Defines the parameters that arrive in registers.
    Entry,
    /// Gives a value another kind, in the same register.
    Copy,
    FrameAddress {
        to: InRegister,
        area: Area,
        offset: i32,
    },
    FunctionAddress {
        to: InRegister,
        function: FuncId,
    },
    /// The arguments and results are in the convention's registers.
    Call(FuncId),
    CallIndirect(Anywhere),
    /// A call with more to it: this of `Selection::landings` says what.
    CallAndLand(Callee, u32),
    /// A call whose callee pops so many bytes, and at which a foreign unwinder may land in so many ways.
    LandingCall {
        callee: Callee,
        popped: u32,
        landings: u16,
    },
    Inspect(InRegister, Inspected),
    SetPinned(InRegister),
    /// Leaves the frame, and jumps to a function whose arguments take so many bytes of the stack.
    TailCall(Callee, u32),
    /// Asks the runtime at once.
    Request(SiteId),
    /// Makes an object in the allocation buffer, and asks the runtime if that is full.
    Allocate(SiteId, NewObject),
    Poll(SiteId),
    /// Takes the way out unless the test holds.
    Guard(Test<P>, WayOut),
    Exit(WayOut),
    Jump,
    Branch(Test<P>),
    /// Picks among these of `Selection::cases`. The last is the default.
    Switch {
        index: InRegister,
        first: u32,
        count: u32,
        /// Whether the index is known to be at most that of the default.
        is_clamped: bool,
    },
    Return,
}

impl<P: Processor> Op<P> {
    /// A word for the LIR text.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Own(op) => P::name(op).unwrap_or_else(|| variant_name(op)),
            _ => variant_name(self),
        }
    }
}

/// `call_indirect` for `CallIndirect(..)`.
pub(crate) fn variant_name(variant: &impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic) {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Holds if the answer to `question` is `wanted`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Test<P: Processor> {
    pub(crate) question: Question<P>,
    pub(crate) wanted: bool,
}

impl<P: Processor> Test<P> {
    #[inline]
    pub(crate) fn own(question: P::Question, wanted: bool) -> Self {
        Self { question: Question::Own(question), wanted }
    }

    /// This test if `holds`, and else its opposite.
    #[inline]
    pub(crate) fn is(self, holds: bool) -> Self {
        Self { wanted: self.wanted == holds, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Question<P: Processor> {
    Own(P::Question),
    /// Whether the last overflowing arithmetic, whose flags still stand, did overflow.
    Overflow(CheckedOp),
    /// The answer to these of `Selection::type_tests`, or else `otherwise`.
    Type {
        reference: InRegister,
        first: u32,
        count: u16,
        otherwise: bool,
    },
    /// Whether both tests of this of `Selection::pairs` hold.
    Both(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Direct(FuncId),
    Indirect(Anywhere),
}

/// What happens after a call, besides its results arriving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlannedLanding {
    pub(crate) area: CallArea,
    pub(crate) catch: Option<Catch>,
    /// How the function leaves if it has been invalidated.
    pub(crate) invalidated: Option<SiteId>,
}

/// How a `try_call` tells a throw from a return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Catch {
    /// By the registers for what was caught, which the code clears after a return.
    InRegisters,
    /// The call ends its block. A throw takes the first edge, and a return the second.
    ByEdge,
}

/// How a failed guard leaves.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WayOut {
    Trap(TrapCode),
    Deoptimize(SiteId),
}

/// An index into `Selection::sites`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SiteId(pub(crate) u32);

/// A request to the runtime, before its operands have places.
#[derive(Clone, Debug)]
pub(crate) struct PlannedSite {
    pub(crate) request: Request,
    /// Where the runtime puts the object that it makes.
    pub(crate) result: Option<InRegister>,
    /// Of `Selection::observed`.
    pub(crate) values: Range<usize>,
    /// Of `Selection::exit_steps`.
    pub(crate) steps: Range<usize>,
    /// Of `Selection::returned`: the results of a call, which follow the values.
    pub(crate) returned: Range<usize>,
    /// For a poll: how the function leaves if it has been invalidated.
    pub(crate) invalidated: Option<SiteId>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NewObject {
    pub(crate) to: InRegister,
    /// An index into `Selection::headers`.
    pub(crate) header: u32,
    /// Without the header.
    pub(crate) words: u32,
    /// A bit for each of its first words that is written before anything can read it.
    pub(crate) written: u32,
}

/// A part of the frame, or of the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// The arguments and results of the calls that this function makes.
    Outgoing,
    /// Its own arguments and results.
    Incoming,
    /// Its `stack_slot`s.
    Locals,
}

/// What an address counts from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Base {
    Register(InRegister),
    Frame(Area),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    S8,
    S16,
    S32,
    S64,
}

impl Size {
    /// The size of arithmetic on a value.
    #[inline]
    pub(crate) fn of(repr: Repr) -> Self {
        if repr.bytes() == 8 { Self::S64 } else { Self::S32 }
    }

    #[inline]
    pub(crate) fn from_bytes(bytes: u8) -> Self {
        [Self::S8, Self::S16, Self::S32, Self::S64][bytes.trailing_zeros() as usize % 4]
    }

    #[inline]
    pub(crate) fn bits(self) -> u8 {
        8 << self as u8
    }

    /// All of its bits.
    #[inline]
    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// The first four are numbered as AArch64 does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shift {
    Left,
    Right,
    SignedRight,
    RotateRight,
    RotateLeft,
}

impl Shift {
    #[inline]
    pub(crate) fn of(op: BinaryOp) -> Option<Self> {
        Some(match op {
            BinaryOp::Shl => Self::Left,
            BinaryOp::UShr => Self::Right,
            BinaryOp::Shr => Self::SignedRight,
            BinaryOp::Rotr => Self::RotateRight,
            BinaryOp::Rotl => Self::RotateLeft,
            _ => return None,
        })
    }
}

/// What lowering hands to emission, beside the LIR function.
#[derive(Debug, Default)]
pub(crate) struct Selection<P: Processor> {
    /// By LIR instruction: what it does, and the HIR instruction that it comes from.
    pub(crate) instructions: Vec<(Op<P>, Option<Inst>)>,
    pub(crate) type_tests: Vec<Step>,
    pub(crate) pairs: Vec<[Test<P>; 2]>,
    /// The entries of jump tables, as positions among their block's edges.
    pub(crate) cases: Vec<u32>,
    pub(crate) headers: Vec<u64>,
    pub(crate) sites: Vec<PlannedSite>,
    /// Each by its position among its instruction's operands.
    pub(crate) observed: Vec<Observed<u32>>,
    /// As [`ExitAction::write`](crate::exit_steps::ExitAction::write) has them.
    pub(crate) exit_steps: Vec<u32>,
    pub(crate) landings: Vec<PlannedLanding>,
    pub(crate) returned: Vec<(Repr, Place)>,
    pub(crate) outgoing_bytes: u32,
    /// The bytes of its own arguments that the function pops, and how many more a tail call may need.
    pub(crate) popped: u32,
    pub(crate) growth: u32,
    /// The bytes that `stack_slot` asks for.
    pub(crate) local_bytes: u64,
    /// The runs of references among those: an offset, and how many.
    pub(crate) stack_references: Vec<(u32, u32)>,
    pub(crate) has_calls: bool,
    pub(crate) needs: Needs,
    pub(crate) assumed: Assumptions,
    pub(crate) foreign: ForeignPlan,
}

/// What only code for a foreign runtime has.
#[derive(Debug, Default)]
pub(crate) struct ForeignPlan {
    /// The register of the parameter that leads to the stack's limit.
    pub(crate) limit_register: Option<u8>,
    pub(crate) landing_calls: u32,
    /// The most landings that a call has, and the last whose address is taken.
    pub(crate) most_landings: u16,
    pub(crate) last_named_landing: u16,
    /// Each `stack_slot` that has a fixed place, and its offset among them all.
    pub(crate) locals: Vec<(Inst, u32)>,
}

impl<P: Processor> Selection<P> {
    pub(crate) fn clear(&mut self) {
        self.instructions.clear();
        self.type_tests.clear();
        self.pairs.clear();
        self.cases.clear();
        self.headers.clear();
        self.stack_references.clear();
        self.sites.clear();
        self.observed.clear();
        self.exit_steps.clear();
        self.assumed.clear();
        self.landings.clear();
        self.returned.clear();
        self.foreign.locals.clear();
        self.foreign = ForeignPlan {
            locals: std::mem::take(&mut self.foreign.locals),
            ..ForeignPlan::default()
        };
        (self.popped, self.growth) = (0, 0);
        (self.outgoing_bytes, self.local_bytes, self.has_calls, self.needs) = Default::default();
    }

    #[inline]
    pub(crate) fn site(&self, id: SiteId) -> &PlannedSite {
        &self.sites[id.0 as usize]
    }
}
