//! What can be checked in blocks that cannot be put in SSA form.
//!
//! A value may be assigned many times there, and its type covers them all. So an operand is wrong
//! only if no member of its type would do.

use super::Checker;
use crate::entity::Block;
use crate::fault::Fault;
use crate::flow::ControlFlow;
use crate::ir::{Environment, Function, Op};

impl Checker {
    /// The faults of `blocks` that no mending of other blocks could remove.
    pub(crate) fn check_loosely(
        &mut self,
        env: &Environment,
        func: &Function,
        flow: &ControlFlow,
        blocks: impl Iterator<Item = Block>,
    ) -> Vec<Fault> {
        let mut run = self.start(env, func, flow);
        run.is_loose = true;
        for block in blocks {
            run.enter(block);
            run.check_terminators();
            if !flow.is_reachable(block) {
                run.check_targets();
            }
            for &inst in func.body(block).iter().filter(|&&it| !matches!(func.op(it), Op::Phi(_))) {
                run.inst = Some(inst);
                run.check_types(inst);
            }
        }
        run.faults
    }
}
