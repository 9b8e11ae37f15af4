//! `crosscheck`: each side judges the other's answers for recorded functions.

use crate::allocation::adapter::Adapter;
use crate::allocation::modules::{Module, Selection};
use crate::table::{Row, Table, number};
use anyhow::{Result, anyhow, ensure};
use bench_corpus::data;
use bench_corpus::recording::{Recording, peers};
use regalloc2::{Algorithm, Function, Output};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How many failures of one check in one module are shown and saved. The smallest come first.
const SHOWN_FAILURES: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// What to check
    #[arg(short, long, value_delimiter = ',', default_value = "phinch,ion,fastalloc,checker")]
    checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Check {
    /// Phinch allocates, and its verifier accepts the answer
    Phinch,
    /// Phinch's verifier accepts Ion's answer
    Ion,
    /// Phinch's verifier accepts fastalloc's answer
    Fastalloc,
    /// regalloc2's checker accepts Phinch's answer
    Checker,
}

enum Verdict {
    Accepted,
    Skipped,
}

/// Whether regalloc2's checker is worth waiting for. It keeps, for every block, a set of values for
/// every location, and walks them all at each definition.
pub(crate) fn checker_finishes(function: &Recording, answer: &Output) -> bool {
    const MOST_WORK: usize = 20_000_000;
    function.num_insts() * (answer.num_spillslots + 32) <= MOST_WORK
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let mut table = Table::new("Answers accepted");
    let mut failures = 0;
    for module in options.selection.modules() {
        let mut module = module?;
        eprintln!("checking {}", module.name);
        module.functions.sort_by_key(|(_, function)| function.num_insts());
        let mut row: Row = vec![number("functions", module.functions.len() as f64, 0)];
        let (failures_before, mut skipped) = (failures, 0);
        for &check in &options.checks {
            let tally = check_module(check, &module)?;
            row.push(number(check.heading(), tally.accepted as f64, 0));
            skipped += tally.skipped;
            failures += tally.failed;
        }
        row.push(number("too large for the checker", skipped as f64, 0));
        row.push(number("failed", (failures - failures_before) as f64, 0));
        table.push(module.name, row);
    }
    crate::print(table)?;
    ensure!(failures == 0, "{failures} checks failed");
    Ok(())
}

#[derive(Default)]
struct Tally {
    accepted: usize,
    skipped: usize,
    failed: usize,
}

fn check_module(check: Check, module: &Module) -> Result<Tally> {
    let (mut phinch, mut peer) = (Adapter::default(), regalloc2::Ctx::default());
    let mut tally = Tally::default();
    for (number, function) in &module.functions {
        let run = AssertUnwindSafe(|| check.run(module, function, &mut phinch, &mut peer));
        match catch_unwind(run).unwrap_or_else(|_| Err(anyhow!("panicked"))) {
            Ok(Verdict::Accepted) => tally.accepted += 1,
            Ok(Verdict::Skipped) => tally.skipped += 1,
            Err(error) => {
                (phinch, peer) = (Adapter::default(), regalloc2::Ctx::default());
                tally.failed += 1;
                if tally.failed <= SHOWN_FAILURES {
                    let file =
                        data::folder("failures")?.join(format!("{}-{number}.lir", module.name));
                    eprintln!("{}: {}: {error:#}", file.display(), check.heading());
                    data::write(&file, Adapter::to_text(function, &module.machine)?)?;
                }
            }
        }
    }
    Ok(tally)
}

impl Check {
    fn heading(self) -> &'static str {
        match self {
            Self::Phinch => "Phinch, verified",
            Self::Ion => "Ion, verified",
            Self::Fastalloc => "fastalloc, verified",
            Self::Checker => "Phinch, checked",
        }
    }

    fn run(
        self,
        module: &Module,
        function: &Recording,
        phinch: &mut Adapter,
        peer: &mut regalloc2::Ctx,
    ) -> Result<Verdict> {
        let machine = &module.machine;
        let mut verify_peer = |algorithm| {
            let answer = peers::allocate(algorithm, function, machine, peer)?;
            phinch.verify(function, machine, answer)
        };
        match self {
            Self::Ion => verify_peer(Algorithm::Ion)?,
            Self::Fastalloc => verify_peer(Algorithm::Fastalloc)?,
            Self::Phinch => phinch.allocate(function, machine, true).map(drop)?,
            Self::Checker => {
                let answer = phinch.allocate(function, machine, false)?;
                if !checker_finishes(function, answer) {
                    return Ok(Verdict::Skipped);
                }
                peers::check(function, machine, answer)
                    .map_err(|errors| anyhow!("{:.400}", format!("{errors:?}")))?;
            }
        }
        Ok(Verdict::Accepted)
    }
}
