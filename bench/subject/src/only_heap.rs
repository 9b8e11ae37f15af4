//! All the runtime that the programs in HIR need.

use phinch::hir::{Class, Kind, Stop};
use phinch::jit::{Program, Runtime};
use phinch::runtime::Heap;

/// A runtime that allocates, and takes a failed guard as an error.
pub(crate) struct OnlyHeap(pub(crate) Heap);

impl Runtime for OnlyHeap {
    fn allocate(
        &mut self,
        program: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        // SAFETY: the program's frames hold all the roots.
        Ok(unsafe { self.0.allocate(program, (), kind, class, references, bytes)? })
    }
}
