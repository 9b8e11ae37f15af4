//! Finds registers by trial and eviction, where the complete search would back up for ever.
//!
//! Groups and overlapping registers make a packing problem, in which an early wrong choice shows only
//! much later. So here no choice is final. Each *piece*, a group or a lone demand, goes where it
//! evicts the least weight, and a piece gains weight whenever it is evicted. That nearly always finds an
//! answer if there is one, and cannot show that there is none.
//!
//! ```text
//! r0 r1 r2 r3
//!    a     b       the pair c has no room, and evicts a
//! c  c     b       a now weighs 2, and takes r2
//! ```

use crate::demands::Demand;
use crate::palette::{Palette, only, registers};
use crate::table::Span;
use alloc::vec::Vec;
use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Location, Register, RegisterSet};

/// The placements after which all start afresh, heaviest first.
const ROUND: usize = 500;
/// The rounds in which ties fall by chance alone.
const ROUNDS_OF_CHANCE: usize = 20;
/// What a piece is charged for each earlier try of the same start, which keeps it from going in circles.
const REPEAT: u64 = 3;

#[derive(Debug)]
struct Piece {
    demands: Span,
    /// The registers that its first demand may have, and how often it has had each.
    starts: u64,
    tries: [u16; REGISTERS_PER_CLASS],
    weight: u64,
}

#[derive(Debug, Default)]
pub(super) struct Repair {
    pieces: Vec<Piece>,
    /// The next to be placed is last.
    waiting: Vec<usize>,
    /// By piece: the starts at which the one being placed would evict it.
    clashes: Vec<u64>,
}

impl Repair {
    /// Gives `demands` locations in at most `placements` tries, and says whether it could.
    pub(super) fn run(
        &mut self,
        palette: &Palette,
        demands: &mut [Demand],
        placements: usize,
    ) -> bool {
        self.cut(demands);
        for turn in 0..placements {
            if turn % ROUND == 0 {
                self.start_afresh(demands);
            }
            let Some(index) = self.waiting.pop() else { break };
            let Some(start) = self.lightest_start(palette, demands, index, turn) else { break };
            for (other, rival) in self.pieces.iter_mut().enumerate() {
                if self.clashes[other] & start.bit() != 0 {
                    demands[rival.demands.range()].iter_mut().for_each(unplace);
                    rival.weight += 1;
                    self.waiting.push(other);
                }
            }
            let piece = &mut self.pieces[index];
            piece.tries[usize::from(start.number())] += 1;
            for (number, demand) in (start.number()..).zip(&mut demands[piece.demands.range()]) {
                demand.location = Register::new(start.class(), number).into();
            }
            if self.waiting.is_empty() {
                return true;
            }
        }
        false
    }

    fn cut(&mut self, demands: &mut [Demand]) {
        demands.sort_unstable_by_key(|demand| demand.position);
        self.pieces.clear();
        let mut first = 0;
        for members in
            demands.chunk_by(|left, right| left.group.is_some() && left.group == right.group)
        {
            let starts = (0..)
                .zip(members)
                .fold(!0, |all, (offset, it)| all & it.allowed.unbounded_shr(offset));
            let demands = Span::new(first, first + members.len());
            self.pieces.push(Piece { demands, starts, tries: [0; REGISTERS_PER_CLASS], weight: 1 });
            first += members.len();
        }
    }

    fn start_afresh(&mut self, demands: &mut [Demand]) {
        demands.iter_mut().for_each(unplace);
        self.waiting.clear();
        self.waiting.extend(0..self.pieces.len());
        self.waiting.sort_unstable_by_key(|&index| {
            let Piece { starts, weight, .. } = self.pieces[index];
            (starts.is_power_of_two(), weight, starts.count_zeros(), index)
        });
    }

    /// Also fills in `clashes`. `None` if every start would evict a piece that has no other place.
    fn lightest_start(
        &mut self,
        palette: &Palette,
        demands: &[Demand],
        index: usize,
        turn: usize,
    ) -> Option<Register> {
        let piece = &self.pieces[index];
        let members = &demands[piece.demands.range()];
        let (class, mut open) = (members[0].class, piece.starts);
        let mut evicted = [0; REGISTERS_PER_CLASS];
        self.clashes.clear();
        for rival in &self.pieces {
            let mut clashes = 0;
            for placed in &demands[rival.demands.range()] {
                for (offset, member) in (0..).zip(members) {
                    clashes |= closed_by(palette, placed, member).unbounded_shr(offset);
                }
            }
            if rival.starts.is_power_of_two() {
                open &= !clashes;
            }
            registers(class, clashes)
                .for_each(|it| evicted[usize::from(it.number())] += rival.weight);
            self.clashes.push(clashes);
        }
        // Ties fall differently at each turn, or the same few pieces could chase each other.
        let shuffled = |it: Register| {
            ((turn * 64 + it.index()) as u32)
                .wrapping_mul(0x9e37_79b9)
                .reverse_bits()
                .wrapping_mul(0x9e37_79b9)
        };
        let cost = |it: Register| match evicted[usize::from(it.number())] {
            0 => 0,
            weight => weight + REPEAT * u64::from(piece.tries[usize::from(it.number())]),
        };
        // Once chance has had many rounds, they fall to the start that takes the least from others.
        let is_thrifty = turn >= ROUNDS_OF_CHANCE * ROUND;
        let taken =
            |start| if is_thrifty { newly_taken(palette, demands, members, start) } else { 0 };
        registers(class, open).min_by_key(|&it| (cost(it), taken(it), shuffled(it)))
    }
}

/// How many registers `members` would take or overlap from `start`, but for those that have their values.
fn newly_taken(
    palette: &Palette,
    demands: &[Demand],
    members: &[Demand],
    start: Register,
) -> usize {
    let places = (start.number()..).map(|number| Register::new(start.class(), number));
    let is_new = |&(member, register): &(&Demand, Register)| {
        !demands.iter().any(|it| it.register() == Some(register) && it.value == member.value)
    };
    let own: RegisterSet = members.iter().zip(places).filter(is_new).map(|(_, it)| it).collect();
    (own | palette.shadow(own)).len()
}

fn unplace(demand: &mut Demand) {
    demand.location = Location::NONE;
}

/// The registers that `demand` cannot have because of where `placed` is.
fn closed_by(palette: &Palette, placed: &Demand, demand: &Demand) -> u64 {
    let Some(register) = placed.register() else { return 0 };
    let (ours, theirs) = (demand.role, placed.role);
    let mut closed = 0;
    if (ours.needs_early() && theirs.needs_early()) || (ours.needs_late() && theirs.needs_late()) {
        closed = palette.shadow(only(register)).mask(demand.class);
    }
    if placed.class == demand.class && placed.excludes(demand) {
        closed |= register.bit();
    }
    closed
}
