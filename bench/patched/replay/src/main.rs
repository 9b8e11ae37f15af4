//! `bench-replay FILE` compiles each function that `PHINCH_CLIF` has saved, with the target and the
//! settings that it had, and prints how long that takes on each compiler.

use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::timing::{Pass, Profiler, set_thread_profiler};
use cranelift_reader::{IsaSpec, ParseOptions};
use std::any::Any;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

const HEADER: &str = "test compile\n";
/// The mean is there because a few huge functions can make up most of the sum.
const FIGURES: [&str; 3] = ["All functions, µs", "Their geometric mean, µs", "Code, bytes"];
/// How often the compilers take turns, and how long each turn is at least.
const TURNS: usize = 3;
const TURN: Duration = Duration::from_secs(1);

/// Cranelift reads the clock round each of its passes, unless it is given another profiler.
struct Idle;

impl Profiler for Idle {
    fn start_pass(&self, _: Pass) -> Box<dyn Any> {
        Box::new(())
    }
}

fn main() -> Result<()> {
    let path = env::args().nth(1).context("usage: bench-replay FILE")?;
    // A process reads the variable once, so each turn is a process.
    if env::var_os("PHINCH_OFF").is_some() {
        return take_turn(&path);
    }
    let mut best = [[f64::INFINITY; 3]; 2];
    for turn in 0..2 * TURNS {
        let mut child = Command::new(env::current_exe()?);
        let output = child.arg(&path).env("PHINCH_OFF", (turn % 2).to_string()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let figures = String::from_utf8(output.stdout)?;
        for (best, figure) in best[turn % 2].iter_mut().zip(figures.split_whitespace()) {
            *best = best.min(figure.parse()?);
        }
    }
    println!("{:28}{:>12}{:>12}{:>8}", "", "Cranelift", "Phinch", "Ratio");
    for (index, name) in FIGURES.iter().enumerate() {
        let [ours, stock] = best.map(|figures| figures[index]);
        println!("{name:28}{stock:12.1}{ours:12.1}{:8.2}", stock / ours);
    }
    Ok(())
}

/// Prints the figures, from each function's best time.
fn take_turn(path: &str) -> Result<()> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let functions: Vec<_> = text.split(HEADER).skip(1).map(parse).collect::<Result<_>>()?;
    ensure!(!functions.is_empty(), "{path} has no function");
    set_thread_profiler(Box::new(Idle));

    let (began, mut times, mut bytes) = (Instant::now(), vec![f64::INFINITY; functions.len()], 0);
    while began.elapsed() < TURN {
        bytes = 0;
        for ((func, isa), time) in functions.iter().zip(&mut times) {
            // A new context for each, as both RustPython and Veryl make.
            let (func, start) = (func.clone(), Instant::now());
            let mut context = Context::for_function(func);
            let code = context.compile(&**isa, &mut Default::default());
            *time = time.min(start.elapsed().as_secs_f64() * 1e6);
            // A client may count on a failure, and then both compilers fail.
            bytes += code.map_or(0, |code| code.code_buffer().len());
        }
    }
    let mean = (times.iter().map(|time| time.ln()).sum::<f64>() / times.len() as f64).exp();
    println!("{} {mean} {bytes}", times.iter().sum::<f64>());
    Ok(())
}

fn parse(text: &str) -> Result<(Function, OwnedTargetIsa)> {
    let file = cranelift_reader::parse_test(text, ParseOptions::default())?;
    match (file.functions.into_iter().next(), file.isa_spec) {
        (Some((func, _)), IsaSpec::Some(mut targets)) => Ok((func, targets.remove(0))),
        _ => bail!("this is not a function with its target:\n{text}"),
    }
}
