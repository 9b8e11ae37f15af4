//! How a command ends: its result on standard output, and its exit status.

use crate::diagnostic::Diagnostic;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// Why a command stopped, from least to most grave. Whatever there is to say has been said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Failure {
    /// Nobody reads the result any more, which is no fault.
    ClosedPipe,
    /// The input was read and is at fault: rejected, unsolvable, trapped.
    AtFault,
    /// Bad usage, or a file that cannot be read, parsed or written.
    Unusable,
}

impl Failure {
    pub(crate) fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Self::ClosedPipe => 0,
            Self::AtFault => 1,
            Self::Unusable => 2,
        })
    }
}

/// Writes what was made from `input` to a file, which must be another.
pub(crate) fn write(path: &Path, input: &Path, bytes: &[u8]) -> Outcome {
    let refuse = |why: &dyn Display| {
        Diagnostic::unusable(format!("cannot write {}: {why}", path.display())).emit()
    };
    if matches!((path.canonicalize(), input.canonicalize()), (Ok(one), Ok(other)) if one == other) {
        return Err(refuse(&"it is the input"));
    }
    std::fs::write(path, bytes).map_err(|error| refuse(&error))
}

/// Writes to standard output. Unlike `print!`, it does not panic on a closed pipe or a full disk.
pub(crate) fn print(result: impl Display) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    write!(out, "{result}").and_then(|()| out.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Diagnostic::unusable(format!("cannot write the result: {error}")).emit(),
    })
}
