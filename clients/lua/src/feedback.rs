//! What a function's instructions have been seen to do. The interpreter stops before each one for a
//! while, once the function is hot and again after each failed guard.

use crate::bytecode::{Op, Operand, Position};
use crate::layout::*;
use crate::outline::Outline;
use std::collections::HashMap;

/// The most metatables that a route goes through.
const MOST_HOPS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tags(u128);

impl Tags {
    pub(crate) const NUMBERS: Self = Self(1 << INTEGER | 1 << FLOAT);
    pub(crate) const STRINGS: Self = Self(1 << SHORT_STRING | 1 << LONG_STRING);

    pub(crate) fn of(tag: Tag) -> Self {
        Self(1 << tag)
    }

    fn add(&mut self, tag: Tag) {
        self.0 |= 1 << tag;
    }

    pub(crate) fn has(self, tag: Tag) -> bool {
        self.0 >> tag & 1 != 0
    }

    pub(crate) fn is_within(self, others: Self) -> bool {
        self.0 & !others.0 == 0
    }

    pub(crate) fn only(self) -> Option<Tag> {
        self.0.is_power_of_two().then(|| self.0.ilog2() as Tag)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Seen<T> {
    #[default]
    Never,
    Always(T),
    Various,
}

impl<T: PartialEq> Seen<T> {
    fn add(&mut self, seen: Option<T>) {
        match (&*self, seen) {
            (Self::Never, Some(seen)) => *self = Self::Always(seen),
            (Self::Always(before), Some(seen)) if *before == seen => {}
            _ => *self = Self::Various,
        }
    }
}

/// The way to a field: the node of `__index` in each metatable on the way, and then its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) hops: [Option<u32>; MOST_HOPS],
    pub(crate) node: u32,
}

/// The library's functions that compiled code does not call, in the order of `phinch_builtins`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Sqrt,
    Sin,
    Cos,
    Floor,
    Abs,
    Min,
    Max,
    Byte,
    Sub,
    Type,
    SetMetatable,
    Insert,
    Next,
    NextIndex,
}

impl Builtin {
    const ALL: [Self; 14] = {
        use Builtin::*;
        [
            Sqrt,
            Sin,
            Cos,
            Floor,
            Abs,
            Min,
            Max,
            Byte,
            Sub,
            Type,
            SetMetatable,
            Insert,
            Next,
            NextIndex,
        ]
    };

    pub(crate) fn address(self) -> u64 {
        unsafe extern "C" {
            safe static phinch_builtins: [u64; Builtin::ALL.len()];
        }
        phinch_builtins[self as usize]
    }

    fn of(function: Slot) -> Option<Self> {
        Self::ALL.into_iter().find(|it| function.tag == C_FUNCTION && it.address() == function.bits)
    }
}

/// One instruction's record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) has_run: bool,
    /// For each of [`Op::operands`].
    pub(crate) operands: [Tags; 3],
    /// For what a table has given.
    pub(crate) result: Tags,
    pub(crate) route: Seen<Route>,
    pub(crate) builtin: Seen<Builtin>,
    /// A key has been neither in the table's array nor a short string of its own.
    pub(crate) has_missed: bool,
    /// It has done what only the interpreter can, so its tests lead there and not to an exit.
    pub(crate) is_wild: bool,
}

pub(crate) struct Feedback {
    pub(crate) sites: Vec<Site>,
    /// The tags of each live register, at the header of each loop.
    pub(crate) headers: HashMap<Position, Vec<Tags>>,
}

impl Feedback {
    pub(crate) fn new(outline: &Outline) -> Self {
        Self { sites: vec![Site::default(); outline.code.len()], headers: HashMap::new() }
    }

    /// # Safety
    /// The frame is the function's, and is about to run the instruction at `position`.
    pub(crate) unsafe fn record(
        &mut self,
        link: &Link,
        outline: &Outline,
        frame: &Frame,
        position: Position,
    ) {
        // SAFETY: the code names only registers and upvalues that there are.
        let read = |operand| unsafe {
            match operand {
                Operand::Constant(slot) => slot,
                Operand::Register(register) => *frame.function.add(1 + register),
                Operand::Upvalue(index) => {
                    let upvalues =
                        &raw const (*((*frame.function).bits as *const Closure)).upvalues;
                    *(**upvalues.cast::<*const Upvalue>().add(index)).slot
                }
            }
        };
        if outline.loop_end[position].is_some() {
            let live = outline.live[position];
            let tags =
                self.headers.entry(position).or_insert_with(|| vec![Tags::default(); live.count()]);
            live.zip(tags)
                .for_each(|(register, tags)| tags.add(read(Operand::Register(register)).tag));
        }
        let instruction = outline.code[position];
        // The interpreter makes a loop's first call without a stop.
        let is_start = matches!(instruction.op, Op::IteratorStart { .. });
        let position = if is_start { instruction.next } else { position };
        let (site, op) = (&mut self.sites[position], outline.code[position].op);
        let values = op.operands().map(|operand| operand.map(read));
        site.has_run = true;
        for (tags, value) in site.operands.iter_mut().zip(values.iter().flatten()) {
            tags.add(value.tag);
        }
        match (op, values) {
            (Op::Get { .. } | Op::Method { .. } | Op::Set { .. }, [Some(object), Some(key), _]) => {
                // SAFETY: the operands are live values.
                unsafe { site.record_access(link, object, key, matches!(op, Op::Set { .. })) }
            }
            (
                Op::Call { .. } | Op::TailCall { .. } | Op::IteratorCall { .. },
                [Some(function), ..],
            ) => {
                site.builtin.add(Builtin::of(function));
            }
            _ => {}
        }
    }
}

impl Site {
    unsafe fn record_access(&mut self, link: &Link, object: Slot, key: Slot, is_store: bool) {
        // SAFETY: the caller has live values, and so are those that they lead to.
        unsafe {
            let mut table = (object.tag == TABLE).then_some(object.bits as *const Table);
            let mut hops = [None; MOST_HOPS];
            for hop in 0..=MOST_HOPS {
                if let Some((node, value)) = table.and_then(|table| find(&*table, key)) {
                    self.result.add(value.tag);
                    self.has_missed |= hop > 0;
                    return self.route.add(node.map(|node| Route { hops, node }));
                }
                let metatable = match table {
                    Some(table) => (*table).metatable,
                    None if Tags::STRINGS.has(object.tag) => *link.string_metatable,
                    None => std::ptr::null(),
                };
                let name = Slot { bits: link.index_name as u64, tag: SHORT_STRING };
                match metatable.as_ref().and_then(|it| find(it, name)).filter(|_| !is_store) {
                    Some((node, parent)) if parent.tag == TABLE && hop < MOST_HOPS => {
                        (hops[hop], table) = (node, Some(parent.bits as *const Table));
                    }
                    handler => {
                        self.is_wild |= handler.is_some() || table.is_none();
                        break;
                    }
                }
            }
        }
        // Such a key may have any value, for all that is known here.
        (self.has_missed, self.route, self.result) = (true, Seen::Various, Tags(u128::MAX));
    }
}

/// Finds what compiled code finds without a call: an element, or a short string's node and value.
unsafe fn find(table: &Table, key: Slot) -> Option<(Option<u32>, Slot)> {
    // SAFETY: the caller has a live table and key, and chains stay within the nodes.
    let found = unsafe {
        match key.tag {
            INTEGER => {
                (None, *items(table.elements, table.limit).get(key.bits.wrapping_sub(1) as usize)?)
            }
            SHORT_STRING => {
                let mut index = (*(key.bits as *const Text)).hash & ((1 << table.log_nodes) - 1);
                loop {
                    let node = &*table.nodes.add(index as usize);
                    if (node.key_tag, node.key) == (key.tag, key.bits) {
                        break (Some(index), Slot { bits: node.bits, tag: node.tag });
                    }
                    index = index.wrapping_add_signed(Some(node.next).filter(|&it| it != 0)?);
                }
            }
            _ => return None,
        }
    };
    (found.1.tag & TYPE != 0).then_some(found)
}
