//! What the generated code executes, counted by Callgrind: figures with no noise, for tuning.

use crate::process::{Process, build_peer};
use anyhow::{Context, Result};
use bench_contender::Text;
use bench_corpus::{Scale, Workload, data, tool};
use bench_harness::run::{Count, Counted, callgrind, hot, same_output, take_counts};
use bench_harness::table::Table;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;

#[derive(Serialize, Deserialize)]
struct Profile {
    output: String,
    text: Text,
    counts: Vec<Count>,
}

pub(crate) fn table(workloads: &[&Workload]) -> Result<()> {
    let peer = build_peer()?;
    let mut table = Table::new(
        "Executed in generated code, Phinch over Cranelift (pairs: per 1,000 of Cranelift's instructions)",
    );
    for workload in workloads {
        table.push(workload.name, Counted::compare(&counted(&profiles(&peer, workload)?)));
    }
    bench_harness::print(table)
}

pub(crate) fn hot(options: &hot::Options) -> Result<()> {
    let workload = crate::runnable(options.workload()?)?;
    options.print(&counted(&profiles(&build_peer()?, workload)?))
}

fn counted([cranelift, phinch]: &[Profile; 2]) -> [Counted<'_>; 2] {
    [("Cranelift", cranelift), ("Phinch", phinch)].map(
        |(compiler, Profile { text, counts, .. })| Counted {
            compiler,
            text: &text.bytes,
            functions: &text.functions,
            counts,
        },
    )
}

fn profiles(peer: &Path, workload: &Workload) -> Result<[Profile; 2]> {
    let wasm = workload.program.wasm()?;
    let lock = data::read(&data::bench_folder().join("peer/Cargo.lock"))?;
    let name = format!("{}-stock.cwasm", workload.program.name());
    let image = data::cached("images", &name, (&wasm, lock), |image| {
        tool::output(Command::new(peer).arg("save").args([&wasm, image])).map(drop)
    })?;
    let ours = std::env::current_exe()?;
    let cranelift = profile(workload, "stock", &image, peer, "load", &image)?;
    let phinch =
        profile(workload, "whole", (data::read(&ours)?, &wasm), &ours, "pipeline-serve", &wasm)?;
    same_output(workload, &cranelift.output, &phinch.output)?;
    Ok([cranelift, phinch])
}

/// `code` is all that the machine code depends on.
fn profile(
    workload: &Workload,
    side: &str,
    code: impl std::hash::Hash,
    binary: &Path,
    subcommand: &str,
    module: &Path,
) -> Result<Profile> {
    let inputs = (code, workload.invocation(Scale::Counted));
    let path =
        data::cached("profiles", &format!("{}-{side}.json", workload.name), inputs, |path| {
            let dump = path.with_added_extension("callgrind");
            let mut process = Process::start(callgrind(binary, &dump).arg(subcommand).arg(module))?;
            let (ran, text) = (process.run(workload.invocation(Scale::Counted))?, process.text()?);
            process.finish()?;
            let counts = take_counts(&dump, ran.text_address..ran.text_address + text.bytes.len())?;
            data::write(path, serde_json::to_vec(&Profile { output: ran.output, text, counts })?)
        })
        .with_context(|| format!("cannot count {}", workload.name))?;
    Ok(serde_json::from_slice(&data::read(&path)?)?)
}
