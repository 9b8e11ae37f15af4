//! Phinch as a contender: the front end, with the corpus's WASI.

use anyhow::Result;
use bench_contender::{Contender, Text};
use bench_corpus::clock::thread_seconds;
use bench_corpus::report::{Ran, Symbol};
use bench_corpus::wasi::{self, Wasi};
use bench_corpus::{Invocation, Scale, data};
use bench_wasm::{Host, Instance, Module};
use phinch::hir::{Datum, Stop, TrapCode};
use phinch::jit::{CallError, Options};
use std::path::Path;

/// How `proc_exit(0)` ends a run.
const EXITED_WELL: TrapCode = TrapCode::User(0);

/// The options of `pipeline-profile`.
#[derive(clap::Args)]
pub struct Profile {
    #[command(flatten)]
    choice: crate::Choice,
    /// How many times to compile each program
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    compile: u32,
    /// How many times to run each workload; its functions get names for `perf`
    #[arg(long, default_value_t = 0)]
    run: u32,
}

pub(crate) fn serve(wasm: &Path) -> Result<()> {
    let bytes = data::read(wasm)?;
    bench_contender::serve(|| Subject::compile(&bytes))
}

pub(crate) fn profile(options: &Profile) -> Result<()> {
    for workloads in options.choice.workloads()?.chunk_by(|a, b| a.program == b.program) {
        let bytes = data::read(&workloads[0].program.wasm()?)?;
        for _ in 1..options.compile {
            Subject::compile(&bytes)?;
        }
        let subject = Subject::compile(&bytes)?;
        for workload in workloads.iter().filter(|_| options.run > 0) {
            subject.0.write_perf_map()?;
            let mut best = f64::INFINITY;
            for _ in 0..options.run {
                best = best.min(subject.run(workload.invocation(Scale::Timed))?.seconds);
            }
            bench_harness::print(format!("{}: {:.1} ms\n", workload.name, 1e3 * best))?;
        }
    }
    Ok(())
}

struct Subject<'a>(Module<'a>);

impl<'a> Subject<'a> {
    fn compile(bytes: &'a [u8]) -> Result<Self> {
        Module::compile(bytes, &Options::new()).map(Self)
    }

    fn text_address(&self) -> usize {
        self.0.functions().map(|(_, code)| code.as_ptr() as usize).min().unwrap_or(0)
    }
}

impl Contender for Subject<'_> {
    fn run(&self, invocation: Invocation) -> Result<Ran> {
        let mut instance = Instance::new(&self.0, System(Wasi::new(invocation)))?;
        let start = thread_seconds();
        let result = instance.call("_start", &[]);
        let seconds = thread_seconds() - start;
        let Wasi { stdout, stderr, .. } = instance.host.0;
        if let Err(error) = result
            && error.downcast_ref().and_then(CallError::trap) != Some(EXITED_WELL)
        {
            let message = String::from_utf8_lossy(&stderr);
            return Err(error.context(format!("the program failed: {message}")));
        }
        Ok(Ran { output: String::from_utf8(stdout)?, seconds, text_address: self.text_address() })
    }

    fn text(&self) -> Text {
        let (start, mut text) = (self.text_address(), Text { bytes: vec![], functions: vec![] });
        for (name, code) in self.0.functions() {
            let (offset, bytes) = (code.as_ptr() as usize - start, code.len());
            text.bytes.resize(text.bytes.len().max(offset + bytes), 0);
            text.bytes[offset..][..bytes].copy_from_slice(code);
            text.functions.push(Symbol { name, offset, bytes });
        }
        text
    }

    fn phases(&self) -> Vec<(String, f64)> {
        let (ours, compiler) = (self.0.times(), self.0.times().compiler);
        let phases = [
            ("translate", ours.translate),
            ("ssa", ours.ssa + compiler.prepare),
            ("check", compiler.check),
            ("lower", compiler.lower),
            ("allocate", compiler.allocate),
            ("verify", compiler.verify),
            ("emit", compiler.emit),
            ("install", ours.install),
        ];
        phases.map(|(name, time)| (name.to_owned(), time.as_secs_f64())).into()
    }
}

struct System(Wasi);

impl Host for System {
    fn has_function(&self, module: &str, _: &str) -> bool {
        module == "wasi_snapshot_preview1"
    }

    fn call(
        &mut self,
        name: &str,
        memory: &mut [u8],
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let words = Vec::from_iter(arguments.iter().map(|argument| argument.bits()));
        if name == "proc_exit" {
            return Err(TrapCode::User(u16::try_from(words[0]).unwrap_or(u16::MAX)).into());
        }
        let errno = wasi::lookup(name)(&mut self.0, memory, &words).err().unwrap_or(0);
        Ok(vec![Datum::I32(errno.into())])
    }
}
