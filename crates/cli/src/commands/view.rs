//! `phinch view`.

use crate::diagnostic::Diagnostic;
use crate::input::{Format, Input};
use crate::native::CodeOptions;
use crate::outcome::{Failure, Outcome, print, write};
use crate::parallel::Jobs;
use crate::{hir_file, lir_files};
use phinch::Allocator;
use phinch::hir::Module;
use phinch::lir::text::{self, Parsed};
use phinch::view::{HirViewer, View, page};
use std::io::{self, IsTerminal};
use std::path::PathBuf;

/// Draw functions, stage by stage, as one self-contained HTML page
///
/// A .lir function is allocated unless its text is. A function at fault is drawn with the reason,
/// and the exit status is then 1.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch view f.hir -o f.html                 every stage, from variables to assembly
  phinch view rejected.lir -o why.html        the read that fails, and the path to it
  phinch view all.lir -f parse -o parse.html  one function of many")]
pub(crate) struct Arguments {
    /// A .hir or .lir file, or `-` for standard input
    file: PathBuf,
    /// Write the page here, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw only this function; may be repeated
    #[arg(short, long = "function", value_name = "NAME")]
    functions: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    code: CodeOptions,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    if arguments.output.is_none() && io::stdout().is_terminal() {
        let refusal = Diagnostic::unusable("the page is for a browser, not a terminal");
        return Err(refusal.note("name a file for it with `-o`").emit());
    }
    let input = Input::read(&arguments.file).map_err(|error| error.emit())?;
    let views = match input.format() {
        Format::Hir => hir_views(arguments, &input)?,
        Format::Lir => lir_views(arguments, &input)?,
    };
    let page = page(&input.name, &views);
    let written = match arguments.output.as_ref().filter(|&path| path != "-") {
        None => print(page),
        Some(path) => write(path, &arguments.file, page.to_string().as_bytes()),
    };
    let faults = views.iter().filter_map(View::fault);
    let faults = faults.map(|fault| Diagnostic::at_fault(fault).note("the page shows where"));
    if written == Err(Failure::Unusable) {
        return written;
    }
    lir_files::report(faults.collect(), views.len())
}

fn hir_views(arguments: &Arguments, input: &Input) -> Outcome<Vec<View>> {
    let module =
        Module::parse(&input.text).map_err(|it| hir_file::parse_error(input, it).emit())?;
    let all = module.functions().map(|func| (module.function_name(func.id()), func));
    let wanted = wanted(arguments, input, all)?;
    let viewer = HirViewer::new(&module, &arguments.code.for_module(&module)).source(&input.text);
    Ok(arguments.jobs.map("drawing", &wanted, |(), func| viewer.view(func)))
}

fn lir_views(arguments: &Arguments, input: &Input) -> Outcome<Vec<View>> {
    let all = text::parse(&input.text).map_err(|it| lir_files::parse_error(input, &it).emit())?;
    let wanted = wanted(arguments, input, all.iter().map(|it| (it.function().name(), it)))?;
    Ok(arguments.jobs.map("drawing", &wanted, |allocator, parsed| lir_view(allocator, parsed)))
}

fn lir_view(allocator: &mut Allocator, parsed: &Parsed) -> View {
    let function = parsed.function();
    // The view runs the verifier itself, and can only draw a wrong answer that it is given.
    allocator.set_verify(false);
    match parsed.allocation().map_or_else(|| allocator.allocate(function), Ok) {
        Ok(allocation) => View::lir(function, Some(allocation)),
        Err(error) => View::unallocated(function, error.site(), &error.to_string()),
    }
}

/// The functions that the command line names, or all of them.
fn wanted<'a, T>(
    arguments: &Arguments,
    input: &Input,
    all: impl Iterator<Item = (&'a str, T)>,
) -> Result<Vec<T>, Failure> {
    let matches = |asked: &String, name| asked == name || asked.strip_prefix('@') == Some(name);
    let asked = &arguments.functions;
    let (names, found): (Vec<_>, Vec<_>) = all
        .filter(|&(name, _)| asked.is_empty() || asked.iter().any(|it| matches(it, name)))
        .unzip();
    match asked.iter().find(|it| !names.iter().any(|name| matches(it, name))) {
        Some(it) => Err(Diagnostic::unusable(format!("{} has no function `{it}`", input.name))),
        None if found.is_empty() => {
            Err(Diagnostic::at_fault(format!("{} has no function", input.name)))
        }
        None => Ok(found),
    }
    .map_err(|error| error.emit())
}
