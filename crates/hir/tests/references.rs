//! References as bits, compressed, and in stack memory.

mod common;

use common::{main, parse, run, ssa};
use phinch_hir::FaultKind::{self, *};
use phinch_hir::{Context, Datum, Module, Repr, Signature, Stop, Type};

#[test]
fn the_checker_knows_their_rules() {
    let raw = "%w = to_bits i64 %o";
    let cases: [(&str, &[FaultKind]); 12] = [
        (&format!("{raw} / %p = from_bits Pair, %w / poll / store [%p], 1"), &[]),
        (&format!("{raw} / poll / %p = from_bits Pair, %w"), &[RawPointerAcrossSafepoint]),
        ("%s = box i32 1 / %w = to_bits i64 %s / poll / %t = from_bits Small, %w", &[]),
        ("%w = to_bits i64 %n", &[OperandType]),
        ("%p = from_bits Pair, %o", &[OperandType]),
        ("%p = from_bits i64, %n", &[ResultType]),
        ("%p = load.u32 Pair [%o] / store.u32 [%o + 4], %p", &[]),
        ("%p = load.i32 Pair [%o]", &[OperandType]),
        ("store.u16 [%o], %o", &[OperandType]),
        ("%p = stack_memory 0, 8 align 4096 / %q = stack_memory 2, 0 align 8", &[]),
        ("%p = stack_memory 0, 8 align 24", &[OperandType]),
        ("%p = stack_memory 1, 8 align 32", &[OperandType]),
    ];
    for (body, expected) in cases {
        let module = parse("(%n: i64, %o: Pair)", &format!("{body} / return"));
        let faults = Context::new().check(&module, main(&module)).err().into_iter().flatten();
        assert_eq!(faults.map(|fault| fault.kind).collect::<Vec<_>>(), expected, "{body}");
    }
}

#[test]
fn the_interpreter_moves_them_with_their_objects() {
    let module = ssa(
        "() -> i64, i32",
        "%roots = stack_memory 2, 0 / %pair = new Pair, 1, 0 / store [%roots + 8], %pair / \
         %long = box 7 / %small = box i32 -3 / %holder = load Pair [%roots + 8] / \
         store.u32 [%holder], %long / store.u32 [%holder + 4], %small / poll / \
         %holder = load Pair [%roots + 8] / %bits = to_bits i64 %holder / \
         %holder = from_bits Pair, %bits / %first = load.u32 Long [%holder] / \
         %second = load.u32 Small [%holder + 4] / %a = unbox i64 %first / %b = unbox i32 %second / \
         return %a, %b",
    );
    assert_eq!(run(&module, &[]), Ok(vec![Datum::I64(7), Datum::I32(-3)]));
    let forged = ssa("()", "%pair = from_bits Pair, 8 / return");
    assert!(matches!(run(&forged, &[]), Err(Stop::Invalid(_))));
}

#[test]
fn what_the_builder_writes_is_read_back() {
    let (mut module, mut context) = (Module::new(), Context::new());
    let id = module.declare_function("f", Signature::new([Repr::Object.ty()], [])).unwrap();
    let mut b = context.build(&module, id);
    b.stack_memory(3, 8, 16);
    b.stack_memory(0, 8, 64);
    let bits = b.to_bits(b.param(0));
    b.from_bits(Type::OBJECT, bits);
    b.from_bits(Type::OBJECT.immortal(), -2);
    b.ret_void();
    let func = b.finish().unwrap();
    module.define(func);
    let text = module.to_string();
    for part in
        ["stack_memory 3, 8\n", "stack_memory 0, 8 align 64", "to_bits i64", "<immortal>, -2"]
    {
        assert!(text.contains(part), "{text}");
    }
    assert_eq!(text.parse::<Module>().unwrap().to_string(), text);
}
