//! What needs an operating system: recording functions, and standard error.

extern crate std;

use crate::adapter::to_text;
use alloc::format;
use alloc::string::{String, ToString};
use regalloc2::{Function, MachineEnv};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};
use std::{env, fmt, fs};

static DIRECTORY: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| env::var_os("PHINCH_RECORD").filter(|it| !it.is_empty()).map(PathBuf::from));

/// Writes `func` to the directory that `PHINCH_RECORD` names, if any, and returns the file's path.
///
/// regalloc2 is never told a function's name. A hash of the text takes its place, so that the names
/// depend on neither threads nor order, and equal functions share a file.
pub(crate) fn record<F: Function>(func: &F, env: &MachineEnv) -> Option<String> {
    let directory = DIRECTORY.as_deref()?;
    let text = to_text(func, env, "f").ok()?;
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    let name = format!("f{:016x}", hasher.finish());
    let path = directory.join(&name).with_extension("lir");
    let text = text.replacen("func @f", &format!("func @{name}"), 1);
    match fs::create_dir_all(directory).and_then(|()| write_once(&path, &text)) {
        Ok(()) => Some(path.display().to_string()),
        Err(error) => {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| report(format_args!("cannot record {}: {error}", path.display())));
            None
        }
    }
}

/// Threads and processes that race here all write the same bytes to the same offsets, and none
/// truncates. So the file is whole once any of them returns, even if an earlier run was cut short.
fn write_once(path: &Path, text: &str) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.len() == text.len() as u64 => return Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    fs::File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?
        .write_all(text.as_bytes())
}

/// Logs an error, or prints it where no logger listens.
pub(crate) fn report(message: fmt::Arguments<'_>) {
    if log::log_enabled!(log::Level::Error) {
        log::error!("phinch: {message}");
    } else {
        _ = writeln!(io::stderr(), "phinch: {message}");
    }
}
