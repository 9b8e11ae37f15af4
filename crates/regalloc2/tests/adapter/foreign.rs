//! `Ctx::verify`, on answers written by hand.

use crate::code::{Code, machine, r, v};
use phinch_regalloc2::{Ctx, Error, OutputFault};
use regalloc2::{
    Allocation, Edit, Inst, Operand, Output, PReg, ProgPoint, RegClass, SpillSlot, VReg,
};

fn reg(number: usize) -> Allocation {
    Allocation::reg(r(number))
}

fn slot(index: usize) -> Allocation {
    Allocation::stack(SpillSlot::new(index))
}

fn output(code: &Code, allocs: &[Allocation]) -> Output {
    let starts = code.instructions.iter().scan(0, |next, instruction| {
        Some(std::mem::replace(next, *next + instruction.operands.len() as u32))
    });
    let (allocs, inst_alloc_offsets) = (allocs.into(), starts.collect());
    Output { num_spillslots: 4, allocs, inst_alloc_offsets, ..Output::default() }
}

fn verify(code: &Code, output: &Output) -> Result<(), Error> {
    Ctx::default().verify(code, &machine(2), output)
}

#[track_caller]
fn fault(code: &Code, output: &Output) -> OutputFault {
    match verify(code, output) {
        Err(Error::BadOutput(fault)) => fault,
        other => panic!("{other:?}"),
    }
}

/// A value that must be saved across a call, and an answer that does so at these points.
fn saved(store: ProgPoint, load: ProgPoint) -> (Code, Output) {
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]).op(&[]).clobbering([r(0), r(1)]);
    code.branch(&[], &[(1, &[])]).block(1, &[]).ret(&[Operand::reg_use(v(0))]);
    let mut output = output(&code, &[reg(0), reg(1)]);
    output.edits.push((store, Edit::Move { from: reg(0), to: slot(3) }));
    output.edits.push((load, Edit::Move { from: slot(3), to: reg(1) }));
    (code, output)
}

#[test]
fn edits_run_before_or_after_their_instruction() {
    let (before, after) = (|it| ProgPoint::before(Inst(it)), |it| ProgPoint::after(Inst(it)));
    for (store, load) in [(after(0), after(1)), (before(1), before(2)), (after(0), before(3))] {
        let (code, output) = saved(store, load);
        verify(&code, &output).unwrap();
    }
    for (store, load) in [(before(0), after(1)), (after(1), after(1)), (after(0), before(1))] {
        let (code, output) = saved(store, load);
        assert!(matches!(verify(&code, &output), Err(Error::Rejected(_))));
    }
    for load in [after(2), after(3), before(4)] {
        let (code, output) = saved(after(0), load);
        assert_eq!(fault(&code, &output), OutputFault::EditOutsideBlock(load));
    }
    let (code, mut output) = saved(after(0), after(1));
    output.edits.reverse();
    assert_eq!(fault(&code, &output), OutputFault::EditsOutOfOrder(after(0)));
}

#[test]
fn an_output_of_the_wrong_shape_is_refused() {
    let (code, right) = saved(ProgPoint::after(Inst(0)), ProgPoint::after(Inst(1)));
    let damages: [fn(&mut Output); 4] = [
        |it| it.allocs.truncate(1),
        |it| it.inst_alloc_offsets.truncate(3),
        |it| it.inst_alloc_offsets[2] = 0,
        |it| *it = Output::default(),
    ];
    for damage in damages {
        let mut output = right.clone();
        damage(&mut output);
        assert_eq!(fault(&code, &output), OutputFault::OperandCounts);
    }
    let short = Output { num_spillslots: 3, ..right.clone() };
    assert!(matches!(fault(&code, &short), OutputFault::SlotOutsideFrame { count: 3, .. }));
    for wrong in [Allocation::none(), reg(9), Allocation::reg(PReg::from_index(255))] {
        let output = Output { allocs: vec![reg(0), wrong], ..right.clone() };
        assert!(matches!(verify(&code, &output), Err(Error::Rejected(_))));
    }
}

#[test]
fn a_wide_value_is_lost_to_a_write_of_any_of_its_slots() {
    let wide = VReg::new(0, RegClass::Float);
    let mut code = Code::new();
    code.op(&[Operand::any_def(wide)]).op(&[Operand::any_def(v(1))]);
    code.ret(&[Operand::any_use(wide), Operand::any_use(v(1))]);
    for (names_last_slot, name) in [(false, 2), (true, 3)] {
        code.names_last_slot = names_last_slot;
        for narrow in 0..4 {
            let output = output(&code, &[slot(name), slot(narrow), slot(name), slot(narrow)]);
            assert_eq!(verify(&code, &output).is_ok(), narrow < 2, "{name} and {narrow}");
        }
    }
    let at = |name| output(&code, &[slot(name), reg(0), slot(name), reg(0)]);
    assert!(matches!(fault(&code, &at(0)), OutputFault::SlotOutsideFrame { size: 2, .. }));
    assert!(matches!(fault(&code, &at(2)), OutputFault::SlotMisaligned { size: 2, .. }));
}

#[test]
fn one_slot_may_serve_two_sizes_in_turn() {
    let wide = VReg::new(0, RegClass::Float);
    let mut code = Code::new();
    code.op(&[Operand::any_def(v(1))]).op(&[Operand::any_use(v(1))]);
    code.op(&[Operand::any_def(wide)]).ret(&[Operand::any_use(wide)]);
    verify(&code, &output(&code, &[slot(0); 4])).unwrap();
}

#[test]
fn a_result_that_is_not_where_its_reused_input_is_is_rejected() {
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]);
    code.ret(&[Operand::reg_use(v(0)), Operand::reg_reuse_def(v(1), 0)]);
    verify(&code, &output(&code, &[reg(0); 3])).unwrap();
    assert!(verify(&code, &output(&code, &[reg(0), reg(0), reg(1)])).is_err());
}
