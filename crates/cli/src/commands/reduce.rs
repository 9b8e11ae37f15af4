//! `phinch reduce`.

use crate::diagnostic::Diagnostic;
use crate::input::{Format, Input};
use crate::outcome::{Outcome, print};
use crate::parallel::progress_bar;
use crate::reduce::grade::Grade;
use crate::reduce::process::Runner;
use crate::reduce::{self, Types};
use crate::stats::plural;
use phinch::hir::Module;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The time for a run that there is no earlier one to measure by.
const FIRST_LIMIT: Duration = Duration::from_secs(60);
/// How much of the command's output explains why it failed on the original.
const OUTPUT_SHOWN: u64 = 2000;

/// Shrink an input for as long as a command keeps succeeding on it
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch reduce f.lir --test 'phinch alloc {} 2>&1 | grep -q conflict'
  phinch reduce f.hir --test 'phinch run {} 7 2>&1 | grep -q \"division by zero\"'
  phinch reduce f.hir --test 'phinch compile {}' --hangs --timeout 2

What stays keeps its names, and a well-formed input stays well-formed.
Ctrl-C stops the search, and prints the smallest input so far.")]
pub(crate) struct Arguments {
    /// A .hir or .lir file, or `-` for standard input
    file: PathBuf,
    /// A shell command that exits with 0 on an input worth keeping. `{}` stands for the input's
    /// quoted path; the input is also its standard input
    #[arg(short, long, value_name = "COMMAND")]
    test: String,
    /// Kill a try after this long [default: a second more than three times the last success]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Keep the inputs on which COMMAND runs out of time, rather than those on which it succeeds
    #[arg(long, requires = "timeout")]
    hangs: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.filter(|it| !it.is_zero()).ok_or("expected a number above 0, such as 2 or 0.5")
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let refuse = |error| Diagnostic::unusable(format!("cannot run the test: {error}")).emit();
    let input = Input::read(&arguments.file).map_err(|error| error.emit())?;
    let (format, Input { name, text }) = (input.format(), input);
    let mut judge = Judge::new(arguments, format).map_err(refuse)?;
    if let Some(objection) = judge.start(&name, &text).map_err(refuse)? {
        return Err(objection.emit());
    }
    // Only a text that could be graded is known not to crash the parser.
    let module = (format == Format::Hir && judge.grade.is_some()).then(|| Module::parse(&text));
    let types = module.and_then(Result::ok).as_ref().map(Types::of).unwrap_or_default();

    let size = |text: &str| (text.lines().count() as u64, text.len());
    let (started, lines) = (Instant::now(), size(&text).0);
    let (mut smallest, mut tries) = (text.clone(), 0);
    let bar = progress_bar("reducing", lines, "{msg}");
    let ending = reduce::reduce(format, &text, &types, |candidate| {
        let left = plural(size(&smallest).0, "line");
        tries += 1;
        bar.set_message(format!("{left} left, try {tries}"));
        let is_wanted = judge.is_wanted(candidate)?;
        if is_wanted && size(candidate) < size(&smallest) {
            smallest = candidate.into();
            bar.set_position(lines - size(candidate).0);
        }
        Ok::<_, io::Error>(is_wanted)
    });
    bar.finish_and_clear();
    if smallest.trim().is_empty() {
        let fault = Diagnostic::at_fault("the test succeeds even on an empty input");
        return Err(fault.note("it should read the file `{}`, or its standard input").emit());
    }
    print(&smallest)?;
    let verb = match ending {
        Ok(()) => "reduced",
        Err(error) if error.kind() == ErrorKind::Interrupted => "interrupted, having reduced",
        Err(error) => return Err(refuse(error)),
    };
    let (before, after, time) = (plural(lines, "line"), size(&smallest).0, started.elapsed());
    // With standard error closed there is nobody to tell.
    _ = writeln!(io::stderr(), "{verb} {before} to {after} by try {tries}, in {time:.1?}");
    Ok(())
}

/// Decides which texts are worth keeping.
struct Judge<'a> {
    arguments: &'a Arguments,
    format: Format,
    runner: Runner,
    directory: TempDir,
    path: PathBuf,
    /// The original's, unless grading it crashed or hung.
    grade: Option<Grade>,
    test_limit: Duration,
    grading_limit: Duration,
}

/// The time for a run whose forerunner took `taken`, with room for a busy machine.
fn limit_after(taken: Duration) -> Duration {
    3 * taken + Duration::from_secs(1)
}

impl<'a> Judge<'a> {
    fn new(arguments: &'a Arguments, format: Format) -> io::Result<Self> {
        let runner = Runner::new()?;
        let directory = TempDir::with_prefix("phinch-reduce-")?;
        // The test may look for the file's name in a message.
        let unnamed = Path::new("input").with_extension(format.extension());
        let name = arguments.file.file_name().and_then(OsStr::to_str).filter(|&it| it != "-");
        let path = directory.path().join(name.map_or(&*unnamed, Path::new));
        let limit = arguments.timeout.unwrap_or(FIRST_LIMIT);
        let grading_limit = if arguments.hangs { limit_after(limit) } else { FIRST_LIMIT };
        Ok(Self {
            arguments,
            format,
            runner,
            directory,
            path,
            grade: None,
            test_limit: limit,
            grading_limit,
        })
    }

    /// Grades and tests the original, and says why if it is not worth keeping itself.
    fn start(&mut self, name: &str, text: &str) -> io::Result<Option<Diagnostic<'static>>> {
        fs::write(&self.path, text)?;
        let (started, limit) = (Instant::now(), self.test_limit);
        self.grade = self.grade()?;
        self.grading_limit = self.grading_limit.min(limit_after(started.elapsed()));
        let log = tempfile::NamedTempFile::new_in(&self.directory)?;
        let (title, advice) = match self.test(log.as_file())? {
            ending if self.is_success(ending) => return Ok(None),
            None => (
                format!("the test took more than {limit:?} on {name} itself"),
                "give it a longer --timeout, or add --hangs to reduce the hang",
            ),
            Some(status) if self.arguments.hangs => (
                format!("the test does not hang on {name} itself, but ends with {status}"),
                "with --hangs it must outlast the --timeout on the inputs to keep",
            ),
            Some(status) => (
                format!("the test fails on {name} itself, with {status}"),
                "it must exit with 0 on the inputs to keep",
            ),
        };
        let mut output = Vec::new();
        log.reopen()?.take(OUTPUT_SHOWN).read_to_end(&mut output)?;
        let diagnostic = Diagnostic::unusable(title).note(advice);
        Ok(Some(match String::from_utf8_lossy(&output).trim_end() {
            "" => diagnostic,
            output => diagnostic.note(format!("it printed:\n{output}")),
        }))
    }

    fn is_wanted(&mut self, text: &str) -> io::Result<bool> {
        fs::write(&self.path, text)?;
        let is_as_good = match (self.grade()?, self.grade) {
            (Some(grade), original) => grade >= original.unwrap_or(Grade::WellFormed),
            (None, original) => original.is_none(),
        };
        if !is_as_good {
            return Ok(false);
        }
        let ending = self.test(&File::options().write(true).open("/dev/null")?)?;
        Ok(self.is_success(ending))
    }

    fn is_success(&self, ending: Option<ExitStatus>) -> bool {
        ending.map_or(self.arguments.hangs, |status| status.success() && !self.arguments.hangs)
    }

    fn grade(&self) -> io::Result<Option<Grade>> {
        // Under an emulator, the system may be unable to start this program by itself.
        let emulator = std::env::var("PHINCH_EMULATOR").unwrap_or_default();
        let words = emulator.split_whitespace().map(PathBuf::from);
        let words: Vec<_> = words.chain([std::env::current_exe()?]).collect();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .args(["grade", self.format.extension()])
            .stdin(File::open(&self.path)?);
        let ending = self.runner.run(command.stderr(Stdio::null()), self.grading_limit)?;
        Ok(ending.and_then(|status| status.code()).and_then(Grade::from_status))
    }

    fn test(&mut self, output: &File) -> io::Result<Option<ExitStatus>> {
        let quoted = format!("'{}'", self.path.to_string_lossy().replace('\'', r"'\''"));
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(self.arguments.test.replace("{}", &quoted));
        command
            .stdin(File::open(&self.path)?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let started = Instant::now();
        let ending = self.runner.run(&mut command, self.test_limit)?;
        if self.is_success(ending) && self.arguments.timeout.is_none() {
            self.test_limit = limit_after(started.elapsed());
        }
        Ok(ending)
    }
}
