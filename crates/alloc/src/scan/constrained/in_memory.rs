//! Places the operands of a constrained instruction that get no register.

use crate::demands::{Demand, Demands, Role};
use crate::scan::state::Scan;
use crate::sequence::Sequencer;
use crate::table::SparseMap;
use phinch_lir::Location;

#[derive(Debug, Default)]
pub(super) struct InMemory {
    /// The constants that have been put in their homes, which are good for this one instruction.
    pub(super) constants: SparseMap<()>,
}

fn operand_index(scan: &Scan<'_>, position: u32) -> usize {
    scan.facts.function.operand_range(scan.at.instruction()).start + position as usize
}

impl InMemory {
    /// Settles the operands that must be in memory, and those flexible ones that got no register
    /// and cannot just be read where they are.
    pub(super) fn fill(
        &mut self,
        scan: &mut Scan<'_>,
        demands: &mut Demands,
        moves: &mut Sequencer,
    ) {
        let mut filled = Location::NONE;
        for demand in &demands.fixed_slots {
            let Some(slot) = demand.location.as_slot() else { continue };
            let is_home = scan.facts.uses.barriers.is_home(slot.index() as u16, demand.result);
            if is_home && demand.role.writes() {
                let home = scan.draft.need_home(demand.result);
                (home.is_born_there, home.fixed) = (true, Some(slot));
            } else if is_home {
                scan.store(demand.value);
            } else if demand.role.reads() && filled != demand.location {
                filled = demand.location;
                moves.add(filled, scan.source(demand.value), demand.value);
            }
        }
        self.constants.clear();
        for demand in &mut demands.stack {
            self.place_in_home(scan, demand, moves);
        }
        for demand in demands.flexible.iter_mut().filter(|demand| demand.register().is_none()) {
            if demand.role.writes() || scan.value(demand.value).is_constant() {
                self.place_in_home(scan, demand, moves);
            }
        }
    }

    fn place_in_home(&mut self, scan: &mut Scan<'_>, demand: &mut Demand, moves: &mut Sequencer) {
        let Demand { value, result, .. } = *demand;
        demand.location = scan.home_for(operand_index(scan, demand.result_position), result);
        if demand.role.writes() {
            scan.draft.need_home(result).is_born_there = true;
        }
        if demand.role == Role::Tied {
            scan.home_for(operand_index(scan, demand.position), result);
            moves.add(demand.location, scan.source(value), value);
        } else if !scan.value(value).is_constant() {
            scan.store(value);
        } else if self.constants.get(value).is_none() {
            self.constants.push(value, ());
            scan.draft.need_home(value).is_born_there = true;
            moves.add(demand.location, scan.source(value), value);
        }
    }
}

/// Reads the remaining flexible inputs from wherever making way has left them.
pub(super) fn locate_flexible(scan: &mut Scan<'_>, demands: &mut [Demand]) {
    for demand in demands.iter_mut().filter(|demand| demand.location == Location::NONE) {
        demand.location = match scan.value(demand.value).register {
            Some(register) => register.into(),
            None => scan.home_for(operand_index(scan, demand.position), demand.value),
        };
    }
}
