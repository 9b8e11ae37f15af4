//! Moves arithmetic that is the same on every trip out of its loop, while there are registers for
//! the results. What costs no instruction where it is, such as an address, stays.

use phinch_hir::{BinaryOp, Block, ControlFlow, Environment, Function, Inst, Op, Repr};

use super::{Loop, Loops, Mark};
use crate::side::{is_safe_division, terminator};
use crate::tags::Tagged;

/// How many registers of each class the allocator has. Hoisting stops before they run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    integers: usize,
    floats: usize,
}

impl Registers {
    /// So many for integers, pointers and references, and so many for floats.
    pub const fn new(integers: usize, floats: usize) -> Self {
        Self { integers, floats }
    }

    fn of(&mut self, repr: Repr) -> &mut usize {
        if repr.is_float() { &mut self.floats } else { &mut self.integers }
    }

    /// Returns whether there was one to take.
    fn take(&mut self, repr: Repr) -> bool {
        let left = self.of(repr);
        std::mem::replace(left, left.saturating_sub(1)) > 0
    }
}

/// As on x86-64.
impl Default for Registers {
    fn default() -> Self {
        Self::new(15, 16)
    }
}

/// The registers of each class that are left for what a trip computes and soon uses.
const TEMPORARIES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cost {
    /// Its user folds it.
    Free,
    Cheap,
    /// More than a reload.
    Dear,
}

impl Loops {
    pub(crate) fn hoist(
        &mut self,
        (registers, tagged): (Registers, Tagged),
        env: &Environment,
        func: &mut Function,
        flow: &ControlFlow,
    ) -> bool {
        self.marks.reset(func.value_count(), None);
        self.blocks.extend(Loop::all(func, flow).map(Loop::header));
        let mut has_moved_any = false;
        while let Some(header) = self.blocks.pop() {
            let it = Loop::at(flow, header);
            let above = flow.immediate_dominator(header).expect("nothing jumps to the entry");
            if flow.loop_depth(above) < flow.loop_depth(header)
                && !matches!(func.op(terminator(func, above)), Op::Switch(_))
                && self.choose((registers, tagged), env, func, it)
            {
                self.move_chosen(func, it, above);
                has_moved_any = true;
            }
        }
        has_moved_any
    }

    /// Leaves what is to move in `self.insts`, in order. Returns whether there is any.
    fn choose(
        &mut self,
        (all, tagged): (Registers, Tagged),
        env: &Environment,
        func: &Function,
        it: Loop<'_>,
    ) -> bool {
        self.mark_definitions(func, it);
        self.insts.clear();
        for &inst in it.spine().flat_map(|block| func.body(block)) {
            if self.are_invariant(it, func.operands(inst))
                && is_movable(env, func, inst)
                && !tagged.pins(func, inst)
            {
                self.set_marks(it, func.results(inst), Mark::Invariant);
                self.insts.push(inst);
            }
        }
        if self.insts.iter().all(|&inst| cost(func, inst) == Cost::Free) {
            return false;
        }
        // Users come first, and take their operands with them at no cost in registers.
        let (mut spare, mut insts) =
            (self.spare(all, env, func, it), std::mem::take(&mut self.insts));
        for &inst in insts.iter().rev() {
            let result = func.results(inst)[0];
            let is_chosen = self.mark(it, result) == Some(Mark::Hoisted)
                || match cost(func, inst) {
                    Cost::Free => false,
                    cost => spare.take(func.repr(result)) || cost == Cost::Dear,
                };
            if is_chosen {
                self.set_marks(it, func.results(inst), Mark::Hoisted);
                self.set_marks(it, func.operands(inst), Mark::Hoisted);
            }
        }
        insts.retain(|&inst| self.mark(it, func.results(inst)[0]) == Some(Mark::Hoisted));
        self.insts = insts;
        !self.insts.is_empty()
    }

    /// The registers that the loop's phis, and the values that it takes from outside, leave free.
    fn spare(
        &mut self,
        all: Registers,
        env: &Environment,
        func: &Function,
        it: Loop<'_>,
    ) -> Registers {
        let left = |count: usize| count.saturating_sub(TEMPORARIES);
        let mut spare = Registers::new(left(all.integers), left(all.floats));
        for &phi in func.phis(it.header()) {
            spare.take(func.repr(func.results(phi)[0]));
        }
        for &block in it.blocks.iter().filter(|&&block| !func.is_cold(block)) {
            for &inst in func.body(block) {
                if func.call_signature(env, inst).is_some() {
                    return Registers::new(0, 0);
                }
                // What only a frame state names can stay in memory.
                let state = crate::states::first_of_state(func, inst);
                for &operand in &func.operands(inst)[..state.unwrap_or(func.operands(inst).len())] {
                    if self.mark(it, operand).is_none() && !func.is_literal(operand) {
                        self.set_marks(it, &[operand], Mark::Imported);
                        spare.take(func.repr(operand));
                    }
                }
            }
        }
        spare
    }

    fn move_chosen(&mut self, func: &mut Function, it: Loop<'_>, above: Block) {
        for &block in it.blocks {
            func.retain_insts(block, |func, inst| {
                func.results(inst)
                    .first()
                    .is_none_or(|&first| self.mark(it, first) != Some(Mark::Hoisted))
            });
        }
        for &inst in &self.insts {
            self.operands.clear();
            self.operands.extend_from_slice(func.operands(inst));
            let (end, result) = (func.body(above).len() - 1, func.results(inst)[0]);
            func.insert(above, end, func.op(inst), &self.operands, &[result]);
        }
    }
}

/// Whether a loop would gain by losing the instruction, if its operands never change there.
pub(crate) fn is_worth_hoisting(env: &Environment, func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        Op::Load(access, _) => access.is_immutable(),
        _ => is_movable(env, func, inst) && cost(func, inst) != Cost::Free,
    }
}

fn is_movable(env: &Environment, func: &Function, inst: Inst) -> bool {
    func.results(inst).len() == 1
        && (func.effects(env, inst).may_move() || is_safe_division(func, inst))
}

fn cost(func: &Function, inst: Inst) -> Cost {
    let (repr, operands) = (func.repr(func.results(inst)[0]), func.operands(inst));
    let is_float = repr.is_float() || operands.iter().any(|&it| func.repr(it).is_float());
    match func.op(inst) {
        Op::Compare(_) | Op::Is(_) | Op::Field | Op::Object(_) | Op::Copy => Cost::Free,
        Op::Box if func.is_literal(operands[0]) => Cost::Free,
        Op::Binary(_) | Op::Unary(_) if matches!(repr, Repr::Bool | Repr::Ptr) => Cost::Free,
        Op::Convert(..) if !is_float => Cost::Free,
        Op::Binary(BinaryOp::Shl)
            if repr == Repr::I64 && func.constant(operands[1]).is_some_and(|by| by <= 3) =>
        {
            Cost::Free
        }
        Op::Binary(operator) if operator.can_trap(Repr::I64) => Cost::Dear,
        Op::Binary(_) | Op::Unary(_) | Op::Convert(..) | Op::MultiplyAdd if is_float => Cost::Dear,
        _ => Cost::Cheap,
    }
}
