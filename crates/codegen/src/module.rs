//! Compiles a whole module, on several threads if asked.

use crate::code::Code;
use crate::compiler::Compiler;
use crate::error::Error;
use crate::options::Options;
use phinch_hir::Module;
use phinch_opt::Inliner;
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

/// [Prepares](Compiler::prepare) and [compiles](Compiler::compile) every function that has a body.
/// The bodies are left prepared. The error is that of the first function at fault.
pub fn compile_module(module: &mut Module, options: &Options) -> Result<Vec<Code>, Error> {
    let mut options = options.clone();
    if options.optimize && options.inliner.is_none() {
        options.inliner = Some(Inliner::new(module, options.inline_small_callees).into());
    }
    let (env, functions) = module.functions_mut();
    let functions: Vec<_> = functions.collect();
    let threads = options.threads.get().min(functions.len());
    let queue = Mutex::new(functions.into_iter());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || -> Vec<_> {
        let mut compiler = Compiler::new(&options);
        let results = std::iter::from_fn(next).map(|func| {
            (func.id(), compiler.prepare(env, func).and_then(|()| compiler.compile(env, func)))
        });
        results.collect()
    };
    let mut results = thread::scope(|scope| {
        // If the system gives no more threads, those that there are do all the work.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
