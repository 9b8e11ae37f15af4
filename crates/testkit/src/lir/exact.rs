//! Checks that reference maps list nothing dead or unborn, by textbook liveness.
//!
//! That they list everything that is needed is for the simulator to find out.

use super::dominance::reachable;
use phinch_lir::{Allocation, Block, Constraint, Function, Instruction, Kind, Site, Value};
use std::collections::BTreeSet;

/// Collected values only.
type Live = BTreeSet<Value>;

/// Finds a map entry, in reachable code, whose value is not live at its safepoint.
pub fn check_exact(function: &Function, allocation: &Allocation) -> Result<(), String> {
    if allocation.map_entries.is_empty() {
        return Ok(());
    }
    let mut live_in = vec![Live::new(); function.block_count()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in function.blocks().iter().rev() {
            let live = walk(function, block, &live_in, |_, _| {});
            has_changed |= live != live_in[block.index()];
            live_in[block.index()] = live;
        }
    }
    let is_reachable = reachable(function);
    let mut outcome = Ok(());
    for &block in function.blocks().iter().filter(|it| is_reachable[it.index()]) {
        walk(function, block, &live_in, |at, live| {
            let mut listed = allocation.map(at).iter().map(|it| it.value);
            if let Some(value) = listed.find(|&it| !live.contains(&it) && function.is_collected(it))
            {
                let (site, value) = (Site::at(function, at), function.show_value(value));
                outcome = Err(format!("{site}: the map lists {value}, which is dead or unborn"));
            }
        });
    }
    outcome
}

/// Shows `visit` what is live while each safepoint of `block` collects, and returns what is live
/// into the block.
fn walk(
    function: &Function,
    block: Block,
    live_in: &[Live],
    mut visit: impl FnMut(Instruction, &Live),
) -> Live {
    let add = |live: &mut Live, value: Value| {
        if function.is_collected(value) {
            live.insert(value);
        }
        if let Kind::Derived(base) = function.kind(value) {
            live.insert(base);
        }
    };
    let mut live = Live::new();
    for edge in function.edges(block) {
        live.extend(&live_in[function.target(edge).index()]);
        function.arguments(edge).iter().for_each(|&it| add(&mut live, it));
    }
    for at in function.instructions(block).rev() {
        let operands = function.operands(at);
        for (operand, value) in operands.iter().filter_map(|it| Some((it, it.value()?))) {
            if operand.is_def() {
                live.remove(&value);
            } else if operand.is_late() {
                add(&mut live, value);
            }
            if let Constraint::Tied(position) = operand.constraint()
                && let Some(input) = operands[usize::from(position)].value()
                && function.kind(input) == Kind::Reference
                && function.kind(value) != Kind::Reference
            {
                add(&mut live, input);
            }
        }
        if function.is_safepoint(at) {
            visit(at, &live);
        }
        let uses = operands.iter().filter(|it| it.is_use()).filter_map(|it| it.value());
        uses.for_each(|it| add(&mut live, it));
    }
    live.retain(|it| !function.parameters(block).contains(it));
    live
}
