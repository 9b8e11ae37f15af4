//! Statements whose parts have one use each, so that instruction selection may fuse them.

use phinch_hir::{CheckedOp, Comparison, Repr};

use super::generate::{Writer, emit};

const INTEGERS: [Repr; 2] = [Repr::I32, Repr::I64];

impl Writer<'_> {
    pub(super) fn fusion(&mut self) {
        let repr = self.pick(&INTEGERS);
        match self.rng.u8(..6) {
            0 | 1 => {
                let value = self.tree(repr, 3, "%term");
                emit!(self, "{} = copy {value}", self.variable(repr));
            }
            2 => self.distant_access(repr),
            3 => {
                let (to, op) = (self.variable(repr), self.pick(CheckedOp::ALL));
                let operands = format!("{}, {}", self.variable(repr), self.operand(repr));
                emit!(self, "{to}, %holds = overflowing_{op} {operands}");
                for _ in 0..self.rng.u8(..3) {
                    match self.rng.bool() {
                        true => emit!(self, "store [%slot + 8], {}", self.operand(repr)),
                        false => emit!(self, "{} = load {repr} [%slot]", self.variable(repr)),
                    }
                }
                self.consume("%holds");
            }
            _ => {
                self.condition(2, "%holds");
                self.consume("%holds");
            }
        }
    }

    /// Returns an operand: an expression whose temporaries have names that start with `name`.
    fn tree(&mut self, repr: Repr, depth: u8, name: &str) -> String {
        if depth == 0 || self.rng.u8(..5) == 0 {
            return self.variable(repr);
        }
        let (own, left) = (format!("{name}.{repr}"), format!("{name}l"));
        let bits = 8 * repr.bytes();
        let operation = match self.rng.u8(..12) {
            0 if repr == Repr::I64 => {
                format!(
                    "{} i64 {}",
                    self.pick(&["sext", "zext"]),
                    self.tree(Repr::I32, depth - 1, &left)
                )
            }
            0 => format!("wrap i32 {}", self.tree(Repr::I64, depth - 1, &left)),
            1 => format!(
                "{} {}",
                self.pick(&["not", "neg", "extend8"]),
                self.tree(repr, depth - 1, &left)
            ),
            2 => format!("load {repr} [%slot + {}]", self.rng.u8(..9)),
            3..6 => {
                let count = if self.rng.bool() { self.rng.u8(..6) } else { self.rng.u8(..=bits) };
                let shift = self.pick(&["shl", "shl", "shr", "ushr", "rotl", "rotr"]);
                format!("{shift} {}, {count}", self.tree(repr, depth - 1, &left))
            }
            _ => {
                let op = self.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]);
                let mut sides =
                    [self.tree(repr, depth - 1, &left), self.tree_or_pattern(repr, depth, name)];
                self.rng.shuffle(&mut sides);
                format!("{op} {}", sides.join(", "))
            }
        };
        emit!(self, "{own} = {operation}");
        own
    }

    /// A constant is at or near the edge of what some instruction can hold.
    fn tree_or_pattern(&mut self, repr: Repr, depth: u8, name: &str) -> String {
        if self.rng.bool() {
            return self.tree(repr, depth - 1, &format!("{name}r"));
        }
        let (bit, run) = (1i64 << self.rng.u32(..64), !(-1i64 << self.rng.u32(..64)));
        let twelve = self.rng.i64(-4097..4098);
        let rotated = run.rotate_left(self.rng.u32(..64));
        let bits =
            self.pick(&[0, -1, bit, bit.wrapping_add(1), run, rotated, twelve, twelve << 12]);
        format!("{repr} {}", if repr == Repr::I32 { (bits as i32).into() } else { bits })
    }

    fn condition(&mut self, depth: u8, name: &str) {
        let repr = self.pick(&INTEGERS);
        match self.rng.u8(..6) {
            0..2 if depth > 0 => {
                self.condition(depth - 1, &format!("{name}l"));
                self.condition(depth - 1, &format!("{name}r"));
                emit!(self, "{name} = {} {name}l, {name}r", self.pick(&["and", "or"]));
            }
            2 => emit!(self, "{name} = is {}, {}", self.variable(Repr::Object), self.object_type()),
            3 => self.comparison(name),
            _ => {
                let (left, right) =
                    (self.tree(repr, 1, name), self.tree_or_pattern(repr, 2, &format!("{name}x")));
                emit!(self, "{name} = {} {left}, {right}", self.pick(Comparison::ALL));
            }
        }
    }

    fn consume(&mut self, condition: &str) {
        match self.rng.u8(..5) {
            0 => emit!(self, "{condition} = not {condition}"),
            1 => {
                emit!(self, "%wide = zext i32 {condition}");
                emit!(self, "{condition} = {} %wide, 0", self.pick(&["eq", "ne"]));
            }
            _ => {}
        }
        match self.rng.u8(..12) {
            0 => emit!(self, "guard_not {condition} else {}", self.exit()),
            1..6 => {
                let repr = self.pick(&[Repr::I32, Repr::I64, Repr::I64, Repr::F64]);
                let sides = [(); 2].map(|()| {
                    if self.rng.u8(..4) == 0 { format!("{repr} 0") } else { self.operand(repr) }
                });
                emit!(self, "{} = select {condition}, {}", self.variable(repr), sides.join(", "));
            }
            _ => self.detour(condition, |writer| match writer.rng.u8(..4) {
                0 => writer.call(),
                _ => emit!(writer, "%hash = xor %hash, {}", writer.operand(Repr::I64)),
            }),
        }
    }

    /// Writes a block, perhaps a cold one, that runs on one outcome and then rejoins.
    pub(super) fn detour(&mut self, condition: &str, body: impl FnOnce(&mut Self)) {
        let (side, join) = (self.label(), self.label());
        let mut targets = [side.as_str(), join.as_str()];
        self.rng.shuffle(&mut targets);
        emit!(self, "branch {condition}, {}", targets.join(", "));
        emit!(self, "{side}:{}", self.pick(&["", " cold", " cold"]));
        body(self);
        emit!(self, "jump {join}");
        emit!(self, "{join}:");
    }

    /// Reaches the frame's own bytes from far away, with an index of any scale.
    fn distant_access(&mut self, repr: Repr) {
        let reach = 1 << self.pick(&[7, 9, 13, 16, 24, 30]);
        let distance = self.rng.i32(-reach..reach) & self.pick(&[-1, -8, -4096, 0]);
        // The sum with zero keeps the distance from folding back into the offset.
        emit!(self, "%bits = bitcast i64 %slot");
        emit!(self, "%bits = xor %bits, 0");
        emit!(self, "%bits = sub %bits, {distance}");
        emit!(self, "%far = bitcast ptr %bits");
        if self.rng.bool() {
            emit!(self, "%step = and {}, 1", self.variable(Repr::I32));
            emit!(self, "%index = {} i64 %step", self.pick(&["sext", "zext"]));
            emit!(self, "%index = shl %index, {}", self.rng.u8(..4));
            emit!(self, "%far = add %far, %index");
        }
        let address = format!("[%far {} {}]", if distance < 0 { '-' } else { '+' }, distance.abs());
        match self.rng.bool() {
            true => emit!(self, "store {address}, {}", self.operand(repr)),
            false => emit!(self, "{} = load {repr} {address}", self.variable(repr)),
        }
    }
}
