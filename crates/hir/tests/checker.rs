//! Each rule of the checker fires, alone, and nothing fires on its legal neighbours.

mod common;

use common::{main, parse};
use phinch_hir::FaultKind::{self, *};
use phinch_hir::{Context, Function, Module, Op, Repr};

fn kinds(module: &Module, func: &Function) -> Vec<FaultKind> {
    let faults = Context::new().check(module, func).err().into_iter().flatten();
    faults.map(|fault| fault.kind).collect()
}

#[track_caller]
fn expect_with(signature: &str, body: &str, expected: &[FaultKind]) {
    let module = parse(signature, body);
    assert_eq!(
        kinds(&module, main(&module)),
        expected,
        "{:?}",
        Context::new().check(&module, main(&module))
    );
}

#[track_caller]
fn expect(body: &str, expected: &[FaultKind]) {
    expect_with("(%c: bool, %n: i64, %o: Pair, %any: object|null)", body, expected);
}

const DIAMOND: &str = "branch %c, a, b / a: / %t = add %n, 1 / jump j / b: / jump j / j:";

#[test]
fn edges() {
    expect("jump nowhere", &[ForeignBlock]);
    expect("return / lost: / return", &[UnreachableBlock]);
    expect("jump j / lost: / jump j / j: / return", &[UnreachableBlock, UnreachablePredecessor]);
    expect("branch %c, j, j / j: / return", &[DoubledEdge]);
    expect("switch %n, [j, j], j / j: / %p = phi entry: %n / return", &[]);
    expect("jump entry", &[EntryHasPredecessor]);
}

#[test]
fn a_context_notices_that_one_edge_has_changed() {
    let mut context = Context::new();
    for (target, is_right) in [("b", true), ("j", false), ("b", true)] {
        let body = format!(
            "jump a / a: / branch %c, b, k / b: / %t = not %c / branch %c, j, k / \
             k: / jump {target} / j: / %u = not %t / return"
        );
        let module = parse("(%c: bool)", &body);
        assert_eq!(context.check(&module, main(&module)).is_ok(), is_right, "{body}");
    }
}

#[test]
fn the_shape_of_a_block() {
    expect("jump j / j:", &[EmptyBlock]);
    expect("poll", &[MissingTerminator]);
    expect("return / return", &[EarlyTerminator]);
    expect("jump j / j: / poll / %p = phi entry: %n / return", &[MisplacedPhi]);
    expect("%p = phi entry: %n / return", &[MisplacedPhi]);
}

#[test]
fn the_labels_of_a_phi() {
    let with = |phi: &str| format!("{DIAMOND} / %p = phi {phi} / return");
    expect(&with("b: %n, a: %t"), &[]);
    expect(&with("a: %n"), &[PhiOmitsPredecessor]);
    expect(&with("a: %n, entry: %n"), &[PhiLabel, PhiOmitsPredecessor]);
    expect(&with("a: %n, b: %n, a: %t"), &[PhiLabel]);
    expect(&with("a: %t, b: %t"), &[PhiInputNotDominated]);
}

#[test]
fn definitions_dominate_uses() {
    expect(&format!("{DIAMOND} / %u = add %t, %t / return"), &[UseNotDominated]);
    expect(
        &format!("{DIAMOND} / guard %c else deoptimize 1(%t) / return"),
        &[FrameStateNotDominated],
    );
    expect("%u = add %n, %u / return", &[UseNotDominated]);
    expect("%u = add %n, %z / return", &[Undefined]);
    expect("%u = copy %n / %u = copy %n / return", &[Redefined]);
    expect("%n = add %n, 1 / return", &[Redefined]);
}

#[test]
fn a_result_links_back_to_its_instruction() {
    let module = parse("(%n: i64)", "%u = copy %n / return");
    let mut func = main(&module).clone();
    let (entry, n) = (func.entry(), func.params()[0]);
    let u = func.results(func.body(entry)[0])[0];
    let second = func.append(entry, Op::Copy, &[n], &[u]);
    func.retain_insts(entry, |_, inst| inst != second);
    assert_eq!(kinds(&module, &func), [BrokenDefinitionLink]);
}

#[test]
fn handles_from_another_function_are_faults() {
    let module = parse("()", "");
    let mut other = main(&module).clone();
    let (value, block) = (other.add_literal(Repr::Bool, 1), other.add_block());
    let mut func = main(&module).clone();
    func.append(func.entry(), Op::Switch(Default::default()), &[value], &[]);
    assert_eq!(kinds(&module, &func), [Undefined, Arity]);
    func.replace(func.body(func.entry())[0], Op::Jump(block), &[]);
    assert_eq!(kinds(&module, &func), [ForeignBlock]);
}

#[test]
fn operand_types() {
    for instruction in [
        "%u = add %n, %c",
        "%u = add %o, 1",
        "%u = sqrt %n",
        "%u = lt %o, %o",
        "%u = sext i64 %n",
        "%u = select %n, %n, %n",
        "%u = load i64 [%n]",
        "%u = load i64 [%any]",
        "%u = load.u32 i32 [%o]",
        "%u = load i64|f64 [%o]",
        "%u = field %o, 8 / store [%o], %u",
        "%u = field %any, 8",
        "%u = box %c",
        "%u = unbox i64 %any",
        "%u = is %n, Pair",
        "%u = refine %n, Pair",
        "%u: Pair = refine %n, Pair",
        "%u: i64 = refine %o, i64",
        "%u = refine %n, i32",
        "%u = checked_add %c, %c else trap overflow",
        "%u = guard_not_null %n else trap 0",
        "guard %n else trap 0",
        "call @take(%n)",
        "call_indirect %n(): ()",
    ] {
        expect(&format!("{instruction} / return"), &[OperandType]);
    }
    expect("branch %n, a, b / a: / return / b: / return", &[OperandType]);
    expect("call @take() / return", &[Arity]);
    expect("%u, %v = add %n, 1 / return", &[Arity]);
}

#[test]
fn result_types() {
    expect("%u: i32 = add %n, 1 / return", &[ResultType]);
    expect(
        "%u = add %n, %c / %v: i64|f64 = copy %n / %w = copy %v / return",
        &[OperandType, ResultType],
    );
    expect("%u = copy %n / %u = copy %c / return", &[Redefined]);
    expect("%u: Pair = copy %any / return", &[ResultType]);
    expect("%u: f64 = guard_type %o, Long else trap 0 / return", &[ResultType]);
    expect("%u: Pair = refine %n, never / return", &[ResultType]);
    expect("%u: f64 = call @fail() / return", &[ResultType]);
    expect("%u: Long = refine %o, Long / return", &[]);
    expect("%u = new Small, 0, 0 / return", &[ResultType]);
    expect(&format!("{DIAMOND} / %p = phi a: %n, b: %o / %q = add %p, 1 / return"), &[ResultType]);
}

#[test]
fn signatures() {
    expect_with("(%o: Pair|null) -> Pair", "return %o", &[ReturnType]);
    expect_with("() -> i64", "return", &[ReturnType]);
    expect_with("() -> i64", "resume @collect()", &[ReturnType]);
    expect_with("(%f: field)", "return", &[Signature]);
    expect_with("() nocollect", "call @collect() / return", &[UndeclaredSafepoint]);
    expect_with("() nocollect", "%b = box 1 / return", &[UndeclaredSafepoint]);
    expect_with("() nocollect", "%b = box i32 1 / return", &[]);
}

#[test]
fn a_reference_cannot_cross_a_safepoint_in_disguise() {
    let raw = |rest: &str| format!("%p = address ptr %o / {rest} / return");
    for crossing in [
        "%i = bitcast i64 %p / %j = xor %i, 1 / call @collect() / %q = bitcast ptr %j",
        "call @take(%p)",
        "%i = bitcast i64 %p / %b = box %i / poll / %j = unbox i64 %b",
        "guard %c else deoptimize 0(%p)",
        "branch %c, a, j / a: / poll / jump j / j: / call @leaf(%p)",
        "jump h / h: / call @leaf(%p) / %x = box %n / branch %c, h, j / j:",
        "jump h / h: / %q = phi entry: %p, h: %r / %r = add %q, 8 / poll / branch %c, h, j / j:",
    ] {
        expect(&raw(crossing), &[RawPointerAcrossSafepoint]);
    }
    for safe in [
        "call @leaf(%p) / call @leaf(%p) / poll",
        "%x = load i64 [%p] / %e = eq %p, 0 / poll / guard %e else deoptimize 0(%x)",
        "branch %c, a, j / a: / poll / return / j: / call @leaf(%p)",
    ] {
        expect(&raw(safe), &[]);
    }
    expect("jump h / h: / %p = address ptr %o / jump u / u: / call @leaf(%p) / poll / jump h", &[]);
    expect("%k = object origin / %p = address ptr %k / poll / call @leaf(%p) / return", &[]);
    expect("%f = field %o, 8 / poll / %x = load i64 [%f] / return", &[]);
}

#[test]
fn one_run_reports_every_fault_with_its_span() {
    let source = include_str!("cases/check/reject-three-faults.hir");
    let module = Module::parse(source).unwrap();
    let faults = Context::new().check(&module, main(&module)).unwrap_err();
    let found: Vec<_> =
        faults.iter().map(|it| (it.kind.clone(), &source[it.span.clone().unwrap()])).collect();
    let expected = [
        (PhiOmitsPredecessor, "%p = phi left: %t"),
        (UseNotDominated, "%s = add %p, %t"),
        (Redefined, "%s = add %p, 1"),
    ];
    assert_eq!(found, expected);
    assert_eq!(faults[2].to_string(), "in @main, block `join`: `%s` is defined twice");
}
