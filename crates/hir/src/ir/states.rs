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

use super::{Access, Definition, Function, Op};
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
}

impl From<FuncId> for Origin {
    fn from(function: FuncId) -> Self {
        Self { function, inst: None }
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
        given.unwrap_or(Origin { function: self.id, inst: Some(inst) })
    }

    /// Says where the instruction came from. A pass that copies one copies this too.
    pub fn set_origin(&mut self, inst: Inst, origin: Origin) {
        if origin != self.origin(inst) {
            self.forget();
            *self.annotations.origins.grow_to(inst, None) = Some(origin);
        }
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
