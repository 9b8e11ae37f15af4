//! What differs between the releases of Cranelift, in its public API.
//!
//! `phinch patch` gives its copy a feature `phinch-since-N` for each release after 0.135, up to the
//! copy's own. The library has none of them.

use super::Result;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{Function, GlobalValue, MemFlagsData};

#[cfg(not(feature = "phinch-since-137"))]
pub(super) use cranelift_codegen::{
    FinalizedMachReloc as MachReloc, FinalizedRelocTarget as RelocTarget,
};
#[cfg(feature = "phinch-since-137")]
pub(super) use cranelift_codegen::{MachReloc, RelocTarget};

/// For the address of a near symbol on x86-64. Since 0.136, a loader may send the other kind
/// through a veneer, which would give the veneer's address.
pub(super) const NEAR_ADDRESS: Reloc =
    if cfg!(feature = "phinch-since-136") { Reloc::X86PCRel4 } else { Reloc::X86CallPCRel4 };

/// Whether `system_v` on AArch64 uses no more integer registers once an `i128` has found too few.
pub(super) const PAIRS_CLOSE_REGISTERS: bool = cfg!(feature = "phinch-since-138");

/// Whether `tail` on x86-64 passes the address of a return area after the arguments, and not first.
pub(super) const TAIL_PASSES_AREA_LAST: bool = cfg!(feature = "phinch-since-139");

#[cfg(feature = "phinch-since-138")]
pub(super) fn is_volatile(flags: MemFlagsData) -> bool {
    flags.volatile()
}

#[cfg(not(feature = "phinch-since-138"))]
pub(super) fn is_volatile(_: MemFlagsData) -> bool {
    false
}

#[cfg(feature = "phinch-since-139")]
pub(super) fn stack_limit(func: &Function) -> Result<Option<GlobalValue>> {
    match func.stack_limit.handler() {
        Some(_) => Err(super::Refusal::Feature("a stack limit with a handler")),
        None => Ok(func.stack_limit.limit()),
    }
}

#[cfg(not(feature = "phinch-since-139"))]
pub(super) fn stack_limit(func: &Function) -> Result<Option<GlobalValue>> {
    Ok(func.stack_limit)
}
