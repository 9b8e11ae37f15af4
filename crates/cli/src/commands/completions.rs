//! `phinch completions`.

use crate::outcome::{Outcome, print};
use clap::{Command, CommandFactory};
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
    // The generator would offer hidden subcommands too.
    let all = crate::Cli::command();
    let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command = Command::new("phinch").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "phinch", &mut script);
    print(String::from_utf8_lossy(&script))
}
