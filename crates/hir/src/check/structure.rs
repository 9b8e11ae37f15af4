//! The rules for blocks, edges and the labels of phis.

use super::Run;
use crate::entity::{Block, Inst};
use crate::fault::FaultKind;
use crate::ir::Op;

impl Run<'_> {
    pub(super) fn check_block(&mut self) {
        let (func, block) = (self.func, self.block);
        if !self.flow.is_reachable(block) {
            self.unreachable_block();
        }
        self.check_phi_places();
        self.check_terminators();
        let Some(last) = func.insts(block).next_back() else { return };
        self.inst = Some(last);
        self.check_targets();
        if func.successors(block).contains(&func.entry()) {
            let message =
                format!("nothing may jump to the entry block, {}", self.label(func.entry()));
            self.report(FaultKind::EntryHasPredecessor, None, message);
        }
        if let Op::Branch([first, second]) = func.op(last)
            && first == second
        {
            let message = format!("both sides of the branch lead to {}", self.label(first));
            self.report(FaultKind::DoubledEdge, None, message);
        }
    }

    pub(super) fn check_terminators(&mut self) {
        let func = self.func;
        self.inst = func.insts(self.block).next_back();
        let Some(last) = self.inst else {
            self.report(FaultKind::EmptyBlock, None, "the block is empty".into());
            return;
        };
        if !func.op(last).is_terminator() {
            let message = "the block does not end with a terminator".into();
            self.report(FaultKind::MissingTerminator, None, message);
        }
        for &inst in func.body(self.block) {
            if inst != last && func.op(inst).is_terminator() {
                self.inst = Some(inst);
                let message = "a terminator must be last in its block".into();
                self.report(FaultKind::EarlyTerminator, None, message);
            }
        }
    }

    #[cold]
    fn unreachable_block(&mut self) {
        self.report(FaultKind::UnreachableBlock, None, "no path leads to this block".into());
        self.inst = self.func.body(self.block).last().copied();
        let targets = self.func.successors(self.block);
        if let Some(&target) = targets.iter().find(|&&target| self.flow.is_reachable(target)) {
            let message = format!("{} has this unreachable predecessor", self.label(target));
            self.report(FaultKind::UnreachablePredecessor, None, message);
        }
    }

    pub(super) fn check_targets(&mut self) {
        for &target in self.func.successors(self.block) {
            if !self.func.has_block(target) {
                self.inst = self.func.body(self.block).last().copied();
                let message = format!("the function has no block {}", self.label(target));
                self.report(FaultKind::ForeignBlock, None, message);
            }
        }
    }

    pub(super) fn check_phi_places(&mut self) {
        let func = self.func;
        let late =
            func.body(self.block).iter().filter(|&&inst| matches!(func.op(inst), Op::Phi(_)));
        for &phi in late {
            self.inst = Some(phi);
            self.report(
                FaultKind::MisplacedPhi,
                None,
                "a phi must come before other instructions".into(),
            );
        }
        if self.block == func.entry() {
            for &phi in func.phis(self.block) {
                self.inst = Some(phi);
                self.report(
                    FaultKind::MisplacedPhi,
                    None,
                    "the entry block cannot have a phi".into(),
                );
            }
        }
    }

    /// A phi names each reachable predecessor once, and no other reachable block. Unreachable
    /// blocks have their own faults, and SSA construction drops them.
    #[inline]
    pub(super) fn check_phi_labels(&mut self, phi: Inst) {
        let Op::Phi(list) = self.func.op(phi) else { return };
        let (labels, sources) = (self.func.block_list(list), self.flow.predecessors(self.block));
        if self.good_labels == Some(list) || labels == sources {
            self.good_labels = Some(list);
        } else if self.flow.is_reachable(self.block) && self.block != self.func.entry() {
            self.compare_labels(labels, sources);
        }
    }

    fn compare_labels(&mut self, labels: &[Block], sources: &[Block]) {
        self.memory.mark += 2;
        let (expected, seen) = (self.memory.mark - 1, self.memory.mark);
        for &source in sources {
            self.memory.label_marks[source] = expected;
        }
        for &label in labels {
            let complaint = match self.memory.label_marks.items.get_mut(label.index()) {
                Some(mark) if *mark == expected => {
                    *mark = seen;
                    continue;
                }
                Some(mark) if *mark == seen => " twice",
                _ if self.func.has_block(label) && !self.flow.is_reachable(label) => continue,
                _ => ", which is not a predecessor",
            };
            let message = format!("the phi names {}{complaint}", self.label(label));
            self.report(FaultKind::PhiLabel, None, message);
        }
        let omitted = sources.iter().filter(|&&source| self.memory.label_marks[source] == expected);
        let (count, names) =
            (omitted.clone().count(), omitted.take(4).map(|&block| self.label(block)));
        let names = names.collect::<Vec<_>>().join(", ");
        let message = match count {
            0 => return,
            1 => format!("the phi omits the predecessor {names}"),
            2..=4 => format!("the phi omits the predecessors {names}"),
            _ => format!("the phi omits the predecessors {names} and {} more", count - 4),
        };
        self.report(FaultKind::PhiOmitsPredecessor, None, message);
    }
}
