//! The exits of random programs, and their frame states.

use phinch_hir::Repr;

use super::generate::{PASSED, Writer};

/// A frame state's values, and how each is held.
type State = Vec<(String, Repr)>;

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
    fn destination(&mut self, state: &State) -> String {
        if self.rng.u8(..3) == 0 || state.iter().any(|value| value.1 == Repr::Field) {
            return format!("deoptimize {}", self.rng.u8(..));
        }
        self.continuations.push(state.iter().map(|value| value.1).collect());
        format!("resume @{}.{}", self.own.name, self.continuations.len() - 1)
    }

    fn state(&mut self) -> State {
        let mut state = State::new();
        for _ in 0..self.rng.usize(..7) {
            let value = match self.rng.u8(..32) {
                0 => (self.variable(Repr::Field), Repr::Field),
                1..3 if !state.is_empty() => state[self.rng.usize(..state.len())].clone(),
                3..12 if !self.temporaries.is_empty() => (
                    self.temporaries[self.rng.usize(..self.temporaries.len())].clone(),
                    Repr::Object,
                ),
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
}
