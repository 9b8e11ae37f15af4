//! Reads any allocator's [`Output`] as an [`Allocation`], for the verifier.
//!
//! Needs: nothing of the output.
//! Gives: the same answer, or a fault that an `Allocation` could not express.
//!
//! The fixed stack slots are the first slots, and the spill slots follow them in order. regalloc2
//! names a run of spill slots by one of its ends, so one name may stand for runs of two sizes; the
//! second size gets a slot of its own, whose extent overlaps the first.

use super::input::Converted;
use super::rewrite::{NOWHERE, Rewriter};
use super::target::BYTES_PER_SLOT;
use super::{Error, OutputFault};
use alloc::vec::Vec;
use phinch_lir::{
    Allocation, Class, Constraint, Extent, Instruction, Location, Move, Operand, Register, Slot,
};
use regalloc2::{Edit, Inst, InstPosition, Output, PReg, ProgPoint, SpillSlot};

#[derive(Debug, Default)]
pub(super) struct Reader {
    allocation: Allocation,
    /// By spill slot, the size that it was first named with; 0 if it has not been.
    sizes: Vec<u16>,
}

impl Reader {
    pub(super) fn read(
        &mut self,
        converted: &Converted<'_>,
        output: &Output,
    ) -> Result<&Allocation, Error> {
        check_shape(converted, output).map_err(Error::BadOutput)?;
        self.allocation.clear();
        self.sizes.clear();
        let Allocation { locations, moves, extents, .. } = &mut self.allocation;
        let mut places =
            Places { converted, count: output.num_spillslots, sizes: &mut self.sizes, extents };
        match converted.rewritten {
            None => places.operands(output, locations),
            Some(rewriter) => places.rewritten_operands(rewriter, output, locations),
        }
        .and_then(|()| places.edits(output, moves))
        .map_err(Error::BadOutput)?;
        extents.sort_unstable_by_key(|extent| extent.slot);
        extents.dedup();
        Ok(&self.allocation)
    }
}

fn check_shape(converted: &Converted<'_>, output: &Output) -> Result<(), OutputFault> {
    let function = converted.function;
    let offsets = &output.inst_alloc_offsets;
    let fits = match converted.rewritten {
        Some(it) => output.allocs.len() == it.positions.len() && *offsets == it.offsets,
        None => {
            let pairs = function.operand_starts().zip(offsets);
            output.allocs.len() == function.all_operands().len()
                && offsets.len() == function.instruction_count()
                && pairs.fold(0, |difference, (ours, theirs)| difference | (ours ^ theirs)) == 0
        }
    };
    if fits { Ok(()) } else { Err(OutputFault::OperandCounts) }
}

/// Translates locations, and gathers the extents of the spill slots among them.
struct Places<'a> {
    converted: &'a Converted<'a>,
    /// The number of spill slots that the output says that it needs.
    count: usize,
    sizes: &'a mut Vec<u16>,
    extents: &'a mut Vec<Extent>,
}

impl Places<'_> {
    fn operands(&mut self, output: &Output, into: &mut Vec<Location>) -> Result<(), OutputFault> {
        // Nearly all are registers, so take them for that first.
        let table = &self.converted.target.locations;
        let mut are_registers = self.converted.target.fixed_slots.is_empty();
        into.extend(output.allocs.iter().map(|&alloc| {
            are_registers &= register_index(alloc) < Register::COUNT;
            table[register_index(alloc) % Register::COUNT]
        }));
        if !are_registers {
            let operands = self.converted.function.all_operands();
            for ((location, &alloc), &operand) in into.iter_mut().zip(&output.allocs).zip(operands)
            {
                if register_index(alloc) >= Register::COUNT || location.as_slot().is_some() {
                    *location = self.of_operand(alloc, operand)?;
                }
            }
        }
        Ok(())
    }

    fn rewritten_operands(
        &mut self,
        rewriter: &Rewriter,
        output: &Output,
        into: &mut Vec<Location>,
    ) -> Result<(), OutputFault> {
        let operands = self.converted.function.all_operands();
        // The defs that stand for clobbered slots are not in the output, and keep these.
        into.extend(operands.iter().map(|operand| match operand.constraint() {
            Constraint::FixedSlot(slot) => Location::slot(Slot::new(slot.into())),
            _ => Location::NONE,
        }));
        let mut unseen = 0;
        for (index, (&position, &alloc)) in
            rewriter.positions.iter().zip(&output.allocs).enumerate()
        {
            if position == NOWHERE {
                continue;
            }
            let location = self.of_operand(alloc, operands[position as usize])?;
            if position < unseen && into[position as usize] != location {
                let after = rewriter.offsets.partition_point(|&offset| offset as usize <= index);
                return Err(OutputFault::DefsDiffer(Inst::new(after - 1)));
            }
            into[position as usize] = location;
            unseen = unseen.max(position + 1);
        }
        Ok(())
    }

    fn edits(&mut self, output: &Output, into: &mut Vec<Move>) -> Result<(), OutputFault> {
        let function = self.converted.function;
        let mut blocks = function.blocks();
        let mut previous = ProgPoint::from_index(0);
        for &(point, Edit::Move { from, to }) in &output.edits {
            if point < core::mem::replace(&mut previous, point) {
                return Err(OutputFault::EditsOutOfOrder(point));
            }
            let mut next = point.inst().0 as usize;
            if next >= function.instruction_count() {
                return Err(OutputFault::EditOutsideBlock(point));
            }
            if point.pos() == InstPosition::After {
                while function.terminator(blocks[0]).index() < next {
                    blocks = &blocks[1..];
                }
                if function.terminator(blocks[0]).index() == next {
                    return Err(OutputFault::EditOutsideBlock(point));
                }
                next += 1;
            }
            // A move is as wide as its register.
            let index = register_index(from).min(register_index(to));
            let class =
                u8::try_from(index).map_or(Class::FIRST, |it| Register::from_index(it).class());
            into.push(Move::new(
                Instruction::new(next),
                self.of(to, class)?,
                self.of(from, class)?,
            ));
        }
        Ok(())
    }

    fn of_operand(
        &mut self,
        alloc: regalloc2::Allocation,
        operand: Operand,
    ) -> Result<Location, OutputFault> {
        match operand.value() {
            Some(value) => self.of(alloc, self.converted.function.class(value)),
            // A `PReg` named directly is a register to the verifier, whatever it stands for.
            None => Ok(u8::try_from(register_index(alloc))
                .map_or(Location::NONE, |index| Register::from_index(index).into())),
        }
    }

    #[inline]
    fn of(&mut self, alloc: regalloc2::Allocation, class: Class) -> Result<Location, OutputFault> {
        let target = self.converted.target;
        if let Some(&location) = target.locations.get(register_index(alloc)) {
            return Ok(location);
        }
        let first_slot = regalloc2::Allocation::stack(SpillSlot::new(0));
        let name = alloc.bits().wrapping_sub(first_slot.bits()) as usize;
        let size = target.slot_size(class);
        match self.sizes.get(name) {
            Some(&known) if u32::from(known) == size => {
                Ok(Location::slot(Slot::new(target.fixed_slots.len() + name)))
            }
            _ if name > SpillSlot::MAX => Ok(Location::NONE),
            _ => self.add_slot(name, class),
        }
    }

    fn add_slot(&mut self, name: usize, class: Class) -> Result<Location, OutputFault> {
        let target = self.converted.target;
        let (slot, size) = (SpillSlot::new(name), target.slot_size(class) as usize);
        let first = name.checked_sub(if self.converted.names_last_slot { size - 1 } else { 0 });
        let Some(first) = first.filter(|first| first + size <= self.count) else {
            return Err(OutputFault::SlotOutsideFrame { slot, size, count: self.count });
        };
        if size.is_power_of_two() && first % size != 0 {
            return Err(OutputFault::SlotMisaligned { slot, size });
        }
        if self.sizes.len() <= name {
            self.sizes.resize(name + 1, 0);
        }
        let mut index = target.fixed_slots.len() + name;
        match self.sizes[name] {
            0 => self.sizes[name] = size as u16,
            _ => index += self.count.min(SpillSlot::MAX + 1) * (1 + class.index()),
        }
        let bytes = |slots: usize| slots as u32 * BYTES_PER_SLOT;
        self.extents.push(Extent::new(Slot::new(index), bytes(first), bytes(size)));
        Ok(Location::slot(Slot::new(index)))
    }
}

/// The index of a `PReg`, and for anything else a number past them all. Unlike `as_reg`, it needs no
/// branch and cannot panic.
#[inline]
fn register_index(alloc: regalloc2::Allocation) -> usize {
    alloc.bits().wrapping_sub(regalloc2::Allocation::reg(PReg::from_index(0)).bits()) as usize
}
