//! Arranges where values live into lanes, and measures register pressure.

use crate::flow::operand_tick;
use crate::listing::{Listing, Row};
use crate::model::{Chart, Clobbers, Lane, Pressure, TICKS, Transfer};
use crate::residence::{Residence, Span, add_growth, is_storage, merged};
use phinch_lir::{Allocation, Class, Function, Group, Location, Value};
use std::collections::BTreeMap;

pub(crate) fn chart(
    listing: &Listing<'_>,
    allocation: &Allocation,
    residence: &Residence,
    stage: usize,
) -> Chart {
    let function = listing.function;
    let name = |index| function.show_value(Value::new(index)).to_string();
    let locations = locations(listing, residence);
    let lane_of = |location: Location| locations.binary_search(&location).ok();
    let mut chart = Chart {
        stage,
        values: (0..function.value_count()).map(name).collect(),
        lanes: lanes(function, residence, &locations),
        transfers: Vec::new(),
        clobbers: Vec::new(),
        groups: Vec::new(),
        safepoints: Vec::new(),
        pressure: pressure(function, residence, listing.rows.len()),
    };
    let mut clobbers = BTreeMap::<Vec<usize>, Vec<_>>::new();
    for (line, &row) in listing.rows.iter().enumerate() {
        match row {
            Row::Moves { .. } => {
                for &(to, from) in listing.copies(line) {
                    let rest = &residence.carried
                        [residence.carried.partition_point(|it| it.0 < (line, to))..];
                    let values =
                        rest.iter().take_while(|it| it.0 == (line, to)).map(|it| it.1.index());
                    let (kind, from, values) = (kind(to, from), lane_of(from), values.collect());
                    chart.transfers.extend(lane_of(to).map(|to| Transfer {
                        line,
                        kind,
                        from,
                        to,
                        values,
                    }));
                }
            }
            Row::Instruction(instruction) => {
                let destroyed = function.clobbers(instruction);
                if !destroyed.is_empty() {
                    let lanes = destroyed.iter().filter_map(|it| lane_of(it.into())).collect();
                    clobbers.entry(lanes).or_default().push(line);
                }
                let given = allocation.operand_locations(function, instruction);
                for Group { positions, .. } in function.groups(instruction) {
                    let tick = operand_tick(line, function.operands(instruction)[positions.start]);
                    let lanes =
                        given.get(positions).unwrap_or(&[]).iter().filter_map(|&it| lane_of(it));
                    chart.groups.push((tick, lanes.collect()));
                }
                chart.safepoints.extend(function.is_safepoint(instruction).then_some(line));
            }
            Row::Label(_) | Row::Other => {}
        }
    }
    chart.clobbers = clobbers.into_iter().map(|(lanes, lines)| Clobbers { lanes, lines }).collect();
    chart.groups.sort();
    chart
}

fn kind(to: Location, from: Location) -> &'static str {
    match (to.as_slot(), from.as_slot(), from.as_constant()) {
        (Some(_), None, _) => "spill",
        (None, Some(_), _) => "reload",
        (.., Some(_)) => "constant",
        _ => "copy",
    }
}

/// Those that the code uses, sorted: registers, then slots.
fn locations(listing: &Listing<'_>, residence: &Residence) -> Vec<Location> {
    let copies = (0..listing.rows.len()).flat_map(|line| listing.copies(line));
    let moved = copies.flat_map(|&(to, from)| [to, from]);
    let held = residence.spans.iter().chain(&residence.outlines).map(|span| span.location);
    let mut locations: Vec<_> = held.chain(moved).filter(|&it| is_storage(it)).collect();
    locations.sort_unstable();
    locations.dedup();
    locations
}

fn lanes(function: &Function, residence: &Residence, locations: &[Location]) -> Vec<Lane> {
    let lane = |&location: &Location| Lane {
        name: function.show_location(location).to_string(),
        slot: location.as_slot().is_some(),
        pinned: location.as_register().is_some_and(|it| it.class() == Class::FIRST),
        overlaps: (location.as_register().iter())
            .flat_map(|&it| function.machine().overlaps(it).iter())
            .filter_map(|it| locations.binary_search(&it.into()).ok())
            .collect(),
        ..Lane::default()
    };
    let mut lanes: Vec<_> = locations.iter().map(lane).collect();
    let mut edit = |location: Location, change: &dyn Fn(&mut Lane)| {
        if let Ok(index) = locations.binary_search(&location) {
            change(&mut lanes[index]);
        }
    };
    for &Span { location, value, start, end } in &residence.spans {
        edit(location, &|lane| lane.spans.push((start, end, value.index())));
    }
    for &Span { location, value, start, end } in &residence.outlines {
        edit(location, &|lane| lane.outlines.push((start, end, value.index())));
    }
    for &(location, tick) in &residence.operands {
        edit(location, &|lane| lane.operands.push(tick));
    }
    for &(location, tick) in &residence.roots {
        edit(location, &|lane| lane.roots.push(tick));
    }
    for lane in &mut lanes {
        lane.spans.sort_unstable();
        lane.outlines.sort_unstable();
        lane.operands.sort_unstable();
    }
    lanes
}

fn pressure(function: &Function, residence: &Residence, lines: usize) -> Vec<Pressure> {
    let machine = function.machine();
    let of_class = |(&class, live): (&Class, &Vec<i32>)| {
        let own = residence.spans.iter().copied().filter(|it| function.class(it.value) == class);
        let in_registers = own.filter(|span| span.location.as_register().is_some());
        let mut held = vec![0; lines * TICKS];
        add_growth(&mut held, &merged(in_registers.collect(), |span| span.location));
        Pressure {
            class: machine.class_name(class).into(),
            registers: machine.preference(class).len(),
            live: peaks(live.clone()),
            held: peaks(held),
        }
    };
    residence.growth.iter().map(of_class).collect()
}

/// For each line, the highest count at one of its steps, given how much it grows at each.
fn peaks(mut counts: Vec<i32>) -> Vec<i32> {
    for tick in 1..counts.len() {
        counts[tick] += counts[tick - 1];
    }
    counts.chunks(TICKS).map(|steps| steps.iter().copied().fold(0, i32::max)).collect()
}
