//! Whatever parses is checked and put into SSA form, or has faults. What passes the checker still
//! does when printed or simplified, compiles to bytes that pass their check on both processors,
//! and computes what the interpreter does.

#![no_main]

use phinch::hir::{Context, Datum, FuncId, Interpreter, Module, Sandbox};
use phinch::jit::{self, Error, Options, Program, Target};

fn passes(module: &Module) -> bool {
    module.functions().all(|func| Context::new().check(module, func).is_ok())
}

fn check(source: &str) {
    let Ok(mut module) = Module::parse(source) else { return };
    let (was_strict, mut context) = (passes(&module), Context::new());
    let (env, functions) = module.functions_mut();
    let faulty = functions.filter_map(|func| context.construct_ssa(env, func).err()).count();
    if faulty > 0 || !passes(&module) {
        assert!(!was_strict, "SSA construction spoiled a function");
        return;
    }
    let printed = module.to_string();
    assert!(Module::parse(&printed).is_ok_and(|again| passes(&again)), "{printed}");
    let mut simplified = module.clone();
    let (env, functions) = simplified.functions_mut();
    functions.for_each(|func| context.simplify(env, func));
    assert!(passes(&simplified), "{simplified}");

    let options = Options::new().register_limit(3 + source.len() % 16).check_code(true);
    let others = Target::ALL.iter().filter(|&&it| Some(it) != Target::HOST);
    for &target in others {
        match jit::compile_module(&mut module.clone(), &options.clone().target(target)) {
            Ok(_) | Err(Error::Refused { .. }) => {}
            Err(error) => panic!("{target}: {error}"),
        }
    }
    let (mut compiled, program) = (module.clone(), Program::new().unwrap());
    match jit::compile_module(&mut compiled, &options) {
        // Code that reaches memory is not installed, and so never runs.
        Ok(code) if program.install(&compiled, code.iter().cloned()).is_ok() => {
            module.functions().for_each(|func| compare(&module, &program, func.id()));
        }
        Ok(_) | Err(Error::Refused { .. }) => {}
        Err(error) => panic!("{error}"),
    }
}

/// Runs a function of integers that the interpreter shows to end.
fn compare(module: &Module, program: &Program, function: FuncId) {
    let printed = module.to_string();
    // Addresses and the bits of a computed NaN may differ.
    if ["kind", "extern", "address", "stack_slot", "bitcast", "copysign"]
        .iter()
        .any(|it| printed.contains(it))
    {
        return;
    }
    let parameters = module.signature_of(function).params().iter();
    let arguments: Option<Vec<_>> = parameters.map(|ty| Datum::parse(ty.repr()?, "1")).collect();
    let Some(arguments) = arguments else { return };
    let mut interpreter = Interpreter::new(module);
    interpreter.set_fuel(2000);
    let show = |results: Vec<Datum>| format!("{results:?}");
    let expected = match interpreter.run(&mut Sandbox::new(module), function, &arguments) {
        Err(error) if error.trap().is_none() => return,
        outcome => outcome.map(show).map_err(|error| error.trap()),
    };
    let found = program.call(&mut (), function, &arguments);
    assert_eq!(found.map(show).map_err(|error| error.trap()), expected);
}

phinch_fuzz::fuzz_text!(check);
