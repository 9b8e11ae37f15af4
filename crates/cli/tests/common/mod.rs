//! Runs the binary as a shell does.

#![allow(dead_code, reason = "no test file needs all of these")]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) errors: String,
}

pub(crate) fn command(arguments: &[&str]) -> Command {
    let mut command = phinch_testkit::target::command(env!("CARGO_BIN_EXE_phinch"));
    command.args(arguments).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn run(mut command: Command, input: &[u8]) -> Run {
    finish(command.spawn().unwrap(), input)
}

pub(crate) fn finish(mut child: Child, input: &[u8]) -> Run {
    // A command that has no use for its input may be gone already.
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        errors: text(output.stderr),
    }
}

pub(crate) fn phinch(arguments: &[&str], input: &str) -> Run {
    run(command(arguments), input.as_bytes())
}

pub(crate) fn in_repository(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn empty_directory(name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    directory
}

#[track_caller]
pub(crate) fn assert_fails(run: &Run, status: i32, words: &[&str]) {
    assert_eq!(run.status, status, "{run:?}");
    for word in words {
        assert!(run.errors.contains(word), "no `{word}` in:\n{}", run.errors);
    }
}
