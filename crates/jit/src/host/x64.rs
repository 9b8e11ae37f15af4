//! x86-64: the trampolines between compiled code and Rust, and the registers of an interrupted thread.

use crate::state::{Activation, ExitFrame, FAILED, Link, RETURNED, Registers, Returned, State};
use phinch_codegen::Target;
use phinch_codegen::loader::Frame;
use std::arch::naked_asm;
use std::mem::offset_of;
use std::ptr;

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
            transfer!($way $base "mov": rcx 1 rdx 2 rsi 6 rdi 7 r8 8 r9 9),
            transfer!($way $base "movsd":
                xmm0 16 xmm1 17 xmm2 18 xmm3 19 xmm4 20 xmm5 21 xmm6 22 xmm7 23),
        )
    };
    ($way:ident $base:literal results) => {
        concat!(
            transfer!($way $base "mov": rax 0 rdx 2),
            transfer!($way $base "movsd": xmm0 16 xmm1 17),
        )
    };
    ($way:ident $base:literal others) => {
        concat!(
            transfer!($way $base "mov": rax 0 r10 10),
            transfer!($way $base "movsd": xmm8 24 xmm9 25 xmm10 26 xmm11 27 xmm12 28 xmm13 29 xmm14 30),
        )
    };
}

/// Assembly that copies `$count` words, at least one, counting down in `$counter`, through `rax`.
macro_rules! copy_words {
    ($to:literal, $from:literal, $count:literal, $counter:literal) => {
        concat!(
            concat!("mov ", $counter, ", ", $count, "\n"),
            concat!("9: mov rax, [", $from, " + 8 * ", $counter, " - 8]\n"),
            concat!("mov [", $to, " + 8 * ", $counter, " - 8], rax\n"),
            concat!("dec ", $counter, "\n jnz 9b"),
        )
    };
}

/// Assembly that starts `enter`, and keeps Rust's registers.
macro_rules! arrive {
    () => {
        concat!(
            ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n",
            "mov rbp, rsp; .cfi_def_cfa_register rbp\n",
            "push rbx; push r12; push r13; push r14; push r15\n",
            ".cfi_offset rbx, -24; .cfi_offset r12, -32; .cfi_offset r13, -40\n",
            ".cfi_offset r14, -48; .cfi_offset r15, -56\n",
        )
    };
}

/// Assembly that ends `enter`, given its frame in `rbp`.
macro_rules! leave {
    () => {
        "lea rsp, [rbp - 40]; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp"
    };
}

const _: () = assert!(RETURNED == 0, "`enter` clears `rax` for it");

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
        // The count of words waits in the frame, which that also aligns.
        "push r8; mov [rdi + {entry_frame}], rbp; mov r11, rsi; mov rbx, rdx; mov r15, r9",
        "test r8, r8; jnz 4f; 2:",
        transfer!(load "rbx" arguments),
        "call [r11]",
        transfer!(save "rbx" results),
        "mov rax, [rbp - 48]; test rax, rax; jnz 5f; 3:",
        ".cfi_remember_state",
        leave!(),
        ".cfi_def_cfa rsp, 8; ret; .cfi_restore_state",
        "4: mov r12, rcx; lea rax, [8 * r8]; sub rsp, rax; and rsp, -16; mov r13, rsp",
        copy_words!("rsp", "r12", "r8", "rcx"),
        "jmp 2b; 5:",
        copy_words!("r12", "r13", "rax", "rcx"),
        "xor eax, eax; jmp 3b; .cfi_endproc",
        entry_frame = const offset_of!(Activation, entry_frame),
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
        "push r8; mov r15, r8; mov r11, r9; mov rax, [r8 + {activation}]",
        "mov [rax + {entry_frame}], rbp; call [r11]; mov rdx, rax; xor eax, eax",
        leave!(),
        ".cfi_def_cfa rsp, 8; ret; .cfi_endproc",
        activation = const offset_of!(State, activation),
        entry_frame = const offset_of!(Activation, entry_frame),
    )
}

/// Drops every frame since the `enter` of the activation in `r12`, which returns `rax`.
#[unsafe(naked)]
unsafe extern "C" fn abandon() {
    naked_asm!(
        "mov rbp, [r12 + {entry_frame}]",
        leave!(),
        "ret",
        entry_frame = const offset_of!(Activation, entry_frame),
    )
}

/// Returns from the exit frame in `rbx`, with every register, and with its dropped bytes gone too.
#[unsafe(naked)]
unsafe extern "C" fn land() {
    naked_asm!(
        "mov rsp, rbx; mov rax, [rsp + {previous}]; mov [r12 + {last_exit}], rax",
        "mov r11, [rsp + {dropped}]; lea r11, [rsp + r11 + {size}]",
        "mov rax, [rsp + {size}]; mov [r11], rax",
        transfer!(load "rsp" arguments),
        transfer!(load "rsp" others),
        transfer!(load "rsp" callee_saved),
        "mov rsp, r11; ret",
        size = const offset_of!(ExitFrame, return_address),
        previous = const offset_of!(ExitFrame, previous),
        dropped = const 8 * ExitFrame::DROPPED,
        last_exit = const offset_of!(Activation, last_exit),
    )
}

/// Defines a trampoline that runs `$body` inside an [`ExitFrame`]. If that fails, it lands in a
/// handler or abandons the call. A stub has put the [`Link`] in `r11`. In the body `rbx` is the frame and `r12` the
/// activation, and `$after` runs once the frame is unlinked.
macro_rules! exit_trampoline {
    ($(#[$doc:meta])* $name:ident, [$($body:expr),* $(,)?], [$($after:expr),*], $($operands:tt)*) => {
        $(#[$doc])*
        #[unsafe(naked)]
        pub(crate) unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc; sub rsp, {size}; .cfi_def_cfa_offset {size} + 8",
                transfer!(save "rsp" callee_saved),
                ".cfi_remember_state; .cfi_rel_offset rbx, 8 * 3; .cfi_rel_offset rbp, 8 * 5",
                ".cfi_rel_offset r12, 8 * 12; .cfi_rel_offset r13, 8 * 13",
                ".cfi_rel_offset r14, 8 * 14; .cfi_rel_offset r15, 8 * 15",
                "mov rbx, rsp; .cfi_def_cfa_register rbx",
                "mov r12, [r11 + {state}]; test r12, r12; cmovz r12, r15",
                "mov r12, [r12 + {activation}]",
                "mov r13, [r12 + {last_exit}]; mov [rbx + {previous}], r13",
                "mov qword ptr [rbx + {dropped}], 0; mov [r12 + {last_exit}], rbx",
                $($body,)*
                "cmp qword ptr [r12 + {failure}], 0; je 7f",
                "and rsp, -16; mov rdi, r12; xor esi, esi; mov rdx, rbx; call [r12 + {dispatch}]",
                "cmp qword ptr [r12 + {failure}], 0; je {land}",
                "mov eax, {failed}; jmp {abandon}; 7:",
                "mov rsp, rbx; .cfi_def_cfa_register rsp; mov [r12 + {last_exit}], r13",
                $($after,)*
                transfer!(load "rsp" callee_saved),
                ".cfi_restore_state; add rsp, {size}; .cfi_def_cfa_offset 8; ret; .cfi_endproc",
                dropped = const 8 * ExitFrame::DROPPED,
                dispatch = const offset_of!(Activation, dispatch),
                land = sym land,
                size = const offset_of!(ExitFrame, return_address),
                previous = const offset_of!(ExitFrame, previous),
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

exit_trampoline!(
    /// Hands a request, or a call to a function that has no code, to the activation's `dispatch`.
    /// Every register but the scratch ones is kept, and the stack need not be aligned.
    serve,
    [
        transfer!(save "rbx" arguments),
        transfer!(save "rbx" others),
        "and rsp, -16; mov rdi, r12; mov rsi, r11; mov rdx, rbx; call [r12 + {dispatch}]",
    ],
    [
        "cmp qword ptr [rsp + {dropped}], 0; jne {land}",
        transfer!(load "rsp" arguments),
        transfer!(load "rsp" others)
    ],
);

const _: () = assert!(size_of::<ExitFrame>().is_multiple_of(16), "the stack must stay aligned");

/// Assembly that copies a call's stack arguments below the exit frame.
macro_rules! pass_stack_arguments {
    () => {
        concat!(
            "mov r14, [r11 + {words}]; test r14, r14; jz 2f\n",
            "lea rax, [8 * r14]; sub rsp, rax; and rsp, -16\n",
            copy_words!("rsp", "rbx + {size} + 8", "r14", "r10"),
            "\n2:",
        )
    };
}

exit_trampoline!(
    /// Calls a C function that can collect.
    call_native,
    [pass_stack_arguments!(), "call [r11 + {native}]"],
    [],
    words = const offset_of!(Link, stack_words),
    native = const offset_of!(Link, native),
);

exit_trampoline!(
    /// Calls a C function with the activation before its arguments.
    call_helper,
    [
        pass_stack_arguments!(),
        "mov r9, r8; mov r8, rcx; mov rcx, rdx; mov rdx, rsi; mov rsi, rdi; mov rdi, r12",
        "call [r11 + {helper}]",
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
        "push rbp; push rbx; push r12; push r13; push r14; push r15",
        "mov rax, [rdi]; mov [rdi], rsp; mov rsp, rax; mov rax, rsi",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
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
            ".cfi_startproc; .cfi_undefined rip",
            "mov rdi, r14; mov rsi, rax; call r15; ud2; .cfi_endproc",
        )
    }
    let [start, first_frame] = [start as usize, first_frame as *const () as usize];
    let popped = [start, argument.expose_provenance(), 0, 0, 0, 0, first_frame];
    let pointer = end - size_of_val(&popped);
    // SAFETY: the words are the stack's last.
    unsafe { ptr::with_exposed_provenance_mut::<[usize; 7]>(pointer).write(popped) };
    pointer
}

/// The address of the instruction that a signal interrupted.
pub(crate) fn interrupted_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

pub(crate) fn pinned_register(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_R15 as usize] as usize
}

/// Makes the interrupted instruction call the service, as a trap does, when the handler returns.
///
/// # Safety
/// The instruction is compiled code's, which keeps nothing below its stack pointer.
pub(crate) unsafe fn trap_from_signal(context: &mut libc::ucontext_t, service: usize, _: &Frame) {
    let return_address = interrupted_address(context) + 1;
    let registers = &mut context.uc_mcontext.gregs;
    registers[libc::REG_RIP as usize] = service as i64;
    registers[libc::REG_RSP as usize] -= 8;
    let top = ptr::with_exposed_provenance_mut::<usize>(registers[libc::REG_RSP as usize] as usize);
    // SAFETY: the signal's own frame starts only below the red zone.
    unsafe { top.write(return_address) };
}
