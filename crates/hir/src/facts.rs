//! Facts about a function's variables, after Subzero's variable metadata.

use crate::entity::{Block, Inst, NONE, Table, Value};
use crate::flow::ControlFlow;
use crate::ir::{Function, Op};

/// How much [`VariableFacts`] remembers of the instructions that assign each variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tracking {
    /// None of them.
    Uses,
    /// The first.
    #[default]
    FirstDefinition,
    /// All of them.
    AllDefinitions,
}

/// How often a variable is assigned. Being a parameter counts once, in the entry block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignments {
    /// Nowhere in the blocks seen so far.
    None,
    /// Once.
    One,
    /// More than once, all in one block.
    SeveralInOneBlock,
    /// In more than one block.
    SeveralBlocks,
}

#[derive(Clone, Copy, Debug)]
struct Record {
    weight: u64,
    /// The block of the first assignment.
    home: Block,
    escapes: bool,
    assignments: Assignments,
    /// The ends of the variable's list in `VariableFacts::definitions`.
    first: u32,
    last: u32,
}

const UNSEEN: Record = Record {
    weight: 0,
    home: Block(NONE),
    escapes: false,
    assignments: Assignments::None,
    first: NONE,
    last: NONE,
};

/// Where each value of a function is assigned and used, in SSA form or before it.
///
/// ```
/// # use phinch_hir::{Assignments, Module, Tracking, VariableFacts};
/// let module: Module = "func @f(%n: i64) -> i64 {
///     entry:
///       %n = add %n, 1
///       return %n
///     }".parse()?;
/// let func = module.functions().next().unwrap();
/// let facts = VariableFacts::new(func, Tracking::AllDefinitions);
/// assert_eq!(facts.assignments(func.params()[0]), Assignments::SeveralInOneBlock);
/// assert_eq!(facts.use_weight(func.params()[0]), 2);
/// # Ok::<(), phinch_hir::ParseError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct VariableFacts {
    tracking: Tracking,
    records: Table<Value, Record>,
    /// Each instruction, and the index of the next one that assigns the same variable.
    definitions: Table<u32, (Inst, u32)>,
}

impl VariableFacts {
    /// Scans every block of `func`.
    pub fn new(func: &Function, tracking: Tracking) -> Self {
        let flow = ControlFlow::new(func);
        let mut facts = Self::default();
        facts.reset(func, tracking);
        for &block in func.blocks() {
            facts.add_block(func, block, flow.loop_depth(block));
        }
        facts
    }

    /// Forgets everything but the parameters of `func`.
    pub fn reset(&mut self, func: &Function, tracking: Tracking) {
        self.tracking = tracking;
        self.records.reset(func.value_count(), UNSEEN);
        self.definitions.clear();
        for &param in func.params() {
            self.records[param] = Record {
                home: func.entry(),
                escapes: true,
                assignments: Assignments::One,
                ..UNSEEN
            };
        }
    }

    /// Scans one more block, which is inside `loop_depth` loops. It may be new, and have new values.
    pub fn add_block(&mut self, func: &Function, block: Block, loop_depth: u32) {
        self.records.items.resize(func.value_count().max(self.records.len()), UNSEEN);
        let weight = 4u64.saturating_pow(loop_depth);
        for inst in func.insts(block) {
            let is_phi = matches!(func.op(inst), Op::Phi(_));
            for &operand in func.operands(inst) {
                if let Some(record) = self.records.items.get_mut(operand.index()) {
                    record.weight = record.weight.saturating_add(weight);
                    record.escapes |= is_phi || record.home != block;
                }
            }
            for &result in func.results(inst) {
                if result.index() < self.records.len() {
                    self.assign(result, block, inst);
                }
            }
        }
    }

    fn assign(&mut self, value: Value, block: Block, inst: Inst) {
        let record = &mut self.records[value];
        let is_first = record.assignments == Assignments::None;
        if is_first {
            (record.home, record.assignments) = (block, Assignments::One);
        } else if record.home == block {
            record.assignments = record.assignments.max(Assignments::SeveralInOneBlock);
        } else {
            (record.escapes, record.assignments) = (true, Assignments::SeveralBlocks);
        }
        let wanted = match self.tracking {
            Tracking::Uses => false,
            Tracking::FirstDefinition => record.first == NONE,
            Tracking::AllDefinitions => true,
        };
        if wanted {
            let index = self.definitions.push((inst, NONE));
            match std::mem::replace(&mut record.last, index) {
                NONE => record.first = index,
                previous => self.definitions[previous].1 = index,
            }
        }
    }

    fn record(&self, value: Value) -> &Record {
        self.records.get(value).unwrap_or(&UNSEEN)
    }

    /// The one block that assigns and uses the variable, if it is never live between blocks.
    /// A parameter, a phi's input and a variable that is read before it is assigned have none.
    pub fn local_block(&self, value: Value) -> Option<Block> {
        let record = self.record(value);
        (!record.escapes && record.assignments != Assignments::None).then_some(record.home)
    }

    /// How often the variable is assigned, by phis too.
    pub fn assignments(&self, value: Value) -> Assignments {
        self.record(value).assignments
    }

    /// The first instruction seen that assigns the variable, unless only uses are tracked.
    pub fn first_definition(&self, value: Value) -> Option<Inst> {
        self.definitions(value).next()
    }

    /// As many of the instructions that assign the variable as are tracked, in the order seen.
    pub fn definitions(&self, value: Value) -> impl Iterator<Item = Inst> + '_ {
        let first = self.definitions.get(self.record(value).first);
        std::iter::successors(first, |link| self.definitions.get(link.1)).map(|link| link.0)
    }

    /// The number of uses, by phis too, each counted 4 times over for each loop around it.
    pub fn use_weight(&self, value: Value) -> u64 {
        self.record(value).weight
    }
}
