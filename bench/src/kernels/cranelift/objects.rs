//! Allocation, boxes and type tests in Cranelift's IR, for the layout of `phinch-runtime`.
//!
//! They make the checks that Phinch makes, and leave out those that types or the last branch decide.

use super::SlowPath;
use super::runtime::State;
use super::translate::{Translator, machine_type};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use phinch::hir::{self as hir, Class, Kind, Op, Refinement, Repr, Type};
use phinch::jit::ObjectModel;
use std::mem::offset_of;

const TOP: i32 = offset_of!(State, top) as i32;
const END: i32 = offset_of!(State, end) as i32;
const NEWEST: i32 = offset_of!(State, newest) as i32;

impl Translator<'_> {
    /// Lowers a `new`, which `rest` follows in its block.
    pub(super) fn new_object(
        &mut self,
        ty: Type,
        inst: hir::Inst,
        rest: &[hir::Inst],
    ) -> Result<Value> {
        let (func, of) = (self.func, self.env.types().instance_of(ty).context("one kind")?);
        let (counts, object) = (func.operands(inst), func.results(inst)[0]);
        let Some((references, bytes)) = func.constant(counts[0]).zip(func.constant(counts[1]))
        else {
            let counts = [self.value(counts[0]), self.value(counts[1])];
            return Ok(self.call_allocator(of, counts));
        };
        // A word that is stored before anything can read it need not be zeroed first.
        let mut stored = 0;
        for &later in rest {
            match (func.op(later), func.operands(later)) {
                (Op::Store(access), &[at, _]) if at == object => {
                    stored |= 1 << (access.offset() / 8)
                }
                (Op::Load(..), &[at]) if at != object => {}
                (Op::Binary(_), _) => {}
                _ => break,
            }
        }
        self.allocate(of, references, bytes, stored)
    }

    /// Bumps the buffer's top, and zeroes the words that have no bit in `stored`.
    fn allocate(
        &mut self,
        of: (Kind, Option<Class>),
        references: u64,
        bytes: u64,
        stored: u64,
    ) -> Result<Value> {
        let header = self.state.heap.get_mut().layout().header(of.0, of.1, references, bytes);
        let (header, words) = (header.context("a small object")?, references + bytes.div_ceil(8));
        let (slow, join) = (self.b.create_block(), self.b.create_block());
        self.b.set_cold_block(slow);

        let state = self.state_address();
        let top = self.b.ins().load(I64, self.in_state, state, TOP);
        let next = self.b.ins().iadd_imm_s(top, 8 + 8 * words as i64);
        let end = self.b.ins().load(I64, self.in_state, state, END);
        let is_full = self.b.ins().icmp(IntCC::UnsignedGreaterThan, next, end);
        self.leave_if(is_full, true, slow);
        self.b.ins().store(self.in_state, next, state, TOP);
        let header = self.b.ins().iconst(I64, header as i64);
        self.b.ins().store(self.in_object, header, top, -8);
        for word in (0..words as i32).filter(|word| stored >> word & 1 == 0) {
            let zero = self.b.ins().iconst(I64, 0);
            self.b.ins().store(self.in_object, zero, top, 8 * word);
        }
        self.b.ins().jump(join, &[top.into()]);

        self.b.seal_block(slow);
        self.b.switch_to_block(slow);
        let counts = [references, bytes].map(|count| self.b.ins().iconst(I64, count as i64));
        let object = self.call_allocator(of, counts);
        self.b.ins().jump(join, &[object.into()]);

        let object = self.b.append_block_param(join, I64);
        self.b.seal_block(join);
        self.b.switch_to_block(join);
        Ok(object)
    }

    fn state_address(&mut self) -> Value {
        self.b.ins().iconst(I64, (&raw const *self.state) as i64)
    }

    fn call_allocator(&mut self, of: (Kind, Option<Class>), counts: [Value; 2]) -> Value {
        let site = self.b.ins().iconst(I64, self.state.sites.len() as i64);
        self.state.sites.push(of);
        let result = self.call(self.imports.allocate, &[site, counts[0], counts[1]]);
        if self.imports.slow_path == SlowPath::SystemV {
            return result.expect("this convention has a result");
        }
        let state = self.state_address();
        self.b.ins().load(I64, self.in_state, state, NEWEST)
    }

    /// An `i32` is tagged as `n << 1 | 1`, and anything else goes on the heap.
    pub(super) fn box_value(&mut self, primitive: hir::Value) -> Result<Value> {
        let repr = self.func.repr(primitive);
        let value = self.value(primitive);
        if repr == Repr::I32 {
            let wide = self.b.ins().uextend(I64, value);
            let shifted = self.b.ins().ishl_imm_u(wide, 1);
            return Ok(self.b.ins().iadd_imm_s(shifted, 1));
        }
        let kind = self.env.types().box_kind(repr).context("a kind that boxes it")?;
        let object = self.allocate((kind, None), 0, 8, 1)?;
        self.b.ins().store(self.in_object, value, object, 0);
        Ok(object)
    }

    pub(super) fn unbox(&mut self, repr: Repr, object: hir::Value) -> Value {
        let object = self.value(object);
        if repr == Repr::I32 {
            let shifted = self.b.ins().ushr_imm_u(object, 1);
            return self.b.ins().ireduce(I32, shifted);
        }
        self.b.ins().load(machine_type(repr), self.in_object, object, 0)
    }

    /// Goes to `target` unless the object is of one kind, and perhaps of exactly one class.
    pub(super) fn leave_unless(
        &mut self,
        object: hir::Value,
        wanted: Type,
        target: Block,
    ) -> Result<()> {
        let may_be_null = self.func.ty(object).may_be_null() && self.not_null != Some(object);
        let (types, known, object) = (self.env.types(), self.func.ty(object), self.value(object));
        let (kind, class) = types.instance_of(wanted).context("a test for one kind")?;
        ensure!(!matches!(wanted.refinement(), Some(Refinement::Class(_))), "an exact class");
        let small = types.box_kind(Repr::I32);
        if Some(kind) == small {
            let tag = self.b.ins().band_imm_u(object, 1);
            self.leave_if(tag, false, target);
            return Ok(());
        }
        if may_be_null {
            self.leave_if(object, false, target);
        }
        if small.is_some_and(|small| known.has_kind(small)) {
            let tag = self.b.ins().band_imm_u(object, 1);
            self.leave_if(tag, true, target);
        }
        let layout = self.state.heap.get_mut().layout();
        let kind_offset = layout.kind_offset().context("a kind byte")?;
        let class_offset = layout.class_field().context("a class field")?.offset();
        let is_other = |it: Kind| known.has_kind(it) && it != kind && Some(it) != small;
        let kind_test = types.kinds().any(is_other).then_some((I8, kind_offset, kind.index()));
        let class_test = class.map(|class| (I32, class_offset, class.index() + 1));
        for (ty, offset, number) in kind_test.into_iter().chain(class_test) {
            let found = self.b.ins().load(ty, self.in_object, object, offset);
            let differs = self.b.ins().icmp_imm_u(IntCC::NotEqual, found, number as i64);
            self.leave_if(differs, true, target);
        }
        Ok(())
    }
}
