//! Foreign code passes the check, and what its runtime is told cannot be wrong unnoticed.

use super::{PROCESSORS, prepared};
use crate::foreign::{Addressing, Extras, Foreign, FrameStep, Tables};
use crate::{Code, Compiler, Options, Target};
use phinch_hir::{Module, TrapCode};

const EVERYTHING: &str = "
    extern @near(i64) -> i64
    extern @far()
    extern @shared()
    extern @many(i64, i64, i64, i64, i64, i64, i64, i64, i64, f64) -> i64, i64, i64, i64, i64, i64, i64, i64, i64, f64 tail
    func @everything(%p: ptr, %n: i64, %i: i32) -> i64 tail {
    entry:
      %slot = stack_memory 0, 24 at 1
      %large = stack_slot 9000 at 2
      store [%slot + 8], %p at 3
      %frame = inspect frame_pointer
      %stack = inspect stack_pointer
      %back = inspect return_address
      %pinned = inspect pinned_register
      %handler = inspect landing 2
      %far = function_address @far
      %again = function_address @far
      %shared = function_address @shared
      store [%p], %frame
      store [%p + 8], %stack
      store [%p + 16], %back
      store [%p + 24], %pinned
      store [%p + 32], %handler
      store [%p + 40], %far
      store [%p + 48], %again
      store [%p + 56], %shared
      set_pinned_register %large
      %loaded = load i64 [%p + 64] faulting at 4
      %sum = add %n, %loaded at 5
      %quotient = div %sum, %n at 6
      switch %i, [calls, fails, calls], leaves at 7
    calls:
      %a, %b, %c, %d, %e, %f, %g, %h, %j, %x, %landed, %first, %second = landing_call 2, @many(%n, %sum, 3, 4, 5, 6, 7, 8, %quotient, 1.5) at 8
      switch %landed, [returned, fails], caught
    returned:
      %r = call @near(%j) at 9
      %r = add %r, %a
      return %r
    caught:
      %r = add %first, %second
      return %r
    fails:
      trap 5 at 10
    leaves:
      tail_call @wider(%n, %n, %n, %n, %n, %n, %n, %n, %n) at 11
    }
    extern @wider(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64 tail";

const ADDRESSING: [Addressing; 3] = [Addressing::Near, Addressing::Far, Addressing::Table];

fn options(target: Target) -> Options {
    Options::new().target(target).check_code(true).foreign(Foreign::new().pinned_register(true))
}

fn compile(source: &str, options: &Options, extras: Extras<'_>) -> Result<Code, String> {
    let module = prepared(source.parse().unwrap(), true);
    let func = module.functions().next().unwrap();
    Compiler::new(options).compile_foreign(&module, func, extras).map_err(|it| it.to_string())
}

#[test]
fn everything_passes_and_survives_saving() {
    for (target, variety) in PROCESSORS.into_iter().flat_map(|it| (0..16).map(move |n| (it, n))) {
        let options = options(target)
            .register_limit([usize::MAX, 0][variety & 1])
            .resist_speculation(variety & 2 != 0);
        let extras = Extras::new().addressing(&ADDRESSING);
        let loads = [None, Some(&[][..]), Some(&[8]), Some(&[8, 70_001, -16])][variety >> 2];
        let extras = loads.map_or(extras, |loads| extras.stack_limit(0, loads));
        let code = compile(EVERYTHING, &options, extras)
            .unwrap_or_else(|it| panic!("{target}, {variety}: {it}"));
        let tables = code.foreign().unwrap();
        let has = |code, position| {
            tables.traps().iter().any(|it| (it.code, it.position) == (code, position))
        };
        assert!(has(TrapCode::OutOfBounds, Some(4)) && has(TrapCode::DivisionByZero, Some(6)));
        assert!(has(TrapCode::User(5), Some(10)));
        assert_eq!(has(TrapCode::StackOverflow, None), loads.is_some());
        let mut calls: Vec<_> =
            tables.calls().iter().map(|it| (it.position, tables.landings(it).len())).collect();
        calls.sort_unstable();
        assert_eq!(calls, [(Some(8), 2), (Some(9), 0)]);
        assert_eq!(Code::from_bytes(&code.to_bytes()).unwrap().foreign(), Some(tables));
    }
}

#[test]
fn a_function_can_preserve_all_registers() {
    let source = "extern @use(i64, f64)
        func @keeps(%n: i64, %x: f64) {\nentry:\n%n = udiv 7, %n\ncall @use(%n, %x)\nreturn\n}";
    for (target, registers) in PROCESSORS.into_iter().zip([13 + 16, 25 + 32]) {
        let code = compile(source, &options(target), Extras::new().preserve_all(true)).unwrap();
        let steps = code.foreign().unwrap().prologue().iter();
        assert_eq!(steps.filter(|it| matches!(it.1, FrameStep::Saved { .. })).count(), registers);
    }
}

#[test]
fn damaged_tables_are_caught() {
    let damages: [fn(&mut Tables); 9] = [
        |it| it.landings.swap(0, 1),
        |it| it.frame_bytes += 16,
        |it| it.traps.iter_mut().for_each(|trap| trap.code = TrapCode::User(5)),
        |it| it.traps[0].offset += 4,
        |it| it.calls[0].return_offset += 4,
        |it| it.calls[0].position = None,
        |it| it.positions.truncate(1),
        |it| it.stack_memory[0].1 += 8,
        |it| _ = it.prologue.pop(),
    ];
    let module: Module = prepared(EVERYTHING.parse().unwrap(), true);
    let (func, extras) = (module.functions().next().unwrap(), Extras::new().stack_limit(0, &[8]));
    for target in PROCESSORS {
        let mut compiler = Compiler::new(&options(target));
        let code = compiler.compile_foreign(&module, func, extras).unwrap();
        let starts = compiler.trace().code;
        for (index, damage) in damages.iter().enumerate() {
            let mut damaged = code.clone();
            damage(damaged.foreign.as_mut().unwrap());
            assert!(
                compiler.check_code(func, &extras, &damaged, &starts).is_err(),
                "{target}: {index}"
            );
        }
        assert!(compiler.check_code(func, &extras.stack_limit(0, &[16]), &code, &starts).is_err());
        assert!(compiler.check_code(func, &extras, &code, &starts).is_ok());
    }
}

#[test]
fn what_cannot_be_done_is_refused() {
    let (foreign, none) = (options(Target::X64Linux), Extras::new());
    let unpinned = Options::new().target(Target::X64Linux).foreign(Foreign::new());
    for (line, options, extras, reason) in [
        ("poll", &foreign, none, "Phinch's runtime"),
        ("%threw, %e = try_call @other()", &foreign, none, "Phinch's runtime"),
        ("%o = load object [%p]\ncall @other()\nstore [%p], %o", &foreign, none, "has objects"),
        ("set_pinned_register %p", &unpinned, none, "no register is pinned"),
        ("%h = inspect landing 1\nstore [%p], %h", &foreign, none, "exactly one"),
        ("", &foreign, none.stack_limit(1, &[]), "comes in a register"),
        ("", &foreign, none.stack_limit(9, &[]), "comes in a register"),
        ("", &foreign, none.stack_limit(0, &[]).preserve_all(true), "no stack limit"),
        ("", &options(Target::X64Windows), none, "only for Linux"),
        ("", &foreign.clone().shared(true), none, "`shared`"),
        ("", &Options::new(), none, "needs `Options::foreign`"),
    ] {
        let source = format!(
            "kind Thing\nextern @other()\nfunc @f(%p: ptr, %x: f64) {{\nentry:\n{line}\nreturn\n}}"
        );
        let refusal = compile(&source, options, extras).unwrap_err();
        assert!(refusal.contains(reason), "{line}: {refusal}");
    }
    let module = prepared(EVERYTHING.parse().unwrap(), true);
    let refusal = Compiler::default().compile(&module, module.functions().next().unwrap());
    assert!(matches!(refusal, Err(crate::Error::Refused { .. })));
}

#[test]
fn a_third_result_is_in_a_register_only_if_asked() {
    let source = "func @three() -> i64, i64, i64 {\nentry:\nreturn 1, 2, 3\n}";
    let listing = |third_result| {
        let options = options(Target::X64Linux).foreign(Foreign::new().third_result(third_result));
        let code = compile(source, &options, Extras::new()).unwrap();
        code.disassemble(&source.parse::<Module>().unwrap())
    };
    let [in_memory, in_register] = [false, true].map(listing);
    assert!(in_memory.contains("[rdi]") && !in_memory.contains("ecx"), "{in_memory}");
    assert!(in_register.contains("mov ecx, ") && !in_register.contains("[rdi]"), "{in_register}");
}
