//! AArch64: the trampolines between compiled code and Rust, the registers of an interrupted thread,
//! and what makes new instructions visible.

use crate::state::{DISPATCH, ENTRY_STACK, ExitFrame, LAST_EXIT, Link, Registers, State};
use phinch_codegen::Target;
use std::arch::{asm, naked_asm};
use std::mem::offset_of;

pub(crate) const TARGET: Target = Target::Aarch64Linux;
/// Four of these bytes stop the process: `udf #0`.
pub(crate) const FILLER: u8 = 0;
/// A call reaches any address that is less than this far away.
pub(crate) const CALL_REACH: usize = 128 << 20;

/// The code uses only what every AArch64 processor has.
pub(crate) fn is_supported() -> bool {
    true
}

pub(crate) const STUB_BYTES: usize = 16;

/// The code at `place` that stands for the function with the [`Link`] at `link`.
pub(crate) fn stub(place: usize, link: usize) -> [u8; STUB_BYTES] {
    const { assert!(offset_of!(Link, destination) == 0) };
    // `adrp` counts in units of 4 KiB, whatever size the system's pages have.
    let pages = (link >> 12).wrapping_sub(place >> 12) as u32;
    let instructions = [
        0x9000_0011 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5, // adrp x17, link
        0x9100_0231 | (link as u32 & 0xfff) << 10,                      // add x17, x17, :lo12:link
        0xf940_0230,                                                    // ldr x16, [x17]
        0xd61f_0200,                                                    // br x16
    ];
    instructions.map(u32::to_le_bytes).as_flattened().try_into().expect("four words")
}

/// Makes instructions that have just been written fit to run.
///
/// Instruction fetch does not see the data cache. Arm's rule is to clean each data line to the point
/// of unification, wait, invalidate each instruction line, and wait again; those steps reach every
/// core. Then each core that will run the code must drop what it has fetched, with an `isb`. This
/// thread's is here, and that of a thread to which the program moves is in [`enter`].
pub(crate) fn publish(code: &[u8]) {
    let range = code.as_ptr_range();
    let (start, end) = (range.start.expose_provenance(), range.end.addr());
    // SAFETY: Linux lets a process read `ctr_el0`, and maintain the lines of memory that it can
    // read. None of this changes what memory holds.
    unsafe {
        let caches: u64;
        asm!("mrs {}, ctr_el0", out(reg) caches, options(nomem, nostack, preserves_flags));
        // A field has the logarithm of the words in the smallest line.
        let lines = |field: u32| {
            let bytes = 4usize << (caches >> field & 15);
            (start & !(bytes - 1)..end).step_by(bytes)
        };
        // The bits `IDC` and `DIC` say that the hardware makes a step needless.
        if caches >> 28 & 1 == 0 {
            lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        }
        asm!("dsb ish", options(nostack));
        if caches >> 29 & 1 == 0 {
            lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
            asm!("dsb ish", options(nostack));
        }
        asm!("isb", options(nostack));
    }
}

/// Assembly that moves pairs of registers, with `stp` or `ldp`, to or from their words in the
/// `Registers` at `$base`.
macro_rules! transfer {
    ($op:literal $base:literal: $($first:ident $second:ident $index:literal)*) => {
        concat!($(
            $op, " ", stringify!($first), ", ", stringify!($second),
            ", [", $base, ", 8 * ", $index, "]\n",
        )*)
    };
    // With the link register, which makes a frame record of the last pair.
    ($op:literal $base:literal callee_saved) => {
        transfer!($op $base: x19 x20 19 x21 x22 21 x23 x24 23 x25 x26 25 x27 x28 27 x29 x30 29)
    };
    ($op:literal $base:literal arguments) => {
        transfer!($op $base: x0 x1 0 x2 x3 2 x4 x5 4 x6 x7 6 d0 d1 32 d2 d3 34 d4 d5 36 d6 d7 38)
    };
    ($op:literal $base:literal others) => {
        transfer!($op $base: x8 x9 8 x10 x11 10 x12 x13 12 x14 x15 14 x17 x18 17
            d8 d9 40 d10 d11 42 d12 d13 44 d14 d15 46 d16 d17 48 d18 d19 50
            d20 d21 52 d22 d23 54 d24 d25 56 d26 d27 58 d28 d29 60 d30 d31 62)
    };
    // What `enter` keeps for Rust, above its frame record.
    ($op:literal $base:literal kept) => {
        transfer!($op $base: x19 x20 2 x21 x22 4 x23 x24 6 x25 x26 8 x27 x28 10
            d8 d9 12 d10 d11 14 d12 d13 16 d14 d15 18)
    };
}

/// Assembly that copies `$count` words, counting down in `x9`, through `x10`.
macro_rules! copy_words {
    ($to:literal, $from:literal, $count:literal) => {
        concat!(
            concat!("mov x9, ", $count, "\n b 3f \n"),
            concat!("2: ldr x10, [", $from, ", x9, lsl 3]\n"),
            concat!("str x10, [", $to, ", x9, lsl 3]\n"),
            "3: subs x9, x9, 1 \n b.hs 2b",
        )
    };
}

/// Calls `code` with these registers and `words` words on the stack, and writes both back with its
/// results. Returns whether the call was abandoned.
///
/// # Safety
/// `code` is a function of the program that owns `state`, the arguments fit its signature, and
/// `state` is set up for a call.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter(
    state: *const State,
    code: usize,
    registers: *mut Registers,
    stack: *mut u64,
    words: usize,
) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -160]!; mov x29, sp",
        transfer!("stp" "sp" kept),
        "str x29, [x0, {entry_stack}]",
        "mov x22, x29; mov x16, x1; mov x19, x2; mov x20, x3; mov x21, x4",
        "sub x9, x29, x21, lsl 3; and sp, x9, -16",
        copy_words!("sp", "x20", "x21"),
        transfer!("ldp" "x19" arguments),
        // Another thread may have written the code: see `publish`.
        "isb; blr x16",
        transfer!("stp" "x19" arguments),
        copy_words!("x20", "sp", "x21"),
        "mov sp, x22; mov w0, 0; b {leave}",
        entry_stack = const ENTRY_STACK,
        leave = sym leave,
    )
}

/// The end of `enter`.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!(transfer!("ldp" "sp" kept), "ldp x29, x30, [sp], 160; ret")
}

/// Drops every frame since the innermost `enter`, which returns true. The state is in `x20`.
#[unsafe(naked)]
unsafe extern "C" fn abandon() {
    naked_asm!(
        "ldr x9, [x20, {entry_stack}]; mov sp, x9; mov w0, 1; b {leave}",
        entry_stack = const ENTRY_STACK,
        leave = sym leave,
    )
}

/// Defines a trampoline that runs `$body` inside an [`ExitFrame`]. A stub has put the [`Link`] in
/// `x17`. In the body `x19` is the frame and `x20` the state, and `$after` runs once it is unlinked.
macro_rules! exit_trampoline {
    ($(#[$doc:meta])* $name:ident, [$($body:expr),* $(,)?], [$($after:expr),*], $($operands:tt)*) => {
        $(#[$doc])*
        #[unsafe(naked)]
        pub(crate) unsafe extern "C" fn $name() {
            naked_asm!(
                // `bti c`, in case the host guards its indirect branches.
                "hint 34; sub sp, sp, {size}",
                transfer!("stp" "sp" callee_saved),
                "str x30, [sp, {return_address}]; add x29, sp, 8 * 29",
                "mov x19, sp; ldr x20, [x17, {state}]",
                "ldr x21, [x20, {last_exit}]; str x21, [x19, {previous}]",
                "str x19, [x20, {last_exit}]",
                $($body,)*
                "mov sp, x19; str x21, [x20, {last_exit}]",
                $($after,)*
                transfer!("ldp" "sp" callee_saved),
                "ldr x30, [sp, {return_address}]; add sp, sp, {size}; ret",
                size = const size_of::<ExitFrame>(),
                previous = const offset_of!(ExitFrame, previous),
                return_address = const offset_of!(ExitFrame, return_address),
                state = const offset_of!(Link, state),
                last_exit = const LAST_EXIT,
                $($operands)*
            )
        }
    };
}

const _: () = assert!(size_of::<ExitFrame>().is_multiple_of(16), "the stack must stay aligned");

exit_trampoline!(
    /// Hands a request, or a call to a function that has no code, to the state's `dispatch`.
    /// Every register but the scratch ones is kept.
    serve,
    [
        transfer!("stp" "x19" arguments),
        transfer!("stp" "x19" others),
        "mov x0, x17; mov x1, x19; ldr x16, [x20, {dispatch}]; blr x16",
        "tbz w0, 0, 4f; b {abandon}; 4:",
    ],
    [transfer!("ldp" "sp" arguments), transfer!("ldp" "sp" others)],
    dispatch = const DISPATCH,
    abandon = sym abandon,
);

exit_trampoline!(
    /// Calls a C function that can collect, with a copy of its stack arguments.
    call_native,
    [
        "ldr x22, [x17, {words}]; add x23, x19, {size}",
        "sub x9, x19, x22, lsl 3; and sp, x9, -16",
        copy_words!("sp", "x23", "x22"),
        "ldr x16, [x17, {native}]; blr x16",
    ],
    [],
    words = const offset_of!(Link, stack_words),
    native = const offset_of!(Link, native),
);

/// The address of the instruction that a signal interrupted.
pub(crate) fn interrupted_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

/// Makes the interrupted thread abandon its call when the handler returns.
pub(crate) fn abandon_from_signal(context: &mut libc::ucontext_t, state: *const State) {
    context.uc_mcontext.regs[20] = state as u64;
    context.uc_mcontext.pc = abandon as *const () as u64;
}
