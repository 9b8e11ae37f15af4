//! The bytes of one function, and the jumps between them.
//!
//! Jumps and padding take no room while the code is written: each is a *gap* between two bytes.
//! `finish` makes every jump short that can be, and copies the code once with the gaps filled.

use super::FILLER;
use super::instruction::Flag;
use crate::code::{Relocation, Symbol};
use cranelift_assembler_x64::{self as encoder, CodeSink, DeferredTarget, inst};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label(pub(super) u32);

/// A point in the code: so many bytes and so many gaps from the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark {
    bytes: u32,
    gaps: u32,
}

#[derive(Clone, Copy, Debug)]
enum Filling {
    Jump(Option<Flag>, Label),
    /// No-ops up to a multiple of 16.
    LoopPadding,
    /// Filler up to a multiple of 8.
    DataPadding,
}

#[derive(Clone, Copy, Debug)]
struct Gap {
    after_bytes: u32,
    /// Starts as the most that it can need, and only shrinks.
    size: u32,
    filling: Filling,
}

/// What a relative address names.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Label(Label),
    Symbol(Symbol, i32),
}

const SHORT_JUMP: u32 = 2;
/// Shortening some jumps brings others into range, but a third round gains almost nothing.
const SHORTENING_ROUNDS: usize = 2;

#[derive(Debug, Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    gaps: Vec<Gap>,
    /// The sum of the sizes of the gaps before each gap, and of them all.
    shifts: Vec<u32>,
    labels: Vec<Mark>,
    /// The targets of the operands made so far, and the fields that refer to them.
    targets: Vec<Target>,
    references: Vec<(Mark, Target)>,
    table_entries: Vec<(Mark, [Label; 2])>,
}

impl Buffer {
    /// Starts a function whose first `labels` labels exist already.
    pub(super) fn reset(&mut self, labels: usize) {
        self.bytes.clear();
        self.gaps.clear();
        self.labels.clear();
        self.labels.resize(labels, Mark::default());
        self.targets.clear();
        self.references.clear();
        self.table_entries.clear();
    }

    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// The last byte of the instruction just written.
    #[inline]
    pub(super) fn last_byte(&self) -> Mark {
        Mark { bytes: self.bytes.len() as u32 - 1, ..self.mark() }
    }

    #[inline]
    pub(super) fn label(&mut self) -> Label {
        self.labels.push(Mark::default());
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub(super) fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.mark();
    }

    #[inline]
    pub(super) fn jump(&mut self, label: Label) {
        self.gap(5, Filling::Jump(None, label));
    }

    #[inline]
    pub(super) fn jump_if(&mut self, flag: Flag, label: Label) {
        self.gap(6, Filling::Jump(Some(flag), label));
    }

    pub(super) fn align_loop(&mut self) {
        self.gap(15, Filling::LoopPadding);
    }

    pub(super) fn align_data(&mut self) {
        self.gap(7, Filling::DataPadding);
    }

    #[inline]
    fn gap(&mut self, size: u32, filling: Filling) {
        self.gaps.push(Gap { after_bytes: self.bytes.len() as u32, size, filling });
    }

    /// A memory operand, relative to the instruction pointer.
    pub(super) fn relative(&mut self, target: Target) -> encoder::Amode<u8> {
        self.targets.push(target);
        let index = encoder::Constant(self.targets.len() as u32 - 1);
        encoder::Amode::RipRelative { target: DeferredTarget::Constant(index) }
    }

    pub(super) fn call(&mut self, symbol: Symbol) {
        inst::callq_d::new(0).encode(self);
        let field = Mark { bytes: self.bytes.len() as u32 - 4, ..self.mark() };
        self.references.push((field, Target::Symbol(symbol, 0)));
    }

    pub(super) fn word(&mut self, bits: u64) {
        self.put8(bits);
    }

    /// Adds a word that holds the distance from `table` to `target`.
    pub(super) fn table_entry(&mut self, table: Label, target: Label) {
        self.table_entries.push((self.mark(), [table, target]));
        self.put8(0);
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

    #[inline]
    fn distance(&self, from: u32, to: Label) -> i32 {
        self.offset(self.labels[to.0 as usize]).wrapping_sub(from) as i32
    }

    pub(super) fn finish(&mut self) -> (Box<[u8]>, Box<[Relocation]>) {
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
            self.fill(gap, &mut code);
        }
        code.extend_from_slice(&self.bytes[copied..]);

        let mut relocations = Vec::with_capacity(self.references.len());
        for &(field, target) in &self.references {
            let offset = self.offset(field);
            let added = match target {
                Target::Label(label) => self.distance(offset + 4, label),
                Target::Symbol(symbol, addend) => {
                    relocations.push(Relocation { offset, symbol });
                    addend
                }
            };
            crate::code::add_to_field(&mut code, offset, added);
        }
        for &(entry, [table, target]) in &self.table_entries {
            let offset = self.offset(entry);
            let distance = i64::from(self.distance(0, target) - self.distance(0, table));
            code[offset as usize..][..8].copy_from_slice(&distance.to_le_bytes());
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
            let Filling::Jump(_, label) = gap.filling else { continue };
            let distance = self.distance(gap.after_bytes + self.shifts[index + 1], label);
            if i8::try_from(distance).is_ok() {
                self.gaps[index].size = SHORT_JUMP;
            }
        }
    }

    #[inline]
    fn fill(&self, gap: &Gap, code: &mut Vec<u8>) {
        let end = code.len() + gap.size as usize;
        match gap.filling {
            Filling::Jump(flag, label) => {
                let distance = self.distance(end as u32, label);
                match (flag, gap.size) {
                    (None, SHORT_JUMP) => code.extend([0xeb, distance as u8]),
                    (Some(flag), SHORT_JUMP) => code.extend([0x70 | flag as u8, distance as u8]),
                    (None, _) => code.push(0xe9),
                    (Some(flag), _) => code.extend([0x0f, 0x80 | flag as u8]),
                }
                if gap.size != SHORT_JUMP {
                    code.extend(distance.to_le_bytes());
                }
            }
            Filling::DataPadding => code.resize(end, FILLER),
            Filling::LoopPadding => {
                while code.len() < end {
                    no_op(end - code.len(), code);
                }
            }
        }
    }
}

/// Writes one instruction that does nothing, as long as it can be within `bytes`.
fn no_op(bytes: usize, code: &mut Vec<u8>) {
    match bytes {
        1 => inst::nop_1b::new().encode(code),
        2 => inst::nop_2b::new().encode(code),
        3 => inst::nop_3b::new().encode(code),
        4 => inst::nop_4b::new().encode(code),
        5 => inst::nop_5b::new().encode(code),
        6 => inst::nop_6b::new().encode(code),
        7 => inst::nop_7b::new().encode(code),
        8 => inst::nop_8b::new().encode(code),
        _ => inst::nop_9b::new().encode(code),
    }
}

impl CodeSink for Buffer {
    #[inline]
    fn put1(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    fn put2(&mut self, bits: u16) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn put4(&mut self, bits: u32) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn put8(&mut self, bits: u64) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn add_trap(&mut self, _: encoder::TrapCode) {}

    fn use_target(&mut self, target: DeferredTarget) {
        if let DeferredTarget::Constant(index) = target {
            self.references.push((self.mark(), self.targets[index.0 as usize]));
        }
    }

    fn known_offset(&self, _: encoder::KnownOffset) -> i32 {
        0
    }
}
