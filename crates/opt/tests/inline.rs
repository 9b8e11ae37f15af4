//! Inlining changes no result, trap or frame state, and stays within its bounds.

use phinch_hir::{Context, Datum, Module, Op};
use phinch_opt::{Inliner, Optimizer};
use phinch_testkit::hir::{Outcome, RandomProgram};
use phinch_testkit::seeds;

/// ` / ` separates lines.
fn parse(source: &str) -> Module {
    let source = format!("kind Long boxes i64\n{}", source.replace(" / ", "\n"));
    source.parse().unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn inlined(module: &Module, small_callees: bool) -> Module {
    let (inliner, mut module) = (Inliner::new(module, small_callees), module.clone());
    let (mut context, (env, functions)) = (Context::new(), module.functions_mut());
    for func in functions {
        inliner.run(&mut context, env, func).unwrap();
        context.prepare(env, func).unwrap();
    }
    module
}

fn outcome(module: &Module, a: i64, b: i64) -> Outcome {
    RandomProgram { source: String::new(), arguments: [a, b].map(Datum::I64) }.interpret(module)
}

/// Inlines, and requires `@main(i64, i64)` to do what it did on some edge values.
#[track_caller]
fn agree(source: &str, small_callees: bool) -> Module {
    let module = parse(source);
    let (after, edges) = (inlined(&module, small_callees), [0, 1, 2, 7, -1, i64::MAX]);
    for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
        assert_eq!(outcome(&after, a, b), outcome(&module, a, b), "{a}, {b}\n{after}");
    }
    after
}

fn count(module: &Module, wanted: impl Fn(Op) -> bool) -> usize {
    let main = module.function(module.function_named("main").unwrap()).unwrap();
    let insts = main.blocks().iter().flat_map(|&block| main.insts(block));
    insts.filter(|&inst| wanted(main.op(inst))).count()
}

fn calls(module: &Module) -> usize {
    count(module, |op| matches!(op, Op::Call(_) | Op::InlineCall(_)))
}

fn finishes(module: &Module) -> usize {
    count(module, |op| matches!(op, Op::Finish(_)))
}

fn main(body: &str) -> String {
    format!("func @main(%a: i64, %b: i64) -> i64 {{ / entry: / {body} / }} / ")
}

/// It has each sort of guard, an exit and a trap.
const GUARDED: &str = "func @guarded(%x: i64, %y: i64) -> i64 { / entry: / \
    %sum = checked_add %x, %y else deoptimize 1(%x, %y) / \
    %zero = eq %sum, 0 / guard_not %zero else resume @slow(%x) / \
    %box = box %sum / %two = eq %x, 2 / %maybe = select %two, null, %box / \
    %sure = guard_not_null %maybe else deoptimize 2(%box, %box) / \
    %seven = eq %y, 7 / branch %seven, out, on / out: / deoptimize 3(%sure) / \
    on: / %sum = unbox i64 %sure / %r = div %sum, %y at 12 / return %r / } / \
    func @slow(%x: i64) -> i64 { / entry: / %r = mul %x, 100 / return %r / } / ";

#[test]
fn with_no_frame_the_results_of_an_exit_come_back_to_the_caller() {
    let caller = main("%r = call inline @guarded(%a, %b) / %r = add %r, 1 / return %r");
    let after = agree(&(caller + GUARDED), false);
    assert_eq!((calls(&after), finishes(&after)), (0, 4));
    assert_eq!(outcome(&after, 1, -1).results, Ok(vec![Datum::I64(101)]));
    assert_eq!(
        outcome(&after, 1, 0).results.unwrap_err().1,
        after.function_named("guarded").unwrap()
    );
}

#[test]
fn with_a_frame_the_states_nest_to_any_depth() {
    let middle = "func @middle(%x: i64, %y: i64) -> i64 { / entry: / %k = box %x / \
        %f = frame deoptimize 8(%k) / %r = call inline @guarded(%x, %y, %f) / deoptimize 8(%k, %r) / } / ";
    let nested = main(
        "%f = frame deoptimize 9(%b) / %r = call inline @middle(%a, %b, %f) / deoptimize 9(%b, %r)",
    );
    let after = agree(&(nested + middle + GUARDED), false);
    assert_eq!((calls(&after), finishes(&after)), (0, 0));
    assert_eq!(outcome(&after, i64::MAX, 1).events.len(), 3);

    let rejoining = main("%r = call inline @middle(%a, %b) / %r = add %r, 1 / return %r");
    // Within `@main`, `@middle` could not leave by its call's frame if it were invalidated.
    assert_eq!(calls(&agree(&(rejoining.clone() + middle + GUARDED), false)), 1);
    let flat = inlined(&parse(&format!("{middle}{GUARDED}")), false).to_string();
    assert_eq!(finishes(&agree(&(rejoining + &flat.replace("kind Long boxes i64", "")), false)), 5);
}

#[test]
fn a_body_that_has_inlined_code_can_be_inlined() {
    let middle = "func @middle(%x: i64, %y: i64) -> i64 { / entry: / %f = frame deoptimize 8(%x) / \
        %q = call inline @guarded(%y, %x) / %r = call inline @guarded(%x, %q, %f) / deoptimize 8(%x, %r) / } / ";
    let once = inlined(&parse(&format!("{middle}{GUARDED}")), false).to_string();
    let once = once.replace("kind Long boxes i64", "");
    let nested =
        main("%f = frame deoptimize 9() / %r = call inline @middle(%a, %b, %f) / deoptimize 9(%r)");
    let module = parse(&(nested + &once));
    let after = inlined(&module, false);
    for (a, b) in [(1, -1), (2, 1), (7, 1), (1, 7), (i64::MAX, 1), (1, 1)] {
        assert_eq!(outcome(&after, a, b), outcome(&module, a, b), "{a}, {b}\n{after}");
    }
    assert_eq!(calls(&after), 0);
}

#[test]
fn only_marked_calls_are_inlined_unless_small_callees_are_asked_for() {
    let long = format!(
        "func @long(%x: i64) -> i64 {{ / entry:{} / return %x / }}",
        " / %x = mul %x, %x".repeat(40)
    );
    let caller = main(
        "%a = call @slow(%a) / %a = call @long(%a) / %c = eq %a, %b / branch %c, rare, done / \
         rare: cold / %a = call @slow(%a) / jump done / done: / return %a",
    );
    let source = caller + GUARDED + &long;
    assert_eq!((calls(&agree(&source, false)), calls(&agree(&source, true))), (3, 2));
}

#[test]
fn a_callee_may_loop_use_its_stack_give_several_results_or_never_return() {
    let others = "func @pair(%n: i64) -> i64, i64 { / entry: / %s = stack_slot 8 / store [%s], 0 / %n = and %n, 7 / jump top / \
        top: / %t = load i64 [%s] / %t = add %t, %n / store [%s], %t / %n = sub %n, 1 / %c = gt %n, 0 / \
        branch %c, top, out / out: / return %t, %n / } / func @fail() -> i64 { / entry: / trap 5 / }";
    let caller = main(
        "%i = const 3 / jump top / top: / %b, %a = call inline @pair(%b) / %a, %t = call inline @pair(%a) / \
         %i = sub %i, 1 / switch %i, [out], top / out: / %c = eq %b, 1 / branch %c, fail, done / \
         fail: / %b = call inline @fail() / jump done / done: / return %b",
    );
    assert_eq!(calls(&agree(&(caller + others), false)), 0);
}

#[test]
fn recursion_is_unrolled_once_if_marked_and_otherwise_not_at_all() {
    let source = |mark: &str| {
        main(&format!(
            "%a = and %a, 7 / %stop = lt %a, 2 / branch %stop, done, more / more: / %a = sub %a, 1 / \
             %x = call {mark} @main(%a, %b) / %b = call {mark} @main(%a, %x) / jump done / done: / %b = add %b, 1 / return %b"
        ))
    };
    assert_eq!((calls(&agree(&source("inline"), true)), calls(&agree(&source(""), true))), (4, 2));
}

#[test]
fn growth_and_stack_use_are_bounded() {
    // Inlining all of it would make 4⁴⁰ copies.
    let level = |at: usize| {
        let call = format!(" / %x = call inline @f{}(%x)", at + 1).repeat(4);
        format!("func @f{at}(%x: i64) -> i64 {{ / entry:{call} / return %x / }} / ")
    };
    let caller = main("%r = call inline @f0(%a) / return %r");
    let module =
        parse(&(caller + &(0..40).map(level).collect::<String>() + "func @f40(i64) -> i64"));
    let mut func = module.function(module.function_named("main").unwrap()).unwrap().clone();
    assert!(Inliner::new(&module, true).run(&mut Context::new(), &module, &mut func).unwrap());
    assert!((5_000..25_000).contains(&func.inst_count()), "{}", func.inst_count());

    let large = "func @large() { / entry: / %s = stack_slot 40000 / store [%s], 1 / return / }";
    let twice = main("call inline @large() / call inline @large() / call @large() / return 0");
    assert_eq!(calls(&agree(&(twice + large), true)), 2);
}

#[test]
fn a_nocollect_callee_keeps_its_raw_pointer_and_its_promise() {
    let others = "func @peek(%p: ptr, %x: i64) -> i64 nocollect { / entry: / %c = gt %x, 0 / \
        guard %c else resume @again(%p) / return %x / } / \
        func @again(%p: ptr) -> i64 nocollect { / entry: / %r = load i64 [%p] / return %r / } / \
        func @low_bits(%o: Long) -> i64 nocollect { / entry: / %p = address ptr %o / %w = bitcast i64 %p / \
        %w = and %w, 7 / return %w / }";
    let raw = main(
        "%o = box %a / %p = address ptr %o / %r = call inline @peek(%p, %b) / %s = load i64 [%p] / %r = add %r, %s / return %r",
    );
    assert_eq!(calls(&agree(&(raw + others), false)), 0);
    // Inlined, the checker would take the result for a pointer.
    let hashed = main("%o = box %a / %r = call inline @low_bits(%o) / poll / return %r");
    assert_eq!(calls(&agree(&(hashed + others), false)), 1);
}

/// A third of the programs have only their marked calls inlined, a third their small callees too,
/// and a third are inlined again once optimised. Returns whether the run took an exit or trapped.
fn optimized_program_agrees(seed: u64) -> bool {
    let (program, mut context, mut optimizer) =
        (RandomProgram::new(seed), Context::new(), Optimizer::new());
    let mut module = program.module();
    let expected = program.interpret(&module);
    for _ in 0..1 + seed % 3 / 2 {
        let (inliner, (env, functions)) =
            (Inliner::new(&module, !seed.is_multiple_of(3)), module.functions_mut());
        for func in functions {
            inliner.run(&mut context, env, func).unwrap();
            optimizer.run(&mut context, env, func).unwrap();
            context.check(env, func).unwrap();
        }
    }
    if seeds(0).count() == 1 {
        println!("{}\n; Optimised:\n{module}", program.source);
    }
    assert_eq!(program.interpret(&module), expected, "seed {seed}");
    expected.results.is_err() || expected.events.iter().any(|event| event.contains("deoptimize"))
}

#[test]
fn random_programs_do_the_same_inlined_and_optimized() {
    let (mut failed, mut left_early) = (Vec::new(), 0);
    for seed in seeds(150) {
        match std::panic::catch_unwind(|| optimized_program_agrees(seed)) {
            Ok(has_left) => left_early += usize::from(has_left),
            Err(_) => failed.push(seed),
        }
    }
    println!("{} programs, of which {left_early} trapped or deoptimised", seeds(150).count());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(left_early >= seeds(150).count() / 10);
}
