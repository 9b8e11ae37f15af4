//! What x86-64 code looks like, where that is a promise.

use crate::heap::{Heap, Setting};
use crate::parse;
use phinch_jit::{Tag, Target, compile_module};

/// The last function's instructions, with single spaces and no offsets.
fn listing(source: &str) -> Vec<String> {
    let mut module = parse(source);
    let setting = Setting { tag: Some(Tag::LOW_BIT), ..Setting::default() };
    let options = Heap::new(false).options(&module, setting).target(Target::X64Linux);
    let text = compile_module(&mut module, &options).unwrap().pop().unwrap().disassemble(&module);
    let line = |line: &str| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
    text.lines().skip(1).map(line).filter(|line| !line.starts_with("nop")).collect()
}

fn mnemonics(lines: &[String]) -> Vec<&str> {
    lines.iter().map(|line| line.split(' ').next().unwrap()).collect()
}

#[test]
fn a_guard_that_passes_costs_its_compare_and_branch() {
    let lines = listing(
        "func @f(%a: i64, %b: i64, %x: f64) {\nentry:\n%ok = lt %a, %b
         guard %ok else deoptimize 7(%a, %x, i32 5) at 3\nreturn\n}",
    );
    assert_eq!(mnemonics(&lines)[..3], ["cmp", "jge", "ret"]);
    assert_eq!(lines[3], "call runtime ; deoptimize 7(i64 rdi, f64 xmm0, i32 0x5); at 3");
}

#[test]
fn addresses_and_immediates_fold_and_a_leaf_has_no_frame() {
    let lines = listing(
        "func @f(%p: ptr, %i: i64) {\nentry:\n%o = mul %i, 8\n%q = add %p, %o
         %x = load i64 [%q + 16]\n%y = add %x, 5\nstore [%q + 16], %y\nreturn\n}",
    );
    assert_eq!(lines, ["add qword ptr [rdi+rsi*8+0x10], 5", "ret"]);
}

#[test]
fn a_reference_stays_in_the_one_register_that_is_saved() {
    let lines = listing(
        "kind A\nextern @g()\nfunc @f(%o: A) -> A {\nentry:\ncall @g()\ncall @g()\nreturn %o\n}",
    );
    assert!(lines.contains(&"call @g ; roots: rbx".into()), "{lines:#?}");
    assert_eq!(mnemonics(&lines).iter().filter(|&&it| it == "push").count(), 1);
}

#[test]
fn cold_code_comes_after_the_return() {
    let lines = listing(
        "func @f(%c: bool, %n: i64) -> i64 {\nentry:\nbranch %c, rare, done
         rare: cold\n%n = mul %n, 77\njump done\ndone:\nreturn %n\n}",
    );
    let position = |wanted| mnemonics(&lines).iter().position(|&it| it == wanted).unwrap();
    assert!(position("ret") < position("imul"), "{lines:#?}");
}

#[test]
fn an_early_return_builds_no_frame() {
    let lines = listing(
        "func @f(%n: i64) -> i64 {\nentry:\n%last = eq %n, 0\nbranch %last, done, more
         done:\nreturn 1\nmore:\n%m = sub %n, 1\n%r = call @f(%m)\n%r = mul %r, %n\nreturn %r\n}",
    );
    assert_eq!(mnemonics(&lines)[..6], ["test", "jne", "mov", "ret", "cmp", "jb"], "{lines:#?}");
}
