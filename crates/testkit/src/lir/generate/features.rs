//! What one random function may contain.

use crate::lir::one_in;
use fastrand::Rng;

/// What may be drawn besides the features that every allocator has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extras {
    /// Classes of up to 64 registers, rather than 16.
    pub wide: bool,
    /// Operands that need consecutive registers.
    pub groups: bool,
    /// Registers that are parts of others.
    pub overlaps: bool,
}

impl Extras {
    /// None of them.
    pub const NONE: Self = Self { wide: false, groups: false, overlaps: false };
    /// All of them.
    pub const ALL: Self = Self { wide: true, groups: true, overlaps: true };

    /// Those of them that one seed has.
    pub(super) fn draw(self, random: &mut Rng) -> Self {
        let mut keep = |is_allowed: bool, rarity| is_allowed && one_in(random, rarity);
        Self {
            wide: keep(self.wide, 6),
            groups: keep(self.groups, 4),
            overlaps: keep(self.overlaps, 4),
        }
    }
}

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Each seed switches on a share of these, from none to all, so that a fault that needs
        /// two of them is not always hidden behind twenty others.
        #[derive(Clone, Copy, Debug)]
        pub(super) struct Features {
            $($(#[$doc])* pub(super) $name: bool,)*
        }

        impl Features {
            pub(super) fn new(random: &mut Rng) -> Self {
                let percent = [0, 10, 25, 25, 50, 50, 75, 100][random.usize(..8)];
                Self { $($name: random.u32(..100) < percent,)* }
            }
        }
    };
}

features! {
    any,
    stack,
    fixed,
    fixed_slots,
    /// `fixed` operands in reserved and scratch registers.
    fixed_reserved,
    /// Operands that name a reserved register and no value.
    reserved,
    subsets,
    ties,
    late_uses,
    early_defs,
    clobbers,
    /// Instructions with about as many operands as there are registers, or more.
    tight,
    state,
    constants,
    references,
    derived,
    terminator_defs,
    jump_operands,
    any_order,
    irreducible,
    critical_edges,
    doubled_edges,
    edges_to_entry,
    unreachable,
    frequencies,
    cold,
    labels,
    /// Instructions that are said to be calls or returns.
    flags,
}
