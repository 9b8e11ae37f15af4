//! Turns a fault at a `faulting` access into a trap. Any other signal has the effect that it would
//! have had without us.
//!
//! Our handler takes over the mask and the flags of the one that it displaces, so the system
//! chooses the stack and blocks signals just as that one asked. Only `SA_RESETHAND` is imitated.

use super::mapping::Mapping;
use super::registry::Registry;
use crate::host;
use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sigaction, siginfo_t};
use phinch_hir::TrapCode;
use std::cell::{Cell, RefCell};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{mem, ptr};

/// What the handler needs of a call in progress.
pub(super) struct Watch<'a> {
    pub(super) mapping: &'a Mapping,
    pub(super) registry: &'a RefCell<Registry>,
    /// The address of the access that faulted.
    pub(super) fault: Cell<usize>,
}

thread_local! {
    /// The call whose code this thread is running, or null while it is in a `Runtime`.
    pub(super) static RUNNING: Cell<*const Watch<'static>> = const { Cell::new(ptr::null()) };
}

/// The action that ours displaced: its handler, with two flags above any address. It is one word,
/// so that a signal handler can change it.
fn displaced(signal: c_int) -> &'static AtomicUsize {
    static ACTIONS: [AtomicUsize; 2] = [const { AtomicUsize::new(SIG_DFL) }; 2];
    &ACTIONS[usize::from(signal == libc::SIGBUS)]
}

const TAKES_INFO: usize = 1 << 63;
const RUNS_ONCE: usize = 1 << 62;

pub(super) fn install_handler() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            set_action(signal, &displace(signal, action(signal)));
        }
    });
}

fn action(signal: c_int) -> sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the call cannot fail for our signals.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

fn set_action(signal: c_int, action: &sigaction) {
    // SAFETY: each action is the system's own or from `displace`, so its handler fits its flags.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

/// Remembers `other`, and returns the action with which we stand in for it.
fn displace(signal: c_int, other: sigaction) -> sigaction {
    let mut ours = sigaction { sa_sigaction: handle as *const () as usize, ..other };
    let mut word = other.sa_sigaction;
    if let SIG_DFL | SIG_IGN = other.sa_sigaction {
        ours.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
    } else {
        word |= if other.sa_flags & libc::SA_SIGINFO != 0 { TAKES_INFO } else { 0 };
        word |= if other.sa_flags & libc::SA_RESETHAND != 0 { RUNS_ONCE } else { 0 };
    }
    ours.sa_flags = ours.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
    displaced(signal).store(word, Ordering::SeqCst);
    ours
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid description and context, and `RUNNING` is set only while
    // its call is in progress.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let watch = RUNNING.get().as_ref().filter(|_| is_fault);
        if !watch.is_some_and(|watch| watch.claim(&mut *context.cast())) {
            pass_on(signal, is_fault, info, context);
        }
    }
}

impl Watch<'_> {
    /// It allocates nothing, and looks at the registry only if compiled code was interrupted.
    fn claim(&self, context: &mut libc::ucontext_t) -> bool {
        let address = host::interrupted_address(context);
        let is_expected = self.mapping.offset_of(address).is_some()
            && self.registry.try_borrow().is_ok_and(|registry| {
                let found = registry.body_at(address);
                let origin = found.and_then(|(body, offset)| body.metadata.origin(offset));
                origin.is_some_and(|origin| origin.trap == Some(TrapCode::OutOfBounds))
            });
        if is_expected {
            self.fault.set(address);
            host::abandon_from_signal(context, self.mapping.state());
        }
        is_expected
    }
}

/// # Safety
/// The arguments are those of a signal that is being handled.
unsafe fn pass_on(signal: c_int, is_fault: bool, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int);
    type InfoHandler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let reset = |word| (word & RUNS_ONCE != 0).then_some(SIG_DFL);
    let (Ok(word) | Err(word)) =
        displaced(signal).fetch_update(Ordering::SeqCst, Ordering::SeqCst, reset);
    let before = action(signal);
    // SAFETY: the word's flag says which type its handler has.
    unsafe {
        match word & !(TAKES_INFO | RUNS_ONCE) {
            SIG_IGN if !is_fault => return,
            // The system lets no process ignore a fault.
            SIG_DFL | SIG_IGN => {
                libc::signal(signal, SIG_DFL);
                libc::raise(signal);
                return;
            }
            handler if word & TAKES_INFO != 0 => {
                mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, Handler>(handler)(signal),
        }
    }
    // A handler that sets the action, as Rust's own does, means to replace itself and not us.
    let (after, ours) = (action(signal), handle as *const () as usize);
    if after.sa_sigaction != before.sa_sigaction && after.sa_sigaction != ours {
        let stand_in = displace(signal, after);
        set_action(signal, if before.sa_sigaction == ours { &stand_in } else { &before });
    }
}
