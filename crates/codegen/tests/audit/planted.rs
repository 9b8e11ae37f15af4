//! Faults of each kind, planted in real code. Every one must be caught.

use super::mutation::{Field, flip, move_place, steps, with_records};
use super::{PROCESSORS, TARGETS, check, compiler, prepared};
use crate::{Code, CodeFault, CodeFaultKind as Kind, Compiler, Piece, Target};
use phinch_hir::Function;

/// With three registers, it has moves, spills, a frame, a map, a frame state and a jump table.
const VARIED: &str = "
    kind Pair
    extern @use(i64) -> i64
    func @varied(%pair: Pair, %a: i64, %b: i64, %c: i32, %p: ptr) -> i64 {
    entry:
      %word = load i64 [%p + 16]
      %first = field %pair, %b
      %second = field %pair, %word
      %is_first = lt %a, %b
      %inner = select %is_first, %first, %second
      %sum = checked_add %a, %word else deoptimize 7(%pair, %a, %c, 5)
      %answer = call @use(%sum)
      %low = wrap i32 %answer
      %narrow = sub %low, %c
      store [%inner + 24], %narrow
      %less = lt %answer, %a
      branch %less, table, other
    table:
      switch %sum, [first, second, first, other, second, other], first
    first:
      %loaded = load i64 [%pair + 8]
      return %loaded
    second:
      return %b
    other:
      poll
      return %a
    }";

pub(super) struct Specimen {
    pub(super) func: Function,
    pub(super) compiler: Compiler,
    pub(super) code: Code,
}

impl Specimen {
    pub(super) fn new(source: &str, target: Target, variety: u64) -> Self {
        let module = prepared(source.parse().unwrap(), false);
        let mut compiler = compiler(&module, target, variety);
        let func = module.functions().next().unwrap().clone();
        let code = compiler.compile(&module, &func).unwrap();
        Self { func, compiler, code }
    }

    #[track_caller]
    pub(super) fn fault(&mut self, damaged: &Code, what: &str) -> CodeFault {
        let missed = || panic!("{}: {what} was missed", damaged.target);
        check(&mut self.compiler, &self.func, damaged).err().unwrap_or_else(missed)
    }

    /// Checks code that has no jumps or tables, with more bytes at the start of the move that has
    /// `earlier` before it.
    fn with_longer_move(&mut self, earlier: usize, bytes: &[u8]) -> Result<(), CodeFault> {
        let (mut starts, mut damaged) = (self.compiler.trace().code, self.code.clone());
        let mut moves = (0..starts.len()).filter(|&it| matches!(starts[it].1, Piece::Move(_)));
        let piece = moves.nth(earlier).expect("the function has such a move");
        let (before, after) = self.code.bytes.split_at(starts[piece].0 as usize);
        damaged.bytes = [before, bytes, after].concat().into();
        damaged.instruction_bytes += bytes.len() as u32;
        starts[piece + 1..].iter_mut().for_each(|start| start.0 += bytes.len() as u32);
        self.compiler.check_code(&self.func, &crate::foreign::Extras::new(), &damaged, &starts)
    }
}

/// Flips every bit that changes this field of any instruction, and gives the kinds of fault.
pub(super) fn plant_everywhere(source: &str, target: Target, field: Field) -> Vec<Kind> {
    let (mut it, mut kinds) = (Specimen::new(source, target, 1), Vec::new());
    for step in steps(&it.code) {
        for bit in 0..8 * (step.end - step.offset) {
            let (damaged, changed) = flip(&it.code, &step, bit);
            if changed == field {
                kinds.push(it.fault(&damaged, &format!("bit {bit} at {:#x}", step.offset)).kind);
            }
        }
    }
    kinds
}

fn assert_all_caught(field: Field, some_as: &[Kind]) {
    for target in TARGETS {
        let kinds = plant_everywhere(VARIED, target, field);
        assert!(some_as.iter().all(|kind| kinds.contains(kind)), "{target}: {kinds:?}");
    }
}

#[test]
fn every_wrong_register_is_caught() {
    assert_all_caught(Field::Register, &[Kind::Read, Kind::Write]);
}

#[test]
fn every_wrong_offset_is_caught() {
    assert_all_caught(Field::Offset, &[Kind::Address, Kind::Table]);
}

#[test]
fn every_wrong_width_is_caught() {
    assert_all_caught(Field::Width, &[Kind::Width, Kind::Value]);
}

#[test]
fn every_wrong_target_and_condition_is_caught() {
    assert_all_caught(Field::Target, &[Kind::Jump]);
    assert_all_caught(Field::Condition, &[Kind::Jump]);
}

#[test]
fn every_wrong_entry_of_a_jump_table_is_caught() {
    for target in PROCESSORS {
        let mut it = Specimen::new(VARIED, target, 1);
        let (end, entry_bytes) =
            (it.code.bytes.len(), if target == Target::X64Linux { 8 } else { 4 });
        for case in 1..=6 {
            let mut damaged = it.code.clone();
            damaged.bytes[end - case * entry_bytes] ^= 4;
            assert_eq!(it.fault(&damaged, "an entry").kind, Kind::Jump);
        }
    }
}

#[test]
fn every_wrong_missing_or_extra_entry_of_a_record_is_caught() {
    for target in TARGETS {
        let mut it = Specimen::new(VARIED, target, 1);
        let code = it.code.clone();
        check(&mut it.compiler, &it.func, &with_records(&code, |_| {})).unwrap();
        let mut damaged: Vec<_> = (0..).map_while(|number| move_place(&code, number)).collect();
        assert!(
            damaged.len() >= 7,
            "{target}: four values, a reference, and a pointer with its base"
        );
        damaged.push(with_records(&code, |lists| _ = lists.references.pop()));
        damaged.push(with_records(&code, |lists| _ = lists.derived.pop()));
        damaged.push(with_records(&code, |lists| _ = lists.values.pop()));
        damaged.push(with_records(&code, |lists| {
            lists.references.push(crate::tables::Place::Register(3))
        }));
        for damaged in damaged {
            assert_eq!(it.fault(&damaged, "an entry").kind, Kind::Table);
        }
    }
}

#[test]
fn a_wrong_record_of_the_frame_is_caught() {
    let changes: [fn(&mut crate::frame::Frame); 4] = [
        |frame| frame.size += 16,
        |frame| frame.return_address ^= 8,
        |frame| frame.saved = frame.saved.map(|set| set & set.wrapping_sub(1)),
        |frame| frame.epilogue = 0,
    ];
    for (target, change) in TARGETS.into_iter().flat_map(|it| changes.map(|change| (it, change))) {
        let mut it = Specimen::new(VARIED, target, 1);
        let mut damaged = it.code.clone();
        change(&mut damaged.metadata.whole_frame);
        assert_eq!(it.fault(&damaged, "a frame").kind, Kind::Frame);
    }
}

#[test]
fn a_move_that_overwrites_held_flags_is_caught() {
    // The 7 is made between the sum and the select that asks whether it overflowed.
    let source = "func @f(%a: i64, %b: i64) -> i64 {\nentry:\n%sum, %over = overflowing_add %a, %b
        %r = select %over, %sum, 7\nreturn %r\n}";
    // Each clears a scratch register, and the first also sets the flags.
    let x64: [&[u8]; 2] = [&[0x45, 0x31, 0xdb], &[0x41, 0xbb, 0, 0, 0, 0]];
    let aarch64: [&[u8]; 2] = [&[0xf0, 3, 0x1f, 0xeb], &[0xf0, 3, 0x1f, 0xcb]];
    for (target, [harmful, harmless]) in PROCESSORS.into_iter().zip([x64, aarch64]) {
        let mut it = Specimen::new(source, target, 0);
        it.with_longer_move(0, harmless).unwrap();
        assert_eq!(it.with_longer_move(0, harmful).unwrap_err().kind, Kind::Flags);
    }
}

const SWAP: &str = "func @swap(%a: f64, %b: f64) -> (f64, f64) {\nentry:\nreturn %b, %a\n}";

#[test]
fn a_scratch_register_that_is_overwritten_in_a_cycle_is_caught() {
    // `movaps xmm15, xmm1` and `fmov d31, d1`, and then the same from the first register.
    let x64: [&[u8]; 2] = [&[0x44, 0x0f, 0x28, 0xf9], &[0x44, 0x0f, 0x28, 0xf8]];
    let aarch64: [&[u8]; 2] = [&[0x3f, 0x40, 0x60, 0x1e], &[0x1f, 0x40, 0x60, 0x1e]];
    for (target, copies) in PROCESSORS.into_iter().zip([x64, aarch64]) {
        // The first move fills the scratch register, and the third empties it.
        let mut it = Specimen::new(SWAP, target, 0);
        let faults = copies.map(|copy| it.with_longer_move(1, copy).unwrap_err().reason);
        assert!(faults.iter().any(|it| it.contains("overwritten while it held")), "{faults:?}");
    }
}

#[test]
fn a_register_that_is_no_scratch_register_cannot_serve_as_one() {
    // Each sets two registers: r11 and r10, or x17 and the platform's x18.
    let x64: [&[u8]; 2] = [&[0x41, 0xbb, 0, 0, 0, 0], &[0x41, 0xba, 0, 0, 0, 0]];
    let aarch64: [&[u8]; 2] = [&[17, 0, 0x80, 0x52], &[18, 0, 0x80, 0x52]];
    for (target, [scratch, other]) in PROCESSORS.into_iter().zip([x64, aarch64]) {
        let mut it = Specimen::new(SWAP, target, 0);
        it.with_longer_move(1, scratch).unwrap();
        assert_eq!(it.with_longer_move(1, other).unwrap_err().kind, Kind::Write);
    }
}

#[test]
fn a_fault_names_its_function_offset_instruction_and_cause() {
    let source = "func @sum(%a: i64, %b: i64) -> i64 {\nentry:\n%c = add %a, %b\nreturn %c\n}";
    let mut it = Specimen::new(source, Target::X64Linux, 0);
    let mut damaged = it.code.clone();
    assert_eq!(*damaged.bytes, [0x48, 0x8d, 0x04, 0x37, 0xc3], "lea rax, [rdi+rsi]");
    damaged.bytes[3] = 0x17;
    let message = it.fault(&damaged, "rdx").to_string();
    assert!(
        message.starts_with("in @sum, `lea rax, [rdi+rdx]` at 0x0, for `add use v"),
        "{message}"
    );
    assert!(message.ends_with("= rax`: it reads rdx, which holds nothing of its own"), "{message}");
}
