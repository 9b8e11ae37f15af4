//! Phinch as a [contender](bench_corpus::contender): it compiles one module, and runs it on request.
//!
//! It has no peer in it, so it is quick to rebuild, and the same source builds against the release.

mod hir;
mod only_heap;
mod wasm;

use anyhow::Result;
use bench_corpus::contender::{Foreign, serve};
use bench_corpus::data;
use bench_wasm::{Module, Translation};
use clap::Parser;
use phinch::jit::Options;
use std::path::PathBuf;

/// Compiles a module, prints what that cost, and answers requests on standard input.
#[derive(Parser)]
struct Arguments {
    /// A `.wasm` file, or a `.hir` file whose entry is `@main(i64) -> i64`
    module: PathBuf,
    /// Translate all of the WebAssembly first, and measure `phinch::compile` alone
    #[arg(long)]
    whole: bool,
    /// Compile WebAssembly for this triple, and install nothing
    #[arg(long)]
    target: Option<String>,
    /// Turn the optimiser off
    #[arg(long)]
    no_optimize: bool,
    /// Inline small callees, as the `phinch` command does
    #[arg(long)]
    inline: bool,
    /// Name the WebAssembly functions for Linux's `perf`
    #[arg(long)]
    perf_map: bool,
}

impl Arguments {
    #[cfg(not(feature = "released"))]
    fn options(&self) -> Result<Options> {
        let options = Options::new().optimize(!self.no_optimize).inline_small_callees(self.inline);
        Ok(match &self.target {
            Some(triple) => options.target(triple.parse()?),
            None => options,
        })
    }

    /// The release has no optimiser to turn off.
    #[cfg(feature = "released")]
    fn options(&self) -> Result<Options> {
        anyhow::ensure!(self.target.is_none() && !self.inline, "the release has no such option");
        Ok(Options::new())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (bytes, options) = (data::read(&arguments.module)?, arguments.options()?);
    if arguments.module.extension().is_some_and(|extension| extension == "hir") {
        hir::serve(str::from_utf8(&bytes)?, options)
    } else if arguments.target.is_some() {
        serve(|| {
            let code = Module::cross_compile(&bytes, &options)?;
            Ok(Foreign(code.iter().map(|code| code.bytes().len()).collect()))
        })
    } else if arguments.whole {
        let (translation, mut left_over) = (Translation::new(&bytes)?, None);
        serve(|| {
            let (module, functions) = translation.compile(&options)?;
            left_over = Some(functions);
            Ok(wasm::Subject(module))
        })
    } else {
        serve(|| {
            let module = Module::compile(&bytes, &options)?;
            if arguments.perf_map {
                module.write_perf_map()?;
            }
            Ok(wasm::Subject(module))
        })
    }
}
