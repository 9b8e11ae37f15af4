//! Calls that end without a result, and leave the program fit for more.

use crate::{id, parse};
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use phinch_hir::{Datum, FuncId, Stop, TrapCode};
use phinch_jit::{Options, Program, Runtime, compile, compile_module, compile_trusted};
use phinch_testkit::target::{self, guard_page};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, process, thread};

const FIRST: FuncId = FuncId::new(0);

fn program(source: &str) -> Program {
    compile(&mut parse(source), &Options::new()).unwrap()
}

#[test]
fn division_by_zero_names_its_function_and_position() {
    let program = program(
        "func @main(%n: i64) -> i64 {\nentry:\n%q = call @ratio(%n) at 3\nreturn %q\n}
         func @ratio(%n: i64) -> i64 {\nentry:\n%q = div 100, %n at 12\nreturn %q\n}",
    );
    let error = program.call(&mut (), FIRST, &[Datum::I64(0)]).unwrap_err();
    assert_eq!(error.to_string(), "in @ratio: trap: division by zero");
    assert_eq!((error.trap(), error.position), (Some(TrapCode::DivisionByZero), Some(12)));
    assert_eq!(program.call(&mut (), FIRST, &[Datum::I64(7)]), Ok(vec![Datum::I64(14)]));
}

fn recursion(frame: u32) -> Program {
    let mut module = parse(&format!(
        "func @depth(%n: i64) -> i64 {{\nentry:\n%p = stack_slot {frame}\nstore [%p], 1
         %last = eq %n, 0\nbranch %last, bottom, deeper\nbottom:\nreturn 0
         deeper:\n%m = sub %n, 1\n%below = call @depth(%m)\n%one = load i64 [%p]
         %depth = add %below, %one\nreturn %depth\n}}"
    ));
    // SAFETY: the function touches only its own slot, which the optimiser would remove.
    unsafe { compile_trusted(&mut module, &Options::new().optimize(false)) }.unwrap()
}

fn depth(program: &Program, depth: i64) -> Result<Vec<Datum>, Stop> {
    Ok(program.call(&mut (), FIRST, &[Datum::I64(depth)])?)
}

const OVERFLOW: Result<Vec<Datum>, Stop> = Err(Stop::Trap(TrapCode::StackOverflow));

#[test]
fn deep_recursion_traps_on_any_stack_with_any_frame() {
    for (stack, frame) in [(64 << 10, 8), (1 << 20, 1000), (1 << 20, 5000), (8 << 20, 1 << 20)] {
        let run = move || {
            assert_eq!(depth(&recursion(1 << 29), 0), OVERFLOW);
            let program = recursion(frame);
            assert_eq!(depth(&program, -1), OVERFLOW);
            assert_eq!(depth(&program, 3), Ok(vec![Datum::I64(3)]));
        };
        thread::Builder::new().stack_size(stack).spawn(run).unwrap().join().unwrap();
    }
    let program = recursion(1000);
    assert!(depth(&program, 100).is_ok());
    program.set_stack_limit(50_000);
    assert_eq!(depth(&program, 100), OVERFLOW);
}

#[test]
fn endless_resumption_traps_too() {
    assert_eq!(depth(&program("func @f(%n: i64) -> i64 {\nentry:\nresume @f(%n)\n}"), 0), OVERFLOW);
}

#[test]
fn a_panic_in_the_runtime_passes_through_compiled_frames() {
    struct Panics;
    impl Runtime for Panics {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            std::panic::resume_unwind(Box::new(42))
        }
    }
    let program = program("extern @g()\nfunc @f() {\nentry:\ncall @g()\nreturn\n}");
    for _ in 0..2 {
        let call = AssertUnwindSafe(|| program.call(&mut Panics, FuncId::new(1), &[]));
        assert_eq!(catch_unwind(call).unwrap_err().downcast_ref(), Some(&42));
    }
}

#[test]
fn another_thread_interrupts_an_endless_loop() {
    struct TimeLimit;
    impl Runtime for TimeLimit {
        fn poll(&mut self, _: &Program) -> Result<(), Stop> {
            Err(Stop::OutOfFuel)
        }
    }
    let program = program("func @spin() {\nentry:\njump again\nagain:\npoll\njump again\n}");
    let interrupter = program.interrupter();
    thread::spawn(move || interrupter.interrupt());
    assert_eq!(program.call(&mut TimeLimit, FIRST, &[]).unwrap_err().stop, Stop::OutOfFuel);
}

#[test]
fn a_frame_past_the_limit_is_refused() {
    let source = "func @f() -> ptr {\nentry:\n%p = stack_slot 2147483647\nreturn %p\n}";
    let error = compile_module(&mut parse(source), &Options::new()).unwrap_err();
    assert_eq!(error.to_string(), "in @f: its frame needs more than 1073741824 bytes");
}

#[test]
fn an_access_to_a_guard_page_traps() {
    let guard = guard_page();
    for body in [
        "%x = load i64 [%p] faulting at 5",
        "%x = load f64 [%p] faulting at 5",
        "store [%p], %n faulting at 5",
        "%x = load i64 [%p] faulting at 5\n%n = add %n, %x at 6",
        "%x = load i64 [%p] faulting at 5\n%y = add %x, 1\nstore [%p], %y faulting at 6",
        "%x = load i64 [%p] faulting at 5\n%y = and %x, 1\n%c = eq %y, 0\nguard %c else trap 1",
        "%x = load i64 [%p] faulting at 5\n%y = load i64 [%p]\n%n = add %y, %x",
        "%x = load i64 [%p] faulting at 5\n%y = load i64 [%p] faulting at 6\n%n = add %y, %x",
        "%x = load i64 [%p] faulting at 5\n%y = wrap i32 %x\n%n = zext i64 %y",
    ] {
        let mut module =
            parse(&format!("func @f(%p: ptr, %n: i64) -> i64 {{\nentry:\n{body}\nreturn %n\n}}"));
        // SAFETY: each access is to the first page, or faults on the second.
        let program = unsafe { compile_trusted(&mut module, &Options::new()) }.unwrap();
        let call = |address| program.call(&mut (), FIRST, &[Datum::Ptr(address), Datum::I64(0)]);
        for address in [guard, guard - 7] {
            let error = call(address).unwrap_err();
            assert_eq!(
                (error.trap(), error.position),
                (Some(TrapCode::OutOfBounds), Some(5)),
                "{body}"
            );
        }
        assert!(call(guard - 8).is_ok());
        // SAFETY: the word is in the first page.
        unsafe { ((guard - 8) as *mut u64).write(0) };
    }
}

/// Runs a test again in a process of its own, and requires `signal` to end that. Returns whether
/// this is that process, which leaves no core file.
fn is_doomed_child(test: &str, signal: i32) -> bool {
    const CHILD: &str = "PHINCH_TEST_CRASH";
    if env::var_os(CHILD).is_some() {
        // SAFETY: it changes only what happens after a crash.
        return unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) } == 0;
    }
    let mut child = target::command(env::current_exe().unwrap());
    let output = child.arg(test).env(CHILD, "1").env("RUST_BACKTRACE", "0").output().unwrap();
    assert_eq!(output.status.signal(), Some(signal), "{output:?}");
    false
}

#[test]
fn any_other_fault_still_ends_the_process() {
    if !is_doomed_child("any_other_fault", libc::SIGSEGV) {
        return;
    }
    let mut module = parse(
        "func @f(%p: ptr) {\nentry:\n%x = load i64 [%p - 8] faulting\nstore [%p], %x\nreturn\n}",
    );
    // SAFETY: it is not safe, and this process exists to crash.
    let program = unsafe { compile_trusted(&mut module, &Options::new()) }.unwrap();
    _ = program.call(&mut (), id(&module, "f"), &[Datum::Ptr(guard_page())]);
}

fn coroutine(body: impl FnOnce(&Yielder<(), ()>) + 'static) -> Coroutine<(), (), ()> {
    Coroutine::with_stack(DefaultStack::new(256 << 10).unwrap(), |yielder, ()| body(yielder))
}

#[test]
fn deep_recursion_traps_on_a_coroutine() {
    let mut deep = coroutine(|_| {
        let program = recursion(1000);
        assert_eq!(depth(&program, 40), OVERFLOW);
        program.set_stack_limit(128 << 10);
        assert_eq!(
            (depth(&program, 40), depth(&program, -1)),
            (Ok(vec![Datum::I64(40)]), OVERFLOW)
        );
    });
    assert!(deep.resume(()).as_return().is_some());
}

#[test]
fn a_large_frame_does_not_step_over_a_guard_page() {
    if !is_doomed_child("a_large_frame", libc::SIGSEGV) {
        return;
    }
    // Nothing but the probes touches the frame.
    let program = program("func @f() -> ptr {\nentry:\n%p = stack_slot 1000000\nreturn %p\n}");
    program.set_stack_limit(usize::MAX);
    coroutine(move |_| _ = program.call(&mut (), FIRST, &[])).resume(());
}

#[test]
fn calls_that_do_not_nest_end_the_process() {
    struct Suspends<'a>(&'a Yielder<(), ()>);
    impl Runtime for Suspends<'_> {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            self.0.suspend(());
            Ok(Vec::new())
        }
    }
    if !is_doomed_child("calls_that_do_not_nest", libc::SIGABRT) {
        return;
    }
    let program = &*Box::leak(Box::new(program("extern @suspend()")));
    let [mut first, mut second] = [(); 2].map(|()| {
        coroutine(|yielder| _ = program.call(&mut Suspends(yielder), FIRST, &[]).unwrap())
    });
    first.resume(());
    second.resume(());
    first.resume(());
    process::exit(0);
}
