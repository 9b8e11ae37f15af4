//! Checks that an allocation's lists can be read at all.
//!
//! Needs: nothing.
//! Gives: a location for each operand, and lists that are sorted and lie inside the function, and
//! maps at safepoints only.

use crate::{Cause, EntryFault, Error, Input, List, SIZE_LIMIT};

pub(crate) fn check(input: Input<'_>) -> Result<(), Error> {
    first_fault(input).map_err(|cause| match cause {
        Cause::MapEntry { index, .. } => {
            Error::at(input, input.allocation.map_entries[index].at, cause)
        }
        _ => Error::anywhere(input, cause),
    })
}

/// The number of places where the allocation names a location.
pub(crate) fn size(input: Input<'_>) -> usize {
    let it = input.allocation;
    it.locations.len() + it.moves.len() + it.edge_moves.len() + it.map_entries.len()
}

fn first_fault(input: Input<'_>) -> Result<(), Cause> {
    let Input { function, allocation } = input;
    let (expected, found) = (function.all_operands().len(), allocation.locations.len());
    if expected != found {
        return Err(Cause::LocationCount { expected, found });
    }
    if size(input) + allocation.extents.len() > SIZE_LIMIT {
        let what = "operands, moves, map entries and extents";
        return Err(Cause::TooLarge { what, limit: SIZE_LIMIT });
    }
    let (instructions, edges) = (function.instruction_count(), function.edge_count());
    sorted(List::Moves, &allocation.moves, instructions, |it| it.before.index())?;
    sorted(List::EdgeMoves, &allocation.edge_moves, edges, |it| it.edge.index())?;
    sorted(List::MapEntries, &allocation.map_entries, instructions, |it| it.at.index())?;
    if let Some(index) = allocation.map_entries.iter().position(|it| !function.is_safepoint(it.at))
    {
        return Err(Cause::MapEntry { index, fault: EntryFault::NoSafepoint });
    }
    match allocation.extents.windows(2).position(|pair| pair[0].slot >= pair[1].slot) {
        Some(before) => Err(Cause::Unsorted { list: List::Extents, index: before + 1 }),
        None => Ok(()),
    }
}

fn sorted<T>(list: List, items: &[T], end: usize, key: impl Fn(&T) -> usize) -> Result<(), Cause> {
    if let Some(before) = items.windows(2).position(|pair| key(&pair[0]) > key(&pair[1])) {
        return Err(Cause::Unsorted { list, index: before + 1 });
    }
    match items.last() {
        Some(last) if key(last) >= end => Err(Cause::OutOfRange { list, index: items.len() - 1 }),
        _ => Ok(()),
    }
}
