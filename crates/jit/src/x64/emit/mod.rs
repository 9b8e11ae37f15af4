//! Emission.
//!
//! Needs: the lowered function, what each of its instructions does, and its allocation.
//! Gives: its bytes, relocations and tables.
//!
//! The code is the prologue, the blocks in the order of the `layout`, the stubs that handle what
//! seldom happens, and then constants and jump tables.

mod conditions;
mod control;
mod floats;
mod frame;
mod integers;
mod layout;
mod lean;
mod operands;
mod requests;

use super::Input;
use super::abi::Processor;
use super::buffer::{Buffer, Label, Mark};
use super::instruction::{Op, Selection, Size};
use crate::code::Metadata;
use crate::tables::{Origin, TableWriter};
use crate::{Code, Error, Piece, limits};
use frame::FrameLayout;
use layout::{Framing, Layout};
use lean::{Lean, Search};
use phinch_hir::{Inst, TrapCode};
use phinch_lir::{self as lir, Allocation};
use requests::Stub;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    code: Buffer,
    layout: Layout,
    lean: Lean,
    /// By slot: its distance from the stack pointer.
    slots: Vec<i32>,
    stubs: Vec<(Label, Option<Inst>, Stub)>,
    constants: Vec<(Label, u64)>,
    /// Each jump table, and where its entries end in `table_entries`.
    jump_tables: Vec<(Label, usize)>,
    table_entries: Vec<Label>,
    /// The end of each call that has a record, and that record.
    sites: Vec<(Mark, u32)>,
    origins: Vec<(Mark, Option<Inst>, Option<TrapCode>)>,
    tables: TableWriter,
    pieces: Vec<(Mark, Piece)>,
}

struct Emitter<'a> {
    input: Input<'a>,
    is_modern: bool,
    selection: &'a Selection,
    lowered: &'a lir::Function,
    allocation: &'a Allocation,
    /// The frame of the present block, whether that is the lean one, and the whole frame.
    frame: FrameLayout,
    is_lean: bool,
    whole_frame: FrameLayout,
    code: &'a mut Buffer,
    layout: &'a Layout,
    buffers: &'a mut Buffers,
    /// The instruction being written, the HIR one that it comes from, and its next operand.
    instruction: lir::Instruction,
    source: Option<Inst>,
    next_operand: usize,
    /// The end of the last arithmetic that set the zero flag by its result, and that result.
    zero_flag: Option<(Mark, Size, u8)>,
    /// By `is_lean`: whether a guard leaves from that frame.
    deoptimizes: [bool; 2],
}

pub(super) fn run(
    input: Input<'_>,
    processor: &Processor,
    selection: &Selection,
    lowered: &lir::Function,
    allocation: &Allocation,
    buffers: &mut Buffers,
) -> Result<Code, Error> {
    let too_large = |what: &str, limit: usize| {
        Error::refused(input.name(), None, format!("its {what} needs more than {limit} bytes"))
    };
    let Buffers { lean, slots, .. } = buffers;
    lean.clear();
    if selection.has_calls && !input.options.frame_pointers {
        lean.find(&Search { flow: input.flow, selection, lowered, allocation });
    }
    let frame = FrameLayout::new(input.options, selection, lowered, allocation, lean, slots)
        .ok_or_else(|| too_large("frame", limits::FRAME_BYTES))?;
    let (mut code, mut layout) =
        (std::mem::take(&mut buffers.code), std::mem::take(&mut buffers.layout));
    buffers.clear();
    code.reset(lowered.block_count());
    layout.compute(input.flow, selection, lowered, allocation, &buffers.lean);
    let mut emitter = Emitter {
        input,
        is_modern: processor.is_modern,
        selection,
        lowered,
        allocation,
        frame,
        is_lean: false,
        whole_frame: frame,
        code: &mut code,
        layout: &layout,
        buffers,
        instruction: lir::Instruction::new(0),
        source: None,
        next_operand: 0,
        zero_flag: None,
        deoptimizes: [false; 2],
    };
    let ends = emitter.function();
    let fits = emitter.code.size_bound() <= limits::CODE_BYTES;
    let finished = fits.then(|| emitter.finish(ends));
    (buffers.code, buffers.layout) = (code, layout);
    finished.ok_or_else(|| too_large("code", limits::CODE_BYTES))
}

impl Buffers {
    pub(super) fn pieces(&self) -> Vec<(u32, Piece)> {
        self.pieces.iter().map(|&(mark, piece)| (self.code.offset(mark), piece)).collect()
    }

    fn clear(&mut self) {
        self.stubs.clear();
        self.constants.clear();
        self.jump_tables.clear();
        self.table_entries.clear();
        self.sites.clear();
        self.origins.clear();
        self.tables.clear();
        self.pieces.clear();
    }
}

impl Emitter<'_> {
    /// Returns where the two epilogues for deoptimisation start, and where the instructions end.
    fn function(&mut self) -> [Mark; 3] {
        self.use_frame(self.layout.framing(lir::Block::new(0)) == Framing::Lean);
        self.prologue(false);
        let order = self.layout.order();
        for (position, &block) in order.iter().enumerate() {
            self.block(block, order.get(position + 1).copied());
        }
        self.stubs();
        self.begin(Piece::Other);
        let [whole, lean] = [false, true].map(|is_lean| {
            let start = self.code.mark();
            if self.deoptimizes[usize::from(is_lean)] {
                self.use_frame(is_lean);
                self.epilogue();
            }
            start
        });
        let end = self.code.mark();
        self.data();
        [whole, lean, end]
    }

    fn use_frame(&mut self, is_lean: bool) {
        self.is_lean = is_lean;
        self.frame = if is_lean { self.whole_frame.lean() } else { self.whole_frame };
    }

    /// Says what the code from here on is for.
    #[inline]
    fn begin(&mut self, piece: Piece) {
        if self.input.options.name_instructions {
            self.buffers.pieces.push((self.code.mark(), piece));
        }
    }

    fn block(&mut self, block: lir::Block, next: Option<lir::Block>) {
        if self.layout.is_aligned(block) {
            self.begin(Piece::Other);
            self.code.align_loop();
        }
        self.code.bind(self.layout.label(block));
        self.begin(Piece::Block(block));
        let framing = self.layout.framing(block);
        if self.is_lean != (framing == Framing::Lean) {
            self.use_frame(!self.is_lean);
        }
        if framing == Framing::Completes {
            self.source = None;
            self.prologue(true);
        }
        self.zero_flag = None;
        let mut moves = &self.allocation.moves[self.layout.first_move(block)..];
        for instruction in self.lowered.instructions(block) {
            while let [first, rest @ ..] = moves
                && first.before == instruction
            {
                self.begin(Piece::Move(self.allocation.moves.len() - moves.len()));
                self.copy(first.to, first.from);
                moves = rest;
            }
            let (op, source) = &self.selection.instructions[instruction.index()];
            (self.instruction, self.source) = (instruction, *source);
            self.next_operand = self.lowered.operand_range(instruction).start;
            self.begin(Piece::Instruction(instruction));
            self.instruction(op, block, next);
        }
    }

    #[inline]
    fn instruction(&mut self, op: &Op, block: lir::Block, next: Option<lir::Block>) {
        match *op {
            Op::Entry | Op::Copy => {}
            Op::Extend { from, to, signed, source } => {
                let (source, result) = (self.integer(source), self.register());
                self.code.extend(from, to, signed, result, source);
            }
            Op::LoadFloat(size, address) => {
                let (address, result) = (self.address(address), self.register());
                self.code.load_float(size, result, address);
            }
            Op::Store(size, address, source) => self.store(size, address, source),
            Op::StoreFloat(size, address) => {
                let (address, value) = (self.address(address), self.register());
                self.code.store_float(size, address, value);
            }
            Op::Address(size, address) => {
                let (address, result) = (self.address(address), self.register());
                self.code.lea(size, result, address);
            }
            Op::Add(size, source) => self.add(size, source),
            Op::Alu(alu, size, source) => {
                let result = self.register();
                self.arithmetic(alu, size, result, source);
            }
            Op::Modify(alu, size, address, source) => self.modify(alu, size, address, source),
            Op::Multiply(size, source) => self.multiply(size, source),
            Op::MultiplyHigh { size, signed } => {
                let (_, factor) = (self.register(), self.anywhere());
                self.code.multiply_wide(size, signed, factor);
            }
            Op::Divide { size, signed, remainder } => self.divide(size, signed, remainder),
            Op::ShiftBy(shift, size, count) => self.shift_by(shift, size, count),
            Op::ShiftByCl(shift, size) => {
                let result = self.register();
                self.code.shift_by_cl(shift, size, result);
            }
            Op::ShiftByAny(shift, size) => {
                let (value, count, result) = (self.anywhere(), self.register(), self.register());
                self.code.shift_by_any(shift, size, result, value, count);
            }
            Op::Rotate(size, count) => {
                let (value, result) = (self.anywhere(), self.register());
                self.code.rotate_right(size, result, value, count);
            }
            Op::AndNot(size, source) => {
                let (inverted, other) = (self.register(), self.integer(source));
                let result = self.register();
                self.code.and_not(size, result, inverted, other);
            }
            Op::Unary(operator, size) => self.unary(operator, size),
            Op::Checked(operator, size, source) => self.checked(operator, size, source),
            Op::Overflowing(operator, size) => self.overflowing(operator, size),
            Op::Set(ref test) => {
                let (flag, result) = (self.flag(test), self.register());
                self.code.set(flag, result);
            }
            Op::Select(ref test, size) => {
                let (flag, moved, result) = (self.flag(test), self.anywhere(), self.register());
                self.code.move_if(flag, size, result, moved);
            }
            Op::SelectFloat(ref test) => self.select_float(test),
            Op::FloatBinary(operator, size, source) => self.float_binary(operator, size, source),
            Op::FloatUnary(operator, size) => self.float_unary(operator, size),
            Op::Convert { how, from, to } => self.convert(how, from, to),
            Op::FunctionAddress(callee) => self.function_address(callee),
            Op::Call(callee) => self.call(Some(callee)),
            Op::CallIndirect => self.call(None),
            Op::Allocate(index) => self.allocate(self.selection.allocations[index as usize]),
            Op::BoxImmortal(kind) => self.box_immortal(kind),
            Op::Poll => self.poll(),
            Op::Guard(ref test) => self.guard(test),
            Op::Exit => self.exit(),
            Op::Jump => self.jump(block, next),
            Op::Branch(ref test) => self.branch(test, block, next),
            Op::Switch { first, count } => self.switch(block, first, count),
            Op::Return => self.epilogue(),
        }
    }

    fn data(&mut self) {
        let Buffers { constants, jump_tables, table_entries, .. } = &mut *self.buffers;
        if !constants.is_empty() || !jump_tables.is_empty() {
            self.code.align_data();
        }
        constants.sort_unstable_by_key(|constant| constant.1);
        for equal in constants.chunk_by(|left, right| left.1 == right.1) {
            equal.iter().for_each(|constant| self.code.bind(constant.0));
            self.code.word(equal[0].1);
        }
        let mut start = 0;
        for &(table, end) in &*jump_tables {
            self.code.bind(table);
            table_entries[start..end]
                .iter()
                .for_each(|&target| self.code.table_entry(table, target));
            start = end;
        }
    }

    fn finish(&mut self, [whole, lean, end]: [Mark; 3]) -> Code {
        let (bytes, relocations) = self.code.finish();
        let Buffers { sites, origins, tables, .. } = &mut *self.buffers;
        for &(mark, record) in &*sites {
            tables.site(self.code.offset(mark), record);
        }
        for &(mark, inst, trap) in &*origins {
            let position = inst.and_then(|inst| self.input.func.position(inst));
            tables.origin(self.code.offset(mark), Origin { inst, position, trap });
        }
        let metadata = Metadata {
            function: self.input.func.id(),
            whole_frame: self.whole_frame.describe(self.code.offset(whole)),
            lean_frame: self.whole_frame.lean().describe(self.code.offset(lean)),
            has_references: self.lowered.has_references(),
            tables: tables.finish(),
            relocations,
        };
        Code {
            name: self.input.name().into(),
            bytes,
            instruction_bytes: self.code.offset(end),
            needs: self.selection.needs,
            assumed: self.selection.assumed.clone(),
            metadata,
        }
    }
}
