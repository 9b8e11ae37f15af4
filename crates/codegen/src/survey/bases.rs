//! Finds the object that each field address points into.
//!
//! A phi or select of addresses in one object shares that base, which saves a register in a loop
//! over an array. Any other is its own base: lowering gives it a twin that merges the objects.

use super::Facts;
use phinch_hir::{Function, Inst, Op, Repr, Value};

/// After this many rounds every merge becomes its own base, which is always right.
const HOPEFUL_ROUNDS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Bases {
    /// The instructions that make field addresses, in block order.
    definitions: Vec<Inst>,
    /// By root value.
    bases: Vec<Option<Value>>,
}

impl Bases {
    pub(super) fn clear(&mut self) {
        self.definitions.clear();
        self.bases.clear();
    }

    pub(super) fn add(&mut self, inst: Inst) {
        self.definitions.push(inst);
    }

    pub(super) fn compute(&mut self, func: &Function, facts: &[Facts]) {
        if self.definitions.is_empty() {
            return;
        }
        self.bases.resize(func.value_count(), None);
        if (0..HOPEFUL_ROUNDS).all(|_| self.round(func, facts, true)) {
            self.round(func, facts, false);
        }
    }

    /// Returns whether anything changed.
    fn round(&mut self, func: &Function, facts: &[Facts], may_share: bool) -> bool {
        let mut changed = false;
        for &inst in &self.definitions {
            let (result, operands) = (func.results(inst)[0], func.operands(inst));
            let base_of = |value: &Value| {
                let root = facts[value.index()].root;
                if func.repr(root) == Repr::Field { self.bases[root.index()] } else { Some(root) }
            };
            let old = self.bases[result.index()];
            let new = if func.op(inst) == Op::Field {
                base_of(&operands[0])
            } else {
                let inputs = &operands[usize::from(func.op(inst) == Op::Select)..];
                let mut known = inputs.iter().filter_map(base_of).chain(old);
                let first = known.next();
                let agree = may_share && known.all(|base| Some(base) == first);
                if agree { first } else { Some(result) }
            };
            changed |= new != old;
            self.bases[result.index()] = new;
        }
        changed
    }

    pub(super) fn of(&self, root: Value) -> Value {
        self.bases[root.index()].unwrap_or(root)
    }
}
