//! `PHINCH_LOG`, which has a line for each function, and `PHINCH_CLIF`, which has its text. A log
//! that cannot be written never stops a compiler.

use super::Refusal;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

static LOG: LazyLock<Option<File>> = LazyLock::new(|| open("PHINCH_LOG"));
static TEXTS: LazyLock<Option<File>> = LazyLock::new(|| open("PHINCH_CLIF"));

fn open(variable: &str) -> Option<File> {
    File::options().append(true).create(true).open(std::env::var_os(variable)?).ok()
}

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

/// Appends the function with its target and settings, as one of Cranelift's file tests.
pub(super) fn log_text(func: &Function, isa: &dyn TargetIsa) {
    let Some(mut file) = TEXTS.as_ref() else { return };
    let shared: String = isa.flags().iter().map(|value| format!(" {value}")).collect();
    let own: String = isa.isa_flags().iter().map(|value| format!(" {value}")).collect();
    let text = format!("test compile\nset{shared}\ntarget {}{own}\n\n{func}\n", isa.triple());
    _ = file.write_all(text.as_bytes());
}
