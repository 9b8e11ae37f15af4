//! x86-64: `select` picks its `instruction`s, `encode` writes them through `assembler`, and `abi`
//! has its registers and conventions.

mod abi;
mod assembler;
#[cfg(feature = "disassemble")]
mod disassemble;
mod encode;
pub(crate) mod instruction;
mod select;
mod sink;

pub(crate) use abi::{FOREIGN, SYSTEM_V, WIN64};
pub(crate) use instruction::X64;

use crate::code::{Relocation, Symbol};
use crate::isa::Isa;
#[cfg(feature = "object-file")]
use crate::isa::{Elf, ElfRelocation};

pub(crate) static ISA: Isa = Isa {
    elf_machine: 62,
    can_be_modern: true,
    host_is_modern,
    link,
    #[cfg(feature = "disassemble")]
    disassemble: disassemble::disassemble,
    #[cfg(feature = "object-file")]
    elf: Elf {
        architecture: object::Architecture::X86_64,
        relative: object::elf::R_X86_64_PC32,
        // `ud2`.
        trap: &[0x0f, 0x0b],
        relocate,
    },
};

/// AVX, BMI1, BMI2, LZCNT and FMA, as x86-64-v3 has.
fn host_is_modern() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// What a field holds beyond the distance from its start to its symbol.
fn addend(relocation: Relocation) -> i64 {
    let within = if let Symbol::State(field) = relocation.symbol { field as i64 } else { 0 };
    within - 4 - i64::from(relocation.trailing_bytes)
}

fn link(field: &mut [u8], relocation: Relocation, place: u64, address: u64) -> Option<()> {
    if let Symbol::Word(_) = relocation.symbol {
        return field.first_chunk_mut().map(|word| *word = address.to_le_bytes());
    }
    let distance = (address.wrapping_sub(place) as i64).checked_add(addend(relocation))?;
    *field.first_chunk_mut()? = i32::try_from(distance).ok()?.to_le_bytes();
    Some(())
}

#[cfg(feature = "object-file")]
fn relocate(code: &mut [u8], relocation: Relocation) -> Vec<ElfRelocation> {
    let kind = match relocation.symbol {
        Symbol::State(_) => object::elf::R_X86_64_PC32,
        Symbol::Service | Symbol::Callee(_) => object::elf::R_X86_64_PLT32,
        // A function may be in a shared library, so the `lea` of its address becomes a `mov` from
        // the global offset table. The linker turns it back where it can.
        Symbol::Address(_) => {
            code[relocation.offset as usize - 2] = 0x8b;
            object::elf::R_X86_64_REX_GOTPCRELX
        }
        Symbol::Word(_) | Symbol::TableEntry(_) => unreachable!("foreign code has been refused"),
    };
    vec![ElfRelocation { offset: relocation.offset, kind, addend: addend(relocation) }]
}
