//! What the commands on `.lir` files share: reading many, counting, and pointing at faults.

use crate::diagnostic::{Diagnostic, emit_all};
use crate::input::Input;
use crate::outcome::Outcome;
use crate::parallel::Jobs;
use crate::stats::Stats;
use phinch::lir::text::{self, ParseError, Parsed};
use phinch::lir::{Allocation, Function, Site};
use phinch::verify::{self, Cause, Found, MoveIndex};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// One bad allocator can spoil thousands of functions, and the first few tell the story.
const FAULTS_SHOWN: usize = 20;
/// Of the moves that bring the wrong content to a read, the earliest are nearest to the cause.
const MOVES_SHOWN: usize = 8;

/// The functions of the files named on the command line.
#[derive(Debug)]
pub(crate) struct LirFiles(Vec<(Input, Vec<Parsed>)>);

/// A function, and the file that it stands in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) input: &'a Input,
    pub(crate) parsed: &'a Parsed,
}

impl LirFiles {
    /// Reads them all, or reports each one that it cannot.
    pub(crate) fn read(paths: &[PathBuf], jobs: Jobs, stats: &mut Stats) -> Outcome<Self> {
        let paths: Vec<_> = paths.iter().map(|path| expand(path)).collect::<Outcome<_>>()?;
        let paths = paths.concat();
        let results = jobs.map("reading", &paths, |(), path| {
            let mut stats = Stats::default();
            let input = stats.time("read", || Input::read(path))?;
            let functions = stats.time("parse", || text::parse(&input.text));
            Ok((input, functions, stats))
        });
        let (mut files, mut refused, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok((input, Ok(functions), spent)) => {
                    stats.add(&spent);
                    files.push((input, functions));
                }
                Ok((input, Err(error), _)) => refused.push((input, error)),
                Err(diagnostic) => unread.push(diagnostic),
            }
        }
        let refused = refused.iter().map(|(input, error)| parse_error(input, error));
        let empty = files.iter().filter(|(_, functions)| functions.is_empty());
        let empty =
            empty.map(|(it, _)| Diagnostic::at_fault(format!("{} has no function", it.name)));
        emit_all(unread.into_iter().chain(refused).chain(empty))?;
        Ok(Self(files))
    }

    pub(crate) fn entries(&self) -> Vec<Entry<'_>> {
        let files = self.0.iter();
        files
            .flat_map(|(input, all)| all.iter().map(move |parsed| Entry { input, parsed }))
            .collect()
    }
}

/// A directory stands for its `.lir` files, by name.
fn expand(path: &Path) -> Outcome<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let refuse = |why: &dyn Display| {
        Diagnostic::unusable(format!("cannot read {}: {why}", path.display())).emit()
    };
    let listed: io::Result<Vec<_>> =
        fs::read_dir(path).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut paths = listed.map_err(|error| refuse(&error))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "lir"));
    paths.sort();
    if paths.is_empty() { Err(refuse(&"the directory has no .lir file")) } else { Ok(paths) }
}

pub(crate) fn parse_error<'a>(input: &'a Input, error: &ParseError) -> Diagnostic<'a> {
    let for_hir = "this command reads .lir; `phinch compile --emit lir` makes that from .hir";
    match error.is_syntax() {
        true if input.name.ends_with(".hir") => Diagnostic::unusable(error.message()).note(for_hir),
        true => Diagnostic::unusable(error.message()),
        false => Diagnostic::at_fault(error.message()),
    }
    .mark(input, error.span(), "")
}

impl<'a> Entry<'a> {
    /// An error at the line of `site`.
    pub(crate) fn fault(self, error: &impl Display, site: &Site) -> Diagnostic<'a> {
        Diagnostic::at_fault(error.to_string()).mark(self.input, self.parsed.span(site), "")
    }

    /// The verifier's verdict on the file's own allocation, with each line that plays a part.
    pub(crate) fn rejection(self, error: &verify::Error) -> Diagnostic<'a> {
        let (function, site) = (self.parsed.function(), error.site());
        let diagnostic = Diagnostic::at_fault(error.to_string());
        if let Cause::Move { index: MoveIndex::Inline(index), .. } = *error.cause()
            && let Some(span) = self.parsed.move_span(index)
        {
            return diagnostic.mark(self.input, span, "");
        }
        let Cause::WrongValue { value, location, found, ref path, ref moves, .. } = *error.cause()
        else {
            return self.fault(error, site);
        };
        let place = |location| function.show_location(location);
        let wanted = format!("needs {} in {}", function.show_value(value), place(location));
        let mut marks = vec![(site.clone(), wanted)];
        match found {
            Found::Clobbered { location, by, .. } => {
                marks.push((Site::at(function, by), format!("destroys {}", place(location))));
            }
            Found::Stale { location, safepoint, .. } => {
                let label = format!("this map omits {}", place(location));
                marks.push((Site::at(function, safepoint), label));
            }
            _ => {}
        }
        if let [start, _, ..] = path[..] {
            marks.push((Site::new(function, Some(start), None), "the path starts here".into()));
        }
        let marks = marks.into_iter().map(|(site, label)| (self.parsed.span(&site), label));
        let moves = moves.iter().take(MOVES_SHOWN).filter_map(|&(index, value)| {
            let MoveIndex::Inline(index) = index else { return None };
            let label = format!("what this writes is not {}", function.show_value(value));
            Some((self.parsed.move_span(index)?, label))
        });
        marks.chain(moves).fold(diagnostic, |all, (span, label)| all.mark(self.input, span, label))
    }
}

/// Prints the first few `faults`, which are one for each function that failed.
pub(crate) fn report(mut faults: Vec<Diagnostic<'_>>, functions: usize) -> Outcome {
    let failed = faults.len();
    faults.truncate(FAULTS_SHOWN);
    if failed > 0 && functions > 1 {
        let total = Diagnostic::at_fault(format!("{failed} of {functions} functions failed"));
        faults.push(match failed > FAULTS_SHOWN {
            true => total.note(format!("the first {FAULTS_SHOWN} are shown")),
            false => total,
        });
    }
    emit_all(faults)
}

pub(crate) fn count(stats: &mut Stats, function: &Function, allocation: &Allocation) {
    let added = allocation.counts();
    let counts = [
        ("functions", 1),
        ("blocks", function.block_count()),
        ("instructions", function.instruction_count()),
        ("values", function.value_count()),
        ("moves", added.moves),
        ("loads", added.loads),
        ("stores", added.stores),
        ("constants", added.constants),
        ("map_entries", allocation.map_entries.len()),
    ];
    counts.into_iter().for_each(|(name, count)| stats.count(name, count));
}
