//! Escape analysis: boxes, objects and stack slots that nothing else can see become plain values.
//!
//! Needs: a function that has been swept, takes no raw address, and has private virtual values.
//! Gives: a variable for each field, and a virtual object in each frame state that named one.
//!
//! ```text
//! %p = new Point, 0, 16
//! store [%p + 8], %y                          %p = virtual Point ... %y
//! guard %c else deoptimize 1(%p)        =>    guard %c else deoptimize 1(%p)
//! %z = load f64 [%p + 8]                      %z = copy %y
//! ```
//!
//! Allocations that phis join form a *web*, which stays or goes as a whole. Its objects have one
//! shape, and are not written once they have left the block that makes them, so a phi can carry
//! their fields instead. A web may escape in a block after which it is dead, such as the one that
//! returns a loop's result. The object is then made there.
//!
//! Identity is kept: two values of a web meet in a state only if they are never the same object.

mod identity;
mod replace;
mod uses;

use phinch_hir::{
    Access, Block, Context, ControlFlow, Environment, Function, Inst, Op, Repr, Value, Variable,
};

use crate::side::Side;
use crate::webs::Webs;

/// A larger object is left alone.
const MOST_BYTES: u64 = 1 << 12;
const MOST_FIELDS: usize = 32;

/// The size of what a `new` makes, if it is constant and small.
pub(crate) fn small_size(func: &Function, new: Inst) -> Option<u64> {
    let &[references, bytes] = func.operands(new) else { return None };
    let size = func.constant(references)?.checked_mul(8)?.checked_add(func.constant(bytes)?)?;
    (size <= MOST_BYTES).then_some(size)
}

/// An access of the same width at another offset, which promises nothing.
fn plain_access(access: Access, offset: i32) -> Access {
    access.width().map_or(Access::at(offset), |width| Access::at(offset).narrow(width))
}

/// An allocation, or a phi of objects.
#[derive(Clone, Copy, Debug)]
struct Member {
    inst: Inst,
    value: Value,
    block: Block,
    /// The root of its web.
    web: usize,
    /// Where its variables start in `Escapes::variables`, if its web goes.
    first_variable: usize,
    /// The real object that stands for it in the rest of a block.
    made: Option<(Block, Value)>,
    /// The virtual one that stands for it in the state with this number.
    imagined: Option<(u32, Value)>,
}

/// What is known of a web, kept under the number of its root.
#[derive(Clone, Copy, Debug, Default)]
struct Web {
    /// One of its allocations.
    model: Option<Inst>,
    has_phis: bool,
    stays: bool,
    /// Its fields are a span of `Escapes::fields`.
    first_field: usize,
    field_count: usize,
    /// Twice the position of the last block that uses it, and one more if a phi does so at its end.
    last_use: usize,
    /// The position of the first block in which it escapes, and which leads on to others.
    first_escape: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    web: usize,
    offset: i32,
    repr: Repr,
    access: Access,
}

#[derive(Debug, Default)]
pub(crate) struct Escapes {
    webs: Webs,
    members: Vec<Member>,
    summaries: Vec<Web>,
    fields: Vec<Field>,
    /// The member that each constant offset from one is an address in.
    inside: Side<Value, Option<usize>>,
    /// The members that the present state names, and those that the present block does.
    in_state: Vec<(usize, usize)>,
    in_block: Vec<(usize, usize)>,
    escaping: Vec<usize>,
    pairs: Vec<(usize, usize)>,
    order: Vec<Block>,
    variables: Vec<Variable>,
    insts: Vec<Inst>,
    operands: Vec<Value>,
    accesses: Vec<Access>,
    /// Each new phi, which still has objects for inputs, and the index of its field.
    new_phis: Vec<(Inst, usize)>,
}

impl Escapes {
    /// Returns whether any allocation has gone.
    pub(crate) fn run(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        let flow = context.flow(func);
        self.find_members(env, func, flow);
        self.find_webs(func);
        if self.are_all_staying() {
            return false;
        }
        self.classify_uses(env, func, flow);
        self.settle_fields();
        self.check_escapes(flow);
        if self.are_all_staying() {
            return false;
        }
        self.order.clear();
        self.order.extend_from_slice(flow.order());
        self.replace_members(context, env, func);
        true
    }

    fn are_all_staying(&self) -> bool {
        self.members.iter().all(|member| self.summaries[member.web].stays)
    }

    /// Members are numbered in the order of their definitions.
    fn find_members(&mut self, env: &Environment, func: &Function, flow: &ControlFlow) {
        self.webs.reset(func.value_count());
        self.inside.reset(func.value_count(), None);
        self.members.clear();
        for &block in flow.order() {
            for inst in func.insts(block) {
                let is_member = match func.op(inst) {
                    Op::Phi(_) => func.ty(func.results(inst)[0]).may_be_mortal(),
                    Op::Box => func.effects(env, inst).allocates(),
                    Op::New(_) => small_size(func, inst).is_some(),
                    Op::StackSlot(bytes) => u64::from(bytes) <= MOST_BYTES,
                    Op::Field | Op::Binary(_) => {
                        self.note_offset(func, inst);
                        false
                    }
                    _ => false,
                };
                if is_member {
                    let (value, web) = (func.results(inst)[0], self.members.len());
                    self.webs.add(value);
                    let (first_variable, made, imagined) = Default::default();
                    self.members.push(Member {
                        inst,
                        value,
                        block,
                        web,
                        first_variable,
                        made,
                        imagined,
                    });
                }
            }
        }
    }

    fn note_offset(&mut self, func: &Function, inst: Inst) {
        let result = func.results(inst)[0];
        if let Some((base, offset)) = crate::place::terms(func, result)
            && func.constant(offset).is_some()
        {
            self.inside[result] = self.webs.member(base).or(self.inside[base]);
        }
    }

    fn find_webs(&mut self, func: &Function) {
        let inputs = |member: &Member| match func.op(member.inst) {
            Op::Phi(_) => func.operands(member.inst),
            _ => &[],
        };
        for (number, member) in self.members.iter().enumerate() {
            for &input in inputs(member) {
                if let Some(other) = self.webs.member(input) {
                    self.webs.join(number, other);
                }
            }
        }
        self.summaries.clear();
        self.summaries.resize(self.members.len(), Web::default());
        for (number, member) in self.members.iter_mut().enumerate() {
            member.web = self.webs.root(number);
            let web = &mut self.summaries[member.web];
            if matches!(func.op(member.inst), Op::Phi(_)) {
                web.has_phis = true;
                web.stays |= inputs(member).iter().any(|&input| self.webs.member(input).is_none());
            } else {
                web.stays |= !are_alike(func, *web.model.get_or_insert(member.inst), member.inst);
            }
        }
    }

    /// Groups the fields by web, and keeps the webs whose accesses do not agree on their fields.
    fn settle_fields(&mut self) {
        let shape = |it: &Field| (it.web, it.offset, it.repr as u8, it.access.bytes(it.repr));
        self.fields.sort_unstable_by_key(shape);
        self.fields.dedup_by_key(|field| shape(field));
        let mut first_field = 0;
        for fields in self.fields.chunk_by(|a, b| a.web == b.web) {
            let overlap = |pair: &[Field]| {
                pair[0].offset + i32::from(pair[0].access.bytes(pair[0].repr)) > pair[1].offset
            };
            let web = &mut self.summaries[fields[0].web];
            web.stays |= fields.len() > MOST_FIELDS || fields.windows(2).any(overlap);
            (web.first_field, web.field_count) = (first_field, fields.len());
            first_field += fields.len();
        }
    }

    /// A web that escapes in a block must be dead after it: nothing later uses it, and any loop
    /// round the block makes the whole web afresh.
    fn check_escapes(&mut self, flow: &ControlFlow) {
        for (root, web) in self.summaries.iter_mut().enumerate() {
            let Some(position) = web.first_escape else { continue };
            let (block, first) = (flow.order()[position], self.members[root].block);
            web.stays |= web.last_use > 2 * position
                || flow.is_irreducible()
                || !is_in_every_loop_of(flow, first, block);
        }
    }
}

/// How far up the dominator tree the header of a loop is looked for.
const MOST_STEPS: usize = 64;

/// Whether `earlier` is inside each loop that `block` is in.
fn is_in_every_loop_of(flow: &ControlFlow, earlier: Block, block: Block) -> bool {
    let position = flow.position(block);
    let holds_block = |&header: &Block| {
        flow.position(header).map(|start| start + flow.loop_blocks(header).len()) > position
    };
    let dominators = std::iter::successors(Some(block), |&it| flow.immediate_dominator(it));
    let mut headers = dominators.take(MOST_STEPS).filter(holds_block);
    flow.loop_depth(block) == 0
        || headers.next().is_some_and(|header| flow.position(header) <= flow.position(earlier))
}

/// Whether two allocations make objects of one type and size.
fn are_alike(func: &Function, a: Inst, b: Inst) -> bool {
    let counts = |new| func.operands(new).iter().map(|&count| func.constant(count));
    match (func.op(a), func.op(b)) {
        (Op::Box, Op::Box) => func.repr(func.operands(a)[0]) == func.repr(func.operands(b)[0]),
        (Op::New(one), Op::New(other)) => {
            func.named_type(one) == func.named_type(other) && counts(a).eq(counts(b))
        }
        _ => a == b,
    }
}
