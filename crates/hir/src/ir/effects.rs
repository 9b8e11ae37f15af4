//! The table of operations: what each takes, gives and does.
//!
//! [`Op::row`] has no default arm, so a new operation cannot be taken as harmless by oversight.
//! A row holds the most that the operation can do, and [`Function::effects`] takes away what one
//! instruction's types, access or callee rule out.

use std::fmt;

use super::{Callee, Condition, Environment, Function, Op, Signature};
use crate::entity::Inst;
use crate::types::Repr;

/// What an instruction may do besides computing its results from its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Effects(u8);

const PURE: u8 = 0;
const READS: u8 = 1;
const WRITES: u8 = 1 << 1;
const EXITS: u8 = 1 << 2;
const SAFEPOINT: u8 = 1 << 3;
const TERMINATOR: u8 = 1 << 4;
const TRUST: u8 = 1 << 5;
const PINNED: u8 = 1 << 6;
const ALLOCATES: u8 = 1 << 7;

/// Other code runs, and may do anything.
const CALLS: u8 = READS | WRITES | EXITS | SAFEPOINT;
const MAKES_OBJECT: u8 = ALLOCATES | SAFEPOINT | EXITS | TRUST;
/// Even a load counts as a write: after it, what other threads have written may be seen.
const ATOMIC: u8 = READS | WRITES | EXITS | TRUST;

impl Effects {
    /// Whether its results depend on memory that can change.
    #[inline]
    pub const fn reads(self) -> bool {
        self.0 & READS != 0
    }

    /// Whether it may change memory, other than that of an object that it makes.
    #[inline]
    pub const fn writes(self) -> bool {
        self.0 & WRITES != 0
    }

    /// Whether it may trap, deoptimise or never finish.
    #[inline]
    pub const fn may_exit(self) -> bool {
        self.0 & EXITS != 0
    }

    /// Whether the collector can run during it, with this frame still in use.
    #[inline]
    pub const fn is_safepoint(self) -> bool {
        self.0 & SAFEPOINT != 0
    }

    /// Whether it does nothing but make an object, for which the heap may have no room.
    #[inline]
    pub const fn allocates(self) -> bool {
        self.0 & ALLOCATES != 0
    }

    /// Whether it ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        self.0 & TERMINATOR != 0
    }

    /// Whether it goes through an address that nothing checks, whatever the object model.
    /// Under some models, `unbox` and tests of types do so too.
    #[inline]
    pub const fn needs_trust(self) -> bool {
        self.0 & TRUST != 0
    }

    /// Whether code generation must run it even if nothing uses its results.
    #[inline]
    pub const fn must_run(self) -> bool {
        self.0 & (WRITES | EXITS | SAFEPOINT | TERMINATOR) != 0
    }

    /// Whether it may run wherever its operands are defined, any number of times or not at all.
    ///
    /// Some instructions have no effect and still may not: a phi; a `stack_slot` or a virtual value,
    /// which is its own identity; an `address`, which a safepoint outdates; and a `refine` or a pure
    /// call, which may rest on a test.
    #[inline]
    pub const fn may_move(self) -> bool {
        self.0 == PURE
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            ["reads", "writes", "exits", "safepoint", "terminator", "trust", "pinned", "allocates"];
        let present = (0..).zip(names).filter(|(bit, _)| self.0 >> bit & 1 != 0);
        f.debug_set().entries(present.map(|(_, name)| name)).finish()
    }
}

/// A number of operands or results.
#[derive(Clone, Copy)]
enum Count {
    Exactly(u32),
    /// A signature, a condition or a frame state decides.
    Varies,
}

struct Row {
    operands: Count,
    results: Count,
    effects: u8,
}

impl Op {
    #[inline(always)]
    #[rustfmt::skip]
    const fn row(self) -> Row {
        use Count::{Exactly, Varies};
        let (operands, results, effects) = match self {
            Self::Copy                => (Exactly(1), Exactly(1), PURE),
            Self::Phi(labels)         => (Exactly(labels.len), Exactly(1), PINNED),
            Self::Unary(_)            => (Exactly(1), Exactly(1), PURE),
            Self::Binary(_)           => (Exactly(2), Exactly(1), EXITS),
            Self::Overflowing(_)      => (Exactly(2), Exactly(2), PURE),
            Self::Compare(_)          => (Exactly(2), Exactly(1), PURE),
            Self::Convert(..)         => (Exactly(1), Exactly(1), EXITS | PINNED),
            Self::Select              => (Exactly(3), Exactly(1), PURE),
            Self::Load(..)            => (Exactly(1), Exactly(1), READS | EXITS | TRUST),
            Self::Store(_)            => (Exactly(2), Exactly(0), WRITES | EXITS | TRUST),
            Self::Field               => (Exactly(2), Exactly(1), PURE),
            Self::StackSlot(_)        => (Exactly(0), Exactly(1), PINNED),
            Self::New(_)              => (Exactly(2), Exactly(1), MAKES_OBJECT),
            Self::Object(_)           => (Exactly(0), Exactly(1), PURE),
            Self::Box                 => (Exactly(1), Exactly(1), MAKES_OBJECT),
            Self::Unbox(_)            => (Exactly(1), Exactly(1), PURE),
            Self::Is(_)               => (Exactly(1), Exactly(1), PURE),
            Self::Refine(_)           => (Exactly(1), Exactly(1), PINNED),
            Self::Guard(_)            => (Varies,     Varies,     EXITS),
            Self::Call(_)             => (Varies,     Varies,     CALLS | PINNED),
            Self::CallIndirect(_)     => (Varies,     Varies,     CALLS | PINNED | TRUST),
            Self::FunctionAddress(_)  => (Exactly(0), Exactly(1), PURE),
            Self::Poll                => (Varies,     Exactly(0), CALLS),
            Self::Jump(_)             => (Exactly(0), Exactly(0), TERMINATOR),
            Self::Branch(_)           => (Exactly(1), Exactly(0), TERMINATOR),
            Self::Switch(_)           => (Exactly(1), Exactly(0), TERMINATOR),
            Self::Return              => (Varies,     Exactly(0), TERMINATOR),
            Self::Exit(_)             => (Varies,     Exactly(0), TERMINATOR | EXITS),
            Self::InlineCall(_)       => (Varies,     Varies,     CALLS | PINNED),
            Self::VirtualBox          => (Exactly(1), Exactly(1), PINNED | TRUST),
            Self::VirtualNew(_)       => (Varies,     Exactly(1), PINNED | TRUST),
            Self::Frame(_)            => (Varies,     Exactly(1), PINNED),
            Self::Finish(_)           => (Exactly(1), Varies,     CALLS | PINNED),
            Self::TryCall(_)          => (Varies,     Varies,     CALLS | PINNED | TRUST),
            Self::Throw               => (Exactly(1), Exactly(0), TERMINATOR | READS | EXITS),
            Self::TailCall(_)         => (Varies,     Exactly(0), TERMINATOR | READS | WRITES | EXITS | TRUST),
            Self::FromBits(_)         => (Exactly(1), Exactly(1), PINNED | TRUST),
            Self::StackMemory { .. }  => (Exactly(0), Exactly(1), WRITES | PINNED),
            Self::MultiplyAdd         => (Exactly(3), Exactly(1), PURE),
            Self::AtomicLoad(..)      => (Exactly(1), Exactly(1), ATOMIC),
            Self::AtomicStore(_)      => (Exactly(2), Exactly(0), ATOMIC),
            Self::AtomicUpdate(..)    => (Exactly(2), Exactly(1), ATOMIC),
            Self::CompareExchange(_)  => (Exactly(3), Exactly(1), ATOMIC),
            Self::Fence               => (Exactly(0), Exactly(0), READS | WRITES),
            Self::LandingCall(..)     => (Varies,     Varies,     CALLS | PINNED | TRUST),
            Self::Inspect(_)          => (Exactly(0), Exactly(1), READS | PINNED),
            Self::SetPinnedRegister   => (Exactly(1), Exactly(0), WRITES | TRUST),
        };
        Row { operands, results, effects }
    }

    /// Whether this ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        self.row().effects & TERMINATOR != 0
    }

    /// How many operands the operation takes, if that depends on nothing else.
    #[inline]
    pub(crate) const fn fixed_operand_count(self) -> Option<usize> {
        match self.row().operands {
            Count::Exactly(count) => Some(count as usize),
            Count::Varies => None,
        }
    }
}

impl Function {
    /// What the instruction may do. It costs no dispatch inside a `match` on the operation.
    #[inline(always)]
    pub fn effects(&self, env: &Environment, inst: Inst) -> Effects {
        let op = self.op(inst);
        let unless = |possible: bool, effects: u8| if possible { 0 } else { effects };
        let of_callee = |signature: &Signature| {
            unless(signature.can_collect(), SAFEPOINT)
                | unless(!signature.is_read_only(), WRITES | EXITS)
                | unless(!signature.is_pure(), READS)
                | unless(signature.is_read_only(), PINNED)
        };
        // Whatever is not named here keeps all of its row.
        let ruled_out = match op {
            Op::Binary(operator) => {
                let is_float = || self.results(inst).iter().any(|&it| self.repr(it).is_float());
                unless(operator.can_trap(Repr::I64) && !is_float(), EXITS)
            }
            Op::Convert(how, _) => unless(how.can_trap(), EXITS) | unless(how.is_raw(), PINNED),
            Op::Load(access, _) | Op::Store(access) => unless(access.may_fault(), EXITS),
            Op::Box | Op::VirtualBox => {
                let is_mortal = self.results(inst).iter().any(|&it| self.ty(it).may_be_mortal());
                unless(is_mortal, MAKES_OBJECT)
            }
            Op::Call(callee) | Op::InlineCall(callee) | Op::Finish(callee) => {
                of_callee(env.signature_of(callee))
            }
            Op::CallIndirect(signature) => of_callee(env.signature(signature)),
            Op::TryCall(Callee::Direct(_)) | Op::TailCall(Callee::Direct(_)) => TRUST,
            Op::StackMemory { references: 0, .. } => WRITES,
            _ => 0,
        };
        Effects(op.row().effects & !ruled_out)
    }

    /// Whether the collector can run during the instruction, with this frame still in use.
    #[inline]
    pub fn is_safepoint(&self, env: &Environment, inst: Inst) -> bool {
        self.effects(env, inst).is_safepoint()
    }

    /// How many results an instruction with this operation has.
    #[inline]
    pub(crate) fn result_count(&self, env: &Environment, op: Op) -> usize {
        match (op.row().results, op) {
            (Count::Exactly(count), _) => count as usize,
            (_, Op::Call(callee) | Op::InlineCall(callee) | Op::Finish(callee)) => {
                env.signature_of(callee).results().len()
            }
            (_, Op::CallIndirect(signature)) => env.signature(signature).results().len(),
            (_, Op::TryCall(callee)) => callee.signature(env).results().len() + 2,
            (_, Op::LandingCall(callee, _)) => callee.signature(env).results().len() + 3,
            (_, Op::Guard(guard)) => {
                usize::from(!matches!(self.guard(guard).condition, Condition::Equals(_)))
            }
            (Count::Varies, _) => unreachable!("no rule counts the results of {op:?}"),
        }
    }
}
