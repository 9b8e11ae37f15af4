//! Cranelift's target and settings, as Phinch's.
//!
//! Every setting is named here. One that is not, or that has a value which we cannot honour, sends
//! every function to Cranelift.

use super::{Refusal, Result};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::Value;
use phinch_codegen::foreign::Foreign;
use phinch_codegen::loader::FUNCTION_ALIGNMENT;
use phinch_codegen::{Options, Target};
use std::hash::{Hash, Hasher};

/// x86-64-v2. Of that the code generator uses only `popcnt` and rounding, which we can do without.
const X64_V2: [&str; 5] = ["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
/// What it uses if it has all of these too.
const X64_MODERN: [&str; 6] =
    ["has_avx", "has_avx2", "has_bmi1", "has_bmi2", "has_lzcnt", "has_fma"];

pub(super) struct Settings {
    pub(super) is_x64: bool,
    pub(super) optimizes: bool,
    pub(super) fma: Means,
    pub(super) rounding: Means,
    pub(super) has_popcnt: bool,
    pub(super) is_position_independent: bool,
    pub(super) has_near_libcalls: bool,
    pub(super) canonicalizes_nans: bool,
    pub(super) has_pinned_register: bool,
    pub(super) has_llvm_extensions: bool,
    pub(super) allows_return_area: bool,
    pub(super) wants_speculation_barriers: bool,
    pub(super) alignment: u32,
    /// The least frame for which Cranelift would call the embedder's probe.
    outline_probe: Option<u64>,
}

/// How to do what not every processor has an instruction for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    Instruction,
    Library,
    Neither,
}

impl Settings {
    pub(super) fn read(isa: &dyn TargetIsa) -> Result<(Self, Options)> {
        let triple = isa.triple().to_string();
        let Ok(target @ (Target::X64Linux | Target::Aarch64Linux)) = triple.parse() else {
            return Err(Refusal::Target(triple));
        };
        let values: Vec<_> = isa.flags().iter().chain(isa.isa_flags()).collect();
        if let Some(value) = values.iter().find(|value| !is_honoured(value)) {
            return Err(Refusal::Setting(value.to_string()));
        }
        let find = |name: &str| values.iter().find(|value| value.name == name);
        let is_on = |name: &str| find(name).and_then(Value::as_bool) == Some(true);
        let is_off = |name: &str| find(name).and_then(Value::as_bool) == Some(false);
        let choice = |name: &str| find(name).and_then(Value::as_enum).unwrap_or_default();
        let power = |name: &str| find(name).and_then(Value::as_num).unwrap_or(0);

        let is_x64 = target == Target::X64Linux;
        let is_modern = is_x64 && X64_V2.iter().chain(&X64_MODERN).all(|name| is_on(name));
        let allows_libcalls =
            matches!(choice("libcall_call_conv"), "isa_default" | "fast" | "system_v");
        let means = |ours: bool, cranelifts: bool| match ours {
            true => Means::Instruction,
            // Where Cranelift calls nothing, its user may have nothing to call.
            false if allows_libcalls && !cranelifts => Means::Library,
            false => Means::Neither,
        };
        let settings = Self {
            is_x64,
            // The optimiser cannot do without either, so it is all or nothing.
            optimizes: choice("opt_level") != "none"
                && !is_off("enable_alias_analysis")
                && !is_off("enable_licm"),
            fma: means(is_modern || !is_x64, isa.has_native_fma()),
            rounding: means(isa.has_round(), isa.has_round()),
            has_popcnt: !is_x64 || is_on("has_popcnt") && is_on("has_sse42"),
            is_position_independent: is_on("is_pic"),
            has_near_libcalls: is_on("use_colocated_libcalls"),
            canonicalizes_nans: is_on("enable_nan_canonicalization"),
            has_pinned_register: is_on("enable_pinned_reg"),
            has_llvm_extensions: is_on("enable_llvm_abi_extensions"),
            allows_return_area: is_on("enable_multi_ret_implicit_sret"),
            wants_speculation_barriers: is_on("use_csdb"),
            alignment: (FUNCTION_ALIGNMENT as u32).max(1 << power("log2_min_function_alignment")),
            outline_probe: (is_on("enable_probestack")
                && choice("probestack_strategy") != "inline")
                .then(|| 1 << power("probestack_size_log2")),
        };
        let foreign = Foreign::new()
            .pinned_register(settings.has_pinned_register)
            .third_result(settings.has_llvm_extensions);
        let options = Options::new()
            .target(target)
            .foreign(foreign)
            .modern(is_modern)
            .resist_speculation(true)
            .optimize(settings.optimizes);
        Ok((settings, options))
    }

    /// Phinch probes only inline.
    pub(super) fn check_frame(&self, bytes: u32) -> Result {
        // Cranelift counts the frame pointer and the return address too.
        match self.outline_probe {
            Some(least) if u64::from(bytes) + 16 >= least => {
                Err(Refusal::Setting("probestack_strategy=outline".into()))
            }
            _ => Ok(()),
        }
    }
}

fn is_honoured(value: &Value) -> bool {
    let (flag, choice, number) = (value.as_bool(), value.as_enum(), value.as_num());
    match value.name {
        // `Settings::read` passes these on.
        "opt_level" => matches!(choice, Some("none" | "speed" | "speed_and_size")),
        "enable_alias_analysis"
        | "enable_licm"
        | "is_pic"
        | "use_colocated_libcalls"
        | "libcall_call_conv"
        | "enable_nan_canonicalization"
        | "enable_pinned_reg"
        | "enable_llvm_abi_extensions"
        | "enable_multi_ret_implicit_sret"
        | "enable_probestack"
        | "probestack_strategy"
        | "use_csdb" => true,
        "log2_min_function_alignment" => matches!(number, Some(..32)),
        // Every page of a large frame is touched, which suits any larger guard too.
        "probestack_size_log2" => matches!(number, Some(12..32)),
        // Our callers see to these.
        "enable_verifier" | "unwind_info" | "enable_incremental_compilation_cache_checks" => true,
        // Frame pointers are always kept, and guards against Spectre too, where a front end wrote them.
        "preserve_frame_pointers"
        | "enable_heap_access_spectre_mitigation"
        | "enable_table_access_spectre_mitigation" => true,
        // It trades code for compile time, and one allocator serves for both ends.
        "regalloc_algorithm" => matches!(choice, Some("backtracking" | "single_pass")),
        // These shape only instructions that we refuse, and what is refused below.
        "tls_model"
        | "stack_switch_model"
        | "sign_return_address_all"
        | "sign_return_address_with_bkey" => true,
        // These allow instructions, and demand none.
        "has_cmpxchg16b" | "has_avx_vnni" | "has_avx512bitalg" | "has_avx512dq"
        | "has_avx512vl" | "has_avx512vbmi" | "has_avx512f" | "has_avx512vnni" | "has_lse"
        | "has_apx" | "has_pauth" | "has_fp16" | "has_dotprod" | "has_i8mm" => true,
        // These ask for what only Cranelift does.
        "regalloc_checker"
        | "regalloc_verbose_logs"
        | "machine_code_cfg_info"
        | "enable_compact_unwind_abi"
        | "separate_constant_pool"
        | "sign_return_address"
        | "use_bti" => flag == Some(false),
        "bb_padding_log2_minus_one" => number == Some(0),
        name => X64_V2.contains(&name) || X64_MODERN.contains(&name),
    }
}

/// Tells quickly whether a target and its settings are the ones that were last read.
pub(super) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub(super) fn of(isa: &dyn TargetIsa) -> Self {
        let mut bytes = Self(Vec::with_capacity(128));
        (isa.triple(), isa.flags().hash_key(), isa.isa_flags_hash_key()).hash(&mut bytes);
        bytes
    }

    pub(super) fn is_of(&self, isa: &dyn TargetIsa) -> bool {
        self.0 == Self::of(isa).0
    }
}

/// Cranelift shows a target's settings as bytes only to a hasher. This one keeps them all.
impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}
