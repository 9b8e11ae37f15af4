//! The rules of SSA form: each value has one definition, which dominates its uses.

use super::{Run, Site};
use crate::entity::{Block, Inst, NONE, Value};
use crate::fault::FaultKind;
use crate::ir::{Definition, Op};

impl Run<'_> {
    pub(super) fn find_definitions(&mut self) {
        let func = self.func;
        self.memory.sites.clear();
        self.memory.sites.items.extend(func.values.items.iter().map(
            |data| match data.definition {
                Definition::Param(_) | Definition::Literal => Site::EVERYWHERE,
                _ => Site::NOWHERE,
            },
        ));
        let (mut step, mut suspects) = (0, Vec::new());
        for &block in func.blocks() {
            for insts in [func.phis(block), func.body(block)] {
                for &inst in insts {
                    step += 1;
                    for &result in func.results(inst) {
                        let site = self.memory.sites.items.get_mut(result.index());
                        let fresh = site.filter(|site| site.step == NONE);
                        let is_first = fresh.map(|site| *site = Site { block, step }).is_some();
                        if !is_first || func.definition(result) != Definition::Result(inst) {
                            suspects.push((result, !is_first, block, inst));
                        }
                    }
                }
            }
        }
        if !suspects.is_empty() {
            self.report_definitions(suspects);
        }
    }

    /// Each suspect is a later definition of its value, or a first one that it does not link to.
    #[cold]
    fn report_definitions(&mut self, mut suspects: Vec<(Value, bool, Block, Inst)>) {
        suspects.sort_by_key(|suspect| (suspect.0, suspect.1));
        for group in suspects.chunk_by(|a, b| a.0 == b.0) {
            let (value, first_is_later, _, first) = group[0];
            let is_known = value.index() < self.func.value_count();
            let earlier = match self.func.definition(value) {
                _ if !first_is_later => self.func.inst_span(first),
                Definition::Result(inst) => self.func.inst_span(inst),
                _ => self.func.annotations.header_span.clone(),
            };
            for &(_, is_later, block, inst) in group {
                (self.block, self.inst) = (block, Some(inst));
                let name = self.value(value);
                if is_later && is_known {
                    self.redefined.insert(value);
                    let fault = self.report(
                        FaultKind::Redefined,
                        Some(value),
                        format!("{name} is defined twice"),
                    );
                    fault.related = earlier.clone().map(|span| (span, "first defined here"));
                } else if group.len() == 1 {
                    let message = format!("{name} does not link back to its definition");
                    self.report(FaultKind::BrokenDefinitionLink, Some(value), message);
                }
            }
        }
    }

    /// Whether `value` is defined on every path to `step` of `block`.
    #[inline]
    fn is_available(&self, value: Value, block: Block, step: u32) -> bool {
        let site = self.memory.sites.get(value).unwrap_or(&Site::NOWHERE);
        if site.block == block {
            site.step < step
        } else {
            site.step == 0
                || self.flow.dominates(site.block, block)
                || (site.step != NONE && !self.flow.is_reachable(block))
        }
    }

    #[inline]
    pub(super) fn check_phi_inputs(&mut self, phi: Inst) {
        for (source, input) in self.func.phi_inputs(phi) {
            if !self.is_available(input, source, NONE) {
                let place = format!("at the end of {}", self.label(source));
                self.unavailable(input, FaultKind::PhiInputNotDominated, &place);
            }
        }
    }

    #[inline]
    pub(super) fn check_uses(&mut self, inst: Inst, step: u32) {
        if !self.func.operands(inst).iter().all(|&value| self.is_available(value, self.block, step))
        {
            self.report_uses(inst, step);
        }
    }

    #[cold]
    fn report_uses(&mut self, inst: Inst, step: u32) {
        if matches!(self.func.op(inst), Op::Phi(_)) {
            return self.check_phi_inputs(inst);
        }
        let operands = self.func.operands(inst);
        let state = self.func.frame_state(inst).map_or(0, |state| state.values.len());
        let mut reported = std::collections::HashSet::new();
        for (index, &value) in operands.iter().enumerate() {
            let in_state = index + state >= operands.len();
            if self.is_available(value, self.block, step) || !reported.insert(value) {
                continue;
            }
            let (kind, place) = match in_state {
                true => (FaultKind::FrameStateNotDominated, "on every path to this frame state"),
                false => (FaultKind::UseNotDominated, "on every path to this use"),
            };
            self.unavailable(value, kind, place);
        }
    }

    #[cold]
    fn unavailable(&mut self, value: Value, kind: FaultKind, place: &str) {
        let name = self.value(value);
        if self.memory.sites.get(value).is_none_or(|site| site.step == NONE) {
            self.report(FaultKind::Undefined, Some(value), format!("{name} is never defined"));
            return;
        }
        let related = match self.func.definition(value) {
            Definition::Result(inst) => self.func.inst_span(inst),
            _ => None,
        };
        let fault = self.report(kind, Some(value), format!("{name} is not defined {place}"));
        fault.related = related.map(|span| (span, "this definition does not dominate the use"));
    }
}
