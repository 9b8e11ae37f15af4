//! Input that is at fault gets regalloc2's error, and a fuller one beside it.

use crate::code::{Code, machine, r, v};
use phinch_regalloc2::{Ctx, run_with_ctx};
use regalloc2::{Block, MachineEnv, Operand, RegClass, RegallocOptions, VReg};

const VALIDATING: RegallocOptions = RegallocOptions {
    verbose_log: false,
    validate_ssa: true,
    algorithm: regalloc2::Algorithm::Ion,
};

/// regalloc2's error and Phinch's, as text.
#[track_caller]
fn refusal(code: &Code, env: &MachineEnv, options: &RegallocOptions) -> (String, String) {
    let mut ctx = Ctx::default();
    let brief = run_with_ctx(code, env, options, &mut ctx).unwrap_err().to_string();
    let full = ctx.last_error().unwrap().to_string();
    run_with_ctx(Code::new().ret(&[]), &machine(2), options, &mut ctx).unwrap();
    assert!(ctx.last_error().is_none());
    (brief, full)
}

#[track_caller]
fn assert_refused_as_ion_does(code: &Code, options: &RegallocOptions, words: &str) {
    let (brief, full) = refusal(code, &machine(2), options);
    assert_eq!(brief, regalloc2::run(code, &machine(2), options).unwrap_err().to_string());
    assert!(full.contains(words), "{full}");
}

#[test]
fn an_edge_with_no_place_for_moves_is_refused() {
    let mut code = Code::new();
    code.branch(&[], &[(1, &[]), (2, &[])]).block(1, &[]).branch(&[], &[(2, &[])]);
    code.block(2, &[]).ret(&[]);
    assert_refused_as_ion_does(&code, &VALIDATING, "from b0 to b2 is critical");

    let mut code = Code::new();
    code.op(&[Operand::reg_def(v(0))]).branch(&[Operand::reg_use(v(0))], &[(0, &[])]);
    assert_refused_as_ion_does(&code, &VALIDATING, "instruction 1 has operands");
}

#[test]
fn faults_of_ssa_form_name_the_value() {
    let float = VReg::new(3, RegClass::Float);
    let mut code = Code::new();
    code.ret(&[Operand::reg_use(float)]);
    assert_refused_as_ion_does(&code, &VALIDATING, "v3 is never defined");
    assert_refused_as_ion_does(&code, &RegallocOptions::default(), "v3 is never defined");

    let mut code = Code::new();
    code.branch(&[], &[(1, &[]), (2, &[])]).block(1, &[]).ret(&[Operand::reg_def(float)]);
    code.block(2, &[]).ret(&[Operand::reg_use(float)]);
    assert_refused_as_ion_does(&code, &VALIDATING, "v3");
    assert_refused_as_ion_does(&code, &RegallocOptions::default(), "v3");

    for allows_multiple_defs in [false, true] {
        let mut code = Code::new();
        code.op(&[Operand::reg_def(float)]).ret(&[Operand::reg_def(float)]);
        code.allows_multiple_defs = allows_multiple_defs;
        assert_refused_as_ion_does(&code, &VALIDATING, "v3 is defined twice");
    }
    let mut code = Code::new();
    code.ret(&[Operand::reg_def(float), Operand::reg_def(float)]);
    assert_refused_as_ion_does(&code, &VALIDATING, "v3 is defined twice");
    assert_refused_as_ion_does(Code::new().ret(&[Operand::reg_def(v(64))]), &VALIDATING, "v64");
}

#[test]
fn faults_of_blocks_name_the_block_or_branch() {
    assert_refused_as_ion_does(Code::new().op(&[]), &VALIDATING, "b0 must have a branch");
    assert_refused_as_ion_does(Code::new().ret(&[]).ret(&[]), &VALIDATING, "nowhere else");
    assert_refused_as_ion_does(Code::new().block(0, &[v(0)]).ret(&[]), &VALIDATING, "entry block");

    let mut code = Code::new();
    code.branch(&[], &[(1, &[])]).block(1, &[v(0)]).ret(&[]);
    assert_refused_as_ion_does(&code, &VALIDATING, "b1 has 1 parameter");
    code.blocks[0].successors[0] = Block(7);
    assert_refused_as_ion_does(&code, &VALIDATING, "b7 does not exist");
    code.entry = 5;
    assert_refused_as_ion_does(&code, &VALIDATING, "b5 does not exist");
}

#[test]
fn what_makes_regalloc2_panic_is_refused() {
    let brief = |code: &Code| refusal(code, &machine(2), &RegallocOptions::default()).0;
    assert_eq!(brief(&Code::new()), "BB(Block(0))");
    assert_eq!(brief(&Code::default()), "BB(Block(0))");
    let mut code = Code::new();
    code.ret(&[]).block(1, &[]).ret(&[]);
    code.blocks[1].instructions = 0..2;
    assert_eq!(brief(&code), "BB(Block(1))");
    code.blocks[1].instructions = 1..9;
    assert_eq!(brief(&code), "BB(Block(1))");
    assert!(brief(Code::new().ret(&[Operand::reg_reuse_def(v(0), 5)])).starts_with("SSA"));
    code = Code::new();
    code.ret(&[]).vregs = usize::MAX;
    assert_eq!(brief(&code), "TooManyOperands");
}

#[test]
fn constraints_that_cannot_be_met_name_the_instruction() {
    let mut code = Code::new();
    code.op(&[]).ret(&[0, 1, 2].map(|it| Operand::reg_def(v(it))));
    let (brief, full) = refusal(&code, &machine(2), &VALIDATING);
    assert_eq!(brief, "TooManyLiveRegs");
    assert!(full.contains("instruction 1"), "{full}");

    let mut code = Code::new();
    code.ret(&[Operand::reg_fixed_def(v(0), r(0)), Operand::reg_fixed_def(v(0), r(1))]);
    code.allows_multiple_defs = true;
    assert!(refusal(&code, &machine(2), &VALIDATING).1.contains("defines v0 twice"));
}

#[test]
fn a_register_with_two_roles_is_refused() {
    let mut code = Code::new();
    code.ret(&[]);
    let (mut scratch, mut slot) = (machine(2), machine(2));
    scratch.scratch_by_class[0] = Some(r(1));
    slot.fixed_stack_slots.push(r(1));
    for env in [scratch, slot] {
        assert!(refusal(&code, &env, &VALIDATING).1.contains("`r1` overlaps"));
    }
}
