//! The builder's instructions on memory and objects.

use super::{Builder, Operand};
use crate::entity::{ObjectId, Value};
use crate::ir::{Access, Conversion, Op};
use crate::types::{Repr, Type};

impl Builder<'_> {
    /// Loads a value that is known to be of type `ty`: `b.load(Type::I64, address, 8)`.
    #[inline]
    pub fn load(
        &mut self,
        ty: impl Into<Type>,
        address: impl Operand,
        access: impl Into<Access>,
    ) -> Value {
        let (ty, address) = (ty.into(), address.into_value(self, |_| Some(Repr::Ptr)));
        let op = Op::Load(access.into(), self.func.add_named_type(ty));
        self.emit_typed(op, &[address], ty)
    }

    /// Stores a value: `b.store(address, 8, value)`.
    #[inline]
    pub fn store(&mut self, address: impl Operand, access: impl Into<Access>, value: impl Operand) {
        let operands = [address.into_value(self, |_| Some(Repr::Ptr)), self.value(value)];
        self.emit(Op::Store(access.into()), &operands, 0);
    }

    /// The address `offset` bytes past an object or a field address. It can cross safepoints.
    pub fn field(&mut self, base: impl Operand, offset: impl Operand) -> Value {
        let operands = [self.value(base), self.value(offset)];
        self.emit_typed(Op::Field, &operands, Type::FIELD)
    }

    /// See [`Op::StackSlot`].
    pub fn stack_slot(&mut self, bytes: u32) -> Value {
        self.emit_typed(Op::StackSlot(bytes), &[], Type::PTR)
    }

    /// See [`Op::StackMemory`].
    pub fn stack_memory(&mut self, references: u32, bytes: u32, alignment: u16) -> Value {
        self.emit_typed(Op::StackMemory { references, bytes, alignment }, &[], Type::PTR)
    }

    /// See [`Conversion::ToBits`].
    pub fn to_bits(&mut self, reference: impl Operand) -> Value {
        self.convert(Conversion::ToBits, Repr::I64, reference)
    }

    /// See [`Op::FromBits`].
    pub fn from_bits(&mut self, ty: Type, bits: impl Operand) -> Value {
        let bits = bits.into_value(self, |_| Some(Repr::I64));
        let op = Op::FromBits(self.func.add_named_type(ty));
        self.emit_typed(op, &[bits], ty)
    }

    /// See [`Op::New`].
    pub fn new_object(&mut self, ty: Type, references: impl Operand, bytes: impl Operand) -> Value {
        let operands = [self.value(references), self.value(bytes)];
        let op = Op::New(self.func.add_named_type(ty));
        self.emit_inferred(op, &operands)
    }

    /// A reference to a known object.
    pub fn object(&mut self, object: ObjectId) -> Value {
        self.emit_inferred(Op::Object(object), &[])
    }

    /// See [`Op::Box`].
    pub fn box_value(&mut self, primitive: impl Operand) -> Value {
        let primitive = self.value(primitive);
        self.emit_inferred(Op::Box, &[primitive])
    }

    /// See [`Op::Unbox`].
    pub fn unbox(&mut self, repr: Repr, object: impl Operand) -> Value {
        let object = self.value(object);
        self.emit_typed(Op::Unbox(repr), &[object], repr.ty())
    }

    /// Whether the object, or null, is a member of `ty`.
    pub fn is(&mut self, object: impl Operand, ty: Type) -> Value {
        let (object, ty) = (self.value(object), self.func.add_named_type(ty));
        self.emit_inferred(Op::Is(ty), &[object])
    }

    /// Promises, with no test, that the value is a member of `ty`: after [`is`](Self::is), say.
    pub fn refine(&mut self, value: impl Operand, ty: Type) -> Value {
        let (value, ty) = (self.value(value), self.func.add_named_type(ty));
        self.emit_inferred(Op::Refine(ty), &[value])
    }

    /// Lets the collector run. A loop that neither calls nor allocates needs one to be stopped.
    pub fn poll(&mut self) {
        self.emit(Op::Poll, &[], 0);
    }
}
