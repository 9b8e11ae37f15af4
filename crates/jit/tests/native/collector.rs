//! Roots, type tests and frame states.

use crate::heap::{self, Heap, Setting};
use crate::{agree, id, parse};
use phinch_hir::{Datum, Exit, FuncId, Stop};
use phinch_jit::{Program, Runtime};
use std::cell::Cell;
use std::ptr;

/// Each level keeps an object and an address inside it across a call of `@down`.
const LEVELS: &str = "
    kind Cell
    extern @down(i64) -> i64
    func @main(%depth: i64) -> i64 {
    entry:
      %cell = new Cell, 0, 16
      store [%cell], %depth
      %inner = field %cell, 8
      store [%inner], 100
      %below = call @between(%depth)
      %own = load i64 [%cell]
      %hundred = load i64 [%inner]
      %sum = add %below, %own
      %sum = add %sum, %hundred
      return %sum
    }
    ; It leaves its caller's registers where they are, or saves just some.
    func @between(%depth: i64) -> i64 {
    entry:
      %last = eq %depth, 0
      branch %last, bottom, deeper
    bottom:
      poll
      return 0
    deeper:
      %next = sub %depth, 1
      %odd = and %depth, 1
      %direct = eq %odd, 1
      branch %direct, inside, outside
    inside:
      %sum = call @main(%next)
      return %sum
    outside:
      %sum = call @down(%next)
      return %sum
    }";
const MAIN: FuncId = FuncId::new(1);

fn down(heap: &mut Heap, program: &Program, depth: &[Datum]) -> Result<Vec<Datum>, Stop> {
    heap.collect(program);
    Ok(program.call(heap, MAIN, depth)?)
}

#[test]
fn roots_are_found_where_rust_and_compiled_frames_alternate() {
    let module = parse(LEVELS);
    assert_eq!(id(&module, "main"), MAIN);
    for setting in Setting::four(0).chain(Setting::four(4)) {
        let sum = heap::run(&module, setting, down, &[Datum::I64(20)]);
        assert_eq!(sum, Ok(vec![Datum::I64(210 + 2100)]), "{setting:?}");
    }
}

#[test]
fn a_function_collects_and_deoptimises_before_its_frame_is_whole() {
    // `%early` is in a saved register from the start, and `%late` only once a call is certain.
    let source = "
        kind Long boxes i64
        func @general(%early: Long) -> i64 {
        entry:
          poll
          %n = unbox i64 %early
          return %n
        }
        func @main(%n: i64) -> i64 {
        entry:
          %early = box %n
          poll
          %fine = ne %n, -7
          guard %fine else resume @general(%early)
          %last = le %n, 0
          branch %last, bottom, deeper
        bottom:
          %n = unbox i64 %early
          return %n
        deeper:
          %n = sub %n, 10
          %late = box %n
          %sum = call @main(%n)
          %a = unbox i64 %early
          %b = unbox i64 %late
          %a = mul %a, %b
          %sum = add %sum, %a
          return %sum
        }";
    agree(source, Setting::four(1), &[-7, 0, 33, 40].map(|n| vec![Datum::I64(n)]));
}

thread_local! {
    static CURRENT: Cell<(*mut Heap, *const Program)> = const { Cell::new((ptr::null_mut(), ptr::null())) };
}

/// Lets the runtime and a native function both reach the heap.
struct Shared;

fn with_current<T>(action: impl FnOnce(&mut Heap, &Program) -> T) -> T {
    let (heap, program) = CURRENT.get();
    // SAFETY: the test sets both for the length of its call, and no action runs compiled code.
    unsafe { action(&mut *heap, &*program) }
}

impl Runtime for Shared {
    fn poll(&mut self, _: &Program) -> Result<(), Stop> {
        with_current(Heap::poll)
    }
}

extern "C" fn native_down(depth: i64) -> i64 {
    let main = with_current(|heap, program| {
        heap.collect(program);
        program.interrupter().interrupt();
        program.address(MAIN).unwrap()
    });
    // SAFETY: this is the signature of `@main`, and a call is in progress.
    unsafe { std::mem::transmute::<u64, extern "C" fn(i64) -> i64>(main)(depth) }
}

#[test]
fn a_native_function_collects_and_calls_back() {
    let (mut module, mut heap) = (parse(LEVELS), Heap::new(false));
    let program = heap.compile(&mut module, Setting::default());
    // SAFETY: the signatures agree, and the function holds nothing that needs dropping.
    unsafe { program.install_native(&module, id(&module, "down"), native_down as *const ()) }
        .unwrap();
    CURRENT.set((&raw mut heap, &raw const program));
    let sum = program.call(&mut Shared, MAIN, &[Datum::I64(20)]);
    assert_eq!((sum, heap.collections), (Ok(vec![Datum::I64(210 + 2100)]), 11));
}

#[test]
fn a_loop_that_uses_only_element_addresses_keeps_its_array() {
    let source = "
        kind Array
        func @main(%n: i64) -> i64 {
        entry:
          %bytes = mul %n, 8
          %array = new Array, 0, %bytes
          %at = field %array, 0
          %sum = const i64 0
          jump head
        head:
          store [%at], %n
          poll
          %back = load i64 [%at]
          %sum = add %sum, %back
          %at = field %at, 8
          %n = sub %n, 1
          %more = gt %n, 0
          branch %more, head, done
        done:
          return %sum
        }";
    agree(source, Setting::four(0), &[vec![Datum::I64(50)]]);
}

#[test]
fn a_new_object_is_clear_wherever_it_is_not_written() {
    let fillings = [
        "store [%o], %r",
        "store [%o + 8], %r\nstore [%o + 24], %r",
        "store [%o + 4], %r",
        "store.u8 [%o + 16], %r",
        "store [%o + 8], i32 7",
        "%early = load i64 [%o]\nstore [%o], %r\n%r = add %r, %early",
        "%f = field %o, 8\n%early = load i64 [%f]\nstore [%o + 8], %r\n%r = add %r, %early",
    ];
    for words in [1, 2, 3, 28, 29, 30, 31, 100] {
        for filling in fillings {
            let sum: String = (0..words + 3)
                .map(|word| format!("%w = load i64 [%o + {}]\n%r = add %r, %w\n", 8 * word))
                .collect();
            let source = format!(
                "kind Blob\nfunc @main(%r: i64) -> i64 {{\nentry:\n%o = new Blob, 0, {}
                 {filling}\n{sum}return %r\n}}",
                8 * (words + 3)
            );
            agree(&source, [Setting::default()], &[vec![Datum::I64(-3)]]);
        }
    }
}

#[test]
fn the_collector_finds_null_in_a_field_that_is_stored_later() {
    let collect: heap::Extern = |heap, program, _| {
        heap.collect(program);
        program.interrupter().interrupt();
        Ok(Vec::new())
    };
    for between in ["poll", "call @collect()"] {
        let module = parse(&format!(
            "kind Cell\nextern @collect()\nfunc @main() -> bool {{\nentry:\ncall @collect()
             %o = new Cell, 1, 0\n{between}\nstore [%o], null
             %held = load Cell|null [%o]\n%is_null = eq %held, null\nreturn %is_null\n}}"
        ));
        let result = heap::run(&module, Setting::default(), collect, &[]);
        assert_eq!(result, Ok(vec![Datum::Bool(true)]));
    }
}

#[test]
fn every_object_against_every_type() {
    let objects =
        ["box i32 5", "box i64 5", "new Shape, 0, 0", "new Circle, 0, 0", "new Dot, 0, 0"];
    let objects =
        [&objects[..], &["new Square, 0, 0", "new Text, 0, 0", "object origin", "copy null"]];
    let objects = objects.concat();
    let labels: Vec<_> = (0..objects.len()).map(|index| format!("b{index}")).collect();
    let makers: String = labels
        .iter()
        .zip(&objects)
        .map(|(at, it)| format!("{at}:\n%o = {it}\njump test\n"))
        .collect();
    let inputs: Vec<_> = (0..objects.len() as i64).map(|it| vec![Datum::I64(it)]).collect();
    let types = "Small Long Small|Text Long|Text object null Text|null object~Instance object~Small \
                 Shape Circle Square|null Instance<mortal> Instance<immortal>";
    for ty in types.split(' ').chain(["Instance<exact Circle>", "Instance<is origin>"]) {
        let source = format!(
            "kind Small immortal boxes i32\nkind Long boxes i64\nkind Instance\nkind Text
             class Shape: Instance\nclass Circle: Shape\nclass Square: Shape\nclass Dot: Circle
             object origin: Circle
             func @failed(%is: bool) -> (bool, bool) {{\nentry:\nreturn %is, false\n}}
             func @main(%which: i64) -> (bool, bool) {{\nentry:\nswitch %which, [{}], b0\n{makers}
             test:\n%is = is %o, {ty}\n%x = guard_type %o, {ty} else resume @failed(%is)
             return %is, true\n}}",
            labels.join(", ")
        );
        agree(&source, Setting::four(0), &inputs);
        // What a branch has found out shortens the test that follows it.
        for first in ["eq %o, null", "ne %o, null", "is %o, Small|null", "is %o, Circle"] {
            let ask = format!("%is = is %o, {ty}\nreturn %is");
            let branch = format!(
                "test:\n%c = {first}\nbranch %c, yes, no\nyes:\n{ask}, true\nno:\n{ask}, false\n}}"
            );
            let head = source.split("test:").next().unwrap();
            agree(&(head.to_owned() + &branch), Setting::four(0).take(1), &inputs);
        }
    }
}

#[test]
fn a_failed_guard_hands_over_its_frame_state() {
    struct Handler(Vec<Datum>);
    impl Runtime for Handler {
        fn deoptimize(
            &mut self,
            _: &Program,
            function: FuncId,
            exit: Exit,
            state: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            assert_eq!((function, exit), (FuncId::new(0), Exit::Deoptimize(17)));
            self.0 = state.to_vec();
            Ok((1..=4).map(Datum::I64).collect())
        }
    }
    let mut module = parse(
        "func @main(%o: object, %i: i32, %x: f64, %y: f32, %ok: bool) -> (i64, i64, i64, i64) {
         entry:
           %f = field %o, 24
           %j = add %i, 1
           guard %ok else deoptimize 17(%j, %f, %x, i64 -9, %y, %o, %ok, null, 2.5)
           return 0, 0, 0, 0
         }",
    );
    let (object, x, y) = (Datum::Object(0x1000), Datum::F64(-0.25), Datum::F32(3.5));
    let (no, field) = (Datum::Bool(false), Datum::Field { base: 0x1000, offset: 24 });
    for setting in Setting::four(0) {
        let (program, mut handler) =
            (phinch_jit::compile(&mut module, &setting.options()).unwrap(), Handler(Vec::new()));
        let results =
            program.call(&mut handler, FuncId::new(0), &[object, Datum::I32(-5), x, y, no]);
        assert_eq!(results, Ok((1..=4).map(Datum::I64).collect()));
        let rest = [x, Datum::I64(-9), y, object, no, Datum::NULL, Datum::F64(2.5)];
        assert_eq!(handler.0, [&[Datum::I32(-4), field], &rest[..]].concat());
        assert!(matches!(handler.0[1], Datum::Field { offset: 24, .. }));
    }
}
