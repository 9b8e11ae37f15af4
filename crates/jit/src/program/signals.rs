//! Turns a fault at a `faulting` access into a trap. Any other fault goes to the handler that was
//! there before.

use super::Program;
use crate::target;
use libc::{c_int, c_void, sigaction, siginfo_t};
use phinch_hir::TrapCode;
use std::cell::Cell;
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
static PREVIOUS: [OnceLock<sigaction>; 2] = [OnceLock::new(), OnceLock::new()];

thread_local! {
    /// The program whose code this thread is running, or null while it is in a `Runtime`.
    pub(super) static RUNNING: Cell<*const Program> = const { Cell::new(ptr::null()) };
}

pub(super) fn install_handler() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
            // SAFETY: zeros are a valid `sigaction`, and `handle` has the type that `SA_SIGINFO`
            // asks for. The calls cannot fail for these signals.
            unsafe {
                let mut action: sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &raw mut action);
                previous.get_or_init(|| action);
                action = mem::zeroed();
                action.sa_sigaction = handle as *const () as usize;
                // Rust reports an overflow of its own stack from the alternate one.
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &raw const action, ptr::null_mut());
            }
        }
    });
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid description and context, and `RUNNING` is set only while a
    // call borrows the program.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let program = RUNNING.get().as_ref().filter(|_| is_fault);
        if !program.is_some_and(|program| claim(program, &mut *context.cast())) {
            pass_on(signal, info, context);
        }
    }
}

/// It allocates nothing, and looks at the registry only if compiled code was interrupted.
fn claim(program: &Program, context: &mut libc::ucontext_t) -> bool {
    let address = target::interrupted_address(context);
    let is_expected = program.mapping.offset_of(address).is_some()
        && program.registry.try_borrow().is_ok_and(|registry| {
            let origin = registry.body_at(address).and_then(|it| it.0.metadata.tables.origin(it.1));
            origin.is_some_and(|origin| origin.trap == Some(TrapCode::OutOfBounds))
        });
    if is_expected {
        program.fault.set(address);
        target::abandon_from_signal(context, program.mapping.state());
    }
    is_expected
}

/// # Safety
/// The arguments are those of a signal that is being handled.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int);
    type InfoHandler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let Some(previous) = PREVIOUS[usize::from(signal == SIGNALS[1])].get() else { return };
    // SAFETY: the flags say which type the previous handler has.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, Handler>(handler)(signal),
        }
    }
}
