//! The statements that a plain translator of bytecode writes, and that an optimiser is to improve.
//!
//! A `Record` is described in `prelude.hir`. Two `%record` variables may hold the same one.

use phinch_hir::Repr;

use super::generate::{Writer, emit};

const MAX_DEPTH: usize = 2;

impl Writer<'_> {
    pub(super) fn idiom(&mut self) {
        match self.rng.u8(..if self.depth < MAX_DEPTH { 20 } else { 15 }) {
            0..4 => {
                let record = self.named("record");
                self.field_access(&record);
            }
            4..6 => {
                let (record, index) = (self.named("record"), self.variable(Repr::I64));
                emit!(self, "%masked = and {index}, {}", self.pick(&[0, 1, 1, 3, 7]));
                self.element_access(&record, "%masked");
            }
            6..9 => self.boxed_arithmetic(),
            9 => self.dynamic_arithmetic(),
            10..12 => self.change_record(),
            12 => self.pure_call(),
            13 => self.call(),
            14 if self.rng.bool() => self.call(),
            14 => self.call_with_frame(),
            15..17 => self.temporary(),
            17 => self.conditional(Self::statement),
            _ => self.counted_loop(),
        }
    }

    /// Runs `write` a few times, as part of a larger statement.
    fn nested(&mut self, mut write: impl FnMut(&mut Self)) {
        self.depth += 1;
        (0..self.rng.usize(1..4)).for_each(|_| write(self));
        self.depth -= 1;
    }

    pub(super) fn new_record(&mut self, record: &str) {
        emit!(self, "{record} = new Record, 1, 88");
        if self.rng.bool() {
            emit!(self, "%size = const {}", self.rng.u8(3..=8));
        } else {
            emit!(self, "%size = and %hash, 5");
            emit!(self, "%size = add %size, 3");
        }
        emit!(self, "store [{record} + 8], %size{}", self.region("length"));
    }

    /// An access need not name its region.
    fn region(&mut self, name: &str) -> String {
        if self.rng.u8(..5) == 0 { String::new() } else { format!(" in {name}") }
    }

    fn load_length(&mut self, record: &str, result: &str) {
        let (region, flag) = (self.region("length"), self.pick(&["", " immutable", " immutable"]));
        emit!(self, "{result} = load i64 [{record} + 8]{region}{flag}");
    }

    fn field_access(&mut self, record: &str) {
        if self.rng.u8(..5) == 0 {
            let (object, region) = (self.variable(Repr::Object), self.region("link"));
            let family = self.pick(&["object", "long", "record"]);
            return match self.rng.bool() {
                true => emit!(self, "{object} = load Any [{record}]{region}"),
                false => emit!(self, "store [{record}], {}{region}", self.named(family)),
            };
        }
        let (offset, name) =
            self.pick(&[(16, "first"), (16, "first"), (24, "second"), (32, "elements")]);
        self.word_access(record, offset, name);
    }

    /// Loads, stores or updates the word at an offset, or now and then a part of it.
    fn word_access(&mut self, base: &str, offset: u32, region: &str) {
        let parts = [(".u8", 0), (".i16", 1), (".u32", 0), (".i32", 4)];
        let (width, skipped) = if self.rng.u8(..6) == 0 { self.pick(&parts) } else { ("", 0) };
        let (address, value) =
            (format!("[{base} + {}]", offset + skipped), self.variable(Repr::I64));
        let form = self.rng.u8(..3);
        if form != 0 {
            emit!(self, "%old = load{width} i64 {address}{}", self.region(region));
            emit!(self, "{value} = add %old, {}", self.operand(Repr::I64));
        }
        if form != 1 {
            emit!(self, "store{width} {address}, {value}{}", self.region(region));
        }
    }

    fn element_access(&mut self, record: &str, index: &str) {
        self.load_length(record, "%length");
        if self.rng.bool() {
            emit!(self, "%inside = ult {index}, %length");
            emit!(self, "guard %inside else {}", self.exit());
        } else {
            emit!(self, "%below = lt {index}, 0");
            emit!(self, "guard_not %below else {}", self.exit());
            emit!(self, "%inside = gt %length, {index}");
            emit!(self, "guard %inside else {}", self.exit());
        }
        emit!(self, "%scaled = shl {index}, 3");
        emit!(self, "%item = field {record}, %scaled");
        self.word_access("%item", 32, "elements");
    }

    /// Unboxes, operates and boxes again, so that boxes go round loops.
    fn boxed_arithmetic(&mut self) {
        let (family, kind, repr) =
            self.pick(&[("long", "Long", Repr::I64), ("real", "Real", Repr::F64)]);
        let (from, raw) = (self.named(family), format!("%raw.{repr}"));
        if self.rng.bool() {
            emit!(self, "{from} = guard_type {from}, {kind} else {}", self.exit());
        }
        emit!(self, "{raw} = unbox {repr} {from}");
        match self.rng.u8(..4) {
            0 => emit!(self, "{} = copy {raw}", self.variable(repr)),
            1 if repr == Repr::I64 => {
                emit!(self, "{raw} = checked_add {raw}, 1 else {}", self.exit())
            }
            _ => emit!(self, "{raw} = add {raw}, {}", self.operand(repr)),
        }
        match self.rng.u8(..8) {
            0 => emit!(self, "{} = copy {from}", self.named(family)),
            1 => emit!(self, "{} = copy {from}", self.variable(Repr::Object)),
            2 => emit!(self, "{} = eq {from}, {}", self.variable(Repr::Bool), self.named(family)),
            _ => emit!(self, "{} = box {raw}", self.named(family)),
        }
    }

    /// Arithmetic on a variable that may hold anything, but most often holds a `Small`.
    fn dynamic_arithmetic(&mut self) {
        let object = self.variable(Repr::Object);
        if self.rng.u8(..8) > 0 {
            emit!(self, "{object} = box {}", self.operand(Repr::I32));
        }
        emit!(self, "%Small = guard_type {object}, Small else {}", self.exit());
        emit!(self, "%raw.i32 = unbox i32 %Small");
        emit!(self, "%raw.i32 = checked_sub %raw.i32, {} else {}", self.rng.u8(..3), self.exit());
        emit!(self, "{} = box %raw.i32", self.variable(Repr::Object));
    }

    fn change_record(&mut self) {
        let [to, first, second] = [(); 3].map(|()| self.named("record"));
        match self.rng.u8(..4) {
            0 => self.new_record(&to),
            1 => emit!(self, "{to} = copy {first}"),
            2 => emit!(self, "{to} = select {}, {first}, {second}", self.variable(Repr::Bool)),
            _ => emit!(self, "{} = copy {first}", self.variable(Repr::Object)),
        }
    }

    fn pure_call(&mut self) {
        let call = match self.rng.u8(..3) {
            0 => format!("@scramble({})", self.variables(&[Repr::I64; 2])),
            1 => format!("@length({})", self.named("record")),
            _ => format!("@total({})", self.named("record")),
        };
        let result =
            if self.rng.u8(..8) == 0 { "%unused".into() } else { self.variable(Repr::I64) };
        emit!(self, "{result} = call {call}");
    }

    /// An object that frame states may hold, and that seldom escapes otherwise.
    fn temporary(&mut self) {
        let record = format!("%{}", self.label());
        self.new_record(&record);
        let outer = self.temporaries.last().cloned().unwrap_or_else(|| record.clone());
        self.temporaries.push(record.clone());
        let step = |writer: &mut Self| match writer.rng.u8(..16) {
            0 => emit!(writer, "{} = copy {record}", writer.named("record")),
            1 => emit!(writer, "store [{record}], {outer} in link"),
            2 => emit!(writer, "store [{outer}], {record} in link"),
            3..6 => writer.likely_guard(),
            6..9 => writer.statement(),
            9..12 if writer.has_control && writer.rng.bool() => writer.control_statement(),
            9 if writer.rng.bool() => writer.call_with_frame(),
            _ => writer.field_access(&record),
        };
        self.nested(step);
        if self.rng.bool() {
            self.conditional(step);
        }
        self.nested(step);
        self.temporaries.pop();
    }

    fn likely_guard(&mut self) {
        emit!(self, "%few = and {}, 7", self.variable(Repr::I64));
        emit!(self, "%likely = ne %few, 5");
        emit!(self, "guard %likely else {}", self.exit());
    }

    fn conditional(&mut self, mut write: impl FnMut(&mut Self)) {
        let [yes, no, join] = [(); 3].map(|()| self.label());
        self.comparison("%taken");
        emit!(self, "branch %taken, {yes}, {no}");
        for side in [yes, no] {
            emit!(self, "{side}:");
            if self.rng.u8(..4) > 0 {
                self.nested(&mut write);
            }
            emit!(self, "jump {join}");
        }
        emit!(self, "{join}:");
    }

    /// A loop over a record's elements, whose own test often implies the tests inside it. At times
    /// it is one trip too long, or counts near the end of the integers.
    fn counted_loop(&mut self) {
        let [head, body, done] = [(); 3].map(|()| self.label());
        let [array, counter, limit] =
            ["array", "counter", "limit"].map(|it| format!("%{it}.{head}"));
        emit!(self, "{array} = copy {}", self.named("record"));
        self.load_length(&array, &limit);
        let (shape, stride) = (self.rng.u8(..16), self.pick(&[1, 1, 1, 2]));
        let (test, step) = match shape {
            0 => ("le", stride),
            1 | 2 => ("ne", 1),
            3 | 4 => ("ult", stride),
            5..8 => ("ge", -stride),
            8 => (self.pick(&["lt", "le"]), stride),
            _ => ("lt", stride),
        };
        match shape {
            5..8 => {
                emit!(self, "{counter} = sub {limit}, {}", self.pick(&[0, 1, 1, 1, 1, 2]));
                emit!(self, "{limit} = const {}", self.pick(&[-1, 0, 0, 0, 0, 1]));
            }
            8 => {
                emit!(self, "{counter} = sub {}, {limit}", i64::MAX);
                emit!(self, "{limit} = const {}", i64::MAX - self.rng.i64(0..3));
            }
            9 => emit!(self, "{counter} = rem {}, 3", self.variable(Repr::I64)),
            _ => emit!(self, "{counter} = const {}", self.pick(&[0, 0, 0, 1])),
        }
        emit!(self, "jump {head}");
        emit!(self, "{head}:");
        if shape >= 12 {
            self.load_length(&array, &limit);
        }
        emit!(self, "%more = {test} {counter}, {limit}");
        emit!(self, "branch %more, {body}, {done}");
        emit!(self, "{body}:");
        self.nested(|writer| match writer.rng.u8(..8) {
            0..3 if shape != 8 => writer.element_access(&array, &counter),
            3 => writer.field_access(&array),
            _ => writer.statement(),
        });
        if shape == 8 || self.rng.bool() {
            emit!(self, "{counter} = checked_add {counter}, {step} else {}", self.exit());
        } else {
            emit!(self, "{counter} = add {counter}, {step}");
        }
        if self.rng.u8(..3) == 0 {
            emit!(self, "poll");
        }
        emit!(self, "jump {head}");
        emit!(self, "{done}:");
    }

    /// A statement of a small function, which has only `%hash` and its parameters.
    pub(super) fn small_statement(&mut self) {
        let state = [("%hash", Repr::I64), ("%p1", Repr::Object), ("%p0", Repr::I64)];
        let state =
            state[..self.rng.usize(..=3)].iter().map(|it| (it.0.to_string(), it.1)).collect();
        match self.rng.u8(..11) {
            8 => emit!(self, "poll"),
            9.. => {
                emit!(self, "%few = and %p0, {}", self.pick(&[1, 2, 3]));
                emit!(self, "%rare = eq %few, 0");
                self.detour("%rare", |writer| emit!(writer, "%hash = call @mix(%hash, 0.5, 7)"));
            }
            0 => emit!(self, "%hash = div %hash, %p0"),
            1 => emit!(self, "%hash = checked_mul %p0, %hash else {}", self.exit_with(state)),
            2 => emit!(self, "%p1 = guard_not_null %p1 else {}", self.exit_with(state)),
            3 => {
                emit!(self, "%slot = stack_slot 8");
                emit!(self, "store [%slot], %p0");
                emit!(self, "%hash = load.u8 i64 [%slot + 1]");
            }
            4 => {
                let (yes, join) = (self.label(), self.label());
                emit!(self, "%fits = is %p1, Record");
                emit!(self, "branch %fits, {yes}, {join}");
                emit!(self, "{yes}:");
                emit!(self, "%Record = refine %p1, Record");
                emit!(self, "%hash = load i64 [%Record + 24] in second");
                emit!(self, "store [%Record + 16], %p0 in first");
                emit!(self, "jump {join}");
                emit!(self, "{join}:");
            }
            5 => emit!(self, "%p1 = box %p0"),
            _ => {
                emit!(self, "%few = and %p0, 3");
                emit!(self, "%likely = ne %few, {}", self.rng.u8(..4));
                emit!(self, "guard %likely else {}", self.exit_with(state));
            }
        }
    }
}
