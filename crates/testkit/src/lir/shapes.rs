//! Functions that have made other allocators or verifiers slow, at any size.
//!
//! Each takes `n` and has about that many instructions, for an x86-64-like machine.

use phinch_lir::{
    Block, Builder, Class, Constraint, Function, Instruction, Kind, Machine, Operand, Register,
    RegisterSet, Value,
};

/// A shape's name, and what makes it with about `n` instructions.
pub type Shape = (&'static str, fn(usize) -> Function);

/// Every shape.
pub const ALL: &[Shape] = &[
    ("alternating-arguments", alternating_arguments),
    ("values-across-diamonds", values_across_diamonds),
    ("one-debug-label", one_debug_label),
    ("rotating-phis", rotating_phis),
    ("straight-line", straight_line),
    ("interpreter", interpreter),
    ("loop-nest", loop_nest),
    ("state-machine", state_machine),
    ("values-across-calls", values_across_calls),
    ("small-loops", small_loops),
    ("early-exits", early_exits),
    ("irreducible-nest", irreducible_nest),
    ("two-way-chain", two_way_chain),
    ("zeroed-locals", zeroed_locals),
    ("references-across-polls", references_across_polls),
];

/// The registers of x86-64 under the System V ABI.
pub fn machine() -> Machine {
    let floats: Vec<_> = (0..16).map(|number| format!("xmm{number}")).collect();
    let text = format!(
        "machine {{
           class int 8: rax=0 rcx=1 rdx=2 rsi=6 rdi=7 r8=8 r9=9 r10=10 r11=11 \
                        rbx=3 r12=12 r13=13 r14=14 r15=15
           reserved int: rsp=4 rbp=5
           class float 16: {}
           saved: rbx r12 r13 r14 r15
         }}",
        floats.join(" ")
    );
    text.parse().expect("the machine is well-formed")
}

/// One value passed alternately as the first and second argument of every call.
fn alternating_arguments(n: usize) -> Function {
    let mut code = Code::new("alternating_arguments");
    let (value, mut result) = (code.load(), code.load());
    for call in 0..n {
        result = code.call(if call % 2 == 0 { [value, result] } else { [result, value] });
    }
    code.finish(&[value, result])
}

/// n/8 values live across n/8 diamonds.
fn values_across_diamonds(n: usize) -> Function {
    let mut code = Code::new("values_across_diamonds");
    let (values, mut sum) = (code.loads(n / 8), code.load());
    for &value in &values {
        let [left, right, join] = code.blocks();
        code.branch(sum, &[(left, &[]), (right, &[])]);
        for (arm, input) in [(left, value), (right, sum)] {
            code.start(arm, 0);
            let next = code.add(sum, input);
            code.jump(join, &[next]);
        }
        let joined = code.start(join, 1)[0];
        sum = code.add(joined, joined);
    }
    code.finish_with(sum, &values)
}

/// n/3 values live across n/3 blocks, one of them with a debug label.
fn one_debug_label(n: usize) -> Function {
    let mut code = Code::new("one_debug_label");
    let values = code.loads(n / 3);
    for block in code.many_blocks(n / 3) {
        code.branch(values[0], &[(block, &[])]);
        code.start(block, 0);
    }
    code.builder.debug_label(0, values[0], Instruction::new(0), Instruction::new(n / 2));
    code.finish(&values)
}

/// n/2 phis rotated on one back edge.
fn rotating_phis(n: usize) -> Function {
    let mut code = Code::new("rotating_phis");
    let values = code.loads(n / 2);
    let [header, exit] = code.blocks();
    code.jump(header, &values);
    let phis = code.start(header, values.len());
    let mut rotated = phis.clone();
    rotated.rotate_left(1);
    code.branch(phis[0], &[(header, &rotated), (exit, &[])]);
    code.start(exit, 0);
    code.finish(&phis)
}

/// 1,000 live values in a straight line.
fn straight_line(n: usize) -> Function {
    let mut code = Code::new("straight_line");
    let mut values = code.loads((n / 4).min(1000));
    let count = values.len();
    for step in 0..n.saturating_sub(2 * count) {
        values[step % count] = code.add(values[step % count], values[(step * 7 + 3) % count]);
    }
    code.finish(&values)
}

/// A loop round one switch of n/5 cases, with more state than there are registers.
fn interpreter(n: usize) -> Function {
    const STATE: usize = 16;
    let mut code = Code::new("interpreter");
    let (tables, initial) = (code.loads(8), code.loads(STATE));
    let [dispatch, exit] = code.blocks();
    let cases = code.many_blocks(n / 5);
    code.jump(dispatch, &initial);
    let state = code.start(dispatch, STATE);
    let targets: Vec<_> = cases.iter().chain([&exit]).map(|&case| (case, &[][..])).collect();
    code.branch(state[0], &targets);
    for (index, &case) in cases.iter().enumerate() {
        code.start(case, 0);
        let mut next = state.clone();
        let changed = 1 + index % (STATE - 1);
        let operand = code.add(state[changed], tables[index % tables.len()]);
        let other = state[index * 5 % STATE];
        let result =
            if index % 4 == 0 { code.call([operand, other]) } else { code.add(operand, other) };
        next[changed] = code.add(result, state[0]);
        next[0] = code.add(state[0], tables[0]);
        code.jump(dispatch, &next);
    }
    code.start(exit, 0);
    code.finish(&state)
}

/// n/5 loops inside one another, each with a counter that lives through those within it.
fn loop_nest(n: usize) -> Function {
    let mut code = Code::new("loop_nest");
    let step = code.load();
    let mut loops = Vec::new();
    for _ in 0..n / 5 {
        let ([header], initial) = (code.blocks(), code.load());
        code.jump(header, &[initial]);
        let counter = code.start(header, 1)[0];
        code.add(counter, step);
        loops.push((header, counter));
    }
    for (header, counter) in loops.into_iter().rev() {
        let ([exit], next) = (code.blocks(), code.add(counter, step));
        code.branch(next, &[(header, &[next]), (exit, &[])]);
        code.start(exit, 0);
    }
    code.finish(&[step])
}

/// n/4 states, each of which goes on to the next and to one far away.
fn state_machine(n: usize) -> Function {
    tangle("state_machine", n, |state, count| (state * 7919 + 13) % count)
}

/// n/4 states with edges both ways between neighbours, entered at both ends.
fn two_way_chain(n: usize) -> Function {
    tangle("two_way_chain", n, |state, _| state.saturating_sub(1))
}

/// A chain of states with an extra edge from each to its `other`.
fn tangle(name: &str, n: usize, other: fn(usize, usize) -> usize) -> Function {
    let mut code = Code::new(name);
    let (invariants, initial) = (code.loads(16), code.loads(4));
    let ([exit], states) = (code.blocks(), code.many_blocks(n / 4));
    code.branch(initial[0], &[(states[0], &initial), (states[states.len() - 1], &initial)]);
    for (index, &state) in states.iter().enumerate() {
        let mut values = code.start(state, 4);
        for step in index..index + 3 {
            values[step % 4] = code.add(values[step % 4], invariants[step % invariants.len()]);
        }
        let next = states.get(index + 1).copied().unwrap_or(exit);
        code.branch(values[0], &[(next, &values), (states[other(index, states.len())], &values)]);
    }
    let results = code.start(exit, 4);
    code.finish(&[results, invariants].concat())
}

/// n/4 values live across n/4 calls.
fn values_across_calls(n: usize) -> Function {
    let mut code = Code::new("values_across_calls");
    let (values, mut result) = (code.loads(n / 4), code.load());
    for &value in &values {
        let returned = code.call([result, value]);
        result = code.add(returned, value);
    }
    code.finish_with(result, &values)
}

/// n/5 loops one after another, with a few values live through them all.
fn small_loops(n: usize) -> Function {
    let mut code = Code::new("small_loops");
    let (invariants, mut sum) = (code.loads(20), code.load());
    for index in 0..n / 5 {
        let ([header, exit], initial) = (code.blocks(), code.load());
        code.jump(header, &[initial, sum]);
        let phis = code.start(header, 2);
        sum = code.add(phis[1], phis[0]);
        let counter = code.add(phis[0], invariants[index % invariants.len()]);
        code.branch(counter, &[(header, &[counter, sum]), (exit, &[])]);
        code.start(exit, 0);
    }
    code.finish_with(sum, &invariants)
}

/// n/8 values live across n/8 branches that may return.
fn early_exits(n: usize) -> Function {
    let mut code = Code::new("early_exits");
    let (values, mut sum) = (code.loads(n / 8), code.load());
    for &value in &values {
        let [exit, onward] = code.blocks();
        sum = code.add(sum, value);
        code.branch(sum, &[(exit, &[]), (onward, &[])]);
        code.start(exit, 0);
        let result = code.call([sum, value]);
        code.ret(result);
        code.start(onward, 0);
        sum = code.call([value, sum]);
        sum = code.add(sum, value);
    }
    code.finish_with(sum, &values)
}

/// n/5 loops inside one another, each of which can be entered at its top and at its bottom.
fn irreducible_nest(n: usize) -> Function {
    let mut code = Code::new("irreducible_nest");
    let (invariants, mut sum) = (code.loads(16), code.load());
    let mut loops = Vec::new();
    for index in 0..n / 5 {
        let [top, bottom] = code.blocks();
        code.branch(sum, &[(top, &[sum]), (bottom, &[sum])]);
        let entered = code.start(top, 1)[0];
        sum = code.add(entered, invariants[index % invariants.len()]);
        loops.push((top, bottom));
    }
    for (index, (top, bottom)) in loops.into_iter().enumerate().rev() {
        code.jump(bottom, &[sum]);
        let ([exit], entered) = (code.blocks(), code.start(bottom, 1)[0]);
        sum = code.add(entered, invariants[index * 3 % invariants.len()]);
        code.branch(sum, &[(top, &[sum]), (exit, &[])]);
        code.start(exit, 0);
    }
    code.finish_with(sum, &invariants)
}

/// Locals that start at zero and are set one by one, with a way out to one handler after each. The
/// edges have about `n` arguments in all, which is what its size counts.
pub fn zeroed_locals(n: usize) -> Function {
    let mut code = Code::new("zeroed_locals");
    let (argument, [handler]) = (code.load(), code.blocks());
    let mut locals = vec![code.builder.constant(Kind::Plain(Class::FIRST), 0); n.isqrt().max(1)];
    for (index, next) in code.many_blocks(locals.len()).into_iter().enumerate() {
        locals[index] = code.call([argument, argument]);
        code.branch(locals[index], &[(handler, &locals), (next, &[])]);
        code.start(next, 0);
    }
    code.jump(handler, &locals);
    let phis = code.start(handler, locals.len());
    code.finish(&phis)
}

/// Many references live across as many polls, four to a block.
pub fn references_across_polls(n: usize) -> Function {
    let mut code = Code::new("references_across_polls");
    // Each block stands for four loads, four polls, four stores and its jump.
    let blocks = n / 13;
    let references: Vec<_> = (0..4 * blocks).map(|_| code.builder.value(Kind::Reference)).collect();
    for &reference in &references {
        code.builder.push("load", [Operand::write(reference, Constraint::Register)]);
    }
    for block in code.many_blocks(blocks) {
        (0..4).for_each(|_| _ = code.builder.push("poll", []).safepoint());
        code.jump(block, &[]);
        code.start(block, 0);
    }
    for &reference in &references {
        code.builder.push("store", [Operand::read(reference, Constraint::Register)]);
    }
    let result = code.load();
    code.finish(&[result])
}

/// A builder with a handful of x86-like instructions.
struct Code {
    builder: Builder,
    arguments: [Register; 2],
    result: Register,
    caller_saved: RegisterSet,
}

impl Code {
    fn new(name: &str) -> Self {
        let machine = machine();
        let named = |name| machine.register_named(name).expect("x86-64 has this register");
        let mut builder = Builder::new(&machine, name);
        let entry = builder.block();
        builder.start(entry);
        Self {
            builder,
            arguments: ["rdi", "rsi"].map(named),
            result: named("rax"),
            caller_saved: *machine.allocatable() - *machine.callee_saved(),
        }
    }

    fn value(&mut self) -> Value {
        self.builder.value(Kind::Plain(Class::FIRST))
    }

    fn blocks<const COUNT: usize>(&mut self) -> [Block; COUNT] {
        std::array::from_fn(|_| self.builder.block())
    }

    /// At least one.
    fn many_blocks(&mut self, count: usize) -> Vec<Block> {
        (0..count.max(1)).map(|_| self.builder.block()).collect()
    }

    /// Starts `block`, and returns its parameters.
    fn start(&mut self, block: Block, parameters: usize) -> Vec<Value> {
        self.builder.start(block);
        let values: Vec<_> = (0..parameters).map(|_| self.value()).collect();
        values.iter().for_each(|&value| self.builder.parameter(value));
        values
    }

    fn load(&mut self) -> Value {
        let value = self.value();
        self.builder.push("load", [Operand::write(value, Constraint::Register)]);
        value
    }

    /// At least one.
    fn loads(&mut self, count: usize) -> Vec<Value> {
        (0..count.max(1)).map(|_| self.load()).collect()
    }

    fn add(&mut self, left: Value, right: Value) -> Value {
        let sum = self.value();
        let inputs = [left, right].map(|it| Operand::read(it, Constraint::Register));
        self.builder.push("add", inputs).operand(Operand::write(sum, Constraint::Tied(0)));
        sum
    }

    fn call(&mut self, arguments: [Value; 2]) -> Value {
        let result = self.value();
        let inputs = arguments.into_iter().zip(self.arguments);
        self.builder
            .push("call", inputs.map(|(it, at)| Operand::read(it, Constraint::Fixed(at))))
            .operand(Operand::write(result, Constraint::Fixed(self.result)))
            .clobbers(self.caller_saved);
        result
    }

    fn jump(&mut self, target: Block, arguments: &[Value]) {
        self.builder.push("jump", []).target(target, arguments.iter().copied());
    }

    fn branch(&mut self, on: Value, targets: &[(Block, &[Value])]) {
        let mut branch = self.builder.push("branch", [Operand::read(on, Constraint::Register)]);
        for &(target, arguments) in targets {
            branch.target(target, arguments.iter().copied());
        }
    }

    fn ret(&mut self, value: Value) {
        self.builder.push("ret", [Operand::read(value, Constraint::Fixed(self.result))]);
    }

    /// Returns the sum of `values`, so that all of them live to the end.
    fn finish(self, values: &[Value]) -> Function {
        self.finish_with(values[0], &values[1..])
    }

    fn finish_with(mut self, first: Value, rest: &[Value]) -> Function {
        let sum = rest.iter().fold(first, |sum, &value| self.add(sum, value));
        self.ret(sum);
        self.builder.into_function().expect("every shape is well-formed")
    }
}
