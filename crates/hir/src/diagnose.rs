//! Goes on checking a function whose SSA construction has failed, so that no fault hides another.

use crate::context::Context;
use crate::entity::Block;
use crate::fault::{Fault, FaultKind, Faults};
use crate::ir::{Environment, Function};
use crate::simplify::UNREACHABLE;

/// Whether the block has one terminator, and that last.
fn ends_well(func: &Function, block: Block) -> bool {
    let body = func.body(block);
    body.iter()
        .position(|&inst| func.op(inst).is_terminator())
        .is_some_and(|at| at + 1 == body.len())
}

fn is_of_phi(fault: &Fault) -> bool {
    use FaultKind::{Arity, MisplacedPhi, PhiLabel, PhiOmitsPredecessor};
    matches!(fault.kind, Arity | MisplacedPhi | PhiLabel | PhiOmitsPredecessor)
}

/// Each method needs the function's control flow to be current.
impl Context {
    /// Whether some blocks may be unreachable only because a terminator is missing or misplaced.
    /// SSA construction would drop them, and their faults with them.
    pub(crate) fn would_lose_blocks(&self, func: &Function) -> bool {
        self.flow.order().len() < func.blocks().len()
            && !self.flow.order().iter().all(|&block| ends_well(func, block))
    }

    /// `found`, and the checker's faults, in a function that is in SSA form all the same.
    #[cold]
    pub(crate) fn add_checkers_faults(
        &mut self,
        env: &Environment,
        func: &Function,
        mut found: Vec<Fault>,
    ) -> Faults {
        found.extend(self.checker.check(env, func, &self.flow).err().into_iter().flatten());
        Faults::new(found, true)
    }

    /// `found`, and all else that can be said, of a function whose edges are not what was meant.
    /// `construct` puts its reachable blocks in SSA form, and reports as it goes.
    #[cold]
    pub(crate) fn diagnose_broken_flow(
        &mut self,
        env: &Environment,
        mut func: Function,
        mut found: Vec<Fault>,
        construct: impl FnOnce(&mut Self, &mut Function, &mut Vec<Fault>),
    ) -> Faults {
        // A missing edge only takes paths away, so what is wrong on the others is wrong.
        let reached = self.flow.order();
        let has_graph = !found.iter().any(is_of_phi)
            && (reached.iter().flat_map(|&block| func.successors(block)))
                .all(|target| target.index() < func.block_count());
        let rest = func.blocks().iter().copied();
        let rest = rest.filter(|&block| !has_graph || !self.flow.is_reachable(block));
        let mut more = self.checker.check_loosely(env, &func, &self.flow, rest);
        if has_graph {
            // A label that names no block has been reported. Here it stands for one that traps.
            for &block in reached {
                if !func.has_block(block) {
                    func.place(block);
                    func.append(block, UNREACHABLE, &[], &[]);
                }
            }
            self.tidy_blocks(&mut func);
            construct(self, &mut func, &mut more);
            self.inference.run(env, &mut func, self.flow.order());
            more.extend(self.checker.check(env, &func, &self.flow).err().into_iter().flatten());
        }
        found.extend(more);
        Faults::new(found, false)
    }
}
