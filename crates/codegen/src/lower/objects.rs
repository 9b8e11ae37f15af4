//! Allocation, boxes and type tests, as the object model describes them.

use super::{At, Lowering, Select, Step};
use crate::instruction::{NewObject, Op, Question, Shift, Size, Test};
use crate::model;
use crate::tables::{Observed, Request};
use crate::tag::{Form, LAST_DOUBLE, Tag};
use crate::type_test::{Check, Planner};
use phinch_hir::{
    self as hir, Access, Class, Comparison, Datum, Inst, Kind, ObjectId, Repr, Type, Types, Value,
};
use phinch_lir as lir;

/// Larger objects come from the runtime, whatever the model allows.
const INLINE_BYTES: u64 = 1 << 20;
/// How many instructions after a `new` are searched for stores that fill the object.
const LOOK_AHEAD: usize = 64;

impl<P: Select> Lowering<'_, P> {
    #[cold]
    pub(super) fn lacks(&mut self, method: &str) {
        self.refuse(model::lacks(method));
    }

    fn past_tag(&self, offset: i32) -> i32 {
        model::past_tag(&*self.input.options.model, offset)
    }

    pub(super) fn type_test(&mut self, object: Value, wanted: Type) -> Test<P> {
        let (types, model) = (self.input.env.types(), &*self.input.options.model);
        let known = self.narrowed_type(object).unwrap_or(self.func.ty(object));
        let steps = &mut self.selection.type_tests;
        let first = steps.len();
        let planned = Planner { types, model, steps }.plan(known, wanted);
        let end = steps.len();
        for index in first..end {
            let check = self.selection.type_tests[index].check;
            self.selection.needs.trust |= check.reads_object();
            match check {
                Check::Equals(word) if word == model.null() => {}
                Check::Equals(_) => self.needs_runtime("tests for a declared object"),
                Check::Class { exact: false, .. } => {
                    self.needs_runtime("tests for a subclass, which reads the table of parents");
                }
                _ => {}
            }
        }
        let otherwise = planned.unwrap_or_else(|method| {
            self.lacks(method);
            false
        });
        let (reference, first, count) =
            (self.in_register(object), first as u32, (end - first) as u16);
        Test { question: Question::Type { reference, first, count, otherwise }, wanted: true }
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
        self.needs_runtime("names a declared object");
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
        counts.iter().for_each(|&count| self.observe(count));
        let known = self.constant(counts[0]).zip(self.constant(counts[1]));
        self.allocate((kind, class), known, self.written_words(result), result);
    }

    /// The words of a new object that need no clearing, since they are stored before the object
    /// can be read, escape or meet the collector.
    fn written_words(&self, object: Value) -> u32 {
        let (func, mut written) = (self.func, 0);
        let is_object = |value: &Value| self.survey.root(*value) == object;
        for &inst in func.body(self.block)[self.position + 1..].iter().take(LOOK_AHEAD) {
            match (func.op(inst), func.operands(inst)) {
                (hir::Op::Store(access), [at, value]) if is_object(at) && !access.may_fault() => {
                    let offset = access.offset().wrapping_sub(self.past_tag(0));
                    let is_word = access.bytes(func.repr(*value)) == 8 && offset % 8 == 0;
                    if is_object(value) {
                        break;
                    } else if is_word {
                        written |= 1u32.unbounded_shl((offset / 8) as u32);
                    }
                }
                (hir::Op::Box, _) if self.tag_of(inst).is_some() => {}
                (hir::Op::Box, _) => break,
                _ if func.effects(self.input.env, inst).must_run() => break,
                (_, operands) if operands.iter().any(is_object) => break,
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
            let words = (size <= INLINE_BYTES).then(|| size.div_ceil(8) as u32)?;
            Some((self.input.options.model.header(kind, class, references, bytes)?, words))
        });
        self.selection.needs.trust = true;
        self.needs_runtime("allocates");
        // The runtime gives a reference, but the buffer only an address.
        let (tag, result) = (self.input.options.model.object_tag(), self.result(to));
        let made = if tag != 0 && inline.is_some() { self.temporary(Repr::I64) } else { result };
        let to = self.write(made);
        let site = self.site(Request::Allocate { kind, class, result: 0 }, Some(to));
        let op = inline.map_or(Op::Request(site), |(bits, words)| {
            let header = self.selection.headers.len() as u32;
            self.selection.headers.push(bits);
            Op::Allocate(site, NewObject { to, header, words, written })
        });
        self.push(op).is_safepoint = true;
        if made != result {
            P::step(self, Step::Or(tag.into()), Size::S64, made, result);
        }
    }

    pub(super) fn box_kind(&self, repr: Repr) -> (Kind, Option<Tag>) {
        let kind = self.input.env.types().box_kind(repr).expect("the checker found the kind");
        (kind, model::tag_of(self.input.env.types(), &*self.input.options.model, kind))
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
                    self.observe_lowered(Observed::Word(Repr::I64, count));
                }
                // The store below wants the box, even if nothing else does.
                let object = self.value(result);
                let is_word = repr.bytes() == 8 && offset.is_multiple_of(8);
                let written = u32::from(is_word).unbounded_shl((offset / 8).into());
                self.allocate((kind, None), Some((0, bytes)), written, result);
                let access = Access::at(self.past_tag(offset.into()));
                P::store(self, At::Lowered(object), access, primitive);
            }
            (kind, None) => {
                self.needs_runtime("makes an immortal box that has no tag");
                self.observe(primitive);
                let to = self.define(result);
                let site = self.site(Request::Box { kind, result: 0 }, Some(to));
                self.push(Op::Request(site));
            }
        }
    }

    fn pack(&mut self, tag: Tag, primitive: Value, result: Value) {
        let (repr, mut bits) = (self.func.repr(primitive), self.value(primitive));
        if repr.is_float() {
            bits = self.step(Step::FloatToBits, Size::of(repr), bits);
        }
        match tag.0 {
            Form::High { width, .. } if repr.bytes() == 8 => {
                bits = self.step(Step::And(u64::MAX >> width), Size::S64, bits);
            }
            Form::Double(_) => bits = self.step(Step::AtMost(LAST_DOUBLE), Size::S64, bits),
            _ => {}
        }
        let last = match tag.0 {
            Form::Low { tag: 0, shift } => Step::Shift(Shift::Left, shift),
            Form::Low { tag, shift } => Step::Tag { tag, shift },
            _ => Step::Add(self.literal(Repr::I64, tag.pack(0))),
        };
        let result = self.result(result);
        P::step(self, last, Size::S64, bits, result);
    }

    pub(super) fn unbox(&mut self, repr: Repr, object: Value, result: Value) {
        let Some(tag) = self.box_kind(repr).1 else {
            let offset = self.past_tag(self.input.options.model.box_offset().into());
            return P::load(self, At::Address(object), Access::at(offset), result);
        };
        let (mut object, result) = (self.value(object), self.result(result));
        let (untag, size) = match tag.0 {
            Form::Low { shift, .. } if repr.bytes() < 8 => {
                (Step::Shift(Shift::Right, shift), Size::S64)
            }
            Form::Low { shift, .. } => (Step::Shift(Shift::SignedRight, shift), Size::S64),
            Form::High { .. } if repr.bytes() < 8 => {
                (Step::Extend { from: Size::from_bytes(repr.bytes()), signed: false }, Size::S32)
            }
            Form::High { width, .. } => {
                object = self.step(Step::Shift(Shift::Left, width), Size::S64, object);
                (Step::Shift(Shift::SignedRight, width), Size::S64)
            }
            Form::Double(_) => (Step::Subtract(self.literal(Repr::I64, tag.pack(0))), Size::S64),
        };
        if repr.is_float() {
            let bits = self.step(untag, size, object);
            P::step(self, Step::BitsToFloat, Size::of(repr), bits, result);
        } else {
            P::step(self, untag, size, object, result);
        }
    }
}
