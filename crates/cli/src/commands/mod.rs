//! The subcommands. Each has its `Arguments`, whose comments are its help, and a `run`.

mod completions;

use crate::outcome::Outcome;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) fn run(&self) -> Outcome {
        match self {
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
