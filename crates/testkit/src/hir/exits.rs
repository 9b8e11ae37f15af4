//! The exits of random programs, and their frame states.

use phinch_hir::Repr;

use super::generate::{Callee, NODE_BYTES, PASSED, Writer, emit};

/// A frame state's values, and how each is held.
pub(super) type State = Vec<(String, Repr)>;

pub(super) fn names(state: &State) -> String {
    state.iter().map(|value| value.0.as_str()).collect::<Vec<_>>().join(", ")
}

impl Writer<'_> {
    /// Where a failed guard goes: seldom a trap, else to the handler or a new function.
    pub(super) fn exit(&mut self) -> String {
        let state = self.state();
        self.exit_with(state)
    }

    pub(super) fn exit_with(&mut self, state: State) -> String {
        if self.rng.u8(..16) == 0 {
            return format!("trap {}", self.rng.u16(..4));
        }
        format!("{}({})", self.destination(&state), names(&state))
    }

    /// An exit for these values, without them.
    pub(super) fn destination(&mut self, state: &State) -> String {
        if self.rng.u8(..3) == 0 || state.iter().any(|value| value.1 == Repr::Field) {
            return format!("deoptimize {}", self.rng.u8(..));
        }
        self.continuations.push(state.iter().map(|value| value.1).collect());
        format!("resume @{}.{}", self.own.name, self.continuations.len() - 1)
    }

    pub(super) fn state(&mut self) -> State {
        let mut state = State::new();
        for _ in 0..self.rng.usize(..7) {
            let value = match self.rng.u8(..32) {
                0 => (self.variable(Repr::Field), Repr::Field),
                1..3 if !state.is_empty() => state[self.rng.usize(..state.len())].clone(),
                3..12 if !self.temporaries.is_empty() => (
                    self.temporaries[self.rng.usize(..self.temporaries.len())].clone(),
                    Repr::Object,
                ),
                18 => (self.virtual_object(&state), Repr::Object),
                12..18 => {
                    let family = self.pick(&["long", "real", "record", "node"]);
                    (self.named(family), Repr::Object)
                }
                _ => {
                    let repr = self.pick(&PASSED);
                    (self.variable(repr), repr)
                }
            };
            state.push(value);
        }
        state
    }

    /// A box, or a node that may hold an earlier object of the state.
    fn virtual_object(&mut self, state: &State) -> String {
        let (name, repr) =
            (format!("%{}", self.label()), self.pick(&[Repr::I32, Repr::I64, Repr::F64]));
        if self.rng.bool() {
            emit!(self, "{name} = virtual_box {}", self.operand(repr));
            return name;
        }
        let link = match state.iter().rfind(|value| value.1 == Repr::Object) {
            Some(earlier) if self.rng.bool() => earlier.0.clone(),
            _ => self.virtual_object(state),
        };
        let (class, word) = (self.pick(&["Node", "Fork"]), self.operand(Repr::I64));
        let fields =
            format!("0: {link}, 16: {word}, u16 17: {}, 32: {word}", self.operand(Repr::I32));
        emit!(self, "{name} = virtual_new {class}, 2, {NODE_BYTES}, [{fields}]");
        name
    }

    /// The arguments of a call whose frame has this state. The callee may change an object of that.
    pub(super) fn arguments(&mut self, callee: &Callee, state: &State) -> Vec<String> {
        let mut arguments: Vec<_> = callee.params.iter().map(|&repr| self.variable(repr)).collect();
        let is_held =
            |name: &&String| name.starts_with("%record") || self.temporaries.contains(name);
        if let Some(at) = callee.params.iter().position(|&repr| repr == Repr::Object)
            && let Some(held) = state.iter().map(|value| &value.0).find(is_held)
        {
            arguments[at] = held.clone();
        }
        arguments
    }

    /// On one side of a branch, a marked call with a frame. The code after it must do what the
    /// frame's exit does, so it ends the function.
    pub(super) fn call_with_frame(&mut self) {
        let Some(callee) = self.callees.get(self.rng.usize(..=self.callees.len())) else { return };
        let (side, rest) = (self.label(), self.label());
        self.comparison("%taken");
        emit!(self, "branch %taken, {side}, {rest}");
        emit!(self, "{side}:");
        let (own, (results, assigned)) = (self.state(), callee.result_names());
        let mut whole = own.clone();
        whole.extend(results.into_iter().zip(callee.results.iter().copied()));
        let exit = self.destination(&whole);
        emit!(self, "%frame = frame {exit}({})", names(&own));
        let mut arguments = self.arguments(callee, &own);
        arguments.push("%frame".into());
        emit!(self, "{assigned}call inline @{}({})", callee.name, arguments.join(", "));
        emit!(self, "{exit}({})", names(&whole));
        emit!(self, "{rest}:");
    }
}
