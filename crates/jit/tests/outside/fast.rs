//! The fast ways into and out of compiled code, the frames that a walk names, and ids used again.

use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};
use phinch_jit::{HelperContext, Options, Program, Runtime, StackFrame, compile, compile_module};

fn both(source: &str) -> [(Module, Program); 2] {
    [false, true].map(|is_shared| {
        let mut module = source.parse().unwrap();
        let program = compile(&mut module, &Options::new().shared(is_shared)).unwrap();
        (module, program)
    })
}

#[test]
fn an_entry_passes_words_in_registers_and_on_the_stack() {
    // It returns its arguments in reverse.
    let types = ["i64", "f64", "i32", "f32", "bool"].repeat(4);
    let names: Vec<_> = (0..types.len()).map(|index| format!("%v{index}")).collect();
    let parameters: Vec<_> =
        names.iter().zip(&types).map(|(it, ty)| format!("{it}: {ty}")).collect();
    let [results, returned] = [types.iter().map(|it| it.to_string()).collect(), names]
        .map(|list: Vec<_>| list.into_iter().rev().collect::<Vec<_>>().join(", "));
    let parameters = parameters.join(", ");
    let source = format!("func @f({parameters}) -> ({results}) {{\nentry:\nreturn {returned}\n}}");
    for (_, program) in both(&source) {
        let arguments = (1..5).flat_map(|n: i32| {
            let (long, float) = (Datum::I64(-i64::from(n)), Datum::F32(n as f32));
            [long, Datum::F64(n.into()), Datum::I32(-n), float, Datum::Bool(n % 2 == 0)]
        });
        let (mut words, mut results): (Vec<_>, _) = (arguments.map(Datum::bits).collect(), [0; 20]);
        let entry = program.entry(FuncId::new(0)).unwrap();
        // SAFETY: the words fit the signature.
        unsafe { entry.call(&program, &mut (), &words, &mut results) }.unwrap();
        words.reverse();
        assert_eq!(results[..], words);
        assert!(program.entry(FuncId::new(1)).is_err());
    }
    let wide = format!("extern @f({})", ["i64"; 41].join(", "));
    let error = both(&wide)[0].1.entry(FuncId::new(0)).unwrap_err();
    assert_eq!(error.to_string(), "in @f: an entry passes at most 32 words on the stack");
}

#[test]
fn an_entry_with_few_words_returns_and_traps() {
    let source = "func @f(%a: i32, %b: i32, %c: i32, %d: i32) -> i32 {\nentry:\n%x = sub %a, %b
        %x = mul %x, %c\n%x = div %x, %d\nreturn %x\n}";
    for (_, program) in both(source) {
        let (entry, mut result) = (program.entry(FuncId::new(0)).unwrap(), [0]);
        // SAFETY: the words fit the signature.
        let mut call =
            |last| unsafe { entry.call(&program, &mut (), &[1, 7, 10, last], &mut result) };
        assert_eq!(call(0).unwrap_err().trap(), Some(TrapCode::DivisionByZero));
        assert_eq!((call(4), result), (Ok(()), [Datum::I32(-15).bits()]));
    }
}

#[test]
fn a_helper_has_the_runtime_collects_calls_back_and_fails() {
    struct Counter(i64);
    impl Runtime for Counter {}
    #[allow(clippy::too_many_arguments)]
    #[rustfmt::skip]
    extern "C" fn helper(
        mut context: HelperContext<'_, Counter>,
        a: i64, b: i64, c: i64, d: i64, e: i64,
        _: f64, _: f64, _: f64, _: f64, _: f64, _: f64, _: f64, _: f64, ninth: f64,
    ) -> i64 {
        let program = context.program();
        context.runtime().0 += 1;
        program.visit_roots(|root| *root += 8);
        match program.call(context.runtime(), FuncId::new(2), &[Datum::I64(a)]) {
            Ok(quotient) => quotient[0].bits() as i64 + b * 1000 + c * 100 + d * 10 + e + ninth as i64,
            Err(error) => {
                context.fail(error.into());
                0
            }
        }
    }
    let source = format!(
        "extern @helper(i64, i64, i64, i64, i64, {}) -> i64
         func @f(%kept: object, %a: i64) -> (object, i64) {{\nentry:
         %n = call @helper(%a, 1, 2, 3, 4, {}, 50000.0) at 9\nreturn %kept, %n\n}}
         func @divide(%a: i64) -> i64 {{\nentry:\n%q = div 600000, %a\nreturn %q\n}}
         extern @wide(i64, i64, i64, i64, i64, i64)",
        ["f64"; 9].join(", "),
        ["0.0"; 8].join(", "),
    );
    for (module, program) in both(&source) {
        // SAFETY: the helper has the signature, and each call has a `Counter`.
        let bind =
            |index| unsafe { program.install_helper(&module, FuncId::new(index), helper as _) };
        bind(0).unwrap();
        assert!(bind(3).unwrap_err().to_string().contains("at most 5 parameters"));
        let mut counter = Counter(0);
        let mut call =
            |a| program.call(&mut counter, FuncId::new(1), &[Datum::Object(8), Datum::I64(a)]);
        let error = call(0).unwrap_err();
        let expected = (Some(TrapCode::DivisionByZero), FuncId::new(1), Some(9));
        assert_eq!((error.trap(), error.function, error.position), expected);
        assert_eq!(call(1), Ok(vec![Datum::Object(16), Datum::I64(651_234)]));
        assert_eq!(counter.0, 2);
    }
}

#[test]
fn a_backtrace_names_each_function_and_position() {
    struct Looks(Vec<StackFrame>);
    impl Runtime for Looks {
        fn call(
            &mut self,
            program: &Program,
            callee: FuncId,
            _: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            match callee.index() {
                0 => self.0 = program.backtrace(),
                _ => _ = program.call(self, FuncId::new(3), &[])?,
            }
            Ok(Vec::new())
        }
    }
    let source = "extern @look()\nextern @call_back()
        func @main() {\nentry:\ncall @call_back() at 1\nreturn\n}
        func @outer() {\nentry:\ncall inline @inner() at 2\nreturn\n}
        func @inner() {\nentry:\ncall inline @innermost() at 3\nreturn\n}
        func @innermost() {\nentry:\ncall @last() at 5\nreturn\n}
        func @last() {\nentry:\ncall @look() at 4\nreturn\n}";
    for (module, program) in both(source) {
        let mut looks = Looks(Vec::new());
        program.call(&mut looks, FuncId::new(2), &[]).unwrap();
        let show =
            |it: &StackFrame| (module.function_name(it.function), it.position, it.is_inlined);
        let expected = [
            ("last", Some(4), false),
            ("innermost", Some(5), true),
            ("inner", Some(3), true),
            ("outer", Some(2), false),
            ("main", Some(1), false),
        ];
        assert_eq!(looks.0.iter().map(show).collect::<Vec<_>>(), expected);
        assert_eq!(program.backtrace(), []);
    }
}

#[test]
fn an_id_is_used_again_once_nothing_names_its_old_function() {
    let old = "func @old() -> i64 {\nentry:\nreturn 1\n}
        func @caller() -> i64 {\nentry:\n%n = call @old()\nreturn %n\n}";
    let [id, caller] = [0, 1].map(FuncId::new);
    for (is_shared, (_, program)) in [false, true].into_iter().zip(both(old)) {
        let mut new: Module =
            "func @new(%x: f64) -> f64 {\nentry:\n%y = add %x, %x\nreturn %y\n}".parse().unwrap();
        let code = compile_module(&mut new, &Options::new().shared(is_shared)).unwrap();
        let redeclare = || program.redeclare(&new, id).unwrap();
        assert!(!redeclare(), "it has code");
        program.remove(id).unwrap();
        assert!(!redeclare(), "it has a caller");
        program.remove(caller).unwrap();
        let entry = program.entry(id).unwrap();
        assert!(!redeclare(), "it has an entry");
        assert!(program.install(&new, code.clone()).is_err());
        drop(entry);
        assert!(redeclare());
        program.install(&new, code).unwrap();
        assert_eq!(program.call(&mut (), id, &[Datum::F64(2.0)]), Ok(vec![Datum::F64(4.0)]));
        assert_eq!(program.call(&mut (), id, &[]).unwrap_err().location, "@new");
        assert!(program.redeclare(&new, caller).is_err());
    }
}
