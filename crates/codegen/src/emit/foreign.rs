//! What only code for a foreign runtime has, and its tables.
//!
//! Each landing of a call is a stub that says which it is, and then joins the way of a return:
//!
//! ```text
//!          call @f
//!          xor ebx, ebx
//! back:    ...
//! first:   mov r12, rax ; mov r13, rdx ; mov ebx, 1 ; jmp back
//! ```

use super::requests::Stub;
use super::{Emitter, Encode, Held, Label, Mark};
use crate::code::Symbol;
use crate::convention::ForeignConventions;
use crate::foreign::{Addressing, Call, FrameStep, Tables, Trap};
use crate::instruction::Callee;
use crate::tables::Built;
use phinch_hir::{FuncId, Inspected, Inst, TrapCode};

/// The [`Tables`], before the code has its offsets.
#[derive(Debug, Default)]
pub(super) struct Notes {
    /// What the code from each point on comes from.
    sources: Vec<(Mark, Option<Inst>)>,
    /// The last byte of each call that has landings, and how many.
    landing_calls: Vec<(Mark, u16)>,
    landings: Vec<Label>,
    /// The labels for the first landings of the one call, if their addresses are taken.
    named_landings: Vec<Label>,
    prologue: Vec<(Mark, FrameStep)>,
    /// The constants that are addresses.
    pub(super) words: Vec<Word>,
}

/// A load of a far function's address.
#[derive(Debug)]
pub(super) struct Word {
    function: FuncId,
    first_use: usize,
    label: Label,
}

impl Notes {
    pub(super) fn clear(&mut self) {
        self.sources.clear();
        self.landing_calls.clear();
        self.landings.clear();
        self.named_landings.clear();
        self.prologue.clear();
        self.words.clear();
    }
}

impl<P: Encode> Emitter<'_, P> {
    fn conventions(&self) -> &'static ForeignConventions {
        self.input.setting.foreign.expect("lowering has refused it otherwise")
    }

    /// Says what the code from here on comes from.
    #[inline]
    pub(super) fn note_source(&mut self, source: Option<Inst>) {
        if self.is_foreign {
            self.lists.foreign.sources.push((self.code.mark(), source));
        }
    }

    /// Saves registers as any prologue does, and notes each step.
    pub(super) fn save_and_describe(&mut self, set: u64) {
        let registers = P::REGISTERS;
        P::save(self, Self::frame_record(), false);
        self.lists.foreign.prologue.push((self.code.mark(), FrameStep::Pushed));
        P::chain(self);
        self.lists.foreign.prologue.push((self.code.mark(), FrameStep::Chained));
        self.runs(set & !Self::frame_record()).for_each(|run| P::save(self, run, false));
        // Until here they all still hold the caller's values.
        let (mark, pointer) = (self.code.mark(), self.frame.frame_pointer());
        self.frame.describe(0).saved_registers(|index, offset| {
            if Self::frame_record() >> index & 1 == 0 {
                let (register, is_float) =
                    (registers.register(index).number(), index >= registers.first_float);
                let step = FrameStep::Saved { register, is_float, below: pointer - offset };
                self.lists.foreign.prologue.push((mark, step));
            }
        });
    }

    /// The registers that make a frame a link of the chain.
    fn frame_record() -> u64 {
        1 << P::REGISTERS.frame_pointer | P::REGISTERS.link.map_or(0, |link| 1 << link)
    }

    /// The runtime's walk starts from the frame pointer, so even the prologue's trap needs its own.
    pub(super) fn illegal_instruction(&mut self, code: TrapCode) {
        if self.built == Built::Nothing {
            P::save(self, Self::frame_record(), true);
        }
        self.lists.origins.push((self.code.mark(), self.source, Some(code), self.built));
        P::illegal(self);
    }

    pub(super) fn landing_call(&mut self, callee: Callee, popped: u32, landings: u16) {
        self.call(callee);
        self.note_call(None, None);
        self.lists.foreign.landing_calls.push((self.code.last_byte(), landings));
        self.callee_pops(popped);
        self.move_stack_pointer(-(popped as i32));
        P::copy(self, Held::General(self.conventions().landed[0]), Held::Constant(0));
        let back = self.code.label();
        self.code.bind(back);
        for number in 1..=landings {
            let label = match number <= self.selection.foreign.last_named_landing {
                true => self.named_landing(number),
                false => self.code.label(),
            };
            self.lists.foreign.landings.push(label);
            self.stub_at(label, self.built, Stub::Landing { number, back });
        }
    }

    pub(super) fn land(&mut self, number: u16, back: Label) {
        let &ForeignConventions { payloads, landed: [which, kept @ ..], .. } = self.conventions();
        for (to, from) in kept.into_iter().zip(payloads) {
            P::copy(self, Held::General(to), Held::General(from));
        }
        P::copy(self, Held::General(which), Held::Constant(number.into()));
        self.code.jump(back);
    }

    fn named_landing(&mut self, number: u16) -> Label {
        let labels = &mut self.lists.foreign.named_landings;
        while labels.len() < number.into() {
            labels.push(self.code.label());
        }
        labels[usize::from(number - 1)]
    }

    pub(super) fn inspect(&mut self, to: u8, what: Inspected) {
        let frame_pointer = self.frame.frame_pointer() as i32;
        match what {
            Inspected::FramePointer => P::frame_address(self, to, frame_pointer),
            Inspected::StackPointer => P::frame_address(self, to, 0),
            Inspected::ReturnAddress => {
                P::copy(self, Held::General(to), Held::Stack(frame_pointer + 8))
            }
            Inspected::PinnedRegister => {
                P::copy(self, Held::General(to), Held::General(self.conventions().pinned))
            }
            Inspected::Landing(number) => {
                let label = self.named_landing(number);
                P::label_address(self, to, label);
            }
            _ => unreachable!("lowering has refused {what:?}"),
        }
    }

    pub(super) fn set_pinned(&mut self, from: u8) {
        P::copy(self, Held::General(self.conventions().pinned), Held::General(from));
    }

    pub(super) fn function_address(&mut self, to: u8, function: FuncId) {
        match self.input.extras.addressing_of(function) {
            Addressing::Near => P::function_address(self, to, function),
            Addressing::Table => P::load_table_entry(self, to, function),
            Addressing::Far => {
                let (label, words) = (self.code.label(), &mut self.lists.foreign.words);
                words.push(Word { function, first_use: words.len(), label });
                P::load_word(self, to, label);
            }
        }
    }

    /// Writes the constants that are addresses.
    pub(super) fn address_words(&mut self) {
        let words = &mut self.lists.foreign.words;
        let are_equal = |left: &Word, right: &Word| left.function == right.function;
        // A client may lend its ids out anew for each function, so they must not decide the order.
        words.sort_unstable_by_key(|word| (word.function, word.first_use));
        for equal in words.chunk_by_mut(are_equal) {
            let first_use = equal[0].first_use;
            equal.iter_mut().for_each(|word| word.first_use = first_use);
        }
        words.sort_unstable_by_key(|word| word.first_use);
        for equal in words.chunk_by(are_equal) {
            equal.iter().for_each(|word| self.code.bind(word.label));
            self.code.refer(super::Reference::Symbol(Symbol::Word(equal[0].function)));
            self.code.bytes.extend([0; 8]);
        }
    }

    pub(super) fn foreign_tables(&self) -> Tables {
        let (notes, code, frame) = (&self.lists.foreign, &*self.code, &self.whole_frame);
        let locals = self.selection.foreign.locals.iter();
        let mut tables = Tables {
            landings: notes.landings.iter().map(|&label| code.label_offset(label)).collect(),
            positions: self.positions(),
            stack_memory: locals
                .map(|&(inst, at)| (self.input.func.position(inst), frame.locals + at))
                .collect(),
            frame_bytes: frame.frame_pointer(),
            prologue: notes
                .prologue
                .iter()
                .map(|&(mark, step)| (code.offset(mark), step))
                .collect(),
            ..Tables::default()
        };
        let (mut landing_calls, mut first_landing) = (notes.landing_calls.iter().peekable(), 0);
        for &(mark, inst, trap, _) in &self.lists.origins {
            let (offset, position) =
                (code.offset(mark), inst.and_then(|it| self.input.func.position(it)));
            if let Some(code) = trap {
                tables.traps.push(Trap { offset, code, position });
                continue;
            }
            let landing_count =
                landing_calls.next_if(|call| call.0 == mark).map_or(0, |call| call.1.into());
            tables.calls.push(Call {
                return_offset: offset + 1,
                position,
                first_landing,
                landing_count,
            });
            first_landing += landing_count;
        }
        tables
    }

    /// No range is empty, and none has the position of the one before it.
    fn positions(&self) -> Vec<(u32, Option<u32>)> {
        let mut positions = Vec::with_capacity(self.lists.foreign.sources.len() + 1);
        positions.push((0, None));
        for &(mark, inst) in &self.lists.foreign.sources {
            let (offset, position) =
                (self.code.offset(mark), inst.and_then(|it| self.input.func.position(it)));
            positions.pop_if(|last| last.0 == offset);
            if positions.last().is_none_or(|last| last.1 != position) {
                positions.push((offset, position));
            }
        }
        positions
    }
}
