//! `phinch completions`.

use crate::outcome::{Outcome, print};
use clap::CommandFactory;
use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  source <(phinch completions bash)
  phinch completions fish > ~/.config/fish/completions/phinch.fish")]
pub(crate) struct Arguments {
    /// The shell to complete for
    shell: Shell,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut crate::Cli::command(), "phinch", &mut script);
    print(String::from_utf8_lossy(&script))
}
