//! Comparisons and type tests, as flags or as jumps.

use super::Emitter;
use crate::Tag;
use crate::state::CLASS_PARENTS;
use crate::type_test::{Check, Step};
use crate::x64::abi::SCRATCH;
use crate::x64::assembler::{Integer, at};
use crate::x64::buffer::Label;
use crate::x64::instruction::{Alu, Flag, Question, Shift, Size, Source, Test};
use phinch_hir::{Access, Comparison, Repr};

/// A test whose operands have been read.
#[derive(Clone, Copy)]
pub(super) enum Outcome<'a> {
    /// It holds if this flag does.
    Flag(Flag),
    /// Two floats have been compared. It holds if their being equal is `wanted`.
    FloatsEqual { wanted: bool },
    /// Nothing has been written yet.
    Type { reference: u8, steps: &'a [Step], otherwise: bool, wanted: bool },
}

impl<'a> Emitter<'a> {
    #[inline]
    pub(super) fn ask(&mut self, test: &Test) -> Outcome<'a> {
        let wanted = test.wanted;
        let flag = match test.question {
            Question::Compare { size, flag, left, right } => {
                self.compare(size, flag, left, right);
                flag
            }
            Question::Overlap { size, left, right } => {
                let left = self.integer(left);
                if let Source::Immediate(mask) = right {
                    self.code.test_immediate(size, left, mask);
                } else {
                    let right = self.register();
                    self.code.test(size, left, right);
                }
                Flag::NotEqual
            }
            Question::Float { size, how } => {
                let (left, right) = (self.register(), self.float(Source::Operand));
                self.code.compare_floats(size, left, right);
                match how {
                    Comparison::Gt => Flag::Above,
                    Comparison::Ge => Flag::AboveOrEqual,
                    _ => return Outcome::FloatsEqual { wanted },
                }
            }
            Question::Type { first, count, otherwise } => {
                let steps = &self.selection.type_tests[first as usize..][..count as usize];
                return Outcome::Type { reference: self.register(), steps, otherwise, wanted };
            }
        };
        Outcome::Flag(flag.is(wanted))
    }

    #[inline]
    fn compare(&mut self, size: Size, flag: Flag, left: Source, right: Source) {
        match (self.integer(left), right) {
            (Integer::Gpr(left), Source::Immediate(0))
                if matches!(flag, Flag::Equal | Flag::NotEqual)
                    && self.zero_flag == Some((self.code.mark(), size, left)) => {}
            (left, Source::Immediate(right)) => self.code.compare_immediate(size, left, right),
            (Integer::Gpr(left), right) => {
                let right = self.integer(right);
                self.code.alu(Alu::Compare, size, left, right);
            }
            (left, _) => {
                let right = self.register();
                self.code.alu_into(Alu::Compare, size, left, right);
            }
        }
    }

    /// Runs a test, and returns a flag that says whether it holds.
    pub(super) fn flag(&mut self, test: &Test) -> Flag {
        match self.ask(test) {
            Outcome::Flag(flag) => flag,
            Outcome::Type { reference, steps: [only], otherwise, wanted }
                if only.verdict != otherwise =>
            {
                self.check(reference, only.check).is(only.when == (only.verdict == wanted))
            }
            outcome => {
                let [fails, done] = [self.code.label(), self.code.label()];
                self.jump_if(outcome, false, fails);
                self.code.constant(SCRATCH, 1);
                self.code.jump(done);
                self.code.bind(fails);
                self.code.constant(SCRATCH, 0);
                self.code.bind(done);
                self.code.test(Size::S32, Integer::Gpr(SCRATCH), SCRATCH);
                Flag::NotEqual
            }
        }
    }

    /// Jumps if the test comes out as `holds`, and otherwise goes on.
    #[inline]
    pub(super) fn jump_if(&mut self, outcome: Outcome<'_>, holds: bool, label: Label) {
        match outcome {
            Outcome::Flag(flag) => self.code.jump_if(flag.is(holds), label),
            Outcome::FloatsEqual { wanted } if wanted == holds => {
                let unordered = self.code.label();
                self.code.jump_if(Flag::Parity, unordered);
                self.code.jump_if(Flag::Equal, label);
                self.code.bind(unordered);
            }
            Outcome::FloatsEqual { .. } => {
                self.code.jump_if(Flag::NotEqual, label);
                self.code.jump_if(Flag::Parity, label);
            }
            Outcome::Type { reference, steps, otherwise, wanted } => {
                self.jump_on_type(reference, steps, otherwise, wanted == holds, label);
            }
        }
    }

    fn jump_on_type(&mut self, object: u8, steps: &[Step], otherwise: bool, on: bool, to: Label) {
        let (onwards, mut must_jump) = (self.code.label(), otherwise == on);
        for (index, step) in steps.iter().enumerate() {
            let flag = self.check(object, step.check).is(step.when);
            if step.verdict == on {
                self.code.jump_if(flag, to);
            } else if index + 1 == steps.len() && std::mem::take(&mut must_jump) {
                self.code.jump_if(flag.is(false), to);
            } else {
                self.code.jump_if(flag, onwards);
            }
        }
        if must_jump {
            self.code.jump(to);
        }
        self.code.bind(onwards);
    }

    /// Returns the flag that says whether the check holds.
    fn check(&mut self, reference: u8, check: Check) -> Flag {
        let (word, scratch) = (Integer::Gpr(reference), Integer::Gpr(SCRATCH));
        let field = |offset| Integer::Mem(at(reference, offset));
        match check {
            Check::HasTag(tag) if tag.mask() == 1 => {
                self.code.test_immediate(Size::S8, word, 1);
                return Flag::NotEqual;
            }
            Check::HasTag(tag) => {
                self.code.lea(Size::S32, SCRATCH, at(reference, -i32::from(tag.tag)));
                self.code.test_immediate(Size::S8, scratch, tag.mask().into());
            }
            Check::IsTagged => {
                self.code.test_immediate(Size::S8, word, Tag::MASK.into());
                return Flag::NotEqual;
            }
            Check::Equals(address) => match i32::try_from(address as i64) {
                Ok(small) => self.code.compare_immediate(Size::S64, word, small),
                Err(_) => {
                    let address = Integer::Mem(self.pooled(address));
                    self.code.alu(Alu::Compare, Size::S64, reference, address);
                }
            },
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
            let parents = Integer::Mem(self.state(CLASS_PARENTS));
            self.code.alu(Alu::Add, Size::S64, SCRATCH, parents);
            self.code.mov(Size::S32, SCRATCH, Integer::Mem(at(SCRATCH, 0)));
            self.code.jump(again);
        }
        self.code.bind(done);
    }
}
