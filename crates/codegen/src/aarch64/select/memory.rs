//! Addressing modes, loads and stores.

use super::Lowering;
use crate::aarch64::assembler::Way;
use crate::aarch64::instruction::{Aarch64, Address, Op};
use crate::instruction::{Base, Size};
use crate::lower::{At, Mode, Select};
use phinch_hir::{Access, Repr, Value, Width};

impl Lowering<'_> {
    #[inline]
    fn address(&mut self, at: At, access: Access, size: Size) -> Address {
        let plain =
            |base| Address { base, index: None, displacement: access.offset(), fault: None };
        let address = match at {
            At::Address(address) => address,
            At::Lowered(base) => return plain(Base::Register(self.read(base))),
            At::Frame(area) => return plain(Base::Frame(area)),
        };
        let mut mode = self.mode(address, access.offset());
        let is_one_instruction =
            |(_, shift): (Value, u8)| mode.displacement == 0 && (shift == 0 || shift == size as u8);
        if !mode.index.is_none_or(is_one_instruction) {
            // A sum that others need too is better added up once than by each of them.
            let (sum, displacement) = self.without_constants(address, 0, access.offset());
            if !self.survey.has_one_use(sum) {
                mode = Mode { base: sum, index: None, displacement };
            }
        }
        let (base, displacement) = self.use_base(mode);
        let index = mode.index.map(|(index, shift)| {
            let (index, extension) = self.extended(index);
            (self.in_register(index), extension, shift)
        });
        Address { base, index, displacement, fault: self.note_access(access) }
    }

    #[inline]
    pub(super) fn load_value(&mut self, at: At, access: Access, result: Value) {
        let repr = self.func.repr(result);
        let size = Size::from_bytes(access.bytes(repr));
        let way = match (access.width().is_some_and(Width::is_signed), Size::of(repr)) {
            _ if repr.is_float() => Way::LoadFloat,
            (true, Size::S64) => Way::LoadSignedTo64,
            (true, _) if size < Size::S32 => Way::LoadSignedTo32,
            _ => Way::Load,
        };
        let (address, result) = (self.address(at, access, size), self.result(result));
        let loaded = if repr == Repr::Bool { self.temporary(repr) } else { result };
        let register = Some(self.write(loaded));
        self.add(Op::Transfer { transfer: way.of(size), register, address });
        if repr == Repr::Bool {
            let is_set = Aarch64::is_true(self.read(loaded));
            Aarch64::set(self, is_set, result);
        }
    }

    #[inline]
    pub(super) fn store_value(&mut self, at: At, access: Access, value: Value) {
        let repr = self.func.repr(value);
        let size = Size::from_bytes(access.bytes(repr));
        let (address, register) = (self.address(at, access, size), self.or_zero(value));
        let way = if repr.is_float() && register.is_some() { Way::StoreFloat } else { Way::Store };
        self.add(Op::Transfer { transfer: way.of(size), register, address });
    }
}
