//! The bytes of one function, and the jumps between them.
//!
//! Jumps and padding take no room while the code is written: each is a *gap* between two bytes.
//! `finish` makes every jump short that can be, and copies the code once with the gaps filled.

use crate::code::{Relocation, Symbol};
use std::fmt::Debug;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(pub(crate) u32);

/// A point in the code: so many bytes and so many gaps from the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    bytes: u32,
    gaps: u32,
}

/// A processor's instructions that name a label, and have a short form and a long one.
pub(crate) trait Jump: Copy + Debug {
    const ALWAYS: Self;
    const SHORT_BYTES: u32;
    /// A byte that stops the process, however often it is repeated.
    const FILLER: u8;
    /// Whether a loop should start at a multiple of 16.
    const ALIGNS_LOOPS: bool;

    fn long_bytes(self) -> u32;
    /// Whether the short form reaches a label that is so far from the end of the present form.
    fn is_near(self, distance: i32) -> bool;
    /// Writes the form of this size. The distance counts from its end.
    fn write(self, size: u32, distance: i32, code: &mut Vec<u8>);
    /// Writes so many bytes of instructions that do nothing.
    fn pad(bytes: usize, code: &mut Vec<u8>);
}

#[derive(Clone, Copy, Debug)]
enum Filling<J> {
    Jump(J, Label),
    /// No-ops up to a multiple of 16.
    LoopPadding,
    /// Filler up to a multiple of 8.
    DataPadding,
}

#[derive(Clone, Copy, Debug)]
struct Gap<J> {
    after_bytes: u32,
    /// Starts as the most that it can need, and only shrinks.
    size: u32,
    filling: Filling<J>,
}

/// What a field of an instruction names.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reference {
    /// The field has 32 bits, and gets the distance from its end added to what it holds.
    Label(Label),
    Symbol(Symbol),
}

/// Shortening some jumps brings others into range, but a third round gains almost nothing.
const SHORTENING_ROUNDS: usize = 2;

#[derive(Debug)]
pub(crate) struct Buffer<J> {
    pub(crate) bytes: Vec<u8>,
    gaps: Vec<Gap<J>>,
    /// The sum of the sizes of the gaps before each gap, and of them all.
    shifts: Vec<u32>,
    labels: Vec<Mark>,
    /// For an encoder that is given its references by number.
    pub(crate) numbered: Vec<Reference>,
    references: Vec<(Mark, Reference)>,
    /// Each entry, its size, and the labels that it holds the distance between.
    table_entries: Vec<(Mark, u8, [Label; 2])>,
}

impl<J> Default for Buffer<J> {
    fn default() -> Self {
        let (bytes, gaps, shifts, labels, numbered, references, table_entries) = Default::default();
        Self { bytes, gaps, shifts, labels, numbered, references, table_entries }
    }
}

impl<J: Jump> Buffer<J> {
    /// Starts a function whose first `labels` labels exist already.
    pub(super) fn reset(&mut self, labels: usize) {
        self.bytes.clear();
        self.gaps.clear();
        self.labels.clear();
        self.labels.resize(labels, Mark::default());
        self.numbered.clear();
        self.references.clear();
        self.table_entries.clear();
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// The last byte of the instruction just written.
    #[inline]
    pub(super) fn last_byte(&self) -> Mark {
        Mark { bytes: self.bytes.len() as u32 - 1, ..self.mark() }
    }

    #[inline]
    pub(crate) fn label(&mut self) -> Label {
        self.labels.push(Mark::default());
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub(crate) fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.mark();
    }

    #[inline]
    pub(crate) fn jump(&mut self, label: Label) {
        self.jump_by(J::ALWAYS, label);
    }

    #[inline]
    pub(crate) fn jump_by(&mut self, jump: J, label: Label) {
        self.gap(jump.long_bytes(), Filling::Jump(jump, label));
    }

    pub(super) fn align_loop(&mut self) {
        if J::ALIGNS_LOOPS {
            self.gap(15, Filling::LoopPadding);
        }
    }

    pub(super) fn align_data(&mut self) {
        self.gap(7, Filling::DataPadding);
    }

    #[inline]
    fn gap(&mut self, size: u32, filling: Filling<J>) {
        self.gaps.push(Gap { after_bytes: self.bytes.len() as u32, size, filling });
    }

    /// Says what the next bytes name.
    #[inline]
    pub(crate) fn refer(&mut self, reference: Reference) {
        self.references.push((self.mark(), reference));
    }

    /// Adds so many bytes that hold the distance from `table` to `target`.
    pub(super) fn table_entry(&mut self, bytes: u8, table: Label, target: Label) {
        self.table_entries.push((self.mark(), bytes, [table, target]));
        self.bytes.extend_from_slice(&[0; 8][..bytes.into()]);
    }

    /// The most bytes that the finished code can take.
    pub(super) fn size_bound(&self) -> usize {
        self.bytes.len() + self.gaps.iter().map(|gap| gap.size as usize).sum::<usize>()
    }

    /// Where a point is in the finished code.
    #[inline]
    pub(super) fn offset(&self, mark: Mark) -> u32 {
        mark.bytes + self.shifts[mark.gaps as usize]
    }

    pub(super) fn label_offset(&self, label: Label) -> u32 {
        self.distance(0, label) as u32
    }

    #[inline]
    fn distance(&self, from: u32, to: Label) -> i32 {
        self.offset(self.labels[to.0 as usize]).wrapping_sub(from) as i32
    }

    /// `relocation` describes the reference to a symbol at an offset in the code.
    pub(super) fn finish(
        &mut self,
        relocation: impl Fn(&mut [u8], u32, Symbol) -> Relocation,
    ) -> (Box<[u8]>, Box<[Relocation]>) {
        for _ in 0..SHORTENING_ROUNDS {
            self.add_up_gaps(false);
            self.shorten_jumps();
        }
        self.add_up_gaps(true);
        let mut code = Vec::with_capacity(self.offset(self.mark()) as usize);
        let mut copied = 0;
        for gap in &self.gaps {
            code.extend_from_slice(&self.bytes[copied..gap.after_bytes as usize]);
            copied = gap.after_bytes as usize;
            let end = code.len() + gap.size as usize;
            match gap.filling {
                Filling::Jump(jump, to) => {
                    jump.write(gap.size, self.distance(end as u32, to), &mut code)
                }
                Filling::DataPadding => code.resize(end, J::FILLER),
                Filling::LoopPadding => J::pad(gap.size as usize, &mut code),
            }
        }
        code.extend_from_slice(&self.bytes[copied..]);

        let mut relocations = Vec::with_capacity(self.references.len());
        for &(field, reference) in &self.references {
            let offset = self.offset(field);
            match reference {
                Reference::Symbol(symbol) => {
                    relocations.push(relocation(&mut code, offset, symbol))
                }
                Reference::Label(label) => {
                    let field = four_bytes(&mut code, offset);
                    let distance = i32::from_le_bytes(*field) + self.distance(offset + 4, label);
                    *field = distance.to_le_bytes();
                }
            }
        }
        for &(entry, bytes, [table, target]) in &self.table_entries {
            let distance = i64::from(self.distance(0, target) - self.distance(0, table));
            let entry = &mut code[self.offset(entry) as usize..][..bytes.into()];
            entry.copy_from_slice(&distance.to_le_bytes()[..bytes.into()]);
        }
        (code.into(), relocations.into())
    }

    fn add_up_gaps(&mut self, settle_padding: bool) {
        let mut total = 0;
        self.shifts.clear();
        self.shifts.push(0);
        self.shifts.extend(self.gaps.iter_mut().map(|gap| {
            if settle_padding && !matches!(gap.filling, Filling::Jump(..)) {
                // The most that padding can need is one less than its alignment: a mask.
                gap.size &= (gap.after_bytes + total).wrapping_neg();
            }
            total += gap.size;
            total
        }));
    }

    /// Gaps only shrink, so a jump that is in range now stays so.
    fn shorten_jumps(&mut self) {
        for index in 0..self.gaps.len() {
            let gap = self.gaps[index];
            let Filling::Jump(jump, label) = gap.filling else { continue };
            if jump.is_near(self.distance(gap.after_bytes + self.shifts[index + 1], label)) {
                self.gaps[index].size = J::SHORT_BYTES;
            }
        }
    }
}

/// The field or instruction at an offset.
#[inline]
pub(crate) fn four_bytes(code: &mut [u8], offset: u32) -> &mut [u8; 4] {
    code[offset as usize..].first_chunk_mut().expect("it lies inside its code")
}
