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
use crate::flow::{Flow, Node};
use crate::scan::{Doubt, Scan, TiedReference};
use crate::timeline::Point;
use crate::{Input, lists};
use alloc::vec::Vec;
use phinch_lir::{Definition, Instruction, Value};

/// Why the proof ended early.
pub(crate) enum Stop {
    Misread(Doubt),
    Unrooted { instruction: Instruction, operand: usize },
    OutOfPatience,
}

/// How many edges slots may be followed along before a better order of blocks is worth its price.
pub(crate) fn patience(input: Input<'_>) -> usize {
    lists::size(input) + input.function.edge_count()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Proof {
    claims: Claims,
    /// By value, for parameters only: its position among its block's.
    positions: Vec<u32>,
}

impl Proof {
    pub(crate) fn run(
        &mut self,
        input: Input<'_>,
        flow: &Flow,
        scan: &Scan,
        patience: usize,
    ) -> Result<(), Stop> {
        let function = input.function;
        if self.positions.len() < function.value_count() {
            self.positions.resize(function.value_count(), 0);
        }
        for &block in function.blocks() {
            for (position, parameter) in function.parameters(block).iter().enumerate() {
                self.positions[parameter.index()] = position as u32;
            }
        }
        self.claims.reset(scan.doubts().len() * 2);
        let (claims, positions) = (&mut self.claims, &self.positions[..]);
        let mut prover = Prover { input, flow, scan, claims, positions, steps: 0 };
        for &doubt in scan.doubts() {
            if !prover.prove(doubt.content, doubt.value, doubt.node) {
                return Err(Stop::Misread(doubt));
            }
            if prover.steps > patience {
                return Err(Stop::OutOfPatience);
            }
        }
        match scan.tied_references().iter().find(|tied| !prover.is_rooted(tied)) {
            Some(tied) => Err(Stop::Unrooted { instruction: tied.at, operand: tied.operand }),
            None => Ok(()),
        }
    }
}

struct Prover<'a> {
    input: Input<'a>,
    flow: &'a Flow,
    scan: &'a Scan,
    claims: &'a mut Claims,
    positions: &'a [u32],
    /// The edges along which a slot was followed for a value that is no parameter there.
    steps: usize,
}

impl Prover<'_> {
    /// Whether the map lists a tied reference under another of its names.
    fn is_rooted(&mut self, tied: &TiedReference) -> bool {
        let roots = self.scan.roots(tied).iter();
        roots.filter(|(location, _)| *location != tied.location).any(|&(_, content)| {
            let proved = self.claims.len();
            let is_root = self.prove(content, tied.value, tied.node);
            if !is_root {
                self.claims.truncate(proved);
            }
            is_root
        })
    }

    /// Whether `content`, which some location holds in `node`, is `value` on every path.
    #[inline]
    fn prove(&mut self, content: Content, value: Value, node: Node) -> bool {
        let mut next = self.claims.len();
        if !self.claim((content, Node::START), value, node) {
            return false;
        }
        while let Some(claim) = self.claims.get(next) {
            if !self.reduce(claim) {
                return false;
            }
            next += 1;
        }
        true
    }

    /// Notes what must be true for `content` to be `value` in node `at`; false if it cannot be.
    /// `entered` is the node that goes with a content from [`Content::slot`].
    #[inline]
    fn claim(&mut self, (content, entered): (Content, Node), value: Value, at: Node) -> bool {
        let function = self.input.function;
        let content = content.fresh().stale_if(content.is_stale() && function.is_collected(value));
        if content == Content::value(value) {
            return true;
        }
        let home = self.home(value);
        let node = match content.origin() {
            Origin::Merge(join, _) => self.scan.registers.joins()[join],
            Origin::Load(index) => self.scan.timeline.load(index).at.node,
            Origin::Slot(_) => entered,
            Origin::Nothing => return false,
            // Only a parameter of a later block can be another name for it.
            Origin::Value(other) => match function.definition(other) {
                Definition::Result(block) if self.flow.graph.node(block) >= home => return false,
                _ if home == Node::START => return false,
                _ => Node::START,
            },
        };
        // Claims say nothing of where they were made, so this is the place to see that a parameter
        // exists here at all. In the other case the claim itself proves it.
        if home > node && !self.flow.tree.dominates(home, at) {
            return false;
        }
        self.claims.add(Claim { content, node, value });
        true
    }

    /// Replaces a claim by those that it rests on; false if one of them cannot be true.
    #[inline]
    fn reduce(&mut self, Claim { content, node, value }: Claim) -> bool {
        let Self { input: Input { function, .. }, flow, scan, positions, .. } = *self;
        let home = self.home(value);
        let incoming = |edge| match home >= node {
            true => function.arguments(edge)[positions[value.index()] as usize],
            false => value,
        };
        let is_stale = content.is_stale();
        let mut arrivals = flow.graph.arrivals(home.max(node)).iter();
        match content.origin() {
            Origin::Merge(_, register) if home <= node => arrivals.all(|arrival| {
                let left = scan.registers.at_exit(arrival.from, register).stale_if(is_stale);
                self.claim((left, Node::START), incoming(arrival.edge), arrival.from)
            }),
            Origin::Slot(slot) if home <= node => {
                self.steps += if home < node { arrivals.len() } else { 0 };
                arrivals.all(|arrival| {
                    let exit = scan.timeline.exit(arrival.from);
                    self.claim_slot(slot, exit, is_stale, incoming(arrival.edge))
                })
            }
            Origin::Load(index) if home <= node => {
                let load = scan.timeline.load(index);
                load.class == function.class(value)
                    && self.claim_slot(load.slot, load.at, is_stale, value)
            }
            _ => arrivals.all(|it| self.claim((content, node), incoming(it.edge), it.from)),
        }
    }

    #[inline]
    fn claim_slot(&mut self, slot: u32, at: Point, is_stale: bool, value: Value) -> bool {
        let is_collected = !is_stale && self.input.function.is_collected(value);
        let tables = (&self.scan.slots, &self.flow.tree);
        let (content, entered) = self.scan.timeline.content(tables, slot, at, is_collected);
        self.claim((content.stale_if(is_stale), entered), value, at.node)
    }

    /// The node that `value` is a parameter of, or else the start.
    #[inline]
    fn home(&self, value: Value) -> Node {
        match self.input.function.definition(value) {
            Definition::Parameter(block) => self.flow.graph.node(block),
            _ => Node::START,
        }
    }
}
