//! All that depends on the processor that runs the code: trampolines, stubs, switching stacks,
//! signal contexts and the instruction cache. Each processor's file has the same items.

#[cfg_attr(target_arch = "x86_64", path = "x64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

pub(crate) use processor::*;

use phinch_codegen::loader::{self, CallLayout, Convention};
use phinch_hir::Signature;

#[inline]
pub(crate) fn convention() -> &'static Convention {
    loader::convention(TARGET)
}

/// Where a signature's values travel on this host.
#[inline]
pub(crate) fn layout(signature: &Signature) -> CallLayout<'_> {
    convention().layout(signature)
}

/// The index of the register in which shared code has its thread's state.
pub(crate) fn state_register() -> usize {
    convention().state_register().into()
}
