//! AArch64: `select` picks its `instruction`s, `encode` writes them through `assembler`, and `abi`
//! has its registers and conventions. The code keeps to Armv8.0.

mod abi;
pub(crate) mod assembler;
#[cfg(feature = "disassemble")]
mod disassemble;
mod encode;
mod immediates;
pub(crate) mod instruction;
pub(crate) mod jumps;
mod select;

pub(crate) use abi::{AAPCS64, APPLE, FOREIGN};
pub(crate) use instruction::Aarch64;

use crate::code::{Relocation, Symbol};
use crate::isa::Isa;
#[cfg(feature = "object-file")]
use crate::isa::{Elf, ElfRelocation};
use crate::state::StateField;

pub(crate) static ISA: Isa = Isa {
    elf_machine: 183,
    can_be_modern: false,
    host_is_modern: || false,
    link,
    #[cfg(feature = "disassemble")]
    disassemble: disassemble::disassemble,
    #[cfg(feature = "object-file")]
    elf: Elf {
        architecture: object::Architecture::Aarch64,
        relative: object::elf::R_AARCH64_PREL32,
        // `udf`.
        trap: &[0; 4],
        relocate,
    },
};

/// A call is a `bl`. The state starts a page, so an `adrp` finds it; a function's address also
/// takes the `add` that follows, and an entry of a table the `ldr`.
fn link(code: &mut [u8], relocation: Relocation, place: u64, address: u64) -> Option<()> {
    let mut words = code.as_chunks_mut().0.iter_mut();
    let mut set = |mask: u32, bits: u32| {
        let word = words.next()?;
        *word = (u32::from_le_bytes(*word) & !mask | bits & mask).to_le_bytes();
        Some(())
    };
    let within = |distance: u64, bits: u32| {
        i32::try_from(distance as i64)
            .ok()
            .filter(|it| (-1 << (bits - 1)..1 << (bits - 1)).contains(it))
    };
    let page = || within((address >> 12).wrapping_sub(place >> 12), 21).map(jumps::split_distance);
    const PAGE_FIELDS: u32 = 0x60ff_ffe0;
    match relocation.symbol {
        Symbol::Service | Symbol::Callee(_) => {
            let distance = within(address.wrapping_sub(place), 28).filter(|it| it % 4 == 0)?;
            set(0x03ff_ffff, (distance >> 2) as u32)
        }
        Symbol::State(_) if !address.is_multiple_of(StateField::ALIGNMENT as u64) => None,
        Symbol::State(_) => set(PAGE_FIELDS, page()?),
        Symbol::Address(_) => {
            set(PAGE_FIELDS, page()?).and(set(0xfff << 10, (address as u32) << 10))
        }
        Symbol::TableEntry(_) if !address.is_multiple_of(8) => None,
        Symbol::TableEntry(_) => {
            set(PAGE_FIELDS, page()?).and(set(0xfff << 10, (address as u32 & 0xfff) << 7))
        }
        Symbol::Word(_) => set(!0, address as u32).and(set(!0, (address >> 32) as u32)),
    }
}

#[cfg(feature = "object-file")]
fn relocate(code: &mut [u8], Relocation { offset, symbol, .. }: Relocation) -> Vec<ElfRelocation> {
    use object::elf;
    let kinds: &[u32] = match symbol {
        Symbol::State(_) => &[elf::R_AARCH64_ADR_PREL_PG_HI21],
        // The top bit is all that tells a `b` from a `bl`.
        Symbol::Callee(_) if code[offset as usize + 3] < 0x80 => &[elf::R_AARCH64_JUMP26],
        Symbol::Service | Symbol::Callee(_) => &[elf::R_AARCH64_CALL26],
        // A function may be in a shared library, so the `add` of its address becomes an `ldr` from
        // the global offset table.
        Symbol::Address(_) => {
            let add = crate::emit::four_bytes(code, offset + 4);
            *add = (0xf940_0000 | u32::from_le_bytes(*add) & 0x3ff).to_le_bytes();
            &[elf::R_AARCH64_ADR_GOT_PAGE, elf::R_AARCH64_LD64_GOT_LO12_NC]
        }
        Symbol::Word(_) | Symbol::TableEntry(_) => unreachable!("foreign code has been refused"),
    };
    let places = (offset..).step_by(4).zip(kinds);
    places.map(|(offset, &kind)| ElfRelocation { offset, kind, addend: 0 }).collect()
}
