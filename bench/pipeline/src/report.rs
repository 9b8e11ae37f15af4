//! The figures of `pipeline`, as tables or as JSON.

use crate::measure::Compiler::{self, Cranelift, Phinch};
use bench_contender::Compiled;
use bench_harness::table::{Row, Table, geometric_mean, number, ratio};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// The ratios are geometric means. All compare Phinch with Wasmtime at its default settings.
#[derive(Serialize)]
pub(crate) struct Report {
    /// Wasmtime's compile time over ours, by program.
    compile_speedup: f64,
    /// Our run time over Wasmtime's, by workload.
    run_time_ratio: f64,
    /// Our peak memory over Wasmtime's, by program.
    peak_memory_ratio: f64,
    rounds: u32,
    programs: Vec<ProgramFigures>,
}

#[derive(Serialize)]
pub(crate) struct ProgramFigures {
    pub(crate) name: String,
    pub(crate) compiled: BTreeMap<Compiler, Compiled>,
    pub(crate) workloads: Vec<WorkloadFigures>,
}

#[derive(Serialize)]
pub(crate) struct WorkloadFigures {
    pub(crate) name: &'static str,
    pub(crate) seconds: BTreeMap<Compiler, f64>,
}

impl Report {
    pub(crate) fn new(rounds: u32, programs: Vec<ProgramFigures>) -> Self {
        let ours_over_theirs = |figure: fn(&Compiled) -> f64| {
            let ratios = (programs.iter())
                .map(|it| figure(&it.compiled[&Phinch]) / figure(&it.compiled[&Cranelift]));
            geometric_mean(&Vec::from_iter(ratios))
        };
        let runs = programs.iter().flat_map(|program| &program.workloads);
        let runs = Vec::from_iter(runs.map(|run| run.seconds[&Phinch] / run.seconds[&Cranelift]));
        Self {
            compile_speedup: ours_over_theirs(|compiled| compiled.seconds).recip(),
            run_time_ratio: geometric_mean(&runs),
            peak_memory_ratio: ours_over_theirs(|compiled| compiled.peak_bytes as f64),
            rounds,
            programs,
        }
    }

    fn by_program(&self, title: &str, sense: Sense, figure: fn(&Compiled) -> f64) -> Table {
        let mut table = Table::new(title);
        for program in &self.programs {
            let figures = program.compiled.iter().map(|(&compiler, it)| (compiler, figure(it)));
            table.push(&program.name, row(&figures.collect(), sense));
        }
        table
    }

    fn phases(&self) -> Table {
        let mut table = Table::new(
            "Phinch's compile time by phase, in percent; `translate` includes validation",
        );
        for program in &self.programs {
            let phases = &program.compiled[&Phinch].phases;
            let total: f64 = phases.iter().map(|(_, seconds)| seconds).sum();
            let row = phases.iter().map(|(name, seconds)| number(name, 100.0 * seconds / total, 1));
            table.push(&program.name, row.collect());
        }
        table
    }

    fn runs(&self) -> Table {
        let mut table = Table::new("Run time in milliseconds; every run printed the same");
        for run in self.programs.iter().flat_map(|program| &program.workloads) {
            let figures = run.seconds.iter().map(|(&compiler, seconds)| (compiler, 1e3 * seconds));
            table.push(run.name, row(&figures.collect(), Sense::Share));
        }
        table
    }
}

/// Which way up a ratio to Cranelift is.
#[derive(Clone, Copy)]
enum Sense {
    Speedup,
    Share,
}

fn row(figures: &BTreeMap<Compiler, f64>, sense: Sense) -> Row {
    let numbers =
        figures.iter().map(|(compiler, &figure)| number(format!("{compiler:?}"), figure, 1));
    let others = figures.iter().filter(|(compiler, _)| **compiler != Cranelift);
    let ratios = others.map(|(compiler, figure)| match sense {
        Sense::Speedup => ratio(format!("{compiler:?}, speed-up"), figures[&Cranelift] / figure),
        Sense::Share => ratio(format!("{compiler:?} / Cranelift"), figure / figures[&Cranelift]),
    });
    numbers.chain(ratios).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tables = [
            self.by_program("Compile time in milliseconds", Sense::Speedup, |it| 1e3 * it.seconds),
            self.phases(),
            self.by_program("Peak memory while compiling, in megabytes", Sense::Share, |it| {
                it.peak_bytes as f64 / 1e6
            }),
            self.by_program("Kilobytes of code", Sense::Share, |it| it.code_bytes as f64 / 1e3),
            self.runs(),
        ];
        tables.iter().try_for_each(|table| table.fmt(out))?;
        writeln!(
            out,
            "\nBeside Wasmtime at its default settings, with one thread each and the best of {}, \
             Phinch\ncompiles {:.2}× as fast, in {:.2}× the memory, and its code runs {:.3}× as long.",
            self.rounds, self.compile_speedup, self.peak_memory_ratio, self.run_time_ratio
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(cranelift: f64, phinch: f64) -> ProgramFigures {
        let seconds = BTreeMap::from([(Cranelift, cranelift), (Phinch, phinch)]);
        let compiled = seconds.iter().map(|(&compiler, &seconds)| {
            (compiler, Compiled { seconds, peak_bytes: 1, code_bytes: 1, phases: Vec::new() })
        });
        let (name, compiled) = (String::new(), compiled.collect());
        ProgramFigures { name, compiled, workloads: vec![WorkloadFigures { name: "", seconds }] }
    }

    #[test]
    fn the_headline_figures_are_geometric_means_the_right_way_up() {
        let report = Report::new(1, vec![program(2.0, 1.0), program(8.0, 1.0)]);
        let json = serde_json::to_value(report).unwrap();
        let is_near = |key: &str, wanted: f64| (json[key].as_f64().unwrap() - wanted).abs() < 1e-9;
        assert!(is_near("compile_speedup", 4.0) && is_near("run_time_ratio", 0.25), "{json}");
    }
}
