//! The figures of a contest, as tables or as JSON.

use super::{Compiler, Pair};
use crate::table::{Row, Table, geometric_mean, number, ratio};
use bench_corpus::contender::Compiled;
use serde::Serialize;
use std::collections::BTreeMap;

/// The three ratios are geometric means, for the first pair.
#[derive(Serialize)]
pub(crate) struct Report {
    /// The peer's compile time over ours, by program.
    compile_speedup: f64,
    /// Our run time over the peer's, by workload.
    run_time_ratio: f64,
    /// Our peak memory over the peer's, by program.
    peak_memory_ratio: f64,
    pairs: Vec<Pair>,
    rounds: u32,
    programs: Vec<ProgramFigures>,
}

#[derive(Serialize)]
pub(super) struct ProgramFigures {
    pub(super) name: String,
    pub(super) compiled: BTreeMap<Compiler, Compiled>,
    pub(super) workloads: Vec<WorkloadFigures>,
}

#[derive(Serialize)]
pub(super) struct WorkloadFigures {
    pub(super) name: &'static str,
    /// Empty if it was not run.
    pub(super) seconds: BTreeMap<Compiler, f64>,
}

impl Report {
    pub(super) fn new(pairs: &[Pair], rounds: u32, programs: Vec<ProgramFigures>) -> Self {
        let (ours, theirs) = pairs[0];
        let ours_over_theirs = |figure: fn(&Compiled) -> f64| {
            let ratios = programs
                .iter()
                .map(|it| figure(&it.compiled[&ours]) / figure(&it.compiled[&theirs]));
            geometric_mean(&Vec::from_iter(ratios))
        };
        let runs = runs(&programs).map(|run| run.seconds[&ours] / run.seconds[&theirs]);
        Self {
            compile_speedup: ours_over_theirs(|compiled| compiled.seconds).recip(),
            run_time_ratio: geometric_mean(&Vec::from_iter(runs)),
            peak_memory_ratio: ours_over_theirs(|compiled| compiled.peak_bytes as f64),
            pairs: pairs.to_owned(),
            rounds,
            programs,
        }
    }

    pub(crate) fn compile_times(&self) -> Table {
        self.by_program("Compile time in milliseconds", Sense::Speedup, |it| 1e3 * it.seconds)
    }

    pub(crate) fn peak_memory(&self) -> Table {
        let title = "Peak memory while compiling, in megabytes";
        self.by_program(title, Sense::Share, |it| it.peak_bytes as f64 / 1e6)
    }

    pub(crate) fn code_sizes(&self) -> Table {
        self.by_program("Kilobytes of code", Sense::Share, |it| it.code_bytes as f64 / 1e3)
    }

    pub(crate) fn sizes_with_tables(&self) -> Table {
        let size = |it: &Compiled| (it.code_bytes + it.table_bytes) as f64 / 1e3;
        self.by_program("Kilobytes of code and tables", Sense::Share, size)
    }

    /// Of the first pair's first compiler.
    pub(crate) fn phases(&self) -> Table {
        let compiler = self.pairs[0].0;
        let mut table = Table::new(format!(
            "{compiler}: compile time by phase, in percent; `translate` includes validation"
        ));
        for program in &self.programs {
            let phases = &program.compiled[&compiler].phases;
            let total: f64 = phases.iter().map(|(_, seconds)| seconds).sum();
            let row = phases.iter().map(|(name, seconds)| number(name, 100.0 * seconds / total, 1));
            table.push(&program.name, row.collect());
        }
        table
    }

    pub(crate) fn run_times(&self) -> Table {
        let mut table = Table::new("Run time in milliseconds; every run printed the same");
        for run in runs(&self.programs) {
            table.push(run.name, self.row(Sense::Share, |compiler| 1e3 * run.seconds[&compiler]));
        }
        table
    }

    fn by_program(&self, title: &str, sense: Sense, figure: fn(&Compiled) -> f64) -> Table {
        let mut table = Table::new(title);
        for ProgramFigures { name, compiled, .. } in &self.programs {
            table.push(name, self.row(sense, |compiler| figure(&compiled[&compiler])));
        }
        table
    }

    /// The first peer's own figure, and each pair's ratio.
    fn row(&self, sense: Sense, figure: impl Fn(Compiler) -> f64) -> Row {
        let ratios = self.pairs.iter().map(|&(ours, theirs)| match sense {
            Sense::Speedup => {
                ratio(format!("{ours}, speed-up on {theirs}"), figure(theirs) / figure(ours))
            }
            Sense::Share => ratio(format!("{ours} / {theirs}"), figure(ours) / figure(theirs)),
        });
        let peer = self.pairs[0].1;
        [number(peer.to_string(), figure(peer), 2)].into_iter().chain(ratios).collect()
    }
}

fn runs(programs: &[ProgramFigures]) -> impl Iterator<Item = &WorkloadFigures> {
    programs.iter().flat_map(|program| &program.workloads).filter(|run| !run.seconds.is_empty())
}

/// Which way up a ratio is.
#[derive(Clone, Copy)]
enum Sense {
    Speedup,
    Share,
}

#[cfg(test)]
mod tests {
    use super::Compiler::{Cranelift, Phinch};
    use super::*;

    fn program(cranelift: f64, phinch: f64) -> ProgramFigures {
        let seconds = BTreeMap::from([(Cranelift, cranelift), (Phinch, phinch)]);
        let compiled = seconds.iter().map(|(&compiler, &seconds)| {
            let phases = Vec::new();
            (compiler, Compiled { seconds, peak_bytes: 1, code_bytes: 1, table_bytes: 0, phases })
        });
        let (name, compiled) = (String::new(), compiled.collect());
        ProgramFigures { name, compiled, workloads: vec![WorkloadFigures { name: "", seconds }] }
    }

    #[test]
    fn the_headline_figures_are_geometric_means_the_right_way_up() {
        let programs = vec![program(2.0, 1.0), program(8.0, 1.0)];
        let report = Report::new(&[(Phinch, Cranelift)], 1, programs);
        assert!(report.compile_times().to_string().ends_with(" 4.00× |\n"));
        assert!(report.run_times().to_string().ends_with(" 0.250× |\n"));
        let json = serde_json::to_value(report).unwrap();
        let is_near = |key: &str, wanted: f64| (json[key].as_f64().unwrap() - wanted).abs() < 1e-9;
        assert!(is_near("compile_speedup", 4.0) && is_near("run_time_ratio", 0.25), "{json}");
    }
}
