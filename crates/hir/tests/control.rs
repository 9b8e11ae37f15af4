//! Exceptions, frames on calls, tail calls and variadic calls: their text, rules and meaning.

mod common;

use common::{main, parse, run, ssa};
use phinch_hir::FaultKind::{self, *};
use phinch_hir::{
    Context, Datum, Exit, FuncId, Host, Interpreter, Module, Roots, Signature, Stop, TrapCode, Type,
};

const SIGNATURE: &str = "(%c: bool, %n: i64, %o: Pair|null) -> i64 tail";

/// Ends `@main`, and adds its callees.
const OTHERS: &str = "} / \
    extern @print(ptr, ..., f64, i32) -> i32 nocollect / \
    extern @peek() -> i64 readonly / \
    func @half(%n: i64) -> i64 tail { / entry: / %odd = and %n, 1 / %is = eq %odd, 1 / \
      branch %is, odd, even / odd: / %b = box %n / throw %b / even: / %h = div %n, 2 / return %h / } / \
    func @through(%n: i64) -> i64, Long { / entry: / %h = call @half(%n) / %b = box %h / return %h, %b / } / \
    func @first(%n: i64, %r: i64) -> i64 { / entry: / return %n / } / \
    func @real() -> f64 tail { / entry: / return 1.0";

/// The result as written, in SSA form, and printed and parsed again, with every object moving.
#[track_caller]
fn result(body: &str, n: i64) -> Result<i64, Stop> {
    let body = format!("{body} / {OTHERS}");
    let arguments = [Datum::Bool(false), Datum::I64(n), Datum::NULL];
    let (written, checked) = (parse(SIGNATURE, &body), ssa(SIGNATURE, &body));
    let reparsed = Module::parse(&checked.to_string()).unwrap();
    assert_eq!(reparsed.to_string(), checked.to_string());
    let [first, rest @ ..] = [written, checked, reparsed].map(|module| run(&module, &arguments));
    assert!(rest.iter().all(|it| *it == first), "{first:?}, {rest:?}");
    first.map(|results| results[0].bits() as i64)
}

fn faults(signature: &str, body: &str) -> Vec<FaultKind> {
    let module = parse(signature, &format!("{body} / {OTHERS}"));
    let checked = Context::new().check(&module, main(&module));
    checked.err().map_or(Vec::new(), |faults| faults.iter().map(|it| it.kind.clone()).collect())
}

#[test]
fn a_throw_passes_frames_without_a_handler() {
    let calls = ["try_call @through(%n)", "try_call_indirect %f(%n): (i64) -> i64, Long"];
    for call in calls {
        let body = format!(
            "%f = function_address @through / %h, %b, %threw, %e = {call} / poll / \
             branch %threw, handler, next / next: / guard_type %e, null else trap 1 / return %h / \
             handler: / guard_type %b, null else trap 2 / %l = cast %e, Long / %x = unbox i64 %l / \
             %x = sub %h, %x / return %x"
        );
        assert_eq!((result(&body, 8), result(&body, 7)), (Ok(4), Ok(-7)));
    }
}

#[test]
fn null_can_be_thrown_and_a_function_does_not_catch_its_own_throw() {
    let body = "%h, %threw, %e = try_call @half(%n) / throw %e";
    assert_eq!(result(body, 2), Err(Stop::Throw(0)));
    assert!(matches!(result(body, 3), Err(Stop::Throw(1..))));
}

#[test]
fn a_tail_call_gives_its_results_to_the_caller() {
    let indirect = "%f = function_address @half / tail_call_indirect %f(%n): (i64) -> i64 tail";
    assert_eq!((result("tail_call @half(%n)", 6), result(indirect, 6)), (Ok(3), Ok(3)));
    let plain = "%f = function_address @half / %h = call_indirect %f(%n): (i64) -> i64 / return %h";
    assert_eq!(result(plain, 6), Err(TrapCode::BadCall.into()));
}

#[test]
fn a_tail_call_frees_the_frame_and_its_slots() {
    let body = "%slot = stack_slot 4096 / %last = eq %n, 0 / branch %last, done, more / \
                done: / return 5 / more: / %n = sub %n, 1 / tail_call @main(%c, %n, %o)";
    let module = ssa(SIGNATURE, &format!("{body} / {OTHERS}"));
    let arguments = [Datum::Bool(false), Datum::I64(300_000), Datum::NULL];
    assert_eq!(run(&module, &arguments), Ok(vec![Datum::I64(5)]));
}

#[test]
fn a_read_only_function_may_catch_but_not_let_a_throw_out() {
    let program = |call: &str| {
        let text = format!(
            "func @main() {{\nentry:\ntry_call @quiet()\nreturn\n}}
             func @quiet() readonly {{\nentry:\n{call} @loud()\nreturn\n}}
             func @loud() {{\nentry:\nthrow null\n}}"
        );
        run(&text.parse().unwrap(), &[])
    };
    assert_eq!(program("try_call"), Ok(Vec::new()));
    assert!(matches!(program("call"), Err(Stop::Invalid(why)) if why.contains("throws")));
}

/// Its runtime function and its polls invalidate everything, and it turns traps into null.
#[derive(Default)]
struct Invalidating {
    count: u64,
    is_quiet: bool,
    calls: Vec<Vec<Datum>>,
    states: Vec<Vec<Datum>>,
}

impl Host for Invalidating {
    fn call(&mut self, _: FuncId, given: &[Datum], roots: Roots<'_>) -> Result<Vec<Datum>, Stop> {
        self.calls.push(given.into());
        self.poll(roots).map(|()| vec![Datum::I64(5)])
    }

    fn poll(&mut self, _: Roots<'_>) -> Result<(), Stop> {
        self.count += u64::from(!self.is_quiet);
        Ok(())
    }

    fn invalidations(&mut self, _: FuncId) -> u64 {
        self.count
    }

    fn exception_for(&mut self, trap: TrapCode, _: Roots<'_>) -> Option<u64> {
        (trap == TrapCode::DivisionByZero).then_some(0)
    }

    fn deoptimize(
        &mut self,
        _: FuncId,
        _: u32,
        state: &[Datum],
        _: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        self.states.push(state.into());
        Ok(vec![Datum::I64(-1)])
    }
}

fn run_in(host: &mut Invalidating, body: &str) -> Result<Vec<Datum>, Stop> {
    let text = format!(
        "func @main(%n: i64) -> i64 {{\nentry:\n%f = frame deoptimize 1(%n)\n{body}\nreturn 9\n}}
         extern @host() -> i64\nextern @print(i64, ..., f64) -> i64 nocollect
         func @divide(%n: i64) -> i64 {{\nentry:\n%x = call @host()\n%x = div %x, %n
         %fine = ne %n, 1\nguard %fine else trap 4\nreturn %x\n}}"
    );
    let module: Module = text.parse().unwrap();
    let results = Interpreter::new(&module).run(host, FuncId::new(0), &[Datum::I64(3)]);
    results.map_err(|error| error.stop)
}

#[test]
fn an_invalidated_function_leaves_by_the_frame_of_its_call() {
    let [own, five] = [3, 5].map(Datum::I64);
    let cases: [(&str, &[Datum]); 4] = [
        ("poll %f", &[own]),
        ("call @host(%f)", &[own, five]),
        ("try_call @host(%f)", &[own, five, Datum::Bool(false), Datum::NULL]),
        ("try_call @divide(0, %f)", &[own, Datum::I64(0), Datum::Bool(true), Datum::NULL]),
    ];
    for (body, state) in cases {
        let mut host = Invalidating::default();
        assert_eq!(run_in(&mut host, body), Ok(vec![Datum::I64(-1)]), "{body}");
        assert_eq!(host.states, [state], "{body}");
        host.is_quiet = true;
        assert_eq!(run_in(&mut host, body), Ok(vec![Datum::I64(9)]), "{body}");
    }
    assert_eq!(run_in(&mut Invalidating::default(), "call @host()"), Ok(vec![Datum::I64(9)]));
}

#[test]
fn only_a_trap_that_the_host_turns_into_an_exception_is_caught() {
    let outcome = |body| run_in(&mut Invalidating::default(), body);
    assert_eq!(outcome("try_call @divide(0)"), Ok(vec![Datum::I64(9)]));
    assert_eq!(outcome("try_call @divide(1)"), Err(TrapCode::User(4).into()));
    assert_eq!(outcome("call @divide(0)"), Err(TrapCode::DivisionByZero.into()));
}

#[test]
fn the_host_gets_all_the_arguments_of_a_variadic_call() {
    let mut host = Invalidating::default();
    run_in(&mut host, "call @print(%n, 0.5)").unwrap();
    assert_eq!(host.calls, [[Datum::I64(3), Datum::F64(0.5)]]);
}

#[test]
fn signatures_are_printed_as_they_are_written() {
    let text = "extern @a(ptr, ..., f64, i32) -> i32 nocollect\nextern @b(...) nocollect\n\
                extern @c(i64) -> i64 pure nocollect tail\n";
    let module: Module = text.parse().unwrap();
    assert_eq!(module.to_string().replace("\n\n", "\n"), text);
    let [a, c] = ["a", "c"].map(|it| module.signature_of(module.function_named(it).unwrap()));
    assert_eq!((a.fixed_params(), a.params().len(), a.is_tail()), (Some(1), 3, false));
    assert_eq!((c.fixed_params(), c.is_tail()), (None, true));
    assert!("extern @f(i64, ..., ...) nocollect".parse::<Module>().is_err());
}

#[test]
fn the_checker_has_a_rule_for_each_mistake() {
    const FRAME: &str = "%f = frame resume @first(%n)";
    let indirect = |call: &str| format!("%p = bitcast ptr %n / call_indirect %p{call} / return 0");
    let cases: [(&str, &[FaultKind]); 20] = [
        ("throw %n", &[OperandType]),
        ("throw %o / return 0", &[EarlyTerminator]),
        ("%h, %t, %e = try_call @half(%c) / return 0", &[OperandType]),
        ("%h, %t, %e = try_call_indirect %n(): () -> i64 / return 0", &[OperandType]),
        ("%h: i64, %t: bool, %e: object = try_call @half(%n) / return 0", &[ResultType]),
        ("tail_call @half(%c)", &[OperandType]),
        ("tail_call @first(%n, %n)", &[FaultKind::Signature]),
        ("tail_call @real()", &[ReturnType]),
        (&format!("{FRAME} / tail_call @half(%n, %f)"), &[MisplacedVirtual]),
        (&format!("{FRAME} / %h = call @half(%n, %f) / return %h"), &[]),
        (&format!("{FRAME} / %h = call @peek(%f) / return %h"), &[WrongFrame]),
        (&format!("{FRAME} / %h = call @real(%f) / return 0"), &[WrongFrame]),
        (&format!("{FRAME} / try_call @half(%n, %f) / return 0"), &[WrongFrame]),
        (&format!("{FRAME} / poll %f / return 0"), &[WrongFrame]),
        ("poll %n / return 0", &[Arity]),
        (&indirect("(%n, 1.0): (i64, ..., f64) nocollect"), &[]),
        (&indirect("(%n, 1.0): (i64, ..., f64)"), &[FaultKind::Signature]),
        (&indirect("(%n, 1.0): (i64, ..., f64) nocollect tail"), &[FaultKind::Signature]),
        (&indirect("(%n, 1.0): (i64, ..., f32) nocollect"), &[FaultKind::Signature]),
        (&indirect("(%n, %c): (i64, ..., bool) nocollect"), &[FaultKind::Signature]),
    ];
    for (body, wanted) in cases {
        assert_eq!(faults(SIGNATURE, body), wanted, "{body}");
    }
    assert_eq!(faults("(%n: i64) -> i64", "tail_call @half(%n)"), [FaultKind::Signature]);
    assert_eq!(faults("(%n: i64, ...) nocollect", "return"), [FaultKind::Signature]);
    let quiet = "(%p: ptr) -> i64 nocollect tail";
    assert_eq!(faults(quiet, "try_call @leaf(%p) / return 0").len(), 1, "it is a safepoint");
    assert_eq!(faults(quiet, "tail_call @half(1)").len(), 1, "its callee can collect");
}

#[test]
fn the_builder_writes_each_form() {
    let mut module = Module::new();
    let unary = Signature::new([Type::I64], [Type::I64]).tail();
    let maker = Signature::new([], [Type::OBJECT]);
    let make = module.declare_runtime_function("make", maker).unwrap();
    let (own, signature) =
        (module.declare_function("f", unary.clone()).unwrap(), module.declare_signature(unary));
    let mut context = Context::new();
    let mut b = context.build(&module, own);
    let n = b.param(0);
    let frame = b.frame(Exit::Deoptimize(1), [n]);
    b.poll_with_frame(frame);
    let address = b.function_address(own);
    let x = b.call_with_frame((signature, address), (7,), frame)[0];
    let made = b.try_call(make, &[][..] as &[phinch_hir::Value], None);
    let again = b.try_call(own, (x,), Some(frame));
    b.tail_call((signature, address), &again.results[..]);
    b.switch_to(made.handler);
    b.throw(made.exception);
    b.switch_to(again.handler);
    b.tail_call(own, (n,));
    let func = b.finish().unwrap();
    context.check(&module, &func).unwrap();
    assert_eq!(func.ty(made.results[0]), Type::OBJECT, "after a return it is not null");
    assert!(func.is_cold(made.handler));
    let text = func.display(&module).to_string();
    let words = ["poll %", "call_indirect %", "try_call @make()", "try_call @f(", "throw %"];
    for word in words.into_iter().chain(["tail_call_indirect %", "tail_call @f("]) {
        assert!(text.contains(word), "{word}\n{text}");
    }
}
