//! From bytecode to HIR, on the guess that arithmetic sees only integers.

use crate::bytecode::{Op, Operator};
use crate::world::World;
use phinch::hir::{
    Builder, CheckedOp, Context, Exit, Faults, FuncId, Function, Repr, Type, Value, Variable,
};

/// `is_mixed` marks the instructions that the interpreter has seen break the guess.
pub(crate) fn translate(
    context: &mut Context,
    world: &World,
    id: FuncId,
    is_mixed: &[bool],
) -> Result<Function, Faults> {
    let function = &world.functions[id.index()];
    let mut b = context.build(&world.env, id);
    // Each slot of the interpreter's frame is a variable. The builder places the phis.
    let slots: Vec<_> = (0..function.slots).map(|_| b.declare(Repr::Object)).collect();
    (0..function.arity).for_each(|index| b.set(slots[index], b.param(index)));
    // Only the blocks of labels are used, and the rest are dropped.
    let blocks: Vec<_> = function.code.iter().map(|_| b.block()).collect();

    for (pc, &(op, slot)) in function.code.iter().enumerate() {
        // A guard that fails goes back to the interpreter, at the start of this instruction.
        let exit = Exit::Deoptimize(pc as u32);
        let result = match op {
            Op::Integer(number) => {
                let number = b.i32(number);
                b.box_value(number)
            }
            Op::Nil => b.null(),
            Op::Get(from) => b.get(slots[from]),
            Op::Set(to) => {
                b.set(slots[to], slots[slot]);
                continue;
            }
            Op::Arithmetic(operator) if is_mixed[pc] => {
                let generic = world.generic[operator as usize].1;
                call(&mut b, generic, &slots[slot..][..2])
            }
            Op::Arithmetic(operator) => {
                let state = values(&mut b, &slots[..slot + 2]);
                speculate(&mut b, world.integer, operator, exit, &state)
            }
            Op::Pair => {
                // This may collect. The slots' values are found and updated wherever they are.
                let pair = b.new_object(world.pair, 2, 0);
                b.store(pair, 0, slots[slot]);
                b.store(pair, 8, slots[slot + 1]);
                pair
            }
            Op::Field(offset) => {
                let state = values(&mut b, &slots[..=slot]);
                let pair = b.guard_type(slots[slot], world.pair, exit, &state);
                b.load(Type::OBJECT.or_null(), pair, offset)
            }
            Op::Call(callee) => {
                let arity = world.functions[callee].arity;
                call(&mut b, FuncId::new(callee), &slots[slot..][..arity])
            }
            Op::Label => {
                if !b.is_terminated() {
                    b.jump(blocks[pc]);
                }
                b.switch_to(blocks[pc]);
                continue;
            }
            Op::Jump(target) => {
                b.jump(blocks[target]);
                continue;
            }
            Op::JumpIfNil(target) => {
                let (is_nil, next) = (b.is(slots[slot], Type::NULL), b.block());
                b.branch(is_nil, blocks[target], next);
                b.switch_to(next);
                continue;
            }
            Op::Return => {
                b.ret([slots[slot]]);
                continue;
            }
        };
        b.set(slots[slot], result);
    }
    b.finish()
}

/// Integer arithmetic on the last two values of `state`, or else `exit`.
fn speculate(
    b: &mut Builder<'_>,
    integer: Type,
    operator: Operator,
    exit: Exit,
    state: &[Value],
) -> Value {
    let [left, right] = [state[state.len() - 2], state[state.len() - 1]].map(|value| {
        let tagged = b.guard_type(value, integer, exit, state);
        b.unbox(Repr::I32, tagged)
    });
    let checked = match operator {
        Operator::Add => CheckedOp::Add,
        Operator::Subtract => CheckedOp::Sub,
        Operator::Multiply => CheckedOp::Mul,
        Operator::Less => {
            let (is_less, one, nil) = (b.lt(left, right), b.i32(1), b.null());
            let one = b.box_value(one);
            return b.select(is_less, one, nil);
        }
    };
    let result = b.checked(checked, left, right, exit, state);
    b.box_value(result)
}

fn values(b: &mut Builder<'_>, slots: &[Variable]) -> Vec<Value> {
    slots.iter().map(|&slot| b.get(slot)).collect()
}

fn call(b: &mut Builder<'_>, callee: FuncId, arguments: &[Variable]) -> Value {
    let arguments = values(b, arguments);
    b.call(callee, &arguments)[0]
}
