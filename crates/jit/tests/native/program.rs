//! Installing, replacing and freeing code, and what safe code cannot do with it.

use crate::{id, parse};
use phinch_hir::{Datum, FuncId, Kind, Module, Stop};
use phinch_jit::{Code, ObjectModel, Options, Program, Runtime, Tag, compile, compile_module};
use std::num::NonZero;
use std::{fs, thread};

/// `@outer` adds what `@hook` and `@inner` give, and then `number`, which `@inner` also returns.
fn version(number: i64) -> (Module, Vec<Code>) {
    let mut module = parse(&format!(
        "extern @hook() -> i64
         func @inner() -> i64 {{\nentry:\nreturn {number}\n}}
         func @outer() -> i64 {{\nentry:\n%a = call @hook()\n%b = call @inner()
         %c = add %a, %b\n%d = add %c, {number}\nreturn %d\n}}"
    ));
    let code = compile_module(&mut module, &Options::new()).unwrap();
    (module, code)
}

const INNER: FuncId = FuncId::new(1);
const OUTER: FuncId = FuncId::new(2);

struct Hook<F>(F);

impl<F: FnMut(&Program, FuncId) -> Vec<Datum>> Runtime for Hook<F> {
    fn call(&mut self, program: &Program, callee: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
        Ok((self.0)(program, callee))
    }
}

fn outer(program: &Program, mut hook: impl FnMut(&Program, FuncId) -> i64) -> Datum {
    let mut runtime = Hook(|program: &Program, callee| vec![Datum::I64(hook(program, callee))]);
    program.call(&mut runtime, OUTER, &[]).unwrap()[0]
}

fn installed(number: i64) -> Program {
    let ((module, code), program) = (version(number), Program::new().unwrap());
    program.install(&module, code).unwrap();
    program
}

#[test]
fn calls_with_the_wrong_signature_are_refused() {
    let program = installed(1);
    let message = |result: Result<_, phinch_jit::CallError>| result.unwrap_err().to_string();
    assert_eq!(
        message(program.call(&mut (), INNER, &[Datum::F64(1.0)])),
        "in @inner: the arguments are (f64), but the signature has ()"
    );
    assert_eq!(
        message(program.call(&mut (), FuncId::new(9), &[])),
        "in function 9: it is not declared"
    );
    assert_eq!(
        message(program.call(&mut Hook(|_: &Program, _| Vec::new()), OUTER, &[])),
        "in @outer: the runtime's results are (), but the signature has (i64)"
    );
    assert_eq!(
        message(program.call(&mut (), OUTER, &[])),
        "in @outer: the host does not provide @hook"
    );

    let mut other = parse("extern @hook() -> i64\nfunc @inner(%x: f64) {\nentry:\nreturn\n}");
    let code = compile_module(&mut other, &Options::new()).unwrap();
    let error = program.install(&other, code).unwrap_err();
    assert_eq!(error.to_string(), "in @inner: this program does not have @inner as declared");
    let mut other = parse("extern @hook()\nfunc @inner() -> i64 nocollect {\nentry:\nreturn 0\n}");
    let code = compile_module(&mut other, &Options::new()).unwrap();
    assert!(program.install(&other, code).is_err());
    assert_eq!(outer(&program, |_, _| 0), Datum::I64(2));
}

#[test]
fn a_forged_reference_cannot_leave_a_jump_table() {
    struct Tagged;
    impl ObjectModel for Tagged {
        fn tag(&self, _: Kind) -> Option<Tag> {
            Some(Tag::LOW_BIT)
        }
    }
    let mut module = parse(
        "kind Small immortal boxes i32\nfunc @f(%o: Small) -> i64 {\nentry:\n%i = unbox i32 %o
         switch %i, [a, b, c, a, b, c], c\na:\nreturn 1\nb:\nreturn 2\nc:\nreturn 3\n}",
    );
    let program = compile(&mut module, &Options::new().object_model(Tagged)).unwrap();
    let call = |word| program.call(&mut (), FuncId::new(0), &[Datum::Object(word)]).unwrap()[0];
    assert_eq!(call(3), Datum::I64(2));
    assert!(matches!(call(3 | 1 << 50), Datum::I64(2 | 3)));
}

#[test]
fn safe_code_cannot_install_what_follows_an_address() {
    for body in [
        "%x = load i64 [%p]\nreturn %x",
        "%x = load i64 [%p] faulting\nreturn 0",
        "%x = load i64 [%p]\n%y = mul %x, %n\nreturn %y",
        "store [%o], 1\nreturn 0",
        "%x = call_indirect %p(): () -> i64\nreturn %x",
        "%x = unbox i64 %o\nreturn %x",
        "%x = new Long, 0, %n\nreturn 0",
    ] {
        let head = "kind Long boxes i64\nfunc @f(%p: ptr, %o: Long, %n: i64) -> i64";
        let error = compile(&mut parse(&format!("{head} {{\nentry:\n{body}\n}}")), &Options::new());
        assert!(error.unwrap_err().to_string().contains("install_trusted"), "{body}");
    }
}

#[test]
fn a_missing_part_of_the_object_model_is_named() {
    let source = "kind A\nkind B\nfunc @f(%o: A|B) -> bool {\nentry:\n%x = is %o, A\nreturn %x\n}";
    let error = compile_module(&mut parse(source), &Options::new()).unwrap_err().to_string();
    assert!(error.starts_with("in @f: it needs `ObjectModel::kind_offset`"), "{error}");
}

#[test]
fn code_is_added_to_a_running_program() {
    let ((module, code), program) = (version(1), Program::new().unwrap());
    program.install(&module, [code[1].clone()]).unwrap();
    let mut asked = Vec::new();
    let mut lazily = |program: &Program, callee| {
        asked.push(callee);
        if callee == INNER {
            program.install(&module, [code[0].clone()]).unwrap();
        }
        10
    };
    assert_eq!([(); 2].map(|()| outer(&program, &mut lazily)), [21, 12].map(Datum::I64));
    assert_eq!(asked, [FuncId::new(0), INNER, FuncId::new(0)]);
}

#[test]
fn replaced_code_finishes_its_frames_and_is_then_freed() {
    let (program, (module, newer)) = (installed(1), version(100));
    let (address, size) = (program.address(OUTER), newer.iter().map(|it| it.bytes().len()).sum());
    let result = outer(&program, |program, _| {
        // The room that the old `@inner` leaves is used again at once.
        (0..3).for_each(|_| program.install(&module, newer.clone()).unwrap());
        assert!(program.code_bytes() > size);
        0
    });
    assert_eq!((result, program.code_bytes()), (Datum::I64(101), size));
    assert_eq!(outer(&program, |_, _| 0), Datum::I64(200));
    assert_eq!(
        (program.address(OUTER), program.function_at(address.unwrap())),
        (address, Some(OUTER))
    );
}

#[test]
fn removed_code_cannot_be_reached_and_its_room_is_reused() {
    let (program, (module, code)) = (installed(1), version(1));
    let first = program.code_address(INNER);
    assert!(program.remove(INNER).unwrap() && !program.remove(INNER).unwrap());
    assert_eq!(outer(&program, |_, _| 10), Datum::I64(21));
    assert!(program.remove(OUTER).unwrap());
    assert_eq!((program.code_bytes(), program.code_address(OUTER)), (0, None));
    assert_eq!(
        program.call(&mut (), OUTER, &[]).unwrap_err().stop,
        Stop::Unsupported("@outer".into())
    );
    program.install(&module, code).unwrap();
    assert_eq!(program.code_address(INNER), first);
}

/// The permissions of each mapping of this process, with its addresses.
fn mappings() -> Vec<(std::ops::Range<u64>, String)> {
    let line = |line: &str| {
        let words: Vec<_> = line.split([' ', '-']).collect();
        let [start, end] = [0, 1].map(|index| u64::from_str_radix(words[index], 16).unwrap());
        (start..end, line.split(' ').nth(1).unwrap().to_string())
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().map(line).collect()
}

#[test]
fn no_page_is_writable_and_executable_even_while_another_thread_installs() {
    let program = installed(1);
    for address in [program.address(INNER), program.code_address(INNER)].map(Option::unwrap) {
        assert_eq!(mappings().iter().find(|it| it.0.contains(&address)).unwrap().1, "r-xp");
    }
    let (module, code) = version(2);
    let installer = thread::spawn(move || {
        (0..2000).for_each(|_| program.install(&module, code.clone()).unwrap())
    });
    while !installer.is_finished() {
        assert!(mappings().iter().all(|it| !it.1.contains("wx")));
    }
    installer.join().unwrap();
}

const _: () = {
    const fn moves<T: Send>() {}
    const fn is_shared<T: Send + Sync>() {}
    moves::<(Program, phinch_jit::Compiler)>();
    is_shared::<(Code, Options, phinch_jit::Interrupter, phinch_jit::Error, phinch_jit::CallError)>(
    );
};

#[test]
fn threads_compile_the_same_code_and_each_runs_it() {
    let function =
        |it| format!("func @f{it}(%x: i64) -> i64 {{\nentry:\n%y = mul %x, {it}\nreturn %y\n}}\n");
    let mut module = parse(&(0..200).map(function).collect::<String>());
    let [one, many] = [1, 4].map(|threads| {
        compile_module(&mut module, &Options::new().threads(NonZero::new(threads).unwrap()))
            .unwrap()
    });
    assert!(one.iter().map(Code::bytes).eq(many.iter().map(Code::bytes)));
    let run = |factor: i64| {
        let program = Program::new().unwrap();
        program.install(&module, many.clone()).unwrap();
        let product = program.call(&mut (), id(&module, &format!("f{factor}")), &[Datum::I64(7)]);
        assert_eq!(product, Ok(vec![Datum::I64(7 * factor)]));
    };
    thread::scope(|scope| (196..200).for_each(|factor| _ = scope.spawn(move || run(factor))));
}

#[test]
fn the_perf_map_names_present_and_future_code() {
    let program = installed(1);
    program.write_perf_map().unwrap();
    let (old, (module, code)) = (program.code_address(INNER).unwrap(), version(2));
    let size = code[0].bytes().len();
    program.install(&module, code).unwrap();
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let text = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    for address in [old, program.code_address(INNER).unwrap()] {
        assert!(text.lines().any(|line| line == format!("{address:x} {size:x} @inner")), "{text}");
    }
}

#[test]
fn too_many_functions_are_refused_with_the_limit() {
    let mut env = phinch_hir::Environment::default();
    for index in 0..=phinch_jit::limits::FUNCTIONS {
        env.declare_function(&index.to_string(), phinch_hir::Signature::new([], [])).unwrap();
    }
    let error = phinch_jit::Program::new().unwrap().install(&env, []).unwrap_err();
    assert_eq!(error.to_string(), "the program has more than 1048575 functions");
}

#[test]
fn the_optimiser_neither_reads_nor_repeats_a_box_that_the_runtime_makes() {
    use phinch_hir::{Datum, FuncId, Kind, Stop};
    /// Each box is a new handle, and no address.
    struct Handles(u64);
    impl phinch_jit::Runtime for Handles {
        fn box_value(&mut self, _: &phinch_jit::Program, _: Kind, _: Datum) -> Result<u64, Stop> {
            self.0 += 1;
            Ok(self.0)
        }
    }
    let mut module = crate::parse(
        "kind Small immortal boxes i32\nfunc @f(%s: Small, %n: i32) -> Small, bool {\nentry:\njump head
         head:\n%more = gt %n, 0\nbranch %more, body, done\nbody:\n%s = box %n\n%n = sub %n, 1\njump head
         done:\n%a = box %n\n%b = box %n\n%same = eq %a, %b\nreturn %s, %same\n}",
    );
    let program = phinch_jit::compile(&mut module, &phinch_jit::Options::new()).unwrap();
    let results =
        program.call(&mut Handles(0), FuncId::new(0), &[Datum::Object(99), Datum::I32(3)]);
    assert_eq!(results, Ok(vec![Datum::Object(3), Datum::Bool(false)]));
}
