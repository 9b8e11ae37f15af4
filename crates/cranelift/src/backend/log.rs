//! `PHINCH_LOG`: one line for each function. A log that cannot be written never stops a compiler.

use super::Refusal;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
    File::options().append(true).create(true).open(std::env::var_os("PHINCH_LOG")?).ok()
});

pub(crate) fn log(name: &dyn Display, refusal: Option<&Refusal>) {
    let Some(mut file) = LOG.as_ref() else { return };
    // The name must stay one word, and the reason one line.
    let mut name = name.to_string().replace(|it: char| it.is_whitespace() || it.is_control(), "_");
    if name.is_empty() {
        name.push('_');
    }
    let line = match refusal {
        None => format!("phinch {name}\n"),
        Some(reason) => {
            format!("cranelift {name} {}\n", reason.to_string().replace(char::is_control, " "))
        }
    };
    // In one write, so that the lines of threads and processes do not mix.
    _ = file.write_all(line.as_bytes());
}
