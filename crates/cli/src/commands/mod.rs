//! The subcommands. Each has its `Arguments`, whose comments are its help, and a `run`.

mod alloc;
mod completions;
mod verify;

use crate::outcome::Outcome;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Alloc(alloc::Arguments),
    Verify(verify::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) fn run(&self) -> Outcome {
        match self {
            Self::Alloc(arguments) => alloc::run(arguments),
            Self::Verify(arguments) => verify::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
