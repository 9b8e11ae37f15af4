//! Random programs that are dense in what the optimiser looks for: a few variables that are tested
//! again and again, counted loops near the ends of their range, and objects that seldom escape.
//!
//! Every exit resumes in `@left`, which digests its frame state, identities included.

use std::fmt::Write;

use fastrand::Rng;
use phinch_hir::Comparison;

const PRELUDE: &str = "\
kind Small immortal boxes i32
kind Long boxes i64
kind Node
kind Unit
object nothing: Unit
region low
region high
union Any = object|null
extern @invalidate(i32)

func @twice(%a: i64) -> i64 pure nocollect {
entry:
  %r = add %a, %a
  return %r
}
func @peek(%p: Node) -> i64 readonly {
entry:
  %r = load i64 [%p + 8]
  return %r
}
func @poke(%p: Node, %v: i64) {
entry:
  store [%p + 8], %v
  return
}
func @upset(%p: Node, %how: i32) {
entry:
  %w = sext i64 %how
  store [%p + 16], %w
  %how = and %how, 3
  switch %how, [invalidates, throws], done
invalidates:
  call @invalidate(0)
  jump done
throws:
  throw %p
done:
  return
}
func @caught(%h: i64, %b: Long, %p0: Node, %p1: Node, %threw: bool, %e: Any) -> i64 {
entry:
  %same = eq %e, %p0
  %i = select %same, i32 5, 6
  %h = select %threw, %h, 9
  %h = call @left(%h, %i, %e, %b, %b, %p0, %p1)
  return %h
}
func @left(%h: i64, %i: i32, %t: Any, %b0: Long, %b1: Long, %p0: Node|null, %p1: Node|null) -> i64 {
entry:
  %w = zext i64 %i
  %h = add %h, %w
  %small = is %t, Small
  branch %small, tagged, boxes
tagged:
  %s = refine %t, Small
  %i = unbox i32 %s
  %w = zext i64 %i
  %h = xor %h, %w
  jump boxes
boxes:
  %same = eq %b0, %b1
  %h = select %same, %h, 77
  %w = unbox i64 %b0
  %h = call @mixed(%h, %w)
  %w = unbox i64 %b1
  %h = call @mixed(%h, %w)
  %same = eq %p0, %p1
  %w = zext i64 %same
  %h = call @mixed(%h, %w)
  %h = call @node(%h, %p0, 2)
  %h = call @node(%h, %p1, 2)
  return %h
}
func @node(%h: i64, %p: Node|null, %depth: i64) -> i64 {
entry:
  %more = gt %depth, 0
  guard %more else resume @mixed(%h, 1)
  %n = guard_not_null %p else resume @mixed(%h, 2)
  %a = load i64 [%n + 8]
  %b = load i64 [%n + 16]
  %c = load i64 [%n + 24]
  %h = call @mixed(%h, %a)
  %h = call @mixed(%h, %b)
  %h = call @mixed(%h, %c)
  %next = load Node|null [%n]
  %depth = sub %depth, 1
  %h = call @node(%h, %next, %depth)
  return %h
}
func @mixed(%h: i64, %w: i64) -> i64 {
entry:
  %h = mul %h, 1000003
  %h = xor %h, %w
  return %h
}
";

pub(crate) const EDGES: [i32; 12] =
    [0, 1, 2, 3, 5, -1, -3, i32::MAX, i32::MAX - 1, i32::MAX - 3, i32::MIN, i32::MIN + 2];

/// The kinds of statement. Each program has only some, so that the others do not hide them.
const THEMES: usize = 10;

struct Writer {
    rng: Rng,
    out: String,
    labels: usize,
    themes: Vec<usize>,
    has_regions: bool,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*).replace(" / ", "\n");
        writeln!($writer.out, "{line}").unwrap();
    }};
}

/// A module whose entry is `@main(i32, i32, i32) -> i64`. It may not end.
pub(crate) fn program(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let themes = (0..rng.usize(1..5)).map(|_| rng.usize(..THEMES)).collect();
    let mut writer =
        Writer { has_regions: rng.bool(), rng, out: PRELUDE.into(), labels: 0, themes };
    writer.main();
    writer.out
}

impl Writer {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn variable(&mut self, letter: char) -> String {
        format!("%{letter}{}", self.rng.usize(..if letter == 'i' { 3 } else { 2 }))
    }

    fn operand(&mut self) -> String {
        if self.rng.u8(..3) == 0 {
            format!("i32 {}", self.pick(&EDGES))
        } else {
            self.variable('i')
        }
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        [(); N].map(|()| {
            self.labels += 1;
            format!("l{}", self.labels)
        })
    }

    fn exit(&mut self) -> String {
        if self.rng.u8(..4) == 0 {
            return format!("trap {}", self.rng.u8(..));
        }
        let mut node = || if self.rng.bool() { self.variable('p') } else { "null".into() };
        let nodes = [node(), node()].join(", ");
        let values = ['i', 't', 'b', 'b'].map(|letter| self.variable(letter)).join(", ");
        format!("resume @left(%h, {values}, {nodes})")
    }

    fn main(&mut self) {
        emit!(self, "func @main(%i0: i32, %i1: i32, %i2: i32) -> i64 {{ / entry:");
        emit!(self, "%h = const i64 1 / %slot = stack_slot 32");
        emit!(self, "store [%slot + 8], 4 / store [%slot + 16], 5 / store [%slot + 24], 6");
        for index in 0..2 {
            emit!(self, "%c{index} = lt %i{index}, %i2 / %w{index} = sext i64 %i{index}");
            emit!(self, "%t{index} = box %i{index} / %b{index} = box %w{index}");
            emit!(self, "%p{index} = new Node, 1, 24");
        }
        if self.rng.bool() {
            emit!(self, "%t1 = select %c1, %t1, null");
        }
        self.statements(3);
        for index in 0..2 {
            emit!(self, "%w = zext i64 %i{index} / %h = add %h, %w");
        }
        match (self.rng.bool(), self.exit()) {
            (true, exit) if exit.starts_with("resume") => {
                emit!(self, "%h = {} / return %h", exit.replace("resume", "call"));
            }
            (_, exit) if exit.starts_with("resume") => emit!(self, "{exit}"),
            _ => emit!(self, "return %h"),
        }
        emit!(self, "}}");
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.usize(1..6) {
            match self.rng.u8(..if depth == 0 { 8 } else { 13 }) {
                0..8 => self.statement(),
                8 | 9 => self.conditional(depth - 1),
                10 | 11 => self.counted_loop(depth - 1),
                _ => self.tangle(depth - 1),
            }
        }
    }

    fn digest(&mut self, word: &str) {
        emit!(self, "%h = mul %h, 31 / %h = xor %h, {word}");
    }

    fn condition(&mut self) -> String {
        let condition = self.variable('c');
        match self.rng.u8(..10) {
            0 | 1 => {}
            2 => emit!(self, "{condition} = not {}", self.variable('c')),
            3 => emit!(self, "{condition} = {} %c0, %c1", self.pick(&["and", "or"])),
            4 => emit!(
                self,
                "{condition} = is {}, {}",
                self.variable('t'),
                self.pick(&["Small", "null", "Unit"])
            ),
            _ => emit!(
                self,
                "{condition} = {} {}, {}",
                self.pick(Comparison::ALL),
                self.variable('i'),
                self.operand()
            ),
        }
        condition
    }

    fn conditional(&mut self, depth: u32) {
        let ([yes, no, join], condition) = (self.labels(), self.condition());
        match self.rng.u8(..8) {
            0 => emit!(self, "branch {condition}, {yes}, {no} / {no}: / {}", self.exit()),
            1 => emit!(
                self,
                "branch {condition}, {yes}, {no} / {no}: cold / call @poke({}, %h) / return %h",
                self.variable('p')
            ),
            2..5 => emit!(self, "branch {condition}, {yes}, {join}"),
            choice => {
                match choice {
                    5 => emit!(
                        self,
                        "switch {}, [{yes}, {no}, {yes}], {no} / {no}:",
                        self.variable('i')
                    ),
                    _ => emit!(self, "branch {condition}, {yes}, {no} / {no}:"),
                }
                self.statements(depth);
                emit!(self, "jump {join}");
            }
        }
        emit!(self, "{yes}:");
        self.statements(depth);
        if self.rng.u8(..4) == 0 {
            self.condition();
        }
        emit!(self, "jump {join} / {join}:");
    }

    fn counted_loop(&mut self, depth: u32) {
        let ([head, body, rest, done], counter) = (self.labels(), self.variable('i'));
        let (by, test) = self.pick(&[
            (1, "lt"),
            (1, "lt"),
            (1, "le"),
            (2, "lt"),
            (1, "ult"),
            (1, "ne"),
            (-1, "gt"),
            (-1, "ge"),
        ]);
        let test = format!("%more = {test} {counter}, {}", self.operand());
        if self.rng.bool() {
            emit!(self, "{counter} = copy {}", self.operand());
        }
        let tests_first = self.rng.bool();
        if !tests_first && self.rng.bool() {
            emit!(self, "{test} / branch %more, {head}, {done} / {head}:");
        } else {
            emit!(self, "jump {head} / {head}:");
        }
        if tests_first {
            emit!(self, "{test} / branch %more, {body}, {done} / {body}:");
        }
        self.statements(depth);
        match self.rng.bool() {
            true => emit!(self, "{counter} = add {counter}, {by}"),
            false => emit!(self, "{counter} = checked_add {counter}, {by} else {}", self.exit()),
        }
        if self.rng.u8(..4) == 0 {
            emit!(
                self,
                "branch {}, {}, {rest} / {rest}:",
                self.condition(),
                self.pick(&[&head, &done])
            );
            self.statement();
        }
        match tests_first {
            true => emit!(self, "jump {head} / {done}:"),
            false => emit!(self, "{test} / branch %more, {head}, {done} / {done}:"),
        }
    }

    /// A loop with two entrances.
    fn tangle(&mut self, depth: u32) {
        let [first, second, done] = self.labels();
        emit!(
            self,
            "%{done} = const i64 3 / branch {}, {first}, {second} / {first}:",
            self.condition()
        );
        self.statements(depth);
        emit!(self, "jump {second} / {second}:");
        self.statement();
        emit!(
            self,
            "%{done} = sub %{done}, 1 / %more = gt %{done}, 0 / branch %more, {first}, {done} / {done}:"
        );
    }

    fn statement(&mut self) {
        let (target, theme) = (self.variable('i'), self.rng.usize(..self.themes.len()));
        match self.themes[theme] {
            0 => self.arithmetic(&target),
            1 => {
                let (condition, guard) = (self.condition(), self.pick(&["guard", "guard_not"]));
                emit!(self, "{guard} {condition} else {}", self.exit());
            }
            2 => {
                emit!(self, "%w = zext i64 {}", self.condition());
                self.digest("%w");
            }
            3 => self.tagged(&target),
            4 => self.boxed(&target),
            5 => self.object(),
            6 => self.access(&target),
            7 => match self.rng.u8(..8) {
                0 => emit!(self, "poll"),
                1 => emit!(self, "call @poke({}, %h)", self.variable('p')),
                2 => emit!(self, "%w = call @peek({}) / %h = add %h, %w", self.variable('p')),
                3 => emit!(self, "%w = call @twice({}) / %h = add %h, %w", self.variable('w')),
                4 => emit!(
                    self,
                    "%raw = address ptr {} / %w = load i64 [%raw + 8] / %h = add %h, %w",
                    self.variable('p')
                ),
                _ => self.access(&target),
            },
            8 => self.control(),
            _ if self.rng.bool() => self.object(),
            _ => self.access(&target),
        }
    }

    /// The code after these does not do what their frames do, so it shows which is taken.
    fn control(&mut self) {
        let ([frame, side, rest], exit) = (self.labels(), self.exit());
        let is_aside = self.rng.u8(..3) == 0;
        if is_aside {
            emit!(self, "branch {}, {side}, {rest} / {side}: cold", self.condition());
        }
        let (node, how) = (self.variable('p'), self.variable('i'));
        match (self.rng.u8(..7), exit.starts_with("resume")) {
            (0, true) => emit!(self, "%{frame} = frame {exit} / poll %{frame}"),
            (1 | 2, true) => emit!(self, "%{frame} = frame {exit} / call @invalidate(0, %{frame})"),
            (3 | 4, true) => {
                emit!(self, "%how = and {how}, 2 / %{frame} = frame {exit}");
                emit!(self, "call @upset({node}, %how, %{frame})");
            }
            (_, has_frame) => {
                emit!(
                    self,
                    "%{frame} = frame resume @caught(%h, {}, %p0, %p1)",
                    self.variable('b')
                );
                let frame = if has_frame { format!(", %{frame}") } else { String::new() };
                emit!(self, "{}, %e = try_call @upset({node}, {how}{frame})", self.variable('c'));
                emit!(self, "%same = eq %e, {} / %w = zext i64 %same", self.variable('p'));
                self.digest("%w");
            }
        }
        if is_aside {
            emit!(self, "{} / {rest}:", self.exit());
        }
    }

    fn arithmetic(&mut self, target: &str) {
        let operands = format!("{}, {}", self.variable('i'), self.operand());
        let checked = self.pick(&["add", "add", "sub", "mul", "uadd", "usub"]);
        match self.rng.u8(..8) {
            0 | 1 => emit!(self, "{target} = checked_{checked} {operands} else {}", self.exit()),
            2 => emit!(
                self,
                "{target}, %over = overflowing_{checked} {operands} / guard_not %over else {}",
                self.exit()
            ),
            3 => emit!(self, "{target} = select {}, {operands}", self.condition()),
            _ => {
                let operator = self.pick(&[
                    "add", "add", "sub", "mul", "and", "or", "shr", "ushr", "rem", "urem", "div",
                ]);
                emit!(self, "{target} = {operator} {operands}");
            }
        }
    }

    fn tagged(&mut self, target: &str) {
        let tagged = self.variable('t');
        match self.rng.u8(..10) {
            0..3 => emit!(self, "{tagged} = box {}", self.operand()),
            3..7 => emit!(
                self,
                "%s = guard_type {tagged}, Small else {} / {target} = unbox i32 %s",
                self.exit()
            ),
            7 => {
                emit!(self, "{tagged} = {}", self.pick(&["copy %t0", "copy %t1", "object nothing"]))
            }
            _ => {
                emit!(self, "{} = eq {tagged}, {}", self.variable('c'), self.pick(&["%t0", "null"]))
            }
        }
    }

    fn boxed(&mut self, target: &str) {
        let boxed = self.variable('b');
        match self.rng.u8(..8) {
            0..3 => emit!(
                self,
                "%w = unbox i64 {} / %w = add %w, %h / {boxed} = box %w",
                self.variable('b')
            ),
            3 => emit!(self, "{boxed} = copy {}", self.variable('b')),
            4 => emit!(self, "%old = copy %b0 / %b0 = copy %b1 / %b1 = copy %old"),
            5 => emit!(self, "guard {} else {}", self.condition(), self.exit()),
            _ => emit!(self, "%w = unbox i64 {boxed} / {target} = wrap i32 %w"),
        }
    }

    fn object(&mut self) {
        let (node, other) = (self.variable('p'), self.variable('p'));
        match self.rng.u8(..10) {
            0..4 => emit!(
                self,
                "%w = load i64 [{other} + 8] / {node} = new Node, 1, 24 / %w = add %w, %h / store [{node} + 8], %w"
            ),
            4 => emit!(self, "{node} = copy {other}"),
            5 => emit!(self, "store [{node}], {other}"),
            6 => emit!(
                self,
                "%next = load Node|null [{other}] / {node} = guard_not_null %next else {}",
                self.exit()
            ),
            _ => emit!(self, "guard {} else {}", self.condition(), self.exit()),
        }
    }

    fn access(&mut self, target: &str) {
        let mut base = if self.rng.u8(..4) == 0 { "%slot".into() } else { self.variable('p') };
        let (mut offset, word) = (self.pick(&[8, 16, 24]), self.variable('w'));
        let region = match offset {
            _ if !self.has_regions || self.rng.u8(..8) == 0 => "",
            8 => " in low",
            _ => " in high",
        };
        if offset == 16 && self.rng.u8(..3) == 0 {
            let sum = if base == "%slot" { "add" } else { "field" };
            emit!(self, "%index = and {}, 8", self.pick(&["%w0", "%h", "-1"]));
            emit!(self, "%at.{sum} = {sum} {base}, %index");
            base = format!("%at.{sum}");
        } else if offset == 24 && self.rng.bool() {
            offset += self.pick(&[0, 0, 1, 4]);
            let (place, width) = (format!("[{base} + {offset}]"), self.pick(&["", ".u8", ".i16"]));
            return match self.rng.bool() {
                true => emit!(self, "store{width} {place}, {target}{region}"),
                false => emit!(self, "{target} = load{width} i32 {place}{region}"),
            };
        }
        if self.rng.u8(..3) == 0 {
            emit!(self, "store [{base} + {offset}], %h{region}");
        } else {
            emit!(self, "{word} = load i64 [{base} + {offset}]{region}");
        }
        self.digest(&word);
    }
}
