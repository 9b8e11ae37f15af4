//! Takes the pieces in the order of control flow, and hands each what the one before it left.

use super::contract::{Contract, Goal, Terms};
use super::fault::{Checked, CodeFault, Finding, fail, require};
use super::pieces::{PROLOGUE, Pieces};
use super::shape::Shape;
use super::step::Decoded;
use super::walk::{Flags, Ledger, Outcome, Path, Walk};
use super::{Audited, Finished, Subject};
use crate::code::Code;
use crate::instruction::{Op, Selection};
use crate::isa::Isa;
use crate::tables::Origin;
use crate::trace::Piece;
use phinch_lir::{self as lir, Block, Edge, Location};

/// Checks functions one after another, in the same memory.
#[derive(Debug, Default)]
pub(crate) struct Auditor {
    decoded: Decoded,
    pieces: Pieces,
    origins: Vec<(u32, Origin)>,
    /// By value.
    is_used: Vec<bool>,
    progress: Progress,
}

#[derive(Debug, Default)]
struct Progress {
    piece: usize,
    contract: Contract,
    path: Path,
    ledger: Ledger,
    /// The different frames, and by block the one that it starts in, once an edge has led there.
    shapes: Vec<Shape>,
    arrivals: Vec<Option<usize>>,
    waiting: Vec<Block>,
    // What the last piece left.
    shape: usize,
    flags: Flags,
    holding: u64,
    may_have_dead_code: bool,
}

struct Tour<'a, P: Audited> {
    subject: &'a Subject<'a>,
    selection: &'a Selection<P>,
    decoded: &'a Decoded,
    pieces: &'a Pieces,
    is_used: &'a [bool],
    now: &'a mut Progress,
}

impl Auditor {
    pub(crate) fn check<P: Audited>(
        &mut self,
        selection: &Selection<P>,
        Finished {
            func,
            code,
            starts,
            lowered,
            allocation,
            convention,
            isa,
            chains,
            setting,
            extras,
        }: Finished<'_>,
    ) -> Result<(), CodeFault> {
        let Self { decoded, pieces, origins, is_used, progress } = self;
        decoded.steps.clear();
        decoded.actions.clear();
        P::decode(&code.bytes[..code.instruction_bytes as usize], decoded);
        origins.clear();
        origins.extend(code.origins());
        find_used(lowered, is_used);
        progress.reset(decoded, lowered);

        let mask = |registers: &[u8]| registers.iter().fold(0u64, |set, index| set | 1 << index);
        let spills = i64::from(selection.outgoing_bytes);
        let alignment = if selection.local_bytes > 0 { 16 } else { 1 };
        let locals = (spills as u64 + allocation.spill_size()).next_multiple_of(alignment) as i64;
        let subject = &Subject {
            func,
            code,
            origins,
            lowered,
            allocation,
            sites: &selection.sites,
            observed: &selection.observed,
            exit_steps: &selection.exit_steps,
            returned: &selection.returned,
            cases: &selection.cases,
            convention,
            registers: convention.registers,
            kept: (mask(convention.callee_saved) | mask(convention.registers.link.as_slice()))
                & !mask(convention.pinned(code.is_shared).as_slice())
                & !mask(setting.foreign_pinned.as_slice()),
            scratch: mask(convention.registers.scratch) | mask(P::SPARE),
            chains,
            spills,
            locals: locals..locals + selection.local_bytes as i64,
            stack_references: &selection.stack_references,
            popped: selection.popped,
            most_arguments: selection.popped + selection.growth,
            setting,
            given_limit: selection.foreign.limit_register.zip(extras.stack_limit.map(|it| it.1)),
        };
        let is_empty = |block| {
            let first = lowered.first_instruction(block);
            matches!(selection.instructions[first.index()].0, Op::Jump)
                && allocation.moves_before(first).is_empty()
                && lowered.edges(block).all(|edge| allocation.moves_on(edge).is_empty())
        };
        let checked =
            pieces.index(starts.iter().copied(), decoded, lowered, is_empty).and_then(|()| {
                Tour { subject, selection, decoded, pieces, is_used, now: progress }.function()
            });
        checked.map_err(|Finding(finding)| CodeFault {
            function: code.name.to_string(),
            offset: progress.ledger.offset,
            instruction: show_instruction(isa, code, progress.ledger.offset),
            piece: describe(subject, selection, pieces, progress.piece),
            kind: finding.0,
            reason: finding.1,
        })
    }
}

impl Progress {
    fn reset(&mut self, decoded: &Decoded, lowered: &lir::Function) {
        self.ledger = Ledger { is_reached: vec![false; decoded.steps.len()], ..Ledger::default() };
        self.arrivals.clear();
        self.arrivals.resize(lowered.block_count(), None);
        self.shapes.clear();
        self.waiting.clear();
        (self.piece, self.flags, self.holding, self.may_have_dead_code) = Default::default();
    }

    fn use_shape(&mut self, shape: Shape) {
        self.shape = self.shapes.iter().position(|it| *it == shape).unwrap_or_else(|| {
            self.shapes.push(shape);
            self.shapes.len() - 1
        });
    }
}

fn find_used(lowered: &lir::Function, is_used: &mut Vec<bool>) {
    is_used.clear();
    is_used.resize(lowered.value_count(), false);
    let inputs = lowered.all_operands().iter().filter(|it| it.is_use()).filter_map(|it| it.value());
    let arguments = (0..lowered.edge_count()).flat_map(|edge| lowered.arguments(Edge::new(edge)));
    inputs.chain(arguments.copied()).for_each(|value| is_used[value.index()] = true);
}

impl<P: Audited> Tour<'_, P> {
    fn function(&mut self) -> Checked {
        self.now.use_shape(Shape::on_entry(self.subject.convention, self.subject.popped));
        self.go_to(PROLOGUE, self.subject.lowered.entry())?;
        self.subject
            .check_foreign_frame(&self.now.shapes[self.now.shape], &self.selection.foreign)?;
        while let Some(block) = self.now.waiting.pop() {
            self.block(block)?;
        }
        for (offset, shape) in std::mem::take(&mut self.now.ledger.epilogues) {
            let piece = self.pieces.owner(offset).filter(|&it| it + 1 == self.pieces.list.len());
            let Some(piece) = piece else { fail!(Frame, "the frame's record names no epilogue") };
            self.now.use_shape(shape);
            self.now.contract.framing::<P>(self.subject, Goal::Caller);
            self.walk(piece, offset)?;
        }
        if self.now.may_have_dead_code { Ok(()) } else { self.check_nothing_is_left() }
    }

    /// Checks a piece that may change the frame, and leads to a block.
    fn go_to(&mut self, piece: usize, block: Block) -> Checked {
        let start = self.pieces.list[self.pieces.of_block(self.pieces.landing(block))].0;
        self.now.contract.framing::<P>(self.subject, Goal::Offset(start));
        self.walk(piece, self.pieces.list[piece].0)?;
        self.arrive(block)
    }

    fn arrive(&mut self, block: Block) -> Checked {
        let (block, now) = (self.pieces.landing(block), &mut *self.now);
        match now.arrivals[block.index()].replace(now.shape) {
            None => now.waiting.push(block),
            Some(other) => require!(
                other == now.shape,
                Frame,
                "it brings {block:?} another frame than other edges do"
            ),
        }
        Ok(())
    }

    fn block(&mut self, block: Block) -> Checked {
        let Subject { lowered, allocation, .. } = *self.subject;
        let mut piece = self.pieces.of_block(block);
        self.now.shape = self.now.arrivals[block.index()].expect("an edge has led there");
        (self.now.flags, self.now.holding) = Default::default();
        self.now.contract.framing::<P>(self.subject, self.after(piece));
        self.walk(piece, self.pieces.list[piece].0)?;
        let first = lowered.first_instruction(block);
        let mut next_move = allocation.moves.partition_point(|it| it.before < first);
        for instruction in lowered.instructions(block) {
            while let Some(copy) =
                allocation.moves.get(next_move).filter(|it| it.before == instruction)
            {
                piece = self.expect(piece, Piece::Move(next_move))?;
                self.copy(piece, copy.to, copy.from)?;
                next_move += 1;
            }
            piece = self.expect(piece, Piece::Instruction(instruction))?;
            let is_last = instruction == lowered.terminator(block);
            self.now.contract.reset(if is_last { Goal::Nowhere } else { self.after(piece) });
            let (contract, shape) = (&mut self.now.contract, &self.now.shapes[self.now.shape]);
            Terms { contract, subject: self.subject, selection: self.selection, shape }
                .instruction(block, instruction, self.is_used);
            self.now.may_have_dead_code |= self.now.contract.may_be_settled;
            self.walk(piece, self.pieces.list[piece].0)?;
            self.now.holding = 0;
        }
        let shape = self.now.shape;
        lowered.edges(block).try_for_each(|edge| {
            (self.now.shape, self.now.holding) = (shape, 0);
            self.edge(edge)
        })
    }

    fn edge(&mut self, edge: Edge) -> Checked {
        let (target, moves) =
            (self.subject.lowered.target(edge), self.subject.allocation.moves_on(edge));
        let Some(mut piece) = self.pieces.of_edge(edge) else {
            require!(moves.is_empty(), Jump, "the moves of {edge:?} have no code");
            return self.arrive(target);
        };
        for (position, copy) in moves.iter().enumerate() {
            self.copy(piece, copy.to, copy.from)?;
            piece = self.expect(piece, Piece::Edge(edge, position + 1))?;
        }
        self.go_to(piece, target)
    }

    fn copy(&mut self, piece: usize, to: Location, from: Location) -> Checked {
        let subject = self.subject;
        let scratch = |location: Location| {
            location
                .as_register()
                .map_or(0, |it| subject.scratch & 1 << subject.registers.index(it))
        };
        self.now.contract.reset(self.after(piece));
        self.now.contract.moving(subject, &self.now.shapes[self.now.shape], [to, from]);
        let spoiled = self.walk(piece, self.pieces.list[piece].0)?.spoiled;
        let is_held = scratch(from) & !self.now.holding == 0;
        require!(
            is_held,
            Read,
            "{} was overwritten while it held a value",
            subject.lowered.show_location(from)
        );
        self.now.holding = self.now.holding & !spoiled | scratch(to);
        Ok(())
    }

    fn after(&self, piece: usize) -> Goal {
        self.pieces.list.get(piece + 1).map_or(Goal::Nowhere, |next| Goal::Offset(next.0))
    }

    /// The piece after this one, which must be `meant`.
    fn expect(&self, piece: usize, meant: Piece) -> Checked<usize> {
        let is_next = self.pieces.list.get(piece + 1).is_some_and(|next| next.1 == meant);
        require!(is_next, Jump, "{meant:?} does not follow it");
        Ok(piece + 1)
    }

    fn walk(&mut self, piece: usize, start: u32) -> Checked<Outcome> {
        let now = &mut *self.now;
        (now.piece, now.ledger.offset) = (piece, start);
        let mut changed = std::mem::take(&mut now.path.changed);
        changed.clear();
        now.path = Path { at: start, changed, flags: now.flags, ..Path::default() };
        let mut outcome = Walk {
            subject: self.subject,
            decoded: self.decoded,
            pieces: self.pieces,
            piece,
            contract: &mut now.contract,
            shape: &now.shapes[now.shape],
            ledger: &mut now.ledger,
            path: &mut now.path,
            passing: [None; 4],
            waiting: Vec::new(),
            seen: Vec::new(),
            outcome: Outcome::default(),
        }
        .run()?;
        now.flags = outcome.flags.unwrap_or_default();
        outcome.shape.take().into_iter().for_each(|shape| now.use_shape(shape));
        Ok(outcome)
    }

    /// Every instruction but padding is on some path, and every entry of a table is for one.
    fn check_nothing_is_left(&mut self) -> Checked {
        let (code, now) = (self.subject.code, &mut *self.now);
        for (step, _) in self.decoded.steps.iter().zip(&now.ledger.is_reached).filter(|it| !it.1) {
            (now.piece, now.ledger.offset) =
                (self.pieces.owner(step.offset).unwrap_or(0), step.offset);
            let is_padding =
                self.pieces.step_within(step.offset, usize::MAX, None, self.decoded).is_some()
                    && step.actions.is_empty();
            require!(is_padding, Jump, "nothing leads here");
        }
        let Ledger { origins, sites, landings, relocations, offset, .. } = &mut now.ledger;
        let mut check = |what: &str, met: &mut Vec<u32>, listed: &mut dyn Iterator<Item = u32>| {
            met.sort_unstable();
            met.dedup();
            let mut met = met.iter();
            for listed in listed {
                if met.next() != Some(&listed) {
                    let starts = &self.pieces.list;
                    (*offset, now.piece) =
                        (listed, starts.partition_point(|it| it.0 <= listed) - 1);
                    fail!(Table, "the tables have {what} here, for which the code has no use");
                }
            }
            Ok(())
        };
        check("an origin", origins, &mut self.subject.origins.iter().map(|it| it.0))?;
        check("a site", sites, &mut code.metadata.tables.site_offsets())?;
        check("a landing", landings, &mut code.metadata.tables.landings().iter().map(|it| it.0))?;
        check("a relocation", relocations, &mut code.relocations.iter().map(|it| it.offset))
    }
}

fn show_instruction(isa: &Isa, code: &Code, offset: u32) -> String {
    let lines = (isa.disassemble)(&code.bytes[..code.instruction_bytes as usize], &|_| None);
    lines.into_iter().find(|line| line.0.contains(&offset)).map(|line| line.1).unwrap_or_default()
}

fn describe<P: Audited>(
    subject: &Subject<'_>,
    selection: &Selection<P>,
    pieces: &Pieces,
    piece: usize,
) -> String {
    let Subject { lowered, allocation, .. } = *subject;
    let show_move =
        |to, from| format!("move {} <- {}", lowered.show_location(to), lowered.show_location(from));
    match pieces.list[piece].1 {
        _ if piece == PROLOGUE => "the prologue".into(),
        Piece::Block(block) => format!("the start of {block:?}"),
        Piece::Instruction(at) => {
            let line = lowered.show_instruction(at, Some(allocation)).to_string();
            let operands = line.strip_prefix(lowered.instruction_name(at)).unwrap_or(&line);
            format!("`{}{operands}`", selection.instructions[at.index()].0.name())
        }
        Piece::Move(index) => {
            format!("`{}`", show_move(allocation.moves[index].to, allocation.moves[index].from))
        }
        Piece::Edge(edge, position) => match allocation.moves_on(edge).get(position) {
            Some(copy) => format!(
                "`{}` on the edge to {:?}",
                show_move(copy.to, copy.from),
                lowered.target(edge)
            ),
            None => format!("the edge to {:?}", lowered.target(edge)),
        },
        Piece::Stub(_) => "a stub".into(),
        Piece::Other => "padding or an epilogue".into(),
    }
}
