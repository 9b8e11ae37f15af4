//! Where an instruction's operands are, and the allocator's moves.

use super::{Emitter, Encode, Label};
use crate::convention::FLOAT;
use crate::instruction::{Anywhere, Area, Base, InRegister};
use crate::tables::Place;
use phinch_hir::{Inst, TrapCode};
use phinch_lir::Location;

/// Where a value is. A register goes by its number within its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Held {
    General(u8),
    Float(u8),
    /// This many bytes above the stack pointer.
    Stack(i32),
    Constant(u64),
}

impl<P: Encode> Emitter<'_, P> {
    #[inline]
    fn location(&self, position: usize) -> Location {
        self.allocation.locations[self.first_operand + position]
    }

    /// The number of an operand's register, within its class.
    #[inline]
    pub(crate) fn register(&self, operand: InRegister) -> u8 {
        let register = self.location(operand.0.into()).as_register();
        register.expect("the operand asked for a register").number()
    }

    #[inline]
    pub(crate) fn held(&self, operand: Anywhere) -> Held {
        self.resolve(self.location(operand.0.into()))
    }

    #[inline]
    fn resolve(&self, location: Location) -> Held {
        match (location.as_register(), location.as_slot()) {
            (Some(register), _) if register.class() == FLOAT => Held::Float(register.number()),
            (Some(register), _) => Held::General(register.number()),
            (_, Some(slot)) => Held::Stack(self.lists.slots[slot.index()]),
            _ => {
                let bits = location.as_constant().and_then(|value| self.lowered.constant(value));
                Held::Constant(bits.expect("only a constant is its own location"))
            }
        }
    }

    /// The register that an address counts from, and what must be added to its displacement.
    #[inline]
    pub(crate) fn base(&self, base: Base) -> (u8, i32) {
        match base {
            Base::Register(operand) => (self.register(operand), 0),
            Base::Frame(area) => (P::REGISTERS.stack_pointer, self.area(area)),
        }
    }

    #[inline]
    pub(super) fn area(&self, area: Area) -> i32 {
        match area {
            Area::Outgoing => 0,
            Area::Incoming => self.frame.size as i32,
            Area::Locals => self.frame.locals as i32,
        }
    }

    /// Says that the next instruction is this load or store, if that may fault.
    #[inline]
    pub(crate) fn may_fault(&mut self, access: Option<Inst>) {
        if access.is_some() {
            self.note_source(access);
            let trap = Some(TrapCode::OutOfBounds);
            self.lists.origins.push((self.code.mark(), access, trap, self.built));
        }
    }

    /// Where the runtime finds the operand at this position.
    pub(super) fn observed(&self, position: u32) -> Place {
        let value = self.lowered.all_operands()[self.first_operand + position as usize].value();
        match value.and_then(|value| self.lowered.constant(value)) {
            Some(bits) => Place::Constant(bits),
            None => self.place(self.location(position as usize)),
        }
    }

    pub(super) fn place(&self, location: Location) -> Place {
        match self.resolve(location) {
            Held::General(number) => Place::Register(number),
            Held::Float(number) => Place::Register(P::REGISTERS.first_float + number),
            Held::Stack(offset) => Place::Stack(offset as u32 + self.frame.request_bytes()),
            Held::Constant(bits) => Place::Constant(bits),
        }
    }

    /// The label of a word among the function's constants.
    pub(crate) fn pool(&mut self, bits: u64) -> Label {
        let label = self.code.label();
        self.lists.constants.push((label, bits));
        label
    }

    #[inline]
    pub(super) fn copy(&mut self, to: Location, from: Location) {
        P::copy(self, self.resolve(to), self.resolve(from));
    }
}
