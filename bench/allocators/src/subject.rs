//! Phinch, through its adapter for regalloc2's interface.

use anyhow::{Result, anyhow};
use bench_harness::Subject;
use bench_recording::Recording;
use phinch_regalloc2::Ctx;
use regalloc2::{MachineEnv, Output, RegallocOptions};

struct Adapter(Ctx);

pub(crate) fn new() -> Box<dyn Subject> {
    Box::new(Adapter(Ctx::default()))
}

impl Subject for Adapter {
    fn allocate(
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

    fn verify(
        &mut self,
        function: &Recording,
        machine: &MachineEnv,
        answer: &Output,
    ) -> Result<()> {
        Ok(self.0.verify(function, machine, answer)?)
    }

    fn to_text(&mut self, function: &Recording, machine: &MachineEnv) -> Result<String> {
        Ok(phinch_regalloc2::to_text(function, machine, "recorded")?)
    }
}
