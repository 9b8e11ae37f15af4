//! What the code looks like on each processor, where that is a promise.

use phinch_codegen::{Compiler, Options, Tag, Target, object_file};
use phinch_hir::{Context, Module};

const LINUX: [Target; 2] = [Target::X64Linux, Target::Aarch64Linux];

/// The last function's instructions as lowering alone makes them, with single spaces.
fn listing(target: Target, source: &str) -> Vec<String> {
    let mut module: Module = source.parse().unwrap();
    let (env, functions) = module.functions_mut();
    let func = functions.last().unwrap();
    Context::new().construct_ssa(env, func).unwrap();
    let code = Compiler::new(&Options::new().target(target)).compile(env, func).unwrap();
    let line = |line: &str| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
    code.disassemble(env).lines().skip(1).map(line).collect()
}

fn mnemonics(target: Target, source: &str) -> String {
    let lines = listing(target, source);
    lines.iter().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn starts(source: &str, on_each: [&str; 2]) {
    for (target, start) in LINUX.into_iter().zip(on_each) {
        let found = mnemonics(target, source);
        assert!(found.starts_with(start), "{target}: {found}");
    }
}

fn branching(condition: &str) -> String {
    format!(
        "func @f(%a: i64, %b: i64, %p: ptr) -> i64 {{\nentry:\n{condition}
         branch %c, bad, ok\nok:\nreturn %a\nbad: cold\nreturn 0\n}}"
    )
}

#[test]
fn an_overflow_costs_one_jump() {
    starts(&branching("%a, %c = overflowing_add %a, %b"), ["add jo", "adds b.vs"]);
    starts(&branching("%a, %o = overflowing_usub %a, 1\n%c = not %o"), ["sub jae", "subs b.hs"]);
    let stored = "%a, %c = overflowing_sub %a, %b\nstore [%p], %a";
    starts(&branching(stored), ["sub mov jo", "subs str b.vs"]);
    let saturating = "func @f(%a: i64, %b: i64) -> i64 {\nentry:
        %r, %o = overflowing_uadd %a, %b\n%s = select %o, -1, %r\nreturn %s\n}";
    starts(saturating, ["add mov cmovb", "adds mov csel"]);
}

#[test]
fn comparisons_fuse_with_their_branch() {
    let both = "%x = lt %a, %b\n%y = gt %b, 9\n%c = or %x, %y";
    starts(&branching(both), ["cmp jl cmp jg", "cmp b.lt cmp b.gt"]);
    starts(&branching("%c = eq %b, 0"), ["test je", "cbz"]);
    starts(&branching("%bit = and %b, 64\n%c = ne %bit, 0"), ["test jne", "tbnz"]);
}

#[test]
fn a_cold_call_that_rejoins_leaves_the_fast_path_without_a_frame() {
    let source = "extern @grow(i64) -> i64
        func @push(%list: ptr, %x: i64) {\nentry:\n%room = load i64 [%list]\n%full = eq %room, 0
        branch %full, grow, put\ngrow: cold\n%room = call @grow(%x)\njump put
        put:\nstore [%list + 8], %x\nstore [%list], %room\nreturn\n}";
    starts(source, ["mov test je mov mov ret", "ldr cbz str str ret"]);
}

#[test]
fn aarch64_folds_immediates_shifts_and_addresses() {
    let source = "func @f(%p: ptr, %i: i32, %a: i64) -> i64 {\nentry:
        %wide = sext i64 %i\n%offset = shl %wide, 3\n%at = add %p, %offset\n%x = load i64 [%at]
        %x = and %x, 0xff00ff00ff00ff00\n%x = add %x, -4096\n%high = ushr %a, 9\n%x = xor %x, %high
        %square = mul %a, %a\n%x = sub %x, %square\nstore [%p + 32760], 0\nreturn %x\n}";
    let found = mnemonics(Target::Aarch64Linux, source);
    assert_eq!(found, "ldr and sub eor msub str mov ret");
}

#[test]
fn aarch64_saves_registers_in_pairs() {
    let source = "extern @g()\nfunc @f(%a: i64, %x: f64, %y: f64) -> f64 {\nentry:\ncall @g()
        %z = to_float f64 %a\n%z = add %z, %x\n%z = add %z, %y\nreturn %z\n}";
    let lines = listing(Target::Aarch64Linux, source);
    assert_eq!(lines[4..6], ["stp x19, x30, [sp, #-0x10]!", "stp d9, d8, [sp, #-0x10]!"]);
    let apple = listing(Target::Aarch64Apple, source);
    assert_eq!(apple[4..6], ["stp x29, x30, [sp, #-0x10]!", "mov x29, sp"]);
}

#[test]
fn equal_wide_literals_are_made_once() {
    let source = "func @f(%a: i64, %b: i64) -> i64 {\nentry:
        %a = add %a, 0x7ff8123400000001\n%b = add %b, 0x7ff8123400000001\n%a = mul %a, %b\nreturn %a\n}";
    let makes = |line: &&String| line.contains("0x7ff8");
    for target in LINUX {
        assert_eq!(listing(target, source).iter().filter(makes).count(), 1, "{target}");
    }
}

/// A signal's frame goes below the stack pointer, which must not be past a guard page by then.
#[test]
fn a_large_frame_is_probed_before_the_stack_pointer_moves() {
    let source = "func @f() -> ptr {\nentry:\n%p = stack_slot 100000\nreturn %p\n}";
    for (target, (last_jump, claim)) in
        LINUX.into_iter().zip([("jge", "sub rsp"), ("b.ge", "sub sp")])
    {
        let lines = listing(target, source);
        let find = |start| lines.iter().position(|line| line.starts_with(start)).unwrap();
        assert_eq!(find(last_jump) + 1, find(claim), "{lines:#?}");
    }
}

#[test]
fn a_triple_names_its_target_or_is_refused() {
    for &target in Target::ALL {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
    assert_eq!("aarch64-unknown-linux-musl".parse(), Ok(Target::Aarch64Linux));
    assert_eq!("x86_64-pc-windows-gnu".parse(), Ok(Target::X64Windows));
    for triple in [
        "",
        "arm",
        "aarch64_be-unknown-linux-gnu",
        "x86_64-unknown-linux-gnux32",
        "aarch64-pc-windows-msvc",
    ] {
        let error = triple.parse::<Target>().unwrap_err().to_string();
        assert!(error.contains("the targets are x86_64-unknown-linux-gnu, "), "{error}");
    }
}

#[test]
fn an_invalid_tag_says_why() {
    let reason = |tag, shift| Tag::checked(tag, shift).unwrap_err().to_string();
    assert!(reason(0, 3).contains("a tag is from 1 to 7"));
    assert!(reason(2, 1).contains("must fit"));
    assert!(reason(1, 33).contains("at most 32"));
    assert_eq!(Tag::checked(1, 1), Ok(Tag::LOW_BIT));
}

#[test]
fn an_object_file_is_refused_for_the_true_reason() {
    struct Classes;
    impl phinch_codegen::ObjectModel for Classes {
        fn class_field(&self) -> Option<phinch_hir::Access> {
            Some(0.into())
        }
    }
    let refusal = |target, source: &str| {
        let mut module: Module = source.parse().unwrap();
        let options = Options::new().target(target).object_model(Classes);
        let code = phinch_codegen::compile_module(&mut module, &options).unwrap();
        object_file(&module, &code).unwrap_err().to_string()
    };
    let subclass = "kind Instance\nclass Shape: Instance\nclass Circle: Shape
        func @f(%o: Instance) -> bool {\nentry:\n%r = is %o, Instance<class Shape>\nreturn %r\n}";
    for target in LINUX {
        assert!(refusal(target, subclass).contains("since it tests for a subclass"));
        assert!(refusal(target, "func @\"f@@V1\"() {\nentry:\nreturn\n}").contains("version"));
        assert!(
            refusal(target, "extern @\"g@V1\"()\nfunc @f() {\nentry:\ncall @\"g@V1\"()\nreturn\n}")
                .contains("version")
        );
    }
    assert!(refusal(Target::X64Windows, "func @f() {\nentry:\nreturn\n}").contains("ELF"));
}
