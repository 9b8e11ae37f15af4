//! Random scalar programs do the same on Phinch as on stock Cranelift. `PHINCH_SEEDS=N` tries more,
//! and `PHINCH_SEED=N` prints and tries one.

#![cfg(target_os = "linux")]

mod body;
mod operations;
mod program;
mod reference;
mod run;
mod way_in;

use cranelift_codegen::ir::Opcode;
use program::{Program, Role};
use std::collections::HashSet;
use std::env;

const INPUTS: u64 = 3;

#[test]
fn random_programs_agree_with_cranelift() {
    let number = |name| env::var(name).ok().map(|text: String| text.parse::<u64>().unwrap());
    let chosen = number("PHINCH_SEED");
    let seeds = chosen.map_or(0..number("PHINCH_SEEDS").unwrap_or(100), |seed| seed..seed + 1);
    let (mut opcodes, mut traps) = (HashSet::<Opcode>::new(), 0);
    for seed in seeds.clone() {
        let (stock, ours) =
            (Program::new(seed, Role::Reference), Program::new(seed, Role::Subject));
        for func in &ours.functions {
            chosen.inspect(|_| println!("{func}"));
            let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
            opcodes.extend(insts.map(|inst| func.dfg.insts[inst].opcode()));
        }
        for input in 0..INPUTS {
            let memory = program::memory(seed * INPUTS + input);
            let [expected, found] = [("Cranelift", &stock), ("Phinch", &ours)].map(|(who, it)| {
                run::apart(it.entry, &memory)
                    .unwrap_or_else(|| panic!("seed {seed} crashes on {who}"))
            });
            assert_eq!(found.trapped, expected.trapped, "whether seed {seed} traps");
            let difference = found.memory.iter().zip(&expected.memory).position(|(a, b)| a != b);
            assert_eq!(difference, None, "the first byte that differs with seed {seed}");
            traps += u64::from(found.trapped);
        }
    }
    let runs = INPUTS * (seeds.end - seeds.start);
    println!("{runs} runs, of which {traps} trapped; {} opcodes", opcodes.len());
    if seeds.end - seeds.start >= 100 {
        assert!(traps > 0 && traps * 4 < runs && opcodes.len() >= 100);
    }
}
