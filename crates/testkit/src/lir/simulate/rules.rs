//! The rules that can be checked without running: constraints, and what a move may be.

use phinch_lir::{
    Allocation, Constraint, Edge, Function, Instruction, Location, Operand, Register, Site, Slot,
};

pub(super) fn check(function: &Function, allocation: &Allocation) -> Result<(), String> {
    lists(function, allocation)?;
    let within = |at, fault| format!("{}: {fault}", Site::at(function, at));
    for at in (0..function.instruction_count()).map(Instruction::new) {
        instruction(function, allocation, at).map_err(|fault| within(at, fault))?;
    }
    let moves = allocation.moves.iter().map(|it| (it.before, it.to, it.from));
    let on_edges =
        allocation.edge_moves.iter().map(|it| (after(function, it.edge), it.to, it.from));
    for (before, to, from) in moves.chain(on_edges) {
        copy(function, before, to, from).map_err(|fault| {
            let (to, from) = (function.show_location(to), function.show_location(from));
            within(before, format!("`move {to} <- {from}` {fault}"))
        })?;
    }
    Ok(())
}

/// The slot that a def writes besides its location.
pub(super) fn second_location(operand: Operand) -> Option<Location> {
    match operand.constraint() {
        Constraint::FixedAndSlot(_, slot) => Some(Slot::new(slot.into()).into()),
        _ => None,
    }
}

fn after(function: &Function, edge: Edge) -> Instruction {
    function.first_instruction(function.target(edge))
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
) -> Result<(), String> {
    let locations = allocation.operand_locations(function, at);
    let mut written = Vec::new();
    for (&operand, &location) in function.operands(at).iter().zip(locations) {
        let fault = |cause: &str| {
            let (operand, location) =
                (function.show_operand(operand), function.show_location(location));
            Err(format!("`{operand}` = {location} {cause}"))
        };
        if !meets(function, operand, location, locations) {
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
            if written.contains(&place) {
                return fault("shares a location with another def");
            }
            written.push(place);
        }
    }
    Ok(())
}

fn meets(function: &Function, operand: Operand, location: Location, all: &[Location]) -> bool {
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
        other => unimplemented!("the simulator does not know {other:?}"),
    }
}

fn copy(
    function: &Function,
    before: Instruction,
    to: Location,
    from: Location,
) -> Result<(), String> {
    let machine = function.machine();
    let exists = |location: Location| match (location.as_register(), location.as_constant()) {
        (Some(register), _) => machine.registers().contains(register),
        (_, Some(it)) => it.index() < function.value_count() && function.constant(it).is_some(),
        _ => location != Location::NONE,
    };
    require(exists(to) && exists(from), "names a location that does not exist")?;
    require(to.as_constant().is_none(), "writes a constant")?;
    let Some(target) = to.as_register() else {
        return require(from.as_slot().is_none(), "goes from a slot to a slot");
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
