//! The tables that `alloc` prints. A column appears if its contenders were measured.

use super::Contender::{self, Checker, Fastalloc, Ion, Phinch, Verified, Verifier};
use super::Measured;
use super::edits::KINDS;
use crate::allocation::modules::Module;
use crate::table::{Row, Table, number, ratio};
use std::fmt;

pub(super) struct Report {
    time: Table,
    speed: Table,
    memory: Table,
    edits: Table,
    edit_ratios: [(Contender, Table); 2],
}

impl Report {
    pub(super) fn new(rounds: u32) -> Self {
        let against_ion = |contender| {
            let title = format!(
                "{contender:?}'s edits over Ion's (in loops: weighted by 8 to the loop depth)"
            );
            (contender, Table::new(title))
        };
        Self {
            time: Table::new(format!("Nanoseconds per instruction, best of {rounds}")),
            speed: Table::new(
                "Times as fast (the verifier: on the functions that the checker is given)",
            ),
            memory: Table::new("Peak megabytes of a context that goes through the module"),
            edits: Table::new("Edits per 1,000 instructions"),
            edit_ratios: [Phinch, Fastalloc].map(against_ion),
        }
    }

    /// `checkable` is how many instructions regalloc2's checker was given.
    pub(super) fn add(&mut self, module: &Module, checkable: usize, results: &[Measured]) {
        let (name, instructions) = (&module.name, module.instructions() as f64);
        let find = |contender| results.iter().find(|result| result.contender == contender);
        self.time.push(name, time(module, checkable, results));

        let mut speed = Row::new();
        for contender in [Fastalloc, Phinch, Verified] {
            if let (Some(ion), Some(other)) = (find(Ion), find(contender)) {
                speed.push(ratio(format!("{contender:?} : Ion"), ion.seconds / other.seconds));
            }
        }
        if let (Some(checker), Some(verifier)) = (find(Checker), find(Verifier)) {
            let times = checker.checkable_seconds / verifier.checkable_seconds;
            speed.push(ratio("Verifier : Checker", times));
            speed.push(number("% checked", 100.0 * checkable as f64 / instructions, 1));
        }
        self.speed.push(name, speed);

        let megabytes =
            |result: &Measured| number(heading(result), result.peak_bytes as f64 / 1e6, 1);
        let mut memory: Row = results.iter().map(megabytes).collect();
        if let (Some(ion), Some(verified)) = (find(Ion), find(Verified)) {
            memory
                .push(ratio("Verified / Ion", verified.peak_bytes as f64 / ion.peak_bytes as f64));
        }
        self.memory.push(name, memory);

        let mut edits = Row::new();
        for result in [Ion, Phinch].into_iter().filter_map(find) {
            for (kind, count) in KINDS.iter().zip(result.edits.plain) {
                edits.push(number(
                    format!("{} {kind}", heading(result)),
                    1e3 * count / instructions,
                    1,
                ));
            }
            let unread = result.edits.percent_of_loads_unread();
            edits.push(number(format!("{} % loads unread", heading(result)), unread, 2));
        }
        self.edits.push(name, edits);
        for (contender, table) in &mut self.edit_ratios {
            if let (Some(ion), Some(other)) = (find(Ion), find(*contender)) {
                let plain = edit_ratios("", other.edits.plain, ion.edits.plain);
                let weighted = edit_ratios(" in loops", other.edits.weighted, ion.edits.weighted);
                table.push(name, [plain, weighted].concat());
            }
        }
    }
}

fn heading(result: &Measured) -> String {
    format!("{:?}", result.contender)
}

fn time(module: &Module, checkable: usize, results: &[Measured]) -> Row {
    let all = module.instructions();
    let mut row = vec![
        number("functions", module.functions.len() as f64, 0),
        number("instructions", all as f64, 0),
    ];
    for result in results {
        let instructions = if result.contender == Checker { checkable } else { all };
        row.push(number(heading(result), 1e9 * result.seconds / instructions as f64, 1));
    }
    row
}

fn edit_ratios(suffix: &str, ours: [f64; 3], ions: [f64; 3]) -> Row {
    let by_kind = (0..KINDS.len())
        .map(|kind| ratio(format!("{}{suffix}", KINDS[kind]), ours[kind] / ions[kind]));
    let all = ours.iter().sum::<f64>() / ions.iter().sum::<f64>();
    by_kind.chain([ratio(format!("all{suffix}"), all)]).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}{}{}", self.time, self.speed, self.memory, self.edits)?;
        self.edit_ratios.iter().try_for_each(|(_, table)| write!(out, "{table}"))
    }
}
