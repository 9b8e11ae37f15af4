//! The mistakes that leave no trace in the function, so that only the builder can report them.

use super::Builder;
use crate::entity::{Value, Variable};
use crate::fault::{Fault, FaultKind};
use crate::ir::{Definition, SourcePosition};
use crate::text::quote;
use crate::types::{Repr, Type};

impl Builder<'_> {
    #[cold]
    pub(super) fn wrong_assignment(&mut self, variable: Variable, value: Value) -> Value {
        let message = format!(
            "{} holds `{}`, but is set to `{}`",
            self.context.ssa.describe(&self.func, variable),
            self.context.ssa.repr(variable),
            self.env.types().display(self.func.ty(value)),
        );
        let fault = self.fault_here(FaultKind::OperandType, message);
        self.faults.push(Fault { value: Some(value), ..fault });
        self.stand_in()
    }

    #[cold]
    pub(super) fn late_assignment(&mut self, variable: Variable) {
        let name = self.context.ssa.describe(&self.func, variable);
        let fault = self.fault_here(
            FaultKind::EarlyTerminator,
            format!("{name} is set after the block has ended"),
        );
        self.overruns.push((self.block, Some(fault)));
    }

    /// The checker has the words for this one.
    #[cold]
    pub(super) fn late_instruction(&mut self) {
        self.overruns.push((self.block, None));
    }

    #[cold]
    pub(super) fn wrong_literal(&mut self, repr: Repr, bits: u64) -> Value {
        let advice = match repr {
            Repr::Field => "a field address is made by `field`",
            _ => "the only one is null; use `box_value`, or `object` for a declared object",
        };
        let message = format!("{bits:#x} cannot be a literal `{repr}`: {advice}");
        self.faults.push(self.fault_here(FaultKind::OperandType, message));
        self.stand_in()
    }

    /// A value that fits anywhere, so that a mistake is reported once.
    fn stand_in(&mut self) -> Value {
        self.func.define_value(Type::BOTTOM, Definition::Literal)
    }

    /// A fault just after the latest instruction.
    fn fault_here(&self, kind: FaultKind, message: String) -> Fault {
        let (env, func) = (self.env, &self.func);
        let mut fault = Fault::new(env, func, kind, message).at(func, self.block, None);
        if let Some(&latest) = func.body(self.block).last() {
            fault.location = format!("{}, after `{}`", fault.location, quote(env, func, latest));
        }
        fault.at_position(Some(self.position).filter(|&it| it != SourcePosition::MAX))
    }
}
