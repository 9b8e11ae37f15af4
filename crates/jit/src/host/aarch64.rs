//! AArch64: the trampolines between compiled code and Rust, the registers of an interrupted thread,
//! and what makes new instructions visible.

use crate::state::{Activation, ExitFrame, FAILED, Link, RETURNED, Registers, Returned, State};
use phinch_codegen::Target;
use phinch_codegen::loader::Frame;
use std::arch::{asm, naked_asm};
use std::mem::offset_of;
use std::ptr;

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
/// thread's is here, and that of a thread to which the program moves is in [`enter`] or [`switch`].
/// Threads that share code get theirs from the system, by `Mapping::synchronize`.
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
        transfer!($op $base: x19 x20 19 x21 x22 21 x23 x24 23 x25 x26 25 x27 x28 27 x29 x30 29
            d8 d9 40 d10 d11 42 d12 d13 44 d14 d15 46)
    };
    ($op:literal $base:literal arguments) => {
        transfer!($op $base: x0 x1 0 x2 x3 2 x4 x5 4 x6 x7 6 d0 d1 32 d2 d3 34 d4 d5 36 d6 d7 38)
    };
    ($op:literal $base:literal results) => {
        transfer!($op $base: x0 x1 0 d0 d1 32)
    };
    ($op:literal $base:literal others) => {
        transfer!($op $base: x8 x9 8 x10 x11 10 x12 x13 12 x14 x15 14 x17 x18 17
            d16 d17 48 d18 d19 50
            d20 d21 52 d22 d23 54 d24 d25 56 d26 d27 58 d28 d29 60 d30 d31 62)
    };
    // What `enter` and `switch` keep for Rust, above their frame records.
    ($op:literal $base:literal kept) => {
        transfer!($op $base: x19 x20 2 x21 x22 4 x23 x24 6 x25 x26 8 x27 x28 10
            d8 d9 12 d10 d11 14 d12 d13 16 d14 d15 18)
    };
}

/// Assembly that says where registers are saved: each so many words above the stack pointer.
macro_rules! describe {
    ($($register:ident $index:literal)*) => {
        concat!($(".cfi_rel_offset ", stringify!($register), ", 8 * ", $index, "\n",)*)
    };
}

/// Assembly that copies `$count` words, at least one, counting down in `x9`, through `x10`.
macro_rules! copy_words {
    ($to:literal, $from:literal, $count:literal) => {
        concat!(
            concat!("mov x9, ", $count, "\n 9: subs x9, x9, 1 \n"),
            concat!("ldr x10, [", $from, ", x9, lsl 3]\n"),
            concat!("str x10, [", $to, ", x9, lsl 3]\n b.ne 9b"),
        )
    };
}

/// Assembly that starts `enter`, and keeps Rust's registers.
macro_rules! arrive {
    () => {
        concat!(
            ".cfi_startproc; .cfi_remember_state\n",
            "stp x29, x30, [sp, -160]!; .cfi_def_cfa_offset 160\n",
            transfer!("stp" "sp" kept),
            describe!(x29 0 x30 1 x19 2 x20 3 x21 4 x22 5 x23 6 x24 7 x25 8 x26 9 x27 10 x28 11
                d8 12 d9 13 d10 14 d11 15 d12 16 d13 17 d14 18 d15 19),
            "mov x29, sp; .cfi_def_cfa_register x29",
        )
    };
}

/// Calls what `link` leads to with these registers and `words` words on the stack, and writes its
/// results back to both. Returns [`RETURNED`] or [`FAILED`].
///
/// # Safety
/// The link is of the code that `state` is for, the arguments fit its signature, and `activation` is
/// the state's innermost.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn enter(
    activation: *const Activation,
    link: *const Link,
    registers: *mut Registers,
    stack: *mut u64,
    words: usize,
    state: *const State,
) -> usize {
    naked_asm!(
        arrive!(),
        "str x29, [x0, {entry_frame}]",
        "mov x17, x1; mov x19, x2; mov x21, x4; mov x28, x5; cbz x21, 2f",
        "mov x20, x3; sub x9, x29, x21, lsl 3; and sp, x9, -16; mov x22, sp",
        copy_words!("sp", "x20", "x21"),
        "2:",
        transfer!("ldp" "x19" arguments),
        // Another thread may have written the code: see `publish`.
        "ldr x16, [x17]; isb; blr x16",
        transfer!("stp" "x19" results),
        "cbz x21, 3f",
        copy_words!("x20", "x22", "x21"),
        "mov sp, x29; 3: mov x0, {returned}",
        transfer!("ldp" "sp" kept),
        "ldp x29, x30, [sp], 160; .cfi_restore_state; ret; .cfi_endproc",
        entry_frame = const offset_of!(Activation, entry_frame),
        returned = const RETURNED,
    )
}

/// As [`enter`], for a function that takes at most these words in general registers, and returns at
/// most one there. The frame is the same.
///
/// # Safety
/// As for `enter`.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn enter_with_words(
    first: u64,
    second: u64,
    third: u64,
    fourth: u64,
    state: *const State,
    link: *const Link,
) -> Returned {
    naked_asm!(
        arrive!(),
        "ldr x9, [x4, {activation}]; str x29, [x9, {entry_frame}]; mov x28, x4; mov x17, x5",
        "ldr x16, [x17]; isb; blr x16; mov x1, x0; mov x0, {returned}",
        transfer!("ldp" "sp" kept),
        "ldp x29, x30, [sp], 160; .cfi_restore_state; ret; .cfi_endproc",
        returned = const RETURNED,
        activation = const offset_of!(State, activation),
        entry_frame = const offset_of!(Activation, entry_frame),
    )
}

/// Drops every frame since the `enter` of the activation in `x20`, which returns `x0`.
#[unsafe(naked)]
unsafe extern "C" fn abandon() {
    naked_asm!(
        "ldr x9, [x20, {entry_frame}]; mov sp, x9",
        transfer!("ldp" "sp" kept),
        "ldp x29, x30, [sp], 160; ret",
        entry_frame = const offset_of!(Activation, entry_frame),
    )
}

/// Returns from the exit frame in `x19`, with every register, and with its dropped bytes gone too.
#[unsafe(naked)]
unsafe extern "C" fn land() {
    naked_asm!(
        "mov sp, x19; ldr x16, [sp, {previous}]; str x16, [x20, {last_exit}]",
        transfer!("ldp" "sp" arguments),
        transfer!("ldp" "sp" others),
        transfer!("ldp" "sp" callee_saved),
        "ldr x30, [sp, {return_address}]; ldr x16, [sp, {dropped}]",
        "add sp, sp, {size}; add sp, sp, x16; ret",
        size = const size_of::<ExitFrame>(),
        previous = const offset_of!(ExitFrame, previous),
        return_address = const offset_of!(ExitFrame, return_address),
        dropped = const 8 * ExitFrame::DROPPED,
        last_exit = const offset_of!(Activation, last_exit),
    )
}

/// Defines a trampoline that runs `$body` inside an [`ExitFrame`]. If that fails, it lands in a
/// handler or abandons the call. A stub has put the [`Link`] in `x17`. In the body `x19` is the frame and `x20` the
/// activation, and `$after` runs once the frame is unlinked.
macro_rules! exit_trampoline {
    ($(#[$doc:meta])* $name:ident, [$($body:expr),* $(,)?], [$($after:expr),*], $($operands:tt)*) => {
        $(#[$doc])*
        #[unsafe(naked)]
        pub(crate) unsafe extern "C" fn $name() {
            naked_asm!(
                // `bti c`, in case the host guards its indirect branches.
                ".cfi_startproc; .cfi_remember_state; hint 34",
                "sub sp, sp, {size}; .cfi_def_cfa_offset {size}",
                transfer!("stp" "sp" callee_saved),
                describe!(x19 19 x20 20 x21 21 x22 22 x23 23 x24 24 x25 25 x26 26 x27 27 x28 28
                    x29 29 x30 30),
                "str x30, [sp, {return_address}]; add x29, sp, 8 * 29",
                "mov x19, sp; .cfi_def_cfa_register x19",
                "ldr x20, [x17, {state}]; cmp x20, 0; csel x20, x28, x20, eq",
                "ldr x20, [x20, {activation}]",
                "ldr x21, [x20, {last_exit}]; str x21, [x19, {previous}]",
                "str xzr, [x19, {dropped}]; str x19, [x20, {last_exit}]",
                $($body,)*
                "ldr x16, [x20, {failure}]; cbz x16, 7f",
                "mov x0, x20; mov x1, 0; mov x2, x19; ldr x16, [x20, {dispatch}]; blr x16",
                "ldr x16, [x20, {failure}]; cbnz x16, 8f; b {land}",
                "8: mov x0, {failed}; b {abandon}; 7:",
                "mov sp, x19; .cfi_def_cfa_register sp; str x21, [x20, {last_exit}]",
                $($after,)*
                transfer!("ldp" "sp" callee_saved),
                "ldr x30, [sp, {return_address}]; add sp, sp, {size}; .cfi_restore_state; ret",
                ".cfi_endproc",
                dropped = const 8 * ExitFrame::DROPPED,
                dispatch = const offset_of!(Activation, dispatch),
                land = sym land,
                size = const size_of::<ExitFrame>(),
                previous = const offset_of!(ExitFrame, previous),
                return_address = const offset_of!(ExitFrame, return_address),
                state = const offset_of!(Link, state),
                activation = const offset_of!(State, activation),
                last_exit = const offset_of!(Activation, last_exit),
                failure = const offset_of!(Activation, failure),
                failed = const FAILED,
                abandon = sym abandon,
                $($operands)*
            )
        }
    };
}

const _: () = assert!(size_of::<ExitFrame>().is_multiple_of(16), "the stack must stay aligned");

exit_trampoline!(
    /// Hands a request, or a call to a function that has no code, to the activation's `dispatch`.
    /// Every register but the scratch ones is kept.
    serve,
    [
        transfer!("stp" "x19" arguments),
        transfer!("stp" "x19" others),
        "mov x0, x20; mov x1, x17; mov x2, x19; ldr x16, [x20, {dispatch}]; blr x16",
    ],
    [
        "ldr x16, [sp, {dropped}]; cbz x16, 6f; b {land}; 6:",
        transfer!("ldp" "sp" arguments),
        transfer!("ldp" "sp" others)
    ],
);

/// Assembly that copies a call's stack arguments below the exit frame.
macro_rules! pass_stack_arguments {
    () => {
        concat!(
            "ldr x22, [x17, {words}]; cbz x22, 2f; add x23, x19, {size}\n",
            "sub x9, x19, x22, lsl 3; and sp, x9, -16\n",
            copy_words!("sp", "x23", "x22"),
            "\n2:",
        )
    };
}

exit_trampoline!(
    /// Calls a C function that can collect.
    call_native,
    [pass_stack_arguments!(), "ldr x16, [x17, {native}]; blr x16"],
    [],
    words = const offset_of!(Link, stack_words),
    native = const offset_of!(Link, native),
);

exit_trampoline!(
    /// Calls a C function with the activation before its arguments.
    call_helper,
    [
        pass_stack_arguments!(),
        "mov x5, x4; mov x4, x3; mov x3, x2; mov x2, x1; mov x1, x0; mov x0, x20",
        "ldr x16, [x17, {helper}]; blr x16",
    ],
    [],
    words = const offset_of!(Link, stack_words),
    helper = const offset_of!(Link, helper),
);

/// Goes to the stack whose pointer is in `other_side`, and leaves this one's there. The `switch` by
/// which that stack was left returns `word`.
///
/// # Safety
/// The other side was left by this function, or made by [`prepare_stack`].
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn switch(other_side: *mut usize, word: u64) -> u64 {
    naked_asm!(
        "stp x29, x30, [sp, -160]!",
        transfer!("stp" "sp" kept),
        "ldr x9, [x0]; mov x10, sp; str x10, [x0]; mov sp, x9; mov x0, x1",
        transfer!("ldp" "sp" kept),
        // Another thread may have written the code: see `publish`.
        "ldp x29, x30, [sp], 160; isb; ret",
    )
}

/// Returns a stack pointer such that the first [`switch`] to it calls `start` with `argument` and
/// the word.
///
/// # Safety
/// `end` is the aligned end of a stack that is not in use.
pub(crate) unsafe fn prepare_stack(
    end: usize,
    start: unsafe extern "C" fn(*mut (), u64) -> !,
    argument: *mut (),
) -> usize {
    /// Unwinders stop here.
    #[unsafe(naked)]
    unsafe extern "C" fn first_frame() {
        naked_asm!(
            ".cfi_startproc; .cfi_undefined x30",
            "mov x1, x0; mov x0, x20; blr x19; udf 0; .cfi_endproc",
        )
    }
    let mut popped = [0; 20];
    let [start, first_frame] = [start as usize, first_frame as *const () as usize];
    popped[1..4].copy_from_slice(&[first_frame, start, argument.expose_provenance()]);
    let pointer = end - size_of_val(&popped);
    // SAFETY: the words are the stack's last.
    unsafe { ptr::with_exposed_provenance_mut::<[usize; 20]>(pointer).write(popped) };
    pointer
}

/// The address of the instruction that a signal interrupted.
pub(crate) fn interrupted_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

pub(crate) fn pinned_register(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.regs[28] as usize
}

/// Makes the interrupted instruction call the service, as a trap does, when the handler returns.
///
/// # Safety
/// The instruction is compiled code's, and runs in this frame.
pub(crate) unsafe fn trap_from_signal(
    context: &mut libc::ucontext_t,
    service: usize,
    frame: &Frame,
) {
    /// The signal's own frame may lie right below the stack pointer, so the handler cannot push.
    #[unsafe(naked)]
    unsafe extern "C" fn push_link() {
        naked_asm!("str x30, [sp, -16]!; mov x30, x17; br x16")
    }
    let machine = &mut context.uc_mcontext;
    let return_address = machine.pc + 1;
    if frame.pushes_link() {
        (machine.regs[16], machine.regs[17]) = (service as u64, return_address);
        machine.pc = push_link as *const () as u64;
    } else {
        (machine.regs[30], machine.pc) = (return_address, service as u64);
    }
}
