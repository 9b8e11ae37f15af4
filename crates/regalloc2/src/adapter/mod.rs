//! The driver: convert, allocate, verify, convert back.
//!
//! This folder is compiled twice: here against regalloc2 0.15's types, and in `dropin/` against
//! 0.14's. So it names its own items through `super`.
//!
//! Blocks and instructions keep regalloc2's numbers throughout. So do values, wherever they are seen.

mod error;
mod foreign;
mod gather;
mod input;
mod numbers;
mod output;
mod rewrite;
mod target;

pub use error::{Error, OutputFault};

use alloc::format;
use alloc::string::String;
use core::fmt;
use input::{Converter, Purpose};
use phinch_alloc::Allocator;
use phinch_verify::Verifier;
use regalloc2::{Function, MachineEnv, Output, RegAllocError, RegallocOptions};

/// The memory that allocation and verification reuse. Once it has seen functions as large, on the
/// same machine, they make no heap allocation.
#[derive(Default)]
pub struct Ctx {
    /// The last answer of [`run_with_ctx`](crate::run_with_ctx). It may be taken.
    pub output: Output,
    converter: Converter,
    allocator: Allocator,
    verifier: Verifier,
    writer: output::Writer,
    reader: foreign::Reader,
    skips_verification: bool,
    last_error: Option<Error>,
}

impl Ctx {
    /// Says whether [`run_with_ctx`](crate::run_with_ctx) verifies its answers. It does unless told not to.
    pub fn set_verify(&mut self, verify: bool) {
        self.skips_verification = !verify;
    }

    /// Why the last [`run_with_ctx`](crate::run_with_ctx) failed, in full; `None` if it did not.
    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    /// Judges any allocator's `output` for `func`: its shape, every constraint, and that every read
    /// finds its value on every path. Debug locations are not judged.
    pub fn verify<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
        output: &Output,
    ) -> Result<(), Error> {
        let converted = self.converter.convert(func, env, Purpose::Judge)?;
        let allocation = self.reader.read(&converted, output)?;
        self.verifier.verify(converted.function, allocation).map_err(Error::Rejected)
    }

    /// `func` as Phinch's allocator and verifier see it, with the same numbers for its blocks,
    /// instructions and values.
    pub fn convert<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
    ) -> Result<&phinch_lir::Function, Error> {
        Ok(self.converter.convert(func, env, Purpose::Judge)?.function)
    }

    pub(crate) fn run<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
        options: &RegallocOptions,
    ) -> Result<&Output, RegAllocError> {
        self.last_error = self.allocate(func, env, options, Purpose::Allocate).err().map(|error| {
            self.allocate(func, env, options, Purpose::Explain).err().unwrap_or(error)
        });
        match &self.last_error {
            None => Ok(&self.output),
            Some(error) => {
                // Nobody should take the previous function's answer for this one's.
                self.output = Output::default();
                Err(error.nearest(func, options))
            }
        }
    }

    fn allocate<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
        options: &RegallocOptions,
        purpose: Purpose<'_>,
    ) -> Result<(), Error> {
        let converted = self.converter.convert(func, env, purpose)?;
        if options.validate_ssa {
            input::check_terminators(func)?;
        }
        let function = converted.function;
        let allocation = self.allocator.allocate(function).map_err(Error::Unsolvable)?;
        if !self.skips_verification {
            self.verifier.verify(function, allocation).map_err(Error::Rejected)?;
        }
        self.writer.write(&converted, allocation, &mut self.output)
    }
}

impl fmt::Debug for Ctx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctx")
            .field("output", &self.output)
            .field("last_error", &self.last_error)
            .finish_non_exhaustive()
    }
}

/// A `.lir` file that holds `env` as a machine and `func` under this `name`.
pub fn to_text<F: Function>(func: &F, env: &MachineEnv, name: &str) -> Result<String, Error> {
    let mut converter = Converter::default();
    let function = converter.convert(func, env, Purpose::Show(name))?.function;
    Ok(format!("{}\n{function}", function.machine()))
}
