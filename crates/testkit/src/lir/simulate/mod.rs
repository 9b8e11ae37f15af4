//! Runs an allocated function beside its plain SSA meaning.
//!
//! Needs: a function whose defs dominate their uses.
//! Gives: the first broken constraint, or the first read that goes wrong on the paths that it
//! takes. It judges concrete contents and never names, so it accepts whatever works on those paths.

mod rules;
mod storage;

pub(super) use storage::overlap;

use fastrand::Rng;
use phinch_lir::{
    Allocation, Block, Constraint, DebugLocation, Edge, Function, Instruction, Kind, Location,
    MapEntry, Site, Value,
};
use std::collections::BTreeMap;
use storage::{Content, Datum, Storage};

/// Paths past the least number are taken only while some edge has been passed by but never taken.
const LEAST_PATHS: usize = 4;
const MOST_PATHS: usize = 32;

/// Runs `function` as `allocation` has it along several paths that `seed` picks. At each safepoint
/// every object moves, and only what the map lists is updated.
pub fn simulate(function: &Function, allocation: &Allocation, seed: u64) -> Result<(), String> {
    rules::check(function, allocation)?;
    let mut run = Run {
        function,
        allocation,
        storage: Storage::new(function, allocation),
        meaning: vec![None; function.value_count()],
        serial: 0,
        collections: 0,
    };
    let mut random = Rng::with_seed(seed);
    let mut times_taken = vec![0u32; function.edge_count()];
    for paths in 0..MOST_PATHS {
        let is_partly_taken = |&block: &Block| {
            let times = &times_taken[function.edges(block).indices()];
            times.contains(&0) && times.iter().any(|&it| it > 0)
        };
        if paths >= LEAST_PATHS && !function.blocks().iter().any(is_partly_taken) {
            break;
        }
        let mut path = Vec::new();
        // Half of the choices go where the fewest have gone, so that rare edges are reached.
        let choose = |block| {
            let edge = match random.bool() {
                true => random.choice(function.edges(block)),
                false => function.edges(block).min_by_key(|it| times_taken[it.index()]),
            }?;
            times_taken[edge.index()] += 1;
            Some(edge)
        };
        run.path(&mut path, choose).map_err(|(at, fault)| {
            let last = path[path.len().saturating_sub(24)..].iter();
            let last: Vec<_> = last.map(|&it| function.show_block(it).to_string()).collect();
            format!("{}: {fault}; the path ends {}", Site::at(function, at), last.join(" "))
        })?;
    }
    Ok(())
}

struct Run<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    storage: Storage<'a>,
    /// By value: what it is now, as if there were no registers.
    meaning: Vec<Option<Datum>>,
    serial: u64,
    collections: u64,
}

impl Run<'_> {
    fn path(
        &mut self,
        path: &mut Vec<Block>,
        mut choose: impl FnMut(Block) -> Option<Edge>,
    ) -> Result<(), (Instruction, String)> {
        let function = self.function;
        self.storage.clear();
        for (index, meaning) in self.meaning.iter_mut().enumerate() {
            let value = Value::new(index);
            *meaning = function.constant(value).map(|_| Datum::constant(value));
        }
        let mut block = function.entry();
        while path.len() < 3 * function.block_count() + 4 {
            path.push(block);
            for at in function.instructions(block) {
                self.instruction(at).map_err(|fault| (at, fault))?;
            }
            let Some(edge) = choose(block) else { break };
            self.storage.run(&rules::moves_on(function, self.allocation, edge));
            block = function.target(edge);
            let arguments = function.arguments(edge).iter();
            let arguments: Vec<_> = arguments.map(|it| self.meaning[it.index()]).collect();
            for (parameter, datum) in function.parameters(block).iter().zip(arguments) {
                self.meaning[parameter.index()] = datum;
            }
        }
        Ok(())
    }

    fn instruction(&mut self, at: Instruction) -> Result<(), String> {
        self.storage.run(self.allocation.moves_before(at));
        let runs = self.allocation.debug_locations.iter();
        runs.filter(|it| (it.start..it.end).contains(&at))
            .try_for_each(|run| self.debug_location(run, at))?;
        self.write_defs(at, false);
        self.read_uses(at, false)?;
        for register in (*self.function.clobbers(at) | *self.function.machine().scratch()).iter() {
            self.storage.clobber(register);
        }
        if self.function.is_safepoint(at) {
            self.check_tied_references(at)?;
            self.collect(self.allocation.map(at))?;
        }
        self.write_defs(at, true);
        self.read_uses(at, true)
    }

    fn write_defs(&mut self, at: Instruction, is_late: bool) {
        let locations = self.allocation.operand_locations(self.function, at);
        for (&operand, &location) in self.function.operands(at).iter().zip(locations) {
            let Some(origin) = operand.value() else { continue };
            if operand.is_use() || operand.is_late() != is_late {
                continue;
            }
            self.serial += 1;
            let object = match self.function.kind(origin) {
                Kind::Reference => Some(self.serial),
                Kind::Derived(base) => self.meaning[base.index()].and_then(|it| it.object),
                _ => None,
            };
            let datum = Datum { origin, serial: self.serial, object };
            self.meaning[origin.index()] = Some(datum);
            for place in [location].into_iter().chain(rules::second_location(operand)) {
                self.storage.write(place, Some(Content { datum, collections: self.collections }));
            }
        }
    }

    fn read_uses(&self, at: Instruction, is_late: bool) -> Result<(), String> {
        let locations = self.allocation.operand_locations(self.function, at);
        for (operand, &location) in self.function.operands(at).iter().zip(locations) {
            if let Some(value) = operand.value()
                && operand.is_use()
                && operand.is_late() == is_late
            {
                self.expect("a use", value, location)?;
            }
        }
        Ok(())
    }

    /// The datum of `value`, if `location` holds it.
    fn expect(&self, reader: &str, value: Value, location: Location) -> Result<Datum, String> {
        let (function, wanted) = (self.function, self.meaning[value.index()]);
        let found = match self.storage.read(location) {
            None => "nothing".into(),
            Some(it) if it.datum.object.is_some() && it.collections != self.collections => {
                format!("a stale copy of {}", function.show_value(it.datum.origin))
            }
            Some(it) if Some(it.datum) == wanted => return Ok(it.datum),
            Some(it) => format!("another value, made as {}", function.show_value(it.datum.origin)),
        };
        let (value, location) = (function.show_value(value), function.show_location(location));
        Err(format!("{reader} wants {value} in {location}, which holds {found}"))
    }

    fn debug_location(&self, run: &DebugLocation, at: Instruction) -> Result<(), String> {
        let mut outcome = Err(format!("label {} has a location but no value here", run.label));
        for label in self.function.debug_labels() {
            if label.label == run.label && (label.start..label.end).contains(&at) {
                outcome = outcome
                    .or_else(|_| self.expect("a debug label", label.value, run.location).map(drop));
            }
        }
        outcome
    }

    /// A reference whose location turns into raw bits must stay rooted somewhere else.
    fn check_tied_references(&self, at: Instruction) -> Result<(), String> {
        let function = self.function;
        let operands = function.operands(at);
        for (def, &tied) in operands.iter().zip(self.allocation.operand_locations(function, at)) {
            let Constraint::Tied(position) = def.constraint() else { continue };
            let (Some(result), Some(input)) =
                (def.value(), operands[usize::from(position)].value())
            else {
                continue;
            };
            let datum = self.meaning[input.index()];
            let roots_it =
                |it: &MapEntry| it.location != tied && self.meaning[it.value.index()] == datum;
            if matches!(function.kind(result), Kind::Plain(_))
                && function.kind(input) == Kind::Reference
                && datum.is_some_and(|it| it.object.is_some())
                && !self.allocation.map(at).iter().any(roots_it)
            {
                return Err(format!("the tied {} is not rooted", function.show_value(input)));
            }
        }
        Ok(())
    }

    fn collect(&mut self, map: &[MapEntry]) -> Result<(), String> {
        let function = self.function;
        let fault = |entry: &MapEntry, cause: &str| {
            Err(format!("the map's entry for {} {cause}", function.show_location(entry.location)))
        };
        let mut listed = BTreeMap::new();
        for entry in map {
            let datum = self.expect("the collector", entry.value, entry.location)?;
            if !function.is_collected(datum.origin) && function.constant(datum.origin).is_none() {
                return fault(entry, "is no reference");
            }
            if listed.insert(entry.location, (datum, entry.base)).is_some() {
                return fault(entry, "comes twice");
            }
        }
        self.collections += 1;
        for entry in map {
            let (datum, _) = listed[&entry.location];
            // The collector moves a pointer as far as it moves the object that the root names.
            let root = if entry.base == Location::NONE { entry.location } else { entry.base };
            let Some(&(root, Location::NONE)) = listed.get(&root) else {
                return fault(entry, "has a base that is not listed as a reference");
            };
            if root.object != datum.object {
                return fault(entry, "has another object as its base");
            }
            if root.object.is_some_and(|object| object != root.serial) {
                return fault(entry, "takes a pointer into an object for a reference to it");
            }
            if datum.object.is_some() {
                let moved = Content { datum, collections: self.collections };
                self.storage.write(entry.location, Some(moved));
            }
        }
        Ok(())
    }
}
