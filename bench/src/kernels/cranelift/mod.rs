//! Cranelift's side: a kernel goes through `cranelift-frontend`, with its stack maps, and into
//! `cranelift-jit` at `opt_level=speed`. Contexts are reused.

mod objects;
mod runtime;
mod translate;

use crate::kernels::kernel::Source;
use crate::kernels::{Contender, Loaded};
use crate::timing::seconds;
use anyhow::{Context as _, Result};
use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, AliasRegionData, InstBuilder, Signature};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use phinch::runtime::{Heap, HeapStats};
use runtime::{Safepoint, State};
use translate::{Imports, Tables, Translator, machine_type};

/// The convention of the call that compiled code makes when its allocation buffer is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SlowPath {
    SystemV,
    /// The callee keeps every register, so the fast path need not save anything but references.
    PreserveAll,
}

pub(crate) struct Peer {
    isa: OwnedTargetIsa,
    slow_path: SlowPath,
    context: Context,
    builder: FunctionBuilderContext,
    tables: Tables,
}

fn signature(call_conv: CallConv, params: usize, results: usize) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    Signature { params: words(params), returns: words(results), call_conv }
}

impl Peer {
    pub(crate) fn new(verify: bool, slow_path: SlowPath) -> Result<Self> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        // The stack walk needs them. On x86-64 Cranelift keeps them anyway.
        flags.set("preserve_frame_pointers", "true")?;
        flags.set("unwind_info", "false")?;
        flags.set("enable_verifier", &verify.to_string())?;
        let isa = cranelift_native::builder().map_err(anyhow::Error::msg)?;
        let isa = isa.finish(Flags::new(flags))?;
        let mut builder = FunctionBuilderContext::new();
        // Spills of references then hide no other load or store from the optimiser.
        let mut context = Context::new();
        FunctionBuilder::new(&mut context.func, &mut builder).make_stack_map_alias_region(
            Box::new(|regions, _, slot, _| {
                let user_id = translate::FIRST_SLOT_REGION + slot.as_u32();
                Some(regions.insert(AliasRegionData { user_id, description: "spill".into() }))
            }),
        );
        Ok(Self { isa, slow_path, context, builder, tables: Tables::default() })
    }

    /// Defines `allocate(site, references, bytes)`, which passes its own frame on to the runtime.
    fn define_slow_path(&mut self, jit: &mut JITModule, state: *const State) -> Result<FuncId> {
        let own = match self.slow_path {
            SlowPath::SystemV => signature(CallConv::SystemV, 3, 1),
            SlowPath::PreserveAll => signature(CallConv::PreserveAll, 3, 0),
        };
        let id = jit.declare_function("allocate", Linkage::Local, &own)?;
        self.context.clear();
        self.context.func.signature = own;
        let mut b = FunctionBuilder::new(&mut self.context.func, &mut self.builder);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        let mut arguments = vec![b.ins().iconst(I64, state as i64), b.ins().get_frame_pointer(I64)];
        arguments.extend(b.block_params(entry));
        let callee = b.ins().iconst(I64, runtime::allocate as *const () as i64);
        let callee_signature = b.import_signature(signature(CallConv::SystemV, 5, 1));
        let call = b.ins().call_indirect(callee_signature, callee, &arguments);
        let object = [b.inst_results(call)[0]];
        b.ins().return_(if self.slow_path == SlowPath::SystemV { &object } else { &[] });
        b.finalize(self.isa.frontend_config());
        jit.define_function(id, &mut self.context)?;
        Ok(id)
    }

    /// Compiles every function. Returns the address of `@main`, and the bytes of code.
    fn define_all(
        &mut self,
        jit: &mut JITModule,
        source: &Source,
        state: &mut State,
        imports: &mut Imports,
    ) -> Result<(*const u8, usize)> {
        let env = &*source.module;
        for id in env.function_ids() {
            let params = |types: &[phinch::hir::Type]| {
                types
                    .iter()
                    .filter_map(|ty| ty.repr())
                    .map(machine_type)
                    .map(AbiParam::new)
                    .collect()
            };
            let declared = env.signature_of(id);
            let (params, returns) = (params(declared.params()), params(declared.results()));
            let signature = Signature { params, returns, call_conv: CallConv::SystemV };
            let name = env.function_name(id);
            imports.functions.push(jit.declare_function(name, Linkage::Local, &signature)?);
        }
        let mut defined = Vec::new();
        for (func, flow) in source.functions() {
            let id = imports.functions[func.id().index()];
            self.context.clear();
            self.context.func.signature =
                jit.declarations().get_function_decl(id).signature.clone();
            let b = FunctionBuilder::new(&mut self.context.func, &mut self.builder);
            Translator::new(b, jit, state, imports, &mut self.tables, env, func).run(flow)?;
            jit.define_function(id, &mut self.context)?;
            let code = self.context.compiled_code().context("it was just compiled")?;
            let safepoints =
                code.buffer.user_stack_maps().iter().map(|(offset, _, map)| Safepoint {
                    return_address: *offset as usize,
                    offsets: map.entries().map(|entry| entry.1).collect(),
                });
            defined.push((id, code.code_buffer().len(), safepoints.collect::<Vec<_>>()));
        }
        jit.finalize_definitions()?;
        let mut code_bytes = 0;
        for (id, size, safepoints) in defined {
            state.add_function(jit.get_finalized_function(id) as usize, size, safepoints);
            code_bytes += size;
        }
        Ok((jit.get_finalized_function(imports.functions[source.main.index()]), code_bytes))
    }
}

impl Contender for Peer {
    fn compile(&mut self, source: &Source, heap: Heap) -> Result<(Box<dyn Loaded>, f64)> {
        let mut builder = JITBuilder::with_isa(self.isa.clone(), default_libcall_names());
        builder.symbol("deoptimize", runtime::deoptimize as *const u8);
        let (mut jit, mut state) = (JITModule::new(builder), Box::new(State::new(heap)));
        let handler = signature(CallConv::SystemV, 2, 1);
        let mut imports = Imports {
            slow_path: self.slow_path,
            allocate: self.define_slow_path(&mut jit, &raw const *state)?,
            deoptimize: jit.declare_function("deoptimize", Linkage::Import, &handler)?,
            functions: Vec::new(),
        };
        let (mut main, mut code_bytes) = (std::ptr::null(), 0);
        let time = seconds(|| {
            (main, code_bytes) = self.define_all(&mut jit, source, &mut state, &mut imports)?;
            Ok(())
        })?;
        Ok((Box::new(Running { jit: Some(jit), state, main, code_bytes }), time))
    }
}

struct Running {
    jit: Option<JITModule>,
    state: Box<State>,
    main: *const u8,
    code_bytes: usize,
}

impl Loaded for Running {
    fn run(&mut self, argument: i64) -> Result<i64> {
        // SAFETY: that is the signature of every `@main`, and `jit` still holds the code.
        let main: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(self.main) };
        Ok(main(argument))
    }

    fn heap_stats(&self) -> HeapStats {
        self.state.heap.borrow().stats()
    }

    fn code_bytes(&self) -> usize {
        self.code_bytes
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: the code is not running, and `main`, the one pointer to it, goes too.
        self.jit.take().into_iter().for_each(|jit| unsafe { jit.free_memory() });
    }
}
