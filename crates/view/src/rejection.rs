//! Points at the lines and blocks that play a part in the verifier's verdict.

use crate::flow::{Demand, Flow};
use crate::listing::{Listing, Row};
use crate::model::{Fault, Line, TICKS};
use phinch_lir::{Allocation, Block, Location, Site, Value};
use phinch_verify::{Cause, Error, Found, MoveIndex};
use rustc_hash::FxHashMap;

/// How many steps the search for the move that overwrites a value may take.
const SEARCH_LIMIT: usize = 1 << 20;

pub(crate) struct Rejection {
    pub(crate) fault: Fault,
    /// What each move that brings the wrong content carries, in words; by its line and the name of
    /// its destination.
    pub(crate) carried: FxHashMap<(Line, String), String>,
}

pub(crate) fn line_at(listing: &Listing<'_>, site: &Site) -> Line {
    let function = listing.function;
    let instruction = site.instruction().filter(|it| it.index() < function.instruction_count());
    let block = site.block().filter(|it| it.index() < function.block_count());
    let label = block.map_or(listing.header, |block| listing.label_line(block));
    instruction.map_or(label, |instruction| listing.line_of(instruction))
}

pub(crate) fn explain(
    flow: &Flow<'_>,
    allocation: &Allocation,
    error: &Error,
    stage: usize,
) -> Rejection {
    let (listing, function) = (flow.listing, flow.listing.function);
    // Its line and destination.
    let find_move = |index| match index {
        MoveIndex::Inline(it) => (listing.move_line(allocation, it), allocation.moves[it].to),
        MoveIndex::OnEdge(it) => {
            (listing.edge_move_line(allocation, it), allocation.edge_moves[it].to)
        }
        _ => (listing.header, Location::NONE),
    };
    let line = match *error.cause() {
        Cause::Move { index, .. } => find_move(index).0,
        _ => line_at(listing, error.site()),
    };
    let mut fault = Fault {
        title: "The verifier rejects this allocation",
        message: error.to_string(),
        stage,
        marks: vec![(line, "rejected here".into())],
        ..Fault::default()
    };
    let mut carried = FxHashMap::default();
    let Cause::WrongValue { value, location, found, ref path, ref moves, .. } = *error.cause()
    else {
        return Rejection { fault, carried };
    };
    let (name, place) = (|it| function.show_value(it), |it| function.show_location(it));
    fault.marks[0].1 = format!("needs {} in {}", name(value), place(location));
    let mut moves: Vec<_> = moves.iter().map(|&(it, wanted)| (find_move(it), wanted)).collect();
    let origin = origin(listing, allocation, found, path, moves.first().map(|it| it.0.0));
    // A move that spoils the content is its origin, and does not carry it.
    moves.retain(|it| origin.as_ref().is_none_or(|origin| origin.0 != it.0.0));

    let before: Vec<_> =
        moves.iter().map(|&(copy, wanted)| demand_before(listing, copy, wanted)).collect();
    let overwriter = flow.first_met(&before, SEARCH_LIMIT);
    for (index, &((line, to), wanted)) in moves.iter().enumerate() {
        let content = match found {
            Found::Value(held) => name(held).to_string(),
            Found::Stale { .. } => "a stale address".into(),
            _ => "garbage".into(),
        };
        let (wanted, to) = (name(wanted), place(to));
        if carried.insert((line, to.to_string()), format!("{content}, not {wanted}")).is_some() {
            continue;
        }
        match overwriter == Some(index) && matches!(found, Found::Value(_)) {
            true => {
                fault.marks.insert(1, (line, format!("overwrites {wanted} in {to} with {content}")))
            }
            false => fault.marks.push((line, format!("brings {content} to {to}"))),
        }
    }
    fault.origin = origin.as_ref().map(|it| it.0);
    // Where no move overwrites the value, the origin is the likeliest cause.
    let rank = if overwriter.is_some() && matches!(found, Found::Value(_)) { 2 } else { 1 };
    let rank = rank.min(fault.marks.len());
    fault.marks.splice(rank..rank, origin);
    fault.value = Some(name(value).to_string());
    fault.location = Some(place(location).to_string());
    fault.path = nodes_along(listing, path);
    Rejection { fault, carried }
}

/// That what the move on `line` writes over is `value`.
fn demand_before(
    listing: &Listing<'_>,
    (line, location): (Line, Location),
    value: Value,
) -> Demand {
    Demand { node: listing.node_at(line), tick: line * TICKS, location, value }
}

/// The line that the wrong content comes from, and what happens there.
fn origin(
    listing: &Listing<'_>,
    allocation: &Allocation,
    found: Found,
    path: &[Block],
    first_move: Option<Line>,
) -> Option<(Line, String)> {
    let function = listing.function;
    let place = |location| function.show_location(location);
    let overlapped = |lost: Location, by: Location| {
        let writes = |&line: &Line| match listing.rows[line] {
            Row::Instruction(it) => {
                let locations = allocation.operand_locations(function, it);
                let mut operands = function.operands(it).iter().zip(locations);
                operands.any(|(operand, &at)| operand.is_def() && at == by)
            }
            _ => listing.copies(line).iter().any(|&(to, _)| to == by),
        };
        let lines = listing.nodes[listing.node_of(*path.first()?)].lines.clone();
        let line = first_move.into_iter().chain(lines.rev()).find(writes)?;
        Some((line, format!("{} overlaps {}", place(by), place(lost))))
    };
    Some(match found {
        Found::Clobbered { location, by, .. } => {
            (listing.line_of(by), format!("destroys {}", place(location)))
        }
        Found::Stale { location, safepoint, .. } => {
            (listing.line_of(safepoint), format!("this map omits {}", place(location)))
        }
        Found::Unwritten(location) => {
            (listing.label_line(function.entry()), format!("{} holds nothing yet", place(location)))
        }
        Found::Value(held) => {
            let block = function.defining_block(held)?;
            let defines = |&it: &_| {
                function.operands(it).iter().any(|it| it.is_def() && it.value() == Some(held))
            };
            let definition = function.instructions(block).find(defines);
            let line = definition.map_or(listing.label_line(block), |it| listing.line_of(it));
            (line, format!("defines {}, which is found instead", function.show_value(held)))
        }
        Found::WrongClass(slot) if slot.as_slot().is_some() => {
            (first_move?, format!("{} is moved as another class", place(slot)))
        }
        Found::WrongClass(register) => {
            (first_move?, format!("{} is of another class", place(register)))
        }
        Found::Overlapped { slot, by, .. } => overlapped(slot.into(), by.into())?,
        Found::Overwritten { register, by, .. } => overlapped(register.into(), by.into())?,
        _ => return None,
    })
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
