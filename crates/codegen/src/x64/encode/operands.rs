//! Operands as the assembler takes them, and the allocator's moves.

use super::Emitter;
use crate::code::Symbol;
use crate::emit::{Held, Reference};
use crate::instruction::{Anywhere, Size};
use crate::state::StateField;
use crate::x64::abi::{self, RSP};
use crate::x64::assembler::{Float, Integer, Memory, at, memory};
use crate::x64::instruction::{Address, Alu, Source};

#[inline]
pub(super) fn integer(held: Held) -> Integer {
    match held {
        Held::General(register) => Integer::Gpr(register),
        Held::Stack(offset) => Integer::Mem(at(RSP, offset)),
        _ => unreachable!("the operand asked for a general register or a slot"),
    }
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn anywhere(&self, operand: Anywhere) -> Integer {
        integer(self.held(operand))
    }

    #[inline]
    pub(super) fn integer(&mut self, source: Source) -> Integer {
        match source {
            Source::Operand(operand) => self.anywhere(operand),
            Source::Memory(address) => Integer::Mem(self.address(address)),
            Source::Immediate(_) => unreachable!("the instruction has no form for an immediate"),
        }
    }

    /// The register of a source that asked for one.
    #[inline]
    pub(super) fn general(&mut self, source: Source) -> u8 {
        let Integer::Gpr(register) = self.integer(source) else { unreachable!("it is in memory") };
        register
    }

    pub(super) fn float(&mut self, source: Source) -> Float {
        let Source::Operand(operand) = source else {
            let Integer::Mem(address) = self.integer(source) else { unreachable!("it is a load") };
            return Float::Mem(address);
        };
        match self.held(operand) {
            Held::Float(register) | Held::General(register) => Float::Xmm(register),
            Held::Stack(offset) => Float::Mem(at(RSP, offset)),
            Held::Constant(bits) => Float::Mem(self.pooled(bits)),
        }
    }

    /// The access must be the next instruction written.
    #[inline]
    pub(super) fn address(&mut self, address: Address) -> Memory {
        let (base, area) = self.base(address.base);
        let index = address.index.map(|(index, shift)| (self.register(index), shift));
        self.may_fault(address.fault);
        memory(base, index, area + address.displacement)
    }

    /// A word among the function's constants.
    pub(super) fn pooled(&mut self, bits: u64) -> Memory {
        let label = self.pool(bits);
        self.code.relative(Reference::Label(label))
    }

    pub(super) fn state(&mut self, field: StateField) -> Memory {
        match self.input.setting.pinned {
            Some(pinned) => at(pinned, field as i32),
            None => self.code.relative(Reference::Symbol(Symbol::State(field))),
        }
    }

    pub(super) fn float_scratch(&self) -> u8 {
        abi::float_scratch(self.input.setting.convention)
    }

    /// Always moves the whole word: a narrow value's upper half may be relied on.
    #[inline]
    pub(super) fn move_word(&mut self, to: Held, from: Held) {
        use Held::{Constant, Float, General, Stack};
        match (to, from) {
            (General(to), General(from)) => self.code.copy(to, from),
            (General(to), Stack(from)) => self.code.mov(Size::S64, to, Integer::Mem(at(RSP, from))),
            (Stack(to), General(from)) => self.code.store(Size::S64, at(RSP, to), from),
            (General(to), Constant(bits)) if self.memo.holds_flags => {
                self.code.constant_keeping_flags(to, bits);
            }
            (General(to), Constant(bits)) => self.code.constant(to, bits),
            (Float(to), Float(from)) => self.code.copy_float(to, from),
            (Float(to), Stack(from)) => self.code.load_float(Size::S64, to, at(RSP, from)),
            (Stack(to), Float(from)) => self.code.store_float(Size::S64, at(RSP, to), from),
            (Float(to), Constant(0)) => self.code.float_bits(Alu::Xor, to, to),
            (Float(to), Constant(bits)) => {
                let constant = self.pooled(bits);
                self.code.load_float(Size::S64, to, constant);
            }
            (Stack(to), Constant(bits)) => self.store_constant(to, bits),
            _ => unreachable!("no move goes to {to:?} from {from:?}"),
        }
    }

    fn store_constant(&mut self, slot: i32, bits: u64) {
        if let Ok(small) = i32::try_from(bits as i64) {
            return self.code.store_immediate(Size::S64, at(RSP, slot), small);
        }
        // The scratch register may be holding a value, in the middle of a cycle of moves.
        self.code.store_immediate(Size::S32, at(RSP, slot), bits as i32);
        self.code.store_immediate(Size::S32, at(RSP, slot + 4), (bits >> 32) as i32);
    }
}
