//! Works out where each value lives.
//!
//! Needs: an allocated listing, right or wrong.
//! Gives: for each read, the stretches of code over which a location carries the value to it, and
//! the pressure that they add up to.
//!
//! Each read is followed backwards, through moves and phis, to whatever last wrote its location. So
//! a copy that nothing reads is not shown, and in a wrong allocation a value is shown where it is
//! expected.
//!
//! There can be as many stretches as values times blocks: a thousand values in slots each have a
//! hole at each of a thousand early returns. So values are followed one at a time, and once the
//! stretches outgrow the code, those of a value in a slot are kept only as their outline.

use crate::flow::{COLLECT, Demand, Flow, LATE_USE, Origin, operand_tick};
use crate::listing::Row;
use crate::model::{Line, TICKS, Tick};
use phinch_lir::{Allocation, Class, Location, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// Spans are exact until there are this many, and [`EXACT_PER_LINE`] more for each line.
const EXACT_SPANS: usize = 1 << 15;
const EXACT_PER_LINE: usize = 4;
/// Registers are few, so there are more than this only where one content has very many names.
const MOST_PER_LINE: usize = 64;
/// A value with no more spans than this in a slot keeps them all.
const FEW_SPANS: usize = 4;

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
    /// Each stands for many spans, from the start of the first to the end of the last.
    pub(crate) outlines: Vec<Span>,
    /// By class and tick: how many more values are in a register or slot than a tick earlier.
    pub(crate) growth: BTreeMap<Class, Vec<i32>>,
    /// Each move's line and destination, with each name under which its result is read. Sorted.
    pub(crate) carried: Vec<((Line, Location), Value)>,
    pub(crate) operands: Vec<(Location, Tick)>,
    pub(crate) roots: Vec<(Location, Tick)>,
}

/// Gives up if values enter blocks more than `limit` times in all.
pub(crate) fn trace(flow: &Flow<'_>, allocation: &Allocation, limit: usize) -> Option<Residence> {
    let (function, lines) = (flow.listing.function, flow.listing.rows.len());
    let mut found = Residence::default();
    let mut demands = reads(flow, allocation, &mut found);
    add_phi_inputs(flow, &mut demands, limit)?;

    let (mut budget, mut outlined) = (limit, 0);
    for (index, pending) in demands.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let (value, mut spans) = (Value::new(index), Vec::new());
        follow(
            flow,
            pending,
            &mut budget,
            |_| {},
            |span, origin| {
                spans.push(span);
                found.carried.extend(
                    matches!(origin, Origin::Move(_))
                        .then_some(((span.start / TICKS, span.location), value)),
                );
            },
        )?;
        let spans = merged(spans, |span| span.location);
        let growth = found.growth.entry(function.class(value));
        add_growth(
            growth.or_insert_with(|| vec![0; lines * TICKS]),
            &merged(spans.clone(), |_| ()),
        );
        found.spans.extend(spans);
        if outlined > 0 || found.spans.len() > EXACT_SPANS + EXACT_PER_LINE * lines {
            found.outline_from(outlined);
            outlined = found.spans.len();
        }
        if found.spans.len() + found.carried.len() > EXACT_SPANS + MOST_PER_LINE * lines {
            return None;
        }
    }
    found.carried.sort_unstable();
    found.carried.dedup();
    Some(found)
}

impl Residence {
    fn outline_from(&mut self, first: usize) {
        let spans = self.spans.split_off(first);
        for run in
            spans.chunk_by(|one, next| (one.value, one.location) == (next.value, next.location))
        {
            match run[0].location.as_slot().is_some() && run.len() > FEW_SPANS {
                true => self.outlines.push(Span { end: run[run.len() - 1].end, ..run[0] }),
                false => self.spans.extend(run),
            }
        }
    }
}

/// Joins the spans that have the same key and overlap or touch.
pub(crate) fn merged<K: Ord>(mut spans: Vec<Span>, key: impl Fn(&Span) -> K) -> Vec<Span> {
    spans.sort_by_key(|span| (key(span), span.start));
    spans.dedup_by(|next, kept| {
        let joins = key(next) == key(kept) && next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    spans
}

pub(crate) fn add_growth(growth: &mut [i32], spans: &[Span]) {
    for span in spans {
        growth[span.start] += 1;
        growth[span.end] -= 1;
    }
}

pub(crate) fn is_storage(location: Location) -> bool {
    location.as_register().is_some() || location.as_slot().is_some()
}

/// By value, what operands and maps ask for. Notes where they stand in `found`.
fn reads(flow: &Flow<'_>, allocation: &Allocation, found: &mut Residence) -> Vec<Vec<Demand>> {
    let (listing, function) = (flow.listing, flow.listing.function);
    let mut demands = vec![Vec::new(); function.value_count()];
    for (line, &row) in listing.rows.iter().enumerate() {
        let Row::Instruction(it) = row else { continue };
        let node = listing.node_at(line);
        let mut demand = |tick, location, value: Value| {
            if let Some(list) = demands.get_mut(value.index()).filter(|_| is_storage(location)) {
                list.push(Demand { node, tick, location, value });
            }
        };
        let locations = allocation.operand_locations(function, it);
        for (&operand, &location) in function.operands(it).iter().zip(locations) {
            let Some(value) = operand.value() else { continue };
            let tick = operand_tick(line, operand);
            found.operands.push((location, tick));
            // A result takes its location even if nothing reads it.
            demand(if operand.is_use() { tick } else { line * TICKS + LATE_USE }, location, value);
        }
        for entry in allocation.map(it) {
            found.roots.push((entry.location, line * TICKS + COLLECT));
            demand(line * TICKS + COLLECT, entry.location, entry.value);
        }
    }
    demands
}

/// Adds what phis ask of their inputs, after which no value's demands depend on another's.
fn add_phi_inputs(flow: &Flow<'_>, demands: &mut [Vec<Demand>], mut budget: usize) -> Option<()> {
    let phis = (0..demands.len()).map(Value::new).filter(|&it| flow.is_phi(it));
    let mut waiting: BTreeMap<_, _> = phis.map(|it| (it, demands[it.index()].clone())).collect();
    let mut added = FxHashSet::default();
    // Later phis first: they mostly read earlier ones, which are then followed once.
    while let Some((_, pending)) = waiting.pop_last() {
        let add = |input: Demand| {
            if added.insert(input) {
                demands[input.value.index()].push(input);
                if flow.is_phi(input.value) {
                    waiting.entry(input.value).or_default().push(input);
                }
            }
        };
        follow(flow, pending, &mut budget, add, |_, _| {})?;
    }
    Some(())
}

/// Follows demands for one value back to its definition. Shows `input` those that pass from a phi
/// to another value, and `visit` each stretch.
fn follow(
    flow: &Flow<'_>,
    mut pending: Vec<Demand>,
    budget: &mut usize,
    mut input: impl FnMut(Demand),
    mut visit: impl FnMut(Span, Origin),
) -> Option<()> {
    let mut seen = FxHashSet::default();
    while let Some(demand @ Demand { location, value, tick: end, .. }) = pending.pop() {
        let (start, origin) = flow.origin(demand);
        visit(Span { location, value, start, end }, origin);
        match origin {
            _ if !seen.insert((start, location)) => {}
            Origin::Move(from) if is_storage(from) => {
                pending.push(demand.before_move(start / TICKS, from))
            }
            Origin::Entry => {
                let earlier = flow.before_entry(demand);
                *budget = budget.checked_sub(earlier.len())?;
                earlier.for_each(|it| if it.value == value { pending.push(it) } else { input(it) });
            }
            _ => {}
        }
    }
    Some(())
}
