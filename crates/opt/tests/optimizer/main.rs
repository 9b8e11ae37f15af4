//! The optimiser keeps the meaning of a program, and removes what it says that it does.
//! In these tests it also checks the function after each pass.

mod generate;
mod passes;
mod random;
mod rules;
mod speculation;
mod triage;

use phinch_hir::{Context, Datum, Host, Interpreter, Module, Sandbox, Stop};
use phinch_opt::{Optimizer, Pass};

fn parse(text: &str) -> Module {
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A copy with every function optimised. `seen` is told of each pass that did something.
fn optimized_by(optimizer: &mut Optimizer, module: &Module, mut seen: impl FnMut(Pass)) -> Module {
    let (mut copy, mut context) = (module.clone(), Context::new());
    let (env, functions) = copy.functions_mut();
    for func in functions {
        let outcome = optimizer.run_observed(&mut context, env, func, &mut |pass, _| seen(pass));
        outcome
            .and_then(|()| context.check(env, func))
            .unwrap_or_else(|it| panic!("{it}\n{module}"));
    }
    copy
}

fn optimized(module: &Module) -> Module {
    optimized_by(&mut Optimizer::new(), module, |_| {})
}

/// Runs `@main`, with every object moving at every safepoint.
fn run(module: &Module, fuel: u64, arguments: &[Datum]) -> Result<Vec<Datum>, Stop> {
    let mut host = Sandbox::new(module);
    host.set_gc_stress(true);
    run_in(host, module, fuel, arguments)
}

fn run_in(
    mut host: impl Host,
    module: &Module,
    fuel: u64,
    arguments: &[Datum],
) -> Result<Vec<Datum>, Stop> {
    let mut interpreter = Interpreter::new(module);
    interpreter.set_fuel(fuel);
    let main = module.function_named("main").unwrap();
    interpreter.run(&mut host, main, arguments).map_err(|error| error.stop)
}
