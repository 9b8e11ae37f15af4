//! Compiles a whole module and loads it.

use crate::program::Program;
use crate::shared::SharedCode;
use phinch_codegen::{Code, Error, Options, compile_module};
use phinch_hir::Module;

/// Compiles a module, and [installs](Program::install) it in a new program. A function that
/// reaches memory is refused: see [`compile_trusted`]. If the code is
/// [shared](Options::shared), [`SharedCode::of`] lets other threads attach.
pub fn compile(module: &mut Module, options: &Options) -> Result<Program, Error> {
    let (code, program) = compile_apart(module, options)?;
    program.install(module, code)?;
    Ok(program)
}

/// As [`compile`], for a module that may load, store, allocate and call through pointers.
///
/// # Safety
/// As for [`Program::install_trusted`].
pub unsafe fn compile_trusted(module: &mut Module, options: &Options) -> Result<Program, Error> {
    let (code, program) = compile_apart(module, options)?;
    // SAFETY: the caller makes the same promises.
    unsafe { program.install_trusted(module, code) }?;
    Ok(program)
}

/// A module's code, and an empty program that can take it.
fn compile_apart(module: &mut Module, options: &Options) -> Result<(Vec<Code>, Program), Error> {
    let code = compile_module(module, options)?;
    Ok((code, if options.is_shared() { SharedCode::new()?.attach() } else { Program::new()? }))
}
