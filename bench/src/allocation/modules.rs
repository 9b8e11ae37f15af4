//! Choosing and loading recorded modules. What is missing is fetched, built and recorded first.

use crate::allocation::engine::{self, Engine};
use anyhow::{Context, Result};
use bench_corpus::recording::{Recording, file};
use bench_corpus::{Program, data};
use regalloc2::{Function, MachineEnv};
use std::num::NonZeroUsize;

/// A target of Cranelift's.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    #[value(name = "x86-64")]
    X86_64,
    Aarch64,
}

/// Which recorded functions to use.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The programs [default: the six that others wrote]
    #[arg(short, long, value_delimiter = ',')]
    modules: Vec<Program>,
    /// The targets
    #[arg(short, long, value_delimiter = ',', default_value = "x86-64,aarch64")]
    targets: Vec<Target>,
    /// Take only every Nth function
    #[arg(short, long, value_name = "N", default_value = "1")]
    sample: NonZeroUsize,
    /// Take only the function with this number, as failures name it
    #[arg(short, long, value_name = "N", conflicts_with = "sample")]
    function: Option<usize>,
}

/// One program's functions for one target.
pub(crate) struct Module {
    /// The program and the target.
    pub name: String,
    /// The target's registers.
    pub machine: MachineEnv,
    /// The chosen functions, each with its number in the whole module.
    pub functions: Vec<(usize, Recording)>,
}

impl Module {
    /// How many instructions the chosen functions have.
    pub(crate) fn instructions(&self) -> usize {
        self.functions.iter().map(|(_, function)| function.num_insts()).sum()
    }
}

impl Selection {
    /// Loads the modules, one at a time.
    pub(crate) fn modules(&self) -> impl Iterator<Item = Result<Module>> {
        let programs = if self.modules.is_empty() { &Program::REAL[..] } else { &self.modules };
        let for_target =
            move |&target| programs.iter().map(move |&program| self.load(program, target));
        self.targets.iter().flat_map(for_target)
    }

    fn load(&self, program: Program, target: Target) -> Result<Module> {
        let (target, triple) = match target {
            Target::X86_64 => ("x86-64", "x86_64-unknown-linux-gnu"),
            Target::Aarch64 => ("aarch64", "aarch64-unknown-linux-gnu"),
        };
        let (name, wasm) = (format!("{}-{target}", program.name()), program.wasm()?);
        let inputs = (data::read(&wasm)?, file::FINGERPRINT, engine::compiler_fingerprint()?);
        let path = data::cached("recordings", &name, inputs, |recordings| {
            eprintln!("recording {name}");
            Engine::build()?.record(triple, &wasm, recordings)
        })?;
        let wanted = |index| self.function.map_or(index % self.sample == 0, |only| index == only);
        let (machine, functions) = file::read(&data::read(&path)?, wanted)
            .with_context(|| format!("{} is damaged: delete it", path.display()))?;
        anyhow::ensure!(!functions.is_empty(), "{name} has no such function");
        Ok(Module { name, machine, functions })
    }
}

/// Splits functions into runs that fit in a processor's cache, as a function does that a compiler
/// has just lowered. `size` gives a function's instructions.
pub(crate) fn batches<T>(mut functions: &[T], size: impl Fn(&T) -> usize) -> Vec<&[T]> {
    const INSTRUCTIONS: usize = 20_000;
    let mut batches = Vec::new();
    while !functions.is_empty() {
        let mut total = 0;
        let fitting = functions.iter().take_while(|function| {
            total += size(function);
            total <= INSTRUCTIONS
        });
        let (batch, rest) = functions.split_at(fitting.count().max(1));
        batches.push(batch);
        functions = rest;
    }
    batches
}
