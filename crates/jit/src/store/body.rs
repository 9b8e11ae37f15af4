//! What is kept of a function's code once its bytes are in executable memory.

use super::debugger::Registration;
use phinch_codegen::Code;
use phinch_codegen::loader::{DebugImage, Metadata, Relocation, Symbol};
use phinch_hir::FuncId;
use std::sync::atomic::AtomicBool;

/// Code that is in the mapping. Walks read it without the registry's lock, so only its flag changes.
#[derive(Debug)]
pub(crate) struct Body {
    pub(crate) start: usize,
    pub(crate) bytes: usize,
    pub(crate) metadata: Metadata,
    pub(super) is_invalid: AtomicBool,
}

/// What a body has to do with other functions, and with the process.
#[derive(Debug)]
pub(crate) struct Ties {
    calls: Box<[Relocation]>,
    /// Whether its calls are in order of callee. Most bodies are never patched.
    is_sorted: bool,
    /// The functions whose signatures it assumes, its own among them.
    pub(crate) assumed: Box<[FuncId]>,
    _unwind_table: Option<Box<Registration>>,
}

impl Body {
    pub(crate) fn new(start: usize, code: Code) -> Self {
        let (bytes, is_invalid) = (code.bytes().len(), AtomicBool::new(false));
        Self { start, bytes, metadata: code.into_metadata(), is_invalid }
    }
}

impl Ties {
    pub(crate) fn new(code: &Code, address: usize) -> Self {
        let calls = code.relocations().iter().copied().filter(|it| callee_of(it).is_some());
        let assumed = code.assumptions().functions().into();
        let _unwind_table =
            DebugImage::new(code, address as u64).map(|it| Registration::new(it).into());
        Self { calls: calls.collect(), is_sorted: false, assumed, _unwind_table }
    }

    /// The function of each call that it makes.
    pub(crate) fn callees(&self) -> impl Iterator<Item = FuncId> {
        self.calls.iter().filter_map(callee_of)
    }

    pub(crate) fn calls_to(&mut self, callee: FuncId) -> &[Relocation] {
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
