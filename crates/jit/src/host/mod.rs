//! All that depends on the processor that runs the code: trampolines, stubs and signal contexts.

mod x64;

pub(crate) use x64::*;

use phinch_codegen::loader::{self, CallLayout};
use phinch_hir::Signature;

/// Where a signature's values travel on this host.
#[inline]
pub(crate) fn layout(signature: &Signature) -> CallLayout<'_> {
    loader::convention(TARGET).layout(signature)
}
