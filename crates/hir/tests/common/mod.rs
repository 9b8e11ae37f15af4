//! Shorthands that the tests share.

#![allow(dead_code, reason = "each test file uses some of them")]

use phinch_hir::{Context, Datum, Function, Interpreter, Module, Sandbox, Stop, Type};

const DECLARATIONS: &str = "
kind Small immortal boxes i32
kind Long boxes i64
kind Pair
class Shape: Pair
class Circle: Shape
object origin: Circle
extern @collect()
extern @leaf(ptr) nocollect
extern @take(ptr)
extern @fail() -> never
";

/// A module whose `@main` has `signature` and `body`, in which ` / ` separates lines.
pub(crate) fn parse(signature: &str, body: &str) -> Module {
    let body = body.replace(" / ", "\n");
    let text = format!("{DECLARATIONS}func @main{signature} {{\nentry:\n{body}\n}}");
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The same, in SSA form and checked.
pub(crate) fn ssa(signature: &str, body: &str) -> Module {
    let (mut module, mut context) = (parse(signature, body), Context::new());
    let (env, functions) = module.functions_mut();
    for func in functions {
        context.construct_ssa(env, func).unwrap();
        context.check(env, func).unwrap();
    }
    module
}

pub(crate) fn main(module: &Module) -> &Function {
    module.function(module.function_named("main").unwrap()).unwrap()
}

/// The types of the function's phis.
pub(crate) fn phis(func: &Function) -> Vec<Type> {
    let phis = func.blocks().iter().flat_map(|&block| func.phis(block));
    phis.map(|&phi| func.ty(func.results(phi)[0])).collect()
}

/// Runs `@main`, moving every object at every safepoint.
pub(crate) fn run(module: &Module, arguments: &[Datum]) -> Result<Vec<Datum>, Stop> {
    let mut host = Sandbox::new(module);
    host.set_gc_stress(true);
    if let Some(collect) = module.function_named("collect") {
        host.provide(collect, |_| Ok(Vec::new()));
    }
    Interpreter::new(module)
        .run(&mut host, main(module).id(), arguments)
        .map_err(|error| error.stop)
}
