//! Reads the files named on the command line.

use crate::diagnostic::Diagnostic;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Hir,
    Lir,
}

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
        let (name, bytes) = match path == "-" {
            true => ("<stdin>".into(), read_standard_input()),
            false => (path.display().to_string(), fs::read(path)),
        };
        let refuse = |why| Diagnostic::unusable(format!("cannot read {name}: {why}"));
        let bytes = bytes.map_err(|error| refuse(error.to_string()))?;
        let text = String::from_utf8(bytes).map_err(|error| {
            let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = before.split(|&byte| byte == b'\n').count();
            refuse(format!("line {line} is not UTF-8")).note("save the file as UTF-8")
        })?;
        Ok(Self { name, text })
    }

    /// By the file's extension, or else by whether it declares a machine.
    pub(crate) fn format(&self) -> Format {
        let opens_machine = |line: &str| {
            let rest = line.trim_start_matches('\u{feff}').trim_start().strip_prefix("machine");
            rest.is_some_and(|rest| rest.trim_start().starts_with('{'))
        };
        match Path::new(&self.name).extension().and_then(|it| it.to_str()) {
            Some("hir") => Format::Hir,
            Some("lir") => Format::Lir,
            _ if self.text.split(['\n', '\r']).any(opens_machine) => Format::Lir,
            _ => Format::Hir,
        }
    }
}

fn read_standard_input() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}
