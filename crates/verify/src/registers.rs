//! What each register holds: now, and at the end of each node that has been scanned.

use crate::content::Content;
use crate::flow::{Arrival, Node};
use crate::input::{Input, push};
use alloc::vec::Vec;
use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Location, Machine, Register, RegisterSet};

/// Registers are saved and merged in rows, and only the rows that the allocation may write.
pub(crate) const ROW: usize = 16;
const ROWS: usize = Register::COUNT / ROW;
type Row = [Content; ROW];

/// Where a [merge](Content::merge) is made.
#[derive(Clone, Copy, Debug)]
struct Merge {
    join: Node,
    /// Of its row, among those that are saved.
    place: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Registers {
    now: [Row; ROWS],
    /// The first is always row 0, which is often all.
    rows: Vec<u8>,
    /// By place in `rows`, and then by node: the state in which the node ends.
    saved: Vec<Row>,
    nodes: usize,
    /// The first of each row of merges. A join has one for each of `rows`.
    merges: Vec<Merge>,
}

impl Registers {
    /// Starts on a function, with nothing in any register.
    pub(crate) fn reset(&mut self, Input { function, allocation }: Input<'_>, nodes: usize) {
        // No register is written whose index has a bit that this lacks.
        let index = |at: Location| at.as_register().map_or(0, |it| it.index() as u32);
        let written = (allocation.locations.iter().map(|&it| index(it)))
            .chain(allocation.moves.iter().map(|it| index(it.to)))
            .chain(allocation.edge_moves.iter().map(|it| index(it.to)))
            .fold(0, |bits, index| bits | index);
        self.nodes = nodes;
        self.now[0] = [Content::NOTHING; ROW];
        self.rows.clear();
        self.rows.push(0);
        for row in 1..ROWS {
            if lanes(function.machine().registers(), row) != 0 {
                self.now[row] = [Content::NOTHING; ROW];
                if (row * ROW) as u32 & !written == 0 {
                    self.rows.push(row as u8);
                }
            }
        }
        if self.saved.len() < nodes * self.rows.len() {
            self.saved.resize(nodes * self.rows.len(), [Content::NOTHING; ROW]);
        }
        self.merges.clear();
    }

    #[inline(always)]
    pub(crate) fn get(&self, register: Register) -> Content {
        self.now.as_flattened()[register.index()]
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, register: Register, content: Content) {
        self.now.as_flattened_mut()[register.index()] = content;
    }

    /// As `set`, for a register that others may overlap.
    #[inline]
    pub(crate) fn overwrite(&mut self, machine: &Machine, register: Register, content: Content) {
        if machine.has_overlaps() {
            self.clobber(machine.overlaps(register));
        }
        self.set(register, content);
    }

    #[inline]
    pub(crate) fn clobber(&mut self, registers: &RegisterSet) {
        self.update(registers, |content, is_in| if is_in { Content::NOTHING } else { content });
    }

    /// Runs the collector, which updates only the `listed` registers.
    pub(crate) fn collect(&mut self, listed: &RegisterSet) {
        self.update(listed, |content, is_listed| content.stale_if(!is_listed));
    }

    #[inline(always)]
    fn update(&mut self, set: &RegisterSet, change: impl Fn(Content, bool) -> Content) {
        for &row in &self.rows {
            let row = usize::from(row) % ROWS;
            let (members, old) = (lanes(set, row), self.now[row]);
            self.now[row] =
                core::array::from_fn(|lane| change(old[lane], members & 1 << lane != 0));
        }
    }

    /// Takes the state in which `node` starts. `arrivals` are sorted, and the first is scanned.
    #[inline]
    pub(crate) fn enter(&mut self, node: Node, arrivals: &[Arrival]) {
        let [first, others @ ..] = arrivals else { return };
        self.now[0] = self.saved[first.from.index()];
        for place in 1..self.rows.len() {
            self.now[usize::from(self.rows[place]) % ROWS] =
                self.saved[place * self.nodes + first.from.index()];
        }
        if let Some(last) = others.last() {
            self.join(node, others, last.from >= node);
        }
    }

    fn join(&mut self, join: Node, others: &[Arrival], has_back_edge: bool) {
        for (place, &row) in self.rows.iter().enumerate() {
            let first = self.merge_count();
            push(&mut self.merges, Merge { join, place: place as u32 });
            let merges: Row = core::array::from_fn(|lane| Content::merge(first + lane));
            let now = &mut self.now[usize::from(row) % ROWS];
            if has_back_edge {
                *now = merges;
                continue;
            }
            for other in others {
                let saved = &self.saved[place * self.nodes + other.from.index()];
                *now = core::array::from_fn(|lane| now[lane].meet(saved[lane], merges[lane]));
            }
        }
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self, node: Node) {
        self.saved[node.index()] = self.now[0];
        for place in 1..self.rows.len() {
            self.saved[place * self.nodes + node.index()] =
                self.now[usize::from(self.rows[place]) % ROWS];
        }
    }

    /// One more than the highest index of a merge.
    #[inline]
    pub(crate) fn merge_count(&self) -> usize {
        self.merges.len() * ROW
    }

    pub(crate) fn join_count(&self) -> usize {
        self.merges.len() / self.rows.len()
    }

    /// The join of each run of [`ROW`] merges.
    pub(crate) fn joins(&self) -> impl Iterator<Item = Node> {
        self.merges.iter().map(|it| it.join)
    }

    /// What each predecessor of its join gives the merge with this index.
    #[inline]
    pub(crate) fn inputs(&self, index: usize) -> impl Fn(Node) -> Content {
        let saved = &self.saved[self.merges[index / ROW].place as usize * self.nodes..];
        move |from| saved[from.index()][index % ROW]
    }

    pub(crate) fn join_of(&self, index: usize) -> Node {
        self.merges[index / ROW].join
    }
}

/// The members of a set that are in one row, as a mask.
#[inline]
fn lanes(set: &RegisterSet, row: usize) -> u32 {
    let class = Register::from_index((row * ROW) as u8).class();
    u32::from((set.mask(class) >> (row * ROW % REGISTERS_PER_CLASS)) as u16)
}
