//! regalloc2's allocators and checker, compiled for [`Recording`] here once, so that a change to
//! Phinch does not compile them again.

use super::Recording;
use regalloc2::checker::{Checker, CheckerErrors};
use regalloc2::{Algorithm, Ctx, MachineEnv, Output, RegAllocError, RegallocOptions};

/// Allocates with the options that a release build of Cranelift uses.
#[inline(never)]
pub fn allocate<'a>(
    algorithm: Algorithm,
    function: &Recording,
    machine: &MachineEnv,
    context: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    let options = RegallocOptions { algorithm, ..RegallocOptions::default() };
    regalloc2::run_with_ctx(function, machine, &options, context)
}

/// Runs regalloc2's checker as Cranelift does.
#[inline(never)]
pub fn check(
    function: &Recording,
    machine: &MachineEnv,
    answer: &Output,
) -> Result<(), CheckerErrors> {
    let mut checker = Checker::new(function, machine);
    checker.prepare(answer);
    checker.run()
}
