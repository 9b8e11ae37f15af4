//! A function as the steps that a front end takes, so that any builder can be given the same ones.

use phinch_hir::{
    BinaryOp, Block, Builder, Comparison, Context, Conversion, Environment, Exit, FuncId, Function,
    Module, Op, Repr, Signature, TrapCode, Type, Value, Variable,
};

/// One step of a stack machine whose values are all `i64`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts to write this block. Block 0 is the entry, and needs no such step.
    Enter(u32),
    /// Pushes a variable.
    Get(u32),
    /// Pops into a variable.
    Set(u32),
    /// Copies the top of the stack into a variable.
    Tee(u32),
    /// Pushes a constant.
    Constant(i64),
    /// Pops down to this height.
    Truncate(u32),
    /// Pops two values, and pushes their sum.
    Add,
    /// Pops this many arguments, at most [`Script::MAX_ARGUMENTS`], and pushes a call's result.
    Call(u32),
    /// Pops an address, and pushes what is at it.
    Load,
    /// Pops a value and an address, and stores the one at the other.
    Store,
    /// Ends the block.
    Jump(u32),
    /// Pops a value, and goes to the first block unless it is 0.
    Branch([u32; 2]),
    /// Pops an index, and goes to that block. The last is the default.
    Switch(Box<[u32]>),
    /// Pops the result.
    Return,
    /// Ends the block with a trap.
    Trap,
}

impl Step {
    /// The blocks that the step can go to.
    pub fn targets(&self) -> &[u32] {
        match self {
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(targets) => targets,
            Self::Switch(targets) => targets,
            _ => &[],
        }
    }
}

/// A function from an `i64` to an `i64`. Its parameter is on the stack at the start.
#[derive(Clone, Debug)]
pub struct Script {
    /// How many variables there are.
    pub variables: u32,
    /// How many blocks there are.
    pub blocks: u32,
    /// The steps.
    pub steps: Vec<Step>,
}

impl Default for Script {
    fn default() -> Self {
        Self { variables: 0, blocks: 1, steps: Vec::new() }
    }
}

fn pop(stack: &mut Vec<Value>) -> Value {
    stack.pop().expect("a script pops only what it pushed")
}

impl Script {
    /// The most arguments that a call can have.
    pub const MAX_ARGUMENTS: u32 = 32;
    /// The id of a script's function in [`module`](Self::module).
    pub const MAIN: FuncId = FuncId::new(Self::MAX_ARGUMENTS as usize + 1);

    /// Declares a callee for each number of arguments, and then `@main`.
    pub fn module() -> Module {
        let mut module = Module::new();
        for count in 0..=Self::MAX_ARGUMENTS as usize {
            let signature = Signature::new(vec![Type::I64; count], [Type::I64]);
            module
                .declare_runtime_function(&format!("callee{count}"), signature)
                .expect("new name");
        }
        module
            .declare_function("main", Signature::new([Type::I64], [Type::I64]))
            .expect("new name");
        module
    }

    /// A new variable.
    pub fn variable(&mut self) -> u32 {
        self.variables += 1;
        self.variables - 1
    }

    /// A new block.
    pub fn block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks - 1
    }

    /// The function in SSA form, by way of the builder.
    pub fn build(&self, context: &mut Context, env: &Environment) -> Function {
        self.write(context.build(env, Self::MAIN))
    }

    /// The same with one needless `select`, so that the optimiser cannot take it for finished work.
    pub fn build_to_optimize(&self, context: &mut Context, env: &Environment) -> Function {
        let mut b = context.build(env, Self::MAIN);
        let (always, input) = (b.literal(Repr::Bool, 1), b.param(0));
        b.select(always, input, input);
        self.write(b)
    }

    fn write(&self, mut b: Builder<'_>) -> Function {
        // Both are numbered in order of creation, as the script's are.
        (1..self.blocks).for_each(|_| _ = b.block());
        (0..self.variables).for_each(|_| _ = b.declare(Repr::I64));
        let (block, variable) =
            (|n: u32| Block::new(n as usize), |n: u32| Variable::new(n as usize));
        let stack = &mut Vec::with_capacity(64);
        stack.push(b.param(0));
        for step in &self.steps {
            match *step {
                Step::Enter(entered) => b.switch_to(block(entered)),
                Step::Get(read) => stack.push(b.get(variable(read))),
                Step::Set(written) => b.set(variable(written), pop(stack)),
                Step::Tee(written) => b.set(variable(written), stack[stack.len() - 1]),
                Step::Constant(value) => stack.push(b.i64(value)),
                Step::Truncate(height) => stack.truncate(height as usize),
                Step::Add => {
                    let sum = b.add(pop(stack), pop(stack));
                    stack.push(sum);
                }
                Step::Call(count) => {
                    let rest = stack.len() - count as usize;
                    let result = b.call(FuncId::new(count as usize), &stack[rest..])[0];
                    stack.truncate(rest);
                    stack.push(result);
                }
                Step::Load => {
                    let address = b.convert(Conversion::Bitcast, Repr::Ptr, pop(stack));
                    stack.push(b.load(Repr::I64, address, 0));
                }
                Step::Store => {
                    let value = pop(stack);
                    let address = b.convert(Conversion::Bitcast, Repr::Ptr, pop(stack));
                    b.store(address, 0, value);
                }
                Step::Jump(target) => b.jump(block(target)),
                Step::Branch([yes, no]) => {
                    let holds = b.ne(pop(stack), 0);
                    b.branch(holds, block(yes), block(no));
                }
                Step::Switch(ref targets) => {
                    let targets: Vec<_> = targets.iter().copied().map(block).collect();
                    let (default, cases) = targets.split_last().expect("a switch has a default");
                    b.switch(pop(stack), cases, *default);
                }
                Step::Return => b.ret([pop(stack)]),
                Step::Trap => b.trap(TrapCode::Unreachable),
            }
        }
        b.finish().expect("a script sets each variable before it reads it")
    }

    /// The function with its variables assigned many times, for the SSA pass.
    ///
    /// # Panics
    /// If the script calls, loads or stores.
    pub fn transcribe(&self, env: &Environment) -> Function {
        let mut func = Function::new(env, Self::MAIN);
        (1..self.blocks).for_each(|_| _ = func.add_block());
        let variables: Vec<_> = (0..self.variables).map(|_| func.add_value(Type::I64)).collect();
        let (mut block, stack) = (func.entry(), &mut func.params().to_vec());
        for step in &self.steps {
            let targets = step.targets().iter().map(|&target| Block::new(target as usize));
            let targets: Vec<_> = targets.collect();
            let (op, operands, result) = match *step {
                Step::Enter(entered) => {
                    block = Block::new(entered as usize);
                    continue;
                }
                Step::Get(read) => (Op::Copy, vec![variables[read as usize]], None),
                Step::Set(to) => (Op::Copy, vec![pop(stack)], Some(variables[to as usize])),
                Step::Constant(value) => {
                    (Op::Copy, vec![func.add_literal(Repr::I64, value as u64)], None)
                }
                Step::Add => (Op::Binary(BinaryOp::Add), vec![pop(stack), pop(stack)], None),
                Step::Jump(_) => (Op::Jump(targets[0]), vec![], None),
                Step::Branch(_) => {
                    let (zero, holds) =
                        (func.add_literal(Repr::I64, 0), func.add_value(Type::BOOL));
                    func.append(block, Op::Compare(Comparison::Ne), &[pop(stack), zero], &[holds]);
                    (Op::Branch([targets[0], targets[1]]), vec![holds], None)
                }
                Step::Switch(_) => {
                    (Op::Switch(func.add_block_list(targets)), vec![pop(stack)], None)
                }
                Step::Return => (Op::Return, vec![pop(stack)], None),
                Step::Trap => (Op::Exit(Exit::Trap(TrapCode::Unreachable)), vec![], None),
                _ => panic!("{step:?} is not transcribed"),
            };
            let pushed =
                (result.is_none() && !op.is_terminator()).then(|| func.add_value(Type::I64));
            stack.extend(pushed);
            func.append(block, op, &operands, result.or(pushed).as_slice());
        }
        func
    }
}
