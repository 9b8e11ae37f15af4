//! Peels the first trip off a loop, where later trips would repeat its work.
//!
//! This is how guards, loads and calls are hoisted. The copy dominates the loop, so folding removes
//! from the loop whatever the copy has already done. Nothing runs earlier than it would have, and
//! each guard keeps its own frame state. The loop's phis also get the types that a trip leaves them
//! with, rather than those that they came in with.

use phinch_hir::{Condition, Context, Environment, Function, Inst, Op, Type, Value};

use super::{Loop, Loops, MOST_ENTRANCES, Mark};
use crate::duplicate::Duplicator;
use crate::place::Place;
use crate::side::{defining, is_safe_division, source};

const MOST_INSTRUCTIONS: usize = 600;
/// Each instruction that leaves a loop pays for a copy of this many.
const WORTH: usize = 64;
/// Beyond this many, a loop's stores are taken to overlap everything.
const MOST_WRITES: usize = 48;

impl Loops {
    pub(crate) fn peel(
        &mut self,
        duplicator: &mut Duplicator,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        self.marks.reset(func.value_count(), None);
        for it in Loop::all(func, context.flow(func)) {
            let size = it.insts(func).count();
            if size <= MOST_INSTRUCTIONS
                && it.entrances().nth(MOST_ENTRANCES).is_none()
                && (self.repeats_work(env, func, it, size) || enters_with_a_box(func, it))
            {
                self.plan_copy(it, it.blocks.len());
            }
        }
        self.make_copies(duplicator, context, env, func)
    }

    /// Whether every trip does enough that cannot simply be moved, and that the first settles.
    fn repeats_work(
        &mut self,
        env: &Environment,
        func: &Function,
        it: Loop<'_>,
        size: usize,
    ) -> bool {
        let mut worth = 0;
        self.mark_definitions(func, it);
        let writes = |&inst: &Inst| func.effects(env, inst).writes() && func.op(inst) != Op::Poll;
        self.insts.clear();
        self.insts.extend(it.insts(func).filter(writes));
        for &inst in it.spine().flat_map(|block| func.body(block)) {
            let (operands, effects) = (func.operands(inst), func.effects(env, inst));
            let is_invariant = self.are_invariant(it, operands);
            let repeats = match func.op(inst) {
                Op::Guard(guard) => match func.guard(guard).condition {
                    Condition::Type(ty) if settles(env, func, it, operands[0], ty) => return true,
                    condition => self.are_invariant(it, &operands[..condition.tested_count()]),
                },
                Op::Is(ty) if settles(env, func, it, operands[0], func.named_type(ty)) => {
                    return true;
                }
                Op::Load(..) => is_invariant && self.is_never_written(env, func, inst),
                Op::Call(_) => is_invariant && !effects.reads() && !effects.writes(),
                Op::Binary(_) if effects.may_exit() && !is_safe_division(func, inst) => {
                    is_invariant
                }
                Op::Jump(_) | Op::Branch(_) | Op::Switch(_) => false,
                op => {
                    let is_computed = matches!(op, Op::Binary(_) | Op::Refine(_));
                    if is_invariant && (is_computed || effects.may_move() || is_fixed(func, inst)) {
                        self.set_marks(it, func.results(inst), Mark::Invariant);
                    }
                    false
                }
            };
            if repeats {
                self.set_marks(it, func.results(inst), Mark::Invariant);
                worth += WORTH;
            }
        }
        worth >= size
    }

    /// The loop's writes are in `self.insts`.
    fn is_never_written(&self, env: &Environment, func: &Function, load: Inst) -> bool {
        let place = Place::of(func, load).expect("it is a load");
        let is_apart = |&write: &Inst| {
            Place::of(func, write).is_some_and(|it| !it.may_overlap(place, (env, func), &()))
        };
        place.access.is_immutable()
            || place.access.region().is_some()
                && self.insts.len() <= MOST_WRITES
                && self.insts.iter().all(is_apart)
    }
}

/// Whether the instruction takes the address of something that cannot move.
fn is_fixed(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Convert(..)) && !func.ty(func.operands(inst)[0]).is_traced()
}

/// Whether `value` is a phi of the header that is a member of `ty` after any trip.
fn settles(env: &Environment, func: &Function, it: Loop<'_>, value: Value, ty: Type) -> bool {
    let value = match source(func, value) {
        Some((Op::Refine(_), &[inner])) => inner,
        _ => value,
    };
    let is_phi = |value| matches!(source(func, value), Some((Op::Phi(_), _)));
    let fits = |input| env.types().is_subtype(func.ty(input), ty) || is_phi(input);
    defining(func, value).is_some_and(|phi| {
        func.phis(it.header()).contains(&phi)
            && func.phi_inputs(phi).all(|(source, input)| !it.contains(source) || fits(input))
    })
}

/// Whether a phi gets a fresh box on each trip, and only what it starts with keeps it boxed.
fn enters_with_a_box(func: &Function, it: Loop<'_>) -> bool {
    let is_fresh =
        |input| matches!(source(func, input), Some((Op::Box, _))) && func.ty(input).may_be_mortal();
    func.phis(it.header()).iter().any(|&phi| {
        func.phi_inputs(phi).all(|(source, input)| it.contains(source) == is_fresh(input))
    })
}
