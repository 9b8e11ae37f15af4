//! Tiny: a dynamically typed language whose JIT speculates on integers, deoptimises and collects.
//! `docs/tutorial.md` walks through it.
//!
//! ```sh
//! cargo run --example tiny [FILE]
//! ```

mod bytecode;
mod machine;
mod translate;
mod world;

use machine::Machine;
use phinch::jit::Program;
use phinch::runtime::{Heap, HeapOptions};
use std::error::Error;
use std::process::ExitCode;
use world::World;

const SQUARES: &str = include_str!("squares.tiny");
/// A function is compiled after this many calls.
const HOT: u32 = 100;

/// Runs `main`. Returns what happened on the way, and last of all the result.
fn run(text: &str, hot: u32, options: &HeapOptions) -> Result<Vec<String>, Box<dyn Error>> {
    let world = World::new(bytecode::parse(text)?)?;
    let main = world.env.function_named("main").ok_or("there is no function `main`")?;
    let mut machine = Machine::new(&world, Heap::new(world.env.types(), options), hot);
    let program = Program::new()?;
    // Declares the functions. None has code yet, so each call goes to the machine.
    program.install(&world.env, [])?;
    let result = program.call(&mut machine, main, &[])?[0].bits();
    let end =
        [format!("collected {} times", machine.heap.stats().collections), machine.show(result)];
    Ok([machine.log, end.into()].concat())
}

fn main() -> ExitCode {
    let text = std::env::args_os().nth(1).map_or(Ok(SQUARES.into()), std::fs::read_to_string);
    match text.map_err(Into::into).and_then(|text| run(&text, HOT, &HeapOptions::new())) {
        Ok(lines) => {
            println!("{}", lines.join("\n"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests;
