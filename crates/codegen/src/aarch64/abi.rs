//! The registers, and the conventions.

use crate::convention::{Convention, ForeignConventions, Pair, Registers, Variadic};

/// Both are free for any one instruction's expansion, and for a veneer on the way to a callee.
/// The allocator has neither, since a move to a distant slot may need both.
pub(super) const SCRATCH: u8 = 16;
pub(super) const SECOND_SCRATCH: u8 = 17;
pub(super) const FRAME_POINTER: u8 = 29;
const LINK: u8 = 30;
/// An instruction takes this number for one or the other.
pub(super) const SP: u8 = 31;
pub(super) const ZERO: u8 = 31;
pub(super) const FLOAT_SCRATCH: u8 = 31;
/// The index of the first floating-point register.
pub(super) const D0: u8 = 32;

#[rustfmt::skip]
const NAMES: [&str; 64] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
    "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",
    "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15",
    "d16", "d17", "d18", "d19", "d20", "d21", "d22", "d23", "d24", "d25", "d26", "d27", "d28", "d29", "d30", "d31",
];

/// `x18` belongs to the platform on Apple's systems and on Android, so no code here touches it.
#[rustfmt::skip]
pub(super) const REGISTERS: Registers = Registers {
    names: &NAMES,
    first_float: D0,
    stack_pointer: SP,
    frame_pointer: FRAME_POINTER,
    link: Some(LINK),
    allocatable: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
        32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47,
        48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62,
    ],
    essential: &[
        0, 19, 1, 20, 2, 3, 4, 21, 5, 6, 7, 22, 8, 9, 10, 23, 11, 12, 13, 24, 14, 15, 25, 26, 27, 28, 29,
        32, 40, 33, 41, 34, 35, 36, 42, 37, 38, 39, 43, 48, 49, 50, 44,
        51, 52, 53, 45, 54, 55, 56, 46, 57, 58, 59, 47, 60, 61, 62,
    ],
    scratch: &[D0 + FLOAT_SCRATCH],
    caught: [2, 3],
    tail_callee: 9,
    dwarf_number: |index| if index < D0 { index } else { 64 + index % D0 },
    stack_step: 16,
};

/// Arm's "Procedure Call Standard for the Arm 64-bit Architecture".
pub(crate) static AAPCS64: Convention = C;

#[rustfmt::skip]
const C: Convention = Convention {
    registers: &REGISTERS,
    arguments: [&[0, 1, 2, 3, 4, 5, 6, 7], &[32, 33, 34, 35, 36, 37, 38, 39]],
    results: [&[0, 1], &[32, 33]],
    pair: Pair::GeneralUnlessDoubles,
    variadic: Variadic::Nothing,
    counts_positions: false,
    home_bytes: 0,
    packs_stack: false,
    callee_saved: &[
        LINK, FRAME_POINTER, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
        40, 41, 42, 43, 44, 45, 46, 47,
    ],
    saved_float_bytes: 8,
    chains_frames: false,
};

/// Apple's "Writing ARM64 code for Apple platforms". It also wants a `bool` extended to 32 bits by
/// whoever passes it, which ours always are.
pub(crate) static APPLE: Convention =
    Convention { variadic: Variadic::OnStack, packs_stack: true, chains_frames: true, ..C };

const FOREIGN_C: Convention = Convention { results: C.arguments, pair: Pair::Overflowing(8), ..C };
const FOREIGN_TAIL_REGISTERS: [&[u8]; 2] = [&[2, 3, 4, 5, 6, 7], C.arguments[1]];

#[rustfmt::skip]
pub(crate) static FOREIGN: ForeignConventions = ForeignConventions {
    plain: [FOREIGN_C, FOREIGN_C],
    tail: Convention { arguments: FOREIGN_TAIL_REGISTERS, results: FOREIGN_TAIL_REGISTERS, ..FOREIGN_C },
    // A veneer may destroy `x16` and `x17`, so no caller counts on those.
    preserve_all: Convention {
        callee_saved: &[
            LINK, FRAME_POINTER, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
            32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47,
            48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63,
        ],
        saved_float_bytes: 16,
        ..FOREIGN_C
    },
    pinned: 21,
    payloads: [0, 1],
    landed: [19, 20, 22],
};
