//! What leaves or looks through compiled frames: panics, exceptions, `longjmp`, unwinders and gdb.

use crate::{build, symbol};
use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};
use phinch_jit::{
    BareEntry, HelperContext, Options, Program, Runtime, compile, compile_module, object_file,
};
use phinch_testkit::target;
use std::backtrace::Backtrace;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::{env, hint, mem};

/// `@outer` keeps values in many registers. `@middle` has a lean path and a large frame. The tail
/// calls change the number of arguments on the stack both ways.
const SOURCE: &str = "extern @leave(i64) -> i64
    func @outer(%n: i64) -> i64 {
    entry:
      %a = call @middle(1)
      %b = call @middle(0)
      %c = call @middle(1)
      %d = call @middle(0)
      %e = call @middle(1)
      %f = call @middle(0)
      %g = call @medium(%n, %a, %b, %c, %d, %e, %f, 1, 2, 3)
      %x = add %a, %b
      %x = mul %x, %c
      %x = add %x, %d
      %x = mul %x, %e
      %x = add %x, %f
      %x = add %x, %g
      return %x
    }
    func @medium(%n: i64, %a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %i: i64) -> i64 tail {
    entry:
      tail_call @wide(%n, %a, %b, %c, %d, %e, %f, %g, %h, %i, 4, 5, 6, 7)
    }
    func @wide(%n: i64, %a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %i: i64, %j: i64, %k: i64, %l: i64, %m: i64) -> i64 tail {
    entry:
      tail_call @narrow(%n)
    }
    func @narrow(%n: i64) -> i64 tail {
    entry:
      %r = call @middle(%n)
      %r = add %r, %n
      return %r
    }
    func @middle(%n: i64) -> i64 {
    entry:
      %none = eq %n, 0
      branch %none, lean, whole
    lean:
      return 2
    whole:
      %slot = stack_slot 5000
      %address = bitcast i64 %slot
      %r = call @leave(%n)
      %same = eq %r, %address
      branch %same, odd, usual
    odd:
      return 0
    usual:
      %r = add %r, %n
      return %r
    }";
const LEAVE: FuncId = FuncId::new(0);
const OUTER: FuncId = FuncId::new(1);
/// What `@outer` gives for 1, if `@leave` returns its argument.
const RESULT: i64 = 25;

fn options() -> [Options; 2] {
    let options = Options::new().unwind_tables(true);
    [options.clone(), options.shared(true).frame_pointers(true)]
}

fn loaded(options: &Options, leave: *const ()) -> (Module, Program) {
    let mut module = SOURCE.parse().unwrap();
    let program = compile(&mut module, options).unwrap();
    // SAFETY: each test's function has the signature.
    unsafe { program.install_native(&module, LEAVE, leave) }.unwrap();
    (module, program)
}

fn outer(program: &Program, n: i64) -> i64 {
    program.call(&mut (), OUTER, &[Datum::I64(n)]).unwrap()[0].bits() as i64
}

/// It panics if it is given more than 1.
extern "C-unwind" fn same(n: i64) -> i64 {
    if n > 1 { resume_unwind(Box::new(n)) } else { n }
}

#[test]
fn the_tables_change_no_instruction() {
    let [with, without] = [true, false].map(|it| {
        compile_module(&mut SOURCE.parse().unwrap(), &Options::new().unwind_tables(it)).unwrap()
    });
    assert!(with.iter().zip(&without).all(|(left, right)| left.bytes() == right.bytes()));
}

#[test]
fn a_native_function_panics_through_compiled_frames() {
    for options in options() {
        let (mut module, program) = loaded(&options, same as _);
        for n in 2..5 {
            let payload = catch_unwind(AssertUnwindSafe(|| outer(&program, n))).unwrap_err();
            assert_eq!((payload.downcast_ref(), program.backtrace()), (Some(&n), vec![]));
            assert_eq!(outer(&program, 1), RESULT);
            // The tables of freed code go, and others take their addresses.
            let mut code = compile_module(&mut module, &options).unwrap();
            code.rotate_left(n as usize);
            program.install(&module, code).unwrap();
        }
    }
}

#[test]
fn a_backtrace_from_the_runtime_reaches_the_host() {
    struct Looks(String);
    impl Runtime for Looks {
        fn call(&mut self, _: &Program, _: FuncId, given: &[Datum]) -> Result<Vec<Datum>, Stop> {
            if given == [Datum::I64(2)] {
                self.0 = Backtrace::force_capture().to_string();
            }
            Ok(given.to_vec())
        }
    }
    #[inline(never)]
    fn the_host(options: &Options) -> String {
        let (program, mut looks) =
            (compile(&mut SOURCE.parse().unwrap(), options), Looks("".into()));
        program.unwrap().call(&mut looks, OUTER, &[Datum::I64(2)]).unwrap();
        hint::black_box(looks.0)
    }
    let name = "reaches_the_host::the_host";
    assert!(options().iter().all(|options| the_host(options).contains(name)));
    assert!(!the_host(&Options::new()).contains(name));
}

/// The processor traps after each instruction, and the handler unwinds from there.
#[cfg(target_arch = "x86_64")]
#[test]
fn the_stack_unwinds_from_every_instruction() {
    use std::arch::asm;
    use std::cell::{Cell, RefCell};
    use std::ffi::c_void;
    use std::ops::Range;

    unsafe extern "C" {
        fn _Unwind_Backtrace(each: extern "C" fn(*mut c_void, &mut usize) -> i32, last: &mut usize);
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    fn outermost_frame() -> usize {
        extern "C" fn each(context: *mut c_void, last: &mut usize) -> i32 {
            // SAFETY: the unwinder has given the context.
            *last = unsafe { _Unwind_GetCFA(context) };
            0
        }
        let mut last = 0;
        // SAFETY: the callback has the type that it expects.
        unsafe { _Unwind_Backtrace(each, &mut last) };
        last
    }
    thread_local! {
        static CODE: RefCell<Vec<Range<u64>>> = const { RefCell::new(Vec::new()) };
        static EXPECTED: Cell<usize> = const { Cell::new(0) };
        /// How many instructions unwound rightly, and the address of the last that did not.
        static FOUND: Cell<(u32, u64)> = const { Cell::new((0, 0)) };
    }
    extern "C" fn step(_: i32, _: *mut c_void, context: &libc::ucontext_t) {
        let at = context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64;
        if CODE.with_borrow(|code| code.iter().any(|it| it.contains(&at))) {
            let ((right, wrong), is_right) = (FOUND.get(), outermost_frame() == EXPECTED.get());
            FOUND.set(if is_right { (right + 1, wrong) } else { (right, at) });
        }
    }
    // SAFETY: the handler has the type that its flag says.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (step as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGTRAP, &raw const action, std::ptr::null_mut());
    }
    for options in options() {
        let (mut module, program) = loaded(&options, same as _);
        let code = compile_module(&mut module, &options).unwrap();
        let range = |code: &phinch_jit::Code| {
            let start = program.code_address(code.function()).unwrap();
            start..start + code.bytes().len() as u64
        };
        program.install(&module, code.clone()).unwrap();
        CODE.set(code.iter().map(range).collect());
        EXPECTED.set(outermost_frame());
        // SAFETY: this sets the trap flag and clears it again.
        unsafe {
            asm!("pushfq; or qword ptr [rsp], 0x100; popfq");
            let result = outer(&program, 1);
            asm!("pushfq; and qword ptr [rsp], -0x101; popfq");
            assert_eq!(result, RESULT);
        }
        let (right, wrong) = FOUND.take();
        assert!(right > 150 && wrong == 0, "{right}; {wrong:x} in {:x?}", CODE.take());
    }
}

const ENTRY: &str = "#include <stdint.h>
    #include <stdbool.h>
    struct mark { void *words[3]; };
    struct entry {
        bool (*call)(const struct entry *, const uint64_t *, uint64_t *);
        void (*mark)(const struct entry *, struct mark *);
        void (*rewind)(const struct entry *, const struct mark *);
    };";

/// The library's `leave` leaves with any number above 1, and its `run` then returns that negated.
fn leave_and_come_back(library: &std::path::Path, options: &Options) {
    type Run = unsafe extern "C" fn(*const BareEntry<'_, ()>, u64) -> i64;
    let (module, program) = loaded(options, symbol(library, c"leave"));
    // SAFETY: `run` calls the entry with one word, and rewinds whatever it skips.
    let (run, entry) = unsafe {
        let entry = program.entry(OUTER).unwrap().bare(&program, std::ptr::dangling_mut());
        (mem::transmute::<*const (), Run>(symbol(library, c"run")), entry)
    };
    // SAFETY: as above.
    let run = |n| unsafe { run(&raw const entry, n) };
    for n in 2..1000 {
        assert_eq!((run(n), program.backtrace()), (-(n as i64), vec![]));
        assert_eq!(run(1), RESULT);
    }
    extern "C" fn fails(mut context: HelperContext<'_, ()>, _: i64) -> i64 {
        context.fail(TrapCode::User(5).into());
        0
    }
    // SAFETY: the helper has the signature.
    unsafe { program.install_helper(&module, LEAVE, fails as _) }.unwrap();
    assert_eq!((run(1), entry.take_error().unwrap().trap()), (0, Some(TrapCode::User(5))));
    module.function_ids().for_each(|function| _ = program.remove(function));
    assert_eq!(program.code_bytes(), 0);
}

#[test]
fn c_calls_a_bare_entry_and_jumps_out_of_it() {
    let source = format!(
        "{ENTRY}\n#include <setjmp.h>
         static jmp_buf back;
         static long thrown;
         long leave(long n) {{ if (n > 1) thrown = n, longjmp(back, 1); return n; }}
         long run(const struct entry *entry, uint64_t n) {{
             struct mark mark;
             entry->mark(entry, &mark);
             if (setjmp(back)) {{ entry->rewind(entry, &mark); return -thrown; }}
             uint64_t result;
             return entry->call(entry, &n, &result) ? result : 0;
         }}"
    );
    let library = build("jump.c", &source, None, &["-shared", "-fPIC"]);
    for is_shared in [false, true] {
        leave_and_come_back(&library, &Options::new().shared(is_shared));
    }
}

const THROW: &str = r#"extern "C" long leave(long n) { if (n > 1) throw n; return n; }"#;

#[test]
#[ignore = "it needs a C++ compiler"]
fn a_cpp_exception_passes_through_loaded_code() {
    let source = format!(
        "{ENTRY}\n{THROW}
         extern \"C\" long run(const struct entry *entry, uint64_t n) {{
             struct mark mark;
             entry->mark(entry, &mark);
             uint64_t result;
             try {{ return entry->call(entry, &n, &result) ? result : 0; }}
             catch (long thrown) {{ entry->rewind(entry, &mark); return -thrown; }}
         }}"
    );
    let library = build("throw.cpp", &source, None, &["-shared", "-fPIC", "-lstdc++"]);
    options().iter().for_each(|options| leave_and_come_back(&library, options));
}

#[test]
#[ignore = "it needs a C++ compiler"]
fn a_cpp_exception_passes_through_an_object_file_and_restores_registers() {
    let mut module: Module = SOURCE.parse().unwrap();
    let code = compile_module(&mut module, &options()[0]).unwrap();
    let source = format!(
        "{THROW}\nextern \"C\" long outer(long);
         int main(int count, char **) {{
             long a = 0, b = 0, c = 0, d = 0;
             for (long n = count; n < 5 + count; n++) {{
                 try {{ a += outer(n); }} catch (long thrown) {{ b += thrown; c += n * n; d ^= n; }}
             }}
             return !(a == {RESULT} && b == 14 && c == 54 && d == 0);
         }}"
    );
    let object = object_file(&module, &code).unwrap();
    let program = build("object.cpp", &source, Some(&object), &["-lstdc++"]);
    assert!(target::command(program).status().unwrap().success());
}

#[test]
#[ignore = "it needs gdb"]
fn gdb_names_compiled_frames() {
    const CHILD: &str = "PHINCH_TEST_DEBUGGED";
    extern "C" fn stops(n: i64) -> i64 {
        // SAFETY: the debugger takes the signal.
        (n > 1).then(|| unsafe { libc::raise(libc::SIGUSR1) });
        n
    }
    if env::var_os(CHILD).is_some() {
        // The first program's images come and go.
        drop(loaded(&options()[1], stops as _));
        outer(&loaded(&options()[0], stops as _).1, 2);
        return;
    }
    if target::is_emulated() {
        return println!("gdb cannot follow a process under an emulator");
    }
    let mut gdb = Command::new("gdb");
    gdb.env(CHILD, "1").args(["-nx", "-batch", "-ex", "run", "-ex", "backtrace", "--args"]);
    let output = gdb.arg(env::current_exe().unwrap()).args(["--ignored", "gdb_names"]).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let names = [" in middle ()", " in narrow ()", " in outer ()", "gdb_names_compiled_frames"];
    let places = names.map(|name| text.rfind(name).unwrap_or_else(|| panic!("{name}:\n{text}")));
    assert!(places.is_sorted(), "{text}");
}
