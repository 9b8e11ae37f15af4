//! The contents of the registers at one point, in rows of sixteen that are copied and compared whole.
//!
//! Most code uses the registers of one row, so saving a block's end, or finding what two edges agree
//! on, takes a few vector instructions and no loop of unpredictable length.

use core::ops::{Index, IndexMut};
use phinch_lir::{Register, RegisterSet, Value};

const LANES: usize = 16;
const BANKS: usize = Register::COUNT / LANES;

/// The value in a register, and whether its home lacks it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Holder(u32);

impl Holder {
    const DIRTY: u32 = 1 << 31;

    #[inline]
    pub(crate) fn new(value: Value, is_dirty: bool) -> Self {
        Self(value.index() as u32 | (u32::from(is_dirty) * Self::DIRTY))
    }

    #[inline]
    pub(crate) fn value(self) -> Value {
        Value::new((self.0 & !Self::DIRTY) as usize)
    }

    #[inline]
    pub(crate) fn is_dirty(self) -> bool {
        self.0 & Self::DIRTY != 0
    }

    #[inline]
    pub(crate) fn set_dirty(&mut self, is_dirty: bool) {
        *self = Self::new(self.value(), is_dirty);
    }
}

/// Sixteen registers of one class, named by the index of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bank(u8);

impl Bank {
    #[inline]
    pub(crate) fn of(register: Register) -> Self {
        Self((register.index() / LANES * LANES) as u8)
    }

    /// Those that have any of `registers`.
    pub(crate) fn covering(registers: RegisterSet) -> impl Iterator<Item = Self> {
        let all = (0..BANKS).map(|index| Self((index * LANES) as u8));
        all.filter(move |bank| bank.part_of(&registers) != 0)
    }

    #[inline(always)]
    pub(crate) fn register(self, lane: u32) -> Register {
        Register::from_index(self.0 | lane as u8)
    }

    /// A bit for each lane that is in `registers`.
    #[inline(always)]
    pub(crate) fn part_of(self, registers: &RegisterSet) -> u32 {
        let first = self.register(0);
        u32::from((registers.mask(first.class()) >> first.number()) as u16)
    }

    #[inline(always)]
    pub(crate) fn add_to(self, registers: &mut RegisterSet, lanes: u32) {
        let (class, shift) = (self.register(0).class(), self.register(0).number());
        registers.set_mask(class, registers.mask(class) | u64::from(lanes) << shift);
    }

    #[inline(always)]
    pub(crate) fn remove_from(self, registers: &mut RegisterSet, lanes: u32) {
        let (class, shift) = (self.register(0).class(), self.register(0).number());
        registers.set_mask(class, registers.mask(class) & !(u64::from(lanes) << shift));
    }

    #[inline(always)]
    fn index(self) -> usize {
        usize::from(self.0) / LANES
    }
}

/// The holder of every register. Which of them mean anything is kept apart.
#[derive(Debug)]
pub(crate) struct Holders([[Holder; LANES]; BANKS]);

impl Holders {
    pub(crate) const NONE: Self = Self([[Holder(0); LANES]; BANKS]);

    #[inline(always)]
    pub(crate) fn save(&self, bank: Bank, lanes: u32) -> Row {
        Row { holders: self.0[bank.index()], lanes: lanes as u16, bank }
    }

    #[inline(always)]
    pub(crate) fn restore(&mut self, row: &Row) {
        self.0[row.bank.index()] = row.holders;
    }

    /// The lanes in which `row` has the same value. Those become dirty where it is; the others are
    /// left meaningless.
    #[inline(always)]
    fn absorb(&mut self, row: &Row) -> u32 {
        let own = &mut self.0[row.bank.index()];
        let same = lanes_where(|lane| own[lane].value() == row.holders[lane].value());
        for (own, other) in own.iter_mut().zip(&row.holders) {
            own.0 |= other.0 & Holder::DIRTY;
        }
        same & row.lanes()
    }
}

/// The registers in which several edges bring the same value.
pub(crate) struct Agreement {
    lanes: [u32; BANKS],
    /// A bit for each bank that every edge has a row of.
    banks: u32,
}

impl Agreement {
    pub(crate) const ALL: Self = Self { lanes: [u32::MAX; BANKS], banks: u32::MAX };

    /// Takes in one more edge. `holders` become dirty wherever it is.
    #[inline(always)]
    pub(crate) fn narrow(&mut self, holders: &mut Holders, rows: &[Row]) {
        let mut banks = 0;
        for row in rows {
            self.lanes[row.bank.index()] &= holders.absorb(row);
            banks |= 1 << row.bank.index();
        }
        self.banks &= banks;
    }

    #[inline(always)]
    pub(crate) fn lanes(&self, bank: Bank) -> u32 {
        self.lanes[bank.index()] & (self.banks >> bank.index() & 1).wrapping_neg()
    }
}

impl Index<Register> for Holders {
    type Output = Holder;

    #[inline(always)]
    fn index(&self, register: Register) -> &Holder {
        &self.0.as_flattened()[register.index()]
    }
}

impl IndexMut<Register> for Holders {
    #[inline(always)]
    fn index_mut(&mut self, register: Register) -> &mut Holder {
        &mut self.0.as_flattened_mut()[register.index()]
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    holders: [Holder; LANES],
    /// A bit for each register that holds a value.
    lanes: u16,
    pub(crate) bank: Bank,
}

impl Row {
    pub(crate) fn empty(bank: Bank) -> Self {
        Self { bank, ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> u32 {
        self.lanes.into()
    }

    #[inline(always)]
    pub(crate) fn holder(&self, lane: u32) -> Holder {
        self.holders[lane as usize % LANES]
    }

    /// `register` must be of its bank.
    pub(crate) fn insert(&mut self, register: Register, holder: Holder) {
        self.holders[register.index() % LANES] = holder;
        self.lanes |= 1 << (register.index() % LANES);
    }
}

/// Written so that it compiles to vector instructions.
#[inline(always)]
fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |all, lane| all | (u32::from(test(lane)).wrapping_neg() & 1 << lane))
}

/// The numbers of the bits that are set.
#[inline(always)]
pub(crate) fn each_lane(mut lanes: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros());
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}
