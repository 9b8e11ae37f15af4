//! Emission, as far as it is the same on every processor.
//!
//! Needs: the lowered function, what each of its instructions does, and its allocation.
//! Gives: its bytes, relocations and tables.
//!
//! The code is the prologue, the blocks in the order of the `layout`, the stubs that handle what
//! seldom happens, and then constants and jump tables:
//!
//! ```text
//! b0:    cmp rdi, rsi        ; guard %less else deoptimize 7(%a)
//!        jge stub
//!        ret
//! stub:  call service        ; the tables say: deoptimize 7, with an i64 in rdi
//! ```
//!
//! A processor supplies the instructions as an [`Encode`].

mod buffer;
mod conditions;
mod control;
mod foreign;
mod frame;
mod landings;
mod layout;
mod lean;
mod operands;
mod requests;
mod unwinding;

pub(crate) use buffer::{Buffer, Jump, Label, Mark, Reference, four_bytes};
pub(crate) use operands::Held;

use crate::code::{Code, InlinedCall, Metadata, Relocation, Symbol};
use crate::error::Error;
use crate::input::Input;
use crate::instruction::{NewObject, Op, Processor, Selection};
use crate::limits;
use crate::tables::{Built, Origin, TableWriter};
use crate::trace::Piece;
use crate::type_test::Check;
use frame::FrameLayout;
use layout::{Framing, Layout};
use lean::{Lean, Search};
use phinch_hir::{CheckedOp, FuncId, Inst, TrapCode};
use phinch_lir::{self as lir, Allocation};
use std::fmt::Debug;

/// How a processor writes its own instructions, and the parts of those that all processors have.
/// A register goes by its number within its class, unless it is said to be an index.
pub(crate) trait Encode: Processor {
    type Jump: Jump;
    /// What a jump can depend on, once a question has been asked.
    type Condition: Copy;
    /// How to get back a register that failed arithmetic overwrote.
    type Undo: Copy + Debug;
    /// What it remembers from one instruction of a block to the next.
    type Memo: Default;

    /// The most bytes that one function may take.
    const FUNCTION_BYTES: usize;
    const TABLE_ENTRY_BYTES: u8;
    /// With all that may follow before the stack is touched again, less than the smallest page.
    const PROBE_STEP: u32;

    fn instruction(it: &mut Emitter<'_, Self>, op: &Self::Op);
    /// Moves a whole word, and keeps flags that are held. The two are never both on the stack.
    fn copy(it: &mut Emitter<'_, Self>, to: Held, from: Held);
    fn frame_address(it: &mut Emitter<'_, Self>, to: u8, offset: i32);
    fn function_address(it: &mut Emitter<'_, Self>, to: u8, function: FuncId);
    /// Loads a function's address by a [`Symbol::TableEntry`].
    fn load_table_entry(it: &mut Emitter<'_, Self>, to: u8, function: FuncId);
    /// The label is that of a stub or a constant, as it is for the next.
    fn label_address(it: &mut Emitter<'_, Self>, to: u8, label: Label);
    fn load_word(it: &mut Emitter<'_, Self>, to: u8, label: Label);

    fn ask(it: &mut Emitter<'_, Self>, question: &Self::Question) -> Self::Condition;
    fn overflowed(it: &mut Emitter<'_, Self>, op: CheckedOp) -> Self::Condition;
    fn check(it: &mut Emitter<'_, Self>, reference: u8, check: Check) -> Self::Condition;
    /// Jumps if the condition comes out as `holds`.
    fn jump_if(it: &mut Emitter<'_, Self>, condition: Self::Condition, holds: bool, to: Label);
    /// Jumps unless `index` is below `count`, without sign.
    fn jump_unless_below(it: &mut Emitter<'_, Self>, index: u8, count: u32, to: Label);
    /// Jumps by the entry of `table` at `index`.
    fn jump_by_table(it: &mut Emitter<'_, Self>, index: u8, table: Label);

    fn call(it: &mut Emitter<'_, Self>, symbol: Symbol);
    fn call_indirect(it: &mut Emitter<'_, Self>, callee: Held);
    fn jump_to(it: &mut Emitter<'_, Self>, symbol: Symbol);
    fn jump_indirect(it: &mut Emitter<'_, Self>, register: u8);
    /// An instruction that is never to run.
    fn halt(it: &mut Emitter<'_, Self>);
    /// The instruction that a foreign runtime takes for a trap.
    fn illegal(it: &mut Emitter<'_, Self>);
    fn undo(it: &mut Emitter<'_, Self>, undo: Self::Undo);
    fn is_interrupted(it: &mut Emitter<'_, Self>) -> Self::Condition;
    /// Makes and clears an object in the allocation buffer, or jumps to `full`.
    fn allocate(it: &mut Emitter<'_, Self>, object: NewObject, header: u64, full: Label);

    /// Whether the stack limit is above the address so many bytes below the stack pointer.
    fn is_past_limit(it: &mut Emitter<'_, Self>, bytes: u32) -> Self::Condition;
    /// The same, for the limit that loads at these offsets lead to from a register. It may overwrite
    /// the register for a tail call's address.
    fn is_past_given_limit(
        it: &mut Emitter<'_, Self>,
        from: u8,
        loads: &[i32],
        bytes: u32,
    ) -> Self::Condition;
    /// Reads a word every `PROBE_STEP` bytes, from `first` to `last` bytes below the stack pointer.
    fn probe(it: &mut Emitter<'_, Self>, first: u32, last: u32);
    /// Pushes the registers of one class, given as a mask of indices, as [`Frame`] describes.
    /// If it saves the frame pointer and `chains`, it makes that point to its old value.
    ///
    /// [`Frame`]: crate::frame::Frame
    fn save(it: &mut Emitter<'_, Self>, run: u64, chains: bool);
    /// Gives the frame pointer the stack pointer's value.
    fn chain(it: &mut Emitter<'_, Self>);
    fn restore(it: &mut Emitter<'_, Self>, run: u64);
    fn move_stack_pointer(it: &mut Emitter<'_, Self>, by: i32);
    /// Moves the stack pointer, and with it a return address that is on top of the stack.
    fn move_return_address(it: &mut Emitter<'_, Self>, by: i32);
    fn return_to_caller(it: &mut Emitter<'_, Self>);

    /// Describes the reference to a symbol at an offset in the finished code.
    fn relocation(code: &mut [u8], offset: u32, symbol: Symbol) -> Relocation;
}

#[derive(Debug)]
pub(crate) struct Buffers<P: Encode> {
    code: Buffer<P::Jump>,
    layout: Layout,
    lists: Lists<P>,
}

#[derive(Debug, Default)]
struct Lists<P: Encode> {
    lean: Lean,
    /// By slot: its distance from the stack pointer.
    slots: Vec<i32>,
    stubs: Vec<requests::Waiting<P>>,
    constants: Vec<(Label, u64)>,
    /// Each jump table, and where its entries end in `table_entries`.
    jump_tables: Vec<(Label, usize)>,
    table_entries: Vec<Label>,
    /// The end of each call that has a record, and that record.
    sites: Vec<(Mark, u32)>,
    origins: Vec<(Mark, Option<Inst>, Option<TrapCode>, Built)>,
    landings: Vec<landings::Unplaced>,
    tables: TableWriter,
    unwinding: unwinding::Unwinding,
    pieces: Vec<(Mark, Piece)>,
    foreign: foreign::Notes,
}

pub(crate) struct Emitter<'a, P: Encode> {
    pub(crate) input: Input<'a>,
    pub(crate) code: &'a mut Buffer<P::Jump>,
    pub(crate) memo: P::Memo,
    selection: &'a Selection<P>,
    lowered: &'a lir::Function,
    allocation: &'a Allocation,
    /// The frame of the present block, how much that is, and the whole frame.
    frame: FrameLayout,
    built: Built,
    whole_frame: FrameLayout,
    layout: &'a Layout,
    lists: &'a mut Lists<P>,
    /// The instruction being written, the HIR one that it comes from, and its first operand.
    instruction: lir::Instruction,
    source: Option<Inst>,
    first_operand: usize,
    /// By `is_lean`: whether a guard leaves from that frame.
    deoptimizes: [bool; 2],
    is_foreign: bool,
}

pub(crate) fn run<P: Encode>(
    input: Input<'_>,
    selection: &Selection<P>,
    lowered: &lir::Function,
    allocation: &Allocation,
    Buffers { code, layout, lists }: &mut Buffers<P>,
) -> Result<Code, Error> {
    let too_large = |what: &str, limit: usize| {
        input.refuse(None, format!("its {what} needs more than {limit} bytes"))
    };
    lists.clear();
    if selection.has_calls && !input.options.chains_frames() && selection.growth == 0 {
        lists.lean.find(&Search { flow: input.flow, selection, lowered, allocation });
    }
    let frame =
        FrameLayout::new(input, selection, lowered, allocation, &lists.lean, &mut lists.slots)
            .ok_or_else(|| too_large("frame", limits::FRAME_BYTES))?;
    code.reset(lowered.block_count());
    layout.compute(input.flow, selection, lowered, allocation, &lists.lean);
    let mut emitter = Emitter {
        input,
        code,
        memo: P::Memo::default(),
        selection,
        lowered,
        allocation,
        frame,
        built: Built::Whole,
        whole_frame: frame,
        layout,
        lists,
        instruction: lir::Instruction::new(0),
        source: None,
        first_operand: 0,
        deoptimizes: [false; 2],
        is_foreign: input.is_foreign(),
    };
    let ends = emitter.function();
    let fits = emitter.code.size_bound() <= P::FUNCTION_BYTES;
    let code =
        fits.then(|| emitter.finish(ends)).ok_or_else(|| too_large("code", P::FUNCTION_BYTES))?;
    let names_state = |it: &Relocation| matches!(it.symbol, Symbol::State(_));
    if input.is_foreign() && (lowered.has_references() || code.relocations.iter().any(names_state))
    {
        return Err(input.refuse(None, "it has objects, which foreign code cannot have".into()));
    }
    Ok(code)
}

impl<P: Encode> Default for Buffers<P> {
    fn default() -> Self {
        Self { code: Buffer::default(), layout: Layout::default(), lists: Lists::default() }
    }
}

impl<P: Encode> Buffers<P> {
    pub(crate) fn pieces(&self) -> Vec<(u32, Piece)> {
        self.lists.pieces.iter().map(|&(mark, piece)| (self.code.offset(mark), piece)).collect()
    }
}

impl<P: Encode> Lists<P> {
    fn clear(&mut self) {
        self.lean.clear();
        self.stubs.clear();
        self.constants.clear();
        self.jump_tables.clear();
        self.table_entries.clear();
        self.sites.clear();
        self.origins.clear();
        self.landings.clear();
        self.tables.clear();
        self.unwinding.clear();
        self.pieces.clear();
        self.foreign.clear();
    }
}

impl<P: Encode> Emitter<'_, P> {
    /// Returns where the two epilogues for deoptimisation start, and where the instructions end.
    fn function(&mut self) -> [Mark; 3] {
        self.use_frame(self.layout.framing(lir::Block::new(0)).built());
        self.prologue(false);
        let order = self.layout.order();
        for (position, &block) in order.iter().enumerate() {
            self.block(block, order.get(position + 1).copied());
        }
        self.stubs();
        self.note_source(None);
        self.begin(Piece::Other);
        let [whole, lean] = [Built::Whole, Built::Lean].map(|built| {
            let start = self.code.mark();
            if self.deoptimizes[usize::from(built == Built::Lean)] {
                self.use_frame(built);
                self.expect_frame(|it| it.frame, true);
                self.after_request();
                self.epilogue();
            }
            start
        });
        let end = self.code.mark();
        self.data();
        [whole, lean, end]
    }

    fn use_frame(&mut self, built: Built) {
        self.built = built;
        self.frame = match built {
            Built::Whole => self.whole_frame,
            Built::Lean => self.whole_frame.lean(),
            Built::Nothing => self.whole_frame.unbuilt(),
        };
    }

    #[inline]
    fn is_lean(&self) -> bool {
        self.built == Built::Lean
    }

    /// Says what the code from here on is for.
    #[inline]
    fn begin(&mut self, piece: Piece) {
        if self.input.options.name_instructions | self.input.options.check_code {
            self.lists.pieces.push((self.code.mark(), piece));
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
        if self.built != framing.built() {
            self.use_frame(framing.built());
        }
        self.expect_frame(|it| it.frame, false);
        if framing == Framing::Completes {
            self.source = None;
            self.prologue(true);
        }
        self.memo = P::Memo::default();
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
            self.first_operand = self.lowered.operand_range(instruction).start;
            self.begin(Piece::Instruction(instruction));
            self.note_source(*source);
            self.instruction(op, block, next);
        }
    }

    #[inline]
    fn instruction(&mut self, op: &Op<P>, block: lir::Block, next: Option<lir::Block>) {
        match *op {
            Op::Own(ref op) => P::instruction(self, op),
            Op::Entry | Op::Copy => {}
            Op::FrameAddress { to, area, offset } => {
                P::frame_address(self, self.register(to), self.area(area) + offset);
            }
            Op::FunctionAddress { to, function } => {
                self.function_address(self.register(to), function);
            }
            Op::Call(callee) => {
                P::call(self, Symbol::Callee(callee));
                self.called();
            }
            Op::CallIndirect(callee) => {
                P::call_indirect(self, self.held(callee));
                self.called();
            }
            Op::CallAndLand(callee, landing) => {
                self.call_and_land(
                    callee,
                    self.selection.landings[landing as usize],
                    (block, next),
                );
            }
            Op::LandingCall { callee, popped, landings } => {
                self.landing_call(callee, popped, landings)
            }
            Op::Inspect(to, what) => self.inspect(self.register(to), what),
            Op::SetPinned(from) => self.set_pinned(self.register(from)),
            Op::TailCall(callee, argument_bytes) => self.tail_call(callee, argument_bytes),
            Op::Request(site) => self.request_now(site),
            Op::Allocate(site, object) => self.allocate(site, object),
            Op::Poll(site) => self.poll(site),
            Op::Guard(ref test, way_out) => {
                let exit = self.exit_stub(way_out, None);
                self.jump_on(test, false, exit);
            }
            Op::Exit(way_out) => self.exit(way_out),
            Op::Jump => self.jump(block, next),
            Op::Branch(ref test) => self.branch(test, block, next),
            Op::Switch { index, first, count, is_clamped } => {
                self.switch(block, index, first..first + count, is_clamped)
            }
            Op::Return => self.epilogue(),
        }
    }

    fn data(&mut self) {
        let Lists { constants, jump_tables, foreign, .. } = &*self.lists;
        if !constants.is_empty() || !jump_tables.is_empty() || !foreign.words.is_empty() {
            self.code.align_data();
        }
        self.address_words();
        let Lists { constants, jump_tables, table_entries, .. } = &mut *self.lists;
        constants.sort_unstable_by_key(|constant| constant.1);
        for equal in constants.chunk_by(|left, right| left.1 == right.1) {
            equal.iter().for_each(|constant| self.code.bind(constant.0));
            self.code.bytes.extend(equal[0].1.to_le_bytes());
        }
        let mut start = 0;
        for &(table, end) in &*jump_tables {
            self.code.bind(table);
            table_entries[start..end]
                .iter()
                .for_each(|&target| self.code.table_entry(P::TABLE_ENTRY_BYTES, table, target));
            start = end;
        }
    }

    fn finish(&mut self, [whole, lean, end]: [Mark; 3]) -> Code {
        let (bytes, relocations) = self.code.finish(P::relocation);
        self.write_landings();
        let foreign = self.is_foreign.then(|| Box::new(self.foreign_tables()));
        let Lists { sites, origins, tables, .. } = &mut *self.lists;
        for &(mark, record) in &*sites {
            tables.site(self.code.offset(mark), record);
        }
        let mut inlined_calls = Vec::new();
        for &(mark, inst, trap, built) in if foreign.is_some() { &[][..] } else { origins } {
            let position = inst.and_then(|inst| self.input.func.position(inst));
            let written = inst.map(|inst| self.input.func.origin(inst));
            let inlined = written.map(|it| it.function).filter(|&it| it != self.input.func.id());
            if let (Some(written), None) = (written, trap) {
                inlined_calls.extend(self.input.func.inlined_calls(written).map(
                    |(call, position)| {
                        let (offset, function, inst) =
                            (self.code.offset(mark), call.function, call.inst);
                        InlinedCall { offset, function, inst, position }
                    },
                ));
            }
            let inst = written.and_then(|it| it.inst);
            tables.origin(self.code.offset(mark), Origin { inlined, inst, position, trap, built });
        }
        let metadata = Metadata {
            function: self.input.func.id(),
            whole_frame: self.whole_frame.describe(self.code.offset(whole)),
            lean_frame: self.whole_frame.lean().describe(self.code.offset(lean)),
            has_references: self.lowered.has_references(),
            tables: tables.finish(),
            inlined_calls: inlined_calls.into(),
        };
        Code {
            name: self.input.name().into(),
            target: self.input.options.target,
            is_modern: self.input.setting.is_modern,
            is_shared: self.input.options.shared,
            bytes,
            instruction_bytes: self.code.offset(end),
            needs: self.selection.needs,
            assumed: self.selection.assumed.clone(),
            relocations,
            metadata,
            unwind_program: self.unwind_program(),
            foreign,
        }
    }
}
