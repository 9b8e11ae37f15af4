//! What each register holds: now, and at the end of each node that has been scanned.

use crate::content::Content;
use crate::flow::{Arrival, Node};
use alloc::vec::Vec;
use phinch_lir::{Machine, Register, RegisterSet};

/// Registers are saved and merged in rows, and only the rows that the machine has.
const ROW: usize = 16;
const ROWS: usize = Register::COUNT / ROW;
type Row = [Content; ROW];

#[derive(Clone, Debug, Default)]
pub(crate) struct Registers {
    now: [Row; ROWS],
    /// The rows that the machine has, and each row's place among them.
    rows: Vec<u8>,
    places: [u8; ROWS],
    saved: Vec<Row>,
    /// By node: where its last state starts in `saved`.
    exits: Vec<u32>,
    /// Where `now` starts in `saved`, unless it `has_changed` since.
    current: u32,
    has_changed: bool,
    /// By the number that [`Content::merge`] takes.
    joins: Vec<Node>,
}

impl Registers {
    /// Starts on a function, with nothing in any register.
    pub(crate) fn reset(&mut self, machine: &Machine) {
        self.rows.clear();
        for class in machine.classes() {
            let first = Register::new(class, 0).index() / ROW;
            for row in first..first + 64 / ROW {
                if (machine.registers().mask(class) >> ((row - first) * ROW)) as u16 != 0 {
                    self.places[row] = self.rows.len() as u8;
                    self.rows.push(row as u8);
                    self.now[row] = [Content::NOTHING; ROW];
                }
            }
        }
        self.saved.clear();
        self.exits.clear();
        self.joins.clear();
        self.has_changed = true;
    }

    #[inline]
    pub(crate) fn get(&self, register: Register) -> Content {
        self.now.as_flattened()[register.index()]
    }

    #[inline]
    pub(crate) fn set(&mut self, register: Register, content: Content) {
        self.now.as_flattened_mut()[register.index()] = content;
        self.has_changed = true;
    }

    pub(crate) fn clobber(&mut self, registers: &RegisterSet) {
        registers.iter().for_each(|register| self.set(register, Content::NOTHING));
    }

    /// Runs the collector, which updates only the `listed` registers of the first class.
    pub(crate) fn collect(&mut self, listed: u64) {
        for &row in self.rows.iter().take_while(|&&row| usize::from(row) < 64 / ROW) {
            let omitted = !(listed >> (usize::from(row) * ROW)) as u32;
            for (lane, content) in self.now[usize::from(row) % ROWS].iter_mut().enumerate() {
                *content = content.stale_if(omitted & (1 << lane) != 0);
            }
        }
        self.has_changed = true;
    }

    /// Takes the state in which `node` starts. `arrivals` are sorted, and the first is scanned.
    #[inline]
    pub(crate) fn enter(&mut self, node: Node, arrivals: &[Arrival]) {
        let [first, others @ ..] = arrivals else { return };
        let state = self.exits[first.from.index()];
        if state != self.current {
            self.current = state;
            for (&row, saved) in self.rows.iter().zip(&self.saved[state as usize..]) {
                self.now[usize::from(row) % ROWS] = *saved;
            }
        }
        if let Some(last) = others.last() {
            self.join(node, others, last.from >= node);
        }
    }

    fn join(&mut self, node: Node, others: &[Arrival], has_back_edge: bool) {
        let join = self.joins.len();
        self.joins.push(node);
        self.has_changed = true;
        for (place, &row) in self.rows.iter().enumerate() {
            let row = usize::from(row) % ROWS;
            let merges: Row = core::array::from_fn(|lane| Content::merge(join, row * ROW + lane));
            if has_back_edge {
                self.now[row] = merges;
                continue;
            }
            let mut met = self.now[row];
            for other in others {
                let saved = &self.saved[self.exits[other.from.index()] as usize + place];
                met = core::array::from_fn(|lane| met[lane].meet(saved[lane], merges[lane]));
            }
            self.now[row] = met;
        }
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self) {
        if core::mem::take(&mut self.has_changed) {
            self.current = self.saved.len() as u32;
            self.saved.extend(self.rows.iter().map(|&row| self.now[usize::from(row) % ROWS]));
        }
        self.exits.push(self.current);
    }

    /// What `register` holds when `node` ends.
    #[inline]
    pub(crate) fn at_exit(&self, node: Node, register: Register) -> Content {
        let place = usize::from(self.places[register.index() / ROW]);
        self.saved[self.exits[node.index()] as usize + place][register.index() % ROW]
    }

    #[inline]
    pub(crate) fn joins(&self) -> &[Node] {
        &self.joins
    }
}
