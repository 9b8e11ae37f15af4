//! A WebAssembly module as a contender: the front end, with the corpus's WASI.

use anyhow::Result;
use bench_corpus::Invocation;
use bench_corpus::contender::{Contender, Text, measured};
use bench_corpus::report::Ran;
use bench_corpus::wasi::{self, Wasi};
use bench_wasm::{Host, Instance, Module};
use phinch::hir::{Datum, Stop, TrapCode};
use phinch::jit::CallError;

/// How `proc_exit(0)` ends a run.
const EXITED_WELL: TrapCode = TrapCode::User(0);

pub(crate) struct Subject<'a>(pub(crate) Module<'a>);

impl Subject<'_> {
    fn text_address(&self) -> usize {
        self.0.functions().map(|(_, code)| code.as_ptr() as usize).min().unwrap_or(0)
    }
}

impl Contender for Subject<'_> {
    fn run(&self, invocation: Invocation) -> Result<Ran> {
        let mut instance = Instance::new(&self.0, System(Wasi::new(invocation)))?;
        let (result, seconds) = measured(|| instance.call("_start", &[]));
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
        Text::gather(self.text_address(), self.0.functions())
    }

    fn table_bytes(&self) -> usize {
        self.0.table_bytes()
    }

    fn phases(&self) -> Vec<(String, f64)> {
        let (ours, compiler) = (self.0.times(), self.0.times().compiler);
        let phases = [
            ("translate", ours.translate),
            ("ssa", ours.ssa),
            ("prepare", compiler.prepare),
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
