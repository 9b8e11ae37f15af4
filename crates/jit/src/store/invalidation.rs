//! Makes the frames of invalidated code leave when they are returned to.
//!
//! Invalidating only flags the bodies, and counts. A stack whose own count is behind is searched
//! before it runs again, and each flagged frame's return address is turned to the stub that its call
//! has for this. So the cost does not depend on how many coroutines there are.

use super::Store;
use super::stack::Stack;
use super::walk::Waiting;
use crate::state::reason;
use phinch_codegen::Error;
use phinch_hir::FuncId;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

impl Store {
    /// Returns whether the function had any code.
    pub(crate) fn invalidate(&self, function: FuncId) -> Result<bool, Error> {
        let had_code = self.remove(function)?;
        let flagged = self
            .registry()
            .retired_bodies(function)
            .map(|it| it.is_invalid.store(true, Relaxed))
            .count();
        if flagged > 0 {
            self.invalidations.fetch_add(1, Release);
            self.world().threads.interrupt(reason::INVALIDATION);
        }
        Ok(had_code)
    }

    #[inline]
    pub(crate) fn is_stale(&self, stack: &Stack) -> bool {
        stack.invalidations.get() != self.invalidations.load(Relaxed)
    }

    /// Returns whether to search again at the next poll: some frame is invalid, but waits where it
    /// could have no frame state: for an object, or for a read-only callee.
    ///
    /// # Safety
    /// As for [`walk`](Self::walk), and the stack is the caller's own.
    #[cold]
    pub(crate) unsafe fn redirect(&self, stack: &Stack) -> bool {
        let count = self.invalidations.load(Acquire);
        let (mut is_unfinished, mut callee) = (false, None);
        let is_read_only = |function| {
            self.registry().declaration(function).is_some_and(|it| it.signature.is_read_only())
        };
        let each = |Waiting { body, offset, site, return_address, .. }: Waiting<'_>| {
            let callee = callee.replace(body.metadata.function());
            if !body.is_invalid.load(Relaxed) {
                return;
            }
            match body.metadata.landing(offset).and_then(|it| it.invalidated) {
                // SAFETY: the word is on the caller's stack, and the stub stands for the same call.
                Some(stub) => unsafe {
                    return_address.write(self.mapping.address(body.start) + stub as usize);
                },
                None => {
                    is_unfinished |= site.is_some_and(|it| it.makes_object())
                        || callee.is_some_and(is_read_only);
                }
            }
        };
        // SAFETY: the caller makes the same promise.
        unsafe { self.walk(stack, each) };
        if !is_unfinished {
            stack.invalidations.set(count);
        }
        is_unfinished
    }
}
