//! regalloc2's interface, with Phinch behind [`run`] and [`run_with_ctx`].
//!
//! Every answer is verified, and none comes from regalloc2's allocators, whatever
//! [`RegallocOptions::algorithm`] says. [`checker`] is regalloc2's own, so Cranelift's
//! `regalloc_checker` flag gives a second opinion.
//!
//! With `PHINCH_RECORD=DIR` in the environment, each function is written to `DIR` as a `.lir` file
//! before it is allocated.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
// The adapter's source knows the types by this name.
extern crate self as regalloc2;

#[path = "../../crates/regalloc2/src/adapter/mod.rs"]
mod adapter;
pub mod checker;
mod function;
mod output;
#[cfg(feature = "enable-serde")]
pub mod serialize;

// The `std` feature cannot decide this: regalloc2's does nothing, so Cranelift leaves it on even for
// targets that have no standard library.
#[cfg(any(unix, windows, target_os = "wasi"))]
mod host;
#[cfg(not(any(unix, windows, target_os = "wasi")))]
#[path = "no_host.rs"]
mod host;

pub use adapter::Ctx;
// The items defined here take the place of their namesakes.
pub use base::*;
pub use function::Function;
pub use output::{Output, OutputIter};

use alloc::format;
use core::sync::atomic::{AtomicUsize, Ordering};

static FUNCTIONS_ALLOCATED: AtomicUsize = AtomicUsize::new(0);

/// What Phinch adds to regalloc2's interface. Code that names it compiles only under the patch.
pub mod phinch {
    pub use crate::adapter::{Error, OutputFault, to_text};
    pub use phinch_alloc::{Cause as UnsolvableCause, Error as Unsolvable};
    pub use phinch_lir as lir;
    pub use phinch_verify as verify;

    /// The number of functions that Phinch has allocated in this process.
    pub fn functions_allocated() -> u64 {
        crate::FUNCTIONS_ALLOCATED.load(crate::Ordering::Relaxed) as u64
    }
}

/// Allocates registers for `func` and verifies the answer, reusing the memory of `ctx`.
///
/// Cranelift panics on an error, and [`RegAllocError`] says little, so the full error is logged.
pub fn run_with_ctx<'a, F: Function>(
    func: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
    ctx: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    let recording = host::record(func, env);
    let Err(brief) = ctx.run(func, env, options) else {
        FUNCTIONS_ALLOCATED.fetch_add(1, Ordering::Relaxed);
        return Ok(&ctx.output);
    };
    if let Some(error) = ctx.last_error() {
        let advice = match recording {
            Some(path) => format!("the function is in {path}"),
            None => "set PHINCH_RECORD=DIR to get each well-formed function as a .lir file".into(),
        };
        host::report(format_args!("register allocation failed: {error}\nphinch: {advice}"));
    }
    Err(brief)
}

/// As [`run_with_ctx`], with fresh memory.
pub fn run<F: Function>(
    func: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
) -> Result<Output, RegAllocError> {
    let mut ctx = Ctx::default();
    run_with_ctx(func, env, options, &mut ctx)?;
    Ok(ctx.output)
}
