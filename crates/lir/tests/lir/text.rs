use crate::{BODY_LINE, MACHINE, parse_body};
use phinch_lir::text::parse;
use phinch_lir::{Builder, Instruction, Location, Site};

/// Has every piece of syntax, as the printer writes it.
const EVERYTHING: &str = r#"machine {
  class int 8: r2=2 r0 r1 r3
  reserved int: sp
  scratch int: tmp=11
  class float 16: f0 f1
  saved: r3
  subset low: r0 r1
  parts f0: r0 r1
}

func @"a name%0a" {
  const v7:int = -5
  const v8:ref = 0
  label 3 v1 from 1 to 4
  slot s2: 8 at 0
  slot s3: 16 at 0
b0:
  args def v0:ref fixed(r0) = r0, def v1:int fixed(r1, s0) = r1, def v9:float fixed(s1) = s1
  lea use v0 in(low) = r0, use reserved(sp) = sp, early def v2:derived(v0) reg = r2
  jump -> b1(v1, v2)
b1(v3:int, v4:derived(v0)) frequency(12.5):
  move s2 <- r0
  move r3 <- const(v7)
  add use v3 any = r1, use v7 reg or const = r3, def v5:int reuse(0) = r1
  poll late use v4 state = r2, use v8 state = const(v8) calls clobbers(r0 r1 f0) safepoint(v0 = s2, v4 = r2 base s2)
  move r0 <- r1, r1 <- r0, s4 <- s2:int
  pair use v5 in(low) = r0, use v3 next = r1 safepoint m0
  poll safepoint m0(v0 = s2)
  poll safepoint m0
  branch use v0 stack = s2 -> b1(v5, v4), b2
b2 cold:
  leave returns safepoint()
}
"#;

fn reprint(text: &str) -> String {
    let parsed = parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let print = |it: &phinch_lir::text::Parsed| match (it.function(), it.allocation()) {
        (function, Some(it)) => format!("{}\n{}", function.machine(), function.show_allocated(it)),
        (function, None) => format!("{}\n{function}", function.machine()),
    };
    parsed.iter().map(print).collect()
}

#[test]
fn printing_gives_back_what_was_parsed() {
    assert_eq!(reprint(EVERYTHING), EVERYTHING);
}

#[test]
fn how_a_file_was_saved_or_spaced_makes_no_difference() {
    let name = "\"a name%0a\"";
    let respace =
        |blank: &str| EVERYTHING.replace(' ', blank).replace(&name.replace(' ', blank), name);
    let cramped = [", ", " = ", " <- ", " -> ", ": "];
    for text in [
        EVERYTHING.replace('\n', "\r\n"),
        EVERYTHING.replace('\n', "\r"),
        format!("\u{feff}{EVERYTHING}"),
        EVERYTHING.trim_end().into(),
        EVERYTHING.replace('\n', " ; a \"comment\" with } and é\n\n\t\n"),
        respace("\t"),
        respace(" \u{a0} "),
        EVERYTHING.replace('(', " ( ").replace(')', " ) ").replace(':', " : "),
        cramped.iter().fold(EVERYTHING.into(), |text, mark| text.replace(mark, mark.trim())),
    ] {
        assert_eq!(reprint(&text), EVERYTHING, "{text:?}");
    }
}

#[test]
fn errors_count_lines_however_they_end() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = EVERYTHING.replace("use v0 stack", "use v0 heap").replace('\n', ending);
        let error = parse(&text).unwrap_err();
        assert_eq!((error.line(), &text[error.span()]), (30, "heap"), "{ending:?}");
    }
}

#[test]
fn sparse_numbers_cost_nothing_and_are_kept() {
    let body = "b4000000000:\n  a def v4294967295:int reg -> b7(v4294967295)\nb7(v12:int):\n  ret";
    let parsed = parse_body(body).unwrap();
    assert_eq!((parsed.function().value_count(), parsed.function().block_count()), (2, 2));
    assert_eq!(parsed.function().to_string(), format!("func @f {{\n{body}\n}}\n"));
}

#[test]
fn any_word_but_move_names_an_instruction() {
    let keywords = "use def early late const label slot func machine clobbers safepoint cold b0 v0";
    for name in keywords.split(' ').chain(["i32.add", "mov", "x-", "-", "7", "加", "a/b", "[x]"]) {
        let body =
            format!("b0:\n  {name}\n  {name} def v0:int reg\n  {name} safepoint\n  {name} -> b0");
        let parsed = parse_body(&body).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(parsed.function().instruction_name(Instruction::new(3)), name);
        assert_eq!(parsed.function().to_string(), format!("func @f {{\n{body}\n}}\n"));
    }
}

#[test]
fn any_text_names_a_function() {
    for name in
        ["", "a b", "\"", "100%", "% 41", "a;b", "x\r\ny", "core::fmt<T>", "\u{85}\u{feff}é"]
    {
        let mut builder = Builder::new(&MACHINE.parse().unwrap(), name);
        let entry = builder.block();
        builder.start(entry);
        builder.push("ret", []);
        let text = format!("{MACHINE}{}", builder.finish().unwrap());
        assert_eq!(parse(&text).unwrap()[0].function().name(), name);
    }
}

#[test]
fn constants_take_any_64_bits() {
    for (text, bits) in [("-1", u64::MAX), ("18446744073709551615", u64::MAX), ("0xfF", 255)] {
        let parsed = parse_body(&format!("const v0:int = {text}\nb0:\nret")).unwrap();
        assert_eq!(parsed.function().constant(phinch_lir::Value::new(0)), Some(bits));
    }
}

#[test]
fn each_function_takes_the_machine_before_it() {
    let function = "func @f {\nb0:\nret\n}\n";
    let text = format!("{MACHINE}{function}{function}machine {{ class word 4: w0 }}\n{function}");
    let classes: Vec<_> =
        parse(&text).unwrap().iter().map(|it| it.function().machine().classes().len()).collect();
    assert_eq!(classes, [2, 2, 1]);
}

#[test]
fn any_location_makes_a_text_allocated() {
    assert!(parse_body("b0:\na def v0:int reg safepoint").unwrap().allocation().is_none());
    let parsed = parse_body("b0:\na def v0:int reg\nb use v0 reg = r1").unwrap();
    let register = parsed.function().machine().register_named("r1").unwrap();
    assert_eq!(parsed.allocation().unwrap().locations, [Location::NONE, register.into()]);
}

#[test]
fn sites_and_moves_lead_back_to_their_lines() {
    let parsed = &parse(EVERYTHING).unwrap()[0];
    let site = Site::at(parsed.function(), Instruction::new(2));
    assert_eq!(&EVERYTHING[parsed.span(&site)], "jump -> b1(v1, v2)");
    assert_eq!(&EVERYTHING[parsed.move_span(1).unwrap()], "move r3 <- const(v7)");
    assert_eq!(parsed.move_span(5), None);
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let unreadable = [
        ("op v0 reg", "expected `use` or `def`, found `v0`"),
        ("op use x0 reg", "expected a value such as `v0`, found `x0`"),
        ("op use v0", "expected a constraint"),
        ("op def v1 reg", "expected `:` and the class of the value being defined, found `reg`"),
        ("op use v0 reg use v0 reg", "expected `,`, `calls`, `returns`, `clobbers`"),
        ("op use v0 reg,", "found the end of the line"),
        ("op use v0 fixed(r0", "expected `)`"),
        ("op use v0 reg or", "expected `const`"),
        ("op def v1:int reuse(65536)", "below 65536"),
        ("op clobbers(r0", "expected a register, found the end of the line"),
        ("op safepoint(v0 r0)", "expected `=`"),
        ("op -> 1", "expected a block such as `b0`"),
        ("op -> b0(v0 v0)", "expected `,` or `)`"),
        ("move r0, r1", "expected `<-`"),
        ("b1 cold", "expected `:`"),
        ("op \0", "found `\\0`"),
    ];
    let impossible = [
        ("op use v0 fixed(r9)", "the machine has no register `r9`"),
        ("op use v0 in(high)", "the machine has no subset `high`"),
        ("op def v1:vector reg", "the machine has no class `vector`"),
        ("op use v4294967296 reg", "the number in `v4294967296` is too large"),
        ("op use v0 fixed(s65536)", "the number in `s65536` is too large"),
        ("op use v0 any = s67108864", "slots are numbered below 67108864"),
        ("op -> b5", "there is no block b5"),
        ("move r0 <- r1", "a move cannot follow the last instruction"),
    ];
    for (cases, is_syntax) in [(&unreadable[..], true), (&impossible[..], false)] {
        for (line, cause) in cases {
            let error = parse_body(&format!("b0:\nargs def v0:int reg\n{line}")).unwrap_err();
            assert!(error.message().contains(cause), "{line}: {error}");
            assert_eq!((error.line(), error.is_syntax()), (BODY_LINE + 2, is_syntax), "{error}");
        }
    }
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let machine = "machine { class int 8: r0 }\n";
    for (text, message) in [
        ("; nothing\n".into(), "line 1: expected `machine`, found the end of the file"),
        (
            "func @f {".into(),
            "line 1: expected a `machine` before the first function, found `func`",
        ),
        ("machine {\n}".into(), "line 2: the machine has no register class"),
        ("machine {\nclass int: r0".into(), "line 2: expected the slot size in bytes, found `:`"),
        ("machine {\nsaved: r0".into(), "line 2: the machine has no register `r0`"),
        (format!("{machine}fn f"), "line 2: expected `machine` or `func`, found `fn`"),
        (format!("{machine}func f {{"), "line 2: expected `@`, found `f`"),
        (
            format!("{machine}func @f {{\nret"),
            "line 3: expected a block such as `b0:`, found `ret`",
        ),
        (
            format!("{machine}func @f {{\nb0:\nret\n"),
            "line 4: expected `}`, found the end of the file",
        ),
    ] {
        assert_eq!(parse(&text).unwrap_err().to_string(), message);
    }
}

#[test]
fn no_slip_of_the_hand_panics_and_what_parses_prints_stably() {
    let mut texts = Vec::new();
    for at in 0..EVERYTHING.len() {
        let (before, after) = EVERYTHING.split_at(at);
        texts.push(before.to_string());
        for typed in ["", "0", "9", " ", "\n", "\"", "%", "é", ")", ","] {
            texts.push(format!("{before}{typed}{}", &after[1..]));
        }
    }
    let mut accepted = 0;
    for text in texts {
        match parse(&text) {
            Err(error) => assert!(text.get(error.span()).is_some(), "{error}\n{text}"),
            Ok(functions) if functions.is_empty() => {}
            Ok(_) => {
                let printed = reprint(&text);
                assert_eq!(reprint(&printed), printed);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn safepoints_share_a_map_by_its_name() {
    let body = |polls: &str| parse_body(&format!("b0:\nargs def v0:ref reg = r0\n{polls}"));
    let parsed = body("a safepoint m7\nb safepoint m7(v0 = r0)\nc safepoint m1()\nd safepoint m1");
    let allocation = parsed.unwrap().into_parts().1.unwrap();
    assert_eq!((allocation.map_entries.len(), allocation.shared_maps.len()), (1, 1));
    assert_eq!([1, 2, 3, 4].map(|it| allocation.map(Instruction::new(it)).len()), [1, 1, 0, 0]);
    assert_eq!(body("a safepoint m7").unwrap_err().message(), "there is no map m7");
    let twice = body("a safepoint m7()\nb safepoint m7()").unwrap_err();
    assert_eq!(twice.message(), "the map m7 is defined twice");
}
