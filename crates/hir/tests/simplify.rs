//! What types remove, and what they leave.

mod common;

use common::{main, ssa};
use phinch_hir::Context;

/// The simplified instructions, without their results, with ` / ` between.
fn simplified(body: &str) -> String {
    let module = ssa("(%c: bool, %any: object|null, %circle: Circle)", body);
    let (mut func, mut context) = (main(&module).clone(), Context::new());
    context.simplify(&module, &mut func);
    context.check(&module, &func).unwrap();
    let printer = func.display(&module);
    let lines =
        func.blocks().iter().flat_map(|&block| func.insts(block)).map(|inst| printer.inst(inst));
    lines.map(|line| line.rsplit(" = ").next().unwrap().to_string()).collect::<Vec<_>>().join(" / ")
}

#[test]
fn proven_guards_go() {
    let twice =
        "%a = guard_not_null %any else trap 1 / %b = guard_not_null %a else trap 2 / return";
    assert_eq!(simplified(twice), "guard_not_null %any else trap 1 / return");
    assert_eq!(simplified("%s = cast %circle, Shape / %p = refine %s, Pair / return"), "return");
    let known =
        "%k = object origin / guard_is %k, origin else trap 1 / guard true else trap 2 / return";
    assert_eq!(simplified(known), "object origin / return");
}

#[test]
fn unproven_guards_stay() {
    let guard = "guard_type %circle, Pair<exact Circle> else deoptimize 3(%c) / return";
    assert_eq!(simplified(guard), guard);
}

#[test]
fn a_guard_that_must_fail_is_an_exit() {
    let body = "%s = guard_type %circle, Small else deoptimize 3(%c) / %n = unbox i32 %s / return";
    assert_eq!(simplified(body), "deoptimize 3(%c)");
}

#[test]
fn code_after_a_call_that_never_returns_goes() {
    assert_eq!(
        simplified("call @fail() / poll / jump a / a: / return"),
        "call @fail() / trap unreachable"
    );
}

#[test]
fn a_cut_edge_narrows_a_phi_and_so_proves_a_guard() {
    let body = "%x = copy %circle / %small = is %x, Small / branch %small, odd, join / \
                odd: / %x = copy %any / jump join / join: / cast %x, Shape / return";
    assert_eq!(simplified(body), "is %circle, Small / jump join / return");
}
