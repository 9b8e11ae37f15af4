//! Whole random programs.

use fastrand::Rng;
use phinch_hir::{Context, Datum, Module, Repr};

use super::RandomHost;
use super::control::{EXTERNS, write_main};
use super::generate::{Callee, PASSED, Writer};

/// A program that always ends, and whose outcome is defined: its result, or its trap, is the same
/// wherever it runs. It keeps all of its promises, and is not in SSA form.
///
/// Its entry is `@main(i64, i64) -> i64`, and a [`World`](super::World) supplies what it needs from
/// outside. It has every operator, objects and boxes, field addresses that cross safepoints and
/// phis, guards that resume or deoptimise, calls with many mixed arguments, switches, irreducible
/// loops, atomics, and accesses that fault. For an optimiser it has regions, pure calls, repeated tests and
/// loads, counted loops, objects that do not escape, virtual objects, small
/// callees, and marked calls with and without frames. Half of all programs also throw and catch,
/// make tail calls, and are invalidated. No exception leaves `@main`.
#[derive(Clone, Debug)]
pub struct RandomProgram {
    /// The text form.
    pub source: String,
    /// The arguments of `@main`.
    pub arguments: [Datum; 2],
}

impl RandomProgram {
    /// The program for `seed`.
    pub fn new(seed: u64) -> Self {
        Self::within(seed, 4, 11, false)
    }

    /// One that also has `fma`, and so cannot be compiled for the oldest x86-64.
    pub fn with_fma(seed: u64) -> Self {
        Self::within(seed, 4, 11, true)
    }

    /// One that is quicker to compile: it has at most one callee, and four random blocks in a function.
    pub fn small(seed: u64) -> Self {
        Self::within(seed, 1, 4, false)
    }

    fn within(seed: u64, most_callees: usize, most_blocks: usize, has_fma: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut source = include_str!("prelude.hir").to_string();
        let mut choices = Rng::with_seed(!seed);
        let has_control = choices.bool();
        let count = [1, 1, 0, 2, 3, 5][choices.usize(..6)];
        let tail_results: Vec<_> =
            (0..count).map(|_| PASSED[choices.usize(..PASSED.len())]).collect();
        let has_tail_calls = has_control && choices.bool();
        if has_control {
            source += EXTERNS;
        }
        let mut callees = Vec::new();
        for index in 0..rng.usize(0..most_callees + 1).max(has_control.into()) {
            let is_small = rng.bool();
            let mut callee = Callee::random(&mut rng, format!("f{index}"), is_small);
            if has_tail_calls && rng.u8(..4) > 0 {
                callee = callee.tail(&mut rng, &tail_results);
            }
            let mut writer = Writer::new(&mut rng, &mut source, &callees, &callee, has_control);
            writer.has_fma = has_fma;
            if is_small {
                writer.small_function()
            } else {
                writer.function(most_blocks)
            }
            callees.push(callee);
        }
        let (params, results) = (vec![Repr::I64; 2], vec![Repr::I64]);
        let main = Callee { name: "main".into(), params, results, is_tail: false };
        if has_control {
            let results = if has_tail_calls { tail_results } else { main.results.clone() };
            let body =
                Callee { name: "body".into(), results, is_tail: has_tail_calls, ..main.clone() };
            let mut writer = Writer::new(&mut rng, &mut source, &callees, &body, true);
            writer.has_fma = has_fma;
            writer.function(most_blocks);
            write_main(Writer::new(&mut rng, &mut source, &[], &main, true), &body);
        } else {
            let mut writer = Writer::new(&mut rng, &mut source, &callees, &main, false);
            writer.has_fma = has_fma;
            writer.function(most_blocks);
        }
        Self { source, arguments: [Datum::I64(rng.i64(-9..10)), Datum::I64(rng.i64(..))] }
    }

    /// The program as it is written.
    pub fn module(&self) -> Module {
        Module::parse(&self.source).unwrap_or_else(|error| panic!("{error}\n{}", self.source))
    }

    /// The program in SSA form.
    pub fn ssa_module(&self, context: &mut Context) -> Module {
        let mut module = self.module();
        let (env, functions) = module.functions_mut();
        for func in functions {
            context
                .construct_ssa(env, func)
                .unwrap_or_else(|faults| panic!("{faults}\n{}", self.source));
        }
        module
    }

    /// A host in which the interpreter can run `module`.
    pub fn sandbox(module: &Module) -> RandomHost<'_> {
        RandomHost::new(module)
    }
}
