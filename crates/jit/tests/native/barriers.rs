//! Where write barriers go, and where they are left out.

use crate::heap::{Heap, Setting};
use crate::{agree, id, parse};
use phinch_hir::{Datum, Module};
use phinch_jit::{Compiler, ObjectModel, Options, WriteBarrier};

struct Only(WriteBarrier);

impl ObjectModel for Only {
    fn write_barriers(&self) -> &[WriteBarrier] {
        std::slice::from_ref(&self.0)
    }
}

const BARRIER: &str = "
    kind Small immortal boxes i32
    kind Pair
    extern @note(ptr) nocollect
    func @barrier(%object: object, %slot: ptr, %value: object|null) nocollect {
    entry:
      call @note(%slot)
      return
    }";

fn module(body: &str) -> Module {
    let body = body.replace(" / ", "\n");
    parse(&format!(
        "{BARRIER}\nfunc @f(%old: Pair, %x: Pair|null, %c: bool) {{\nentry:\n{body}\n}}"
    ))
}

/// How many copies there are of a barrier that runs before, and of one that runs after.
fn copies(body: &str) -> [usize; 2] {
    let module = module(body);
    [WriteBarrier::before, WriteBarrier::after].map(|make| {
        let barrier = make(&module, module.function(id(&module, "barrier")).unwrap()).unwrap();
        let options = Setting::default().options().optimize(false).object_model(Only(barrier));
        let mut func = module.function(id(&module, "f")).unwrap().clone();
        let mut compiler = Compiler::new(&options);
        compiler.prepare(&module, &mut func).unwrap();
        let code = compiler.compile(&module, &func).unwrap();
        let note = phinch_codegen::loader::Symbol::Callee(id(&module, "note"));
        code.relocations().iter().filter(|it| it.symbol() == note).count()
    })
}

#[test]
fn barriers_are_left_out_for_fresh_objects_and_unboxed_values() {
    let made = "%new = new Pair, 2, 0";
    let fill = "jump top / top: / %at = field %new, 8 / store [%at], %x";
    for (body, expected) in [
        ("store [%old], %x".into(), [1, 1]),
        ("store [%old], null / %n = box i32 5 / store [%old + 8], %n".into(), [2, 0]),
        ("store [%old], 5 / %p = stack_slot 8 / store [%p], %x".into(), [0, 0]),
        (format!("{made} / store [%new], %x / store [%new + 8], %old"), [0, 0]),
        (format!("{made} / store [%old], %new"), [1, 1]),
        (format!("{made} / poll / store [%new], %x"), [1, 1]),
        (format!("{made} / %b = new Pair, 2, 0 / store [%new], %b / store [%b], %new"), [1, 1]),
        (format!("{made} / {fill} / branch %c, top, done / done:"), [0, 0]),
        (format!("{made} / {fill} / poll / branch %c, top, done / done:"), [1, 1]),
        (format!("{made} / branch %c, a, b / a: / poll / jump b / b: / store [%new], %x"), [1, 1]),
    ] {
        let body: String = body;
        assert_eq!(copies(&format!("{body} / return")), expected, "{body}");
    }
}

/// Each trip stores a young object through an address that is now in one old object, now in another.
const MERGED: &str = "
    kind Pair
    func @main(%n: i64) -> i64 {
    entry:
      %a = new Pair, 2, 8
      %b = new Pair, 2, 8
      %at = field %a, 0
      %other = field %b, 8
      jump top
    top:
      %young = new Pair, 2, 8
      store [%young + 16], %n
      store [%at], %young
      %low = and %n, 2
      %stays = eq %low, 0
      %next = select %stays, %at, %other
      %other = select %stays, %other, %at
      %at = copy %next
      store [%at], %young
      %n = sub %n, 1
      %more = gt %n, 0
      branch %more, top, done
    done:
      poll
      %last = load Pair [%a]
      %number = load i64 [%last + 16]
      return %number
    }";

#[test]
fn a_barrier_gets_the_object_that_a_merged_address_is_in() {
    let settings = Setting::four(0).map(|it| Setting { barriers: true, ..it });
    agree(MERGED, settings, &[vec![Datum::I64(9)], vec![Datum::I64(1000)]]);
}

#[test]
#[should_panic = "no barrier saw"]
fn the_test_heap_notices_a_store_that_had_no_barrier() {
    let raw = MERGED.replace("store [%at]", "%raw = address ptr %at\nstore [%raw]");
    let (mut module, mut heap) = (parse(&raw), Heap::new(true));
    let program = heap.compile(&mut module, Setting { barriers: true, ..Setting::default() });
    _ = program.call(&mut heap, id(&module, "main"), &[Datum::I64(3)]);
}

#[test]
fn a_function_that_cannot_be_a_barrier_is_refused() {
    let reason = |from: &str, to: &str| {
        let module = parse(&BARRIER.replace(from, to));
        let body = module.function(id(&module, "barrier")).unwrap();
        WriteBarrier::after(&module, body).unwrap_err().to_string()
    };
    assert!(reason("null) nocollect", "null)").contains("has the signature"));
    assert!(reason("%slot: ptr, ", "%slot: ptr, %more: i64, ").contains("has the signature"));
    assert!(reason("return", "trap 1").contains("must be able to return"));
    let again = "resume @barrier(%object, null, %value)".replace("null", "0");
    assert!(reason("return", &again).contains("only by `return`"));

    let (module, mut other) = (
        module("return"),
        parse("kind Pair\nfunc @f(%a: Pair) {\nentry:\nstore [%a], %a\nreturn\n}"),
    );
    let barrier = WriteBarrier::after(&module, module.function(id(&module, "barrier")).unwrap());
    let options = Options::new().object_model(Only(barrier.unwrap()));
    let error = phinch_jit::compile_module(&mut other, &options).unwrap_err();
    assert!(error.to_string().contains("not declared as it was"), "{error}");
}
