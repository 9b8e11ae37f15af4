//! Follows the content of a location backwards, a step at a time, through an allocated listing that
//! may be right or wrong.

use crate::listing::{Listing, Row};
use crate::model::{Line, TICKS, Tick};
use phinch_lir::{
    Allocation, Constraint, Edge, Instruction, Location, Operand, RegisterSet, Slot, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The steps of a line. A move reads early and writes late.
const EARLY_DEF: usize = 1;
const EARLY_USE: usize = 2;
const CLOBBER: usize = 3;
pub(crate) const COLLECT: usize = 4;
const LATE_DEF: usize = 5;
pub(crate) const LATE_USE: usize = 6;

/// `location` must hold `value` at `tick`, which is in `node`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    pub(crate) node: usize,
    pub(crate) tick: Tick,
    pub(crate) location: Location,
    pub(crate) value: Value,
}

/// Where a location's content comes from, within a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It is there when the node starts.
    Entry,
    Move(Location),
    Def(Value),
    Clobber,
}

pub(crate) struct Flow<'a> {
    pub(crate) listing: &'a Listing<'a>,
    /// By location, sorted.
    writes: FxHashMap<Location, Vec<(Tick, Origin)>>,
    predecessors: Vec<Vec<(usize, Option<Edge>)>>,
    /// By value: the node that has it as a parameter, and its position there.
    phis: Vec<Option<(usize, usize)>>,
}

pub(crate) fn operand_tick(line: Line, operand: Operand) -> Tick {
    let step = match (operand.is_def(), operand.is_late()) {
        (true, false) => EARLY_DEF,
        (false, false) => EARLY_USE,
        (true, true) => LATE_DEF,
        (false, true) => LATE_USE,
    };
    line * TICKS + step
}

impl Demand {
    /// What meets it, if the move on `line` writes its location from `source`.
    pub(crate) fn before_move(self, line: Line, source: Location) -> Self {
        Self { tick: line * TICKS + EARLY_USE, location: source, ..self }
    }
}

impl<'a> Flow<'a> {
    pub(crate) fn new(listing: &'a Listing<'a>, allocation: &Allocation) -> Self {
        let Listing { function, nodes, rows, .. } = listing;
        let mut flow = Self {
            listing,
            writes: FxHashMap::default(),
            predecessors: vec![Vec::new(); nodes.len()],
            phis: vec![None; function.value_count()],
        };
        for (line, &row) in rows.iter().enumerate() {
            match row {
                Row::Moves { .. } => {
                    for &(to, from) in listing.copies(line) {
                        flow.write(to, line * TICKS + LATE_DEF, Origin::Move(from));
                    }
                }
                Row::Instruction(it) => flow.instruction(allocation, line, it),
                Row::Label(_) | Row::Other => {}
            }
        }
        flow.writes.values_mut().for_each(|writes| writes.sort_by_key(|write| write.0));
        for (index, node) in nodes.iter().enumerate() {
            for &(to, edge) in &node.successors {
                flow.predecessors[to].push((index, edge));
            }
            let parameters = node.block.map_or(&[][..], |block| function.parameters(block));
            for (position, parameter) in parameters.iter().enumerate() {
                flow.phis[parameter.index()] = Some((index, position));
            }
        }
        flow
    }

    /// A write to a register destroys those that overlap it.
    fn write(&mut self, location: Location, tick: Tick, origin: Origin) {
        if let Some(register) = location.as_register() {
            self.clobber(self.listing.function.machine().overlaps(register), tick);
        }
        self.writes.entry(location).or_default().push((tick, origin));
    }

    fn instruction(&mut self, allocation: &Allocation, line: Line, it: Instruction) {
        let function = self.listing.function;
        let locations = allocation.operand_locations(function, it);
        for (&operand, &location) in function.operands(it).iter().zip(locations) {
            let Some(value) = operand.value().filter(|_| operand.is_def()) else { continue };
            let tick = operand_tick(line, operand);
            self.write(location, tick, Origin::Def(value));
            if let Constraint::FixedAndSlot(_, slot) = operand.constraint() {
                self.write(Slot::new(slot.into()).into(), tick, Origin::Def(value));
            }
        }
        self.clobber(function.clobbers(it), line * TICKS + CLOBBER);
    }

    fn clobber(&mut self, registers: &RegisterSet, tick: Tick) {
        for register in registers.iter() {
            self.writes.entry(register.into()).or_default().push((tick, Origin::Clobber));
        }
    }

    pub(crate) fn is_phi(&self, value: Value) -> bool {
        self.phis[value.index()].is_some()
    }

    /// When and how the demand's location last got its content.
    pub(crate) fn origin(&self, demand: Demand) -> (Tick, Origin) {
        let first = self.listing.nodes[demand.node].lines.start * TICKS;
        let writes = self.writes.get(&demand.location).map_or(&[][..], Vec::as_slice);
        let earlier = &writes[..writes.partition_point(|write| write.0 < demand.tick)];
        earlier.last().copied().filter(|write| write.0 >= first).unwrap_or((first, Origin::Entry))
    }

    /// What a demand that reaches the start of its node asks of each node before it.
    pub(crate) fn before_entry(&self, demand: Demand) -> impl ExactSizeIterator<Item = Demand> {
        let Listing { function, nodes, .. } = self.listing;
        let phi = self.phis[demand.value.index()].filter(|&(owner, _)| owner == demand.node);
        self.predecessors[demand.node].iter().map(move |&(node, edge)| {
            let argument = phi.zip(edge).map(|(it, on)| function.arguments(on)[it.1]);
            let (tick, value) = (nodes[node].lines.end * TICKS, argument.unwrap_or(demand.value));
            Demand { node, tick, value, ..demand }
        })
    }

    /// The first of `demands` that some path meets, if it is found within `budget` steps.
    pub(crate) fn first_met(&self, demands: &[Demand], mut budget: usize) -> Option<usize> {
        // What has led nowhere for one demand does so for the next.
        let mut seen = FxHashSet::default();
        demands.iter().position(|&demand| {
            let mut pending = vec![demand];
            while let Some(demand) = pending.pop().filter(|_| budget > 0) {
                budget -= 1;
                if demand.location.as_constant() == Some(demand.value) {
                    return true;
                }
                match self.origin(demand) {
                    (_, Origin::Def(value)) if value == demand.value => return true,
                    (tick, _) if !seen.insert(Demand { tick, ..demand }) => {}
                    (tick, Origin::Move(from)) => {
                        pending.push(demand.before_move(tick / TICKS, from))
                    }
                    (_, Origin::Entry) => pending.extend(self.before_entry(demand)),
                    _ => {}
                }
            }
            false
        })
    }
}
