//! Regions, immutable loads and pure functions: their text, and how the interpreter holds to them.

mod common;

use common::{main, parse, run, ssa};
use phinch_hir::{Access, Context, Environment, FaultKind, Module, Op, Region, Stop, Width};

/// Ends `@main`, and declares what it may use.
const OTHERS: &str = "} / region left / region \"the right\" / \
    func @peek(%p: ptr) -> i64 readonly nocollect { / entry: / %s = stack_slot 8 / \
      %x = load i64 [%p] / store [%s], %x / return %x / } / \
    func @fresh() -> i64 pure { / entry: / %o = new Pair, 0, 8 / store [%o], 1 / \
      %x = load i64 [%o] / return %x / } / \
    func @fixed(%p: ptr) -> i64 pure { / entry: / %x = load i64 [%p] immutable / return %x / } / \
    func @reads(%p: ptr) -> i64 pure { / entry: / %x = call @peek(%p) / return %x / } / \
    func @poke(%p: ptr) { / entry: / store [%p], 1 / return / } / \
    func @writes(%p: ptr) readonly { / entry: / call @poke(%p) / return / } / \
    func @traps() nocollect pure { / entry: / trap overflow";

fn module(lines: &str) -> Module {
    ssa("()", &format!("%p = stack_slot 16 / store [%p], 0 / {lines} / return / {OTHERS}"))
}

#[test]
fn a_broken_promise_stops_the_run_and_a_kept_one_does_not() {
    for (lines, complaint) in [
        ("store [%p], 1 in left / store [%p + 8], 1 in \"the right\" / load i64 [%p + 4]", None),
        ("store [%p], 1 in left / load i32 [%p + 7] in \"the right\"", Some("overlap")),
        ("load i64 [%p] immutable / store [%p + 8], 1", None),
        ("load i64 [%p] immutable / store.u8 [%p + 7], 1", Some("loaded as `immutable`")),
        ("call @peek(%p) / call @fresh() / store [%p], 1 / call @fixed(%p)", None),
        ("call @reads(%p)", Some("@reads is `pure`, but has a load")),
        ("call @writes(%p)", Some("@writes is `readonly`, but stores")),
        ("call @traps()", Some("@traps is `pure`, but traps with overflow")),
        ("%f = function_address @fresh / call_indirect %f(): () -> i64 readonly", None),
        ("%f = function_address @poke / call_indirect %f(%p): (ptr) pure", Some("bad call")),
    ] {
        let found = run(&module(lines), &[]).err().as_ref().map(Stop::to_string);
        let agrees = found.as_ref().zip(complaint).is_some_and(|(found, it)| found.contains(it));
        assert!(agrees || (found.is_none() && complaint.is_none()), "{lines}: {found:?}");
    }
}

#[test]
fn promises_are_read_in_any_order_and_printed() {
    let module = module("load.i16 i64 [%p - 2] faulting immutable in \"the right\"");
    let (func, text) = (main(&module), module.to_string());
    let Op::Load(access, _) = func.op(func.body(func.entry())[2]) else { panic!() };
    let region = module.region_named("the right").unwrap();
    assert_eq!(access, Access::at(-2).narrow(Width::I16).in_region(region).immutable().faulting());
    assert!(text.contains("[%p - 2] in \"the right\" immutable faulting"), "{text}");
    assert!(text.contains("func @traps() pure nocollect {"), "{text}");
    assert_eq!(Module::parse(&text).unwrap().to_string(), text);
}

#[test]
fn a_call_has_only_the_effects_that_its_callee_may() {
    let module = module("call @poke(%p) / call @peek(%p) / call @fixed(%p)");
    let func = main(&module);
    let effects = func.body(func.entry())[2..5].iter().map(|&inst| func.effects(&module, inst));
    let found: Vec<_> =
        effects.map(|it| [it.reads(), it.writes(), it.is_safepoint(), it.may_move()]).collect();
    assert_eq!(
        found,
        [[true, true, true, false], [true, false, false, false], [false, false, true, false]]
    );
}

#[test]
fn a_store_cannot_be_immutable() {
    let module = parse("(%p: ptr)", "store [%p], 1 immutable / return");
    assert_eq!(
        Context::new().check(&module, main(&module)).unwrap_err()[0].kind,
        FaultKind::OperandType
    );
}

#[test]
fn every_region_up_to_the_limit_is_its_own() {
    let mut env = Environment::default();
    for index in 0..Environment::MAX_REGIONS {
        let region = env.declare_region(&index.to_string()).unwrap();
        assert_eq!(Access::at(0).in_region(region).region(), Some(Region::new(index)));
    }
    assert!(env.declare_region("more").unwrap_err().to_string().contains("65,535"));
    assert!(env.declare_region("0").unwrap_err().to_string().contains("already"));
}
