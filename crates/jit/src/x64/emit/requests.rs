//! Calls, and all that asks the runtime for something: traps, exits, allocation and polls.
//!
//! A request is one call to the service. What is wanted, and where every value is, stands in the
//! tables under that call's address, so the code saves and passes nothing.

use super::Emitter;
use super::integers::Right;
use crate::Piece;
use crate::code::Symbol;
use crate::state::{HEADER, HEAP_END, HEAP_TOP, INTERRUPTED};
use crate::tables::Request;
use crate::x64::abi::{self, FLOAT_SCRATCH, SCRATCH};
use crate::x64::assembler::{Integer, at, memory};
use crate::x64::buffer::{Label, Target};
use crate::x64::instruction::{Alu, Flag, NewObject, Size, Test};
use phinch_hir::{Exit, FuncId, Kind, Repr, TrapCode};
use phinch_lir::{Edge, Location};

/// Code that seldom runs, and waits for the end of the function.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stub {
    Edge(Edge),
    Trap(TrapCode),
    Deoptimize { record: u32, undo: Undo },
    Request { record: u32, back: Label },
}

/// How to get back the register that failed arithmetic overwrote.
#[derive(Clone, Copy, Debug)]
pub(super) enum Undo {
    Nothing,
    Apply(Alu, Size, u8, Right),
    FromScratch(u8),
}

impl Emitter<'_> {
    pub(super) fn stub(&mut self, stub: Stub) -> Label {
        let label = self.code.label();
        self.buffers.stubs.push((label, self.source, stub));
        label
    }

    pub(super) fn stubs(&mut self) {
        for index in 0..self.buffers.stubs.len() {
            let (label, source, stub) = self.buffers.stubs[index];
            self.code.bind(label);
            self.source = source;
            self.begin(Piece::Stub(source));
            self.write_stub(stub);
        }
    }

    fn write_stub(&mut self, stub: Stub) {
        match stub {
            Stub::Edge(edge) => self.follow(edge, None),
            Stub::Trap(code) => {
                self.code.call(Symbol::Service);
                self.note_call(None, Some(code));
            }
            Stub::Deoptimize { record, undo } => {
                match undo {
                    Undo::Nothing => {}
                    Undo::Apply(alu, size, result, right) => self.apply(alu, size, result, right),
                    Undo::FromScratch(result) => self.code.copy(result, SCRATCH),
                }
                self.request(record);
            }
            Stub::Request { record, back } => {
                self.request(record);
                self.code.jump(back);
            }
        }
    }

    fn request(&mut self, record: u32) {
        self.code.call(Symbol::Service);
        self.note_call(Some(record), None);
    }

    #[inline]
    fn note_call(&mut self, record: Option<u32>, trap: Option<TrapCode>) {
        let last_byte = self.code.last_byte();
        self.buffers.sites.extend(record.map(|record| (last_byte, record)));
        self.buffers.origins.push((last_byte, self.source, trap));
    }

    /// Writes the record of the present instruction, with the values listed so far.
    fn record(&mut self, request: Option<Request>) -> u32 {
        for entry in self.allocation.map(self.instruction) {
            let place = self.place(entry.location);
            if entry.base == Location::NONE {
                self.buffers.tables.references.push(place);
            } else {
                let base = self.place(entry.base);
                self.buffers.tables.derived.push((place, base));
            }
        }
        self.buffers.tables.record(self.is_lean, request)
    }

    fn list_value(&mut self, repr: Repr) {
        let place = self.observed();
        self.buffers.tables.values.push((repr, place));
    }

    pub(super) fn trap_if(&mut self, flag: Flag, code: TrapCode) {
        let trap = self.stub(Stub::Trap(code));
        self.code.jump_if(flag, trap);
    }

    pub(super) fn call(&mut self, callee: Option<FuncId>) {
        if let Some(callee) = callee {
            self.code.call(Symbol::Callee(callee));
        } else {
            let callee = self.anywhere();
            self.code.call_indirect(callee);
        }
        let has_map = self.lowered.has_references() && self.lowered.is_safepoint(self.instruction);
        let record = has_map.then(|| self.record(None));
        self.note_call(record, None);
    }

    pub(super) fn function_address(&mut self, callee: FuncId) {
        let result = self.register();
        let address = self.code.relative(Target::Symbol(Symbol::Address(callee), 0));
        self.code.lea(Size::S64, result, address);
    }

    pub(super) fn guard(&mut self, test: &Test) {
        let outcome = self.ask(test);
        let exit = self.exit_stub(Undo::Nothing);
        self.jump_if(outcome, false, exit);
    }

    pub(super) fn exit(&mut self) {
        let exit = self.way_out(Undo::Nothing);
        self.write_stub(exit);
    }

    pub(super) fn exit_stub(&mut self, undo: Undo) -> Label {
        let exit = self.way_out(undo);
        self.stub(exit)
    }

    /// Whether the frame state, which comes just before the result, has a value in this register.
    pub(super) fn state_names(&self, register: u8) -> bool {
        let end = self.lowered.operand_range(self.instruction).end - 1;
        self.allocation.locations[self.next_operand..end].contains(&abi::register(register).into())
    }

    /// Reads the frame state.
    fn way_out(&mut self, undo: Undo) -> Stub {
        let func = self.input.func;
        let state = self.source.and_then(|it| func.frame_state(it)).expect("a guard or an exit");
        if let Exit::Trap(code) = state.exit {
            return Stub::Trap(code);
        }
        for &value in state.values {
            if func.repr(value) == Repr::Field {
                self.list_value(Repr::Object);
            }
            self.list_value(func.repr(value));
        }
        self.deoptimizes[usize::from(self.is_lean)] = true;
        Stub::Deoptimize { record: self.record(Some(Request::Deoptimize(state.exit))), undo }
    }

    pub(super) fn poll(&mut self) {
        let (record, back) = (self.record(Some(Request::Poll)), self.code.label());
        let (slow, interrupted) =
            (self.stub(Stub::Request { record, back }), self.state(INTERRUPTED));
        self.code.compare_immediate(Size::S8, Integer::Mem(interrupted), 0);
        self.code.jump_if(Flag::NotEqual, slow);
        self.code.bind(back);
    }

    pub(super) fn box_immortal(&mut self, kind: Kind) {
        self.list_value(self.input.env.types().boxed_repr(kind).expect("the kind is a box"));
        let result = self.register();
        let record = self.record(Some(Request::Box { kind, result }));
        self.request(record);
    }

    pub(super) fn allocate(&mut self, NewObject { kind, class, inline, written }: NewObject) {
        self.list_value(Repr::I64);
        self.list_value(Repr::I64);
        let result = self.register();
        let record = self.record(Some(Request::Allocate { kind, class, result }));
        let Some((header, bytes)) = inline else { return self.request(record) };

        let back = self.code.label();
        let slow = self.stub(Stub::Request { record, back });
        let (top, end) = (self.state(HEAP_TOP), self.state(HEAP_END));
        self.code.mov(Size::S64, result, Integer::Mem(top));
        self.code.lea(Size::S64, SCRATCH, at(result, bytes));
        self.code.alu(Alu::Compare, Size::S64, SCRATCH, Integer::Mem(end));
        self.code.jump_if(Flag::Above, slow);
        self.code.store(Size::S64, top, SCRATCH);
        let at_header = at(result, -(HEADER as i32));
        if let Ok(small) = i32::try_from(header as i64) {
            self.code.store_immediate(Size::S64, at_header, small);
        } else {
            self.code.constant(SCRATCH, header);
            self.code.store(Size::S64, at_header, SCRATCH);
        }
        self.clear(result, (bytes - HEADER as i32) / 8, written);
        self.code.bind(back);
    }

    /// Zeroes a new object's words, but for those that have a bit in `written`.
    fn clear(&mut self, object: u8, words: i32, written: u32) {
        if words > u32::BITS as i32 {
            return self.clear_in_loop(object, words);
        }
        let mut left = !written & !u32::MAX.unbounded_shl(words as u32);
        if left & left >> 1 != 0 {
            self.code.float_bits(Alu::Xor, FLOAT_SCRATCH, FLOAT_SCRATCH);
        }
        while left != 0 {
            let word = left.trailing_zeros();
            match left >> word & 3 {
                3 => self.code.store_vector(at(object, 8 * word as i32), FLOAT_SCRATCH),
                _ => self.code.store_immediate(Size::S64, at(object, 8 * word as i32), 0),
            }
            left &= !(3 << word);
        }
    }

    fn clear_in_loop(&mut self, object: u8, words: i32) {
        let again = self.code.label();
        self.code.float_bits(Alu::Xor, FLOAT_SCRATCH, FLOAT_SCRATCH);
        self.code.constant(SCRATCH, 8 * words as u64 - 16);
        self.code.bind(again);
        self.code.store_vector(memory(object, Some((SCRATCH, 0)), 0), FLOAT_SCRATCH);
        self.code.alu_immediate(Alu::Sub, Size::S32, Integer::Gpr(SCRATCH), 16);
        self.code.jump_if(Flag::Above, again);
        self.code.store_vector(at(object, 0), FLOAT_SCRATCH);
    }
}
