//! How the time of each pass grows on the hard shapes, on a small stack.

use crate::table::{Table, number, ratio};
use crate::timing::{best_of, seconds};
use anyhow::Result;
use phinch::hir::{Context, Environment, Function};
use phinch_testkit::hir::{Script, Shape};

const SIZES: [u32; 2] = [10_000, 100_000];
const PASSES: [&str; 3] = ["build", "check", "pass"];

pub(super) fn table(rounds: u32) -> Result<Table> {
    let mut table = Table::new("Milliseconds at 100,000 constructs, and the growth from 10,000");
    let env = Script::module();
    for shape in Shape::ALL {
        let mut subjects = SIZES.map(|size| Subject::new(&env, shape.script(size)));
        let best = best_of(rounds, PASSES.len(), SIZES.len(), |pass, size| {
            subjects[size].time(&env, PASSES[pass])
        })?;
        let cells = PASSES.iter().zip(best).flat_map(|(pass, times)| {
            [number(*pass, times[1] * 1e3, 1), ratio("growth", times[1] / times[0])]
        });
        table.push(format!("{shape:?}"), cells.collect());
    }
    Ok(table)
}

struct Subject {
    script: Script,
    /// The function before SSA construction.
    written: Function,
    context: Context,
}

impl Subject {
    fn new(env: &Environment, script: Script) -> Self {
        Self { written: script.transcribe(env), script, context: Context::new() }
    }

    fn time(&mut self, env: &Environment, pass: &str) -> Result<f64> {
        if pass != "pass" {
            return super::time_phinch(&mut self.context, env, &self.script, pass == "check");
        }
        let mut func = self.written.clone();
        seconds(|| Ok(self.context.construct_ssa(env, &mut func)?))
    }
}
