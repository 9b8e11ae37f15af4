//! Tables, upvalues, and making objects.

use super::Translator;
use super::frame::{SLOT, Tagged, tag_of};
use crate::bytecode::{Operand, Register};
use crate::feedback::{Route, Seen, Site, Tags};
use crate::layout::*;
use crate::registers::Registers;
use phinch::hir::{Access, Block, Builder, Conversion, FuncId, Repr, TrapCode, Type, Value, Width};

const NODE: i64 = size_of::<Node>() as i64;

/// A slot of a table: an address, and the place from there.
type Found = (Value, Access);

impl Translator<'_> {
    pub(super) fn table(&mut self, operand: Operand) -> Value {
        let bits = self.expect(operand, TABLE).bits;
        self.pointer(bits)
    }

    pub(super) fn metatable(&mut self, table: Value) -> Value {
        self.b.load(Type::PTR, table, self.structure(at!(Table.metatable)))
    }

    /// The key, if it is a short string that is known now.
    fn name(&self, key: Tagged) -> Option<&'static Text> {
        let [tag, bits] = [key.tag, key.bits].map(|part| self.b.function().constant(part));
        // SAFETY: a constant lives as long as its function.
        bits.filter(|_| tag == Some(SHORT_STRING.into())).map(|it| unsafe { &*(it as *const Text) })
    }

    fn field_place(&self, name: &Text, offset: i32) -> Access {
        self.in_region(offset, self.regions.fields[name.hash as usize % self.regions.fields.len()])
    }

    /// Requires that the table has the name in that node. Tables that were built alike do.
    fn node(&mut self, table: Value, name: &Text, node: u32) -> Found {
        if let Some(bits) = node.checked_ilog2() {
            let log_nodes = self.byte(table, self.structure(at!(Table.log_nodes)));
            let is_inside = self.b.ugt(log_nodes, i64::from(bits));
            self.require(is_inside);
        }
        let (nodes, offset) = (
            self.b.load(Type::PTR, table, self.structure(at!(Table.nodes))),
            node as i32 * NODE as i32,
        );
        let key = self.b.load(Type::I64, nodes, self.structure(offset + at!(Node.key)));
        let is_name = self.b.eq(key, &raw const *name as i64);
        self.require(is_name);
        let key_tag = self.byte(nodes, self.structure(offset + at!(Node.key_tag)));
        let is_string = self.b.eq(key_tag, i64::from(SHORT_STRING));
        self.require(is_string);
        (nodes, self.field_place(name, offset))
    }

    /// Goes along a short string's chain. It gives the node, or goes to `absent`.
    fn search(&mut self, table: Value, key: Tagged, absent: Block) -> Found {
        let (name, text) = (self.name(key), self.pointer(key.bits));
        let hash = match name {
            Some(name) => self.b.i32(name.hash as i32),
            None => self.b.load(Type::I32, text, self.structure(at!(Text.hash))),
        };
        let log_nodes = self.byte(table, self.structure(at!(Table.log_nodes)));
        let high = self.b.shl(-1, log_nodes);
        let mask = self.b.not(high);
        let index = self.b.and(hash, mask);
        let nodes = self.b.load(Type::PTR, table, self.structure(at!(Table.nodes)));
        let (from, count) = (self.b.variable("from", nodes), self.b.variable("count", index));

        let [again, other, found] = self.b.blocks();
        self.b.jump(again);
        self.b.switch_to(again);
        let steps = self.b.convert(Conversion::SignExtend, Repr::I64, count);
        let offset = self.b.mul(steps, NODE);
        let node = self.b.add(from, offset);
        let bits = self.b.load(Type::I64, node, self.structure(at!(Node.key)));
        let same_bits = self.b.eq(bits, key.bits);
        self.go_on_if(same_bits, other);
        let key_tag = self.byte(node, self.structure(at!(Node.key_tag)));
        let is_string = self.b.eq(key_tag, i64::from(SHORT_STRING));
        self.b.branch(is_string, found, other);

        self.b.switch_to(other);
        let next = self.b.load(Type::I32, node, self.structure(at!(Node.next)));
        self.b.set(from, node);
        self.b.set(count, next);
        let goes_on = self.b.ne(next, 0);
        self.b.branch(goes_on, again, absent);

        self.b.switch_to(found);
        (node, name.map_or(Access::at(0), |name| self.field_place(name, 0)))
    }

    fn is_empty(&mut self, (address, place): Found) -> Value {
        let tag = self.b.load(Type::I32, address, tag_of(place));
        let kind = self.b.and(tag, i64::from(TYPE));
        self.b.eq(kind, 0)
    }

    /// Requires the condition, unless there is a path for a `miss`.
    fn hit_if(&mut self, condition: Value, miss: Option<Block>) {
        match miss {
            Some(miss) => self.go_on_if(condition, miss),
            None => self.require(condition),
        }
    }

    /// The key's slot in the table itself, for an element or a short string. The slot may be empty.
    fn own_slot(&mut self, table: Value, key: Tagged, miss: Option<Block>) -> Found {
        let seen = self.site.operands[1];
        let tag =
            if self.name(key).is_some() || seen.has(SHORT_STRING) { SHORT_STRING } else { INTEGER };
        let has_tag = self.has_tag(key, tag);
        self.hit_if(has_tag, miss);
        if tag == INTEGER {
            let limit =
                self.b.load(Type::I64, table, self.structure(at!(Table.limit)).narrow(Width::U32));
            let index = self.b.sub(key.bits, 1);
            let is_inside = self.b.ult(index, limit);
            self.hit_if(is_inside, miss);
            let elements = self.b.load(Type::PTR, table, self.structure(at!(Table.elements)));
            let offset = self.b.mul(index, SLOT);
            return (self.b.add(elements, offset), self.in_region(0, self.regions.elements));
        }
        if let (Some(name), Seen::Always(Route { hops: [None, ..], node })) =
            (self.name(key), self.site.route)
        {
            return self.node(table, name, node);
        }
        let absent = miss.unwrap_or_else(|| self.b.cold_block());
        let found = self.search(table, key, absent);
        if miss.is_none() {
            let here = self.b.current_block();
            self.b.switch_to(absent);
            self.fail();
            self.b.switch_to(here);
        }
        found
    }

    fn fail(&mut self) {
        let never = self.b.value(false);
        self.require(never);
        self.b.trap(TrapCode::Unreachable);
    }

    /// A block for the keys that `own_slot` does not find, if the site has had any.
    fn miss(&mut self) -> Option<Block> {
        let Site { has_missed, has_run, is_wild, operands, .. } = self.site;
        (has_missed || !has_run || is_wild || operands[1].only().is_none()).then(|| self.b.block())
    }

    /// Follows the site's route through metatables, from a table or a string.
    fn inherited(&mut self, object: Operand, key: Tagged, name: &Text, route: Route) -> Found {
        // SAFETY: it is never collected.
        let index_name = unsafe { &*self.job.link.index_name };
        let is_string = self.site.operands[0].is_within(Tags::STRINGS);
        let mut table = if is_string { None } else { Some(self.table(object)) };
        for hop in route.hops.into_iter().flatten() {
            let metatable = if let Some(table) = table {
                let absent = self.b.block();
                let found = self.search(table, key, absent);
                let is_empty = self.is_empty(found);
                self.require(is_empty);
                self.b.jump(absent);
                self.b.switch_to(absent);
                self.metatable(table)
            } else {
                self.string(object);
                let address = self.b.ptr(self.job.link.string_metatable as u64);
                self.b.load(Type::PTR, address, self.structure(0))
            };
            let is_there = self.b.ne(metatable, 0);
            self.require(is_there);
            let (address, place) = self.node(metatable, index_name, hop);
            let parent = self.load_slot(address, place);
            let is_table = self.has_tag(parent, TABLE);
            self.require(is_table);
            table = Some(self.pointer(parent.bits));
        }
        self.node(table.expect("a string's route has a hop"), name, route.node)
    }

    pub(super) fn get(&mut self, object: Operand, key: Operand) -> Tagged {
        let key = self.read(key);
        self.get_by(object, key)
    }

    pub(super) fn get_by(&mut self, object: Operand, key: Tagged) -> Tagged {
        let objects = self.site.operands[0];
        let is_uniform = objects.only().is_some() || objects.is_within(Tags::STRINGS);
        let route = match (self.name(key), self.site.route) {
            (Some(name), Seen::Always(route)) if is_uniform && !self.site.is_wild => {
                Some((name, route))
            }
            _ => None,
        };
        let found = if let Some((name, route)) = route {
            self.inherited(object, key, name, route)
        } else if let Some(miss) = self.miss() {
            let value = self.get_or_ask(object, key, miss);
            return Tagged { is_float: self.site.result.only() == Some(FLOAT), ..value };
        } else {
            let table = self.table(object);
            self.own_slot(table, key, None)
        };
        let value = self.load_slot(found.0, found.1);
        let Some(tag) = self.site.result.only() else {
            let is_empty = self.is_empty(found);
            let is_there = self.b.not(is_empty);
            self.require(is_there);
            return value;
        };
        let has_tag = self.has_tag(value, tag);
        self.require(has_tag);
        Tagged { tag: self.b.i32(tag.into()), is_float: tag == FLOAT, ..value }
    }

    /// Looks in the table itself, and has a helper do the rest.
    fn get_or_ask(&mut self, object: Operand, key: Tagged, miss: Block) -> Tagged {
        let (object, slot) = (self.read(object), self.b.declare(Repr::Ptr));
        let look = |this: &mut Self| {
            let (is_table, table) = (this.has_tag(object, TABLE), this.pointer(object.bits));
            this.go_on_if(is_table, miss);
            this.site.route = Seen::Various;
            let found = this.own_slot(table, key, Some(miss));
            let is_empty = this.is_empty(found);
            let is_there = this.b.not(is_empty);
            this.go_on_if(is_there, miss);
            this.b.set(slot, found.0);
        };
        self.meet(miss, look, |this| {
            let arguments = [this.thread, object.tag, object.bits, key.tag, key.bits];
            let found = this.b.call(this.natives.get, &arguments)[0];
            let is_found = this.b.ne(found, 0);
            this.require(is_found);
            this.b.set(slot, found);
        });
        let slot = self.b.get(slot);
        self.load_slot(slot, Access::at(0))
    }

    pub(super) fn set(&mut self, table: Value, key: Tagged, value: Tagged) {
        let miss = self.miss();
        if miss.is_some() {
            self.site.route = Seen::Various;
        }
        let store = |this: &mut Self| {
            let found = this.own_slot(table, key, miss);
            let is_empty = this.is_empty(found);
            let mut may_store = this.b.not(is_empty);
            // A new name may be that of a metamethod, whose absence the table remembers.
            if miss.is_some() && found.1.region() == Some(this.regions.elements) {
                let metatable = this.metatable(table);
                let is_plain = this.b.eq(metatable, 0);
                may_store = this.b.or(may_store, is_plain);
            }
            this.hit_if(may_store, miss);
            this.store_slot(found.0, found.1, value);
            this.barrier(table, value);
        };
        let Some(miss) = miss else { return store(self) };
        self.meet(miss, store, |this| {
            this.publish();
            let arguments = [this.thread, table, key.tag, key.bits, value.tag, value.bits];
            let is_done = this.b.call(this.natives.set, &arguments)[0];
            this.fall_back_unless(is_done);
        });
    }

    pub(super) fn set_list(&mut self, table: Register, count: usize, skipped: usize) {
        let (values, table) = (table + 1.., self.read(Operand::Register(table)).bits);
        let table = self.pointer(table);
        let limit = self.b.load(Type::I32, table, self.structure(at!(Table.limit)));
        let has_room = self.b.uge(limit, (skipped + count) as i64);
        self.fall_back_unless(has_room);
        let elements = self.b.load(Type::PTR, table, self.structure(at!(Table.elements)));
        for (index, register) in (skipped..skipped + count).zip(values) {
            let value = self.read(Operand::Register(register));
            self.store_slot(
                elements,
                self.in_region(index as i32 * SLOT as i32, self.regions.elements),
                value,
            );
            self.barrier(table, value);
        }
    }

    pub(super) fn set_upvalue(&mut self, index: usize, value: Operand) {
        let (value, (upvalue, slot)) = (self.read(value), self.upvalue(index));
        self.store_slot(slot, self.in_region(0, self.regions.upvalues), value);
        self.barrier(upvalue, value);
    }

    /// Tells the collector if an object that it has finished with is given another.
    fn barrier(&mut self, owner: Value, value: Tagged) {
        let flag = self.b.and(value.tag, i64::from(COLLECTABLE));
        let is_plain = self.b.eq(flag, 0);
        self.either(
            is_plain,
            |_| {},
            |this| {
                let marks = this.byte(owner, this.structure(at!(Header.marks)));
                let black = this.b.and(marks, i64::from(BLACK));
                let is_black = this.b.ne(black, 0);
                this.seldom(is_black, |this| {
                    _ = this.b.call(this.natives.barrier, &[this.thread, owner, value.bits])
                });
            },
        );
    }

    /// The address and the length of an operand that must be a string.
    pub(super) fn string(&mut self, operand: Operand) -> (Value, Value) {
        let value = self.read(operand);
        let (kind, text) = (self.b.and(value.tag, i64::from(TYPE)), self.pointer(value.bits));
        let is_string = self.b.eq(kind, i64::from(SHORT_STRING & TYPE));
        self.require(is_string);
        let short = self.structure(at!(Text.short_length)).narrow(Width::U8);
        let (short, is_short) =
            (self.b.load(Type::I64, text, short), self.has_tag(value, SHORT_STRING));
        let long = self.b.load(Type::I64, text, self.structure(at!(Text.long_length)));
        (text, self.b.select(is_short, short, long))
    }

    pub(super) fn table_length(&mut self, table: Value) -> Value {
        let length = self.b.call(self.natives.length, &[self.thread, table])[0];
        let is_plain = self.b.ge(length, 0);
        self.require(is_plain);
        length
    }

    pub(super) fn length(&mut self, to: Register, operand: Operand) {
        let length = if self.site.has_run && self.site.operands[0].is_within(Tags::STRINGS) {
            self.string(operand).1
        } else {
            let table = self.table(operand);
            self.table_length(table)
        };
        self.write_number(to, length);
    }

    /// Has a helper make an object with that tag, in the last register that is in use.
    pub(super) fn allocate<const N: usize>(
        &mut self,
        helper: FuncId,
        to: Register,
        tag: Tag,
        arguments: impl FnOnce(&mut Builder<'_>) -> [Value; N],
    ) {
        self.publish();
        let first = [self.thread, self.address(to)];
        let arguments = [&first[..], &arguments(&mut self.b)].concat();
        self.b.call(helper, &arguments);
        self.take_new(to);
        self.assume(to, tag);
    }

    pub(super) fn concatenate(&mut self, to: Register, count: usize) {
        self.publish();
        let first = self.address(to);
        let is_done =
            self.b.call_with(self.natives.concatenate, (self.thread, first, count as i64))[0];
        self.fall_back_unless(is_done);
        self.take_new(to);
    }

    /// Lets the collector work after an allocation, as the interpreter does.
    pub(super) fn take_new(&mut self, to: Register) {
        let debt = self.b.ptr(self.job.link.debt as u64);
        let debt = self.b.load(Type::I64, debt, self.structure(0));
        let is_due = self.b.gt(debt, 0);
        self.seldom(is_due, |this| {
            let last = this.address(to);
            this.b.call(this.natives.collect, &[this.thread, last]);
            this.leave_if_trapped();
        });
        self.reload_written(Registers::row(to, None));
    }
}
