//! Compiled code as a guest in its host's process. Each case changes that process for good, or needs
//! its first thread, so each runs in a child of its own, with no test harness.

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SIGSEGV, SIGUSR1, c_int};
use phinch_hir::{Datum, FuncId, Module, Stop, TrapCode};
use phinch_jit::{Options, Program, Runtime, compile, compile_module, compile_trusted};
use phinch_testkit::target;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, fs, hint, mem, process, ptr};

macro_rules! cases {
    ($($case:ident $(=> $signal:ident)?,)*) => {
        [$((stringify!($case), $case as fn(), None$(.or(Some($signal)))?)),*]
    };
}

fn main() {
    const CASE: &str = "PHINCH_GUEST_CASE";
    let cases = cases![
        a_handler_that_runs_once_lets_the_second_fault_end_the_process => SIGSEGV,
        a_handler_gets_the_stack_and_the_mask_that_it_asked_for,
        a_handler_on_the_alternate_stack_may_be_entered_again,
        an_ignored_signal_leaves_traps_working,
        a_handler_that_removes_itself_leaves_traps_working,
        a_handler_that_removed_itself_is_gone => SIGSEGV,
        a_fault_cannot_be_ignored => SIGSEGV,
        the_stack_is_found_with_no_descriptor_free,
        older_code_runs_on_when_executable_memory_is_refused,
        calls_fail_when_the_system_refuses_halfway,
        each_process_has_a_perf_map_of_its_own,
    ];
    if let Ok(chosen) = env::var(CASE) {
        set_limit(libc::RLIMIT_CORE as _, 0);
        // SAFETY: it only ends a case that loops.
        unsafe { libc::alarm(120) };
        return cases.iter().find(|case| case.0 == chosen).unwrap().1();
    }
    for (name, _, signal) in cases {
        let output = target::command(env::current_exe().unwrap()).env(CASE, name).output().unwrap();
        let ending = (output.status.success(), output.status.signal());
        assert_eq!(ending, (signal.is_none(), signal), "{name}: {output:?}");
        println!("test {name} ... ok {}", String::from_utf8_lossy(&output.stdout).trim());
    }
}

const FIRST: FuncId = FuncId::new(0);

fn set_limit(resource: u32, value: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid limit.
    unsafe {
        libc::getrlimit(resource as _, &raw mut limit);
        limit.rlim_cur = value.min(limit.rlim_max);
        assert_eq!(libc::setrlimit(resource as _, &raw const limit), 0);
    }
}

static HANDLED: AtomicUsize = AtomicUsize::new(0);

fn set_handler(handler: usize, flags: c_int) {
    // SAFETY: zeros are a valid action, and each handler here takes just the signal.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        libc::sigaddset(&raw mut action.sa_mask, SIGUSR1);
        assert_eq!(libc::sigaction(SIGSEGV, &raw const action, ptr::null_mut()), 0);
    }
}

/// Whether `SIGSEGV` and `SIGUSR1` are blocked, and whether this is the alternate stack.
fn surroundings() -> [bool; 3] {
    // SAFETY: both calls only fill in what they are given.
    unsafe {
        let (mut mask, mut stack): (libc::sigset_t, libc::stack_t) = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &raw mut mask);
        libc::sigaltstack(ptr::null(), &raw mut stack);
        let is_blocked = |signal| libc::sigismember(&raw const mask, signal) == 1;
        [is_blocked(SIGSEGV), is_blocked(SIGUSR1), stack.ss_flags & libc::SS_ONSTACK != 0]
    }
}

/// Installs our handler, and shows that it works.
fn trap() {
    let source = "func @f() -> i64 {\nentry:\n%x = load i64 [ptr 8] faulting\nreturn %x\n}";
    // SAFETY: the access faults.
    let program = unsafe { compile_trusted(&mut source.parse().unwrap(), &Options::new()) };
    let error = program.unwrap().call(&mut (), FIRST, &[]).unwrap_err();
    assert_eq!(error.trap(), Some(TrapCode::OutOfBounds));
}

fn raise() {
    // SAFETY: each case is ready for the signal.
    unsafe { libc::raise(SIGSEGV) };
}

fn fault() {
    // SAFETY: it is not safe, and this process exists to crash.
    unsafe { ptr::without_provenance_mut::<u64>(8).write_volatile(0) };
}

fn a_handler_that_runs_once_lets_the_second_fault_end_the_process() {
    extern "C" fn once(_: c_int) {
        assert_eq!(HANDLED.fetch_add(1, SeqCst), 0);
    }
    set_handler(once as *const () as usize, SA_RESETHAND);
    trap();
    raise();
    trap();
    assert_eq!(HANDLED.load(SeqCst), 1);
    fault();
}

fn a_handler_gets_the_stack_and_the_mask_that_it_asked_for() {
    extern "C" fn large(_: c_int) {
        hint::black_box(&mut [1u8; 64 << 10]);
        assert_eq!(surroundings(), [true, true, false]);
        HANDLED.fetch_add(1, SeqCst);
    }
    set_handler(large as *const () as usize, 0);
    for count in 1..3 {
        trap();
        raise();
        assert_eq!(HANDLED.load(SeqCst), count);
    }
}

fn a_handler_on_the_alternate_stack_may_be_entered_again() {
    extern "C" fn open(_: c_int) {
        assert_eq!(surroundings(), [false, true, true]);
        HANDLED.fetch_add(1, SeqCst);
    }
    set_handler(open as *const () as usize, SA_NODEFER | SA_ONSTACK);
    trap();
    raise();
    assert_eq!(HANDLED.load(SeqCst), 1);
}

fn an_ignored_signal_leaves_traps_working() {
    set_handler(libc::SIG_IGN, 0);
    for _ in 0..3 {
        trap();
        raise();
    }
}

/// Rust's own handler does that.
fn a_handler_that_removes_itself_leaves_traps_working() {
    trap();
    raise();
    trap();
}

fn a_handler_that_removed_itself_is_gone() {
    a_handler_that_removes_itself_leaves_traps_working();
    raise();
}

fn a_fault_cannot_be_ignored() {
    an_ignored_signal_leaves_traps_working();
    fault();
}

fn the_stack_is_found_with_no_descriptor_free() {
    let source = "func @depth(%n: i64) -> i64 {\nentry:\n%last = eq %n, 0\nbranch %last, out, on
        on:\n%n = sub %n, 1\n%n = call @depth(%n)\n%n = add %n, 1\njump out\nout:\nreturn %n\n}";
    let program = compile(&mut source.parse().unwrap(), &Options::new()).unwrap();
    let depth = |n| program.call(&mut (), FIRST, &[Datum::I64(n)]).map_err(|it| it.trap());
    for descriptors in [0, 100] {
        set_limit(libc::RLIMIT_NOFILE as _, descriptors);
        assert_eq!(fs::File::open("/").is_ok(), descriptors > 0);
        assert_eq!(depth(20_000), Ok(vec![Datum::I64(20_000)]));
        program.set_stack_limit(1 << 30);
        assert_eq!(depth(-1), Err(Some(TrapCode::StackOverflow)));
    }
}

const OUTER: FuncId = FuncId::new(2);

/// `@outer` calls `@hook`, and returns what `@inner` does.
fn version(number: i64) -> (Module, Vec<phinch_jit::Code>) {
    let source = format!(
        "extern @hook()\nfunc @inner() -> i64 {{\nentry:\nreturn {number}\n}}
         func @outer() -> i64 {{\nentry:\ncall @hook()\n%n = call @inner()\nreturn %n\n}}"
    );
    let mut module = source.parse().unwrap();
    let code = compile_module(&mut module, &Options::new()).unwrap();
    (module, code)
}

fn install(program: &Program, number: i64) -> Result<(), phinch_jit::Error> {
    let (module, code) = version(number);
    program.install(&module, code)
}

fn installed() -> Program {
    let program = Program::new().unwrap();
    install(&program, 1).unwrap();
    program
}

fn outer(program: &Program, hook: impl FnMut()) -> Result<Vec<Datum>, Stop> {
    struct Hook<F>(F);
    impl<F: FnMut()> Runtime for Hook<F> {
        fn call(&mut self, _: &Program, _: FuncId, _: &[Datum]) -> Result<Vec<Datum>, Stop> {
            (self.0)();
            Ok(Vec::new())
        }
    }
    Ok(program.call(&mut Hook(hook), OUTER, &[])?)
}

/// How many more times `mprotect` makes memory executable.
static GRANTS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Stands in for the C library's, so that any system can be made to refuse.
#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut libc::c_void, bytes: usize, protection: c_int) -> c_int {
    let grant = || GRANTS.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
    // SAFETY: the caller makes the promises for the system call.
    unsafe {
        if protection & libc::PROT_EXEC != 0 && !grant() {
            *libc::__errno_location() = libc::EACCES;
            return -1;
        }
        libc::syscall(libc::SYS_mprotect, start, bytes, protection) as c_int
    }
}

fn older_code_runs_on_when_executable_memory_is_refused() {
    const PR_SET_MDWE: c_int = 65;
    let program = installed();
    // SAFETY: it only takes a right away. Linux has it since 6.3.
    if unsafe { libc::prctl(PR_SET_MDWE, 1usize, 0usize, 0usize, 0usize) } != 0 {
        GRANTS.store(0, SeqCst);
    }
    let change = || {
        assert!(install(&program, 2).is_err());
        assert!(program.remove(FuncId::new(1)).is_err());
    };
    for _ in 0..2 {
        assert_eq!(outer(&program, change), Ok(vec![Datum::I64(1)]));
        assert!(program.is_installed(FuncId::new(1)));
    }
}

fn calls_fail_when_the_system_refuses_halfway() {
    let mut failures = 0;
    for grants in 0..8 {
        GRANTS.store(usize::MAX, SeqCst);
        let program = installed();
        GRANTS.store(grants, SeqCst);
        let during = outer(&program, || _ = install(&program, 2));
        assert_eq!(during.is_ok(), outer(&program, || ()).is_ok());
        failures += usize::from(during.is_err());
    }
    assert!(failures > 0);
}

fn each_process_has_a_perf_map_of_its_own() {
    let path = |process| format!("/tmp/perf-{process}.map");
    let take = |process| {
        let text = fs::read_to_string(path(process)).unwrap();
        fs::remove_file(path(process)).unwrap();
        text.lines().map(|line| line.rsplit(' ').next().unwrap()).collect::<String>()
    };
    fs::write(path(process::id()), "1000 10 stale\n").unwrap();
    let programs = [installed(), installed()];
    programs.iter().for_each(|program| program.write_perf_map().unwrap());
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        fs::write(path(process::id()), "1000 10 stale\n").unwrap();
        install(&programs[0], 2).unwrap();
        process::exit(0);
    }
    // SAFETY: the status is not wanted.
    unsafe { libc::waitpid(child, ptr::null_mut(), 0) };
    // The parent has two programs. The child has one's inherited code, and its new code.
    assert_eq!([process::id(), child as u32].map(take), ["@inner@outer@inner@outer"; 2]);
}
