//! Puts types to work.
//!
//! Needs: a function that passes the checker, and its control flow.
//! Gives: one that still does, with no copy, no guard or refinement that types decide, no branch on
//! a constant, and no code after a bottom-typed value.
//!
//! Cutting an edge narrows phis, which may decide more guards. Rounds stop at a fixed number, so
//! that a chain of such steps costs linear time; what is left undone is only an optimisation.

use crate::entity::{Block, Inst, Value};
use crate::flow::ControlFlow;
use crate::infer::Inference;
use crate::ir::{Condition, Environment, Exit, Function, Op, TrapCode};
use crate::ssa::PhiSet;
use crate::types::Repr;

const MAX_ROUNDS: usize = 8;

/// What becomes of an instruction.
enum Fate {
    Stays,
    /// It goes, and its result, if it has one, is this value.
    Goes(Option<Value>),
    /// It becomes this terminator, which keeps the operands from this position on.
    Ends(Op, usize),
    /// It stays, but never finishes.
    Diverges,
}

pub(crate) const UNREACHABLE: Op = Op::Exit(Exit::Trap(TrapCode::Unreachable));

#[derive(Debug, Default)]
pub(crate) struct Simplifier {
    operands: Vec<Value>,
    labels: Vec<Block>,
}

impl Simplifier {
    pub(crate) fn run(
        &mut self,
        env: &Environment,
        func: &mut Function,
        flow: &mut ControlFlow,
        inference: &mut Inference,
        phis: &mut PhiSet,
    ) {
        for _ in 0..MAX_ROUNDS {
            inference.run(env, func, flow.order());
            phis.clear();
            phis.forwarding.reset(func.value_count());
            let (mut changed, mut cut) = (false, false);
            for &block in flow.order() {
                let before = func.body(block).len();
                cut |= self.simplify_block(env, func, phis, block);
                changed |= func.body(block).len() != before;
            }
            if cut {
                flow.compute(func, func.entry());
                func.retain_blocks(|block| flow.is_reachable(block));
            }
            if cut || changed {
                for &block in flow.order() {
                    self.reopen_phis(func, flow, phis, block, cut);
                }
                phis.install(func);
            }
            if !cut {
                return;
            }
        }
    }

    /// Returns whether the block has a new terminator.
    fn simplify_block(
        &mut self,
        env: &Environment,
        func: &mut Function,
        phis: &mut PhiSet,
        block: Block,
    ) -> bool {
        let is_dead = func.phis(block).iter().any(|&phi| has_bottom(func, func.results(phi)));
        let range = func.blocks[block].body.range();
        let (mut kept, mut ending) = (0, None);
        for index in range.clone() {
            let inst = func.inst_lists[index];
            let fate = if is_dead && func.op(inst) != UNREACHABLE {
                Fate::Ends(UNREACHABLE, usize::MAX)
            } else {
                fate(env, func, inst)
            };
            if let Fate::Goes(replacement) = fate {
                if let (Some(value), &[result]) = (replacement, func.results(inst)) {
                    phis.forwarding.forward(result, value);
                }
                continue;
            }
            func.inst_lists[range.start + kept] = inst;
            kept += 1;
            ending = match fate {
                Fate::Ends(op, first) => Some((inst, op, first)),
                Fate::Diverges => {
                    // Such an instruction is no terminator, so one follows, and can be reused.
                    let Some(&next) = func.inst_lists[..range.end].get(index + 1) else { break };
                    func.inst_lists[range.start + kept] = next;
                    kept += 1;
                    Some((next, UNREACHABLE, usize::MAX)).filter(|_| func.op(next) != UNREACHABLE)
                }
                _ => continue,
            };
            break;
        }
        func.blocks[block].body.truncate(kept);
        let Some((inst, op, first)) = ending else { return false };
        self.operands.clear();
        self.operands.extend(func.operands(inst).iter().skip(first));
        func.insts[inst].result_count = 0;
        func.replace(inst, op, &self.operands);
        true
    }

    /// Hands the block's phis back, to be dropped if redundant, without the inputs of cut edges.
    fn reopen_phis(
        &mut self,
        func: &mut Function,
        flow: &ControlFlow,
        phis: &mut PhiSet,
        block: Block,
        cut: bool,
    ) {
        let range = std::mem::take(&mut func.blocks[block].phis).range();
        let sources = flow.predecessors(block);
        let mut labels = None;
        for index in range {
            let phi = func.inst_lists[index];
            phis.add(block, phi);
            if !cut || func.operands(phi).len() == sources.len() {
                continue;
            }
            let labels = *labels.get_or_insert_with(|| {
                self.labels.clear();
                self.labels.extend_from_slice(sources);
                self.labels.sort_unstable();
                func.add_block_list(self.labels.iter().copied())
            });
            self.operands.clear();
            self.operands.resize(sources.len(), Value::new(0));
            for (source, input) in func.phi_inputs(phi) {
                if let Ok(at) = self.labels.binary_search(&source) {
                    self.operands[at] = input;
                }
            }
            func.replace(phi, Op::Phi(labels), &self.operands);
        }
    }
}

fn has_bottom(func: &Function, values: &[Value]) -> bool {
    values.iter().any(|&value| func.ty(value).is_bottom())
}

/// Whether simplifying leaves a well-formed instruction as it is.
#[inline]
pub(crate) fn is_simple(env: &Environment, func: &Function, inst: Inst) -> bool {
    matches!(fate(env, func, inst), Fate::Stays)
}

#[inline]
fn fate(env: &Environment, func: &Function, inst: Inst) -> Fate {
    let (types, operands) = (env.types(), func.operands(inst));
    if has_bottom(func, operands) {
        return Fate::Ends(UNREACHABLE, usize::MAX);
    }
    let Some(&first) = operands.first() else { return finishes(func, inst) };
    let jump = |target: Block| Fate::Ends(Op::Jump(target), usize::MAX);
    match (func.op(inst), func.constant(first)) {
        (Op::Copy, _) => Fate::Goes(Some(first)),
        (Op::Select, Some(holds)) => Fate::Goes(operands.get(2 - holds as usize).copied()),
        (Op::Refine(ty), _) if types.is_subtype(func.ty(first), func.named_type(ty)) => {
            Fate::Goes(Some(first))
        }
        (Op::Refine(_), _) if has_bottom(func, func.results(inst)) => {
            Fate::Ends(UNREACHABLE, usize::MAX)
        }
        (Op::Branch([yes, no]), Some(holds)) => jump(if holds != 0 { yes } else { no }),
        (Op::Switch(targets), Some(bits)) => {
            let index = if func.repr(first) == Repr::I32 { u64::from(bits as u32) } else { bits };
            let targets = func.block_list(targets);
            let case = usize::try_from(index).ok().and_then(|index| targets.get(index));
            case.or(targets.last()).map_or(Fate::Stays, |&target| jump(target))
        }
        (Op::Guard(guard), constant) => {
            let guard = func.guard(guard);
            let fails = Fate::Ends(Op::Exit(guard.exit), 1);
            match (guard.condition, constant) {
                (Condition::Equals(wanted), Some(found)) if wanted == (found != 0) => {
                    Fate::Goes(None)
                }
                (Condition::Equals(_), Some(_)) => fails,
                (Condition::Type(ty), _) if types.is_subtype(func.ty(first), ty) => {
                    Fate::Goes(Some(first))
                }
                (Condition::Type(_), _) if has_bottom(func, func.results(inst)) => fails,
                _ => Fate::Stays,
            }
        }
        _ => finishes(func, inst),
    }
}

fn finishes(func: &Function, inst: Inst) -> Fate {
    if has_bottom(func, func.results(inst)) { Fate::Diverges } else { Fate::Stays }
}
