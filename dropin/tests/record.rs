//! The drop-in as Cranelift calls it. `bench/` tests it under Wasmtime.

#[allow(dead_code, reason = "the adapter's tests use the rest")]
#[path = "../../crates/regalloc2/tests/adapter/code.rs"]
mod code;

use code::{Code, machine, r, v};
use regalloc2::checker::Checker;
use regalloc2::{Algorithm, Ctx, InstOrEdit, Operand, RegAllocError, RegallocOptions};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

/// Allocates one function on four threads, then fails on another.
#[test]
fn phinch_allocates_whichever_algorithm_is_asked_for() {
    let env = machine(2);
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]).op(&[]).clobbering([r(0), r(1)]);
    code.ret(&[Operand::reg_fixed_use(v(0), r(1))]);
    let allocate = |algorithm| {
        let mut ctx = Ctx::default();
        let options = RegallocOptions { algorithm, ..RegallocOptions::default() };
        regalloc2::run_with_ctx(&code, &env, &options, &mut ctx).unwrap();
        let mut checker = Checker::new(&code, &env);
        checker.prepare(&ctx.output);
        checker.run().unwrap();
        let steps = ctx.output.block_insts_and_edits(&code, regalloc2::Block::new(0));
        let letter = |step| if let InstOrEdit::Inst(_) = step { 'i' } else { 'm' };
        assert_eq!(steps.map(letter).collect::<String>(), "imimi");
    };
    thread::scope(|scope| {
        for algorithm in [Algorithm::Ion, Algorithm::Fastalloc].repeat(2) {
            scope.spawn(move || allocate(algorithm));
        }
    });
    let mut unsolvable = Code::new();
    unsolvable.ret(&[0, 1, 2].map(|it| Operand::reg_def(v(it))));
    let error = regalloc2::run(&unsolvable, &env, &RegallocOptions::default()).unwrap_err();
    assert!(matches!(error, RegAllocError::TooManyLiveRegs));
    assert_eq!(regalloc2::phinch::functions_allocated(), 4);
}

/// Runs the test above in a process that records, and returns its standard error.
fn record_into(directory: &Path) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", "phinch_allocates_whichever_algorithm_is_asked_for"]);
    let output = child.env("PHINCH_RECORD", directory).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_function_is_recorded_once_even_if_it_fails() {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recorded");
    _ = fs::remove_dir_all(&root);
    let directory = root.join("new");
    let complaint = record_into(&directory);
    assert_eq!(record_into(&directory), complaint);
    assert!(complaint.contains("instruction 0") && complaint.contains("conflict"), "{complaint}");

    let paths: Vec<_> = fs::read_dir(&directory).unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(paths.len(), 2);
    for path in &paths {
        let parsed = phinch_lir::text::parse(&fs::read_to_string(path).unwrap()).unwrap();
        let function = parsed[0].function();
        assert_eq!(function.name(), path.file_stem().unwrap());
        let is_solvable = phinch_alloc::Allocator::new().allocate(function).is_ok();
        assert_eq!(is_solvable, !complaint.contains(path.to_str().unwrap()));
    }
    assert_eq!(record_into(&paths[0]).matches("cannot record").count(), 1);
}

#[test]
fn a_cold_block_reaches_the_allocator() {
    let (mut code, env) = (Code::new(), machine(2));
    code.ret(&[]).cold_blocks.push(regalloc2::Block::new(0));
    let mut ctx = Ctx::default();
    assert!(ctx.convert(&code, &env).unwrap().is_cold(phinch_lir::Block::new(0)));
    #[cfg(feature = "enable-serde")]
    {
        code.slot_sizes = [Some(1); 3];
        let copy = regalloc2::serialize::SerializableFunction::new(&code, env.clone());
        assert!(ctx.convert(&copy, &env).unwrap().is_cold(phinch_lir::Block::new(0)));
    }
}
