//! The driver: which pass runs when.

use std::fmt;

use phinch_hir::{Context, Environment, Faults, Function, Kind};

use crate::duplicate::Duplicator;
use crate::escape::Escapes;
use crate::fold::{Findings, Folder};
use crate::loops::{Loops, Registers, Timing};
use crate::sweep::Sweep;
use crate::tags::{Tagged, Tags};
use crate::thread::Threader;
use crate::triage::Triage;

/// Each round may open the way for another. What is left after these is only an optimisation.
const MOST_ROUNDS: usize = 6;

/// A pass of the [`Optimizer`]. Some run more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// Takes an edge straight to where a test of a phi would send it.
    Thread,
    /// Folds, numbers values, decides tests, forwards loads and merges blocks.
    Fold,
    /// Copies a loop's first trip, so that folding can hoist guards, loads and calls.
    Peel,
    /// Replaces the objects, boxes and stack slots that do not escape by their fields.
    Escape,
    /// Turns phis of tagged boxes into phis of their contents.
    Unbox,
    /// Makes tagged boxes only where they are used, or when a guard fails.
    Sink,
    /// Moves a loop's test to its bottom.
    Rotate,
    /// Moves arithmetic out of loops.
    Hoist,
    /// Removes dead code.
    Sweep,
}

impl Pass {
    /// Every pass.
    pub const ALL: &[Self] = &[
        Self::Thread,
        Self::Fold,
        Self::Peel,
        Self::Escape,
        Self::Unbox,
        Self::Sink,
        Self::Rotate,
        Self::Hoist,
        Self::Sweep,
    ];

    /// The word for it on the command line and on the page.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Fold => "fold",
            Self::Peel => "peel",
            Self::Escape => "escape",
            Self::Unbox => "unbox",
            Self::Sink => "sink",
            Self::Rotate => "rotate",
            Self::Hoist => "hoist",
            Self::Sweep => "sweep",
        }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Optimises functions one after another. Keep one for each thread: it reuses its memory, and what
/// it did before never changes what it does next.
#[derive(Debug, Default)]
pub struct Optimizer {
    registers: Registers,
    triage: Triage,
    folder: Folder,
    sweep: Sweep,
    duplicator: Duplicator,
    threader: Threader,
    loops: Loops,
    escapes: Escapes,
    tags: Tags,
}

/// The work on one function.
struct Run<'a> {
    passes: &'a mut Optimizer,
    context: &'a mut Context,
    env: &'a Environment,
    func: &'a mut Function,
    after: &'a mut dyn FnMut(Pass, &Function),
}

impl Optimizer {
    /// An optimiser that holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// An optimiser for a processor with these registers.
    pub fn with_registers(registers: Registers) -> Self {
        Self { registers, ..Self::default() }
    }

    /// Says which immortal kinds keep their primitive in the reference, so that their boxes can be
    /// made anywhere, or not at all. Until then every immortal kind is taken to.
    pub fn set_tagged_kinds(&mut self, kinds: impl IntoIterator<Item = Kind>) {
        self.tags.tagged = Tagged(kinds.into_iter().fold(0, |mask, kind| mask | 1 << kind.index()));
    }

    /// Whether to change no primitive value on the strength of a branch or a guard, which a processor
    /// may guess wrong. A mask or a `select` that keeps an address in bounds then stays.
    pub fn set_resists_speculation(&mut self, resists: bool) {
        self.folder.resists_speculation = resists;
    }

    /// [Prepares](Context::prepare) any function, and optimises it, unless it is large and
    /// looks optimised already. It still passes the checker.
    pub fn run(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> Result<(), Faults> {
        self.run_observed(context, env, func, &mut |_, _| {})
    }

    /// As [`run`](Self::run), and shows the function after each pass that may have changed it.
    pub fn run_observed(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
        after: &mut dyn FnMut(Pass, &Function),
    ) -> Result<(), Faults> {
        context.prepare(env, func)?;
        if self.triage.is_worthwhile(env, func, context.control_flow()) {
            self.folder.start(func, self.tags.tagged);
            Run { passes: self, context, env, func, after }.all();
        }
        Ok(())
    }
}

impl Run<'_> {
    fn all(&mut self) {
        self.thread();
        let has_loops_to_rotate = self.rotate(Timing::BeforeFolding).1;
        let (mut found, mut may_peel) = (self.fold(), true);
        for _ in 0..MOST_ROUNDS {
            let has_objects = found.has_boxes || found.has_fresh_memory;
            if has_objects || found.may_peel {
                self.sweep();
            }
            // Peeling comes first, because it leaves a loop's phis with only the loop's own boxes.
            let has_changed = found.may_peel && std::mem::take(&mut may_peel) && self.peel()
                || has_objects && self.remove_objects(found);
            if !has_changed && !found.is_unsettled {
                break;
            }
            self.thread();
            found = self.fold();
        }
        if found.has_boxes {
            self.sink();
        }
        if has_loops_to_rotate {
            self.sweep();
            if self.rotate(Timing::AfterFolding).0 {
                self.fold();
            }
        }
        self.sweep();
        if found.has_loops {
            self.hoist();
        }
    }

    /// Every pass ends here. Returns `has_changed`.
    fn finish(&mut self, pass: Pass, has_changed: bool) -> bool {
        if has_changed {
            (self.after)(pass, self.func);
            if cfg!(debug_assertions)
                && let Err(faults) = self.context.check(self.env, self.func)
            {
                panic!("after `{pass}`: {faults}\n{}", self.func.display(self.env));
            }
        }
        has_changed
    }

    fn fold(&mut self) -> Findings {
        let findings = self.passes.folder.run(self.context, self.env, self.func);
        self.finish(Pass::Fold, true);
        findings
    }

    fn sweep(&mut self) {
        let has_changed = self.passes.sweep.run(self.env, self.func, self.context.flow(self.func));
        self.finish(Pass::Sweep, has_changed);
    }

    fn thread(&mut self) {
        let Optimizer { threader, duplicator, .. } = self.passes;
        let has_changed = threader.run(duplicator, self.context, self.env, self.func);
        self.finish(Pass::Thread, has_changed);
    }

    fn rotate(&mut self, timing: Timing) -> (bool, bool) {
        let Optimizer { loops, duplicator, .. } = self.passes;
        let (has_changed, has_left_any) =
            loops.rotate(timing, duplicator, (self.context, self.env), self.func);
        (self.finish(Pass::Rotate, has_changed), has_left_any)
    }

    fn peel(&mut self) -> bool {
        let Optimizer { loops, duplicator, .. } = self.passes;
        let has_changed = loops.peel(duplicator, self.context, self.env, self.func);
        self.finish(Pass::Peel, has_changed)
    }

    fn hoist(&mut self) {
        let (Optimizer { loops, registers, tags, .. }, flow) =
            (&mut *self.passes, self.context.flow(self.func));
        let has_changed = loops.hoist((*registers, tags.tagged), self.env, self.func, flow);
        self.finish(Pass::Hoist, has_changed);
    }

    fn remove_objects(&mut self, found: Findings) -> bool {
        let has_unboxed = found.has_boxes
            && self.passes.tags.unbox_phis(self.env, self.func, self.context.flow(self.func));
        self.finish(Pass::Unbox, has_unboxed);
        if found.has_raw_words || !found.has_fresh_memory {
            return has_unboxed;
        }
        self.passes.duplicator.privatizer.run(self.func);
        let has_replaced = self.passes.escapes.run(self.context, self.env, self.func);
        self.finish(Pass::Escape, has_replaced) || has_unboxed
    }

    fn sink(&mut self) {
        let has_changed = self.passes.tags.sink(self.func, self.context.flow(self.func));
        self.finish(Pass::Sink, has_changed);
    }
}
