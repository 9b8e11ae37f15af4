//! Whether two values of a web can be the same object. If they can, making one for each would show.

use phinch_hir::{Function, Op, Value};

use super::Escapes;
use crate::side::input_from;

/// More members than this together, or a longer proof, and the web stays.
const MOST_TOGETHER: usize = 8;
const LONGEST_PROOF: usize = 32;
/// Finding the input that goes with another takes a search, so a phi may have only so many.
const MOST_INPUTS: usize = 16;

impl Escapes {
    /// Keeps each web of which the state just seen may name one object twice.
    pub(super) fn separate_state(&mut self, func: &Function) {
        if !self.in_state.is_empty() {
            let mut named = std::mem::take(&mut self.in_state);
            self.separate(func, &mut named);
            self.in_state = named;
        }
    }

    /// The same for all that the block just seen names, of the webs that escape in it.
    pub(super) fn separate_escapes(&mut self, func: &Function) {
        let mut named = std::mem::take(&mut self.in_block);
        self.escaping.sort_unstable();
        named.retain(|(web, _)| self.escaping.binary_search(web).is_ok());
        self.separate(func, &mut named);
        self.escaping.clear();
        self.in_block = named;
    }

    /// Empties `named`, a list of webs and members.
    fn separate(&mut self, func: &Function, named: &mut Vec<(usize, usize)>) {
        named.sort_unstable();
        named.dedup();
        for group in named.chunk_by(|a, b| a.0 == b.0) {
            let mut pairs = (0..group.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            self.summaries[group[0].0].stays = self.summaries[group[0].0].stays
                || group.len() > MOST_TOGETHER
                || !pairs
                    .all(|(a, b)| self.are_distinct(func, group[a].1, group[b].1) == Some(true));
        }
        named.clear();
    }

    /// By induction over the later of two members: a fresh object is unlike any older one, and a phi
    /// is unlike something if all its inputs are.
    fn are_distinct(&mut self, func: &Function, earlier: usize, later: usize) -> Option<bool> {
        self.pairs.clear();
        self.pairs.push((earlier, later));
        for index in 0..LONGEST_PROOF {
            let Some(&(earlier, later)) = self.pairs.get(index) else { return Some(true) };
            let (one, other) = (self.members[earlier], self.members[later]);
            if earlier == later || func.operands(other.inst).len() > MOST_INPUTS {
                return Some(false);
            }
            let are_siblings = one.block == other.block && matches!(func.op(one.inst), Op::Phi(_));
            for (source, input) in func.phi_inputs(other.inst) {
                let beside: Value =
                    if are_siblings { input_from(func, one.inst, source)? } else { one.value };
                let (a, b) = (self.webs.member(beside)?, self.webs.member(input)?);
                if !self.pairs.contains(&(a.min(b), a.max(b))) {
                    self.pairs.push((a.min(b), a.max(b)));
                }
            }
        }
        None
    }
}
