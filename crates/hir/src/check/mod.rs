//! The checker: strict SSA form, types, and raw pointers into the heap.
//!
//! Needs: nothing. It goes on past every fault, and avoids reporting one fault's consequences.
//! Gives: on success, all that lowering relies on.

mod calls;
mod definitions;
mod loose;
mod operands;
mod quick;
mod raw_pointers;
mod states;
mod structure;

use std::collections::BTreeSet;

use crate::entity::{Block, Inst, NONE, Table, Value};
use crate::fault::{Fault, FaultKind, Faults};
use crate::flow::ControlFlow;
use crate::ir::{BlockList, Definition, Environment, Function, Op};
use crate::text::{block_label, mnemonic, value_label};

/// A point in the function. Steps count instructions through the whole of it, from 1.
#[derive(Clone, Copy, Debug)]
struct Site {
    block: Block,
    step: u32,
}

impl Site {
    /// Where parameters and literals are defined.
    const EVERYWHERE: Self = Self { block: Block(NONE), step: 0 };
    const NOWHERE: Self = Self { block: Block(NONE), step: NONE };
}

#[derive(Debug, Default)]
pub(crate) struct Checker {
    sites: Table<Value, Site>,
    scopes: Table<Value, quick::Scope>,
    /// For each block, the last list of phi labels that named it.
    label_marks: Table<Block, u32>,
    mark: u32,
    stretches: quick::Stretches,
    /// Whether the last function was accepted quickly, and had nothing to simplify.
    pub(crate) found_simple: bool,
}

/// One run of the checker.
struct Run<'a> {
    env: &'a Environment,
    func: &'a Function,
    flow: &'a ControlFlow,
    memory: &'a mut Checker,
    faults: Vec<Fault>,
    /// What is being checked.
    block: Block,
    inst: Option<Inst>,
    /// The labels of the block's last phi, if they were right.
    good_labels: Option<BlockList>,
    /// Values with several definitions, whose types may be a mixture for that reason alone.
    redefined: BTreeSet<Value>,
    /// Results that turn a reference into a raw word.
    raw_addresses: Vec<Value>,
    /// Whether any value is virtual.
    has_virtuals: bool,
    /// Whether values may be assigned many times, so that a type says less than is known at a use.
    is_loose: bool,
}

impl Checker {
    fn start<'a>(
        &'a mut self,
        env: &'a Environment,
        func: &'a Function,
        flow: &'a ControlFlow,
    ) -> Run<'a> {
        self.label_marks.reset(func.block_count(), 0);
        self.mark = 0;
        let (faults, redefined, raw_addresses) = Default::default();
        let block = func.entry();
        Run {
            env,
            func,
            flow,
            memory: self,
            faults,
            block,
            inst: None,
            good_labels: None,
            redefined,
            raw_addresses,
            has_virtuals: false,
            is_loose: false,
        }
    }

    pub(crate) fn check(
        &mut self,
        env: &Environment,
        func: &Function,
        flow: &ControlFlow,
    ) -> Result<(), Faults> {
        let is_accepted = self.start(env, func, flow).accept_quickly().is_some();
        self.found_simple &= is_accepted;
        // Debug builds take the long way too, which shows that the short one accepts no more.
        if is_accepted && !cfg!(debug_assertions) {
            return Ok(());
        }
        let verdict = self.find_faults(env, func, flow);
        debug_assert!(!is_accepted || verdict.is_ok());
        verdict
    }

    fn find_faults(
        &mut self,
        env: &Environment,
        func: &Function,
        flow: &ControlFlow,
    ) -> Result<(), Faults> {
        let mut run = self.start(env, func, flow);
        run.check_signature();
        run.find_definitions();
        let mut step = 0;
        for &block in func.blocks() {
            run.enter(block);
            run.check_block();
            for &phi in func.phis(block) {
                step += 1;
                run.inst = Some(phi);
                run.check_phi_labels(phi);
                run.check_phi_inputs(phi);
                run.check_types(phi);
            }
            for &inst in func.body(block) {
                step += 1;
                run.inst = Some(inst);
                run.check_uses(inst, step);
                run.check_types(inst);
            }
        }
        if run.has_virtuals {
            run.check_virtual_uses();
        }
        if !run.raw_addresses.is_empty() {
            run.check_raw_pointers();
        }
        run.finish()
    }

    /// Only what SSA construction relies on: that the reachable phis match their blocks' edges.
    pub(crate) fn check_phis(
        &mut self,
        env: &Environment,
        func: &Function,
        flow: &ControlFlow,
    ) -> Result<(), Faults> {
        let mut run = self.start(env, func, flow);
        for &block in flow.order() {
            run.enter(block);
            run.check_targets();
            for inst in func.insts(block).filter(|&inst| matches!(func.op(inst), Op::Phi(_))) {
                run.inst = Some(inst);
                run.check_arity(inst);
            }
            run.check_phi_places();
            if block != flow.order()[0] {
                for &phi in func.phis(block) {
                    run.inst = Some(phi);
                    run.check_phi_labels(phi);
                }
            }
        }
        run.finish()
    }
}

impl Run<'_> {
    fn enter(&mut self, block: Block) {
        (self.block, self.inst, self.good_labels) = (block, None, None);
    }

    fn finish(self) -> Result<(), Faults> {
        Faults::into_result(self.faults)
    }

    /// Reports a fault of the current instruction, or else of the current block.
    #[cold]
    fn report(&mut self, kind: FaultKind, value: Option<Value>, message: String) -> &mut Fault {
        let fault =
            Fault::new(self.env, self.func, kind, message).at(self.func, self.block, self.inst);
        self.faults.push_mut(Fault { value, ..fault.quoting(self.env, self.func) })
    }

    /// A value with no name is also told by where it comes from.
    fn value(&self, value: Value) -> String {
        let (func, label) = (self.func, format!("`{}`", value_label(self.func, value)));
        match func.definition(value) {
            _ if func.value_name(value).is_some() => label,
            Definition::Param(index) => format!("{label} (parameter {index})"),
            Definition::Result(inst) if Some(inst) != self.inst => {
                let position = func.position(inst).map(|it| format!(" at position {it}"));
                let word = mnemonic(func, func.op(inst));
                format!("{label} (from the `{word}`{})", position.unwrap_or_default())
            }
            _ => label,
        }
    }

    fn label(&self, block: Block) -> String {
        format!("`{}`", block_label(self.func, block))
    }
}
