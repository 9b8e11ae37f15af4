//! Every rule that a function can break: as text where text can say it, or else through the builder.

use crate::{BODY_LINE, MACHINE, parse_body};
use phinch_lir::*;

const INT: Kind = Kind::Plain(Class::FIRST);

/// The line of `body` that is marked `; here` is refused with a message that has `cause` in it.
#[track_caller]
fn malformed(body: &str, cause: &str) -> Defect {
    let error = parse_body(body).unwrap_err();
    assert!(error.message().contains(cause), "{error}");
    assert!(error.message().starts_with("@f") && !error.is_syntax(), "{error}");
    if let Some(line) = body.lines().position(|it| it.ends_with("; here")) {
        assert_eq!(error.line(), BODY_LINE + line, "{error}");
    }
    error.malformed().unwrap().defect().clone()
}

macro_rules! assert_malformed {
    ($body:expr, $cause:expr, $defect:pat) => {
        let defect = malformed($body, $cause);
        assert!(matches!(defect, $defect), "{defect:?}");
    };
}

#[test]
fn blocks_are_checked() {
    assert_malformed!("", "has no block", Defect::NoBlocks);
    assert_malformed!("b0:\njump -> b7\nb7: ; here", "b7 has no instr", Defect::EmptyBlock(_));
    assert_malformed!(
        "b0:\nret\nb0: ; here\nret",
        "b0 is defined twice",
        Defect::BlockFilledTwice(_)
    );
    assert_malformed!("b0(v0:int): ; here\nret", "cannot have parameters", Defect::EntryParameters);
    assert_malformed!("b0:\njump -> b0\nret ; here", "last instruction", Defect::AfterTargets);
    for frequency in ["-1", "inf", "NaN", "1e39"] {
        let body = format!("b0 frequency({frequency}): ; here\nret");
        assert_malformed!(&body, "frequency of b0", Defect::BadFrequency(_));
    }
}

#[test]
fn a_used_value_has_exactly_one_definition() {
    assert_malformed!("b0:\nnop\nret use v9 reg ; here", "v9 is never", Defect::UndefinedValue(_));
    assert_malformed!(
        "b0:\nnop\njump -> b1(v9) ; here\nb1(v1:int):\nret",
        "v9 is never defined",
        Defect::UndefinedValue(_)
    );
    for body in [
        "b0:\na def v5:int reg\nb def v5:int reg ; here",
        "b0:\na def v5:int reg, def v5:int any ; here",
        "const v5:int = 1\nb0:\na def v5:int reg ; here",
        "b0:\na def v5:int reg -> b1(v5)\nb1(v5:int): ; here\nret",
    ] {
        assert_malformed!(body, "v5 is defined twice", Defect::DefinedTwice(_));
    }
    assert_malformed!(
        "b0:\na def v5:int reg\nb def v5:ref reg",
        "v5 is given two",
        Defect::TwoKinds(_)
    );
}

#[test]
fn constraints_suit_their_operands() {
    let with =
        |operands| format!("b0:\nargs def v0:int reg, def v1:float reg\nop {operands} ; here");
    assert_malformed!(&with("use v0 fixed(f0)"), "cannot be in f0", Defect::WrongClass { .. });
    assert_malformed!(&with("def v2:ref fixed(f0, s0)"), "class int", Defect::WrongClass { .. });
    assert_malformed!(&with("use reserved(r1)"), "r1 is allocatable", Defect::NotReserved(_));
    for operand in ["def v2:int state", "def v2:int reg or const"] {
        assert_malformed!(&with(operand), "only a use can", Defect::ConstraintForUses(_));
    }
    for operand in ["use v0 reuse(0)", "use v0 fixed(r0, s0)"] {
        assert_malformed!(&with(operand), "only a def can", Defect::ConstraintForDefs(_));
    }
    for tied_to in
        ["def v3:int reg", "use v1 reg", "use v0 state", "use v0 reg or const", "use reserved(sp)"]
    {
        let body = format!(
            "b0:\nargs def v0:int reg, def v1:float reg\nop {tied_to}, def v2:int reuse(0) ; here"
        );
        assert_malformed!(&body, "v2 is tied to operand 0", Defect::BadTie { position: 0, .. });
    }
    assert_malformed!(&with("def v2:int reuse(0)"), "tied", Defect::BadTie { .. });
    assert_malformed!(&with("use v0 reg, def v2:int reuse(2)"), "tied", Defect::BadTie { .. });
}

fn edge(arguments: &str, parameters: &str) -> String {
    format!(
        "const v6:int = 0
         const v7:ref = 0
         b0:
           args def v0:int reg, def v1:float reg, def v2:ref reg, def v3:ref reg
           lea def v4:derived(v2) reg, def v5:derived(v3) reg
           jump -> b1({arguments}) ; here
         b1({parameters}):
           ret"
    )
}

#[test]
fn arguments_match_parameters() {
    assert_malformed!(
        &edge("v0, v0", "v10:int"),
        "b1 has 1 parameter(s), but this edge gives it 2",
        Defect::ArgumentCount { expected: 1, found: 2, .. }
    );
    for (arguments, parameters) in [
        ("v1", "v10:int"),
        ("v2", "v10:int"),
        ("v0", "v10:ref"),
        ("v4", "v10:ref"),
        ("v6", "v10:float"),
        ("v5", "v10:derived(v2)"),
        ("v3", "v10:derived(v2)"),
        ("v4, v3", "v10:derived(v11), v11:ref"),
    ] {
        let body = edge(arguments, parameters);
        assert_malformed!(&body, "cannot be the argument for v10", Defect::ArgumentKind { .. });
    }
}

#[test]
fn constants_and_bases_may_be_arguments_of_another_kind() {
    for (arguments, parameters) in [
        ("v6, v7", "v10:ref, v11:int"),
        ("v4, v2", "v10:derived(v2), v11:derived(v2)"),
        ("v5, v3", "v10:derived(v11), v11:ref"),
        ("v7, v7", "v10:ref, v11:derived(v10)"),
    ] {
        parse_body(&edge(arguments, parameters)).unwrap();
    }
}

#[test]
fn a_base_is_a_reference_that_can_move() {
    for body in [
        "b0:\na def v0:int reg\nb def v1:derived(v0) reg ; here",
        "b0:\nb def v1:derived(v0) reg ; here",
        "const v0:ref = 0\nb0:\nb def v1:derived(v0) reg ; here",
        "const v1:derived(v0) = 0\nb0:\na def v0:ref reg",
        "b0:\na def v2:ref reg, def v0:derived(v2) reg\nb def v1:derived(v0) reg ; here",
    ] {
        assert_malformed!(body, "v1 cannot be derived from v0", Defect::BadBase { .. });
    }
}

#[test]
fn a_safepoint_has_no_early_reference_result() {
    let body =
        |kind, effect| format!("b0:\na def v0:ref reg\nb early def v1:{kind} reg {effect} ; here");
    for kind in ["ref", "derived(v0)"] {
        assert_malformed!(
            &body(kind, "safepoint"),
            "v1 cannot be an early",
            Defect::EarlyReference(_)
        );
        parse_body(&body(kind, "")).unwrap();
    }
    parse_body(&body("int", "safepoint")).unwrap();
}

fn started() -> Builder {
    let mut builder = Builder::new(&MACHINE.parse().unwrap(), "f");
    let entry = builder.block();
    builder.start(entry);
    builder.push("nop", []);
    builder
}

/// The defect of a function with one good instruction, and then what `add` does.
fn defect(add: impl FnOnce(&mut Builder)) -> Defect {
    let mut builder = started();
    add(&mut builder);
    let error = builder.finish().unwrap_err();
    assert!(error.to_string().starts_with("@f"), "{error}");
    error.defect().clone()
}

/// The defect of a function in which value 0 is an integer defined with this constraint.
fn defect_of_def(constraint: Constraint) -> Defect {
    defect(|builder| {
        let value = builder.value(INT);
        builder.push("op", [Operand::write(value, constraint)]);
    })
}

#[test]
fn indices_out_of_range_are_refused() {
    for index in [1, 1 << 29, usize::MAX] {
        let (block, value) = (Block::new(index), Value::new(index));
        let unknown = Defect::UnknownBlock(block);
        assert_eq!(defect(|it| it.start(block)), unknown);
        assert_eq!(defect(|it| it.set_entry(block)), unknown);
        assert_eq!(defect(|it| it.set_cold(block)), unknown);
        assert_eq!(defect(|it| it.set_frequency(block, 1.0)), unknown);
        assert_eq!(defect(|it| _ = it.push("jump", []).target(block, [])), unknown);

        let (undefined, at) = (Defect::UndefinedValue(value), Instruction::new(0));
        assert_eq!(defect(|it| it.declare(value, INT)), undefined);
        assert_eq!(defect(|it| it.parameter(value)), undefined);
        assert_eq!(defect(|it| it.define_constant(value, 0)), undefined);
        assert_eq!(defect(|it| it.debug_label(0, value, at, at)), undefined);
        assert_eq!(defect(|it| _ = it.push("jump", []).target(Block::new(0), [value])), undefined);
        let read = defect(|it| {
            it.constant(INT, 0);
            it.push("ret", [Operand::read(value, Constraint::Any)]);
        });
        assert!(matches!(read, Defect::UndefinedValue(_)), "{read:?}");
        let base = defect(|it| _ = it.value(Kind::Derived(value)));
        assert!(matches!(base, Defect::BadBase { .. }), "{base:?}");
    }
}

#[test]
fn what_the_machine_lacks_is_refused() {
    let register = Register::new(Class::FIRST, 40);
    let unknown = Defect::UnknownRegister(register);
    assert_eq!(defect_of_def(Constraint::Fixed(register)), unknown);
    assert_eq!(defect(|it| _ = it.push("op", [Operand::reserved(register)])), unknown);
    assert_eq!(
        defect(|it| _ = it.push("op", []).clobbers([register].into_iter().collect())),
        unknown
    );

    let mut other = MachineBuilder::new();
    let [_, second] = ["a", "b"].map(|name| other.subset(name, RegisterSet::EMPTY));
    assert_eq!(defect_of_def(Constraint::Subset(second)), Defect::UnknownSubset(Value::new(0)));

    let classless = defect(|it| _ = it.constant(Kind::Plain(Class::new(3).unwrap()), 0));
    assert_eq!(classless, Defect::NoKind(Value::new(0)));
}

#[test]
fn a_value_needs_a_kind() {
    let undeclared = defect(|it| {
        it.add_values(1);
        it.push("op", [Operand::temporary(Value::new(0))]);
    });
    assert_eq!(undeclared, Defect::NoKind(Value::new(0)));
}

#[test]
fn a_reserved_operand_is_never_a_def() {
    let stack_pointer = MACHINE.parse::<Machine>().unwrap().register_named("sp").unwrap();
    let defect = defect_of_def(Constraint::Reserved(stack_pointer));
    assert_eq!(defect, Defect::ConstraintForUses(Value::new(0)));
}

#[test]
fn an_instruction_name_is_one_word_and_not_move() {
    for name in ["", "move", "two words", "a->b", "a;b", "line\nbreak"] {
        assert_eq!(defect(|it| _ = it.push(name, [])), Defect::BadInstructionName(name.into()));
    }
}

#[test]
fn code_goes_in_a_block() {
    let mut builder = Builder::new(&MACHINE.parse().unwrap(), "f");
    builder.push("ret", []);
    assert_eq!(builder.finish().unwrap_err().defect(), &Defect::OutsideBlock);
}

#[test]
fn a_finished_function_takes_nothing_more() {
    let additions: [fn(&mut Builder); 5] = [
        |it| _ = it.value(INT),
        |it| _ = it.block(),
        |it| _ = it.push("late", []),
        |it| it.parameter(Value::new(0)),
        |it| it.declare(Value::new(0), Kind::Derived(Value::new(9))),
    ];
    for add in additions {
        let defect = defect(|it| {
            it.add_values(1);
            it.finish().unwrap();
            add(it);
        });
        assert_eq!(defect, Defect::AlreadyFinished);
    }
}

#[test]
fn sizes_past_the_limits_are_refused_before_memory_is_taken() {
    for count in [limits::VALUES + 1, usize::MAX] {
        let too_large = |what, limit| Defect::TooLarge { what, limit };
        assert_eq!(defect(|it| it.add_values(count)), too_large("values", limits::VALUES));
        assert_eq!(defect(|it| it.add_blocks(count)), too_large("blocks", limits::BLOCKS));
    }
}

#[test]
fn reset_forgets_a_mistake_and_all_else() {
    let mut builder = started();
    let reference = builder.value(Kind::Reference);
    builder.push("move", [Operand::write(reference, Constraint::FixedSlot(3))]).safepoint();
    assert!(builder.finish().is_err());
    builder.reset(&MACHINE.parse().unwrap(), "g");
    let entry = builder.block();
    builder.start(entry);
    builder.instruction();
    let function = builder.finish().unwrap();
    assert_eq!(function.to_string(), "func @g {\nb0:\n  op\n}\n");
    assert!(!function.has_references() && !function.has_safepoints());
    assert_eq!((function.fixed_slot_count(), function.value_count()), (0, 0));
}

#[test]
fn labels_follow_an_entry_block_that_is_printed_first() {
    let mut builder = started();
    let (value, entry) = (builder.constant(INT, 1), builder.block());
    builder.start(entry);
    builder.push("first", []);
    builder.push("jump", []).target(Block::new(0), []);
    builder.set_entry(entry);
    builder.debug_label(4, value, Instruction::new(0), Instruction::new(2));
    let text = builder.finish().unwrap().to_string();
    assert!(text.contains("label 4 v0 from 2 to 3\n  label 4 v0 from 0 to 1\nb1:"), "{text}");
}
