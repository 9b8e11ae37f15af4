//! A stack's frames, as the author of their functions would name them.

use crate::store::Store;
use crate::store::stack::Stack;
use phinch_hir::{FuncId, Inst, SourcePosition};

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

    fn add(metadata: &phinch_codegen::loader::Metadata, offset: u32, frames: &mut Vec<Self>) {
        let own =
            Self { function: metadata.function(), inst: None, position: None, is_inlined: false };
        let Some(origin) = metadata.origin(offset) else { return frames.push(own) };
        let (inst, position) = (origin.inst, origin.position);
        match origin.inlined {
            Some(function) => {
                frames.extend([Self { function, inst, position, is_inlined: true }, own])
            }
            None => frames.push(Self { inst, position, ..own }),
        }
    }
}
