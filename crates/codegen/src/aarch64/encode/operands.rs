//! Operands as the assembler takes them, and the allocator's moves.

use super::Emitter;
use crate::aarch64::abi::{SECOND_SCRATCH, SP, ZERO};
use crate::aarch64::assembler::{Alu, Memory, Right, Transfer, Way};
use crate::aarch64::immediates::Amount;
use crate::aarch64::instruction::{Address, OrZero};
use crate::emit::Held;
use crate::instruction::{InRegister, Size};

pub(super) const NOTHING: Right = Right::Amount(Amount::ZERO);

impl Emitter<'_> {
    #[inline]
    pub(super) fn or_zero(&self, operand: OrZero) -> u8 {
        operand.map_or(ZERO, |operand| self.register(operand))
    }

    #[inline]
    pub(super) fn right(&self, right: Right<InRegister>) -> Right {
        match right {
            Right::Amount(amount) => Right::Amount(amount),
            Right::Mask(mask) => Right::Mask(mask),
            Right::Shifted(it, shift, count) => Right::Shifted(self.register(it), shift, count),
            Right::Extended(it, extension, count) => {
                Right::Extended(self.register(it), extension, count)
            }
        }
    }

    #[inline]
    pub(super) fn access(&mut self, transfer: Transfer, register: u8, address: Address) {
        let (base, area) = self.base(address.base);
        let offset = area + address.displacement;
        let memory = match address.index {
            None => self.code.reach(transfer, base, offset),
            Some((index, extension, shift))
                if offset == 0 && (shift == 0 || shift == transfer.size as u8) =>
            {
                Memory::indexed(base, self.register(index), extension, shift != 0)
            }
            Some((index, extension, shift)) => {
                let index = Right::Extended(self.register(index), extension, shift);
                self.code.alu(Alu::Add, Size::S64, SECOND_SCRATCH, base, index);
                self.code.reach(transfer, SECOND_SCRATCH, offset)
            }
        };
        self.may_fault(address.fault);
        self.code.transfer(transfer, register, memory);
    }

    /// Always moves the whole word: a narrow value's upper half may be relied on.
    #[inline]
    pub(super) fn move_word(&mut self, to: Held, from: Held) {
        use Held::{Constant, Float, General, Stack};
        let (way, register, slot) = match (to, from) {
            _ if to == from => return,
            (General(to), General(from)) => return self.code.copy(Size::S64, to, from),
            (General(to), Constant(bits)) => return self.code.constant(to, bits),
            (Float(to), Float(from)) => return self.code.float_unary(0, Size::S64, to, from),
            (Float(to), Constant(bits)) => return self.code.float_constant(to, bits),
            (General(to), Stack(from)) => (Way::Load, to, from),
            (Float(to), Stack(from)) => (Way::LoadFloat, to, from),
            (Stack(to), General(from)) => (Way::Store, from, to),
            (Stack(to), Float(from)) => (Way::StoreFloat, from, to),
            (Stack(to), Constant(0)) => (Way::Store, ZERO, to),
            (Stack(to), Constant(bits)) => {
                self.code.constant(SECOND_SCRATCH, bits);
                (Way::Store, SECOND_SCRATCH, to)
            }
            _ => unreachable!("no move goes to {to:?} from {from:?}"),
        };
        self.code.transfer_at(way.of(Size::S64), register, SP, slot);
    }
}
