//! A random program: its settings, a few functions that call those after them, and an entry for C.

use crate::body::{self, Part};
use crate::run::Entry;
use crate::way_in;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Function, Signature, Type};
use cranelift_codegen::isa::{self, CallConv};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleReloc, default_libcall_names,
};
use fastrand::Rng;
use std::ops::Range;

pub(crate) const INTEGERS: [Type; 5] = [I8, I16, I32, I64, I128];
pub(crate) const FLOATS: [Type; 2] = [F32, F64];
pub(crate) const TYPES: [Type; 7] = [I8, I16, I32, I64, I128, F32, F64];

/// The parts of the memory that every function's first parameter points to. Nothing stores to the first.
pub(crate) const CONSTANTS: Range<i32> = 0..256;
pub(crate) const REGIONS: [Range<i32>; 2] = [256..320, 320..384];
pub(crate) const TRACE: Range<i32> = 384..4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// All on Cranelift, with other instructions for those that it lacks.
    Reference,
    /// Most functions on Phinch, and the rest on Cranelift.
    Subject,
}

/// What the functions of one program have in common.
pub(crate) struct Plan {
    pub(crate) may_trap: bool,
    pub(crate) canonicalizes_nans: bool,
    pub(crate) has_pinned_register: bool,
    pub(crate) data: DataId,
    pub(crate) host: FuncId,
}

pub(crate) struct Program {
    module: Option<JITModule>,
    /// Those that Phinch has compiled.
    pub(crate) functions: Vec<Function>,
    pub(crate) entry: Entry,
}

/// C trusts its caller to extend what is narrow.
extern "C" fn host(small: i8, medium: u16, real: f64) -> i64 {
    i64::from(small) * 3 + i64::from(medium) + i64::from(real > 1.0)
}

/// What a processor without the instructions calls. A Rust program need not have C's own.
fn library() -> impl Iterator<Item = (&'static str, *const u8)> {
    macro_rules! function {
        ($name:literal, $ty:ty, $method:ident $(, $more:ident)*) => {{
            extern "C" fn function(value: $ty $(, $more: $ty)*) -> $ty {
                value.$method($($more),*)
            }
            ($name, function as *const u8)
        }};
    }
    macro_rules! both {
        ($double:literal, $single:literal, $($rest:ident),*) => {
            [function!($double, f64, $($rest),*), function!($single, f32, $($rest),*)]
        };
    }
    let pairs = [
        both!("fma", "fmaf", mul_add, factor, term),
        both!("ceil", "ceilf", ceil),
        both!("floor", "floorf", floor),
        both!("trunc", "truncf", trunc),
        both!("nearbyint", "nearbyintf", round_ties_even),
    ];
    pairs.into_iter().flatten()
}

impl Program {
    pub(crate) fn new(seed: u64, role: Role) -> Self {
        let mut random = Rng::with_seed(seed);
        let [optimizes, is_native, canonicalizes_nans, has_pinned_register, may_trap] =
            [80, 70, 50, 20, 20].map(|percent| random.u8(..100) < percent);
        let mut flags = settings::builder();
        for (name, value) in [
            ("enable_nan_canonicalization", canonicalizes_nans),
            ("enable_pinned_reg", has_pinned_register),
            ("enable_llvm_abi_extensions", true),
            ("enable_multi_ret_implicit_sret", true),
            ("preserve_frame_pointers", true),
            ("enable_verifier", false),
        ] {
            flags.set(name, &value.to_string()).unwrap();
        }
        let native = cranelift_native::builder().unwrap();
        let target = if is_native { native } else { isa::lookup(native.triple().clone()).unwrap() };
        // Cranelift's optimiser makes some instructions on `i128` that it then cannot compile. The
        // setting makes a patched Cranelift keep the function.
        let mut stock = flags.clone();
        stock.enable("machine_code_cfg_info").unwrap();
        let unoptimized = target.finish(settings::Flags::new(stock)).unwrap();
        flags.set("opt_level", if optimizes { "speed" } else { "none" }).unwrap();
        flags.enable("enable_verifier").unwrap();
        let isa = target.finish(settings::Flags::new(flags)).unwrap();
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        builder.symbol("host", host as *const u8).symbols(library());
        let mut module = way_in::wrap(JITModule::new(builder));

        let (data, mut description) =
            (module.declare_anonymous_data(false, false).unwrap(), DataDescription::new());
        description.define(memory(seed)[..64].into());
        module.define_data(data, &description).unwrap();
        let mut signature = module.make_signature();
        signature.params =
            vec![AbiParam::new(I8).sext(), AbiParam::new(I16).uext(), AbiParam::new(F64)];
        signature.returns = vec![AbiParam::new(I64)];
        let host = module.declare_function("host", Linkage::Import, &signature).unwrap();
        let plan = Plan { may_trap, canonicalizes_nans, has_pinned_register, data, host };

        signature.params = vec![AbiParam::new(I64)];
        signature.returns.clear();
        let mut signatures = vec![signature];
        for _ in 0..3 {
            signatures.push(random_signature(&mut random, signatures.last().unwrap()));
        }
        let ids = Vec::from_iter(
            signatures.iter().map(|it| module.declare_anonymous_function(it).unwrap()),
        );
        let mut functions = Vec::new();
        for (index, signature) in signatures.into_iter().enumerate() {
            let is_ours = random.u8(..4) > 0 && index > 0 && role == Role::Subject;
            let mut context = module.make_context();
            context.func.signature = signature;
            let callees = &ids[index + 1..];
            let part =
                Part { plan: &plan, callees, is_entry: index == 0, is_for_cranelift: !is_ours };
            body::write(&mut context.func, &mut module, part, random.fork());
            if is_ours {
                module.define_function(ids[index], &mut context).unwrap();
                assert_eq!(way_in::refusal(&module, &context), None, "seed {seed}");
                functions.push(context.func);
                continue;
            }
            if let Err(error) = context.compile(&*unoptimized, &mut Default::default()) {
                panic!("Cranelift fails on seed {seed}: {:?}", error.inner);
            }
            let (code, id) = (&context.compiled_code().unwrap().buffer, ids[index]);
            let relocations =
                code.relocs().iter().map(|it| ModuleReloc::from_mach_reloc(it, &context.func, id));
            module
                .define_function_bytes(id, 16, code.data(), &Vec::from_iter(relocations))
                .unwrap();
        }
        module.finalize_definitions().unwrap();
        // SAFETY: this is the first function's signature.
        let entry = unsafe {
            std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(ids[0]))
        };
        Self { module: Some(way_in::unwrap(module)), functions, entry }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the code runs only in other processes.
        unsafe { self.module.take().unwrap().free_memory() }
    }
}

fn random_signature(random: &mut Rng, caller: &Signature) -> Signature {
    let call_conv =
        random.choice([CallConv::Tail, CallConv::Tail, CallConv::SystemV, CallConv::Fast]).unwrap();
    let mut list = |most: usize| {
        let length = if random.bool() { random.usize(..4) } else { random.usize(..most) };
        Vec::from_iter((0..length).map(|_| {
            let value = AbiParam::new(TYPES[random.usize(..TYPES.len())]);
            match random.u8(..4) {
                0 if value.value_type.is_int() && value.value_type.bits() < 64 => value.uext(),
                1 if value.value_type.is_int() && value.value_type.bits() < 64 => value.sext(),
                _ => value,
            }
        }))
    };
    let (mut params, mut returns) = (list(24), list(14));
    params.insert(0, AbiParam::new(I64));
    if random.bool() {
        params[0].purpose = ArgumentPurpose::VMContext;
    }
    if call_conv == CallConv::Tail && caller.call_conv == CallConv::Tail && random.u8(..4) > 0 {
        returns.clone_from(&caller.returns);
    }
    // Phinch leaves that release's return area to Cranelift.
    if cfg!(all(target_arch = "x86_64", feature = "phinch-since-139"))
        && call_conv == CallConv::Tail
    {
        returns.truncate(4);
    }
    if cfg!(target_arch = "x86_64") && call_conv == CallConv::SystemV && random.u8(..6) == 0 {
        params.push(AbiParam::special(I64, ArgumentPurpose::StructReturn));
        returns.clear();
    }
    Signature { params, returns, call_conv }
}

/// Bits that are likely to lie at some edge.
pub(crate) fn interesting(random: &mut Rng) -> u64 {
    let power =
        1_u64 << random.choice([0, 1, 5, 6, 7, 7, 8, 15, 15, 16, 31, 31, 32, 63, 63]).unwrap();
    let near = power.wrapping_add_signed(random.i64(-1..=1));
    match random.u8(..6) {
        0 => near,
        1 => near.wrapping_neg(),
        2 => random.i64(-3..=3) as u64,
        3 => random.u64(..) >> random.u32(..64),
        _ => random.u64(..),
    }
}

pub(crate) fn memory(seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    (0..TRACE.end / 8).flat_map(|_| interesting(&mut random).to_le_bytes()).collect()
}
