//! The whole of Phinch beside stock Wasmtime, from module bytes to running code.
//!
//! Each compiler is a process of its own: see `bench_contender`. Phinch's is this same binary.

mod counts;
mod measure;
mod process;
mod report;
mod subject;

use anyhow::Result;
use bench_corpus::{Program, Workload};
use bench_harness::run::{choose, hot};

/// The programs that the front end can run. The others need vectors, or a host of their own.
const PROGRAMS: [Program; 6] = [
    Program::Sqlite,
    Program::Quickjs,
    Program::Zstd,
    Program::Bzip2,
    Program::Esbuild,
    Program::Kernels,
];

/// The subcommands about the whole pipeline.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare the whole of Phinch with stock Wasmtime and Winch: compile time, memory, run time.
    Pipeline(measure::Options),
    /// Count the instructions that Phinch's code and Cranelift's execute.
    PipelineCounts(Choice),
    /// Show where a workload executes its instructions, in Phinch's code and in Cranelift's.
    PipelineHot(hot::Options),
    /// Compile a program with Phinch, and perhaps run its workloads: something to profile.
    PipelineProfile(subject::Profile),
    /// Serve a module as a contender.
    #[command(hide = true)]
    PipelineServe {
        /// The module.
        wasm: std::path::PathBuf,
    },
}

impl Command {
    /// Runs it, printing to standard output.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Pipeline(options) => measure::main(&options),
            Self::PipelineCounts(choice) => counts::table(&choice.workloads()?),
            Self::PipelineHot(options) => counts::hot(&options),
            Self::PipelineProfile(options) => subject::profile(&options),
            Self::PipelineServe { wasm } => subject::serve(&wasm),
        }
    }
}

/// Which workloads to run.
#[derive(clap::Args)]
pub struct Choice {
    /// The workloads, or the starts of their names
    #[arg(short, long, value_delimiter = ',', default_value = "sqlite,quickjs,zstd,bzip2")]
    workloads: Vec<String>,
}

impl Choice {
    fn workloads(&self) -> Result<Vec<&'static Workload>> {
        choose(&self.workloads, &[])?.into_iter().map(runnable).collect()
    }
}

fn runnable(workload: &'static Workload) -> Result<&'static Workload> {
    let name = workload.name;
    anyhow::ensure!(PROGRAMS.contains(&workload.program), "the front end cannot run {name}");
    Ok(workload)
}
