//! Functions from regalloc2's own fuzzing generator, with each side judging the other's answers.

use crate::checker_accepts;
use crate::code::Code;
use arbitrary::Unstructured;
use fastrand::Rng;
use phinch_regalloc2::{Ctx, lir, run_with_ctx, to_text};
use regalloc2::fuzzing::func::{Func, Options, machine_env};
use regalloc2::{
    Algorithm, Allocation, Block, Edit, Function, Inst, MachineEnv, Operand, OperandConstraint,
    Output, PReg, RegClass, RegallocOptions, VReg,
};

const OPTIONS: Options = Options {
    reused_inputs: true,
    fixed_regs: true,
    fixed_nonallocatable: true,
    clobbers: true,
    callsite_ish_constraints: true,
    cold_blocks: true,
    num_blocks: 1..=12,
    ..Options::DEFAULT
};

fn functions(options: Options) -> impl Iterator<Item = (u64, Func)> {
    let count = std::env::var("PHINCH_SEEDS").map_or(150, |it| it.parse().unwrap());
    // The generator gives up on some inputs.
    let generate = move |seed| {
        let mut bytes = vec![0; 1 << 14];
        Rng::with_seed(seed).fill(&mut bytes);
        Some((seed, Func::arbitrary_with_options(&mut Unstructured::new(&bytes), &options).ok()?))
    };
    (0..).filter_map(generate).take(count)
}

#[track_caller]
fn allocate(seed: u64, func: &impl Function, env: &MachineEnv, ctx: &mut Ctx) -> Output {
    let options = RegallocOptions { validate_ssa: true, ..RegallocOptions::default() };
    let Ok(output) = run_with_ctx(func, env, &options, ctx).cloned() else {
        panic!("seed {seed}: {}\n{}", ctx.last_error().unwrap(), to_text(func, env, "f").unwrap());
    };
    ctx.verify(func, env, &output).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    output
}

/// A copy whose block `n` is `numbers[n]`. Its instructions stay in their order.
fn renumbered(func: &Func, numbers: &[usize]) -> Code {
    let mut code = Code::new();
    (code.vregs, code.entry) = (func.num_vregs(), numbers[0] as u32);
    code.slot_sizes = [Some(1), Some(2), Some(4)];
    for block in (0..func.num_blocks()).map(Block::new) {
        code.block(numbers[block.index()], func.block_params(block));
        for inst in func.block_insns(block).iter() {
            let operands = func.inst_operands(inst);
            let edges = func.block_succs(block).iter().enumerate();
            let edges = edges.map(|(edge, it)| {
                (numbers[it.index()], func.branch_blockparams(block, inst, edge))
            });
            match (func.is_branch(inst), func.is_ret(inst)) {
                (true, _) => code.branch(operands, &edges.collect::<Vec<_>>()),
                (_, true) => code.ret(operands),
                _ => code.op(operands),
            }
            .clobbering(func.inst_clobbers(inst));
        }
    }
    code
}

fn copy(func: &Func) -> Code {
    renumbered(func, &Vec::from_iter(0..func.num_blocks()))
}

#[test]
fn the_checker_accepts_our_answers() {
    let (env, mut ctx) = (machine_env(), Ctx::default());
    for (seed, func) in functions(OPTIONS) {
        let output = allocate(seed, &func, &env, &mut ctx);
        assert!(checker_accepts(&func, &env, &output), "seed {seed}");
        assert!(output.debug_locations.is_sorted_by_key(|it| (it.0, it.1)), "seed {seed}");
        let fresh = phinch_regalloc2::run(&func, &env, &RegallocOptions::default()).unwrap();
        assert_eq!(format!("{fresh:?}"), format!("{output:?}"), "seed {seed}");
    }
}

#[test]
fn the_checker_accepts_our_answers_on_four_registers_with_limits_and_stack_operands() {
    let options = Options { reused_inputs: true, num_uses_per_inst: 0..=2, ..Options::DEFAULT };
    let mut ctx = Ctx::default();
    for (seed, func) in functions(Options { num_blocks: 1..=20, ..options }) {
        let mut random = Rng::with_seed(seed);
        let mut env = machine_env();
        for class in [RegClass::Int, RegClass::Float, RegClass::Vector] {
            let pregs = |numbers: [usize; 2]| numbers.map(|it| PReg::new(it, class)).into_iter();
            env.preferred_regs_by_class[class as usize] = pregs([1, 5]).collect();
            env.non_preferred_regs_by_class[class as usize] = pregs([0, 2]).collect();
            env.scratch_by_class[class as usize] = random.bool().then_some(PReg::new(3, class));
        }
        let mut code = copy(&func);
        code.names_last_slot = random.bool();
        for operand in code.instructions.iter_mut().flat_map(|it| &mut it.operands) {
            let stricter = match operand.constraint() {
                OperandConstraint::Any if random.bool() => OperandConstraint::Stack,
                OperandConstraint::Reg if random.bool() => OperandConstraint::Limit(4),
                same => same,
            };
            *operand = Operand::new(operand.vreg(), stricter, operand.kind(), operand.pos());
        }
        let output = allocate(seed, &code, &env, &mut ctx);
        assert!(checker_accepts(&code, &env, &output), "seed {seed}");
    }
}

#[test]
fn the_numbers_of_blocks_do_not_matter() {
    let (env, mut ctx) = (machine_env(), Ctx::default());
    for (seed, func) in functions(OPTIONS) {
        let mut numbers = Vec::from_iter(0..func.num_blocks());
        Rng::with_seed(seed).shuffle(&mut numbers);
        let output = allocate(seed, &renumbered(&func, &numbers), &env, &mut ctx);
        // The checker needs blocks in order, and an `Output` does not mention them.
        assert!(checker_accepts(&copy(&func), &env, &output), "seed {seed}");
    }
}

#[test]
fn the_verifier_accepts_the_answers_of_ion_and_fastalloc() {
    let (env, mut ctx) = (machine_env(), Ctx::default());
    for algorithm in [Algorithm::Ion, Algorithm::Fastalloc] {
        for (seed, func) in functions(OPTIONS) {
            let options = RegallocOptions { algorithm, ..RegallocOptions::default() };
            let output = regalloc2::run(&func, &env, &options).unwrap();
            if let Err(error) = ctx.verify(&func, &env, &output) {
                assert!(!checker_accepts(&func, &env, &output), "{algorithm:?}, {seed}: {error}");
            }
        }
    }
}

#[test]
fn the_verifier_rejects_whatever_damage_the_checker_sees() {
    let (env, mut ctx) = (machine_env(), Ctx::default());
    let mut seen = 0;
    for (seed, func) in functions(OPTIONS) {
        let mut random = Rng::with_seed(seed);
        let mut output = regalloc2::run(&func, &env, &RegallocOptions::default()).unwrap();
        match (random.choice(0..output.edits.len()), random.u8(0..3)) {
            (Some(edit), 0) => _ = output.edits.remove(edit),
            (Some(edit), 1) => {
                let Edit::Move { from, to } = &mut output.edits[edit].1;
                std::mem::swap(from, to);
            }
            _ => {
                let operand = random.usize(..output.allocs.len());
                output.allocs[operand] =
                    Allocation::reg(PReg::new(random.usize(..32), RegClass::Int));
            }
        }
        let is_accepted = ctx.verify(&func, &env, &output).is_ok();
        if !checker_accepts(&func, &env, &output) {
            assert!(!is_accepted, "seed {seed}");
            seen += 1;
        }
    }
    assert!(seen > 0);
}

#[test]
fn a_mangled_function_is_refused_or_rightly_allocated() {
    let (env, mut ctx) = (machine_env(), Ctx::default());
    let mut refused = 0;
    for (seed, func) in functions(OPTIONS) {
        let mut random = Rng::with_seed(seed);
        for _ in 0..8 {
            let mut code = copy(&func);
            mangle(&mut code, &mut random);
            match run_with_ctx(&code, &env, &RegallocOptions::default(), &mut ctx).cloned() {
                Ok(output) => ctx.verify(&code, &env, &output).unwrap(),
                Err(_) => refused += 1,
            }
            let is_our_bug = matches!(ctx.last_error(), Some(phinch_regalloc2::Error::Rejected(_)));
            assert!(!is_our_bug, "seed {seed}: {}", ctx.last_error().unwrap());
        }
    }
    assert!(refused > 0);
}

fn mangle(code: &mut Code, random: &mut Rng) {
    let class = [RegClass::Int, RegClass::Float, RegClass::Vector][random.usize(..3)];
    let vreg = VReg::new(random.usize(..code.vregs + 2), class);
    let (blocks, instructions) = (code.blocks.len(), code.instructions.len());
    let block = &mut code.blocks[random.usize(..blocks)];
    let instruction = &mut code.instructions[random.usize(..instructions)];
    code.allows_multiple_defs = random.bool();
    match random.u8(0..9) {
        0 => instruction.operands.push(Operand::reg_use_at_end(vreg)),
        1 => instruction.operands.push(Operand::reg_reuse_def(vreg, random.usize(..8))),
        2 => instruction.operands.extend(instruction.operands.first().copied()),
        3 => instruction.clobbers = instruction.clobbers.invert(),
        4 => block.parameters.push(vreg),
        5 => block.successors.fill(Block::new(random.usize(..blocks + 1))),
        6 => block.instructions.end = random.usize(block.instructions.start..instructions + 2),
        7 => code.entry = random.u32(..=blocks as u32),
        _ => code.labels.push((vreg, Inst(random.u32(..99)), Inst(random.u32(..99)), 0)),
    }
}

#[test]
fn the_text_of_a_function_parses() {
    for (seed, func) in functions(OPTIONS) {
        let parsed = lir::text::parse(&to_text(&func, &machine_env(), "f").unwrap()).unwrap();
        let function = parsed[0].function();
        assert_eq!(function.instruction_count(), func.num_insts(), "seed {seed}");
        let cold = function.blocks().iter().map(|&block| function.is_cold(block));
        assert!(cold.eq((0..func.num_blocks()).map(|it| func.is_block_cold(Block::new(it)))));
    }
}
