//! `phinch compile`.

use crate::diagnostic::Diagnostic;
use crate::hir_file::HirFile;
use crate::native::{self, CodeOptions};
use crate::outcome::{Outcome, print, write};
use crate::stats::{Stats, StatsOption};
use clap::builder::PossibleValuesParser;
use phinch::jit::{Compiler, object_file};
use phinch::opt::Pass;
use std::path::PathBuf;

/// Compile a program, and print a stage or write an object file
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch compile examples/trees.hir               the code, with its maps and frame states
  phinch compile --print-after all f.hir          and first what each pass leaves
  phinch compile --emit lir f.hir | phinch alloc -
  phinch compile examples/path.hir -o path.o      an ELF object, to link with C
  phinch compile --target aarch64-unknown-linux-gnu f.hir -o f.o")]
pub(crate) struct Arguments {
    /// A .hir file, in SSA form or not, or `-` for standard input
    file: PathBuf,
    /// The stage to print [default: asm]
    #[arg(long, value_name = "STAGE")]
    emit: Option<Stage>,
    /// First print each function after these passes, whenever they change it
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass_names())]
    print_after: Vec<String>,
    /// Write an ELF object here, or else the stage that --emit names
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    stats: StatsOption,
    #[command(flatten)]
    code: CodeOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Stage {
    /// HIR in SSA form, optimised: what is lowered
    Ssa,
    /// Machine instructions over virtual registers
    Lir,
    /// The same with locations, moves and maps
    Alloc,
    /// The code, with its maps, frame states and traps
    Asm,
}

fn pass_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        ["inline"].into_iter().chain(Pass::ALL.iter().map(|pass| pass.name())).chain(["all"]),
    )
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let mut file = HirFile::read(&arguments.file, &mut stats)?;
    let stage = arguments.emit.or(arguments.output.is_none().then_some(Stage::Asm));
    let shows_lir = matches!(stage, Some(Stage::Lir | Stage::Alloc));
    let options = arguments.code.for_module(&file.module).name_instructions(shows_lir);
    // As a C compiler's objects have, so that exceptions and debuggers get through.
    let options = options.unwind_tables(stage.is_none());
    let mut passes = String::new();
    file.prepare(&options, &mut stats, |pass, env, func| {
        if pass != "check" && arguments.print_after.iter().any(|it| it == pass || it == "all") {
            passes += &format!("; after {pass}\n{}\n", func.display(env));
        }
    })?;
    print(passes)?;

    let mut parts = Vec::new();
    let code = native::compile(&file, &options, &mut stats, |compiler, code| match stage {
        Some(Stage::Lir) => add_lowered(&mut parts, compiler, false),
        Some(Stage::Alloc) => add_lowered(&mut parts, compiler, true),
        Some(Stage::Asm) => parts.push(code.disassemble(&file.module)),
        Some(Stage::Ssa) | None => {}
    })?;
    let text = if stage == Some(Stage::Ssa) { file.module.to_string() } else { parts.join("\n") };

    match (arguments.output.as_deref(), stage) {
        (Some(path), None) if path == "-" => {
            return Err(Diagnostic::unusable("an object needs a file: give -o a name").emit());
        }
        (Some(path), None) => {
            let object = object_file(&file.module, &code);
            write(path, &arguments.file, &object.map_err(|error| native::report(&file, &error))?)?;
        }
        (Some(path), Some(_)) if path != "-" => write(path, &arguments.file, text.as_bytes())?,
        _ => print(text)?,
    }
    stats.emit(arguments.stats);
    Ok(())
}

/// Adds the function last compiled as `.lir` text, after its machine if it is the first.
fn add_lowered(parts: &mut Vec<String>, compiler: &mut Compiler, allocated: bool) {
    let Some((function, allocation)) = compiler.lowered() else { return };
    if parts.is_empty() {
        parts.push(function.machine().to_string());
    }
    parts.push(match allocated {
        true => function.show_allocated(allocation).to_string(),
        false => function.to_string(),
    });
}
