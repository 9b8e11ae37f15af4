//! Tries the allocator and the verifier on the random functions of a range of seeds.
//!
//! `cargo run --release -p phinch-testkit --example seeds -- FROM TO` counts the failures of each
//! kind, and prints the smallest of each, cut down further, as a `.lir` file. The words `wide`,
//! `groups` and `overlaps` after the range turn on those [`Extras`].

use phinch_alloc::Allocator;
use phinch_lir::{Allocation, Function};
use phinch_testkit::lir::trial::{self, Caught, Failure, Stage, Subject};
use phinch_testkit::lir::{Extras, random_function_with, shrink};
use phinch_verify::Verifier;
use std::collections::BTreeMap;
use std::process::ExitCode;

#[derive(Default)]
struct Phinch(Allocator, Verifier);

impl Subject for Phinch {
    fn allocate(&mut self, function: &Function) -> Result<Allocation, String> {
        self.0.allocate(function).cloned().map_err(|error| error.to_string())
    }

    fn verify(&mut self, function: &Function, allocation: &Allocation) -> Result<(), String> {
        self.1.verify(function, allocation).map_err(|error| error.to_string())
    }
}

fn main() -> ExitCode {
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let mut has = |word: &str| words.extract_if(.., |it| it == word).count() > 0;
    let extras = Extras { wide: has("wide"), groups: has("groups"), overlaps: has("overlaps") };
    let random_function = |seed| random_function_with(seed, extras);
    let bounds: Result<Vec<u64>, _> = words.iter().map(|it| it.parse()).collect();
    let Ok(&[from, to]) = bounds.as_deref() else {
        eprintln!("usage: seeds FROM TO [wide] [groups] [overlaps]");
        return ExitCode::from(2);
    };
    // A panic is reported with its function, so thousands of them need not be printed as well.
    let print_panics = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));

    let (mut phinch, mut caught, mut instructions) = (Phinch::default(), Caught::new(), 0);
    let mut failures: BTreeMap<Stage, Vec<(usize, u64, Failure)>> = BTreeMap::new();
    for seed in from..to {
        let function = random_function(seed);
        instructions += function.instruction_count();
        if let Err(mut failure) = trial::run(&mut phinch, &function, seed, &mut caught) {
            failure.text.clear();
            let size = function.instruction_count() + function.all_operands().len();
            failures.entry(failure.stage).or_default().push((size, seed, failure));
            phinch = Phinch::default();
        }
    }
    let mut smallest = Vec::new();
    for (&stage, found) in &failures {
        if let Some((_, seed, failure)) = found.iter().min_by_key(|(size, ..)| size) {
            let fails = |it: &Function| alone(it, *seed).is_some_and(|it| it.stage == stage);
            smallest.push((found.len(), *seed, shrink(&random_function(*seed), fails), failure));
        }
    }
    std::panic::set_hook(print_panics);
    for (count, seed, function, original) in smallest {
        println!("; {count} seeds fail at {:?}; the smallest is {seed}", original.stage);
        match alone(&function, seed) {
            Some(failure) => println!("{failure}"),
            None => println!("; It fails only after the seeds before it.\n{original}"),
        }
    }
    let failed: usize = failures.values().map(Vec::len).sum();
    println!("; seeds {from} to {to}: {instructions} instructions, {failed} failures");
    println!("; damaged answers caught and rejected: {caught:?}");
    ExitCode::from(u8::from(failed > 0))
}

fn alone(function: &Function, seed: u64) -> Option<Failure> {
    trial::run(&mut Phinch::default(), function, seed, &mut Caught::new()).err()
}
