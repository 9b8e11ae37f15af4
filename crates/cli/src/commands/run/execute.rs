//! Runs a program as compiled code, on the ready-made runtime.

#![expect(unsafe_code)]

use super::{Arguments, crash, results};
use crate::diagnostic::Diagnostic;
use crate::hir_file::HirFile;
use crate::native;
use crate::outcome::Outcome;
use crate::stats::Stats;
use phinch::hir::{Datum, FuncId, Host, Repr, Stop, TrapCode, Type, Types};
use phinch::jit::Target;
use phinch::runtime::{Heap, HeapOptions, Instance, Layout};
use std::time::Instant;
use std::{panic, thread};

/// Only the pages that a program reaches cost anything.
const STACK_BYTES: usize = 128 << 20;

pub(super) fn execute(
    file: &HirFile,
    main: FuncId,
    data: &[Datum],
    arguments: &Arguments,
    stats: &mut Stats,
) -> Outcome<Vec<String>> {
    if let Some(target) = arguments.code.target.filter(|&it| Some(it) != Target::HOST) {
        let message = format!("code for {target} cannot run on this machine");
        return Err(Diagnostic::unusable(message).note("`phinch compile` can write it").emit());
    }
    on_large_stack(|| compile_and_run(file, main, data, arguments, stats))
}

fn compile_and_run(
    file: &HirFile,
    main: FuncId,
    data: &[Datum],
    arguments: &Arguments,
    stats: &mut Stats,
) -> Outcome<Vec<String>> {
    let limit = arguments.heap_limit.saturating_mul(1 << 20);
    let heap_options = HeapOptions::new().limit(limit).stress(arguments.gc_stress);
    let heap = Heap::new(file.module.types(), &heap_options);
    let code = native::compile(file, &arguments.code.for_heap(&heap), stats, |_, _| {})?;

    // First, so that the handler for `faulting` accesses passes other faults on to it.
    crash::report_bad_accesses();
    // SAFETY: the module was checked, and the code compiled from it for this heap. That its accesses
    // are in bounds is the promise of the user, whose program is all that this process is for.
    let instance = stats.time("install", || unsafe { Instance::new(&file.module, heap, code) });
    let mut instance = instance.map_err(|error| native::report(file, &error))?;
    if arguments.perf_map {
        instance.write_perf_map().map_err(|error| native::report(file, &error))?;
    }

    let started = Instant::now();
    let results = instance.run(main, data);
    let collector = instance.heap().stats();
    stats.add_time("run", started.elapsed().saturating_sub(collector.time));
    stats.add_time("collect", collector.time);
    stats.count("collections", collector.collections as usize);
    stats.count("copied_bytes", collector.copied_bytes as usize);
    stats.count("failed_guards", instance.deoptimizations() as usize);
    let results = results.map_err(|error| {
        let span = native::span(file, error.function, error.inst);
        let diagnostic = file.at(&error.stop.to_string(), &error.location, span);
        let limit = arguments.heap_limit;
        match error.trap() {
            Some(TrapCode::OutOfMemory) => diagnostic
                .note(format!("{limit} MiB of objects can be alive; --heap-limit changes that"))
                .emit(),
            _ => diagnostic.emit(),
        }
    })?;
    let types = file.module.types();
    Ok(results::describe(types, &mut Reader(types, instance.heap().layout()), &results))
}

/// Reads the results that have just come out of an instance, and nothing else.
struct Reader<'a>(&'a Types, &'a Layout);

impl Host for Reader<'_> {
    fn type_of(&mut self, object: u64) -> Result<Type, Stop> {
        // SAFETY: a result is a current reference.
        Ok(unsafe { self.1.type_of(self.0, object) })
    }

    fn unbox(&mut self, repr: Repr, object: u64) -> Result<Datum, Stop> {
        // SAFETY: a result is a current reference, and this one's type is that of a box.
        Ok(unsafe { self.1.unbox(repr, object) })
    }
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| {
            Diagnostic::unusable(format!("cannot make a stack for the program: {error}")).emit()
        })?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
