//! Checks that an allocation's lists can be read at all.
//!
//! Needs: nothing.
//! Gives: a location for each operand, lists that are sorted and lie inside the function, and at
//! most one map for each safepoint and none elsewhere.

use crate::cause::{Cause, EntryFault, List};
use crate::error::Error;
use crate::input::{Input, SIZE_LIMIT};
use phinch_lir::Instruction;

pub(crate) fn check(input: Input<'_>) -> Result<(), Error> {
    first_fault(input).map_err(|cause| match cause {
        Cause::MapEntry { index, .. } => {
            Error::at(input, input.allocation.map_entries[index].at, cause)
        }
        Cause::SharedMap { index } => {
            Error::at(input, input.allocation.shared_maps[index].at, cause)
        }
        _ => Error::anywhere(input, cause),
    })
}

/// Refuses an answer that is too large once `more` entries of shared maps are counted again.
pub(crate) fn check_size(input: Input<'_>, more: usize) -> Result<(), Cause> {
    if input.size() + input.allocation.extents.len() + more > SIZE_LIMIT {
        let what = "operands, moves, map entries and extents";
        return Err(Cause::TooLarge { what, limit: SIZE_LIMIT });
    }
    Ok(())
}

fn first_fault(input: Input<'_>) -> Result<(), Cause> {
    let Input { function, allocation } = input;
    let (expected, found) = (function.all_operands().len(), allocation.locations.len());
    if expected != found {
        return Err(Cause::LocationCount { expected, found });
    }
    check_size(input, 0)?;
    let (instructions, edges) = (function.instruction_count(), function.edge_count());
    let (entries, shared) = (&allocation.map_entries, &allocation.shared_maps);
    sorted(List::Moves, &allocation.moves, instructions, |it| it.before.index())?;
    sorted(List::EdgeMoves, &allocation.edge_moves, edges, |it| it.edge.index())?;
    sorted(List::MapEntries, entries, instructions, |it| it.at.index())?;
    if let Some(index) = entries.iter().position(|it| !function.is_safepoint(it.at)) {
        return Err(Cause::MapEntry { index, fault: EntryFault::NoSafepoint });
    }
    ordered(List::Extents, &allocation.extents, |one, next| one.slot < next.slot)?;
    ordered(List::SharedMaps, shared, |one, next| one.at < next.at)?;
    sorted(List::SharedMaps, shared, instructions, |it| it.at.index())?;
    let has_entries = |at: Instruction| entries.binary_search_by_key(&at, |it| it.at).is_ok();
    let may_share = |at| function.is_safepoint(at) && !has_entries(at);
    match shared.iter().position(|it| !(may_share(it.at) && has_entries(it.owner))) {
        Some(index) => Err(Cause::SharedMap { index }),
        None => Ok(()),
    }
}

/// Whether keys never fall, and stay below `end`.
fn sorted<T>(list: List, items: &[T], end: usize, key: impl Fn(&T) -> usize) -> Result<(), Cause> {
    ordered(list, items, |one, next| key(one) <= key(next))?;
    match items.last() {
        Some(last) if key(last) >= end => Err(Cause::OutOfRange { list, index: items.len() - 1 }),
        _ => Ok(()),
    }
}

fn ordered<T>(list: List, items: &[T], precedes: impl Fn(&T, &T) -> bool) -> Result<(), Cause> {
    match items.array_windows().position(|[one, next]| !precedes(one, next)) {
        Some(before) => Err(Cause::Unsorted { list, index: before + 1 }),
        None => Ok(()),
    }
}
