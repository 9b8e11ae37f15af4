//! The adapter, as a user of regalloc2 sees it.

mod code;
mod errors;
mod foreign;
mod interface;
mod random;

use code::Code;
use phinch_regalloc2::Ctx;
use regalloc2::checker::Checker;
use regalloc2::{Function, MachineEnv, Output, RegallocOptions};

fn checker_accepts(func: &impl Function, env: &MachineEnv, output: &Output) -> bool {
    let mut checker = Checker::new(func, env);
    checker.prepare(output);
    checker.run().is_ok()
}

/// Phinch's answer, which regalloc2's checker accepts, and so does the verifier once it is an
/// `Output`.
#[track_caller]
fn allocate(code: &Code, env: &MachineEnv) -> Output {
    let mut ctx = Ctx::default();
    if phinch_regalloc2::run_with_ctx(code, env, &RegallocOptions::default(), &mut ctx).is_err() {
        panic!("{}", ctx.last_error().unwrap());
    }
    let output = std::mem::take(&mut ctx.output);
    assert!(checker_accepts(code, env, &output), "{output:?}");
    ctx.verify(code, env, &output).unwrap();
    output
}
