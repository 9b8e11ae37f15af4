//! The LIR value behind each HIR value, and the operands made of them.
//!
//! An `i32` is in the low half of its register. The upper half is zero wherever the survey says
//! that it is read; of the instructions, only parameters, call results and `wrap` must see to that.
//! A `bool` is always 0 or 1 in the whole register.

use super::{Lowering, Select, Step};
use crate::convention::{FLOAT, INTEGER};
use crate::instruction::{Anywhere, InRegister, Op, Size};
use crate::survey::Form;
use phinch_hir::{self as hir, Conversion, Inst, Repr, Value};
use phinch_lir::{self as lir, Constraint, Kind, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    /// Nothing has asked for the value.
    Unused,
    /// It is a load that its one user does for itself.
    Folded,
    /// Its definition must write this.
    Wanted(lir::Value),
    /// It is a constant, or has the same bits as another value, so its definition does nothing.
    Free(lir::Value),
}

/// The last few constants that are too wide for an instruction. Equal ones share a value, and so
/// a register.
pub(super) type WideLiterals = [Option<(u64, lir::Value)>; 8];

impl<'a, P: Select> Lowering<'a, P> {
    #[inline]
    pub(crate) fn is_wanted(&self, value: Value) -> bool {
        matches!(self.buffers.bindings[value.index()], Binding::Wanted(_))
    }

    /// Whether no later instruction has asked for the value, so that this use is likely its last.
    #[inline]
    pub(crate) fn looks_last(&self, value: Value) -> bool {
        self.buffers.bindings[self.survey.root(value).index()] == Binding::Unused
    }

    #[inline]
    pub(crate) fn definition(&self, value: Value) -> Option<Inst> {
        self.survey.definition_since(value, 1)
    }

    /// What defines the value, if that is in this block. Folding anything further away would keep
    /// its operands alive for longer, perhaps all through a loop.
    #[inline]
    pub(crate) fn nearby(&self, value: Value) -> Option<(hir::Op, &'a [Value])> {
        let inst = self.survey.definition_since(value, self.block_epoch)?;
        Some((self.func.op(inst), self.func.operands(inst)))
    }

    /// The two operands of a [`nearby`](Self::nearby) definition of this form.
    #[inline]
    pub(crate) fn nearby_pair(&self, value: Value, form: Form) -> Option<[Value; 2]> {
        if self.survey.form(value) != form {
            return None;
        }
        self.nearby(value)?.1.try_into().ok()
    }

    /// The value's bits, if they are known. An `i32` is sign-extended.
    #[inline(always)]
    pub(crate) fn constant(&self, value: Value) -> Option<u64> {
        if self.survey.form(value) != Form::Constant {
            return None;
        }
        let root = self.survey.root(value);
        match self.func.constant(root) {
            Some(bits) if self.func.ty(root) != hir::Type::NULL => Some(bits),
            _ => self.computed_bits(root),
        }
    }

    /// The bits of null, or of a conversion or a box of a constant.
    #[inline(never)]
    fn computed_bits(&self, root: Value) -> Option<u64> {
        if self.func.ty(root) == hir::Type::NULL {
            return Some(self.input.options.model.null());
        }
        let inst = self.definition(root)?;
        let operand = || self.func.constant(self.func.operands(inst)[0]);
        match self.func.op(inst) {
            hir::Op::Convert(Conversion::ZeroExtend, _) => Some(operand()? as u32 as u64),
            hir::Op::Convert(Conversion::SignExtend | Conversion::Wrap, _) => {
                Some(operand()? as i32 as u64)
            }
            hir::Op::Box => self.tagged_constant(inst),
            hir::Op::FromBits(_) if !self.is_reference(root) => operand(),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn immediate(&self, value: Value) -> Option<i32> {
        i32::try_from(self.constant(value)? as i64).ok()
    }

    /// Asks for a value.
    #[inline]
    pub(crate) fn value(&mut self, value: Value) -> lir::Value {
        let root = self.survey.root(value);
        match self.buffers.bindings[root.index()] {
            Binding::Wanted(value) | Binding::Free(value) => value,
            _ => self.bind(root),
        }
    }

    fn bind(&mut self, root: Value) -> lir::Value {
        if matches!(self.survey.form(root), Form::Constant | Form::Alias)
            && let Some(value) = self.free_value(root)
        {
            self.buffers.bindings[root.index()] = Binding::Free(value);
            return value;
        }
        let kind = self.kind(root, self.func.repr(root));
        let value = self.builder.value(kind);
        self.buffers.bindings[root.index()] = Binding::Wanted(value);
        if let Some(inst) = self.definition(root) {
            self.buffers.is_needed[inst.index()] = true;
        }
        value
    }

    #[inline]
    fn free_value(&mut self, root: Value) -> Option<lir::Value> {
        let Some(bits) = self.constant(root) else { return self.same_bits(root) };
        let repr = self.func.repr(root);
        Some(self.literal(repr, if repr == Repr::I32 { u64::from(bits as u32) } else { bits }))
    }

    /// The recursion is shallow: what `zext` reads is read wide, so it is no free `wrap`.
    #[inline]
    fn same_bits(&mut self, root: Value) -> Option<lir::Value> {
        let inst = self.definition(root)?;
        match self.func.op(inst) {
            hir::Op::Convert(Conversion::ZeroExtend, _) => {}
            hir::Op::Convert(Conversion::Wrap, _) if !self.survey.is_read_wide(root) => {}
            hir::Op::Object(object) if !self.survey.is_field_base(root) => {
                return Some(self.object_address(object));
            }
            _ => return None,
        }
        Some(self.value(self.func.operands(inst)[0]))
    }

    #[inline]
    fn kind(&mut self, root: Value, repr: Repr) -> Kind {
        match repr {
            Repr::Object if self.is_reference(root) => Kind::Reference,
            Repr::Field if self.has_own_base(root) => {
                Kind::Derived(self.builder.value(Kind::Reference))
            }
            Repr::Field => Kind::Derived(self.base(root)),
            _ => plain(repr),
        }
    }

    /// Whether the collector sees this object.
    pub(crate) fn is_reference(&self, object: Value) -> bool {
        let root = self.survey.root(object);
        self.func.ty(root).may_be_mortal() || self.survey.is_field_base(root)
    }

    pub(crate) fn has_own_base(&self, value: Value) -> bool {
        self.func.repr(value) == Repr::Field && self.survey.base(value) == value
    }

    /// Asks for the object that a field address is in.
    pub(crate) fn base(&mut self, field: Value) -> lir::Value {
        let base = self.survey.base(field);
        let value = self.value(base);
        // `kind` made the twin just before the address itself.
        if self.func.repr(base) == Repr::Field { lir::Value::new(value.index() - 1) } else { value }
    }

    pub(crate) fn literal(&mut self, repr: Repr, bits: u64) -> lir::Value {
        if repr.is_float() || i32::try_from(bits as i64).is_ok() || bits >> 32 == 0 {
            return self.builder.constant(plain(repr), bits);
        }
        let recent = &mut self.buffers.wide_literals;
        if let Some(&(_, known)) = recent.iter().flatten().find(|entry| entry.0 == bits) {
            return known;
        }
        recent.rotate_right(1);
        recent[0].insert((bits, self.builder.constant(plain(repr), bits))).1
    }

    pub(crate) fn temporary(&mut self, repr: Repr) -> lir::Value {
        self.builder.value(plain(repr))
    }

    /// What the definition of `result` writes, whether or not anything asked for it.
    #[inline]
    pub(crate) fn result(&mut self, result: Value) -> lir::Value {
        match self.buffers.bindings[result.index()] {
            Binding::Wanted(value) => value,
            _ => self.temporary(self.func.repr(result)),
        }
    }

    /// Notes that the one user of a value does its definition's work.
    pub(crate) fn absorb(&mut self, value: Value) {
        self.buffers.bindings[self.survey.root(value).index()] = Binding::Folded;
        if let Some(inst) = self.definition(value) {
            self.buffers.is_needed[inst.index()] = false;
        }
    }

    /// Adds a use whose constraint allows only a register.
    #[inline]
    pub(crate) fn read_in(&mut self, value: lir::Value, constraint: Constraint) -> InRegister {
        InRegister(self.operand(Operand::read(value, constraint)) as u8)
    }

    #[inline]
    pub(crate) fn read(&mut self, value: lir::Value) -> InRegister {
        self.read_in(value, Constraint::Register)
    }

    /// Adds a use of a value in a register, in a slot, or as the constant that it is.
    #[inline]
    pub(crate) fn read_as_it_is(&mut self, (value, bits): super::Side) -> Anywhere {
        let operand = Operand::read(value, Constraint::Any);
        Anywhere(self.operand(if bits.is_some() { operand.or_constant() } else { operand }) as u8)
    }

    /// Adds a use of a value in a register or in its slot.
    #[inline]
    pub(crate) fn read_anywhere(&mut self, value: lir::Value) -> Anywhere {
        self.read_as_it_is((value, None))
    }

    #[inline]
    pub(crate) fn in_register(&mut self, value: Value) -> InRegister {
        let value = self.value(value);
        self.read(value)
    }

    /// Reads a value from a register or, if it has one, from its slot.
    #[inline]
    pub(crate) fn anywhere(&mut self, value: Value) -> Anywhere {
        let lowered = self.value(value);
        let has_slot = self.is_wanted(self.survey.root(value));
        let constraint = if has_slot { Constraint::Any } else { Constraint::Register };
        Anywhere(self.operand(Operand::read(lowered, constraint)) as u8)
    }

    /// Adds a def whose constraint allows only a register.
    #[inline]
    pub(crate) fn write_in(&mut self, value: lir::Value, constraint: Constraint) -> InRegister {
        InRegister(self.operand(Operand::write(value, constraint)) as u8)
    }

    #[inline]
    pub(crate) fn write(&mut self, value: lir::Value) -> InRegister {
        self.write_in(value, Constraint::Register)
    }

    /// Adds a def whose register is none of those that the instruction reads.
    pub(crate) fn write_early(&mut self, value: lir::Value, constraint: Constraint) -> InRegister {
        InRegister(self.operand(Operand::write(value, constraint).early()) as u8)
    }

    /// Adds a def that replaces `input`.
    #[inline]
    pub(crate) fn write_over(&mut self, value: lir::Value, input: InRegister) -> InRegister {
        self.write_in(value, Constraint::Tied(input.0.into()))
    }

    #[inline]
    pub(crate) fn define(&mut self, result: Value) -> InRegister {
        let result = self.result(result);
        self.write(result)
    }

    #[inline]
    pub(crate) fn define_over(&mut self, result: Value, input: InRegister) -> InRegister {
        let result = self.result(result);
        self.write_over(result, input)
    }

    /// The register with this index, and no other.
    #[inline]
    pub(crate) fn fixed(index: u8) -> Constraint {
        Constraint::Fixed(P::REGISTERS.register(index))
    }

    /// Gives `from`'s bits to a value of another kind.
    pub(super) fn copy(&mut self, from: lir::Value, to: lir::Value) {
        let from = self.read(from);
        self.write_over(to, from);
        self.push(Op::Copy);
    }

    /// Adds a step with a fresh result.
    pub(crate) fn step(&mut self, step: Step, size: Size, value: lir::Value) -> lir::Value {
        let result =
            self.temporary(if matches!(step, Step::BitsToFloat) { Repr::F64 } else { Repr::I64 });
        P::step(self, step, size, value, result);
        result
    }
}

fn plain(repr: Repr) -> Kind {
    Kind::Plain(if repr.is_float() { FLOAT } else { INTEGER })
}
