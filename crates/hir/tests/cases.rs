//! The programs under `tests/cases`: a name gives the checker's verdict, and each
//! `; run: ARGS -> RESULT` line gives a result.

use std::fs;
use std::path::Path;

use phinch_hir::{Context, Datum, Interpreter, Module, Sandbox};

fn cases(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| {
        (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    };
    let cases: Vec<_> = paths.map(|path| read(&path)).collect();
    assert!(!cases.is_empty());
    cases
}

fn run(module: &Module, arguments: &str) -> String {
    let main = module.function_named("main").unwrap();
    let params = module.signature_of(main).params().iter().zip(arguments.split_whitespace());
    let arguments: Vec<_> =
        params.map(|(ty, text)| Datum::parse(ty.repr().unwrap(), text).unwrap()).collect();
    let mut host = Sandbox::new(module);
    host.set_gc_stress(true);
    match Interpreter::new(module).run(&mut host, main, &arguments) {
        Ok(results) => results.iter().map(Datum::to_string).collect::<Vec<_>>().join(" "),
        Err(error) => error.stop.to_string(),
    }
}

#[test]
fn names_give_the_verdict() {
    for (name, source) in cases("check") {
        let module = Module::parse(&source).unwrap();
        let accepted = module.functions().all(|func| Context::new().check(&module, func).is_ok());
        assert_eq!(accepted, name.starts_with("accept"), "{name}");
    }
}

#[test]
fn every_stage_gives_the_stated_results() {
    for (name, source) in cases("run") {
        let written = Module::parse(&source).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (mut context, mut ssa) = (Context::new(), written.clone());
        let (env, functions) = ssa.functions_mut();
        functions.for_each(|func| context.construct_ssa(env, func).unwrap());
        let mut simplified = ssa.clone();
        let (env, functions) = simplified.functions_mut();
        functions.for_each(|func| context.simplify(env, func));
        let reparsed = Module::parse(&ssa.to_string()).unwrap();
        assert_eq!(reparsed.to_string(), ssa.to_string());
        for module in [&ssa, &simplified, &reparsed] {
            module.functions().for_each(|func| context.check(module, func).unwrap());
        }

        let runs: Vec<_> = source
            .lines()
            .filter_map(|line| line.strip_prefix("; run:")?.split_once("->"))
            .collect();
        assert!(!runs.is_empty(), "{name}");
        for (arguments, expected) in runs {
            for module in [&written, &ssa, &simplified, &reparsed] {
                assert_eq!(run(module, arguments), expected.trim(), "{name} on {arguments}");
            }
        }
    }
}

#[test]
fn atomics_and_fma_are_held_to_their_rules() {
    for (line, complaint) in [
        ("%r = atomic_load f64 [%p]", "moves `i32` or `i64`"),
        ("atomic_store [%p], %p", "moves `i32` or `i64`"),
        ("%r = atomic_add [%n], %n", "needs `ptr`"),
        ("%r = atomic_add.i8 [%p], %n", "is `u8`, `u16` or `u32`"),
        ("%r = atomic_or.u32 [%p], i32 1", "wider than this narrow access"),
        ("%r = atomic_load i64 [%p] immutable", "is not `immutable`"),
        ("%r = compare_exchange [%p], %n, i32 1", "needs `i64`"),
        ("%r = fma %n, %n, %n", "needs `f32` or `f64`"),
        ("%r = fma %x, %x, f32 1.0", "needs `f64`"),
        ("%r = byte_swap %x", "needs `i32` or `i64`"),
        ("%r = inspect landing 0", "count from 1"),
        ("set_pinned_register %n", "needs `ptr`"),
    ] {
        let source = format!("func @f(%p: ptr, %n: i64, %x: f64) {{\nentry:\n{line}\nreturn\n}}");
        let module = Module::parse(&source).unwrap();
        let faults = Context::new().check(&module, module.functions().next().unwrap()).unwrap_err();
        assert!(faults.to_string().contains(complaint), "{line}: {faults}");
    }
    let source = "func @main() {\nentry:\n%p = stack_slot 16\natomic_store [%p + 4], 1\nreturn\n}";
    assert!(run(&Module::parse(source).unwrap(), "").contains("not aligned"));
}
