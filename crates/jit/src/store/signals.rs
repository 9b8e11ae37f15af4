//! Turns a fault at a `faulting` access into a trap. Any other signal has the effect that it would
//! have had without us.
//!
//! Our handler takes over the mask and the flags of the one that it displaces, so the system
//! chooses the stack and blocks signals just as that one asked. Only `SA_RESETHAND` is imitated.

use super::body::Body;
use super::{Store, mapping};
use crate::host;
use crate::state::State;
use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sigaction, siginfo_t};
use phinch_hir::TrapCode;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};
use std::{iter, mem, ptr};

/// A place in the list of the stores whose code may fault. The list only grows, and its places are
/// used again, so a handler can read it with no lock.
#[derive(Default)]
struct Watched {
    store: AtomicPtr<Store>,
    /// The start of that store's mapping, or 0.
    start: AtomicUsize,
    next: OnceLock<Box<Watched>>,
}

static FIRST: OnceLock<Box<Watched>> = OnceLock::new();

/// A store's place in the list, once it needs one.
#[derive(Default)]
pub(super) struct Watch(OnceLock<&'static Watched>);

impl Watch {
    /// `store` is the one that this is part of, and never moves.
    pub(super) fn start(&self, store: &Store) {
        install_handler();
        self.0.get_or_init(|| {
            let (own, order) = (ptr::from_ref(store).cast_mut(), Ordering::SeqCst);
            let mut place = FIRST.get_or_init(Box::default);
            while place.store.compare_exchange(ptr::null_mut(), own, order, order).is_err() {
                place = place.next.get_or_init(Box::default);
            }
            place.start.store(store.mapping.address(0), order);
            place
        });
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(place) = self.0.get() {
            place.start.store(0, Ordering::SeqCst);
            place.store.store(ptr::null_mut(), Ordering::SeqCst);
        }
    }
}

/// The action that ours displaced: its handler, with two flags above any address. It is one word,
/// so that a signal handler can change it.
fn displaced(signal: c_int) -> &'static AtomicUsize {
    static ACTIONS: [AtomicUsize; 2] = [const { AtomicUsize::new(SIG_DFL) }; 2];
    &ACTIONS[usize::from(signal == libc::SIGBUS)]
}

const TAKES_INFO: usize = 1 << 63;
const RUNS_ONCE: usize = 1 << 62;

fn install_handler() {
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
    // SAFETY: the system passes a valid description and context.
    unsafe {
        let is_fault = (*info).si_code > 0;
        if !is_fault || !claim(&mut *context.cast()) {
            pass_on(signal, is_fault, info, context);
        }
    }
}

/// It allocates nothing. It takes the registry's lock only if compiled code was interrupted, whose
/// thread then holds none.
fn claim(context: &mut libc::ucontext_t) -> bool {
    let address = host::interrupted_address(context);
    let mut places = iter::successors(FIRST.get(), |place| place.next.get());
    let Some(place) = places.find(|place| {
        let start = place.start.load(Ordering::SeqCst);
        start != 0 && address.wrapping_sub(start) < mapping::BYTES
    }) else {
        return false;
    };
    // SAFETY: this thread was running the store's code, so the store and the body are alive. Shared
    // code has its thread's state in the pinned register, and a state always has an activation.
    unsafe {
        let store = &*place.store.load(Ordering::SeqCst);
        let Some((Body { metadata, .. }, offset)) = store.running_body(address) else {
            return false;
        };
        let origin = metadata.origin(offset).filter(|it| it.trap == Some(TrapCode::OutOfBounds));
        let Some(frame) = origin.map(|origin| metadata.frame_at_trap(origin)) else { return false };
        let state = match store.mapping.is_shared {
            true => &*ptr::with_exposed_provenance::<State>(host::pinned_register(context)),
            false => store.mapping.state(),
        };
        let is_in_call = !(*state.activation.get()).is_base();
        if is_in_call {
            host::trap_from_signal(context, store.mapping.service_address(), &frame);
        }
        is_in_call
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
