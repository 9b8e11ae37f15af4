//! A parsed `.hir` file, and the passes that commands run on it.

use crate::diagnostic::{Diagnostic, emit_all};
use crate::input::{Format, Input};
use crate::outcome::Outcome;
use crate::stats::{Stats, plural};
use phinch::hir::{Context, Environment, Fault, FaultKind, Faults, Function, Module, ParseError};
use phinch::jit::{Compiler, Options};
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

/// Faults past this many get one line each, since an excerpt costs a pass over the whole text.
const MAX_EXCERPTS: usize = 100;

#[derive(Debug)]
pub(crate) struct HirFile {
    pub(crate) input: Input,
    pub(crate) module: Module,
    context: Context,
}

impl HirFile {
    pub(crate) fn read(path: &Path, stats: &mut Stats) -> Outcome<Self> {
        let input = Input::read(path).map_err(|error| error.emit())?;
        let module = stats.time("parse", || Module::parse(&input.text));
        let module = module.map_err(|error| parse_error(&input, error).emit())?;
        for func in module.functions() {
            stats.count("functions", 1);
            stats.count("instructions", func.inst_count());
        }
        Ok(Self { input, module, context: Context::new() })
    }

    /// Checks every function as it is written.
    pub(crate) fn check(&mut self, stats: &mut Stats) -> Outcome {
        self.each_function(|context, env, func| stats.time("check", || context.check(env, func)))
    }

    /// Puts every function into SSA form, and checks it.
    pub(crate) fn construct_ssa(&mut self, stats: &mut Stats) -> Outcome {
        self.each_function(|context, env, func| {
            stats.time("ssa", || context.construct_ssa(env, func))?;
            stats.time("check", || context.check(env, func))
        })
    }

    /// Simplifies every function, which must have been checked.
    pub(crate) fn simplify(&mut self, stats: &mut Stats) -> Outcome {
        self.each_function(|context, env, func| {
            stats.time("simplify", || context.simplify(env, func));
            stats.time("check", || context.check(env, func))
        })
    }

    /// Takes every function through the passes that come before lowering. They are the compiler's
    /// own list, which `phinch view` draws too.
    pub(crate) fn prepare(
        &mut self,
        options: &Options,
        stats: &mut Stats,
        mut after: impl FnMut(&str, &Environment, &Function),
    ) -> Outcome {
        let mut compiler = Compiler::new(options);
        self.each_function(|_, env, func| {
            let mut clock = Instant::now();
            compiler.prepare_observed(env, func, &mut |pass, func| {
                stats.add_time(pass, clock.elapsed());
                after(pass, env, func);
                clock = Instant::now();
            })
        })
    }

    /// Runs `pass` on every function, and then reports the faults of all of them.
    fn each_function(
        &mut self,
        mut pass: impl FnMut(&mut Context, &Environment, &mut Function) -> Result<(), Faults>,
    ) -> Outcome {
        let (env, functions) = self.module.functions_mut();
        let failures = functions.filter_map(|func| pass(&mut self.context, env, func).err());
        // What could not be checked is said once, under a function's last fault.
        let faults: Vec<(Fault, Option<&str>)> = (failures)
            .flat_map(|faults| {
                let notes = std::iter::repeat_n(None, faults.len() - 1).chain([faults.unchecked()]);
                faults.into_iter().zip(notes)
            })
            .collect();
        let first_redefined = faults.iter().position(|it| it.0.kind == FaultKind::Redefined);
        let shown = faults.iter().enumerate().map(|(index, (fault, note))| {
            let diagnostic = match index {
                ..MAX_EXCERPTS => self.excerpt(fault),
                _ => Diagnostic::at_fault(fault.to_string()),
            };
            let advice = (Some(index) == first_redefined).then_some(
                "if this is a variable, make SSA form first: `phinch ssa FILE | phinch check -`",
            );
            note.iter().chain(&advice).fold(diagnostic, |diagnostic, &note| diagnostic.note(note))
        });
        let total = format!("{} has {}", self.input.name, plural(faults.len() as u64, "fault"));
        emit_all(shown.chain((faults.len() > 1).then(|| Diagnostic::at_fault(total))))
    }

    fn excerpt(&self, fault: &Fault) -> Diagnostic<'_> {
        let diagnostic = self.at(&fault.message, &fault.location, fault.span.clone());
        match fault.related.clone() {
            Some((span, label)) => diagnostic.mark(&self.input, span, label),
            None => diagnostic,
        }
    }

    /// A fault at a place in the file.
    pub(crate) fn at(
        &self,
        title: &str,
        location: &str,
        span: Option<Range<usize>>,
    ) -> Diagnostic<'_> {
        let (diagnostic, place) = (Diagnostic::at_fault(title), format!("in {location}"));
        match span {
            Some(span) => diagnostic.mark(&self.input, span, place),
            None => diagnostic.note(place),
        }
    }
}

pub(crate) fn parse_error(input: &Input, error: ParseError) -> Diagnostic<'_> {
    let diagnostic = Diagnostic::unusable(error.message).mark(input, error.span, "");
    match input.format() {
        Format::Hir => diagnostic,
        Format::Lir => diagnostic.note("this command reads .hir; `phinch alloc` reads .lir"),
    }
}
