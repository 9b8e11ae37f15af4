//! What cannot be seen, or cheaply set up, from outside.

use super::{Program, Runtime};
use crate::store::mapping;
use crate::store::registry::Definition;
use phinch_codegen::loader::Symbol;
use phinch_codegen::{Code, Options, compile_module, limits};
use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};

fn compiled(source: &str) -> (Module, Vec<Code>) {
    let mut module = Module::parse(source).unwrap();
    let code = compile_module(&mut module, &Options::new()).unwrap();
    (module, code)
}

#[test]
fn replacing_a_function_patches_only_the_calls_to_it() {
    let externs: String = (0..500).map(|it| format!("extern @f{it}()\n")).collect();
    let calls: String = (0..1000).map(|it| format!("call @f{}()\n", it % 500)).collect();
    let (module, code) = compiled(&format!("{externs}func @main() {{\nentry:\n{calls}return\n}}"));
    let program = Program::new().unwrap();
    program.install(&module, code).unwrap();
    for callee in (0..500).map(FuncId::new) {
        let calls = program.store.registry_mut().calls_to(&[(callee, Definition::Missing)]);
        let symbols: Vec<_> = calls.iter().map(|call| call.1.symbol()).collect();
        assert_eq!(symbols, [Symbol::Callee(callee); 2]);
    }
}

/// Uses up all the room that the program has so far, or else 100 MiB of it.
fn waste_room(program: &Program) {
    let space = &mut program.store.registry_mut().space;
    if mapping::ZONES == 1 {
        space.take(100 << 20).unwrap();
    } else {
        (4..30).rev().for_each(|power| while space.take(1 << power).is_some() {});
    }
}

#[test]
fn calls_traps_and_addresses_work_across_the_whole_code_area() {
    struct Thousand;
    impl Runtime for Thousand {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            Ok(vec![Datum::I64(1000)])
        }
    }
    // `@f0` calls `@f1`, and so on. The last asks the runtime, and gives the first's address.
    let link = |it| {
        format!(
            "func @f{it}(%n: i64) -> i64 {{\nentry:\n%r = call @f{}(%n)\n%q = div %n, %n
             %r = add %r, %q\nreturn %r\n}}\n",
            it + 1
        )
    };
    let chain: String = (0..8).map(link).collect();
    let early = format!("{chain}extern @f8(i64) -> i64\n");
    let late = "func @address() -> ptr {\nentry:\n%p = function_address @f0\nreturn %p\n}";
    let ((module, code), program) = (compiled(&early), Program::new().unwrap());
    let [first, fourth] = [0, 3].map(FuncId::new);
    let call = |n| program.call(&mut Thousand, first, &[Datum::I64(n)]);
    for index in [0, 7, 2, 5, 1, 6, 3, 4] {
        program.install(&module, [code[index].clone()]).unwrap();
        waste_room(&program);
    }
    let distance = program.code_address(fourth).unwrap() - program.code_address(first).unwrap();
    assert!(distance > limits::CODE_BYTES as u64 / 2);
    assert_eq!(call(1), Ok(vec![Datum::I64(1008)]));
    let error = call(0).unwrap_err();
    assert_eq!((error.trap(), error.function), (Some(TrapCode::DivisionByZero), FuncId::new(7)));

    // Functions that are declared later get stubs in every zone.
    let (module, code) = compiled(&(early + late));
    program.remove(fourth).unwrap();
    assert_eq!(call(1), Ok(vec![Datum::I64(1003)]));
    program.install(&module, [code[3].clone(), code[8].clone()]).unwrap();
    assert_eq!(call(1), Ok(vec![Datum::I64(1008)]));
    let address = program.call(&mut (), code[8].function(), &[]);
    assert_eq!(address, Ok(vec![Datum::Ptr(program.address(first).unwrap())]));
}
