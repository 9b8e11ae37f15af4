//! Decides which values a loop keeps in registers, before its body has been scanned.
//!
//! Values are admitted by how often the loop would otherwise load them. The fewer registers that
//! leaves for the body, the more often a value must be used; one that every trip uses may have the
//! last, since evicting it costs no more than keeping it out. Values that the loop does not use are
//! parked: they keep their registers unless the body turns out to need them, in which case they are
//! stored before the loop.
//!
//! ```text
//! b1(v2): add use v2, use v0, def v3 -> b1(v3), b2       v2 and v0 are admitted
//! b2:     ret use v1                                     v1 is parked, if it is in a register
//! ```

use super::arrivals::Arrivals;
use super::ballot::{Ballot, Vote};
use super::benefits::Benefits;
use super::choice::LOOKAHEAD;
use super::state::Scan;
use crate::draft::{Draft, Held};
use crate::flow::{Loop, LoopId};
use crate::palette::narrow;
use crate::table::Span;
use crate::values::Wish;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, RegisterSet, Value};

/// The number of positions past the header at which a first use is worth a quarter less.
const PATIENCE: f32 = 32.0;
/// An innermost loop with more values than this may have to choose among them.
const FEW: u32 = 8;
/// How often, per trip, calls must run to be reckoned with.
const RARE_CALL: f32 = 0.02;
/// How often, per trip, a value must be used to be admitted, by the registers that would then be left
/// for the body. The fewer there are, the likelier that it is evicted and reloaded on every trip.
const ADMISSION: [f32; 9] = [0.75, 0.75, 0.75, 0.6, 0.35, 0.2, 0.1, 0.05, 0.02];

fn admission(registers: u32, left: u32) -> f32 {
    // On a small machine, instructions make do with less.
    let left = left + u32::from(registers < 8) + u32::from(registers < 4);
    ADMISSION[(left as usize).min(ADMISSION.len() - 1)]
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    value: Value,
    vote: Vote,
    /// How often the loop would otherwise load or store it.
    benefit: f32,
    /// Its place by benefit and first use.
    rank: u32,
}

#[derive(Debug, Default)]
pub(super) struct Header {
    benefits: Benefits,
    /// The best first.
    candidates: Vec<Candidate>,
    /// The admitted values that are not in a register of their kind, each with whether that kind is
    /// one that calls leave alone.
    unseated: Vec<(Candidate, bool)>,
}

impl Header {
    pub(super) fn reset(&mut self, value_count: usize) {
        self.benefits.totals.reset(value_count);
    }

    #[inline(never)]
    pub(super) fn open(
        &mut self,
        scan: &mut Scan<'_>,
        arrivals: &mut Arrivals,
        ballot: &mut Ballot,
        usable: RegisterSet,
    ) {
        let (flow, block) = (scan.facts.flow, scan.at.block);
        let (id, (entrances, _)) =
            (flow.blocks[block].innermost, flow.entrances_and_back_edges(block));
        let found = &flow.loops[id];
        scan.registers.vacate_all();
        scan.at.current_loop = id;
        arrivals.gather(scan, block, entrances, &RegisterSet::EMPTY);
        ballot.count(scan, arrivals);
        // The function's entry has no edge on which to load anything.
        if !entrances.is_empty() {
            self.benefits.weigh(scan, found);
            let few = usable.mask(Class::FIRST).count_ones().min(FEW) as usize;
            let is_crowded = found.height == 0 && self.benefits.totals.entries().len() > few;
            if is_crowded {
                self.benefits.weigh_repeats(scan, found);
            }
            self.rank(scan, ballot, found);
            if is_crowded {
                self.spread();
            }
            self.admit(scan, ballot, usable);
        }
        scan.draft.loops[id].entry = scan.registers.list(&mut scan.draft.held);
        set_expectations(scan, id, true);
        if !found.is_irreducible && found.height <= Draft::PARKING_HEIGHT {
            park(scan, ballot, found, usable);
        }
    }

    fn rank(&mut self, scan: &Scan<'_>, ballot: &Ballot, found: &Loop) {
        self.candidates.clear();
        for &(value, mut benefit) in self.benefits.totals.entries() {
            let (state, vote) =
                (scan.value(value), ballot.votes.get(value).copied().unwrap_or_default());
            if state.next_use > found.end || !(vote.is_phi || state.start < found.start) {
                continue;
            }
            if state.is_constant() {
                benefit *= 0.5;
            }
            if !vote.is_phi {
                // The later its first use, the likelier that it is evicted before then.
                let wait = state.next_use.saturating_sub(scan.at.exit) as f32;
                benefit *= 0.5 + 0.5 * PATIENCE / (PATIENCE + wait);
            }
            let loads_on_entry = (1.0 - ballot.share(&vote)) * ballot.frequency;
            if benefit > loads_on_entry {
                self.candidates.push(Candidate { value, vote, benefit, rank: 0 });
            }
        }
        // The bits of positive floats sort as the floats do.
        self.candidates.sort_unstable_by_key(|it| {
            (!it.benefit.to_bits(), scan.value(it.value).next_use, it.value)
        });
    }

    /// Puts every other one of equal candidates last. Two that are left out and used together would
    /// need a register each.
    fn spread(&mut self) {
        (0..).zip(&mut self.candidates).for_each(|(rank, candidate)| candidate.rank = rank);
        self.candidates.sort_unstable_by_key(|it| (!it.benefit.to_bits(), it.rank % 2, it.rank));
    }

    /// The best get the registers that calls leave alone. The others must be worth a reload after
    /// each call. Those that already have a register of their kind keep it.
    fn admit(&mut self, scan: &mut Scan<'_>, ballot: &Ballot, usable: RegisterSet) {
        let (function, frequency) = (scan.facts.function, scan.at.frequency);
        let barriers = scan.facts.uses.barriers.within(scan.at.current_loop);
        let has_calls = barriers.call_frequency >= RARE_CALL * frequency;
        let lasting = if has_calls { usable - barriers.taken_by_calls } else { usable };
        let (mut room, mut lasting_room) = ([0; CLASSES], [0; CLASSES]);
        for class in function.machine().classes() {
            room[class.index()] = usable.mask(class).count_ones();
            lasting_room[class.index()] = lasting.mask(class).count_ones();
        }
        let registers = room;
        let mut ahead = scan.at.barriers.iter().take(LOOKAHEAD);
        let first_call = ahead.find(|barrier| barrier.is_call).map_or(0, |call| call.position);
        for &candidate @ Candidate { value, vote, benefit, .. } in &self.candidates {
            let class = function.class(value);
            let (room, lasting_room) = (&mut room[class.index()], &mut lasting_room[class.index()]);
            let meets_calls = !has_calls || scan.value(value).end > first_call;
            let is_lasting = meets_calls && *lasting_room != 0;
            let saved_per_call = f32::from(u8::from(meets_calls) << u8::from(vote.is_phi));
            if *room == 0
                || benefit < admission(registers[class.index()], *room - 1) * frequency
                || (!is_lasting && benefit <= saved_per_call * barriers.call_frequency)
            {
                continue;
            }
            *room -= 1;
            *lasting_room -= u32::from(is_lasting);
            let kind = if is_lasting { lasting } else { usable - lasting };
            let suitable =
                (kind - barriers.taken_by_others).mask(class) & scan.registers.vacant(class);
            match vote.register().filter(|register| suitable & register.bit() != 0) {
                Some(register) => vote.seat(scan, register, value),
                None => self.unseated.push((candidate, is_lasting)),
            }
        }
        if self.unseated.is_empty() {
            return;
        }
        let idle = could_be_parked(scan, ballot) | scan.registers.parked;
        for (Candidate { value, vote, .. }, is_lasting) in self.unseated.drain(..) {
            let class = function.class(value);
            let kind = if is_lasting { lasting } else { usable };
            let vacant = kind.mask(class) & scan.registers.vacant(class);
            if vacant != 0 {
                let best = narrow(
                    narrow(vacant, !barriers.taken_by_others.mask(class)),
                    !idle.mask(class),
                );
                let own = vote.register().filter(|register| best & register.bit() != 0);
                vote.seat(scan, own.unwrap_or_else(|| scan.choose(value, class, best)), value);
            }
        }
    }
}

fn could_be_parked(scan: &Scan<'_>, ballot: &Ballot) -> RegisterSet {
    let end = scan.facts.flow.loops[scan.at.current_loop].end;
    let is_unused = |value: Value| scan.value(value).next_use > end && scan.value(value).end >= end;
    let unused = ballot.votes.entries().iter().filter(|(value, _)| is_unused(*value));
    unused.filter_map(|(_, vote)| vote.register()).collect()
}

fn park(scan: &mut Scan<'_>, ballot: &Ballot, found: &Loop, usable: RegisterSet) {
    let start = scan.draft.held.len();
    let mut open = usable - *scan.registers.occupied() - scan.registers.parked;
    for &(value, ref vote) in ballot.votes.entries() {
        let state = scan.value(value);
        let is_unused = state.next_use > found.end && !vote.is_phi && !state.is_constant();
        if let Some(register) = vote.register()
            && is_unused
            && ballot.is_unanimous(vote)
            && open.contains(register)
            && !scan.facts.palette.overlaps(register.class())
        {
            open.remove(register);
            scan.registers.parked.insert(register);
            scan.draft.held.push(Held::new(value, register.into(), vote.is_dirty));
        }
    }
    scan.draft.loops[scan.at.current_loop].parked = Span::new(start, scan.draft.held.len());
}

/// Keeps, of the values that the loop parked, those whose registers nothing took, and connects the
/// header's edges.
#[inline(never)]
pub(super) fn close_loop(scan: &mut Scan<'_>, arrivals: &mut Arrivals) {
    let (flow, id) = (scan.facts.flow, scan.at.current_loop);
    let (header, draft) = (flow.loops[id].header, scan.draft.loops[id]);
    let (entrances, back_edges) = flow.entrances_and_back_edges(header);
    let reinstate = |scan: &mut Scan<'_>, held: Held| {
        if let Some(register) = held.location.as_register() {
            scan.registers.occupy(register, held.value(), held.is_dirty());
        }
    };
    scan.registers.vacate_all();
    scan.loaded = None;
    draft.entry.range().for_each(|index| reinstate(scan, scan.draft.held[index]));
    arrivals.gather(scan, header, back_edges, &RegisterSet::EMPTY);
    arrivals.connect(scan, header, &RegisterSet::EMPTY);

    let mut end = draft.parked.start as usize;
    for index in draft.parked.range() {
        let held = scan.draft.held[index];
        if let Some(register) =
            held.location.as_register().filter(|&it| scan.registers.parked.contains(it))
        {
            reinstate(scan, held);
            // The loop's blocks do not track it, and maps and frame states may name it.
            scan.draft.usages[header].read.insert(register);
            scan.draft.held[end] = held;
            end += 1;
        }
    }
    scan.draft.loops[id].parked.end = end as u32;
    arrivals.gather(scan, header, entrances, &RegisterSet::EMPTY);
    arrivals.connect(scan, header, &RegisterSet::EMPTY);

    set_expectations(scan, id, false);
    scan.at.current_loop = flow.loops[id].parent;
    set_expectations(scan, scan.at.current_loop, true);
}

fn set_expectations(scan: &mut Scan<'_>, id: LoopId, is_expected: bool) {
    let entry = &scan.draft.held[scan.draft.loops[id].entry.range()];
    for held in entry {
        let state = &mut scan.registers.values[held.value()];
        state.preferred = held.location.as_register().map_or(Wish::NONE, Wish::of);
        state.expected = if is_expected { state.preferred } else { Wish::NONE };
    }
    scan.at.expected = entry.iter().filter_map(|held| held.location.as_register()).collect();
}
