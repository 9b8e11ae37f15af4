//! Random programs agree with the interpreter. Their types mostly hold, so that code is compiled on
//! them, and now and then do not. `PHINCH_SEEDS=2000` tries more.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Integer,
    Number,
    Text,
    Object,
    Array,
    Any,
}
use Sort::*;

const SORTS: [Sort; 8] = [Integer, Integer, Number, Number, Text, Object, Array, Any];

struct Writer {
    random: Rng,
    locals: Vec<(String, Sort)>,
    /// How many of `f0`, `f1`, … the present one may call.
    functions: usize,
    names: usize,
}

impl Writer {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn local(&mut self, sort: Sort) -> Option<String> {
        let fitting: Vec<_> = self.locals.iter().filter(|it| it.1 == sort || sort == Any).collect();
        self.random.choice(fitting).map(|it| it.0.clone())
    }

    fn declare(&mut self, sort: Sort) -> String {
        self.names += 1;
        self.locals.push((format!("v{}", self.names), sort));
        format!("v{}", self.names)
    }

    /// Fills in a pattern, where `$i`, `$n`, `$t`, `$o`, `$r` and `$a` stand for expressions, `$c` for a
    /// condition, `$f` for a function and `$b` for a block.
    fn fill(&mut self, pattern: &str, depth: u32) -> String {
        let mut parts = pattern.split('$');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            text += &match part.as_bytes()[0] {
                b'i' => self.expression(Integer, depth),
                b'n' => self.expression(Number, depth),
                b't' => self.expression(Text, depth),
                b'o' => self.expression(Object, depth),
                b'r' => self.expression(Array, depth),
                b'a' => self.expression(Any, depth),
                b'c' => self.condition(depth),
                b'b' => self.block(depth),
                _ if self.functions == 0 => "note".into(),
                _ => format!("f{}", self.random.usize(..self.functions)),
            };
            text += &part[1..];
        }
        text
    }

    fn condition(&mut self, depth: u32) -> String {
        let pattern = self.pick(&[
            "$i < $i",
            "$n <= $n",
            "$i >= 3",
            "$n > 1",
            "$a == $a",
            "$a ~= nil",
            "$i == 2",
            "$n ~= 0.5",
            "$t < $t",
            "$t == 'a'",
            "$o == $o",
            "not $a",
            "$a",
            "round % 3 == 0",
            "round > 25",
            "type($a) == 'number'",
        ]);
        self.fill(pattern, depth.saturating_sub(1))
    }

    fn expression(&mut self, sort: Sort, depth: u32) -> String {
        if self.random.u32(..60) == 0 {
            let surprise = self.pick(&[
                "odd()",
                "1.5",
                "'7'",
                "false",
                "math.mininteger",
                "{}",
                "2^63",
                "0/0",
                "-0.0",
            ]);
            let (round, usual) = (self.random.u32(1..40), self.expression(sort, depth));
            return format!("(round % 40 ~= {round} and {usual} or {surprise})");
        }
        let is_leaf = depth == 0 || self.random.u32(..4) == 0;
        if let Some(local) = self.local(sort).filter(|_| is_leaf && self.random.u32(..4) != 0) {
            return local;
        }
        let pattern = self.pick(match (sort, is_leaf) {
            (Integer, true) => &[
                "0",
                "1",
                "-1",
                "3",
                "round",
                "64",
                "1000",
                "math.maxinteger",
                "counter",
                "9007199254740993",
            ][..],
            (Integer, false) => &[
                "$i + $i",
                "$i - 5",
                "$i * $i",
                "$i % 7",
                "$i // 3",
                "$i % ($i | 1)",
                "$i // ($i | 1)",
                "$i & $i",
                "$i | 12",
                "$i ~ $i",
                "$i << $i",
                "$i >> 2",
                "1 << $i",
                "$i >> $i",
                "- $i",
                "~ $i",
                "#$t",
                "#$r",
                "$r[$i % 3 + 1]",
                "$o.x",
                "$o.z",
                "$o:get()",
                "math.abs($i)",
                "math.max($i, $i)",
                "$c and $i or $i",
                "($t .. 'x'):byte(1)",
                "math.floor($i / 4096)",
                "select('#', $a, $f($i, $n))",
            ],
            (Number, true) => &["0.5", "-2.25", "3.0", "2", "1e300", "round / 4"],
            (Number, false) => &[
                "$n + $n",
                "$n - $i",
                "$n * 1.5",
                "$i / $n",
                "$n // 0.75",
                "$n % 2.5",
                "$n ^ 2",
                "2 ^ $n",
                "- $n",
                "$i",
                "$o.y",
                "$o.w",
                "math.sqrt($n)",
                "math.sin($n)",
                "math.abs($n)",
                "math.min($n, $n)",
                "$c and $n or $i",
            ],
            (Text, true) => &["'a'", "''", "'x'", "'10'", "('long '):rep(9)"],
            (Text, false) => &[
                "($t .. $i .. $t):sub(1, 50)",
                "$t:sub($i, $i)",
                "$t:sub(-2, 9)",
                "$t:upper()",
                "type($a)",
            ],
            (Object, true) => &["shared", "setmetatable({x = 1, y = 2.5}, Base)"],
            (Object, false) => &[
                "setmetatable({x = $i, y = $n}, Base)",
                "setmetatable({y = $n, q = $a, x = $i, z = 1}, Derived)",
                "setmetatable({x = $i, y = $n}, Derived)",
                "$c and $o or $o",
            ],
            (Array, true) => &["{1, 2, 3}", "list"],
            (Array, false) => &["{$i, $i, $i, $i}", "{$i, table.unpack($r, 1, 3)}"],
            (Any, true) => &["nil", "true", "false", "1", "'a'"],
            (Any, false) => &[
                "$i",
                "$n",
                "$t",
                "$o",
                "$c",
                "$a or $a",
                "$a and $a",
                "$o[$t]",
                "$r[$i]",
                "$r[$n]",
                "$o.q",
                "$f($i, $n)",
                "$t:byte($i)",
                "math.floor($n)",
                "bag[$t]",
            ],
        });
        format!("({})", self.fill(pattern, depth.saturating_sub(1)))
    }

    fn block(&mut self, depth: u32) -> String {
        let outer = self.locals.len();
        let statements: Vec<_> =
            (0..self.random.u32(1..5)).map(|_| self.statement(depth)).collect();
        self.locals.truncate(outer);
        statements.join(";\n") + "\n"
    }

    fn statement(&mut self, depth: u32) -> String {
        let sort = self.pick(&SORTS);
        let choice = self.random.u32(..if depth == 0 { 6 } else { 10 });
        match (choice, self.local(sort).filter(|_| sort != Any)) {
            (0 | 1, Some(local)) => format!("{local} = {}", self.expression(sort, 3)),
            (0..3, _) => {
                let value = self.expression(sort, 3);
                format!("local {} = {value}", self.declare(sort))
            }
            (3..6, _) => {
                let pattern = self.pick(&[
                    "note($a, $n)",
                    "note($i, $t)",
                    "$o.x = $i",
                    "$o.y = $n",
                    "$o.q = $a",
                    "$r[$i % 3 + 1] = $i",
                    "bag[$t] = $a",
                    "bag[$i % 9] = $a",
                    "bag[$n] = $o",
                    "counter = $i",
                    "note($o:add($i))",
                    "note(pcall($f, $i, $n))",
                    "note($f($i))",
                    "table.insert({$i}, $a)",
                    "Base.z = $i",
                    "Derived.w = $n",
                    "if $c then return $a, $i end",
                    "if $c then return $f($i, $n, $a) end",
                    "if $c then return math.abs($n) end",
                    "if round == 31 then error($t) end",
                    "if coroutine.isyieldable() then coroutine.yield($a) end",
                    "collectgarbage('step')",
                    "local unread, also = $f($i, $n), $o",
                    "locals()",
                    "note((function(...) return select('#', ...), ... end)($a, $i))",
                ]);
                self.fill(pattern, 2)
            }
            (6 | 7, _) => {
                let pattern = self.pick(&[
                    "if $c then $b end",
                    "if $c then $b else $b end",
                    "do local held <close> = odd(); $b end",
                    "do local n = 0 while n < 3 and $c do n = n + 1; $b end end",
                    "do local n = 0 repeat n = n + 1; $b until n > 2 end",
                    "do local n = 0 while true do n = n + 1 if n > 3 then break end; $b end end",
                    "do local function inner() $b end inner(); $b; note(pcall(inner)) end",
                    "drive(function() $b end)",
                ]);
                self.fill(pattern, depth - 1)
            }
            _ => {
                let (source, sort) = self.pick(&[
                    ("= 1, 3", Integer),
                    ("= $i % 4, 1, -1", Integer),
                    ("= 1, 8, $i % 3 + 2", Integer),
                    ("= math.maxinteger - 1, math.maxinteger", Integer),
                    ("= 1, 2.5", Integer),
                    ("= 2, 0.5, -0.75", Number),
                    ("in ipairs($r)", Integer),
                    ("in pairs($r)", Integer),
                    ("in ('a b'):gmatch('%a')", Text),
                    (
                        "in function(_, i) if i < 3 then return i + 1 end end, nil, 0, odd()",
                        Integer,
                    ),
                ]);
                let (source, variable) = (self.fill(source, 1), self.declare(sort));
                let (skips, body) = (self.condition(1), self.block(depth - 1));
                self.locals.pop();
                format!(
                    "for {variable} {source} do if {skips} then goto {variable} end do {body} end ::{variable}:: end"
                )
            }
        }
    }
}

fn program(seed: u64) -> String {
    let mut writer =
        Writer { random: Rng::with_seed(seed), locals: Vec::new(), functions: 0, names: 0 };
    let mut text =
        "local shared, list, bag, round = setmetatable({x = 4, y = 0.5}, Derived), {5, 6, 7}, {}, 0
        counter = 0\n"
            .to_owned();
    for index in 0..3 {
        let (first, second) = (writer.declare(Integer), writer.declare(Number));
        let (more, body) =
            (writer.pick(&["", "", ", ..."]), writer.fill("do $b end; $b return $i, $a", 2));
        text += &format!(
            "local function f{index}({first}, {second}{more})\n{second} = {second} or 1.5;\n{body}\nend\n"
        );
        writer.locals.clear();
        writer.functions += 1;
    }
    text += "for r = 1, 45 do round = r note(pcall(f0, r, 0.5)) note(pcall(f1, -r, r / 3)) drive(f2, r, 2.0) end";
    let (mode, strips) = (writer.pick(&["generational", "incremental"]), seed.is_multiple_of(8));
    let prelude = include_str!("prelude.lua");
    format!(
        "{prelude} collectgarbage('{mode}') load(string.dump(assert(load([==[{text}]==], '=random')), {strips}))() return account()"
    )
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, seeds) = (number("PHINCH_FIRST_SEED", 0), number("PHINCH_SEEDS", 60));
    let (mut compiled, mut failed_guards) = (0, 0);
    for seed in first..first + seeds {
        let (outcome, statistics) =
            crate::agreed(&program(seed), &[[0, 1, 8, 24][seed as usize / 8 % 4]]);
        outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        (compiled, failed_guards) =
            (compiled + statistics.compiled, failed_guards + statistics.failed_guards);
    }
    println!("{seeds} programs: {compiled} compilations, {failed_guards} failed guards");
    assert!(compiled > 5 * seeds && failed_guards > seeds);
}
