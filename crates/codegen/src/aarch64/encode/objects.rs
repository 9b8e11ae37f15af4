//! Allocation, and the checks of a type test.

use super::Emitter;
use super::operands::NOTHING;
use crate::aarch64::abi::{SCRATCH, SECOND_SCRATCH, ZERO};
use crate::aarch64::assembler::{Alu, Extension, Memory, Pair, Right, Transfer, Way};
use crate::aarch64::immediates::Amount;
use crate::aarch64::jumps::{Condition, Flag};
use crate::emit::Label;
use crate::instruction::{NewObject, Size};
use crate::state::{HEADER_BYTES, StateField};
use crate::tag::Tag;
use crate::type_test::Check;
use phinch_hir::{Access, Repr};

const STORE_WORD: Transfer = Way::Store.of(Size::S64);
const LOAD_BYTE: Transfer = Way::Load.of(Size::S8);

impl Emitter<'_> {
    /// An object is small enough that adding its size needs no scratch register.
    pub(super) fn bump(
        &mut self,
        NewObject { to, words, written, .. }: NewObject,
        header: u64,
        full: Label,
    ) {
        const { assert!(StateField::HeapTop as u8 == 0 && StateField::HeapEnd as u8 == 8) };
        let (object, bytes) = (self.register(to), 8 * words as i32 + HEADER_BYTES as i32);
        let (state, spare) = (self.state(StateField::HeapTop, SCRATCH), SECOND_SCRATCH);
        self.code.pair(Pair::Load, false, [object, spare], state, 0);
        self.code.alu(Alu::Sub, Size::S64, spare, spare, Right::plain(object));
        self.code.add_constant(spare, spare, -(bytes & !0xfff));
        self.code.compare(
            Size::S64,
            spare,
            Amount::new(bytes as u64 & 0xfff).map_or(NOTHING, Right::Amount),
        );
        self.code.jump_if(Flag::LESS, full);
        self.code.add_constant(spare, object, bytes);
        self.code.transfer_at(STORE_WORD, spare, state, 0);
        self.code.constant(SCRATCH, header);
        self.code.transfer_at(STORE_WORD, SCRATCH, object, -(HEADER_BYTES as i32));
        if words > u32::BITS {
            self.clear_in_loop(object, words);
        } else {
            self.clear(object, !written & !u32::MAX.unbounded_shl(words));
        }
    }

    /// Zeroes the words that have a bit in `left`.
    fn clear(&mut self, object: u8, mut left: u32) {
        while left != 0 {
            let word = left.trailing_zeros();
            match left >> word & 3 {
                3 => self.code.pair(Pair::Store, false, [ZERO; 2], object, word as i8),
                _ => self.code.transfer_at(STORE_WORD, ZERO, object, 8 * word as i32),
            }
            left &= !(3 << word);
        }
    }

    fn clear_in_loop(&mut self, object: u8, words: u32) {
        let again = self.code.label();
        self.code.add_constant(SCRATCH, object, 8 * words as i32);
        if words % 2 == 1 {
            self.code.transfer(STORE_WORD, ZERO, Memory::before(SCRATCH, -8));
        }
        self.code.bind(again);
        self.code.pair(Pair::Push, false, [ZERO; 2], SCRATCH, -2);
        self.code.compare(Size::S64, SCRATCH, Right::plain(object));
        self.code.jump_if(Flag::HIGHER, again);
    }

    pub(super) fn check(&mut self, reference: u8, check: Check) -> Condition {
        Condition::Flag(match check {
            Check::LowBits { mask: 1, are: 1 } => return Condition::Bit(reference, 0),
            Check::LowBits { mask, are: 0 } => {
                self.code.test_constant(Size::S32, reference, mask.into());
                Flag::EQUAL
            }
            Check::LowBits { mask, are } => {
                self.code.add_constant(SCRATCH, reference, -i32::from(are));
                self.code.test_constant(Size::S32, SCRATCH, mask.into());
                Flag::EQUAL
            }
            Check::Within { first, span } => {
                self.code.constant(SCRATCH, first);
                self.code.alu(Alu::Sub, Size::S64, SCRATCH, reference, Right::plain(SCRATCH));
                self.code.compare_constant(Size::S64, SCRATCH, span);
                Flag::LOWER_OR_SAME
            }
            Check::AtLeast(first) => {
                self.code.compare_constant(Size::S64, reference, first);
                Flag::HIGHER_OR_SAME
            }
            Check::IsTagged => {
                self.code.test_constant(Size::S32, reference, Tag::MASK.into());
                Flag::NOT_EQUAL
            }
            Check::NotNull => return Condition::NotZero(Size::S64, reference),
            Check::Equals(address) => {
                self.code.compare_constant(Size::S64, reference, address);
                Flag::EQUAL
            }
            Check::KindIn { offset, first, count: 1 } => {
                self.code.transfer_at(LOAD_BYTE, SCRATCH, reference, offset);
                self.code.compare_constant(Size::S32, SCRATCH, first.into());
                Flag::EQUAL
            }
            Check::KindIn { offset, first, count } => {
                self.code.transfer_at(LOAD_BYTE, SCRATCH, reference, offset);
                self.code.add_constant(SCRATCH, SCRATCH, -i32::from(first));
                self.code.compare_constant(Size::S32, SCRATCH, count.into());
                Flag::LOWER
            }
            Check::Class { field, number, exact } => {
                self.class(reference, field, number, exact);
                Flag::EQUAL
            }
            Check::IsImmortal { offset, mask } => {
                self.code.transfer_at(LOAD_BYTE, SCRATCH, reference, offset);
                if mask.is_power_of_two() {
                    return Condition::Bit(SCRATCH, mask.ilog2() as u8);
                }
                self.code.test_constant(Size::S32, SCRATCH, mask.into());
                Flag::NOT_EQUAL
            }
        })
    }

    /// A parent is declared before its children, so the search climbs while the number is too high.
    fn class(&mut self, reference: u8, field: Access, number: u32, exact: bool) {
        let own = Way::Load.of(Size::from_bytes(field.bytes(Repr::I32)));
        let [again, done] = [self.code.label(), self.code.label()];
        self.code.transfer_at(own, SCRATCH, reference, field.offset());
        self.code.bind(again);
        self.code.compare_constant(Size::S32, SCRATCH, number.into());
        if !exact {
            self.code.jump_if(Flag::LOWER_OR_SAME, done);
            self.load_state(StateField::ClassParents, Size::S64, SECOND_SCRATCH);
            let parent = Memory::indexed(SECOND_SCRATCH, SCRATCH, Extension::None, true);
            self.code.transfer(Way::Load.of(Size::S32), SCRATCH, parent);
            self.code.jump(again);
        }
        self.code.bind(done);
    }
}
