//! The text form: what it forgives, and what it refuses.

use phinch_hir::{Context, Module, Signature, Type};

const LIST: &str = include_str!("cases/run/list.hir");

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let clean = Module::parse(LIST).unwrap().to_string();
    let untidy = LIST.replace('\n', " \t; größer\r\n\r\n").replace(", ", "\t,").replace(" = ", "=");
    assert_eq!(
        Module::parse(&format!("\u{feff}{}", untidy.trim_end())).unwrap().to_string(),
        clean
    );
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (line, message) in [
        ("%x = ad %n, 1", "no instruction is named `ad`"),
        ("%x = add %n", "expected `,`, but found the end of the line"),
        ("%x = add %n, 1 2", "expected the end of the line, but found `2`"),
        ("%x = add %n, 4294967296", "`4294967296` does not fit `i32`"),
        ("%x = call @g()", "no function is named `@g`"),
        ("%x = load Pair [%n]", "no type is named `Pair`"),
        ("guard true", "expected `else` and an exit, but found the end of the line"),
        ("entry:", "two blocks are labelled `entry`"),
    ] {
        let error = Module::parse(&format!("func @f(%n: i32) {{\nentry:\n{line}\n}}")).unwrap_err();
        assert_eq!((error.line, error.message.as_str()), (3, message));
    }
}

#[test]
fn attributes_may_stand_anywhere_in_a_join() {
    let ty = |text: &str| {
        let source = format!("kind A\nkind B\nkind C\nclass Q: A\nunion It = {text}");
        Module::parse(&source).unwrap().types().named("It").unwrap()
    };
    assert_eq!(ty("A<class Q>|null"), ty("Q").or_null());
    assert_eq!(ty("A<mortal>|null"), ty("A").mortal().or_null());
    assert_eq!(ty("A<mortal>|B<mortal>"), ty("A|B").mortal());
    assert_eq!(ty("A|B<immortal>|null"), ty("A|B|null").immortal());
    assert_eq!(ty("A<mortal>|B"), ty("A|B"));
    assert_eq!(ty("object<mortal>~C"), ty("object~C").mortal());
    assert_eq!(ty("i64<1>|i64<2>"), Type::I64);
}

#[test]
fn a_constant_needs_no_type_that_its_literal_shows() {
    let printed = |literal: &str| {
        let source = format!("func @f() {{\nentry:\n%x = const {literal}\n}}");
        Module::parse(&source).unwrap().to_string()
    };
    for (short, ty) in [("true", "bool"), ("-5", "i64"), ("1.5", "f64"), ("null", "object")] {
        assert_eq!(printed(short), printed(&format!("{ty} {short}")));
    }
}

#[test]
fn every_prefix_parses_or_fails_cleanly() {
    for end in 0..LIST.len() {
        if let Err(error) = Module::parse(&LIST[..end]) {
            assert!(LIST[..end].get(error.span).is_some());
        }
    }
}

#[test]
fn any_name_stays_a_name() {
    let name = "a \"b\"; \\ }\n";
    let mut module = Module::new();
    let kind = module.types_mut().declare_kind(name).unwrap();
    let id = module.declare_function(name, Signature::new([kind, Type::I64], [kind])).unwrap();
    let mut context = Context::new();
    let mut b = context.build(&module, id);
    b.name_value(b.param(0), name);
    b.name_value(b.param(1), name);
    b.name_block(b.current_block(), name);
    b.set_position(7);
    b.ret([b.param(0)]);
    let func = b.finish().unwrap();
    module.define(func);

    let parsed = Module::parse(&module.to_string()).unwrap();
    assert_eq!(parsed.to_string(), module.to_string());
    let func = parsed.function(parsed.function_named(name).unwrap()).unwrap();
    assert_eq!(func.value_name(func.params()[0]), Some(name));
    assert_eq!(func.position(func.body(func.entry())[0]), Some(7));
}

#[test]
fn the_manuals_examples_are_right() {
    let read = |page| {
        std::fs::read_to_string(format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let manual = ["hir", "promises", "frame-states"].map(read).concat();
    let examples: Vec<_> = manual.split("```").filter_map(|it| it.strip_prefix("hir")).collect();
    assert_eq!(examples.len(), 4);
    for example in examples {
        let (mut module, mut context) = (Module::parse(example).unwrap(), Context::new());
        let (env, functions) = module.functions_mut();
        for func in functions {
            context.construct_ssa(env, func).unwrap();
            context.check(env, func).unwrap();
        }
    }
}
