//! Inlining: of the calls that a client marks, and, if asked, of small direct callees.
//!
//! Needs: the callees' bodies, which are copied before any function is changed. So the result does
//! not depend on the order in which functions are compiled, or on how many threads do it.
//! Gives: a checked function in which a trap or a failed guard of inlined code names the callee, and
//! has the results that it would have had in a call.
//!
//! ```text
//! %r = call inline @g(%a)        branch %a, next, failed         ; was: guard %a else deoptimize 1()
//!                              failed: cold
//!                                %f = frame deoptimize 1() from @g
//!                                %r = finish @g(%f)
//!                                jump after
//!
//! %r = call inline @g(%a, %p)    guard %a else deoptimize 1(%p) from @g
//! ```
//!
//! This file decides what is inlined, [`expand`] does it, and [`exits`] mends the exits.

mod exits;
mod expand;

use std::collections::{BTreeSet, HashMap};

use phinch_hir::{Context, Environment, FaultKind, Faults, FuncId, Function, Inst, Module, Op};

/// A callee of at most this many instructions, once simplified, is small.
const SMALL: usize = 32;
/// Simplifying seldom leaves less than a quarter, so a longer function is not worth trying.
const MAYBE_SMALL: usize = 4 * SMALL;

/// How far one sort of inlining may go in one function.
#[derive(Clone, Copy, Debug)]
struct Budget {
    instructions: usize,
    stack_bytes: u64,
    depth: usize,
    /// How often a callee may already be among the functions that it is inlined into.
    repeats: usize,
}

impl Budget {
    fn for_marked(caller: usize) -> Self {
        Self { instructions: 10_000 + 4 * caller, stack_bytes: 64 << 10, depth: 16, repeats: 1 }
    }

    fn for_small(caller: usize) -> Self {
        Self { instructions: 4 * SMALL + caller, stack_bytes: 256, depth: 4, repeats: 0 }
    }

    /// Pays for `body`, if it may be inlined into these functions.
    fn spend(&mut self, body: &Body, callers: impl Iterator<Item = FuncId> + Clone) -> bool {
        let allowed = body.size <= self.instructions
            && body.stack_bytes <= self.stack_bytes
            && callers.clone().count() <= self.depth
            && callers.filter(|&caller| caller == body.func.id()).count() <= self.repeats;
        if allowed {
            self.instructions -= body.size;
            self.stack_bytes -= body.stack_bytes;
        }
        allowed
    }
}

#[derive(Clone, Debug)]
struct Body {
    func: Function,
    size: usize,
    stack_bytes: u64,
    /// Whether a call or a poll in it carries a frame, which needs its caller's to go on with.
    carries_frames: bool,
}

/// The bodies that calls may be replaced by. Threads can share one.
///
/// `compile_module` makes its own. A client that compiles a function at a time [adds](Self::add) each
/// callee that it will mark, and must compile the callers again if it replaces one.
#[derive(Clone, Debug, Default)]
pub struct Inliner {
    bodies: HashMap<FuncId, Body>,
    takes_small_callees: bool,
}

impl Inliner {
    /// An inliner for the module's marked calls, and for its small direct callees if
    /// `small_callees`. A callee that is at fault is left out.
    pub fn new(module: &Module, small_callees: bool) -> Self {
        let calls = module.functions().flat_map(|func| insts(func).map(|inst| func.op(inst)));
        let callees = calls.filter_map(|op| match op {
            Op::InlineCall(callee) => Some((callee, usize::MAX)),
            Op::Call(callee) if small_callees => Some((callee, MAYBE_SMALL)),
            _ => None,
        });
        let mut inliner = Self { bodies: HashMap::new(), takes_small_callees: small_callees };
        let mut context = Context::new();
        for (callee, limit) in callees.collect::<BTreeSet<_>>() {
            let func = module.function(callee).filter(|func| insts(func).nth(limit).is_none());
            if let Some(func) = func.filter(|_| !inliner.bodies.contains_key(&callee)) {
                // Its faults are reported when it is compiled.
                _ = inliner.add(&mut context, module, func);
            }
        }
        inliner
    }

    /// Keeps a copy of `func`, which need not be in SSA form, in place of any earlier one.
    pub fn add(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &Function,
    ) -> Result<(), Faults> {
        let mut func = func.clone();
        context.prepare(env, &mut func)?;
        context.simplify(env, &mut func);
        let slot = |inst| func.op(inst).stack_bytes().unwrap_or(0);
        let stack_bytes = insts(&func).map(slot).sum();
        // An exit's frames are copied with it.
        let size = insts(&func).map(|inst| func.frames(inst).count().max(1)).sum();
        let carries_frames = insts(&func).any(|inst| carried_frame(&func, inst).is_some());
        // A tail call would leave the caller too, and the others are about the function's own frame.
        let needs_frame = |op| matches!(op, Op::TailCall(_) | Op::Inspect(_) | Op::LandingCall(..));
        if insts(&func).any(|inst| needs_frame(func.op(inst))) {
            self.bodies.remove(&func.id());
        } else {
            self.bodies.insert(func.id(), Body { func, size, stack_bytes, carries_frames });
        }
        Ok(())
    }

    /// Inlines what it can into `func`, which need not be in SSA form, and says whether that was
    /// anything. If so, the function is left in SSA form and checked.
    pub fn run(
        &self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> Result<bool, Faults> {
        if self.bodies.is_empty()
            || !insts(func).any(|inst| self.candidate(func.op(inst)).is_some())
        {
            return Ok(false);
        }
        context.prepare(env, func)?;
        let mut expanded = func.clone();
        if !expand::run(self, env, &mut expanded) {
            return Ok(false);
        }
        if let Err(faults) = context.prepare(env, &mut expanded) {
            // The checker does not follow a raw address through a call, but does once that is gone.
            let is_raw = faults.iter().all(|it| it.kind == FaultKind::RawPointerAcrossSafepoint);
            debug_assert!(is_raw, "{faults}\n{}", expanded.display(env));
            return Ok(false);
        }
        context.simplify(env, &mut expanded);
        context.recycle(std::mem::replace(func, expanded));
        Ok(true)
    }

    /// The body that a call could be replaced by, budget allowing.
    fn candidate(&self, op: Op) -> Option<&Body> {
        match op {
            Op::InlineCall(callee) => self.bodies.get(&callee),
            Op::Call(callee) if self.takes_small_callees => {
                self.bodies.get(&callee).filter(|body| body.size <= SMALL)
            }
            _ => None,
        }
    }
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> + '_ {
    func.blocks().iter().flat_map(|&block| func.insts(block))
}

/// The frame by which the function leaves if it is invalidated during this call or poll.
fn carried_frame(func: &Function, inst: Inst) -> Option<Inst> {
    func.parent_frame(func.operands(inst)).filter(|_| func.op(inst).may_carry_frame())
}
