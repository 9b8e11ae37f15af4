//! What the optimiser needs beyond [`edit`](super::edit): whole lists of instructions at a time,
//! folding by the interpreter's own rules, and SSA construction for a few variables.
//! Nothing here checks anything, and none of it is part of the stable interface.

use super::{Environment, Function, Op, SourcePosition};
use crate::context::Context;
use crate::entity::{Block, Inst, List, Value, Variable};
use crate::interpret::{Datum, arithmetic};
use crate::types::{Repr, Type};

#[doc(hidden)]
impl Function {
    /// How many guards have been added. Copies of one count once.
    pub fn guard_count(&self) -> usize {
        self.guards.len()
    }

    /// A new instruction in no block, which stands for `model` in errors and listings.
    pub fn add_inst_like(
        &mut self,
        model: Inst,
        op: Op,
        operands: &[Value],
        results: &[Value],
    ) -> Inst {
        let position = self.position(model).unwrap_or(SourcePosition::MAX);
        let inst = self.add_inst(op, operands, results, position);
        self.set_origin(inst, self.origin(model));
        if let Some(span) = self.inst_span(model) {
            *self.annotations.inst_spans.grow_to(inst, None) = Some(span);
        }
        inst
    }

    /// A new value with the name of `model`.
    pub fn add_value_like(&mut self, model: Value, ty: Type) -> Value {
        let (value, name) = (self.add_value(ty), self.annotations.of_value(model));
        self.annotations.name_value(value, name);
        value
    }

    /// A new, empty block with the name and the coldness of `model`.
    pub fn add_block_like(&mut self, model: Block) -> Block {
        let block = self.add_block();
        self.set_cold(block, self.is_cold(model));
        if let Some(name) = self.block_name(model).map(String::from) {
            self.set_block_name(block, &name);
        }
        block
    }

    /// Changes what an instruction does. Its operands and results stay.
    #[inline]
    pub fn set_op(&mut self, inst: Inst, op: Op) {
        self.forget();
        self.insts[inst].op = op;
    }

    /// Makes `result` the one result of an instruction that has one.
    pub fn set_result(&mut self, inst: Inst, result: Value) {
        self.forget();
        self.operands[self.insts[inst].results()].copy_from_slice(&[result]);
        self.link(result, inst);
    }

    /// Changes the type of an instruction's result.
    #[inline]
    pub fn set_type(&mut self, result: Value, ty: Type) {
        self.forget();
        self.values[result].ty = ty;
    }

    /// Makes these the block's phis.
    #[inline]
    pub fn set_phis(&mut self, block: Block, phis: &[Inst]) {
        self.forget();
        refill(&mut self.blocks[block].phis, &mut self.inst_lists, phis);
    }

    /// Makes these the instructions after the block's phis.
    #[inline]
    pub fn set_body(&mut self, block: Block, body: &[Inst]) {
        self.forget();
        refill(&mut self.blocks[block].body, &mut self.inst_lists, body);
    }
}

#[inline]
fn refill(list: &mut List, pool: &mut Vec<Inst>, insts: &[Inst]) {
    if insts.len() <= list.range().len() {
        list.truncate(insts.len());
        pool[list.range()].copy_from_slice(insts);
    } else {
        *list = List::default();
        insts.iter().for_each(|&inst| list.push(pool, inst));
    }
}

#[doc(hidden)]
impl Op {
    /// What an operator on primitives gives for operands that it accepts, unless it traps. For
    /// [`Op::Overflowing`] that is the wrapped result, and overflow counts as a trap.
    pub fn evaluate(self, operands: &[Datum]) -> Option<Datum> {
        match (self, operands) {
            (Self::Unary(operator), &[value]) => Some(arithmetic::unary(operator, value)),
            (Self::Convert(how, to), &[value]) => arithmetic::convert(how, to, value).ok(),
            (Self::Binary(operator), &[a, b]) => arithmetic::binary(operator, a, b).ok(),
            (Self::MultiplyAdd, &[a, b, addend]) => Some(arithmetic::multiply_add(a, b, addend)),
            (Self::Compare(how), &[a, b]) => Some(Datum::Bool(arithmetic::compare(how, a, b))),
            (Self::Overflowing(operator), &[a, b]) => {
                let (wrapped, overflowed) = arithmetic::overflowing(operator, a, b);
                (!overflowed).then_some(wrapped)
            }
            _ => None,
        }
    }
}

/// Variables added to a function that is otherwise in SSA form. As in a builder, each block's
/// reads and writes come in order, and every path to a read has a write.
#[doc(hidden)]
impl Context {
    /// Forgets all variables.
    pub fn start_variables(&mut self) {
        self.ssa.clear();
    }

    /// A new variable, whose phis are named like `model`.
    pub fn declare_variable(&mut self, func: &Function, model: Value, repr: Repr) -> Variable {
        let variable = self.ssa.declare(repr);
        self.ssa.set_name(variable, func.annotations.of_value(model));
        variable
    }

    /// The variable's value at this point of the block.
    pub fn read_variable(&mut self, func: &mut Function, at: Block, variable: Variable) -> Value {
        self.ssa.read(func, at, variable)
    }

    /// Assigns the variable at this point of the block.
    pub fn write_variable(&mut self, at: Block, variable: Variable, value: Value) {
        self.ssa.write(at, variable, value);
    }

    /// Places the variables' phis. Each has the widest type of its representation, unless types
    /// are inferred again.
    pub fn finish_variables(&mut self, env: &Environment, func: &mut Function, infer: bool) {
        func.forget();
        self.flow.refresh(func);
        let mut faults = Vec::new();
        self.ssa.seal(env, func, &self.flow, &mut faults);
        debug_assert!(faults.is_empty(), "{faults:?}");
        if infer {
            self.inference.run(env, func, self.flow.order());
        }
    }
}
