//! Calls and returns. Compiled code makes a Lua callee's frame itself, and calls its code directly.

use super::Translator;
use super::frame::SLOT;
use crate::bytecode::{Count, Ending, Operand, Register};
use crate::layout::*;
use crate::registers::Registers;
use phinch::hir::{Access, Block, Repr, Type, Value, Width};

impl Translator<'_> {
    pub(super) fn set_top(&mut self, top: Value) {
        self.b.store(self.thread, self.control(at!(Thread.top)), top);
    }

    pub(super) fn call(&mut self, function: Register, arguments: Count, results: Count) {
        if let Some(count) = self.builtin(function, arguments, results) {
            if results.is_none() {
                let top = self.address(function + count);
                self.set_top(top);
            }
            return;
        }
        self.publish();
        self.call_published(function, arguments, results);
    }

    /// The stack has the function and its arguments.
    pub(super) fn call_published(&mut self, function: Register, arguments: Count, results: Count) {
        let (slot, wanted) = (self.address(function), results.map_or(-1, |it| it as i64));
        let (callee, proto) = (self.b.declare(Repr::Ptr), self.b.declare(Repr::Ptr));
        let [general, enter, done] = self.b.blocks();
        if let Some(count) = arguments {
            let top = self.address(function + 1 + count);
            self.set_top(top);
        }
        if let Some(count) = arguments.filter(|_| self.site.operands[0].has(LUA_FUNCTION)) {
            let (its_proto, top) = self.callee(function, count, slot, general);
            let frame = self.b.load(Type::PTR, self.frame, self.control(at!(Frame.next)));
            let is_there = self.b.ne(frame, 0);
            self.go_on_if(is_there, general);
            self.start_frame(frame, its_proto, top);
            self.b.store(frame, self.control(at!(Frame.function)), slot);
            // The status follows, and is 0.
            let header = self.b.i32((wanted as u16).into());
            self.b.store(frame, self.control(at!(Frame.results)), header);
            self.b.store(self.thread, self.control(at!(Thread.frame)), frame);
            self.b.set(callee, frame);
            self.b.set(proto, its_proto);
            self.b.jump(enter);
        } else {
            self.b.jump(general);
        }

        // Lua runs a function in C, or makes the frame of any other.
        self.b.switch_to(general);
        let frame = self.b.call_with(self.natives.precall, (self.thread, slot, wanted))[0];
        let is_lua = self.b.ne(frame, 0);
        self.go_on_if(is_lua, done);
        let its_proto = self.proto_of(frame);
        self.b.set(callee, frame);
        self.b.set(proto, its_proto);
        self.b.jump(enter);

        self.b.switch_to(enter);
        let (callee, proto) = (self.b.get(callee), self.b.get(proto));
        self.run(callee, proto);
        self.b.jump(done);
        self.b.switch_to(done);
        self.after_call(Registers::row(function, None));
    }

    /// Runs a frame that has just been made.
    fn run(&mut self, callee: Value, proto: Value) {
        let (here, limit) =
            (self.stack_pointer, self.b.ptr(&raw const self.job.link.stack_limit as u64));
        let limit = self.b.load(Type::PTR, limit, self.control(0));
        let has_room = self.b.ugt(here, limit);
        self.go_on_if(has_room, self.leave);
        let code = self.b.load(Type::PTR, proto, self.control(at!(Proto.entry)));
        let status =
            self.b.call_indirect(self.job.declarations.code, code, &[self.thread, callee])[0];
        let has_left = self.b.ne(status, RETURNED);
        self.seldom(has_left, |this| {
            let is_finished = this.b.call(this.natives.finish, &[this.thread, callee])[0];
            this.go_on_if(is_finished, this.leave);
        });
    }

    fn proto_of(&mut self, frame: Value) -> Value {
        let slot = self.b.load(Type::PTR, frame, self.control(at!(Frame.function)));
        let closure = self.b.load(Type::PTR, slot, Access::at(0));
        self.b.load(Type::PTR, closure, self.structure(at!(Closure.proto)))
    }

    /// The proto of a function in Lua, and the top of its frame if that starts at `slot`. It goes to
    /// `otherwise` for any other function, if arguments are missing, or if the stack must grow.
    fn callee(
        &mut self,
        function: Register,
        arguments: usize,
        slot: Value,
        otherwise: Block,
    ) -> (Value, Value) {
        let value = self.read(Operand::Register(function));
        let (is_lua, closure) = (self.has_tag(value, LUA_FUNCTION), self.pointer(value.bits));
        self.go_on_if(is_lua, otherwise);
        let proto = self.b.load(Type::PTR, closure, self.structure(at!(Closure.proto)));
        let parameters = self.byte(proto, self.structure(at!(Proto.parameters)));
        let has_enough = self.b.ule(parameters, arguments as i64);
        self.go_on_if(has_enough, otherwise);
        let registers =
            self.b.load(Type::I64, proto, self.structure(at!(Proto.registers)).narrow(Width::U8));
        let (first, bytes) = (self.b.add(slot, SLOT), self.b.mul(registers, SLOT));
        let top = self.b.add(first, bytes);
        // Lua asks for the room above the arguments, and so overflows just where this does.
        let (needed, end) =
            (self.b.add(top, arguments as i64 * SLOT), self.control(at!(Thread.stack_end)));
        let end = self.b.load(Type::PTR, self.thread, end);
        let has_room = self.b.ult(needed, end);
        self.go_on_if(has_room, otherwise);
        (proto, top)
    }

    fn start_frame(&mut self, frame: Value, proto: Value, top: Value) {
        let code = self.b.load(Type::PTR, proto, self.structure(at!(Proto.code)));
        self.b.store(frame, self.control(at!(Frame.position)), code);
        self.b.store(frame, self.control(at!(Frame.top)), top);
    }

    pub(super) fn tail_call(&mut self, function: Register, arguments: Count, ending: Ending) {
        let is_simple = !ending.closes && !ending.is_vararg;
        if is_simple && let Some(count) = self.builtin(function, arguments, None) {
            return self.ret(function, Some(count), ending);
        }
        let is_simple = is_simple && self.site.operands[0].has(LUA_FUNCTION);
        let Some(count) = arguments.filter(|_| is_simple) else {
            return self.replace_frame(function, arguments, ending);
        };
        let fallback = *self.fallback.get_or_insert_with(|| self.b.cold_block());
        let (proto, top) = self.callee(function, count, self.base, fallback);
        self.move_down(function, count + 1);
        self.start_frame(self.frame, proto, top);
        let place = self.control(at!(Frame.status)).narrow(Width::U16);
        let status = self.b.load(Type::I32, self.frame, place);
        let status = self.b.or(status, i64::from(TAIL_CALLED));
        self.b.store(self.frame, place, status);
        let top = self.address(count);
        self.set_top(top);
        self.call_on(proto);
    }

    /// Puts a row of registers on the stack, with the top after them, and gives its address.
    fn publish_row(&mut self, first: Register, count: Count) -> Value {
        self.publish();
        if let Some(count) = count {
            let top = self.address(first + count);
            self.set_top(top);
        }
        self.address(first)
    }

    fn replace_frame(&mut self, function: Register, arguments: Count, ending: Ending) {
        if ending.closes {
            self.close(0);
        }
        let slot = self.publish_row(function, arguments.map(|count| count + 1));
        let is_done = self.b.call(self.natives.replace_frame, &[self.thread, slot])[0];
        self.fall_back_unless(is_done);
        let proto = self.proto_of(self.frame);
        self.call_on(proto);
    }

    pub(super) fn varargs(&mut self, to: Register, count: Count) {
        let (slot, wanted) = (self.address(to), count.map_or(-1, |it| it as i64));
        let is_done = self.b.call_with(self.natives.varargs, (self.thread, slot, wanted))[0];
        self.fall_back_unless(is_done);
        self.cache.dirty = self.cache.dirty - Registers::row(to, count);
        self.reload_written(Registers::row(to, count));
    }

    /// Goes on with the function that has taken this one's frame.
    fn call_on(&mut self, proto: Value) {
        // Tail calls can make a loop, which a signal must be able to stop.
        let hooks = self.b.load(Type::I32, self.thread, at!(Thread.hooks));
        let is_free = self.b.eq(hooks, 0);
        self.go_on_if(is_free, self.leave);
        let code = self.b.load(Type::PTR, proto, self.control(at!(Proto.entry)));
        self.b.tail_call((self.job.declarations.code, code), [self.thread, self.frame]);
    }

    /// Follows a return or a tail call that the interpreter has made.
    pub(super) fn return_or_call_on(&mut self) {
        let innermost = self.b.load(Type::PTR, self.thread, self.control(at!(Thread.frame)));
        let has_returned = self.b.ne(innermost, self.frame);
        self.either(
            has_returned,
            |this| this.b.ret([RETURNED]),
            |this| {
                let proto = this.proto_of(this.frame);
                this.call_on(proto);
            },
        );
    }

    /// Stores a row of registers where the frame starts.
    fn move_down(&mut self, first: Register, count: usize) {
        for index in 0..count {
            let value = self.read(Operand::Register(first + index));
            self.store_slot(self.base, self.place(index), value);
        }
    }

    pub(super) fn ret(&mut self, first: Register, count: Count, ending: Ending) {
        if ending.closes {
            self.close(0);
        }
        let Some(count) = count.filter(|_| !ending.is_vararg) else {
            let slot = self.publish_row(first, count);
            self.b.call(self.natives.return_row, &[self.thread, slot]);
            return self.b.ret([RETURNED]);
        };
        self.move_down(first, count);
        let wanted =
            self.b.load(Type::I64, self.frame, self.control(at!(Frame.results)).narrow(Width::I16));
        let lacks_some = self.b.gt(wanted, count as i64);
        self.seldom(lacks_some, |this| this.fill_with_nil(count, wanted));
        let wants_all = self.b.lt(wanted, 0);
        let given = self.b.select(wants_all, count as i64, wanted);
        let bytes = self.b.mul(given, SLOT);
        let top = self.b.add(self.base, bytes);
        self.set_top(top);
        let caller = self.b.load(Type::PTR, self.frame, self.control(at!(Frame.previous)));
        self.b.store(self.thread, self.control(at!(Thread.frame)), caller);
        self.b.ret([RETURNED]);
    }

    fn fill_with_nil(&mut self, first: usize, end: Value) {
        let (index, again, done) =
            (self.b.variable("index", first as i64), self.b.cold_block(), self.b.cold_block());
        self.b.jump(again);
        self.b.switch_to(again);
        let (offset, nil) = (self.b.mul(index, SLOT), self.read(Operand::constant(NIL, 0)));
        let slot = self.b.add(self.base, offset);
        self.store_slot(slot, Access::at(0), nil);
        let next = self.b.add(index, 1);
        self.b.set(index, next);
        let goes_on = self.b.lt(next, end);
        self.b.branch(goes_on, again, done);
        self.b.switch_to(done);
    }

    /// Ends the scope of the registers from `first` on. Those that are captured are never dirty.
    pub(super) fn close(&mut self, first: Register) {
        let level = self.address(first);
        let last = self.b.load(Type::PTR, self.thread, self.control(at!(Thread.last_to_close)));
        let has_none = self.b.ult(last, level);
        self.fall_back_unless(has_none);
        if self.job.outline.captured & Registers::row(first, None) != Registers::NONE {
            self.b.call(self.natives.close_upvalues, &[self.thread, level]);
        }
    }
}
