//! How often each instruction of an image runs.

use super::image::Image;
use crate::allocation::engine::{self, Engine};
use crate::counting::callgrind::{self, Count, Dump};
use anyhow::{Result, ensure};
use bench_corpus::{Invocation, Scale, Workload, data};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub(super) output: String,
    /// In order of offset. The host's own code is left out.
    pub(super) counts: Vec<Count>,
}

impl Profile {
    pub(super) fn take(engine: &Engine, image: &Image, workload: &Workload) -> Result<Self> {
        ensure!(cfg!(target_arch = "x86_64"), "counting needs an x86-64 machine");
        let invocation = workload.invocation(Scale::Counted);
        let inputs =
            (&image.bytes, &invocation, engine::host_fingerprint()?, callgrind::FINGERPRINT);
        let name = format!("{}-{}.json", workload.name, image.side.name());
        let path = data::cached("profiles", &name, inputs, |path| {
            eprintln!("counting {} on {:?}", workload.name, image.side);
            let profile =
                Self::count(engine, image, &invocation, &path.with_added_extension("callgrind"))?;
            data::write(path, serde_json::to_vec(&profile)?)
        })?;
        Ok(serde_json::from_slice(&data::read(&path)?)?)
    }

    fn count(engine: &Engine, image: &Image, invocation: &Invocation, dump: &Path) -> Result<Self> {
        let ran = engine::run_with(
            callgrind::command(&[], &engine.binary, dump),
            &image.path,
            invocation,
        )?;
        let text = ran.text_address..ran.text_address + image.layout.text_bytes;
        let counts = Dump::take(dump)?.generated(text)?;
        Ok(Self { output: ran.output, counts })
    }
}
