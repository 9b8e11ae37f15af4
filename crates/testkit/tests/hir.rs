//! Properties of SSA construction, the checker, types and the text form, on generated programs.

use std::collections::{BTreeMap, BTreeSet};

use phinch_hir::{
    Block, Context, ControlFlow, Datum, Definition, Function, Host, Inst, Interpreter, Module, Op,
    Repr, Sandbox, Stop, TrapCode, Type, Types, Value,
};
use phinch_testkit::hir::{RandomProgram, Script, Shape, Step};
use phinch_testkit::seeds;

fn run(module: &Module, host: &mut impl Host, arguments: &[Datum]) -> Result<Vec<Datum>, Stop> {
    let main = module.function_named("main").unwrap();
    Interpreter::new(module).run(host, main, arguments).map_err(|error| error.stop)
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> + '_ {
    func.blocks().iter().flat_map(|&block| func.insts(block))
}

fn phi_count(func: &Function) -> usize {
    func.blocks().iter().map(|&block| func.phis(block).len()).sum()
}

/// By the definition: no set of phis has, among all its inputs, just one value from outside itself.
fn assert_no_redundant_phi(func: &Function) {
    let is_phi = |&inst: &Inst| matches!(func.op(inst), Op::Phi(_));
    let phis: BTreeMap<Value, &[Value]> =
        insts(func).filter(is_phi).map(|phi| (func.results(phi)[0], func.operands(phi))).collect();
    let inputs: BTreeSet<Value> = phis.values().flat_map(|inputs| inputs.iter().copied()).collect();
    for outside in inputs {
        let mut set: BTreeSet<Value> = phis.keys().copied().filter(|&phi| phi != outside).collect();
        loop {
            let before = set.clone();
            set.retain(|phi| phis[phi].iter().all(|it| *it == outside || before.contains(it)));
            if set.len() == before.len() {
                break;
            }
        }
        assert!(set.is_empty(), "{set:?} are all {outside:?}");
    }
}

fn assert_checks(context: &mut Context, module: &Module) {
    for func in module.functions() {
        context
            .check(module, func)
            .unwrap_or_else(|faults| panic!("{faults}\n{}", func.display(module)));
        assert_no_redundant_phi(func);
    }
}

#[test]
fn ssa_form_is_minimal_well_typed_and_means_the_same() {
    let (mut context, mut returned, mut irreducible) = (Context::new(), 0, 0);
    let (mut faulted, mut deoptimized) = (0, 0);
    for seed in seeds(300) {
        let program = RandomProgram::new(seed);
        let written = program.module();
        let expected = program.interpret(&written);
        let stop = expected.results.as_ref().err().map(|error| &error.0);
        assert!(matches!(stop, None | Some(Stop::Trap(_))), "seed {seed}: {stop:?}");
        returned += u64::from(stop.is_none());
        faulted += u64::from(stop == Some(&TrapCode::OutOfBounds.into()));
        deoptimized += u64::from(expected.events.iter().any(|it| it.contains("deoptimize")));
        irreducible +=
            u64::from(written.functions().any(|it| ControlFlow::new(it).is_irreducible()));

        let mut module = program.ssa_module(&mut context);
        assert_checks(&mut context, &module);
        assert_eq!(program.interpret(&module), expected, "seed {seed}");

        let (env, functions) = module.functions_mut();
        functions.for_each(|func| context.simplify(env, func));
        assert_checks(&mut context, &module);
        assert_eq!(program.interpret(&module), expected, "seed {seed}, simplified");
        for func in module.functions() {
            let mut operands = insts(func).flat_map(|inst| func.operands(inst));
            assert!(operands.all(|&value| !func.ty(value).is_bottom()), "seed {seed}");
        }
    }
    let total = seeds(300).count() as u64;
    assert!(returned * 2 > total && irreducible * 5 > total, "{returned}, {irreducible}");
    assert!(faulted * 100 >= total && deoptimized * 20 > total, "{faulted}, {deoptimized}");
    println!("of {total}: {returned} returned, {faulted} faulted, {deoptimized} deoptimized");
}

#[test]
fn printing_then_parsing_changes_nothing() {
    for seed in seeds(40) {
        let program = RandomProgram::new(seed);
        for module in [program.module(), program.ssa_module(&mut Context::new())] {
            let text = module.to_string();
            let parsed = Module::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!(parsed.to_string(), text, "seed {seed}");
            for (before, after) in module.functions().zip(parsed.functions()) {
                let types = |func: &Function| -> Vec<Type> {
                    let values =
                        insts(func).flat_map(|it| [func.operands(it), func.results(it)].concat());
                    values.map(|value| func.ty(value)).collect()
                };
                assert_eq!(types(before), types(after), "seed {seed}");
            }
            let outcome =
                |module| run(module, &mut RandomProgram::sandbox(module), &program.arguments);
            assert_eq!(outcome(&parsed), outcome(&module), "seed {seed}");
        }
    }
}

#[test]
fn a_used_context_does_what_a_fresh_one_does() {
    let mut used = Context::new();
    for program in seeds(30).map(RandomProgram::new) {
        let fresh = program.ssa_module(&mut Context::new());
        assert_eq!(program.ssa_module(&mut used).to_string(), fresh.to_string());
    }
}

#[test]
fn damaged_text_never_panics() {
    let mut context = Context::new();
    for seed in seeds(200) {
        let (program, mut rng) = (RandomProgram::new(seed / 8), fastrand::Rng::with_seed(seed));
        let text = program.ssa_module(&mut context).to_string();
        let mut lines: Vec<Vec<&str>> =
            text.lines().map(|line| line.split(' ').collect()).collect();
        for _ in 0..rng.usize(1..4) {
            let (a, b) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
            let (from, to) = (rng.usize(..lines[a].len()), rng.usize(..lines[b].len()));
            match rng.u8(..4) {
                0 => drop(lines.remove(a)),
                1 => lines.swap(a, b),
                2 => lines.insert(b, lines[a].clone()),
                _ => lines[b][to] = lines[a][from],
            }
        }
        let text: Vec<_> = lines.iter().map(|words| words.join(" ")).collect();
        let Ok(mut module) = Module::parse(&text.join("\n")) else { continue };
        if let Some(main) = module.function_named("main") {
            let mut interpreter = Interpreter::new(&module);
            interpreter.set_fuel(10_000);
            _ = interpreter.run(&mut Sandbox::new(&module), main, &program.arguments);
        }
        let (env, functions) = module.functions_mut();
        for func in functions {
            _ = context.check(env, func);
            if context.construct_ssa(env, func).is_ok() && context.check(env, func).is_ok() {
                context.simplify(env, func);
                assert_eq!(context.check(env, func), Ok(()), "seed {seed}");
            }
        }
    }
}

/// Any graph at all, where each block adds to some variables, and a counter ends the run.
fn random_script(seed: u64) -> Script {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (variables, count) = (rng.u32(2..7), rng.u32(2..24));
    let mut steps = vec![Step::Set(1), Step::Constant(40), Step::Set(0)];
    steps.extend((2..variables).flat_map(|it| [Step::Constant(it.into()), Step::Set(it)]));
    steps.push(Step::Jump(1));
    let exit = 2 * count + 1;
    for block in 1..=count {
        steps.push(Step::Enter(block));
        for _ in 0..rng.u32(..3) {
            steps.push(Step::Get(rng.u32(..variables)));
            if rng.bool() {
                steps.extend([Step::Get(rng.u32(..variables)), Step::Add]);
            }
            steps.push(Step::Set(rng.u32(1..variables)));
        }
        let mut near = || (block + rng.u32(..7)).saturating_sub(3).clamp(1, count);
        let targets = [near(), near(), near()];
        steps.extend([Step::Get(0), Step::Constant(-1), Step::Add, Step::Set(0), Step::Get(0)]);
        steps.extend([
            Step::Branch([count + block, exit]),
            Step::Enter(count + block),
            Step::Get(0),
        ]);
        let cases = (0..40).map(|_| targets[rng.usize(..1 + seed as usize % 3)]);
        steps.push(Step::Switch(cases.collect()));
    }
    steps.extend([Step::Enter(exit), Step::Get(1)]);
    steps
        .extend((2..variables).flat_map(|it| [Step::Get(it), Step::Get(it), Step::Add, Step::Add]));
    steps.push(Step::Return);
    Script { variables, blocks: exit + 1, steps }
}

fn run_script(func: &Function, input: i64) -> Vec<Datum> {
    let mut module = Script::module();
    module.define(func.clone());
    run(&module, &mut (), &[Datum::I64(input)]).unwrap()
}

/// Builds `script` both ways, and returns what the builder made.
fn assert_constructs(context: &mut Context, script: &Script) -> Function {
    let env = Script::module();
    let written = script.transcribe(&env);
    let (built, mut passed) = (script.build(context, &env), written.clone());
    context.construct_ssa(&env, &mut passed).unwrap();
    context.simplify(&env, &mut passed);
    for func in [&built, &passed] {
        context.check(&env, func).unwrap();
        for input in [0, 3] {
            assert_eq!(run_script(func, input), run_script(&written, input));
        }
    }
    built
}

#[test]
fn the_builder_agrees_with_the_pass_on_any_graph() {
    let mut context = Context::new();
    for seed in seeds(500) {
        assert_no_redundant_phi(&assert_constructs(&mut context, &random_script(seed)));
    }
}

#[test]
fn hard_shapes_need_only_a_small_stack() {
    let test = || {
        for shape in Shape::ALL {
            let func = assert_constructs(&mut Context::new(), &shape.script(10_000));
            assert!(phi_count(&func) <= 4 * 10_000 + 2, "{shape:?}");
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn dominators_are_the_blocks_that_cut_a_block_off() {
    let env = Script::module();
    for seed in seeds(100) {
        let func = random_script(seed).transcribe(&env);
        let flow = ControlFlow::new(&func);
        for &cut in flow.order() {
            let (mut reached, mut pending) = (BTreeSet::<Block>::new(), vec![func.entry()]);
            while let Some(block) = pending.pop() {
                if block != cut && reached.insert(block) {
                    pending.extend(func.successors(block));
                }
            }
            for &block in flow.order() {
                assert_eq!(flow.dominates(cut, block), !reached.contains(&block), "seed {seed}");
            }
            assert!(flow.loop_blocks(cut).iter().all(|&block| flow.dominates(cut, block)));
        }
    }
}

fn random_type(types: &Types, rng: &mut fastrand::Rng) -> Type {
    let names = "never null object bool i32 i64 f64 ptr field Small Long Real Node Unit Branch Fork nothing";
    let names: Vec<_> = names.split(' ').collect();
    let atom = |rng: &mut fastrand::Rng| {
        let ty = types.named(names[rng.usize(..names.len())]).unwrap();
        match rng.u8(..10) {
            0 => ty.mortal(),
            1 => ty.immortal(),
            2 => types.exact(ty),
            3 => Type::constant(Repr::ALL[rng.usize(..6)], rng.u64(..2)),
            _ => ty,
        }
    };
    (0..rng.u8(..3)).fold(atom(rng), |ty, _| match rng.u8(..6) {
        0 => types.meet(ty, atom(rng)),
        1 => types.difference(ty, atom(rng)),
        _ => types.join(ty, atom(rng)),
    })
}

#[test]
fn types_form_a_lattice() {
    let module = RandomProgram::new(0).module();
    let t = module.types();
    for seed in seeds(50_000) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [a, b, c] = [(); 3].map(|()| random_type(t, &mut rng));
        let context = format!("{a:?}, {b:?}, {c:?}");
        for (one, other) in [
            (Types::join as fn(_, _, _) -> _, Types::meet as fn(_, _, _) -> _),
            (Types::meet, Types::join),
        ] {
            assert_eq!(one(t, a, a), a, "idempotent: {context}");
            assert_eq!(one(t, a, b), one(t, b, a), "commutative: {context}");
            assert_eq!(one(t, one(t, a, b), c), one(t, a, one(t, b, c)), "associative: {context}");
            assert_eq!(one(t, a, other(t, a, b)), a, "absorbing: {context}");
        }
        assert_eq!(t.is_subtype(a, b), t.join(a, b) == b, "{context}");
        assert!(t.is_subtype(Type::BOTTOM, a) && t.is_subtype(a, Type::TOP));

        let rest = t.difference(a, b);
        assert!(t.is_subtype(rest, a) && t.difference(a, a).is_bottom(), "{context}");
        assert!(t.is_subtype(rest, t.difference(t.join(a, c), b)), "monotone: {context}");
        let apart = t.is_subtype(c, a) && t.meet(c, b).is_bottom();
        assert!(!apart || t.is_subtype(c, rest), "keeps the other members: {context}");
    }
}

#[test]
fn every_type_can_be_written() {
    let source = RandomProgram::new(0).source;
    let prelude = &source[..source.find("extern").unwrap()];
    let module = Module::parse(prelude).unwrap();
    for seed in seeds(3_000) {
        let ty = random_type(module.types(), &mut fastrand::Rng::with_seed(seed));
        let text = format!("{prelude}union It = {}", module.types().display(ty));
        assert_eq!(Module::parse(&text).unwrap().types().named("It"), Some(ty), "{text}");
    }
}

#[test]
fn every_output_rule_is_monotone() {
    let mut rules = BTreeSet::new();
    for seed in seeds(40) {
        let module = RandomProgram::with_fma(seed).ssa_module(&mut Context::new());
        let (types, mut rng) = (module.types(), fastrand::Rng::with_seed(seed));
        for (func, inst) in
            module.functions().flat_map(|func| insts(func).map(move |it| (func, it)))
        {
            let narrow: Vec<_> =
                func.operands(inst).iter().map(|_| random_type(types, &mut rng)).collect();
            let wide: Vec<_> =
                narrow.iter().map(|&ty| types.join(ty, random_type(types, &mut rng))).collect();
            for (index, &result) in func.results(inst).iter().enumerate() {
                assert_eq!(func.definition(result), Definition::Result(inst));
                let [low, high] = [&narrow, &wide]
                    .map(|it| func.output_type_with(&module, inst, index, |at| it[at]));
                assert!(
                    types.is_subtype(low.unwrap(), high.unwrap()),
                    "{:?} on {narrow:?}",
                    func.op(inst)
                );
                rules.insert(
                    format!("{:?}", func.op(inst)).split(['(', ' ']).next().map(str::to_string),
                );
            }
        }
    }
    assert_eq!(rules.len(), 32, "an operation with a result went untested: {rules:?}");
}
