//! Emission for AArch64.

mod atomics;
mod floats;
mod integers;
mod objects;
mod operands;

use super::abi::{D0, FRAME_POINTER, SCRATCH, SECOND_SCRATCH, SP, ZERO};
use super::assembler::{Alu, Extension, Memory, Ordered, Pair, Right, Way};
use super::instruction::{Aarch64, Op, Question};
use super::jumps::{Condition, Flag, Jump};
use crate::code::{Relocation, Symbol};
use crate::emit::{self, Encode, Held, Label, Reference};
use crate::instruction::{NewObject, Processor, Size, Test};
use crate::limits;
use crate::state::StateField;
use crate::type_test::Check;
use integers::Undo;
use phinch_hir::{CheckedOp, FuncId};

type Emitter<'a> = emit::Emitter<'a, Aarch64>;

const B: u32 = 0x1400_0000;
const BRK: u32 = 0xd420_0000;
const BL: u32 = 0x9400_0000;
const BLR: u32 = 0xd63f_0000;
const BR: u32 = 0xd61f_0000;
const RET: u32 = 0xd65f_03c0;
const ADRP: u32 = 0x9000_0000;
/// `dmb ish`.
const FENCE: u32 = 0xd503_3bbf;
/// The `udf` that Cranelift has for a trap.
const ILLEGAL: u32 = 0xc11f;

impl Encode for Aarch64 {
    type Jump = Jump;
    type Condition = Condition;
    type Undo = Undo;
    /// No move changes the flags here, so there is nothing to remember.
    type Memo = ();

    const FUNCTION_BYTES: usize = limits::AARCH64_FUNCTION_BYTES;
    const TABLE_ENTRY_BYTES: u8 = 4;
    /// A call touches no stack, so a leaf's frame may follow another with no touch between them.
    const PROBE_STEP: u32 = 2000;

    #[inline]
    fn instruction(it: &mut Emitter<'_>, op: &Op) {
        it.own_instruction(op);
    }

    #[inline]
    fn copy(it: &mut Emitter<'_>, to: Held, from: Held) {
        it.move_word(to, from);
    }

    fn frame_address(it: &mut Emitter<'_>, to: u8, offset: i32) {
        it.code.add_constant(to, SP, offset);
    }

    fn function_address(it: &mut Emitter<'_>, to: u8, function: FuncId) {
        it.page_of(Symbol::Address(function), to);
        it.code.alu(Alu::Add, Size::S64, to, to, operands::NOTHING);
    }

    fn load_table_entry(it: &mut Emitter<'_>, to: u8, function: FuncId) {
        it.page_of(Symbol::TableEntry(function), to);
        it.code.transfer_at(Way::Load.of(Size::S64), to, to, 0);
    }

    fn label_address(it: &mut Emitter<'_>, to: u8, label: Label) {
        it.code.jump_by(Jump::Address, label);
        it.code.copy(Size::S64, to, SCRATCH);
    }

    fn load_word(it: &mut Emitter<'_>, to: u8, label: Label) {
        it.code.jump_by(Jump::Address, label);
        it.code.transfer_at(Way::Load.of(Size::S64), to, SCRATCH, 0);
    }

    #[inline]
    fn ask(it: &mut Emitter<'_>, question: &Question) -> Condition {
        match *question {
            Question::Flags { alu, size, flag, left, right } => {
                it.code.alu(alu, size, ZERO, it.register(left), it.right(right));
                Condition::Flag(flag)
            }
            Question::Float { size, flag, left, right } => {
                it.code.compare_floats(
                    size,
                    it.register(left),
                    right.map(|right| it.register(right)),
                );
                Condition::Flag(flag)
            }
            Question::NotZero(size, value) => Condition::NotZero(size, it.register(value)),
            Question::Bit(value, bit) => Condition::Bit(it.register(value), bit),
        }
    }

    fn overflowed(_: &mut Emitter<'_>, op: CheckedOp) -> Condition {
        Condition::Flag(integers::overflow_flag(op))
    }

    fn check(it: &mut Emitter<'_>, reference: u8, check: Check) -> Condition {
        it.check(reference, check)
    }

    #[inline]
    fn jump_if(it: &mut Emitter<'_>, condition: Condition, holds: bool, to: Label) {
        it.code.jump_by(Jump::If(condition, holds), to);
    }

    fn jump_unless_below(it: &mut Emitter<'_>, index: u8, count: u32, to: Label) {
        it.code.compare_constant(Size::S64, index, count.into());
        it.code.jump_if(Flag::HIGHER_OR_SAME, to);
    }

    fn jump_by_table(it: &mut Emitter<'_>, index: u8, table: Label) {
        it.code.jump_by(Jump::Address, table);
        let entry = Memory::indexed(SCRATCH, index, Extension::None, true);
        it.code.transfer(Way::LoadSignedTo64.of(Size::S32), SECOND_SCRATCH, entry);
        it.code.alu(Alu::Add, Size::S64, SCRATCH, SCRATCH, Right::plain(SECOND_SCRATCH));
        it.code.with(BR, 0, SCRATCH, 0);
    }

    #[inline]
    fn call(it: &mut Emitter<'_>, symbol: Symbol) {
        it.code.refer(Reference::Symbol(symbol));
        it.code.put(BL);
    }

    fn call_indirect(it: &mut Emitter<'_>, callee: Held) {
        let register = if let Held::General(register) = callee { register } else { SCRATCH };
        it.move_word(Held::General(register), callee);
        it.code.with(BLR, 0, register, 0);
    }

    fn jump_to(it: &mut Emitter<'_>, symbol: Symbol) {
        it.code.refer(Reference::Symbol(symbol));
        it.code.put(B);
    }

    fn jump_indirect(it: &mut Emitter<'_>, register: u8) {
        it.code.with(BR, 0, register, 0);
    }

    fn halt(it: &mut Emitter<'_>) {
        it.code.put(BRK);
    }

    fn illegal(it: &mut Emitter<'_>) {
        it.code.put(ILLEGAL);
    }

    fn undo(it: &mut Emitter<'_>, Undo { alu, size, register, right }: Undo) {
        it.code.alu(alu, size, register, register, right);
    }

    fn is_interrupted(it: &mut Emitter<'_>) -> Condition {
        it.load_state(StateField::Interrupted, Size::S8, SCRATCH);
        Condition::NotZero(Size::S32, SCRATCH)
    }

    fn allocate(it: &mut Emitter<'_>, object: NewObject, header: u64, full: Label) {
        it.bump(object, header, full);
    }

    fn is_past_limit(it: &mut Emitter<'_>, bytes: u32) -> Condition {
        it.load_state(StateField::StackLimit, Size::S64, SCRATCH);
        it.code.add_constant(SCRATCH, SCRATCH, bytes as i32);
        it.code.compare(Size::S64, SP, Right::Extended(SCRATCH, Extension::None, 0));
        Condition::Flag(Flag::LOWER)
    }

    fn is_past_given_limit(
        it: &mut Emitter<'_>,
        mut limit: u8,
        loads: &[i32],
        bytes: u32,
    ) -> Condition {
        let spare = Self::REGISTERS.tail_callee;
        for &offset in loads {
            it.code.transfer_at(Way::Load.of(Size::S64), spare, limit, offset);
            limit = spare;
        }
        it.code.add_constant(SCRATCH, SP, -(bytes as i32));
        it.code.compare(Size::S64, SCRATCH, Right::plain(limit));
        Condition::Flag(Flag::LOWER)
    }

    fn probe(it: &mut Emitter<'_>, first: u32, last: u32) {
        let again = it.code.label();
        it.code.constant(SCRATCH, u64::from(first).wrapping_neg());
        it.code.constant(SECOND_SCRATCH, u64::from(last).wrapping_neg());
        it.code.bind(again);
        it.code.transfer(
            Way::Load.of(Size::S32),
            ZERO,
            Memory::indexed(SP, SCRATCH, Extension::None, false),
        );
        it.code.add_constant(SCRATCH, SCRATCH, -(Self::PROBE_STEP as i32));
        it.code.compare(Size::S64, SCRATCH, Right::plain(SECOND_SCRATCH));
        it.code.jump_if(Flag::GREATER_OR_EQUAL, again);
    }

    fn save(it: &mut Emitter<'_>, run: u64, chains: bool) {
        let (is_float, convention) = (run >> D0 != 0, it.input.frame_convention());
        let mut registers = convention.in_saving_order(run);
        if is_float && convention.saved_float_bytes == 16 {
            return registers.for_each(|whole| {
                it.code.transfer(
                    Way::StoreVector.of(Size::S8),
                    whole % D0,
                    Memory::before(SP, -16),
                );
                it.pushed(16, &[whole]);
            });
        }
        while let Some(high) = registers.next() {
            let Some(low) = registers.next() else {
                let way = if is_float { Way::StoreFloat } else { Way::Store };
                it.code.transfer(way.of(Size::S64), high % D0, Memory::before(SP, -16));
                return it.pushed(16, &[high]);
            };
            it.code.pair(Pair::Push, is_float, [low % D0, high % D0], SP, -2);
            it.pushed(16, &[low, high]);
            if chains && low == FRAME_POINTER {
                Self::chain(it);
            }
        }
    }

    fn chain(it: &mut Emitter<'_>) {
        it.code.add_constant(FRAME_POINTER, SP, 0);
    }

    fn restore(it: &mut Emitter<'_>, run: u64) {
        let (is_float, convention) = (run >> D0 != 0, it.input.frame_convention());
        let mut registers = convention.in_saving_order(run).rev();
        if is_float && convention.saved_float_bytes == 16 {
            return registers.for_each(|whole| {
                it.code.transfer(Way::LoadVector.of(Size::S8), whole % D0, Memory::after(SP, 16));
                it.popped(16, &[whole]);
            });
        }
        if let Some(odd) = (run.count_ones() % 2 == 1).then(|| registers.next()).flatten() {
            let way = if is_float { Way::LoadFloat } else { Way::Load };
            it.code.transfer(way.of(Size::S64), odd % D0, Memory::after(SP, 16));
            it.popped(16, &[odd]);
        }
        while let Some((low, high)) = registers.next().zip(registers.next()) {
            it.code.pair(Pair::Pop, is_float, [low % D0, high % D0], SP, 2);
            it.popped(16, &[low, high]);
        }
    }

    /// Up to 16 MiB takes two additions, and the unwind table has a row after each.
    fn move_stack_pointer(it: &mut Emitter<'_>, by: i32) {
        let low = if by.unsigned_abs() < 1 << 24 { by % (1 << 12) } else { 0 };
        for part in [by - low, low].into_iter().filter(|&part| part != 0) {
            it.code.add_constant(SP, SP, part);
            it.stack_moved(part);
        }
    }

    fn move_return_address(it: &mut Emitter<'_>, by: i32) {
        Self::move_stack_pointer(it, by);
    }

    fn return_to_caller(it: &mut Emitter<'_>) {
        it.code.put(RET);
    }

    #[inline]
    fn relocation(_: &mut [u8], offset: u32, symbol: Symbol) -> Relocation {
        Relocation { offset, symbol, trailing_bytes: 0 }
    }
}

impl Emitter<'_> {
    #[inline]
    fn own_instruction(&mut self, op: &Op) {
        match *op {
            Op::Transfer { transfer, register, address } => {
                self.access(transfer, self.or_zero(register), address);
            }
            Op::Alu { alu, size, to, left, right } => {
                self.code.alu(alu, size, self.register(to), self.or_zero(left), self.right(right));
            }
            Op::MultiplyAdd { subtracts, size, to, factors: [left, right], addend } => {
                let inputs = [self.register(left), self.register(right), self.or_zero(addend)];
                self.code.multiply_add(subtracts, size, self.register(to), inputs);
            }
            Op::MultiplyHigh { signed, size, to, left, right } => {
                self.multiply_high(signed, size, [to, left, right].map(|it| self.register(it)));
            }
            Op::Divide { op, size, to, left, right } => {
                self.divide(op, size, [to, left, right].map(|it| self.register(it)));
            }
            // Moving a word to itself clears the upper half, and many processors do it for free.
            Op::Extract { signed: false, to, value, low: 0, width: 32, .. } => {
                self.code.copy(Size::S32, self.register(to), self.register(value));
            }
            Op::Extract { signed, size, to, value, low, width } => {
                self.code.bitfield(
                    signed,
                    size,
                    self.register(to),
                    self.register(value),
                    low,
                    low + width - 1,
                );
            }
            Op::ShiftBy { shift, size, to, value, count } => {
                self.code.shift_by(shift, size, self.register(to), self.register(value), count);
            }
            Op::Shift { shift, size, to, value, count } => {
                let [to, value, count] = [to, value, count].map(|it| self.register(it));
                self.code.shift(shift, size, to, value, count);
            }
            Op::Count { op, size, to, value } => {
                self.count(op, size, self.register(to), self.register(value))
            }
            Op::Checked { op, size, to, left, right, way_out } => {
                self.checked(
                    op,
                    size,
                    [to, left].map(|it| self.register(it)),
                    self.right(right),
                    way_out,
                );
            }
            Op::Overflowing { op, size, to, left, right } => {
                self.may_overflow(
                    op,
                    size,
                    [to, left].map(|it| self.register(it)),
                    self.right(right),
                );
            }
            Op::Set { ref test, to } => {
                let flag = self.flag(test);
                self.code.set(flag, self.register(to));
            }
            Op::Select { ref test, repr, to, yes, no } => {
                let (flag, size) = (self.flag(test), Size::of(repr));
                let (to, yes, no) = (self.register(to), self.or_zero(yes), self.or_zero(no));
                match repr.is_float() {
                    true => self.code.select_float(flag, size, to, yes, no),
                    false => self.code.select(flag, size, to, yes, no),
                }
            }
            Op::FloatBinary { op, size, to, left, right } => {
                self.float_binary(op, size, [to, left, right].map(|it| self.register(it)));
            }
            Op::FloatUnary { op, size, to, value } => {
                self.float_unary(op, size, self.register(to), self.register(value));
            }
            Op::FloatMultiplyAdd { size, to, operands } => {
                self.code.float_multiply_add(
                    size,
                    self.register(to),
                    operands.map(|it| self.register(it)),
                );
            }
            Op::Ordered { stores, at, register } => {
                let how = if stores { Ordered::Store } else { Ordered::Load };
                self.ordered(how, at, self.register(register), 0);
            }
            Op::Atomic { op, at, value, to } => {
                self.update(op, at, self.register(value), self.register(to))
            }
            Op::CompareExchange { at, expected, new, to } => {
                self.compare_exchange(at, [expected, new, to].map(|it| self.register(it)));
            }
            Op::Fence => self.code.put(FENCE),
            Op::Convert { how, from, into, to, value } => {
                self.convert(how, from, into, self.register(to), self.register(value));
            }
        }
    }

    /// Runs a test, and returns a flag that says whether it holds.
    fn flag(&mut self, test: &Test<Aarch64>) -> Flag {
        let (condition, wanted) = self.as_condition(test).unwrap_or_else(|| {
            self.answer_in(SCRATCH, |this, fails| this.jump_on(test, false, fails));
            (Condition::NotZero(Size::S32, SCRATCH), true)
        });
        match condition {
            Condition::Flag(flag) => return flag.is(wanted),
            Condition::NotZero(size, register) => {
                self.code.compare(size, register, operands::NOTHING)
            }
            Condition::Bit(register, bit) => {
                self.code.test_constant(
                    if bit < 32 { Size::S32 } else { Size::S64 },
                    register,
                    1 << bit,
                );
            }
        }
        Flag::NOT_EQUAL.is(wanted)
    }

    fn page_of(&mut self, symbol: Symbol, to: u8) {
        self.code.refer(Reference::Symbol(symbol));
        self.code.with(ADRP, to, 0, 0);
    }

    /// Returns a register that holds the state's address: the pinned one, or else `spare`.
    fn state(&mut self, field: StateField, spare: u8) -> u8 {
        self.input.setting.pinned.unwrap_or_else(|| {
            self.page_of(Symbol::State(field), spare);
            spare
        })
    }

    fn load_state(&mut self, field: StateField, size: Size, to: u8) {
        let state = self.state(field, to);
        self.code.transfer_at(Way::Load.of(size), to, state, field as i32);
    }
}
