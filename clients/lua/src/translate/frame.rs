//! Lua's registers as Phinch's variables.
//!
//! A register is *dirty* while Lua's stack may lack its value. It is stored before other code runs, and
//! is in the frame state of each exit until then. So a loop that calls nothing stores nothing.

use super::Translator;
use crate::bytecode::{Operand, Position, Register};
use crate::layout::*;
use crate::registers::Registers;
use phinch::hir::{Access, Builder, Conversion, Region, Repr, Type, Value, Variable, Width};

pub(super) const SLOT: i64 = size_of::<Slot>() as i64;
/// Every guard names each dirty register, and the processor could not hold more anyway.
const MOST_DIRTY: usize = 20;

/// A value's parts. The last two are the same bits, and whichever is not used is never computed.
#[derive(Clone, Copy)]
pub(super) struct Parts<T> {
    pub(super) tag: T,
    pub(super) bits: T,
    pub(super) float: T,
    /// Whether `float` is the better form to keep.
    pub(super) is_float: bool,
}

pub(super) type Variables = Parts<Variable>;
pub(super) type Tagged = Parts<Value>;

impl Variables {
    pub(super) fn new(b: &mut Builder<'_>) -> Self {
        let (tag, bits) = (b.i32(NIL.into()), b.i64(0));
        let [tag, bits, float] = [tag, bits, b.f64(0.0)].map(|initial| {
            let variable = b.declare(b.function().repr(initial));
            b.set(variable, initial);
            variable
        });
        Self { tag, bits, float, is_float: false }
    }
}

/// What is known of the variables at some point of the code.
#[derive(Clone, Copy, Default)]
pub(super) struct Cache {
    pub(super) dirty: Registers,
    /// Those that are likely to hold floats.
    pub(super) floats: Registers,
}

impl Cache {
    /// The dirty registers that are too many. The lowest are the oldest.
    pub(super) fn excess(self) -> Registers {
        self.dirty.take(self.dirty.count().saturating_sub(MOST_DIRTY)).collect()
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self { dirty: self.dirty | other.dirty, floats: self.floats | other.floats }
    }
}

impl Translator<'_> {
    pub(super) fn in_region(&self, offset: i32, region: Region) -> Access {
        Access::at(offset).in_region(region)
    }

    pub(super) fn control(&self, offset: i32) -> Access {
        self.in_region(offset, self.regions.control)
    }

    pub(super) fn structure(&self, offset: i32) -> Access {
        self.in_region(offset, self.regions.structure)
    }

    pub(super) fn pointer(&mut self, bits: Value) -> Value {
        self.b.convert(Conversion::Bitcast, Repr::Ptr, bits)
    }

    /// The value whose bits are an `i64` or an `f64`.
    pub(super) fn tagged(&mut self, tag: Tag, bits: Value) -> Tagged {
        let (tag, is_float) = (self.b.i32(tag.into()), tag == FLOAT);
        if is_float {
            Parts {
                tag,
                bits: self.b.convert(Conversion::Bitcast, Repr::I64, bits),
                float: bits,
                is_float,
            }
        } else {
            Parts {
                tag,
                bits,
                float: self.b.convert(Conversion::Bitcast, Repr::F64, bits),
                is_float,
            }
        }
    }

    /// `place` is where the slot is, and in which region.
    pub(super) fn load_slot(&mut self, address: Value, place: Access) -> Tagged {
        let [bits, float] = [Type::I64, Type::F64].map(|ty| self.b.load(ty, address, place));
        Parts { tag: self.b.load(Type::I32, address, tag_of(place)), bits, float, is_float: false }
    }

    pub(super) fn store_slot(&mut self, address: Value, place: Access, value: Tagged) {
        self.b.store(address, place, value.payload());
        self.b.store(address, tag_of(place), value.tag);
    }

    /// Counts from the function's own slot, so register 0 is at 1.
    pub(super) fn place(&self, slot: usize) -> Access {
        let is_captured = slot > 0 && self.job.outline.captured.contains(slot - 1);
        let region = if is_captured { self.regions.upvalues } else { self.regions.registers };
        self.in_region(slot as i32 * SLOT as i32, region)
    }

    pub(super) fn address(&mut self, register: Register) -> Value {
        self.b.add(self.base, (register as i64 + 1) * SLOT)
    }

    /// The upvalue, and the slot that it has or points to.
    pub(super) fn upvalue(&mut self, index: usize) -> (Value, Value) {
        let place = self.structure(at!(Closure.upvalues) + 8 * index as i32);
        let upvalue = self.b.load(Type::PTR, self.closure, place);
        (upvalue, self.b.load(Type::PTR, upvalue, self.structure(at!(Upvalue.slot))))
    }

    pub(super) fn read(&mut self, operand: Operand) -> Tagged {
        match operand {
            Operand::Register(register) if self.job.outline.in_memory.contains(register) => {
                let value = self.load_slot(self.base, self.place(register + 1));
                Parts { is_float: self.cache.floats.contains(register), ..value }
            }
            Operand::Register(register) => {
                let Variables { tag, bits, float, .. } = self.variables[register];
                let [tag, bits, float] = [tag, bits, float].map(|it| self.b.get(it));
                Parts { tag, bits, float, is_float: self.cache.floats.contains(register) }
            }
            Operand::Constant(Slot { tag, bits }) => {
                // The bits of nil and of a boolean mean nothing.
                let bits = if tag & TYPE > FALSE { bits } else { 0 };
                let [bits, float] = [Repr::I64, Repr::F64].map(|repr| self.b.literal(repr, bits));
                Parts { tag: self.b.i32(tag.into()), bits, float, is_float: tag == FLOAT }
            }
            Operand::Upvalue(index) => {
                let slot = self.upvalue(index).1;
                let value = self.load_slot(slot, self.in_region(0, self.regions.upvalues));
                Parts { is_float: self.site.operands[0].only() == Some(FLOAT), ..value }
            }
        }
    }

    /// Reads an operand that must have this tag.
    pub(super) fn expect(&mut self, operand: Operand, tag: Tag) -> Tagged {
        let value = self.read(operand);
        let has_tag = self.b.eq(value.tag, i64::from(tag));
        self.require(has_tag);
        if let Operand::Register(register) = operand {
            self.assume(register, tag);
        }
        Parts { tag: self.b.i32(tag.into()), is_float: tag == FLOAT, ..value }
    }

    pub(super) fn assume(&mut self, register: Register, tag: Tag) {
        self.b.set(self.variables[register].tag, i64::from(tag));
        self.cache.floats.set(register, tag == FLOAT);
    }

    fn assign(&mut self, register: Register, value: Tagged) {
        let Variables { tag, bits, float, .. } = self.variables[register];
        for (variable, part) in [(tag, value.tag), (bits, value.bits), (float, value.float)] {
            self.b.set(variable, part);
        }
        self.cache.floats.set(register, value.is_float);
    }

    pub(super) fn write(&mut self, register: Register, value: Tagged) {
        self.assign(register, value);
        if self.job.outline.in_memory.contains(register) {
            self.store_slot(self.base, self.place(register + 1), value);
        } else {
            self.cache.dirty.set(register, true);
        }
    }

    pub(super) fn write_number(&mut self, register: Register, number: Value) {
        let is_float = self.b.function().repr(number) == Repr::F64;
        let value = self.tagged(if is_float { FLOAT } else { INTEGER }, number);
        self.write(register, value);
    }

    pub(super) fn copy(&mut self, register: Register, operand: Operand) {
        let value = self.read(operand);
        self.write(register, value);
    }

    pub(super) fn store_registers(&mut self, registers: Registers) {
        for register in registers {
            let value = self.read(Operand::Register(register));
            self.store_slot(self.base, self.place(register + 1), value);
        }
        self.cache.dirty = self.cache.dirty - registers;
    }

    /// Makes the stack what the interpreter's would be before the present instruction.
    pub(super) fn flush(&mut self) {
        self.store_registers(self.cache.dirty & self.job.outline.kept[self.position]);
        self.cache.dirty = Registers::NONE;
    }

    pub(super) fn reload(&mut self, registers: Registers) {
        for register in registers - self.job.outline.in_memory {
            let value = self.load_slot(self.base, self.place(register + 1));
            self.assign(register, value);
        }
        self.cache.dirty = self.cache.dirty - registers;
    }

    /// Follows a call that may have run Lua code, and has written those registers.
    pub(super) fn after_call(&mut self, written: Registers) {
        self.leave_if_trapped();
        self.reload_written(written);
    }

    pub(super) fn reload_written(&mut self, written: Registers) {
        let outline = self.job.outline;
        let successors = outline.code[self.position].successors();
        let kept = successors.fold(Registers::NONE, |all, position| all | outline.kept[position]);
        self.reload(written & kept);
    }

    pub(super) fn is_trapped(&mut self) -> Value {
        // It is in no region, because a signal may set it: so it is read on every trip.
        let trap = self.b.load(Type::I32, self.frame, at!(Frame.trap));
        self.b.ne(trap, 0)
    }

    /// Nothing is dirty, and the position is saved.
    pub(super) fn leave_if_trapped(&mut self) {
        let is_trapped = self.is_trapped();
        let may_stay = self.b.not(is_trapped);
        self.go_on_if(may_stay, self.leave);
    }

    pub(super) fn address_of(&self, position: Position) -> i64 {
        self.job.proto.code.wrapping_add(position) as i64
    }

    pub(super) fn save_position(&mut self, position: Position) {
        self.b.store(self.frame, self.control(at!(Frame.position)), self.address_of(position));
    }

    /// Makes ready for a helper that may allocate, and so collect or fail.
    pub(super) fn publish(&mut self) {
        self.flush();
        self.save_position(self.job.outline.code[self.position].next);
    }

    pub(super) fn frame_state(&mut self, position: Position) -> Vec<Value> {
        let (jit, version) = (self.job.link.jit as i64, i64::from(self.job.version));
        let mut state = self.b.values((jit, self.thread, version));
        for register in self.cache.dirty & self.job.outline.kept[position] {
            let value = self.read(Operand::Register(register));
            state.extend([self.b.i32(register as i32), value.tag, value.payload()]);
        }
        state
    }
}

impl Tagged {
    fn payload(self) -> Value {
        if self.is_float { self.float } else { self.bits }
    }
}

/// The tag of the slot or node at that place.
pub(super) fn tag_of(place: Access) -> Access {
    let tag = Access::at(place.offset() + at!(Slot.tag)).narrow(Width::U8);
    place.region().map_or(tag, |region| tag.in_region(region))
}
