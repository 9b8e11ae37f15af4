//! Repeated loads, loads of what was stored, and the other results that hold only for a while.
//!
//! The table remembers the last access to each place. Nothing is taken out of it when memory is
//! written. Writes go into a [`History`] instead, a graph that runs backwards along the paths that
//! led here. Only a load that finds an entry searches it, as far back as that entry.
//!
//! | A load that | Is outdated by |
//! |---|---|
//! | says nothing | a store that may overlap, a call that writes, a `poll`, the top of a loop, and any safepoint unless it reads a reference or a float from an object |
//! | names a region | a store that may overlap, or a call that writes, also further on in a loop |
//! | is immutable | nothing, once it has run |
//! | is an `unbox`, with no tag | a store to what may be such a box, or a call that writes |

use phinch_hir::{Access, Block, Conversion, Function, Inst, Op, Repr, Type, Value};

use super::Fold;
use super::facts::Facts;
use super::table::{Key, Topic};
use super::walk::Entrance;
use crate::place::{Knowledge, Place, extend_instead};
use crate::range::Range;
use crate::side::NONE;

/// A search gives up after this many events, so that the pass stays linear.
const LONGEST_SEARCH: usize = 48;
/// The note of an entry that an immutable load made.
const FOR_EVER: u32 = NONE;

/// An event of the [`History`], and with it all that came before. They are numbered from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Moment(u32);

impl Moment {
    pub(super) const START: Self = Self(0);
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Store(Place),
    Safepoint,
    Poll,
    /// Any number of trips round the loop with this header.
    Loop(Block),
    Anything,
    /// Control may have come this other way.
    Join(Moment),
}

#[derive(Clone, Copy, Debug)]
struct Link {
    event: Event,
    previous: Moment,
    /// The last search that came by.
    search: u32,
}

#[derive(Debug, Default)]
pub(super) struct History {
    links: Vec<Link>,
    now: Moment,
    searches: u32,
    unsearched: Vec<Moment>,
    /// The stores and the calls that write, by the position of their blocks. Listed on demand.
    writes: Vec<(usize, Inst)>,
    has_writes: bool,
}

/// What a remembered result depends on.
#[derive(Clone, Copy)]
enum Dependence {
    Load {
        place: Place,
        survives_collection: bool,
    },
    /// The contents of a box of this type.
    Box(Type),
    AllMemory,
    NoCollection,
}

impl History {
    pub(super) fn clear(&mut self) {
        self.links.clear();
        self.writes.clear();
        (self.now, self.searches, self.has_writes) = (Moment::START, 0, false);
    }

    #[inline]
    fn record(&mut self, event: Event) {
        self.links.push(Link { event, previous: self.now, search: 0 });
        self.now = Moment(self.time());
    }

    #[inline]
    fn time(&self) -> u32 {
        self.links.len() as u32
    }

    /// The moment at the top of a block, with this edge into it and the `others` so far.
    #[inline]
    pub(super) fn arrive(&mut self, others: Option<Moment>) -> Moment {
        match others {
            Some(others) if others != self.now => {
                self.links.push(Link { event: Event::Join(others), previous: self.now, search: 0 });
                Moment(self.time())
            }
            _ => self.now,
        }
    }

    #[inline]
    pub(super) fn enter(&mut self, moment: Moment, block: Block, entrance: Entrance) {
        self.now = moment;
        match entrance {
            Entrance::Plain => {}
            Entrance::Header => self.record(Event::Loop(block)),
            Entrance::Irreducible => self.record(Event::Anything),
        }
    }
}

/// What is known of values on every trip of a loop, and not just on this one.
struct EveryTrip<'a>(&'a Facts);

impl Knowledge for EveryTrip<'_> {
    fn identity(&self, value: Value) -> Value {
        self.0.identity(value)
    }
}

impl Fold<'_> {
    /// Whether no path from the time `since` to here has an event that outdates a result.
    fn is_unchanged(&mut self, since: u32, dependence: Dependence) -> bool {
        let history = &mut *self.memory;
        history.searches += 1;
        history.unsearched.clear();
        let mut moment = history.now;
        for _ in 0..LONGEST_SEARCH {
            let history = &mut *self.memory;
            while moment.0 <= since
                || history.links[moment.0 as usize - 1].search == history.searches
            {
                let Some(next) = history.unsearched.pop() else { return true };
                moment = next;
            }
            let link = &mut history.links[moment.0 as usize - 1];
            (link.search, moment) = (history.searches, link.previous);
            let event = link.event;
            match event {
                Event::Join(other) => history.unsearched.push(other),
                _ if self.outdates(event, dependence) => return false,
                _ => {}
            }
        }
        false
    }

    fn outdates(&mut self, event: Event, dependence: Dependence) -> bool {
        if let Dependence::Box(ty) = dependence {
            let (env, has_raw_words) = (self.env, self.findings.has_raw_words);
            let overlaps = |func: &Function, _: &Facts, stored: Place| {
                has_raw_words || stored.may_be_in(ty, (env, func))
            };
            return match event {
                Event::Store(stored) => overlaps(self.func, self.facts, stored),
                Event::Safepoint | Event::Poll => false,
                Event::Loop(header) => self.loop_may_write(header, overlaps),
                Event::Anything | Event::Join(_) => true,
            };
        }
        let Dependence::Load { place, survives_collection } = dependence else {
            return !matches!((event, dependence), (Event::Store(_), Dependence::NoCollection));
        };
        let has_region = place.access.region().is_some();
        match event {
            Event::Store(stored) => stored.may_overlap(place, (self.env, self.func), self.facts),
            Event::Safepoint => !has_region && !survives_collection,
            Event::Poll => !has_region,
            Event::Loop(header) => {
                let env = self.env;
                !has_region
                    || self.loop_may_write(header, |func, facts, stored| {
                        stored.may_overlap(place, (env, func), &EveryTrip(facts))
                    })
            }
            Event::Anything | Event::Join(_) => true,
        }
    }

    fn loop_may_write(
        &mut self,
        header: Block,
        overlaps: impl Fn(&Function, &Facts, Place) -> bool,
    ) -> bool {
        let (env, func, history) = (self.env, &*self.func, &mut *self.memory);
        if !std::mem::replace(&mut history.has_writes, true) {
            // The present block is still whole, and what it has absorbed is still where it was.
            for (position, &block) in self.flow.order().iter().enumerate() {
                let writes =
                    |&&it: &&Inst| func.effects(env, it).writes() && func.op(it) != Op::Poll;
                history
                    .writes
                    .extend(func.body(block).iter().filter(writes).map(|&it| (position, it)));
            }
        }
        let start = self.walk.stops[header].position as usize;
        let [first, end] = [start, start + self.flow.loop_blocks(header).len()]
            .map(|position| history.writes.partition_point(|write| write.0 < position));
        let overlaps = |stored| overlaps(func, self.facts, stored);
        end - first > LONGEST_SEARCH
            || history.writes[first..end]
                .iter()
                .any(|it| Place::of(func, it.1).is_none_or(overlaps))
    }

    #[inline]
    fn key_of(&self, place: Place) -> Key {
        let operands = [self.facts.number(place.address), place.offset as u32, 0];
        Key::new(Topic::Memory, place.bytes.into(), operands)
    }

    #[inline]
    pub(super) fn fold_store(&mut self, inst: Inst) {
        let place = Place::of(self.func, inst).expect("it is a store");
        let value = self.func.operands(inst)[1];
        self.memory.record(Event::Store(place));
        // What comes back from memory may cross a safepoint, which a raw word must not.
        if !self.findings.has_raw_words || !self.facts.of[value].is_raw {
            self.facts.table.insert(self.key_of(place), value, self.memory.time());
        }
        self.keep(inst);
    }

    /// A load that may fault can go too, since the access that it repeats would have faulted first.
    #[inline]
    pub(super) fn fold_load(&mut self, inst: Inst, access: Access) {
        let place = Place::of(self.func, inst).expect("it is a load");
        let (key, result) = (self.key_of(place), self.func.results(inst)[0]);
        let earlier = self.facts.table.get(key).map(|entry| (entry.value, entry.note));
        if !earlier.is_some_and(|(value, since)| self.forward(inst, place, value, since)) {
            self.findings.may_peel |=
                self.is_in_loop && (access.region().is_some() || access.is_immutable());
            let width = access.width().filter(|_| self.func.repr(result) != Repr::Object);
            self.define(inst, result, width.map(Range::of_width));
        }
        let time = if access.is_immutable() { FOR_EVER } else { self.memory.time() };
        self.facts.table.insert(key, result, time);
    }

    /// Gives a load the bytes of `value`, if they are still in its place.
    fn forward(&mut self, load: Inst, place: Place, value: Value, since: u32) -> bool {
        let (value, result) = (self.facts.resolve(value), self.func.results(load)[0]);
        let (from, to) = (self.func.repr(value), self.func.repr(result));
        let survives_collection =
            (to == Repr::Object || to.is_float()) && self.func.repr(place.address) != Repr::Ptr;
        let is_current = match since {
            FOR_EVER => place.access.is_immutable(),
            _ => self.is_unchanged(since, Dependence::Load { place, survives_collection }),
        };
        if !is_current {
            return false;
        }
        let (ty, is_plain) = (self.func.ty(result), self.func.ty(result) == to.ty());
        // A compressed reference comes back whole.
        match place.access.width().filter(|_| to != Repr::Object) {
            Some(width) if from == to && is_plain => {
                extend_instead(self.func, load, value, width);
                self.facts.catch_up(self.func);
                self.compute(load);
            }
            None if from == to && self.fits(value, result) => self.facts.replace(result, value),
            None if from == to && self.decide_membership(value, ty) != Some(false) => {
                let op = Op::Refine(self.func.add_named_type(ty));
                self.func.replace(load, op, &[value]);
                self.fold_refine(load);
            }
            None if is_plain && Conversion::Bitcast.accepts(from, to) => {
                self.func.replace(load, Op::Convert(Conversion::Bitcast, to), &[value]);
                self.compute(load);
            }
            _ => return false,
        }
        true
    }

    /// An `unbox` that reads memory.
    pub(super) fn fold_unbox(&mut self, inst: Inst) {
        let (object, result) = (self.func.operands(inst)[0], self.func.results(inst)[0]);
        if let Some(&entry) = self.facts.table.get(self.key_of_contents(object))
            && self.is_unchanged(entry.note, Dependence::Box(self.func.ty(object)))
            && self.fits(self.facts.resolve(entry.value), result)
        {
            return self.facts.replace(result, self.facts.resolve(entry.value));
        }
        self.findings.may_peel |= self.is_in_loop;
        self.define(inst, result, None);
        self.remember_contents(object, result);
    }

    pub(super) fn remember_contents(&mut self, object: Value, primitive: Value) {
        if !self.facts.of[primitive].is_raw {
            self.facts.table.insert(self.key_of_contents(object), primitive, self.memory.time());
        }
    }

    fn key_of_contents(&self, object: Value) -> Key {
        Key::new(Topic::Unbox, 0, [self.facts.number(object), 0, 0])
    }

    /// Two addresses of one object are equal unless it can have moved in between.
    pub(super) fn fold_address(&mut self, inst: Inst) {
        let (object, result) = (self.func.operands(inst)[0], self.func.results(inst)[0]);
        let is_traced = self.func.ty(object).is_traced();
        let detail = u32::from(is_traced) | (self.func.repr(result) as u32) << 1;
        let key = Key::new(Topic::Address, detail, [self.facts.number(object), 0, 0]);
        if let Some(&entry) = self.facts.table.get(key)
            && (!is_traced || self.is_unchanged(entry.note, Dependence::NoCollection))
        {
            if self.is_local(entry.value) {
                return self.facts.replace(result, entry.value);
            }
            self.facts.of[result].leader = self.facts.leader(entry.value);
        }
        self.facts.table.insert(key, result, self.memory.time());
        self.define(inst, result, None);
        self.facts.of[result].is_raw |= is_traced;
    }

    /// Folds a call, a poll, an allocation, or whatever else has no rule of its own.
    pub(super) fn fold_effect(&mut self, inst: Inst) {
        let (op, effects) = (self.func.op(inst), self.func.effects(self.env, inst));
        self.findings.has_fresh_memory |= effects.allocates() || matches!(op, Op::StackSlot(_));
        let mut key = None;
        if let Op::Call(callee) = op
            && !effects.writes()
        {
            let call = Key::new(Topic::Call, 0, [callee.index() as u32, self.number_all(inst), 0]);
            if self.reuse_call(inst, call, effects.reads()) {
                return;
            }
            self.findings.may_peel |= self.is_in_loop && !effects.reads();
            key = Some(call);
        }
        if effects.writes() {
            self.memory.record(if op == Op::Poll { Event::Poll } else { Event::Anything });
        } else if effects.is_safepoint() {
            self.memory.record(Event::Safepoint);
        }
        if let (Some(key), Some(&first)) = (key, self.func.results(inst).first()) {
            self.facts.table.insert(key, first, self.memory.time());
        }
        self.keep_unknown(inst);
    }

    /// One number for the whole list of an instruction's operands.
    fn number_all(&mut self, inst: Inst) -> u32 {
        let mut list = NONE;
        for &operand in self.func.operands(inst) {
            let key = Key::new(Topic::Argument, 0, [list, self.facts.number(operand), 0]);
            list = self.facts.table.get(key).map(|entry| entry.note).unwrap_or_else(|| {
                let fresh = self.facts.table.len();
                self.facts.table.insert(key, operand, fresh);
                fresh
            });
        }
        list
    }

    fn reuse_call(&mut self, inst: Inst, key: Key, reads: bool) -> bool {
        let Some(&entry) = self.facts.table.get(key) else { return false };
        let Some(earlier) = crate::side::defining(self.func, entry.value) else { return false };
        if reads && !self.is_unchanged(entry.note, Dependence::AllMemory) {
            return false;
        }
        for (&result, &by) in self.func.results(inst).iter().zip(self.func.results(earlier)) {
            self.facts.replace(result, self.facts.resolve(by));
        }
        true
    }
}
