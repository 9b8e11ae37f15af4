//! Virtual objects and nested frames: what they mean, and the checker's rules for them.

mod common;

use common::{main, parse, run, ssa};
use phinch_hir::FaultKind::{self, *};
use phinch_hir::{
    Access, Context, Datum, Exit, Interpreter, Module, Sandbox, TrapCode, Type, Width,
};

const SIGNATURE: &str = "(%c: bool, %n: i64, %o: Pair|null) -> i64";

/// Ends `@main`, and adds functions for its exits.
const OTHERS: &str = "} / func @inner(%x: i64) -> Long { / entry: / %b = box %x / return %b / } / \
    func @first(%a: Long, %b: Long) -> Long { / entry: / poll / return %a / } / \
    func @same(%a: object, %b: object) -> i64 { / entry: / %e = eq %a, %b / %r = zext i64 %e / return %r / } / \
    func @leaf_of(%a: object) -> i64 nocollect { / entry: / return 0 / } / \
    func @sum(%p: Pair) -> i64 { / entry: / %a = load Long [%p] / %q = load Pair [%p + 8] / \
      %b = load Long [%q] / %e = eq %a, %b / guard %e else trap 1 / %x = unbox i64 %a / \
      %y = load i64 [%p + 16] / %r = add %x, %y / return %r";

/// The result as written, in SSA form, and printed and parsed again, with every object moving.
#[track_caller]
fn result(body: &str) -> i64 {
    let body = format!("{body} / {OTHERS}");
    let arguments = [Datum::Bool(false), Datum::I64(40), Datum::NULL];
    let (written, checked) = (parse(SIGNATURE, &body), ssa(SIGNATURE, &body));
    let reparsed = Module::parse(&checked.to_string()).unwrap();
    assert_eq!(reparsed.to_string(), checked.to_string());
    let results = [written, checked, reparsed].map(|module| run(&module, &arguments).unwrap()[0]);
    assert_eq!(results, [results[0]; 3]);
    results[0].bits() as i64
}

#[test]
fn a_virtual_object_is_made_with_its_fields_and_shares_them() {
    let body = "%b = virtual_box %n / %q = virtual_new Pair, 1, 0, [0: %b] / \
                %p = virtual_new Circle, 2, 8, [0: %b, 8: %q, 16: 0x1ff, u8 17: i32 0] / \
                %n = const 0 / guard %c else resume @sum(%p) / return 0";
    assert_eq!(result(body), 40 + 0xff);
}

#[test]
fn one_value_is_one_object_and_two_are_two() {
    let boxes = "%a = virtual_box %n / %b = virtual_box %n";
    assert_eq!(result(&format!("{boxes} / resume @same(%a, %a)")), 1);
    assert_eq!(result(&format!("{boxes} / resume @same(%a, %b)")), 0);
}

#[test]
fn a_frame_gets_its_callees_results_and_the_same_objects() {
    let body = |order: &str| {
        format!(
            "%a = virtual_box %n / %b = box %n / %f = frame resume @same(%a) / \
             guard %c else resume @first({order}, %f) from @inner / return 7"
        )
    };
    assert_eq!((result(&body("%a, %b")), result(&body("%b, %a"))), (1, 0));
}

#[test]
fn a_finish_comes_back_and_makes_its_objects_anew() {
    let body = "%a = virtual_box %n / %f = frame resume @first(%a, %a) from @inner / \
                %x = finish @inner(%f) / %y = finish @inner(%f) / %e = eq %x, %y / \
                guard_not %e else trap 1 / %r = unbox i64 %x / return %r";
    assert_eq!(result(body), 40);
}

#[test]
fn a_marked_call_is_a_call() {
    let body = "%f = frame deoptimize 1(%c) / %b = call inline @inner(%n, %f) / \
                %d = call inline @inner(2) / %x = unbox i64 %b / %y = unbox i64 %d / \
                %r = add %x, %y / return %r";
    assert_eq!(result(body), 42);
}

#[test]
fn nothing_is_allocated_unless_the_exit_is_taken() {
    let module = ssa("()", "%b = virtual_box 1 / guard true else deoptimize 0(%b) / return");
    assert_eq!(Interpreter::new(&module).run(&mut (), main(&module).id(), &[]), Ok(Vec::new()));
}

#[test]
fn a_trap_in_inlined_code_names_its_function() {
    let module =
        ssa("() -> i64", &format!("%r = div 1, 0 from @inner at 5 / return %r / {OTHERS}"));
    let error = Interpreter::new(&module).run(&mut (), main(&module).id(), &[]).unwrap_err();
    let expected = (Some(TrapCode::DivisionByZero), module.function_named("inner"), Some(5));
    assert_eq!((error.trap(), Some(error.function), error.position), expected);
    assert_eq!(error.location, "@inner, inlined in @main, block `entry`");
}

#[test]
fn long_chains_need_only_a_small_stack() {
    let objects = " / %p = virtual_new Pair, 1, 0, [0: %p]".repeat(20_000);
    let frames = " / %f = frame resume @collect(%f)".repeat(20_000);
    let body = format!(
        "%p = const null{objects} / %f = frame resume @drop(%p){frames} / resume @collect(%f) / }} / \
         func @drop(%p: Pair) {{ / entry: / return"
    );
    let test = move || {
        let module = ssa("()", &body);
        let (func, mut host) = (main(&module), Sandbox::new(&module));
        host.provide(module.function_named("collect").unwrap(), |_| Ok(Vec::new()));
        assert_eq!(Interpreter::new(&module).run(&mut host, func.id(), &[]), Ok(Vec::new()));
        assert_eq!(func.exit_steps(*func.body(func.entry()).last().unwrap()).len(), 40_002);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn the_checker_has_a_rule_for_each_misuse() {
    let cases: &[(&str, &[FaultKind])] = &[
        ("%x = unbox i64 %v", &[MisplacedVirtual]),
        ("%x = copy %v", &[MisplacedVirtual]),
        ("%x = guard_not_null %v else trap 0", &[MisplacedVirtual]),
        ("jump j / j: / %x = phi entry: %v", &[MisplacedVirtual]),
        ("guard %c else resume @leaf_of(%v)", &[MisplacedVirtual]),
        ("%s = virtual_box i32 1 / guard %c else resume @leaf_of(%s)", &[]),
        ("guard %c else deoptimize 1(%f, %n)", &[MisplacedVirtual]),
        ("%g = frame deoptimize 2() / call @take(%f, %g)", &[MisplacedVirtual]),
        ("%x = virtual_new Pair, 0, 8, [0: %f]", &[MisplacedVirtual]),
        ("%x = virtual_new Small, 0, 0, []", &[ResultType]),
        ("%x = virtual_new Pair, 0, 8, [u8 0: 1.5]", &[OperandType]),
        ("%x = virtual_box %c", &[OperandType]),
        ("guard %c else deoptimize 1(%f) from @inner", &[]),
        ("guard %c else deoptimize 1() from @inner", &[WrongFrame]),
        ("guard %c else deoptimize 1(%f) from @sum", &[WrongFrame]),
        ("%x = call inline @same(%v, %v)", &[MisplacedVirtual, MisplacedVirtual]),
        ("%x = call inline @inner(%n, %f)", &[]),
        ("call inline @collect(%f)", &[WrongFrame]),
        ("%g = frame deoptimize 2() from @sum / guard %c else deoptimize 1(%g)", &[WrongFrame]),
        ("%g = frame deoptimize 2() / %x = finish @inner(%g)", &[WrongFrame]),
        ("%x = finish @inner(%n)", &[WrongFrame]),
        ("%g = frame deoptimize 2() from @leaf_of / finish @leaf_of(%g)", &[UndeclaredSafepoint]),
        ("%g = frame resume @inner(%n)", &[ReturnType]),
        ("%g = frame trap 0", &[Arity]),
        ("%g = frame deoptimize 2(%g) / guard %c else deoptimize 1(%g)", &[FrameStateNotDominated]),
        (
            "%b = box %n / %p = address ptr %b / %x = virtual_new Pair, 0, 8, [0: %p] / \
             guard %c else deoptimize 1(%x)",
            &[RawPointerAcrossSafepoint],
        ),
    ];
    for (lines, expected) in cases {
        let start = "%v = virtual_box %n / %f = frame resume @same(%v)";
        let module = parse(SIGNATURE, &format!("{start} / {lines} / return 0 / {OTHERS}"));
        let faults = Context::new().check(&module, main(&module)).err();
        let kinds: Vec<_> =
            faults.iter().flat_map(|it| it.iter()).map(|it| it.kind.clone()).collect();
        assert_eq!(kinds, *expected, "{lines}: {faults:?}");
    }
}

#[test]
fn the_builder_writes_what_the_text_form_does() {
    let body = "%v3 = virtual_box %v1 / %v6 = virtual_new Pair, 1, 8, [0: %v3, u8 8: %v1] / \
                %v7 = frame resume @same(%v6) / %v8 = call inline @inner(%v1, %v7) / \
                guard %v0 else deoptimize 1(%v7) from @inner / \
                %v9 = frame deoptimize 2(%v8) from @sum / %v10 = finish @sum(%v9) / return %v10";
    let module = ssa("(%v0: bool, %v1: i64, %v2: Pair|null) -> i64", &format!("{body} / {OTHERS}"));
    let [own, inner, same, sum] =
        ["main", "inner", "same", "sum"].map(|name| module.function_named(name).unwrap());
    let pair: Type = module.types().named("Pair").unwrap();
    let mut context = Context::new();
    let mut b = context.build(&module, own);
    b.name_block(b.current_block(), "entry");
    let boxed = b.virtual_box(b.param(1));
    let fields = [(Access::at(0), boxed), (Access::at(8).narrow(Width::U8), b.param(1))];
    let object = b.virtual_object(pair, 1, 8, &fields);
    let frame = b.frame(Exit::Resume(same), [object]);
    let called = b.call_inline(inner, [b.param(1)], Some(frame))[0];
    b.set_origin(inner);
    b.guard(b.param(0), Exit::Deoptimize(1), &[frame]);
    b.set_origin(sum);
    let frame = b.frame(Exit::Deoptimize(2), [called]);
    b.set_origin(own);
    let finished = b.finish_inlined(sum, frame)[0];
    b.ret([finished]);
    let built = b.finish().unwrap();
    assert_eq!(built.display(&module).to_string(), main(&module).display(&module).to_string());
}
