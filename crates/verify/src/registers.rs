//! What each register holds: now, and at the end of each node that has been scanned.

use crate::Input;
use crate::content::Content;
use crate::flow::{Arrival, Node};
use alloc::vec::Vec;
use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Location, Register, RegisterSet};

/// Registers are saved and merged in rows, and only the rows that the allocation may write.
const ROW: usize = 16;
const ROWS: usize = Register::COUNT / ROW;
type Row = [Content; ROW];

/// Where a [merge](Content::merge) is made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Merge {
    pub(crate) join: Node,
    /// The register's place among the cells of a saved state.
    cell: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Registers {
    now: [Row; ROWS],
    rows: Vec<u8>,
    saved: Vec<Row>,
    /// By node: where its last state starts in `saved`.
    exits: Vec<u32>,
    /// Where `now` starts in `saved`, unless it `has_changed` since.
    current: u32,
    has_changed: bool,
    /// The first of each row of merges. A join has one for each of `rows`.
    merges: Vec<Merge>,
}

impl Registers {
    /// Starts on a function, with nothing in any register.
    pub(crate) fn reset(&mut self, Input { function, allocation }: Input<'_>) {
        // No register is written whose index has a bit that this lacks.
        let index = |at: Location| at.as_register().map_or(0, |it| it.index() as u32);
        let written = (allocation.locations.iter().map(|&it| index(it)))
            .chain(allocation.moves.iter().map(|it| index(it.to)))
            .chain(allocation.edge_moves.iter().map(|it| index(it.to)))
            .fold(0, |bits, index| bits | index);
        self.rows.clear();
        for row in 0..ROWS {
            if lanes(function.machine().registers(), row) != 0 {
                self.now[row] = [Content::NOTHING; ROW];
                if (row * ROW) as u32 & !written == 0 {
                    self.rows.push(row as u8);
                }
            }
        }
        self.saved.clear();
        self.exits.clear();
        self.merges.clear();
        self.has_changed = true;
    }

    #[inline(always)]
    pub(crate) fn get(&self, register: Register) -> Content {
        self.now.as_flattened()[register.index()]
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, register: Register, content: Content) {
        self.now.as_flattened_mut()[register.index()] = content;
        self.has_changed = true;
    }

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
        self.has_changed = true;
    }

    /// Takes the state in which `node` starts. `arrivals` are sorted, and the first is scanned.
    #[inline]
    pub(crate) fn enter(&mut self, node: Node, arrivals: &[Arrival]) {
        let [first, others @ ..] = arrivals else { return };
        self.current = self.exits[first.from.index()];
        for (&row, saved) in self.rows.iter().zip(&self.saved[self.current as usize..]) {
            self.now[usize::from(row) % ROWS] = *saved;
        }
        if let Some(last) = others.last() {
            self.join(node, others, last.from >= node);
        }
    }

    fn join(&mut self, join: Node, others: &[Arrival], has_back_edge: bool) {
        self.has_changed = true;
        for (place, &row) in self.rows.iter().enumerate() {
            let first = self.merge_count();
            self.merges.push(Merge { join, cell: (place * ROW) as u32 });
            let merges: Row = core::array::from_fn(|lane| Content::merge(first + lane));
            let now = &mut self.now[usize::from(row) % ROWS];
            if has_back_edge {
                *now = merges;
                continue;
            }
            for other in others {
                let saved = &self.saved[self.exits[other.from.index()] as usize + place];
                *now = core::array::from_fn(|lane| now[lane].meet(saved[lane], merges[lane]));
            }
        }
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self) {
        if core::mem::take(&mut self.has_changed) {
            self.current = self.saved.len() as u32;
            for &row in &self.rows {
                self.saved.push(self.now[usize::from(row) % ROWS]);
            }
        }
        self.exits.push(self.current);
    }

    /// One more than the highest index of a merge.
    #[inline]
    pub(crate) fn merge_count(&self) -> usize {
        self.merges.len() * ROW
    }

    pub(crate) fn join_count(&self) -> usize {
        self.merges.len() / self.rows.len().max(1)
    }

    #[inline]
    pub(crate) fn merge(&self, index: usize) -> Merge {
        let first = self.merges[index / ROW];
        Merge { cell: first.cell + (index % ROW) as u32, ..first }
    }

    /// What a predecessor of its join gives a merge.
    #[inline]
    pub(crate) fn input(&self, merge: Merge, from: Node) -> Content {
        self.saved.as_flattened()[self.exits[from.index()] as usize * ROW + merge.cell as usize]
    }
}

/// The members of a set that are in one row, as a mask.
#[inline]
fn lanes(set: &RegisterSet, row: usize) -> u32 {
    let class = Register::from_index((row * ROW) as u8).class();
    u32::from((set.mask(class) >> (row * ROW % REGISTERS_PER_CLASS)) as u16)
}
