//! Writes code as an ELF object, to link with C.

use crate::backend::support;
use crate::code::{Code, Symbol};
use crate::error::Error;
use crate::isa::Elf;
use crate::loader::FUNCTION_ALIGNMENT;
use crate::state::StateField;
use crate::target::Target;
use crate::unwind::Section;
use object::write::{self, Object, StandardSection, SymbolId, SymbolSection};
use object::{BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolKind, SymbolScope};
use phinch_hir::{Environment, FuncId};
use std::collections::HashMap;

/// A relocatable ELF object with a global symbol for each function of `code`, under its own name.
/// Any other function that they call is left for the linker to find.
///
/// There is no runtime: a trap is an illegal instruction, `poll` does nothing, the stack has no
/// limit but the system's, and code that allocates, deoptimises, throws, catches, names an object or tests for a
/// subclass is refused. So is code for a target other than Linux, or for two targets.
/// Code with [unwind tables](crate::Options::unwind_tables) has them in `.eh_frame`.
/// To run on other machines, compile with [`Options::portable`](crate::Options::portable).
pub fn object_file(env: &Environment, code: &[Code]) -> Result<Vec<u8>, Error> {
    let target = code.first().map(Code::target).or(Target::HOST).unwrap_or(Target::X64Linux);
    let mut writer = Writer::new(env, target);
    code.iter().try_for_each(|code| writer.add(code))?;
    writer.add_unwind_tables()?;
    writer.object.write().map_err(Error::internal)
}

struct Writer<'a> {
    env: &'a Environment,
    target: Target,
    elf: &'static Elf,
    object: Object<'static>,
    state: SymbolId,
    service: SymbolId,
    functions: HashMap<FuncId, SymbolId>,
    frames: Section,
    /// Each field of that which has a function's address, and the function's offset.
    framed: Vec<(usize, u64)>,
}

fn symbol(name: &str, kind: SymbolKind, scope: SymbolScope) -> write::Symbol {
    let (section, flags) = (SymbolSection::Undefined, object::SymbolFlags::None);
    write::Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

impl<'a> Writer<'a> {
    fn new(env: &'a Environment, target: Target) -> Self {
        let elf = &support(target).isa.elf;
        let mut object = Object::new(BinaryFormat::Elf, elf.architecture, Endianness::Little);
        // Without this section, linkers make the stack executable.
        object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
        let [text, zeros] = [StandardSection::Text, StandardSection::UninitializedData]
            .map(|section| object.section_id(section));
        let local = |name, kind| symbol(name, kind, SymbolScope::Compilation);
        let state = object.add_symbol(local("phinch.state", SymbolKind::Data));
        object.add_symbol_bss(state, zeros, StateField::BYTES as u64, StateField::ALIGNMENT as u64);
        let service = object.add_symbol(local("phinch.trap", SymbolKind::Text));
        object.add_symbol_data(service, text, elf.trap, 4);
        let (frames, framed) = (Section::new(support(target).convention, true), Vec::new());
        Self { env, target, elf, object, state, service, functions: HashMap::new(), frames, framed }
    }

    fn add_unwind_tables(&mut self) -> Result<(), Error> {
        if self.framed.is_empty() {
            return Ok(());
        }
        let object = &mut self.object;
        let section =
            object.add_section(Vec::new(), b".eh_frame".into(), SectionKind::ReadOnlyData);
        object.append_section_data(section, &self.frames.bytes, 8);
        // A function's own symbol could be replaced by another library's.
        let text = object.section_id(StandardSection::Text);
        let (symbol, flags) =
            (object.section_symbol(text), RelocationFlags::Elf { r_type: self.elf.relative });
        self.framed.iter().try_for_each(|&(field, start)| {
            let relocation =
                write::Relocation { offset: field as u64, symbol, addend: start as i64, flags };
            object.add_relocation(section, relocation).map_err(Error::internal)
        })
    }

    fn function(&mut self, function: FuncId) -> Result<SymbolId, Error> {
        let name = self.env.function_name(function);
        if name.is_empty() || name.contains('\0') {
            return Err(Error::refused(name, None, "no symbol can have this name"));
        }
        if name.contains('@') {
            let reason = "a linker would take the `@` in its name for the start of a version";
            return Err(Error::refused(name, None, reason));
        }
        let add = || self.object.add_symbol(symbol(name, SymbolKind::Text, SymbolScope::Dynamic));
        Ok(*self.functions.entry(function).or_insert_with(add))
    }

    fn add(&mut self, code: &Code) -> Result<(), Error> {
        let refuse = |reason: &str| Err(Error::refused(&code.name, None, reason));
        let is_declared = |it: &FuncId| it.index() < self.env.function_ids().len();
        let declared = |it| Some(it).filter(is_declared).map(|it| self.env.signature_of(it));
        if code.assumed.first_broken(declared).is_some() {
            return refuse("it was compiled for another environment");
        }
        if !matches!(code.target, Target::X64Linux | Target::Aarch64Linux) {
            return refuse(&format!("object files are ELF, which {} does not use", code.target));
        }
        if code.target != self.target {
            return refuse(&format!("it is for {}, and the rest for {}", code.target, self.target));
        }
        if code.foreign.is_some() {
            return refuse("it was compiled with `Options::foreign`, and its tables would be lost");
        }
        if code.is_shared {
            return refuse("it was compiled with `Options::shared`, and C pins no register");
        }
        if let Some((because, inst)) = code.needs.runtime {
            let reason = format!("it needs a runtime, since it {because}");
            return Err(Error::refused(&code.name, inst, reason));
        }
        let own = self.function(code.function())?;
        if !self.object.symbol(own).is_undefined() {
            return refuse("its code is given twice");
        }
        let text = self.object.section_id(StandardSection::Text);
        let start = self.object.add_symbol_data(own, text, &code.bytes, FUNCTION_ALIGNMENT as u64);
        if let Some(program) = &code.unwind_program {
            self.framed.push((self.frames.add(0, code.instruction_bytes, program), start));
        }
        for &relocation in &code.relocations {
            let symbol = match relocation.symbol {
                Symbol::State(_) => self.state,
                Symbol::Service => self.service,
                Symbol::Callee(function)
                | Symbol::Address(function)
                | Symbol::Word(function)
                | Symbol::TableEntry(function) => self.function(function)?,
            };
            let bytes = &mut self.object.section_mut(text).data_mut()[start as usize..];
            for it in (self.elf.relocate)(bytes, relocation) {
                let (offset, flags) =
                    (start + u64::from(it.offset), RelocationFlags::Elf { r_type: it.kind });
                let relocation = write::Relocation { offset, symbol, addend: it.addend, flags };
                self.object.add_relocation(text, relocation).map_err(Error::internal)?;
            }
        }
        Ok(())
    }
}
