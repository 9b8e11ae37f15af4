//! The main pass: folds, numbers values, decides tests, forwards loads and merges blocks, all in one
//! walk down the dominator tree.
//!
//! Needs: a function that passes the checker.
//! Gives: the same, with no unreachable block. What has become unused is left for the sweep.
//!
//! ```text
//! %c = lt %i, %n                              %c = lt %i, %n
//! guard %c else trap 1                        guard %c else trap 1
//! %j = checked_add %i, 1 else trap 2    =>    %j = add %i, 1
//! store [%p], %j                              store [%p], %j
//! %k = load i64 [%p]                          return %j
//! return %k
//! ```
//!
//! Nothing moves. An instruction stays, becomes a simpler one in the same place, or gives way to a
//! value that dominates it. So whatever a guard proves stays below that guard.

mod control;
mod counters;
mod facts;
mod identities;
mod memory;
mod objects;
mod phis;
mod speculation;
mod table;
mod values;
mod walk;

use phinch_hir::{Context, ControlFlow, Datum, Environment, Function, Inst, Op, Repr, Value};

use crate::side::Side;
use crate::tags::Tagged;
use facts::Facts;

/// What folding saw, by which the other passes know whether they can pay.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Findings {
    /// Folding again is likely to find more, now that the back edges are known.
    pub(crate) is_unsettled: bool,
    pub(crate) has_loops: bool,
    /// A loop has a guard, a load or a call that may be the same on every trip.
    pub(crate) may_peel: bool,
    /// It makes immortal boxes.
    pub(crate) has_boxes: bool,
    /// It allocates, or has a `stack_slot`.
    pub(crate) has_fresh_memory: bool,
    /// It has the `address` or the bits of a mortal object, so no pass may add a safepoint.
    pub(crate) has_raw_words: bool,
}

/// The memory that one run leaves to the next.
#[derive(Debug, Default)]
pub(crate) struct Folder {
    facts: Facts,
    walk: walk::Walk,
    memory: memory::History,
    phis: phis::Buffers,
    arrivals: phis::Arrivals,
    /// The sums that a run on this function has shown not to wrap, for the next run's loops.
    never_wraps: Side<Inst, bool>,
    tagged: Tagged,
    pub(crate) resists_speculation: bool,
    /// The block being read, and what is kept of it and of those that it has absorbed.
    unread: Vec<Inst>,
    kept: Vec<Inst>,
    operands: Vec<Value>,
}

/// One run.
struct Fold<'a> {
    env: &'a Environment,
    func: &'a mut Function,
    flow: &'a ControlFlow,
    facts: &'a mut Facts,
    walk: &'a mut walk::Walk,
    memory: &'a mut memory::History,
    arrivals: &'a mut phis::Arrivals,
    never_wraps: &'a mut Side<Inst, bool>,
    kept: &'a mut Vec<Inst>,
    operands: &'a mut Vec<Value>,
    tagged: Tagged,
    /// Whether a test shows nothing of any value: see `speculation`.
    resists_speculation: bool,
    findings: Findings,
    /// The visit of the present block.
    visit: u32,
    is_in_loop: bool,
    has_new_counter: bool,
}

impl Folder {
    /// Forgets the last function.
    pub(crate) fn start(&mut self, func: &Function, tagged: Tagged) {
        self.tagged = tagged;
        self.arrivals.start_function(func);
        self.never_wraps.items.clear();
    }

    pub(crate) fn run(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> Findings {
        self.facts.reset(func);
        if self.facts.has_bottom {
            context.simplify(env, func);
            self.facts.reset(func);
        }
        self.never_wraps.items.resize(func.inst_count(), false);
        self.memory.clear();
        self.arrivals.start_run(func);
        let has_raw_words = self.facts.has_objects && takes_addresses(func);
        let mut fold = Fold {
            env,
            flow: context.flow(func),
            func,
            facts: &mut self.facts,
            walk: &mut self.walk,
            memory: &mut self.memory,
            arrivals: &mut self.arrivals,
            never_wraps: &mut self.never_wraps,
            kept: &mut self.kept,
            operands: &mut self.operands,
            tagged: self.tagged,
            resists_speculation: self.resists_speculation,
            findings: Findings { has_raw_words, ..Findings::default() },
            visit: 0,
            is_in_loop: false,
            has_new_counter: false,
        };
        fold.walk_blocks(&mut self.unread);
        let mut findings = fold.findings;
        findings.is_unsettled |=
            findings.may_peel && (fold.has_new_counter || self.arrivals.have_news());
        findings.is_unsettled |= self.complete_phis(context, env, func);
        findings
    }
}

fn takes_addresses(func: &Function) -> bool {
    func.blocks().iter().flat_map(|&block| func.body(block)).any(|&inst| match func.op(inst) {
        Op::Convert(how, _) => how.is_raw() && func.ty(func.operands(inst)[0]).is_traced(),
        Op::FromBits(ty) => func.named_type(ty).is_traced(),
        _ => false,
    })
}

impl Fold<'_> {
    /// Leaves the instruction in its block.
    #[inline]
    fn keep(&mut self, inst: Inst) {
        self.kept.push(inst);
    }

    #[inline]
    fn resolve_operands(&mut self, inst: Inst) {
        for operand in self.func.operands_mut(inst) {
            *operand = self.facts.resolve(*operand);
        }
    }

    fn literal(&mut self, repr: Repr, bits: u64) -> Value {
        let literal = self.func.add_literal(repr, bits);
        self.facts.catch_up(self.func);
        literal
    }

    fn replace_by_constant(&mut self, result: Value, bits: u64) {
        let literal = self.literal(self.func.repr(result), bits);
        self.facts.replace(result, literal);
    }

    /// The value of an integer, a `bool` or a `ptr`, if it can have only one here.
    #[inline]
    fn integer(&self, value: Value) -> Option<i64> {
        self.facts.range(value).single()
    }

    /// The value of a primitive, if it can have only one here.
    #[inline]
    fn datum(&self, value: Value) -> Option<Datum> {
        let repr = self.func.repr(value);
        let bits = match repr {
            Repr::F32 | Repr::F64 => self.func.constant(value)?,
            _ => self.integer(value)? as u64,
        };
        Some(Datum::from_bits(repr, bits))
    }

    /// Whether the value is computed in the present block, so that its operands are still at hand.
    #[inline]
    fn is_local(&self, value: Value) -> bool {
        self.facts.of[value].visit == self.visit
    }
}
