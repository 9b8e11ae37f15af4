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
use phinch::view::{HirViewer, LirViewer, View, page};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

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
    let input = Input::read(&arguments.file).map_err(|error| refuse(arguments, "", &error))?;
    let views = match input.format() {
        Format::Hir => hir_views(arguments, &input),
        Format::Lir => lir_views(arguments, &input),
    };
    let views = views.map_err(|error| refuse(arguments, &input.text, &error))?;
    let written = write_page(arguments, &input.name, &views);
    let faults = views.iter().filter_map(View::fault);
    let faults = faults.map(|fault| Diagnostic::at_fault(fault).note("the page shows where"));
    if written == Err(Failure::Unusable) {
        return written;
    }
    lir_files::report(faults.collect(), views.len())
}

impl Arguments {
    fn output_file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != "-")
    }
}

fn write_page(arguments: &Arguments, title: &str, views: &[View]) -> Outcome {
    match arguments.output_file() {
        None => print(page(title, views)),
        Some(path) => write(path, &arguments.file, page(title, views).to_string().as_bytes()),
    }
}

/// Says why there is nothing to draw, on the page too, so that a reload does not show old code.
fn refuse(arguments: &Arguments, text: &str, error: &Diagnostic<'_>) -> Failure {
    let failure = error.emit();
    // The two names may have been swapped, so no file but a page is written over.
    let is_wanted = match arguments.output_file().filter(|path| path.exists()) {
        Some(path) => is_page(path),
        None => error.position().is_some(),
    };
    if is_wanted {
        let view = View::unreadable(text, error.position(), error.title());
        // It reports its own failure.
        _ = write_page(arguments, &arguments.file.display().to_string(), &[view]);
    }
    failure
}

fn is_page(path: &Path) -> bool {
    const TITLE: &str = "<title>Phinch</title>";
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok()
        && start.starts_with(b"<!doctype html>")
        && String::from_utf8_lossy(&start).contains(TITLE)
}

fn hir_views<'a>(arguments: &Arguments, input: &'a Input) -> Result<Vec<View>, Diagnostic<'a>> {
    let module = Module::parse(&input.text).map_err(|it| hir_file::parse_error(input, it))?;
    let all = module.functions().map(|func| (module.function_name(func.id()), func));
    let wanted = wanted(arguments, input, all)?;
    let viewer = HirViewer::new(&module, &arguments.code.for_module(&module)).source(&input.text);
    Ok(arguments.jobs.map("drawing", &wanted, |(), func| viewer.view(func)))
}

fn lir_views<'a>(arguments: &Arguments, input: &'a Input) -> Result<Vec<View>, Diagnostic<'a>> {
    let all = text::parse(&input.text).map_err(|it| lir_files::parse_error(input, &it))?;
    let wanted = wanted(arguments, input, all.iter().map(|it| (it.function().name(), it)))?;
    let viewer = LirViewer::new(&input.text);
    Ok(arguments.jobs.map("drawing", &wanted, |allocator, it| lir_view(&viewer, allocator, it)))
}

fn lir_view(viewer: &LirViewer<'_>, allocator: &mut Allocator, parsed: &Parsed) -> View {
    if parsed.allocation().is_some() {
        return viewer.view(parsed, None);
    }
    // The view runs the verifier itself, and can only draw a wrong answer that it is given.
    allocator.set_verify(false);
    match allocator.allocate(parsed.function()) {
        Ok(allocation) => viewer.view(parsed, Some(allocation)),
        Err(error) => viewer.unallocated(parsed, error.site(), &error.to_string()),
    }
}

/// The functions that the command line names, or all of them.
fn wanted<'a, T>(
    arguments: &Arguments,
    input: &Input,
    all: impl Iterator<Item = (&'a str, T)>,
) -> Result<Vec<T>, Diagnostic<'static>> {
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
}
