//! Puts a use that its definition does not dominate into words, once a pass has noticed one.

use crate::error::{Cause, Error};
use alloc::vec;
use phinch_lir::{Definition, Function, Kind, Site, Value};

/// Finds a use of `value` that can be reached without passing its definition.
#[cold]
pub(crate) fn undominated(function: &Function, value: Value) -> Error {
    let needs = |used: Value| used == value || function.kind(used) == Kind::Derived(value);
    let cause = Cause::NotDominated { value };
    let mut visited = vec![false; function.block_count()];
    let mut pending = vec![function.entry()];
    'blocks: while let Some(block) = pending.pop() {
        if core::mem::replace(&mut visited[block.index()], true)
            || function.definition(value) == Definition::Parameter(block)
        {
            continue;
        }
        if function.parameters(block).iter().any(|&parameter| needs(parameter)) {
            return Error::new(function, Site::new(function, Some(block), None), cause);
        }
        for instruction in function.instructions(block) {
            let mut is_defined = false;
            for operand in function.operands(instruction) {
                match operand.value() {
                    Some(defined) if defined == value && operand.is_def() => is_defined = true,
                    Some(used) if needs(used) => return Error::at(function, instruction, cause),
                    _ => {}
                }
            }
            if is_defined {
                continue 'blocks;
            }
        }
        for edge in function.edges(block) {
            if function.arguments(edge).iter().any(|&argument| needs(argument)) {
                return Error::at(function, function.terminator(block), cause);
            }
            pending.push(function.target(edge));
        }
    }
    Error::anywhere(function, cause)
}
