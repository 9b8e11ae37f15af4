//! What is kept of a function's code once its bytes are in executable memory.

use phinch_codegen::Code;
use phinch_codegen::loader::{Metadata, Relocation, Symbol};
use phinch_hir::FuncId;

/// Code that is in the mapping.
#[derive(Debug)]
pub(super) struct Body {
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) metadata: Metadata,
    calls: Box<[Relocation]>,
    /// Whether its calls are in order of callee. Most bodies are never patched.
    is_sorted: bool,
}

impl Body {
    pub(super) fn new(start: usize, code: Code) -> Self {
        let calls = code.relocations().iter().copied().filter(|it| callee_of(it).is_some());
        let (calls, bytes) = (calls.collect(), code.bytes().len());
        Self { start, bytes, metadata: code.into_metadata(), calls, is_sorted: false }
    }

    /// The function of each call that it makes.
    pub(super) fn callees(&self) -> impl Iterator<Item = FuncId> {
        self.calls.iter().filter_map(callee_of)
    }

    pub(super) fn calls_to(&mut self, callee: FuncId) -> &[Relocation] {
        let (calls, key) = (&mut self.calls, callee_of);
        if !std::mem::replace(&mut self.is_sorted, true) {
            calls.sort_unstable_by_key(key);
        }
        let rest = &calls[calls.partition_point(|call| key(call) < Some(callee))..];
        &rest[..rest.partition_point(|call| key(call) == Some(callee))]
    }
}

fn callee_of(call: &Relocation) -> Option<FuncId> {
    if let Symbol::Callee(function) = call.symbol() { Some(function) } else { None }
}
