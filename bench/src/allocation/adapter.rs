//! Phinch, through its adapter for regalloc2's interface.

use anyhow::{Result, anyhow};
use bench_corpus::recording::Recording;
use phinch_regalloc2::Ctx;
use regalloc2::{MachineEnv, Output, RegallocOptions};

/// A reusable context.
#[derive(Default)]
pub(super) struct Adapter(Ctx);

impl Adapter {
    /// Allocates, and verifies the answer if `verify` is set.
    pub(super) fn allocate(
        &mut self,
        function: &Recording,
        machine: &MachineEnv,
        verify: bool,
    ) -> Result<&Output> {
        self.0.set_verify(verify);
        let options = RegallocOptions::default();
        match phinch_regalloc2::run_with_ctx(function, machine, &options, &mut self.0) {
            Ok(_) => Ok(&self.0.output),
            Err(nearest) => {
                Err(self.0.last_error().map_or_else(|| nearest.into(), |error| anyhow!("{error}")))
            }
        }
    }

    /// Verifies any allocator's answer.
    pub(super) fn verify(
        &mut self,
        function: &Recording,
        machine: &MachineEnv,
        answer: &Output,
    ) -> Result<()> {
        Ok(self.0.verify(function, machine, answer)?)
    }

    /// The function as `.lir` text.
    pub(super) fn to_text(function: &Recording, machine: &MachineEnv) -> Result<String> {
        Ok(phinch_regalloc2::to_text(function, machine, "recorded")?)
    }
}
