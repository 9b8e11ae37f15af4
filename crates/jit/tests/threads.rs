//! Many threads on one copy of the code, while another changes it or stops them.

use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};
use phinch_jit::{
    Code, ObjectModel, Options, Program, Runtime, SharedCode, compile, compile_module,
    compile_trusted,
};
use phinch_testkit::target::guard_page;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::{fs, thread};

fn shared() -> Options {
    Options::new().shared(true)
}

fn compiled(source: &str) -> (Module, Vec<Code>) {
    let mut module = source.parse().unwrap();
    let code = compile_module(&mut module, &shared()).unwrap();
    (module, code)
}

fn installed(source: &str) -> SharedCode {
    let ((module, code), shared) = (compiled(source), SharedCode::new().unwrap());
    shared.install(&module, code).unwrap();
    shared
}

/// Gives each call to a closure.
struct Hook<F>(F);

impl<F: FnMut(&Program) -> Vec<Datum>> Runtime for Hook<F> {
    fn call(&mut self, program: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
        Ok((self.0)(program))
    }
}

const INNER: FuncId = FuncId::new(1);
const OUTER: FuncId = FuncId::new(2);

/// `@outer` calls `@inner` a hundred times, traps if that ever goes back, and returns its last
/// result. Each version declares more functions than the one before.
fn version(number: i64) -> String {
    let more: String = (0..number).map(|it| format!("extern @more{it}()\n")).collect();
    format!(
        "extern @hook() -> i64\nfunc @inner() -> i64 {{\nentry:\nreturn {number}\n}}
         func @outer() -> i64 {{\nentry:\n%last = call @hook()\n%n = copy 100\njump again
         again:\npoll\n%now = call @inner()\n%forward = ge %now, %last\nguard %forward else trap 1
         %last = copy %now\n%n = sub %n, 1\n%more = gt %n, 0\nbranch %more, again, out
         out:\nreturn %last\n}}\n{more}"
    )
}

#[test]
fn threads_run_code_while_it_is_declared_replaced_and_freed() {
    const VERSIONS: i64 = 200;
    let (code, newest) = (installed(&version(0)), AtomicI64::new(0));
    let size = code.code_bytes();
    let run = || {
        let program = code.attach();
        let mut least = Hook(|_: &Program| vec![Datum::I64(newest.load(SeqCst))]);
        let mut addresses = std::collections::BTreeSet::new();
        while program.call(&mut least, OUTER, &[]).unwrap() != [Datum::I64(VERSIONS)] {
            addresses.insert(program.code_address(OUTER));
            thread::yield_now();
        }
        addresses.len()
    };
    thread::scope(|scope| {
        let runners = [(); 3].map(|()| scope.spawn(run));
        for number in 1..=VERSIONS {
            let (module, mut batch) = compiled(&version(number));
            // Alone, `@inner` is patched into an `@outer` that is running.
            batch.truncate(1 + number as usize % 2);
            code.install(&module, batch).unwrap();
            newest.store(number, SeqCst);
            thread::yield_now();
        }
        let places = runners.map(|runner| runner.join().unwrap());
        assert!(places.iter().all(|&it| it < VERSIONS as usize / 2), "no room was used again");
    });
    code.remove(INNER).unwrap();
    assert!(code.code_bytes() < size);
    code.remove(OUTER).unwrap();
    assert_eq!(code.code_bytes(), 0);
}

#[test]
fn live_code_is_always_executable_and_never_writable() {
    let (code, (module, batch)) = (installed(&version(0)), compiled(&version(1)));
    let address = code.attach().code_address(OUTER).unwrap();
    let installer = thread::spawn(move || {
        (0..300).for_each(|_| code.install(&module, [batch[0].clone()]).unwrap());
        code
    });
    while !installer.is_finished() {
        for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
            let words: Vec<_> = line.splitn(3, ' ').collect();
            let (start, end) = words[0].split_once('-').unwrap();
            let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            assert!(!(start..end).contains(&address) || words[1] == "r-xp", "{line}");
        }
    }
    installer.join().unwrap();
}

#[test]
fn code_is_kept_for_a_frame_on_another_thread_whether_it_is_parked_or_not() {
    for parks in [false, true] {
        let (code, meeting) = (installed(&version(7)), Barrier::new(2));
        let size = code.code_bytes();
        let meet_twice = || (0..2).for_each(|_| _ = meeting.wait());
        thread::scope(|scope| {
            scope.spawn(|| {
                let program = code.attach();
                let mut hook = Hook(|program: &Program| {
                    if parks {
                        program.park(meet_twice)
                    } else {
                        meet_twice()
                    }
                    vec![Datum::I64(0)]
                });
                assert_eq!(program.call(&mut hook, OUTER, &[]), Ok(vec![Datum::I64(7)]));
                assert_eq!(code.code_bytes(), size);
            });
            meeting.wait();
            let (module, batch) = compiled(&version(7));
            let outer_size = batch[1].bytes().len();
            code.install(&module, batch).unwrap();
            // A thread that is not parked has not yet said that it has no frame of the old `@inner`.
            assert_eq!(code.code_bytes(), size + if parks { outer_size } else { size });
            meeting.wait();
        });
    }
}

#[test]
fn a_collector_stops_the_threads_and_others_walk_them() {
    let code = installed(
        "extern @done() -> bool
         func @hold(%kept: object) -> object {\nentry:\njump again\nagain:\npoll at 4
         %done = call @done() at 5\nbranch %done, out, again\nout:\nreturn %kept\n}",
    );
    let (is_done, calls, started) = (AtomicBool::new(false), AtomicU64::new(0), Barrier::new(4));
    let hold = |parks: bool| {
        let (program, mut is_first) = (code.attach(), true);
        let mut done = Hook(|program: &Program| {
            if std::mem::take(&mut is_first) {
                started.wait();
            }
            calls.fetch_add(1, SeqCst);
            if parks {
                program.park(thread::yield_now)
            } else {
                thread::yield_now()
            }
            vec![Datum::Bool(is_done.load(SeqCst))]
        });
        let id = program.thread_id();
        let kept = program.call(&mut done, FuncId::new(1), &[Datum::Object(8)]).unwrap();
        assert_eq!(kept, [Datum::Object(8 + 50 * 8 * (id + 1))]);
        assert_eq!(program.allocation_buffer(), 64 * id..1000);
    };
    thread::scope(|scope| {
        for parks in [false, false, true] {
            scope.spawn(move || hold(parks));
        }
        started.wait();
        for _ in 0..50 {
            let mut stopped = code.stop();
            let before = calls.load(SeqCst);
            assert_eq!(stopped.threads().len(), 3);
            thread::scope(|walkers| {
                for thread in stopped.threads() {
                    walkers.spawn(|| {
                        let id = thread.id();
                        thread.visit_roots(|root| *root += 8 * (id + 1));
                        thread.set_allocation_buffer(64 * id..1000);
                        assert!(matches!(thread.backtrace()[0].position, Some(4 | 5)));
                    });
                }
            });
            assert_eq!(calls.load(SeqCst), before);
        }
        is_done.store(true, SeqCst);
    });
}

#[test]
fn threads_that_stop_each_other_take_turns() {
    let (code, inside) = (installed("extern @f()"), AtomicU64::new(0));
    let work = || {
        let program = code.attach();
        for _ in 0..100 {
            program.park(|| {
                let _stopped = code.stop();
                assert_eq!(inside.fetch_add(1, SeqCst), 0);
                thread::yield_now();
                inside.fetch_sub(1, SeqCst);
            });
            assert_eq!(inside.load(SeqCst), 0);
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
}

#[test]
fn a_parked_program_cannot_be_used_and_is_fit_again_afterwards() {
    let program = installed(&version(3)).attach();
    let call = || program.call(&mut (), INNER, &[]);
    assert!(catch_unwind(AssertUnwindSafe(|| program.park(call))).is_err());
    assert_eq!(call(), Ok(vec![Datum::I64(3)]));
}

#[test]
fn each_thread_has_its_own_buffer_limit_interruptions_and_faults() {
    struct Model;
    impl ObjectModel for Model {
        fn header(
            &self,
            _: phinch_hir::Kind,
            _: Option<phinch_hir::Class>,
            _: u64,
            _: u64,
        ) -> Option<u64> {
            Some(77)
        }
    }
    struct TimeLimit;
    impl Runtime for TimeLimit {
        fn poll(&mut self, _: &Program) -> Result<(), Stop> {
            Err(Stop::OutOfFuel)
        }
    }
    let mut module: Module = "kind Cell
        func @make() -> Cell {\nentry:\npoll\n%cell = new Cell, 0, 8\nreturn %cell\n}
        func @deep() -> i64 {\nentry:\n%n = call @deep()\n%n = add %n, 1\nreturn %n\n}
        func @read(%p: ptr) -> i64 {\nentry:\n%n = load i64 [%p] faulting\nreturn %n\n}"
        .parse()
        .unwrap();
    // SAFETY: each thread gives a buffer, and the load faults.
    let first = unsafe { compile_trusted(&mut module, &shared().object_model(Model)) }.unwrap();
    let (code, [make, deep, read]) = (SharedCode::of(&first).unwrap(), [0, 1, 2].map(FuncId::new));
    first.interrupter().interrupt();
    let run = || {
        let (program, mut memory) = (code.attach(), [0u64; 4]);
        let start = memory.as_mut_ptr().expose_provenance() as u64;
        program.set_allocation_buffer(start..start + 32);
        let call = |function, arguments| program.call(&mut TimeLimit, function, arguments);
        assert_eq!(call(make, &[]), Ok(vec![Datum::Object(start + 8)]));
        assert_eq!((program.allocation_buffer().start, memory[0]), (start + 16, 77));
        assert_eq!(call(deep, &[]).unwrap_err().trap(), Some(TrapCode::StackOverflow));
        let guard = [Datum::Ptr(guard_page())];
        assert_eq!(call(read, &guard).unwrap_err().trap(), Some(TrapCode::OutOfBounds));
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(run)));
    assert_eq!(first.call(&mut TimeLimit, make, &[]).unwrap_err().stop, Stop::OutOfFuel);
}

#[test]
fn a_thread_sees_the_classes_that_were_declared_after_it_attached() {
    struct Model;
    impl ObjectModel for Model {
        fn kind_offset(&self) -> Option<i32> {
            Some(4)
        }
        fn class_field(&self) -> Option<phinch_hir::Access> {
            Some(phinch_hir::Access::at(0))
        }
    }
    let (code, (send, receive)) = (SharedCode::new().unwrap(), mpsc::channel::<u64>());
    let (program, (answer, answers)) = (code.attach(), mpsc::channel());
    thread::spawn(move || {
        for object in receive {
            let arguments = [Datum::Object((&raw const object).expose_provenance() as u64)];
            answer.send(program.call(&mut (), FuncId::new(0), &arguments).unwrap()).unwrap();
        }
    });
    for count in [3, 10, 100] {
        let classes: String = (2..count).map(|it| format!("class C{it}: C{}\n", it - 2)).collect();
        let mut module: Module = format!(
            "kind K\nclass C0: K\nclass C1: K\n{classes}
             func @is_odd(%o: K) -> bool {{\nentry:\n%odd = is %o, C1\nreturn %odd\n}}"
        )
        .parse()
        .unwrap();
        let batch = compile_module(&mut module, &shared().object_model(Model)).unwrap();
        // SAFETY: each object has a declared class.
        unsafe { code.install_trusted(&module, batch) }.unwrap();
        for class in [count - 2, count - 1] {
            send.send(class + 1).unwrap();
            assert_eq!(answers.recv().unwrap(), [Datum::Bool(class % 2 == 1)]);
        }
    }
}

#[test]
fn shared_code_and_other_code_do_not_mix() {
    let mut module: Module = version(1).parse().unwrap();
    let [plain, shared] =
        [Options::new(), shared()].map(|it| compile_module(&mut module, &it).unwrap());
    let errors = [
        Program::new().unwrap().install(&module, shared),
        SharedCode::new().unwrap().install(&module, plain),
    ];
    assert!(
        errors.iter().all(|it| it.as_ref().unwrap_err().to_string().contains("Options::shared"))
    );
    assert!(SharedCode::of(&compile(&mut module, &Options::new()).unwrap()).is_none());
}
