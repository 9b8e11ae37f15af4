//! Gives locations to the operands of blocks that never run.
//!
//! The client may still encode those instructions, so their constraints must hold. No value flows
//! through them, so they need no moves.

use crate::demands::Demands;
use crate::error::Error;
use crate::facts::Facts;
use crate::search::Search;
use crate::slots::Slots;
use core::cell::Cell;
use phinch_lir::Location;
use phinch_lir::limits::CLASSES;

#[derive(Debug, Default)]
pub(crate) struct Unreachable {
    demands: Demands,
    search: Search,
}

impl Unreachable {
    #[cold]
    pub(crate) fn place(
        &mut self,
        Facts { function, palette, flow, .. }: Facts<'_>,
        slots: &mut Slots,
        locations: &mut [Location],
    ) -> Result<(), Error> {
        let Self { demands, search } = self;
        let locations = Cell::from_mut(locations).as_slice_of_cells();
        let blocks = function.blocks().iter().filter(|&&block| flow.blocks[block].start == 0);
        for instruction in blocks.flat_map(|&block| function.instructions(block)) {
            let locations = &locations[function.operand_range(instruction)];
            demands.collect(function, instruction, locations)?;
            search.solve(function, palette, instruction, &mut demands.registers)?;
            let mut taken = [0; CLASSES];
            for demand in demands.stack.iter_mut().chain(&mut demands.flexible) {
                demand.location = slots.spare(demand.class, taken[demand.class.index()]);
                taken[demand.class.index()] += 1;
            }
            let lists =
                [&demands.fixed_slots, &demands.stack, &demands.flexible, &demands.registers];
            lists.into_iter().flatten().for_each(|demand| demand.answer(locations));
        }
        Ok(())
    }
}
