//! Compiles a whole module and loads it.

use crate::program::Program;
use phinch_codegen::{Error, Options, compile_module};
use phinch_hir::Module;

/// Compiles a module, and [installs](Program::install) it in a new program. A function that
/// reaches memory is refused: see [`compile_trusted`].
pub fn compile(module: &mut Module, options: &Options) -> Result<Program, Error> {
    let (code, program) = (compile_module(module, options)?, Program::new()?);
    program.install(module, code)?;
    Ok(program)
}

/// As [`compile`], for a module that may load, store, allocate and call through pointers.
///
/// # Safety
/// As for [`Program::install_trusted`].
pub unsafe fn compile_trusted(module: &mut Module, options: &Options) -> Result<Program, Error> {
    let (code, program) = (compile_module(module, options)?, Program::new()?);
    // SAFETY: the caller makes the same promises.
    unsafe { program.install_trusted(module, code) }?;
    Ok(program)
}
