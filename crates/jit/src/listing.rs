//! Disassembly, annotated from the tables that the runtime itself reads.

use crate::Code;
use crate::code::Symbol;
use crate::error::label;
use crate::tables::{Origin, Request, Site};
use crate::target::{disassemble, place_name};
use phinch_hir::{Environment, Exit, FuncId};
use std::collections::BTreeMap;
use std::fmt::Write;

impl Code {
    /// The instructions, one a line, with their callees, traps, reference maps and frame states.
    pub fn disassemble(&self, env: &Environment) -> String {
        let metadata = &self.metadata;
        let symbols: BTreeMap<_, _> =
            metadata.relocations.iter().map(|it| (it.offset, it.symbol)).collect();
        let origins: BTreeMap<_, _> = metadata.tables.origins().collect();
        let mut text = format!("{}:\n", label(&self.name));
        let instructions = &self.bytes[..self.instruction_bytes as usize];
        let name = |offset, addend| Some(symbol_name(env, *symbols.get(&offset)?, addend));
        for (range, instruction) in disassemble(instructions, name) {
            let is_request = symbols.range(range.clone()).any(|it| *it.1 == Symbol::Service);
            let mut notes = Vec::new();
            if let Some(site) = metadata.tables.site(range.end - 1) {
                notes.extend(is_request.then(|| request(env, site)));
                notes.extend(map(site));
            }
            origins.range(range.clone()).for_each(|(_, &it)| origin(it, &mut notes));
            _ = match notes.is_empty() {
                true => writeln!(text, "{:6x}: {instruction}", range.start),
                false => {
                    writeln!(text, "{:6x}: {instruction:40} ; {}", range.start, notes.join("; "))
                }
            };
        }
        let data = instructions.len().next_multiple_of(8);
        let words = self.bytes.get(data..).unwrap_or_default().as_chunks().0;
        for (offset, &word) in (data..).step_by(8).zip(words) {
            _ = writeln!(text, "{offset:6x}: .quad {:#x}", u64::from_le_bytes(word));
        }
        text
    }
}

fn function_name(env: &Environment, function: FuncId) -> String {
    match function.index() < env.function_ids().len() {
        true => label(env.function_name(function)),
        false => format!("function {}", function.index()),
    }
}

fn symbol_name(env: &Environment, symbol: Symbol, addend: i64) -> String {
    match symbol {
        Symbol::State => crate::state::field_name(addend as usize).into(),
        Symbol::Service => "runtime".into(),
        Symbol::Callee(function) | Symbol::Address(function) => function_name(env, function),
    }
}

fn origin(origin: Origin, notes: &mut Vec<String>) {
    notes.extend(origin.trap.map(|code| format!("trap: {code}")));
    notes.extend(origin.position.map(|position| format!("at {position}")));
}

fn map(site: Site<'_>) -> Option<String> {
    let derived =
        site.derived().map(|(it, base)| format!("{} in {}", place_name(it), place_name(base)));
    let entries: Vec<_> = site.references().map(place_name).chain(derived).collect();
    (!entries.is_empty()).then(|| format!("roots: {}", entries.join(", ")))
}

fn request(env: &Environment, site: Site<'_>) -> String {
    let (request, values) = site.request();
    let values: Vec<_> = values.map(|it| format!("{} {}", it.0.name(), place_name(it.1))).collect();
    let kind_name = |kind| env.types().kind_name(kind).unwrap_or("?").escape_debug();
    let what = match request {
        Request::Poll => return "poll".into(),
        Request::Allocate { kind, .. } => format!("new {}", kind_name(kind)),
        Request::Box { kind, .. } => format!("box {}", kind_name(kind)),
        Request::Deoptimize(Exit::Resume(it)) => format!("resume {}", function_name(env, it)),
        Request::Deoptimize(Exit::Deoptimize(id)) => format!("deoptimize {id}"),
        Request::Deoptimize(exit) => format!("{exit:?}"),
    };
    format!("{what}({})", values.join(", "))
}
