//! Output types, and their reflow to a fixed point.
//!
//! Needs: nothing. A value that is assigned several times gets the join of its assignments.
//! Gives: the least types that the rules allow. Every rule is monotone and the lattice has finite
//! height, so they exist.

use crate::entity::{Block, Groups, Inst, Table, Value};
use crate::ir::{Condition, Definition, Environment, Function, Op};
use crate::types::{Repr, Type, Types};

impl Function {
    /// The type of the instruction's result number `index`, given its operands' types.
    /// `None` if it has no such result.
    #[inline]
    pub fn output_type(&self, env: &Environment, inst: Inst, index: usize) -> Option<Type> {
        let operands = self.operands(inst);
        self.output_type_with(env, inst, index, |position| self.ty(operands[position]))
    }

    /// What [`output_type`](Self::output_type) would be if the operand at each position had the
    /// type that `operand_type` gives it. Wider operand types never give a narrower answer.
    #[inline]
    pub fn output_type_with(
        &self,
        env: &Environment,
        inst: Inst,
        index: usize,
        operand_type: impl Fn(usize) -> Type,
    ) -> Option<Type> {
        let (types, data) = (env.types(), &self.insts[inst]);
        let count = data.operand_count as usize;
        let operand = |at: usize| if at < count { operand_type(at) } else { Type::BOTTOM };
        let first = match data.op {
            Op::Copy => operand(0),
            Op::Phi(_) => (0..count).fold(Type::BOTTOM, |all, at| types.join(all, operand(at))),
            Op::Overflowing(_) if index == 1 => return Some(Type::BOOL),
            Op::Unary(_) | Op::Binary(_) | Op::Overflowing(_) => operand(0).primitives(),
            Op::Compare(_) => Type::BOOL,
            Op::Convert(_, repr) | Op::Unbox(repr) => repr.ty(),
            Op::Select => types.join(operand(1), operand(2)),
            Op::Load(_, ty) | Op::FromBits(ty) => self.named_type(ty),
            Op::MultiplyAdd => operand(0).primitives(),
            Op::AtomicLoad(_, repr) => repr.ty(),
            Op::AtomicUpdate(..) | Op::CompareExchange(_) => operand(1).primitives(),
            Op::Field => Type::FIELD,
            Op::StackSlot(_) | Op::FunctionAddress(_) | Op::Frame(_) => Type::PTR,
            Op::StackMemory { .. } | Op::Inspect(_) => Type::PTR,
            Op::New(ty) => types.exact(self.named_type(ty)).mortal(),
            Op::VirtualNew(shape) => types.exact(self.virtual_object(shape).0).mortal(),
            Op::Object(object) => types.object_type(object),
            Op::Box | Op::VirtualBox => boxed(types, operand(0)),
            Op::Is(ty) => membership(types, operand(0), self.named_type(ty)),
            Op::Refine(ty) => types.meet(operand(0), self.named_type(ty)),
            Op::Guard(guard) => match self.guard(guard).condition {
                Condition::Equals(_) => return None,
                Condition::Type(ty) => types.meet(operand(0), ty),
                Condition::NoOverflow(_) => operand(0).primitives(),
            },
            Op::Finish(inlined) => return env.signature_of(inlined).results().get(index).copied(),
            Op::Call(_) | Op::CallIndirect(_) | Op::InlineCall(_) => {
                return self.call_signature(env, inst)?.results().get(index).copied();
            }
            Op::TryCall(callee) => {
                let results = callee.signature(env).results();
                return match results.get(index) {
                    Some(&ty) => Some(or_zero(types, ty)),
                    None => [Type::BOOL, Repr::Object.ty()].get(index - results.len()).copied(),
                };
            }
            Op::LandingCall(callee, _) => {
                let results = callee.signature(env).results();
                return match results.get(index) {
                    // After a landing it may be anything that is held alike.
                    Some(ty) => Some(ty.repr().unwrap_or(Repr::I64).ty()),
                    None => [Type::I32, Type::I64, Type::I64].get(index - results.len()).copied(),
                };
            }
            Op::AtomicStore(_) | Op::Fence | Op::SetPinnedRegister => return None,
            Op::Store(_) | Op::Poll | Op::Return | Op::Exit(_) => return None,
            Op::Throw | Op::TailCall(_) => return None,
            Op::Jump(_) | Op::Branch(_) | Op::Switch(_) => return None,
        };
        (index == 0).then_some(first)
    }
}

/// The type of a result that is zero or null if the callee throws.
fn or_zero(types: &Types, returned: Type) -> Type {
    match returned.repr() {
        Some(Repr::Object) => types.join(returned, Type::NULL),
        held => held.unwrap_or(Repr::I64).ty(),
    }
}

fn boxed(types: &Types, operand: Type) -> Type {
    let reprs = Repr::ALL.iter().filter(|&&repr| operand.has(repr));
    let kinds = reprs.filter_map(|&repr| types.box_kind(repr));
    kinds.fold(Type::BOTTOM, |all, kind| types.join(all, types.kind_type(kind)))
}

fn membership(types: &Types, operand: Type, tested: Type) -> Type {
    let can_pass = !types.meet(operand, tested).is_bottom();
    match (can_pass, !types.is_subtype(operand, tested)) {
        (true, true) => Type::BOOL,
        (false, false) => Type::BOTTOM,
        (passes, _) => Type::constant(Repr::Bool, passes.into()),
    }
}

/// Most functions settle within this many passes, which is cheaper than listing their uses.
const DENSE_PASSES: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Inference {
    /// Values that keep the type they have. May be shorter than the function's values.
    pub(crate) pinned: Table<Value, bool>,
    pairs: Vec<(Value, Inst)>,
    users: Groups<Value, Inst>,
    widened: Vec<Value>,
}

impl Inference {
    /// Resets what `blocks` define to bottom, then widens it until nothing changes.
    pub(crate) fn run(&mut self, env: &Environment, func: &mut Function, blocks: &[Block]) {
        for_each_inst(func, blocks, |func, inst| {
            for slot in func.insts[inst].results() {
                let result = func.operands[slot];
                if self.is_inferred(func, result) {
                    func.values[result].ty = Type::BOTTOM;
                }
            }
        });
        for _ in 0..DENSE_PASSES {
            self.widened.clear();
            for_each_inst(func, blocks, |func, inst| self.apply_rule(env, func, inst));
            if self.widened.is_empty() {
                return;
            }
        }
        self.follow_uses(env, func, blocks);
    }

    /// Finishes with a worklist, which visits each use once for each time its value widens.
    fn follow_uses(&mut self, env: &Environment, func: &mut Function, blocks: &[Block]) {
        self.pairs.clear();
        for_each_inst(func, blocks, |func, inst| {
            // A call's results do not depend on its operands, and it may have many of both.
            if func.call_signature(env, inst).is_none() {
                let known = func.operands(inst).iter().filter(|v| v.index() < func.value_count());
                self.pairs.extend(known.map(|&operand| (operand, inst)));
            }
        });
        self.users.fill(func.value_count(), &self.pairs);
        while let Some(value) = self.widened.pop() {
            for index in 0..self.users.get(value).len() {
                let user = self.users.get(value)[index];
                match (func.op(user), func.results(user)) {
                    (Op::Phi(_), &[result]) => self.widen(env, func, result, func.ty(value)),
                    _ => self.apply_rule(env, func, user),
                }
            }
        }
    }

    #[inline]
    fn apply_rule(&mut self, env: &Environment, func: &mut Function, inst: Inst) {
        for (index, slot) in func.insts[inst].results().enumerate() {
            let ty = func.output_type(env, inst, index).unwrap_or(Type::BOTTOM);
            self.widen(env, func, func.operands[slot], ty);
        }
    }

    #[inline]
    fn widen(&mut self, env: &Environment, func: &mut Function, value: Value, ty: Type) {
        let old = func.ty(value);
        if old != ty && self.is_inferred(func, value) {
            func.values[value].ty = env.types().join(old, ty);
            if func.values[value].ty != old {
                self.widened.push(value);
            }
        }
    }

    #[inline]
    fn is_inferred(&self, func: &Function, value: Value) -> bool {
        matches!(func.definition(value), Definition::Result(_))
            && self.pinned.get(value) != Some(&true)
    }
}

#[inline]
fn for_each_inst(
    func: &mut Function,
    blocks: &[Block],
    mut visit: impl FnMut(&mut Function, Inst),
) {
    for &block in blocks {
        for list in [func.blocks[block].phis, func.blocks[block].body] {
            for index in list.range() {
                visit(func, func.inst_lists[index]);
            }
        }
    }
}
