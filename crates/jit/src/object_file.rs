//! Writes code as an ELF object, to link with C.

use crate::code::{Symbol, add_to_field};
use crate::state::State;
use crate::target::{FUNCTION_ALIGNMENT, elf};
use crate::{Code, Error};
use object::write::{self, Object, StandardSection, SymbolId, SymbolSection};
use object::{BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolKind, SymbolScope};
use phinch_hir::{Environment, FuncId};
use std::collections::HashMap;

/// A relocatable ELF object with a global symbol for each function of `code`, under its own name.
/// Any other function that they call is left for the linker to find.
///
/// There is no runtime: a trap is an illegal instruction, `poll` does nothing, the stack has no
/// limit but the system's, and code that allocates, deoptimises or names an object is refused.
/// To run on other machines, compile with [`Options::portable`](crate::Options::portable).
pub fn object_file(env: &Environment, code: &[Code]) -> Result<Vec<u8>, Error> {
    let mut writer = Writer::new(env);
    code.iter().try_for_each(|code| writer.add(code))?;
    writer.object.write().map_err(Error::internal)
}

struct Writer<'a> {
    env: &'a Environment,
    object: Object<'static>,
    state: SymbolId,
    service: SymbolId,
    functions: HashMap<FuncId, SymbolId>,
}

fn symbol(name: &str, kind: SymbolKind, scope: SymbolScope) -> write::Symbol {
    let (section, flags) = (SymbolSection::Undefined, object::SymbolFlags::None);
    write::Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

impl<'a> Writer<'a> {
    fn new(env: &'a Environment) -> Self {
        let mut object = Object::new(BinaryFormat::Elf, elf::ARCHITECTURE, Endianness::Little);
        // Without this section, linkers make the stack executable.
        object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
        let [text, zeros] = [StandardSection::Text, StandardSection::UninitializedData]
            .map(|section| object.section_id(section));
        let local = |name, kind| symbol(name, kind, SymbolScope::Compilation);
        let state = object.add_symbol(local("phinch.state", SymbolKind::Data));
        object.add_symbol_bss(state, zeros, size_of::<State>() as u64, 8);
        let service = object.add_symbol(local("phinch.trap", SymbolKind::Text));
        object.add_symbol_data(service, text, elf::TRAP, 1);
        Self { env, object, state, service, functions: HashMap::new() }
    }

    fn function(&mut self, function: FuncId) -> Result<SymbolId, Error> {
        let name = self.env.function_name(function);
        if name.is_empty() || name.contains('\0') {
            return Err(Error::refused(name, None, "no symbol can have this name"));
        }
        let add = || self.object.add_symbol(symbol(name, SymbolKind::Text, SymbolScope::Dynamic));
        Ok(*self.functions.entry(function).or_insert_with(add))
    }

    fn add(&mut self, code: &Code) -> Result<(), Error> {
        let refuse = |reason| Err(Error::refused(&code.name, None, reason));
        let is_declared = |it: &FuncId| it.index() < self.env.function_ids().len();
        let declared = |it| Some(it).filter(is_declared).map(|it| self.env.signature_of(it));
        if code.assumed.first_broken(declared).is_some() {
            return refuse("it was compiled for another environment");
        }
        if code.needs.runtime {
            return refuse(
                "it needs a runtime: it allocates, names an object, or has a `resume` or `deoptimize` exit",
            );
        }
        let own = self.function(code.function())?;
        if !self.object.symbol(own).is_undefined() {
            return refuse("its code is given twice");
        }
        let text = self.object.section_id(StandardSection::Text);
        let start = self.object.add_symbol_data(own, text, &code.bytes, FUNCTION_ALIGNMENT as u64);
        for relocation in &code.metadata.relocations {
            let (symbol, r_type) = match relocation.symbol {
                Symbol::State => (self.state, elf::DATA),
                Symbol::Service => (self.service, elf::CALL),
                Symbol::Callee(function) => (self.function(function)?, elf::CALL),
                Symbol::Address(function) => (self.function(function)?, elf::ADDRESS),
            };
            let bytes = &mut self.object.section_mut(text).data_mut()[start as usize..];
            let held = add_to_field(bytes, relocation.offset, 0);
            if r_type == elf::ADDRESS {
                elf::load_address(bytes, relocation.offset);
            }
            let relocation = write::Relocation {
                offset: start + u64::from(relocation.offset),
                symbol,
                addend: i64::from(held) - 4,
                flags: RelocationFlags::Elf { r_type },
            };
            self.object.add_relocation(text, relocation).map_err(Error::internal)?;
        }
        Ok(())
    }
}
