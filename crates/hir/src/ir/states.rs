//! What optimised code needs so as to leave as the original would: virtual objects, the frames of
//! callers, and where each instruction came from.
//!
//! ```text
//! %sum = virtual_box %raw
//! %caller = frame deoptimize 7(%sum)                            ; of this function
//! guard %fits else deoptimize 2(%x, %sum, %caller) from @callee
//! ```
//!
//! If that guard fails, the box is made, `@callee` is finished by its exit 2 with `%x` and the box,
//! and this function by its exit 7 with the same box and `@callee`'s results.

use std::collections::HashSet;
use std::ops::Range;

use super::{Access, Definition, Function, Op, SourcePosition};
use crate::entity::{FuncId, Inst, Table, Value, VirtualRef};
use crate::types::Type;

/// The instruction, as its author wrote it, that another was inlined or copied from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The function that a trap names, and that an exit leaves.
    pub function: FuncId,
    /// The instruction of that function, unless the text form or a builder named just the function.
    pub inst: Option<Inst>,
    /// Which of the function's inlined calls brought it in, if an inliner has said.
    call: Option<u32>,
}

impl From<FuncId> for Origin {
    fn from(function: FuncId) -> Self {
        Self { function, inst: None, call: None }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct VirtualObjects {
    shapes: Table<VirtualRef, (Type, Range<usize>)>,
    fields: Vec<Access>,
}

impl Function {
    /// Where the instruction came from. Unless it was [given](Self::set_origin) one, that is itself.
    #[inline]
    pub fn origin(&self, inst: Inst) -> Origin {
        let given = self.annotations.origins.get(inst).copied().flatten();
        given.unwrap_or(Origin { function: self.id, inst: Some(inst), call: None })
    }

    /// Says where the instruction came from. A pass that copies one copies this too.
    pub fn set_origin(&mut self, inst: Inst, origin: Origin) {
        if origin != self.origin(inst) {
            self.forget();
            *self.annotations.origins.grow_to(inst, None) = Some(origin);
        }
    }

    /// Notes that `callee` is inlined at `call`. The result turns the origin that an instruction has in
    /// `callee` into the one to give its copy.
    pub fn note_inlined(&mut self, call: Inst, callee: &Self) -> impl Fn(Origin) -> Origin + use<> {
        let own = (self.origin(call), self.position(call));
        let calls = &mut self.annotations.inlined_calls;
        let index = calls.len() as u32;
        let import = move |origin: Origin| Origin {
            call: Some(origin.call.map_or(index, |inner| index + 1 + inner)),
            ..origin
        };
        calls.push(own);
        calls.extend(callee.annotations.inlined_calls.iter().map(|it| (import(it.0), it.1)));
        import
    }

    /// The inlined calls that lead to an instruction of this origin, innermost first, each with its
    /// source position. The text form does not keep them.
    pub fn inlined_calls(
        &self,
        origin: Origin,
    ) -> impl Iterator<Item = (Origin, Option<SourcePosition>)> {
        // The count ends even the chain of an origin that was copied from another function.
        let outer =
            |origin: Origin| self.annotations.inlined_calls.get(origin.call? as usize).copied();
        std::iter::successors(outer(origin), move |call| outer(call.0))
            .take(self.annotations.inlined_calls.len())
    }

    /// Lets an [`Op::VirtualNew`] name this kind or class, and where each of its fields is stored.
    pub fn add_virtual_object(&mut self, ty: Type, fields: &[Access]) -> VirtualRef {
        self.forget();
        let VirtualObjects { shapes, fields: pool } = &mut self.virtual_objects;
        pool.extend_from_slice(fields);
        VirtualRef(shapes.push((ty, pool.len() - fields.len()..pool.len())))
    }

    /// The type and the fields that an [`Op::VirtualNew`] names.
    pub fn virtual_object(&self, reference: VirtualRef) -> (Type, &[Access]) {
        let (ty, fields) = &self.virtual_objects.shapes[reference];
        (*ty, &self.virtual_objects.fields[fields.clone()])
    }

    /// The instruction that defines the value, if that is [virtual](Op::is_virtual).
    #[inline]
    pub fn virtual_definition(&self, value: Value) -> Option<Inst> {
        match self.definition(value) {
            Definition::Result(inst) if self.op(inst).is_virtual() => Some(inst),
            _ => None,
        }
    }

    /// Whether the value is [virtual](Op::is_virtual).
    #[inline]
    pub fn is_virtual(&self, value: Value) -> bool {
        self.virtual_definition(value).is_some()
    }

    /// The [`Op::Frame`] that ends a frame state, or the operands of a call, a poll or a `finish`.
    #[inline]
    pub fn parent_frame(&self, values: &[Value]) -> Option<Inst> {
        let last = self.virtual_definition(*values.last()?)?;
        matches!(self.op(last), Op::Frame(_)).then_some(last)
    }

    /// `values` without their [`parent_frame`](Self::parent_frame).
    #[inline]
    pub fn without_parent<'v>(&self, values: &'v [Value]) -> &'v [Value] {
        &values[..values.len() - usize::from(self.parent_frame(values).is_some())]
    }

    /// The instructions whose exits are taken when `inst` leaves, in order: `inst` itself if it has a
    /// frame state, and then the frames of its callers. The function must be in SSA form.
    pub fn frames(&self, inst: Inst) -> impl Iterator<Item = Inst> + '_ {
        let parent = |&inst: &Inst| self.parent_frame(self.operands(inst));
        let first = if self.frame_state(inst).is_some() { Some(inst) } else { parent(&inst) };
        std::iter::successors(first, parent)
    }

    /// All that is done when `inst` leaves, in order: each of its [`frames`](Self::frames), after the
    /// virtual objects that it is the first to need. An object comes after those in its fields.
    pub fn exit_steps(&self, inst: Inst) -> Vec<Inst> {
        let (mut steps, mut seen, mut path) = (Vec::new(), HashSet::new(), Vec::new());
        for frame in self.frames(inst) {
            path.push((frame, self.without_parent(self.operands(frame)).iter()));
            while let Some((inst, operands)) = path.last_mut() {
                let mut needed = operands.filter_map(|&value| self.virtual_definition(value));
                if let Some(object) = needed.find(|&object| seen.insert(object)) {
                    path.push((object, self.operands(object).iter()));
                } else {
                    steps.push(*inst);
                    path.pop();
                }
            }
        }
        steps
    }
}
