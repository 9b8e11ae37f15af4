//! What crosses between compiled code and its host: values, and roots under C helpers.

use phinch_hir::{Datum, FuncId, Module, Stop};
use phinch_jit::{Options, Program, Runtime, compile, compile_trusted};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

#[test]
fn arguments_and_results_must_be_members_of_their_types() {
    struct Gives(Datum);
    impl Runtime for Gives {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            Ok(vec![self.0])
        }
    }
    for (ty, member, other, words) in [
        ("i64<5>", Datum::I64(5), Datum::I64(0), "0 where the signature allows only 5"),
        ("i32<-1>", Datum::I32(-1), Datum::I32(1), "1 where the signature allows only -1"),
        ("bool<true>", Datum::Bool(true), Datum::Bool(false), "allows only true"),
        ("f64<0.0>", Datum::F64(0.0), Datum::F64(-0.0), "-0.0 where the signature allows only 0.0"),
        ("f32<1.5>", Datum::F32(1.5), Datum::F32(2.0), "allows only 1.5"),
        ("object", Datum::Object(8), Datum::NULL, "null where the signature allows only an object"),
        ("null", Datum::NULL, Datum::Object(8), "<object> where the signature allows only null"),
    ] {
        let source = format!(
            "extern @give() -> {ty}
             func @f(%x: {ty}) -> {ty} {{\nentry:\n%y = call @give()\nreturn %y\n}}"
        );
        let program = compile(&mut source.parse().unwrap(), &Options::new()).unwrap();
        let call = |argument, result| program.call(&mut Gives(result), FuncId::new(1), &[argument]);
        assert_eq!(call(member, member), Ok(vec![member]));
        for (error, what) in [(call(other, member), "arguments"), (call(member, other), "results")]
        {
            let message = error.unwrap_err().to_string();
            assert!(message.contains(what) && message.ends_with(words), "{message}");
        }
    }
}

thread_local! {
    static PROGRAM: Cell<*const Program> = const { Cell::new(ptr::null()) };
}

/// Moves every root by 8, and says whether it was allowed to.
extern "C" fn collect() -> bool {
    // SAFETY: the test sets it for the length of its calls.
    let program = unsafe { &*PROGRAM.get() };
    catch_unwind(AssertUnwindSafe(|| program.visit_roots(|root| *root += 8))).is_ok()
}

#[test]
fn a_helper_that_is_called_indirectly_finds_the_roots_or_is_told_that_it_cannot() {
    let mut module: Module = "extern @collect() -> bool
        func @f(%helper: ptr, %kept: object) -> (bool, object) {
        entry:
          %collected = call_indirect %helper(): () -> bool
          return %collected, %kept
        }"
    .parse()
    .unwrap();
    let (helper, own_address) = (FuncId::new(0), collect as *const ());
    // SAFETY: the helper has its signature, and the object is never read.
    let program = unsafe {
        let program = compile_trusted(&mut module, &Options::new()).unwrap();
        program.install_native(&module, helper, own_address).unwrap();
        program
    };
    PROGRAM.set(&raw const program);
    let call = |address| {
        program.call(&mut (), FuncId::new(1), &[Datum::Ptr(address), Datum::Object(8)]).unwrap()
    };
    assert_eq!(call(program.address(helper).unwrap()), [Datum::Bool(true), Datum::Object(16)]);
    assert_eq!(call(own_address as u64), [Datum::Bool(false), Datum::Object(8)]);
    assert!(collect());
    assert_eq!(program.frames_visited(), 1);
}
