//! A module's state, and calls into and out of its code.

use crate::Module;
use crate::declarations::{Initial, all};
use crate::helper::{BUILT_IN, Helper};
use crate::layout::repr;
use crate::memory::Memory;
use anyhow::{Context, Result, bail, ensure};
use phinch::hir::{Datum, FuncId, Stop};
use phinch::jit::{Program, Runtime};
use std::fmt;
use wasmparser::{ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, Import, Operator};

/// What a module may import.
pub trait Host {
    /// Whether there is such a function.
    fn has_function(&self, module: &str, name: &str) -> bool;

    /// Runs an imported function. It is given the instance's memory.
    fn call(
        &mut self,
        name: &str,
        memory: &mut [u8],
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Stop>;

    /// The value of an imported constant.
    fn global(&self, _module: &str, _name: &str) -> Option<Datum> {
        None
    }
}

/// An import that the host lacks, or that would share state with another module.
#[derive(Debug)]
pub struct Unlinkable(String);

impl Unlinkable {
    pub(crate) fn new(import: &Import<'_>) -> Self {
        Self(format!("{}.{}", import.module, import.name))
    }
}

impl fmt::Display for Unlinkable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot import `{}`", self.0)
    }
}

impl std::error::Error for Unlinkable {}

/// A module with its memory, globals and tables.
pub struct Instance<'a, H> {
    /// What its imports call.
    pub host: H,
    state: State<'a>,
}

pub(crate) struct State<'a> {
    pub(crate) module: &'a Module<'a>,
    pub(crate) memory: Memory,
    pub(crate) tables: Vec<Vec<u32>>,
    /// The segments. One that is dropped is empty.
    pub(crate) elements: Vec<Vec<u32>>,
    pub(crate) data: Vec<&'a [u8]>,
}

impl<'a, H: Host> Instance<'a, H> {
    /// Initialises the module's state, and runs its start function.
    pub fn new(module: &'a Module<'a>, host: H) -> Result<Self> {
        let declared = &module.declarations;
        let mut imports = declared.function_imports.iter();
        if let Some(import) = imports.find(|it| !host.has_function(it.module, it.name)) {
            bail!(Unlinkable::new(import));
        }
        let (pages, most_pages) = declared.memory.map_or((0, None), |it| (it.initial, it.maximum));
        let memory = Memory::new(declared.layout(), pages, most_pages)?;
        let (tables, data) = (vec![Vec::new(); declared.tables.len()], declared.data.iter());
        let data = data.map(|segment| segment.data).collect();
        let mut state = State { module, memory, tables, elements: Vec::new(), data };
        state.set_words(&host)?;
        state.apply_segments()?;
        let mut instance = Self { host, state };
        if let Some(start) = declared.start {
            instance.run(start, &[])?;
        }
        Ok(instance)
    }

    /// Calls an exported function. A reference is an `i32`: 0 for null, or else its number plus 1.
    pub fn call(&mut self, name: &str, arguments: &[Datum]) -> Result<Vec<Datum>> {
        self.run(self.export(ExternalKind::Func, name)?, arguments)
    }

    /// The value of an exported global.
    pub fn global(&mut self, name: &str) -> Result<Datum> {
        let index = self.export(ExternalKind::Global, name)?;
        let (ty, _) = self.state.module.declarations.globals[index as usize];
        Ok(Datum::from_bits(repr(ty.content_type), self.state.global(index)))
    }

    fn export(&self, kind: ExternalKind, name: &str) -> Result<u32> {
        let mut exports = self.state.module.declarations.exports.iter();
        let export = exports.find(|export| export.kind == kind && export.name == name);
        Ok(export.with_context(|| format!("`{name}` is not exported"))?.index)
    }

    fn run(&mut self, function: u32, arguments: &[Datum]) -> Result<Vec<Datum>> {
        let Module { declarations, program, .. } = self.state.module;
        // Compiled code indexes arrays with a function reference, and does not check it.
        for (ty, argument) in declarations.type_of(function).ty.params().iter().zip(arguments) {
            let is_known = argument.bits() <= declarations.functions.len() as u64;
            ensure!(*ty != wasmparser::ValType::FUNCREF || is_known, "{argument} is no function");
        }
        let arguments = [&[Datum::Ptr(self.state.memory.base() as u64)], arguments].concat();
        Ok(program.call(self, declarations.function_id(function), &arguments)?)
    }
}

impl<H: Host> Runtime for Instance<'_, H> {
    fn call(
        &mut self,
        _: &Program,
        callee: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        if let Some(&(helper, ..)) = Helper::ALL.get(callee.index()) {
            let words = Vec::from_iter(arguments.iter().map(|word| word.bits() as u32));
            let result = self.state.help(helper, &words)?;
            return Ok(Vec::from_iter(result.map(|word| Datum::I32(word as i32))));
        }
        let imports = &self.state.module.declarations.function_imports;
        let import = imports[callee.index() - BUILT_IN];
        self.host.call(import.name, self.state.memory.bytes(), &arguments[1..])
    }
}

impl State<'_> {
    /// Fills in all that lies below the memory.
    fn set_words(&mut self, host: &impl Host) -> Result<()> {
        let declared = &self.module.declarations;
        let layout = declared.layout();
        for function in 0..layout.functions {
            let (reference, number) = (function as i32 + 1, declared.type_of(function).number);
            *self.memory.word(layout.addresses() + 8 * reference) =
                self.module.address(function).to_le_bytes();
            *self.memory.word(layout.type_numbers() + 4 * reference) = number.to_le_bytes();
        }
        for (index, (ty, initial)) in (0..).zip(&declared.globals) {
            let bits = match initial {
                Initial::Expression(expression) => self.evaluate(expression)?,
                Initial::Import(import) => {
                    let ty = ty.content_type;
                    let value = host.global(import.module, import.name);
                    let value = value.filter(|it| it.repr() == repr(ty) && !ty.is_reference_type());
                    value.ok_or_else(|| Unlinkable::new(import))?.bits()
                }
            };
            *self.memory.word(layout.global(index)) = bits.to_le_bytes();
        }
        for (index, table) in (0..).zip(&declared.tables) {
            self.grow_table(index, 0, table.initial as u32).context("a table is too long")?;
        }
        Ok(())
    }

    fn apply_segments(&mut self) -> Result<()> {
        let declared = &self.module.declarations;
        for (index, segment) in (0..).zip(&declared.elements) {
            let references: Vec<u32> = match segment.items.clone() {
                ElementItems::Functions(list) => all(list)?.iter().map(|index| index + 1).collect(),
                ElementItems::Expressions(_, list) => {
                    let list = list.into_iter().map(|item| Ok(self.evaluate(&item?)? as u32));
                    list.collect::<Result<_>>()?
                }
            };
            let count = references.len() as u32;
            self.elements.push(references);
            if let ElementKind::Active { table_index, offset_expr } = &segment.kind {
                let (table, to) = (table_index.unwrap_or(0), self.evaluate(offset_expr)? as u32);
                self.help(Helper::TableInit, &[table, index, to, 0, count])?;
            }
            if !matches!(segment.kind, ElementKind::Passive) {
                self.help(Helper::ElemDrop, &[index])?;
            }
        }
        for (index, segment) in (0..).zip(&declared.data) {
            if let DataKind::Active { offset_expr, .. } = &segment.kind {
                let to = self.evaluate(offset_expr)? as u32;
                self.help(Helper::MemoryInit, &[index, to, 0, segment.data.len() as u32])?;
                self.help(Helper::DataDrop, &[index])?;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, expression: &ConstExpr<'_>) -> Result<u64> {
        Ok(match expression.get_operators_reader().read()? {
            Operator::I32Const { value } => value as u64,
            Operator::I64Const { value } => value as u64,
            Operator::F32Const { value } => value.bits().into(),
            Operator::F64Const { value } => value.bits(),
            Operator::RefNull { .. } => 0,
            Operator::RefFunc { function_index } => (function_index + 1).into(),
            Operator::GlobalGet { global_index } => self.global(global_index),
            operator => unreachable!("the validator refuses {operator:?} in a constant"),
        })
    }

    fn global(&mut self, index: u32) -> u64 {
        u64::from_le_bytes(*self.memory.word(self.module.declarations.layout().global(index)))
    }
}
