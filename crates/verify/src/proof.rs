//! Settles the reads that the scan left in doubt.
//!
//! Needs: the scan's record of a function.
//! Gives: that every read finds its value on every path, or a read that does not.
//!
//! A doubt is a claim that some content is some value. Both are SSA names, one of the allocated
//! code and one of the function, so the claim is reduced by taking apart whichever is made later:
//! a merge becomes what each predecessor leaves in that location, a parameter becomes each edge's
//! argument, and a load becomes what the slot held. A claim met again is taken as true, which is
//! induction on the length of the path. A location may have any number of names.

use crate::claims::{Claim, Claims};
use crate::content::{Content, Origin};
use crate::doubts::Reader;
use crate::flow::{Flow, Node};
use crate::input::Input;
use crate::names::{Names, Table};
use crate::repeats::Repeat;
use crate::scan::{Scan, TiedReference};
use crate::timeline::{History, Point};
use alloc::vec::Vec;
use core::ops::Range;
use phinch_lir::{Definition, Instruction, Value};

/// How many doubts are taken up at a time, which keeps the pending claims few.
const BATCH: usize = 1024;

/// Why the proof ended early.
pub(crate) enum Stop {
    /// `sharer` is the safepoint that reads, where an entry's own may be another.
    Misread {
        reader: Reader,
        node: Node,
        sharer: Option<Instruction>,
    },
    Unrooted {
        instruction: Instruction,
        operand: usize,
    },
    OutOfPatience,
}

/// How many edges slots may be followed along before a better order of blocks is worth its price.
pub(crate) fn patience(input: Input<'_>) -> usize {
    input.size() + input.function.edge_count()
}

/// The block that a value is a parameter of, and its position there. Any other has the start.
#[derive(Clone, Copy, Debug, Default)]
struct Home {
    node: Node,
    position: u32,
    /// The first slot that is claimed to hold it on entry there, once there is one.
    slot: Content,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Proof {
    /// By value.
    homes: Vec<Home>,
    names: Names,
    /// The claims that `names` has no room for.
    claims: Claims,
    /// The claims that are made but not yet reduced.
    pending: Vec<Claim>,
}

impl Proof {
    pub(crate) fn run(
        &mut self,
        input: Input<'_>,
        flow: &Flow,
        scan: &Scan,
        patience: usize,
    ) -> Result<(), Stop> {
        let doubts = scan.doubts.within(flow.graph.reachable());
        if doubts.is_empty() && scan.repeats.is_empty() && scan.tied_references().is_empty() {
            return Ok(());
        }
        let mut prover = self.start(input, flow, scan, patience);
        let mut batches = (0..doubts.len()).step_by(BATCH);
        if !batches.all(|start| prover.prove_doubts(start..doubts.len().min(start + BATCH))) {
            if prover.steps > patience {
                return Err(Stop::OutOfPatience);
            }
            // Only one at a time shows which is to blame.
            prover = self.start(input, flow, scan, patience);
            if let Some(index) = (0..doubts.len()).find(|&it| !prover.prove_doubts(it..it + 1)) {
                let (node, sharer) = (scan.doubts.node(index), scan.doubts.safepoint(index));
                return Err(prover.blame(doubts[index].reader, node, sharer));
            }
        }
        if !scan.repeats.is_empty() {
            prover.prove_repeats()?;
        }
        (prover.is_tentative, prover.patience) = (true, usize::MAX);
        match scan.tied_references().iter().find(|tied| !prover.is_rooted(tied)) {
            Some(tied) => Err(Stop::Unrooted { instruction: tied.at, operand: tied.operand }),
            None => Ok(()),
        }
    }

    fn find_homes(&mut self, Input { function, .. }: Input<'_>, flow: &Flow) {
        self.homes.clear();
        self.homes.resize(function.value_count(), Home::default());
        for &block in function.blocks() {
            for (parameter, position) in function.parameters(block).iter().zip(0..) {
                let home = &mut self.homes[parameter.index()];
                (home.node, home.position) = (flow.graph.node(block), position);
            }
        }
    }

    fn start<'a>(
        &'a mut self,
        input: Input<'a>,
        flow: &'a Flow,
        scan: &'a Scan,
        patience: usize,
    ) -> Prover<'a> {
        self.find_homes(input, flow);
        let Self { homes, names, claims, pending } = self;
        claims.reset(scan.timeline.loads().len() / 4);
        pending.clear();
        let names = names.reset(input.function, scan);
        let (steps, is_tentative) = (0, false);
        Prover { input, flow, scan, homes, names, claims, pending, steps, patience, is_tentative }
    }
}

struct Prover<'a> {
    input: Input<'a>,
    flow: &'a Flow,
    scan: &'a Scan,
    homes: &'a mut [Home],
    names: Table<'a>,
    claims: &'a mut Claims,
    pending: &'a mut Vec<Claim>,
    /// The edges along which a slot was followed for a value that is no parameter there.
    steps: usize,
    patience: usize,
    /// Whether new claims may have to be taken back, which only `claims` can do.
    is_tentative: bool,
}

impl<'a> Prover<'a> {
    /// Why a read was not proved.
    fn blame(&self, reader: Reader, node: Node, sharer: Option<Instruction>) -> Stop {
        match self.steps > self.patience {
            true => Stop::OutOfPatience,
            false => Stop::Misread { reader, node, sharer },
        }
    }

    #[inline(never)]
    fn prove_repeats(&mut self) -> Result<(), Stop> {
        let Flow { tree, graph, .. } = self.flow;
        for (Repeat { at, point }, reads) in self.scan.repeats.unproved(tree, graph.reachable()) {
            for &(slot, reader) in reads {
                let (history, value) = (self.history(slot), reader.value(self.input));
                if !(self.claim_slot(&history, point, false, value) && self.reduce_all()) {
                    return Err(self.blame(reader, point.node, Some(at)));
                }
            }
        }
        Ok(())
    }

    /// Whether the map lists a tied reference under another of its names.
    #[inline(never)]
    fn is_rooted(&mut self, tied: &TiedReference) -> bool {
        let roots = self.scan.roots(tied).iter();
        roots.filter(|(location, _)| *location != tied.location).any(|&(_, content)| {
            let proved = self.claims.len();
            let is_root = self.claim(content, tied.value, || tied.node) && self.reduce_all();
            if !is_root {
                self.claims.truncate(proved);
                self.pending.clear();
            }
            is_root
        })
    }

    /// Whether these doubts are proved before patience runs out.
    #[inline(never)]
    fn prove_doubts(&mut self, range: Range<usize>) -> bool {
        let (input, doubts) = (self.input, &self.scan.doubts);
        for (doubt, index) in doubts.room[range.clone()].iter().zip(range) {
            if !self.claim(doubt.content, doubt.reader.value(input), || doubts.node(index)) {
                return false;
            }
        }
        self.reduce_all()
    }

    /// Notes what must be true for `content` to be `value` in node `at`; false if it cannot be.
    /// The node is seldom needed.
    #[inline(always)]
    fn claim(&mut self, mut content: Content, value: Value, at: impl Fn() -> Node) -> bool {
        if content.is_stale() && !self.input.function.is_collected(value) {
            content = content.fresh();
        }
        let name = self.names.of(content);
        if name.is(value, content.is_stale()) {
            return true;
        }
        if !self.is_tentative
            && let Some(node) = name.give(value, content.is_stale(), self.homes[value.index()].node)
        {
            self.pending.push(Claim { content, node, value });
            return true;
        }
        self.claim_another_name(content, value, at())
    }

    #[inline(never)]
    fn claim_another_name(&mut self, content: Content, value: Value, at: Node) -> bool {
        let node = match content.origin() {
            Origin::Merge(index) => self.scan.registers.join_of(index),
            Origin::Load(index) => self.scan.timeline.loads()[index].at.node,
            Origin::Value(other) => return self.claim_alias(content, other, value, at),
            Origin::Nothing | Origin::Slot(_) => return false,
        };
        self.claim_in_full(Claim { content, node, value }, at)
    }

    /// Only a parameter of a later block can be another name for a result or a constant.
    fn claim_alias(&mut self, content: Content, other: Value, value: Value, at: Node) -> bool {
        let node = match self.input.function.definition(other) {
            Definition::Result(block) => self.flow.graph.node(block),
            _ => Node::START,
        };
        self.homes[value.index()].node > node
            && self.claim_in_full(Claim { content, node, value }, at)
    }

    #[inline(never)]
    fn claim_in_full(&mut self, claim: Claim, at: Node) -> bool {
        // Claims say nothing of where they were made, so this is the place to see that a later
        // parameter exists here at all. For any other value the claim itself proves that.
        let home = self.homes[claim.value.index()].node;
        if home > claim.node && !self.flow.tree.dominates(home, at) {
            return false;
        }
        if self.claims.insert(claim) {
            self.pending.push(claim);
        }
        true
    }

    #[inline(never)]
    fn reduce_all(&mut self) -> bool {
        while let Some(claim) = self.pending.pop() {
            if !self.reduce(claim) {
                return false;
            }
        }
        true
    }

    /// Replaces a claim by those that it rests on; false if one of them cannot be true.
    #[inline(always)]
    fn reduce(&mut self, claim: Claim) -> bool {
        let home = self.homes[claim.value.index()];
        if home.node > claim.node {
            return self.reduce_parameter(claim, home);
        }
        let position = (home.node == claim.node).then_some(home.position as usize);
        match claim.content.origin() {
            Origin::Merge(index) => self.reduce_merge(claim, index, position),
            Origin::Load(index) => self.reduce_load(claim, index),
            Origin::Slot(slot) => self.reduce_slot(claim, slot, position),
            Origin::Nothing | Origin::Value(_) => false,
        }
    }

    #[inline(never)]
    fn reduce_parameter(&mut self, Claim { content, node, .. }: Claim, home: Home) -> bool {
        let function = self.input.function;
        self.flow.graph.arrivals(home.node).iter().all(|arrival| {
            let argument = function.arguments(arrival.edge)[home.position as usize];
            self.claim_found((content, node), argument, arrival.from)
        })
    }

    /// `position` is the value's among the parameters of the claim's node, if it is one.
    #[inline(always)]
    fn reduce_merge(&mut self, claim: Claim, index: usize, position: Option<usize>) -> bool {
        let (function, inputs) = (self.input.function, self.scan.registers.inputs(index));
        self.flow.graph.arrivals(claim.node).iter().all(|arrival| {
            let value = position.map_or(claim.value, |it| function.arguments(arrival.edge)[it]);
            let input = inputs(arrival.from).stale_if(claim.content.is_stale());
            self.claim(input, value, || arrival.from)
        })
    }

    #[inline(never)]
    fn reduce_load(&mut self, Claim { content, value, .. }: Claim, index: usize) -> bool {
        let load = self.scan.timeline.loads()[index];
        load.is_of(self.input.function.class(value))
            && self.claim_slot(&self.history(load.slot()), load.at, content.is_stale(), value)
    }

    #[inline(never)]
    fn reduce_slot(&mut self, claim: Claim, slot: u32, position: Option<usize>) -> bool {
        let (function, arrivals) = (self.input.function, self.flow.graph.arrivals(claim.node));
        let history = self.history(slot);
        self.steps += if position.is_none() { arrivals.len() } else { 0 };
        self.steps <= self.patience
            && arrivals.iter().all(|arrival| {
                let value = position.map_or(claim.value, |it| function.arguments(arrival.edge)[it]);
                let exit = self.scan.timeline.exit(arrival.from);
                self.claim_slot(&history, exit, claim.content.is_stale(), value)
            })
    }

    #[inline(always)]
    fn history(&self, slot: u32) -> History<'a> {
        History::new(&self.scan.timeline, &self.scan.slots, &self.flow.tree, slot)
    }

    #[inline(always)]
    fn claim_slot(&mut self, slot: &History<'_>, at: Point, is_stale: bool, value: Value) -> bool {
        let function = self.input.function;
        let is_collected = function.has_references() && !is_stale && function.is_collected(value);
        let (content, entered) = slot.content(at, is_collected);
        self.claim_found((content.stale_if(is_stale), entered), value, at.node)
    }

    /// As `claim`, for a content that may be a slot on entry to `node`.
    #[inline(always)]
    fn claim_found(&mut self, (content, node): (Content, Node), value: Value, at: Node) -> bool {
        if !matches!(content.origin(), Origin::Slot(_)) {
            return self.claim(content, value, || at);
        }
        let (claim, home) = (Claim { content, node, value }, &mut self.homes[value.index()]);
        if home.node == node {
            if home.slot == content {
                return true;
            }
            if home.slot == Content::default() && !self.is_tentative {
                home.slot = content;
                self.pending.push(claim);
                return true;
            }
        }
        self.claim_in_full(claim, at)
    }
}
