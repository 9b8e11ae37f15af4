//! Serves what compiled code asks of the runtime.

use super::exits::Left;
use super::fit::check;
use super::runtime::Runtime;
use super::{Program, exits};
use crate::host;
use crate::state::{Activation, ExitFrame, Failure, Link, reason};
use crate::store::walk::Words;
use phinch_codegen::loader::{Frame, Place, Request};
use phinch_hir::{Datum, FuncId, Signature, Stop};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;

/// One call in progress. The trampolines know only its first field.
#[repr(C)]
pub(super) struct Call<'a, R: ?Sized> {
    pub(super) activation: Activation,
    pub(super) program: &'a Program,
    pub(super) runtime: *mut R,
    /// Where the outermost frame's last exit goes, if the caller is to take that itself.
    pub(super) left: Option<&'a Cell<Option<Left>>>,
}

/// # Safety
/// A trampoline calls it, during the [`Call`] that named it.
pub(super) unsafe extern "C" fn dispatch<R: Runtime + ?Sized>(
    activation: *const Activation,
    link: *const Link,
    exit: *mut ExitFrame,
) {
    // SAFETY: this function was stored in a call of this type. That does not touch the runtime until
    // `enter` returns, and a nested call has an activation of its own.
    let (call, runtime, address) = unsafe {
        let call = &*activation.cast::<Call<'_, R>>();
        (call, &mut *call.runtime, (*exit).return_address - 1)
    };
    let program = call.program;
    let mut server = Server { program, runtime, exit, left: call.left, caller: None };
    let served = panic::catch_unwind(AssertUnwindSafe(|| {
        if link.is_null() {
            server.catch(&call.activation);
            return Ok(());
        }
        match program.store.mapping.function_of_link(link) {
            Some(callee) => server.call(callee)?,
            None => server.request(address).map(|()| program.heed_invalidations())?,
        }
        program.check_runnable()
    }));
    // No frame can be unwound from here, so this ends the process.
    assert!(
        program.state().activation.get() == activation,
        "a call of a `Program` went on before a later one had ended; see `Coroutine`",
    );
    let failure = match (served, server.caller) {
        (Ok(Ok(())), _) => return,
        (Ok(Err(stop)), Some(caller)) => Failure::InCaller(stop, caller),
        (Ok(Err(stop)), None) => Failure::Stop(stop, address),
        (Err(payload), _) => Failure::Panic(payload),
    };
    call.activation.failure.set(Some(Box::new(failure)));
}

/// Serves one exit frame, which outlives it.
struct Server<'a, R: ?Sized> {
    program: &'a Program,
    runtime: &'a mut R,
    exit: *mut ExitFrame,
    left: Option<&'a Cell<Option<Left>>>,
    /// The function whose exit is being taken, if an inlined callee's came first.
    caller: Option<FuncId>,
}

impl<R: Runtime + ?Sized> Server<'_, R> {
    fn words(&self) -> Words {
        // SAFETY: the frame outlives the server, whose methods keep the result to themselves.
        unsafe { Words::of_caller(self.exit) }
    }

    fn call(&mut self, callee: FuncId) -> Result<(), Stop> {
        let (signature, words) = (self.program.signature(callee), self.words());
        // SAFETY: the caller called through this function's stub, so with this signature.
        let read = |(repr, place)| Datum::from_bits(repr, unsafe { words.read(place) });
        let arguments: Vec<_> = host::layout(&signature).arguments().map(read).collect();
        let popped = host::layout(&signature).popped_bytes();
        // SAFETY: the frame outlives the server.
        unsafe { (*self.exit).registers[ExitFrame::DROPPED] = popped.into() };
        let results = self.runtime.call(self.program, callee, &arguments)?;
        // Any other call has no frame state to leave by, so the news waits for the next poll.
        if signature.can_collect() && !signature.is_read_only() {
            self.program.heed_invalidations();
        }
        // SAFETY: as above.
        unsafe { deliver(&results, &signature, self.program.store.null(), &words) }
    }

    /// Takes the activation's failure away, if a handler catches it.
    #[cold]
    fn catch(&mut self, activation: &Activation) {
        // SAFETY: the reference ends here, before anything else can touch the failure.
        let stop = match unsafe { (*activation.failure.as_ptr()).as_deref() } {
            Some(Failure::Stop(stop, _) | Failure::InCaller(stop, _)) => stop.clone(),
            _ => return,
        };
        // SAFETY: this thread is serving the activation.
        let handler = || unsafe { self.program.store.handler(activation) };
        let exception = match stop {
            Stop::Throw(exception) => Some(exception),
            Stop::Trap(code) if handler().is_some() => {
                self.runtime.exception_for(self.program, code)
            }
            _ => None,
        };
        self.program.heed_invalidations();
        if let Some(exception) = exception
            && self.program.check_runnable().is_ok()
            && let Some(handler) = handler()
        {
            // SAFETY: the trampoline returns from this exit frame once the failure is gone.
            unsafe { handler.catch(self.exit, exception) };
            activation.failure.set(None);
        }
    }

    /// Whether no other frame of the call lies outside the one that made the request.
    fn is_outermost(&self, frame: &Frame) -> bool {
        // SAFETY: the exit frame outlives the server, and the place is from the frame's description.
        let (previous, caller) = unsafe {
            ((*self.exit).previous, self.words().read(Place::Stack(frame.return_address)))
        };
        previous.is_null() && self.program.store.mapping.offset_of(caller as usize).is_none()
    }

    fn poll(&mut self) -> Result<(), Stop> {
        let reasons = self.program.state().interrupted.swap(0, Ordering::Acquire);
        if reasons & reason::CENSUS != 0 {
            self.program.sweep(false);
        }
        if reasons & reason::STOP != 0 {
            self.runtime.pause(self.program);
        }
        if reasons & reason::POLL != 0 { self.runtime.poll(self.program) } else { Ok(()) }
    }

    fn request(&mut self, address: usize) -> Result<(), Stop> {
        let (program, words) = (self.program, self.words());
        // SAFETY: the body's frame waits for this.
        let found = unsafe { program.store.running_body(address) };
        let (body, offset) = found.expect("only compiled code makes requests");
        let Some(site) = body.metadata.site(offset) else {
            let trap = body.metadata.origin(offset).and_then(|origin| origin.trap);
            return Err(trap.expect("a request with no record is a trap").into());
        };
        let (request, places) = site.request();
        // SAFETY: the places come from the record of the site where the frame waits.
        let mut given = places.map(|value| value.datum(|place| unsafe { words.read(place) }));
        let (mut operands, mut state) = ([Datum::NULL; 2], Vec::new());
        let mut steps = Vec::new();
        if let Request::Deoptimize(_) | Request::Leave | Request::Finish = request {
            state.extend(&mut given);
            steps.extend(site.exit_steps());
        }
        // Every object whose size is no constant comes this way, so these stay off the heap.
        operands.iter_mut().zip(given).for_each(|(operand, value)| *operand = value);
        let (function, frame, start) =
            (body.metadata.function(), *body.metadata.frame(Some(site)), body.start);

        let (result, object) = match request {
            Request::Poll => return self.poll(),
            Request::Throw => return Err(Stop::Throw(operands[0].bits())),
            Request::Allocate { kind, class, result } => {
                let (references, bytes) = (operands[0].bits(), operands[1].bits());
                (result, self.runtime.allocate(program, kind, class, references, bytes)?)
            }
            Request::Box { kind, result } => {
                (result, self.runtime.box_value(program, kind, operands[0])?)
            }
            Request::Finish => {
                // SAFETY: the steps and values are the site's, and its frame waits for the results.
                return unsafe {
                    exits::finish(program, self.runtime, &steps, state, &mut self.caller)
                };
            }
            Request::Deoptimize(_) | Request::Leave => {
                let left = self.left.filter(|_| self.is_outermost(&frame));
                let last = match request {
                    Request::Deoptimize(exit) => Left { function, exit, state },
                    // SAFETY: the steps and values are the site's.
                    _ => unsafe {
                        exits::follow(program, self.runtime, &steps, state, &mut self.caller)
                    }?,
                };
                if let Some(left) = left {
                    left.set(Some(last));
                } else {
                    let results = last.take(program, self.runtime)?;
                    let (signature, caller) =
                        (program.signature(function), words.above(frame.size));
                    // SAFETY: the function's caller waits above its frame, for results of its signature.
                    unsafe { deliver(&results, &signature, self.program.store.null(), &caller) }?;
                }
                let epilogue = program.store.mapping.address(start + frame.epilogue as usize);
                // SAFETY: the epilogue works from any site, and code with a frame is never freed.
                unsafe { (*self.exit).return_address = epilogue };
                return Ok(());
            }
            _ => unreachable!("the code generator of this release has no {request:?}"),
        };
        // SAFETY: the record names the register in which the code expects the object.
        unsafe { words.write(Place::Register(result), object) };
        Ok(())
    }
}

/// # Safety
/// `caller` waits for the results of a call with this signature.
unsafe fn deliver(
    results: &[Datum],
    signature: &Signature,
    null: u64,
    caller: &Words,
) -> Result<(), Stop> {
    check(results, signature.results(), null, "runtime's results")?;
    for (result, (_, place)) in results.iter().zip(host::layout(signature).results()) {
        // SAFETY: the place comes from the signature.
        unsafe { caller.write(place, result.bits()) };
    }
    Ok(())
}
