//! Rewrites a right answer as another allocator might give it: with parallel moves, moves from slot
//! to slot, and shared maps. It stays right.

use super::one_in;
use super::simulate::overlap;
use fastrand::Rng;
use phinch_lir::{
    Allocation, EdgeMove, Function, Instruction, MapEntry, Move, Register, SharedMap,
};

/// `allocation`, whose moves run one after another, in another style.
pub fn restyle(function: &Function, allocation: &Allocation, random: &mut Rng) -> Allocation {
    let mut answer = allocation.clone();
    answer.moves.clear();
    for moves in allocation.moves.chunk_by(|one, next| one.before == next.before) {
        answer.moves.extend(fuse(function, allocation, moves, random));
    }
    answer.edge_moves.clear();
    for on_edge in allocation.edge_moves.chunk_by(|one, next| one.edge == next.edge) {
        let moves: Vec<_> = on_edge.iter().map(|it| it.before(Instruction::default())).collect();
        answer.edge_moves.extend(fuse(function, allocation, &moves, random).iter().map(|it| {
            let mut copy = EdgeMove::new(on_edge[0].edge, it.to, it.from);
            (copy.with_previous, copy.class) = (it.with_previous, it.class);
            copy
        }));
    }
    share_maps(function, allocation, &mut answer);
    answer
}

/// `r0 <- s0; s1 <- r0` becomes `r0 <- s0, s1 <- s0`, and a swap through a temporary a true cycle.
fn fuse(
    function: &Function,
    allocation: &Allocation,
    moves: &[Move],
    random: &mut Rng,
) -> Vec<Move> {
    let mut fused: Vec<Vec<Move>> = Vec::new();
    for mut copy in moves.iter().copied() {
        let class = copy.to.as_register().or(copy.from.as_register()).map(Register::class);
        copy.class = class.or(copy.from.as_constant().map(|it| function.class(it)));
        let is_tangled = |earlier: &Move| {
            let is_partly = |it| it != earlier.to && overlap(function, allocation, it, earlier.to);
            is_partly(copy.to)
                || is_partly(copy.from)
                || (earlier.to == copy.from && earlier.class != copy.class)
        };
        match fused.last_mut().filter(|it| !it.iter().any(is_tangled) && !one_in(random, 6)) {
            Some(parallel) => {
                copy.from =
                    parallel.iter().find(|it| it.to == copy.from).map_or(copy.from, |it| it.from);
                parallel.retain(|it| it.to != copy.to);
                parallel.insert(random.usize(..=parallel.len()), copy);
            }
            None => fused.push(vec![copy]),
        }
    }
    let copies = fused.into_iter().flat_map(|parallel| parallel.into_iter().enumerate());
    copies.map(|(position, copy)| if position == 0 { copy } else { copy.parallel() }).collect()
}

fn share_maps(function: &Function, allocation: &Allocation, answer: &mut Allocation) {
    answer.map_entries.clear();
    answer.shared_maps.clear();
    let mut owners: Vec<(Instruction, Vec<_>)> = Vec::new();
    for at in (0..function.instruction_count()).map(Instruction::new) {
        let mut map: Vec<_> =
            allocation.map(at).iter().map(|it| (it.value, it.location, it.base)).collect();
        map.sort();
        if let Some(&(owner, _)) = owners.iter().find(|(_, known)| *known == map) {
            answer.shared_maps.push(SharedMap::new(at, owner));
        } else if !map.is_empty() {
            let entries =
                map.iter().map(|&(value, to, base)| MapEntry::derived(at, value, to, base));
            answer.map_entries.extend(entries);
            owners.push((at, map));
        }
    }
}
