//! Random control flow.

use super::features::Features;
use crate::lir::dominance::strict_dominators;
use crate::lir::{one_in, pick};
use fastrand::Rng;

/// The successors of each node. Node 0 is the entry.
pub(super) fn random_graph(random: &mut Rng, features: &Features, size: usize) -> Vec<Vec<usize>> {
    let mut successors = acyclic(random, size);
    let first_target = usize::from(!features.edges_to_entry);

    // An edge back to a dominator makes a natural loop, and changes no dominator.
    let dominators = strict_dominators(&successors, 0);
    for _ in 0..random.usize(..=size.div_ceil(2)) {
        let node = random.usize(..size);
        let headers = dominators[node].iter().copied().chain([node]);
        let headers: Vec<_> = headers.filter(|&header| header >= first_target).collect();
        if let Some(header) = pick(random, &headers) {
            if successors[node].is_empty() && !one_in(random, 4) && node + 1 < size {
                successors[node].push(random.usize(node + 1..size));
            }
            successors[node].push(header);
        }
    }
    if features.irreducible && size > 2 {
        for _ in 0..random.usize(1..=size / 2) {
            successors[random.usize(..size)].push(random.usize(first_target..size));
        }
    }
    if features.unreachable {
        let total = size + random.usize(1..4);
        for _ in size..total {
            let targets = (0..random.usize(..3)).map(|_| random.usize(first_target..total));
            successors.push(targets.collect());
        }
    }
    for targets in &mut successors {
        targets.sort_unstable();
        targets.dedup();
        if features.doubled_edges && one_in(random, 4) {
            targets.extend(pick(random, targets));
        }
        random.shuffle(targets);
    }
    if !features.critical_edges {
        split_critical_edges(&mut successors);
    }
    successors
}

/// Every node is reachable, and every edge goes to a later node.
fn acyclic(random: &mut Rng, size: usize) -> Vec<Vec<usize>> {
    let mut successors = vec![Vec::new(); size];
    let stride = [1, 2, 3, size][random.usize(..4)];
    for node in 1..size {
        successors[node - random.usize(1..=stride.min(node))].push(node);
    }
    for (node, targets) in successors.iter_mut().enumerate().take(size - 1) {
        let extra = match targets.len() {
            0 => usize::from(!one_in(random, 5)),
            _ if one_in(random, 16) => 4,
            1 => usize::from(one_in(random, 3)),
            _ => 0,
        };
        targets.extend((0..extra).map(|_| random.usize(node + 1..size.min(node + stride + 3))));
    }
    successors
}

fn split_critical_edges(successors: &mut Vec<Vec<usize>>) {
    let mut entrances = vec![0; successors.len()];
    entrances[0] = 1;
    successors.iter().flatten().for_each(|&target| entrances[target] += 1);
    for node in 0..entrances.len() {
        for position in 0..successors[node].len() {
            let target = successors[node][position];
            if successors[node].len() > 1 && entrances[target] > 1 {
                successors[node][position] = successors.len();
                successors.push(vec![target]);
            }
        }
    }
}
