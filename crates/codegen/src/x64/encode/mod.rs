//! Emission for x86-64.

mod atomics;
mod conditions;
mod floats;
mod integers;
mod objects;
mod operands;

use super::abi::{RBP, RSP, SCRATCH, XMM0};
use super::assembler::{Integer, at, memory};
use super::instruction::{Alu, Flag, Op, Question, X64};
use super::sink::Jump;
use crate::code::{Relocation, Symbol};
use crate::emit::{self, Encode, Held, Label, Mark, Reference, four_bytes};
use crate::instruction::{NewObject, Processor, Size};
use crate::limits;
use crate::state::StateField;
use crate::type_test::Check;
use crate::unwind::RETURN_ADDRESS;
use conditions::Condition;
use integers::Undo;
use phinch_hir::{CheckedOp, FuncId};

type Emitter<'a> = emit::Emitter<'a, X64>;

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const INT3: u8 = 0xcc;
const UD2: [u8; 2] = [0x0f, 0x0b];

#[derive(Default)]
pub(crate) struct Memo {
    /// The end of the last arithmetic that set the zero flag by its result, and that result.
    zero_flag: Option<(Mark, Size, u8)>,
    /// Whether an instruction will ask about the flags as they are.
    holds_flags: bool,
}

impl Encode for X64 {
    type Jump = Jump;
    type Condition = Condition;
    type Undo = Undo;
    type Memo = Memo;

    const FUNCTION_BYTES: usize = limits::CODE_BYTES;
    const TABLE_ENTRY_BYTES: u8 = 8;
    const PROBE_STEP: u32 = 3800;

    #[inline]
    fn instruction(it: &mut Emitter<'_>, op: &Op) {
        it.own_instruction(op);
    }

    #[inline]
    fn copy(it: &mut Emitter<'_>, to: Held, from: Held) {
        it.move_word(to, from);
    }

    fn frame_address(it: &mut Emitter<'_>, to: u8, offset: i32) {
        it.code.lea(Size::S64, to, at(RSP, offset));
    }

    fn function_address(it: &mut Emitter<'_>, to: u8, function: FuncId) {
        let address = it.code.relative(Reference::Symbol(Symbol::Address(function)));
        it.code.lea(Size::S64, to, address);
    }

    fn load_table_entry(it: &mut Emitter<'_>, to: u8, function: FuncId) {
        let entry = it.code.relative(Reference::Symbol(Symbol::TableEntry(function)));
        it.code.mov(Size::S64, to, Integer::Mem(entry));
    }

    fn label_address(it: &mut Emitter<'_>, to: u8, label: Label) {
        let address = it.code.relative(Reference::Label(label));
        it.code.lea(Size::S64, to, address);
    }

    fn load_word(it: &mut Emitter<'_>, to: u8, label: Label) {
        let word = it.code.relative(Reference::Label(label));
        it.code.mov(Size::S64, to, Integer::Mem(word));
    }

    #[inline]
    fn ask(it: &mut Emitter<'_>, question: &Question) -> Condition {
        it.ask(question)
    }

    fn overflowed(it: &mut Emitter<'_>, op: CheckedOp) -> Condition {
        it.memo.holds_flags = false;
        Condition::Flag(integers::overflow_flag(op))
    }

    fn check(it: &mut Emitter<'_>, reference: u8, check: Check) -> Condition {
        Condition::Flag(it.check(reference, check))
    }

    #[inline]
    fn jump_if(it: &mut Emitter<'_>, condition: Condition, holds: bool, to: Label) {
        it.jump_if(condition, holds, to);
    }

    fn jump_unless_below(it: &mut Emitter<'_>, index: u8, count: u32, to: Label) {
        it.code.alu_immediate(Alu::Compare, Size::S64, Integer::Gpr(index), count as i32);
        it.code.jump_if(Flag::AboveOrEqual, to);
    }

    fn jump_by_table(it: &mut Emitter<'_>, index: u8, table: Label) {
        Self::label_address(it, SCRATCH, table);
        let entry = memory(SCRATCH, Some((index, 3)), 0);
        it.code.alu(Alu::Add, Size::S64, SCRATCH, Integer::Mem(entry));
        it.code.jump_indirect(SCRATCH);
    }

    #[inline]
    fn call(it: &mut Emitter<'_>, symbol: Symbol) {
        it.code.reach(CALL, symbol);
    }

    fn call_indirect(it: &mut Emitter<'_>, callee: Held) {
        it.code.call_indirect(operands::integer(callee));
    }

    fn jump_to(it: &mut Emitter<'_>, symbol: Symbol) {
        it.code.reach(JUMP, symbol);
    }

    fn jump_indirect(it: &mut Emitter<'_>, register: u8) {
        it.code.jump_indirect(register);
    }

    fn halt(it: &mut Emitter<'_>) {
        it.code.bytes.push(INT3);
    }

    fn illegal(it: &mut Emitter<'_>) {
        it.code.bytes.extend(UD2);
    }

    fn undo(it: &mut Emitter<'_>, undo: Undo) {
        match undo {
            Undo::Apply(alu, size, result, right) => it.apply(alu, size, result, right),
            Undo::FromScratch(result) => it.code.copy(result, SCRATCH),
        }
    }

    fn is_interrupted(it: &mut Emitter<'_>) -> Condition {
        let interrupted = it.state(StateField::Interrupted);
        it.code.compare_immediate(Size::S8, Integer::Mem(interrupted), 0);
        Condition::Flag(Flag::NotEqual)
    }

    fn allocate(it: &mut Emitter<'_>, object: NewObject, header: u64, full: Label) {
        it.bump(object, header, full);
    }

    fn is_past_limit(it: &mut Emitter<'_>, bytes: u32) -> Condition {
        if bytes > 0 {
            it.code.lea(Size::S64, SCRATCH, at(RSP, -(bytes as i32)));
        }
        let (lowest, limit) =
            (if bytes > 0 { SCRATCH } else { RSP }, it.state(StateField::StackLimit));
        it.code.alu(Alu::Compare, Size::S64, lowest, Integer::Mem(limit));
        Condition::Flag(Flag::Below)
    }

    fn is_past_given_limit(
        it: &mut Emitter<'_>,
        mut from: u8,
        loads: &[i32],
        bytes: u32,
    ) -> Condition {
        let (mut limit, lowest) = (Integer::Gpr(from), Self::REGISTERS.tail_callee);
        for &offset in loads {
            if limit.is_memory() {
                it.code.mov(Size::S64, SCRATCH, limit);
                from = SCRATCH;
            }
            limit = Integer::Mem(at(from, offset));
        }
        it.code.lea(Size::S64, lowest, at(RSP, -(bytes as i32)));
        it.code.alu(Alu::Compare, Size::S64, lowest, limit);
        Condition::Flag(Flag::Below)
    }

    fn probe(it: &mut Emitter<'_>, first: u32, last: u32) {
        let (again, scratch) = (it.code.label(), Integer::Gpr(SCRATCH));
        it.code.constant(SCRATCH, u64::from(first).wrapping_neg());
        it.code.bind(again);
        it.code.test(Size::S32, Integer::Mem(memory(RSP, Some((SCRATCH, 0)), 0)), SCRATCH);
        it.code.alu_immediate(Alu::Sub, Size::S64, scratch, Self::PROBE_STEP as i32);
        it.code.alu_immediate(Alu::Compare, Size::S64, scratch, -(last as i32));
        it.code.jump_if(Flag::GreaterOrEqual, again);
    }

    fn save(it: &mut Emitter<'_>, run: u64, chains: bool) {
        let mut offset = 16 * (run >> XMM0).count_ones() as i32;
        if offset > 0 {
            Self::move_stack_pointer(it, -offset);
        }
        for register in it.input.frame_convention().in_saving_order(run) {
            if register >= XMM0 {
                offset -= 16;
                it.code.store_vector(at(RSP, offset), register - XMM0);
                continue;
            }
            it.code.push(register);
            it.pushed(8, &[register]);
            if register == RBP && chains {
                Self::chain(it);
            }
        }
    }

    fn chain(it: &mut Emitter<'_>) {
        it.code.copy(RBP, RSP);
    }

    fn restore(it: &mut Emitter<'_>, run: u64) {
        let mut offset = 0;
        for register in it.input.frame_convention().in_saving_order(run).rev() {
            if register >= XMM0 {
                it.code.load_vector(register - XMM0, at(RSP, offset));
                offset += 16;
            } else {
                it.code.pop(register);
                it.popped(8, &[register]);
            }
        }
        if offset > 0 {
            Self::move_stack_pointer(it, offset);
        }
    }

    fn move_stack_pointer(it: &mut Emitter<'_>, by: i32) {
        let way = if by < 0 { Alu::Sub } else { Alu::Add };
        it.code.alu_immediate(way, Size::S64, Integer::Gpr(RSP), by.abs());
        it.stack_moved(by);
    }

    fn move_return_address(it: &mut Emitter<'_>, by: i32) {
        it.code.pop(SCRATCH);
        it.popped_return_address(SCRATCH);
        Self::move_stack_pointer(it, by);
        it.code.push(SCRATCH);
        it.pushed(8, &[RETURN_ADDRESS]);
    }

    fn return_to_caller(it: &mut Emitter<'_>) {
        it.code.ret();
    }

    /// The encoder has left in the field what makes up for an immediate that follows it.
    #[inline]
    fn relocation(code: &mut [u8], offset: u32, symbol: Symbol) -> Relocation {
        let held = i32::from_le_bytes(std::mem::take(four_bytes(code, offset)));
        Relocation { offset, symbol, trailing_bytes: -held as u8 }
    }
}

impl Emitter<'_> {
    #[inline]
    fn own_instruction(&mut self, op: &Op) {
        match *op {
            Op::Extend { from, size, signed, to, source } => {
                let source = self.integer(source);
                self.code.extend(from, size, signed, self.register(to), source);
            }
            Op::LoadFloat { size, to, address } => {
                let address = self.address(address);
                self.code.load_float(size, self.register(to), address);
            }
            Op::Store { size, address, source } => self.store(size, address, source),
            Op::StoreFloat { size, address, value } => {
                let address = self.address(address);
                self.code.store_float(size, address, self.register(value));
            }
            Op::Address { size, to, address } => {
                let address = self.address(address);
                self.code.lea(size, self.register(to), address);
            }
            Op::Add { size, to, left, right } => {
                self.add(size, self.register(to), self.register(left), right);
            }
            Op::Alu { alu, size, to, right } => {
                let right = self.right(right);
                self.apply(alu, size, self.register(to), right);
            }
            Op::Modify { alu, size, address, right } => self.modify(alu, size, address, right),
            Op::Multiply { size, to, left, right } => {
                let right = self.right(right);
                self.product(size, self.register(to), self.anywhere(left), right);
            }
            Op::MultiplyHigh { size, signed, right } => {
                self.code.multiply_wide(size, signed, Integer::Gpr(self.register(right)));
            }
            Op::Divide { size, signed, remainder, right } => {
                self.divide(size, signed, remainder, self.anywhere(right));
            }
            Op::ShiftBy { size, to, count: 0, .. } => {
                self.code.mov(size, self.register(to), Integer::Gpr(self.register(to)));
            }
            Op::ShiftBy { shift, size, to, count } => {
                self.code.shift_by(shift, size, self.register(to), count);
            }
            Op::ShiftByCl { shift, size, to } => {
                self.code.shift_by_cl(shift, size, self.register(to))
            }
            Op::ShiftByAny { shift, size, to, left, count } => {
                let (to, left, count) =
                    (self.register(to), self.anywhere(left), self.register(count));
                self.code.shift_by_any(shift, size, to, left, count);
            }
            Op::Rotate { size, to, left, count } => {
                self.code.rotate_right(size, self.register(to), self.anywhere(left.into()), count);
            }
            Op::AndNot { size, to, left, right } => {
                let right = self.integer(right);
                self.code.and_not(size, self.register(to), self.register(left), right);
            }
            Op::Unary { op, size, to } => self.unary(op, size, self.register(to)),
            Op::Checked { op, size, to, right, way_out } => {
                self.checked(op, size, self.register(to), right, way_out);
            }
            Op::Overflowing { op, size, to, right, is_asked } => {
                let right = self.right(right);
                self.may_overflow(op, size, self.register(to), right);
                self.memo.holds_flags = is_asked;
            }
            Op::Set { ref test, to } => {
                let flag = self.flag(test);
                self.code.set(flag, self.register(to));
            }
            Op::Select { ref test, size, to, yes } => {
                let flag = self.flag(test);
                self.code.move_if(flag, size, self.register(to), self.anywhere(yes));
            }
            Op::SelectFloat { ref test, to, yes } => {
                let kept = self.code.label();
                self.jump_on(test, false, kept);
                self.move_word(Held::Float(self.register(to)), self.held(yes));
                self.code.bind(kept);
            }
            Op::FloatBinary { op, size, to, left, right } => {
                self.float_binary(op, size, self.register(to), self.register(left), right);
            }
            Op::FloatUnary { op, size, to } => self.float_unary(op, size, self.register(to)),
            Op::MultiplyAdd { size, to, left, right } => {
                let right = self.float(right.into());
                self.code.multiply_add(size, self.register(to), self.register(left), right);
            }
            Op::Exchange { adds, size, address, to } => {
                self.exchange(adds, size, address, self.register(to))
            }
            Op::Atomic { op, size, address, value, to } => {
                self.update_in_loop(op, size, address, self.register(value), self.register(to))
            }
            Op::CompareExchange { size, address, new, to } => {
                self.compare_exchange(size, address, self.register(new), self.register(to))
            }
            Op::Fence => self.code.fence(),
            Op::Convert { how, from, into, to, value } => {
                self.convert(how, from, into, self.register(to), self.register(value));
            }
        }
    }
}
