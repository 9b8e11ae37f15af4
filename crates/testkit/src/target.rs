//! Child processes for the processor that the tests were built for, which may be an emulated one.
//!
//! Cargo's own variables say how to run and to link for it, and `.ci/aarch64` sets them.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

fn setting(name: &str) -> Option<String> {
    let processor = env::consts::ARCH.to_uppercase();
    env::var(format!("CARGO_TARGET_{processor}_UNKNOWN_LINUX_GNU_{name}")).ok()
}

/// The words that go before a program of the target in a command line. Natively there are none.
pub fn runner() -> Vec<String> {
    setting("RUNNER").iter().flat_map(|words| words.split_whitespace()).map(String::from).collect()
}

/// Whether the tests run under an emulator.
pub fn is_emulated() -> bool {
    !runner().is_empty()
}

/// Runs a program that was built for the target.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let runner = runner();
    let Some((emulator, options)) = runner.split_first() else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.args(options).arg(program);
    command
}

/// The target's C compiler.
pub fn c_compiler() -> Command {
    Command::new(setting("LINKER").as_deref().unwrap_or("cc"))
}
