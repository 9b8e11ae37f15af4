//! What a compile and its runs execute, counted by Callgrind: figures with no noise.

use super::{Binaries, Compiler, Job, Process};
use crate::counting::Counted;
use crate::counting::callgrind::{self, Count, Dump};
use crate::peer;
use crate::workloads::same_output;
use anyhow::{Context, Result};
use bench_corpus::contender::{MEASURED, Text};
use bench_corpus::{data, tool};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The counts of one job on one compiler.
#[derive(Serialize, Deserialize)]
pub(crate) struct Profile {
    /// The instructions of the compile. Cranelift's module is compiled beforehand, and only loaded.
    pub(crate) compiling: u64,
    pub(crate) runs: Vec<RunProfile>,
    compiler: String,
    text: Text,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunProfile {
    /// With the instructions of the runtime and the C library.
    pub(crate) total: u64,
    output: String,
    counts: Vec<Count>,
}

impl RunProfile {
    /// The instructions in generated code.
    pub(crate) fn generated(&self) -> u64 {
        self.counts.iter().map(|&(_, count)| count).sum()
    }
}

impl Profile {
    /// Counts, unless the same has been counted before.
    pub(crate) fn take(
        binaries: &Binaries,
        compiler: Compiler,
        flags: &[&str],
        job: &Job,
    ) -> Result<Self> {
        let (binary, arguments) = binaries.find(compiler)?;
        let (arguments, module, code) = match compiler {
            Compiler::Cranelift => (vec!["peer", "load"], saved(&binary, job)?, Vec::new()),
            _ => ([arguments, flags].concat(), job.module.clone(), data::read(&binary)?),
        };
        let inputs = (code, &arguments, data::read(&module)?, &job.runs, callgrind::FINGERPRINT);
        let name = format!("{}-{compiler:?}.json", job.name);
        let path = data::cached("profiles", &name, inputs, |path| {
            let dump = path.with_added_extension("callgrind");
            let limits = ["zero-before", "dump-after"].map(|when| format!("--{when}={MEASURED}"));
            let mut command = callgrind::command(&[&limits[0], &limits[1]], &binary, &dump);
            let profile = Self::count(command.args(&arguments).arg(&module), &dump, compiler, job)?;
            data::write(path, serde_json::to_vec(&profile)?)
        })
        .with_context(|| format!("cannot count {} on {compiler}", job.name))?;
        Ok(serde_json::from_slice(&data::read(&path)?)?)
    }

    /// Callgrind writes a numbered dump for the compile, one for each run, and `dump` for the rest.
    fn count(command: &mut Command, dump: &Path, compiler: Compiler, job: &Job) -> Result<Self> {
        let part = |number: usize| Dump::take(&dump.with_added_extension(number.to_string()));
        let mut process = Process::start(command)?;
        let (compiling, text, mut runs) = (part(1)?.total()?, process.text()?, Vec::new());
        for (number, (_, invocation)) in (2..).zip(&job.runs) {
            let (ran, part) = (process.run(invocation.clone())?, part(number)?);
            let counts = part.generated(ran.text_address..ran.text_address + text.bytes.len())?;
            runs.push(RunProfile { total: part.total()?, output: ran.output, counts });
        }
        process.finish()?;
        std::fs::remove_file(dump)?;
        Ok(Self { compiling, runs, compiler: compiler.to_string(), text })
    }

    /// Fails unless every run printed what it printed for `peer`.
    pub(crate) fn agree(&self, peer: &Self, job: &Job) -> Result<()> {
        let mut runs = job.runs.iter().zip(&peer.runs).zip(&self.runs);
        runs.try_for_each(|((run, theirs), ours)| same_output(run.0, &theirs.output, &ours.output))
    }

    /// The code, with the counts of one run.
    pub(crate) fn counted(&self, run: usize) -> Counted<'_> {
        let (Text { bytes, functions }, counts) = (&self.text, &self.runs[run].counts);
        Counted { compiler: &self.compiler, text: bytes, functions, counts }
    }
}

/// The job's module as Cranelift compiles it, which would take too long under Callgrind.
fn saved(harness: &Path, job: &Job) -> Result<PathBuf> {
    let lock = data::read(&data::bench_folder().join("Cargo.lock"))?;
    let inputs = (&job.module, lock, peer::FINGERPRINT);
    data::cached("images", &format!("{}-stock.cwasm", job.name), inputs, |image| {
        let mut save = Command::new(harness);
        tool::output(save.args(["peer", "save"]).args([&job.module, image])).map(drop)
    })
}
