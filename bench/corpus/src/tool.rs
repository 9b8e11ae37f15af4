//! Running other programs.

use anyhow::{Context, Result, bail, ensure};
use std::io::ErrorKind;
use std::process::{Command, Stdio};

/// What to install for a tool that is missing.
fn remedy(tool: &str) -> &'static str {
    match tool {
        "clang" => "on Debian: apt install clang lld wasi-libc libclang-rt-dev-wasm32",
        "npm" => "it comes with Node.js; on Debian: apt install npm",
        "valgrind" => "on Debian: apt install valgrind",
        _ => "put it on the PATH",
    }
}

/// Runs a command to its end and returns its standard output. Its standard error is passed on.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = match command.stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("`{tool}` is needed but not installed ({})", remedy(&tool))
        }
        result => result.with_context(|| format!("cannot start `{tool}`"))?,
    };
    ensure!(output.status.success(), "`{tool}` failed ({})", output.status);
    Ok(output.stdout)
}
