//! The short way through an ordinary instruction: early uses and at most one late def, all in
//! allocatable registers. It accepts nothing that `operands` would refuse, and leaves the rest to it.

use super::{Doubt, Scanner};
use crate::content::Content;
use crate::{Cause, Input};
use phinch_lir::{Constraint, Instruction, Location, Operand, Register};

impl Scanner<'_> {
    /// Whether the instruction is ordinary and has been run. If not, nothing has changed.
    #[inline(always)]
    pub(super) fn plain(&mut self, instruction: Instruction) -> Result<bool, Cause> {
        let Input { function, allocation } = self.input;
        let range = function.operand_range(instruction);
        let operands = &function.all_operands()[range.clone()];
        let locations = &allocation.locations[range.clone()];
        let doubts = self.scan.doubts.len();
        let mut def = None;
        for (reader, (&operand, &location)) in range.zip(operands.iter().zip(locations)) {
            let (Some(register), Some(value)) = (location.as_register(), operand.value()) else {
                return Ok(self.give_up(doubts));
            };
            if self.classes[register.index()] != function.class(value).index() as u8
                || !allows(operand, register, locations)
            {
                return Ok(self.give_up(doubts));
            }
            if operand.is_use() && !operand.is_late() {
                let content = self.scan.registers.get(register);
                if content != Content::value(value) {
                    let (node, reader) = (self.node, reader as u32);
                    self.scan.doubts.push(Doubt { content, value, node, reader });
                }
            } else if operand.is_def() && operand.is_late() && def.is_none() {
                def = Some((register, value, matches!(operand.constraint(), Constraint::Fixed(_))));
            } else {
                return Ok(self.give_up(doubts));
            }
        }
        if function.has_effects(instruction) | self.has_scratch {
            let clobbers = function.clobbers(instruction);
            if def.is_some_and(|(register, _, is_fixed)| !is_fixed && clobbers.contains(register)) {
                return Ok(self.give_up(doubts));
            }
            self.effects(instruction)?;
        }
        if let Some((register, value, _)) = def {
            self.scan.registers.set(register, Content::value(value));
        }
        Ok(true)
    }

    #[cold]
    fn give_up(&mut self, doubts: usize) -> bool {
        self.scan.doubts.truncate(doubts);
        false
    }
}

/// Whether an allocatable register of the right class plainly meets the operand's constraint.
#[inline(always)]
fn allows(operand: Operand, register: Register, locations: &[Location]) -> bool {
    let constraint = operand.constraint();
    // The commonest comes first, and no jump table: nothing could predict it.
    constraint == Constraint::Register
        || match constraint {
            Constraint::Fixed(fixed) => register == fixed,
            Constraint::Tied(input) => locations.get(usize::from(input)) == Some(&register.into()),
            _ => matches!(constraint, Constraint::Any | Constraint::State),
        }
}
