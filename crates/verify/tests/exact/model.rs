//! The slow and obvious verifier: the names of every location at every step, to a fixed point.

use crate::program::{CONSTANTS, Moves, Probe, Program, Step};
use phinch_lir::{Kind, Location, Value};
use std::collections::BTreeMap;

/// What holds on every path: the names of each location, and whether it holds a constant.
type State = BTreeMap<(Location, Value), bool>;

pub(crate) struct Model {
    /// By block and step, after the step's moves. None for a block that cannot run.
    states: Vec<Vec<State>>,
}

impl Model {
    /// Analyses `program`, after making its maps right.
    pub(crate) fn settle(program: &mut Program) -> Self {
        loop {
            let model = Self::new(program);
            let mut is_settled = true;
            for (code, states) in program.blocks.iter_mut().zip(&model.states) {
                for (step, state) in code.steps.iter_mut().zip(states) {
                    let clobbered = step.clobber.map(Location::register);
                    step.map.iter_mut().for_each(|map| {
                        map.retain_mut(|(location, value)| {
                            let name = state.keys().rfind(|(at, name)| {
                                at == location && program.kinds[name.index()] == Kind::Reference
                            });
                            let name = name.filter(|_| clobbered != Some(*location));
                            is_settled &= name.is_some();
                            name.map(|&(_, name)| *value = name).is_some()
                        });
                    });
                }
            }
            if is_settled {
                return model;
            }
        }
    }

    fn new(program: &Program) -> Self {
        let mut entries = vec![None; program.blocks.len()];
        entries[0] = Some(State::from(CONSTANTS.map(|it| ((Location::constant(it), it), true))));
        let mut states = vec![Vec::new(); program.blocks.len()];
        let mut pending = vec![0];
        while let Some(block) = pending.pop() {
            let mut state = entries[block].clone().unwrap();
            states[block].clear();
            for step in &program.blocks[block].steps {
                run_moves(program, &mut state, &step.moves);
                states[block].push(state.clone());
                run_step(program, &mut state, step);
            }
            for exit in &program.blocks[block].exits {
                let mut before = state.clone();
                run_moves(program, &mut before, &exit.moves);
                let parameters = &program.blocks[exit.target].parameters;
                let mut after = before.clone();
                after.retain(|(_, name), _| !parameters.contains(name));
                for (&parameter, argument) in parameters.iter().zip(&exit.arguments) {
                    let holders = before.iter().filter(|((_, name), _)| name == argument);
                    after.extend(
                        holders.map(|(&(at, _), &is_constant)| ((at, parameter), is_constant)),
                    );
                }
                if let Some(known) = &entries[exit.target] {
                    after.retain(|name, _| known.contains_key(name));
                    after.iter_mut().for_each(|(name, is_constant)| *is_constant &= known[name]);
                }
                if entries[exit.target].replace(after) != entries[exit.target] {
                    pending.push(exit.target);
                }
            }
        }
        Self { states }
    }

    pub(crate) fn holds(&self, probe: &Probe) -> bool {
        let state = self.states[probe.block].get(probe.step);
        state.is_none_or(|state| state.contains_key(&(probe.location, probe.value)))
    }
}

fn run_moves(program: &Program, state: &mut State, moves: &Moves) {
    for parallel in moves.chunk_by(|_, next| next.with_previous) {
        let mut names = State::new();
        for copy in parallel {
            let source = state.iter().filter(|((at, _), _)| *at == copy.from);
            names.extend(source.map(|(&(_, name), &is_constant)| ((copy.to, name), is_constant)));
        }
        parallel.iter().for_each(|copy| forget(program, state, copy.to));
        state.extend(names);
    }
}

fn run_step(program: &Program, state: &mut State, step: &Step) {
    if let Some(register) = step.clobber {
        forget(program, state, register.into());
    }
    if let Some(map) = &step.map {
        state.retain(|&(at, name), &mut is_constant| {
            let is_listed = map.iter().any(|&(listed, _)| listed == at);
            is_constant || is_listed || program.kinds[name.index()] != Kind::Reference
        });
    }
    if let Some((location, value)) = step.def {
        forget(program, state, location);
        state.retain(|&(_, name), _| name != value);
        state.insert((location, value), false);
    }
}

fn forget(program: &Program, state: &mut State, written: Location) {
    state.retain(|&(at, _), _| !program.overlap(at, written));
}
