//! The JIT changes nothing that a program can see.
#![cfg(feature = "jit")]

mod behaviour;
mod command;
mod random;
mod suite;

use phinch_lua::{Lua, Statistics};
use std::env;
use std::process::Command;

/// The binary, under Cargo's runner if there is one.
fn lua() -> Command {
    let variable =
        format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", env::consts::ARCH.to_uppercase());
    let runner = env::var(variable).unwrap_or_default();
    let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_phinch-lua")]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_remove("LUA_INIT").env_remove("LUA_INIT_5_4");
    command
}

/// Runs a chunk in the interpreter and at these thresholds. It gives the outcome, on which they must
/// agree, and the statistics at the last.
#[track_caller]
fn agreed(source: &str, thresholds: &[u32]) -> (Result<String, String>, Statistics) {
    let (expected, mut statistics) = (Lua::new(None).unwrap().run(source), Statistics::default());
    for &threshold in thresholds {
        let mut lua = Lua::new(Some(threshold)).unwrap();
        let found = lua.run(source);
        statistics = lua.statistics();
        assert!(found == expected, "at threshold {threshold}:\n{source}\n{found:?}\n{expected:?}");
        assert_eq!(statistics.last_error, None, "at threshold {threshold}:\n{source}");
    }
    (expected, statistics)
}
