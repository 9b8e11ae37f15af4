//! regalloc2's `Output`, restated because one of its methods takes a [`Function`].

use crate::{Allocation, Block, Edit, Function, Inst, InstOrEdit, ProgPoint};
use alloc::vec::Vec;
use core::ops::Range;

/// An allocation.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "enable-serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Output {
    /// How many spill slots the frame needs.
    pub num_spillslots: usize,
    /// The moves to insert, in order of their points.
    pub edits: Vec<(ProgPoint, Edit)>,
    /// The place of each operand of each instruction.
    pub allocs: Vec<Allocation>,
    /// Where each instruction's places start in `allocs`.
    pub inst_alloc_offsets: Vec<u32>,
    /// A label, a range of points, and where the label's value is in that range; in order.
    pub debug_locations: Vec<(u32, ProgPoint, ProgPoint, Allocation)>,
    /// Only `edits_count` is filled in.
    pub stats: Stats,
}

impl Output {
    /// The places of an instruction's operands.
    #[inline]
    pub fn inst_allocs(&self, inst: Inst) -> &[Allocation] {
        let offsets = &self.inst_alloc_offsets[inst.index()..];
        let end = offsets.get(1).map_or(self.allocs.len(), |&next| next as usize);
        &self.allocs[offsets[0] as usize..end]
    }

    /// A block's instructions, each after the moves that come before it.
    pub fn block_insts_and_edits(&self, func: &impl Function, block: Block) -> OutputIter<'_> {
        let range = func.block_insns(block);
        let first = range.first();
        let earlier = self.edits.partition_point(|edit| edit.0 < ProgPoint::before(first));
        OutputIter { edits: &self.edits[earlier..], insts: first.0..first.0 + range.len() as u32 }
    }

    /// As regalloc2's checker takes it.
    pub(crate) fn to_older(&self) -> base::Output {
        base::Output {
            num_spillslots: self.num_spillslots,
            edits: self.edits.clone(),
            allocs: self.allocs.clone(),
            inst_alloc_offsets: self.inst_alloc_offsets.clone(),
            ..Default::default()
        }
    }
}

/// See [`Output::block_insts_and_edits`].
pub struct OutputIter<'a> {
    edits: &'a [(ProgPoint, Edit)],
    insts: Range<u32>,
}

impl<'a> Iterator for OutputIter<'a> {
    type Item = InstOrEdit<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let point = ProgPoint::before(Inst(self.insts.clone().next()?));
        match self.edits.first() {
            Some(edit) if edit.0 <= point => {
                self.edits.split_off_first().map(|edit| InstOrEdit::Edit(&edit.1))
            }
            _ => self.insts.next().map(|inst| InstOrEdit::Inst(Inst(inst))),
        }
    }
}

macro_rules! stats {
    ($($counter:ident)*) => {
        /// The counters of regalloc2's allocator, whose type it does not export either.
        #[derive(Clone, Copy, Debug, Default)]
        #[cfg_attr(feature = "enable-serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct Stats {
            $(pub $counter: usize,)*
        }
    };
}

stats! {
    livein_blocks livein_iterations initial_liverange_count merged_bundle_count
    process_bundle_count process_bundle_reg_probes_fixed process_bundle_reg_success_fixed
    process_bundle_bounding_range_probe_start_any process_bundle_bounding_range_probes_any
    process_bundle_bounding_range_success_any process_bundle_reg_probe_start_any
    process_bundle_reg_probes_any process_bundle_reg_success_any evict_bundle_event
    evict_bundle_count splits splits_clobbers splits_hot splits_conflicts splits_defs splits_all
    splits_cold final_liverange_count final_bundle_count spill_bundle_count spill_bundle_reg_probes
    spill_bundle_reg_success blockparam_ins_count blockparam_outs_count halfmoves_count edits_count
}
