//! What a processor supplies for finished code: linking it, listing it and writing it to a file.

use crate::code::Relocation;
#[cfg(feature = "disassemble")]
use std::ops::Range;

pub(crate) struct Isa {
    /// Its number in the header of an ELF file.
    pub(crate) elf_machine: u16,
    /// Whether there are any instructions beyond the portable ones.
    pub(crate) can_be_modern: bool,
    /// Whether this machine is such a processor, and has more than the portable instructions.
    pub(crate) host_is_modern: fn() -> bool,
    /// Given the bytes at a relocation, their address and that of its symbol. `None` if that is
    /// out of reach.
    pub(crate) link: fn(&mut [u8], Relocation, u64, u64) -> Option<()>,
    #[cfg(feature = "disassemble")]
    pub(crate) disassemble: Disassemble,
    #[cfg(feature = "object-file")]
    pub(crate) elf: Elf,
}

/// Gives each instruction's bytes and text. The second argument names the relocation at an offset.
#[cfg(feature = "disassemble")]
pub(crate) type Disassemble =
    fn(&[u8], &dyn Fn(u32) -> Option<String>) -> Vec<(Range<u32>, String)>;

#[cfg(feature = "object-file")]
pub(crate) struct Elf {
    pub(crate) architecture: object::Architecture,
    /// The relocation that gives 32 bits of the distance from its own place.
    pub(crate) relative: u32,
    /// An illegal instruction.
    pub(crate) trap: &'static [u8],
    /// Readies a function's code for the linker at one of its relocations, and gives ELF's own.
    pub(crate) relocate: fn(&mut [u8], Relocation) -> Vec<ElfRelocation>,
}

#[cfg(feature = "object-file")]
pub(crate) struct ElfRelocation {
    pub(crate) offset: u32,
    pub(crate) kind: u32,
    pub(crate) addend: i64,
}
