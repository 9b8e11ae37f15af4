//! Code for a foreign runtime, run by the least such runtime: a mapping, and an unwinder.

use phinch_codegen::foreign::{Addressing, Extras, Foreign};
use phinch_codegen::loader::{self, Symbol};
use phinch_codegen::{Code, Compiler, Options};
use phinch_hir::{Module, TrapCode};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const MAPPED: usize = 1 << 20;

/// A module's functions in executable memory, which is never given back.
struct Loaded {
    module: Module,
    functions: Vec<(u64, Code)>,
}

impl Loaded {
    /// `extras` is asked by a function's name. `outside` is the address of whatever has no body.
    fn new(
        source: &str,
        options: Options,
        extras: fn(&str) -> Extras<'static>,
        outside: u64,
    ) -> Self {
        let mut module = Module::parse(source).unwrap_or_else(|error| panic!("{error}\n{source}"));
        let foreign = Foreign::new().pinned_register(true);
        let mut compiler = Compiler::new(&options.foreign(foreign).check_code(true));
        let (all, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the pages are new, so nothing else relies on them.
        let memory = unsafe {
            let pages = libc::mmap(std::ptr::null_mut(), MAPPED, all, flags, -1, 0);
            assert_ne!(pages, libc::MAP_FAILED);
            std::slice::from_raw_parts_mut(pages.cast::<u8>(), MAPPED)
        };
        let base = memory.as_ptr().expose_provenance() as u64;
        // The second word is the table's one entry.
        memory[8..16].copy_from_slice(&outside.to_le_bytes());
        let (mut functions, mut next) = (Vec::new(), base + 16);
        let (env, bodies) = module.functions_mut();
        for func in bodies {
            compiler.prepare(env, func).unwrap();
            let code = compiler.compile_foreign(env, func, extras(env.function_name(func.id())));
            let code = code.unwrap_or_else(|error| panic!("{error}\n{source}"));
            let start = next;
            next += code.bytes().len().next_multiple_of(16) as u64;
            functions.push((start, code));
        }
        for (start, code) in &functions {
            let bytes = &mut memory[(start - base) as usize..][..code.bytes().len()];
            bytes.copy_from_slice(code.bytes());
            for &relocation in code.relocations() {
                let address = match relocation.symbol() {
                    Symbol::Callee(id) | Symbol::Address(id) | Symbol::Word(id) => {
                        functions.iter().find(|it| it.1.function() == id).map_or(outside, |it| it.0)
                    }
                    Symbol::TableEntry(_) => base + 8,
                    symbol => panic!("foreign code names {symbol:?}"),
                };
                let (field, place) = (
                    &mut bytes[relocation.offset() as usize..],
                    start + u64::from(relocation.offset()),
                );
                loader::link(code.target(), field, place, relocation, address).unwrap();
            }
        }
        let (pages, runnable) = (memory.as_mut_ptr().cast(), libc::PROT_READ | libc::PROT_EXEC);
        // SAFETY: as above. Linux makes the caches agree when a page first becomes executable.
        let failure = unsafe { libc::mprotect(pages, MAPPED, runnable) };
        assert_eq!(failure, 0);
        Self { module, functions }
    }

    fn function(&self, name: &str) -> &(u64, Code) {
        let id = self.module.function_named(name).unwrap();
        self.functions.iter().find(|it| it.1.function() == id).unwrap()
    }

    /// Calls `@main(ptr, i64) -> i64`.
    fn main(&self, words: &mut [u64], number: u64) -> u64 {
        type Main = extern "C" fn(*mut u64, u64) -> u64;
        let start = std::ptr::with_exposed_provenance::<()>(self.function("main").0 as usize);
        // SAFETY: each test's `@main` has that signature, and touches only those words.
        unsafe { std::mem::transmute::<*const (), Main>(start)(words.as_mut_ptr(), number) }
    }
}

fn plain(_: &str) -> Extras<'static> {
    Extras::new()
}

/// Goes on at a landing, as Wasmtime's unwinder does, with other registers spoiled.
///
/// # Safety
/// The three addresses are those of a frame that waits at a `landing_call`, further up this stack.
unsafe fn resume(landing: u64, stack: u64, frame: u64, payloads: [u64; 2]) -> ! {
    // SAFETY: the caller has promised that the code there expects all this.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "mov rsp, rcx", "mov rbp, rsi", "mov rbx, -1", "mov r12, -1", "mov r14, -1", "jmp rdi",
            in("rdi") landing, in("rcx") stack, in("rsi") frame, in("rax") payloads[0], in("rdx") payloads[1],
            options(noreturn),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "mov sp, x3", "mov x29, x4", "mov x19, -1", "mov x23, -1", "movi d8, 0", "br x2",
            in("x2") landing, in("x3") stack, in("x4") frame, in("x0") payloads[0], in("x1") payloads[1],
            options(noreturn),
        );
    }
}

#[test]
fn any_mix_of_arguments_and_results_arrives() {
    for seed in phinch_testkit::seeds(60) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut types = |most: usize| -> Vec<_> {
            (0..random.usize(..=most))
                .map(|_| ["i64", "i32", "f64", "f32"][random.usize(..4)])
                .collect()
        };
        let (first, second, results) = (types(30), types(30), types(30));
        let list = |each: &dyn Fn(usize, &str) -> String, types: &[&str]| {
            types.iter().enumerate().map(|(at, ty)| each(at, ty)).collect::<Vec<_>>()
        };
        let literals =
            |types, start: usize| list(&|at, ty| format!("{ty} {}", start + at), types).join(", ");
        let named = |types| list(&|at, ty| format!("%v{at}: {ty}"), types).join(", ");
        let tests = |types, start: usize| {
            list(
                &|at, _| format!("%ok = eq %v{at}, {}\nguard %ok else trap 1\n", start + at),
                types,
            )
            .concat()
        };
        let arrow =
            format!("-> ({}) {}", results.join(", "), if seed % 3 > 0 { "tail" } else { "" });
        let assigned = if results.is_empty() { String::new() } else { named(&results) + " = " };
        let onwards = match seed % 3 {
            2 => format!("tail_call @second({})", literals(&second, 200)),
            _ => {
                let names = list(&|at, _| format!("%r{at}"), &results).join(", ");
                let equals = if results.is_empty() { "" } else { " = " };
                format!("{names}{equals}call @second({})\nreturn {names}", literals(&second, 200))
            }
        };
        let source = format!(
            "func @second({}) {arrow} {{\nentry:\n{}return {}\n}}
             func @first({}) {arrow} {{\nentry:\n{}{onwards}\n}}
             func @main(%p: ptr, %n: i64) -> i64 {{\nentry:\n{assigned}call @first({})\n{}return %n\n}}",
            named(&second), tests(&second, 200), literals(&results, 300),
            named(&first), tests(&first, 100),
            literals(&first, 100), tests(&results, 300),
        );
        let options = Options::new().register_limit([usize::MAX, 0][seed as usize % 2]);
        assert_eq!(Loaded::new(&source, options, plain, 0).main(&mut [], seed), seed);
    }
}

#[test]
fn an_unwinder_finds_the_frame_and_lands_in_it() {
    /// The words are the two landings, and the frame's size.
    extern "C" fn unwind(words: &[u64; 3], which: u64, callee_frame: *const u64) {
        if let Some(&landing) = words[..2].get(which as usize) {
            // SAFETY: `@callee` is chained to `@main`, which waits at its `landing_call`.
            unsafe { resume(landing, *callee_frame - words[2], *callee_frame, [100, 20]) }
        }
    }
    let source = "
        extern @unwind(ptr, i64, ptr)
        func @callee(%p: ptr, %n: i64, %a: i64, %b: i64, %c: i64, %d: i64, %e: i64) -> i64 tail {
        entry:
          %frame = inspect frame_pointer
          %back = inspect return_address
          store [%p + 24], %back
          %unwind = function_address @unwind
          call_indirect %unwind(%p, %n, %frame): (ptr, i64, ptr)
          return %e
        }
        func @main(%p: ptr, %n: i64) -> i64 {
        entry:
          %memory = stack_memory 0, 8 at 5
          %stack = inspect stack_pointer
          %second = inspect landing 2
          store [%p + 32], %second
          store [%p + 40], %stack
          store [%p + 48], %memory
          %kept = mul %n, 1000
          %r, %landed, %x, %y = landing_call 2, @callee(%p, %n, 0, 0, 0, 0, 7)
          switch %landed, [returned, adds], subtracts
        adds:
          %r = add %x, %y
          jump returned
        subtracts:
          %r = sub %x, %y
          jump returned
        returned:
          %r = add %r, %kept
          return %r
        }";
    let far: fn(&str) -> Extras<'static> = |_| Extras::new().addressing(&[Addressing::Far]);
    let table: fn(&str) -> Extras<'static> = |_| Extras::new().addressing(&[Addressing::Table]);
    for (extras, resists) in [(far, false), (table, true)] {
        let options = Options::new().resist_speculation(resists);
        let loaded =
            Loaded::new(source, options, extras, (unwind as *const ()).expose_provenance() as u64);
        let (start, code) = loaded.function("main");
        let tables = code.foreign().unwrap();
        let (call, at) = (&tables.calls()[0], |offset: u32| start + u64::from(offset));
        let landings = tables.landings(call);
        let mut words = [at(landings[0]), at(landings[1]), tables.frame_bytes().into(), 0, 0, 0, 0];
        assert_eq!([0, 1, 2].map(|which| loaded.main(&mut words, which)), [120, 1080, 2007]);
        assert_eq!(words[3..5], [at(call.return_offset), words[1]]);
        assert_eq!(tables.stack_memory(), [(Some(5), (words[6] - words[5]) as u32)]);
    }
}

#[test]
fn the_pinned_register_outlasts_calls_and_a_callee_can_preserve_all() {
    let source = "
        func @step() {
        entry:
          %pinned = inspect pinned_register
          %pinned = add %pinned, 8
          set_pinned_register %pinned
          return
        }
        func @preserves(%p: ptr, %n: i64) {
        entry:
          call @step()
          %n = mul %n, %n
          store [%p], %n
          return
        }
        func @main(%p: ptr, %n: i64) -> i64 {
        entry:
          %callers = inspect pinned_register
          set_pinned_register %p
          call @preserves(%p, %n)
          %moved = inspect pinned_register
          set_pinned_register %callers
          %r = load i64 [%moved]
          return %r
        }";
    let loaded = Loaded::new(
        source,
        Options::new(),
        |name| Extras::new().preserve_all(name == "preserves"),
        0,
    );
    let mut words = [0, 77];
    assert_eq!((loaded.main(&mut words, 9), words[0]), (77, 81));
}

#[test]
fn an_overflow_traps_where_the_tables_say_in_a_chained_frame() {
    /// The address of the trap, and what its frame returns to.
    static EXPECTED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    extern "C" fn on_signal(_: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
        // SAFETY: the system gives a context, and the test is that its frame pointer is one.
        unsafe {
            let machine = &(*context).uc_mcontext;
            #[cfg(target_arch = "x86_64")]
            let [at, frame] =
                [libc::REG_RIP, libc::REG_RBP].map(|it| machine.gregs[it as usize] as u64);
            #[cfg(target_arch = "aarch64")]
            let [at, frame] = [machine.pc, machine.regs[29]];
            let back = *std::ptr::with_exposed_provenance::<u64>(frame as usize + 8);
            libc::_exit(if [at, back] == EXPECTED.each_ref().map(|it| it.load(SeqCst)) {
                7
            } else {
                1
            });
        }
    }
    // `@main` sets the limit so many bytes below its own frame.
    let source = "
        func @large(%p: ptr) -> i64 {
        entry:
          %bytes = stack_memory 0, 20000
          store [%bytes], 5
          store [%p + 16], %bytes
          return 1
        }
        func @main(%p: ptr, %room: i64) -> i64 {
        entry:
          %stack = inspect stack_pointer
          %limit = sub %stack, %room
          store [%p], %p
          store [%p + 8], %limit
          %r = call @large(%p)
          return %r
        }";
    let extras = |name: &str| {
        if name == "large" { Extras::new().stack_limit(0, &[0, 8]) } else { Extras::new() }
    };
    let loaded = Loaded::new(source, Options::new(), extras, 0);
    assert_eq!(loaded.main(&mut [0; 3], 20_100), 1);
    let ((large, code), (main, caller)) = (loaded.function("large"), loaded.function("main"));
    let trap = code.foreign().unwrap().traps()[0];
    assert_eq!(trap.code, TrapCode::StackOverflow);
    EXPECTED[0].store(large + u64::from(trap.offset), SeqCst);
    EXPECTED[1].store(main + u64::from(caller.foreign().unwrap().calls()[0].return_offset), SeqCst);
    // SAFETY: the child takes no lock, and its handler is its own.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                ((on_signal as *const ()).addr(), libc::SA_SIGINFO);
            libc::sigaction(libc::SIGILL, &action, std::ptr::null_mut());
            loaded.main(&mut [0; 3], 20_000);
            libc::_exit(2);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!((libc::WIFEXITED(status), libc::WEXITSTATUS(status)), (true, 7));
    }
}

#[test]
fn our_own_loader_refuses_it() {
    let loaded = Loaded::new("func @main() {\nentry:\nreturn\n}", Options::new(), plain, 0);
    let code = vec![loaded.functions[0].1.clone()];
    let unwritten = phinch_codegen::object_file(&loaded.module, &code).unwrap_err();
    let uninstalled =
        phinch_jit::Program::new().unwrap().install(&loaded.module, code).unwrap_err();
    assert!(
        [unwritten, uninstalled].iter().all(|it| it.to_string().contains("`Options::foreign`"))
    );
}
