//! Reads the files named on the command line.

use crate::diagnostic::Diagnostic;
use std::path::Path;
use std::{fs, io};

/// The text of one file.
#[derive(Debug)]
pub(crate) struct Input {
    /// What diagnostics call it.
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub(crate) fn read(path: &Path) -> Result<Self, Diagnostic<'static>> {
        let (name, text) = match path == "-" {
            true => ("<stdin>".into(), io::read_to_string(io::stdin())),
            false => (path.display().to_string(), fs::read_to_string(path)),
        };
        match text {
            Ok(text) => Ok(Self { name, text }),
            Err(error) => Err(Diagnostic::unusable(format!("cannot read {name}: {error}"))),
        }
    }
}
