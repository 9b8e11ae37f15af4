//! What the optimiser and lowering make together of code that a front end may well write.

use phinch_codegen::{Options, Target, compile_module};
use phinch_hir::Module;

/// The mnemonics of `@f` on x86-64, without moves, up to its first return.
fn fast_path(body: &str) -> String {
    let source = format!(
        "kind Long boxes i64\nextern @slow(i64, i64) -> i64\n\
         func @f(%a: i64, %b: i64, %p: ptr) -> i64 {{\nentry:\n{}\nreturn %a\n}}",
        body.replace(" / ", "\n")
    );
    let mut module: Module = source.parse().unwrap();
    let code = compile_module(&mut module, &Options::new().target(Target::X64Linux)).unwrap();
    let listing = code[0].disassemble(&module);
    let words = listing.lines().skip(1).filter_map(|line| line.split_whitespace().nth(1));
    let words = words.take_while(|&word| word != "ret").filter(|&word| word != "mov");
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn constants_cost_nothing_at_run_time() {
    let dead = "%z = const i32 0 / %c = eq %z, 0 / branch %c, out, work / \
                work: / %a = mul %a, %a / jump out / out: / %a = add %a, 1";
    assert_eq!(fast_path(dead), "lea");
    assert_eq!(fast_path("%a = add %a, 0 / %a = mul %a, 1 / %a = shl %a, 0 / %a = div %a, 1"), "");
    assert_eq!(fast_path("%o = box %a / %a = unbox i64 %o"), "");
    assert_eq!(fast_path("%k = add 6, 4 / %a = div %a, %k"), fast_path("%a = div %a, 10"));
    assert_eq!(fast_path("%k = sext i64 i32 10 / %a = rem %a, %k"), fast_path("%a = rem %a, 10"));
    assert!(!fast_path("%a = div %a, 10").contains("div"));
}

#[test]
fn a_test_is_one_jump_after_its_operation() {
    let rest = "bad: cold / return 0 / ok:";
    let ordinary = format!("%a, %o = overflowing_add %a, %b / branch %o, bad, ok / {rest}");
    assert_eq!(fast_path(&ordinary), "add jo");
    let guarded =
        "%r, %o = overflowing_add %a, %b / guard_not %o else deoptimize 1(%a, %b) / %a = copy %r";
    assert_eq!(fast_path(guarded), "add jo");
    let short_circuit = format!(
        "%x = lt %a, %b / branch %x, second, test / second: / %x = lt %b, 9 / jump test / \
         test: / branch %x, ok, bad / {rest}"
    );
    assert_eq!(fast_path(&short_circuit), "cmp jge cmp jge");
}

#[test]
fn a_cold_call_that_rejoins_leaves_the_fast_path_without_a_frame() {
    let merged = "%r, %o = overflowing_add %a, %b / branch %o, rare, out / \
                  rare: cold / %r = call @slow(%a, %b) / jump out / out: / %a = xor %r, %a";
    assert_eq!(fast_path(merged), "add jo xor");
    assert_eq!(fast_path("%a = checked_add %a, %b else resume @slow(%a, %b)"), "add jo");
}
