//! Rotates a loop that tests at the top and jumps back from the bottom, which saves that jump.
//!
//! ```text
//!       jump head                            branch %first, body, done
//! head: branch %more, body, done    =>  body: ...
//! body: ...                                  branch %more, body, done
//!       jump head
//! ```

use phinch_hir::{Block, Context, ControlFlow, Environment, Function, Op};

use super::{Loop, Loops, MOST_ENTRANCES};
use crate::duplicate::Duplicator;
use crate::side::terminator;

/// The most that a header may have, besides virtual values.
const MOST_INSTRUCTIONS: usize = 16;

/// A test at the top tells folding most, but rotating before it saves folding again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    /// Leave the loops that have a check which the test at the top might imply.
    BeforeFolding,
    AfterFolding,
}

impl Loops {
    /// Returns whether any loop was rotated, and whether any was left for later.
    pub(crate) fn rotate(
        &mut self,
        timing: Timing,
        duplicator: &mut Duplicator,
        (context, env): (&mut Context, &Environment),
        func: &mut Function,
    ) -> (bool, bool) {
        let mut has_left_any = false;
        for it in Loop::all(func, context.flow(func)) {
            if timing == Timing::BeforeFolding && has_checks(func, it) {
                has_left_any = true;
            } else if tests_at_top(func, it) {
                self.plan_copy(it, 1);
            }
        }
        (self.make_copies(duplicator, context, env, func), has_left_any)
    }
}

/// Whether the innermost loop at `header` would be rotated.
pub(crate) fn needs_rotating(func: &Function, flow: &ControlFlow, header: Block) -> bool {
    tests_at_top(func, Loop::at(flow, header))
}

fn tests_at_top(func: &Function, it: Loop<'_>) -> bool {
    let Op::Branch([yes, no]) = func.op(terminator(func, it.header())) else { return false };
    // A latch that only jumps is an edge of the branch before it, and costs nothing.
    let jumps_back = |latch: Block| {
        func.successors(latch).len() == 1
            && (func.body(latch).len() > 1 || it.flow.predecessors(latch).len() > 1)
    };
    let insts = func.body(it.header()).iter().filter(|&&inst| !func.op(inst).is_virtual());
    it.contains(yes) != it.contains(no)
        && it.latches().all(jumps_back)
        && insts.count() <= MOST_INSTRUCTIONS
        && it.entrances().nth(MOST_ENTRANCES).is_none()
}

fn has_checks(func: &Function, it: Loop<'_>) -> bool {
    let exits = |&block: &Block| matches!(func.op(terminator(func, block)), Op::Exit(_));
    it.blocks.iter().any(|&block| {
        let is_check = |&inst| matches!(func.op(inst), Op::Guard(_) | Op::Box | Op::Overflowing(_));
        func.body(block).iter().any(is_check) || func.successors(block).iter().any(exits)
    })
}
