//! The stages of register allocation: the problem, and an answer with its chart and verdict.

use crate::flow::Flow;
use crate::listing::{Listing, Row};
use crate::model::{Drawing, Fault, Stage, Summary};
use crate::rejection::{self, Rejection};
use crate::source::Source;
use crate::{CHART_LIMIT, View, chart, residence};
use phinch_lir::text::Parsed;
use phinch_lir::{Allocation, Function, Site};
use phinch_verify::Verifier;

/// Makes [`View`]s of the functions of one `.lir` file, whose input is shown as it was written,
/// with its comments and line numbers.
///
/// ```
/// use phinch_view::{LirViewer, page};
///
/// let text = "machine {\n  class int 8: r0\n}\nfunc @f {\nb0:\n  ret ; at once\n}";
/// let parsed = &phinch_lir::text::parse(text)?[0];
/// let view = LirViewer::new(text).view(parsed, None);
/// assert!(page("Nothing", &[view]).to_string().contains("ret ; at once"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LirViewer<'a> {
    source: Source<'a>,
}

impl<'a> LirViewer<'a> {
    /// A viewer for the functions that were parsed from `text`.
    pub fn new(text: &'a str) -> Self {
        Self { source: Source::new(text) }
    }

    /// As [`View::lir`]. Without an `answer`, the allocation is the text's own, if it has one.
    pub fn view(&self, parsed: &Parsed, answer: Option<&Allocation>) -> View {
        let function = parsed.function();
        match (Listing::written(parsed, &self.source), answer, parsed.allocation()) {
            (Some(mut listing), None, Some(own)) => {
                let (mut drawing, stage) =
                    (Drawing::default(), listing.take_stage("Input", |_| None));
                add_judged(&mut drawing, stage, &listing, own);
                View::new(summary(function, Some(own)), drawing)
            }
            (Some(listing), _, _) => view(listing, answer),
            (None, _, own) => View::lir(function, answer.or(own)),
        }
    }

    /// As [`View::unallocated`].
    pub fn unallocated(&self, parsed: &Parsed, site: &Site, message: &str) -> View {
        let written = Listing::written(parsed, &self.source);
        unallocated(written.unwrap_or_else(|| Listing::new(parsed.function(), None)), site, message)
    }
}

pub(crate) fn view(mut problem: Listing<'_>, allocation: Option<&Allocation>) -> View {
    let mut drawing = Drawing::default();
    drawing.stages.push(problem.take_stage("Input", |_| None));
    if let Some(allocation) = allocation {
        add_allocated(&mut drawing, &problem, allocation);
    }
    View::new(summary(problem.function, allocation), drawing)
}

pub(crate) fn unallocated(mut problem: Listing<'_>, site: &Site, message: &str) -> View {
    let fault = Fault {
        title: "This function has no allocation",
        message: message.into(),
        marks: vec![(rejection::line_at(&problem, site), "fails here".into())],
        ..Fault::default()
    };
    let stages = vec![problem.take_stage("Input", |_| None)];
    let drawing = Drawing { stages, fault: Some(fault), ..Drawing::default() };
    View::new(summary(problem.function, None), drawing)
}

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
    let mut listing = Listing::new(problem.function, Some(allocation));
    let stage = listing.take_stage("Allocated", |row| match row {
        Row::Label(block) => Some(problem.label_line(block)),
        Row::Instruction(instruction) => Some(problem.line_of(instruction)),
        Row::Moves { .. } | Row::Other => None,
    });
    add_judged(drawing, stage, &listing, allocation);
    listing
}

/// Adds an allocated stage with its verdict, its chart, and a comment on each move.
fn add_judged(
    drawing: &mut Drawing,
    mut stage: Stage,
    listing: &Listing<'_>,
    allocation: &Allocation,
) {
    let (flow, index) = (Flow::new(listing, allocation), drawing.stages.len());
    let error = Verifier::new().verify(listing.function, allocation).err();
    let rejection = error.map(|error| rejection::explain(&flow, allocation, &error, index));
    if let Some(residence) = residence::trace(&flow, allocation, CHART_LIMIT) {
        let chart = drawing.chart.insert(chart::chart(listing, allocation, &residence, index));
        let mut last_line = None;
        for transfer in &chart.transfers {
            let names: Vec<&str> = transfer.values.iter().map(|&it| &*chart.values[it]).collect();
            let copy = (transfer.line, chart.lanes[transfer.to].name.clone());
            let carried = match rejection.as_ref().map(|it| it.carried.get(&copy)) {
                Some(Some(wrong)) => wrong.clone(),
                _ if names.is_empty() => "never read".into(),
                // The verifier stops at one fault, so nothing says that this is what it carries.
                Some(None) => format!("to be read as {}", names.join(" ")),
                None => names.join(" "),
            };
            let is_parallel = last_line.replace(transfer.line) == Some(transfer.line);
            let lead = if is_parallel { " ·" } else { "  ;" };
            stage.lines[transfer.line] += &format!("{lead} {} {carried}", transfer.kind);
        }
    } else {
        drawing.notice =
            Some("There is no chart: too many values are live in too many blocks.".into());
    }
    drawing.fault = rejection.map(|Rejection { fault, .. }| fault);
    drawing.stages.push(stage);
}
