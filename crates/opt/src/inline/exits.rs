//! Makes an inlined exit finish only its own function.
//!
//! Where the call gave a frame, the exit's state ends with it. Where it gave none, the exit becomes
//! a cold block that finishes the callee and rejoins the code after the call.

use phinch_hir::{Block, Condition, Exit, Inst, Op, Type, Value};

use super::expand::{Expansion, Join, Scope};

impl Expansion<'_> {
    /// Writes a guard or an exit.
    pub(super) fn way_out(&mut self, inst: Inst, scope: Scope) {
        let state = self.func.frame_state(inst).expect("a guard or an exit");
        let (exit, values) = (state.exit, state.values.to_vec());
        if matches!(exit, Exit::Trap(_)) || (scope.caller_frame.is_none() && scope.join.is_none()) {
            return self.written.push(inst);
        }
        let mut tested = self.func.operands(inst).to_vec();
        tested.truncate(tested.len() - values.len());
        match (scope.join, self.func.op(inst)) {
            (None, op) => {
                let values = self.nest(&values, scope);
                self.func.replace(inst, op, &[tested, values].concat());
                self.written.push(inst);
            }
            (Some(join), Op::Guard(guard)) => {
                let [next, failed] = [(); 2].map(|()| self.func.add_block_like(self.part));
                let condition = self.func.guard(guard).condition;
                self.branch(inst, condition, &tested, [next, failed]);
                self.start_part(failed);
                self.rejoin(inst, exit, &values, join);
                self.start_part(next);
                if let Condition::Type(ty) = condition {
                    let (ty, results) =
                        (self.func.add_named_type(ty), self.func.results(inst).to_vec());
                    self.write(inst, Op::Refine(ty), &tested, &results);
                }
            }
            (Some(join), _) => self.rejoin(inst, exit, &values, join),
        }
    }

    /// A frame state of `scope`, with the caller's frame after its last one. Its own frames are
    /// copied, since a `finish` may share them.
    pub(super) fn nest(&mut self, values: &[Value], scope: Scope) -> Vec<Value> {
        let Some(mut parent) = scope.caller_frame else { return values.to_vec() };
        let frames = self.func.parent_frame(values).into_iter().flat_map(|it| self.func.frames(it));
        for frame in frames.collect::<Vec<_>>().into_iter().rev() {
            let state = [self.func.without_parent(self.func.operands(frame)), &[parent]].concat();
            parent = self.func.add_value_like(self.func.results(frame)[0], Type::PTR);
            self.write(frame, self.func.op(frame), &state, &[parent]);
        }
        [self.func.without_parent(values), &[parent]].concat()
    }

    /// Goes to the first block if the guard's condition holds.
    fn branch(&mut self, guard: Inst, condition: Condition, tested: &[Value], targets: [Block; 2]) {
        let (flag, wanted) = match condition {
            Condition::Equals(wanted) => (tested[0], wanted),
            Condition::Type(ty) => {
                let (flag, ty) = (self.func.add_value(Type::BOOL), self.func.add_named_type(ty));
                self.write(guard, Op::Is(ty), tested, &[flag]);
                (flag, true)
            }
            Condition::NoOverflow(operator) => {
                let results = [self.func.results(guard)[0], self.func.add_value(Type::BOOL)];
                self.write(guard, Op::Overflowing(operator), tested, &results);
                (results[1], false)
            }
            _ => unreachable!("no rule turns {condition:?} into a branch"),
        };
        let [holds, fails] = targets;
        self.write(guard, Op::Branch(if wanted { targets } else { [fails, holds] }), &[flag], &[]);
    }

    fn rejoin(&mut self, model: Inst, exit: Exit, state: &[Value], join: Join) {
        let (frame, results) =
            (self.func.add_value(Type::PTR), self.func.results(join.call).to_vec());
        self.func.set_cold(self.part, true);
        self.write(model, Op::Frame(exit), state, &[frame]);
        self.write(model, Op::Finish(join.callee), &[frame], &results);
        self.write(model, Op::Jump(join.block), &[], &[]);
    }
}
