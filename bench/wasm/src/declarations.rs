//! All of a module but its code: reading it, and declaring it to Phinch.

use crate::helper::{BUILT_IN, Helper, Native};
use crate::instance::Unlinkable;
use crate::layout::{Layout, repr};
use crate::regions::Part;
use anyhow::{Result, bail};
use phinch::hir::{Environment, FuncId, Signature, SignatureId, Type};
use std::collections::HashMap;
use wasmparser::{
    ConstExpr, Data, Element, Export, FuncToValidate, FuncType, FunctionBody, GlobalType, Import,
    KnownCustom, MemoryType, Name, NameSectionReader, Parser, Payload, TableType, TypeRef, ValType,
    ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

pub(crate) const FEATURES: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD);

pub(crate) struct FunctionType {
    pub(crate) ty: FuncType,
    pub(crate) signature: SignatureId,
    /// The same for equal types, and never 0.
    pub(crate) number: u32,
}

/// All of a module but its code. Imports come first in each list.
#[derive(Default)]
pub(crate) struct Declarations<'a> {
    pub(crate) types: Vec<FunctionType>,
    /// The index of each function's type.
    pub(crate) functions: Vec<u32>,
    pub(crate) function_imports: Vec<Import<'a>>,
    pub(crate) globals: Vec<(GlobalType, Initial<'a>)>,
    pub(crate) tables: Vec<TableType>,
    pub(crate) memory: Option<MemoryType>,
    pub(crate) elements: Vec<Element<'a>>,
    pub(crate) data: Vec<Data<'a>>,
    pub(crate) exports: Vec<Export<'a>>,
    pub(crate) start: Option<u32>,
    pub(crate) names: HashMap<u32, &'a str>,
}

/// Where a global's first value comes from.
pub(crate) enum Initial<'a> {
    Import(Import<'a>),
    Expression(ConstExpr<'a>),
}

pub(crate) type Body<'a> = (FuncToValidate<ValidatorResources>, FunctionBody<'a>);

impl<'a> Declarations<'a> {
    /// Validates all but the bodies, and returns those.
    pub(crate) fn read(bytes: &'a [u8]) -> Result<(Self, Environment, Vec<Body<'a>>)> {
        let (mut declarations, mut env) = (Self::default(), Environment::default());
        Part::declare_all(&mut env)?;
        let (mut parser, mut bodies) = (Parser::new(0), Vec::new());
        parser.set_features(FEATURES);
        let mut validator = Validator::new_with_features(FEATURES);
        for payload in parser.parse_all(bytes) {
            let payload = payload?;
            match validator.payload(&payload)? {
                ValidPayload::Func(function, body) => bodies.push((function, body)),
                _ => declarations.read_section(payload, &mut env)?,
            }
        }
        declarations.declare_functions(&mut env)?;
        Ok((declarations, env, bodies))
    }

    fn read_section(&mut self, section: Payload<'a>, env: &mut Environment) -> Result<()> {
        match section {
            Payload::TypeSection(types) => {
                let mut numbers = HashMap::new();
                for ty in types.into_iter_err_on_gc_types() {
                    let (ty, next) = (ty?, numbers.len() as u32 + 1);
                    let number = *numbers.entry(ty.clone()).or_insert(next);
                    let signature = env.declare_signature(signature(&ty));
                    self.types.push(FunctionType { ty, signature, number });
                }
            }
            Payload::ImportSection(imports) => {
                imports.into_imports().try_for_each(|import| self.import(import?))?;
            }
            Payload::FunctionSection(types) => self.functions.extend(all(types)?),
            Payload::TableSection(tables) => {
                self.tables.extend(all(tables)?.iter().map(|it| it.ty))
            }
            Payload::MemorySection(memories) => self.memory = all(memories)?.pop(),
            Payload::GlobalSection(globals) => {
                for global in all(globals)? {
                    self.globals.push((global.ty, Initial::Expression(global.init_expr)));
                }
            }
            Payload::ExportSection(exports) => self.exports = all(exports)?,
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(elements) => self.elements = all(elements)?,
            Payload::DataSection(data) => self.data = all(data)?,
            Payload::CustomSection(section) => {
                if let KnownCustom::Name(names) = section.as_known() {
                    self.read_names(names);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn import(&mut self, import: Import<'a>) -> Result<()> {
        match import.ty {
            TypeRef::Func(ty) => {
                self.functions.push(ty);
                self.function_imports.push(import);
            }
            TypeRef::Global(ty) if !ty.mutable => {
                self.globals.push((ty, Initial::Import(import)));
            }
            _ => bail!(Unlinkable::new(&import)),
        }
        Ok(())
    }

    /// The specification says to pass over faults in a custom section.
    fn read_names(&mut self, section: NameSectionReader<'a>) {
        for names in section.map_while(Result::ok) {
            if let Name::Function(names) = names {
                self.names
                    .extend(names.into_iter().map_while(Result::ok).map(|it| (it.index, it.name)));
            }
        }
    }

    /// The helpers come first, then the C library's, and then the module's functions.
    fn declare_functions(&self, env: &mut Environment) -> Result<()> {
        for (helper, ..) in Helper::ALL {
            env.declare_runtime_function(&format!("{helper:?}"), helper.signature())?;
        }
        for native in Native::ALL {
            env.declare_runtime_function(&format!("{native:?}"), native.signature())?;
        }
        for (index, &ty) in (0..).zip(&self.functions) {
            let name = format!("{}#{index}", self.names.get(&index).unwrap_or(&""));
            let signature = env.signature(self.types[ty as usize].signature).clone();
            if (index as usize) < self.function_imports.len() {
                env.declare_runtime_function(&name, signature)?;
            } else {
                env.declare_function(&name, signature)?;
            }
        }
        Ok(())
    }

    pub(crate) fn helper_id(&self, helper: Helper) -> FuncId {
        FuncId::new(helper as usize)
    }

    pub(crate) fn function_id(&self, index: u32) -> FuncId {
        FuncId::new(BUILT_IN + index as usize)
    }

    pub(crate) fn native_id(&self, native: Native) -> FuncId {
        FuncId::new(Helper::ALL.len() + native as usize)
    }

    pub(crate) fn type_of(&self, function: u32) -> &FunctionType {
        &self.types[self.functions[function as usize] as usize]
    }

    /// Where a table's length and address lie: one that cannot grow never moves.
    pub(crate) fn table_extent(&self, table: u32) -> Part {
        let TableType { initial, maximum, .. } = self.tables[table as usize];
        if maximum == Some(initial) { Part::Fixed } else { Part::Extents }
    }

    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        Layout {
            globals: self.globals.len() as u32,
            tables: self.tables.len() as u32,
            functions: self.functions.len() as u32,
        }
    }
}

fn signature(ty: &FuncType) -> Signature {
    let types = |list: &[ValType]| Vec::from_iter(list.iter().map(|&ty| repr(ty).ty()));
    Signature::new([vec![Type::PTR], types(ty.params())].concat(), types(ty.results())).no_collect()
}

pub(crate) fn all<T>(items: impl IntoIterator<Item = wasmparser::Result<T>>) -> Result<Vec<T>> {
    Ok(items.into_iter().collect::<Result<_, _>>()?)
}
