//! Reads an instruction's operands in order, and writes the allocator's moves.

use super::Emitter;
use crate::code::Symbol;
use crate::tables::Place;
use crate::x64::abi::{self, FLOAT, RSP};
use crate::x64::assembler::{Float, Integer, Memory, at, memory};
use crate::x64::buffer::Target;
use crate::x64::instruction::{Address, Alu, Base, Size, Source};
use phinch_hir::TrapCode;
use phinch_lir::{self as lir, Location};

impl Emitter<'_> {
    #[inline]
    pub(super) fn location(&mut self) -> Location {
        self.next_operand += 1;
        self.allocation.locations[self.next_operand - 1]
    }

    /// The number of the next operand's register, within its class.
    #[inline]
    pub(super) fn register(&mut self) -> u8 {
        self.location().as_register().expect("the operand asked for a register").number()
    }

    #[inline]
    pub(super) fn anywhere(&mut self) -> Integer {
        let location = self.location();
        match location.as_register() {
            Some(register) => Integer::Gpr(register.number()),
            None => Integer::Mem(at(RSP, self.slot(location))),
        }
    }

    #[inline]
    pub(super) fn integer(&mut self, source: Source) -> Integer {
        match source {
            Source::Operand => self.anywhere(),
            Source::Memory(address) => Integer::Mem(self.address(address)),
            Source::Immediate(_) => unreachable!("the instruction has no form for an immediate"),
        }
    }

    pub(super) fn float(&mut self, source: Source) -> Float {
        if let Source::Memory(address) = source {
            return Float::Mem(self.address(address));
        }
        let location = self.location();
        match (location.as_register(), location.as_constant()) {
            (Some(register), _) => Float::Xmm(register.number()),
            (_, Some(value)) => Float::Mem(self.pooled(self.bits(value))),
            _ => Float::Mem(at(RSP, self.slot(location))),
        }
    }

    #[inline]
    pub(super) fn address(&mut self, address: Address) -> Memory {
        let (base, area) = match address.base {
            Base::Operand => (self.register(), 0),
            Base::Outgoing => (RSP, 0),
            Base::Incoming => (RSP, self.frame.size + 8),
            Base::Locals => (RSP, self.frame.locals),
        };
        let index = address.shift.map(|shift| (self.register(), shift));
        if address.fault.is_some() {
            // An instruction reads all its operands just before the access is written.
            let origin = (self.code.mark(), address.fault, Some(TrapCode::OutOfBounds));
            self.buffers.origins.push(origin);
        }
        memory(base, index, area + address.displacement)
    }

    /// Where the runtime finds the next operand.
    pub(super) fn observed(&mut self) -> Place {
        let value = self.lowered.all_operands()[self.next_operand].value();
        let location = self.location();
        match value.and_then(|value| self.lowered.constant(value)) {
            Some(bits) => Place::Constant(bits),
            None => self.place(location),
        }
    }

    pub(super) fn place(&self, location: Location) -> Place {
        match location.as_register() {
            Some(register) => Place::Register(abi::index_of(register)),
            None => Place::Stack(self.slot(location) as u32 / 8),
        }
    }

    #[inline]
    fn slot(&self, location: Location) -> i32 {
        self.buffers.slots[location.as_slot().expect("the operand takes no constant").index()]
    }

    fn bits(&self, constant: lir::Value) -> u64 {
        self.lowered.constant(constant).expect("only a constant is its own location")
    }

    /// A word among the function's constants.
    pub(super) fn pooled(&mut self, bits: u64) -> Memory {
        let label = self.code.label();
        self.buffers.constants.push((label, bits));
        self.code.relative(Target::Label(label))
    }

    /// A field of the program's [`State`](crate::state::State).
    pub(super) fn state(&mut self, offset: usize) -> Memory {
        self.code.relative(Target::Symbol(Symbol::State, offset as i32))
    }

    /// Always moves the whole word: a narrow value's upper half may be relied on.
    #[inline]
    pub(super) fn copy(&mut self, to: Location, from: Location) {
        match (to.as_register(), from.as_register()) {
            (Some(to), Some(from)) if to.class() == FLOAT => {
                self.code.copy_float(to.number(), from.number());
            }
            (Some(to), Some(from)) => self.code.copy(to.number(), from.number()),
            (None, Some(from)) if from.class() == FLOAT => {
                self.code.store_float(Size::S64, at(RSP, self.slot(to)), from.number());
            }
            (None, Some(from)) => self.code.store(Size::S64, at(RSP, self.slot(to)), from.number()),
            (Some(to), None) => self.fill(to, from),
            (None, None) => self.store_constant(self.slot(to), from),
        }
    }

    fn fill(&mut self, to: lir::Register, from: Location) {
        let (number, is_float) = (to.number(), to.class() == FLOAT);
        match from.as_constant().map(|value| self.bits(value)) {
            Some(0) if is_float => self.code.float_bits(Alu::Xor, number, number),
            Some(bits) if is_float => {
                let constant = self.pooled(bits);
                self.code.load_float(Size::S64, number, constant);
            }
            Some(bits) => self.code.constant(number, bits),
            None if is_float => self.code.load_float(Size::S64, number, at(RSP, self.slot(from))),
            None => self.code.mov(Size::S64, number, Integer::Mem(at(RSP, self.slot(from)))),
        }
    }

    fn store_constant(&mut self, slot: i32, from: Location) {
        let bits = self.bits(from.as_constant().expect("no move goes from a slot to a slot"));
        if let Ok(small) = i32::try_from(bits as i64) {
            return self.code.store_immediate(Size::S64, at(RSP, slot), small);
        }
        // The scratch register may be holding a value, in the middle of a cycle of moves.
        self.code.store_immediate(Size::S32, at(RSP, slot), bits as i32);
        self.code.store_immediate(Size::S32, at(RSP, slot + 4), (bits >> 32) as i32);
    }
}
