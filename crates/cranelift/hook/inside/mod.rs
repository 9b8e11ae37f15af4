//! Phinch inside cranelift-codegen, where it can reach what that keeps private.

#[path = "../../src/backend/mod.rs"]
mod backend;
mod release;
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
    let (func, mut stencil) = (&context.func, None);
    // A stencil has some kilobytes, so it is filled where it stays.
    let filled = backend::compile(context, isa).and_then(|compiled| {
        stencil::fill(release::buffer_of(stencil.insert(release::empty())), func, isa, compiled)
    });
    backend::log(&func.name, filled.as_ref().err());
    if filled.is_err() {
        stencil = None;
    }
    stencil
}
