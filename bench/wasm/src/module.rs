//! From a module's bytes to executable code.

use crate::declarations::{Body, Declarations, FEATURES};
use crate::helper::Native;
use crate::translate::{Buffers, translate};
use anyhow::Result;
use phinch::hir::{self, Builder, Context, Environment};
use phinch::jit::{Code, Compiler, Options, PhaseTimes, Program, compile_module};
use std::time::{Duration, Instant};
use wasmparser::{FuncValidatorAllocations, WasmFeatures};

/// A compiled module, which borrows its segments and names from its bytes.
pub struct Module<'a> {
    pub(crate) declarations: Declarations<'a>,
    pub(crate) program: Program,
    code_bytes: Vec<usize>,
    table_bytes: usize,
    times: Times,
}

/// Where the time of [`Module::compile`] went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// Reading and validating the module, and building HIR from it.
    pub translate: Duration,
    /// Placing phis, in `Builder::finish`.
    pub ssa: Duration,
    /// From `Compiler::prepare` to machine code.
    pub compiler: PhaseTimes,
    /// Linking the code, and making it executable.
    pub install: Duration,
}

impl<'a> Module<'a> {
    /// What the front end takes.
    pub const FEATURES: WasmFeatures = FEATURES;

    /// Validates and compiles a module, on this thread. Each function is prepared and compiled as
    /// `phinch::compile` would, as soon as it is translated.
    pub fn compile(bytes: &'a [u8], options: &Options) -> Result<Self> {
        let (declarations, env, code, times) = compile_each(bytes, options)?;
        Self::install(declarations, &env, code, times)
    }

    /// Does the same, but installs nothing, so the options may name any target.
    pub fn cross_compile(bytes: &[u8], options: &Options) -> Result<Vec<Code>> {
        compile_each(bytes, options).map(|(_, _, code, _)| code)
    }

    fn install(
        declarations: Declarations<'a>,
        env: &Environment,
        code: Vec<Code>,
        mut times: Times,
    ) -> Result<Self> {
        let start = Instant::now();
        let code_bytes = code.iter().map(|code| code.bytes().len()).collect();
        let table_bytes = code.iter().map(Code::table_bytes).sum();
        let program = Program::new()?;
        for native in Native::ALL {
            // SAFETY: that is the C function's signature, and the code passes it only spans of the
            // memory that it has checked.
            unsafe {
                program.install_native(env, declarations.native_id(native), native.address())
            }?;
        }
        // SAFETY: the code reaches only a guarded memory, the words below it, and table elements
        // whose indices it has checked; it calls only functions whose types it has checked.
        unsafe { program.install_trusted(env, code) }?;
        times.install = start.elapsed();
        Ok(Self { declarations, program, code_bytes, table_bytes, times })
    }

    /// Where the time of compiling went.
    pub fn times(&self) -> Times {
        self.times
    }

    /// The size of the functions' trap tables.
    pub fn table_bytes(&self) -> usize {
        self.table_bytes
    }

    /// The name and the installed machine code of each function that has a body.
    pub fn functions(&self) -> impl Iterator<Item = (String, &[u8])> {
        let first = self.declarations.function_imports.len() as u32;
        (first..).zip(&self.code_bytes).map(|(index, &bytes)| {
            let name = self.declarations.names.get(&index);
            let name = name.map_or_else(|| format!("function{index}"), |&name| name.to_owned());
            // SAFETY: the code is readable, and nothing replaces it while the program lives.
            (name, unsafe { std::slice::from_raw_parts(self.address(index) as *const u8, bytes) })
        })
    }

    /// Has Linux's `perf` name the functions.
    pub fn write_perf_map(&self) -> Result<()> {
        Ok(self.program.write_perf_map()?)
    }

    pub(crate) fn address(&self, function: u32) -> u64 {
        let id = self.declarations.function_id(function);
        let address = self.program.code_address(id).or_else(|| self.program.address(id));
        address.expect("every function is declared")
    }
}

/// A whole module as HIR, so that `phinch::compile` can be measured apart from the front end.
pub struct Translation<'a> {
    declarations: Declarations<'a>,
    functions: hir::Module,
}

impl<'a> Translation<'a> {
    /// Validates and translates a module.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let (declarations, env, bodies) = Declarations::read(bytes)?;
        let (mut functions, mut context) = (hir::Module::from(env), Context::new());
        let mut front_end = FrontEnd::default();
        for body in bodies {
            let func = front_end.build(&mut context, &functions, &declarations, body)?.finish()?;
            functions.define(func);
        }
        Ok(Self { declarations, functions })
    }

    /// Takes the steps of `phinch::compile`. The HIR comes back, as that leaves it to its caller.
    pub fn compile(mut self, options: &Options) -> Result<(Module<'a>, hir::Module)> {
        let code = compile_module(&mut self.functions, options)?;
        let module = Module::install(self.declarations, &self.functions, code, Times::default())?;
        Ok((module, self.functions))
    }
}

fn compile_each<'a>(
    bytes: &'a [u8],
    options: &Options,
) -> Result<(Declarations<'a>, Environment, Vec<Code>, Times)> {
    let (mut times, mut clock) = (Times::default(), Instant::now());
    let mut lap = move || -> Duration {
        let before = std::mem::replace(&mut clock, Instant::now());
        clock - before
    };
    let (declarations, env, bodies) = Declarations::read(bytes)?;
    let (mut compiler, mut front_end) = (Compiler::new(options), FrontEnd::default());
    let mut code = Vec::with_capacity(bodies.len());
    for body in bodies {
        let builder = front_end.build(compiler.context(), &env, &declarations, body)?;
        times.translate += lap();
        let mut func = builder.finish()?;
        times.ssa += lap();
        compiler.prepare(&env, &mut func)?;
        code.push(compiler.compile(&env, &func)?);
        compiler.context().recycle(func);
        lap();
    }
    times.compiler = compiler.times();
    Ok((declarations, env, code, times))
}

/// The memory that one body leaves to the next.
#[derive(Default)]
struct FrontEnd {
    allocations: FuncValidatorAllocations,
    buffers: Buffers,
}

impl FrontEnd {
    fn build<'b>(
        &mut self,
        context: &'b mut Context,
        env: &'b Environment,
        declarations: &Declarations<'_>,
        (function, body): Body<'_>,
    ) -> Result<Builder<'b>> {
        let mut builder = context.build(env, declarations.function_id(function.index));
        let mut validator = function.into_validator(std::mem::take(&mut self.allocations));
        translate(&mut builder, declarations, &mut validator, &body, &mut self.buffers)?;
        self.allocations = validator.into_allocations();
        Ok(builder)
    }
}
