//! One instruction with arbitrary constraints, against a search of every assignment.

use crate::{Phinch, function, list, registers};
use fastrand::Rng;
use phinch_alloc::Cause;
use phinch_lir::{Constraint, Function, Instruction, Location, Operand, Slot};
use phinch_testkit::lir::to_text;
use phinch_testkit::seeds;

const SUBJECT: Instruction = Instruction::new(1);
const FIXED_SLOTS: usize = 2;

/// A function whose second instruction has up to `most` operands, on `count` registers.
fn random_instruction(random: &mut Rng, count: usize, most: usize) -> Function {
    let some_registers = |random: &mut Rng, rarity: u32| {
        let names = (0..count).filter(|_| random.u32(..rarity) == 0).map(|it| format!("r{it}"));
        names.collect::<Vec<_>>().join(" ")
    };
    let subsets: Vec<_> =
        (0..4).map(|it| format!("subset set{it}: {}", some_registers(random, 2))).collect();
    let machine = format!(
        "{}\nreserved int: pinned\nscratch int: spare\n{}",
        registers(count),
        subsets.join("\n")
    );

    let inputs = random.usize(1..=most);
    let is_def: Vec<bool> = (0..random.usize(1..=most)).map(|_| random.u32(..5) < 2).collect();
    // Marked timings and fixed registers make most large instructions plainly unsolvable.
    let rarity = random.usize(3..=most.max(3));
    let mut results = Vec::new();
    let mut operands = Vec::new();
    let mut tieable = Vec::new();
    for (position, &is_def) in is_def.iter().enumerate() {
        let register = format!("r{}", random.usize(..count));
        let outside = if random.bool() { "fixed(pinned)" } else { "fixed(spare)" };
        let slot = random.usize(..FIXED_SLOTS);
        let constraint = match random.u32(..16) {
            0..3 if random.usize(..rarity) < 4 => format!("fixed({register})"),
            3 => ["any", "stack", outside, &format!("fixed(s{slot})")][random.usize(..4)].into(),
            4 if is_def && random.bool() => format!("fixed({register}, s{slot})"),
            4 | 5 if !is_def => ["any", "state"][random.usize(..2)].into(),
            5..9 if is_def && !tieable.is_empty() => {
                format!("reuse({})", tieable[random.usize(..tieable.len())])
            }
            9..13 => format!("in(set{})", random.usize(..4)),
            _ => "reg".into(),
        };
        let is_marked = random.usize(..rarity) == 0;
        operands.push(if is_def {
            results.push(100 + position);
            let timing = if is_marked { "early " } else { "" };
            format!("{timing}def v{}:int {constraint}", 100 + position)
        } else {
            let or_constant = if random.u32(..8) == 0 { " or const" } else { "" };
            if or_constant.is_empty() && constraint != "state" {
                tieable.push(position);
            }
            let timing = if is_marked { "late " } else { "" };
            format!("{timing}use v{} {constraint}{or_constant}", random.usize(..=inputs))
        });
    }
    let clobbers = if random.bool() { some_registers(random, 3) } else { String::new() };
    let kept: Vec<_> = (0..inputs).chain(results).filter(|_| random.bool()).collect();
    let body = format!(
        "const v{inputs}:int = 1\nb0:\nargs {}\nop {} clobbers({clobbers})\nret {}",
        list(inputs, |it| format!("def v{it}:int any")),
        operands.join(", "),
        list(kept.len(), |it| format!("use v{} any", kept[it])),
    );
    function(&machine, &body)
}

struct Search<'a> {
    function: &'a Function,
    operands: &'a [Operand],
    /// The positions of the operands to place, in order. A tie's input comes before its def.
    wanted: Vec<usize>,
    placed: Vec<(usize, Location)>,
}

/// Whether the operands at these positions, with the inputs of their ties, can all be placed.
fn is_solvable(function: &Function, positions: impl IntoIterator<Item = usize>) -> bool {
    let operands = function.operands(SUBJECT);
    let mut wanted = Vec::new();
    for position in positions {
        wanted.push(position);
        if let Constraint::Tied(input) = operands[position].constraint() {
            wanted.push(input.into());
        }
    }
    wanted.sort_unstable();
    wanted.dedup();
    Search { function, operands, wanted, placed: Vec::new() }.place(0)
}

impl Search<'_> {
    fn place(&mut self, done: usize) -> bool {
        let Some(&position) = self.wanted.get(done) else { return true };
        let before = self.placed.len();
        self.choices(position).into_iter().any(|locations| {
            self.placed.truncate(before);
            let is_free = locations.iter().all(|&it| self.is_free(self.operands[position], it));
            self.placed.extend(locations.into_iter().map(|it| (position, it)));
            is_free && self.place(done + 1)
        })
    }

    /// Each choice is the locations that the operand would take.
    fn choices(&self, position: usize) -> Vec<Vec<Location>> {
        let (machine, operand) = (self.function.machine(), self.operands[position]);
        let slot = |index: usize| Location::slot(Slot::new(index));
        let each =
            |set: phinch_lir::RegisterSet| set.iter().map(|it| vec![it.into()]).collect::<Vec<_>>();
        let own_slot = vec![vec![slot(FIXED_SLOTS + position)]];
        let mut choices = match operand.constraint() {
            Constraint::Register => each(*machine.allocatable()),
            Constraint::Subset(subset) => each(*machine.subset(subset)),
            Constraint::Stack => own_slot,
            Constraint::Any | Constraint::State => {
                [own_slot, each(*machine.allocatable())].concat()
            }
            Constraint::Fixed(register) => vec![vec![register.into()]],
            Constraint::FixedSlot(index) => vec![vec![slot(index.into())]],
            Constraint::FixedAndSlot(register, index) => {
                vec![vec![register.into(), slot(index.into())]]
            }
            Constraint::Tied(input) => {
                let tied = self.placed.iter().filter(|it| it.0 == usize::from(input));
                vec![tied.map(|it| it.1).collect()]
            }
            other => unreachable!("{other:?} is never generated"),
        };
        let is_constant = operand.value().and_then(|it| self.function.constant(it)).is_some();
        if is_constant && operand.accepts_constant() {
            choices.push(Vec::new());
        }
        choices
    }

    fn is_free(&self, operand: Operand, location: Location) -> bool {
        // The steps of an instruction during which an operand needs its location.
        let steps = |it: Operand| match (it.is_def(), it.is_late()) {
            (true, false) => 1..=6,
            (false, false) => 0..=2,
            (true, true) => 5..=6,
            (false, true) => 0..=6,
        };
        let is_fixed =
            matches!(operand.constraint(), Constraint::Fixed(_) | Constraint::FixedAndSlot(..));
        let fears_clobbers = steps(operand).contains(&3) || (operand.is_def() && !is_fixed);
        let clobbers = *self.function.clobbers(SUBJECT) | *self.function.machine().scratch();
        let clashes = |other: Operand| {
            other.value() != operand.value()
                && steps(other).any(|step| steps(operand).contains(&step))
        };
        let is_clobbered = location.as_register().is_some_and(|it| clobbers.contains(it));
        let mut sharers = self.placed.iter().filter(|it| it.1 == location);
        let is_taken = sharers.any(|it| clashes(self.operands[it.0]));
        !(is_taken || (fears_clobbers && is_clobbered))
    }
}

/// The operands that the allocator says conflict, or `None` once its answer has been checked.
fn conflict(phinch: &mut Phinch, function: &Function) -> Option<Vec<usize>> {
    let Some(error) = phinch.allocator.allocate(function).err() else {
        phinch.checked(function, 0);
        return None;
    };
    match (error.cause(), error.site().instruction()) {
        (Cause::Conflict { operands, .. }, Some(SUBJECT)) => Some(operands.clone()),
        _ => panic!("{error}\n{}", to_text(function, None)),
    }
}

#[test]
fn an_instruction_is_refused_only_if_the_operands_named_cannot_be_placed() {
    let (mut phinch, seeds, mut refused) = (Phinch::default(), seeds(10_000), 0);
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed).fork();
        let count = random.usize(1..=5);
        let function = random_instruction(&mut random, count, count + 4);
        let text = || to_text(&function, None);
        match conflict(&mut phinch, &function) {
            Some(named) => {
                assert!(
                    !is_solvable(&function, named.clone()),
                    "{named:?} can be placed\n{}",
                    text()
                );
                refused += 1;
            }
            None => {
                assert!(is_solvable(&function, 0..function.operands(SUBJECT).len()), "{}", text())
            }
        }
    }
    assert!((seeds.end / 5..=seeds.end * 4 / 5).contains(&refused), "{refused} were refused");
}

#[test]
fn large_instructions_never_reach_the_search_limit() {
    let (mut phinch, seeds, mut refused) = (Phinch::default(), seeds(3000), 0);
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed).fork();
        let count = random.usize(6..=16);
        let function = random_instruction(&mut random, count, count * 5 / 2);
        refused += u64::from(conflict(&mut phinch, &function).is_some());
    }
    assert!((seeds.end / 5..=seeds.end * 4 / 5).contains(&refused), "{refused} were refused");
}

#[test]
fn the_error_names_the_instruction_and_only_the_operands_at_fault() {
    let body = "b0:
        args def v0:int reg, def v1:int reg, def v2:int reg
        divide use v0 fixed(r0), use v2 any, use v1 fixed(r0), def v3:int reg";
    let function = function(&registers(4), body);
    let mut phinch = Phinch::default();
    assert_eq!(conflict(&mut phinch, &function), Some(vec![0, 2]));
    let message = phinch.allocator.allocate(&function).unwrap_err().to_string();
    for part in ["@f", "b0", "divide", "use v0 fixed(r0)", "use v1 fixed(r0)"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn one_register_too_few_is_a_conflict_and_not_a_long_search() {
    for (count, operand) in [(16, "use v# reg"), (64, "use v# reg"), (32, "def v10#:int reg")] {
        let inputs = list(count + 1, |it| format!("def v{it}:int any"));
        let operands = list(count + 1, |it| operand.replace('#', &it.to_string()));
        let function = function(&registers(count), &format!("b0:\nargs {inputs}\nop {operands}"));
        let named = conflict(&mut Phinch::default(), &function);
        assert_eq!(named.map(|it| it.len()), Some(count + 1));
    }
}

/// An instruction that fills `count` registers in both phases, made from a known assignment. Most of
/// its operands are kept to a few registers besides their own.
fn planted_instruction(random: &mut Rng, count: usize) -> Function {
    let (mut subsets, mut inputs, mut operands) = (String::new(), Vec::new(), Vec::new());
    for register in 0..count {
        let mut constraint = |random: &mut Rng| {
            if random.u32(..3) == 0 {
                return "reg".to_string();
            }
            let others = (0..random.usize(1..4)).map(|_| random.usize(..count));
            let members: std::collections::BTreeSet<_> = others.chain([register]).collect();
            let (name, members) = (subsets.len(), members.iter().map(|it| format!(" r{it}")));
            subsets += &format!("subset set{name}:{}\n", members.collect::<String>());
            format!("in(set{name})")
        };
        let (input, result) = (2 * register, 2 * register + 1);
        match random.u32(..4) {
            0 => operands.push(format!("early def v{result}:int {}", constraint(random))),
            1 => operands.push(format!("late use v{input} {}", constraint(random))),
            _ => {
                operands.push(format!("use v{input} {}", constraint(random)));
                operands.push(format!("def v{result}:int {}", constraint(random)));
            }
        }
        inputs.push(format!("def v{input}:int any"));
    }
    random.shuffle(&mut operands);
    let body = format!("b0:\nargs {}\nop {}\nret", inputs.join(", "), operands.join(", "));
    function(&format!("{}\n{subsets}", registers(count)), &body)
}

#[test]
fn an_instruction_that_needs_every_register_is_solved() {
    let mut phinch = Phinch::default();
    for seed in seeds(300) {
        let mut random = Rng::with_seed(seed).fork();
        let count = random.usize(8..=64);
        phinch.checked(&planted_instruction(&mut random, count), seed);
    }
}
