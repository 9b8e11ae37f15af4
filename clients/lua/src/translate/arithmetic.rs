//! Operators and comparisons.

use super::Translator;
use super::frame::Tagged;
use crate::bytecode::{Binary, Operand, Register, Relation};
use crate::feedback::Tags;
use crate::layout::*;
use phinch::hir::{Comparison, Conversion, Repr, Value};

impl Translator<'_> {
    /// The tags that the site's first two operands have had.
    fn seen(&self, operands: [Operand; 2]) -> [Tags; 2] {
        [0, 1].map(|index| match operands[index] {
            Operand::Constant(constant) => Tags::of(constant.tag),
            _ => self.site.operands[index],
        })
    }

    pub(super) fn integer(&mut self, operand: Operand) -> Value {
        self.expect(operand, INTEGER).bits
    }

    /// Any number that has been seen there, as a float.
    pub(super) fn number(&mut self, operand: Operand, seen: Tags) -> Value {
        let convert = |this: &mut Self| {
            let integer = this.integer(operand);
            this.b.convert(Conversion::IntToFloat, Repr::F64, integer)
        };
        match (seen.has(INTEGER), seen.has(FLOAT)) {
            (false, _) => self.expect(operand, FLOAT).float,
            (true, false) => convert(self),
            (true, true) => {
                let (value, result) = (self.read(operand), self.b.declare(Repr::F64));
                let is_float = self.has_tag(value, FLOAT);
                let otherwise = |this: &mut Self| {
                    let float = convert(this);
                    this.b.set(result, float);
                };
                self.either(is_float, |this| this.b.set(result, value.float), otherwise);
                self.b.get(result)
            }
        }
    }

    pub(super) fn has_tag(&mut self, value: Tagged, tag: Tag) -> Value {
        self.b.eq(value.tag, i64::from(tag))
    }

    /// Writes the path for two integers, that for other numbers, or both, as the site has needed them.
    fn on_numbers(
        &mut self,
        operands: [Operand; 2],
        integers: impl FnOnce(&mut Self, [Value; 2]),
        floats: impl FnOnce(&mut Self, [Tags; 2]),
    ) {
        let seen = self.seen(operands);
        self.site.is_wild |= !seen.iter().all(|tags| tags.is_within(Tags::NUMBERS));
        let integers = |this: &mut Self| {
            let operands = operands.map(|operand| this.integer(operand));
            integers(this, operands);
        };
        if !seen.iter().any(|tags| tags.has(FLOAT)) {
            integers(self);
        } else if !seen.iter().all(|tags| tags.has(INTEGER)) {
            floats(self, seen);
        } else {
            let [left, right] = operands.map(|operand| {
                let value = self.read(operand);
                self.has_tag(value, INTEGER)
            });
            let both = self.b.and(left, right);
            self.either(both, integers, |this| floats(this, seen));
        }
    }

    pub(super) fn binary(&mut self, operator: Binary, to: Register, operands: [Operand; 2]) {
        let integers = |this: &mut Self, operands| {
            let result = this.integer_result(operator, operands);
            this.write_number(to, result);
        };
        let floats = |this: &mut Self, seen: [Tags; 2]| {
            let operands = [0, 1].map(|index| this.number(operands[index], seen[index]));
            let result = this.float_result(operator, operands);
            this.write_number(to, result);
        };
        let seen = self.seen(operands);
        match operator {
            Binary::Divide | Binary::Power => floats(self, seen),
            Binary::And | Binary::Or | Binary::Xor | Binary::ShiftLeft | Binary::ShiftRight => {
                self.site.is_wild |= !seen.iter().all(|tags| tags.is_within(Tags::of(INTEGER)));
                let operands = operands.map(|operand| self.integer(operand));
                integers(self, operands);
            }
            _ => self.on_numbers(operands, integers, floats),
        }
    }

    fn integer_result(&mut self, operator: Binary, [left, right]: [Value; 2]) -> Value {
        match operator {
            Binary::Add => self.b.add(left, right),
            Binary::Subtract => self.b.sub(left, right),
            Binary::Multiply => self.b.mul(left, right),
            Binary::And => self.b.and(left, right),
            Binary::Or => self.b.or(left, right),
            Binary::Xor => self.b.xor(left, right),
            Binary::ShiftLeft => self.shift_left(left, right),
            Binary::ShiftRight => {
                let count = self.b.neg(right);
                self.shift_left(left, count)
            }
            // Lua rounds down, so a negative remainder means that the processor went the wrong way.
            Binary::Modulo | Binary::FloorDivide => {
                let is_positive = self.b.gt(right, 0);
                self.require(is_positive);
                let remainder = self.b.rem(left, right);
                let sign = self.b.shr(remainder, 63);
                let (result, correction) = match operator {
                    Binary::Modulo => (remainder, self.b.and(sign, right)),
                    _ => (self.b.div(left, right), sign),
                };
                self.b.add(result, correction)
            }
            Binary::Divide | Binary::Power => unreachable!("these are of floats"),
        }
    }

    /// A negative count shifts to the right, and one of 64 or more leaves nothing.
    fn shift_left(&mut self, value: Value, count: Value) -> Value {
        let back = self.b.neg(count);
        let (left, goes_left) = (self.b.shl(value, count), self.b.ult(count, 64));
        let (right, goes_right) = (self.b.ushr(value, back), self.b.ult(back, 64));
        let otherwise = self.b.select(goes_right, right, 0);
        self.b.select(goes_left, left, otherwise)
    }

    fn float_result(&mut self, operator: Binary, [left, right]: [Value; 2]) -> Value {
        match operator {
            Binary::Add => self.b.add(left, right),
            Binary::Subtract => self.b.sub(left, right),
            Binary::Multiply => self.b.mul(left, right),
            Binary::Divide => self.b.div(left, right),
            Binary::FloorDivide => {
                let quotient = self.b.div(left, right);
                self.b.floor(quotient)
            }
            Binary::Modulo => self.b.call(self.natives.modulo, &[left, right])[0],
            Binary::Power => {
                let (is_square, square) = (self.b.eq(right, 2.0), self.b.mul(left, left));
                let (result, power) = (self.b.variable("power", square), self.natives.power);
                let otherwise = |this: &mut Self| {
                    let power = this.b.call(power, &[left, right])[0];
                    this.b.set(result, power);
                };
                self.either(is_square, |_| {}, otherwise);
                self.b.get(result)
            }
            _ => unreachable!("{operator:?} is of integers"),
        }
    }

    pub(super) fn negate(&mut self, to: Register, operand: Operand) {
        self.on_number(operand, 0, |this, number| {
            let result = this.b.neg(number);
            this.write_number(to, result);
        });
    }

    /// Writes a path for each sort of number that the site's operand of that index has been.
    pub(super) fn on_number(
        &mut self,
        operand: Operand,
        index: usize,
        path: impl Fn(&mut Self, Value),
    ) {
        self.site.operands = [self.site.operands[index]; 3];
        let float = |this: &mut Self, _| {
            let number = this.expect(operand, FLOAT).float;
            path(this, number);
        };
        self.on_numbers([operand; 2], |this, [number, _]| path(this, number), float);
    }

    pub(super) fn complement(&mut self, to: Register, operand: Operand) {
        let integer = self.integer(operand);
        let result = self.b.not(integer);
        self.write_number(to, result);
    }

    pub(super) fn is_true(&mut self, operand: Operand) -> Value {
        let tag = self.read(operand).tag;
        self.b.ugt(tag, i64::from(FALSE))
    }

    pub(super) fn not(&mut self, to: Register, operand: Operand) {
        let (is_true, nil) = (self.is_true(operand), self.read(Operand::constant(NIL, 0)));
        let [yes, no] = [FALSE, TRUE].map(|tag| self.b.i32(tag.into()));
        let tag = self.b.select(is_true, yes, no);
        self.write(to, Tagged { tag, ..nil });
    }

    pub(super) fn compare(&mut self, relation: Relation, operands: [Operand; 2]) -> Value {
        let are_numbers = self.seen(operands).iter().all(|tags| tags.is_within(Tags::NUMBERS));
        let how = match relation {
            Relation::Equal if !are_numbers => return self.are_equal(operands),
            Relation::Equal => Comparison::Eq,
            Relation::Less => Comparison::Lt,
            Relation::LessOrEqual => Comparison::Le,
        };
        let result = self.b.declare(Repr::Bool);
        let compare = |this: &mut Self, [left, right]: [Value; 2]| {
            let holds = this.b.compare(how, left, right);
            this.b.set(result, holds);
        };
        self.on_numbers(operands, compare, |this, seen| {
            let floats = [0, 1].map(|index| this.exact_number(operands[index], seen[index]));
            compare(this, floats);
        });
        self.b.get(result)
    }

    /// As `number`, for an integer that the conversion does not round.
    fn exact_number(&mut self, operand: Operand, seen: Tags) -> Value {
        const EXACT: i64 = 1 << f64::MANTISSA_DIGITS;
        if seen.has(INTEGER) {
            let value = self.read(operand);
            let shifted = self.b.add(value.bits, EXACT);
            let (is_small, is_float) = (self.b.ule(shifted, 2 * EXACT), self.has_tag(value, FLOAT));
            let is_exact = self.b.or(is_small, is_float);
            self.require(is_exact);
        }
        self.number(operand, seen)
    }

    /// Most values are equal only if they are the same.
    fn are_equal(&mut self, operands: [Operand; 2]) -> Value {
        let seen = self.seen(operands);
        let [left, right] = [0, 1].map(|index| match seen[index].only() {
            Some(tag) if !matches!(operands[1], Operand::Constant(_)) => {
                self.expect(operands[index], tag)
            }
            _ => self.read(operands[index]),
        });
        let (same_tag, same_bits) =
            (self.b.eq(left.tag, right.tag), self.b.eq(left.bits, right.bits));

        let are_tables = seen.iter().all(|tags| tags.has(TABLE));
        let hard = [
            (FLOAT, FLOAT),
            (FLOAT, INTEGER),
            (INTEGER, FLOAT),
            (LONG_STRING, LONG_STRING),
            (USERDATA, USERDATA),
        ];
        for tags in hard.into_iter().chain((!are_tables).then_some((TABLE, TABLE))) {
            if matches!(operands[1], Operand::Constant(constant) if constant.tag != tags.1) {
                continue;
            }
            self.site.is_wild |= seen[0].has(tags.0) && seen[1].has(tags.1);
            let (first, second) = (self.has_tag(left, tags.0), self.has_tag(right, tags.1));
            let is_hard = self.b.and(first, second);
            let is_easy = self.b.not(is_hard);
            self.require(is_easy);
        }
        if are_tables {
            let is_table = self.has_tag(right, TABLE);
            let both = self.b.and(same_tag, is_table);
            self.either(
                both,
                |this| [left, right].into_iter().for_each(|it| this.lacks_equality(it)),
                |_| {},
            );
        }

        // Nil and the booleans are all in their tags.
        let kind = self.b.and(right.tag, i64::from(TYPE));
        let has_no_bits = self.b.ule(kind, i64::from(FALSE));
        let same_value = self.b.or(same_bits, has_no_bits);
        self.b.and(same_tag, same_value)
    }

    /// A metatable's flag is set once the interpreter has looked for `__eq` in vain.
    fn lacks_equality(&mut self, table: Tagged) {
        let table = self.pointer(table.bits);
        let metatable = self.metatable(table);
        let has_none = self.b.eq(metatable, 0);
        self.either(
            has_none,
            |_| {},
            |this| {
                let flags = this.byte(metatable, this.structure(at!(Table.flags)));
                let flag = this.b.and(flags, i64::from(LACKS_EQUALITY));
                let lacks = this.b.ne(flag, 0);
                this.fall_back_unless(lacks);
            },
        );
    }
}
