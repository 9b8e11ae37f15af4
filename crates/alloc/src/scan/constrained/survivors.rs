//! Finds new places for the values that a constrained instruction pushes out of their registers.

use super::claims::Claims;
use crate::draft::Held;
use crate::palette::registers;
use crate::scan::state::Scan;
use crate::sequence::Sequencer;
use crate::table::Tape;
use crate::values::Fate;
use phinch_lir::RegisterSet;

#[derive(Debug, Default)]
pub(super) struct Survivors {
    /// Each with its distance, if that matters.
    displaced: Tape<(u32, Held)>,
}

impl Survivors {
    /// Adds the copies that fill the claimed registers and save whatever must outlast the early
    /// phase. Afterwards each value that does is in a register that lasts, or in its home.
    #[inline(never)]
    pub(super) fn make_way(&mut self, scan: &mut Scan<'_>, claims: &Claims, moves: &mut Sequencer) {
        let palette = scan.facts.palette;
        let clobbers = scan.facts.function.clobbers(scan.at.instruction());
        let destroyed = claims.written | palette.shadow(claims.written) | *clobbers;
        let early = claims.early | palette.shadow(claims.early);
        scan.registers.parked = scan.registers.parked - destroyed - early;
        let mut overwritten = early - claims.read;
        claims.read.iter().for_each(|register| {
            let value = claims.reader(register);
            if scan.value(value).register != Some(register) {
                overwritten.insert(register);
                moves.add(register.into(), scan.source(value), value);
            }
        });
        let displaced = *scan.registers.occupied() & (destroyed | overwritten);
        let copies = (claims.read & palette.allocatable) - destroyed;
        if !displaced.is_empty() {
            self.displaced.clear();
            displaced.iter().for_each(|register| {
                let held = scan.registers.held(register);
                self.displaced.push_if(scan.value(held.value()).fate != Fate::Dies, (0, held));
            });
            scan.registers.vacate(displaced);
            let refuges = palette.allocatable - destroyed - early;
            if self.displaced.len() > 1 && !(refuges - *scan.registers.occupied()).is_empty() {
                // Nearest use first, since there may not be registers for all.
                self.displaced
                    .iter_mut()
                    .for_each(|(distance, held)| *distance = scan.distance(*held));
                self.displaced.sort_unstable_by_key(|&(distance, held)| (distance, held.location));
            }
            for &(_, held) in self.displaced.iter() {
                rehouse(scan, claims, moves, held, [&copies, &refuges]);
            }
            scan.registers.note_lost(displaced);
        }

        // A value that was just loaded keeps the register, if the instruction leaves it alone.
        if let loaded = copies - *scan.registers.occupied()
            && !loaded.is_empty()
        {
            loaded.iter().for_each(|register| {
                let value = claims.reader(register);
                if scan.value(value).register.is_none() && scan.value(value).fate != Fate::Dies {
                    scan.registers.occupy(register, value, false);
                }
            });
        }
    }
}

#[inline]
fn rehouse(
    scan: &mut Scan<'_>,
    claims: &Claims,
    moves: &mut Sequencer,
    held: Held,
    [copies, refuges]: [&RegisterSet; 2],
) {
    let (value, is_dirty) = (held.value(), held.is_dirty());
    let Some(own) = held.location.as_register() else { return };
    let class = own.class();
    let vacant = refuges.mask(class) & !scan.registers.blocked(class);
    if let Some(copy) = registers(class, copies.mask(class)).find(|&it| claims.reader(it) == value)
    {
        scan.registers.occupy(copy, value, is_dirty);
    } else if vacant != 0 && scan.is_worth_a_move(value, is_dirty) {
        let refuge = scan.choose(value, class, vacant);
        moves.add(refuge.into(), held.location, value);
        scan.registers.note_read(held.location);
        scan.registers.occupy(refuge, value, is_dirty);
    } else if is_dirty {
        scan.emit_store(held);
    }
}
