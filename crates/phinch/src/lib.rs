//! A JIT back end whose register allocations are always verified.

pub use phinch_hir as hir;
pub use phinch_lir as lir;
