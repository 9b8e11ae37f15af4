//! How `pipeline` talks to each compiler, which runs as a process of its own.
//!
//! A contender compiles one module and prints a [`Compiled`]. It then answers each [`Request`] on
//! its standard input. Every message is a line of JSON.

use anyhow::{Context, Result};
use bench_corpus::Invocation;
use bench_corpus::clock::thread_seconds;
use bench_corpus::report::{Ran, Symbol};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

/// What it cost to go from a module's bytes to executable code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    /// Processor time.
    pub seconds: f64,
    /// How far the process's resident memory rose, not counting the pages of its own files.
    pub peak_bytes: u64,
    /// The size of the WebAssembly functions, without padding or trampolines.
    pub code_bytes: usize,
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

/// A compiled module.
pub trait Contender {
    /// Runs a fresh instance.
    fn run(&self, invocation: Invocation) -> Result<Ran>;
    /// Its machine code.
    fn text(&self) -> Text;
    /// Seconds of compiling by phase.
    fn phases(&self) -> Vec<(String, f64)> {
        Vec::new()
    }
}

/// Measures `compile`, and answers requests until standard input ends.
pub fn serve<C: Contender>(compile: impl FnOnce() -> Result<C>) -> Result<()> {
    let (held, start) = (memory_status("RssAnon")?, thread_seconds());
    let module = compile()?;
    let seconds = thread_seconds() - start;
    let peak_bytes = memory_status("VmHWM")?.saturating_sub(memory_status("RssFile")? + held);
    let code_bytes = module.text().functions.iter().map(|function| function.bytes).sum();
    send(io::stdout(), &Compiled { seconds, peak_bytes, code_bytes, phases: module.phases() })?;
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
