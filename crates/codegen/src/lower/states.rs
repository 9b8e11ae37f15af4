//! Lowers frame states that have virtual objects or several frames. Those get no code: the request
//! observes the real values behind them, and has [steps](crate::exit_steps) for the rest.

use super::calls::Places;
use super::{At, Lowering, Select};
use crate::exit_steps::ExitAction;
use crate::instruction::{Area, Op, SiteId};
use crate::tables::{Observed, Request};
use phinch_hir::{self as hir, Access, Exit, FuncId, Inst, Repr, Value};
use std::collections::HashMap;

/// What is in the loader's list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Value(Value),
    Count(u64),
    /// The address for the results of a `finish`.
    Results,
    /// This result of the call that has returned.
    Returned(usize),
    /// The same for an object of a `try_call`, once null has taken the place of 0.
    Nullable(usize),
}

/// Each entry's position.
#[derive(Default)]
struct List(HashMap<Entry, u32>);

impl List {
    /// Whether the entry is new.
    fn add(&mut self, entry: Entry) -> bool {
        let next = self.0.len() as u32;
        *self.0.entry(entry).or_insert(next) == next
    }
}

impl<P: Select> Lowering<'_, P> {
    /// The request by which a guard or an exit leaves the function.
    pub(super) fn leave(&mut self, inst: Inst) -> SiteId {
        self.site_with_steps(Request::Leave, inst, List::default(), &[])
    }

    /// The request by which the function leaves after a call or a poll, if that carries a frame.
    pub(super) fn leave_after(&mut self, inst: Inst, results: impl Places) -> Option<SiteId> {
        self.func.parent_frame(self.func.operands(inst))?;
        let (first_operand, start) = (self.buffers.operands.len(), self.selection.returned.len());
        self.selection.returned.extend(results);
        let returned = start..self.selection.returned.len();
        let reprs: Vec<_> = self.selection.returned[start..].iter().map(|it| it.0).collect();
        let site = self.site_with_steps(Request::Leave, inst, List::default(), &reprs);
        self.selection.sites[site.0 as usize].returned = returned;
        self.buffers.operands[first_operand..].iter_mut().for_each(|it| *it = it.late());
        Some(site)
    }

    /// The results come back in the outgoing area, as those of a call may.
    pub(super) fn finish(&mut self, inlined: FuncId, inst: Inst) {
        let (results, pointer) = (self.func.results(inst), self.temporary(Repr::Ptr));
        self.selection.has_calls = true;
        self.selection.outgoing_bytes = self.selection.outgoing_bytes.max(8 * results.len() as u32);
        let to = self.write(pointer);
        self.push(Op::FrameAddress { to, area: Area::Outgoing, offset: 0 });

        let mut list = List::default();
        list.add(Entry::Results);
        self.observe_lowered(Observed::Word(Repr::Ptr, pointer));
        let site = self.site_with_steps(Request::Finish, inst, list, &[]);
        self.push(Op::Request(site)).is_safepoint =
            self.input.env.signature_of(inlined).can_collect();

        for (offset, &result) in (0..).step_by(8).zip(results) {
            if self.is_wanted(result) {
                P::load(self, At::Frame(Area::Outgoing), Access::at(offset), result);
            }
        }
    }

    /// The first exit also gets `returned` results.
    fn site_with_steps(
        &mut self,
        request: Request,
        inst: Inst,
        mut list: List,
        returned: &[Repr],
    ) -> SiteId {
        self.needs_runtime("has a `resume` or `deoptimize` exit");
        let mut steps = Vec::new();
        let results = self.plan_results(inst, returned, &mut steps);
        self.func.exit_steps(inst).into_iter().for_each(|step| self.plan(step, &mut steps));
        let first_exit = steps.iter_mut().find(|it| matches!(it.action, ExitAction::Exit(..)));
        first_exit.expect("it has a frame").operands.extend(results);
        for &entry in steps.iter().flat_map(|step| &step.operands) {
            match entry {
                Entry::Value(value) if !self.func.is_virtual(value) && list.add(entry) => {
                    self.observe(value);
                }
                Entry::Count(count) if list.add(entry) => {
                    let count = self.literal(Repr::I64, count);
                    self.observe_lowered(Observed::Word(Repr::I64, count));
                }
                _ => {}
            }
        }
        (0..returned.len()).for_each(|index| _ = list.add(Entry::Returned(index)));
        for step in steps {
            let operands = step.operands.iter().map(|entry| list.0[entry]);
            step.action.write(operands, &mut self.selection.exit_steps);
            if let Some(object) = step.result {
                list.add(object);
            }
        }
        self.site(request, None)
    }

    /// The entries for a call's results. A `try_call` gives 0 for each object that there is not.
    fn plan_results(&self, call: Inst, returned: &[Repr], steps: &mut Vec<Planned>) -> Vec<Entry> {
        let null = self.input.options.model.null();
        let gives_zeros = null != 0 && matches!(self.func.op(call), hir::Op::TryCall(_));
        let entry = |(index, &repr)| {
            if !gives_zeros || repr != Repr::Object {
                return Entry::Returned(index);
            }
            let threw = Entry::Returned(returned.len() - 2);
            let mut operands = vec![threw, Entry::Count(null), Entry::Returned(index)];
            if index + 1 == returned.len() {
                operands.swap(1, 2);
            }
            let result = Entry::Nullable(index);
            steps.push(Planned { action: ExitAction::Choose, operands, result: Some(result) });
            result
        };
        returned.iter().enumerate().map(entry).collect()
    }

    /// Adds the steps that make a virtual object, or that take an instruction's own exit.
    fn plan(&mut self, inst: Inst, steps: &mut Vec<Planned>) {
        let (func, types) = (self.func, self.input.env.types());
        let (operands, result) =
            (func.operands(inst), func.results(inst).first().copied().map(Entry::Value));
        let entries = |values: &[Value]| values.iter().copied().map(Entry::Value).collect();
        let model = &*self.input.options.model;
        let store = |access: Access, value: Value| {
            let offset = crate::model::past_tag(model, access.offset());
            let action = match (func.repr(value), access.width()) {
                (Repr::Object, Some(_)) => {
                    ExitAction::StoreCompressed { offset, shift: model.compression()?.shift }
                }
                (repr, _) => ExitAction::Store { offset, bytes: access.bytes(repr) },
            };
            let operands = result.into_iter().chain([Entry::Value(value)]).collect();
            Some(Planned { action, operands, result: None })
        };
        self.selection.needs.trust |= func.effects(self.input.env, inst).needs_trust();
        if let Some(state) = func.frame_state(inst) {
            let function = func.origin(inst).function;
            self.buffers.callees.push(function);
            if let Exit::Resume(callee) = state.exit {
                self.buffers.callees.push(callee);
            }
            let (action, operands) = (
                ExitAction::Exit(function, state.exit),
                entries(func.without_parent(state.values)),
            );
            steps.push(Planned { action, operands, result: None });
        } else if let hir::Op::VirtualNew(shape) = func.op(inst) {
            let (ty, fields) = func.virtual_object(shape);
            let (kind, class) = types.instance_of(ty).expect("the checker found one kind");
            let action = ExitAction::Allocate(kind, class);
            steps.push(Planned { action, operands: entries(&operands[..2]), result });
            for (&at, &value) in fields.iter().zip(&operands[2..]) {
                match store(at, value) {
                    Some(step) => steps.push(step),
                    None => self.lacks("compression"),
                }
            }
        } else {
            let (kind, tag) = self.box_kind(func.repr(operands[0]));
            if types.kind_type(kind).may_be_mortal() {
                let offset = self.input.options.model.box_offset();
                let counts = vec![Entry::Count(0), Entry::Count(u64::from(offset) + 8)];
                steps.push(Planned {
                    action: ExitAction::Allocate(kind, None),
                    operands: counts,
                    result,
                });
                steps.extend(store(Access::at(offset.into()), operands[0]));
            } else {
                let action = tag.map_or(ExitAction::Box(kind), ExitAction::Pack);
                steps.push(Planned { action, operands: entries(operands), result });
            }
        }
    }
}

/// A step before its operands have positions.
struct Planned {
    action: ExitAction,
    operands: Vec<Entry>,
    result: Option<Entry>,
}
