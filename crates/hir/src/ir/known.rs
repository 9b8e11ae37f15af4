//! What a function remembers of the passes that it has been through. Every edit forgets it all.
//!
//! Compiling an unchecked function is unsound, so "checked" is tied to one state of one
//! environment. Two environments have the same [`Stamp`] only if one is a clone of the other and
//! neither has changed since.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Environment, Function};

/// Names one state of a function or an environment. The default is that of an empty environment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Known {
    #[default]
    Nothing,
    /// A builder or SSA construction made it, and its types are inferred.
    Ssa,
    /// It passes the checker in that environment.
    Checked(Stamp),
    /// It does, and simplifying would change nothing.
    Simplified(Stamp),
    /// A [`Seal`] with this stamp speaks for it.
    Sealed(Stamp),
}

/// Recognises a function and its environment for as long as neither changes.
///
/// Whoever has checked a function and then rewritten it with passes that they trust can keep its
/// seal, and need not check again when it is handed back. Nobody else can forge that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    function: Stamp,
    environment: Stamp,
}

impl Seal {
    /// Whether these are what was sealed, or clones of them, with no change since.
    #[inline]
    pub fn holds(self, env: &Environment, func: &Function) -> bool {
        func.known == Known::Sealed(self.function) && env.stamp == self.environment
    }
}

impl Function {
    /// Whether a builder or a pass left the function in SSA form, and nothing has edited it since.
    #[inline]
    pub fn is_known_ssa(&self) -> bool {
        self.known != Known::Nothing
    }

    #[inline]
    pub(crate) fn is_checked(&self, env: &Environment) -> bool {
        matches!(self.known, Known::Checked(stamp) | Known::Simplified(stamp) if stamp == env.stamp)
    }

    /// Seals a function in SSA form as it now is. Any earlier seal is broken.
    pub fn seal(&mut self, env: &Environment) -> Seal {
        let function = Stamp::fresh();
        self.known = Known::Sealed(function);
        Seal { function, environment: env.stamp }
    }

    /// Every public method that changes what the checker reads starts with this.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.known = Known::Nothing;
    }
}
