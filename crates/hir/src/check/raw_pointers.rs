//! Finds pointers into the heap that cross a safepoint as raw words.
//!
//! A word is *raw* if it is computed from the `address` or the bits of a mortal object. It crosses a safepoint
//! if one lies on a path from its definition to a use. Such a path stays among the blocks that the
//! definition dominates, which all come after it in the block order. So one search, for the path
//! from a safepoint whose earliest block is latest, answers for every raw word at once.

use std::collections::BinaryHeap;

use super::Run;
use crate::entity::{Block, Groups, Inst, NONE, Table, Value};
use crate::fault::FaultKind;
use crate::ir::{Condition, Op};

/// A safepoint, and a number that is greater the nearer it is: a step, or a block's position.
type Nearest = Option<(u32, Inst)>;

#[derive(Clone, Copy)]
struct Use {
    /// Where the value is read: for a phi, in a predecessor.
    block: Block,
    user: (Block, Inst),
    /// The last safepoint of the block that is not after the read, and its step.
    safepoint: Nearest,
}

impl Run<'_> {
    pub(super) fn check_raw_pointers(&mut self) {
        let (uses, last_safepoints) = self.list_uses();
        let arriving = self.arriving_safepoints(&last_safepoints);
        let mut is_raw: Table<Value, bool> = Table::default();
        is_raw.reset(self.func.value_count(), false);
        while let Some(value) = self.raw_addresses.pop() {
            let Some(&site) = self.memory.sites.get(value) else { continue };
            let Some(home) = self.flow.position(site.block) else { continue };
            if std::mem::replace(&mut is_raw[value], true) {
                continue;
            }
            let after_definition = |nearest: Nearest| nearest.filter(|&(step, _)| step > site.step);
            let crossing = uses.get(value).iter().find_map(|&read| {
                let safepoint = if read.block == site.block {
                    after_definition(read.safepoint)
                } else {
                    (read.safepoint.or(after_definition(last_safepoints[site.block])))
                        .or(arriving[read.block].filter(|&(earliest, _)| earliest as usize > home))
                };
                Some((read.user, safepoint?.1))
            });
            match crossing {
                Some((user, safepoint)) => self.report_crossing(value, user, safepoint),
                None => uses.get(value).iter().for_each(|read| self.spread(read.user.1, value)),
            }
        }
    }

    /// Marks the result of `user` as raw, if it carries the bits of its raw operand.
    fn spread(&mut self, user: Inst, raw: Value) {
        let carries = match self.func.op(user) {
            Op::Copy | Op::Phi(_) | Op::Select | Op::Refine(_) | Op::Box | Op::Unbox(_) => true,
            Op::Unary(_) | Op::Binary(_) | Op::Overflowing(_) | Op::Convert(..) => true,
            op if op.is_virtual() => true,
            Op::Guard(guard) => {
                matches!(self.func.guard(guard).condition, Condition::NoOverflow(_))
                    && self.func.operands(user).iter().take(2).any(|&tested| tested == raw)
            }
            _ => false,
        };
        if carries {
            self.raw_addresses.extend(self.func.results(user).first());
        }
    }

    /// Every use in reachable code, and each block's last safepoint.
    fn list_uses(&self) -> (Groups<Value, Use>, Table<Block, Nearest>) {
        let func = self.func;
        let mut last: Table<Block, Nearest> = Table::default();
        last.reset(func.block_count(), None);
        let (mut pairs, mut step) = (Vec::new(), 0);
        for &block in func.blocks() {
            step += func.phis(block).len() as u32;
            for &inst in func.body(block) {
                step += 1;
                // Nothing can update a raw argument while its callee collects, or a raw word in a
                // frame state while the code that resumes from it does.
                if func.is_safepoint(self.env, inst) {
                    last[block] = Some((step, inst));
                }
                let state = func.frame_state(inst).filter(|it| it.exit.can_collect(self.env));
                let tested =
                    func.operands(inst).len() - state.map_or(0, |state| state.values.len());
                pairs.extend(func.operands(inst).iter().enumerate().map(|(index, &value)| {
                    let safepoint = if index < tested { last[block] } else { Some((NONE, inst)) };
                    (value, Use { block, user: (block, inst), safepoint })
                }));
            }
        }
        for &block in func.blocks() {
            for &phi in func.phis(block) {
                pairs.extend(func.phi_inputs(phi).map(|(source, value)| {
                    let safepoint = last.get(source).copied().flatten();
                    (value, Use { block: source, user: (block, phi), safepoint })
                }));
            }
        }
        pairs.retain(|(value, read)| {
            value.index() < func.value_count() && self.flow.is_reachable(read.block)
        });
        let mut uses = Groups::default();
        uses.fill(func.value_count(), &pairs);
        (uses, last)
    }

    /// For each block, the path to it from a safepoint whose earliest block is latest: that block's
    /// position, and the safepoint.
    fn arriving_safepoints(&self, last: &Table<Block, Nearest>) -> Table<Block, Nearest> {
        let mut arriving: Table<Block, Nearest> = Table::default();
        arriving.reset(self.func.block_count(), None);
        let blocks = (0..).zip(self.flow.order());
        let mut leaving: BinaryHeap<(u32, Block, Inst)> = blocks
            .filter_map(|(position, &block)| Some((position, block, last[block]?.1)))
            .collect();
        while let Some((earliest, block, safepoint)) = leaving.pop() {
            for &next in self.func.successors(block) {
                if self.flow.is_reachable(next) && arriving[next].is_none() {
                    let earliest = earliest.min(self.flow.place(next));
                    arriving[next] = Some((earliest, safepoint));
                    leaving.push((earliest, next, safepoint));
                }
            }
        }
        arriving
    }

    #[cold]
    fn report_crossing(&mut self, value: Value, user: (Block, Inst), safepoint: Inst) {
        (self.block, self.inst) = (user.0, Some(user.1));
        let message = format!(
            "{} points into the heap, and crosses a safepoint as a raw word; keep a `field` instead",
            self.value(value)
        );
        let related = self.func.inst_span(safepoint).filter(|_| safepoint != user.1);
        let fault = self.report(FaultKind::RawPointerAcrossSafepoint, Some(value), message);
        fault.related = related.map(|span| (span, "the object can move here"));
    }
}
