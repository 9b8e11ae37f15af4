//! Enters compiled code, and serves what it asks of the runtime until it returns.
//!
//! A trap, an error or a panic *abandons* the call: the stack pointer goes back to where `enter`
//! left it. Only compiled frames are skipped, since `dispatch` has returned by then.

use super::fit::check;
use super::runtime::Runtime;
use super::signals::{RUNNING, Watch};
use super::walk::Words;
use super::{Program, exits, stack};
use crate::call_error::CallError;
use crate::host;
use crate::state::{CallState, ExitFrame, Link, Registers};
use phinch_codegen::loader::{Place, Request};
use phinch_hir::{Datum, FuncId, Signature, Stop, TrapCode};
use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::Arc;

/// One `Program::call` in progress.
struct Activation<'a, R: ?Sized> {
    program: &'a Program,
    runtime: *mut R,
    failure: Option<Failure>,
}

enum Failure {
    /// With the address of the call that failed.
    Stop(Stop, usize),
    /// In the exit of this function, to which that of an inlined callee had led.
    InCaller(Stop, FuncId),
    Panic(Box<dyn Any + Send>),
}

impl Program {
    /// Calls a function. Arguments that do not fit its signature are refused. An object's kind and
    /// class are not looked at.
    pub fn call<R: Runtime + ?Sized>(
        &self,
        runtime: &mut R,
        function: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, CallError> {
        call(self, runtime, function, arguments)
    }
}

fn call<R: Runtime + ?Sized>(
    program: &Program,
    runtime: &mut R,
    function: FuncId,
    arguments: &[Datum],
) -> Result<Vec<Datum>, CallError> {
    let fail = |stop, address| error(program, function, stop, address);
    let signature = program.registry.borrow().signature(function).cloned();
    let signature = signature.ok_or_else(|| fail(Stop::Invalid("it is not declared".into()), 0))?;
    check(arguments, signature.params(), "arguments").map_err(|stop| fail(stop, 0))?;
    check_runnable(program).map_err(|stop| fail(stop, 0))?;
    let layout = host::layout(&signature);
    let mut registers = [0; _];
    let mut words = vec![0; layout.stack_bytes() as usize / 8];
    for (argument, (_, place)) in arguments.iter().zip(layout.arguments()) {
        *word(&mut registers, &mut words, place) = argument.bits();
    }

    let (state, here) = (program.mapping.state(), stack::pointer());
    let outer = state.call.get();
    let stack_limit = stack::limit(here, &outer, program.stack_budget.get());
    if here < stack_limit + size_of_val(&*words) {
        return Err(fail(TrapCode::StackOverflow.into(), 0));
    }
    let stub = program.registry.borrow().stub_address(function);
    let mut own = Activation { program, runtime: ptr::from_mut(runtime), failure: None };
    let activation = (&raw mut own).cast();
    state.call.set(CallState { stack_limit, dispatch: Some(dispatch::<R>), activation, ..outer });
    let entrance = program.entrance.replace(program.entrance.get().inner(&outer));
    let watch =
        Watch { mapping: &program.mapping, registry: &program.registry, fault: Cell::new(0) };
    let outer_watch = RUNNING.replace(ptr::from_ref(&watch).cast());
    // SAFETY: the stub leads to something of the declared signature, which the arguments fit, and
    // the state is set up. Code that could break Rust's rules was installed by an unsafe method.
    let abandoned =
        unsafe { host::enter(state, stub, &raw mut registers, words.as_mut_ptr(), words.len()) };
    RUNNING.set(outer_watch);
    program.entrance.set(entrance);
    state.call.set(outer);

    let outcome = match own.failure {
        Some(Failure::Panic(payload)) => panic::resume_unwind(payload),
        Some(Failure::Stop(stop, address)) => Err(fail(stop, address)),
        Some(Failure::InCaller(stop, caller)) => Err(error(program, caller, stop, 0)),
        None if abandoned => Err(fail(TrapCode::OutOfBounds.into(), watch.fault.get())),
        None => {
            let read = |(repr, at)| Datum::from_bits(repr, *word(&mut registers, &mut words, at));
            Ok(layout.results().map(read).collect())
        }
    };
    if outer.dispatch.is_none() {
        program.free_retired();
    }
    outcome
}

fn word<'a>(registers: &'a mut Registers, stack: &'a mut [u64], place: Place) -> &'a mut u64 {
    match place {
        Place::Register(index) => &mut registers[usize::from(index)],
        Place::Stack(offset) => &mut stack[offset as usize / 8],
        Place::Constant(_) => unreachable!("no value travels as a constant"),
    }
}

fn check_runnable(program: &Program) -> Result<(), Stop> {
    match program.mapping.is_damaged() {
        true => Err(Stop::Invalid("the system has left the program's code unable to run".into())),
        false => Ok(()),
    }
}

#[cold]
fn error(program: &Program, called: FuncId, stop: Stop, address: usize) -> CallError {
    let registry = program.registry.borrow();
    let found = registry.body_at(address);
    let origin = found.and_then(|(body, offset)| body.metadata.origin(offset));
    let compiled = found.map_or(called, |(body, _)| body.metadata.function());
    let function = origin.and_then(|origin| origin.inlined).unwrap_or(compiled);
    CallError {
        stop,
        function,
        location: registry.label(function),
        inst: origin.and_then(|origin| origin.inst),
        position: origin.and_then(|origin| origin.position),
    }
}

/// # Safety
/// The `serve` trampoline calls it, during the `call` that put it in the state.
unsafe extern "C" fn dispatch<R: Runtime + ?Sized>(
    link: *const Link,
    exit: *mut ExitFrame,
) -> bool {
    // SAFETY: `call` stored this function beside an activation of this type. It does not touch
    // that, or the runtime, until `enter` returns, and a nested call has an activation of its own.
    let (own, activation, runtime, address) = unsafe {
        let own = (*(*link).state).call.get().activation;
        let activation = &mut *own.cast::<Activation<'_, R>>();
        let runtime = &mut *activation.runtime;
        (own, activation, runtime, (*exit).return_address - 1)
    };
    // The runtime may switch to a coroutine that outlives this call, and must not take it along.
    let running = RUNNING.replace(ptr::null());
    let mut server = Server { program: activation.program, runtime, exit, caller: None };
    let served = panic::catch_unwind(AssertUnwindSafe(|| {
        let callee = server.program.registry.borrow().function_of_link(link);
        match callee {
            Some(callee) => server.call(callee)?,
            None => server.request(address)?,
        }
        check_runnable(server.program)
    }));
    RUNNING.set(running);
    // No frame can be unwound from here, so this ends the process.
    assert!(
        activation.program.mapping.state().call.get().activation == own,
        "a call of a `Program` went on before a later one had ended",
    );
    activation.failure = match served {
        Ok(served) => served.err().map(|stop| match server.caller {
            Some(caller) => Failure::InCaller(stop, caller),
            None => Failure::Stop(stop, address),
        }),
        Err(payload) => Some(Failure::Panic(payload)),
    };
    activation.failure.is_some()
}

/// Serves one exit frame, which outlives it. The registry is never borrowed while the runtime runs.
struct Server<'a, R: ?Sized> {
    program: &'a Program,
    runtime: &'a mut R,
    exit: *mut ExitFrame,
    /// The function whose exit is being taken, if an inlined callee's came first.
    caller: Option<FuncId>,
}

impl<R: Runtime + ?Sized> Server<'_, R> {
    fn words(&self) -> Words {
        // SAFETY: the frame outlives the server, whose methods keep the result to themselves.
        unsafe { Words::of_caller(self.exit) }
    }

    fn signature(&self, function: FuncId) -> Arc<Signature> {
        self.program.registry.borrow().functions[function.index()].signature.clone()
    }

    fn call(&mut self, callee: FuncId) -> Result<(), Stop> {
        let (signature, words) = (self.signature(callee), self.words());
        // SAFETY: the caller called through this function's stub, so with this signature.
        let read = |(repr, place)| Datum::from_bits(repr, unsafe { words.read(place) });
        let arguments: Vec<_> = host::layout(&signature).arguments().map(read).collect();
        let results = self.runtime.call(self.program, callee, &arguments)?;
        // SAFETY: as above.
        unsafe { deliver(&results, &signature, &words) }
    }

    fn request(&mut self, address: usize) -> Result<(), Stop> {
        let (program, words) = (self.program, self.words());
        let registry = program.registry.borrow();
        let (body, offset) = registry.body_at(address).expect("only compiled code makes requests");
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
        drop(registry);

        let (result, object) = match request {
            Request::Poll => {
                program.mapping.state().take_interruption();
                return self.runtime.poll(program);
            }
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
                let results = match request {
                    Request::Deoptimize(exit) => {
                        self.runtime.deoptimize(program, function, exit, &state)?
                    }
                    // SAFETY: the steps and values are the site's.
                    _ => unsafe {
                        exits::follow(program, self.runtime, &steps, state, &mut self.caller)
                    }?,
                };
                // SAFETY: the function's caller waits above its frame, for results of its signature.
                // That frame's epilogue works from any site, and code with a frame is never freed.
                return unsafe {
                    (*self.exit).return_address =
                        program.mapping.address(start + frame.epilogue as usize);
                    deliver(&results, &self.signature(function), &words.above(frame.size))
                };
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
unsafe fn deliver(results: &[Datum], signature: &Signature, caller: &Words) -> Result<(), Stop> {
    check(results, signature.results(), "runtime's results")?;
    for (result, (_, place)) in results.iter().zip(host::layout(signature).results()) {
        // SAFETY: the place comes from the signature.
        unsafe { caller.write(place, result.bits()) };
    }
    Ok(())
}
