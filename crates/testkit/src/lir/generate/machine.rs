//! Random machines.

use super::Extras;
use crate::lir::{one_in, pick};
use fastrand::Rng;
use phinch_lir::{Machine, MachineBuilder, Register};

const CLASSES: [(&str, &str); 4] = [("int", "r"), ("float", "f"), ("vector", "x"), ("mask", "k")];

/// A machine with at least 3 allocatable registers in its first class, and up to three more classes,
/// which may have as few as one.
pub(super) fn random_machine(random: &mut Rng, extras: Extras) -> Machine {
    let mut machine = MachineBuilder::new();
    let mut allocatable: Vec<Register> = Vec::new();
    let is_plain = !extras.overlaps && one_in(random, 3);
    let class_count = if is_plain { 1 } else { [1, 1, 2, 2, 3, 4][random.usize(..6)] };
    let class_count = class_count.max(1 + usize::from(extras.overlaps));
    for (index, (name, prefix)) in CLASSES.into_iter().take(class_count).enumerate() {
        let slot_size = match index {
            0 => pick(random, &[8, 8, 8, 4]),
            _ => pick(random, &[1, 4, 8, 10, 16, 16, 32]),
        };
        let class = machine.class(name, slot_size.unwrap_or(8));
        let most = [3, 4, 6, 16][random.usize(..4)];
        let count = random.usize(if index == 0 { 3 } else { 1 }..=most);
        let count = match extras.wide && (index == 0 || random.bool()) {
            true => [32, 63, 64, random.usize(17..64)][random.usize(..4)],
            false => count,
        };
        let end = if one_in(random, 4) { 64 } else { (count + 3).min(64) };
        let mut numbers: Vec<usize> = (0..end).collect();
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
        if !is_plain
            && one_in(random, 3)
            && let Some(&number) = numbers.get(count)
        {
            machine.scratch(class, number, &format!("{prefix}_scratch"));
        }
        for (extra, &number) in numbers.iter().skip(count + 1).take(random.usize(..3)).enumerate() {
            machine.reserved(class, number, &format!("{prefix}_pinned{extra}"));
        }
    }
    for index in 0..random.usize(..5) {
        let rarity = random.u32(2..4);
        let members = allocatable.iter().copied().filter(|_| one_in(random, rarity)).collect();
        machine.subset(&format!("set{index}"), members);
    }
    for alignment in [2, 4].into_iter().filter(|_| extras.groups) {
        let members = allocatable.iter().copied().filter(|it| it.number() % alignment == 0);
        machine.subset(&format!("every{alignment}"), members.collect());
    }
    if extras.overlaps {
        add_parts(&mut machine, &allocatable, random);
    }
    machine.finish().expect("a random machine is well-formed")
}

/// Puts the classes in some order, and gives registers of each a few parts from the next.
fn add_parts(machine: &mut MachineBuilder, allocatable: &[Register], random: &mut Rng) {
    let mut classes: Vec<_> =
        allocatable.chunk_by(|one, next| one.class() == next.class()).collect();
    random.shuffle(&mut classes);
    classes.truncate(random.usize(2..=classes.len()));
    for [wholes, parts] in classes.array_windows() {
        let (mut parts, is_regular) = (parts.iter(), random.bool());
        for &whole in *wholes {
            let count = if is_regular { 2 } else { random.usize(..4) };
            parts.by_ref().take(count).for_each(|&part| machine.part(whole, part));
        }
    }
}
