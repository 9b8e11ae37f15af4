//! Jumps, slots and frames that are further than an instruction's short form can reach.

use crate::agree;
use crate::heap::Setting;
use phinch_hir::Datum;

/// About `bytes` of code on AArch64, which no optimisation can shorten.
fn filler(bytes: usize) -> String {
    "%r = mul %r, 0x123456789abcdef1\n%r = xor %r, %n\n%r = rotl %r, 7\n".repeat(bytes / 12)
}

#[test]
fn jumps_and_tables_reach_past_each_limit() {
    for bytes in [32_700, 32_800, 1_100_000] {
        let source = format!(
            "func @main(%r: i64, %n: i64) -> i64 {{\nentry:\njump head
             head:\n%odd = and %n, 1\n%skip = eq %odd, 0\nbranch %skip, pick, work
             pick:\n%r = div %r, %n\nswitch %n, [work, work, next, work, done], next
             work:\n{}jump next
             next:\n%n = sub %n, 1\n%more = ge %n, 0\nbranch %more, head, done\ndone:\nreturn %r\n}}",
            filler(bytes)
        );
        let inputs = [0, 3, 7].map(|trips| vec![Datum::I64(3), Datum::I64(trips)]);
        agree(&source, [Setting::default()], &inputs);
    }
}

#[test]
fn distant_slots_hold_numbers_constants_and_roots() {
    let each = |line: &dyn Fn(usize) -> String| (0..1500).map(line).collect::<String>();
    let source = format!(
        "kind Long boxes i64
         func @main(%n: i64) -> (i64, f64) {{\nentry:\n%x = to_float f64 %n\n{}
         %odd = gt %n, 0\nbranch %odd, other, join\nother:\n{}jump join
         join:\npoll\n{}return %n, %x\n}}",
        each(&|at| format!(
            "%i{at} = add %n, {at}\n%f{at} = add %x, {at}.5\n%j{at} = xor %n, {at}\n"
        ) + &if at % 100 == 0 {
            format!("%o{at} = box %i{at}\n")
        } else {
            String::new()
        }),
        each(&|at| format!("%j{at} = const i64 {}\n", 0x1234_5678_9abc * at)),
        each(&|at| format!("%n = mul %n, %i{at}\n%n = add %n, %j{at}\n%x = add %x, %f{at}\n")
            + &if at % 100 == 0 {
                format!("%k = unbox i64 %o{at}\n%n = xor %n, %k\n")
            } else {
                String::new()
            }),
    );
    agree(&source, Setting::four(0).step_by(3), &[-5, 9].map(|n| vec![Datum::I64(n)]));
}

#[test]
fn stack_arguments_lie_beyond_a_large_frame() {
    for bytes in [4_000, 40_000, 300_000] {
        let source = format!(
            "func @last({}) -> (i64, i64, i64) {{\nentry:\n%pad = stack_slot {bytes}\n%own = stack_slot 8
             store [%pad], %a8\nstore [%own], %a9\n%x = load i64 [%pad]\n%y = load i64 [%own]
             return %a0, %x, %y\n}}
             func @main(%n: i64) -> (i64, i64, i64) {{\nentry:
             %a, %b, %c = call @last(1, 2, 3, 4, 5, 6, 7, 8, %n, 10)\nreturn %c, %b, %a\n}}",
            (0..10).map(|at| format!("%a{at}: i64")).collect::<Vec<_>>().join(", ")
        );
        agree(&source, Setting::four(0).step_by(3), &[vec![Datum::I64(77)]]);
    }
}

#[test]
fn objects_of_every_size_are_made_clear() {
    for references in [0, 1, 31, 32, 33, 34, 511, 512, 513, 1500] {
        let loads: String = (0..references)
            .map(|at| {
                format!(
                    "%it = load object|null [%o + {}]\n%is = eq %it, null\n%all = and %all, %is\n",
                    8 * at
                )
            })
            .collect();
        let source = format!(
            "kind Pair\nfunc @check(%o: Pair) -> bool {{\nentry:\n%all = const true\n{loads}return %all\n}}
             func @main(%n: i64) -> bool {{\nentry:\njump again\nagain:\n%o = new Pair, {references}, 0
             %all = call @check(%o)\n%n = sub %n, 1\n%more = gt %n, 0\n%more = and %more, %all
             branch %more, again, done\ndone:\nreturn %all\n}}"
        );
        agree(&source, Setting::four(0).take(2), &[vec![Datum::I64(20)]]);
    }
}
