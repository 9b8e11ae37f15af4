//! Comparisons, as flags or as jumps.

use super::Emitter;
use crate::emit::Label;
use crate::instruction::{Size, Test};
use crate::x64::abi::SCRATCH;
use crate::x64::assembler::Integer;
use crate::x64::instruction::{Alu, Flag, Question, Source, X64};
use phinch_hir::{Comparison, TrapCode};

#[derive(Clone, Copy)]
pub(crate) enum Condition {
    Flag(Flag),
    /// The two floats that have been compared are equal, which takes two flags to say.
    FloatsEqual,
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn ask(&mut self, question: &Question) -> Condition {
        Condition::Flag(match *question {
            Question::Compare { size, flag, left, right } => {
                self.compare(size, flag, left, right);
                flag
            }
            Question::Overlap { size, left, right } => {
                let left = self.integer(left);
                if let Source::Immediate(mask) = right {
                    self.code.test_immediate(size, left, mask);
                } else {
                    let right = self.general(right);
                    self.code.test(size, left, right);
                }
                Flag::NotEqual
            }
            Question::Float { size, how, left, right } => {
                let right = self.float(right.into());
                self.code.compare_floats(size, self.register(left), right);
                match how {
                    Comparison::Gt => Flag::Above,
                    Comparison::Ge => Flag::AboveOrEqual,
                    _ => return Condition::FloatsEqual,
                }
            }
        })
    }

    #[inline]
    fn compare(&mut self, size: Size, flag: Flag, left: Source, right: Source) {
        match (self.integer(left), right) {
            (Integer::Gpr(left), Source::Immediate(0))
                if matches!(flag, Flag::Equal | Flag::NotEqual)
                    && self.memo.zero_flag == Some((self.code.mark(), size, left)) => {}
            (left, Source::Immediate(right)) => self.code.compare_immediate(size, left, right),
            (Integer::Gpr(left), right) => {
                let right = self.integer(right);
                self.code.alu(Alu::Compare, size, left, right);
            }
            (left, _) => {
                let right = self.general(right);
                self.code.alu_into(Alu::Compare, size, left, right);
            }
        }
    }

    /// Runs a test, and returns a flag that says whether it holds.
    pub(super) fn flag(&mut self, test: &Test<X64>) -> Flag {
        match self.as_condition(test) {
            Some((Condition::Flag(flag), wanted)) => return flag.is(wanted),
            Some((condition, wanted)) => {
                self.answer_in(SCRATCH, |this, fails| this.jump_if(condition, !wanted, fails));
            }
            None => self.answer_in(SCRATCH, |this, fails| this.jump_on(test, false, fails)),
        }
        self.code.test(Size::S32, Integer::Gpr(SCRATCH), SCRATCH);
        Flag::NotEqual
    }

    #[inline]
    pub(super) fn jump_if(&mut self, condition: Condition, holds: bool, label: Label) {
        match condition {
            Condition::Flag(flag) => self.code.jump_if(flag.is(holds), label),
            Condition::FloatsEqual if holds => {
                let unordered = self.code.label();
                self.code.jump_if(Flag::Parity, unordered);
                self.code.jump_if(Flag::Equal, label);
                self.code.bind(unordered);
            }
            Condition::FloatsEqual => {
                self.code.jump_if(Flag::NotEqual, label);
                self.code.jump_if(Flag::Parity, label);
            }
        }
    }

    pub(super) fn trap_if(&mut self, flag: Flag, code: TrapCode) {
        self.trap_on(Condition::Flag(flag), true, code);
    }
}
