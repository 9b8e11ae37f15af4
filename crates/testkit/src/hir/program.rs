//! Whole random programs.

use fastrand::Rng;
use phinch_hir::{Context, Datum, Module, Repr};

use super::RandomHost;
use super::generate::{Callee, Writer};

/// A program that always ends, and whose outcome is defined: its result, or its trap, is the same
/// wherever it runs. It keeps all of its promises, and is not in SSA form.
///
/// Its entry is `@main(i64, i64) -> i64`, and a [`World`](super::World) supplies what it needs from
/// outside. It has every operator, objects and boxes, field addresses that cross safepoints and
/// phis, guards that resume or deoptimise, calls with many mixed arguments, switches, irreducible
/// loops, and accesses that fault. For an optimiser it has regions, pure calls, repeated tests and
/// loads, counted loops, objects that do not escape, virtual objects, small
/// callees, and marked calls with and without frames.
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
        let mut rng = Rng::with_seed(seed);
        let mut source = include_str!("prelude.hir").to_string();
        let mut callees = Vec::new();
        for index in 0..rng.usize(0..5) {
            let is_small = rng.bool();
            let callee = Callee::random(&mut rng, format!("f{index}"), is_small);
            let writer = Writer::new(&mut rng, &mut source, &callees, &callee);
            if is_small {
                writer.small_function()
            } else {
                writer.function()
            }
            callees.push(callee);
        }
        let main =
            Callee { name: "main".into(), params: vec![Repr::I64; 2], results: vec![Repr::I64] };
        Writer::new(&mut rng, &mut source, &callees, &main).function();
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
