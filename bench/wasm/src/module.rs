//! From a module's bytes to executable code.

use crate::helper::{BUILT_IN, Helper, Native};
use crate::instance::Unlinkable;
use crate::layout::{Layout, repr};
use crate::translate::translate;
use anyhow::{Result, bail};
use phinch::hir::{Environment, FuncId, Signature, SignatureId, Type};
use phinch::jit::{Code, Compiler, Options, PhaseTimes, Program};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use wasmparser::{
    ConstExpr, Data, Element, Export, FuncToValidate, FuncType, FunctionBody, Import, KnownCustom,
    MemoryType, Name, NameSectionReader, Parser, Payload, TableType, TypeRef, ValType,
    ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

/// A compiled module, which borrows its segments and names from its bytes.
pub struct Module<'a> {
    pub(crate) declarations: Declarations<'a>,
    pub(crate) program: Program,
    code_bytes: Vec<usize>,
    times: Times,
}

/// Where the time of [`Module::compile`] went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// Reading and validating the module, and building HIR from it.
    pub translate: Duration,
    /// Placing phis, in `Builder::finish`.
    pub ssa: Duration,
    /// From the checker to machine code.
    pub compiler: PhaseTimes,
    /// Linking the code, and making it executable.
    pub install: Duration,
}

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
    pub(crate) globals: Vec<(ValType, Initial<'a>)>,
    pub(crate) tables: Vec<TableType>,
    pub(crate) memory: Option<MemoryType>,
    pub(crate) elements: Vec<Element<'a>>,
    pub(crate) data: Vec<Data<'a>>,
    pub(crate) exports: Vec<Export<'a>>,
    pub(crate) start: Option<u32>,
    names: HashMap<u32, &'a str>,
}

/// Where a global's first value comes from.
pub(crate) enum Initial<'a> {
    Import(Import<'a>),
    Expression(ConstExpr<'a>),
}

type Body<'a> = (FuncToValidate<ValidatorResources>, FunctionBody<'a>);

impl<'a> Module<'a> {
    /// What the front end takes.
    pub const FEATURES: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD);

    /// Validates and compiles a module, on this thread. Every function goes through the checker.
    pub fn compile(bytes: &'a [u8], options: &Options) -> Result<Self> {
        let (mut times, mut clock) = (Times::default(), Instant::now());
        let mut lap = move || -> Duration {
            let before = std::mem::replace(&mut clock, Instant::now());
            clock - before
        };
        let (mut declarations, mut env) = (Declarations::default(), Environment::default());
        let bodies = declarations.read(bytes, &mut env)?;
        declarations.declare_functions(&mut env)?;

        let mut compiler = Compiler::new(options);
        let (mut allocations, mut buffers) = Default::default();
        let mut code = Vec::with_capacity(bodies.len());
        for (function, body) in bodies {
            let mut builder =
                compiler.context().build(&env, declarations.function_id(function.index));
            let mut validator = function.into_validator(allocations);
            translate(&mut builder, &declarations, &mut validator, &body, &mut buffers)?;
            allocations = validator.into_allocations();
            times.translate += lap();
            let func = builder.finish()?;
            times.ssa += lap();
            code.push(compiler.compile(&env, &func)?);
            compiler.context().recycle(func);
            lap();
        }
        times.compiler = compiler.times();
        drop(compiler);

        let code_bytes = code.iter().map(|code: &Code| code.bytes().len()).collect();
        let program = Program::new()?;
        for native in Native::ALL {
            // SAFETY: that is the C function's signature, and the code passes it only spans of the
            // memory that it has checked.
            unsafe {
                program.install_native(&env, declarations.native_id(native), native.address())
            }?;
        }
        // SAFETY: the code reaches only a guarded memory, the words below it, and table elements
        // whose indices it has checked; it calls only functions whose types it has checked.
        unsafe { program.install_trusted(&env, code) }?;
        times.install = lap();
        Ok(Self { declarations, program, code_bytes, times })
    }

    /// Where the time of compiling went.
    pub fn times(&self) -> Times {
        self.times
    }

    /// The name and the installed machine code of each function that has a body.
    pub fn functions(&self) -> impl Iterator<Item = (String, &[u8])> {
        let first = self.declarations.function_imports.len() as u32;
        (first..).zip(&self.code_bytes).map(|(index, &bytes)| {
            let name = self.declarations.names.get(&index);
            let name = name.map_or_else(|| format!("function{index}"), |&name| name.to_owned());
            // SAFETY: the code is readable, and nothing replaces it while the program lives.
            (name, unsafe { std::slice::from_raw_parts(self.address(index) as *const u8, bytes) })
        })
    }

    /// Has Linux's `perf` name the functions.
    pub fn write_perf_map(&self) -> Result<()> {
        Ok(self.program.write_perf_map()?)
    }

    pub(crate) fn address(&self, function: u32) -> u64 {
        let id = self.declarations.function_id(function);
        let address = self.program.code_address(id).or_else(|| self.program.address(id));
        address.expect("every function is declared")
    }
}

impl<'a> Declarations<'a> {
    /// Validates all but the bodies, and returns those.
    fn read(&mut self, bytes: &'a [u8], env: &mut Environment) -> Result<Vec<Body<'a>>> {
        let (mut parser, mut bodies) = (Parser::new(0), Vec::new());
        parser.set_features(Module::FEATURES);
        let mut validator = Validator::new_with_features(Module::FEATURES);
        for payload in parser.parse_all(bytes) {
            let payload = payload?;
            match validator.payload(&payload)? {
                ValidPayload::Func(function, body) => bodies.push((function, body)),
                _ => self.read_section(payload, env)?,
            }
        }
        Ok(bodies)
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
                    self.globals
                        .push((global.ty.content_type, Initial::Expression(global.init_expr)));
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
                self.globals.push((ty.content_type, Initial::Import(import)));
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
