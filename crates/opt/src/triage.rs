//! Decides whether a function is worth optimising, in a fraction of the time that folding takes.
//!
//! Needs: a function that passes the checker, and its control flow.
//! Gives: a guess. A wrong one costs speed and nothing else.
//!
//! Folding costs as much as allocating registers, and finds next to nothing in what another compiler
//! has optimised. So one glance at each instruction counts the *signs* that nobody has:
//!
//! ```text
//! %a = add 2, 3              ; it has only constants
//! %b = mul %x, 1             ; it is an identity
//! store [%p], %b
//! %c = load i64 [%p]         ; it repeats an access, or arithmetic, or a test
//! ```
//!
//! In an innermost loop each counts for more, and so do a check, an invariant and a test at the top.

use phinch_hir::{
    BinaryOp, Block, Condition, ControlFlow, Environment, Exit, Function, Inst, Op, Repr, Value,
};

use crate::loops::{is_innermost, is_worth_hoisting, needs_rotating};
use crate::side::Side;

/// A function of no more instructions than this is always optimised.
const SMALL: usize = 48;
/// How much more a sign is worth in an innermost loop.
const IN_LOOP: usize = 4;
/// How many recent computations are remembered.
const RECENT: usize = 256;

/// A sign's number is how many instructions it pays for optimising.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    None = 0,
    /// Optimised code has a few of these too.
    Weak = 16,
    Strong = 64,
    /// Objects, speculation and promised calls are what the optimiser is for.
    Decisive,
}

impl Sign {
    #[inline]
    fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Triage {
    /// Hashes, each with the block that computed it.
    recent: Vec<(u64, Block)>,
    /// The header of the innermost loop that defines each value.
    homes: Side<Value, Option<Block>>,
}

/// The glance at one function.
struct Glance<'a> {
    env: &'a Environment,
    func: &'a Function,
    flow: &'a ControlFlow,
    recent: &'a mut [(u64, Block); RECENT],
    block: Block,
    /// Advances whenever the bytes that were last accessed may have changed.
    epoch: u64,
    /// The address of the last store. Another through it may be at another offset.
    stored: Option<Value>,
}

impl Triage {
    pub(crate) fn is_worthwhile(
        &mut self,
        env: &Environment,
        func: &Function,
        flow: &ControlFlow,
    ) -> bool {
        let (cost, block) = (func.inst_count(), func.entry());
        if cost <= SMALL {
            return true;
        }
        self.homes.reset(func.value_count(), None);
        self.recent.clear();
        self.recent.resize(RECENT, (0, block));
        let recent = self.recent.first_chunk_mut().expect("it has just been filled");
        let mut glance = Glance { env, func, flow, recent, block, epoch: 0, stored: None };
        let (mut worth, mut header, mut blocks_left) = (0, block, 0);
        for &block in flow.order() {
            if is_innermost(func, flow, block) {
                (header, blocks_left) = (block, flow.loop_blocks(block).len());
                worth += IN_LOOP * Sign::Weak.when(needs_rotating(func, flow, block)) as usize;
            }
            let is_in_loop = blocks_left > 0;
            glance.enter(block);
            if is_in_loop {
                blocks_left -= 1;
                let results = func.insts(block).flat_map(|inst| func.results(inst));
                results.for_each(|&result| self.homes[result] = Some(header));
            }
            for &inst in func.body(block) {
                let mut sign = glance.sign(inst);
                if sign == Sign::Decisive {
                    return true;
                }
                if is_in_loop && sign == Sign::None {
                    let is_invariant = |&it: &Value| self.homes[it] != Some(header);
                    let may_go = matches!(func.op(inst), Op::Guard(_))
                        || func.operands(inst).iter().all(is_invariant)
                            && is_worth_hoisting(env, func, inst);
                    sign = Sign::Weak.when(may_go);
                }
                worth += sign as usize * if is_in_loop { IN_LOOP } else { 1 };
            }
            if worth >= cost {
                return true;
            }
        }
        false
    }
}

impl Glance<'_> {
    #[inline]
    fn enter(&mut self, block: Block) {
        self.block = block;
        self.epoch += 1;
    }

    #[inline]
    fn sign(&mut self, inst: Inst) -> Sign {
        let (func, op) = (self.func, self.func.op(inst));
        let is_constant = |value| func.constant(value).is_some();
        match (op, func.operands(inst)) {
            (Op::Binary(operator), &[left, right]) => self.binary(operator, left, right),
            (Op::Compare(_), &[left, right]) if is_constant(left) && is_constant(right) => {
                Sign::Strong
            }
            (Op::Compare(how), &[left, right]) => Sign::Weak
                .when(self.repeats(!(how as u64), [self.number(left), self.number(right)])),
            (Op::Unary(_) | Op::Convert(..), &[operand]) => Sign::Weak.when(is_constant(operand)),
            (Op::Load(access, _), &[address]) => {
                Sign::Strong.when(self.accesses(address, access.offset()))
            }
            (Op::Store(access), &[address, _]) => {
                self.epoch += u64::from(self.stored.replace(address) != Some(address));
                self.accesses(address, access.offset());
                Sign::None
            }
            (Op::Branch(_) | Op::Switch(_) | Op::Select | Op::Guard(_), &[tested, ..])
                if is_constant(tested) =>
            {
                Sign::Decisive
            }
            (Op::Jump(_) | Op::Branch(_) | Op::Switch(_) | Op::Select | Op::Return, _) => {
                Sign::None
            }
            (Op::Exit(Exit::Trap(_)) | Op::FunctionAddress(_), _) => Sign::None,
            (Op::Guard(guard), _) => match (func.guard(guard).condition, func.guard(guard).exit) {
                (Condition::Equals(_), Exit::Trap(_)) => Sign::None,
                _ => Sign::Decisive,
            },
            (Op::MultiplyAdd | Op::Inspect(_), _) => Sign::None,
            (Op::AtomicLoad(..) | Op::AtomicStore(_) | Op::AtomicUpdate(..), _)
            | (Op::CompareExchange(_) | Op::Fence | Op::SetPinnedRegister, _)
            | (Op::Call(_) | Op::CallIndirect(_) | Op::LandingCall(..) | Op::Poll, _)
                if func.effects(self.env, inst).writes() =>
            {
                self.epoch += 1;
                Sign::None
            }
            _ => Sign::Decisive,
        }
    }

    #[inline]
    fn binary(&mut self, operator: BinaryOp, left: Value, right: Value) -> Sign {
        use BinaryOp::{Add, And, Div, Mul, Shl, Sub, UDiv};
        match (operator, self.func.constant(right).map(|bits| bits as i64)) {
            (_, Some(_)) if self.func.constant(left).is_some() => Sign::Strong,
            (_, Some(0)) | (Mul | Div | UDiv, Some(1)) | (And, Some(-1)) => Sign::Strong,
            // Folding computes these again too, rather than keep them in a register.
            (Add | Sub | And | Shl, Some(_)) => Sign::None,
            _ if self.func.repr(left) == Repr::Ptr => Sign::None,
            _ => Sign::Weak
                .when(self.repeats(operator as u64, [self.number(left), self.number(right)])),
        }
    }

    /// Equal literals are different values.
    #[inline]
    fn number(&self, value: Value) -> u64 {
        self.func.constant(value).unwrap_or((value.index() as u64) << 32 | 1 << 31)
    }

    #[inline]
    fn accesses(&mut self, address: Value, offset: i32) -> bool {
        self.repeats(self.epoch << 8, [address.index() as u64, offset as u64])
    }

    /// Notes a computation, and says whether the same seems to come before it on every path.
    #[inline]
    fn repeats(&mut self, operation: u64, operands: [u64; 2]) -> bool {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(ODD);
        let hash = operands.into_iter().fold(mix(1, operation), mix);
        let slot = &mut self.recent[(hash >> (u64::BITS - RECENT.ilog2())) as usize];
        let (known, block) = std::mem::replace(slot, (hash, self.block));
        known == hash && self.flow.dominates(block, self.block)
    }
}
