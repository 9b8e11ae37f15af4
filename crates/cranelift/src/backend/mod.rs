//! One function of Cranelift's, to machine code or to a [`Refusal`].
//!
//! This folder is compiled twice: in `phinch-cranelift`, and inside a patched cranelift-codegen. So
//! it uses only Cranelift's public API, and no path that starts with `crate`.

mod area;
mod declarations;
mod edges;
mod invariants;
mod kind;
mod log;
mod refusal;
mod release;
mod settings;
mod signature;
mod translate;

pub(super) use log::log;
pub(super) use refusal::Refusal;

use area::Area;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{self, ArgumentPurpose, GlobalValueData};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use declarations::Declarations;
use edges::Edges;
use invariants::Invariants;
use phinch_codegen::foreign::Extras;
use phinch_codegen::{Code, Compiler};
use release::MachReloc;
use settings::{Fingerprint, Settings};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;

type Result<T = ()> = std::result::Result<T, Refusal>;

pub(super) struct Compiled {
    pub(super) code: Code,
    pub(super) alignment: u32,
    pub(super) relocations: Vec<MachReloc>,
    #[allow(dead_code, reason = "only the hook has a use for it")]
    pub(super) area: Area,
}

/// A thread keeps no memory that a function of more instructions than this has needed.
const HUGE: usize = 1 << 20;

/// Lets one build of a program be compared with itself on Cranelift.
static IS_OFF: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("PHINCH_OFF").is_some_and(|value| value == "1"));

thread_local! {
    /// Not in Cranelift's context, because many of its users make a new one for each function.
    static WARM: Cell<Option<Box<Backend>>> = const { Cell::new(None) };
}

/// Compiles the context's function, which it leaves as it is.
pub(super) fn compile(context: &Context, isa: &dyn TargetIsa) -> Result<Compiled> {
    let func = &context.func;
    log::log_text(func, isa);
    if *IS_OFF {
        return Err(Refusal::Feature("PHINCH_OFF"));
    }
    if context.want_disasm {
        return Err(Refusal::Feature("a request for disassembly"));
    }
    let has_keys = func.sized_stack_slots.values().any(|slot| slot.key.is_some());
    if func.dfg.values_labels.is_some() || !func.debug_tags.is_empty() || has_keys {
        return Err(Refusal::Feature("debug information"));
    }
    let warm = WARM.try_with(Cell::take).ok().flatten();
    let mut backend = match warm {
        Some(backend) if backend.fingerprint.is_of(isa) => backend,
        _ => Box::new(Backend::new(isa)?),
    };
    // Cranelift is a better answer to a bug of ours than the end of the process.
    let compiled = panic::catch_unwind(AssertUnwindSafe(|| backend.compile(func)))
        .map_err(|_| Refusal::Internal("a panic".into()))?;
    if func.dfg.num_insts() < HUGE {
        _ = WARM.try_with(|warm| warm.set(Some(backend)));
    }
    compiled
}

/// All that is reused from one function to the next, for one target with its settings.
struct Backend {
    fingerprint: Fingerprint,
    settings: Settings,
    compiler: Compiler,
    declarations: Declarations,
    edges: Edges,
    invariants: Invariants,
    buffers: translate::Buffers,
}

impl Backend {
    fn new(isa: &dyn TargetIsa) -> Result<Self> {
        let (settings, options) = Settings::read(isa)?;
        Ok(Self {
            fingerprint: Fingerprint::of(isa),
            settings,
            compiler: Compiler::new(&options),
            declarations: Declarations::default(),
            edges: Edges::default(),
            invariants: Invariants::default(),
            buffers: translate::Buffers::default(),
        })
    }

    fn compile(&mut self, func: &ir::Function) -> Result<Compiled> {
        let Self { settings, compiler, declarations, edges, invariants, buffers, .. } = self;
        let area = Area::of(func)?;
        let limit = release::stack_limit(func)?;
        let loads = limit.map(|limit| loads_from_context(func, limit)).transpose()?;
        let id = declarations.declare(func, settings)?;
        edges.find(func);
        invariants.find(func, settings);
        let env = declarations.environment();
        let source =
            translate::Source { func, settings, declarations, area: &area, edges, invariants };
        let builder = compiler.context().build(env, id);
        let mut translated = translate::run(source, builder, buffers)?;

        let mut extras = Extras::new()
            .preserve_all(func.signature.call_conv == CallConv::PreserveAll)
            .addressing(declarations.addressing());
        if let Some(loads) = &loads {
            let context = func.signature.special_param_index(ArgumentPurpose::VMContext);
            let place = declarations.own_shape().parameters[context.ok_or(Refusal::Invalid)?];
            extras = extras.stack_limit(place.index, loads);
        }
        compiler.prepare(env, &mut translated)?;
        let code = compiler.compile_foreign(env, &translated, extras);
        compiler.context().recycle(translated);
        let code = code?;

        settings.check_frame(code.foreign().map_or(0, |tables| tables.frame_bytes()))?;
        let relocations = declarations.relocations(&code, settings)?;
        Ok(Compiled { code, alignment: settings.alignment, relocations, area })
    }
}

/// The offsets of the loads that lead from the context parameter to a stack limit.
fn loads_from_context(func: &ir::Function, mut value: ir::GlobalValue) -> Result<Vec<i32>> {
    let mut offsets = Vec::new();
    // A longer chain is a circle.
    for _ in 0..func.global_values.len() {
        match func.global_values[value] {
            GlobalValueData::VMContext => return Ok(offsets.into_iter().rev().collect()),
            GlobalValueData::Load { base, offset, .. } => {
                offsets.push(offset.into());
                value = base;
            }
            _ => break,
        }
    }
    Err(Refusal::Feature("a stack limit that is not loaded from the context"))
}
