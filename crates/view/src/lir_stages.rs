//! The stages of register allocation: the problem, and an answer with its chart and verdict.

use crate::listing::{Listing, Row};
use crate::model::{Drawing, Summary};
use crate::{CHART_LIMIT, chart, rejection, residence};
use phinch_lir::{Allocation, Function};
use phinch_verify::Verifier;

pub(crate) fn summary(function: &Function, allocation: Option<&Allocation>) -> Summary {
    let counts = allocation.map(Allocation::counts).unwrap_or_default();
    Summary {
        name: function.show_name().to_string(),
        instructions: function.instruction_count(),
        blocks: function.block_count(),
        spills: counts.stores,
        reloads: counts.loads,
        moves: counts.moves,
        fault: None,
    }
}

/// Adds the stage that follows the one made from `problem`.
pub(crate) fn add_allocated<'a>(
    drawing: &mut Drawing,
    problem: &Listing<'a>,
    allocation: &Allocation,
) -> Listing<'a> {
    let (function, index) = (problem.function, drawing.stages.len());
    let mut listing = Listing::new(function, Some(allocation));
    let mut stage = listing.take_stage("Allocated", |row| match row {
        Row::Label(block) => Some(problem.label_line(block)),
        Row::Instruction(instruction) => Some(problem.line_of(instruction)),
        Row::Move { .. } | Row::Other => None,
    });
    if let Err(error) = Verifier::new().verify(function, allocation) {
        drawing.fault = Some(rejection::explain(&listing, allocation, &error, index));
    }
    if let Some(residence) = residence::trace(&listing, allocation, CHART_LIMIT) {
        let chart = drawing.chart.insert(chart::chart(&listing, &residence, index));
        for transfer in &chart.transfers {
            let names: Vec<&str> = transfer.values.iter().map(|&it| &*chart.values[it]).collect();
            let carried = if names.is_empty() { "never read".into() } else { names.join(" ") };
            stage.lines[transfer.line] += &format!("  ; {} {carried}", transfer.kind);
        }
    } else {
        drawing.notice = Some(format!(
            "There is no chart: the values that are live on each edge add up to more than \
             {CHART_LIMIT}."
        ));
    }
    drawing.stages.push(stage);
    listing
}
