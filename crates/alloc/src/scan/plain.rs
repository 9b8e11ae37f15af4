//! The fast path, for an instruction with early uses and at most one late result, all content with
//! any register.

use super::Scan;
use phinch_lir::{Constraint, Operand, Register, RegisterSet, Value};

impl Scan<'_> {
    /// Places the current instruction, which has no clobbers or safepoint. If it is not plain after
    /// all, returns `None` and has done nothing that the general path cannot start from.
    #[inline(always)]
    pub(super) fn plain(&mut self) -> Option<()> {
        let range = self.function.operand_range(self.instruction);
        let (first, operands) = (range.start, &self.function.all_operands()[range.clone()]);
        let links = &self.uses.links[range.clone()];
        let (mut result, mut needs_loads, mut has_flexible) = (None, false, false);
        self.buffers.dying.clear();
        for ((index, &operand), link) in range.zip(operands).zip(links) {
            let Some(value) = operand.value() else {
                if let Constraint::Reserved(register) = operand.constraint() {
                    self.locations[index] = register.into();
                }
                continue;
            };
            if operand.is_def() {
                let is_plain =
                    matches!(operand.constraint(), Constraint::Register | Constraint::Tied(_));
                if !is_plain
                    || !operand.is_late()
                    || result.replace((index, operand, value)).is_some()
                {
                    return None;
                }
                continue;
            }
            if operand.is_late() || link.is_last_of_base() {
                return None;
            }
            let state = &mut self.values[value];
            state.next_use = link.next_use();
            match (operand.constraint(), state.register) {
                (Constraint::Register, Some(register)) if !operand.accepts_constant() => {
                    self.locations[index] = register.into()
                }
                (Constraint::Register, None) if !operand.accepts_constant() => needs_loads = true,
                // A constant has no home to be read from.
                (Constraint::Any, _) if state.is_constant() && !operand.accepts_constant() => {
                    return None;
                }
                (Constraint::Register | Constraint::Any | Constraint::State, _) => {
                    (needs_loads, has_flexible) = (true, true)
                }
                _ => return None,
            }
            if link.is_last() && self.dies_here(value) {
                self.buffers.dying.push(value);
            }
        }

        let tied_input = result.and_then(|(_, operand, _)| match operand.constraint() {
            Constraint::Tied(input) => Some(usize::from(input)),
            _ => None,
        });
        if has_flexible
            && tied_input.is_some_and(|input| operands[input].constraint() != Constraint::Register)
        {
            return None;
        }
        if needs_loads {
            self.load_inputs(first, operands)?;
        }
        let mut target = None;
        if let (Some(input), Some((_, _, value))) = (tied_input, result) {
            target =
                Some(self.place_tie(first + input, operands, operands[input].value()?, value)?);
        }
        if has_flexible {
            self.place_flexible_inputs(first, operands);
        }
        for index in 0..self.buffers.dying.len() {
            self.release(self.buffers.dying[index]);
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

    fn load_inputs(&mut self, first: usize, operands: &[Operand]) -> Option<()> {
        let mut inputs = self.input_registers(operands);
        for (position, &operand) in operands.iter().enumerate() {
            let Some(value) = self.needs_register(operand) else { continue };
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
        Some(())
    }

    /// The register for a tied input and its result: the input's own if it can spare it, else a copy.
    #[inline]
    fn place_tie(
        &mut self,
        index: usize,
        operands: &[Operand],
        input: Value,
        result: Value,
    ) -> Option<Register> {
        let own = self.values[input].register?;
        if self.buffers.dying.contains(&input) {
            Some(own)
        } else {
            self.copy_for_tie(index, operands, input, own, result)
        }
    }

    fn copy_for_tie(
        &mut self,
        index: usize,
        operands: &[Operand],
        input: Value,
        own: Register,
        result: Value,
    ) -> Option<Register> {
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
            let is_dirty = self.values[input].is_dirty;
            self.release(input);
            self.occupy(register, input, is_dirty);
            return Some(own);
        }
        self.locations[index] = register.into();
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
    #[inline]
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
    #[inline]
    fn evict(&mut self, register: Register) {
        if self.occupied.contains(register) {
            let holder = self.holders[register.index()];
            self.store(holder);
            self.release(holder);
        }
    }
}
