//! The instructions that do not change control flow.

use super::machine::{Machine, invalid};
use super::{Datum, Host, Roots, Stop, arithmetic};
use crate::entity::Inst;
use crate::ir::{Access, Condition, Function, Op, TrapCode};
use crate::text::mnemonic;
use crate::types::{Repr, Type};

impl<H: Host + ?Sized> Machine<'_, '_, H> {
    /// Replaces the operands in `data` by the results.
    pub(super) fn evaluate(&mut self, func: &Function, inst: Inst) -> Result<(), Stop> {
        let result = match (func.op(inst), self.data.as_slice()) {
            (Op::Copy, &[value]) => value,
            (Op::Unary(operator), &[value]) if operator.accepts(value.repr()) => {
                arithmetic::unary(operator, value)
            }
            (Op::Binary(operator), &[left, right])
                if operator.accepts(left.repr()) && right.repr() == left.repr().right_operand() =>
            {
                arithmetic::binary(operator, left, right)?
            }
            (Op::Overflowing(operator), &[left, right]) if integers(left, right) => {
                let (wrapped, overflowed) = arithmetic::overflowing(operator, left, right);
                self.data.copy_from_slice(&[wrapped, Datum::Bool(overflowed)]);
                return Ok(());
            }
            (Op::Compare(how), &[left, right])
                if how.accepts(left.repr()) && left.repr() == right.repr() =>
            {
                Datum::Bool(arithmetic::compare(how, left, right))
            }
            (Op::Convert(how, to), &[value]) if how.accepts(value.repr(), to) => {
                arithmetic::convert(how, to, value)?
            }
            (Op::Select, &[Datum::Bool(holds), yes, no]) => {
                if holds {
                    yes
                } else {
                    no
                }
            }
            (Op::Store(access), &[address, value]) => {
                self.data.clear();
                return self.store(address, access, value);
            }
            (Op::MultiplyAdd, &[left, right, addend])
                if left.repr().is_float() && [right.repr(), addend.repr()] == [left.repr(); 2] =>
            {
                arithmetic::multiply_add(left, right, addend)
            }
            (Op::Fence, []) => return Ok(()),
            (op, _) if let Some(access) = op.atomic_access() => self.atomic(func, inst, access)?,
            _ => self.evaluate_with_host(func, inst)?,
        };
        self.data.clear();
        self.data.push(result);
        Ok(())
    }

    fn evaluate_with_host(&mut self, func: &Function, inst: Inst) -> Result<Datum, Stop> {
        Ok(match (func.op(inst), self.data.as_slice()) {
            (Op::Load(access, ty), &[address]) => {
                self.load(address, access, func.named_type(ty))?
            }
            (Op::Field, &[Datum::Object(base @ 1..), Datum::I64(offset)]) => {
                Datum::Field { base, offset }
            }
            (Op::Field, &[Datum::Field { base, offset }, Datum::I64(more)]) => {
                Datum::Field { base, offset: offset.wrapping_add(more) }
            }
            (op @ (Op::StackSlot(_) | Op::StackMemory { .. }), []) => {
                Datum::Ptr(self.stack_address(inst, op)?)
            }
            (Op::FromBits(ty), &[Datum::I64(bits)]) => {
                self.promised(Datum::Object(bits as u64), func.named_type(ty))?
            }
            (Op::New(ty), &[Datum::I64(references), Datum::I64(bytes)]) => {
                self.allocate(func.named_type(ty), references, bytes)?
            }
            (Op::Object(object), []) => Datum::Object(self.host.object(object)?),
            (Op::Box, &[value]) => self.box_value(value)?,
            (Op::Unbox(repr), &[Datum::Object(object @ 1..)]) => self.host.unbox(repr, object)?,
            (Op::Is(ty), &[value]) => Datum::Bool(self.is_member(value, func.named_type(ty))?),
            (Op::Refine(ty), &[value]) => self.promised(value, func.named_type(ty))?,
            (Op::FunctionAddress(callee), []) => Datum::Ptr(self.host.function_address(callee)?),
            (Op::Inspect(_) | Op::SetPinnedRegister, _) => {
                return Err(Stop::Unsupported("the machine's registers".into()));
            }
            _ => return self.mismatch(func, inst),
        })
    }

    /// Gives what was in memory. There is only one thread, so a load and then a store will do.
    fn atomic(&mut self, func: &Function, inst: Inst, access: Access) -> Result<Datum, Stop> {
        let (op, Some((&address @ Datum::Ptr(_), values))) =
            (func.op(inst), self.data.split_first())
        else {
            return self.mismatch(func, inst);
        };
        let (repr, first, last) = match (op, values) {
            (Op::AtomicLoad(_, repr), []) => (repr, 0, 0),
            (Op::AtomicStore(_) | Op::AtomicUpdate(..), &[only]) => {
                (only.repr(), only.bits(), only.bits())
            }
            (Op::CompareExchange(_), &[expected, new]) => (new.repr(), expected.bits(), new.bits()),
            _ => return self.mismatch(func, inst),
        };
        if !repr.is_integer() {
            return self.mismatch(func, inst);
        }
        let bytes = access.bytes(repr);
        if !locate(address, access)?.1.is_multiple_of(bytes.into()) {
            return invalid("an atomic access is not aligned to its size");
        }
        let (old, width) = (self.load(address, access, repr.ty())?, 8 * u32::from(bytes));
        let first = first & u64::MAX >> (64 - width);
        let new = match op {
            Op::AtomicUpdate(operator, _) => arithmetic::update(operator, width, old.bits(), first),
            Op::AtomicStore(_) => last,
            Op::CompareExchange(_) if old.bits() == first => last,
            _ => return Ok(old),
        };
        self.store(address, access, Datum::from_bits(repr, new)).map(|()| old)
    }

    /// Whether a guard's condition holds. If it does, its result is first in `data`.
    pub(super) fn test(
        &mut self,
        func: &Function,
        inst: Inst,
        condition: Condition,
    ) -> Result<bool, Stop> {
        match (condition, self.data.as_slice()) {
            (Condition::Equals(wanted), &[Datum::Bool(found), ..]) => Ok(found == wanted),
            (Condition::Type(ty), &[value, ..]) => self.is_member(value, ty),
            (Condition::NoOverflow(operator), &[left, right, ..]) if integers(left, right) => {
                let (wrapped, overflowed) = arithmetic::overflowing(operator, left, right);
                self.data[0] = wrapped;
                Ok(!overflowed)
            }
            _ => self.mismatch(func, inst),
        }
    }

    fn mismatch<T>(&self, func: &Function, inst: Inst) -> Result<T, Stop> {
        invalid(format!("`{}` cannot run here on {:?}", mnemonic(func, func.op(inst)), self.data))
    }

    pub(super) fn allocate(
        &mut self,
        ty: Type,
        references: i64,
        bytes: i64,
    ) -> Result<Datum, Stop> {
        let Some((kind, class)) = self.module.types().instance_of(ty) else {
            return invalid("`new` needs exactly one kind");
        };
        self.promises.note_host();
        let roots = Roots { slots: &mut self.slots };
        self.host.allocate(kind, class, references as u64, bytes as u64, roots).map(Datum::Object)
    }

    pub(super) fn box_value(&mut self, value: Datum) -> Result<Datum, Stop> {
        let Some(kind) = self.module.types().box_kind(value.repr()) else {
            return invalid(format!("no kind boxes `{}`", value.repr()));
        };
        if self.module.types().kind_type(kind).may_be_mortal() {
            self.promises.note_host();
        }
        self.host.box_value(kind, value, Roots { slots: &mut self.slots }).map(Datum::Object)
    }

    pub(super) fn store(
        &mut self,
        address: Datum,
        access: Access,
        value: Datum,
    ) -> Result<(), Stop> {
        if value.repr() == Repr::Field {
            return invalid("a field address or a virtual value cannot be stored");
        }
        let ((base, address), bytes) = (locate(address, access)?, access.bytes(value.repr()));
        self.note_store(address, bytes, access)?;
        match value {
            Datum::Object(reference) if bytes < 8 => {
                self.host.store_compressed(base, address, reference)
            }
            _ => self.host.store(base, address, bytes, value),
        }
    }

    fn load(&mut self, address: Datum, access: Access, ty: Type) -> Result<Datum, Stop> {
        let Some(repr) = ty.repr().filter(|&repr| repr != Repr::Field) else {
            return invalid("that type cannot be loaded");
        };
        let (base, address) = locate(address, access)?;
        self.note_load(address, access.bytes(repr), access)?;
        let mut bits = match (repr, access.bytes(repr)) {
            (Repr::Object, ..8) => self.host.load_compressed(base, address)?,
            (_, bytes) => self.host.load(base, address, bytes)?,
        };
        if let Some(width) = access.width().filter(|width| width.is_signed()) {
            bits = arithmetic::sign_extend(bits, u32::from(width.bytes()) * 8) as u64;
        }
        self.promised(Datum::from_bits(repr, bits), ty)
    }

    /// Holds the program to a promise that compiled code would take on trust.
    fn promised(&mut self, value: Datum, ty: Type) -> Result<Datum, Stop> {
        if ty == value.repr().ty() || self.is_member(value, ty)? {
            return Ok(value);
        }
        invalid(format!(
            "{value} is not of the promised type `{}`",
            self.module.types().display(ty)
        ))
    }

    fn is_member(&mut self, value: Datum, ty: Type) -> Result<bool, Stop> {
        Ok(self.module.types().is_subtype(value.narrowest_type(self.host)?, ty))
    }
}

impl Datum {
    /// The narrowest type that has this value.
    pub fn narrowest_type(self, host: &mut (impl Host + ?Sized)) -> Result<Type, Stop> {
        match self {
            Self::Object(object @ 1..) => host.type_of(object),
            Self::Field { .. } => Ok(Type::FIELD),
            _ => Ok(Type::constant(self.repr(), self.bits())),
        }
    }
}

fn integers(left: Datum, right: Datum) -> bool {
    left.repr().is_integer() && left.repr() == right.repr()
}

/// The object that an access is in, if any, and its address.
fn locate(address: Datum, access: Access) -> Result<(Option<u64>, u64), Stop> {
    let base = match address {
        Datum::Ptr(_) => None,
        Datum::Object(0) => return Err(TrapCode::NullReference.into()),
        Datum::Object(base) | Datum::Field { base: base @ 1.., .. } => Some(base),
        _ => return invalid(format!("{address:?} is not an address")),
    };
    Ok((base, address.bits().wrapping_add_signed(access.offset().into())))
}
