//! What a function remembers of its passes, and what each instruction does.

mod common;

use common::{main, parse, run, ssa};
use phinch_hir::{
    BinaryOp, Context, Datum, Environment, Function, Module, Op, Repr, Signature, Type, Types,
};

/// An environment in which `@f` returns `result`, and a body that returns an `i64`.
fn returning(base: &Environment, result: Type) -> (Environment, Function) {
    let mut env = base.clone();
    let id = env.declare_function("f", Signature::new([], [result])).unwrap();
    let mut func = Function::new(&env, id);
    let literal = func.add_literal(Repr::I64, 1);
    func.append(func.entry(), Op::Return, &[literal], &[]);
    (env, func)
}

#[test]
fn a_check_holds_only_for_its_own_environment() {
    let (base, mut context) = (Environment::default(), Context::new());
    let (good, mut func) = returning(&base, Type::I64);
    let (bad, _) = returning(&base, Type::OBJECT);
    context.prepare(&good, &mut func).unwrap();
    assert!(context.check(&good.clone(), &func).is_ok());
    assert!(context.check(&bad, &func).is_err());
    context.simplify(&bad, &mut func);
    assert!(context.prepare(&bad, &mut func).is_err());
}

#[test]
fn replacing_the_types_outdates_a_check() {
    let (mut module, mut context) = (parse("()", "%b = box 1 / return"), Context::new());
    let mut func = main(&module).clone();
    context.prepare(&module, &mut func).unwrap();
    *module.types_mut() = Types::default();
    assert!(context.check(&module, &func).is_err());
}

#[test]
fn an_edit_outdates_a_check_and_a_seal() {
    let (env, mut func) = returning(&Environment::default(), Type::I64);
    let mut context = Context::new();
    let float = func.add_literal(Repr::F64, 0);
    let last = func.body(func.entry())[0];
    context.prepare(&env, &mut func).unwrap();
    let mut sealed = func.clone();
    let seal = sealed.seal(&env);
    assert!(seal.holds(&env, &sealed.clone()) && !seal.holds(&env, &func));
    assert!(!seal.holds(&Environment::default(), &sealed));
    for func in [&mut func, &mut sealed] {
        func.operands_mut(last)[0] = float;
        assert!(context.check(&env, func).is_err() && !seal.holds(&env, func));
    }
}

#[test]
fn preparing_mends_a_built_value_that_should_have_been_a_variable() {
    let (mut module, mut context) = (Module::new(), Context::new());
    let pair = module.types_mut().declare_kind("Pair").unwrap();
    let id = module.declare_function("f", Signature::new([Type::BOOL], [pair.or_null()])).unwrap();
    let mut b = context.build(&module, id);
    let [make, join] = b.blocks();
    b.branch(b.param(0), make, join);
    b.switch_to(make);
    let made = b.new_object(pair, 0, 0);
    b.jump(join);
    b.switch_to(join);
    b.ret([made]);
    let mut func = b.finish().unwrap();
    context.prepare(&module, &mut func).unwrap();
    assert_eq!(func.phis(join).len(), 1);
}

#[test]
fn an_instruction_can_be_inserted_in_the_middle_of_a_block() {
    let mut module = ssa("(%a: i64) -> i64", "%b = add %a, 1 / return %b at 7");
    let mut func = main(&module).clone();
    let (entry, square) = (func.entry(), func.add_value(Type::I64));
    let &[sum, last] = func.body(entry) else { panic!() };
    let operands = [func.results(sum)[0]; 2];
    let inst = func.insert(entry, 1, Op::Binary(BinaryOp::Mul), &operands, &[square]);
    func.operands_mut(last)[0] = square;
    assert_eq!((func.body(entry), func.position(inst)), (&[sum, inst, last][..], Some(7)));
    Context::new().check(&module, &func).unwrap();
    module.define(func);
    assert_eq!(run(&module, &[Datum::I64(4)]), Ok(vec![Datum::I64(25)]));
}

#[test]
fn effects_follow_types_accesses_and_callees() {
    for (line, expected) in [
        ("div %n, %n", "exits"),
        ("div 1.0, 2.0", ""),
        ("to_int i64 1.5", "exits"),
        ("address ptr %o", "pinned"),
        ("load i64 [%p]", "reads trust"),
        ("store [%p], %n faulting", "writes exits trust"),
        ("box i32 1", ""),
        ("box %n", "exits safepoint trust allocates"),
        ("call @leaf(%p)", "reads writes exits"),
        ("call @take(%p)", "reads writes exits safepoint"),
    ] {
        let module = ssa("(%n: i64, %p: ptr, %o: object)", &format!("{line} / return"));
        let func = main(&module);
        let effects = format!("{:?}", func.effects(&module, func.body(func.entry())[0]));
        assert_eq!(effects.replace(['{', '}', '"', ','], ""), expected, "{line}");
    }
}
