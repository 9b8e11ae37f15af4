//! Translates a function's bytecode to HIR, one instruction at a time. The optimiser removes the
//! tests that repeat.
//!
//! The code is a `phinch_Code`. It starts at an entrance, and covers the whole function, or just the
//! loop that starts there. Each instruction has a fast path for what its site has seen, whose tests
//! fail in one of two ways:
//!
//! - They *exit*, through a frame state of the JIT, the thread, the version, and then the number, tag
//!   and bits of each register that Lua's stack lacks.
//! - They *fall back*: the interpreter runs that one instruction, and the code goes on.
//!
//! Whenever other code runs, the stack is as the interpreter would have it. So a compiled frame can
//! be dropped there, by an error, a yield or a return of `LEFT`, and the interpreter takes its place.

mod arithmetic;
mod builtins;
mod calls;
mod frame;
mod loops;
mod tables;

use crate::bytecode::{Op, Operand, Position};
use crate::feedback::{Feedback, Site};
use crate::layout::*;
use crate::natives::{Declarations, Natives, Regions};
use crate::outline::Outline;
use crate::registers::Registers;
use frame::{Cache, Variables};
use phinch::hir::{Block, Builder, Exit, Faults, Function, Type, Value, Width};

/// How far the feedback is trusted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caution {
    /// There is none. Numbers are taken for integers.
    Guess,
    /// What has never run is an exit.
    Speculate,
    /// What has never run falls back.
    CoverAll,
    /// Every test falls back.
    TrustNothing,
}

/// Why an exit is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The frame's trap is set, which is no fault of the code.
    Interrupted,
    /// A test of the instruction has failed.
    Site,
    /// A register has a new type at a loop's header.
    Header,
}

impl Reason {
    fn exit(self, position: Position) -> Exit {
        Exit::Deoptimize(4 * position as u32 + self as u32)
    }

    pub(crate) fn of_exit(number: u32) -> (Position, Self) {
        (number as usize / 4, [Self::Interrupted, Self::Site, Self::Header][number as usize % 4])
    }
}

pub(crate) struct Job<'a> {
    pub(crate) link: &'a Link,
    pub(crate) declarations: &'a Declarations,
    pub(crate) proto: &'a Proto,
    pub(crate) outline: &'a Outline,
    pub(crate) feedback: &'a Feedback,
    pub(crate) start: Position,
    pub(crate) caution: Caution,
    pub(crate) version: u32,
}

struct Translator<'a> {
    b: Builder<'a>,
    job: Job<'a>,
    natives: &'a Natives,
    regions: &'a Regions,
    /// The last position that the code covers.
    end: Position,
    /// By position: the block that starts there, and what the edges to it have in common.
    targets: Vec<Option<(Block, Cache)>>,
    /// Returns `LEFT`.
    leave: Block,

    thread: Value,
    frame: Value,
    /// The address of the function's slot. If the stack moves, the code leaves.
    base: Value,
    closure: Value,
    /// An address in the machine's frame.
    stack_pointer: Value,
    variables: Vec<Variables>,
    cache: Cache,

    // The present instruction.
    position: Position,
    site: Site,
    fallback: Option<Block>,
}

pub(crate) fn translate<'a>(mut b: Builder<'a>, job: Job<'a>) -> Result<Function, Faults> {
    let Job { declarations: Declarations { natives, regions, .. }, outline, proto, start, .. } =
        job;
    let (thread, frame, leave) = (b.param(0), b.param(1), b.cold_block());
    let variables = (0..proto.registers).map(|_| Variables::new(&mut b)).collect();
    let end = outline.loop_end[start].filter(|_| start != 0).unwrap_or(outline.code.len() - 1);
    let (targets, site, cache) =
        (vec![None; outline.code.len()], Site::default(), Cache::default());
    // The prologue loads the first two.
    let (base, closure, position, fallback) = (frame, frame, start, None);
    let stack_pointer = b.stack_slot(1);
    #[rustfmt::skip]
    let mut this = Translator {
        b, job, natives, regions, end, targets, leave, thread, frame, base, closure, stack_pointer,
        variables, cache, position, site, fallback,
    };
    this.prologue();
    for position in this.position..=end {
        if outline.loop_end[position].is_some() || this.targets[position].is_some() {
            this.position = position;
            this.block();
        }
    }
    this.b.switch_to(leave);
    this.b.ret([LEFT]);
    this.b.finish()
}

impl Translator<'_> {
    fn prologue(&mut self) {
        // The trap is left over from another call. Only a signal can have set a hook by now.
        let hooks = self.b.load(Type::I32, self.thread, self.control(at!(Thread.hooks)));
        self.b.store(self.frame, at!(Frame.trap), hooks);
        if matches!(self.job.outline.code[self.position].op, Op::PrepareVarargs) {
            let is_done = self.b.call(self.natives.prepare_varargs, &[self.thread, self.frame])[0];
            self.go_on_if(is_done, self.leave);
            self.position += 1;
        }
        self.base = self.b.load(Type::PTR, self.frame, self.control(at!(Frame.function)));
        self.closure = self.b.load(Type::PTR, self.base, self.in_region(0, self.regions.registers));
        self.reload(self.job.outline.kept[self.position]);
        self.go_to(self.position);
    }

    /// Translates from the present position until the code jumps.
    fn block(&mut self) {
        let (block, cache) = self.target(self.position);
        self.b.switch_to(block);
        self.cache = cache;
        self.assume_header_tags();
        loop {
            let instruction = self.job.outline.code[self.position];
            self.cache.dirty = self.cache.dirty & self.job.outline.kept[self.position];
            self.store_registers(self.cache.excess());
            let cache = self.cache;
            self.instruction(instruction.op);
            if let Some(fallback) = self.fallback.take() {
                self.go_on();
                self.b.switch_to(fallback);
                self.cache = cache;
                self.interpret();
            }
            let (next, outline) = (instruction.next, self.job.outline);
            let mut between = outline.code.iter().take(next).skip(self.position + 1);
            let follows = next > self.position && between.all(|it| matches!(it.op, Op::Extra));
            let is_join = || self.targets[next].is_some() || outline.loop_end[next].is_some();
            if self.b.is_terminated() || !follows || next > self.end || is_join() {
                return self.go_on();
            }
            self.position = next;
        }
    }

    fn instruction(&mut self, op: Op) {
        self.site = self.job.feedback.sites[self.position];
        let is_new = !self.site.has_run && !matches!(op, Op::Jump | Op::IteratorLoop { .. });
        self.site.is_wild |= self.job.caution == Caution::TrustNothing
            || is_new && self.job.caution == Caution::CoverAll;
        if is_new && self.job.caution == Caution::Speculate && op.operands()[1].is_some() {
            let state = self.frame_state(self.position);
            return self.b.exit(Reason::Site.exit(self.position), &state);
        }
        match op {
            Op::Move { to, from } => self.copy(to, from),
            Op::Clear { to, count } => {
                (to..to + count).for_each(|to| self.copy(to, Operand::constant(NIL, 0)));
            }
            Op::SetUpvalue { index, value } => self.set_upvalue(index, value),
            Op::Get { to, object, key } => {
                let value = self.get(object, key);
                self.write(to, value);
            }
            Op::Method { to, object, key } => {
                let method = self.get(object, key);
                self.copy(to + 1, object);
                self.write(to, method);
            }
            Op::Set { object, key, value } => {
                let (table, key, value) = (self.table(object), self.read(key), self.read(value));
                self.set(table, key, value);
            }
            Op::SetList { table, count: Some(count), skipped } => {
                self.set_list(table, count, skipped)
            }
            Op::NewTable { to, elements, nodes } => {
                self.allocate(self.natives.new_table, to, TABLE, |b| {
                    [elements, nodes].map(|it| b.i32(it as i32))
                });
            }
            Op::NewClosure { to, proto } => {
                self.allocate(
                    self.natives.new_closure,
                    to,
                    LUA_FUNCTION,
                    |b| [b.ptr(proto as u64)],
                );
            }
            Op::Concatenate { to, count } => self.concatenate(to, count),
            Op::Binary { operator, to, left, right } => self.binary(operator, to, [left, right]),
            Op::Negate { to, value } => self.negate(to, value),
            Op::Complement { to, value } => self.complement(to, value),
            Op::Not { to, value } => self.not(to, value),
            Op::Length { to, value } => self.length(to, value),
            Op::Jump => {}
            Op::Compare { relation, left, right, jumps_if } => {
                let holds = self.compare(relation, [left, right]);
                self.jump_if(holds, jumps_if, |_| {});
            }
            Op::Test { value, jumps_if, to } => {
                let holds = self.is_true(value);
                self.jump_if(holds, jumps_if, |this| {
                    to.into_iter().for_each(|to| this.copy(to, value))
                });
            }
            Op::Call { function, arguments, results } => self.call(function, arguments, results),
            Op::TailCall { function, arguments, ending } => {
                self.tail_call(function, arguments, ending)
            }
            Op::Return { first, count, ending } => self.ret(first, count, ending),
            Op::ForStart { index } => self.for_start(index),
            Op::ForLoop { index } => self.for_loop(index),
            Op::IteratorStart { function } => self.iterator_start(function),
            Op::IteratorCall { function, results } => self.iterator_call(function, results),
            Op::IteratorLoop { function } => self.iterator_loop(function),
            Op::Close { first } => self.close(first),
            Op::Varargs { to, count } => self.varargs(to, count),
            Op::SetList { .. } | Op::CloseLater { .. } => self.interpret(),
            Op::PrepareVarargs | Op::Extra => unreachable!("nothing leads to {op:?}"),
        }
    }

    /// Has the interpreter run the present instruction, and goes where that went.
    fn interpret(&mut self) {
        let instruction = self.job.outline.code[self.position];
        self.flush();
        self.save_position(self.position);
        self.b.call_with(self.natives.step, (self.thread, self.frame));
        if instruction.successors().next().is_none() {
            return self.return_or_call_on();
        }
        self.after_call(instruction.op.writes());
        if instruction.jump.is_some() {
            let position = self.b.load(Type::PTR, self.frame, self.control(at!(Frame.position)));
            let goes_on = self.b.eq(position, self.address_of(instruction.next));
            self.jump_if(goes_on, false, |_| {});
        }
    }

    /// Goes on only if the condition holds. Nothing may have been written by then.
    fn require(&mut self, condition: Value) {
        if self.site.is_wild {
            self.fall_back_unless(condition);
        } else {
            let state = self.frame_state(self.position);
            self.b.guard(condition, Reason::Site.exit(self.position), &state);
        }
    }

    fn fall_back_unless(&mut self, condition: Value) {
        let fallback = *self.fallback.get_or_insert_with(|| self.b.cold_block());
        self.go_on_if(condition, fallback);
    }

    fn go_on_if(&mut self, condition: Value, otherwise: Block) {
        let next = self.b.block();
        self.b.branch(condition, next, otherwise);
        self.b.switch_to(next);
    }

    /// Writes two paths, each from the present state of the registers. Those that do not end meet again.
    fn either(
        &mut self,
        condition: Value,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) {
        let other = self.b.block();
        self.go_on_if(condition, other);
        self.meet(other, first, second);
    }

    /// A path that is seldom taken.
    fn seldom(&mut self, condition: Value, path: impl FnOnce(&mut Self)) {
        let (rare, usual) = (self.b.cold_block(), self.b.block());
        self.b.branch(condition, rare, usual);
        self.b.switch_to(rare);
        self.meet(usual, path, |_| {});
    }

    /// Writes `first` here, and `second` in `other`.
    fn meet(
        &mut self,
        other: Block,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) {
        let (before, join) = (self.cache, self.b.block());
        let close = |this: &mut Self| {
            let is_open = !this.b.is_terminated();
            is_open.then(|| this.b.jump(join)).map(|()| this.cache)
        };
        first(self);
        let after_first = close(self);
        self.b.switch_to(other);
        self.cache = before;
        second(self);
        if let Some(cache) = after_first.into_iter().chain(close(self)).reduce(Cache::merge) {
            self.b.switch_to(join);
            self.cache = cache;
        }
    }

    /// Takes the instruction's jump, after `on_jump`, if the condition has that value.
    fn jump_if(&mut self, condition: Value, jumps_if: bool, on_jump: impl FnOnce(&mut Self)) {
        let target = self.job.outline.code[self.position].jump.expect("the instruction can jump");
        let jumps = if jumps_if { condition } else { self.b.not(condition) };
        let jump = |this: &mut Self| {
            on_jump(this);
            this.go_to(target);
        };
        self.either(jumps, jump, Self::go_on);
    }

    fn go_on(&mut self) {
        if !self.b.is_terminated() {
            self.go_to(self.job.outline.code[self.position].next);
        }
    }

    fn go_to(&mut self, position: Position) {
        self.cache.dirty = self.cache.dirty & self.job.outline.kept[position];
        if !(self.job.start..=self.end).contains(&position) {
            self.store_registers(self.cache.dirty);
            self.save_position(position);
            return self.b.jump(self.leave);
        }
        let (block, cache) = self.target(position);
        if self.job.outline.loop_end[position].is_some() {
            self.enter_loop(position, cache);
        } else {
            self.targets[position] = Some((block, cache.merge(self.cache)));
        }
        self.b.jump(block);
    }

    fn target(&mut self, position: Position) -> (Block, Cache) {
        *self.targets[position].get_or_insert_with(|| {
            let outline = self.job.outline;
            // A header is translated before its last edge, so it must reckon with all that the loop writes.
            let written = outline.loop_end[position].map(|_| outline.written_in_loop(position));
            let dirty = written.unwrap_or(Registers::NONE) & outline.kept[position];
            let mut cache = Cache { dirty: dirty - outline.in_memory, ..Cache::default() };
            cache.dirty = cache.dirty - cache.excess();
            (self.b.block(), cache)
        })
    }

    /// A byte of an object's header, or a tag.
    fn byte(&mut self, address: Value, access: phinch::hir::Access) -> Value {
        self.b.load(Type::I32, address, access.narrow(Width::U8))
    }
}
