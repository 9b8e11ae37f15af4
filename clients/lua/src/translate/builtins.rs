//! The library's most used functions, for their usual arguments. A guard tests that the callee is still
//! the same function. Once a site has failed for another reason it is wild, and makes a real call.

use super::Translator;
use crate::bytecode::{Count, Operand, Register};
use crate::feedback::{Builtin, Seen, Tags};
use crate::layout::*;
use crate::registers::Registers;
use phinch::hir::{Conversion, Repr, Type, Value, Width};

impl Translator<'_> {
    fn usual_builtin(&self) -> Option<Builtin> {
        let Seen::Always(builtin) = self.site.builtin else { return None };
        (!self.site.is_wild).then_some(builtin)
    }

    fn expect_builtin(&mut self, function: Register, builtin: Builtin) {
        let address = self.expect(Operand::Register(function), C_FUNCTION).bits;
        let is_same = self.b.eq(address, builtin.address() as i64);
        self.require(is_same);
    }

    /// Does the work of a call, if it can, and says how many results there are.
    pub(super) fn builtin(&mut self, to: Register, arguments: Count, results: Count) -> Count {
        use Builtin::*;
        let (builtin, [_, firsts, seconds]) = (self.usual_builtin()?, self.site.operands);
        let (is_table, is_integer) =
            (|it: Tags| it.only() == Some(TABLE), |it: Tags| it.only() == Some(INTEGER));
        let is_usual = match (builtin, arguments?) {
            (Sqrt | Sin | Cos | Floor | Abs, 1) => firsts.is_within(Tags::NUMBERS),
            (Min | Max, 2) => {
                firsts == seconds && firsts.only().is_some() && firsts.is_within(Tags::NUMBERS)
            }
            // A collection may make the code leave, and the next instruction would lack its top.
            (Sub, 3) if results.is_none() => false,
            (Byte, 2) | (Sub, 3) => firsts.is_within(Tags::STRINGS) && is_integer(seconds),
            (Type, 1) => true,
            (SetMetatable, 2) => is_table(firsts) && is_table(seconds),
            (Insert, 2) => is_table(firsts) && results == Some(0),
            _ => false,
        };
        if !is_usual || results > Some(1) {
            return None;
        }
        self.expect_builtin(to, builtin);
        let [first, second, third] = [1, 2, 3].map(|index| Operand::Register(to + index));
        match builtin {
            Sqrt | Sin | Cos => {
                let number = self.number(first, firsts);
                let result = match builtin {
                    Sqrt => self.b.sqrt(number),
                    Sin => self.b.call(self.natives.sin, &[number])[0],
                    _ => self.b.call(self.natives.cos, &[number])[0],
                };
                self.write_number(to, result);
            }
            Floor | Abs => self.on_number(first, 1, |this, number| {
                let result = this.floor_or_abs(builtin, number);
                this.write_number(to, result);
            }),
            Min | Max => {
                let [first, second] = [first, second].map(|it| match is_integer(firsts) {
                    true => self.integer(it),
                    false => self.expect(it, FLOAT).float,
                });
                let is_second = if builtin == Min {
                    self.b.lt(second, first)
                } else {
                    self.b.lt(first, second)
                };
                let result = self.b.select(is_second, second, first);
                self.write_number(to, result);
            }
            Byte => self.string_byte(to, first, second),
            Sub => {
                self.string(first);
                let bounds = [second, third].map(|it| self.integer(it));
                self.publish();
                let slot = self.address(to);
                self.b.call(self.natives.substring, &[self.thread, slot, bounds[0], bounds[1]]);
                self.take_new(to);
            }
            Type => self.type_name(to, first),
            SetMetatable => {
                let [table, metatable] = [first, second].map(|it| self.table(it));
                self.require_no_metatable(table);
                self.b.call(self.natives.set_metatable, &[self.thread, table, metatable]);
                self.copy(to, first);
            }
            Insert => {
                let (table, value) = (self.table(first), self.read(second));
                self.require_no_metatable(table);
                let length = self.table_length(table);
                let index = self.b.add(length, 1);
                let key = self.tagged(INTEGER, index);
                (self.site.operands[1], self.site.has_missed) = (Tags::of(INTEGER), true);
                self.set(table, key, value);
            }
            Next | NextIndex => unreachable!("these are usual only in a loop"),
        }
        Some(1)
    }

    fn require_no_metatable(&mut self, table: Value) {
        let metatable = self.metatable(table);
        let has_none = self.b.eq(metatable, 0);
        self.require(has_none);
    }

    fn floor_or_abs(&mut self, builtin: Builtin, number: Value) -> Value {
        match (builtin, self.b.function().repr(number)) {
            (Builtin::Floor, Repr::I64) => number,
            (Builtin::Floor, _) => {
                // One that is too large stays a float.
                let (floor, size) = (self.b.floor(number), self.b.abs(number));
                let fits = self.b.lt(size, -(i64::MIN as f64));
                self.require(fits);
                self.b.convert(Conversion::FloatToIntSaturating, Repr::I64, floor)
            }
            (_, Repr::I64) => {
                let (is_negative, opposite) = (self.b.lt(number, 0), self.b.neg(number));
                self.b.select(is_negative, opposite, number)
            }
            _ => self.b.abs(number),
        }
    }

    fn string_byte(&mut self, to: Register, string: Operand, position: Operand) {
        let ((text, length), position) = (self.string(string), self.integer(position));
        let index = self.b.sub(position, 1);
        let is_inside = self.b.ult(index, length);
        self.require(is_inside);
        let address = self.b.add(text, index);
        let byte =
            self.b.load(Type::I64, address, self.structure(at!(Text.bytes)).narrow(Width::U8));
        self.write_number(to, byte);
    }

    fn type_name(&mut self, to: Register, value: Operand) {
        let (tag, names) =
            (self.read(value).tag, self.b.ptr(self.job.link.type_names.as_ptr() as u64));
        let kind = self.b.and(tag, i64::from(TYPE));
        let kind = self.b.convert(Conversion::ZeroExtend, Repr::I64, kind);
        let offset = self.b.mul(kind, 8);
        let address = self.b.add(names, offset);
        let name = self.b.load(Type::I64, address, self.structure(0).immutable());
        let name = self.tagged(SHORT_STRING, name);
        self.write(to, name);
    }

    /// Makes one step of `pairs` or `ipairs` over a table, if that is what the loop is.
    pub(super) fn iterate_inline(&mut self, function: Register, results: usize) -> bool {
        let is_usual = self.site.operands[1].only() == Some(TABLE) && results <= 2;
        let Some(builtin @ (Builtin::Next | Builtin::NextIndex)) =
            self.usual_builtin().filter(|_| is_usual)
        else {
            return false;
        };
        self.expect_builtin(function, builtin);
        let ([object, control], to) =
            ([1, 2].map(|it| Operand::Register(function + it)), function + 4);
        let table = self.table(object);
        if builtin == Builtin::Next {
            let (key, slot) = (self.read(control), self.address(to));
            let is_key =
                self.b.call(self.natives.next, &[self.thread, table, key.tag, key.bits, slot])[0];
            self.require(is_key);
            self.reload(Registers::row(to, Some(2)));
            return true;
        }
        let index = self.integer(control);
        let index = self.b.add(index, 1);
        let key = self.tagged(INTEGER, index);
        (self.site.operands[1], self.site.has_missed) = (Tags::of(INTEGER), true);
        let value = self.get_by(object, key);
        self.write(to + 1, value);
        let is_over = self.has_tag(value, NIL);
        self.either(is_over, |this| this.write(to, value), |this| this.write(to, key));
        true
    }
}
