//! Shapes that instruction selection treats specially, and widths that other back ends have lost.

use crate::agree;
use crate::heap::Setting;
use crate::operators::{extremes, pairs};
use phinch_hir::{Datum, Repr};

/// Runs the body of `@main(%x, %y) -> i64` on a sample of awkward pairs.
fn try_out(repr: Repr, body: &str) {
    let source = format!(
        "func @pass(%v: i32) -> i32 {{\nentry:\nreturn %v\n}}
         func @main(%x: {repr}, %y: {repr}) -> i64 {{\nentry:\n{body}\n}}"
    );
    agree(&source, extremes(), &pairs(repr).into_iter().step_by(5).collect::<Vec<_>>());
}

#[test]
fn phis_of_different_widths_swap_without_losing_bits() {
    let source = "
        func @main(%wide: i64, %narrow: i32, %double: f64, %single: f32, %n: i64) -> (i64, i32, f64, f32) {
        entry:
          jump head
        head:
          %more = gt %n, 0
          branch %more, body, done
        body:
          ; Neither conversion needs an instruction, so the two registers change places.
          %next = wrap i32 %wide
          %wide = zext i64 %narrow
          %wide = or %wide, 0x7654321000000000
          %narrow = copy %next
          %other = resize f32 %double
          %double = resize f64 %single
          %single = copy %other
          %n = sub %n, 1
          jump head
        done:
          return %wide, %narrow, %double, %single
        }";
    let values = [Datum::I64(-0x1234_5678_9abc), Datum::I32(-7), Datum::F64(0.1), Datum::F32(-2.5)];
    let inputs: Vec<_> = (0..4).map(|trips| [&values[..], &[Datum::I64(trips)]].concat()).collect();
    agree(source, Setting::four(0), &inputs);
    try_out(
        Repr::I64,
        "%a = wrap i32 %x\n%b = wrap i32 %y\n%n = const i64 3\njump head
         head:\n%t = copy %a\n%a = copy %b\n%b = copy %t\n%u = copy %x\n%x = copy %y\n%y = copy %u
         %n = sub %n, 1\n%more = gt %n, 0\nbranch %more, head, done
         done:\n%w = zext i64 %a\n%r = mul %w, %x\n%v = sext i64 %b\n%r = xor %r, %v
         %r = add %r, %y\nreturn %r",
    );
}

#[test]
fn a_value_that_is_extended_after_two_phis_loses_its_upper_half() {
    try_out(
        Repr::I64,
        "%v = wrap i32 %x\n%less = lt %x, %y\nbranch %less, first, middle
         first:\n%v = wrap i32 %y\njump middle
         middle:\n%same = eq %x, %y\nbranch %same, second, done
         second:\n%v = call @pass(%v)\njump done
         done:\n%r = zext i64 %v\nreturn %r",
    );
}

#[test]
fn a_spilled_value_with_its_top_bit_set_stays_zero_extended() {
    for narrow in ["wrap i32 %x", "call @pass(%low)", "add %low, %low", "select %c, %low, i32 -1"] {
        // More values cross the call than there are registers that it keeps.
        let crowd: String = (0..8).map(|it| format!("%k{it} = add %y, {it}\n")).collect();
        let sum: String = (0..8).map(|it| format!("%r = xor %r, %k{it}\n")).collect();
        let body = format!(
            "%low = wrap i32 %x\n%c = lt %x, %y\n%v = {narrow}\n%w = zext i64 %v\n{crowd}
             %z = call @pass(%low)\n%r = sext i64 %z\n{sum}%r = add %r, %w\nreturn %r"
        );
        try_out(Repr::I64, &body);
    }
}

#[test]
fn a_switch_ignores_the_bits_above_its_index() {
    let cases = "[a, b, a, c], b\na:\nreturn 1\nb:\nreturn %y\nc:\nreturn 3";
    try_out(Repr::I64, &format!("%i = wrap i32 %x\nswitch %i, {cases}"));
    try_out(Repr::I64, &format!("switch %x, {cases}"));
}

#[test]
fn a_load_stays_before_a_store_and_a_word_changes_in_place() {
    let setup = "%p = stack_slot 64\nstore [%p], %x\nstore [%p + 8], %y";
    for rest in [
        "%a = load i64 [%p]\nstore [%p], %y\n%r = add %y, %a",
        "%a = load i64 [%p]\n%b = sub %a, %y\nstore [%p], %b\n%r = load i64 [%p]",
        "%a = load i64 [%p]\n%b = sub %y, %a\nstore [%p], %b\n%r = load i64 [%p]",
        "%a = load i64 [%p]\n%b = xor %a, 77\nstore [%p + 8], %b\n%r = load i64 [%p + 8]",
        "%i = and %y, 1\n%o = shl %i, 3\n%q = add %p, %o\n%r = load i64 [%q]",
        "%i = and %y, 1\n%j = add %i, 1\n%o = mul %j, 4\n%q = add %p, %o\n%r = load.i32 i64 [%q - 4]",
    ] {
        try_out(Repr::I64, &format!("{setup}\n{rest}\nreturn %r"));
    }
}

#[test]
fn narrow_loads_compare_by_their_extended_values() {
    for width in ["u8", "i8", "u16", "i16"] {
        for (how, constant) in ["eq", "ne", "lt", "ugt"].into_iter().flat_map(|how| {
            [-128, -1, 0, 127, 128, 255, 256, 65535].map(|constant| (how, constant))
        }) {
            let body = format!(
                "%p = stack_slot 8\nstore [%p], %x\n%a = load.{width} i32 [%p]
                 %c = {how} %a, {constant}\nbranch %c, yes, no\nyes:\nreturn 1\nno:\nreturn 0"
            );
            try_out(Repr::I32, &body);
        }
    }
}

#[test]
fn arithmetic_that_is_tested_or_combined() {
    for repr in [Repr::I32, Repr::I64] {
        for value in [
            "%v = and %x, %y",
            "%v = and %x, 128",
            "%v = and %x, 0x100",
            "%v = sub %x, %y",
            "%v = add %x, -1",
            "%s = shl %x, 2\n%v = add %s, %y",
            "%s = shl %x, 3\n%v = add %s, 100",
            "%s = add %x, %y\n%v = add %s, -9",
            "%s = add %x, 7\n%v = add %s, 0x7fffffff",
            "%s = shl %x, 24\n%v = shr %s, 24",
            "%s = shl %x, 16\n%v = shr %s, 16",
            "%s = shl %x, 32\n%v = shr %s, 32",
            "%s = shl %x, 16\n%v = shr %s, 24",
            "%s = xor %y, -1\n%v = and %x, %s",
            "%s = not %x\n%v = and %s, %y",
            "%s = rotl %x, 7\n%v = xor %s, %x",
            "%s = rotr %x, 33\n%v = xor %s, %x",
            "%s = shl %x, 1\n%v = xor %s, %x",
            "%s = and %y, 31\n%v = shl %x, %s",
            "%s = and %y, 63\n%v = ushr %x, %s",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load REPR [%p]\n%v = and %s, 0x8000",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load.u8 REPR [%p]\n%v = and %s, 0x81",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load.i8 REPR [%p]\n%v = and %s, 0x100",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load.u16 REPR [%p]\n%v = and %s, 0x8001",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load.u8 REPR [%p]\n%v = extend8 %s",
            "%p = stack_slot 8\nstore [%p], %x\n%s = load.i8 REPR [%p]\n%v = and %s, 255",
            "%s = extend8 %x\n%v = and %s, 0xffff",
        ] {
            let value = value.replace("REPR", repr.name());
            let widen = if repr == Repr::I32 { "zext i64" } else { "copy" };
            try_out(repr, &format!("{value}\n%r = {widen} %v\nreturn %r"));
            for how in ["eq", "lt"] {
                let test = format!("%c = {how} %v, 0\nbranch %c, yes, no\nyes:\nreturn 1\nno:");
                try_out(repr, &format!("{value}\n{test}\nreturn 0"));
                try_out(repr, &format!("{value}\n{test}\n%r = {widen} %v\nreturn %r"));
            }
        }
    }
}

#[test]
fn jumps_of_every_length_reach_their_targets() {
    for length in (20..50).chain([3000]) {
        let filler = "%r = mul %r, 77\n".repeat(length);
        let source = format!(
            "func @main(%r: i64, %n: i64) -> i64 {{\nentry:\njump head
             head:\n%odd = and %n, 1\n%skip = eq %odd, 0\nbranch %skip, next, work
             work:\n{filler}jump next
             next:\n%n = sub %n, 1\n%more = gt %n, 0\nbranch %more, head, done\ndone:\nreturn %r\n}}"
        );
        agree(&source, [Setting::default()], &[vec![Datum::I64(3), Datum::I64(5)]]);
    }
}
