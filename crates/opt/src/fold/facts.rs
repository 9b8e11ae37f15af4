//! What is known of each value at the point that the walk has reached.
//!
//! Equal values share a *leader*, the first of them, and facts are kept with it. A value may also
//! have a *replacement*, which its uses get instead. Some values keep their own instruction although
//! they have a leader, because they are cheaper to compute again than to keep in a register.

use phinch_hir::{Comparison, Definition, Function, Repr, Type, Value};

use super::table::{Key, ScopedTable, Topic, number};
use crate::place::Knowledge;
use crate::range::{Orders, Range};
use crate::side::{NONE, Side};

/// How many links of a chain `a < b <= c` a comparison follows.
const CEILINGS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Fact {
    pub(super) range: Range,
    pub(super) leader: Value,
    /// A leader that this integer is no greater than; or else the value itself.
    ceiling: Value,
    is_below_ceiling: bool,
    /// How many values have been renamed, one to the next, to reach this one.
    renamings: u8,
    /// Whether it may be computed from the `address` of a mortal object.
    pub(super) is_raw: bool,
    /// The visit of the block that computes it, once the walk has been there.
    pub(super) visit: u32,
}

impl Fact {
    #[inline]
    fn new(value: Value, range: Range, visit: u32) -> Self {
        Self {
            range,
            leader: value,
            ceiling: value,
            is_below_ceiling: false,
            renamings: 0,
            is_raw: false,
            visit,
        }
    }
}

/// How much was known on entering a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    entries: u32,
    narrowed: u32,
    renamed: u32,
}

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) of: Side<Value, Fact>,
    replacements: Side<Value, Value>,
    pub(super) table: ScopedTable,
    /// The facts that a test has overwritten.
    narrowed: Vec<(Value, Fact)>,
    /// The values that are replaced only below a guard.
    renamed: Vec<Value>,
    types: Vec<Type>,
    /// Whether some value has no members, and whether some value is an object.
    pub(super) has_bottom: bool,
    pub(super) has_objects: bool,
}

impl Facts {
    pub(super) fn reset(&mut self, func: &Function) {
        self.table.reset(func.inst_count());
        self.narrowed.clear();
        self.renamed.clear();
        self.types.clear();
        self.replacements.items.clear();
        self.of.items.clear();
        (self.has_bottom, self.has_objects) = (false, false);
        self.catch_up(func);
    }

    /// Makes room for the values that are new.
    pub(super) fn catch_up(&mut self, func: &Function) {
        let values = (self.of.items.len()..func.value_count()).map(Value::new);
        self.replacements.items.extend(values.clone());
        let table = &mut self.table;
        let (mut has_bottom, mut has_objects) = (false, false);
        self.of.items.extend(values.map(|value| {
            let ty = func.ty(value);
            has_bottom |= ty.is_bottom();
            has_objects |= ty.repr() == Some(Repr::Object);
            let fact = Fact::new(value, Range::of_type(ty), NONE);
            match func.definition(value) {
                Definition::Literal => {
                    Fact { leader: first_literal(table, func, value), visit: 0, ..fact }
                }
                Definition::Param(_) => Fact { visit: 0, ..fact },
                _ => fact,
            }
        }));
        self.has_bottom |= has_bottom;
        self.has_objects |= has_objects;
    }

    #[inline]
    pub(super) fn mark(&self) -> Mark {
        let (narrowed, renamed) = (self.narrowed.len() as u32, self.renamed.len() as u32);
        Mark { entries: self.table.len(), narrowed, renamed }
    }

    /// Forgets what held only below the block that was marked.
    #[inline]
    pub(super) fn restore(&mut self, mark: Mark) {
        self.table.truncate(mark.entries);
        while self.narrowed.len() > mark.narrowed as usize
            && let Some((value, fact)) = self.narrowed.pop()
        {
            self.of[value] = fact;
        }
        while self.renamed.len() > mark.renamed as usize
            && let Some(value) = self.renamed.pop()
        {
            self.replacements[value] = value;
        }
    }

    #[inline]
    pub(super) fn resolve(&self, mut value: Value) -> Value {
        while self.replacements[value] != value {
            value = self.replacements[value];
        }
        value
    }

    /// Resolves a value, and shortens the way for the next time. Only outside all scopes.
    #[inline]
    pub(super) fn resolve_for_good(&mut self, mut value: Value) -> Value {
        let last = self.resolve(value);
        while value != last {
            value = std::mem::replace(&mut self.replacements[value], last);
        }
        last
    }

    /// Gives every use of `value` this other one, whose type must be no wider.
    #[inline]
    pub(super) fn replace(&mut self, value: Value, by: Value) {
        self.replacements[value] = by;
    }

    /// From here down, uses of a value get the result of the guard or refinement that vouches for it.
    pub(super) fn rename(&mut self, value: Value, narrowed: Value) {
        /// Every use follows the whole chain.
        const LONGEST_CHAIN: u8 = 16;
        if self.of[value].renamings < LONGEST_CHAIN {
            self.of[narrowed].renamings = self.of[value].renamings + 1;
            self.renamed.push(value);
            self.replace(value, narrowed);
        }
    }

    pub(super) fn has_renamed(&self) -> bool {
        !self.renamed.is_empty()
    }

    #[inline]
    pub(super) fn leader(&self, value: Value) -> Value {
        self.of[value].leader
    }

    /// The value as an operand of a [`Key`].
    #[inline]
    pub(super) fn number(&self, value: Value) -> u32 {
        number(self.leader(value))
    }

    #[inline]
    pub(super) fn range(&self, value: Value) -> Range {
        self.of[self.leader(value)].range
    }

    /// From here down, the value lies in `range` too.
    #[inline]
    pub(super) fn narrow(&mut self, value: Value, range: Range) {
        let leader = self.leader(value);
        let fact = &mut self.of[leader];
        if !fact.range.within(range) {
            self.narrowed.push((leader, *fact));
            fact.range = fact.range.meet(range);
        }
    }

    /// From here down, `value <= ceiling`, or `value < ceiling` if it is strict.
    pub(super) fn limit(&mut self, value: Value, ceiling: Value, is_strict: bool) {
        let (leader, ceiling) = (self.leader(value), self.leader(ceiling));
        let fact = &mut self.of[leader];
        self.narrowed.push((leader, *fact));
        (fact.ceiling, fact.is_below_ceiling) = (ceiling, is_strict);
    }

    /// A value that this one is known to be less than.
    #[inline]
    pub(super) fn strict_ceiling(&self, value: Value) -> Option<Value> {
        let fact = &self.of[self.leader(value)];
        fact.is_below_ceiling.then_some(fact.ceiling)
    }

    /// The key for a pair of leaders, and whether it has them the other way round.
    #[inline]
    fn pair(a: Value, b: Value) -> (Key, bool) {
        (Key::new(Topic::Orders, 0, [number(a.min(b)), number(a.max(b)), 0]), b < a)
    }

    /// What the tests passed so far have shown of two leaders.
    #[inline]
    fn tested_orders(&self, a: Value, b: Value) -> Orders {
        let (key, is_mirrored) = Self::pair(a, b);
        let orders = self.table.get(key).map_or(Orders::ANY, |entry| Orders(entry.note));
        if is_mirrored { orders.mirrored() } else { orders }
    }

    /// The ways in which two values held as `repr` may be ordered here.
    #[inline]
    pub(super) fn orders(&self, a: Value, b: Value, repr: Repr) -> Orders {
        let (a, b) = (self.leader(a), self.leader(b));
        if a == b && !repr.is_float() {
            return Orders::EQUAL;
        }
        let tested = self.tested_orders(a, b);
        if repr.is_float() {
            return if a == b { tested & Orders::SAME_FLOAT } else { tested };
        }
        let (left, right) = (&self.of[a], &self.of[b]);
        let orders = tested & Orders::between(left.range, right.range);
        if (left.ceiling == a && right.ceiling == b) || right.range.single().is_some() {
            return orders;
        }
        orders & self.by_ceilings(a, b) & self.by_ceilings(b, a).mirrored()
    }

    fn by_ceilings(&self, mut below: Value, above: Value) -> Orders {
        let [less, at_most] = [Comparison::Lt, Comparison::Le].map(Orders::of);
        let mut is_strict = false;
        for _ in 0..CEILINGS {
            let fact = &self.of[below];
            if fact.ceiling == below {
                break;
            }
            (below, is_strict) = (fact.ceiling, is_strict || fact.is_below_ceiling);
            let last =
                if below == above { Orders::EQUAL } else { self.tested_orders(below, above) };
            if last.within(at_most) {
                return if is_strict || last.within(less) { less } else { at_most };
            }
        }
        Orders::ANY
    }

    /// From here down, two values held as `repr` are ordered in one of these ways.
    pub(super) fn assume_orders(&mut self, a: Value, b: Value, repr: Repr, orders: Orders) {
        let (a, b) = (self.leader(a), self.leader(b));
        let mut orders = orders & self.tested_orders(a, b);
        let has_ranges = !repr.is_float() && repr != Repr::Object;
        if has_ranges {
            orders = orders & Orders::between(self.of[a].range, self.of[b].range);
        }
        let (key, is_mirrored) = Self::pair(a, b);
        self.table.insert(key, a, if is_mirrored { orders.mirrored() } else { orders }.0);
        if has_ranges && a != b {
            self.narrow_left(a, b, orders);
            self.narrow_left(b, a, orders.mirrored());
        }
    }

    #[inline]
    fn narrow_left(&mut self, left: Value, right: Value, orders: Orders) {
        let (own, other) = (self.of[left].range, self.of[right].range);
        if own.single().is_some() {
            return;
        }
        let gap = i64::from(orders.within(!Orders::EQUAL));
        let mut range = own;
        if orders.within(Orders::of(Comparison::Le)) {
            range.high = other.high.saturating_sub(gap);
            if other.single().is_none() {
                self.limit(left, right, gap == 1);
            }
        }
        if orders.within(Orders::of(Comparison::Ge)) {
            range.low = other.low.saturating_add(gap);
        }
        if orders.within(Orders::SAME_SIGN) && other.is_natural() {
            range.low = range.low.max(0);
        }
        if let Some(excluded) = other.single().filter(|_| gap == 1) {
            range.low = range.low.saturating_add((range.low == excluded).into());
            range.high = range.high.saturating_sub((range.high == excluded).into());
        }
        self.narrow(left, range);
    }

    /// What branches have shown an object to be, beyond its own type.
    pub(super) fn tested_type(&self, object: Value) -> Option<Type> {
        let entry = self.table.get(Key::new(Topic::Type, 0, [self.number(object), 0, 0]))?;
        Some(self.types[entry.note as usize])
    }

    pub(super) fn assume_type(&mut self, object: Value, ty: Type) {
        let key = Key::new(Topic::Type, 0, [self.number(object), 0, 0]);
        self.table.insert(key, object, self.types.len() as u32);
        self.types.push(ty);
    }
}

impl Knowledge for Facts {
    fn identity(&self, value: Value) -> Value {
        self.leader(self.resolve(value))
    }

    fn range(&self, value: Value) -> Range {
        self.range(value)
    }
}

/// The leader of the literals that are equal to this one.
#[inline]
fn first_literal(table: &mut ScopedTable, func: &Function, literal: Value) -> Value {
    let bits = func.constant(literal).unwrap_or(0);
    let key =
        Key::new(Topic::Literal, func.repr(literal) as u32, [bits as u32, (bits >> 32) as u32, 0]);
    table.get(key).map(|entry| entry.value).unwrap_or_else(|| {
        table.insert(key, literal, 0);
        literal
    })
}
