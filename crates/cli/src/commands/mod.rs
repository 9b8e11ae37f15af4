//! The subcommands. Each has its `Arguments`, whose comments are its help, and a `run`.

mod alloc;
mod check;
mod compile;
mod completions;
#[cfg(unix)]
mod grade;
mod patch;
#[cfg(unix)]
mod reduce;
mod run;
mod ssa;
mod verify;
mod view;

use crate::outcome::Outcome;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Run(run::Arguments),
    Compile(compile::Arguments),
    Check(check::Arguments),
    Ssa(ssa::Arguments),
    Alloc(alloc::Arguments),
    Verify(verify::Arguments),
    View(view::Arguments),
    #[cfg(unix)]
    Reduce(reduce::Arguments),
    #[cfg(unix)]
    #[command(hide = true)]
    Grade(grade::Arguments),
    Patch(patch::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) fn run(&self) -> Outcome {
        match self {
            Self::Run(arguments) => run::run(arguments),
            Self::Compile(arguments) => compile::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Ssa(arguments) => ssa::run(arguments),
            Self::Alloc(arguments) => alloc::run(arguments),
            Self::Verify(arguments) => verify::run(arguments),
            Self::View(arguments) => view::run(arguments),
            #[cfg(unix)]
            Self::Reduce(arguments) => reduce::run(arguments),
            #[cfg(unix)]
            Self::Grade(arguments) => grade::run(arguments),
            Self::Patch(arguments) => patch::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
