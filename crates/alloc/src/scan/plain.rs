//! The fast path, for an instruction with early uses and at most one late result, all content with
//! any register.

use super::Scan;
use core::ops::Range;
use phinch_lir::{Constraint, Operand, Register, RegisterSet, Value};

impl Scan<'_> {
    /// Places the current instruction, which has no clobbers or safepoint. If it is not plain after
    /// all, returns `None` and has done nothing that the general path cannot start from.
    #[inline(always)]
    pub(super) fn plain(&mut self, range: Range<usize>) -> Option<()> {
        let (first, operands) = (range.start, &self.operands[range.clone()]);
        let links = &self.links[range.clone()];
        // `dying` has a bit for each operand that is the last to need its value.
        let (mut result, mut is_ready, mut dying) = (None, true, 0u64);
        for (position, (&operand, &link)) in operands.iter().zip(links).enumerate() {
            let Some(value) = operand.value() else {
                if let Constraint::Reserved(register) = operand.constraint() {
                    self.locations[first + position] = register.into();
                }
                continue;
            };
            if operand.is_def() {
                if !operand.is_late()
                    || result.replace((first + position, operand.constraint(), value)).is_some()
                {
                    return None;
                }
                continue;
            }
            if operand.is_late() || link.is_last_of_base() || position >= u64::BITS as usize {
                return None;
            }
            let state = &mut self.values[value];
            state.next_use = link.next_use();
            match (operand.constraint(), state.register) {
                (Constraint::Register, Some(register)) if !operand.accepts_constant() => {
                    self.locations[first + position] = register.into();
                }
                // A constant has no home to be read from.
                (Constraint::Any, _) if state.is_constant() && !operand.accepts_constant() => {
                    return None;
                }
                (Constraint::Register | Constraint::Any | Constraint::State, _) => is_ready = false,
                _ => return None,
            }
            dying |= u64::from(self.dies_at(link, value)) << position;
        }

        let tie = match result {
            None | Some((_, Constraint::Register, _)) => None,
            Some((_, Constraint::Tied(input), value)) => Some((usize::from(input), value)),
            _ => return None,
        };
        if tie.is_some_and(|(input, _)| operands[input].constraint() != Constraint::Register) {
            return None;
        }
        let has_flexible = !is_ready && self.load_inputs(first, operands)?;
        let mut target = None;
        if let Some((input, value)) = tie {
            target = Some(match dying >> input & 1 {
                0 => self.place_tie(first, operands, input, value, dying)?,
                _ => self.locations[first + input].as_register()?,
            });
        }
        if has_flexible {
            self.place_flexible_inputs(first, operands);
        }
        while dying != 0 {
            self.release(operands[dying.trailing_zeros() as usize].value()?);
            dying &= dying - 1;
        }
        if let Some((index, _, value)) = result {
            let register = match target {
                Some(register) => register,
                None => self.take_register(value, 0)?,
            };
            self.evict(register);
            self.locations[index] = register.into();
            self.define(register, value, self.has_next_instruction());
        }
        Some(())
    }

    #[inline]
    fn needs_register(&self, operand: Operand) -> Option<Value> {
        let is_wanted = operand.is_use() && operand.constraint() == Constraint::Register;
        operand.value().filter(|&value| {
            is_wanted && !(operand.accepts_constant() && self.values[value].is_constant())
        })
    }

    fn input_registers(&self, operands: &[Operand]) -> RegisterSet {
        operands
            .iter()
            .filter_map(|&operand| self.values[self.needs_register(operand)?].register)
            .collect()
    }

    /// Loads the inputs that need a register, and says whether there are others.
    #[inline(never)]
    fn load_inputs(&mut self, first: usize, operands: &[Operand]) -> Option<bool> {
        let mut has_flexible = false;
        let mut inputs = self.input_registers(operands);
        for (position, &operand) in operands.iter().enumerate() {
            let Some(value) = self.needs_register(operand) else {
                has_flexible |= operand.is_use() && operand.value().is_some();
                continue;
            };
            let register = match self.values[value].register {
                Some(register) => register,
                None => {
                    let register =
                        self.take_register(value, inputs.mask(self.function.class(value)))?;
                    self.evict(register);
                    self.emit(register.into(), self.source(value), value);
                    self.occupy(register, value, false);
                    inputs.insert(register);
                    register
                }
            };
            self.locations[first + position] = register.into();
        }
        Some(has_flexible)
    }

    /// The register for a tied input and its result: the input's own if it can spare it, else a copy.
    #[inline(never)]
    fn place_tie(
        &mut self,
        first: usize,
        operands: &[Operand],
        position: usize,
        result: Value,
        dying: u64,
    ) -> Option<Register> {
        let input = operands[position].value()?;
        let own = self.values[input].register?;
        if (0..u64::BITS)
            .zip(operands)
            .any(|(other, operand)| dying >> other & 1 != 0 && operand.value() == Some(input))
        {
            return Some(own);
        }
        let others = self.input_registers(operands).mask(own.class()) & !own.bit();
        let leader = &self.values[self.values[result].leader_or(result)];
        // Where the back edge wants the result just here, it is the input that should make way.
        let makes_way = leader.is_expected && leader.preferred == Some(own);
        let register = self.take_register(if makes_way { input } else { result }, others)?;
        if register == own {
            return Some(own);
        }
        self.evict(register);
        self.emit(register.into(), own.into(), input);
        if makes_way {
            let is_dirty = self.is_dirty(input);
            self.release(input);
            self.occupy(register, input, is_dirty);
            return Some(own);
        }
        self.locations[first + position] = register.into();
        Some(register)
    }

    fn place_flexible_inputs(&mut self, first: usize, operands: &[Operand]) {
        for (index, &operand) in (first..).zip(operands) {
            let Some(value) = operand
                .value()
                .filter(|_| operand.is_use() && self.needs_register(operand).is_none())
            else {
                continue;
            };
            let state = &self.values[value];
            self.locations[index] = match state.register {
                _ if state.is_constant() => phinch_lir::Location::constant(value),
                Some(register) => register.into(),
                None => self.home_for(index, value),
            };
        }
    }

    /// A register for `value` that is not one of `excluded`. It may still have a holder.
    #[inline(always)]
    fn take_register(&self, value: Value, excluded: u64) -> Option<Register> {
        let class = self.function.class(value);
        self.pick(
            value,
            class,
            self.palette.allocatable.mask(class) & !excluded,
            !self.occupied.mask(class),
        )
    }

    /// Sends the holder of a register, if any, to its home.
    #[inline(always)]
    fn evict(&mut self, register: Register) {
        if self.occupied.contains(register) {
            let holder = self.holder(register);
            self.store(holder);
            self.release(holder);
        }
    }
}
