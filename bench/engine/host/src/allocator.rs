//! What stands behind the shim's `run_with_ctx`.
//!
//! The shim can only pass a function as a trait object. So that no allocator pays for dynamic
//! dispatch, the function is first copied into a `Recording`, at the same cost whichever follows.

use anyhow::Result;
use bench_corpus::clock::thread_seconds;
use bench_corpus::recording::{Recording, file};
use regalloc2::{Ctx, Function, MachineEnv, RegAllocError, RegallocOptions};
use std::cell::RefCell;
use std::rc::Rc;

/// A register allocator. It leaves its answer in the context's `output`.
pub type Allocator = Box<
    dyn FnMut(&Recording, &MachineEnv, &RegallocOptions, &mut Ctx) -> Result<(), RegAllocError>,
>;

struct Installed {
    allocator: Allocator,
    function: Recording,
    seconds_spent: f64,
}

thread_local! {
    // Wasmtime is built without parallel compilation, so the thread that installs also compiles.
    static INSTALLED: RefCell<Option<Installed>> = const { RefCell::new(None) };
}

pub(crate) fn ion() -> Allocator {
    Box::new(|function, machine, options, context| {
        regalloc2::run_builtin(function, machine, options, context).map(drop)
    })
}

pub(crate) fn install(allocator: Allocator) {
    regalloc2::HOOK.get_or_init(|| allocate);
    INSTALLED.set(Some(Installed {
        allocator,
        function: Recording::default(),
        seconds_spent: 0.0,
    }));
}

pub(crate) fn seconds_spent() -> f64 {
    INSTALLED.with_borrow(|installed| installed.as_ref().map_or(0.0, |it| it.seconds_spent))
}

/// Returns a file of all the functions that are allocated during `compile`.
pub(crate) fn record(compile: impl FnOnce() -> Result<()>) -> Result<Vec<u8>> {
    let recordings = Rc::new(RefCell::new(Vec::new()));
    let (shared, mut ion) = (Rc::clone(&recordings), ion());
    install(Box::new(move |function, machine, options, context| {
        let (mut out, mut header) = (shared.borrow_mut(), Vec::new());
        file::write_machine(machine, &mut header);
        if out.is_empty() {
            out.extend(&header);
        }
        assert!(out.starts_with(&header), "a module's functions have different machines");
        file::write_function(function, &mut out);
        ion(function, machine, options, context)
    }));
    compile()?;
    Ok(recordings.take())
}

fn allocate(
    function: &dyn Function,
    machine: &MachineEnv,
    options: &RegallocOptions,
    context: &mut Ctx,
) -> Result<(), RegAllocError> {
    INSTALLED.with_borrow_mut(|installed| {
        let installed = installed.as_mut().expect("this thread installed an allocator");
        installed.function.copy_from(function, machine);
        let start = thread_seconds();
        let result = (installed.allocator)(&installed.function, machine, options, context);
        installed.seconds_spent += thread_seconds() - start;
        result
    })
}
