//! What instruction selection must know of a whole function before it starts, on any target.
//!
//! Needs: a function that passes the checker, and its control flow.
//! Gives: each value's root, form and uses, what must run, how far loads may sink, the cold blocks,
//! the arguments of each edge, and the base of each field address.

mod bases;
mod catches;
mod edges;

use phinch_hir::{
    BinaryOp, Block, Condition, ControlFlow, Conversion, Environment, Function, Inst, Op, Repr,
    Value, Width,
};

/// What a value may turn out to be, so that most patterns are ruled out by one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Other,
    /// A constant, or a conversion or box of one.
    Constant,
    /// What may need no instruction: a `zext`, a `wrap` or a known object.
    Alias,
    /// An `add` or a `field` of two variables.
    Sum,
    /// An `add` or a `field` of a constant.
    Offset,
    /// A `shl` or a `mul`.
    Scaled,
    Load,
    /// A `stack_slot`, or a `stack_memory` that is much the same.
    Local,
}

#[derive(Clone, Copy, Debug)]
struct Facts {
    /// The value that this one only renames, or itself.
    root: Value,
    /// The instruction that defines the root, and its epoch; that is 0 if there is none.
    definition: Inst,
    epoch: u32,
    form: Form,
    /// Stops counting at 255. This and the rest are kept only for roots.
    uses: u8,
    is_read_wide: bool,
    is_field_base: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Survey {
    facts: Vec<Facts>,
    /// By instruction. The epoch advances at each block and after each effect, so a load may move
    /// down to any instruction of its own epoch.
    epochs: Vec<u32>,
    /// The epoch of the last load that may fault. The next load ends it.
    fault_epoch: u32,
    /// By instruction: whether it must run even if nothing uses its results.
    pub(crate) must_run: Vec<bool>,
    /// By block.
    cold: Vec<bool>,
    /// The phis that are read wide, and whose inputs are not marked so yet.
    wide_phis: Vec<Inst>,
    pub(crate) edges: edges::Edges,
    bases: bases::Bases,
    has_catches: bool,
    catches: catches::Catches,
    /// Whether some value can never exist. Such a function must be simplified first.
    pub(crate) has_bottom: bool,
    /// Whether it has references that are compressed, or in stack memory.
    pub(crate) needs_layout: bool,
}

impl Survey {
    pub(crate) fn run(&mut self, env: &Environment, func: &Function, flow: &ControlFlow) {
        self.facts.clear();
        self.facts.extend((0..func.value_count()).map(Value::new).map(|root| Facts {
            root,
            definition: Inst::new(0),
            epoch: 0,
            form: if func.constant(root).is_some() { Form::Constant } else { Form::Other },
            uses: 0,
            is_read_wide: false,
            is_field_base: false,
        }));
        self.epochs.resize(func.inst_count(), 0);
        self.must_run.resize(func.inst_count(), false);
        self.cold.clear();
        self.cold.resize(func.block_count(), true);
        self.bases.clear();
        self.catches.clear();
        (self.has_catches, self.needs_layout) = (false, false);
        self.has_bottom = func.params().iter().any(|&param| func.ty(param).is_bottom());

        self.fault_epoch = 0;
        let mut epoch = 0;
        for &block in flow.order() {
            epoch += 1;
            for &phi in func.phis(block) {
                self.define(func, phi, epoch, func.results(phi)[0], Form::Other);
                self.note_merge(func, phi);
            }
            for &inst in func.body(block) {
                epoch = self.dispatch(env, func, inst, epoch);
            }
            self.cold[block.index()] = self.looks_cold(func, flow, block);
        }
        self.count_phi_inputs(func, flow);
        let mut edges = std::mem::take(&mut self.edges);
        edges.compute(func, flow, |phi| self.is_parameter(func, phi));
        self.edges = edges;
        self.bases.compute(func, &self.facts);
        if self.has_catches {
            self.find_catches(func, flow);
        }
    }

    /// Only now do the inputs on back edges have their roots. An input is read wide if its phi is.
    fn count_phi_inputs(&mut self, func: &Function, flow: &ControlFlow) {
        for &phi in flow.order().iter().flat_map(|&block| func.phis(block)) {
            func.operands(phi).iter().for_each(|&input| self.count(input, false));
            if self.is_read_wide(func.results(phi)[0]) {
                self.wide_phis.push(phi);
            }
        }
        while let Some(phi) = self.wide_phis.pop() {
            for &input in func.operands(phi) {
                if !std::mem::replace(&mut self.facts_mut(input).is_read_wide, true)
                    && let Some(inst) = self.definition_since(input, 1)
                    && matches!(func.op(inst), Op::Phi(_))
                {
                    self.wide_phis.push(inst);
                }
            }
        }
    }

    /// Each common instruction gets a copy of `visit` with no loop and no second dispatch.
    #[inline(always)]
    fn dispatch(&mut self, env: &Environment, func: &Function, inst: Inst, epoch: u32) -> u32 {
        let at = (env, func, inst, epoch);
        match (func.op(inst), func.operands(inst), func.results(inst)) {
            (op @ Op::Binary(_), &[left, right], &[to]) => {
                self.visit(at, op, &[left, right], &[to])
            }
            (op @ Op::Compare(_), &[left, right], &[to]) => {
                self.visit(at, op, &[left, right], &[to])
            }
            (op @ Op::Convert(..), &[from], &[to]) => self.visit(at, op, &[from], &[to]),
            (op @ Op::Load(..), &[address], &[to]) => self.visit(at, op, &[address], &[to]),
            (op @ Op::Store(_), &[address, from], _) => self.visit(at, op, &[address, from], &[]),
            (op @ Op::Branch(_), &[condition], _) => self.visit(at, op, &[condition], &[]),
            (op @ Op::Jump(_), ..) => self.visit(at, op, &[], &[]),
            (op, operands, results) => self.visit(at, op, operands, results),
        }
    }

    /// Returns the epoch after the instruction.
    #[inline(always)]
    fn visit(
        &mut self,
        (env, func, inst, mut epoch): (&Environment, &Function, Inst, u32),
        op: Op,
        operands: &[Value],
        results: &[Value],
    ) -> u32 {
        if let Op::Load(access, _) = op {
            // A load that may fault guards the loads after it, and its trap comes before theirs.
            epoch += u32::from(self.fault_epoch == epoch);
            if access.may_fault() {
                self.fault_epoch = epoch;
            }
        }
        let (form, must_run) = (self.form_of(op, operands), func.effects(env, inst).must_run());
        // Earlier loads that cannot fault may pass a load that can.
        let ends_epoch = must_run && !matches!(op, Op::Load(..));
        for &result in results {
            self.define(func, inst, epoch, result, form);
        }
        let mut wide_operands = 0;
        let mut only_renames = false;
        match op {
            Op::Copy | Op::Refine(_) => only_renames = true,
            Op::Convert(Conversion::Bitcast, to) => {
                only_renames = !to.is_float() && !func.repr(operands[0]).is_float();
            }
            Op::TryCall(_) => self.has_catches = true,
            Op::StackMemory { references: 1.., .. } => self.needs_layout = true,
            Op::Load(access, _) | Op::Store(access) if access.width() == Some(Width::U32) => {
                let moved = results.first().or(operands.last());
                self.needs_layout |= moved.is_some_and(|&it| func.repr(it) == Repr::Object);
            }
            Op::Select => self.note_merge(func, inst),
            Op::Field => {
                self.bases.add(inst);
                self.facts_mut(operands[0]).is_field_base = true;
            }
            Op::Guard(guard) => match func.guard(guard).condition {
                Condition::Type(_) => self.rename(results[0], operands[0]),
                // Undoing the arithmetic must give back the whole register.
                Condition::NoOverflow(_) => wide_operands = 2,
                _ => {}
            },
            Op::Convert(Conversion::ZeroExtend | Conversion::UIntToFloat, _)
            | Op::Switch(_)
            | Op::Box => wide_operands = 1,
            _ => {}
        }
        if only_renames {
            self.rename(results[0], operands[0]);
        } else {
            for (position, &operand) in operands.iter().enumerate() {
                self.count(operand, position < wide_operands);
            }
        }
        (self.epochs[inst.index()], self.must_run[inst.index()]) = (epoch, must_run);
        epoch + u32::from(ends_epoch)
    }

    #[inline(always)]
    fn form_of(&self, op: Op, operands: &[Value]) -> Form {
        let is_constant = |position: usize| self.form(operands[position]) == Form::Constant;
        match op {
            Op::Binary(BinaryOp::Add) | Op::Field if is_constant(1) => Form::Offset,
            Op::Binary(BinaryOp::Add) | Op::Field => Form::Sum,
            Op::Binary(BinaryOp::Shl | BinaryOp::Mul) => Form::Scaled,
            Op::Convert(..) | Op::Box | Op::FromBits(_) if is_constant(0) => Form::Constant,
            Op::Convert(Conversion::ZeroExtend | Conversion::Wrap, _) | Op::Object(_) => {
                Form::Alias
            }
            Op::Load(..) => Form::Load,
            Op::StackSlot(_) | Op::StackMemory { references: 0, alignment: ..=16, .. } => {
                Form::Local
            }
            _ => Form::Other,
        }
    }

    #[inline(always)]
    fn define(&mut self, func: &Function, inst: Inst, epoch: u32, result: Value, form: Form) {
        self.has_bottom |= func.ty(result).is_bottom();
        let facts = &mut self.facts[result.index()];
        (facts.definition, facts.epoch) = (inst, epoch);
        if facts.form != Form::Constant {
            facts.form = form;
        }
    }

    #[inline]
    fn note_merge(&mut self, func: &Function, merge: Inst) {
        if func.repr(func.results(merge)[0]) == Repr::Field {
            self.bases.add(merge);
        }
    }

    fn rename(&mut self, result: Value, operand: Value) {
        self.facts[result.index()] = Facts { uses: 0, ..self.facts[operand.index()] };
    }

    #[inline]
    fn count(&mut self, value: Value, is_wide: bool) {
        let facts = self.facts_mut(value);
        facts.uses = facts.uses.saturating_add(1);
        facts.is_read_wide |= is_wide;
    }

    #[inline]
    fn facts_mut(&mut self, value: Value) -> &mut Facts {
        let root = self.root(value);
        &mut self.facts[root.index()]
    }

    /// Blocks that come later still count as cold, so a loop is as cold as the way into it.
    fn looks_cold(&self, func: &Function, flow: &ControlFlow, block: Block) -> bool {
        let exits = func
            .body(block)
            .last()
            .is_some_and(|&it| matches!(func.op(it), Op::Exit(_) | Op::Throw));
        let only_from_cold = flow.predecessors(block).iter().all(|&source| self.is_cold(source));
        block != func.entry() && (func.is_cold(block) || exits || only_from_cold)
    }

    /// The value behind copies, refinements, type guards and casts between `i64` and `ptr`.
    #[inline]
    pub(crate) fn root(&self, value: Value) -> Value {
        self.facts[value.index()].root
    }

    #[inline]
    pub(crate) fn form(&self, value: Value) -> Form {
        self.facts[value.index()].form
    }

    /// The instruction that defines the value's root, if it is in this epoch or a later one.
    /// Epochs count from 1.
    #[inline]
    pub(crate) fn definition_since(&self, value: Value, epoch: u32) -> Option<Inst> {
        let facts = &self.facts[value.index()];
        (facts.epoch >= epoch).then_some(facts.definition)
    }

    #[inline]
    pub(crate) fn has_one_use(&self, value: Value) -> bool {
        self.facts[self.root(value).index()].uses == 1
    }

    /// Whether some use of this root needs the upper half of an `i32`'s register to be zero.
    #[inline]
    pub(crate) fn is_read_wide(&self, root: Value) -> bool {
        self.facts[root.index()].is_read_wide
    }

    /// Whether a field address points into this root, which must then be a reference even if it is
    /// immortal.
    #[inline]
    pub(crate) fn is_field_base(&self, root: Value) -> bool {
        self.facts[root.index()].is_field_base
    }

    /// The object that a field address is in; or, where that differs by path, the phi or select
    /// that must carry a base beside its address.
    pub(crate) fn base(&self, field: Value) -> Value {
        self.bases.of(self.root(field))
    }

    /// Whether a phi becomes a block parameter.
    #[inline]
    pub(crate) fn is_parameter(&self, func: &Function, phi: Inst) -> bool {
        let result = func.results(phi)[0];
        self.facts[result.index()].uses > 0 && func.constant(result).is_none()
    }

    #[inline]
    pub(crate) fn epoch(&self, inst: Inst) -> u32 {
        self.epochs[inst.index()]
    }

    #[inline]
    pub(crate) fn is_cold(&self, block: Block) -> bool {
        self.cold[block.index()]
    }
}
