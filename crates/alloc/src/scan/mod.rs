//! The linear scan: one walk along the block order that carries the contents of the registers.
//!
//! Needs: liveness, next uses and hints.
//! Gives: a location for every reachable operand, the moves within blocks, and the parallel move of
//! every edge, all in a [`Draft`]. Phis stay phis until their join has decided where they are.
//!
//! A value has at most one register, and may be in its home as well. Its life is split wherever it
//! loses or changes that register.
//!
//! ```text
//!                                       r0   r1
//! args def v0 reg, def v1 reg           v0   v1
//!   home of v1 <- r1
//! call clobbers(r1)                     v0
//!   r1 <- home of v1
//! add use v0 reg, use v1 reg, def v2    v2
//! ```
//!
//! All decisions work on one [`Scan`], and each keeps what else it needs to itself.

mod arrivals;
mod ballot;
mod benefits;
mod choice;
mod constrained;
mod header;
mod inherit;
mod join;
mod plain;
mod registers;
mod state;

use crate::draft::{Draft, Ending};
use crate::error::Error;
use crate::facts::Facts;
use crate::flow::{BlockFlow, LoopId, Position, moves_can_precede};
use crate::table::Span;
use crate::uses::Step;
use crate::values::Values;
use core::cell::Cell;
use phinch_lir::{Block, Class, Location};
use registers::Registers;
use state::{Cursor, Scan};

#[derive(Debug, Default)]
pub(crate) struct Scanner {
    arrivals: arrivals::Arrivals,
    ballot: ballot::Ballot,
    join: join::Join,
    header: header::Header,
    constrained: constrained::Constrained,
}

/// What is left of the script's lists, which end with what comes next.
struct Ahead<'a> {
    steps: &'a [Step],
    after_arguments: &'a [Position],
}

impl Scanner {
    pub(crate) fn run(
        &mut self,
        facts: Facts<'_>,
        values: &mut Values,
        draft: &mut Draft,
        locations: &mut [Location],
    ) -> Result<(), Error> {
        let Facts { function, palette, flow, uses, script, .. } = facts;
        draft.reset(facts);
        self.ballot.votes.reset(function.value_count());
        self.header.reset(function.value_count());
        self.constrained.reset(function.value_count());
        let barriers = &uses.barriers.list[..];
        let scan = &mut Scan {
            facts,
            at: Cursor {
                barriers,
                next_barrier: barriers[0].position,
                reads: &script.reads,
                ..Cursor::default()
            },
            registers: Registers::new(palette, values.view()),
            draft,
            locations: Cell::from_mut(locations).as_slice_of_cells(),
            loaded: None,
        };
        let ahead = &mut Ahead { steps: &script.steps, after_arguments: &script.after_arguments };
        for &block in &flow.order {
            let block_flow = &flow.blocks[block];
            self.enter(scan, block, block_flow);
            self.instructions(scan, ahead)?;
            self.leave(scan, block_flow, ahead);
            while scan.at.current_loop != LoopId::ROOT
                && flow.loops[scan.at.current_loop].end == block_flow.exit
            {
                header::close_loop(scan, &mut self.arrivals);
            }
        }
        Ok(())
    }

    /// A class that had no register to carry a copy between slots.
    pub(crate) fn take_starved(&mut self) -> Option<Class> {
        self.constrained.take_starved()
    }

    #[inline(always)]
    fn enter(&mut self, scan: &mut Scan<'_>, block: Block, flow: &BlockFlow) {
        let (function, at) = (scan.facts.function, &mut scan.at);
        (at.block, at.position, at.exit, at.frequency) =
            (block, flow.start, flow.exit, flow.frequency);
        at.to_instruction =
            (function.first_instruction(block).index() as u32).wrapping_sub(flow.start + 1);
        match scan.facts.flow.numbered(flow.incoming) {
            [only]
                if !flow.is_header
                    && function.parameters(block).is_empty()
                    && scan.draft.endings[only.source].stranded.is_empty() =>
            {
                scan.inherit(only.source)
            }
            _ => self.join(scan, flow),
        }
        scan.registers.start_block();
        if scan.draft.has_notes {
            let draft = &mut *scan.draft;
            if !function.debug_labels().is_empty() && !flow.is_header {
                draft.notes[block].entry = scan.registers.list(&mut draft.held);
            }
            draft.notes[block].moves.start = draft.moves.len() as u32;
            draft.notes[block].safepoints.start = draft.safepoints.len() as u32;
        }
    }

    #[inline(never)]
    fn join(&mut self, scan: &mut Scan<'_>, flow: &BlockFlow) {
        let Facts { function, palette, uses, .. } = scan.facts;
        let mut usable = palette.allocatable;
        for route in if uses.barriers.has_bare_clobbers {
            scan.facts.flow.numbered(flow.incoming)
        } else {
            &[]
        } {
            // This edge's moves will run before the jump's clobbers.
            let jump = function.terminator(route.via);
            if function.has_effects(jump) && moves_can_precede(function, route.via) {
                usable = usable - *function.clobbers(jump);
            }
        }
        if flow.is_header {
            self.header.open(scan, &mut self.arrivals, &mut self.ballot, usable);
        } else {
            self.join.run(scan, &mut self.arrivals, &mut self.ballot, &usable);
        }
        for &phi in function.parameters(scan.at.block) {
            let (class, kept) = (function.class(phi), scan.value(phi).promised.mask());
            scan.at.promised.set_mask(class, scan.at.promised.mask(class) & !kept);
            if scan.value(phi).is_used() && scan.value(phi).register.is_none() {
                scan.draft.need_home(phi).is_born_there = true;
            }
        }
    }

    #[inline(always)]
    fn instructions(&mut self, scan: &mut Scan<'_>, ahead: &mut Ahead<'_>) -> Result<(), Error> {
        let has_bases = scan.facts.function.has_derived_pointers();
        // The bases of phis and of edge arguments are read where there is no instruction.
        while has_bases && scan.at.next_read_at(scan.at.position).is_some() {}
        loop {
            match scan.follow_plain_steps(&mut ahead.steps) {
                Some(Step { before, action: Step::CONSTRAINED }) => {
                    scan.at.position = before;
                    self.constrained.place(scan)?;
                }
                Some(_) => break,
                None => return Err(self.constrained.explain_failure(scan)),
            }
        }
        while has_bases && scan.at.next_read_at(scan.at.exit).is_some() {}
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self, scan: &mut Scan<'_>, flow: &BlockFlow, ahead: &mut Ahead<'_>) {
        let (block, stranded) = (scan.at.block, &mut self.constrained.stranded);
        let mut ending = Ending { within: scan.at.current_loop, ..Ending::default() };
        if !stranded.is_empty() {
            stranded.sort_unstable_by_key(|held| held.value());
            ending.stranded =
                Span::new(scan.draft.held.len(), scan.draft.held.len() + stranded.len());
            stranded.iter().for_each(|&held| scan.draft.held.push(held));
        }
        if flow.has_arguments {
            ahead.after_arguments =
                arrivals::record_passes(scan, flow, stranded, ahead.after_arguments);
        }
        stranded.clear();
        let draft = &mut *scan.draft;
        ending.rows = scan.registers.save(&mut draft.rows);
        draft.endings[block] = ending;
        draft.usages[block] = scan.registers.usage();
        scan.loaded = Some(block);
        if draft.has_notes {
            draft.notes[block].moves.end = draft.moves.len() as u32;
            draft.notes[block].safepoints.end = draft.safepoints.len() as u32;
        }
    }
}
