//! Each part of regalloc2's interface.

use crate::allocate;
use crate::code::{Code, machine, r, v};
use phinch_regalloc2::{Ctx, lir, run_with_ctx, to_text};
use regalloc2::OperandConstraint::{Any, FixedReg, Limit, Reg, Stack};
use regalloc2::OperandKind::{Def, Use};
use regalloc2::OperandPos::{Early, Late};
use regalloc2::{
    Allocation, Edit, Inst, Operand, PReg, PRegSet, ProgPoint, RegClass, RegallocOptions, VReg,
};

fn reg(number: usize) -> Allocation {
    Allocation::reg(r(number))
}

#[test]
fn a_context_can_move_to_another_thread() {
    let mut ctx = Ctx::default();
    let mut code = Code::new();
    code.ret(&[Operand::reg_def(v(0))]);
    let work = move || run_with_ctx(&code, &machine(1), &Default::default(), &mut ctx).cloned();
    assert_eq!(std::thread::spawn(work).join().unwrap().unwrap().allocs, [reg(0)]);
}

#[test]
fn every_shape_of_operand_translates_the_same_when_seen_again() {
    let fixed = |class| (0..64).map(move |number| FixedReg(PReg::new(number, class)));
    let mut code = Code::new();
    code.slot_sizes = [Some(1); 3];
    let mut expected = Vec::new();
    for class in [RegClass::Int, RegClass::Float, RegClass::Vector] {
        let limits = (0..7).map(|power| Limit(1 << power));
        for constraint in [Any, Reg, Stack].into_iter().chain(limits).chain(fixed(class)) {
            for position in [Early, Late, Early, Late] {
                let vreg = VReg::new(expected.len(), class);
                code.op(&[Operand::new(vreg, constraint, Def, position)]);
                code.op(&[Operand::new(vreg, constraint, Use, position)]);
                let shown = match constraint {
                    Limit(limit) => format!("in(below{limit})"),
                    FixedReg(it) => {
                        format!("fixed({}{})", ["r", "f", "q"][class as usize], it.hw_enc())
                    }
                    other => other.to_string(),
                };
                let name = ["int", "float", "vector"][class as usize];
                let (early, late) = if position == Early { ("early ", "") } else { ("", "late ") };
                expected.push(format!("{early}def {vreg}:{name} {shown}"));
                expected.push(format!("{late}use {vreg} {shown}"));
            }
        }
    }
    code.ret(&[]).vregs = expected.len();
    let mut ctx = Ctx::default();
    let function = ctx.convert(&code, &machine(48)).unwrap();
    let shown = function.all_operands().iter().map(|&it| function.show_operand(it).to_string());
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn a_function_is_converted_the_same_whatever_came_before() {
    let (mut naming, mut clobbering) = (Code::new(), Code::new());
    naming.ret(&[Operand::fixed_nonallocatable(r(9))]);
    clobbering.op(&[]).clobbering([r(9)]).ret(&[]);
    let shown = |ctx: &mut Ctx, code| ctx.convert(code, &machine(2)).unwrap().to_string();
    let mut reused = Ctx::default();
    shown(&mut reused, &naming);
    assert_eq!(shown(&mut reused, &clobbering), shown(&mut Ctx::default(), &clobbering));
}

#[test]
fn a_limit_keeps_a_value_in_the_low_registers() {
    let mut code = Code::new();
    code.op(&[Operand::reg_fixed_def(v(0), r(7)), Operand::reg_fixed_def(v(1), r(6))]);
    code.ret(&[Operand::new(v(0), Limit(2), Use, Early), Operand::new(v(1), Limit(1), Use, Early)]);
    assert_eq!(allocate(&code, &machine(8)).inst_allocs(Inst(1)), [reg(1), reg(0)]);
}

#[test]
fn registers_outside_allocation_may_be_named_fixed_and_clobbered() {
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0)), Operand::fixed_nonallocatable(r(9))]).clobbering([r(40)]);
    code.ret(&[Operand::reg_fixed_use(v(0), r(10))]);
    let output = allocate(&code, &machine(2));
    assert_eq!(output.allocs[1..], [reg(9), reg(10)]);
}

#[test]
fn preferred_registers_are_taken_first() {
    let mut env = machine(0);
    env.preferred_regs_by_class[0] = PRegSet::empty().with(r(5));
    env.non_preferred_regs_by_class[0] = PRegSet::empty().with(r(0));
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]).op(&[Operand::reg_def(v(1))]);
    code.ret(&[Operand::reg_use(v(0)), Operand::reg_use(v(1))]);
    assert_eq!(allocate(&code, &env).allocs[..2], [reg(5), reg(0)]);
}

#[test]
fn a_cycle_with_no_free_register_goes_through_the_scratch_register() {
    let mut env = machine(2);
    env.scratch_by_class[0] = Some(r(7));
    let mut code = Code::new();
    code.op(&[Operand::reg_fixed_def(v(0), r(0)), Operand::reg_fixed_def(v(1), r(1))]);
    code.ret(&[Operand::reg_fixed_use(v(0), r(1)), Operand::reg_fixed_use(v(1), r(0))]);
    let output = allocate(&code, &env);
    assert!(output.edits.iter().any(|(_, Edit::Move { to, .. })| *to == reg(7)));
    assert_eq!(output.num_spillslots, 0);
}

#[test]
fn a_value_leaves_a_fixed_stack_slot_that_is_clobbered() {
    let mut env = machine(2);
    env.fixed_stack_slots = vec![r(20), r(21)];
    let mut code = Code::new();
    code.op(&[Operand::reg_fixed_def(v(0), r(21))]);
    code.op(&[Operand::reg_fixed_def(v(1), r(20))]).clobbering([r(0), r(1), r(21)]);
    code.ret(&[Operand::reg_fixed_use(v(0), r(21)), Operand::reg_fixed_use(v(1), r(20))]);
    let mut output = allocate(&code, &env);
    assert_eq!(output.allocs, [reg(21), reg(20), reg(21), reg(20)]);
    assert_eq!(output.num_spillslots, 1);
    output.edits.clear();
    assert!(Ctx::default().verify(&code, &env, &output).is_err());
}

#[test]
fn wide_values_take_aligned_runs_of_slots_named_by_either_end() {
    let wide = |number| VReg::new(number, RegClass::Float);
    for (size, names_last_slot) in [(2, false), (2, true), (4, false), (4, true)] {
        let mut code = Code::new();
        (code.slot_sizes[1], code.names_last_slot) = (Some(size), names_last_slot);
        let values = [v(0), wide(1), wide(2)];
        code.op(&values.map(|it| Operand::new(it, Stack, Def, Late)));
        code.ret(&values.map(|it| Operand::new(it, Stack, Use, Early)));
        let output = allocate(&code, &machine(2));
        let mut taken = vec![output.allocs[0].index()];
        for alloc in &output.allocs[1..3] {
            let first = alloc.index() - if names_last_slot { size - 1 } else { 0 };
            assert_eq!(first % size, 0);
            taken.extend(first..first + size);
        }
        taken.sort();
        taken.dedup();
        assert_eq!(taken.len(), 1 + 2 * size);
        assert!(taken[2 * size] < output.num_spillslots);
    }
}

#[test]
fn a_context_follows_changes_of_machine_and_slot_size() {
    let mut ctx = Ctx::default();
    let mut slots = |class, size, registers| {
        let mut code = Code::new();
        code.slot_sizes[class as usize] = Some(size);
        code.ret(&[Operand::new(VReg::new(0, class), Stack, Def, Late)]);
        let output = run_with_ctx(&code, &machine(registers), &Default::default(), &mut ctx);
        output.unwrap().num_spillslots
    };
    assert_eq!(slots(RegClass::Float, 2, 2), 2);
    assert_eq!(slots(RegClass::Float, 4, 2), 4);
    // The vector class has no registers, so its size is asked for only where it has a value.
    assert_eq!(slots(RegClass::Vector, 8, 2), 8);
    assert_eq!(slots(RegClass::Vector, 2, 2), 2);
    assert_eq!(slots(RegClass::Int, 1, 2), 1);
    assert_eq!(slots(RegClass::Int, 1, 3), 1);
}

#[test]
fn several_defs_of_one_value_share_an_allocation() {
    let mut code = Code::new();
    code.allows_multiple_defs = true;
    code.op(&[Operand::reg_def(v(0))]);
    code.op(&[
        Operand::reg_def(v(1)),
        Operand::reg_fixed_def_at_start(v(1), r(2)),
        Operand::reg_use(v(0)),
        Operand::reg_reuse_def(v(2), 2),
        Operand::any_def(v(1)),
    ]);
    code.ret(&[Operand::reg_use(v(1)), Operand::reg_use(v(2))]);
    let mut output = allocate(&code, &machine(3));
    let allocs = output.inst_allocs(Inst(1));
    assert_eq!([allocs[0], allocs[1], allocs[4]], [reg(2); 3]);
    assert_eq!(allocs[2], allocs[3]);
    output.allocs[1] = reg(1);
    let error = Ctx::default().verify(&code, &machine(3), &output).unwrap_err();
    assert_eq!(error.to_string(), "instruction 1 defines one virtual register in two places");
}

#[test]
fn a_reused_input_is_in_a_register_even_if_it_would_take_any_place() {
    let mut code = Code::new();
    code.op(&[Operand::new(v(0), Stack, Def, Late)]);
    code.ret(&[Operand::any_use(v(0)), Operand::reg_reuse_def(v(1), 0)]);
    assert!(allocate(&code, &machine(2)).allocs[2].is_reg());
}

#[test]
fn a_terminator_defines_arguments_of_its_own_edges() {
    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]);
    let results = [Operand::reg_fixed_def(v(1), r(0)), Operand::any_def(v(2))];
    code.branch(&results, &[(1, &[v(1)]), (2, &[v(2), v(0)])]).clobbering([r(1)]);
    code.block(1, &[v(3)]).op(&[]).clobbering([r(0), r(1)]).ret(&[Operand::reg_use(v(3))]);
    code.block(2, &[v(4), v(5)]).ret(&[Operand::reg_use(v(4)), Operand::reg_use(v(5))]);
    assert!(allocate(&code, &machine(2)).num_spillslots > 0);
}

#[test]
fn blocks_have_any_numbers_and_need_not_cover_the_instructions() {
    let mut code = Code::new();
    code.block(1, &[v(1)]).ret(&[Operand::reg_fixed_use(v(1), r(1))]);
    code.block(0, &[]).op(&[Operand::reg_use(v(9))]);
    code.block(2, &[]).op(&[Operand::reg_fixed_def(v(0), r(0))]).branch(&[], &[(0, &[])]);
    code.block(0, &[]).branch(&[], &[(1, &[v(0)])]);
    code.entry = 2;
    let (env, mut ctx) = (machine(2), Ctx::default());
    let output = phinch_regalloc2::run(&code, &env, &RegallocOptions::default()).unwrap();
    assert_eq!(output.allocs, [reg(1), Allocation::none(), reg(0)]);
    assert_eq!(output.inst_alloc_offsets, [0, 1, 2, 3, 3]);
    assert_eq!(output.edits.len(), 1);
    ctx.verify(&code, &env, &output).unwrap();
}

#[test]
fn a_label_follows_its_value_to_the_stack() {
    let mut code = Code::new();
    code.op(&[Operand::reg_fixed_def(v(0), r(1))]).op(&[Operand::reg_fixed_use(v(0), r(1))]);
    code.op(&[]).clobbering([r(0), r(1)]).op(&[]).ret(&[Operand::reg_fixed_use(v(0), r(0))]);
    code.labels = vec![(v(0), Inst(1), Inst(99), 7), (v(5), Inst(0), Inst(4), 8)];
    let output = allocate(&code, &machine(2));
    let at = |inst| {
        let point = ProgPoint::before(Inst(inst));
        let mut covering = output.debug_locations.iter().filter(|it| (it.1..it.2).contains(&point));
        covering.next().map(|&(label, .., alloc)| (label, alloc))
    };
    assert_eq!(at(0), None);
    assert!(at(1).is_some_and(|(label, alloc)| label == 7 && alloc != reg(0)));
    assert!(at(3).is_some_and(|(label, alloc)| label == 7 && alloc.is_stack()));
}

#[test]
fn the_text_of_a_function_is_a_lir_file() {
    let mut code = Code::new();
    code.op(&[Operand::reg_fixed_def(v(4), r(1))]).branch(&[], &[(1, &[v(4)])]);
    code.block(1, &[v(5)]).op(&[]).clobbering([r(0)]).ret(&[Operand::reg_use_at_end(v(5))]);
    let text = to_text(&code, &machine(2), "two words").unwrap();
    let expected = "\
machine {
  class int 8: r0 r1
  class float 16: f0 f1
  class vector 8:
}

func @\"two words\" {
b0:
  op def v4:int fixed(r1)
  jump -> b1(v4)
b1(v5:int):
  op clobbers(r0)
  ret late use v5 reg
}
";
    assert_eq!(text, expected);
    assert_eq!(lir::text::parse(&text).unwrap()[0].function().name(), "two words");
}
