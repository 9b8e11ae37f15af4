//! The kernels, and what both compilers start from.

use anyhow::{Context as _, Result};
use phinch::hir::{Block, Context, ControlFlow, FuncId, Function, Module, Region};

/// A program whose entry is `@main(i64) -> i64`, and none of whose guards fails.
pub(crate) struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
    /// An argument that takes a few milliseconds, so that some rounds escape a busy machine's noise.
    pub(crate) argument: i64,
    /// One that is small enough for the interpreter, and for a collection at every allocation.
    pub(crate) small_argument: i64,
}

macro_rules! kernel {
    ($name:literal, $argument:expr, $small:expr) => {
        kernel!($name, $argument, $small, concat!("../../kernels/", $name, ".hir"))
    };
    ($name:literal, $argument:expr, $small:expr, $path:expr) => {
        Kernel {
            name: $name,
            text: include_str!($path),
            argument: $argument,
            small_argument: $small,
        }
    };
}

pub(crate) const KERNELS: [Kernel; 9] = [
    kernel!("trees", 12, 5, "../../../examples/trees.hir"),
    kernel!("lists", 1_000, 1),
    kernel!("mandelbrot", 240, 12),
    kernel!("persistent", 80_000, 300),
    kernel!("particles", 5_000, 2),
    kernel!("evaluator", 5_000, 5),
    kernel!("queens", 10, 6),
    kernel!("matrices", 200, 1),
    kernel!("takeuchi", 8, 4),
];

/// A kernel as a front end would hold it. Each side walks it, and calls its own builder.
pub(crate) struct Source {
    /// In SSA form, with types. A phi stands for a variable that its predecessors set.
    pub(crate) module: Module,
    pub(crate) main: FuncId,
    /// Every load and store is in this region, as it is in Cranelift's.
    pub(crate) objects: Region,
    flows: Vec<ControlFlow>,
}

impl Source {
    pub(crate) fn new(kernel: &Kernel) -> Result<Self> {
        let mut module: Module = kernel.text.parse().context(kernel.name)?;
        let objects = module.declare_region("objects")?;
        let (env, functions) = module.functions_mut();
        // Not `Compiler::prepare`: each side is to run its own optimiser, on its own time.
        let mut context = Context::new();
        for func in functions {
            context.construct_ssa(env, func).context(kernel.name)?;
            context.check(env, func).context(kernel.name)?;
            context.simplify(env, func);
        }
        let main = module.function_named("main").context("a kernel has a @main")?;
        let flows = module.functions().map(ControlFlow::new).collect();
        Ok(Self { module, main, objects, flows })
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = (&Function, &ControlFlow)> {
        self.module.functions().zip(&self.flows)
    }
}

/// Each phi that `block` leads to, and the value that it gives it.
pub(crate) fn phi_arguments(
    func: &Function,
    block: Block,
) -> impl Iterator<Item = (phinch::hir::Value, phinch::hir::Value)> {
    let phis = func.successors(block).iter().flat_map(|&target| func.phis(target));
    phis.filter_map(move |&phi| {
        let (_, input) = func.phi_inputs(phi).find(|input| input.0 == block)?;
        Some((func.results(phi)[0], input))
    })
}
