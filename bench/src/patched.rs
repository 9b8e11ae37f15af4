//! Wasmtime after `phinch patch` beside stock Wasmtime: one program, with one set of settings.

use crate::contest::Compiler::{Patched, Stock};
use crate::contest::{Binaries, Effort, Job, Process, Report};
use crate::table::{Table, number};
use crate::workloads::choose;
use anyhow::Result;
use bench_corpus::{Program, Scale, data};
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The workloads, or the starts of their names
    #[arg(short, long, value_delimiter = ',', default_value = "sqlite,quickjs,zstd,bzip2")]
    workloads: Vec<String>,
    #[command(flatten)]
    effort: Effort,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    binaries: Binaries,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let Options { workloads, effort, json, binaries } = options;
    let jobs = Job::of_workloads(&choose(workloads, &[])?, Program::USUAL_LEVEL, Scale::Brief)?;
    let report = Report::measure(binaries, &[(Patched, Stock)], &[], &jobs, *effort)?;
    if *json {
        return crate::print(serde_json::to_string_pretty(&report)? + "\n");
    }
    crate::print(shares(binaries, &jobs)?)?;
    let tables =
        [Report::compile_times, Report::peak_memory, Report::code_sizes, Report::run_times];
    tables.iter().try_for_each(|table| crate::print(table(&report)))
}

/// Compiles each program once more, with a log. A row for each reason follows the program's own.
fn shares(binaries: &Binaries, jobs: &[Job]) -> Result<Table> {
    let mut table = Table::new("Functions that Phinch compiles, trampolines included");
    let file = data::folder("logs")?.join(format!("{}.log", std::process::id()));
    for job in jobs {
        data::write(&file, "")?;
        Process::start(binaries.command(Patched, &[], &job.module)?.env("PHINCH_LOG", &file))?
            .finish()?;
        let log = String::from_utf8(data::read(&file)?)?;
        let mut counts = BTreeMap::<Option<&str>, f64>::new();
        log.lines().for_each(|line| *counts.entry(line.splitn(3, ' ').nth(2)).or_default() += 1.0);
        let total: f64 = counts.values().sum();
        for (reason, count) in counts {
            let name = reason.map_or(job.name.clone(), |reason| format!("… but not for {reason}"));
            table.push(
                name,
                vec![number("Functions", count, 0), number("%", 100.0 * count / total, 2)],
            );
        }
    }
    std::fs::remove_file(file).ok();
    Ok(table)
}
