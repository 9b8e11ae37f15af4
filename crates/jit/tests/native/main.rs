//! Compiled code at work. The interpreter says what it should do.

mod atomics;
mod barriers;
mod c;
mod collector;
mod distances;
mod exceptions;
mod heap;
mod invalidation;
mod listing;
mod models;
mod operators;
mod program;
mod random;
mod remembered;
mod selection;
mod states;
mod tail_calls;
mod traps;

use heap::Setting;
use phinch_hir::{Datum, FuncId, Interpreter, Module, Sandbox};

fn seeds(default: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().expect("a number"));
    let first = number("PHINCH_FIRST_SEED").unwrap_or(0);
    first..first + number("PHINCH_SEEDS").unwrap_or(default)
}

fn parse(source: &str) -> Module {
    Module::parse(source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn id(module: &Module, name: &str) -> FuncId {
    module.function_named(name).unwrap()
}

/// Requires `@main` to do what the interpreter does on each list of arguments, in each setting.
fn agree(source: &str, settings: impl IntoIterator<Item = Setting>, inputs: &[Vec<Datum>]) {
    // The bits of a computed NaN are not defined.
    let plain =
        |results: Vec<Datum>| results.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>();
    let module = parse(source);
    let main = id(&module, "main");
    let interpret = |arguments: &Vec<Datum>| {
        let results = Interpreter::new(&module).run(&mut Sandbox::new(&module), main, arguments);
        results.map(plain).map_err(|error| error.stop)
    };
    let expected: Vec<_> = inputs.iter().map(interpret).collect();
    for setting in settings {
        let mut heap = heap::Heap::new(setting.stress);
        let program = heap.compile(&mut module.clone(), setting);
        for (arguments, expected) in inputs.iter().zip(&expected) {
            let actual = program.call(&mut heap, main, arguments).map(plain).map_err(|it| it.stop);
            assert_eq!(&actual, expected, "{arguments:?}, {setting:?}\n{source}");
        }
    }
}
