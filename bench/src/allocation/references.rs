//! `references`: recorded functions as they are, against the same with a collector's demands.
//!
//! Every call becomes a safepoint, and a third of the integer values become references. Neither side
//! pays for the adapter.

use crate::allocation::Phinch;
use crate::allocation::modules::{Module, Selection, batches};
use crate::table::{Row, Table, number, ratio};
use crate::timing;
use anyhow::{Context, Result};
use phinch::lir::{Builder, Class, Definition, Function, Instruction, Kind, Value};
use std::hint::black_box;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Each time is the best of this many
    #[arg(short, long, default_value_t = 3)]
    rounds: u32,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let mut table = Table::new(format!(
        "Nanoseconds per instruction to allocate and verify, best of {}",
        options.rounds
    ));
    for module in options.selection.modules() {
        let module = module?;
        eprintln!("measuring {}", module.name);
        table.push(&module.name, measure(&module, options.rounds).context(module.name.clone())?);
    }
    crate::print(table)
}

fn measure(module: &Module, rounds: u32) -> Result<Row> {
    let (mut adapter, mut phinch) = (phinch_regalloc2::Ctx::default(), Phinch::default());
    let (mut pairs, mut census) = (Vec::new(), Census::default());
    for (number, recording) in &module.functions {
        let plain = adapter.convert(recording, &module.machine)?.clone();
        let collected = with_references(&plain)?;
        phinch.run(&collected, true).with_context(|| format!("function {number}"))?;
        census.add(&collected, phinch.allocator.allocation().map_entries.len());
        pairs.push([plain, collected]);
    }

    const SERIES: [(usize, bool); 4] = [(0, true), (1, true), (0, false), (1, false)];
    let batches = batches(&pairs, |[plain, _]| plain.instruction_count());
    let best = timing::best_of(rounds, batches.len(), SERIES.len(), |batch, series| {
        let (version, verify) = SERIES[series];
        let mut functions = batches[batch].iter().map(|pair| &pair[version]);
        // Bring them into the cache, as a function is that has just been built.
        black_box(
            functions.clone().flat_map(Function::all_operands).filter(|it| it.is_def()).count(),
        );
        timing::seconds(|| functions.try_for_each(|function| phinch.run(function, verify)))
    })?;
    let total = |series: usize| best.iter().map(|times| times[series]).sum::<f64>();
    let nanoseconds = |series| 1e9 * total(series) / module.instructions() as f64;
    Ok(vec![
        number("% references", 100.0 * census.references as f64 / census.integers as f64, 0),
        number("entries per map", census.entries as f64 / census.safepoints as f64, 1),
        number("plain", nanoseconds(0), 1),
        number("with references", nanoseconds(1), 1),
        ratio("ratio", total(1) / total(0)),
        ratio("unverified", total(3) / total(2)),
    ])
}

#[derive(Default)]
struct Census {
    integers: usize,
    references: usize,
    safepoints: usize,
    entries: usize,
}

impl Census {
    fn add(&mut self, function: &Function, entries: usize) {
        self.integers += integers(function).count();
        self.references += integers(function).filter(|&it| function.is_collected(it)).count();
        self.safepoints += instructions(function).filter(|&it| function.is_safepoint(it)).count();
        self.entries += entries;
    }
}

fn instructions(function: &Function) -> impl Iterator<Item = Instruction> {
    (0..function.instruction_count()).map(Instruction::new)
}

fn integers(function: &Function) -> impl Iterator<Item = Value> {
    (0..function.value_count()).map(Value::new).filter(|&value| {
        function.definition(value) != Definition::None && function.class(value) == Class::FIRST
    })
}

/// In Cranelift's code, it is calls that clobber.
fn is_call(function: &Function, instruction: Instruction) -> bool {
    !function.clobbers(instruction).is_empty()
}

fn with_references(plain: &Function) -> Result<Function> {
    let mut builder = Builder::new(plain.machine(), plain.name());
    for (index, is_reference) in choose_references(plain).into_iter().enumerate() {
        builder.value(if is_reference { Kind::Reference } else { plain.kind(Value::new(index)) });
    }
    builder.add_blocks(plain.block_count());
    for &block in plain.blocks() {
        builder.start(block);
        plain.parameters(block).iter().for_each(|&value| builder.parameter(value));
        for original in plain.instructions(block) {
            let mut copy = builder.instruction();
            copy.operands(plain.operands(original).iter().copied());
            if is_call(plain, original) {
                copy.clobbers(*plain.clobbers(original)).safepoint();
            }
            if original == plain.terminator(block) {
                for edge in plain.edges(block) {
                    copy.target(plain.target(edge), plain.arguments(edge).iter().copied());
                }
            }
        }
    }
    builder.set_entry(plain.entry());
    Ok(builder.finish()?.clone())
}

/// By value. A phi and its inputs must agree, so whole webs are chosen, each with a chance of one in
/// three. A web with an early def at a call is not: that would be malformed.
fn choose_references(function: &Function) -> Vec<bool> {
    let mut webs = Webs((0..function.value_count()).collect());
    for edge in function.blocks().iter().flat_map(|&block| function.edges(block)) {
        let parameters = function.parameters(function.target(edge));
        for (&argument, &parameter) in function.arguments(edge).iter().zip(parameters) {
            let root = webs.root(argument);
            webs.0[root] = webs.root(parameter);
        }
    }
    let mut random = fastrand::Rng::with_seed(function.instruction_count() as u64);
    let mut chosen: Vec<bool> = webs.0.iter().map(|_| random.u8(..3) == 0).collect();
    for call in instructions(function).filter(|&it| is_call(function, it)) {
        let early_defs = function.operands(call).iter().filter(|it| it.is_def() && !it.is_late());
        early_defs.filter_map(|it| it.value()).for_each(|value| chosen[webs.root(value)] = false);
    }
    let mut references = vec![false; function.value_count()];
    integers(function).for_each(|value| references[value.index()] = chosen[webs.root(value)]);
    references
}

/// Union-find over values: each one's parent.
struct Webs(Vec<usize>);

impl Webs {
    fn root(&mut self, value: Value) -> usize {
        let mut at = value.index();
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }
}
