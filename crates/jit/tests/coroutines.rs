//! Stacks that are suspended, walked, and resumed in any order and on any thread.

use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};
use phinch_jit::{
    Coroutine, HelperContext, Options, Program, Resumed, Runtime, SharedCode, compile_module,
    compile_trusted,
};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::thread;

thread_local! {
    /// The bytes that this thread has allocated and not freed.
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        // SAFETY: the caller makes the promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        // SAFETY: the caller makes the promises.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// `@sum` yields a running total of what it is sent, until that is 0. `@keep` holds two references and
/// a field address while it is suspended.
const SOURCE: &str = "kind Cell
    extern @yield(i64) -> i64
    func @sum(%total: i64) -> i64 {
    entry:
      jump again
    again:
      poll
      %sent = call @yield(%total) at 7
      %total = add %total, %sent
      %more = ne %sent, 0
      branch %more, again, out
    out:
      return %total
    }
    func @keep(%first: Cell, %second: Cell) -> i64 {
    entry:
      %n = call @read_later(%second)
      %m = load i64 [%first]
      %sum = add %n, %m
      return %sum
    }
    func @read_later(%cell: Cell) -> i64 {
    entry:
      %sent = call @yield(0)
      %n = load i64 [%cell]
      %sum = add %n, %sent
      return %sum
    }
    func @deep() -> i64 {
    entry:
      %n = call @deep()
      %n = add %n, 1
      return %n
    }";
const YIELD: FuncId = FuncId::new(0);
const SUM: FuncId = FuncId::new(1);
const KEEP: FuncId = FuncId::new(2);
const DEEP: FuncId = FuncId::new(4);

struct Yields;

impl Runtime for Yields {
    fn call(&mut self, program: &Program, _: FuncId, given: &[Datum]) -> Result<Vec<Datum>, Stop> {
        Ok(vec![Datum::I64(program.suspend(given[0].bits())? as i64)])
    }

    fn poll(&mut self, program: &Program) -> Result<(), Stop> {
        Err(Stop::Invalid(format!("thread {}", program.thread_id())))
    }
}

fn program(is_shared: bool) -> (Module, Program) {
    let mut module = SOURCE.parse().unwrap();
    // SAFETY: each cell is a live word.
    let program = unsafe { compile_trusted(&mut module, &Options::new().shared(is_shared)) };
    (module, program.unwrap())
}

fn coroutine<'a>(
    program: &Program,
    body: impl FnOnce(&Program, u64) -> Result<u64, Stop> + 'a,
) -> Coroutine<'a> {
    // SAFETY: these tests need little stack, and move or forget only frames that allow it.
    unsafe { Coroutine::new(program, 256 << 10, body) }.unwrap()
}

fn sum(program: &Program) -> Coroutine<'static> {
    coroutine(program, |own, first| {
        Ok(own.call(&mut Yields, SUM, &[Datum::I64(first as i64)])?[0].bits())
    })
}

#[test]
fn coroutines_are_resumed_in_any_order() {
    for is_shared in [false, true] {
        let (program, mut random) = (program(is_shared).1, fastrand::Rng::with_seed(1));
        let mut all: Vec<_> = (0..20).map(|_| (sum(&program), 0)).collect();
        for sent in 1..1000 {
            let (coroutine, total) = &mut all[random.usize(..20)];
            *total += sent;
            assert_eq!(coroutine.resume(&program, sent), Ok(Resumed::Suspended(*total)));
        }
        for (mut coroutine, total) in all {
            assert_eq!(coroutine.backtrace()[0].position, Some(7));
            assert_eq!(coroutine.resume(&program, 0), Ok(Resumed::Finished(total)));
            assert!(coroutine.is_finished() && coroutine.resume(&program, 0).is_err());
        }
        assert!(program.suspend(0).is_err());
        assert!(sum(&program).resume(&self::program(is_shared).1, 1).is_err());
    }
}

#[test]
fn a_coroutine_goes_on_with_the_state_of_the_thread_that_resumes_it() {
    let first = program(true).1;
    let (code, mut coroutine) = (SharedCode::of(&first).unwrap(), sum(&first));
    assert_eq!(coroutine.resume(&first, 1), Ok(Resumed::Suspended(1)));
    // If it still read the first thread's state, its next `poll` would fail.
    first.interrupter().interrupt();
    for id in 1..4 {
        let resume = || {
            let program = code.attach();
            assert_eq!(coroutine.resume(&program, 1), Ok(Resumed::Suspended(1 + id)));
            if id == 3 {
                program.interrupter().interrupt();
                assert_eq!(coroutine.resume(&program, 1), Err(Stop::Invalid("thread 3".into())));
            }
        };
        thread::scope(|scope| _ = scope.spawn(resume));
    }
}

#[test]
fn a_hundred_thousand_suspended_coroutines_survive_a_moving_collection() {
    const COUNT: usize = 100_000;
    extern "C" fn suspend(mut context: HelperContext<'_, ()>, word: u64) -> u64 {
        context.program().suspend(word).unwrap_or_else(|stop| {
            context.fail(stop);
            0
        })
    }
    let (module, program) = program(true);
    // SAFETY: the helper has the signature, and every call's runtime is `()`.
    unsafe { program.install_helper(&module, YIELD, suspend as *const ()) }.unwrap();
    let mut space: Vec<u64> = (0..2 * COUNT as u64).collect();
    let (mut all, before) = (Vec::with_capacity(COUNT), ALLOCATED.get());
    for cells in space.chunks(2) {
        let body = |own: &Program, first: u64| {
            Ok(own.call(&mut (), KEEP, &[first, first + 8].map(Datum::Object))?[0].bits())
        };
        // SAFETY: the helper needs little stack, and each coroutine runs to its end on this thread.
        let coroutine = all.push_mut(unsafe { Coroutine::new(&program, 32 << 10, body) }.unwrap());
        let first = cells.as_ptr().expose_provenance() as u64;
        assert_eq!(coroutine.resume(&program, first), Ok(Resumed::Suspended(0)));
    }
    let each = (ALLOCATED.get() - before) as usize / COUNT + size_of::<Coroutine<'_>>();
    println!("{each} bytes each");
    assert!(each <= 256, "{each} bytes each");

    let (old, mut moved) = (space.as_ptr().addr() as u64, Vec::with_capacity(2 * COUNT));
    for coroutine in all.iter_mut().rev() {
        coroutine.visit_roots(|root| {
            let word = std::mem::replace(&mut space[(*root - old) as usize / 8], u64::MAX);
            *root = std::ptr::from_mut(moved.push_mut(word)).expose_provenance() as u64;
        });
    }
    assert_eq!(moved.len(), 2 * COUNT);
    for (index, mut coroutine) in (0..).zip(all) {
        assert_eq!(coroutine.resume(&program, 5), Ok(Resumed::Finished(4 * index + 1 + 5)));
    }
}

#[test]
fn a_walk_on_a_coroutine_takes_in_the_stacks_that_wait_for_it() {
    /// Runs `@keep` on a coroutine of its own, or at last counts the roots.
    struct Nests(u32);
    impl Runtime for Nests {
        fn call(&mut self, program: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            let mut count = 0;
            if self.0 == 0 {
                program.visit_roots(|_| count += 1);
                assert_eq!(program.backtrace().len(), 6);
            } else if let Resumed::Finished(inner) =
                coroutine(program, |own, _| keep(own, self.0 - 1)).resume(program, 0)?
            {
                count = inner;
            }
            Ok(vec![Datum::I64(count as i64)])
        }
    }
    fn keep(program: &Program, depth: u32) -> Result<u64, Stop> {
        static ZERO: u64 = 0;
        let cell = Datum::Object((&raw const ZERO).expose_provenance() as u64);
        Ok(program.call(&mut Nests(depth), KEEP, &[cell; 2])?[0].bits())
    }
    assert_eq!(keep(&program(false).1, 2), Ok(6));
}

#[test]
fn a_suspended_frame_keeps_its_code_until_it_ends_or_is_dropped() {
    for is_shared in [false, true] {
        let (mut module, program) = program(is_shared);
        let code = compile_module(&mut module, &Options::new().shared(is_shared)).unwrap();
        let (size, mut both) = (program.code_bytes(), [sum(&program), sum(&program)]);
        both.iter_mut().for_each(|it| _ = it.resume(&program, 1));
        // SAFETY: it is the same code again.
        (0..3).for_each(|_| unsafe { program.install_trusted(&module, code.clone()) }.unwrap());
        let [mut first, second] = both;
        assert_eq!(first.resume(&program, 2), Ok(Resumed::Suspended(3)));
        assert_eq!(first.resume(&program, 0), Ok(Resumed::Finished(3)));
        assert_eq!(program.code_bytes(), size + code[0].bytes().len());
        drop(second);
        // This thread's own stack has its say when a call ends.
        assert!(program.call(&mut (), DEEP, &[]).is_err());
        assert_eq!(program.code_bytes(), size);
    }
}

#[test]
fn a_coroutine_overflows_panics_and_is_cancelled_without_harm() {
    let program = program(false).1;
    let mut deep = coroutine(&program, |own, _| Ok(own.call(&mut (), DEEP, &[])?[0].bits()));
    assert_eq!(deep.resume(&program, 0), Err(TrapCode::StackOverflow.into()));

    let mut panics = coroutine(&program, |_, _| std::panic::resume_unwind(Box::new(42)));
    let payload = catch_unwind(AssertUnwindSafe(|| panics.resume(&program, 0))).unwrap_err();
    assert_eq!((payload.downcast_ref(), panics.is_finished()), (Some(&42), true));

    let owned = Rc::new(());
    for starts in [false, true] {
        let held = owned.clone();
        let mut holder = coroutine(&program, move |own, _| {
            let _held = held;
            Ok(own.call(&mut Yields, SUM, &[Datum::I64(0)])?[0].bits())
        });
        if starts {
            holder.resume(&program, 0).unwrap();
        }
        assert_eq!(Rc::strong_count(&owned), 2);
        holder.cancel(&program);
        assert_eq!(Rc::strong_count(&owned), 1);
    }
    assert_eq!(program.call(&mut (), DEEP, &[]).unwrap_err().trap(), Some(TrapCode::StackOverflow));
}
