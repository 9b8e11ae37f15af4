//! The interpreter, and the `Runtime` that joins it to compiled code.
//!
//! Every value that outlives an allocation is in `stack` or in a compiled frame, so the collector
//! updates it. That is what makes each `unsafe` block here sound.

use crate::bytecode::{Op, Operator};
use crate::translate::translate;
use crate::world::World;
use phinch::hir::{Class, Context, Datum, Exit, FuncId, Kind, Repr, Stop, Type};
use phinch::jit::{Compiler, Options, Program, Runtime, Tag};
use phinch::runtime::Heap;
use std::error::Error;

const NIL: u64 = 0;

pub(crate) struct Machine<'w> {
    world: &'w World,
    pub(crate) heap: Heap,
    /// The slots of all interpreted frames.
    stack: Vec<u64>,
    /// By function: its interpreted calls, and which instructions have seen more than integers.
    calls: Vec<u32>,
    is_mixed: Vec<Vec<bool>>,
    /// How many calls make a function worth compiling.
    hot: u32,
    context: Context,
    compiler: Compiler,
    pub(crate) log: Vec<String>,
}

fn integer(number: i32) -> u64 {
    Tag::LOW_BIT.pack(Datum::I32(number).bits())
}

fn failure(error: impl ToString) -> Stop {
    Stop::Invalid(error.to_string())
}

impl<'w> Machine<'w> {
    /// `heap` is new, and for the world's types.
    pub(crate) fn new(world: &'w World, heap: Heap, hot: u32) -> Self {
        let compiler = Compiler::new(&Options::new().object_model(heap.layout().clone()));
        let calls = vec![0; world.functions.len()];
        let is_mixed = world.functions.iter().map(|it| vec![false; it.code.len()]).collect();
        let (stack, context, log) = Default::default();
        Self { world, heap, stack, calls, is_mixed, hot, context, compiler, log }
    }

    fn compile(&mut self, program: &Program, id: FuncId) -> Result<(), Box<dyn Error>> {
        let (env, is_mixed) = (&self.world.env, &self.is_mixed[id.index()]);
        let mut func = translate(&mut self.context, self.world, id, is_mixed)?;
        // Optimises: drops the guards and the boxes that the plain translation does not need.
        self.compiler.prepare(env, &mut func)?;
        let code = self.compiler.compile(env, &func)?;
        // SAFETY: the code is for this heap, and loads and stores only within what it knows is a pair.
        unsafe { program.install_trusted(env, [code])? };
        self.log.push(format!("compiled {}", env.function_name(id)));
        Ok(())
    }

    /// Runs a function from `pc`, in a new frame whose first slots are `state`.
    fn interpret(
        &mut self,
        program: &Program,
        id: FuncId,
        mut pc: usize,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let (function, base) = (&self.world.functions[id.index()], self.stack.len());
        self.stack.extend(state.iter().map(|datum| datum.bits()));
        self.stack.resize(base + function.slots, NIL);
        loop {
            let (op, slot) = (function.code[pc].0, base + function.code[pc].1);
            let first = self.stack[slot];
            pc += 1;
            self.stack[slot] = match op {
                Op::Integer(number) => integer(number),
                Op::Nil => NIL,
                Op::Get(from) => self.stack[base + from],
                Op::Set(to) => {
                    self.stack[base + to] = first;
                    first
                }
                Op::Arithmetic(operator) => {
                    let second = self.stack[slot + 1];
                    let result = self.arithmetic(program, operator, first, second)?;
                    let is_plain = |&value: &u64| value == NIL || Tag::LOW_BIT.matches(value);
                    self.is_mixed[id.index()][pc - 1] |=
                        ![first, second, result].iter().all(is_plain);
                    result
                }
                Op::Pair => {
                    let pair = self.allocate(program, self.kind(self.world.pair), None, 2, 0)?;
                    // The operands are read again, since they may have moved.
                    let fields = [self.stack[slot], self.stack[slot + 1]];
                    // SAFETY: the new pair has two words.
                    unsafe { (pair as *mut [u64; 2]).write(fields) };
                    pair
                }
                Op::Field(offset) if self.is(first, self.world.pair) => {
                    // SAFETY: it is a pair, and the offset is 0 or 8.
                    unsafe { *((first + offset as u64) as *const u64) }
                }
                Op::Field(_) => return Err(self.mismatch(first, "a pair")),
                Op::Call(callee) => {
                    let arguments = &self.stack[slot..][..self.world.functions[callee].arity];
                    let arguments: Vec<_> = arguments.iter().copied().map(Datum::Object).collect();
                    program.call(self, FuncId::new(callee), &arguments)?[0].bits()
                }
                Op::JumpIfNil(_) if first != NIL => continue,
                Op::Label => continue,
                Op::Jump(target) | Op::JumpIfNil(target) => {
                    pc = target;
                    continue;
                }
                Op::Return => {
                    self.stack.truncate(base);
                    return Ok(vec![Datum::Object(first)]);
                }
            };
        }
    }

    /// A result is an integer if it fits one, and otherwise a real.
    fn arithmetic(
        &mut self,
        program: &Program,
        operator: Operator,
        left: u64,
        right: u64,
    ) -> Result<u64, Stop> {
        let (left, right) = (self.number(left)?, self.number(right)?);
        let result = match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Less => return Ok(if left < right { integer(1) } else { NIL }),
        };
        if f64::from(result as i32) == result {
            return Ok(integer(result as i32));
        }
        let (kind, real) = (self.kind(self.world.real), Datum::F64(result));
        // SAFETY: the stack and the program's frames are all the roots.
        Ok(unsafe { self.heap.mortal_box(program, self.stack.as_mut_slice(), kind, real)? })
    }

    fn number(&self, value: u64) -> Result<f64, Stop> {
        if self.is(value, self.world.integer) {
            Ok(f64::from(Tag::LOW_BIT.unpack(value) as i32))
        } else if self.is(value, self.world.real) {
            // SAFETY: the value is a box, and nothing has been allocated since it was read.
            Ok(f64::from_bits(unsafe { self.heap.layout().unbox(Repr::F64, value) }.bits()))
        } else {
            Err(self.mismatch(value, "a number"))
        }
    }

    fn is(&self, value: u64, ty: Type) -> bool {
        let types = self.world.env.types();
        // SAFETY: nothing has been allocated since the value was read.
        types.is_subtype(unsafe { self.heap.layout().type_of(types, value) }, ty)
    }

    fn kind(&self, ty: Type) -> Kind {
        self.world.env.types().instance_of(ty).expect("the type is one kind").0
    }

    fn mismatch(&self, value: u64, wanted: &str) -> Stop {
        Stop::Invalid(format!("{} is not {wanted}", self.show(value)))
    }

    pub(crate) fn show(&self, value: u64) -> String {
        match value {
            NIL => "nil".into(),
            _ if self.is(value, self.world.pair) => "a pair".into(),
            _ => self.number(value).unwrap_or(f64::NAN).to_string(),
        }
    }
}

impl Runtime for Machine<'_> {
    /// Every call to a function that has no code comes here, from compiled code or from Rust.
    fn call(
        &mut self,
        program: &Program,
        callee: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        if let Some(&(operator, _)) = self.world.generic.iter().find(|it| it.1 == callee) {
            let result =
                self.arithmetic(program, operator, arguments[0].bits(), arguments[1].bits())?;
            return Ok(vec![Datum::Object(result)]);
        }
        self.calls[callee.index()] = self.calls[callee.index()].saturating_add(1);
        if self.calls[callee.index()] <= self.hot {
            return self.interpret(program, callee, 0, arguments);
        }
        self.compile(program, callee).map_err(failure)?;
        Ok(program.call(self, callee, arguments)?)
    }

    /// Compiled code comes here only when its allocation buffer is full.
    fn allocate(
        &mut self,
        program: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        let roots = self.stack.as_mut_slice();
        // SAFETY: the stack and the program's frames are all the roots.
        Ok(unsafe { self.heap.allocate(program, roots, kind, class, references, bytes)? })
    }

    /// The guess was wrong: drop the code, and finish this call in the interpreter.
    fn deoptimize(
        &mut self,
        program: &Program,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let Exit::Deoptimize(pc) = exit else { unreachable!("every guard deoptimises") };
        self.log.push(format!("deoptimised {} at {pc}", self.world.env.function_name(function)));
        program.remove(function).map_err(failure)?;
        self.calls[function.index()] = 0;
        self.interpret(program, function, pc as usize, state)
    }
}
