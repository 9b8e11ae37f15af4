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
use phinch_lir::{Definition, Edge, Instruction, Value};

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

/// The block that a value is a parameter of, and its position there. Any other has the start.
#[derive(Clone, Copy, Debug, Default)]
struct Home {
    node: Node,
    position: u32,
}

/// In `Proof::names`: no claim yet.
const UNNAMED: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub(crate) struct Proof {
    /// By value.
    homes: Vec<Home>,
    /// Nearly every merge and load has one name. This has the first, by merge and then by load;
    /// `claims` has all the other claims.
    names: Vec<u32>,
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
        self.reset(input, flow, scan);
        let Self { homes, names, claims, pending } = self;
        let (merge_names, load_names) = names.split_at_mut(scan.registers.merge_count());
        let mut prover = Prover {
            input,
            flow,
            scan,
            homes,
            merge_names,
            load_names,
            claims,
            pending,
            steps: 0,
            is_tentative: false,
        };
        for &doubt in scan.doubts() {
            if !prover.prove(doubt.content, doubt.value, doubt.node) {
                return Err(Stop::Misread(doubt));
            }
            if prover.steps > patience {
                return Err(Stop::OutOfPatience);
            }
        }
        prover.is_tentative = true;
        match scan.tied_references().iter().find(|tied| !prover.is_rooted(tied)) {
            Some(tied) => Err(Stop::Unrooted { instruction: tied.at, operand: tied.operand }),
            None => Ok(()),
        }
    }

    fn reset(&mut self, Input { function, .. }: Input<'_>, flow: &Flow, scan: &Scan) {
        self.homes.clear();
        self.homes.resize(function.value_count(), Home::default());
        for &block in function.blocks() {
            for (parameter, position) in function.parameters(block).iter().zip(0..) {
                self.homes[parameter.index()] = Home { node: flow.graph.node(block), position };
            }
        }
        self.names.clear();
        self.names.resize(scan.registers.merge_count() + scan.timeline.load_count(), UNNAMED);
        self.claims.reset(scan.timeline.load_count() / 2);
        self.pending.clear();
    }
}

struct Prover<'a> {
    input: Input<'a>,
    flow: &'a Flow,
    scan: &'a Scan,
    homes: &'a [Home],
    merge_names: &'a mut [u32],
    load_names: &'a mut [u32],
    claims: &'a mut Claims,
    pending: &'a mut Vec<Claim>,
    /// The edges along which a slot was followed for a value that is no parameter there.
    steps: usize,
    /// Whether new claims may have to be taken back, which only `claims` can do.
    is_tentative: bool,
}

impl Prover<'_> {
    /// Whether the map lists a tied reference under another of its names.
    #[inline(never)]
    fn is_rooted(&mut self, tied: &TiedReference) -> bool {
        let roots = self.scan.roots(tied).iter();
        roots.filter(|(location, _)| *location != tied.location).any(|&(_, content)| {
            let proved = self.claims.len();
            let is_root = self.prove(content, tied.value, tied.node);
            if !is_root {
                self.claims.truncate(proved);
                self.pending.clear();
            }
            is_root
        })
    }

    /// Whether `content`, which some location holds in `node`, is `value` on every path.
    #[inline(always)]
    fn prove(&mut self, content: Content, value: Value, node: Node) -> bool {
        self.claim(content, value, node) && (self.pending.is_empty() || self.reduce_all())
    }

    /// Notes what must be true for `content` to be `value` in node `at`; false if it cannot be.
    #[inline(always)]
    fn claim(&mut self, mut content: Content, value: Value, at: Node) -> bool {
        if content.is_stale() && !self.input.function.is_collected(value) {
            content = content.fresh();
        }
        if content == Content::value(value) {
            return true;
        }
        let name = Content::value(value).stale_if(content.is_stale()).bits();
        let (known, node) = match content.origin() {
            Origin::Merge(index) if self.merge_names[index] == name => return true,
            Origin::Merge(index) => {
                (&mut self.merge_names[index], self.scan.registers.merge(index).join)
            }
            Origin::Load(index) if self.load_names[index] == name => return true,
            Origin::Load(index) => {
                (&mut self.load_names[index], self.scan.timeline.load(index).at.node)
            }
            Origin::Value(other) => return self.claim_alias(content, other, value, at),
            _ => return false,
        };
        let claim = Claim { content, node, value };
        if *known != UNNAMED || self.homes[value.index()].node > node || self.is_tentative {
            return self.claim_in_full(claim, at);
        }
        *known = name;
        self.pending.push(claim);
        true
    }

    /// Only a parameter of a later block can be another name for a result or a constant.
    #[inline(never)]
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
        let Claim { content, node, value } = claim;
        let Self { input: Input { function, .. }, flow, scan, .. } = *self;
        let (home, is_stale) = (self.homes[value.index()], content.is_stale());
        let argument = |edge: Edge| function.arguments(edge)[home.position as usize];
        let incoming = |edge| if home.node == node { argument(edge) } else { value };
        match content.origin() {
            _ if home.node > node => flow.graph.arrivals(home.node).iter().all(|arrival| {
                let value = argument(arrival.edge);
                self.claim_found((content, node), value, arrival.from)
            }),
            Origin::Merge(index) => {
                let merge = scan.registers.merge(index);
                for arrival in flow.graph.arrivals(node) {
                    let input = scan.registers.input(merge, arrival.from).stale_if(is_stale);
                    if !self.claim(input, incoming(arrival.edge), arrival.from) {
                        return false;
                    }
                }
                true
            }
            Origin::Load(index) => {
                let load = scan.timeline.load(index);
                load.class == function.class(value)
                    && self.claim_slot(load.slot, load.at, is_stale, value)
            }
            Origin::Slot(slot) => {
                let arrivals = flow.graph.arrivals(node);
                self.steps += if home.node < node { arrivals.len() } else { 0 };
                arrivals.iter().all(|arrival| {
                    let exit = scan.timeline.exit(arrival.from);
                    self.claim_slot(slot, exit, is_stale, incoming(arrival.edge))
                })
            }
            Origin::Nothing | Origin::Value(_) => false,
        }
    }

    #[inline(never)]
    fn claim_slot(&mut self, slot: u32, at: Point, is_stale: bool, value: Value) -> bool {
        let is_collected = !is_stale && self.input.function.is_collected(value);
        let tables = (&self.scan.slots, &self.flow.tree);
        let (content, entered) = self.scan.timeline.content(tables, slot, at, is_collected);
        self.claim_found((content.stale_if(is_stale), entered), value, at.node)
    }

    /// As `claim`, for a content that may be a slot on entry to `node`.
    #[inline(always)]
    fn claim_found(&mut self, (content, node): (Content, Node), value: Value, at: Node) -> bool {
        match content.origin() {
            Origin::Slot(_) => self.claim_in_full(Claim { content, node, value }, at),
            _ => self.claim(content, value, at),
        }
    }
}
