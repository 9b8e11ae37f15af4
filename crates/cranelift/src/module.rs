//! The wrapper. It gives the inner module bytes and relocations, which is all that one can take.

use crate::backend::{self, Compiled, Refusal};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_codegen::{Context, ir};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleReloc, ModuleResult,
};
use std::ops::{Deref, DerefMut};

/// A [`Module`] that compiles with Phinch what it can, and leaves the rest to the one that it wraps
/// and dereferences to.
///
/// A function that Phinch compiles reaches the inner module through
/// [`define_function_bytes`](Module::define_function_bytes). So [`Context::compiled_code`] is
/// `None` afterwards, and the inner module sees no traps, source locations or unwind records.
/// If you need those, use `phinch patch`. A function with a stack map or a `try_call` cannot do
/// without its tables, and goes to Cranelift.
#[derive(Debug)]
pub struct PhinchModule<M> {
    inner: M,
    refusal: Option<String>,
}

impl<M: Module> PhinchModule<M> {
    /// Wraps a module, and takes its target and settings.
    pub fn new(inner: M) -> Self {
        Self { inner, refusal: None }
    }

    /// The inner module, for a method that consumes it, such as `finish` or `free_memory`.
    pub fn into_inner(self) -> M {
        self.inner
    }

    /// Why the function last defined went to Cranelift, if it did. The wording may change.
    pub fn last_refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    fn compile(&self, context: &Context) -> Result<Compiled, Refusal> {
        let (func, isa) = (&context.func, self.inner.isa());
        // The inner module reports the fault, in its own words.
        context.verify_if(isa).map_err(|_| Refusal::Invalid)?;
        let mut insts = (0..func.dfg.num_insts() as u32).map(ir::Inst::from_u32);
        if insts.any(|inst| {
            let opcode = func.dfg.insts[inst].opcode();
            matches!(opcode, ir::Opcode::TryCall | ir::Opcode::TryCallIndirect)
                || opcode.is_call() && func.dfg.user_stack_map_entries(inst).is_some()
        }) {
            return Err(Refusal::Feature("handlers or stack maps, which a module cannot be given"));
        }
        backend::compile(context, isa)
    }
}

/// Methods with a default body are passed on too, since the inner module may have its own.
macro_rules! pass_on {
    ($(fn $name:ident($($receiver:ident)? | $this:ident $(, $parameter:ident: $ty:ty)*) $(-> $result:ty)?;)*) => {$(
        fn $name(&$($receiver)? $this $(, $parameter: $ty)*) $(-> $result)? {
            $this.inner.$name($($parameter),*)
        }
    )*};
}

impl<M: Module> Module for PhinchModule<M> {
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control_plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let compiled = self.compile(context);
        let name = std::fmt::from_fn(|out| {
            out.write_str(&self.declarations().get_function_decl(id).linkage_name(id))
        });
        backend::log(&name, compiled.as_ref().err());
        self.refusal = compiled.as_ref().err().map(Refusal::to_string);
        let Ok(Compiled { code, alignment, relocations, .. }) = compiled else {
            return self.inner.define_function_with_control_plane(id, context, control_plane);
        };
        // Any code that the context has is an earlier function's.
        context.take_compiled_code();
        let relocations =
            relocations.iter().map(|it| ModuleReloc::from_mach_reloc(it, &context.func, id));
        let relocations: Vec<_> = relocations.collect();
        self.inner.define_function_bytes(id, alignment.into(), code.bytes(), &relocations)
    }

    pass_on! {
        fn isa(| self) -> &dyn TargetIsa;
        fn declarations(| self) -> &ModuleDeclarations;
        fn get_name(| self, name: &str) -> Option<FuncOrDataId>;
        fn target_config(| self) -> TargetFrontendConfig;
        fn make_context(| self) -> Context;
        fn clear_context(| self, context: &mut Context);
        fn make_signature(| self) -> ir::Signature;
        fn clear_signature(| self, signature: &mut ir::Signature);
        fn declare_function(mut | self, name: &str, linkage: Linkage, signature: &ir::Signature)
            -> ModuleResult<FuncId>;
        fn declare_anonymous_function(mut | self, signature: &ir::Signature) -> ModuleResult<FuncId>;
        fn declare_data(mut | self, name: &str, linkage: Linkage, writable: bool, tls: bool)
            -> ModuleResult<DataId>;
        fn declare_anonymous_data(mut | self, writable: bool, tls: bool) -> ModuleResult<DataId>;
        fn declare_func_in_func(mut | self, id: FuncId, func: &mut ir::Function) -> ir::FuncRef;
        fn declare_data_in_func(| self, id: DataId, func: &mut ir::Function) -> ir::GlobalValue;
        fn declare_func_in_data(| self, id: FuncId, data: &mut DataDescription) -> ir::FuncRef;
        fn declare_data_in_data(| self, id: DataId, data: &mut DataDescription) -> ir::GlobalValue;
        fn define_function_bytes(
            mut | self, id: FuncId, alignment: u64, bytes: &[u8], relocations: &[ModuleReloc]
        ) -> ModuleResult<()>;
        fn define_data(mut | self, id: DataId, data: &DataDescription) -> ModuleResult<()>;
    }
}

impl<M> Deref for PhinchModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M> DerefMut for PhinchModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}
