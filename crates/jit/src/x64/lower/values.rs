//! The LIR value behind each HIR value, and the operands made of them.
//!
//! An `i32` is in the low half of its register. The upper half is zero wherever the survey says
//! that it is read; of the instructions, only parameters, call results and `wrap` must see to that.
//! A `bool` is always 0 or 1 in the whole register.

use super::Lowering;
use crate::survey::Form;
use crate::x64::abi::{self, FLOAT, INTEGER};
use crate::x64::instruction::{Op, Source};
use phinch_hir::{self as hir, Conversion, Inst, Repr, Value};
use phinch_lir::{self as lir, Constraint, Kind, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    /// Nothing has asked for the value.
    Unused,
    /// It is a load that its one user does for itself.
    Folded,
    /// Its definition must write this.
    Wanted(lir::Value),
    /// It is a constant, or has the same bits as another value, so its definition does nothing.
    Free(lir::Value),
}

impl<'a> Lowering<'a> {
    #[inline]
    pub(super) fn is_wanted(&self, value: Value) -> bool {
        matches!(self.buffers.bindings[value.index()], Binding::Wanted(_))
    }

    /// Whether no later instruction has asked for the value, so that this use is likely its last.
    #[inline]
    pub(super) fn looks_last(&self, value: Value) -> bool {
        self.buffers.bindings[self.survey.root(value).index()] == Binding::Unused
    }

    #[inline]
    pub(super) fn definition(&self, value: Value) -> Option<Inst> {
        self.survey.definition_since(value, 1)
    }

    /// What defines the value, if that is in this block. Folding anything further away would keep
    /// its operands alive for longer, perhaps all through a loop.
    #[inline]
    pub(super) fn nearby(&self, value: Value) -> Option<(hir::Op, &'a [Value])> {
        let inst = self.survey.definition_since(value, self.block_epoch)?;
        Some((self.func.op(inst), self.func.operands(inst)))
    }

    /// The two operands of a [`nearby`](Self::nearby) definition of this form.
    #[inline]
    pub(super) fn nearby_pair(&self, value: Value, form: Form) -> Option<[Value; 2]> {
        if self.survey.form(value) != form {
            return None;
        }
        self.nearby(value)?.1.try_into().ok()
    }

    /// The value's bits, if they are known. An `i32` is sign-extended.
    #[inline]
    pub(super) fn constant(&self, value: Value) -> Option<u64> {
        if self.survey.form(value) == Form::Constant { self.known_bits(value) } else { None }
    }

    fn known_bits(&self, value: Value) -> Option<u64> {
        let root = self.survey.root(value);
        if let Some(bits) = self.func.constant(root) {
            return Some(bits);
        }
        let inst = self.definition(root)?;
        let operand = || self.func.constant(self.func.operands(inst)[0]);
        match self.func.op(inst) {
            hir::Op::Convert(Conversion::ZeroExtend, _) => Some(operand()? as u32 as u64),
            hir::Op::Convert(Conversion::SignExtend | Conversion::Wrap, _) => {
                Some(operand()? as i32 as u64)
            }
            hir::Op::Box => self.tagged_constant(inst),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        i32::try_from(self.constant(value)? as i64).ok()
    }

    /// Asks for a value.
    #[inline]
    pub(super) fn value(&mut self, value: Value) -> lir::Value {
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
    pub(super) fn is_reference(&self, object: Value) -> bool {
        let root = self.survey.root(object);
        self.func.ty(root).may_be_mortal() || self.survey.is_field_base(root)
    }

    pub(super) fn has_own_base(&self, value: Value) -> bool {
        self.func.repr(value) == Repr::Field && self.survey.base(value) == value
    }

    /// Asks for the object that a field address is in.
    pub(super) fn base(&mut self, field: Value) -> lir::Value {
        let base = self.survey.base(field);
        let value = self.value(base);
        // `kind` made the twin just before the address itself.
        if self.func.repr(base) == Repr::Field { lir::Value::new(value.index() - 1) } else { value }
    }

    pub(super) fn literal(&mut self, repr: Repr, bits: u64) -> lir::Value {
        self.builder.constant(plain(repr), bits)
    }

    pub(super) fn temporary(&mut self, repr: Repr) -> lir::Value {
        self.builder.value(plain(repr))
    }

    /// What the definition of `result` writes, whether or not anything asked for it.
    #[inline]
    pub(super) fn result(&mut self, result: Value) -> lir::Value {
        match self.buffers.bindings[result.index()] {
            Binding::Wanted(value) => value,
            _ => self.temporary(self.func.repr(result)),
        }
    }

    #[inline]
    pub(super) fn read(&mut self, value: Value, constraint: Constraint) {
        let value = self.value(value);
        self.operand(Operand::read(value, constraint));
    }

    #[inline]
    pub(super) fn in_register(&mut self, value: Value) {
        self.read(value, Constraint::Register);
    }

    /// Reads a value from a register or from its slot.
    #[inline]
    pub(super) fn anywhere(&mut self, value: Value) -> Source {
        let lowered = self.value(value);
        let has_slot = self.is_wanted(self.survey.root(value));
        let constraint = if has_slot { Constraint::Any } else { Constraint::Register };
        self.operand(Operand::read(lowered, constraint));
        Source::Operand
    }

    /// Ends a machine instruction whose result may be in any register.
    #[inline]
    pub(super) fn define(&mut self, op: Op, result: Value) {
        self.define_in(op, result, Constraint::Register);
    }

    /// Ends a machine instruction whose result replaces its first operand.
    #[inline]
    pub(super) fn define_tied(&mut self, op: Op, result: Value) {
        self.define_in(op, result, Constraint::Tied(0));
    }

    #[inline]
    pub(super) fn define_in(&mut self, op: Op, result: Value, constraint: Constraint) {
        let result = self.result(result);
        self.operand(Operand::write(result, constraint));
        self.push(op);
    }

    /// Gives `from`'s bits to a value of another kind.
    pub(super) fn copy(&mut self, from: lir::Value, to: lir::Value) {
        self.operand(Operand::read(from, Constraint::Register));
        self.operand(Operand::write(to, Constraint::Tied(0)));
        self.push(Op::Copy);
    }
}

fn plain(repr: Repr) -> Kind {
    Kind::Plain(if repr.is_float() { FLOAT } else { INTEGER })
}

pub(super) fn fixed(register: u8) -> Constraint {
    Constraint::Fixed(abi::register(register))
}
