//! Dominance straight from its definition: `a` dominates `b` if no path reaches `b` without `a`.

use phinch_lir::{Block, Definition, Function, Instruction, Kind, Value};

/// Which nodes `entry` reaches without passing through `avoided`.
pub(super) fn reach(successors: &[Vec<usize>], entry: usize, avoided: Option<usize>) -> Vec<bool> {
    let mut reached = vec![false; successors.len()];
    let mut pending = vec![entry];
    while let Some(node) = pending.pop() {
        if Some(node) != avoided && !std::mem::replace(&mut reached[node], true) {
            pending.extend(&successors[node]);
        }
    }
    reached
}

/// By node, the others that dominate it. Every other node dominates an unreachable one.
pub(super) fn strict_dominators(successors: &[Vec<usize>], entry: usize) -> Vec<Vec<usize>> {
    let mut dominators = vec![Vec::new(); successors.len()];
    for avoided in 0..successors.len() {
        for (node, is_reached) in reach(successors, entry, Some(avoided)).into_iter().enumerate() {
            if !is_reached && node != avoided {
                dominators[node].push(avoided);
            }
        }
    }
    dominators
}

fn successors(function: &Function) -> Vec<Vec<usize>> {
    let targets = |block| function.edges(block).map(|it| function.target(it).index()).collect();
    (0..function.block_count()).map(Block::new).map(targets).collect()
}

/// By block, whether the entry reaches it.
pub fn reachable(function: &Function) -> Vec<bool> {
    reach(&successors(function), function.entry().index(), None)
}

/// Every reachable use of a value that is not defined on all paths to it. Defining a derived
/// pointer counts as a use of its base.
pub fn undominated_uses(function: &Function) -> Vec<(Instruction, Value)> {
    let dominators = strict_dominators(&successors(function), function.entry().index());
    let is_reachable = reachable(function);
    let base = |value: &Value| match function.kind(*value) {
        Kind::Derived(base) => Some(base),
        _ => None,
    };
    let mut faults = Vec::new();
    for &block in function.blocks().iter().filter(|it| is_reachable[it.index()]) {
        let mut check = |defined: &[Value], at: Instruction, value: Value| {
            let is_dominated = match function.definition(value) {
                Definition::Parameter(home) | Definition::Result(home) => {
                    defined.contains(&value) || dominators[block.index()].contains(&home.index())
                }
                _ => true,
            };
            if !is_dominated {
                faults.push((at, value));
            }
        };
        let mut defined = function.parameters(block).to_vec();
        let first = function.first_instruction(block);
        defined.iter().filter_map(base).for_each(|it| check(&defined, first, it));
        for at in function.instructions(block) {
            let values = |is_def: bool| {
                let operands = function.operands(at).iter();
                operands.filter(move |it| it.is_def() == is_def).filter_map(|it| it.value())
            };
            values(false).for_each(|it| check(&defined, at, it));
            values(true).filter_map(|it| base(&it)).for_each(|it| check(&defined, at, it));
            defined.extend(values(true));
        }
        for &argument in function.edges(block).flat_map(|edge| function.arguments(edge)) {
            check(&defined, function.terminator(block), argument);
        }
    }
    faults
}
