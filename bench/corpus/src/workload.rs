//! What the programs are asked to do. Every workload is deterministic and takes a size.

use crate::Program;
use serde::{Deserialize, Serialize};

/// A job for one program.
pub struct Workload {
    /// Its name on the command line.
    pub name: &'static str,
    /// The program that runs it.
    pub program: Program,
    input: Input,
    counted_size: u32,
    timed_size: u32,
}

enum Input {
    /// A function of the program's driver.
    Driver(&'static str),
    /// A script for the program to interpret.
    Script(&'static str),
    /// TypeScript for esbuild to minify, repeated under fresh names.
    TypeScript(&'static str),
}

/// How much work to do.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// Some tens of millions of instructions: little enough for Valgrind.
    Counted,
    /// A fifth of `Timed`, for comparisons with many sides.
    Brief,
    /// Some tenths of a second.
    Timed,
}

/// All that a run depends on, beside the module.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Invocation {
    /// The command line, with the program's name first.
    pub arguments: Vec<String>,
    /// Standard input.
    pub stdin: String,
}

macro_rules! text {
    ($file:literal) => {
        include_str!(concat!("../scripts/", $file))
    };
}

/// Every workload.
#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = {
    use {Input::*, Program::*};
    &[
        Workload::new("sqlite-tables",    Sqlite,  Script(text!("tables.sql")),      600,    20_000),
        Workload::new("sqlite-compute",   Sqlite,  Script(text!("compute.sql")),     12,     500),
        Workload::new("quickjs-loops",    Quickjs, Script(text!("loops.js")),        2,      80),
        Workload::new("quickjs-objects",  Quickjs, Script(text!("objects.js")),      2,      80),
        Workload::new("quickjs-text",     Quickjs, Script(text!("text.js")),         2,      80),
        Workload::new("zstd-fast",        Zstd,    Driver("fast"),                   400,    16_000),
        Workload::new("zstd-best",        Zstd,    Driver("best"),                   24,     800),
        Workload::new("zstd-decompress",  Zstd,    Driver("decompress"),             100,    5_000),
        Workload::new("bzip2-compress",   Bzip2,   Driver("compress"),               50,     2_000),
        Workload::new("bzip2-decompress", Bzip2,   Driver("decompress"),             16,     600),
        Workload::new("esbuild-minify",   Esbuild, TypeScript(text!("module.ts")),   2,      150),
        Workload::new("ruby-objects",     Ruby,    Script(text!("objects.rb")),      2,      100),
        Workload::new("sha256",           Kernels, Driver("sha256"),                 3_000,  600_000),
        Workload::new("chacha",           Kernels, Driver("chacha"),                 6_000,  1_500_000),
        Workload::new("bignum",           Kernels, Driver("bignum"),                 10_000, 2_000_000),
        Workload::new("nbody",            Kernels, Driver("nbody"),                  600,    100_000),
        Workload::new("pendulum",         Kernels, Driver("pendulum"),               15_000, 2_000_000),
        Workload::new("calls",            Kernels, Driver("calls"),                  3,      300),
        Workload::new("simd-matrix",      Simd,    Driver("matrix"),                 30,     8_000),
        Workload::new("simd-filter",      Simd,    Driver("filter"),                 100,    15_000),
    ]
};

impl Workload {
    const fn new(
        name: &'static str,
        program: Program,
        input: Input,
        counted_size: u32,
        timed_size: u32,
    ) -> Self {
        Self { name, program, input, counted_size, timed_size }
    }

    /// The arguments and the input that run it at this scale.
    pub fn invocation(&self, scale: Scale) -> Invocation {
        let size = match scale {
            Scale::Counted => self.counted_size,
            Scale::Brief => self.timed_size / 5,
            Scale::Timed => self.timed_size,
        };
        let (arguments, stdin) = match self.input {
            Input::Driver(function) => (format!("{function} {size}"), String::new()),
            Input::Script(script) => (format!("script {size}"), script.to_owned()),
            Input::TypeScript(module) => (
                "--loader=ts --minify --target=es2017".to_owned(),
                (0..size).map(|copy| module.replace("Copy", &format!("Copy{copy}"))).collect(),
            ),
        };
        let command_line = format!("{} {arguments}", self.program.name());
        Invocation { arguments: command_line.split(' ').map(str::to_owned).collect(), stdin }
    }
}
