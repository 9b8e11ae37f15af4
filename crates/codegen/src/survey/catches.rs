//! Finds each `try_call` that can end its block, so that a return need not say that nothing was thrown.
//!
//! ```text
//! %r, %threw, %e = try_call @f()
//! branch %threw, handler, next      =>      call @f -> handler, next
//! ```
//!
//! After a return the register of `%e` then holds anything, so only the handler's side may use it.

use super::Survey;
use phinch_hir::{Block, Callee, ControlFlow, Function, Inst, Op, Value};
use std::collections::HashMap;

/// By exception: the block that its call ends.
pub(super) type Catches = HashMap<Value, Block>;

/// The `try_call` whose flag the block's last instruction branches on, right after it.
fn last_call(func: &Function, block: Block) -> Option<(Inst, Callee, [Value; 2])> {
    let &[.., call, branch] = func.body(block) else { return None };
    let (Op::TryCall(callee), Op::Branch(_)) = (func.op(call), func.op(branch)) else {
        return None;
    };
    let &caught = func.results(call).last_chunk()?;
    (func.operands(branch) == [caught[0]]).then_some((call, callee, caught))
}

impl Survey {
    pub(super) fn find_catches(&mut self, func: &Function, flow: &ControlFlow) {
        for &block in flow.order() {
            if let Some((_, _, [threw, exception])) = last_call(func, block)
                && self.has_one_use(threw)
            {
                self.catches.insert(exception, block);
            }
        }
        for &block in flow.order() {
            for (source, input) in func.phis(block).iter().flat_map(|&phi| func.phi_inputs(phi)) {
                self.note_use(func, flow, input, (source, Some(block)));
            }
            for &operand in func.body(block).iter().flat_map(|&inst| func.operands(inst)) {
                self.note_use(func, flow, operand, (block, None));
            }
        }
    }

    /// The use is in a block, or on its edge to another.
    fn note_use(
        &mut self,
        func: &Function,
        flow: &ControlFlow,
        value: Value,
        (block, target): (Block, Option<Block>),
    ) {
        let root = self.root(value);
        let Some(&caller) = self.catches.get(&root) else { return };
        let handler = func.successors(caller)[0];
        let is_after_throw = (block, target) == (caller, Some(handler))
            || flow.predecessors(handler).len() == 1 && flow.dominates(handler, block);
        if !is_after_throw {
            self.catches.remove(&root);
        }
    }

    /// The `try_call` that can end this block.
    #[inline]
    pub(crate) fn catch_by_edge(&self, func: &Function, block: Block) -> Option<(Inst, Callee)> {
        let (call, callee, [_, exception]) = self.has_catches.then(|| last_call(func, block))??;
        self.catches.contains_key(&exception).then_some((call, callee))
    }
}
