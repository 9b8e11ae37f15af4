//! The short way through *plain* instructions: early uses and at most one late def, all in
//! allocatable registers. It accepts nothing that `operands` would refuse, and leaves the rest to it.
//!
//! Nothing could predict how many operands an instruction has, or which is its def. So one loop
//! runs over the operands of many instructions, and branches on neither.

use super::Scanner;
use crate::cause::Cause;
use crate::content::Content;
use crate::doubts::{Doubt, Reader};
use crate::error::Error;
use crate::input::Input;
use crate::registers::SPARE;
use core::hint::{cold_path, select_unpredictable};
use core::ops::Range;
use phinch_lir::{Constraint, Instruction, Location, Operand, Register};

/// A def that is yet to be written: its register's index, or [`SPARE`] if there is none.
type Pending = (usize, Content);

impl Scanner<'_> {
    /// Runs instructions that have these operands, and no effects or moves between them.
    #[inline(always)]
    pub(super) fn run(&mut self, run: Range<usize>, operands: Range<usize>) -> Result<(), Error> {
        match self.plain(operands.clone()) {
            Ok((register, result)) => self.scan.registers.all()[register] = result,
            Err(unusual) => return self.resume(run, unusual..operands.end),
        }
        self.lose_scratch();
        Ok(())
    }

    /// Goes on with a run whose instruction with the first of these `operands` is not plain.
    #[inline(never)]
    fn resume(&mut self, run: Range<usize>, mut operands: Range<usize>) -> Result<(), Error> {
        let input = self.input;
        for instruction in run.map(Instruction::new) {
            let end = input.function.operand_range(instruction).end;
            if end <= operands.start {
                self.lose_scratch();
                continue;
            }
            self.instruction(instruction).map_err(|it| Error::at(input, instruction, it))?;
            operands.start = match self.plain(end..operands.end) {
                Ok((register, result)) => {
                    self.scan.registers.all()[register] = result;
                    operands.end
                }
                Err(unusual) => unusual,
            };
        }
        Ok(())
    }

    /// Runs an instruction that has effects.
    #[inline(never)]
    pub(super) fn call(&mut self, instruction: Instruction) -> Result<(), Cause> {
        let (function, doubts) = (self.input.function, self.scan.doubts.count);
        let Ok((register, result)) = self.plain(function.operand_range(instruction)) else {
            return self.instruction(instruction);
        };
        let is_clobbered = u8::try_from(register)
            .is_ok_and(|it| function.clobbers(instruction).contains(Register::from_index(it)));
        let is_loose =
            |it: &Operand| it.is_def() & !matches!(it.constraint(), Constraint::Fixed(_));
        if is_clobbered && function.operands(instruction).iter().any(is_loose) {
            self.scan.doubts.count = doubts;
            return self.instruction(instruction);
        }
        self.effects(instruction)?;
        self.scan.registers.all()[register] = result;
        Ok(())
    }

    /// Runs whole instructions but for the last def. It stops before one that is not plain, and
    /// then gives that one's first operand.
    #[inline(always)]
    fn plain(&mut self, range: Range<usize>) -> Result<Pending, usize> {
        let Input { function, allocation } = self.input;
        let (mut defined, mut result) = (SPARE, Content::NOTHING);
        if range.is_empty() {
            return Ok((defined, result));
        }
        let operands = &function.all_operands()[..range.end];
        let locations = &allocation.locations[..range.end];
        let is_first = &self.scan.outline.is_first[..range.end];
        let now = self.scan.registers.all();
        let doubts = &mut self.scan.doubts;
        doubts.make_room(range.len());
        let (room, mut count) = (&mut doubts.room[..], doubts.count);
        let mut first = range.start;
        let classes = &self.classes;
        for index in range {
            // A def may come before its instruction's uses, so it waits for the next instruction.
            let opens = is_first[index];
            let written = select_unpredictable(opens, defined, SPARE);
            defined = select_unpredictable(opens, SPARE, defined);
            first = select_unpredictable(opens, index, first);
            now[written] = result;
            let (operand, location) = (operands[index], locations[index]);
            let constraint = operand.constraint();
            // These agree for an early use, and for a late def that is its instruction's first.
            let timing = usize::from(operand.is_def()) + 2 * usize::from(operand.is_late());
            let wanted_timing = select_unpredictable(operand.is_def(), defined / SPARE * 3, 0);
            if timing == wanted_timing
                && let Some(register) = location.as_register()
                && let Some(value) = operand.value()
                && classes[register.index()] == function.class(value).index() as u8
                && (matches!(constraint, Constraint::Register)
                    || allows(constraint, location, &allocation.locations, first))
            {
                let wanted = Content::value(value);
                let content = select_unpredictable(operand.is_def(), wanted, now[register.index()]);
                defined = select_unpredictable(operand.is_def(), register.index(), defined);
                result = select_unpredictable(operand.is_def(), wanted, result);
                room[count] = Doubt { content, reader: Reader::operand(index) };
                count += usize::from(content != wanted);
            } else {
                cold_path();
                doubts.count = count;
                doubts.take_back(first..index);
                return Err(first);
            }
        }
        doubts.count = count;
        Ok((defined, result))
    }
}

/// Whether an allocatable register of the right class meets a constraint of the instruction whose
/// operands start at `first`.
#[inline(always)]
fn allows(constraint: Constraint, at: Location, locations: &[Location], first: usize) -> bool {
    match constraint {
        Constraint::Fixed(fixed) => at == fixed.into(),
        Constraint::Tied(input) => at == locations[first + usize::from(input)],
        _ => allows_any_register(constraint),
    }
}

/// Apart, or the two common constraints would share a jump table with these.
#[cold]
#[inline(never)]
fn allows_any_register(constraint: Constraint) -> bool {
    matches!(constraint, Constraint::Any | Constraint::State)
}
