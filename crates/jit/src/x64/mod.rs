//! x86-64 with the System V ABI. What this file exports is all that another target must supply.
//!
//! `lower` selects instructions, `emit` writes them through `assembler` into a `buffer`, `abi` names
//! the registers, and `native` holds the trampolines between compiled code and Rust.

mod abi;
mod assembler;
mod buffer;
#[cfg(feature = "disassemble")]
mod disassemble;
mod emit;
mod instruction;
mod lower;
mod native;

pub(crate) use abi::{CallLayout, Registers, fits_c, saved_registers};
#[cfg(feature = "disassemble")]
pub(crate) use disassemble::{disassemble, place_name};
pub(crate) use native::{
    STUB_BYTES, abandon_from_signal, call_native, enter, interrupted_address, is_supported, serve,
    stub,
};

use crate::survey::Survey;
use crate::{Code, Error, Options, Trace};
use phinch_hir::{ControlFlow, Environment, Function};
use phinch_lir as lir;

/// Every function starts at a multiple of this.
pub(crate) const FUNCTION_ALIGNMENT: usize = 16;
/// An instruction of one byte that stops the process: `int3`.
pub(crate) const FILLER: u8 = 0xcc;

/// What an object file needs to know of the target.
#[cfg(feature = "object-file")]
pub(crate) mod elf {
    pub(crate) const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
    pub(crate) const CALL: u32 = object::elf::R_X86_64_PLT32;
    pub(crate) const DATA: u32 = object::elf::R_X86_64_PC32;
    pub(crate) const ADDRESS: u32 = object::elf::R_X86_64_REX_GOTPCRELX;
    /// `ud2`.
    pub(crate) const TRAP: &[u8] = &[0x0f, 0x0b];

    /// A function may be in a shared library, so the `lea` of its address becomes a `mov` from the
    /// global offset table. The linker turns it back where it can.
    pub(crate) fn load_address(code: &mut [u8], field: u32) {
        code[field as usize - 2] = 0x8b;
    }
}

/// The function being compiled, and what is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) env: &'a Environment,
    pub(crate) func: &'a Function,
    pub(crate) flow: &'a ControlFlow,
    pub(crate) survey: &'a Survey,
    pub(crate) options: &'a Options,
}

impl Input<'_> {
    fn name(&self) -> &str {
        self.env.function_name(self.func.id())
    }
}

pub(crate) struct Backend {
    processor: abi::Processor,
    builder: lir::Builder,
    selection: instruction::Selection,
    lowering: lower::Buffers,
    emission: emit::Buffers,
}

impl Backend {
    pub(crate) fn new(options: &Options) -> Self {
        let processor = abi::Processor::new(options);
        let builder = lir::Builder::new(&processor.machine, "");
        let (selection, lowering, emission) = Default::default();
        Self { processor, builder, selection, lowering, emission }
    }

    pub(crate) fn lower(&mut self, input: Input<'_>) -> Result<&lir::Function, Error> {
        let Self { processor, builder, selection, lowering, .. } = self;
        lower::run(input, processor, lowering, builder, selection)?;
        builder.finish().map_err(|error| match error.defect() {
            lir::Defect::TooLarge { what, limit } => {
                Error::refused(input.name(), None, format!("it needs more than {limit} {what}"))
            }
            _ => Error::internal(error),
        })
    }

    pub(crate) fn lowered(&mut self) -> Option<&lir::Function> {
        self.builder.finish().ok()
    }

    pub(crate) fn trace(&self, survey: &Survey, flow: &ControlFlow) -> Trace {
        Trace {
            values: self.lowering.lowered_values(survey),
            blocks: flow.order().to_vec(),
            instructions: self.selection.instructions.iter().map(|it| it.1).collect(),
            code: self.emission.pieces(),
        }
    }

    pub(crate) fn emit(
        &mut self,
        input: Input<'_>,
        allocation: &lir::Allocation,
    ) -> Result<Code, Error> {
        let lowered = self.builder.finish().map_err(Error::internal)?;
        emit::run(input, &self.processor, &self.selection, lowered, allocation, &mut self.emission)
    }
}
