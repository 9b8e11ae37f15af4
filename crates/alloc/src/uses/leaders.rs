//! Gives each value its leader: what it becomes, through tied operands and phis.

use crate::flow::Position;
use crate::table::Tape;
use crate::values::ValuesView;
use core::hint::select_unpredictable as select;
use phinch_lir::Value;

/// A wish that `follower` share the register of what it becomes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hint {
    pub(super) follower: Value,
    pub(super) target: Value,
    pub(super) at: Position,
    /// A tie lapses if the follower lives on.
    pub(super) is_tie: bool,
    /// A header settles its own registers, so a chain of followers ends there.
    pub(super) ends_chain: bool,
}

/// The hints run backwards, so a target has its own leader by then.
#[inline(never)]
pub(super) fn follow_hints(hints: &mut Tape<Hint>, mut values: ValuesView<'_>) {
    for &Hint { follower, target, at, is_tie, ends_chain } in hints.iter() {
        // A leader that is defined earlier is a loop's phi, and every trip gains by following it.
        // Otherwise it matters most that the arguments of the next phi agree.
        let is_in_loop = |leader: Value| values[leader].start < at;
        let further = values[target].leader_or(target);
        let leader = select(is_tie | (!ends_chain & is_in_loop(further)), further, target);
        let is_better = !is_in_loop(values[follower].leader_or(leader)) | is_in_loop(leader);
        let state = &mut values[follower];
        state.follow_if(is_better & (!is_tie | (state.end <= at)) & (leader != follower), leader);
    }
    hints.clear();
}
