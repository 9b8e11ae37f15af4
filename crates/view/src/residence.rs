//! Works out where each value lives.
//!
//! Needs: an allocated listing, right or wrong.
//! Gives: for each read, the stretches of code over which a location carries the value to it.
//!
//! Each read is followed backwards, through moves and phis, to whatever last wrote its location. So
//! a copy that nothing reads is not shown, and in a wrong allocation a value is shown where it is
//! expected.

use crate::listing::{Listing, Row};
use crate::model::{Line, TICKS, Tick};
use phinch_lir::{Allocation, Constraint, Edge, Instruction, Location, Slot, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The steps of a line. A move reads early and writes late.
const EARLY_DEF: usize = 1;
const EARLY_USE: usize = 2;
const CLOBBER: usize = 3;
const COLLECT: usize = 4;
const LATE_DEF: usize = 5;
const LATE_USE: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) location: Location,
    pub(crate) value: Value,
    pub(crate) start: Tick,
    pub(crate) end: Tick,
}

#[derive(Debug, Default)]
pub(crate) struct Residence {
    /// Those of one value and location neither overlap nor touch.
    pub(crate) spans: Vec<Span>,
    /// Each move's line, with each name under which its result is read. Sorted.
    pub(crate) carried: Vec<(Line, Value)>,
    pub(crate) operands: Vec<(Location, Tick)>,
    pub(crate) roots: Vec<(Location, Tick)>,
}

/// `location` must hold `value` at `tick`, which is in `node`.
#[derive(Clone, Copy)]
struct Demand {
    node: usize,
    tick: Tick,
    location: Location,
    value: Value,
}

struct Tracer<'a> {
    listing: &'a Listing<'a>,
    /// By location, sorted, each with its source if it is a move.
    writes: FxHashMap<Location, Vec<(Tick, Option<Location>)>>,
    pending: Vec<Demand>,
    found: Residence,
}

/// Gives up if values enter blocks more than `limit` times in all.
pub(crate) fn trace(
    listing: &Listing<'_>,
    allocation: &Allocation,
    limit: usize,
) -> Option<Residence> {
    let (writes, pending, found) = Default::default();
    let mut tracer = Tracer { listing, writes, pending, found };
    for (index, node) in listing.nodes.iter().enumerate() {
        for line in node.lines.clone() {
            match listing.rows[line] {
                Row::Move { to, from } => tracer.write(to, line * TICKS + LATE_DEF, Some(from)),
                Row::Instruction(it) => tracer.instruction(allocation, index, line, it),
                Row::Label(_) | Row::Other => {}
            }
        }
    }
    tracer.writes.values_mut().for_each(|writes| writes.sort_unstable());
    tracer.follow(limit)?;
    let mut found = tracer.found;
    found.spans = merged(found.spans, |span| (span.location, span.value));
    found.carried.sort_unstable();
    Some(found)
}

/// Joins the spans that have the same key and overlap or touch.
pub(crate) fn merged<K: Ord>(mut spans: Vec<Span>, key: impl Fn(&Span) -> K) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| (key(span), span.start));
    spans.dedup_by(|next, kept| {
        let joins = key(next) == key(kept) && next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    spans
}

pub(crate) fn is_storage(location: Location) -> bool {
    location.as_register().is_some() || location.as_slot().is_some()
}

impl Tracer<'_> {
    fn write(&mut self, location: Location, tick: Tick, source: Option<Location>) {
        self.writes.entry(location).or_default().push((tick, source));
    }

    fn demand(&mut self, demand: Demand) {
        if is_storage(demand.location) && demand.value.index() < self.listing.function.value_count()
        {
            self.pending.push(demand);
        }
    }

    fn instruction(&mut self, allocation: &Allocation, node: usize, line: Line, it: Instruction) {
        let (function, start) = (self.listing.function, line * TICKS);
        let locations = allocation.operand_locations(function, it);
        for (operand, &location) in function.operands(it).iter().zip(locations) {
            let Some(value) = operand.value() else { continue };
            let tick = start
                + match (operand.is_def(), operand.is_late()) {
                    (true, false) => EARLY_DEF,
                    (false, false) => EARLY_USE,
                    (true, true) => LATE_DEF,
                    (false, true) => LATE_USE,
                };
            self.found.operands.push((location, tick));
            if operand.is_use() {
                self.demand(Demand { node, tick, location, value });
                continue;
            }
            // A result takes its location even if nothing reads it.
            self.write(location, tick, None);
            self.demand(Demand { node, tick: start + LATE_USE, location, value });
            if let Constraint::FixedAndSlot(_, slot) = operand.constraint() {
                self.write(Slot::new(slot.into()).into(), tick, None);
            }
        }
        for register in function.clobbers(it).iter() {
            self.write(register.into(), start + CLOBBER, None);
        }
        for entry in allocation.map(it) {
            let (tick, location, value) = (start + COLLECT, entry.location, entry.value);
            self.found.roots.push((location, tick));
            self.demand(Demand { node, tick, location, value });
        }
    }

    fn follow(&mut self, limit: usize) -> Option<()> {
        let Listing { function, nodes, .. } = self.listing;
        let mut predecessors: Vec<Vec<(usize, Option<Edge>)>> = vec![Vec::new(); nodes.len()];
        let mut phis = vec![None; function.value_count()];
        for (index, node) in nodes.iter().enumerate() {
            node.successors.iter().for_each(|&(to, edge)| predecessors[to].push((index, edge)));
            let parameters = node.block.map_or(&[][..], |block| function.parameters(block));
            for (position, parameter) in parameters.iter().enumerate() {
                phis[parameter.index()] = Some((index, position));
            }
        }
        let mut entered = vec![FxHashSet::default(); nodes.len()];
        let (mut carried, mut budget) = (FxHashSet::default(), limit);
        while let Some(Demand { node, tick, location, value }) = self.pending.pop() {
            let first = nodes[node].lines.start * TICKS;
            let writes = self.writes.get(&location).map_or(&[][..], Vec::as_slice);
            let earlier = &writes[..writes.partition_point(|write| write.0 < tick)];
            let write = earlier.last().copied().filter(|write| write.0 >= first);
            let start = write.map_or(first, |write| write.0);
            self.found.spans.push(Span { location, value, start, end: tick });
            match write {
                Some((_, Some(location))) if carried.insert((start / TICKS, value)) => {
                    let tick = start - LATE_DEF + EARLY_USE;
                    self.demand(Demand { node, tick, location, value });
                }
                None if entered[node].insert((location, value)) => {
                    budget = budget.checked_sub(predecessors[node].len())?;
                    let phi = phis[value.index()].filter(|&(owner, _)| owner == node);
                    for &(node, edge) in &predecessors[node] {
                        let argument = phi.zip(edge).map(|(it, on)| function.arguments(on)[it.1]);
                        let (tick, value) =
                            (nodes[node].lines.end * TICKS, argument.unwrap_or(value));
                        self.demand(Demand { node, tick, location, value });
                    }
                }
                _ => {}
            }
        }
        self.found.carried = carried.into_iter().collect();
        Some(())
    }
}
