//! SSA construction, by the pass and by the builder, and the facts about variables.

mod common;

use common::{main, parse, phis, run, ssa};
use phinch_hir::{
    Assignments, Builder, Context, Datum, FaultKind, Faults, Function, Module, Op, Repr, Signature,
    Tracking, Type, Value, VariableFacts,
};

const COUNT: &str = "(%c: bool, %n: i64) -> i64";

fn result(module: &Module, condition: bool, n: i64) -> i64 {
    run(module, &[Datum::Bool(condition), Datum::I64(n)]).unwrap()[0].bits() as i64
}

#[test]
fn a_variable_that_nested_loops_leave_alone_needs_no_phi() {
    let module = ssa(
        COUNT,
        "%x = add %n, 1 / jump outer / outer: / jump inner / inner: / %y = copy %x / \
         branch %c, inner, latch / latch: / branch %c, outer, done / done: / return %x",
    );
    assert_eq!(phis(main(&module)), []);
}

#[test]
fn a_redefinition_outlives_the_trivial_phi_before_it() {
    let module = ssa(
        COUNT,
        "%x = copy %n / jump head / head: / %x = phi entry: %x, head: %n / %x = add %x, 1 / \
         branch %c, head, next / next: / %x = phi head: %x / %x = mul %x, 2 / return %x",
    );
    assert_eq!((phis(main(&module)).len(), result(&module, false, 4)), (1, 10));
}

#[test]
fn cascading_and_self_referencing_phis_vanish() {
    let module = ssa(
        COUNT,
        "jump a / a: / %p = phi entry: %n, d: %s / jump b / b: / %q = phi a: %p, c: %r / jump c / \
         c: / %r = phi b: %q, c: %r / switch %n, [d, c], b / d: / %s = phi c: %r / \
         branch %c, a, done / done: / return %s",
    );
    assert_eq!((phis(main(&module)), result(&module, false, 0)), (vec![], 0));
}

#[test]
fn phis_that_only_feed_each_other_in_an_irreducible_loop_vanish() {
    let module = ssa(
        COUNT,
        "branch %c, a, b / a: / %p = phi entry: %n, b: %q / jump b / \
         b: / %q = phi entry: %n, a: %p / branch false, a, done / done: / return %q",
    );
    assert_eq!((phis(main(&module)), result(&module, true, 7)), (vec![], 7));
}

#[test]
fn swapping_equal_variables_needs_no_phi() {
    let module = ssa(
        COUNT,
        "jump h / h: / %p = phi entry: %n, h: %q / %q = phi entry: %n, h: %p / \
         branch %c, h, done / done: / return %p",
    );
    assert_eq!(phis(main(&module)), []);
}

#[test]
fn a_loop_phi_joins_the_types_of_its_entry_and_its_back_edge() {
    let module = ssa(
        "(%c: bool)",
        "%x = box 1 / jump head / head: / %y = copy %x / %x = new Circle, 0, 0 / \
         branch %c, head, done / done: / return",
    );
    assert_eq!(module.types().display(phis(main(&module))[0]).to_string(), "Long|Pair");
}

#[test]
fn an_unassigned_object_is_null() {
    let module = ssa(
        "(%c: bool) -> bool",
        "branch %c, set, join / set: / %x = box 1 / jump join / join: / %e = eq %x, null / return %e",
    );
    assert!(phis(main(&module))[0].may_be_null());
    assert_eq!(run(&module, &[Datum::Bool(false)]).unwrap(), [Datum::Bool(true)]);
}

#[test]
fn an_unassigned_primitive_is_a_fault_that_shows_the_path() {
    let module = parse(
        COUNT,
        "branch %c, set, skip / set: / %x = copy %n / jump join / skip: / jump join / join: / return %x",
    );
    let faults = Context::new().construct_ssa(&module, &mut main(&module).clone()).unwrap_err();
    let message = "`%x` is read before it is assigned, on the path entry -> skip -> join";
    assert_eq!((faults.len(), faults[0].message.as_str()), (1, message));
    assert!(matches!(&faults[0].kind, FaultKind::Unassigned { path } if path.len() == 3));
}

#[test]
fn the_pass_refuses_a_phi_that_omits_a_predecessor() {
    let module = parse(COUNT, "branch %c, a, j / a: / jump j / j: / %p = phi a: %n / return %p");
    let faults = Context::new().construct_ssa(&module, &mut main(&module).clone()).unwrap_err();
    assert_eq!(faults[0].kind, FaultKind::PhiOmitsPredecessor);
}

#[test]
fn the_pass_and_reflow_can_start_at_an_inlined_body() {
    let mut module = parse(
        COUNT,
        "%x: i64 = const i64 5 / jump body / body: / branch %c, more, done / \
         more: / %x = add %x, %n / jump done / done: / return %x",
    );
    let (mut func, mut context) = (main(&module).clone(), Context::new());
    let [entry, body, more, _] = *func.blocks() else { panic!() };
    let faults = context.construct_ssa_from(&module, &mut func, more).unwrap_err();
    assert_eq!(faults[0].kind, FaultKind::NotARegion);

    context.construct_ssa_from(&module, &mut func, body).unwrap();
    context.infer_types_from(&module, &mut func, body);
    context.check(&module, &func).unwrap();
    let outside = func.results(func.body(entry)[0])[0];
    assert_eq!(func.ty(outside), Type::I64, "the entry was left alone");
    context.infer_types(&module, &mut func);
    assert_eq!(func.constant(outside), Some(5));
    module.define(func);
    assert_eq!((result(&module, true, 2), result(&module, false, 2)), (7, 5));
}

/// Builds and checks a new `@main` of the signature [`COUNT`].
fn build(write: impl FnOnce(&mut Builder<'_>)) -> Result<Module, Faults> {
    let (mut module, mut context) = (parse(COUNT, ""), Context::new());
    let mut b = context.build(&module, main(&module).id());
    write(&mut b);
    let func = b.finish()?;
    context.check(&module, &func)?;
    module.define(func);
    Ok(module)
}

#[test]
fn a_reference_stays_one_through_a_chain_of_phis_and_a_call() {
    let module = build(|b| {
        let (boxed, other) = (b.box_value(b.param(1)), b.box_value(0));
        let x = b.variable("x", boxed);
        for link in 0..3 {
            let [side, join] = b.blocks();
            b.branch(b.param(0), side, join);
            b.switch_to(side);
            b.set(x, other);
            b.jump(join);
            b.switch_to(join);
            if link == 1 {
                b.call(b.environment().function_named("collect").unwrap(), &[]);
            }
        }
        let n = b.unbox(Repr::I64, x);
        b.ret([n]);
    });
    let module = module.unwrap();
    assert_eq!(phis(main(&module)).iter().filter(|ty| ty.is_traced()).count(), 3);
    assert_eq!(result(&module, false, 41), 41);
}

#[test]
fn a_read_in_an_unreachable_cycle_ends() {
    let module = build(|b| {
        let (x, [first, second]) = (b.declare(Repr::I64), b.blocks());
        b.ret([1]);
        b.switch_to(first);
        b.add(x, 1);
        b.jump(second);
        b.switch_to(second);
        b.jump(first);
    });
    assert_eq!(main(&module.unwrap()).blocks().len(), 1);
    let module = ssa(COUNT, "return 1 / a: / %y = add %x, 1 / jump b / b: / jump a");
    assert_eq!(main(&module).blocks().len(), 1);
}

#[test]
fn a_block_can_be_left_and_returned_to() {
    let module = build(|b| {
        let (x, entry, next) = (b.variable("x", 1), b.current_block(), b.block());
        b.switch_to(next);
        b.ret([x]);
        b.switch_to(entry);
        let sum = b.sub(10, x);
        b.set(x, sum);
        b.branch(b.param(0), next, next);
    });
    assert_eq!(result(&module.unwrap(), true, 0), 9);
}

#[test]
fn the_builders_mistakes_are_faults() {
    let kind = |write: fn(&mut Builder<'_>)| build(write).unwrap_err()[0].kind.clone();
    let unset = kind(|b| {
        let x = b.declare(Repr::I64);
        b.ret([x]);
    });
    assert!(matches!(unset, FaultKind::Unassigned { .. }));
    let wrong_type = kind(|b| {
        let x = b.variable("x", 1);
        b.set(x, true);
    });
    assert_eq!(wrong_type, FaultKind::OperandType);
    let unwritten = kind(|b| {
        let next = b.block();
        b.jump(next);
    });
    assert_eq!(unwritten, FaultKind::EmptyBlock);
}

#[test]
fn a_number_is_held_as_its_place_requires() {
    let mut module = Module::new();
    let signature = Signature::new([Type::I32, Type::F32, Type::PTR], [Type::I32, Type::F32]);
    let (id, mut context) = (module.declare_function("f", signature).unwrap(), Context::new());
    let mut b = context.build(&module, id);
    let x = b.variable("x", b.param(0));
    b.set(x, -1);
    b.add(x, 0xffff_ffff);
    b.mul(2, b.param(1));
    b.add(b.param(2), 8);
    b.ret([0, 0]);
    let func = b.finish().unwrap();
    assert_eq!(context.check(&module, &func), Ok(()));
}

fn named(func: &Function, name: &str) -> Value {
    (0..func.value_count()).map(Value::new).find(|&it| func.value_name(it) == Some(name)).unwrap()
}

#[test]
fn variable_facts() {
    let module = parse(
        COUNT,
        "%x = copy %n / %t = copy %n / %t = add %t, 1 / jump head / head: / \
         %p = phi entry: %n, head: %fed / %fed = add %p, 1 / %x = add %x, %carried / \
         %carried = copy %n / branch %c, head, done / done: / return %x",
    );
    let mut func = main(&module).clone();
    let mut facts = VariableFacts::new(&func, Tracking::AllDefinitions);
    let [x, t, p, fed, carried, n] =
        ["x", "t", "p", "fed", "carried", "n"].map(|it| named(&func, it));
    let [entry, head, _] = *func.blocks() else { panic!() };
    let blocks = [x, t, p, fed, carried, n].map(|value| facts.local_block(value));
    assert_eq!(blocks, [None, Some(entry), Some(head), None, None, None]);
    let expected = [Assignments::SeveralBlocks, Assignments::SeveralInOneBlock, Assignments::One];
    assert_eq!([x, t, p].map(|value| facts.assignments(value)), expected);
    assert_eq!([x, t, fed].map(|value| facts.use_weight(value)), [5, 1, 4]);

    let definitions = [func.body(entry)[0], func.body(head)[1]];
    assert_eq!(facts.definitions(x).collect::<Vec<_>>(), definitions);
    for (tracking, count) in [(Tracking::Uses, 0), (Tracking::FirstDefinition, 1)] {
        let facts = VariableFacts::new(&func, tracking);
        assert_eq!(facts.definitions(x).collect::<Vec<_>>(), definitions[..count]);
    }

    let (later, fresh) = (func.add_block(), func.add_value(Type::I64));
    let copy = func.append(later, Op::Copy, &[t], &[fresh]);
    facts.add_block(&func, later, 2);
    assert_eq!((facts.local_block(t), facts.use_weight(t)), (None, 17));
    assert_eq!(facts.first_definition(fresh), Some(copy));
}
