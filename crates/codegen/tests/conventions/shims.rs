//! Two pieces of assembly that stand between C and compiled code, and leave the stack as it is.
//!
//! `inward` fills each callee-saved register with a pattern, calls, and notes what comes back.
//! `outward` notes the stack pointer, calls, and then overwrites all that a callee may.
//! The lists of registers are from each convention's own specification.

use crate::{CALLEE, FOUND, OWN, PATTERN, RETURNS, STACK_POINTER, TARGET, WORDS};
use phinch_codegen::Target;

/// Each register that a callee must keep, and how many of its bytes.
pub(crate) fn callee_saved(target: Target) -> Vec<(String, usize)> {
    let names = |names: &str| names.split(' ').map(|name| (name.into(), 8)).collect::<Vec<_>>();
    let numbered = |prefix: &str, numbers: std::ops::Range<u8>, bytes| {
        numbers.map(|number| (format!("{prefix}{number}"), bytes)).collect::<Vec<_>>()
    };
    match target {
        Target::X64Windows => {
            [names("rbx rbp rdi rsi"), numbered("r", 12..16, 8), numbered("xmm", 6..16, 16)]
                .concat()
        }
        Target::Aarch64Linux => [numbered("x", 19..30, 8), numbered("d", 8..16, 8)].concat(),
        Target::Aarch64Apple => [numbered("x", 18..30, 8), numbered("d", 8..16, 8)].concat(),
        _ => [names("rbx rbp"), numbered("r", 12..16, 8)].concat(),
    }
}

/// Both shims, `outward` first.
pub(crate) fn assembly(target: Target) -> String {
    match target {
        Target::Aarch64Linux | Target::Aarch64Apple => aarch64(target),
        _ => x64(target),
    }
}

/// For each callee-saved register: a store to one list and a load from another.
fn exchange(target: Target, line: impl Fn(&str, usize) -> String) -> String {
    callee_saved(target).iter().enumerate().map(|(at, it)| line(&it.0, 16 * at)).collect()
}

fn x64(target: Target) -> String {
    let exchange = |to: usize, from: usize| {
        exchange(target, |register, at| {
            let mov = if register.starts_with("xmm") { "movups" } else { "mov" };
            let (to, from) = (WORDS + to + at, WORDS + from + at);
            format!("{mov} [{to}], {register}\n{mov} {register}, [{from}]\n")
        })
    };
    let (general, floats) = match target {
        // The last four are the words that the caller sets aside.
        Target::X64Windows => ("rcx rdx r8 r9 r10 [rsp] [rsp+8] [rsp+16] [rsp+24]", 1..6),
        _ => ("rcx rsi rdi r8 r9 r10", 2..16),
    };
    let general: String = general.split(' ').map(|it| format!("mov {it}, r11\n")).collect();
    let floats: String = floats.map(|it| format!("movq xmm{it}, r11\n")).collect();
    let word = |offset: usize| format!("qword ptr [{}]", WORDS + offset);
    let [inner, outer] = [RETURNS, RETURNS + 8].map(word);
    format!(
        ".intel_syntax noprefix
         outward:\npop {inner}\nmov {}, rsp\ncall {}\nmov r11, -7\n{general}{floats}jmp {inner}
         inward:\npop {outer}\n{}call {}\n{}jmp {outer}\n",
        word(STACK_POINTER),
        word(CALLEE),
        exchange(OWN, PATTERN),
        word(TARGET),
        exchange(FOUND, OWN),
    )
}

fn aarch64(target: Target) -> String {
    let exchange = |to: usize, from: usize| {
        exchange(target, |register, at| {
            format!("str {register}, [x16, {}]\nldr {register}, [x16, {}]\n", to + at, from + at)
        })
    };
    let is_apple = target == Target::Aarch64Apple;
    let general = (2..16).chain((!is_apple).then_some(18)).map(|it| format!("mov x{it}, x17\n"));
    let floats = (2..8).chain(16..32).map(|it| format!("dup v{it}.2d, x17\n"));
    let upper_halves = (8..16).map(|it| format!("mov v{it}.d[1], x17\n"));
    let spoil: String = general.chain(floats).chain(upper_halves).collect();
    // At a call on Apple's, x18 is still the platform's, and x29 leads to the caller's x29. A
    // difference in either is made to show as a misaligned stack.
    let apple = format!(
        "ldr x9, [x16, {PATTERN}]\ncmp x9, x18\nldr x9, [x16, {}]\nldr x10, [x29]
         ccmp x9, x10, 0, eq\ncinc x17, x17, ne\n",
        PATTERN + 16 * (29 - 18)
    );
    let (words, outer) = (format!("mov x16, {WORDS}"), RETURNS + 8);
    format!(
        "outward:\n{words}\nstr x30, [x16, {RETURNS}]\nmov x17, sp\n{}str x17, [x16, {STACK_POINTER}]
         ldr x17, [x16, {CALLEE}]\nblr x17\nmov x17, -7\n{spoil}{words}\nldr x30, [x16, {RETURNS}]\nret
         inward:\n{words}\nstr x30, [x16, {outer}]\n{}ldr x17, [x16, {TARGET}]\nblr x17
         {words}\n{}ldr x30, [x16, {outer}]\nret\n",
        if is_apple { &apple } else { "" },
        exchange(OWN, PATTERN),
        exchange(FOUND, OWN),
    )
}
