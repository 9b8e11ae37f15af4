//! Writes Phinch's answer as regalloc2's [`Output`].
//!
//! Needs: the allocator's own answer, whose every spill slot has an extent.
//! Gives: an `Output` whose edits all come before instructions.

use super::Error;
use super::input::Converted;
use super::target::BYTES_PER_SLOT;
use alloc::vec::Vec;
use phinch_lir::{Allocation, Edge, Function, Instruction, Location, Register};
use regalloc2::{Edit, Inst, Output, PReg, ProgPoint, SpillSlot};

#[derive(Debug, Default)]
pub(super) struct Writer {
    /// By location. The registers' entries never change.
    table: Vec<regalloc2::Allocation>,
}

impl Writer {
    pub(super) fn write(
        &mut self,
        converted: &Converted<'_>,
        allocation: &Allocation,
        output: &mut Output,
    ) -> Result<(), Error> {
        let function = converted.function;
        if let Some(stranded) = allocation.edge_moves.first() {
            return Err(no_place(function, stranded.edge));
        }
        output.num_spillslots = self.lay_out_slots(converted, allocation)?;
        let table = &self.table[..];
        let none = regalloc2::Allocation::none();
        let translate = |location: Location| table.get(location.index()).copied().unwrap_or(none);

        output.allocs.clear();
        output.inst_alloc_offsets.clear();
        if let Some(rewriter) = converted.rewritten {
            let at = |&position: &u32| allocation.locations.get(position as usize).copied();
            output
                .allocs
                .extend(rewriter.positions.iter().map(|it| at(it).map_or(none, translate)));
            output.inst_alloc_offsets.extend(&rewriter.offsets);
        } else {
            output.allocs.extend(allocation.locations.iter().copied().map(translate));
            output.inst_alloc_offsets.extend(function.operand_starts());
        }
        output.edits.clear();
        output.edits.extend(allocation.moves.iter().map(|it| {
            (before(it.before), Edit::Move { from: translate(it.from), to: translate(it.to) })
        }));
        output.debug_locations.clear();
        output.debug_locations.extend(
            (allocation.debug_locations.iter())
                .map(|it| (it.label, before(it.start), before(it.end), translate(it.location))),
        );
        output.stats.edits_count = output.edits.len();
        Ok(())
    }

    /// Fills in the table's slots, and returns the size of the spill area in regalloc2's slots.
    fn lay_out_slots(
        &mut self,
        converted: &Converted<'_>,
        allocation: &Allocation,
    ) -> Result<usize, Error> {
        let table = &mut self.table;
        table.truncate(Register::COUNT);
        let registers = (table.len()..Register::COUNT).map(PReg::from_index);
        let fixed = &converted.target.fixed_slots[..converted.function.fixed_slot_count()];
        table.extend(registers.chain(fixed.iter().copied()).map(regalloc2::Allocation::reg));
        let mut total = 0;
        for extent in &allocation.extents {
            let first = (extent.offset / BYTES_PER_SLOT) as usize;
            let end = extent.end().div_ceil(BYTES_PER_SLOT.into()) as usize;
            if end > SpillSlot::MAX {
                return Err(Error::TooLarge { what: "spill slots", limit: SpillSlot::MAX });
            }
            total = total.max(end);
            let name = if converted.names_last_slot { end - 1 } else { first };
            table.resize(Location::slot(extent.slot).index(), regalloc2::Allocation::none());
            table.push(regalloc2::Allocation::stack(SpillSlot::new(name)));
        }
        Ok(total)
    }
}

#[inline]
fn before(instruction: Instruction) -> ProgPoint {
    ProgPoint::before(Inst::new(instruction.index()))
}

/// Conversion has refused such edges, unless the client's predecessors disagree with its
/// successors, or a jump into a join clobbers a register that the join needs.
#[cold]
fn no_place(function: &Function, edge: Edge) -> Error {
    let blocks = function.blocks();
    let source =
        blocks[blocks.partition_point(|&it| function.edges(it).indices().end <= edge.index())];
    match function.edges(source).len() {
        1 => Error::BranchIntoJoin(Inst::new(function.terminator(source).index())),
        _ => Error::CriticalEdge {
            from: regalloc2::Block::new(source.index()),
            to: regalloc2::Block::new(function.target(edge).index()),
        },
    }
}
