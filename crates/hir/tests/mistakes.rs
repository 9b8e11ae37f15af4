//! A mistake is reported where its author can find it, and hides no other.

mod common;

use common::{main, parse, run};
use phinch_hir::FaultKind::{self, *};
use phinch_hir::{Builder, Context, Conversion, Datum, Exit, Faults, Module, Repr, Type};

const SIGNATURE: &str = "(%c: bool, %n: i64, %f: f64) -> i64";
const UNSET: FaultKind = Unassigned { path: Vec::new() };

fn kinds(faults: &Faults) -> Vec<FaultKind> {
    let plain = |kind: &FaultKind| if let Unassigned { .. } = kind { UNSET } else { kind.clone() };
    faults.iter().map(|fault| plain(&fault.kind)).collect()
}

/// The faults that SSA construction and then the checker find, and whether those may not be all.
#[track_caller]
fn expect(body: &str, expected: &[FaultKind], stops: bool) {
    let (module, mut context) = (parse(SIGNATURE, body), Context::new());
    let mut func = main(&module).clone();
    let outcome = context.construct_ssa(&module, &mut func);
    let faults = outcome.and_then(|()| context.check(&module, &func)).unwrap_err();
    assert_eq!(kinds(&faults), expected, "{faults}");
    assert_eq!(faults.to_string().contains("checking stopped"), stops, "{faults}");
}

const UNSET_AND_MISTYPED: &str =
    "branch %c, a, b / a: / %t = add %n, 1 / jump b / b: / %u = add %t, 1 / %w = add %u, %f";

#[test]
fn an_unset_variable_hides_nothing_and_has_no_consequences() {
    expect(&format!("{UNSET_AND_MISTYPED} / return %u"), &[UNSET, OperandType], false);
    expect("%x = add %f, %typo / call @take(%typo) / return %n", &[UNSET], false);
}

#[test]
fn a_broken_edge_hides_nothing_that_can_be_known() {
    let lost = "next: / %v = add %f, %n / return %n";
    for (ending, broken) in [("jump nxet", ForeignBlock), ("poll", MissingTerminator)] {
        let body = format!("{UNSET_AND_MISTYPED} / {ending} / {lost}");
        expect(&body, &[UNSET, OperandType, broken, OperandType], true);
    }
    expect(&format!("jump next / return %n / {lost}"), &[EarlyTerminator, OperandType], true);
    let phi = "branch %c, a, j / a: / jump j / j: / %p = phi a: %n / return %f";
    expect(phi, &[PhiOmitsPredecessor, ReturnType], true);
}

#[test]
fn a_variable_that_is_narrowed_is_not_blamed_for_a_broken_edge() {
    let body = "%o = const null / %o = box %n / jump nxet / \
                next: / %o = cast %o, Long / %r = unbox i64 %o / return %r";
    expect(body, &[ForeignBlock], true);
}

#[test]
fn a_conversion_says_what_it_gives() {
    let module = parse("(%o: Pair)", "%p = address i64 %o / return");
    let faults = Context::new().check(&module, main(&module)).unwrap_err();
    assert_eq!(faults[0].message, "`address` gives `ptr`, not `i64`");
}

fn build(write: impl FnOnce(&mut Builder<'_>)) -> Result<Module, Faults> {
    let (mut module, mut context) = (parse(SIGNATURE, ""), Context::new());
    let mut b = context.build(&module, main(&module).id());
    write(&mut b);
    let func = b.finish()?;
    context.check(&module, &func)?;
    module.define(func);
    Ok(module)
}

/// The faults that `finish` itself reports.
fn unfinished(write: impl FnOnce(&mut Builder<'_>)) -> Faults {
    let (module, mut context) = (parse(SIGNATURE, ""), Context::new());
    let mut b = context.build(&module, main(&module).id());
    write(&mut b);
    b.finish().unwrap_err()
}

#[test]
fn a_built_fault_names_its_instruction_its_position_and_its_values() {
    let faults = build(|b| {
        b.set_position(7);
        let root = b.sqrt(b.param(2));
        b.set_position(12);
        let sum = b.add(b.param(1), root);
        b.convert(Conversion::Wrap, Repr::I32, b.param(0));
        b.ret([sum]);
    });
    let faults = faults.unwrap_err();
    let expected = "in @main, block `b0`, `%v4 = add %v1, %v3`, position 12: \
                    `add` needs `i64`, but `%v3` (from the `sqrt` at position 7) is `f64`";
    assert_eq!((faults[0].to_string().as_str(), faults[0].position), (expected, Some(12)));
    assert!(faults[1].message.contains("`%v0` (parameter 0)"), "{faults}");
}

#[test]
fn finishing_reports_a_block_that_ends_badly() {
    let missing = unfinished(|b| {
        let next = b.block();
        b.add(b.param(1), 1);
        b.switch_to(next);
        b.ret([b.param(2)]);
    });
    assert_eq!(kinds(&missing), [ReturnType, MissingTerminator]);
    assert!(missing.unchecked().is_some());

    let twice = unfinished(|b| {
        b.ret([1]);
        b.ret([2]);
    });
    assert_eq!(kinds(&twice), [EarlyTerminator]);

    let late = unfinished(|b| {
        let (sum, next) = (b.variable("sum", 0), b.block());
        b.jump(next);
        b.set_position(3);
        b.set(sum, 1);
        b.switch_to(next);
        b.ret([sum]);
    });
    let expected = "in @main, block `b0`, after `jump b1`, position 3: \
                    `%sum` is set after the block has ended";
    assert_eq!(late.to_string(), expected);
}

#[test]
fn a_block_that_nothing_reaches_may_end_as_it_likes() {
    let module = build(|b| {
        let (sum, [open, overrun]) = (b.variable("sum", 5), b.blocks());
        b.ret([sum]);
        b.switch_to(open);
        b.switch_to(overrun);
        b.ret([sum]);
        b.set(sum, 1);
    });
    assert_eq!(main(&module.unwrap()).blocks().len(), 1);
}

#[test]
fn the_only_literal_object_is_null() {
    for repr in [Repr::Object, Repr::Field] {
        let faults = unfinished(|b| {
            let wrong = b.literal(repr, 0x1000);
            let loaded = b.load(Type::I64, wrong, 0);
            b.ret([loaded]);
        });
        assert_eq!(faults.len(), 1, "{faults}");
        assert!(faults[0].message.starts_with(&format!("0x1000 cannot be a literal `{repr}`")));
    }
}

#[test]
fn calls_and_frame_states_take_variables_and_numbers() {
    let module = build(|b| {
        let (own, [again, done]) = (b.function().id(), b.blocks());
        let locals = vec![b.variable("c", b.param(0)), b.variable("n", b.param(1))];
        let state = b.values((locals[0], b.param(1), 0.0));
        b.guard(true, Exit::Resume(own), &state);
        let state = b.values(&locals);
        b.guard(true, Exit::Deoptimize(0), &state);
        b.branch(locals[0], again, done);
        b.switch_to(again);
        // The `2` is for an `f64`.
        let inner = b.call_with(own, (false, locals[1], 2))[0];
        b.ret([inner]);
        b.switch_to(done);
        let whole = b.convert(Conversion::FloatToInt, Repr::I64, b.param(2));
        let sum = b.add(locals[1], whole);
        b.ret([sum]);
    });
    let arguments = [Datum::Bool(true), Datum::I64(40), Datum::F64(0.0)];
    assert_eq!(run(&module.unwrap(), &arguments), Ok(vec![Datum::I64(42)]));
}
