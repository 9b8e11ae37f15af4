//! Random machines.

use crate::lir::{one_in, pick};
use fastrand::Rng;
use phinch_lir::{Machine, MachineBuilder, Register};

const CLASSES: [(&str, &str); 4] = [("int", "r"), ("float", "f"), ("vector", "x"), ("mask", "k")];

/// A machine with 3 to 16 allocatable registers in its first class, and up to three more classes,
/// which may have as few as one.
pub fn random_machine(random: &mut Rng) -> Machine {
    let mut machine = MachineBuilder::new();
    let mut allocatable: Vec<Register> = Vec::new();
    let is_plain = one_in(random, 3);
    let class_count = if is_plain { 1 } else { [1, 1, 2, 2, 3, 4][random.usize(..6)] };
    for (index, (name, prefix)) in CLASSES.into_iter().take(class_count).enumerate() {
        let slot_size = match index {
            0 => pick(random, &[8, 8, 8, 4]),
            _ => pick(random, &[1, 4, 8, 10, 16, 16, 32]),
        };
        let class = machine.class(name, slot_size.unwrap_or(8));
        let most = [3, 4, 6, 16][random.usize(..4)];
        let count = random.usize(if index == 0 { 3 } else { 1 }..=most);
        let mut numbers: Vec<usize> = (0..if one_in(random, 4) { 64 } else { count + 3 }).collect();
        if !is_plain && random.bool() {
            random.shuffle(&mut numbers);
        }
        let has_saved = !is_plain && random.bool();
        for &number in &numbers[..count] {
            let register = machine.register(class, number, &format!("{prefix}{number}"));
            allocatable.push(register);
            if has_saved && one_in(random, 3) {
                machine.callee_saved(register);
            }
        }
        if !is_plain && one_in(random, 3) {
            machine.scratch(class, numbers[count], &format!("{prefix}_scratch"));
        }
        for extra in 0..random.usize(..3) {
            machine.reserved(class, numbers[count + 1 + extra], &format!("{prefix}_pinned{extra}"));
        }
    }
    for index in 0..random.usize(..5) {
        let rarity = random.u32(2..4);
        let members = allocatable.iter().copied().filter(|_| one_in(random, rarity)).collect();
        machine.subset(&format!("set{index}"), members);
    }
    machine.finish().expect("a random machine is well-formed")
}
