//! Edges, block parameters and guards.

use super::{Fold, Lowering, Select, Step};
use crate::convention::INTEGER;
use crate::instruction::{Catch, Op, Size};
use phinch_hir::{self as hir, Block, CheckedOp, Condition, Inst, Repr, Value};
use phinch_lir::Kind;

impl<P: Select> Lowering<'_, P> {
    /// Lowers a jump, a branch or a switch.
    pub(super) fn go_to(&mut self, block: Block, inst: Inst) {
        let (first_edge, first_pending) = (self.buffers.edges.len(), self.buffers.pending.len());
        let is_switch = matches!(self.func.op(inst), hir::Op::Switch(_));
        let first_case = self.selection.cases.len();
        for &target in self.func.successors(block) {
            let buffers = &mut *self.buffers;
            let edge = &mut buffers.edge_to[target.index()];
            if !(first_edge..buffers.edges.len()).contains(edge) {
                *edge = buffers.edges.len();
                buffers.edges.push((target, 0..0));
            }
            if is_switch {
                self.selection.cases.push((*edge - first_edge) as u32);
            }
        }
        for (target, arguments) in self.survey.edges.leaving(block) {
            let start = self.buffers.arguments.len();
            arguments.iter().for_each(|&(parameter, argument)| self.pass(parameter, argument));
            let buffers = &mut *self.buffers;
            buffers.edges[buffers.edge_to[target.index()]].1 = start..buffers.arguments.len();
        }
        if let Some((call, callee)) = self.survey.catch_by_edge(self.func, block)
            && self.buffers.pending.len() == first_pending
            && self.arrives_ready(call, callee)
        {
            (self.inst, self.buffers.is_needed[call.index()]) = (Some(call), false);
            return self.call(callee, call, Some(Catch::ByEdge));
        }
        let op = match self.func.operands(inst) {
            &[index] if self.buffers.edges.len() > first_edge + 1 => match is_switch {
                true => {
                    let count = (self.selection.cases.len() - first_case) as u32;
                    let (mut index, is_clamped) =
                        (self.value(index), self.input.options.resist_speculation);
                    if is_clamped {
                        index = self.step(Step::AtMost((count - 1).into()), Size::S64, index);
                    }
                    Op::Switch {
                        index: self.read(index),
                        first: first_case as u32,
                        count,
                        is_clamped,
                    }
                }
                false => Op::Branch(self.test(index, Fold::Everything)),
            },
            _ => Op::Jump,
        };
        self.push(op);
    }

    /// Adds an edge's argument, in the kind that its parameter has.
    #[inline]
    fn pass(&mut self, parameter: Value, argument: Value) {
        let mut value = self.value(argument);
        match self.func.repr(parameter) {
            Repr::Field if self.has_own_base(parameter) => {
                let base = self.base(argument);
                self.buffers.arguments.push(base);
            }
            Repr::Object
                if self.is_reference(parameter) != self.is_reference(argument)
                    && self.is_wanted(self.survey.root(argument)) =>
            {
                let is_reference = self.is_reference(parameter);
                let kind = if is_reference { Kind::Reference } else { Kind::Plain(INTEGER) };
                let converted = self.builder.value(kind);
                self.copy(value, converted);
                value = converted;
            }
            _ => {}
        }
        self.buffers.arguments.push(value);
    }

    pub(super) fn parameters(&mut self, block: Block) {
        for &phi in self.func.phis(block) {
            if !self.survey.is_parameter(self.func, phi) {
                continue;
            }
            let result = self.func.results(phi)[0];
            if self.has_own_base(result) {
                let base = self.base(result);
                self.builder.parameter(base);
            }
            let value = self.value(result);
            self.builder.parameter(value);
        }
    }

    pub(super) fn guard(&mut self, condition: Condition, operands: &[Value], results: &[Value]) {
        let test = match condition {
            Condition::Equals(wanted) => self.test(operands[0], Fold::Everything).is(wanted),
            Condition::Type(ty) => self.type_test(operands[0], ty),
            Condition::NoOverflow(op) => {
                let (left, right) = (operands[0], operands[1]);
                let commutes = !matches!(op, CheckedOp::Sub | CheckedOp::USub);
                let swap =
                    commutes && self.prefers_right(left, right, |it| self.constant(it).is_some());
                return P::checked(
                    self,
                    op,
                    if swap { [right, left] } else { [left, right] },
                    results[0],
                );
            }
            _ => return self.has_no_code(condition),
        };
        let way_out = self.way_out();
        self.push(Op::Guard(test, way_out));
    }
}
