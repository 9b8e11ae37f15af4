//! Finds the handler of a failure, and makes an exit frame return to it.
//!
//! The exit frame gets the registers that the handler's frame had at its call, and is told to drop
//! all that lies between the two. Its trampoline does the rest.

use super::Store;
use super::walk::{self, Exit, Waiting, Words};
use crate::host;
use crate::state::{Activation, ExitFrame};
use phinch_codegen::loader::{CallArea, Place};
use std::ops::ControlFlow;

/// A frame that waits at a `try_call`.
pub(crate) struct Handler {
    address: usize,
    area: CallArea,
    words: Words,
    /// The exit frame by which the walk found it. Native frames may lie between that and the last.
    exit: *mut ExitFrame,
}

impl Store {
    /// The innermost in one call from the host.
    ///
    /// # Safety
    /// The activation is the innermost of the caller's own stack.
    pub(crate) unsafe fn handler(&self, activation: &Activation) -> Option<Handler> {
        let search = |exit: Exit| {
            let each = |Waiting { body, offset, words, .. }: Waiting<'_>| {
                let landing = body.metadata.landing(offset);
                let Some((start, area)) = landing.and_then(|it| Some((it.handler?, it.area)))
                else {
                    return ControlFlow::Continue(());
                };
                let address = self.mapping.address(body.start) + start as usize;
                ControlFlow::Break(Handler {
                    address,
                    area,
                    words: words.clone(),
                    exit: exit.frame,
                })
            };
            // SAFETY: the caller's own frames stay as they are.
            unsafe { self.walk_from(exit, each) }.break_value()
        };
        // SAFETY: as above.
        unsafe { walk::exits(activation) }.find_map(search)
    }
}

impl Handler {
    /// # Safety
    /// `exit` is the last of the activation that this was found in, and is about to return. Nothing
    /// has been invalidated or collected since.
    pub(crate) unsafe fn catch(&self, exit: *mut ExitFrame, exception: u64) {
        let (convention, CallArea { results_start, results_end, .. }) =
            (host::convention(), self.area);
        // SAFETY: the words are those of the handler's frame, and of the frames that are dropped.
        unsafe {
            let mut registers =
                std::array::from_fn(|it| self.words.read(Place::Register(it as u8)));
            let [threw, thrown] = convention.caught_registers().map(usize::from);
            convention.result_registers().for_each(|it| registers[usize::from(it)] = 0);
            (results_start..results_end)
                .step_by(8)
                .for_each(|it| self.words.write(Place::Stack(it), 0));
            (registers[threw], registers[thrown]) = (1, exception);
            registers[ExitFrame::DROPPED] =
                (self.words.stack_pointer() - exit.add(1).addr()) as u64;
            let previous = (*self.exit).previous;
            exit.write(ExitFrame { registers, previous, return_address: self.address });
        }
    }
}
