//! Allocation, and the checks of a type test.

use super::Emitter;
use crate::emit::Label;
use crate::instruction::{NewObject, Shift, Size};
use crate::state::{HEADER_BYTES, StateField};
use crate::tag::Tag;
use crate::type_test::Check;
use crate::x64::abi::SCRATCH;
use crate::x64::assembler::{Integer, at, memory};
use crate::x64::instruction::{Alu, Flag};
use phinch_hir::{Access, Repr};

impl Emitter<'_> {
    pub(super) fn bump(
        &mut self,
        NewObject { to, words, written, .. }: NewObject,
        header: u64,
        full: Label,
    ) {
        let (result, bytes) = (self.register(to), 8 * words as i32 + HEADER_BYTES as i32);
        let (top, end) = (self.state(StateField::HeapTop), self.state(StateField::HeapEnd));
        self.code.mov(Size::S64, result, Integer::Mem(top));
        self.code.lea(Size::S64, SCRATCH, at(result, bytes));
        self.code.alu(Alu::Compare, Size::S64, SCRATCH, Integer::Mem(end));
        self.code.jump_if(Flag::Above, full);
        self.code.store(Size::S64, top, SCRATCH);
        let at_header = at(result, -(HEADER_BYTES as i32));
        if let Ok(small) = i32::try_from(header as i64) {
            self.code.store_immediate(Size::S64, at_header, small);
        } else {
            self.code.constant(SCRATCH, header);
            self.code.store(Size::S64, at_header, SCRATCH);
        }
        self.clear(result, words as i32, written);
    }

    /// Zeroes a new object's words, but for those that have a bit in `written`.
    fn clear(&mut self, object: u8, words: i32, written: u32) {
        if words > u32::BITS as i32 {
            return self.clear_in_loop(object, words);
        }
        let zeros = self.float_scratch();
        let mut left = !written & !u32::MAX.unbounded_shl(words as u32);
        if left & left >> 1 != 0 {
            self.code.float_bits(Alu::Xor, zeros, zeros);
        }
        while left != 0 {
            let word = left.trailing_zeros();
            match left >> word & 3 {
                3 => self.code.store_vector(at(object, 8 * word as i32), zeros),
                _ => self.code.store_immediate(Size::S64, at(object, 8 * word as i32), 0),
            }
            left &= !(3 << word);
        }
    }

    fn clear_in_loop(&mut self, object: u8, words: i32) {
        let (again, zeros) = (self.code.label(), self.float_scratch());
        self.code.float_bits(Alu::Xor, zeros, zeros);
        self.code.constant(SCRATCH, 8 * words as u64 - 16);
        self.code.bind(again);
        self.code.store_vector(memory(object, Some((SCRATCH, 0)), 0), zeros);
        self.code.alu_immediate(Alu::Sub, Size::S32, Integer::Gpr(SCRATCH), 16);
        self.code.jump_if(Flag::Above, again);
        self.code.store_vector(at(object, 0), zeros);
    }

    /// Returns the flag that says whether the check holds.
    pub(super) fn check(&mut self, reference: u8, check: Check) -> Flag {
        let (word, scratch) = (Integer::Gpr(reference), Integer::Gpr(SCRATCH));
        let field = |offset| Integer::Mem(at(reference, offset));
        match check {
            Check::LowBits { mask: 1, are: 1 } => {
                self.code.test_immediate(Size::S8, word, 1);
                return Flag::NotEqual;
            }
            Check::LowBits { mask, are: 0 } => {
                self.code.test_immediate(Size::S8, word, mask.into())
            }
            Check::LowBits { mask, are } => {
                self.code.lea(Size::S32, SCRATCH, at(reference, -i32::from(are)));
                self.code.test_immediate(Size::S8, scratch, mask.into());
            }
            Check::Within { first, span } => {
                self.code.constant(SCRATCH, first.wrapping_neg());
                self.code.alu(Alu::Add, Size::S64, SCRATCH, word);
                self.compare_word(SCRATCH, span);
                return Flag::BelowOrEqual;
            }
            Check::AtLeast(first) => {
                self.compare_word(reference, first);
                return Flag::AboveOrEqual;
            }
            Check::IsTagged => {
                self.code.test_immediate(Size::S8, word, Tag::MASK.into());
                return Flag::NotEqual;
            }
            Check::NotNull => {
                self.code.test(Size::S64, word, reference);
                return Flag::NotEqual;
            }
            Check::Equals(bits) => self.compare_word(reference, bits),
            Check::KindIn { offset, first, count: 1 } => {
                self.code.compare_immediate(Size::S8, field(offset), first.into());
            }
            Check::KindIn { offset, first, count } => {
                self.code.extend(Size::S8, Size::S32, false, SCRATCH, field(offset));
                if first > 0 {
                    self.code.alu_immediate(Alu::Sub, Size::S32, scratch, first.into());
                }
                self.code.compare_immediate(Size::S32, scratch, count.into());
                return Flag::Below;
            }
            Check::Class { field, number, exact } => self.class(reference, field, number, exact),
            Check::IsImmortal { offset, mask } => {
                self.code.test_immediate(Size::S8, field(offset), mask.into());
                return Flag::NotEqual;
            }
        }
        Flag::Equal
    }

    fn compare_word(&mut self, register: u8, bits: u64) {
        match i32::try_from(bits as i64) {
            Ok(small) => self.code.compare_immediate(Size::S64, Integer::Gpr(register), small),
            Err(_) => {
                let wide = Integer::Mem(self.pooled(bits));
                self.code.alu(Alu::Compare, Size::S64, register, wide);
            }
        }
    }

    /// A parent is declared before its children, so the search climbs while the number is too high.
    fn class(&mut self, reference: u8, field: Access, number: u32, exact: bool) {
        let (size, scratch) = (Size::from_bytes(field.bytes(Repr::I32)), Integer::Gpr(SCRATCH));
        let own = Integer::Mem(at(reference, field.offset()));
        if exact && size == Size::S32 {
            return self.code.compare_immediate(size, own, number as i32);
        }
        self.code.extend(size, Size::S32, false, SCRATCH, own);
        let [again, done] = [self.code.label(), self.code.label()];
        self.code.bind(again);
        self.code.compare_immediate(Size::S32, scratch, number as i32);
        if !exact {
            self.code.jump_if(Flag::BelowOrEqual, done);
            self.code.shift_by(Shift::Left, Size::S64, SCRATCH, 2);
            let parents = Integer::Mem(self.state(StateField::ClassParents));
            self.code.alu(Alu::Add, Size::S64, SCRATCH, parents);
            self.code.mov(Size::S32, SCRATCH, Integer::Mem(at(SCRATCH, 0)));
            self.code.jump(again);
        }
        self.code.bind(done);
    }
}
