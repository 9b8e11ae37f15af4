//! A stack's frames, as the author of their functions would name them.

use crate::store::Store;
use crate::store::stack::Stack;
use phinch_codegen::loader::{InlinedCall, Metadata, Origin};
use phinch_hir::{FuncId, Inst, SourcePosition};
use std::mem::replace;

/// A compiled function that waits for a call, or for the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackFrame {
    /// The function.
    pub function: FuncId,
    /// The instruction at which it waits.
    pub inst: Option<Inst>,
    /// That instruction's source position.
    pub position: Option<SourcePosition>,
    /// Whether it was inlined into the next, and so has no machine frame of its own.
    pub is_inlined: bool,
}

impl StackFrame {
    /// Those of a stack and its resumers, innermost first.
    ///
    /// # Safety
    /// As for [`Store::walk`], for each of those stacks.
    pub(crate) unsafe fn all(store: &Store, stack: &Stack) -> Vec<Self> {
        let mut frames = Vec::new();
        for stack in stack.and_resumers() {
            // SAFETY: the caller makes the same promise.
            unsafe { store.walk(stack, |it| Self::add(&it.body.metadata, it.offset, &mut frames)) };
        }
        frames
    }

    /// Adds those that one machine frame stands for.
    fn add(metadata: &Metadata, offset: u32, frames: &mut Vec<Self>) {
        let own =
            Self { function: metadata.function(), inst: None, position: None, is_inlined: true };
        let mut last =
            metadata.origin(offset).map_or(own, |Origin { inlined, inst, position, .. }| Self {
                function: inlined.unwrap_or(own.function),
                inst,
                position,
                ..own
            });
        for InlinedCall { function, inst, position, .. } in metadata.inlined_calls(offset) {
            frames.push(replace(&mut last, Self { function, inst, position, ..own }));
        }
        // Code that a client has inlined itself does not say from which call.
        if last.function != own.function {
            frames.push(replace(&mut last, own));
        }
        frames.push(Self { is_inlined: false, ..last });
    }
}
