//! Removes dead code.
//!
//! Needs: a function that passes the checker.
//! Gives: one in which every instruction has an effect, or leads to one. Dead cycles of phis go too.
//!
//! Going backwards, nearly every use is met before its definition. Only a value that is used
//! through a back edge is found to be live late, and is then followed with a worklist.

use phinch_hir::{Block, ControlFlow, Environment, Function, Inst, Op, Value};

use crate::escape::small_size;
use crate::side::{Side, defining, is_safe_division};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Unseen,
    Live,
    /// Its definition has been passed with no use in sight.
    Passed,
}

#[derive(Debug, Default)]
pub(crate) struct Sweep {
    lives: Side<Value, Life>,
    revived: Vec<Value>,
    doubtful_blocks: Vec<Block>,
}

impl Sweep {
    /// Returns whether anything has gone.
    pub(crate) fn run(
        &mut self,
        env: &Environment,
        func: &mut Function,
        flow: &ControlFlow,
    ) -> bool {
        self.lives.reset(func.value_count(), Life::Unseen);
        for &block in flow.order().iter().rev() {
            let mut has_doubts = false;
            for insts in [func.body(block), func.phis(block)] {
                for &inst in insts.iter().rev() {
                    if self.is_needed(env, func, inst) {
                        self.use_operands(func, inst);
                    } else {
                        has_doubts = true;
                        func.results(inst).iter().for_each(|&it| self.lives[it] = Life::Passed);
                    }
                }
            }
            if has_doubts {
                self.doubtful_blocks.push(block);
            }
        }
        while let Some(value) = self.revived.pop() {
            if let Some(inst) = defining(func, value) {
                self.use_operands(func, inst);
            }
        }
        let mut has_removed_any = false;
        while let Some(block) = self.doubtful_blocks.pop() {
            func.retain_insts(block, |func, inst| {
                let is_needed = self.is_needed(env, func, inst);
                has_removed_any |= !is_needed;
                is_needed
            });
        }
        has_removed_any
    }

    #[inline]
    fn is_needed(&self, env: &Environment, func: &Function, inst: Inst) -> bool {
        func.results(inst).iter().any(|&result| self.lives[result] == Life::Live)
            || has_effect(env, func, inst)
    }

    #[inline]
    fn use_operands(&mut self, func: &Function, inst: Inst) {
        for &operand in func.operands(inst) {
            if std::mem::replace(&mut self.lives[operand], Life::Live) == Life::Passed {
                self.revived.push(operand);
            }
        }
    }
}

/// Nobody can rely on a safepoint being there, nor on a small object filling the heap.
#[inline]
fn has_effect(env: &Environment, func: &Function, inst: Inst) -> bool {
    let effects = func.effects(env, inst);
    if effects.writes() || effects.is_terminator() {
        return true;
    }
    effects.may_exit()
        && match func.op(inst) {
            Op::Box => false,
            Op::New(_) => small_size(func, inst).is_none(),
            _ => !is_safe_division(func, inst),
        }
}
