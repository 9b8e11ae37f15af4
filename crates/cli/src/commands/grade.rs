//! `phinch grade`, which `phinch reduce` runs on each text that it tries. It is a process of its
//! own because the fault being reduced may well be a crash or a hang in these very passes.

use crate::input::{Format, Input};
use crate::outcome::Outcome;
use crate::reduce::grade::Grade;
use std::path::Path;
use std::process;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let input = Input::read(Path::new("-")).map_err(|error| error.emit())?;
    process::exit(Grade::of(arguments.format, &input.text) as i32)
}
