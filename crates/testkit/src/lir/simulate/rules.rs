//! The rules that can be checked without running: constraints, and what a move may be.

use super::overlap;
use phinch_lir::{
    Allocation, Constraint, Edge, Function, Instruction, Location, Move, Operand, Register, Site,
    Slot,
};

pub(super) fn check(function: &Function, allocation: &Allocation) -> Result<(), String> {
    lists(function, allocation)?;
    let within = |at, fault| format!("{}: {fault}", Site::at(function, at));
    let unnamed = unnamed_slots(function);
    let is_forbidden = |it| unnamed.iter().any(|&slot| overlap(function, allocation, it, slot));
    let instructions = (0..function.instruction_count()).map(Instruction::new);
    for at in instructions.clone() {
        instruction(function, allocation, at, is_forbidden).map_err(|fault| within(at, fault))?;
    }
    let on_edges =
        (0..function.edge_count()).map(|it| moves_on(function, allocation, Edge::new(it)));
    for moves in instructions.map(|at| allocation.moves_before(at).to_vec()).chain(on_edges) {
        for parallel in moves.chunk_by(|_, next| next.with_previous) {
            for (position, &it) in parallel.iter().enumerate() {
                let is_shared = |other: &Move| overlap(function, allocation, it.to, other.to);
                copy(function, it)
                    .and(require(!is_forbidden(it.to), "writes a slot that is the client's alone"))
                    .and(require(
                        !parallel[..position].iter().any(is_shared),
                        "writes one place twice",
                    ))
                    .map_err(|fault| {
                        within(it.before, format!("`{}` {fault}", function.show_moves(parallel)))
                    })?;
            }
        }
    }
    Ok(())
}

/// The client's slots that no operand is fixed to.
fn unnamed_slots(function: &Function) -> Vec<Location> {
    let names = |slot: usize, operand: &Operand| matches!(operand.constraint(), Constraint::FixedSlot(it) | Constraint::FixedAndSlot(_, it) if usize::from(it) == slot);
    let is_unnamed = |&slot: &usize| !function.all_operands().iter().any(|it| names(slot, it));
    (0..function.fixed_slot_count()).filter(is_unnamed).map(|it| Slot::new(it).into()).collect()
}

/// The slot that a def writes besides its location.
pub(super) fn second_location(operand: Operand) -> Option<Location> {
    match operand.constraint() {
        Constraint::FixedAndSlot(_, slot) => Some(Slot::new(slot.into()).into()),
        _ => None,
    }
}

/// The moves on an edge, as if they stood before the instruction that it leads to.
pub(super) fn moves_on(function: &Function, allocation: &Allocation, edge: Edge) -> Vec<Move> {
    let next = function.first_instruction(function.target(edge));
    allocation.moves_on(edge).iter().map(|it| it.before(next)).collect()
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn lists(function: &Function, allocation: &Allocation) -> Result<(), String> {
    let Allocation { locations, moves, edge_moves, map_entries, extents, debug_locations, .. } =
        allocation;
    let exists = |at: Instruction| at.index() < function.instruction_count();
    require(locations.len() == function.all_operands().len(), "not one location an operand")?;
    require(
        moves.is_sorted_by_key(|it| it.before) && moves.iter().all(|it| exists(it.before)),
        "the moves are out of order or range",
    )?;
    require(
        edge_moves.is_sorted_by_key(|it| it.edge)
            && edge_moves.iter().all(|it| it.edge.index() < function.edge_count()),
        "the edge moves are out of order or range",
    )?;
    require(
        map_entries.is_sorted_by_key(|it| it.at)
            && map_entries.iter().all(|it| exists(it.at) && function.is_safepoint(it.at))
            && map_entries.iter().all(|it| it.value.index() < function.value_count()),
        "the map entries are out of order or range",
    )?;
    let has_entries = |at| map_entries.iter().any(|it| it.at == at);
    require(
        allocation.shared_maps.is_sorted_by(|a, b| a.at < b.at)
            && allocation.shared_maps.iter().all(|it| {
                exists(it.at)
                    && function.is_safepoint(it.at)
                    && !has_entries(it.at)
                    && has_entries(it.owner)
            }),
        "the shared maps are out of order, or are no maps",
    )?;
    require(extents.is_sorted_by(|a, b| a.slot < b.slot), "the extents are out of order")?;
    require(
        debug_locations.is_sorted_by(|a, b| (a.label, a.end) <= (b.label, b.start))
            && debug_locations.iter().all(|it| it.end.index() <= function.instruction_count()),
        "the debug locations overlap, or are out of order or range",
    )
}

fn instruction(
    function: &Function,
    allocation: &Allocation,
    at: Instruction,
    is_forbidden: impl Fn(Location) -> bool,
) -> Result<(), String> {
    let locations = allocation.operand_locations(function, at);
    let mut written = Vec::new();
    for (position, (&operand, &location)) in function.operands(at).iter().zip(locations).enumerate()
    {
        let fault = |cause: &str| {
            let (operand, location) =
                (function.show_operand(operand), function.show_location(location));
            Err(format!("`{operand}` = {location} {cause}"))
        };
        if !meets(function, operand, position, locations) {
            return fault("breaks its constraint");
        }
        if operand.is_use() {
            continue;
        }
        let is_fixed =
            matches!(operand.constraint(), Constraint::Fixed(_) | Constraint::FixedAndSlot(..));
        let decider = match operand.constraint() {
            Constraint::Tied(input) => function.operands(at)[usize::from(input)],
            _ => operand,
        };
        let is_reserved = |it| !function.machine().allocatable().contains(it);
        if decider.constraint() == Constraint::Any
            && location.as_register().is_some_and(is_reserved)
        {
            return fault("writes a reserved register");
        }
        let clobbers = *function.clobbers(at) | *function.machine().scratch();
        if location.as_register().is_some_and(|it| clobbers.contains(it))
            && !(is_fixed && operand.is_late())
        {
            return fault("is clobbered");
        }
        for place in [location].into_iter().chain(second_location(operand)) {
            if is_forbidden(place) {
                return fault("writes a slot that is the client's alone");
            }
            if written.iter().any(|&it| overlap(function, allocation, it, place)) {
                return fault("shares a location with another def");
            }
            written.push(place);
        }
    }
    Ok(())
}

fn meets(function: &Function, operand: Operand, position: usize, all: &[Location]) -> bool {
    let location = all[position];
    if let Some(constant) = location.as_constant() {
        return operand.accepts_constant()
            && operand.value() == Some(constant)
            && function.constant(constant).is_some();
    }
    let machine = function.machine();
    let class = operand.value().map(|value| function.class(value));
    let register = location.as_register().filter(|it| Some(it.class()) == class);
    let is_in = |set: &phinch_lir::RegisterSet| register.is_some_and(|it| set.contains(it));
    match operand.constraint() {
        Constraint::Register => is_in(machine.allocatable()),
        Constraint::Subset(subset) => is_in(machine.allocatable()) && is_in(machine.subset(subset)),
        Constraint::Any | Constraint::State => {
            is_in(machine.registers()) || location.as_slot().is_some()
        }
        Constraint::Stack => location.as_slot().is_some(),
        Constraint::Fixed(it) | Constraint::FixedAndSlot(it, _) | Constraint::Reserved(it) => {
            location == it.into()
        }
        Constraint::FixedSlot(slot) => location == Slot::new(slot.into()).into(),
        Constraint::Tied(input) => location == all[usize::from(input)],
        Constraint::Next => {
            let pair = all[position - 1].as_register().zip(register);
            is_in(machine.allocatable())
                && pair.is_some_and(|(low, high)| low.number() + 1 == high.number())
        }
        other => unimplemented!("the simulator does not know {other:?}"),
    }
}

fn copy(function: &Function, Move { before, to, from, class, .. }: Move) -> Result<(), String> {
    let machine = function.machine();
    let exists = |location: Location| match (location.as_register(), location.as_constant()) {
        (Some(register), _) => machine.registers().contains(register),
        (_, Some(it)) => it.index() < function.value_count() && function.constant(it).is_some(),
        _ => location != Location::NONE,
    };
    require(exists(to) && exists(from), "names a location that does not exist")?;
    require(to.as_constant().is_none(), "writes a constant")?;
    let Some(target) = to.as_register() else {
        let has_class = machine.classes().any(|it| Some(it) == class);
        return require(
            from.as_slot().is_none() || has_class,
            "goes from a slot to a slot as no class",
        );
    };
    let class = from.as_register().map(Register::class);
    let class = class.or(from.as_constant().map(|it| function.class(it)));
    require(class.is_none_or(|it| it == target.class()), "crosses classes")?;
    let wants_it = |it: &Operand| it.is_use() && it.constraint() == Constraint::Fixed(target);
    require(
        (*machine.allocatable() | *machine.scratch()).contains(target)
            || function.operands(before).iter().any(wants_it),
        "writes a reserved register",
    )
}
