//! A program as Wasmtime compiled it.

use super::profile::Profile;
use crate::allocation::engine::{self, Engine, Side};
use crate::counting::Counted;
use anyhow::{Context, Result};
use bench_corpus::report::{Layout, Symbol};
use bench_corpus::{Program, data};
use std::path::PathBuf;

pub(super) struct Image {
    pub(super) side: Side,
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
    pub(super) layout: Layout,
}

impl Image {
    pub(super) fn compile(engine: &Engine, program: Program, side: Side) -> Result<Self> {
        let wasm = program.wasm()?;
        // Only Phinch's code depends on the whole engine, whose name is its hash.
        let allocator = (side == Side::Phinch).then_some(&engine.binary);
        let inputs = (data::read(&wasm)?, engine::compiler_fingerprint()?, allocator);
        let name = format!("{}-{}.cwasm", program.name(), side.name());
        let path = data::cached("images", &name, inputs, |image| {
            eprintln!("compiling {} with {side:?}", program.name());
            engine.compile(side, &wasm, image).map(drop)
        })
        .with_context(|| format!("cannot compile {} with {side:?}", program.name()))?;
        Ok(Self { side, bytes: data::read(&path)?, layout: engine.layout(&path)?, path })
    }

    /// The size of the WebAssembly functions, without padding or trampolines.
    pub(super) fn function_bytes(&self) -> usize {
        self.functions().iter().map(|function| function.bytes).sum()
    }

    pub(super) fn functions(&self) -> &[Symbol] {
        &self.layout.functions
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[self.layout.text_offset..]
    }

    pub(super) fn counted<'a>(&'a self, profile: &'a Profile) -> Counted<'a> {
        let compiler = if self.side == Side::Ion { "Ion" } else { "Phinch" };
        Counted {
            compiler,
            text: self.text(),
            functions: self.functions(),
            counts: &profile.counts,
        }
    }
}
