//! The fast way out of compiled code: a native function that is given the runtime.

use super::Program;
use super::serve::Call;
use crate::state::Failure;
use phinch_hir::Stop;
use std::fmt;

/// The first parameter of a [helper](Program::install_helper): the call in which it runs. `R` is the
/// type of that call's runtime. To C it is a pointer.
#[repr(transparent)]
pub struct HelperContext<'a, R: ?Sized>(&'a Call<'a, R>);

impl<'a, R: ?Sized> HelperContext<'a, R> {
    /// The program that is running. A helper may use it as a [`Runtime`](crate::Runtime) may.
    #[inline]
    pub fn program(&self) -> &'a Program {
        self.0.program
    }

    /// The runtime that the call was given.
    #[inline]
    pub fn runtime(&mut self) -> &mut R {
        // SAFETY: the call has borrowed it, and lends it to one helper at a time. A nested call must
        // borrow it from this one.
        unsafe { &mut *self.0.runtime }
    }

    /// Fails as a [`Runtime`](crate::Runtime) can, once the helper returns: [`Stop::Throw`] throws.
    /// The helper's results are then ignored, and nothing may collect meanwhile.
    #[cold]
    pub fn fail(&mut self, stop: Stop) {
        let activation = &self.0.activation;
        // SAFETY: the helper's own exit frame is the innermost, and outlasts its context.
        let address = unsafe { (*activation.last_exit.get()).return_address } - 1;
        activation.failure.set(Some(Box::new(Failure::Stop(stop, address))));
    }
}

impl<R: ?Sized> fmt::Debug for HelperContext<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HelperContext").finish_non_exhaustive()
    }
}
