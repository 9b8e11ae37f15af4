//! The contents of the registers at one point, in rows of sixteen that are copied and compared whole.
//!
//! Most code uses the registers of one row, so saving a block's end, or finding what two edges agree
//! on, takes a few vector instructions and no loop of unpredictable length.

use core::ops::{Index, IndexMut};
use phinch_lir::{Register, RegisterSet, Value};

const LANES: usize = 16;
const GROUPS: usize = Register::COUNT / LANES;

/// The value in a register, and whether its home lacks it.
#[derive(Clone, Copy, Debug, Default)]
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
pub(crate) struct Group(u8);

impl Group {
    #[inline]
    pub(crate) fn of(register: Register) -> Self {
        Self((register.index() / LANES * LANES) as u8)
    }

    /// Those that have any of `registers`.
    pub(crate) fn covering(registers: RegisterSet) -> impl Iterator<Item = Self> {
        let all = (0..GROUPS).map(|index| Self((index * LANES) as u8));
        all.filter(move |group| group.part_of(&registers) != 0)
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
pub(crate) struct Holders([[Holder; LANES]; GROUPS]);

impl Holders {
    pub(crate) const NONE: Self = Self([[Holder(0); LANES]; GROUPS]);

    #[inline(always)]
    pub(crate) fn save(&self, group: Group, lanes: u32) -> Row {
        Row { holders: self.0[group.index()], lanes, group }
    }

    #[inline(always)]
    pub(crate) fn restore(&mut self, row: &Row) {
        self.0[row.group.index()] = row.holders;
    }

    /// The lanes in which `row` has the same value. Those become dirty where it is; the others are
    /// left meaningless.
    #[inline(always)]
    fn absorb(&mut self, row: &Row) -> u32 {
        let own = &mut self.0[row.group.index()];
        let same = lanes_where(|lane| own[lane].value() == row.holders[lane].value());
        for (own, other) in own.iter_mut().zip(&row.holders) {
            own.0 |= other.0 & Holder::DIRTY;
        }
        same & row.lanes
    }
}

/// The registers in which several edges bring the same value.
pub(crate) struct Agreement {
    lanes: [u32; GROUPS],
    /// A bit for each group that every edge has a row of.
    groups: u32,
}

impl Agreement {
    pub(crate) const ALL: Self = Self { lanes: [u32::MAX; GROUPS], groups: u32::MAX };

    /// Takes in one more edge. `holders` become dirty wherever it is.
    #[inline(always)]
    pub(crate) fn narrow(&mut self, holders: &mut Holders, rows: &[Row]) {
        let mut groups = 0;
        for row in rows {
            self.lanes[row.group.index()] &= holders.absorb(row);
            groups |= 1 << row.group.index();
        }
        self.groups &= groups;
    }

    #[inline(always)]
    pub(crate) fn lanes(&self, group: Group) -> u32 {
        self.lanes[group.index()] & (self.groups >> group.index() & 1).wrapping_neg()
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
    pub(crate) lanes: u32,
    pub(crate) group: Group,
}

impl Row {
    pub(crate) fn empty(group: Group) -> Self {
        Self { group, ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn holder(&self, lane: u32) -> Holder {
        self.holders[lane as usize % LANES]
    }

    /// `register` must be of its group.
    pub(crate) fn insert(&mut self, register: Register, holder: Holder) {
        self.holders[register.index() % LANES] = holder;
        self.lanes |= 1 << (register.index() % LANES);
    }

    #[inline(always)]
    pub(crate) fn index(&self) -> RowIndex {
        let first = u32::from(self.group.0) | RowIndex::FOUND;
        let answer = |lane: usize| {
            let answer = self.holders[lane].0 & Holder::DIRTY | first | lane as u32;
            answer & u32::from(self.lanes & 1 << lane != 0).wrapping_neg()
        };
        RowIndex {
            values: self.holders.map(|holder| holder.0 & !Holder::DIRTY),
            answers: core::array::from_fn(answer),
        }
    }
}

/// A row, laid out so that a few vector instructions find a value in it.
pub(crate) struct RowIndex {
    values: [u32; LANES],
    /// By lane: its register, whether it is dirty, and `FOUND`; or 0 if it holds nothing.
    answers: [u32; LANES],
}

impl RowIndex {
    const FOUND: u32 = 1 << 8;

    /// Whether a register holds `value`, which one, and whether it is dirty there.
    #[inline(always)]
    pub(crate) fn find(&self, value: Value) -> (bool, Register, bool) {
        let matches = |lane: usize| u32::from(self.values[lane] == value.index() as u32);
        let answer =
            (0..LANES).fold(0, |all, it| all | matches(it).wrapping_neg() & self.answers[it]);
        (answer != 0, Register::from_index(answer as u8), answer & Holder::DIRTY != 0)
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
