//! How the harness talks to each compiler, which runs as a process of its own.
//!
//! A contender compiles one module and prints a [`Compiled`]. It then answers each [`Request`] on
//! its standard input. Every message is a line of JSON.

use crate::Invocation;
use crate::clock::thread_seconds;
use crate::report::{Ran, Symbol};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

/// What it cost to go from a module's bytes to executable code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    /// Processor time.
    pub seconds: f64,
    /// How far the process's resident memory rose, not counting the pages of its own files.
    pub peak_bytes: u64,
    /// The size of the functions, without padding or trampolines.
    pub code_bytes: usize,
    /// The size of their maps, frame states and trap tables, if the compiler tells it.
    pub table_bytes: usize,
    /// Seconds by phase, if the compiler tells them.
    pub phases: Vec<(String, f64)>,
}

/// A question for a contender.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Runs a fresh instance. The answer is a [`Ran`].
    Run(Invocation),
    /// The answer is a [`Text`].
    Text,
}

/// A module's machine code.
#[derive(Debug, Serialize, Deserialize)]
pub struct Text {
    /// The bytes from [`Ran::text_address`] on.
    pub bytes: Vec<u8>,
    /// The functions in them.
    pub functions: Vec<Symbol>,
}

impl Text {
    /// Copies named functions, which lie at or after the address `start`.
    pub fn gather<'a>(start: usize, functions: impl Iterator<Item = (String, &'a [u8])>) -> Self {
        let mut text = Self { bytes: Vec::new(), functions: Vec::new() };
        for (name, code) in functions {
            let (offset, bytes) = (code.as_ptr() as usize - start, code.len());
            text.bytes.resize(text.bytes.len().max(offset + bytes), 0);
            text.bytes[offset..][..bytes].copy_from_slice(code);
            text.functions.push(Symbol { name, offset, bytes });
        }
        text
    }
}

/// A compiled module.
pub trait Contender {
    /// Runs a fresh instance.
    fn run(&self, invocation: Invocation) -> Result<Ran>;
    /// Its machine code.
    fn text(&self) -> Text;
    /// See [`Compiled::table_bytes`].
    fn table_bytes(&self) -> usize {
        0
    }
    /// Seconds of compiling by phase.
    fn phases(&self) -> Vec<(String, f64)> {
        Vec::new()
    }
}

/// The symbol of the function that holds the compile and each run, for Callgrind to find.
pub const MEASURED: &str = "phinch_bench_measured";

#[unsafe(no_mangle)]
#[inline(never)]
fn phinch_bench_measured(work: &mut dyn FnMut()) -> f64 {
    let start = thread_seconds();
    work();
    thread_seconds() - start
}

/// The result of `work`, and its processor seconds. A contender's `run` calls this once.
pub fn measured<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let (mut work, mut result) = (Some(work), None);
    let seconds = phinch_bench_measured(&mut || result = work.take().map(|work| work()));
    (result.expect("the work was done"), seconds)
}

/// Code for another processor: the size of each function, and nothing to run.
pub struct Foreign(pub Vec<usize>);

impl Contender for Foreign {
    fn run(&self, _: Invocation) -> Result<Ran> {
        bail!("code for another processor cannot be run")
    }

    fn text(&self) -> Text {
        let symbol = |&bytes| Symbol { name: String::new(), offset: 0, bytes };
        Text { bytes: Vec::new(), functions: self.0.iter().map(symbol).collect() }
    }
}

/// Measures `compile`, and answers requests until standard input ends.
pub fn serve<C: Contender>(compile: impl FnOnce() -> Result<C>) -> Result<()> {
    let held = memory_status("RssAnon")?;
    let (module, seconds) = measured(compile);
    let module = module?;
    let peak_bytes = memory_status("VmHWM")?.saturating_sub(memory_status("RssFile")? + held);
    let code_bytes = module.text().functions.iter().map(|function| function.bytes).sum();
    let (table_bytes, phases) = (module.table_bytes(), module.phases());
    send(io::stdout(), &Compiled { seconds, peak_bytes, code_bytes, table_bytes, phases })?;
    for line in io::stdin().lines() {
        match serde_json::from_str(&line?)? {
            Request::Run(invocation) => send(io::stdout(), &module.run(invocation)?)?,
            Request::Text => send(io::stdout(), &module.text())?,
        }
    }
    Ok(())
}

/// Writes one message.
pub fn send(mut to: impl Write, message: &impl Serialize) -> Result<()> {
    Ok(to.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

/// One of the sizes that Linux gives for this process, in bytes.
fn memory_status(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let kilobytes = line.and_then(|line| line.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    Ok(1024 * kilobytes.with_context(|| format!("/proc/self/status has no {field}"))?)
}
