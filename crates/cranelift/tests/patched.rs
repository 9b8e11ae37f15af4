//! What later releases of Cranelift have added or changed. `bench/releases` runs this under the patch.

#![cfg(feature = "patched")]

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder,
    MemFlagsData, TrapCode, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Configurable};

/// A function of a context parameter, which returns unless `body` ends its block.
fn function(convention: CallConv, body: impl FnOnce(&mut FuncCursor, Value)) -> Function {
    let mut func = Function::new();
    func.signature.call_conv = convention;
    func.signature.params.push(AbiParam::special(I64, ArgumentPurpose::VMContext));
    let block = func.dfg.make_block();
    let context = func.dfg.append_block_param(block, I64);
    let mut cursor = FuncCursor::new(&mut func);
    cursor.insert_block(block);
    body(&mut cursor, context);
    let last = cursor.func.layout.last_inst(block);
    if !last.is_some_and(|last| cursor.func.dfg.insts[last].opcode().is_terminator()) {
        cursor.ins().return_(&[]);
    }
    func
}

/// Another function with the same signature.
fn sibling(func: &mut Function, colocated: bool) -> FuncRef {
    let (name, signature) = (ExternalName::testcase("g"), func.signature.clone());
    let signature = func.import_signature(signature);
    func.import_function(ExtFuncData { name, signature, colocated, patchable: false })
}

/// Compiles for this machine, with these settings turned on.
fn compile(func: Function, choices: &[&str]) -> Context {
    let mut flags = settings::builder();
    for name in choices.iter().chain(&["preserve_frame_pointers"]) {
        flags.enable(name).unwrap();
    }
    let isa = cranelift_native::builder().unwrap().finish(settings::Flags::new(flags)).unwrap();
    let mut context = Context::for_function(func);
    context.compile(&*isa, &mut Default::default()).unwrap();
    context
}

/// Only Cranelift computes a context's dominators.
fn is_phinchs(func: Function, choices: &[&str]) -> bool {
    !compile(func, choices).domtree.is_valid()
}

#[test]
fn relocations_are_of_the_kinds_that_cranelift_uses() {
    for colocated in [true, false] {
        let func = function(CallConv::SystemV, |cursor, context| {
            let callee = sibling(cursor.func, colocated);
            let address = cursor.ins().func_addr(I64, callee);
            cursor.ins().store(MemFlagsData::new(), address, context, 0);
            cursor.ins().call(callee, &[context]);
        });
        for choices in [&[][..], &["is_pic"]] {
            let stock = [choices, &["machine_code_cfg_info"]].concat();
            assert!(is_phinchs(func.clone(), choices) && !is_phinchs(func.clone(), &stock));
            let [ours, stock] = [choices, &stock].map(|choices| {
                let context = compile(func.clone(), choices);
                let relocations = context.compiled_code().unwrap().buffer.relocs().iter();
                let mut kinds = Vec::from_iter(relocations.map(|it| (it.kind, it.addend)));
                // Two uses may share a word.
                kinds.dedup();
                kinds
            });
            assert_eq!(ours, stock, "{func} with {choices:?}");
        }
    }
}

#[test]
fn volatile_accesses_go_to_cranelift() {
    for name in ["aligned", "volatile"] {
        let mut flags = MemFlagsData::new();
        let is_known = flags.set_by_name(name).unwrap();
        assert_eq!(is_known, name == "aligned" || cfg!(feature = "phinch-since-138"));
        let load = function(CallConv::Tail, |cursor, it| _ = cursor.ins().load(I64, flags, it, 0));
        let store = function(CallConv::Tail, |cursor, it| _ = cursor.ins().store(flags, it, it, 0));
        for func in [load, store] {
            assert_eq!(is_phinchs(func, &[]), !(is_known && name == "volatile"));
        }
    }
}

#[test]
fn a_poll_is_not_taken_for_the_sum_whose_format_it_has() {
    const CODE: TrapCode = TrapCode::unwrap_user(1);
    let sum = |cursor: &mut FuncCursor, it| _ = cursor.ins().uadd_overflow_trap(it, it, CODE);
    assert!(is_phinchs(function(CallConv::Tail, sum), &[]));
    #[cfg(feature = "phinch-since-138")]
    {
        let poll = |cursor: &mut FuncCursor, it| _ = cursor.ins().interrupt_poll(it, it, CODE);
        assert!(!is_phinchs(function(CallConv::Tail, poll), &[]));
    }
}

#[test]
fn only_the_tail_convention_has_tail_calls() {
    let call = |cursor: &mut FuncCursor, context| {
        let callee = sibling(cursor.func, true);
        cursor.ins().return_call(callee, &[context]);
    };
    assert!(is_phinchs(function(CallConv::Tail, call), &[]));
    if cfg!(feature = "phinch-since-139") {
        assert!(!is_phinchs(function(CallConv::SystemV, call), &[]));
    }
}

#[test]
fn a_return_area_goes_to_cranelift_where_its_address_has_moved() {
    let returning = |count: usize| {
        function(CallConv::Tail, |cursor, context| {
            cursor.func.signature.returns = vec![AbiParam::new(I64); count];
            cursor.ins().return_(&vec![context; count]);
        })
    };
    let has_moved = cfg!(all(target_arch = "x86_64", feature = "phinch-since-139"));
    assert!(is_phinchs(returning(8), &["enable_multi_ret_implicit_sret"]));
    assert_eq!(is_phinchs(returning(9), &["enable_multi_ret_implicit_sret"]), !has_moved);
}

#[test]
#[cfg(feature = "phinch-since-139")]
fn a_stack_limit_is_checked_unless_it_has_a_handler() {
    use cranelift_codegen::ir::{GlobalValueData, StackLimit};

    let mut func = function(CallConv::Tail, |cursor, context| {
        let callee = sibling(cursor.func, true);
        cursor.ins().call(callee, &[context]);
    });
    let base = func.create_global_value(GlobalValueData::VMContext);
    let flags = func.dfg.mem_flags.insert(MemFlagsData::trusted()).unwrap();
    let load = GlobalValueData::Load { base, offset: 0.into(), global_type: I64, flags };
    let limit = func.create_global_value(load);

    func.stack_limit = StackLimit::Trap { limit };
    assert!(is_phinchs(func.clone(), &[]));
    let context = compile(func.clone(), &[]);
    let traps = context.compiled_code().unwrap().buffer.traps();
    assert!(traps.iter().any(|trap| trap.code == TrapCode::STACK_OVERFLOW));

    func.stack_limit = StackLimit::Call { limit, func: sibling(&mut func, true) };
    assert!(!is_phinchs(func, &[]));
}

#[test]
#[cfg(feature = "phinch-since-139")]
fn a_separate_constant_pool_goes_to_cranelift() {
    assert!(!is_phinchs(function(CallConv::Tail, |_, _| {}), &["separate_constant_pool"]));
}
