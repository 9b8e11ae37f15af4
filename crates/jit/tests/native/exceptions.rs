//! Throwing and catching, between compiled code, the runtime and helpers.

use crate::heap::Setting;
use crate::{agree, id, parse};
use phinch_hir::{Datum, FuncId, Stop, TrapCode};
use phinch_jit::{
    HelperContext, Options, Program, Runtime, Target, compile_module, compile_trusted,
};
use phinch_testkit::target::guard_page;

/// `@work` throws from `%depth` frames down if `%n` is odd. Each frame keeps values across its call.
const THROWER: &str = "
    kind Long boxes i64
    func @work(%n: i64, %depth: i64) -> i64, bool, f64, i64 {
    entry:
      %own = box %depth
      %deep = gt %depth, 0
      branch %deep, deeper, bottom
    deeper:
      %real = to_float f64 %depth
      %less = sub %depth, 1
      %a, %b, %c, %d = call @work(%n, %less)
      %kept = unbox i64 %own
      %a = add %a, %kept
      %c = add %c, %real
      return %a, %b, %c, %d
    bottom:
      %bit = and %n, 1
      %odd = ne %bit, 0
      branch %odd, fail, done
    fail:
      %exception = box %n
      throw %exception
    done:
      return %n, true, 0.5, 9
    }";

fn inputs() -> Vec<Vec<Datum>> {
    [[4, 0], [5, 0], [6, 3], [7, 3]].map(|it| it.map(Datum::I64).into()).into()
}

/// `@main` with values of every sort alive across `middle`, which sets `%x`.
fn around(middle: &str) -> String {
    format!(
        "{THROWER}
        func @main(%n: i64, %depth: i64) -> i64, f64, i64, i64 {{
        entry:
          %object = box %n
          %real = to_float f64 %n
          %word = mul %n, 1001
          {middle}
          %kept = unbox i64 %object
          return %x, %real, %word, %kept
        }}"
    )
}

const BY_EDGE: &str = "
      %x, %b, %c, %d, %threw, %e = try_call @work(%n, %depth)
      branch %threw, handler, next
    handler: cold
      poll
      %long = cast %e, Long
      %y = unbox i64 %long
      %x = sub %x, %y
      jump next
    next:";

#[test]
fn a_handler_gets_the_exception_and_its_own_values() {
    let as_values = "
        %a, %b, %c, %d, %threw, %e = try_call @work(%n, %depth)
        poll
        %is_long = is %e, Long
        %x = bitcast i64 %c
        %x = add %x, %a
        %x = add %x, %d
        %x = rotl %x, 3
        %flag = zext i64 %b
        %x = add %x, %flag
        %y = mul %x, 3
        %x = select %threw, %y, %x
        %x = select %is_long, %x, %word";
    // The exception is null after a return, though the call could end its block.
    let on_both_sides = "
          %x, %b, %c, %d, %threw, %e = try_call @work(%n, %depth)
          branch %threw, handler, next
        handler:
          poll
          jump next
        next:
          %is_long = is %e, Long
          %x = select %is_long, 100, %x";
    let indirect = BY_EDGE.replace(
        "%x, %b, %c, %d, %threw, %e = try_call @work(%n, %depth)",
        "%to = function_address @work
         %x, %b, %c, %d, %threw, %e = try_call_indirect %to(%n, %depth): (i64, i64) -> i64, bool, f64, i64",
    );
    for (variety, middle) in (0..).zip([BY_EDGE, as_values, on_both_sides, &indirect]) {
        agree(&around(middle), Setting::four(variety), &inputs());
    }
}

#[test]
fn a_handler_costs_a_return_nothing() {
    let listing = |call: &str, target| {
        let mut module = parse(&format!(
            "extern @g(i64) -> i64\nfunc @f(%n: i64) -> i64 {{\nentry:\n{call}
             next:\n%x = add %x, 1\nreturn %x\nhandler: cold\nthrow %e\n}}"
        ));
        let code = compile_module(&mut module, &Options::new().target(target)).unwrap().remove(0);
        let text = code.disassemble(&module);
        let words =
            text.lines().skip(1).map(|line| line.split_whitespace().nth(1).unwrap().to_owned());
        words.take_while(|word| word != "ret").collect::<Vec<_>>()
    };
    for target in [Target::X64Linux, Target::Aarch64Linux] {
        let plain = listing(
            "%x = call @g(%n)\n%e = const object null\nbranch false, handler, next",
            target,
        );
        let tried =
            listing("%x, %threw, %e = try_call @g(%n)\nbranch %threw, handler, next", target);
        assert_eq!(tried, plain);
    }
}

/// `@main` returns what `@inner` does, or else the bits of the exception.
fn catcher(inner: &str) -> (Program, phinch_hir::Module) {
    let mut module = parse(&format!(
        "func @main(%n: i64) -> i64, object|null, f64 {{\nentry:\n%real = to_float f64 %n
         %x, %threw, %e = try_call @inner(%n)\nreturn %x, %e, %real\n}}\n{inner}"
    ));
    // SAFETY: the only accesses are to a guard page.
    (unsafe { compile_trusted(&mut module, &Options::new()) }.unwrap(), module)
}

fn caught(exception: u64, argument: i64) -> Vec<Datum> {
    vec![Datum::I64(0), Datum::Object(exception), Datum::F64(argument as f64)]
}

const MAIN: FuncId = FuncId::new(0);

#[test]
fn the_runtime_and_its_helpers_throw() {
    struct Throws;
    impl Runtime for Throws {
        fn call(&mut self, _: &Program, _: FuncId, given: &[Datum]) -> Result<Vec<Datum>, Stop> {
            Err(Stop::Throw(given[0].bits()))
        }
    }
    extern "C" fn helper(mut context: HelperContext<'_, Throws>, word: u64) -> u64 {
        context.fail(Stop::Throw(word + 8));
        1
    }
    let (program, module) = catcher("extern @inner(i64) -> i64");
    assert_eq!(program.call(&mut Throws, MAIN, &[Datum::I64(64)]), Ok(caught(64, 64)));
    // SAFETY: it is a helper of that signature, for this runtime.
    unsafe { program.install_helper(&module, id(&module, "inner"), helper as *const ()) }.unwrap();
    assert_eq!(program.call(&mut Throws, MAIN, &[Datum::I64(64)]), Ok(caught(72, 64)));
}

#[test]
fn an_exception_passes_through_the_runtime_and_reaches_the_host() {
    struct Forwards(FuncId);
    impl Runtime for Forwards {
        fn call(&mut self, program: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            Ok(program.call(self, self.0, &[Datum::Object(24)])?)
        }
    }
    let (program, module) = catcher(
        "extern @inner(i64) -> i64\nfunc @raise(%e: object) -> i64 {\nentry:\nthrow %e at 5\n}",
    );
    let mut runtime = Forwards(id(&module, "raise"));
    assert_eq!(program.call(&mut runtime, MAIN, &[Datum::I64(1)]), Ok(caught(24, 1)));
    let error = program.call(&mut (), runtime.0, &[Datum::Object(24)]).unwrap_err();
    assert_eq!(error.to_string(), "in @raise: an exception was not caught");
    assert_eq!((error.stop, error.position), (Stop::Throw(24), Some(5)));
}

#[test]
fn a_trap_is_caught_if_the_runtime_has_an_exception_for_it() {
    struct Converts(Vec<(TrapCode, usize)>);
    impl Runtime for Converts {
        fn allocate(
            &mut self,
            _: &Program,
            _: phinch_hir::Kind,
            _: Option<phinch_hir::Class>,
            _: u64,
            _: u64,
        ) -> Result<u64, Stop> {
            Err(TrapCode::OutOfMemory.into())
        }

        fn exception_for(&mut self, program: &Program, trap: TrapCode) -> Option<u64> {
            program.visit_roots(|_| {});
            self.0.push((trap, program.backtrace().len()));
            Some(16)
        }
    }
    let page = guard_page();
    let fault = format!("%x = load i64 [ptr {page:#x}] faulting");
    let after_calls = format!("%y = call @same(%n)\n%z = call @same(%y)\n{fault}\n%x = add %x, %y");
    let bodies = [
        ("%x = div 7, %n", TrapCode::DivisionByZero),
        ("%y = call @same(%n)\n%x = div 7, %y\n%x = add %x, %n", TrapCode::DivisionByZero),
        (&fault, TrapCode::OutOfBounds),
        (&after_calls, TrapCode::OutOfBounds),
        ("%o = new Thing, 0, %n\n%x = call @keep(%o)", TrapCode::OutOfMemory),
        ("%x = call @inner(%n)\n%x = add %x, %n", TrapCode::StackOverflow),
    ];
    for (body, trap) in bodies {
        let (program, _) = catcher(&format!(
            "kind Thing\nextern @keep(Thing) -> i64\nfunc @same(%n: i64) -> i64 {{\nentry:\nreturn %n\n}}
             func @inner(%n: i64) -> i64 {{\nentry:\n{body}\nreturn %x\n}}"
        ));
        program.set_stack_limit(64 << 10);
        let mut runtime = Converts(Vec::new());
        assert_eq!(program.call(&mut runtime, MAIN, &[Datum::I64(0)]), Ok(caught(16, 0)), "{body}");
        let [(seen, frames)] = runtime.0[..] else { panic!("{:?}", runtime.0) };
        assert!(
            seen == trap && (frames == 2) == (trap != TrapCode::StackOverflow),
            "{seen} {frames}"
        );
        if trap != TrapCode::OutOfMemory {
            let error = program.call(&mut (), MAIN, &[Datum::I64(0)]).unwrap_err();
            assert_eq!((error.trap(), &*error.location), (Some(trap), "@inner"));
        }
    }
}
