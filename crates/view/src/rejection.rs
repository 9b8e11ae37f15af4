//! Points at the lines and blocks that play a part in the verifier's verdict.

use crate::listing::Listing;
use crate::model::{Fault, Line};
use phinch_lir::{Allocation, Block, Site};
use phinch_verify::{Cause, Error, Found, MoveIndex};

pub(crate) fn line_at(listing: &Listing<'_>, site: &Site) -> Line {
    let function = listing.function;
    let instruction = site.instruction().filter(|it| it.index() < function.instruction_count());
    let block = site.block().filter(|it| it.index() < function.block_count());
    let label = block.map_or(0, |block| listing.label_line(block));
    instruction.map_or(label, |instruction| listing.line_of(instruction))
}

pub(crate) fn explain(
    listing: &Listing<'_>,
    allocation: &Allocation,
    error: &Error,
    stage: usize,
) -> Fault {
    let function = listing.function;
    let line = match *error.cause() {
        Cause::Move { index: MoveIndex::Inline(it), .. } => listing.move_line(allocation, it),
        Cause::Move { index: MoveIndex::OnEdge(it), .. } => listing.edge_move_line(allocation, it),
        _ => line_at(listing, error.site()),
    };
    let mut fault = Fault {
        title: "The verifier rejects this allocation",
        message: error.to_string(),
        stage,
        marks: vec![(line, "rejected here".into())],
        ..Fault::default()
    };
    let Cause::WrongValue { value, location, found, ref path, .. } = *error.cause() else {
        return fault;
    };
    let (value, place) = (function.show_value(value), |it| function.show_location(it));
    fault.marks[0].1 = format!("needs {value} in {}", place(location));
    fault.marks.extend(match found {
        Found::Clobbered { location, by, .. } => {
            Some((listing.line_of(by), format!("destroys {}", place(location))))
        }
        Found::Stale { location, safepoint, .. } => {
            Some((listing.line_of(safepoint), format!("this map omits {}", place(location))))
        }
        Found::Unwritten(location) => {
            let entry = listing.label_line(function.entry());
            Some((entry, format!("{} holds nothing yet", place(location))))
        }
        Found::Value(held) => function.defining_block(held).map(|block| {
            let defines = |&it: &_| {
                function.operands(it).iter().any(|it| it.is_def() && it.value() == Some(held))
            };
            let definition = function.instructions(block).find(defines);
            let line = definition.map_or(listing.label_line(block), |it| listing.line_of(it));
            (line, format!("defines {}, which is found instead", function.show_value(held)))
        }),
        _ => None,
    });
    fault.value = Some(value.to_string());
    fault.location = Some(place(location).to_string());
    fault.path = nodes_along(listing, path);
    fault
}

/// The path, with the blocks that were made for its edges.
fn nodes_along(listing: &Listing<'_>, path: &[Block]) -> Vec<usize> {
    let function = listing.function;
    let mut nodes = Vec::new();
    for (step, &block) in path.iter().enumerate() {
        nodes.push(listing.node_of(block));
        let onward =
            function.edges(block).find(|&it| path.get(step + 1) == Some(&function.target(it)));
        nodes.extend(onward.and_then(|edge| listing.node_on(edge)));
    }
    nodes
}
