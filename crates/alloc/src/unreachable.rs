//! Gives locations to the operands of blocks that never run.
//!
//! The client may still encode those instructions, so their constraints must hold. No value flows
//! through them, so they need no moves.

use crate::Error;
use crate::demands::Demands;
use crate::flow::Flow;
use crate::search::Search;
use crate::slots::Slots;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Function, Location};

#[cold]
pub(crate) fn place(
    function: &Function,
    flow: &Flow,
    demands: &mut Demands,
    search: &mut Search,
    slots: &mut Slots,
    locations: &mut [Location],
) -> Result<(), Error> {
    let blocks = function.blocks().iter().filter(|&&block| flow.blocks[block].start == 0);
    for instruction in blocks.flat_map(|&block| function.instructions(block)) {
        let locations = &mut locations[function.operand_range(instruction)];
        demands.collect(function, instruction, locations)?;
        search.solve(function, instruction, &mut demands.registers)?;
        let mut taken = [0; CLASSES];
        for demand in demands.stack.iter_mut().chain(&mut demands.flexible) {
            demand.location = slots.spare(demand.class, taken[demand.class.index()]);
            taken[demand.class.index()] += 1;
        }
        let lists = [&demands.fixed_slots, &demands.stack, &demands.flexible, &demands.registers];
        lists.into_iter().flatten().for_each(|demand| demand.answer(locations));
    }
    Ok(())
}
