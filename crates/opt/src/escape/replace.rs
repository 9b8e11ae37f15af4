//! Replaces the members of the webs that go by variables, one for each field of each.

use phinch_hir::{Block, Context, Environment, Function, Inst, Op, Repr, Value, Variable};

use super::uses::Use;
use super::{Escapes, Field, plain_access};
use crate::place::extend_instead;

/// What rewriting one block works on.
struct Site<'a> {
    context: &'a mut Context,
    func: &'a mut Function,
    block: Block,
    /// Counts the frame states.
    state: u32,
}

impl Escapes {
    fn fields_of(&self, member: usize) -> &[Field] {
        let web = &self.summaries[self.members[member].web];
        &self.fields[web.first_field..][..web.field_count]
    }

    fn variables_of(&self, member: usize) -> &[Variable] {
        &self.variables[self.members[member].first_variable..][..self.fields_of(member).len()]
    }

    /// The member behind a value, if its web goes.
    fn replaced(&self, value: Value) -> Option<usize> {
        self.member_behind(value).filter(|&member| !self.summaries[self.members[member].web].stays)
    }

    pub(super) fn replace_members(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) {
        context.start_variables();
        let mut site = Site { context, block: func.entry(), func, state: 0 };
        self.variables.clear();
        let mut has_references = false;
        for member in 0..self.members.len() {
            let value = self.members[member].value;
            if self.replaced(value).is_none() {
                continue;
            }
            self.members[member].first_variable = self.variables.len();
            for index in 0..self.fields_of(member).len() {
                let repr = self.fields_of(member)[index].repr;
                has_references |= repr == Repr::Object;
                self.variables.push(site.context.declare_variable(site.func, value, repr));
            }
            // A slot keeps its contents from one trip of a loop to the next.
            if matches!(site.func.op(self.members[member].inst), Op::StackSlot(_)) {
                self.clear_fields(&mut site, member);
            }
        }
        for position in 0..self.order.len() {
            site.block = self.order[position];
            self.replace_phis(&mut site);
            self.replace_in_body(&mut site);
        }
        self.complete_phis(&mut site);
        context.finish_variables(env, func, has_references);
    }

    fn clear_fields(&self, site: &mut Site<'_>, member: usize) {
        for (field, &variable) in self.fields_of(member).iter().zip(self.variables_of(member)) {
            site.context.write_variable(site.block, variable, site.func.add_literal(field.repr, 0));
        }
    }

    fn replace_phis(&mut self, site: &mut Site<'_>) {
        self.insts.clear();
        for index in 0..site.func.phis(site.block).len() {
            let phi = site.func.phis(site.block)[index];
            let result = site.func.results(phi)[0];
            let Some(member) = self.replaced(result) else {
                self.insts.push(phi);
                continue;
            };
            self.operands.clear();
            self.operands.extend_from_slice(site.func.operands(phi));
            for field in 0..self.fields_of(member).len() {
                let value =
                    site.func.add_value_like(result, self.fields_of(member)[field].repr.ty());
                let new = site.func.add_inst_like(phi, site.func.op(phi), &self.operands, &[value]);
                site.context.write_variable(site.block, self.variables_of(member)[field], value);
                self.new_phis.push((new, field));
                self.insts.push(new);
            }
        }
        site.func.set_phis(site.block, &self.insts);
    }

    /// A phi reads at the ends of other blocks, so only after all their writes.
    fn complete_phis(&mut self, site: &mut Site<'_>) {
        while let Some((phi, field)) = self.new_phis.pop() {
            let Op::Phi(labels) = site.func.op(phi) else { unreachable!("it was made as one") };
            for index in 0..site.func.operands(phi).len() {
                let member =
                    self.replaced(site.func.operands(phi)[index]).expect("it is in the web");
                let (source, variable) =
                    (site.func.block_list(labels)[index], self.variables_of(member)[field]);
                site.func.operands_mut(phi)[index] =
                    site.context.read_variable(site.func, source, variable);
            }
        }
    }

    fn replace_in_body(&mut self, site: &mut Site<'_>) {
        self.insts.clear();
        // Objects that escape are made before the whole of a state, which may name them too.
        let mut first_virtual = 0;
        for index in 0..site.func.body(site.block).len() {
            let inst = site.func.body(site.block)[index];
            if site.func.op(inst).is_virtual() {
                continue;
            }
            site.state += 1;
            self.make_escaping(site, inst);
            for index in first_virtual..=index {
                self.replace_in(site, site.func.body(site.block)[index]);
            }
            first_virtual = index + 1;
        }
        site.func.set_body(site.block, &self.insts);
    }

    fn made(&self, site: &Site<'_>, member: usize) -> Option<Value> {
        self.members[member].made.filter(|made| made.0 == site.block).map(|made| made.1)
    }

    fn make_escaping(&mut self, site: &mut Site<'_>, inst: Inst) {
        for index in 0..site.func.operands(inst).len() {
            if let Some(member) = self.replaced(site.func.operands(inst)[index])
                && self.made(site, member).is_none()
                && matches!(self.use_of(site.func, inst, index, member), Some(Use::Escape))
            {
                self.members[member].made = Some((site.block, self.make(site, member, false)));
            }
        }
    }

    fn replace_in(&mut self, site: &mut Site<'_>, inst: Inst) {
        let result = site.func.results(inst).first().copied();
        if let Some(member) = result.and_then(|result| self.replaced(result)) {
            match site.func.op(inst) {
                Op::New(_) => self.clear_fields(site, member),
                Op::Box => {
                    let primitive = site.func.operands(inst)[0];
                    site.context.write_variable(
                        site.block,
                        self.variables_of(member)[0],
                        primitive,
                    );
                }
                _ => {}
            }
            return;
        }
        // The address comes last, since a store reads its other operand.
        for index in (0..site.func.operands(inst).len()).rev() {
            let Some(member) = self.replaced(site.func.operands(inst)[index]) else { continue };
            let object =
                match (self.use_of(site.func, inst, index, member), self.made(site, member)) {
                    (Some(Use::Access(offset)), None) => {
                        return self.access(site, inst, member, offset);
                    }
                    (Some(Use::Access(offset)), Some(object)) => {
                        redirect(site.func, inst, offset);
                        object
                    }
                    (_, Some(object)) => object,
                    _ => match self.members[member].imagined {
                        Some((state, object)) if state == site.state => object,
                        _ => {
                            let object = self.make(site, member, true);
                            self.members[member].imagined = Some((site.state, object));
                            object
                        }
                    },
                };
            site.func.operands_mut(inst)[index] = object;
        }
        self.insts.push(inst);
    }

    fn access(&mut self, site: &mut Site<'_>, inst: Inst, member: usize, offset: i32) {
        let field = self.fields_of(member).partition_point(|field| field.offset < offset);
        let (func, variable) = (&mut *site.func, self.variables_of(member)[field]);
        if let Op::Store(_) = func.op(inst) {
            return site.context.write_variable(site.block, variable, func.operands(inst)[1]);
        }
        let value = site.context.read_variable(func, site.block, variable);
        match func.op(inst) {
            Op::Load(access, _)
                if let Some(width) = access.width()
                    && func.repr(func.results(inst)[0]) != Repr::Object =>
            {
                let result = func.results(inst)[0];
                func.set_type(result, func.repr(result).ty());
                extend_instead(func, inst, value, width);
            }
            Op::Load(_, ty) => func.replace(inst, Op::Refine(ty), &[value]),
            _ => func.replace(inst, Op::Copy, &[value]),
        }
        self.insts.push(inst);
    }

    /// Adds a real or a virtual object with the member's fields as they are here.
    fn make(&mut self, site: &mut Site<'_>, member: usize, is_virtual: bool) -> Value {
        let model =
            self.summaries[self.members[member].web].model.expect("a web that goes has one");
        let func = &mut *site.func;
        let object =
            func.add_value_like(self.members[member].value, func.ty(func.results(model)[0]));
        self.operands.clear();
        self.accesses.clear();
        if func.op(model) != Op::Box {
            // The counts are constants, but need not be literals.
            for index in 0..2 {
                let count = func.constant(func.operands(model)[index]).expect("its size is known");
                self.operands.push(func.add_literal(Repr::I64, count));
            }
        }
        for field in 0..self.fields_of(member).len() {
            let variable = self.variables_of(member)[field];
            self.operands.push(site.context.read_variable(func, site.block, variable));
            self.accesses.push(self.fields_of(member)[field].access);
        }
        let (op, operands) = match (func.op(model), is_virtual) {
            (Op::New(ty), true) => {
                let shape = func.add_virtual_object(func.named_type(ty), &self.accesses);
                (Op::VirtualNew(shape), &self.operands[..])
            }
            (op @ Op::New(_), false) => (op, &self.operands[..2]),
            (_, true) => (Op::VirtualBox, &self.operands[..]),
            (op, false) => (op, &self.operands[..]),
        };
        self.insts.push(func.add_inst_like(model, op, operands, &[object]));
        if matches!(op, Op::New(_)) {
            for (&access, &value) in self.accesses.iter().zip(&self.operands[2..]) {
                self.insts.push(func.add_inst_like(
                    model,
                    Op::Store(access),
                    &[object, value],
                    &[],
                ));
            }
        }
        object
    }
}

/// Gives an access the offset from the object itself, since the addresses inside it have gone.
fn redirect(func: &mut Function, inst: Inst, offset: i32) {
    match func.op(inst) {
        Op::Load(access, ty) => func.set_op(inst, Op::Load(plain_access(access, offset), ty)),
        Op::Store(access) => func.set_op(inst, Op::Store(plain_access(access, offset))),
        _ => {}
    }
}
