//! Frames that leave because their function is invalidated, and guards that leave for good.

use crate::{id, parse};
use phinch_hir::{Datum, Exit, FuncId, Module, Stop};
use phinch_jit::{
    Coroutine, Options, Outcome, Program, Resumed, Runtime, SharedCode, compile, compile_module,
};

const FIRST: FuncId = FuncId::new(0);

/// Does as it is told when it is called or polled, and notes each exit.
#[derive(Default)]
struct Host {
    invalidates: bool,
    throws: bool,
    suspends: bool,
    exits: Vec<(Exit, Vec<Datum>)>,
}

impl Runtime for Host {
    fn call(&mut self, program: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
        if self.suspends {
            program.suspend(0)?;
        }
        self.poll(program)?;
        if self.throws { Err(Stop::Throw(40)) } else { Ok(vec![Datum::I64(5)]) }
    }

    fn poll(&mut self, program: &Program) -> Result<(), Stop> {
        if self.invalidates {
            assert!(program.invalidate(FIRST).unwrap());
            // A walk still finds its way through the frames.
            assert!(program.backtrace().iter().all(|frame| frame.function == FIRST));
            program.visit_roots(|root| *root += 1000);
        }
        Ok(())
    }

    fn deoptimize(
        &mut self,
        _: &Program,
        _: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        self.exits.push((exit, state.to_vec()));
        Ok(vec![Datum::I64(-(self.exits.len() as i64))])
    }
}

fn module(middle: &str) -> Module {
    parse(&format!(
        "func @f(%n: i64, %o: object) -> i64 {{\nentry:\n%real = to_float f64 %n
         %frame = frame deoptimize 3(%n, %real, %o)\n{middle}\nreturn %x\n}}
         extern @host() -> i64\nextern @wide(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64 tail"
    ))
}

const ARGUMENTS: [Datum; 2] = [Datum::I64(2), Datum::Object(8)];

#[test]
fn a_frame_leaves_with_its_state_and_the_results_of_its_call() {
    let by_edge = "%x, %threw, %e = try_call @host(%frame)\nbranch %threw, handler, next\nhandler:\nreturn 77\nnext:";
    let wide = "@wide(1, 2, 3, 4, 5, 6, 7, 8, 9, %frame)";
    let (returned, thrown) = (
        [Datum::I64(5), Datum::Bool(false), Datum::NULL],
        [Datum::I64(0), Datum::Bool(true), Datum::Object(40)],
    );
    let cases: [(&str, bool, i64, &[Datum]); 7] = [
        ("%x = call @host(%frame)", false, 5, &returned[..1]),
        (&format!("%x = call {wide}"), false, 5, &returned[..1]),
        ("poll %frame\n%x = const i64 6", false, 6, &[]),
        (by_edge, false, 5, &returned),
        (by_edge, true, 77, &thrown),
        (&format!("%x, %threw, %e = try_call {wide}"), false, 5, &returned),
        (&format!("%x, %threw, %e = try_call {wide}"), true, 0, &thrown),
    ];
    for (middle, throws, usual, results) in cases {
        for registers in [3, 32] {
            let program =
                compile(&mut module(middle), &Options::new().register_limit(registers)).unwrap();
            let run = |host: &mut Host| {
                program.interrupter().interrupt();
                program.call(host, FIRST, &ARGUMENTS).unwrap()
            };
            assert_eq!(
                run(&mut Host { throws, ..Host::default() }),
                [Datum::I64(usual)],
                "{middle}"
            );

            let mut host = Host { invalidates: true, throws, ..Host::default() };
            assert_eq!(run(&mut host), [Datum::I64(-1)], "{middle}");
            let state = [&[Datum::I64(2), Datum::F64(2.0), Datum::Object(1008)], results].concat();
            assert_eq!(host.exits, [(Exit::Deoptimize(3), state)], "{middle}");
            assert_eq!(program.code_bytes(), 0);
        }
    }
}

#[test]
fn every_frame_of_the_function_leaves_in_turn() {
    let middle =
        "%last = eq %n, 0\nbranch %last, bottom, deeper\nbottom:\n%y = call @host()\nreturn %y
                  deeper:\n%less = sub %n, 1\n%x = call @f(%less, %o, %frame)";
    let program = compile(&mut module(middle), &Options::new()).unwrap();
    let mut host = Host { invalidates: true, ..Host::default() };
    assert_eq!(program.call(&mut host, FIRST, &ARGUMENTS), Ok(vec![Datum::I64(-2)]));
    // The innermost call carries no frame state, and so goes on.
    let seen: Vec<_> = host.exits.iter().map(|it| (it.1[0], it.1[3])).collect();
    assert_eq!(seen, [(Datum::I64(1), Datum::I64(5)), (Datum::I64(2), Datum::I64(-1))]);
}

#[test]
fn a_suspended_frame_leaves_when_it_is_resumed() {
    let program = compile(&mut module("%x = call @host(%frame)"), &Options::new()).unwrap();
    let body = |program: &Program, _| {
        Ok(program.call(&mut Host { suspends: true, ..Host::default() }, FIRST, &ARGUMENTS)?[0]
            .bits())
    };
    // SAFETY: it stays on this thread, and runs to its end.
    let mut coroutine = unsafe { Coroutine::new(&program, 256 << 10, body) }.unwrap();
    assert_eq!(coroutine.resume(&program, 0), Ok(Resumed::Suspended(0)));
    assert!(program.invalidate(FIRST).unwrap());
    assert_eq!(coroutine.resume(&program, 0), Ok(Resumed::Finished(u64::MAX)));
}

#[test]
fn another_thread_ends_an_endless_loop() {
    let module = module("%x = const i64 0\njump again\nagain:\npoll %frame\njump again\nnever:");
    let code = SharedCode::new().unwrap();
    code.install(
        &module,
        compile_module(&mut module.clone(), &Options::new().shared(true)).unwrap(),
    )
    .unwrap();
    struct Started(std::sync::mpsc::Sender<()>, Host);
    impl Runtime for Started {
        fn poll(&mut self, _: &Program) -> Result<(), Stop> {
            self.0.send(()).unwrap();
            Ok(())
        }

        fn deoptimize(
            &mut self,
            program: &Program,
            function: FuncId,
            exit: Exit,
            state: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            self.1.deoptimize(program, function, exit, state)
        }
    }
    let ((sender, started), program) = (std::sync::mpsc::channel(), code.attach());
    program.interrupter().interrupt();
    let thread = std::thread::spawn(move || {
        program.call(&mut Started(sender, Host::default()), FIRST, &ARGUMENTS)
    });
    started.recv().unwrap();
    assert!(code.invalidate(id(&module, "f")).unwrap());
    assert_eq!(thread.join().unwrap(), Ok(vec![Datum::I64(-1)]));
}

#[test]
fn a_frame_that_cannot_leave_when_it_hears_leaves_at_its_next_poll() {
    /// Invalidates as another thread would, during its first call.
    struct Meanwhile(Option<SharedCode>, Host);
    impl Runtime for Meanwhile {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            assert!(self.0.take().unwrap().invalidate(FIRST).unwrap());
            Ok(Vec::new())
        }

        fn deoptimize(
            &mut self,
            program: &Program,
            function: FuncId,
            exit: Exit,
            state: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            self.1.deoptimize(program, function, exit, state)
        }
    }
    for callee in ["quick", "quiet"] {
        let mut module = parse(&format!(
            "func @f() -> i64 {{\nentry:\n%frame = frame deoptimize 1()\ncall @{callee}()\npoll %frame\nreturn 1\n}}
             func @quiet() readonly {{\nentry:\ncall @quick()\npoll\nreturn\n}}
             extern @quick() nocollect"
        ));
        let (code, options) = (SharedCode::new().unwrap(), Options::new().shared(true));
        let compiled = compile_module(&mut module, &options.optimize(false)).unwrap();
        code.install(&module, compiled).unwrap();
        let results =
            code.attach().call(&mut Meanwhile(Some(code.clone()), Host::default()), FIRST, &[]);
        assert_eq!(results, Ok(vec![Datum::I64(-1)]), "{callee}");
    }
}

#[test]
fn only_the_outermost_frame_leaves_for_good() {
    let mut module = parse(
        "func @outer(%n: i64) -> i64 {\nentry:\n%x = call @inner(%n)\n%fine = ge %x, 0
         guard %fine else deoptimize 1(%x, %n)\nreturn %x\n}
         func @inner(%n: i64) -> i64 {\nentry:\n%fine = ge %n, 0\nguard %fine else deoptimize 2(%n)\nreturn %n\n}",
    );
    let (program, mut host) = (compile(&mut module, &Options::new()).unwrap(), Host::default());
    let mut enter = |n| program.call_or_leave(&mut host, FIRST, &[Datum::I64(n)]).unwrap();
    assert_eq!(enter(4), Outcome::Returned(vec![Datum::I64(4)]));
    let Outcome::Left(left) = enter(-9) else { panic!("the guard fails") };
    assert_eq!((left.function, left.exit), (FIRST, Exit::Deoptimize(1)));
    assert_eq!(left.state, [Datum::I64(-1), Datum::I64(-9)]);
    assert_eq!(host.exits, [(Exit::Deoptimize(2), vec![Datum::I64(-9)])]);
}
