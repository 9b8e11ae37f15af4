//! The instructions that reach the instance: memory, globals, tables and calls.

use super::Translator;
use crate::helper::{Helper, Native};
use crate::layout::{Layout, PAGE_BYTES, repr};
use crate::regions::Part;
use phinch::hir::{Access, Conversion, Repr, TrapCode, Value, Width};
use wasmparser::{MemArg, Operator as Op};

impl Translator<'_, '_> {
    #[inline]
    pub(super) fn stateful(&mut self, operator: &Op<'_>) {
        use Repr::{F32, F64, I32, I64};
        let layout = self.module.layout();
        match *operator {
            Op::I32Load { memarg } => self.load(I32, None, memarg),
            Op::I64Load { memarg } => self.load(I64, None, memarg),
            Op::F32Load { memarg } => self.load(F32, None, memarg),
            Op::F64Load { memarg } => self.load(F64, None, memarg),
            Op::I32Load8S { memarg } => self.load(I32, Some(Width::I8), memarg),
            Op::I32Load8U { memarg } => self.load(I32, Some(Width::U8), memarg),
            Op::I32Load16S { memarg } => self.load(I32, Some(Width::I16), memarg),
            Op::I32Load16U { memarg } => self.load(I32, Some(Width::U16), memarg),
            Op::I64Load8S { memarg } => self.load(I64, Some(Width::I8), memarg),
            Op::I64Load8U { memarg } => self.load(I64, Some(Width::U8), memarg),
            Op::I64Load16S { memarg } => self.load(I64, Some(Width::I16), memarg),
            Op::I64Load16U { memarg } => self.load(I64, Some(Width::U16), memarg),
            Op::I64Load32S { memarg } => self.load(I64, Some(Width::I32), memarg),
            Op::I64Load32U { memarg } => self.load(I64, Some(Width::U32), memarg),
            Op::I32Store { memarg } | Op::I64Store { memarg } => self.store(None, memarg),
            Op::F32Store { memarg } | Op::F64Store { memarg } => self.store(None, memarg),
            Op::I32Store8 { memarg } | Op::I64Store8 { memarg } => {
                self.store(Some(Width::U8), memarg)
            }
            Op::I32Store16 { memarg } | Op::I64Store16 { memarg } => {
                self.store(Some(Width::U16), memarg)
            }
            Op::I64Store32 { memarg } => self.store(Some(Width::U32), memarg),

            Op::MemorySize { .. } => self.read(I32, self.base, Part::Extents.at(Layout::PAGES)),
            Op::TableSize { table } => {
                let extent = self.module.table_extent(table);
                self.read(I32, self.base, extent.at(layout.table_length(table)));
            }
            Op::GlobalGet { global_index } => {
                let ty = self.module.globals[global_index as usize].0;
                let part = if ty.mutable { Part::Globals } else { Part::Fixed };
                self.read(repr(ty.content_type), self.base, part.at(layout.global(global_index)));
            }
            Op::GlobalSet { global_index } => {
                let value = self.pop();
                self.b.store(self.base, Part::Globals.at(layout.global(global_index)), value);
            }
            Op::TableGet { table } => {
                let element = self.pop_element(table);
                self.read(I32, element, Part::Elements.at(0));
            }
            Op::TableSet { table } => {
                let (reference, element) = (self.pop(), self.pop_element(table));
                self.b.store(element, Part::Elements.at(0), reference);
            }

            Op::Call { function_index } => self.call(function_index),
            Op::CallIndirect { type_index, table_index } => {
                self.call_indirect(type_index, table_index)
            }
            Op::MemoryGrow { .. } => self.help(Helper::MemoryGrow, &[]),
            Op::MemoryFill { .. } => self.fill_or_copy(Native::Fill),
            Op::MemoryCopy { .. } => self.fill_or_copy(Native::Copy),
            Op::MemoryInit { data_index, .. } => self.help(Helper::MemoryInit, &[data_index]),
            Op::DataDrop { data_index } => self.help(Helper::DataDrop, &[data_index]),
            Op::TableGrow { table } => self.help(Helper::TableGrow, &[table]),
            Op::TableFill { table } => self.help(Helper::TableFill, &[table]),
            Op::TableCopy { dst_table, src_table } => {
                self.help(Helper::TableCopy, &[dst_table, src_table])
            }
            Op::TableInit { elem_index, table } => {
                self.help(Helper::TableInit, &[table, elem_index])
            }
            Op::ElemDrop { elem_index } => self.help(Helper::ElemDrop, &[elem_index]),
            _ => unreachable!("the validator refuses {operator:?}"),
        }
    }

    #[inline]
    fn read(&mut self, repr: Repr, address: Value, access: Access) {
        let value = self.b.load(repr, address, access);
        self.push(value);
    }

    fn load(&mut self, repr: Repr, width: Option<Width>, memarg: MemArg) {
        let (address, access) = self.pop_address(width, memarg.offset);
        self.read(repr, address, access);
    }

    fn store(&mut self, width: Option<Width>, memarg: MemArg) {
        let (value, (address, access)) = (self.pop(), self.pop_address(width, memarg.offset));
        self.b.store(address, access, value);
    }

    /// There is no bounds check: every address that an index and an offset can make is reserved.
    #[inline]
    fn pop_address(&mut self, width: Option<Width>, offset: u64) -> (Value, Access) {
        let index = self.pop();
        let (address, offset) = match self.b.function().constant(index) {
            Some(bits) => (self.base, offset + u64::from(bits as u32)),
            None => (self.address_of(index), offset),
        };
        let (address, access) = match i32::try_from(offset) {
            Ok(offset) => (address, Part::Memory.at(offset)),
            Err(_) => (self.b.add(address, offset as i64), Part::Memory.at(0)),
        };
        (address, width.map_or(access, |width| access.narrow(width)).faulting())
    }

    #[inline]
    fn address_of(&mut self, index: Value) -> Value {
        let (slot, block) = (index.index() % self.addresses.len(), self.b.current_block());
        match self.addresses[slot] {
            Some((known, within, address)) if (known, within) == (index, block) => address,
            _ => {
                let address = self.indexed(self.base, index, 0);
                self.addresses[slot] = Some((index, block, address));
                address
            }
        }
    }

    /// `array + (index << shift)`, for an unsigned `i32` index.
    #[inline]
    fn indexed(&mut self, array: Value, index: Value, shift: i64) -> Value {
        let index = self.b.convert(Conversion::ZeroExtend, Repr::I64, index);
        let bytes = if shift == 0 { index } else { self.b.shl(index, shift) };
        self.b.add(array, bytes)
    }

    /// The address of a table's element.
    fn pop_element(&mut self, table: u32) -> Value {
        let (index, layout) = (self.pop(), self.module.layout());
        let extent = self.module.table_extent(table);
        let length = self.b.load(Repr::I32, self.base, extent.at(layout.table_length(table)));
        let is_outside = self.b.uge(index, length);
        self.b.trap_if(is_outside, TrapCode::OutOfBounds);
        let elements = self.b.load(Repr::Ptr, self.base, extent.at(layout.table_elements(table)));
        self.indexed(elements, index, 2)
    }

    fn call(&mut self, function: u32) {
        self.pop_call_arguments(self.module.functions[function as usize]);
        let results = self.b.call(self.module.function_id(function), &self.buffers.arguments);
        self.buffers.stack.extend_from_slice(results);
    }

    fn call_indirect(&mut self, ty: u32, table: u32) {
        let (element, layout) = (self.pop_element(table), self.module.layout());
        let reference = self.b.load(Repr::I32, element, Part::Elements.at(0));
        let (expected, entry) =
            (&self.module.types[ty as usize], self.indexed(self.base, reference, 2));
        let number = self.b.load(Repr::I32, entry, Part::Fixed.at(layout.type_numbers()));
        let differs = self.b.ne(number, i64::from(expected.number));
        self.b.trap_if(differs, TrapCode::BadCall);
        self.pop_call_arguments(ty);
        let entry = self.indexed(self.base, reference, 3);
        let target = self.b.load(Repr::Ptr, entry, Part::Fixed.at(layout.addresses()));
        let results = self.b.call_indirect(expected.signature, target, &self.buffers.arguments);
        self.buffers.stack.extend_from_slice(results);
    }

    fn pop_call_arguments(&mut self, ty: u32) {
        self.buffers.arguments.clear();
        self.buffers.arguments.push(self.base);
        self.pop_arguments(self.module.types[ty as usize].ty.params().len());
    }

    /// Checks the bounds here, so that the C library can do the rest with no way to fail.
    fn fill_or_copy(&mut self, native: Native) {
        let (count, from, to) = (self.pop(), self.pop(), self.pop());
        let pages = self.b.load(Repr::I32, self.base, Part::Extents.at(Layout::PAGES));
        let [count, pages] =
            [count, pages].map(|it| self.b.convert(Conversion::ZeroExtend, Repr::I64, it));
        let length = self.b.mul(pages, PAGE_BYTES as i64);
        let mut checked = |start: Value| {
            let start = self.b.convert(Conversion::ZeroExtend, Repr::I64, start);
            let end = self.b.add(start, count);
            let is_outside = self.b.ugt(end, length);
            self.b.trap_if(is_outside, TrapCode::OutOfBounds);
            self.b.add(self.base, start)
        };
        let arguments = match native {
            Native::Fill => [checked(to), from, count],
            Native::Copy => [checked(to), checked(from), count],
        };
        self.b.call(self.module.native_id(native), &arguments);
    }

    fn help(&mut self, helper: Helper, immediates: &[u32]) {
        self.buffers.arguments.clear();
        self.buffers.arguments.extend(immediates.iter().map(|&word| self.b.i32(word as i32)));
        let callee = self.module.helper_id(helper);
        self.pop_arguments(
            self.b.environment().signature_of(callee).params().len() - immediates.len(),
        );
        let results = self.b.call(callee, &self.buffers.arguments);
        self.buffers.stack.extend_from_slice(results);
    }
}
