//! The registers, and the conventions.

use crate::convention::{Convention, ForeignConventions, Pair, Registers, Variadic};

pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
const RBX: u8 = 3;
pub(super) const RSP: u8 = 4;
pub(super) const RBP: u8 = 5;
const RSI: u8 = 6;
const RDI: u8 = 7;
/// Free for any one instruction's expansion, which keeps temporaries out of the allocator.
pub(super) const SCRATCH: u8 = 11;
/// The index of the first vector register.
pub(super) const XMM0: u8 = 16;

const NAMES: [&str; 32] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
    "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
];

pub(super) const REGISTERS: Registers = Registers {
    names: &NAMES,
    first_float: XMM0,
    stack_pointer: RSP,
    frame_pointer: RBP,
    link: None,
    allocatable: &[
        RAX, RCX, RDX, RSI, RDI, 8, 9, 10, RBX, RBP, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
        23, 24, 25, 26, 27, 28, 29, 30,
    ],
    essential: &[
        RAX, RBX, RCX, 12, RDX, RSI, RDI, 13, 8, 9, 10, 14, 15, RBP, 16, 17, 18, 19, 20, 21, 22,
        23, 24, 25, 26, 27, 28, 29, 30,
    ],
    scratch: &[SCRATCH, XMM0 + 15],
    caught: [8, 9],
    tail_callee: 10,
    dwarf_number: |index| match index {
        ..8 => [0, 2, 1, 3, 7, 6, 4, 5][usize::from(index)],
        8..XMM0 => index,
        XMM0..32 => index + 1,
        _ => 16,
    },
    stack_step: 8,
};

/// The System V ABI's AMD64 supplement, section 3.2.
pub(crate) static SYSTEM_V: Convention = C;

const C: Convention = Convention {
    registers: &REGISTERS,
    arguments: [&[RDI, RSI, RDX, RCX, 8, 9], &[16, 17, 18, 19, 20, 21, 22, 23]],
    results: [&[RAX, RDX], &[16, 17]],
    pair: Pair::ByClass,
    variadic: Variadic::CountsFloats(RAX),
    counts_positions: false,
    home_bytes: 0,
    packs_stack: false,
    callee_saved: &[RBP, RBX, 12, 13, 14, 15],
    saved_float_bytes: 0,
    chains_frames: false,
};

const FOREIGN_C: Convention = Convention { pair: Pair::Overflowing(RDI), ..C };

#[rustfmt::skip]
pub(crate) static FOREIGN: ForeignConventions = ForeignConventions {
    plain: [FOREIGN_C, Convention { results: [&[RAX, RDX, RCX], C.results[1]], ..FOREIGN_C }],
    tail: Convention { results: [&[RAX, RCX, RDX, RSI, RDI, 8, 9, 10], C.arguments[1]], ..FOREIGN_C },
    preserve_all: Convention {
        callee_saved: &[
            RBP, RBX, 12, 13, 14, 15, RAX, RCX, RDX, RSI, RDI, 8, 9, 10, 11,
            16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
        ],
        saved_float_bytes: 16,
        ..FOREIGN_C
    },
    pinned: 15,
    payloads: [RAX, RDX],
    landed: [RBX, 12, 13],
};

/// A call keeps `xmm15` under Win64, so `xmm5` is the scratch register there.
const WIN64_REGISTERS: Registers = Registers {
    allocatable: &[
        RAX, RCX, RDX, RSI, RDI, 8, 9, 10, RBX, RBP, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22, 23,
        24, 25, 26, 27, 28, 29, 30, 31,
    ],
    essential: &[
        RAX, RBX, RCX, 12, RDX, RSI, RDI, 13, 8, 9, 10, 14, 15, RBP, 16, 22, 17, 18, 19, 20, 23,
        24, 25, 26, 27, 28, 29, 30, 31,
    ],
    scratch: &[SCRATCH, XMM0 + 5],
    ..REGISTERS
};

/// Microsoft's "x64 calling convention".
pub(crate) static WIN64: Convention = Convention {
    registers: &WIN64_REGISTERS,
    arguments: [&[RCX, RDX, 8, 9], &[16, 17, 18, 19]],
    results: [&[RAX], &[16]],
    pair: Pair::InMemory,
    variadic: Variadic::CopiesFloats,
    counts_positions: true,
    home_bytes: 32,
    packs_stack: false,
    callee_saved: &[RBP, RBX, RSI, RDI, 12, 13, 14, 15, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31],
    saved_float_bytes: 16,
    chains_frames: false,
};

/// The number of the vector register that is free for any one instruction's expansion.
pub(super) fn float_scratch(convention: &Convention) -> u8 {
    convention.registers.scratch[1] - XMM0
}
