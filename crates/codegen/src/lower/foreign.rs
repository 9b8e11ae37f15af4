//! What only code for a foreign runtime can do, and what it cannot.

use super::{Effect, Lowering, Select};
use crate::instruction::{Area, Op};
use crate::tables::Place;
use phinch_hir::{self as hir, Inspected, Inst, Repr, Value};

impl<P: Select> Lowering<'_, P> {
    pub(super) fn landing_call(&mut self, callee: hir::Callee, inst: Inst, landings: u16) {
        let Some(foreign) = self.input.setting.foreign else {
            return self.refuse("`landing_call` needs `Options::foreign`".into());
        };
        let plan = &mut self.selection.foreign;
        plan.landing_calls += 1;
        plan.most_landings = plan.most_landings.max(landings);
        let layout = self.input.setting.layout(callee.signature(self.input.env));
        let (callee, landed) = self.prepare_call(callee, inst, layout);
        for (&value, register) in landed.iter().zip(foreign.landed) {
            let value = self.result(value);
            self.write_in(value, Self::fixed(register));
        }
        let call = Op::LandingCall { callee, popped: layout.popped_bytes(), landings };
        self.push(call).effect = Effect::CallsAndLands;
        self.receive(Area::Outgoing);
    }

    pub(super) fn inspect(&mut self, what: Inspected, result: Value) {
        match what {
            _ if !self.input.is_foreign() => {
                self.refuse("`inspect` needs `Options::foreign`".into())
            }
            Inspected::FramePointer | Inspected::StackPointer | Inspected::ReturnAddress => {}
            Inspected::PinnedRegister => self.require_pinned_register(),
            Inspected::Landing(number) => {
                let last = &mut self.selection.foreign.last_named_landing;
                *last = number.max(*last);
            }
            _ => self.has_no_code(what),
        }
        let to = self.define(result);
        self.push(Op::Inspect(to, what));
    }

    pub(super) fn set_pinned_register(&mut self, value: Value) {
        self.require_pinned_register();
        let value = self.in_register(value);
        self.push(Op::SetPinned(value));
    }

    fn require_pinned_register(&mut self) {
        if self.input.setting.foreign_pinned.is_none() {
            self.refuse("no register is pinned; see `Foreign::pinned_register`".into());
        }
    }

    /// Follows the lowering of every block.
    pub(super) fn check_foreign(&mut self) {
        if let Some((parameter, _)) = self.input.extras.stack_limit
            && let Some((Repr::I64 | Repr::Ptr, Place::Register(register))) =
                self.own_layout().arguments().nth(parameter)
        {
            self.selection.foreign.limit_register = Some(register);
        }
        if let Some(reason) = self.foreign_obstacle() {
            self.refuse(reason.into());
        }
    }

    fn foreign_obstacle(&self) -> Option<&'static str> {
        let (input, plan) = (self.input, &self.selection.foreign);
        let signature = input.env.signature_of(self.func.id());
        let has_limit = input.extras.stack_limit.is_some();
        let obstacles = [
            (!input.is_foreign(), "foreign code is only for Linux"),
            (input.options.shared, "foreign code cannot be `shared`"),
            (
                self.selection.needs.runtime.is_some() || !self.selection.sites.is_empty(),
                "it needs Phinch's runtime, which foreign code does not have",
            ),
            (
                has_limit && plan.limit_register.is_none(),
                "its stack limit is not from a word that comes in a register",
            ),
            (
                input.extras.preserve_all
                    && (has_limit || signature.is_tail() || !signature.results().is_empty()),
                "to preserve all registers it must have no results and no stack limit, and not be `tail`",
            ),
            (
                plan.last_named_landing > 0
                    && (plan.landing_calls != 1 || plan.last_named_landing > plan.most_landings),
                "`inspect landing` needs exactly one `landing_call`, which has that landing",
            ),
        ];
        obstacles.into_iter().find(|obstacle| obstacle.0).map(|obstacle| obstacle.1)
    }
}
