//! Compiling a `.hir` file to native code, for `run`, `compile` and `view`.

use crate::diagnostic::Diagnostic;
use crate::hir_file::HirFile;
use crate::outcome::{Failure, Outcome};
use crate::stats::Stats;
use phinch::hir::{FuncId, Inst, Module};
use phinch::jit::{Code, Compiler, Error, Options, Target};
use phinch::opt::Inliner;
use phinch::runtime::{Heap, HeapOptions};
use std::ops::Range;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Code")]
pub(crate) struct CodeOptions {
    /// Make code for this machine, such as aarch64-unknown-linux-gnu [default: this one]
    #[arg(long, value_name = "TRIPLE")]
    pub(crate) target: Option<Target>,
    /// Turn the optimiser off
    #[arg(long)]
    no_optimize: bool,
    /// Inline only the calls that are marked, and no small callees
    #[arg(long)]
    no_inline: bool,
    /// On x86-64, keep to x86-64-v2, whatever this processor has
    #[arg(long)]
    portable: bool,
    /// Chain frames through rbp or x29, for profilers and debuggers
    #[arg(long)]
    frame_pointers: bool,
    /// Allocate at most N registers of each class
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(3..))]
    registers: Option<u16>,
    /// Decode the finished code, and hold it against the allocation
    #[arg(long)]
    check_code: bool,
}

impl CodeOptions {
    /// The options with which a module is prepared, shown or written: as `phinch run` has them.
    pub(crate) fn for_module(self, module: &Module) -> Options {
        let options = self.for_heap(&Heap::new(module.types(), &HeapOptions::new()));
        match self.no_optimize {
            true => options,
            false => options.inliner(Inliner::new(module, !self.no_inline)),
        }
    }

    /// The options for code whose objects are in `heap`.
    pub(crate) fn for_heap(self, heap: &Heap) -> Options {
        (self.target.into_iter().fold(Options::new(), Options::target))
            .optimize(!self.no_optimize)
            .object_model(heap.layout().clone())
            .check_code(self.check_code)
            .portable(self.portable)
            .frame_pointers(self.frame_pointers)
            .register_limit(self.registers.map_or(usize::MAX, usize::from))
    }
}

/// Compiles every function of a prepared file, and shows `each` the compiler after each one.
pub(crate) fn compile(
    file: &HirFile,
    options: &Options,
    stats: &mut Stats,
    mut each: impl FnMut(&mut Compiler, &Code),
) -> Outcome<Vec<Code>> {
    let mut compiler = Compiler::new(options);
    let mut all = Vec::new();
    for func in file.module.functions() {
        let code = compiler.compile(&file.module, func).map_err(|error| report(file, &error))?;
        stats.count("code_bytes", code.bytes().len());
        stats.count("table_bytes", code.table_bytes());
        each(&mut compiler, &code);
        all.push(code);
    }
    let times = compiler.times();
    stats.add_time("check", times.check);
    stats.add_time("lower", times.lower);
    stats.add_time("allocate", times.allocate);
    stats.add_time("verify", times.verify);
    stats.add_time("emit", times.emit);
    Ok(all)
}

/// Says why code could not be compiled, installed or written.
pub(crate) fn report(file: &HirFile, error: &Error) -> Failure {
    match error {
        Error::Refused { function, inst, reason, .. } => {
            let span = file.module.function_named(function).and_then(|id| span(file, id, *inst));
            file.at(reason, &format!("@{}", function.escape_debug()), span).emit()
        }
        Error::System(_) => Diagnostic::unusable(error.to_string()).emit(),
        _ => Diagnostic::at_fault(error.to_string()).emit(),
    }
}

/// The bytes of the file that an instruction was read from.
pub(crate) fn span(file: &HirFile, function: FuncId, inst: Option<Inst>) -> Option<Range<usize>> {
    file.module.function(function)?.inst_span(inst?)
}
