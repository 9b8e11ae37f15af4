//! How a function reaches Phinch: through the library, or under `bench/releases` through the patch.

pub(crate) use chosen::*;

#[cfg(not(feature = "patched"))]
mod chosen {
    use cranelift_codegen::Context;
    use cranelift_jit::JITModule;
    use phinch_cranelift::PhinchModule;

    pub(crate) fn wrap(module: JITModule) -> PhinchModule<JITModule> {
        PhinchModule::new(module)
    }

    pub(crate) fn unwrap(module: PhinchModule<JITModule>) -> JITModule {
        module.into_inner()
    }

    pub(crate) fn refusal<'a>(module: &'a PhinchModule<JITModule>, _: &Context) -> Option<&'a str> {
        module.last_refusal()
    }
}

#[cfg(feature = "patched")]
mod chosen {
    use cranelift_codegen::Context;
    use cranelift_jit::JITModule;

    pub(crate) use std::convert::{identity as wrap, identity as unwrap};

    /// Only Cranelift computes a context's dominators.
    pub(crate) fn refusal(_: &JITModule, context: &Context) -> Option<&'static str> {
        context.domtree.is_valid().then_some("PHINCH_LOG has the reason")
    }
}
