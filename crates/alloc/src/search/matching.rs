//! Gives each of some demands a register of its own, if that can be done.

use phinch_lir::limits::REGISTERS_PER_CLASS;

/// A bipartite matching between up to 256 demands and the registers of one class.
#[derive(Clone, Copy)]
pub(super) struct Matching {
    /// By register in `taken`: its demand, and the registers that the demand allows.
    owners: [(u8, u64); REGISTERS_PER_CLASS],
    taken: u64,
}

impl Matching {
    pub(super) const EMPTY: Self = Self { owners: [(0, 0); REGISTERS_PER_CLASS], taken: 0 };

    /// Adds a demand, moving others if need be. It takes one of `wished` if one is free.
    pub(super) fn add(&mut self, demand: usize, allowed: u64, wished: u64) -> bool {
        self.augment((demand as u8, allowed), wished, &mut 0)
    }

    /// Kuhn's augmenting path. Each level visits a new register, so it is at most 64 deep.
    fn augment(&mut self, owner: (u8, u64), wished: u64, visited: &mut u64) -> bool {
        let free = crate::palette::narrow(owner.1 & !self.taken, wished);
        let number = if free != 0 {
            free.trailing_zeros() as usize
        } else {
            loop {
                let unvisited = owner.1 & !*visited;
                if unvisited == 0 {
                    return false;
                }
                let number = unvisited.trailing_zeros() as usize;
                *visited |= 1 << number;
                if self.augment(self.owners[number], wished, visited) {
                    break number;
                }
            }
        };
        self.owners[number] = owner;
        self.taken |= 1 << number;
        true
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        let dropped = self.pairs().filter(|&(demand, _)| !is_kept(demand));
        self.taken &= !dropped.fold(0, |all, (_, number)| all | 1 << number);
    }

    /// Each demand, and the number of its register.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (usize, u8)> {
        let numbers = (0..REGISTERS_PER_CLASS as u8).filter(|number| self.taken >> number & 1 != 0);
        numbers.map(|number| (self.owners[usize::from(number)].0.into(), number))
    }
}
