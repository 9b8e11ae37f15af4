//! The checks that need the whole function.
//!
//! Needs: a function in which the builder found nothing wrong while it was filled.
//! Gives: the first defect, or the guarantees that [`Function`] documents; and which slots and
//! groups its operands have.

use super::Finding;
use crate::function::ValueData;
use crate::{
    Block, Constraint, Defect, Definition, Edge, Function, Instruction, Kind, Operand, Value,
};
use alloc::vec::Vec;

pub(super) fn function(
    function: &mut Function,
    unusual: &[(Instruction, u32)],
    positions: &mut Vec<u32>,
) -> Result<(), Finding> {
    let anywhere = |defect| Finding { defect, block: None, instruction: None };
    if let Some(defect) = function.excess() {
        return Err(anywhere(defect));
    }
    if function.blocks.is_empty() {
        return Err(anywhere(Defect::NoBlocks));
    }
    if let Some(index) = function.blocks.iter().position(|data| data.instructions.is_empty()) {
        let block = Block::new(index);
        return Err(Finding {
            defect: Defect::EmptyBlock(block),
            block: Some(block),
            instruction: None,
        });
    }
    if !function.parameters(function.entry).is_empty() {
        return Err(Finding {
            defect: Defect::EntryParameters,
            block: Some(function.entry),
            instruction: None,
        });
    }
    values(function)?;
    function.named_slots.resize(function.fixed_slot_count(), false);
    for &(instruction, index) in unusual {
        match function.operands[index as usize].constraint() {
            Constraint::FixedSlot(slot) | Constraint::FixedAndSlot(_, slot) => {
                function.named_slots[usize::from(slot)] = true;
            }
            Constraint::Next => function.has_groups = true,
            _ => {}
        }
        operand(function, instruction, index as usize)
            .map_err(|defect| at(function, instruction, defect))?;
    }
    if !function.bases.is_empty() {
        positions.resize(function.values.len(), 0);
        for &block in &function.layout {
            for (position, parameter) in function.parameters(block).iter().enumerate() {
                positions[parameter.index()] = position as u32;
            }
        }
    }
    for &block in &function.layout {
        for leaving in function.edges(block) {
            edge(function, positions, leaving)
                .map_err(|defect| at(function, function.terminator(block), defect))?;
        }
    }
    if function.has_references && function.has_safepoints {
        early_references(function)?;
    }
    Ok(())
}

fn at(function: &Function, instruction: Instruction, defect: Defect) -> Finding {
    Finding { defect, block: Some(function.block_of(instruction)), instruction: Some(instruction) }
}

fn values(function: &Function) -> Result<(), Finding> {
    let classes = function.machine.classes().len() as u32;
    let is_faulty = |data: &ValueData| {
        let is_defined = data.0 & ValueData::DEFINITION != 0;
        let has_kind = (data.0 & ValueData::DECLARED != 0) & (data.0 & ValueData::CLASS < classes);
        (is_defined & !has_kind) | (!is_defined & (data.0 & ValueData::USED != 0))
    };
    // Folding without an early exit lets the compiler vectorise the usual, faultless case.
    if function.values.iter().fold(false, |found, data| found | is_faulty(data)) {
        let value = Value::new(function.values.iter().position(is_faulty).unwrap_or(0));
        let defect = match function.definition(value) {
            Definition::None => Defect::UndefinedValue(value),
            _ => Defect::NoKind(value),
        };
        return Err(at_first_mention(function, value, defect));
    }
    for value in (0..function.bases.len()).map(Value::new) {
        if let Kind::Derived(base) = function.kind(value) {
            let is_reference = base.index() < function.values.len()
                && function.kind(base) == Kind::Reference
                && matches!(
                    function.definition(base),
                    Definition::Parameter(_) | Definition::Result(_)
                );
            if !is_reference || function.definition(value) == Definition::Constant {
                return Err(at_first_mention(function, value, Defect::BadBase { value, base }));
            }
        }
    }
    Ok(())
}

#[cold]
fn at_first_mention(function: &Function, value: Value, defect: Defect) -> Finding {
    for &block in &function.layout {
        if function.parameters(block).contains(&value) {
            return Finding { defect, block: Some(block), instruction: None };
        }
        let mentions = |&instruction: &Instruction| {
            function.operands(instruction).iter().any(|operand| operand.value() == Some(value))
        };
        if let Some(instruction) = function.instructions(block).find(mentions) {
            return at(function, instruction, defect);
        }
        if function.edges(block).any(|edge| function.arguments(edge).contains(&value)) {
            return at(function, function.terminator(block), defect);
        }
    }
    Finding { defect, block: None, instruction: None }
}

#[inline]
fn operand(function: &Function, instruction: Instruction, index: usize) -> Result<(), Defect> {
    let (machine, operand) = (&function.machine, function.operands[index]);
    let Some(value) = operand.value() else {
        return match operand.constraint() {
            _ if operand.is_def() => Err(Defect::ConstraintForUses(operand.given_value())),
            Constraint::Reserved(register) if !machine.registers().contains(register) => {
                Err(Defect::UnknownRegister(register))
            }
            Constraint::Reserved(register) if machine.allocatable().contains(register) => {
                Err(Defect::NotReserved(register))
            }
            _ => Ok(()),
        };
    };
    if operand.is_def() && operand.accepts_constant() {
        return Err(Defect::ConstraintForUses(value));
    }
    match operand.constraint() {
        Constraint::Tied(_) | Constraint::FixedAndSlot(..) if operand.is_use() => {
            Err(Defect::ConstraintForDefs(value))
        }
        Constraint::Fixed(register) | Constraint::FixedAndSlot(register, _) => {
            if !machine.registers().contains(register) {
                Err(Defect::UnknownRegister(register))
            } else if register.class() != function.class(value) {
                Err(Defect::WrongClass { value, register })
            } else {
                Ok(())
            }
        }
        Constraint::Tied(position) => {
            let is_input = |input: &Operand| {
                input.is_use()
                    && !input.accepts_constant()
                    && input
                        .value()
                        .is_some_and(|input| function.class(input) == function.class(value))
            };
            match function.operands(instruction).get(usize::from(position)) {
                Some(input) if is_input(input) => Ok(()),
                _ => Err(Defect::BadTie { value, position }),
            }
        }
        Constraint::Subset(subset) if !machine.has_subset(subset) => {
            Err(Defect::UnknownSubset(value))
        }
        Constraint::Next => {
            match function.operands[function.operand_range(instruction).start..index] {
                [.., before] if may_follow(function, before, operand) => Ok(()),
                _ => Err(Defect::BadGroup(value)),
            }
        }
        _ => Ok(()),
    }
}

/// Whether two neighbours can be in one group.
#[cold]
fn may_follow(function: &Function, before: Operand, next: Operand) -> bool {
    let form = |it: Operand| (it.is_def(), it.is_late(), it.value().map(|it| function.class(it)));
    matches!(before.constraint(), Constraint::Register | Constraint::Subset(_) | Constraint::Next)
        && form(before) == form(next)
        && !(before.accepts_constant() || next.accepts_constant())
}

#[inline]
fn edge(function: &Function, positions: &[u32], edge: Edge) -> Result<(), Defect> {
    let target = function.target(edge);
    if target.index() >= function.blocks.len() {
        return Err(Defect::UnknownBlock(target));
    }
    let (parameters, arguments) = (function.parameters(target), function.arguments(edge));
    if parameters.len() != arguments.len() {
        return Err(Defect::ArgumentCount {
            target,
            expected: parameters.len(),
            found: arguments.len(),
        });
    }
    for (&parameter, &argument) in parameters.iter().zip(arguments) {
        let kind_of = |value: Value| function.values[value.index()].0 & ValueData::KIND;
        let is_same =
            kind_of(parameter) == kind_of(argument) && kind_of(parameter) != ValueData::DERIVED;
        if !is_same && !fits(function, positions, edge, parameter, argument) {
            return Err(Defect::ArgumentKind { parameter, argument });
        }
    }
    Ok(())
}

/// Whether `argument` may become `parameter`, where their kinds alone do not settle it.
fn fits(
    function: &Function,
    positions: &[u32],
    edge: Edge,
    parameter: Value,
    argument: Value,
) -> bool {
    let Kind::Derived(base) = function.kind(parameter) else {
        // The collector ignores a constant, so it may pass for either.
        return function.constant(argument).is_some()
            && function.class(argument) == function.class(parameter);
    };
    // A base that is a parameter too is, on this edge, its own argument.
    let target = function.target(edge);
    let mut incoming_base = base;
    if function.definition(base) == Definition::Parameter(target) {
        incoming_base = function.arguments(edge)[positions[base.index()] as usize];
    }
    argument == incoming_base || function.kind(argument) == Kind::Derived(incoming_base)
}

/// An early def is written before the collector runs, yet a result is in no map of its own.
fn early_references(function: &Function) -> Result<(), Finding> {
    for instruction in (0..function.instruction_count()).map(Instruction::new) {
        if !function.is_safepoint(instruction) {
            continue;
        }
        let early_defs =
            function.operands(instruction).iter().filter(|it| it.is_def() && !it.is_late());
        if let Some(value) =
            early_defs.filter_map(|it| it.value()).find(|&it| function.is_collected(it))
        {
            return Err(at(function, instruction, Defect::EarlyReference(value)));
        }
    }
    Ok(())
}
