//! A random function's control flow, memory accesses and calls. It always ends.

use crate::program::{CONSTANTS, INTEGERS, Plan, REGIONS, TRACE, TYPES, interesting};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{
    AliasRegionData, ArgumentPurpose, AtomicRmwOp, Block, BlockArg, Function, InstBuilder,
    JumpTableData, MemFlagsData, Signature, StackSlot, StackSlotData, StackSlotKind, TrapCode,
    Type, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{FuncId, Module};
use fastrand::Rng;

const SLOT_BYTES: i32 = 32;

/// A function's place in its program.
pub(crate) struct Part<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) callees: &'a [FuncId],
    pub(crate) is_entry: bool,
    pub(crate) is_for_cranelift: bool,
}

pub(crate) struct Body<'a> {
    pub(crate) b: FunctionBuilder<'a>,
    pub(crate) random: Rng,
    pub(crate) part: Part<'a>,
    module: &'a mut dyn Module,
    /// Some for each type.
    variables: Vec<(Type, Variable)>,
    memory: Value,
    slots: Vec<StackSlot>,
}

pub(crate) fn write(func: &mut Function, module: &mut dyn Module, part: Part, random: Rng) {
    let (mut context, config) = (FunctionBuilderContext::new(), module.target_config());
    let mut b = FunctionBuilder::new(func, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let memory = b.block_params(entry)[0];
    let mut body =
        Body { b, random, part, module, variables: Vec::new(), memory, slots: Vec::new() };
    if body.part.is_entry {
        body.entry()
    } else {
        body.whole(entry)
    }
    body.b.seal_all_blocks();
    body.b.finalize(config);
}

/// The methods that set these differ between releases.
fn named(names: &[&str]) -> MemFlagsData {
    let mut flags = MemFlagsData::new();
    names.iter().for_each(|name| assert_eq!(flags.set_by_name(name), Ok(true)));
    flags
}

impl Body<'_> {
    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// C expects the pinned register to be kept.
    fn entry(&mut self) {
        self.declare_variables();
        let pinned = self.part.plan.has_pinned_register.then(|| {
            let (saved, zero) = (self.b.ins().get_pinned_reg(I64), self.integer(I64, 0));
            self.b.ins().set_pinned_reg(zero);
            saved
        });
        self.part.callees.iter().for_each(|&callee| self.call(callee));
        pinned.map(|saved| self.b.ins().set_pinned_reg(saved));
        self.b.ins().return_(&[]);
    }

    fn whole(&mut self, entry: Block) {
        self.declare_variables();
        let parameters = self.b.block_params(entry).to_vec();
        for (value, formal) in
            parameters.into_iter().zip(self.b.func.signature.params.clone()).skip(1)
        {
            if formal.purpose == ArgumentPurpose::Normal {
                self.keep(value);
            }
        }
        for _ in 0..self.random.usize(..3) {
            let bytes = self.pick(&[SLOT_BYTES, SLOT_BYTES + 3, 9000]) as u32;
            // Cranelift does not align its frame, and since 0.138 refuses a slot that needs it to.
            let shift = self.random.u8(..8).min(if self.part.is_for_cranelift { 4 } else { 7 });
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, shift);
            let slot = self.b.create_sized_stack_slot(data);
            for offset in (0..SLOT_BYTES).step_by(16) {
                let (value, address) =
                    (self.operand(I128), self.b.ins().stack_addr(I64, slot, offset));
                self.b.ins().store(MemFlagsData::new(), value, address, 0);
            }
            let (address, mask) = (self.b.ins().stack_addr(I64, slot, 0), (1 << shift) - 1);
            let mask = self.integer(I64, mask);
            let misalignment = self.b.ins().band(address, mask);
            self.keep(misalignment);
            self.slots.push(slot);
        }
        self.statements(0);
        for (_, variable) in self.variables.clone() {
            let value = self.b.use_var(variable);
            self.trace(value);
        }
        self.leave();
    }

    fn declare_variables(&mut self) {
        for ty in TYPES {
            for _ in 0..self.random.usize(1..4) {
                let (variable, offset) = (self.b.declare_var(ty), 8 * self.random.i32(0..30));
                let value = self.b.ins().load(ty, MemFlagsData::trusted(), self.memory, offset);
                self.b.def_var(variable, value);
                self.variables.push((ty, variable));
            }
        }
    }

    fn variable(&mut self, ty: Type) -> Variable {
        let fitting = self.variables.iter().filter(|it| it.0 == ty).map(|it| it.1);
        self.pick(&Vec::from_iter(fitting))
    }

    pub(crate) fn integer(&mut self, ty: Type, bits: i64) -> Value {
        if ty == I128 {
            let low = self.b.ins().iconst(I64, bits);
            return self.b.ins().sextend(I128, low);
        }
        self.b.ins().iconst(ty, bits & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    pub(crate) fn operand(&mut self, ty: Type) -> Value {
        let bits = interesting(&mut self.random) as i64;
        let real = match self.random.u8(..8) {
            0 => self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]),
            _ => bits as f64 + self.pick(&[0.0, 0.5, -0.75]),
        };
        match ty {
            _ if self.random.u8(..4) > 0 => {
                let variable = self.variable(ty);
                self.b.use_var(variable)
            }
            F32 => self.b.ins().f32const(real as f32),
            F64 => self.b.ins().f64const(real),
            _ => self.integer(ty, bits),
        }
    }

    pub(crate) fn any_integer(&mut self) -> Value {
        let ty = self.pick(&INTEGERS);
        self.operand(ty)
    }

    /// Lets later instructions use a value, and often makes it seen.
    pub(crate) fn keep(&mut self, value: Value) {
        let variable = self.variable(self.b.func.dfg.value_type(value));
        self.b.def_var(variable, value);
        if self.random.bool() {
            self.trace(value);
        }
    }

    fn trace(&mut self, value: Value) {
        let offset = self.random.i32(TRACE.start..TRACE.end - 16);
        self.b.ins().store(MemFlagsData::new(), value, self.memory, offset);
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.usize(..40 >> (2 * depth.min(2))) + 1 {
            match self.random.u8(..40) {
                0..=3 if depth < 3 => self.control(depth + 1),
                4..=8 => self.access(),
                9 => self.atomic(),
                10 => self.outside(),
                11 if depth < 2 && !self.part.callees.is_empty() => {
                    let callee = self.pick(self.part.callees);
                    self.call(callee);
                }
                _ => self.operation(),
            }
        }
    }

    fn control(&mut self, depth: u32) {
        let [first, second, third, end] = [(); 4].map(|()| self.b.create_block());
        if self.random.u8(..5) == 0 {
            self.b.set_cold_block(second);
        }
        let ty = self.pick(&TYPES);
        let merged = self.b.append_block_param(end, ty);
        let [one, other] = [(); 2].map(|()| [BlockArg::Value(self.operand(ty))]);
        let condition = self.condition();
        let arms: &[Block] = match self.random.u8(..5) {
            0 => {
                self.b.ins().brif(condition, end, &one, end, &other);
                &[]
            }
            1 => {
                let (index, mask) = (self.operand(I32), self.pick(&[3, 7, 0x8000_0003]));
                let mask = self.integer(I32, mask);
                let index = self.b.ins().band(index, mask);
                let edges =
                    [(first, &[][..]), (end, &one), (second, &[]), (end, &other), (third, &[])];
                let edges =
                    edges.map(|(block, arguments)| self.b.func.dfg.block_call(block, arguments));
                let table = self.b.create_jump_table(JumpTableData::new(edges[0], &edges[1..]));
                self.b.ins().br_table(index, table);
                &[first, second, third]
            }
            2 => {
                // A loop, which may have two ways in.
                let (trips, start) = (self.b.declare_var(I8), self.integer(I8, 3));
                self.b.def_var(trips, start);
                let way_in = self.pick(&[first, first, second]);
                self.b.ins().brif(condition, first, &[], way_in, &[]);
                self.b.switch_to_block(first);
                self.statements(depth);
                self.b.ins().jump(second, &[]);
                self.b.switch_to_block(second);
                let (left, step) = (self.b.use_var(trips), self.integer(I8, 1));
                let left = self.b.ins().isub(left, step);
                self.b.def_var(trips, left);
                self.b.ins().brif(left, first, &[], end, &one);
                &[]
            }
            3 if self.random.u8(..4) == 0 => {
                self.b.ins().brif(condition, end, &one, first, &[]);
                self.b.switch_to_block(first);
                if self.part.plan.may_trap && self.random.bool() {
                    self.b.ins().trap(TrapCode::unwrap_user(1));
                } else {
                    self.leave();
                }
                &[]
            }
            _ => {
                self.b.ins().brif(condition, first, &[], second, &[]);
                &[first, second]
            }
        };
        for &arm in arms {
            self.b.switch_to_block(arm);
            self.statements(depth);
            let value = self.operand(ty);
            self.b.ins().jump(end, &[value.into()]);
        }
        self.b.switch_to_block(end);
        self.keep(merged);
    }

    /// An address with 16 bytes after it, and what may be said of an access there.
    fn place(&mut self, is_store: bool) -> (Value, i32, MemFlagsData) {
        let mut flags = self.pick(&[MemFlagsData::new(), MemFlagsData::new().with_notrap()]);
        let (base, start) = match self.random.usize(..5) {
            0 if !is_store => {
                let flags = named(&["notrap", "readonly", "can_move"]);
                return (self.memory, CONSTANTS.start + 8 * self.random.i32(0..2), flags);
            }
            1 if !is_store => {
                let symbol = self.module.declare_data_in_func(self.part.plan.data, self.b.func);
                (self.b.ins().symbol_value(I64, symbol), 0)
            }
            2 if !self.slots.is_empty() => {
                let slot = self.pick(&self.slots.clone());
                (self.b.ins().stack_addr(I64, slot, 1), -1)
            }
            _ => {
                let index = self.random.usize(..REGIONS.len());
                let data = AliasRegionData { user_id: index as u32, description: "part".into() };
                flags = flags.with_alias_region(Some(self.b.func.dfg.alias_regions.insert(data)));
                (self.memory, REGIONS[index].start)
            }
        };
        let index = if self.random.bool() {
            let (any, mask) = (self.operand(I64), self.integer(I64, 8));
            self.b.ins().band(any, mask)
        } else {
            self.integer(I64, 4)
        };
        // Two terms that cancel, and may each be too large for a displacement.
        let far = self.pick(&[0, 0, 1 << 20, i32::MAX - 1000, i32::MIN + 1000]);
        let back = self.integer(I64, -i64::from(far));
        let address = self.b.ins().iadd(base, index);
        (self.b.ins().iadd(back, address), start + far + self.pick(&[0, 0, 1, 8]), flags)
    }

    fn access(&mut self) {
        let (is_store, ty) = (self.random.bool(), self.pick(&TYPES));
        let ((address, offset, flags), value) = (self.place(is_store), self.operand(ty));
        let bits = if matches!(ty, I16 | I32 | I64) { self.pick(&[8, 16, 32, 64]) } else { 0 };
        let (bits, signed, ins) =
            (if bits < ty.bits() { bits } else { 0 }, self.random.bool(), self.b.ins());
        if is_store {
            match bits {
                8 => ins.istore8(flags, value, address, offset),
                16 => ins.istore16(flags, value, address, offset),
                32 => ins.istore32(flags, value, address, offset),
                _ => ins.store(flags, value, address, offset),
            };
            return;
        }
        let loaded = match (bits, signed) {
            (8, false) => ins.uload8(ty, flags, address, offset),
            (8, true) => ins.sload8(ty, flags, address, offset),
            (16, false) => ins.uload16(ty, flags, address, offset),
            (16, true) => ins.sload16(ty, flags, address, offset),
            (32, false) => ins.uload32(flags, address, offset),
            (32, true) => ins.sload32(flags, address, offset),
            _ => ins.load(ty, flags, address, offset),
        };
        self.keep(loaded);
    }

    fn atomic(&mut self) {
        let (ty, flags) = (self.pick(&INTEGERS[..4]), named(&["aligned"]));
        let offset = i64::from(TRACE.start) + 8 * self.random.i64(0..4);
        let (offset, value) = (self.integer(I64, offset), self.operand(ty));
        let (address, operator) =
            (self.b.ins().iadd(self.memory, offset), self.pick(AtomicRmwOp::all()));
        let old = match self.random.u8(..8) {
            0 => {
                self.b.ins().atomic_store(flags, value, address);
                self.b.ins().fence();
                return;
            }
            1 => self.b.ins().atomic_load(ty, flags, address),
            2 | 3 => {
                let guesses = [self.b.ins().atomic_load(ty, flags, address), self.operand(ty)];
                // Twice negated, so that a narrow value has other bits above it.
                let guess = self.pick(&guesses);
                let (negated, ones) = (self.b.ins().bnot(guess), self.integer(ty, -1));
                let expected = self.b.ins().bxor(negated, ones);
                self.b.ins().atomic_cas(flags, address, expected, value)
            }
            _ => self.b.ins().atomic_rmw(ty, flags, operator, address, value),
        };
        self.keep(old);
    }

    /// Uses C, or the pinned register.
    fn outside(&mut self) {
        if self.part.plan.has_pinned_register && self.random.bool() {
            let (old, new) = (self.b.ins().get_pinned_reg(I64), self.operand(I64));
            self.b.ins().set_pinned_reg(new);
            return self.keep(old);
        }
        let host = self.module.declare_func_in_func(self.part.plan.host, self.b.func);
        let arguments = [I8, I16, F64].map(|ty| self.operand(ty));
        let call = self.b.ins().call(host, &arguments);
        self.keep(self.b.inst_results(call)[0]);
    }

    fn signature(&self, callee: FuncId) -> Signature {
        self.module.declarations().get_function_decl(callee).signature.clone()
    }

    fn arguments(&mut self, callee: FuncId) -> Vec<Value> {
        let types = self.signature(callee).params.into_iter().skip(1).map(|it| it.value_type);
        [self.memory].into_iter().chain(types.map(|ty| self.operand(ty))).collect()
    }

    fn call(&mut self, callee: FuncId) {
        let (arguments, callee) =
            (self.arguments(callee), self.module.declare_func_in_func(callee, self.b.func));
        self.b.func.dfg.ext_funcs[callee].colocated = self.random.bool();
        let call = if self.random.bool() {
            self.b.ins().call(callee, &arguments)
        } else {
            let (signature, address) =
                (self.b.func.dfg.ext_funcs[callee].signature, self.b.ins().func_addr(I64, callee));
            self.b.ins().call_indirect(signature, address, &arguments)
        };
        self.b.inst_results(call).to_vec().into_iter().for_each(|result| self.keep(result));
    }

    fn leave(&mut self) {
        let own = self.b.func.signature.clone();
        let can_follow =
            |it: Signature| it.call_conv == CallConv::Tail && it.returns == own.returns;
        let next = self.part.callees.first().filter(|&&it| can_follow(self.signature(it)));
        let Some(&next) = next.filter(|_| own.call_conv == CallConv::Tail) else {
            let results = Vec::from_iter(own.returns.iter().map(|it| self.operand(it.value_type)));
            self.b.ins().return_(&results);
            return;
        };
        let (arguments, next) =
            (self.arguments(next), self.module.declare_func_in_func(next, self.b.func));
        if self.random.bool() {
            self.b.ins().return_call(next, &arguments);
        } else {
            let (signature, address) =
                (self.b.func.dfg.ext_funcs[next].signature, self.b.ins().func_addr(I64, next));
            self.b.ins().return_call_indirect(signature, address, &arguments);
        }
    }
}
