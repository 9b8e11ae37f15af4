//! SSA construction, after Braun et al., "Simple and Efficient Construction of Static Single
//! Assignment Form" (2013).
//!
//! Needs: each variable's reads and writes, from the builder or from [`rename`].
//! Gives: pruned SSA form with no redundant phi, whether or not control flow is reducible.
//!
//! A read that its own block cannot answer gets an incomplete phi: a placeholder value. Every
//! block is sealed at once when the function is finished, since only then are dominators known,
//! and they let a lookup skip the blocks that cannot change a variable ([`skip`]). Each
//! placeholder is forwarded to what its lookup finds, and redundant phis go last ([`redundant`]).

mod lookup;
mod redundant;
mod rename;
mod skip;

pub(crate) use redundant::PhiSet;

use crate::entity::{Block, NONE, Table, Value, Variable};
use crate::fault::{Fault, FaultKind};
use crate::flow::ControlFlow;
use crate::ir::{Environment, Function, Name, Op};
use crate::text::{Quoted, block_label};
use crate::types::Repr;

/// A path costs a search of the whole function, so only this many faults come with one, and
/// with their instruction.
const MAX_PATHS: usize = 32;

#[derive(Clone, Copy, Debug)]
struct VariableData {
    /// The block of the latest event, and the variable's value there.
    block: Block,
    value: Value,
    latest: u32,
    /// Whether any read needs a lookup. If none does, the variable is block-local.
    crosses_blocks: bool,
    repr: Repr,
    name: Name,
    /// What the variable holds before the first block.
    initial: Option<Value>,
}

/// A write, or a read that needs a lookup. The events of one variable form a list, latest first.
#[derive(Clone, Copy, Debug)]
struct Event {
    block: Block,
    value: Value,
    previous: u32,
    is_write: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Construction {
    variables: Table<Variable, VariableData>,
    events: Table<u32, Event>,
    history: Vec<Event>,
    lookup: lookup::Lookup,
    pub(crate) phis: PhiSet,
}

impl Construction {
    pub(crate) fn clear(&mut self) {
        self.variables.clear();
        self.events.clear();
        self.phis.clear();
    }

    #[inline]
    pub(crate) fn declare(&mut self, repr: Repr) -> Variable {
        Variable(self.variables.push(VariableData {
            block: Block(NONE),
            value: Value(NONE),
            latest: NONE,
            crosses_blocks: false,
            repr,
            name: Name::default(),
            initial: None,
        }))
    }

    pub(crate) fn set_name(&mut self, variable: Variable, name: Name) {
        self.variables[variable].name = name;
    }

    #[inline]
    pub(crate) fn repr(&self, variable: Variable) -> Repr {
        self.variables[variable].repr
    }

    #[inline]
    pub(crate) fn read(&mut self, func: &mut Function, block: Block, variable: Variable) -> Value {
        let data = &mut self.variables[variable];
        if data.block != block {
            let value = func.add_value(data.repr.ty());
            let event = Event { block, value, previous: data.latest, is_write: false };
            (data.block, data.value, data.latest) = (block, value, self.events.push(event));
            data.crosses_blocks = true;
        }
        data.value
    }

    #[inline]
    pub(crate) fn write(&mut self, block: Block, variable: Variable, value: Value) {
        let data = &mut self.variables[variable];
        if data.block == block && self.events[data.latest].is_write {
            self.events[data.latest].value = value;
        } else {
            let event = Event { block, value, previous: data.latest, is_write: true };
            data.latest = self.events.push(event);
        }
        (data.block, data.value) = (block, value);
    }

    /// Seals every block: completes the placeholders, and leaves the function in SSA form.
    /// The first block of `flow` must have no predecessor.
    pub(crate) fn seal(
        &mut self,
        env: &Environment,
        func: &mut Function,
        flow: &ControlFlow,
        faults: &mut Vec<Fault>,
    ) {
        if self.variables.items.iter().any(|data| data.crosses_blocks) {
            self.lookup.prepare(flow);
        }
        self.phis.forwarding.reset(func.value_count());
        let mut unassigned_reads = Vec::new();
        for variable in (0..self.variables.len()).map(Variable::new) {
            let data = self.variables[variable];
            if !data.crosses_blocks {
                continue;
            }
            self.history.clear();
            let mut link = data.latest;
            while let Some(&event) = self.events.get(link) {
                if flow.is_reachable(event.block) {
                    self.history.push(event);
                }
                link = event.previous;
            }
            self.history.reverse();
            let unassigned = self.lookup.complete(func, flow, &mut self.phis, &data, &self.history);
            if let Some(read) = unassigned {
                let with_path = unassigned_reads.len() < MAX_PATHS;
                let path = with_path.then(|| self.lookup.unassigned_path(flow, read.block));
                unassigned_reads.push(self.unassigned(
                    env,
                    func,
                    variable,
                    read,
                    path.unwrap_or_default(),
                ));
            }
        }
        faults.extend(unassigned_reads.into_iter().map(|fault| fault.quoting(env, func)));
        self.phis.install(func);
    }

    #[cold]
    fn unassigned(
        &self,
        env: &Environment,
        func: &Function,
        variable: Variable,
        read: Event,
        path: Vec<Block>,
    ) -> Fault {
        let name = self.describe(func, variable);
        let mut message = format!("{name} is read before it is assigned");
        let mut steps: Vec<_> = path.iter().map(|&block| block_label(func, block)).collect();
        if steps.len() > 12 {
            steps.splice(6..steps.len() - 6, ["…".to_string()]);
        }
        if !steps.is_empty() {
            message = format!("{message}, on the path {}", steps.join(" -> "));
        }
        // A phi reads at the end of a predecessor, but stands in that block's successor.
        let mut own = func.body(read.block).iter().copied().take_while(|_| !path.is_empty());
        let user = own.find(|&inst| func.operands(inst).contains(&read.value));
        let fault = Fault::new(env, func, FaultKind::Unassigned { path }, message);
        fault.at(func, read.block, user)
    }

    pub(crate) fn describe(&self, func: &Function, variable: Variable) -> String {
        match func.annotations.text(self.variables[variable].name) {
            Some(name) => format!("`%{}`", Quoted(name)),
            None => format!("variable {}", variable.index()),
        }
    }

    /// Whether a placeholder stood for an object, so that types are worth inferring again.
    pub(crate) fn looked_up_objects(&self) -> bool {
        let mut variables = self.variables.items.iter();
        variables.any(|data| data.crosses_blocks && data.repr == Repr::Object)
    }
}

/// Puts a new entry block before the present one, so that the present one can have phis.
pub(crate) fn add_preheader(func: &mut Function) {
    let old = func.entry();
    let new = func.add_block();
    func.append(new, Op::Jump(old), &[], &[]);
    func.order.rotate_right(1);
}
