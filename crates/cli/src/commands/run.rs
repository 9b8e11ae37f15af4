//! `phinch run`.

#[cfg(target_os = "linux")]
mod crash;
#[cfg(target_os = "linux")]
mod execute;
mod results;

use crate::diagnostic::Diagnostic;
use crate::hir_file::HirFile;
use crate::native::CodeOptions;
use crate::outcome::{Outcome, print};
use crate::stats::{Stats, StatsOption, plural};
#[cfg(target_os = "linux")]
use execute::execute;
use phinch::hir::{Datum, FuncId, Interpreter, Sandbox};
use phinch::runtime::HeapOptions;
use std::path::PathBuf;

/// Compile a program, run its @main, and print the results
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch run examples/trees.hir 16
  phinch run --gc-stress --stats examples/trees.hir 6
  phinch run --interpret examples/trees.hir 10

Native code takes its addresses on trust, as C does. The interpreter checks every access.")]
pub(crate) struct Arguments {
    /// A .hir file, in SSA form or not, or `-` for standard input
    file: PathBuf,
    /// The arguments of @main, such as 42, -7, 0xff, 1.5, true or null; write `--` before -inf or -0x10
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// Use the interpreter instead of compiling
    #[arg(long, conflicts_with_all = ["heap_limit", "perf_map", "target", "no_optimize", "no_inline", "portable", "frame_pointers", "registers", "check_code"])]
    interpret: bool,
    /// Collect, and move every object, at every safepoint
    #[arg(long)]
    gc_stress: bool,
    /// Trap when more than this many MiB of objects are alive
    #[arg(long, value_name = "MIB", default_value_t = HeapOptions::DEFAULT_LIMIT >> 20)]
    heap_limit: u64,
    /// Name the compiled functions for perf, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,
    #[command(flatten)]
    stats: StatsOption,
    #[command(flatten)]
    code: CodeOptions,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let mut file = HirFile::read(&arguments.file, &mut stats)?;
    match arguments.interpret {
        true => file.construct_ssa(&mut stats)?,
        false => {
            file.prepare(&arguments.code.for_module(&file.module), &mut stats, |_, _, _| {})?
        }
    }
    let (main, data) = entry(&file, &arguments.arguments).map_err(|error| error.emit())?;
    let results = if arguments.interpret {
        interpret(&file, main, &data, arguments.gc_stress, &mut stats)?
    } else {
        execute(&file, main, &data, arguments, &mut stats)?
    };
    if !results.is_empty() {
        print(results.join(" ") + "\n")?;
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
) -> Outcome<Vec<String>> {
    let mut host = Sandbox::new(&file.module);
    host.set_gc_stress(gc_stress);
    let results = stats.time("run", || Interpreter::new(&file.module).run(&mut host, main, data));
    stats.count("collections", host.collections() as usize);
    let results = results
        .map_err(|error| file.at(&error.stop.to_string(), &error.location, error.span).emit())?;
    Ok(results::describe(file.module.types(), &mut host, &results))
}

#[cfg(not(target_os = "linux"))]
fn execute(
    _: &HirFile,
    _: FuncId,
    _: &[Datum],
    _: &Arguments,
    _: &mut Stats,
) -> Outcome<Vec<String>> {
    Err(Diagnostic::unusable("compiled code runs only on Linux; use --interpret").emit())
}
