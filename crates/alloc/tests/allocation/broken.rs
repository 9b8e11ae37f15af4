//! Malformed input gets an error, never a panic or wrong code.

use crate::{Phinch, function, registers};
use fastrand::Rng;
use phinch_alloc::{Allocator, Cause};
use phinch_lir::{Block, Constraint, Function, Instruction, Kind, Value};
use phinch_testkit::lir::dominance::undominated_uses;
use phinch_testkit::lir::draft::{Draft, rewritten};
use phinch_testkit::lir::{random_function, to_text};
use phinch_testkit::seeds;

/// Makes one careless edit, which may or may not break the function.
fn edit(draft: &mut Draft, random: &mut Rng) -> Option<()> {
    let values = &draft.values;
    let alike = |random: &mut Rng, old: Value| {
        let same_kind = (0..values.len()).filter(|&it| values[it].0 == values[old.index()].0);
        random.choice(same_kind.collect::<Vec<_>>()).map(Value::new)
    };
    let [here, there] = [(); 2].map(|()| random.usize(..draft.blocks.len()));
    let block = &mut draft.blocks[here];
    match random.u32(..8) {
        0 | 1 => {
            let instruction = random.choice(&mut block.instructions)?;
            let operand = random.choice(&mut instruction.operands)?;
            *operand = rewritten(*operand, alike(random, operand.value()?)?, operand.constraint());
        }
        2 => {
            let (_, arguments) = random.choice(&mut block.targets)?;
            let argument = random.choice(arguments)?;
            *argument = alike(random, *argument)?;
        }
        3 => {
            let parameters = draft.blocks[there].parameters.iter();
            let arguments = parameters.map(|&it| alike(random, it)).collect::<Option<_>>()?;
            draft.blocks[here].targets.push((Block::new(there), arguments));
        }
        4 => {
            let instruction =
                block.instructions.remove(random.choice(0..block.instructions.len())?);
            let instructions = &mut draft.blocks[there].instructions;
            instructions.insert(random.usize(..=instructions.len()), instruction);
        }
        5 => {
            let instruction = random.choice(&mut block.instructions)?;
            let operand = random.choice(&mut instruction.operands)?;
            let tie = Constraint::Tied(random.u16(..4));
            let constraint =
                random.choice([tie, Constraint::Register, Constraint::FixedSlot(0)])?;
            *operand = rewritten(*operand, operand.value()?, constraint);
        }
        6 => draft.entry = Block::new(there),
        _ => {
            let [start, end] =
                [(); 2].map(|()| Instruction::new(random.usize(..40) << random.u32(..3)));
            draft.labels.push((
                random.u32(..3),
                Value::new(random.choice(0..values.len())?),
                start,
                end,
            ));
        }
    }
    Some(())
}

fn reads(function: &Function, at: Instruction, value: Value) -> bool {
    let block = function.block_of(at);
    let is_argument = || function.edges(block).any(|it| function.arguments(it).contains(&value));
    function.operands(at).iter().any(|it| it.is_use() && it.value() == Some(value))
        || (at == function.terminator(block) && is_argument())
}

#[test]
fn a_use_without_a_dominating_def_is_found_exactly_when_there_is_one() {
    let (mut phinch, seeds, mut found) = (Phinch::default(), seeds(6000), 0);
    for seed in seeds.clone() {
        let (mut draft, mut random) = (Draft::of(&random_function(seed)), Rng::with_seed(seed));
        for _ in 0..random.u32(1..4) {
            edit(&mut draft, &mut random);
        }
        let Ok(function) = draft.build() else { continue };
        let (faults, text) = (undominated_uses(&function), || to_text(&function, None));
        let outcome = phinch.allocator.allocate(&function).cloned();
        match outcome.as_ref().map_err(|error| (error.cause(), error)) {
            Err((Cause::NotDominated { value, .. }, error)) => {
                let is_meant =
                    |it: Value| it == *value || function.kind(it) == Kind::Derived(*value);
                assert!(faults.iter().any(|it| is_meant(it.1)), "{error}\n{}", text());
                found += 1;
            }
            Err((Cause::Conflict { .. }, _)) => {}
            Err((_, error)) => panic!("{error}\n{}", text()),
            Ok(_) if faults.is_empty() => drop(phinch.checked(&function, seed)),
            // A derived pointer may be defined before its base, if nothing comes to depend on it.
            Ok(allocation) => {
                assert!(
                    !faults.iter().any(|it| reads(&function, it.0, it.1)),
                    "{faults:?}\n{}",
                    text()
                );
                let verdict = phinch.verifier.verify(&function, allocation);
                verdict.unwrap_or_else(|error| panic!("{error}\n{}", text()));
            }
        }
    }
    assert!(found >= seeds.end / 20, "only {found} were found");
}

#[track_caller]
fn assert_not_dominated(body: &str, site: &str) {
    let function = function(&registers(3), body);
    let error = Allocator::new().allocate(&function).unwrap_err();
    let Cause::NotDominated { value, .. } = error.cause() else { panic!("{error}") };
    assert_eq!(function.show_value(*value).to_string(), "v9");
    assert!(error.to_string().contains("v9") && error.site().to_string().contains(site), "{error}");
}

#[test]
fn a_value_defined_in_one_arm_cannot_be_used_at_the_join() {
    let body = "b0:
          branch -> b1, b2
        b1:
          make def v9:int reg -> b3
        b2:
          jump -> b3
        b3:
          ret use v9 reg";
    assert_not_dominated(body, "b3");
}

#[test]
fn an_argument_must_be_defined_on_its_edge() {
    let body = "b0:
          branch -> b1, b2
        b1:
          make def v9:int reg -> b3(v9)
        b2:
          jump -> b3(v9)
        b3(v1:int):
          ret";
    assert_not_dominated(body, "b2");
}

#[test]
fn a_loop_does_not_bring_a_def_round_to_an_earlier_use() {
    assert_not_dominated("b0:\nread use v9 any\nmake def v9:int reg -> b0", "read");
    assert_not_dominated("b0:\nboth use v9 any, def v9:int reg -> b0", "both");
}

#[test]
fn a_second_way_into_a_loop_avoids_its_defs() {
    let body = "b0:
          branch -> b1, b2
        b1:
          make def v9:int reg -> b2
        b2:
          read use v9 state -> b1";
    assert_not_dominated(body, "read");
}

#[test]
fn a_def_in_unreachable_code_dominates_nothing_reachable() {
    assert_not_dominated(
        "b0:\njump -> b2\nb1:\nmake def v9:int reg -> b2\nb2:\nret use v9 any",
        "ret",
    );
}

#[test]
fn a_class_without_registers_is_an_error_only_where_one_is_needed() {
    let machine = "class int 8: r0\nclass empty 8:";
    let in_memory = "b0:\nmake def v0:empty any\nread use v0 stack";
    Phinch::default().checked(&function(machine, in_memory), 0);
    for body in [
        "b0:\nmake def v0:empty reg",
        "b0:\nmake def v0:empty fixed(s0)\nread use v0 fixed(s1)",
        "b0:\nmake def v0:empty any, def v1:empty any -> b1(v0, v1)
         b1(v2:empty, v3:empty):\nread use v2 any, use v3 any -> b1(v3, v2)",
    ] {
        assert!(Allocator::new().allocate(&function(machine, body)).is_err(), "{body}");
    }
}

#[test]
fn a_spill_area_of_four_gibibytes_is_refused() {
    use phinch_lir::{Builder, Class, Constraint, Kind, Operand};
    let machine = "machine {\n class wide 4096: r0\n }".parse().unwrap();
    let mut builder = Builder::new(&machine, "huge");
    let entry = builder.block();
    builder.start(entry);
    let values: Vec<_> = (0..1 << 20).map(|_| builder.value(Kind::Plain(Class::FIRST))).collect();
    for make in [Operand::write, Operand::read] {
        for &value in &values {
            builder.instruction().operand(make(value, Constraint::Stack));
        }
    }
    let error = phinch_alloc::Allocator::new().allocate(builder.finish().unwrap()).unwrap_err();
    assert_eq!(*error.cause(), Cause::SpillAreaTooLarge);
}
