//! When an answer is right, given that its lists are sorted and name only what exists. It follows
//! every path separately, with all that is known on it, until nothing new is seen.

use crate::rules::{Answer, written};
use phinch_lir::{Constraint::Tied, Location as At, *};
use std::collections::BTreeSet;

/// A location holds a value; and whether the collector can move that content.
type Facts = Vec<(At, Value, bool)>;

impl Answer<'_> {
    /// All code is well formed, and runs without a wrong read on every path from the entry.
    pub(crate) fn is_right(&self) -> bool {
        let Self(f, a) = *self;
        let on_edge = |edge| -> Vec<Move> {
            a.moves_on(edge)
                .iter()
                .map(|it| it.before(f.first_instruction(f.target(edge))))
                .collect()
        };
        let constants = (0..f.value_count()).map(Value::new).filter(|&it| f.constant(it).is_some());
        let start: Facts = constants.map(|it| (At::constant(it), it, false)).collect();
        let (mut pending, mut seen) = (vec![(f.entry(), start)], BTreeSet::new());
        while let Some((block, mut facts)) = pending.pop() {
            if !f.instructions(block).all(|it| self.run(it, &mut facts)) {
                return false;
            }
            for edge in f.edges(block) {
                let (target, mut before) = (f.target(edge), facts.clone());
                self.copy(&on_edge(edge), &mut before);
                let mut after = before.clone();
                after.retain(|it| !f.parameters(target).contains(&it.1));
                for (&phi, &argument) in f.parameters(target).iter().zip(f.arguments(edge)) {
                    after.extend(
                        before.iter().filter(|it| it.1 == argument).map(|it| (it.0, phi, it.2)),
                    );
                }
                after.sort();
                after.dedup();
                pending.extend(seen.insert((target, after.clone())).then_some((target, after)));
            }
        }
        f.all_instructions().all(|it| self.may_move(a.moves_before(it)) && self.may_run(it))
            && (0..f.edge_count()).all(|it| self.may_move(&on_edge(Edge::new(it))))
    }

    /// The moves before an instruction, and its six steps. False if a read goes wrong.
    fn run(&self, at: Instruction, facts: &mut Facts) -> bool {
        let (f, map, operands) = (self.0, self.1.map(at), self.operands(at));
        let holds =
            |facts: &Facts, at: At, value| facts.iter().any(|it| (it.0, it.1) == (at, value));
        let write_and_read = |facts: &mut Facts, is_late: bool| {
            let now = operands.clone().filter(|it| it.0.is_late() == is_late);
            for (def, value, to) in now.clone().filter(|it| it.0.is_def()) {
                facts.retain(|it| {
                    it.1 != value && !written(def, to).any(|to| self.overlap(it.0, to))
                });
                facts.extend(written(def, to).map(|to| (to, value, f.is_collected(value))));
            }
            now.filter(|it| it.0.is_use()).all(|(_, value, from)| holds(facts, from, value))
        };
        self.copy(self.1.moves_before(at), facts);
        let mut is_right = write_and_read(facts, false);
        facts.retain(|it| !self.is_clobbered(at, it.0));
        if f.is_safepoint(at) {
            is_right &= map.iter().all(|it| match f.kind(it.value) {
                Kind::Derived(base) if !holds(facts, it.base, base) => false,
                _ => holds(facts, it.location, it.value),
            });
            for (def, result, tied) in operands.clone() {
                let Tied(input) = def.constraint() else { continue };
                let input = f.operands(at)[usize::from(input)].value().unwrap();
                let is_lost = f.is_collected(input)
                    && f.kind(input) == Kind::Reference
                    && f.kind(result) != Kind::Reference;
                let roots = |it: &MapEntry| {
                    it.base == At::NONE && it.location != tied && holds(facts, it.location, input)
                };
                is_right &= !is_lost || map.iter().any(roots);
            }
            facts.retain(|&(at, _, can_move)| !can_move || map.iter().any(|it| it.location == at));
        }
        is_right && write_and_read(facts, true)
    }

    fn copy(&self, moves: &[Move], facts: &mut Facts) {
        for parallel in moves.chunk_by(|_, next| next.with_previous) {
            let before = facts.clone();
            facts.retain(|it| !parallel.iter().any(|copy| self.overlap(it.0, copy.to)));
            for copy in parallel {
                let read = before
                    .iter()
                    .filter(|it| it.0 == copy.from && Some(self.0.class(it.1)) == self.class(copy));
                facts.extend(read.map(|it| (copy.to, it.1, it.2)));
            }
        }
    }
}
