//! The short way through *plain* instructions: early uses and at most one late def, all in usual
//! registers. It accepts nothing that `operands` would refuse, and leaves the rest to it.
//!
//! ```text
//! add def v2:int reuse(1) = r0, use v0 reg = r0, use v1 reg = r1
//! ```
//!
//! The def may come before the uses, as here, so it is only noted, and written once they are read.

use super::{Scan, Scanner};
use crate::cause::Cause;
use crate::content::Content;
use crate::doubts::{Doubt, Reader};
use crate::input::Input;
use core::ops::Range;
use phinch_lir::{Constraint, Function, Instruction, Location, Register};

/// A def that is yet to be written.
type Def = Option<(Register, Content)>;

impl Scanner<'_> {
    /// Runs instructions for as long as they are plain and have no effects. Gives the next one.
    #[inline(always)]
    pub(super) fn plain_run(&mut self, instructions: Range<usize>) -> usize {
        let (Input { function, allocation }, first) = (self.input, instructions.start);
        let next = self.scan.plain_run(function, &allocation.locations, instructions);
        // Plain instructions never name a scratch register, so once does for a run of them.
        if self.has_scratch && next > first {
            self.lose_scratch();
        }
        next
    }

    /// Runs any instruction, the short way if its operands are plain.
    #[inline(never)]
    pub(super) fn instruction(&mut self, at: Instruction) -> Result<(), Cause> {
        let Input { function, allocation } = self.input;
        let (operands, mut doubts) = (function.operand_range(at), self.scan.doubts.count);
        let has_loose_def = || {
            let mut defs = function.operands(at).iter().filter(|it| it.is_def());
            defs.next().is_some_and(|it| !matches!(it.constraint(), Constraint::Fixed(_)))
        };
        let is_lost = |(register, _)| function.clobbers(at).contains(register) && has_loose_def();
        let def = self.scan.read_plainly(function, &allocation.locations, operands, &mut doubts);
        let Some(def) = def.filter(|def| !def.is_some_and(is_lost)) else {
            return self.instruction_in_full(at);
        };
        self.scan.doubts.count = doubts;
        self.effects(at)?;
        if let Some((register, result)) = def {
            self.scan.registers.set(register, result);
        }
        Ok(())
    }
}

impl Scan {
    #[inline(always)]
    fn plain_run(
        &mut self,
        function: &Function,
        locations: &[Location],
        instructions: Range<usize>,
    ) -> usize {
        let (mut next, mut doubts) = (instructions.start as u32, self.doubts.count);
        while (next as usize) < instructions.end {
            let at = Instruction::new(next as usize);
            let operands = function.operand_range(at);
            if function.has_effects(at) {
                break;
            }
            if !operands.is_empty() {
                let Some(def) = self.read_plainly(function, locations, operands, &mut doubts)
                else {
                    break;
                };
                if let Some((register, result)) = def {
                    self.registers.set(register, result);
                }
            }
            next += 1;
        }
        self.doubts.count = doubts;
        next as usize
    }

    /// Checks one instruction's operands, reads its uses and adds to the count of `doubts`. If the
    /// instruction is not plain, or the doubts need more room, it changes nothing.
    #[inline(always)]
    fn read_plainly(
        &mut self,
        function: &Function,
        locations: &[Location],
        range: Range<usize>,
        doubts: &mut usize,
    ) -> Option<Def> {
        let (operands, locations) =
            (&function.all_operands()[..range.end], &locations[..range.end]);
        let (mut def, mut count) = (None, *doubts);
        for index in range.clone() {
            let (operand, location) = (operands[index], locations[index]);
            let (register, constraint) = (location.as_register()?, operand.constraint());
            if !(matches!(constraint, Constraint::Register)
                || allows(constraint, location, &locations[range.start..]))
            {
                return None;
            }
            let value = operand.value()?;
            if !self.classes.is(register, function.class(value)) {
                return None;
            }
            if operand.is_use() & !operand.is_late() {
                // Nothing could predict a doubt, so each read is written down and only some count.
                let content = self.registers.get(register);
                *self.doubts.room.get_mut(count)? =
                    Doubt { content, reader: Reader::operand(index) };
                count += usize::from(content != Content::value(value));
            } else if operand.is_def() && operand.is_late() && def.is_none() {
                def = Some((register, Content::value(value)));
            } else {
                return None;
            }
        }
        *doubts = count;
        Some(def)
    }
}

/// Whether a usual register of the right class meets a constraint of the instruction with these
/// `locations`.
#[inline(always)]
fn allows(constraint: Constraint, at: Location, locations: &[Location]) -> bool {
    match constraint {
        Constraint::Fixed(fixed) => at == fixed.into(),
        Constraint::Tied(input) => at == locations[usize::from(input)],
        _ => allows_any_register(constraint),
    }
}

/// Apart, or the two common constraints would share a jump table with these.
#[cold]
#[inline(never)]
fn allows_any_register(constraint: Constraint) -> bool {
    matches!(constraint, Constraint::Any | Constraint::State)
}
