//! Phinch inside cranelift-codegen, where it can reach what that keeps private.

#[path = "../../src/backend/mod.rs"]
mod backend;
mod stencil;

use backend::Refusal;
use cranelift_codegen::Context;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::machinst::CompiledCodeStencil;

/// The code of a function that has been verified, if that was asked for; or `None` if it is
/// Cranelift's to compile.
pub(crate) fn compile_stencil(
    context: &Context,
    isa: &dyn TargetIsa,
) -> Option<CompiledCodeStencil> {
    let func = &context.func;
    let compiled = backend::compile(context, isa);
    let stencil = compiled.and_then(|compiled| stencil::of(func, isa, compiled));
    backend::log(&func.name, stencil.as_ref().err());
    stencil.ok()
}
