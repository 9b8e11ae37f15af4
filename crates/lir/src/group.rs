//! Operands that need consecutive registers.

use crate::{Class, Constraint, Function, Instruction};
use core::ops::Range;

/// Neighbouring operands of one instruction that need consecutive registers: one operand, and each
/// [`Next`](Constraint::Next) that follows it. They are all uses or all defs, at the same time and
/// of one class. Each has a value of its own, which is an ordinary value everywhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// Their positions among the instruction's operands.
    pub positions: Range<usize>,
    /// The class of their values.
    pub class: Class,
    /// The [mask](crate::RegisterSet::mask) of the registers at which the group may start: those
    /// that its first constraint allows and that enough allocatable ones follow.
    pub starts: u64,
}

impl Function {
    /// Whether any instruction has a [`Group`].
    #[inline]
    pub fn has_groups(&self) -> bool {
        self.has_groups
    }

    /// The groups among an instruction's operands.
    pub fn groups(&self, instruction: Instruction) -> impl Iterator<Item = Group> {
        let runs = self.operands(instruction).chunk_by(|_, it| it.constraint() == Constraint::Next);
        let mut end = 0;
        runs.filter_map(move |run| {
            end += run.len();
            let [first, _, ..] = run else { return None };
            let class = self.class(first.value()?);
            let allocatable = self.machine.allocatable().mask(class);
            let allowed = match first.constraint() {
                Constraint::Subset(subset) => self.machine.subset(subset).mask(class),
                _ => allocatable,
            };
            let fits = |starts, offset| starts & allocatable.unbounded_shr(offset);
            let starts = (0..run.len() as u32).fold(allowed, fits);
            Some(Group { positions: end - run.len()..end, class, starts })
        })
    }
}
