//! What can be said of a function without running it: its loops, and which registers matter where.

use crate::bytecode::{self, Instruction, Op, Position};
use crate::layout::{Proto, items};
use crate::registers::Registers;

/// A larger function is left to the interpreter, and so is one whose jumps back are tangled deeper.
const MOST_INSTRUCTIONS: u32 = 10_000;
const MOST_ROUNDS: usize = 64;

pub(crate) struct Outline {
    pub(crate) code: Vec<Instruction>,
    /// By position: the registers that the code from there on reads.
    pub(crate) live: Vec<Registers>,
    /// The same, if the collector or a debugger read every named local that is in scope.
    pub(crate) kept: Vec<Registers>,
    /// By position: the last instruction that jumps back to it, which makes it a loop's *header*.
    pub(crate) loop_end: Vec<Option<Position>>,
    /// The registers that a callee can read and write, through upvalues.
    pub(crate) captured: Registers,
    /// Those that never leave Lua's stack: the captured ones, or all if no local has a name.
    pub(crate) in_memory: Registers,
}

impl Outline {
    /// # Safety
    /// The function came from Lua's compiler.
    pub(crate) unsafe fn new(proto: &Proto) -> Option<Self> {
        if proto.code_count > MOST_INSTRUCTIONS {
            return None;
        }
        // SAFETY: so its arrays are whole.
        let (code, locals, captures) = unsafe {
            let children = items(proto.children, proto.child_count).iter().map(|&child| &*child);
            let captures = children.flat_map(|child| items(child.captures, child.capture_count));
            (bytecode::decode(proto), items(proto.locals, proto.local_count), captures)
        };
        let captured = captures.filter(|it| it.is_register).map(|it| it.index.into()).collect();
        let all = Registers::row(0, Some(proto.registers.into()));
        let live = liveness(&code, all, |_| Registers::NONE)?;

        // The locals that are in scope have the first registers.
        let mut in_scope = vec![0; code.len()];
        for local in locals {
            in_scope[local.start as usize..local.end as usize].iter_mut().for_each(|it| *it += 1);
        }
        let kept = liveness(&code, all, |position| Registers::row(0, Some(in_scope[position])))?;

        let mut loop_end = vec![None; code.len()];
        for (position, instruction) in code.iter().enumerate() {
            for header in instruction.successors().filter(|&target| target <= position) {
                loop_end[header] = Some(position);
            }
        }
        let in_memory = if proto.line_count == 0 { all } else { captured };
        Some(Self { code, live, kept, loop_end, captured, in_memory })
    }

    /// The registers that a loop may write.
    pub(crate) fn written_in_loop(&self, header: Position) -> Registers {
        let body = &self.code[header..=self.loop_end[header].unwrap_or(header)];
        body.iter().fold(Registers::NONE, |all, instruction| all | instruction.op.writes())
    }
}

fn liveness(
    code: &[Instruction],
    all: Registers,
    also_read: impl Fn(Position) -> Registers,
) -> Option<Vec<Registers>> {
    let mut live = vec![Registers::NONE; code.len()];
    for _ in 0..MOST_ROUNDS {
        let mut has_changed = false;
        for (position, instruction @ &Instruction { op, next, .. }) in code.iter().enumerate().rev()
        {
            let mut now = op.reads() & all | also_read(position);
            for successor in instruction.successors() {
                // These write only on the way to their jump.
                let is_idle = successor == next
                    && matches!(op, Op::Test { .. } | Op::ForLoop { .. } | Op::IteratorLoop { .. });
                now = now | (live[successor] - if is_idle { Registers::NONE } else { op.writes() });
            }
            has_changed |= std::mem::replace(&mut live[position], now) != now;
        }
        if !has_changed {
            return Some(live);
        }
    }
    None
}
