//! Phinch's register allocator and verifier, for code that implements regalloc2 0.15's
//! [`Function`].
//!
//! [`run`] and [`run_with_ctx`] take and give what regalloc2's do, and verify every answer.
//! [`Ctx::verify`] judges any allocator's answer. [`to_text`] writes a function as a `.lir` file.
//!
//! ```
//! use regalloc2::{Function, MachineEnv, RegallocOptions};
//!
//! fn spill_slots(functions: &[impl Function], env: &MachineEnv) -> Result<usize, String> {
//!     let options = RegallocOptions::default();
//!     let mut ctx = phinch_regalloc2::Ctx::default();
//!     let mut total = 0;
//!     for function in functions {
//!         match phinch_regalloc2::run_with_ctx(function, env, &options, &mut ctx) {
//!             Ok(output) => total += output.num_spillslots,
//!             Err(brief) => return Err(format!("{brief}: {}", ctx.last_error().unwrap())),
//!         }
//!     }
//!     Ok(total)
//! }
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod adapter;

pub use adapter::{Ctx, Error, OutputFault, to_text};
pub use phinch_alloc::{Cause as UnsolvableCause, Error as Unsolvable};
pub use phinch_lir as lir;
pub use phinch_verify as verify;

use regalloc2::{Function, MachineEnv, Output, RegAllocError, RegallocOptions};

/// Allocates registers for `func` and verifies the answer, reusing the memory of `ctx`.
///
/// The error is regalloc2's nearest; [`Ctx::last_error`] has the whole story. Of the `options`,
/// only `validate_ssa` counts: it adds regalloc2's rule that a block's last instruction, and no
/// other, is a branch or a return. SSA form itself is always checked.
pub fn run_with_ctx<'a, F: Function>(
    func: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
    ctx: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    ctx.run(func, env, options)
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
