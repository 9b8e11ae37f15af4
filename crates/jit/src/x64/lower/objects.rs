//! Allocation, boxes and type tests, as the object model describes them.

use super::Lowering;
use crate::Tag;
use crate::survey::has_effect;
use crate::type_test::{Check, Planner};
use crate::x64::instruction::{Address, Base, NewObject, Op, Question, Shift, Size, Source, Test};
use phinch_hir::{
    self as hir, Access, Class, Comparison, Conversion, Datum, Inst, Kind, ObjectId, Repr, Type,
    Types, Value,
};
use phinch_lir::{self as lir, Constraint, Operand};

/// Larger objects come from the runtime, whatever the model allows.
const INLINE_BYTES: u64 = 1 << 20;
/// How many instructions after a `new` are searched for stores that fill the object.
const LOOK_AHEAD: usize = 64;

impl Lowering<'_> {
    #[cold]
    fn lacks(&mut self, method: &str) {
        self.refuse(format!(
            "it needs `ObjectModel::{method}`; see `Options::object_model` for how to supply it"
        ));
    }

    pub(super) fn type_test(&mut self, object: Value, wanted: Type) -> Test {
        let (types, model) = (self.input.env.types(), &*self.input.options.model);
        let known = self.narrowed_type(object).unwrap_or(self.func.ty(object));
        let steps = &mut self.selection.type_tests;
        let first = steps.len();
        let planned = Planner { types, model, steps }.plan(known, wanted);
        for step in &steps[first..] {
            let needs = &mut self.selection.needs;
            needs.trust |= step.check.reads_object();
            needs.runtime |=
                matches!(step.check, Check::Equals(1..) | Check::Class { exact: false, .. });
        }
        let count = (steps.len() - first) as u32;
        let otherwise = planned.unwrap_or_else(|method| {
            self.lacks(method);
            false
        });
        self.in_register(object);
        Test { question: Question::Type { first: first as u32, count, otherwise }, wanted: true }
    }

    /// The type of an object, if the one way into this block has just tested it.
    fn narrowed_type(&self, object: Value) -> Option<Type> {
        let (func, types) = (self.func, self.input.env.types());
        let &[source] = self.input.flow.predecessors(self.block) else { return None };
        let branch = *func.body(source).last()?;
        let hir::Op::Branch([yes, _]) = func.op(branch) else { return None };
        let test = self.definition(func.operands(branch)[0])?;
        let (tested, ty, holds) = match (func.op(test), func.operands(test)) {
            (hir::Op::Is(ty), &[tested]) => (tested, func.named_type(ty), true),
            (hir::Op::Compare(how), &[tested, other]) if func.ty(other) == Type::NULL => {
                (tested, Type::NULL, how == Comparison::Eq)
            }
            _ => return None,
        };
        let narrow = if holds == (yes == self.block) { Types::meet } else { Types::difference };
        (self.survey.root(tested) == self.survey.root(object))
            .then(|| narrow(types, func.ty(object), ty))
    }

    pub(super) fn object_address(&mut self, object: ObjectId) -> lir::Value {
        self.selection.needs.runtime = true;
        let address = self.input.options.model.object(object).unwrap_or_else(|| {
            self.lacks("object");
            0
        });
        self.literal(Repr::Object, address)
    }

    /// Lowers a known object that field addresses point into: a base cannot be a constant.
    pub(super) fn known_object(&mut self, object: ObjectId, result: Value) {
        let (address, result) = (self.object_address(object), self.result(result));
        self.copy(address, result);
    }

    pub(super) fn new_object(&mut self, ty: Type, counts: &[Value], result: Value) {
        let Some((kind, class)) = self.input.env.types().instance_of(ty) else {
            unreachable!("the checker lets `new` make only one kind");
        };
        for &count in counts {
            let count = self.value(count);
            self.observe(count);
        }
        let known = self.constant(counts[0]).zip(self.constant(counts[1]));
        self.allocate((kind, class), known, self.written_words(result), result);
    }

    /// The words of a new object that need no clearing, since they are stored before the object
    /// can be read, escape or meet the collector.
    fn written_words(&self, object: Value) -> u32 {
        let (func, mut written) = (self.func, 0);
        let is_object = |value: &Value| self.survey.root(*value) == object;
        for &inst in self.rest.iter().take(LOOK_AHEAD) {
            match (func.op(inst), func.operands(inst)) {
                (hir::Op::Store(access), [at, value]) if is_object(at) && !access.may_fault() => {
                    let is_word = access.bytes(func.repr(*value)) == 8 && access.offset() % 8 == 0;
                    if is_object(value) {
                        break;
                    } else if is_word {
                        written |= 1u32.unbounded_shl((access.offset() / 8) as u32);
                    }
                }
                (hir::Op::Load(access, _), _) if access.may_fault() => break,
                (hir::Op::Box, _) if self.tag_of(inst).is_some() => {}
                (hir::Op::Box, _) => break,
                (_, operands) if has_effect(func, inst) || operands.iter().any(is_object) => break,
                _ => {}
            }
        }
        written
    }

    /// Ends an allocation whose two counts have been given their operands.
    fn allocate(
        &mut self,
        (kind, class): (Kind, Option<Class>),
        known: Option<(u64, u64)>,
        written: u32,
        to: Value,
    ) {
        let inline = known.and_then(|(references, bytes)| {
            let size = references.checked_mul(8)?.checked_add(bytes)?;
            let words = (size <= INLINE_BYTES).then(|| 1 + size.div_ceil(8))?;
            Some((
                self.input.options.model.header(kind, class, references, bytes)?,
                8 * words as i32,
            ))
        });
        let index = self.selection.allocations.len() as u32;
        self.selection.allocations.push(NewObject { kind, class, inline, written });
        (self.selection.needs.trust, self.selection.needs.runtime) = (true, true);
        let result = self.result(to);
        self.operand(Operand::write(result, Constraint::Register));
        self.push(Op::Allocate(index)).is_safepoint = true;
    }

    fn box_kind(&self, repr: Repr) -> (Kind, Option<Tag>) {
        let kind = self.input.env.types().box_kind(repr).expect("the checker found the kind");
        let is_immortal = !self.input.env.types().kind_type(kind).may_be_mortal();
        (kind, self.input.options.model.tag(kind).filter(|_| is_immortal))
    }

    /// The tag that a `box` gives its primitive.
    fn tag_of(&self, boxing: Inst) -> Option<Tag> {
        self.box_kind(self.func.repr(self.func.operands(boxing)[0])).1
    }

    /// The reference that a `box` gives, if it only tags a constant.
    #[inline(never)]
    pub(super) fn tagged_constant(&self, boxing: Inst) -> Option<u64> {
        let (primitive, result) = (self.func.operands(boxing)[0], self.func.results(boxing)[0]);
        let datum = Datum::from_bits(self.func.repr(primitive), self.func.constant(primitive)?);
        // A base cannot be a constant.
        let tag = self.tag_of(boxing).filter(|_| !self.survey.is_field_base(result))?;
        Some(tag.pack(datum.bits()))
    }

    pub(super) fn box_value(&mut self, primitive: Value, result: Value) {
        let repr = self.func.repr(primitive);
        match self.box_kind(repr) {
            (_, Some(tag)) => self.pack(tag, primitive, result),
            (kind, None) if self.input.env.types().kind_type(kind).may_be_mortal() => {
                let offset = self.input.options.model.box_offset();
                let bytes = u64::from(offset) + 8;
                for count in [0, bytes] {
                    let count = self.literal(Repr::I64, count);
                    self.observe(count);
                }
                // The store below wants the box, even if nothing else does.
                let object = self.value(result);
                let is_word = repr.bytes() == 8 && offset.is_multiple_of(8);
                let written = u32::from(is_word).unbounded_shl((offset / 8).into());
                self.allocate((kind, None), Some((0, bytes)), written, result);
                self.operand(Operand::read(object, Constraint::Register));
                let address = Address::new(Base::Operand, offset.into());
                self.store_at(address, Size::from_bytes(repr.bytes()), primitive);
            }
            (kind, None) => {
                self.selection.needs.runtime = true;
                self.read(primitive, Constraint::State);
                self.define(Op::BoxImmortal(kind), result);
            }
        }
    }

    fn pack(&mut self, tag: Tag, primitive: Value, result: Value) {
        let repr = self.func.repr(primitive);
        let mut bits = self.value(primitive);
        if repr.is_float() {
            let to = integer_like(repr);
            bits = self.step(Op::Convert { how: Conversion::Bitcast, from: repr, to }, bits, to);
        }
        if tag.shift == 1 {
            self.operand(Operand::read(bits, Constraint::Register));
            self.operand(Operand::read(bits, Constraint::Register));
            let address = Address { shift: Some(0), ..Address::new(Base::Operand, tag.tag.into()) };
            return self.define(Op::Address(Size::S64, address), result);
        }
        let shifted = self.step(Op::ShiftBy(Shift::Left, Size::S64, tag.shift), bits, Repr::I64);
        self.operand(Operand::read(shifted, Constraint::Register));
        self.define(Op::Add(Size::S64, Source::Immediate(tag.tag.into())), result);
    }

    pub(super) fn unbox(&mut self, repr: Repr, object: Value, result: Value) {
        let Some(tag) = self.box_kind(repr).1 else {
            let offset = self.input.options.model.box_offset();
            return self.load(object, Access::at(offset.into()), result);
        };
        let shift = if repr.bytes() == 8 { Shift::SignedRight } else { Shift::Right };
        if !repr.is_float() {
            return self.shift_by(shift, Size::S64, object, tag.shift, result);
        }
        let (object, from) = (self.value(object), integer_like(repr));
        let bits = self.step(Op::ShiftBy(shift, Size::S64, tag.shift), object, from);
        self.operand(Operand::read(bits, Constraint::Register));
        self.define(Op::Convert { how: Conversion::Bitcast, from, to: repr }, result);
    }

    /// Adds an instruction with one operand and a fresh result.
    fn step(&mut self, op: Op, input: lir::Value, repr: Repr) -> lir::Value {
        let result = self.temporary(repr);
        let is_tied = matches!(op, Op::ShiftBy(..));
        self.operand(Operand::read(input, Constraint::Register));
        self.operand(Operand::write(
            result,
            if is_tied { Constraint::Tied(0) } else { Constraint::Register },
        ));
        self.push(op);
        result
    }
}

fn integer_like(repr: Repr) -> Repr {
    if repr.bytes() == 8 { Repr::I64 } else { Repr::I32 }
}
