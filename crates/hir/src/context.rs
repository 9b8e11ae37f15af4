//! The passes, and the memory that they reuse from one function to the next.

use crate::builder::Builder;
use crate::check::Checker;
use crate::entity::{Block, FuncId, Value};
use crate::fault::{Fault, FaultKind, Faults};
use crate::flow::ControlFlow;
use crate::infer::Inference;
use crate::ir::{Environment, Function, Known, Op};
use crate::simplify::Simplifier;
use crate::ssa::{Construction, add_preheader};

/// Builds functions and runs passes on them. Keep one for each thread: it reuses its memory, and
/// what it did before never changes what it does next.
#[derive(Debug, Default)]
pub struct Context {
    pub(crate) flow: ControlFlow,
    pub(crate) ssa: Construction,
    pub(crate) inference: Inference,
    pub(crate) checker: Checker,
    simplifier: Simplifier,
    pub(crate) operands: Vec<Value>,
    spare: Option<Function>,
}

impl Context {
    /// A context that holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts to build the body of `id`.
    pub fn build<'a>(&'a mut self, env: &'a Environment, id: FuncId) -> Builder<'a> {
        let func = match self.spare.take() {
            Some(mut func) => {
                func.reset(env, id);
                func
            }
            None => Function::new(env, id),
        };
        self.ssa.clear();
        Builder::new(env, self, func)
    }

    /// Takes a function that is no longer needed, so that the next one built can have its memory.
    pub fn recycle(&mut self, func: Function) {
        self.spare = Some(func);
    }

    /// Puts a function whose values may be assigned many times into SSA form, and infers its types.
    ///
    /// It may have phis already. Unreachable blocks and redundant phis go. An object that is read
    /// before it is assigned is null; for a primitive that is a fault, and the function is then
    /// left half rewritten. On failure it reports what [`check`](Self::check) would too.
    pub fn construct_ssa(&mut self, env: &Environment, func: &mut Function) -> Result<(), Faults> {
        self.flow.compute(func, func.entry());
        let broken = self.checker.check_phis(env, func, &self.flow).err();
        if broken.is_some() || self.would_lose_blocks(func) {
            let found = broken.into_iter().flatten().collect();
            return Err(self.diagnose_broken_flow(env, func.clone(), found, |it, func, faults| {
                it.ssa.rename(func, &it.flow);
                it.ssa.seal(env, func, &it.flow, faults);
            }));
        }
        self.tidy_blocks(func);
        if let Err(found) = self.construct(env, func) {
            return Err(self.add_checkers_faults(env, func, found.into_iter().collect()));
        }
        func.known = Known::Ssa;
        Ok(())
    }

    /// Puts any function into SSA form and checks it, but skips what the function is known to have
    /// been through. It then remembers that it passes, until it or `env` is changed, so that
    /// [`check`](Self::check) costs nothing, and nor does a needless [`simplify`](Self::simplify).
    pub fn prepare(&mut self, env: &Environment, func: &mut Function) -> Result<(), Faults> {
        if func.is_checked(env) {
            self.flow.refresh(func);
            return Ok(());
        }
        // A builder's client may use a value where only a variable would do; construction mends that.
        if !func.is_known_ssa() || self.check(env, func).is_err() {
            self.construct_ssa(env, func)?;
            self.check(env, func)?;
        }
        let known = if self.checker.found_simple { Known::Simplified } else { Known::Checked };
        func.known = known(env.stamp);
        Ok(())
    }

    /// As [`construct_ssa`](Self::construct_ssa), for the blocks that `start` reaches, such as an
    /// inlined body. Other blocks stay as they are, and a value that they assign is what its
    /// variable holds on entry. Nothing may jump into the region but to `start`, from outside.
    pub fn construct_ssa_from(
        &mut self,
        env: &Environment,
        func: &mut Function,
        start: Block,
    ) -> Result<(), Faults> {
        if start == func.entry() {
            return self.construct_ssa(env, func);
        }
        self.flow.compute(func, start);
        let mut faults = Vec::new();
        for &block in func.blocks() {
            let inside = self.flow.is_reachable(block);
            let mut targets = func.successors(block).iter();
            if targets.any(|&target| self.flow.is_reachable(target) && (target == start) == inside)
            {
                let message = "a region is entered only at its start, and only from outside".into();
                faults.push(
                    Fault::new(env, func, FaultKind::NotARegion, message).at(func, block, None),
                );
            }
        }
        Faults::into_result(faults)?;
        self.checker.check_phis(env, func, &self.flow)?;
        self.construct(env, func)
    }

    fn construct(&mut self, env: &Environment, func: &mut Function) -> Result<(), Faults> {
        let mut faults = Vec::new();
        func.forget();
        self.ssa.rename(func, &self.flow);
        self.ssa.seal(env, func, &self.flow, &mut faults);
        self.inference.run(env, func, self.flow.order());
        Faults::into_result(faults)
    }

    /// Leaves the function with just the blocks that the current flow reaches, an entry that
    /// nothing jumps to, and no branch whose sides agree. The flow stays current.
    pub(crate) fn tidy_blocks(&mut self, func: &mut Function) {
        if !self.flow.predecessors(func.entry()).is_empty() {
            add_preheader(func);
            self.flow.compute(func, func.entry());
        }
        func.retain_blocks(|block| self.flow.is_reachable(block));
        for &block in self.flow.order() {
            if let Some(&last) = func.body(block).last()
                && let Op::Branch([first, second]) = func.op(last)
                && first == second
            {
                func.replace(last, Op::Jump(first), &[]);
            }
        }
    }

    /// Checks strict SSA form and types, and reports every fault.
    pub fn check(&mut self, env: &Environment, func: &Function) -> Result<(), Faults> {
        self.flow.refresh(func);
        if func.is_checked(env) {
            return Ok(());
        }
        self.checker.check(env, func, &self.flow)
    }

    /// Gives every result the least type that can be proved, starting from bottom.
    pub fn infer_types(&mut self, env: &Environment, func: &mut Function) {
        self.infer_types_from(env, func, func.entry());
    }

    /// As [`infer_types`](Self::infer_types), for the blocks that `start` reaches.
    /// Values from other blocks keep their types.
    pub fn infer_types_from(&mut self, env: &Environment, func: &mut Function, start: Block) {
        func.forget();
        self.flow.compute(func, start);
        self.inference.run(env, func, self.flow.order());
    }

    /// Puts types to work in a function that passes the checker, and leaves one that still does.
    ///
    /// Copies go, and so do guards and refinements that types prove redundant. A guard that must
    /// fail becomes an exit, a branch on a constant becomes a jump, and code after a bottom-typed
    /// value goes. No instruction is left with a bottom-typed operand.
    pub fn simplify(&mut self, env: &Environment, func: &mut Function) {
        self.flow.refresh(func);
        if func.known == Known::Simplified(env.stamp) {
            return;
        }
        let known = if func.is_checked(env) { Known::Checked(env.stamp) } else { Known::Nothing };
        func.forget();
        self.simplifier.run(env, func, &mut self.flow, &mut self.inference, &mut self.ssa.phis);
        debug_assert!(known == Known::Nothing || self.check(env, func).is_ok());
        func.known = known;
    }

    /// The function's control flow, which is worked out again only if an edge has changed since
    /// this context last saw it.
    pub fn flow(&mut self, func: &Function) -> &ControlFlow {
        self.flow.refresh(func);
        &self.flow
    }

    /// The control flow of the function last built, checked or changed, which saves computing it
    /// again.
    #[doc(hidden)]
    pub fn control_flow(&self) -> &ControlFlow {
        &self.flow
    }
}
