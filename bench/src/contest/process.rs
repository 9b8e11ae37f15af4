//! Starts the contenders, and asks them things.

use anyhow::{Context, Result, ensure};
use bench_corpus::Invocation;
use bench_corpus::contender::{Compiled, Request, Text, send};
use bench_corpus::report::Ran;
use serde::de::DeserializeOwned;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A contender that has compiled its module. It ends when its standard input is closed.
pub(crate) struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
    pub(crate) compiled: Compiled,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            started.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let mut answers = BufReader::new(child.stdout.take().expect("the output is piped"));
        Ok(Self { compiled: receive(&mut answers)?, child, answers })
    }

    pub(crate) fn run(&mut self, invocation: Invocation) -> Result<Ran> {
        self.ask(&Request::Run(invocation))
    }

    pub(crate) fn text(&mut self) -> Result<Text> {
        self.ask(&Request::Text)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let status = self.child.wait()?;
        ensure!(status.success(), "the contender failed ({status})");
        Ok(())
    }

    fn ask<Answer: DeserializeOwned>(&mut self, request: &Request) -> Result<Answer> {
        send(self.child.stdin.as_ref().expect("the input is piped"), request)?;
        receive(&mut self.answers)
    }
}

fn receive<Answer: DeserializeOwned>(answers: &mut impl BufRead) -> Result<Answer> {
    let line = answers.lines().next().context("the contender ended without an answer")??;
    Ok(serde_json::from_str(&line)?)
}
