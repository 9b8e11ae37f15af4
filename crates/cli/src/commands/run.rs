//! `phinch run`.

use crate::diagnostic::Diagnostic;
use crate::hir_file::HirFile;
use crate::outcome::{Outcome, print};
use crate::stats::{Stats, StatsOption, plural};
use phinch::hir::{Datum, FuncId, Interpreter, Sandbox};
use std::path::PathBuf;

/// Run a program's @main, and print its results
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch run --interpret gcd.hir 1071 462
  phinch run --interpret --gc-stress list.hir 6")]
pub(crate) struct Arguments {
    /// A .hir file, in SSA form or not, or `-` for standard input
    file: PathBuf,
    /// The arguments of @main, such as 42, -7, 0xff, 1.5, true or null
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// Use the interpreter
    #[arg(long, required = true)]
    interpret: bool,
    /// Collect, and move every object, at every safepoint
    #[arg(long)]
    gc_stress: bool,
    #[command(flatten)]
    stats: StatsOption,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let mut file = HirFile::read(&arguments.file, &mut stats)?;
    file.construct_ssa(&mut stats)?;
    let (main, data) = entry(&file, &arguments.arguments).map_err(|error| error.emit())?;
    let results = interpret(&file, main, &data, arguments.gc_stress, &mut stats)?;
    if !results.is_empty() {
        print(results.iter().map(Datum::to_string).collect::<Vec<_>>().join(" ") + "\n")?;
    }
    stats.emit(arguments.stats);
    Ok(())
}

/// `@main`, and the command line's words as its arguments.
fn entry(file: &HirFile, words: &[String]) -> Result<(FuncId, Vec<Datum>), Diagnostic<'static>> {
    let module = &file.module;
    let Some(main) = module.function_named("main").filter(|&id| module.function(id).is_some())
    else {
        return Err(Diagnostic::unusable(format!("{} has no function @main", file.input.name)));
    };
    let params = module.signature_of(main).params();
    if params.len() != words.len() {
        let wanted = plural(params.len() as u64, "argument");
        return Err(Diagnostic::unusable(format!("@main takes {wanted}, not {}", words.len())));
    }
    let data = params.iter().zip(words).map(|(&ty, word)| {
        let datum = ty.repr().and_then(|repr| Datum::parse(repr, word));
        let fits = |datum: &Datum| {
            datum.narrowest_type(&mut ()).is_ok_and(|given| module.types().is_subtype(given, ty))
        };
        datum.filter(fits).ok_or_else(|| {
            let ty = module.types().display(ty);
            Diagnostic::unusable(format!("the argument `{word}` is not a value of type `{ty}`"))
        })
    });
    Ok((main, data.collect::<Result<_, _>>()?))
}

fn interpret(
    file: &HirFile,
    main: FuncId,
    data: &[Datum],
    gc_stress: bool,
    stats: &mut Stats,
) -> Outcome<Vec<Datum>> {
    let mut host = Sandbox::new(&file.module);
    host.set_gc_stress(gc_stress);
    let results = stats.time("run", || Interpreter::new(&file.module).run(&mut host, main, data));
    stats.count("collections", host.collections() as usize);
    results.map_err(|error| file.at(&error.stop.to_string(), &error.location, error.span).emit())
}
