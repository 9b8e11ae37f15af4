//! The driver: one function from checked HIR to [`Code`].

use crate::backend::{self, Backend};
use crate::code::{Code, Needs};
use crate::convention::{FLOAT, INTEGER};
use crate::error::Error;
use crate::expand;
use crate::foreign::Extras;
use crate::input::{Input, Setting};
use crate::model;
use crate::options::Options;
use crate::survey::Survey;
use crate::trace::Trace;
use phinch_alloc::Allocator;
use phinch_hir::{Context, Environment, Function, Seal};
use phinch_lir as lir;
use phinch_opt::{Optimizer, Registers};
use phinch_verify::Verifier;
use std::fmt;
use std::time::{Duration, Instant};

/// Compiles functions one after another. Keep one for each thread: it reuses its memory, and what
/// it compiled before never changes what it gives next.
pub struct Compiler {
    options: Options,
    context: Context,
    optimizer: Optimizer,
    /// The function last optimised, which was checked before that and need not be again.
    optimized: Option<Seal>,
    survey: Survey,
    setting: Setting,
    builder: lir::Builder,
    backend: Box<dyn Backend>,
    allocator: Allocator,
    verifier: Verifier,
    times: PhaseTimes,
}

/// The time that a [`Compiler`] has spent in each phase, over its whole life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PhaseTimes {
    /// Constructing SSA form and optimising, in [`Compiler::prepare`].
    pub prepare: Duration,
    /// Checking the HIR.
    pub check: Duration,
    /// Selecting instructions.
    pub lower: Duration,
    /// Allocating registers.
    pub allocate: Duration,
    /// Verifying the allocation, and checking the code if that was asked for.
    pub verify: Duration,
    /// Writing the code and its tables.
    pub emit: Duration,
}

impl Compiler {
    /// A compiler that holds no memory yet.
    pub fn new(options: &Options) -> Self {
        let (setting, backend) = backend::new(options);
        let mut optimizer = Optimizer::with_registers(registers(&setting.machine));
        optimizer.set_resists_speculation(options.resist_speculation);
        Self {
            options: options.clone(),
            context: Context::new(),
            optimizer,
            optimized: None,
            survey: Survey::default(),
            builder: lir::Builder::new(&setting.machine, ""),
            setting,
            backend,
            allocator: Allocator::new(),
            verifier: Verifier::new(),
            times: PhaseTimes::default(),
        }
    }

    /// The context in which it checks functions. Build them here too, and their control flow is
    /// worked out only once.
    pub fn context(&mut self) -> &mut Context {
        &mut self.context
    }

    /// Puts any function into SSA form, checks it, and [optimises](Options::optimize) it.
    /// A function from a [`Builder`](phinch_hir::Builder) can be compiled without this.
    pub fn prepare(&mut self, env: &Environment, func: &mut Function) -> Result<(), Error> {
        Ok(self.prepare_observed(env, func, &mut |_, _| {})?)
    }

    /// As [`prepare`](Self::prepare), and shows `after` each pass's name and what it leaves. The
    /// command times passes by these names, and the page makes a stage of each but `check`.
    #[doc(hidden)]
    pub fn prepare_observed(
        &mut self,
        env: &Environment,
        func: &mut Function,
        after: &mut dyn FnMut(&'static str, &Function),
    ) -> Result<(), phinch_hir::Faults> {
        let mut clock = Instant::now();
        if !func.is_known_ssa() {
            self.context.construct_ssa(env, func)?;
            lap(&mut clock, &mut self.times.prepare);
        }
        after("ssa", func);
        self.context.prepare(env, func)?;
        lap(&mut clock, &mut self.times.check);
        after("check", func);
        if self.options.optimize {
            if let Some(inliner) = &self.options.inliner
                && inliner.run(&mut self.context, env, func)?
            {
                after("inline", func);
            }
            self.optimizer
                .set_tagged_kinds(model::faithful_tags(env.types(), &*self.options.model));
            let after = &mut |pass: phinch_opt::Pass, func: &Function| after(pass.name(), func);
            self.optimizer.run_observed(&mut self.context, env, func, after)?;
            self.optimized = Some(func.seal(env));
        } else {
            self.context.simplify(env, func);
            after("simplify", func);
        }
        lap(&mut clock, &mut self.times.prepare);
        Ok(())
    }

    /// Checks a function in SSA form, lowers it, allocates and verifies its registers, and emits it.
    pub fn compile(&mut self, env: &Environment, func: &Function) -> Result<Code, Error> {
        self.compile_observed(env, func, &mut |_, _| {})
    }

    /// As [`compile`](Self::compile), with what a [foreign](Options::foreign) runtime asks of this
    /// function.
    pub fn compile_foreign(
        &mut self,
        env: &Environment,
        func: &Function,
        extras: Extras<'_>,
    ) -> Result<Code, Error> {
        if self.options.foreign.is_none() {
            let reason = "`compile_foreign` needs `Options::foreign`";
            return Err(Error::refused(env.function_name(func.id()), None, reason));
        }
        self.compile_with(env, func, &extras, &mut |_, _| {})
    }

    /// As [`compile`](Self::compile), and shows `after` what the object model makes of the function,
    /// if that is anything else.
    #[doc(hidden)]
    pub fn compile_observed(
        &mut self,
        env: &Environment,
        func: &Function,
        after: &mut dyn FnMut(&'static str, &Function),
    ) -> Result<Code, Error> {
        self.compile_with(env, func, &Extras::new(), after)
    }

    fn compile_with(
        &mut self,
        env: &Environment,
        func: &Function,
        extras: &Extras<'_>,
        after: &mut dyn FnMut(&'static str, &Function),
    ) -> Result<Code, Error> {
        let mut clock = Instant::now();
        if self.optimized.is_some_and(|seal| seal.holds(env, func)) {
            self.context.flow(func);
        } else {
            self.context.check(env, func)?;
        }
        lap(&mut clock, &mut self.times.check);

        let simplified = self.survey(env, func);
        let func = simplified.as_ref().unwrap_or(func);
        let model = &*self.options.model;
        let Some(expanded) = expand::run(&mut self.context, env, func, &self.survey, model)? else {
            return self.generate(env, func, extras, clock);
        };
        let simplified = self.survey(env, &expanded.func);
        let func = simplified.as_ref().unwrap_or(&expanded.func);
        after("object_model", func);
        let mut code = self.generate(env, func, extras, clock);
        if let Err(Error::Refused { inst: Some(inst), .. })
        | Ok(Code { needs: Needs { runtime: Some((_, Some(inst))), .. }, .. }) = &mut code
        {
            *inst = expanded.written(*inst);
        }
        code
    }

    /// Surveys the function, or else the simplified copy that it returns.
    fn survey(&mut self, env: &Environment, func: &Function) -> Option<Function> {
        self.survey.run(env, func, self.context.control_flow());
        self.survey.has_bottom.then(|| {
            let mut func = func.clone();
            self.context.simplify(env, &mut func);
            self.survey.run(env, &func, self.context.control_flow());
            func
        })
    }

    /// Makes the code of the function last surveyed.
    fn generate(
        &mut self,
        env: &Environment,
        func: &Function,
        extras: &Extras<'_>,
        mut clock: Instant,
    ) -> Result<Code, Error> {
        let flow = self.context.control_flow();
        let (survey, options, setting) = (&self.survey, &self.options, &self.setting);
        let input = Input { env, func, flow, survey, options, setting, extras };
        self.backend.lower(input, &mut self.builder)?;
        let lowered = self.builder.finish().map_err(|error| match error.defect() {
            lir::Defect::TooLarge { what, limit } => {
                input.refuse(None, format!("it needs more than {limit} {what}"))
            }
            _ => Error::internal(error),
        })?;
        lap(&mut clock, &mut self.times.lower);

        let allocation = self.allocator.allocate(lowered).map_err(Error::internal)?;
        lap(&mut clock, &mut self.times.allocate);
        if self.options.verify {
            self.verifier.verify(lowered, allocation).map_err(Error::internal)?;
            lap(&mut clock, &mut self.times.verify);
        }

        let code = self.backend.emit(input, lowered, allocation);
        lap(&mut clock, &mut self.times.emit);
        #[cfg(feature = "check-code")]
        if let (true, Ok(code)) = (self.options.check_code, &code) {
            self.check_code(func, extras, code, &self.backend.pieces()).map_err(Error::internal)?;
            lap(&mut clock, &mut self.times.verify);
        }
        code
    }

    /// Holds code against the function last compiled.
    #[cfg(feature = "check-code")]
    pub(crate) fn check_code(
        &mut self,
        func: &Function,
        extras: &Extras<'_>,
        code: &Code,
        starts: &[(u32, crate::trace::Piece)],
    ) -> Result<(), crate::audit::CodeFault> {
        let lowered = self.builder.finish().expect("it has been compiled");
        let (allocation, convention) =
            (self.allocator.allocation(), self.setting.frame_convention(extras));
        let chains = self.options.chains_frames() || convention.chains_frames;
        let isa = backend::support(code.target).isa;
        self.backend.check(crate::audit::Finished {
            func,
            code,
            starts,
            lowered,
            allocation,
            convention,
            isa,
            chains,
            setting: &self.setting,
            extras,
        })
    }

    /// The machine instructions of the function last lowered, and their allocation, to print or
    /// draw. See [`Options::name_instructions`].
    pub fn lowered(&mut self) -> Option<(&lir::Function, &lir::Allocation)> {
        Some((self.builder.finish().ok()?, self.allocator.allocation()))
    }

    /// How the stages of the function last compiled are tied together.
    #[doc(hidden)]
    pub fn trace(&self) -> Trace {
        self.backend.trace(&self.survey, self.context.control_flow())
    }

    /// Where the time has gone so far.
    pub fn times(&self) -> PhaseTimes {
        self.times
    }
}

fn registers(machine: &lir::Machine) -> Registers {
    let count = |class| machine.allocatable().iter().filter(|it| it.class() == class).count();
    Registers::new(count(INTEGER), count(FLOAT))
}

fn lap(clock: &mut Instant, total: &mut Duration) {
    let now = Instant::now();
    *total += now - std::mem::replace(clock, now);
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new(&Options::new())
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("options", &self.options).finish_non_exhaustive()
    }
}
