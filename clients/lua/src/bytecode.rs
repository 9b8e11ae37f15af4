//! Lua's 83 opcodes, as the few instructions that they are variants of.

use crate::layout::{FALSE, FLOAT, INTEGER, Proto, Slot, TRUE, Tag, items};
use crate::registers::Registers;

pub(crate) type Register = usize;
/// An index in a function's code.
pub(crate) type Position = usize;
/// A number of values. `None` means all up to the top of the stack.
pub(crate) type Count = Option<usize>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operand {
    Register(Register),
    Constant(Slot),
    Upvalue(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Modulo,
    Power,
    Divide,
    FloorDivide,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Less,
    LessOrEqual,
}

/// What must be done before a function's frame goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub(crate) closes: bool,
    pub(crate) is_vararg: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Move {
        to: Register,
        from: Operand,
    },
    Clear {
        to: Register,
        count: usize,
    },
    SetUpvalue {
        index: usize,
        value: Operand,
    },
    Get {
        to: Register,
        object: Operand,
        key: Operand,
    },
    /// As `Get`, and copies the object to the register after.
    Method {
        to: Register,
        object: Operand,
        key: Operand,
    },
    Set {
        object: Operand,
        key: Operand,
        value: Operand,
    },
    /// The values follow the table, and go after its first `skipped` elements.
    SetList {
        table: Register,
        count: Count,
        skipped: usize,
    },
    NewTable {
        to: Register,
        elements: usize,
        nodes: usize,
    },
    NewClosure {
        to: Register,
        proto: *const Proto,
    },
    Concatenate {
        to: Register,
        count: usize,
    },
    Binary {
        operator: Binary,
        to: Register,
        left: Operand,
        right: Operand,
    },
    Negate {
        to: Register,
        value: Operand,
    },
    Not {
        to: Register,
        value: Operand,
    },
    Complement {
        to: Register,
        value: Operand,
    },
    Length {
        to: Register,
        value: Operand,
    },
    Jump,
    Compare {
        relation: Relation,
        left: Operand,
        right: Operand,
        jumps_if: bool,
    },
    /// If it jumps, it also copies the value.
    Test {
        value: Operand,
        jumps_if: bool,
        to: Option<Register>,
    },
    Call {
        function: Register,
        arguments: Count,
        results: Count,
    },
    TailCall {
        function: Register,
        arguments: Count,
        ending: Ending,
    },
    Return {
        first: Register,
        count: Count,
        ending: Ending,
    },
    /// A numeric loop has an index, a limit or a count of trips, a step, and its variable.
    ForStart {
        index: Register,
    },
    ForLoop {
        index: Register,
    },
    /// A generic loop has a function, its two arguments, a value to close, and its variables.
    IteratorStart {
        function: Register,
    },
    IteratorCall {
        function: Register,
        results: usize,
    },
    IteratorLoop {
        function: Register,
    },
    Close {
        first: Register,
    },
    CloseLater {
        variable: Register,
    },
    Varargs {
        to: Register,
        count: Count,
    },
    PrepareVarargs,
    /// An operand of the instruction before, or the call of its metamethod.
    Extra,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub(crate) op: Op,
    /// Where it goes on, unless it jumps or returns.
    pub(crate) next: Position,
    /// Where it may go instead. For a test that is the jump which follows it.
    pub(crate) jump: Option<Position>,
}

impl Operand {
    pub(crate) const fn constant(tag: Tag, bits: u64) -> Self {
        Self::Constant(Slot { tag, bits })
    }

    fn integer(value: i64) -> Self {
        Self::constant(INTEGER, value as u64)
    }
}

/// # Safety
/// The function came from Lua's compiler.
pub(crate) unsafe fn decode(proto: &Proto) -> Vec<Instruction> {
    // SAFETY: a function has its code.
    let code = unsafe { items(proto.code, proto.code_count) };
    // SAFETY: the compiler names only constants and functions that there are.
    let constant = |index| Operand::Constant(unsafe { *proto.constants.add(index) });
    // SAFETY: as above.
    let child = |index| unsafe { *proto.children.add(index) };
    (0..code.len()).map(|position| decode_one(code, position, constant, child)).collect()
}

#[rustfmt::skip]
fn decode_one(
    code: &[u32],
    position: Position,
    constant: impl Fn(usize) -> Operand,
    child: impl Fn(usize) -> *const Proto,
) -> Instruction {
    use {Binary::*, Relation::*};
    const BINARY: [Binary; 12] =
        [Add, Subtract, Multiply, Modulo, Power, Divide, FloorDivide, And, Or, Xor, ShiftLeft, ShiftRight];

    let (word, after) = (code[position] as usize, position + 1);
    let (opcode, a, k, b, c) = (word & 127, word >> 7 & 255, word >> 15 & 1 != 0, word >> 16 & 255, word >> 24);
    let (wide, extra) = (word >> 15, || code[after] as usize >> 7);
    let [signed_b, signed_c] = [b, c].map(|it| Operand::integer(it as i64 - 127));
    let [ra, rb, rc] = [a, b, c].map(Operand::Register);
    let (signed_wide, either_c) = (wide as i64 - 0xffff, || if k { constant(c) } else { rc });
    let extended_c = || c + if k { 256 * extra() } else { 0 };
    let (ending, to) = (Ending { closes: k, is_vararg: c != 0 }, a);

    let plain = |op| Instruction { op, next: after, jump: None };
    let long = |op| Instruction { op, next: after + 1, jump: None };
    let branch = |op, jump| Instruction { op, next: after, jump: Some(jump) };
    let test = |op| Instruction { op, next: after + 1, jump: Some(after) };
    let binary = |operator, left, right| long(Op::Binary { operator, to, left, right });
    let compare = |relation, left, right| test(Op::Compare { relation, left, right, jumps_if: k });
    match opcode {
        0 => plain(Op::Move { to, from: rb }),
        1 => plain(Op::Move { to, from: Operand::integer(signed_wide) }),
        2 => plain(Op::Move { to, from: Operand::constant(FLOAT, (signed_wide as f64).to_bits()) }),
        3 => plain(Op::Move { to, from: constant(wide) }),
        4 => long(Op::Move { to, from: constant(extra()) }),
        5 => plain(Op::Move { to, from: Operand::constant(FALSE, 0) }),
        6 => long(Op::Move { to, from: Operand::constant(FALSE, 0) }),
        7 => plain(Op::Move { to, from: Operand::constant(TRUE, 0) }),
        8 => plain(Op::Clear { to, count: b + 1 }),
        9 => plain(Op::Move { to, from: Operand::Upvalue(b) }),
        10 => plain(Op::SetUpvalue { index: b, value: ra }),
        11 => plain(Op::Get { to, object: Operand::Upvalue(b), key: constant(c) }),
        12 => plain(Op::Get { to, object: rb, key: rc }),
        13 => plain(Op::Get { to, object: rb, key: Operand::integer(c as i64) }),
        14 => plain(Op::Get { to, object: rb, key: constant(c) }),
        15 => plain(Op::Set { object: Operand::Upvalue(a), key: constant(b), value: either_c() }),
        16 => plain(Op::Set { object: ra, key: rb, value: either_c() }),
        17 => plain(Op::Set { object: ra, key: Operand::integer(b as i64), value: either_c() }),
        18 => plain(Op::Set { object: ra, key: constant(b), value: either_c() }),
        19 => long(Op::NewTable { to, elements: extended_c(), nodes: (1 << b) >> 1 }),
        20 => plain(Op::Method { to, object: rb, key: either_c() }),
        21 => binary(Add, rb, signed_c),
        22..=31 => binary(BINARY[opcode - 22], rb, constant(c)),
        32 => binary(ShiftRight, rb, signed_c),
        33 => binary(ShiftLeft, signed_c, rb),
        34..=45 => binary(BINARY[opcode - 34], rb, rc),
        49 => plain(Op::Negate { to, value: rb }),
        50 => plain(Op::Complement { to, value: rb }),
        51 => plain(Op::Not { to, value: rb }),
        52 => plain(Op::Length { to, value: rb }),
        53 => plain(Op::Concatenate { to, count: b }),
        54 => plain(Op::Close { first: a }),
        55 => plain(Op::CloseLater { variable: a }),
        56 => Instruction { op: Op::Jump, next: after + (word >> 7) - 0xff_ffff, jump: None },
        57 => compare(Equal, ra, rb),
        58 => compare(Less, ra, rb),
        59 => compare(LessOrEqual, ra, rb),
        60 => compare(Equal, ra, constant(b)),
        61 => compare(Equal, ra, signed_b),
        62 => compare(Less, ra, signed_b),
        63 => compare(LessOrEqual, ra, signed_b),
        64 => compare(Less, signed_b, ra),
        65 => compare(LessOrEqual, signed_b, ra),
        66 => test(Op::Test { value: ra, jumps_if: k, to: None }),
        67 => test(Op::Test { value: rb, jumps_if: k, to: Some(to) }),
        68 => plain(Op::Call { function: a, arguments: b.checked_sub(1), results: c.checked_sub(1) }),
        69 => plain(Op::TailCall { function: a, arguments: b.checked_sub(1), ending }),
        70 => plain(Op::Return { first: a, count: b.checked_sub(1), ending }),
        71 | 72 => {
            let ending = Ending { closes: false, is_vararg: false };
            plain(Op::Return { first: a, count: Some(opcode - 71), ending })
        }
        73 => branch(Op::ForLoop { index: a }, after - wide),
        74 => branch(Op::ForStart { index: a }, after + wide + 1),
        75 => Instruction { op: Op::IteratorStart { function: a }, next: after + wide, jump: None },
        76 => plain(Op::IteratorCall { function: a, results: c }),
        77 => branch(Op::IteratorLoop { function: a }, after - wide),
        78 => {
            let op = Op::SetList { table: a, count: (b != 0).then_some(b), skipped: extended_c() };
            if k { long(op) } else { plain(op) }
        }
        79 => plain(Op::NewClosure { to, proto: child(wide) }),
        80 => plain(Op::Varargs { to, count: c.checked_sub(1) }),
        81 => plain(Op::PrepareVarargs),
        _ => plain(Op::Extra),
    }
}

impl Instruction {
    pub(crate) fn successors(&self) -> impl Iterator<Item = Position> + use<> {
        let goes_on = !matches!(self.op, Op::Return { .. } | Op::TailCall { .. } | Op::Extra);
        goes_on.then_some(self.next).into_iter().chain(self.jump)
    }
}

impl Op {
    /// The operands whose tags are worth recording.
    pub(crate) fn operands(self) -> [Option<Operand>; 3] {
        let row = |first: Register, count: usize| {
            [0, 1, 2].map(|index| (index < count).then_some(Operand::Register(first + index)))
        };
        match self {
            Op::Move { from: value, .. }
            | Op::SetUpvalue { value, .. }
            | Op::Negate { value, .. }
            | Op::Not { value, .. }
            | Op::Complement { value, .. }
            | Op::Length { value, .. }
            | Op::Test { value, .. } => [Some(value), None, None],
            Op::Get { object: left, key: right, .. }
            | Op::Method { object: left, key: right, .. }
            | Op::Binary { left, right, .. }
            | Op::Compare { left, right, .. } => [Some(left), Some(right), None],
            Op::Set { object, key, value } => [object, key, value].map(Some),
            Op::Call { function, arguments, .. } | Op::TailCall { function, arguments, .. } => {
                row(function, 1 + arguments.unwrap_or(0))
            }
            Op::ForStart { index: first }
            | Op::ForLoop { index: first }
            | Op::IteratorCall { function: first, .. } => row(first, 3),
            _ => [None; 3],
        }
    }

    pub(crate) fn reads(self) -> Registers {
        let with = |first, count: Count| Registers::row(first, count.map(|count| count + 1));
        match self {
            Op::Call { function, arguments, .. } | Op::TailCall { function, arguments, .. } => {
                with(function, arguments)
            }
            Op::SetList { table, count, .. } => with(table, count),
            Op::Concatenate { to, count } => Registers::row(to, Some(count)),
            Op::Return { first, count, .. } => Registers::row(first, count),
            Op::IteratorStart { function } => with(function, Some(3)),
            Op::IteratorLoop { function } => Registers::one(function + 4),
            Op::CloseLater { variable } => Registers::one(variable),
            _ => (self.operands().into_iter())
                .filter_map(|it| if let Operand::Register(it) = it? { Some(it) } else { None })
                .collect(),
        }
    }

    /// The registers that it may write or spoil.
    pub(crate) fn writes(self) -> Registers {
        match self {
            Op::Move { to, .. }
            | Op::Get { to, .. }
            | Op::Binary { to, .. }
            | Op::Negate { to, .. }
            | Op::Not { to, .. }
            | Op::Complement { to, .. }
            | Op::Length { to, .. }
            | Op::Test { to: Some(to), .. } => Registers::one(to),
            Op::Method { to, .. } => Registers::row(to, Some(2)),
            Op::Clear { to, count } => Registers::row(to, Some(count)),
            Op::Varargs { to, count } => Registers::row(to, count),
            Op::NewTable { to, .. }
            | Op::NewClosure { to, .. }
            | Op::Concatenate { to, .. }
            | Op::Call { function: to, .. } => Registers::row(to, None),
            Op::ForStart { index } => Registers::row(index, Some(4)),
            Op::ForLoop { index } => [index, index + 1, index + 3].into_iter().collect(),
            Op::IteratorCall { function, .. } => Registers::row(function + 4, None),
            Op::IteratorLoop { function } => Registers::one(function + 2),
            _ => Registers::NONE,
        }
    }
}
