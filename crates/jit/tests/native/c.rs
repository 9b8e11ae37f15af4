//! Calls to and from what the system's C compiler makes.

use crate::{id, parse};
use fastrand::Rng;
use phinch_hir::{Datum, Repr};
use phinch_jit::{Options, compile, compile_module, compile_trusted, object_file};
use phinch_testkit::target;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};

const TYPES: [(Repr, &str); 6] = [
    (Repr::I64, "long"),
    (Repr::F64, "double"),
    (Repr::I32, "int"),
    (Repr::F32, "float"),
    (Repr::Bool, "_Bool"),
    (Repr::Ptr, "char *"),
];
const CASES: usize = 63;

/// For each signature: `hash_N` in C, which mixes its arguments; `@relay_N`, which hands its own to
/// that in reverse; and `start_N` in C, which calls a relay and compares.
struct Sources {
    c: String,
    hir: String,
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn sources() -> Sources {
    let (mut c, mut hir, mut rng) = (String::new(), String::new(), Rng::with_seed(1));
    for case in 0..CASES {
        // Some have few sorts of argument, so that either kind of register runs out.
        let sorts = [&TYPES[..], &TYPES[..2], &TYPES[1..4]][case / 21];
        let types: Vec<_> = (0..case % 21).map(|_| sorts[rng.usize(..sorts.len())]).collect();
        let (result, c_result) = TYPES[case % 5];
        let values: Vec<_> = types
            .iter()
            .map(|it| format!("({}){}L", it.1, rng.i32(-1..2) * rng.i32(..1 << 20).max(-99999)))
            .collect();
        let numbered = || types.iter().enumerate();
        let or_void = |list: String| if list.is_empty() { "void".into() } else { list };
        let parameters = or_void(list(numbered().rev().map(|(at, it)| format!("{} a{at}", it.1))));
        let relay_type = or_void(list(types.iter().map(|it| it.1.into())));
        let steps: String =
            numbered().map(|(at, _)| format!("h = h * 31 + (long)a{at}; ")).collect();
        c += &format!(
            "{c_result} hash_{case}({parameters}) {{
               unsigned long h = (unsigned long)__builtin_frame_address(0) % 16; {steps}
               return (long)(h % 1000003) - 500000; }}
             _Bool start_{case}({c_result} (*relay)({relay_type})) {{
               return relay({}) == hash_{case}({}); }}\n",
            values.join(", "),
            list(values.iter().rev().cloned()),
        );
        hir += &format!(
            "extern @hash_{case}({}) -> {result} {}\nextern @start_{case}(ptr) -> bool
             func @relay_{case}({}) -> {result} {{\nentry:\n%r = call @hash_{case}({})\nreturn %r\n}}
             func @case_{case}() -> bool {{\nentry:\n%p = function_address @relay_{case}
             %ok = call @start_{case}(%p)\nreturn %ok\n}}\n",
            list(types.iter().rev().map(|it| it.0.to_string())),
            if case % 2 == 0 { "nocollect" } else { "" },
            list(numbered().map(|(at, it)| format!("%a{at}: {}", it.0))),
            list(numbered().rev().map(|(at, _)| format!("%a{at}"))),
        );
    }
    Sources { c, hir }
}

fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn cc(folder: &Path, source: &str, arguments: &[&str]) {
    fs::write(folder.join("test.c"), source).unwrap();
    let mut command = target::c_compiler();
    command.current_dir(folder).args(["-O1", "-Wl,--fatal-warnings", "test.c"]).args(arguments);
    let output = command.output().expect("a C compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn calls_to_and_from_a_c_library_agree() {
    let (Sources { c, hir }, folder) = (sources(), folder("library"));
    cc(&folder, &c, &["-shared", "-fPIC", "-o", "test.so"]);
    let path = CString::new(folder.join("test.so").to_str().unwrap()).unwrap();
    // SAFETY: the library has no constructors, and is never closed.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    assert!(!library.is_null());
    for options in [Options::new(), Options::new().register_limit(0).frame_pointers(true)] {
        let mut module = parse(&hir);
        let program = compile(&mut module, &options).unwrap();
        for function in module.function_ids().filter(|&it| module.is_runtime_function(it)) {
            let name = CString::new(module.function_name(function)).unwrap();
            // SAFETY: the C function of this name was written from the same signature.
            unsafe {
                let address = libc::dlsym(library, name.as_ptr());
                program.install_native(&module, function, address.cast()).unwrap();
            }
        }
        for case in 0..CASES {
            let agrees = program.call(&mut (), id(&module, &format!("case_{case}")), &[]);
            assert_eq!(agrees, Ok(vec![Datum::Bool(true)]), "case {case}");
        }
    }
}

#[test]
fn an_object_file_links_with_c() {
    let (Sources { mut c, mut hir }, folder) = (sources(), folder("object"));
    hir += "extern @labs(i64) -> i64
        func @table(%i: i64) -> f64 {\nentry:\n%f = function_address @labs\npoll
        %j = call_indirect %f(%i): (i64) -> i64\n%k = div 2, %j\nswitch %k, [a, b], c
        a:\nreturn 0.5\nb:\nreturn 1.5\nc:\nreturn 2.5\n}";
    let checks: String = (0..CASES)
        .map(|it| format!("_Bool case_{it}(void); if (!case_{it}()) return 1;\n"))
        .collect();
    c += &format!(
        "double table(long); int main(int count, char **words) {{ {checks}
           return table(-3) != 0.5 || table(2) != 1.5 || table(count - 2) != 2.5; }}"
    );
    let mut module = parse(&hir);
    let code = compile_module(&mut module, &Options::new().portable(true)).unwrap();
    fs::write(folder.join("code.o"), object_file(&module, &code).unwrap()).unwrap();
    cc(&folder, &c, &["code.o", "-o", "test"]);
    let run = |arguments: &[&str]| {
        target::command(folder.join("test")).current_dir(&folder).args(arguments).status().unwrap()
    };
    assert!(run(&[]).success());
    let trapped = std::os::unix::process::ExitStatusExt::signal(&run(&["divide by zero"]));
    assert_eq!(trapped, Some(libc::SIGILL));
}

#[test]
fn an_object_file_cannot_have_code_that_needs_a_runtime() {
    let mut module = parse("func @f() {\nentry:\ndeoptimize 1()\n}");
    let code = compile_module(&mut module, &Options::new()).unwrap();
    assert!(object_file(&module, &code).unwrap_err().to_string().contains("needs a runtime"));
}

#[test]
fn the_undefined_bits_of_a_narrow_result_are_ignored() {
    extern "C" fn dirty() -> u64 {
        0xdead_beef_ffff_ff00
    }
    let mut module = parse(
        "func @f(%p: ptr) -> (i64, i64) {\nentry:\n%b = call_indirect %p(): () -> bool
         %i = call_indirect %p(): () -> i32\n%x = zext i64 %b\n%y = zext i64 %i\nreturn %x, %y\n}",
    );
    // SAFETY: the ABI lets either narrow result come with these upper bits.
    let program = unsafe { compile_trusted(&mut module, &Options::new()) }.unwrap();
    let results = program.call(&mut (), id(&module, "f"), &[Datum::Ptr(dirty as *const () as u64)]);
    assert_eq!(results, Ok(vec![Datum::I64(0), Datum::I64(0xffff_ff00)]));
}

#[test]
fn a_variadic_function_gets_its_arguments() {
    let floats = "1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5";
    let mut module = crate::parse(&format!(
        "extern @snprintf(ptr, i64, ptr, ..., f64, i32) -> i32 nocollect
         func @few(%to: ptr, %format: ptr) -> i32 {{
         entry:\n%n = call @snprintf(%to, 99, %format, 0.25, -7)\nreturn %n\n}}
         func @many(%to: ptr, %format: ptr) -> i32 {{\nentry:\n%f = function_address @snprintf
         %n = call_indirect %f(%to, 99, %format, {floats}, 3): (ptr, i64, ptr, ..., {}i64) -> i32 nocollect
         return %n\n}}",
        "f64, ".repeat(9)
    ));
    // SAFETY: the buffer and the formats fit what `snprintf` is given.
    let program = unsafe {
        let program =
            phinch_jit::compile_trusted(&mut module, &phinch_jit::Options::new()).unwrap();
        program
            .install_native(&module, crate::id(&module, "snprintf"), libc::snprintf as *const ())
            .unwrap();
        program
    };
    let many = c"%g %g %g %g %g %g %g %g %g %ld";
    for (name, format, wanted) in
        [("few", c"%g %d", "0.25 -7".into()), ("many", many, floats.replace(',', "") + " 3")]
    {
        let mut buffer = [0u8; 99];
        let arguments = [buffer.as_mut_ptr().cast_const(), format.as_ptr().cast()];
        let arguments = arguments.map(|it| phinch_hir::Datum::Ptr(it.expose_provenance() as u64));
        let length = program.call(&mut (), crate::id(&module, name), &arguments).unwrap()[0].bits();
        assert_eq!(String::from_utf8_lossy(&buffer[..length as usize]), wanted);
    }
}

#[test]
fn tail_calls_in_an_object_file_reach_its_own_functions_and_those_of_c() {
    let wide = "i64, ".repeat(11);
    let named: String = (0..11).map(|index| format!("%p{index}: i64, ")).collect();
    let mut module = parse(&format!(
        "extern @finish(i64) -> i64 tail
         func @count(%n: i64, %sum: i64) -> i64 tail {{\nentry:\n%last = eq %n, 0\nbranch %last, done, more
         done:\ntail_call @finish(%sum)\nmore:\n%to = function_address @wide
         tail_call_indirect %to({}%sum, %n): ({wide}i64) -> i64 tail\n}}
         func @wide({named}%n: i64) -> i64 tail {{\nentry:\n%sum = add %p10, %p9\n%n = sub %n, 1
         tail_call @count(%n, %sum)\n}}",
        "3, ".repeat(10)
    ));
    let code = compile_module(&mut module, &Options::new().check_code(true)).unwrap();
    let folder = folder("tail");
    fs::write(folder.join("tail.o"), object_file(&module, &code).unwrap()).unwrap();
    let c = "long count(long, long);\nlong finish(long sum) { return -sum; }
             int main(void) { return count(10000000, 0) != -30000000; }";
    cc(&folder, c, &["tail.o", "-o", "test"]);
    assert!(target::command(folder.join("test")).status().unwrap().success());

    for body in ["throw null", "try_call @f()\nreturn"] {
        let mut module = parse(&format!("func @f() {{\nentry:\n{body}\n}}"));
        let code = compile_module(&mut module, &Options::new()).unwrap();
        assert!(object_file(&module, &code).unwrap_err().to_string().contains("needs a runtime"));
    }
}
