//! x86-64: the trampolines between compiled code and Rust, and the registers of an interrupted thread.

use crate::state::{DISPATCH, ENTRY_STACK, ExitFrame, LAST_EXIT, Link, Registers, State};
use phinch_codegen::Target;
use std::arch::naked_asm;
use std::mem::offset_of;

pub(crate) const TARGET: Target = Target::X64Linux;
/// A byte that stops the process: `int3`.
pub(crate) const FILLER: u8 = 0xcc;
/// A call reaches any address that is less than this far away.
pub(crate) const CALL_REACH: usize = 1 << 31;

/// Whether this processor can run even portable code.
pub(crate) fn is_supported() -> bool {
    is_x86_feature_detected!("sse4.1") && is_x86_feature_detected!("popcnt")
}

pub(crate) const STUB_BYTES: usize = 16;

/// The code at `place` that stands for the function with the [`Link`] at `link`: `lea r11, [link]`
/// and `jmp [r11]`.
pub(crate) fn stub(place: usize, link: usize) -> [u8; STUB_BYTES] {
    const { assert!(offset_of!(Link, destination) == 0) };
    let [a, b, c, d] = (link.wrapping_sub(place + 7) as i32).to_le_bytes();
    let mut stub = [FILLER; STUB_BYTES];
    stub[..10].copy_from_slice(&[0x4c, 0x8d, 0x1d, a, b, c, d, 0x41, 0xff, 0x23]);
    stub
}

/// The processor sees new instructions by itself.
pub(crate) fn publish(_: &[u8]) {}

/// Assembly that moves registers to or from their words in the `Registers` at `$base`.
macro_rules! transfer {
    (save $base:literal $op:literal: $($register:ident $index:literal)*) => {
        concat!($($op, " [", $base, " + 8 * ", $index, "], ", stringify!($register), "\n",)*)
    };
    (load $base:literal $op:literal: $($register:ident $index:literal)*) => {
        concat!($($op, " ", stringify!($register), ", [", $base, " + 8 * ", $index, "]\n",)*)
    };
    ($way:ident $base:literal callee_saved) => {
        transfer!($way $base "mov": rbx 3 rbp 5 r12 12 r13 13 r14 14 r15 15)
    };
    ($way:ident $base:literal arguments) => {
        concat!(
            transfer!($way $base "mov": rax 0 rcx 1 rdx 2 rsi 6 rdi 7 r8 8 r9 9),
            transfer!($way $base "movsd":
                xmm0 16 xmm1 17 xmm2 18 xmm3 19 xmm4 20 xmm5 21 xmm6 22 xmm7 23),
        )
    };
    ($way:ident $base:literal others) => {
        concat!(
            transfer!($way $base "mov": r10 10),
            transfer!($way $base "movsd": xmm8 24 xmm9 25 xmm10 26 xmm11 27 xmm12 28 xmm13 29 xmm14 30),
        )
    };
}

/// Assembly that copies `$count` words, counting down in `$counter`, through `rax`.
macro_rules! copy_words {
    ($to:literal, $from:literal, $count:literal, $counter:literal) => {
        concat!(
            concat!("mov ", $counter, ", ", $count, "\n jmp 3f \n"),
            concat!("2: mov rax, [", $from, " + 8 * ", $counter, "]\n"),
            concat!("mov [", $to, " + 8 * ", $counter, "], rax\n"),
            concat!("3: sub ", $counter, ", 1 \n jae 2b"),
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
        "push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15",
        "mov [rdi + {entry_stack}], rsp",
        "mov r15, rsp; mov r10, rsi; mov rbx, rdx; mov r12, rcx; mov r13, r8",
        "shl r8, 3; sub rsp, r8; and rsp, -16",
        copy_words!("rsp", "r12", "r13", "rcx"),
        transfer!(load "rbx" arguments),
        "call r10",
        transfer!(save "rbx" arguments),
        copy_words!("r12", "rsp", "r13", "rcx"),
        "mov rsp, r15; xor eax, eax; jmp {leave}",
        entry_stack = const ENTRY_STACK,
        leave = sym leave,
    )
}

/// The end of `enter`.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!("pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret")
}

/// Drops every frame since the innermost `enter`, which returns true. The state is in `r12`.
#[unsafe(naked)]
unsafe extern "C" fn abandon() {
    naked_asm!(
        "mov rsp, [r12 + {entry_stack}]; mov eax, 1; jmp {leave}",
        entry_stack = const ENTRY_STACK,
        leave = sym leave,
    )
}

/// Defines a trampoline that runs `$body` inside an [`ExitFrame`]. A stub has put the [`Link`] in
/// `r11`. In the body `rbx` is the frame and `r12` the state, and `$after` runs once it is unlinked.
macro_rules! exit_trampoline {
    ($(#[$doc:meta])* $name:ident, [$($body:expr),* $(,)?], [$($after:expr),*], $($operands:tt)*) => {
        $(#[$doc])*
        #[unsafe(naked)]
        pub(crate) unsafe extern "C" fn $name() {
            naked_asm!(
                "sub rsp, {size}",
                transfer!(save "rsp" callee_saved),
                "mov rbx, rsp; mov r12, [r11 + {state}]",
                "mov r13, [r12 + {last_exit}]; mov [rbx + {previous}], r13",
                "mov [r12 + {last_exit}], rbx",
                $($body,)*
                "mov rsp, rbx; mov [r12 + {last_exit}], r13",
                $($after,)*
                transfer!(load "rsp" callee_saved),
                "add rsp, {size}; ret",
                size = const offset_of!(ExitFrame, return_address),
                previous = const offset_of!(ExitFrame, previous),
                state = const offset_of!(Link, state),
                last_exit = const LAST_EXIT,
                $($operands)*
            )
        }
    };
}

exit_trampoline!(
    /// Hands a request, or a call to a function that has no code, to the state's `dispatch`.
    /// Every register but the scratch ones is kept, and the stack need not be aligned.
    serve,
    [
        transfer!(save "rbx" arguments),
        transfer!(save "rbx" others),
        "and rsp, -16; mov rdi, r11; mov rsi, rbx; call [r12 + {dispatch}]",
        "test al, al; jnz {abandon}",
    ],
    [transfer!(load "rsp" arguments), transfer!(load "rsp" others)],
    dispatch = const DISPATCH,
    abandon = sym abandon,
);

exit_trampoline!(
    /// Calls a C function that can collect, with a copy of its stack arguments.
    call_native,
    [
        "mov r14, [r11 + {words}]; lea r15, [rbx + {size} + 8]",
        "lea rax, [8 * r14]; sub rsp, rax; and rsp, -16",
        copy_words!("rsp", "r15", "r14", "r10"),
        "call [r11 + {native}]",
    ],
    [],
    words = const offset_of!(Link, stack_words),
    native = const offset_of!(Link, native),
);

/// The address of the instruction that a signal interrupted.
pub(crate) fn interrupted_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

/// Makes the interrupted thread abandon its call when the handler returns.
pub(crate) fn abandon_from_signal(context: &mut libc::ucontext_t, state: *const State) {
    context.uc_mcontext.gregs[libc::REG_R12 as usize] = state as i64;
    context.uc_mcontext.gregs[libc::REG_RIP as usize] = abandon as *const () as i64;
}
