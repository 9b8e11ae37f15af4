//! The statements of random programs. Each leaves every variable with a defined value.

use phinch_hir::{AtomicOp, BinaryOp, CheckedOp, Comparison, Conversion, Repr, UnaryOp, Width};

use super::generate::{NODE_BYTES, Writer, emit};
use super::host::PAGE_BYTES;

const NUMBERS: [Repr; 6] = [Repr::I64, Repr::I64, Repr::I32, Repr::I32, Repr::F64, Repr::F32];
const INTEGERS: [Repr; 2] = [Repr::I32, Repr::I64];
const BOXES: [(Repr, &str); 3] = [(Repr::I32, "Small"), (Repr::I64, "Long"), (Repr::F64, "Real")];

impl Writer<'_> {
    /// Now and then an earlier statement comes again, so that its tests and loads are redundant.
    pub(super) fn statement(&mut self) {
        let (start, labels, recent) =
            (self.out.len(), self.labels, self.repeatable.len().saturating_sub(4));
        if !self.repeatable.is_empty() && self.rng.u8(..8) == 0 {
            let earlier = self.repeatable[self.rng.usize(recent..self.repeatable.len())].clone();
            return self.out.extend_from_within(earlier);
        }
        if self.has_control && self.rng.u8(..6) == 0 {
            self.control_statement();
        } else if self.rng.u8(..8) < if self.is_idiomatic { 5 } else { 1 } {
            self.idiom();
        } else {
            self.plain_statement();
        }
        if self.labels == labels && self.depth == 0 {
            self.repeatable.push(start..self.out.len());
        }
    }

    fn plain_statement(&mut self) {
        match self.rng.u8(..39) {
            7 if self.has_fma => self.multiply_add(),
            0..8 => self.binary(),
            8..10 => self.unary(),
            10..12 => self.conversion(),
            12 => {
                let result = self.variable(Repr::Bool);
                self.comparison(&result);
            }
            13..15 => self.copy_or_select(),
            15 => self.checked_arithmetic(),
            18 | 32 if self.rng.u8(..4) > 0 => self.atomic_access(),
            16..19 | 32 => self.primitive_access(),
            19 if self.rng.bool() => self.unusual_reference(),
            19..22 => self.reference_access(),
            22..25 => self.allocation(),
            25..27 => self.narrowing(),
            27 => self.guard(),
            33.. => self.fusion(),
            28 => emit!(self, "poll"),
            29 => {
                let repr = self.pick(&NUMBERS);
                let value = self.variable(repr);
                self.digest(&value, repr);
            }
            _ => self.call(),
        }
    }

    pub(super) fn literal(&mut self, repr: Repr) -> String {
        let edges =
            [0, 1, -1, 2, 31, 32, 63, 255, i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN];
        let integer = match self.rng.u8(..4) {
            0 => self.pick(&edges),
            1 => self.rng.i64(..),
            _ => self.rng.i64(-20..100),
        };
        match repr {
            Repr::Bool => self.rng.bool().to_string(),
            Repr::I32 => (integer as i32).to_string(),
            Repr::I64 => integer.to_string(),
            _ if self.rng.u8(..8) == 0 => {
                self.pick(&["nan", "inf", "-inf", "-0.0", "1e-40", "2.5"]).into()
            }
            _ => format!("{:?}", integer as f64 / self.pick(&[1.0, 4.0, 7.0])),
        }
    }

    pub(super) fn operand(&mut self, repr: Repr) -> String {
        if self.rng.u8(..3) == 0 {
            format!("{repr} {}", self.literal(repr))
        } else {
            self.variable(repr)
        }
    }

    fn pick_where<T: Copy>(&mut self, items: &[T], accept: impl Fn(T) -> bool) -> T {
        self.pick(&items.iter().copied().filter(|&item| accept(item)).collect::<Vec<_>>())
    }

    fn node(&mut self) -> String {
        self.named("node")
    }

    pub(super) fn object_type(&mut self) -> &'static str {
        self.pick(&[
            "null",
            "object",
            "Node",
            "Node|null",
            "Small",
            "Small|Long",
            "Long|Real|null",
            "object~Node",
            "nothing",
            "Branch",
            "Fork",
            "Node<exact Branch>",
        ])
    }

    fn primitive(&mut self) -> Repr {
        if self.rng.u8(..10) == 0 { Repr::Bool } else { self.pick(&NUMBERS) }
    }

    fn binary(&mut self) {
        let repr = self.primitive();
        let operator = self.pick_where(BinaryOp::ALL, |operator| operator.accepts(repr));
        let mut right = self.operand(repr);
        if operator.can_trap(repr) && self.rng.u8(..16) > 0 {
            emit!(self, "%divisor.{repr} = or {right}, 1");
            right = format!("%divisor.{repr}");
        } else if operator == BinaryOp::CopySign {
            // The sign of a NaN is not defined.
            self.float_bits(&right, repr);
            right = format!("%number.{repr}");
        }
        emit!(self, "{} = {operator} {}, {right}", self.variable(repr), self.operand(repr));
    }

    fn multiply_add(&mut self) {
        let repr = self.pick(&[Repr::F32, Repr::F64]);
        let operands = [(); 3].map(|()| self.operand(repr)).join(", ");
        emit!(self, "{} = fma {operands}", self.variable(repr));
    }

    fn unary(&mut self) {
        let repr = self.primitive();
        let operator = self.pick_where(UnaryOp::ALL, |operator| operator.accepts(repr));
        emit!(self, "{} = {operator} {}", self.variable(repr), self.variable(repr));
    }

    fn conversion(&mut self) {
        let (from, may_trap) = (self.primitive(), self.rng.u8(..8) == 0);
        let all = Conversion::ALL.iter().flat_map(|&how| NUMBERS.map(|to| (how, to)));
        let (how, to) = self.pick_where(&all.collect::<Vec<_>>(), |(how, to)| {
            how.accepts(from, to) && (may_trap || !how.can_trap())
        });
        let mut operand = self.operand(from);
        if how == Conversion::Bitcast && from.is_float() {
            self.float_bits(&operand, from);
            operand = format!("%number.{from}");
        }
        emit!(self, "{} = {how} {to} {operand}", self.variable(to));
    }

    pub(super) fn comparison(&mut self, result: &str) {
        if self.rng.u8(..8) == 0 {
            let (how, object) = (self.pick(&["eq", "ne"]), self.variable(Repr::Object));
            let other = if self.rng.bool() { self.node() } else { "null".into() };
            return emit!(self, "{result} = {how} {object}, {other}");
        }
        let repr = self.primitive();
        let how = self.pick_where(Comparison::ALL, |how| how.accepts(repr));
        emit!(self, "{result} = {how} {}, {}", self.operand(repr), self.operand(repr));
    }

    fn copy_or_select(&mut self) {
        let repr = self.pick_where(Repr::ALL, |repr| repr != Repr::Ptr);
        let [to, first, second] = [(); 3].map(|()| self.variable(repr));
        match self.rng.u8(..3) {
            0 => emit!(self, "{to} = copy {first}"),
            1 => emit!(self, "{to} = select {}, {first}, {second}", self.variable(Repr::Bool)),
            _ => {
                emit!(self, "%swap.{repr} = copy {first}");
                emit!(self, "{first} = copy {second}");
                emit!(self, "{second} = copy %swap.{repr}");
            }
        }
    }

    fn checked_arithmetic(&mut self) {
        let (repr, operator) = (self.pick(&INTEGERS), self.pick(CheckedOp::ALL));
        let (to, operands) =
            (self.variable(repr), format!("{}, {}", self.variable(repr), self.operand(repr)));
        if self.rng.bool() {
            emit!(self, "{to}, {} = overflowing_{operator} {operands}", self.variable(Repr::Bool));
        } else {
            emit!(self, "{to} = checked_{operator} {operands} else {}", self.exit());
        }
    }

    /// An address with 8 bytes of plain data at it. A field variable is at offset 16 or 24.
    fn data_address(&mut self) -> String {
        let offset = self.rng.u32(..=NODE_BYTES - 16);
        match self.rng.u8(..6) {
            0 => format!("%slot + {offset}"),
            1 => {
                emit!(self, "%raw = address ptr {}", self.variable(Repr::Field));
                emit!(self, "%raw = add %raw, 4");
                format!("%raw - {}", self.rng.u8(..5))
            }
            2 => format!("{} + {}", self.node(), 16 + offset),
            3 => {
                emit!(self, "%index = and {}, 15", self.variable(Repr::I64));
                emit!(self, "%element = field {}, %index", self.variable(Repr::Field));
                "%element".into()
            }
            _ => format!("{} + {offset}", self.variable(Repr::Field)),
        }
    }

    fn primitive_access(&mut self) {
        let (repr, is_load) = (self.pick(&NUMBERS), self.rng.bool());
        let mut value = if is_load { self.variable(repr) } else { self.operand(repr) };
        let mut suffix = String::new();
        if repr.is_integer() && self.rng.bool() {
            suffix =
                format!(".{}", self.pick_where(Width::ALL, |width| width.bytes() < repr.bytes()));
        } else if repr.is_float() && !is_load {
            self.float_bits(&value, repr);
            value = format!("%number.{repr}");
        }
        let (address, flag) = match self.rng.u8(..8) {
            0..3 => (self.page_address(), " faulting"),
            3 => (self.data_address(), " faulting"),
            _ => (self.data_address(), ""),
        };
        if !is_load {
            emit!(self, "store{suffix} [{address}], {value}{flag}");
        } else if self.rng.u8(..8) == 0 {
            emit!(self, "load{suffix} {repr} [{address}]{flag}");
        } else {
            emit!(self, "{value} = load{suffix} {repr} [{address}]{flag}");
        }
    }

    fn atomic_access(&mut self) {
        let repr = self.pick(&INTEGERS);
        let widths = [("", repr.bytes()), (".u8", 1), (".u16", 2), (".u32", 4)];
        let (suffix, bytes) = self.pick(&widths[..if repr == Repr::I64 { 4 } else { 3 }]);
        let (base, size, flag) = match self.rng.u8(..8) {
            0 => ("%page", 2 * PAGE_BYTES, " faulting"),
            1..4 => ("%page", PAGE_BYTES, " faulting"),
            _ => ("%slot", NODE_BYTES.into(), ""),
        };
        let address =
            format!("[{base} + {}]", self.rng.u64(..size) / u64::from(bytes) * u64::from(bytes));
        let (old, value) = (self.variable(repr), self.operand(repr));
        match self.rng.u8(..10) {
            0 => emit!(self, "fence"),
            1 => emit!(self, "{old} = atomic_load{suffix} {repr} {address}{flag}"),
            2 => emit!(self, "atomic_store{suffix} {address}, {value}{flag}"),
            3..6 => {
                if self.rng.bool() {
                    emit!(self, "{old} = load{suffix} {repr} {address}{flag}");
                }
                emit!(self, "{old} = compare_exchange{suffix} {address}, {old}, {value}{flag}");
            }
            _ => emit!(
                self,
                "{old} = atomic_{}{suffix} {address}, {value}{flag}",
                self.pick(AtomicOp::ALL)
            ),
        }
    }

    /// An address before the guard page, or at times across its edge or in it.
    fn page_address(&mut self) -> String {
        let (half, is_wild) = (PAGE_BYTES / 2, self.rng.u8(..8) < 2);
        let offset = self.rng.u64(..=if is_wild { 2 * half } else { half - 8 });
        if self.rng.u8(..4) == 0 {
            return format!("%page + {}", half + offset);
        }
        emit!(self, "%index = and {}, {}", self.variable(Repr::I64), half - 1);
        emit!(self, "%place = add %page, %index");
        format!("%place + {offset}")
    }

    fn reference_access(&mut self) {
        let (node, object, offset) = (self.node(), self.variable(Repr::Object), self.pick(&[0, 8]));
        match self.rng.u8(..5) {
            0 | 1 => emit!(self, "store [{node} + {offset}], {object}"),
            2 | 3 => emit!(self, "{object} = load Any [{node} + {offset}]"),
            _ => {
                emit!(self, "%offset = and {}, 8", self.variable(Repr::I64));
                emit!(self, "%inner = field {node}, %offset");
                emit!(self, "{} = field %inner, 16", self.variable(Repr::Field));
            }
        }
    }

    fn allocation(&mut self) {
        let (object, (repr, _)) = (self.variable(Repr::Object), self.pick(&BOXES));
        match self.rng.u8(..8) {
            0..3 => emit!(
                self,
                "{} = new {}, 2, {NODE_BYTES}",
                self.node(),
                self.pick(&["Node", "Branch", "Fork"])
            ),
            3 => emit!(self, "{object} = copy {}", self.node()),
            4 => emit!(self, "{object} = {}", self.pick(&["object nothing", "const null"])),
            _ => emit!(self, "{object} = box {}", self.operand(repr)),
        }
    }

    /// Tests an object's type, and on one side narrows it and uses it.
    fn narrowing(&mut self) {
        let (object, yes, join) = (self.variable(Repr::Object), self.label(), self.label());
        let (repr, kind) = if self.rng.bool() { self.pick(&BOXES) } else { (Repr::Object, "Node") };
        emit!(self, "%fits = is {object}, {kind}");
        emit!(self, "branch %fits, {yes}, {join}");
        emit!(self, "{yes}:");
        match self.rng.u8(..3) {
            0 => emit!(self, "%{kind} = refine {object}, {kind}"),
            1 => emit!(self, "%{kind} = cast {object}, {kind}"),
            _ => emit!(self, "%{kind} = guard_type {object}, {kind} else {}", self.exit()),
        }
        if repr == Repr::Object {
            emit!(self, "{} = copy %Node", self.node());
        } else {
            emit!(self, "{} = unbox {repr} %{kind}", self.variable(repr));
        }
        emit!(self, "jump {join}");
        emit!(self, "{join}:");
    }

    fn guard(&mut self) {
        let (object, exit) = (self.variable(Repr::Object), self.exit());
        match self.rng.u8(..8) {
            0 => emit!(self, "{object} = guard_type {object}, {} else {exit}", self.object_type()),
            1 => emit!(self, "{object} = guard_not_null {object} else {exit}"),
            2 => emit!(self, "guard_is {object}, nothing else {exit}"),
            3 => emit!(self, "guard_type {}, Node else {exit}", self.node()),
            4 => emit!(self, "guard_not {} else {exit}", self.variable(Repr::Bool)),
            _ => {
                emit!(
                    self,
                    "%likely = ne {}, {}",
                    self.variable(Repr::I64),
                    self.literal(Repr::I64)
                );
                emit!(self, "guard %likely else {exit}");
            }
        }
    }

    pub(super) fn call(&mut self) {
        let Some(callee) = self.callees.get(self.rng.usize(..=self.callees.len())) else {
            let arguments = self.variables(&[Repr::I64, Repr::F64, Repr::I32]);
            return emit!(self, "{} = call @mix({arguments})", self.variable(Repr::I64));
        };
        let arguments = self.variables(&callee.params);
        let (results, assigned) = callee.result_names();
        if self.rng.u8(..3) == 0 {
            emit!(self, "%target = function_address @{}", callee.name);
            emit!(self, "{assigned}call_indirect %target({arguments}): {}", callee.signature());
        } else {
            let mark = self.pick(&["", " inline"]);
            emit!(self, "{assigned}call{mark} @{}({arguments})", callee.name);
        }
        for (result, &repr) in results.iter().zip(&callee.results) {
            emit!(self, "{} = copy {result}", self.variable(repr));
        }
    }
}
