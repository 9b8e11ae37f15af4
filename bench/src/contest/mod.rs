//! Compilers side by side, each in a process of its own: see [`bench_corpus::contender`].

mod compiler;
mod counts;
mod measure;
mod process;
mod report;

pub(crate) use compiler::{Binaries, Compiler};
pub(crate) use counts::Profile;
pub(crate) use measure::Effort;
pub(crate) use process::Process;
pub(crate) use report::Report;

use anyhow::Result;
use bench_corpus::{Invocation, Program, Scale, Workload};
use std::path::PathBuf;

/// A compiler, and the one that it is measured against.
pub(crate) type Pair = (Compiler, Compiler);

/// A module, and the runs to make of it.
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) module: PathBuf,
    pub(crate) runs: Vec<(&'static str, Invocation)>,
}

impl Job {
    /// A program in HIR, whose `@main` takes `size`.
    pub(crate) fn of_hir(name: &'static str, module: PathBuf, size: i64) -> Self {
        let invocation = Invocation { arguments: vec![size.to_string()], stdin: String::new() };
        Self { name: name.to_owned(), module, runs: vec![(name, invocation)] }
    }

    /// One job for each program of the workloads, at a level of Clang's optimiser.
    pub(crate) fn of_workloads(
        workloads: &[&Workload],
        level: u8,
        scale: Scale,
    ) -> Result<Vec<Self>> {
        let job = |workloads: &[&Workload]| {
            let program: Program = workloads[0].program;
            let runs = workloads.iter().map(|it| (it.name, it.invocation(scale))).collect();
            Ok(Self { name: program.name(), module: program.wasm_at(level)?, runs })
        };
        workloads.chunk_by(|a, b| a.program == b.program).map(job).collect()
    }
}
