//! Disassembly, annotated from the tables that the runtime itself reads.

use crate::backend::{Support, support};
use crate::code::{Code, Symbol};
use crate::convention::Registers;
use crate::error::label;
use crate::exit_steps::ExitAction;
use crate::tables::{Landing, Observed, Origin, Place, Request, Site};
use phinch_hir::{Environment, Exit, FuncId, Kind};
use std::collections::BTreeMap;
use std::fmt::Write;

impl Code {
    /// The instructions, one a line, with their callees, traps, reference maps and frame states.
    pub fn disassemble(&self, env: &Environment) -> String {
        let (metadata, Support { convention, isa, .. }) = (&self.metadata, support(self.target));
        let symbols: BTreeMap<_, _> =
            self.relocations.iter().map(|it| (it.offset, it.symbol)).collect();
        let origins: BTreeMap<_, _> = self.origins().into_iter().collect();
        let mut text = format!("{}:\n", label(&self.name));
        let instructions = &self.bytes[..self.instruction_bytes as usize];
        let name = |offset| Some(symbol_name(env, *symbols.get(&offset)?));
        for (range, instruction) in (isa.disassemble)(instructions, &name) {
            let is_request = symbols.range(range.clone()).any(|it| *it.1 == Symbol::Service);
            let mut notes = Vec::new();
            if let Some(site) = metadata.tables.site(range.end - 1) {
                notes.extend(is_request.then(|| request(env, convention.registers, site)));
                notes.extend(map(convention.registers, site));
            }
            if let Some(Landing { handler, invalidated, .. }) = metadata.landing(range.end - 1) {
                notes.extend(handler.map(|offset| format!("if it throws: {offset:x}")));
                notes.extend(invalidated.map(|offset| format!("if invalidated: {offset:x}")));
            }
            origins.range(range.clone()).for_each(|(_, &it)| origin(env, it, &mut notes));
            _ = match notes.is_empty() {
                true => writeln!(text, "{:6x}: {instruction}", range.start),
                false => {
                    writeln!(text, "{:6x}: {instruction:40} ; {}", range.start, notes.join("; "))
                }
            };
        }
        let data = instructions.len().next_multiple_of(8);
        let (words, half) = self.bytes.get(data..).unwrap_or_default().as_chunks();
        for (offset, &word) in (data..).step_by(8).zip(words) {
            _ = writeln!(text, "{offset:6x}: .quad {:#x}", u64::from_le_bytes(word));
        }
        if let Ok(half) = half.try_into() {
            _ = writeln!(
                text,
                "{:6x}: .long {:#x}",
                self.bytes.len() - 4,
                u32::from_le_bytes(half)
            );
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

fn symbol_name(env: &Environment, symbol: Symbol) -> String {
    match symbol {
        Symbol::State(field) => field.name().into(),
        Symbol::Service => "runtime".into(),
        Symbol::Callee(function) | Symbol::Address(function) | Symbol::Word(function) => {
            function_name(env, function)
        }
        Symbol::TableEntry(function) => format!("{}@got", function_name(env, function)),
    }
}

fn origin(env: &Environment, origin: Origin, notes: &mut Vec<String>) {
    notes.extend(origin.trap.map(|code| format!("trap: {code}")));
    notes.extend(origin.inlined.map(|it| format!("from {}", function_name(env, it))));
    notes.extend(origin.position.map(|position| format!("at {position}")));
}

fn place_name(registers: &Registers, place: Place) -> String {
    let name = |index: u8| registers.names[usize::from(index)];
    match place {
        Place::Register(index) => name(index).into(),
        Place::Stack(offset) => format!("[{}+{offset:#x}]", name(registers.stack_pointer)),
        Place::Constant(bits) => format!("{bits:#x}"),
    }
}

fn map(registers: &Registers, site: Site<'_>) -> Option<String> {
    let place_name = |place| place_name(registers, place);
    let derived =
        site.derived().map(|(it, base)| format!("{} in {}", place_name(it), place_name(base)));
    let on_stack = site.stack_references().next().map(|first| {
        format!("{} in stack memory from {}", site.stack_references().count(), place_name(first))
    });
    let entries: Vec<_> =
        site.references().map(place_name).chain(derived).chain(on_stack).collect();
    (!entries.is_empty()).then(|| format!("roots: {}", entries.join(", ")))
}

fn request(env: &Environment, registers: &Registers, site: Site<'_>) -> String {
    let (request, values) = site.request();
    let show = |value: Observed| match value.map(|place| place_name(registers, place)) {
        Observed::Word(repr, place) => format!("{repr} {place}"),
        Observed::Field { base, address } => format!("field {address} in {base}"),
    };
    let values: Vec<_> = values.map(show).collect();
    let what = match request {
        Request::Poll => return "poll".into(),
        Request::Allocate { kind, .. } => format!("new {}", kind_name(env, kind)),
        Request::Box { kind, .. } => format!("box {}", kind_name(env, kind)),
        Request::Deoptimize(exit) => exit_name(env, exit),
        Request::Throw => "throw".into(),
        Request::Leave => return steps(env, site, values),
        Request::Finish => return format!("finish: {}", steps(env, site, values)),
    };
    format!("{what}({})", values.join(", "))
}

/// The objects that the steps make are `#1`, `#2` and so on.
fn steps(env: &Environment, site: Site<'_>, mut list: Vec<String>) -> String {
    let given = list.len();
    let steps = site.exit_steps().map(|step| {
        let operands: Vec<_> = step.operands.iter().map(|&at| list[at].as_str()).collect();
        let text = match step.action {
            ExitAction::Pack(_) => format!("tag({})", operands[0]),
            ExitAction::Box(kind) => format!("box {}({})", kind_name(env, kind), operands[0]),
            ExitAction::Allocate(kind, _) => {
                format!("new {}({})", kind_name(env, kind), operands.join(", "))
            }
            ExitAction::Store { offset, .. } => {
                format!("[{}{offset:+}] = {}", operands[0], operands[1])
            }
            ExitAction::StoreCompressed { offset, .. } => {
                format!("[{}{offset:+}] = compress({})", operands[0], operands[1])
            }
            ExitAction::Choose => format!("select({})", operands.join(", ")),
            ExitAction::Exit(function, exit) => {
                format!(
                    "{}({}) in {}",
                    exit_name(env, exit),
                    operands.join(", "),
                    function_name(env, function)
                )
            }
        };
        if !step.action.has_result() {
            return text;
        }
        let name = format!("#{}", list.len() - given + 1);
        format!("{} = {text}", list.push_mut(name))
    });
    steps.collect::<Vec<_>>().join(", ")
}

fn kind_name(env: &Environment, kind: Kind) -> impl std::fmt::Display {
    env.types().kind_name(kind).unwrap_or("?").escape_debug()
}

fn exit_name(env: &Environment, exit: Exit) -> String {
    match exit {
        Exit::Resume(callee) => format!("resume {}", function_name(env, callee)),
        Exit::Deoptimize(id) => format!("deoptimize {id}"),
        _ => format!("{exit:?}"),
    }
}
