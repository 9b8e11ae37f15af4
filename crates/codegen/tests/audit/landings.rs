//! Faults planted in handlers, in the stubs for invalidated functions, and in tail calls.

use super::mutation::{Field, flip, steps, with_tables};
use super::planted::{Specimen, plant_everywhere};
use super::{TARGETS, check};
use crate::CodeFaultKind as Kind;
use crate::tables::{Built, Landing};

/// It catches in both ways, has frames, and pops fewer bytes than its callees do.
const CONTROL: &str = "
    kind Pair
    extern @wide(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64 tail
    func @control(%pair: Pair, %a: i64, %p: ptr, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %i: i64) -> i64 tail {
    entry:
      %first = frame deoptimize 1(%pair, %a)
      %b, %threw, %error = try_call @wide(%a, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, %i, %first)
      branch %threw, handler, next
    handler:
      throw %error
    next:
      %second = frame deoptimize 2(%pair, %b)
      poll %second
      %c, %failed, %other = try_call @wide(%b, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
      store [%pair], %other
      %word = select %failed, %a, %c
      %is_small = lt %word, 5
      branch %is_small, direct, indirect
    direct:
      tail_call @wide(%word, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
    indirect:
      tail_call_indirect %p(%word): (i64) -> i64 tail
    }";

#[test]
fn every_wrong_landing_is_caught() {
    let changes: [fn(&mut Landing); 8] = [
        |it| it.handler = None,
        |it| it.invalidated = None,
        |it| it.handler = it.handler.or(Some(0)),
        |it| it.handler = it.handler.map(|offset| offset + 4),
        |it| it.handler = it.handler.map(|offset| offset - 4),
        |it| it.invalidated = it.invalidated.map(|offset| offset + 4),
        |it| it.area.popped ^= 16,
        |it| it.area.results_end += 8,
    ];
    for target in TARGETS {
        let mut it = Specimen::new(CONTROL, target, 1);
        let code = it.code.clone();
        check(&mut it.compiler, &it.func, &with_tables(&code, |_| {}, |_| {}, |_| {})).unwrap();
        let landings = code.metadata.tables.landings();
        assert_eq!(landings.len(), 5, "two calls, a poll, and two stubs");
        for (&(offset, old), change) in landings.iter().flat_map(|it| changes.map(|f| (it, f))) {
            let (mut new, mut offsets) = (old, landings.iter().map(|it| it.0));
            change(&mut new);
            let replace = |it: &mut Landing| {
                if offsets.next() == Some(offset) {
                    *it = new;
                }
            };
            if new != old {
                it.fault(&with_tables(&code, |_| {}, |_| {}, replace), &format!("{new:?}"));
            }
        }
    }
}

#[test]
fn a_handler_that_is_the_return_address_is_caught() {
    for target in TARGETS {
        let mut it = Specimen::new(CONTROL, target, 1);
        let code = it.code.clone();
        let mut offsets = code.metadata.tables.landings().iter().map(|it| it.0);
        let change =
            |it: &mut Landing| it.handler = it.handler.and(offsets.next().map(|at| at + 1));
        it.fault(&with_tables(&code, |_| {}, |_| {}, change), "a handler");
    }
}

#[test]
fn every_wrong_move_of_the_stack_pointer_is_caught() {
    for target in TARGETS {
        let mut it = Specimen::new(CONTROL, target, 1);
        let (code, mut planted) = (it.code.clone(), 0);
        let lines = (crate::backend::support(target).isa.disassemble)(&code.bytes, &|_| None);
        for step in steps(&code) {
            let line = &lines.iter().find(|line| line.0.start == step.offset).unwrap().1;
            if !["add rsp", "sub rsp", "add sp", "sub sp"].iter().any(|it| line.starts_with(it)) {
                continue;
            }
            for bit in 0..8 * (step.end - step.offset) {
                if let (damaged, Field::Immediate) = flip(&code, &step, bit) {
                    it.fault(&damaged, &format!("bit {bit} of `{line}` at {:#x}", step.offset));
                    planted += 1;
                }
            }
        }
        assert!(planted > 50, "{target}: {planted}");
    }
}

#[test]
fn every_wrong_register_and_target_is_caught() {
    for target in TARGETS {
        assert!(plant_everywhere(CONTROL, target, Field::Register).contains(&Kind::Frame));
        assert!(plant_everywhere(CONTROL, target, Field::Target).contains(&Kind::Table));
    }
}

#[test]
fn a_wrong_record_of_what_is_popped_or_built_is_caught() {
    for target in TARGETS {
        let mut it = Specimen::new(CONTROL, target, 1);
        let mut damaged = it.code.clone();
        damaged.metadata.whole_frame.popped += 16;
        assert_eq!(it.fault(&damaged, "the bytes popped").kind, Kind::Frame);
        let damaged = with_tables(&it.code, |_| {}, |it| it.built = Built::Whole, |_| {});
        assert_eq!(it.fault(&damaged, "the frame at an overflow").kind, Kind::Frame);
    }
}
