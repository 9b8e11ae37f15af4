//! A program in HIR's text form as a contender, on the collector of `phinch-runtime`.

use crate::only_heap::OnlyHeap;
use anyhow::{Context, Result};
use bench_corpus::Invocation;
use bench_corpus::contender::{self, Contender, Text, measured};
use bench_corpus::report::Ran;
use phinch::hir::{Datum, FuncId, Module};
use phinch::jit::{Code, Options, Program, compile_module};
use phinch::runtime::{Heap, HeapOptions};
use std::cell::RefCell;

pub(crate) fn serve(text: &str, options: Options) -> Result<()> {
    let mut module: Module = text.parse()?;
    let heap = Heap::new(module.types(), &HeapOptions::new());
    let options = options.object_model(heap.layout().clone());
    // These programs are small: a first compile would mostly measure the paging in of the compiler.
    compile_module(&mut module.clone(), &options)?;
    let (module, heap) = (&mut module, RefCell::new(OnlyHeap(heap)));
    contender::serve(move || {
        // The steps of `phinch::compile_trusted`, which would not tell the sizes.
        let (code, program) = (compile_module(module, &options)?, Program::new()?);
        let sizes = code.iter().map(|code| (code.function(), code.bytes().len())).collect();
        let table_bytes = code.iter().map(Code::table_bytes).sum();
        // SAFETY: the harness passes only its own programs, and they are compiled for `heap`.
        unsafe { program.install_trusted(module, code) }?;
        Ok(Subject { module, program, heap, sizes, table_bytes })
    })
}

struct Subject<'a> {
    module: &'a Module,
    program: Program,
    heap: RefCell<OnlyHeap>,
    sizes: Vec<(FuncId, usize)>,
    table_bytes: usize,
}

impl Subject<'_> {
    fn address(&self, function: FuncId) -> usize {
        self.program.code_address(function).expect("every function is installed") as usize
    }

    fn text_address(&self) -> usize {
        self.sizes.iter().map(|&(function, _)| self.address(function)).min().unwrap_or(0)
    }
}

impl Contender for Subject<'_> {
    fn run(&self, invocation: Invocation) -> Result<Ran> {
        let main = self.module.function_named("main").context("there is no @main")?;
        let size = Datum::I64(invocation.arguments.last().context("no size is given")?.parse()?);
        let heap = &mut *self.heap.borrow_mut();
        let (results, seconds) = measured(|| self.program.call(heap, main, &[size]));
        Ok(Ran { output: results?[0].to_string(), seconds, text_address: self.text_address() })
    }

    fn text(&self) -> Text {
        let functions = self.sizes.iter().map(|&(function, bytes)| {
            // SAFETY: the code is readable, and nothing replaces it while the program lives.
            let code = unsafe { std::slice::from_raw_parts(self.address(function) as _, bytes) };
            (self.module.function_name(function).to_owned(), code)
        });
        Text::gather(self.text_address(), functions)
    }

    fn table_bytes(&self) -> usize {
        self.table_bytes
    }
}
