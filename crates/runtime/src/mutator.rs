//! What the collector needs from running code.

use phinch_hir::{Datum, Roots};
#[cfg(target_os = "linux")]
use phinch_jit::Program;
use std::ops::Range;

/// Something that holds references, which a collection keeps alive and updates.
///
/// A pair holds the references of both its parts.
pub trait RootSet {
    /// Shows `visit` each reference. Null, tagged and immortal ones may be among them.
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64));

    /// About how many values a visit searches, if far from all are references. The heap counts
    /// them as work, and so collects less often.
    fn values_searched(&mut self) -> u64 {
        0
    }
}

impl RootSet for () {
    fn visit(&mut self, _: &mut dyn FnMut(&mut u64)) {}
}

impl RootSet for [u64] {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        self.iter_mut().for_each(visit);
    }
}

impl RootSet for [Datum] {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        self.iter_mut().filter_map(Datum::root_mut).for_each(visit);
    }

    fn values_searched(&mut self) -> u64 {
        self.len() as u64
    }
}

impl RootSet for Roots<'_> {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        self.iter_mut().for_each(visit);
    }

    fn values_searched(&mut self) -> u64 {
        self.iter_mut().size_hint().1.unwrap_or(0) as u64
    }
}

impl<R: RootSet + ?Sized> RootSet for &mut R {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        (**self).visit(visit);
    }

    fn values_searched(&mut self) -> u64 {
        (**self).values_searched()
    }
}

impl<A: RootSet, B: RootSet> RootSet for (A, B) {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        self.0.visit(visit);
        self.1.visit(visit);
    }

    fn values_searched(&mut self) -> u64 {
        self.0.values_searched() + self.1.values_searched()
    }
}

/// Compiled code that runs on a [`Heap`](crate::Heap): a [`Program`], or another compiler's.
pub trait Mutator {
    /// What is left of the memory in which the code makes objects by itself. It starts empty.
    fn buffer(&self) -> Range<u64>;

    /// Replaces that memory, which is not zeroed.
    fn set_buffer(&self, buffer: Range<u64>);

    /// Shows `visit` each reference in the code's frames.
    fn visit_frames(&self, visit: &mut dyn FnMut(&mut u64));

    /// How many frames all visits so far have walked. The heap counts them as work, and so collects
    /// less often under a deep stack.
    fn frames_visited(&self) -> u64 {
        0
    }
}

#[cfg(target_os = "linux")]
impl Mutator for Program {
    #[inline]
    fn buffer(&self) -> Range<u64> {
        self.allocation_buffer()
    }

    #[inline]
    fn set_buffer(&self, buffer: Range<u64>) {
        self.set_allocation_buffer(buffer);
    }

    fn visit_frames(&self, visit: &mut dyn FnMut(&mut u64)) {
        self.visit_roots(visit);
    }

    fn frames_visited(&self) -> u64 {
        Program::frames_visited(self)
    }
}
