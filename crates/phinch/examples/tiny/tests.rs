use super::*;
use phinch::hir::{Context, ControlFlow, Op};
use phinch::jit::{Compiler, Options};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

/// The result or the error, which must not depend on when code is compiled or objects move.
fn outcome(text: &str) -> String {
    let outcomes = [(u32::MAX, false), (0, false), (0, true), (2, true)].map(|(hot, stress)| {
        match run(text, hot, &HeapOptions::new().stress(stress)) {
            Ok(mut lines) => lines.pop().unwrap(),
            Err(error) => error.to_string().rsplit(": ").next().unwrap().to_owned(),
        }
    });
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
    outcomes[0].clone()
}

#[test]
fn the_sample_prints_what_the_tutorial_shows() {
    let lines = run(SQUARES, HOT, &HeapOptions::new()).unwrap();
    assert_eq!(lines.last().unwrap(), &(1..=2000_i64).map(|n| n * n).sum::<i64>().to_string());
    assert!(TUTORIAL.contains(&lines.join("\n")), "{lines:#?}");
}

#[test]
fn a_trip_of_sum_is_what_the_tutorial_shows() {
    let world = World::new(bytecode::parse(SQUARES).unwrap()).unwrap();
    let sum = world.env.function_named("sum").unwrap();
    let is_mixed = vec![false; world.functions[sum.index()].code.len()];
    let mut func = translate::translate(&mut Context::new(), &world, sum, &is_mixed).unwrap();
    let layout = Heap::new(world.env.types(), &HeapOptions::new()).layout().clone();
    Compiler::new(&Options::new().object_model(layout)).prepare(&world.env, &mut func).unwrap();
    let (flow, printer) = (ControlFlow::new(&func), func.display(&world.env));
    let blocks = func.blocks().iter().filter(|&&block| flow.loop_depth(block) > 0);
    let is_free = |op: Op| op.is_virtual() || matches!(op, Op::Refine(_));
    let insts = blocks.flat_map(|&block| func.body(block)).filter(|&&it| !is_free(func.op(it)));
    let word = |&inst| {
        printer.inst(inst).rsplit(" = ").next().unwrap().split(' ').next().unwrap().to_owned()
    };
    let trip = insts.map(word).collect::<Vec<_>>().join(" ");
    assert!(TUTORIAL.contains(&format!("\n{trip}\n")), "{}", func.display(&world.env));
}

#[test]
fn the_tutorial_quotes_this_source() {
    let source =
        [include_str!("world.rs"), include_str!("translate.rs"), include_str!("machine.rs")];
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let source = words(&source.concat());
    let quotes: Vec<_> = TUTORIAL.split("```rust\n").skip(1).collect();
    assert!(!quotes.is_empty());
    for quote in quotes.iter().filter_map(|rest| rest.split("```").next()) {
        assert!(source.contains(&words(quote)), "{quote}");
    }
}

#[test]
fn overflow_deoptimises_every_frame_of_a_recursion() {
    let text = "(def (power n) (if (< n 1) 1 (* 3 (power (- n 1))))) (def (main) (power 30))";
    assert_eq!(outcome(text), 3_i64.pow(30).to_string());
    let log = run(text, 0, &HeapOptions::new()).unwrap();
    assert_eq!(log.iter().filter(|line| line.starts_with("deoptimised power")).count(), 11);
}

#[test]
fn lists_of_reals_survive_in_compiled_and_interpreted_frames() {
    let text = "
        (def (grow n x) (if (< n 1) nil (let rest (grow (- n 1) (* x 2)) (pair (pair x n) rest))))
        (def (sum list) (if list (+ (head (head list)) (sum (tail list))) 0))
        (def (main) (+ (sum (grow 5 1)) (sum (grow 40 1))))";
    assert_eq!(outcome(text), (31 + (1_i64 << 40) - 1).to_string());
}

#[test]
fn mistakes_are_reported() {
    assert_eq!(outcome("(def (main) (head 7))"), "7 is not a pair");
    assert_eq!(outcome("(def (main) (+ 1 nil))"), "nil is not a number");
    assert_eq!(outcome("(def (main) (main))"), "stack overflow");
    assert_eq!(outcome("(def (main) x)"), "there is no variable `x`");
    assert_eq!(outcome("(def (main) (f 1)"), "a `(` has no `)`");
}
