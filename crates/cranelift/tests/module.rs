//! The wrapper: what it hands to Cranelift and why, its log, and object files.

#![cfg(target_os = "linux")]
#![allow(clippy::result_large_err, reason = "the error is Cranelift's")]

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F16, F32, I32, I32X4, I64, I128};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, UserStackMapEntry, Value,
};
use cranelift_codegen::isa::{self, CallConv};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{DataDescription, Linkage, Module, ModuleResult, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use phinch_cranelift::PhinchModule;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

type Wrapped = PhinchModule<ObjectModule>;

const ARM: &str = "aarch64-unknown-linux-gnu";

/// For a triple or `native`, with shared settings and the target's own.
fn module(triple: &str, choices: &[(&str, &str)]) -> Wrapped {
    let mut target = match triple {
        "native" => cranelift_native::builder().unwrap(),
        _ => isa::lookup_by_name(triple).unwrap(),
    };
    let mut flags = settings::builder();
    for (name, value) in choices {
        flags.set(name, value).or_else(|_| target.set(name, value)).unwrap();
    }
    let isa = target.finish(settings::Flags::new(flags)).unwrap();
    PhinchModule::new(ObjectModule::new(
        ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap(),
    ))
}

/// Defines a function from an `i32` to an `i32`.
fn define(
    module: &mut Wrapped,
    name: &str,
    body: impl FnOnce(&mut FunctionBuilder, &mut Wrapped, Value) -> Value,
) -> ModuleResult<()> {
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature.params.push(AbiParam::new(I32));
    context.func.signature.returns.push(AbiParam::new(I32));
    let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let parameter = b.block_params(entry)[0];
    let result = body(&mut b, module, parameter);
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    let id = module.declare_function(name, Linkage::Export, &context.func.signature)?;
    module.define_function(id, &mut context)
}

fn same(_: &mut FunctionBuilder, _: &mut Wrapped, value: Value) -> Value {
    value
}

fn doubled_in_a_vector(b: &mut FunctionBuilder, _: &mut Wrapped, value: Value) -> Value {
    let lanes = b.ins().splat(I32X4, value);
    let doubled = b.ins().iadd(lanes, lanes);
    b.ins().extractlane(doubled, 2)
}

fn call(b: &mut FunctionBuilder, module: &mut Wrapped, name: &str, argument: Value) -> Value {
    let id = module.declare_function(name, Linkage::Import, &b.func.signature).unwrap();
    let callee = module.declare_func_in_func(id, b.func);
    let call = b.ins().call(callee, &[argument]);
    b.inst_results(call)[0]
}

/// Why Cranelift got the function, which it must have compiled.
fn refusal(
    mut module: Wrapped,
    body: impl FnOnce(&mut FunctionBuilder, &mut Wrapped, Value) -> Value,
) -> Option<String> {
    define(&mut module, "f", body).unwrap();
    module.last_refusal().map(str::to_owned)
}

#[test]
fn every_default_setting_is_known() {
    assert_eq!(refusal(module("native", &[]), same), None);
    assert_eq!(refusal(module(ARM, &[]), same), None);
}

#[test]
fn a_setting_that_is_not_honoured_hands_everything_over() {
    for (name, value) in [
        ("regalloc_checker", "true"),
        ("machine_code_cfg_info", "true"),
        ("bb_padding_log2_minus_one", "2"),
        ("probestack_size_log2", "10"),
        ("use_bti", "true"),
        ("sign_return_address", "true"),
    ] {
        let reason = refusal(module(ARM, &[(name, value)]), same).unwrap();
        assert!(reason.starts_with(&format!("the setting {name}=")), "{reason}");
    }
    let reason = refusal(module("aarch64-apple-darwin", &[]), same);
    assert_eq!(reason.unwrap(), "the target aarch64-apple-darwin");
}

#[test]
fn some_settings_hand_over_only_the_functions_that_they_shape() {
    let guard =
        |b: &mut FunctionBuilder, _: &mut Wrapped, it| b.ins().select_spectre_guard(it, it, it);
    let barriers = || module(ARM, &[("use_csdb", "true")]);
    assert_eq!(refusal(barriers(), same), None);
    assert_eq!(refusal(barriers(), guard).unwrap(), "the setting use_csdb=true");

    let large = |b: &mut FunctionBuilder, _: &mut Wrapped, _| {
        let slot =
            b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 5000, 0));
        let address = b.ins().stack_addr(I64, slot, 0);
        b.ins().ireduce(I32, address)
    };
    let probes =
        |how| module("native", &[("enable_probestack", "true"), ("probestack_strategy", how)]);
    assert_eq!(refusal(probes("inline"), large), None);
    assert_eq!(refusal(probes("outline"), same), None);
    if cfg!(target_arch = "x86_64") {
        assert_eq!(
            refusal(probes("outline"), large).unwrap(),
            "the setting probestack_strategy=outline"
        );
    }
}

#[test]
fn what_phinch_lacks_goes_to_cranelift() {
    let reason = |body: fn(&mut FunctionBuilder, &mut Wrapped, Value) -> Value| {
        refusal(module("native", &[]), body).unwrap()
    };
    assert_eq!(reason(doubled_in_a_vector), "vectors");
    let half = reason(|b, _, it| {
        let bits = b.ins().ireduce(F16.as_int(), it);
        b.ins().bitcast(F16, MemFlagsData::new(), bits);
        it
    });
    assert_eq!(half, "the type f16");
    let guard = reason(|b, _, it| {
        let real = b.ins().fcvt_from_sint(F32, it);
        let is_number = b.ins().fcmp(FloatCC::Equal, real, real);
        b.ins().select_spectre_guard(is_number, it, it)
    });
    assert_eq!(guard, "a Spectre guard that does not compare integers");
    let labelled = reason(|b, _, it| {
        b.func.collect_debug_info();
        it
    });
    assert_eq!(labelled, "debug information");
    let winch = reason(|b, module, it| {
        let mut signature = b.func.signature.clone();
        signature.call_conv = CallConv::Winch;
        let id = module.declare_function("g", Linkage::Import, &signature).unwrap();
        let callee = module.declare_func_in_func(id, b.func);
        b.ins().call(callee, &[it]);
        it
    });
    assert_eq!(winch, "the convention winch");
    let mapped = reason(|b, module, it| {
        let slot = b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 4, 2));
        let result = call(b, module, "g", it);
        let call = b.func.dfg.value_def(result).unwrap_inst();
        b.func
            .dfg
            .append_user_stack_map_entry(call, UserStackMapEntry { ty: I32, slot, offset: 0 });
        result
    });
    assert!(mapped.contains("stack maps"), "{mapped}");
}

#[test]
fn errors_are_cranelifts_own() {
    let mut module = module("native", &[]);
    let error = define(&mut module, "f", |b, _, it| b.ins().uextend(I64, it)).unwrap_err();
    assert!(format!("{error:?}").contains("Verifier"), "{error:?}");

    let divided = define(&mut module, "g", |b, _, it| {
        let wide = b.ins().uextend(I128, it);
        let quotient = b.ins().udiv(wide, wide);
        b.ins().ireduce(I32, quotient)
    });
    assert!(format!("{divided:?}").contains("Unsupported"), "{divided:?}");

    define(&mut module, "h", same).unwrap();
    assert!(format!("{:?}", define(&mut module, "h", same)).contains("DuplicateDefinition"));
}

#[test]
fn the_code_does_not_depend_on_what_the_thread_compiled_before() {
    let object = |names: [&str; 2]| {
        let mut module = module("x86_64-unknown-linux-gnu", &[]);
        let body = |b: &mut FunctionBuilder, module: &mut Wrapped, value| {
            for name in names {
                let mut signature = module.make_signature();
                signature.params.resize(name.len(), AbiParam::new(I32));
                let id = module.declare_function(name, Linkage::Import, &signature).unwrap();
                let callee = module.declare_func_in_func(id, b.func);
                b.ins().call(callee, &vec![value; name.len()]);
            }
            value
        };
        define(&mut module, "f", body).unwrap();
        assert_eq!(module.last_refusal(), None);
        module.into_inner().finish().emit().unwrap()
    };
    let fresh = std::thread::spawn(move || object(["a", "bb"])).join().unwrap();
    object(["bb", "a"]);
    assert_eq!(object(["a", "bb"]), fresh);
}

/// `main` gives `abs(twice(argc + data[1]))`, and only `twice` is Cranelift's.
fn program(mut module: Wrapped) -> Vec<u8> {
    let (data, mut description) = (
        module.declare_data("data", Linkage::Local, false, false).unwrap(),
        DataDescription::new(),
    );
    description.define([1, -22].map(i32::to_le_bytes).concat().into());
    module.define_data(data, &description).unwrap();
    define(&mut module, "twice the value", doubled_in_a_vector).unwrap();
    let main = |b: &mut FunctionBuilder, module: &mut Wrapped, count| {
        let symbol = module.declare_data_in_func(data, b.func);
        let address = b.ins().symbol_value(I64, symbol);
        let term = b.ins().load(I32, MemFlagsData::new(), address, 4);
        let sum = b.ins().iadd(count, term);
        let doubled = call(b, module, "twice the value", sum);
        call(b, module, "abs", doubled)
    };
    define(&mut module, "main", main).unwrap();
    assert_eq!(module.last_refusal(), None);
    module.into_inner().finish().emit().unwrap()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it needs the host's own linker")]
fn an_object_file_links_and_runs() {
    for (is_pic, linking) in [("true", "-pie"), ("false", "-no-pie")] {
        let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("program{linking}"));
        let object = binary.with_extension("o");
        fs::write(&object, program(module("native", &[("is_pic", is_pic)]))).unwrap();
        let linked =
            Command::new("cc").args([linking, "-o"]).args([&binary, &object]).output().unwrap();
        assert!(linked.status.success(), "{linked:?}");
        assert_eq!(Command::new(binary).status().unwrap().code(), Some(42));
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it starts itself, which an emulator cannot")]
fn the_log_has_a_line_for_each_function() {
    if env::var_os("PHINCH_LOG").is_some() {
        return drop(program(module(ARM, &[("is_pic", "true")])));
    }
    let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join("functions.log");
    fs::write(&log, "earlier\n").unwrap();
    for path in [&log, &log.join("impossible")] {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child.arg("the_log_has").env("PHINCH_LOG", path).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let lines = "earlier\ncranelift twice_the_value vectors\nphinch main\n";
    assert_eq!(fs::read_to_string(log).unwrap(), lines);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it starts itself, which an emulator cannot")]
fn functions_can_be_saved_and_all_handed_over() {
    if let Ok(off) = env::var("PHINCH_OFF") {
        let reason = refusal(module(ARM, &[("opt_level", "speed"), ("has_lse", "true")]), same);
        return assert_eq!(reason.as_deref(), (off == "1").then_some("PHINCH_OFF"));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("functions.clif");
    fs::write(&path, "").unwrap();
    for off in ["0", "1"] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.arg("functions_can_be").env("PHINCH_OFF", off).env("PHINCH_CLIF", &path);
        let output = child.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let text = fs::read_to_string(path).unwrap();
    for part in ["test compile\nset ", " opt_level=speed ", ARM, " has_lse=1 ", "return v0\n}"] {
        assert_eq!(text.matches(part).count(), 2, "{part} in {text}");
    }
}
