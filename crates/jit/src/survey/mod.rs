//! What instruction selection must know of a whole function before it starts, on any target.
//!
//! Needs: a function that passes the checker, and its control flow.
//! Gives: each value's root and uses, how far loads may sink, the cold blocks, the arguments of
//! each edge, and the base of each field address.

mod bases;
mod edges;

use phinch_hir::{Block, Condition, ControlFlow, Conversion, Function, Inst, Op, Repr, Value};

#[derive(Clone, Copy, Debug)]
struct Facts {
    /// The value that this one only renames, or itself. The other facts are kept for roots.
    root: Value,
    /// Stops counting at 255.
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
    /// By block.
    cold: Vec<bool>,
    pub(crate) edges: edges::Edges,
    bases: bases::Bases,
    /// Whether some value can never exist. Such a function must be simplified first.
    pub(crate) has_bottom: bool,
}

impl Survey {
    pub(crate) fn run(&mut self, func: &Function, flow: &ControlFlow) {
        self.facts.clear();
        self.facts.extend((0..func.value_count()).map(|index| Facts {
            root: Value::new(index),
            uses: 0,
            is_read_wide: false,
            is_field_base: false,
        }));
        self.epochs.resize(func.inst_count(), 0);
        self.cold.clear();
        self.cold.resize(func.block_count(), true);
        self.bases.clear();
        self.has_bottom = func.params().iter().any(|&param| func.ty(param).is_bottom());

        let mut epoch = 0;
        for &block in flow.order() {
            epoch += 1;
            for inst in func.insts(block) {
                self.epochs[inst.index()] = epoch;
                self.visit(func, inst);
                epoch += u32::from(has_effect(func, inst));
            }
            self.cold[block.index()] = self.looks_cold(func, flow, block);
        }
        // Only now do the inputs on back edges have their roots.
        for &phi in flow.order().iter().flat_map(|&block| func.phis(block)) {
            func.operands(phi).iter().for_each(|&input| self.count(input, true));
        }
        let mut edges = std::mem::take(&mut self.edges);
        edges.compute(func, flow, |phi| self.is_parameter(func, phi));
        self.edges = edges;
        self.bases.compute(func, &self.facts);
    }

    #[inline]
    fn visit(&mut self, func: &Function, inst: Inst) {
        let (op, operands, results) = (func.op(inst), func.operands(inst), func.results(inst));
        for &result in results {
            self.has_bottom |= func.ty(result).is_bottom();
        }
        let mut wide_operands = 0;
        match op {
            Op::Copy | Op::Refine(_) => return self.rename(results[0], operands[0]),
            Op::Convert(Conversion::Bitcast, to)
                if !to.is_float() && !func.repr(operands[0]).is_float() =>
            {
                return self.rename(results[0], operands[0]);
            }
            Op::Phi(_) | Op::Select | Op::Field => {
                if func.repr(results[0]) == Repr::Field {
                    self.bases.add(inst);
                }
                match op {
                    Op::Phi(_) => return,
                    Op::Field => self.facts_mut(operands[0]).is_field_base = true,
                    _ => {}
                }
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
        for (position, &operand) in operands.iter().enumerate() {
            self.count(operand, position < wide_operands);
        }
    }

    fn rename(&mut self, result: Value, operand: Value) {
        self.facts[result.index()].root = self.root(operand);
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
        let exits = func.body(block).last().is_some_and(|&it| matches!(func.op(it), Op::Exit(_)));
        let only_from_cold = flow.predecessors(block).iter().all(|&source| self.is_cold(source));
        block != func.entry() && (func.is_cold(block) || exits || only_from_cold)
    }

    /// The value behind copies, refinements, type guards and casts between `i64` and `ptr`.
    #[inline]
    pub(crate) fn root(&self, value: Value) -> Value {
        self.facts[value.index()].root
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

/// Whether an instruction must run even if nothing uses its results, and loads must not pass it.
/// A load that may fault must run too, but the order of two such loads cannot be seen.
#[inline]
pub(crate) fn has_effect(func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        Op::Binary(operator) => operator.can_trap(func.repr(func.operands(inst)[0])),
        Op::Convert(how, _) => how.can_trap(),
        Op::Store(_) | Op::Call(_) | Op::CallIndirect(_) | Op::Guard(_) => true,
        Op::New(_) | Op::Poll => true,
        Op::Box => func.ty(func.results(inst)[0]).may_be_mortal(),
        op => op.is_terminator(),
    }
}
