//! Tests, as jumps or as one condition.

use super::{Emitter, Encode, Held, Label};
use crate::instruction::{Question, Test};
use crate::type_test::Step;

impl<'a, P: Encode> Emitter<'a, P> {
    /// Runs a test if one condition settles it. The test holds if that comes out as the `bool`.
    #[inline]
    pub(crate) fn as_condition(&mut self, test: &Test<P>) -> Option<(P::Condition, bool)> {
        match test.question {
            Question::Own(ref question) => Some((P::ask(self, question), test.wanted)),
            Question::Overflow(op) => Some((P::overflowed(self, op), test.wanted)),
            Question::Type { reference, first, count: 1, otherwise }
                if let &[only] = self.steps(first, 1)
                    && only.verdict != otherwise =>
            {
                let condition = P::check(self, self.register(reference), only.check);
                Some((condition, only.when == (only.verdict == test.wanted)))
            }
            _ => None,
        }
    }

    /// Jumps if the test comes out as `holds`, and otherwise goes on.
    #[inline]
    pub(crate) fn jump_on(&mut self, test: &Test<P>, holds: bool, to: Label) {
        match self.as_condition(test) {
            Some((condition, wanted)) => P::jump_if(self, condition, wanted == holds, to),
            None => self.jump_on_answer(test.question, test.wanted == holds, to),
        }
    }

    /// Makes a general register 0 if `test` jumps to the label that it is given, and else 1.
    pub(crate) fn answer_in(&mut self, register: u8, test: impl FnOnce(&mut Self, Label)) {
        let [fails, done] = [self.code.label(), self.code.label()];
        test(self, fails);
        P::copy(self, Held::General(register), Held::Constant(1));
        self.code.jump(done);
        self.code.bind(fails);
        P::copy(self, Held::General(register), Held::Constant(0));
        self.code.bind(done);
    }

    fn jump_on_answer(&mut self, question: Question<P>, answer: bool, to: Label) {
        let onwards = self.code.label();
        match question {
            Question::Both(index) => {
                let [first, second] = &self.selection.pairs[index as usize];
                self.jump_on(first, false, if answer { onwards } else { to });
                self.jump_on(second, answer, to);
            }
            Question::Type { reference, first, count, otherwise } => {
                let (steps, mut must_jump) = (self.steps(first, count), otherwise == answer);
                for (index, step) in steps.iter().enumerate() {
                    let condition = P::check(self, self.register(reference), step.check);
                    if step.verdict == answer {
                        P::jump_if(self, condition, step.when, to);
                    } else if index + 1 == steps.len() && std::mem::take(&mut must_jump) {
                        P::jump_if(self, condition, !step.when, to);
                    } else {
                        P::jump_if(self, condition, step.when, onwards);
                    }
                }
                if must_jump {
                    self.code.jump(to);
                }
            }
            Question::Own(_) | Question::Overflow(_) => unreachable!("one condition settles it"),
        }
        self.code.bind(onwards);
    }

    fn steps(&self, first: u32, count: u16) -> &'a [Step] {
        &self.selection.type_tests[first as usize..][..count.into()]
    }
}
