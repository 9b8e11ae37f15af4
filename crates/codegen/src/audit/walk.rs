//! Follows every path through one piece and its stubs, and holds each end against the contract.

use super::Subject;
use super::content::{Atom, Cell, Content, Form};
use super::contract::{Asks, Contract, Goal};
use super::fault::{Checked, fail, require};
use super::pieces::Pieces;
use super::shape::{Shape, return_address};
use super::step::{DESTINATION, Decoded, Flow, Part, Step, ZERO_FLAG};
use phinch_hir::CheckedOp;
use phinch_lir::Edge;

/// No piece of real code has more different states at its jumps, apart from those of a jump table.
const MOST_STATES: usize = 1000;

/// What the flags say as a piece begins or ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags {
    /// Those that are as the last piece to set any left them.
    pub(super) valid: u8,
    pub(super) overflow: Option<CheckedOp>,
    pub(super) zero_of: Option<Part>,
}

/// The state on one way through a piece.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Path {
    pub(super) at: u32,
    /// What it has written. `None` is something that must not be read.
    pub(super) changed: Vec<(Cell, Option<Content>)>,
    pub(super) flags: Flags,
    /// Whether the flags are this piece's own.
    pub(super) has_set_flags: bool,
    pub(super) has_compared: bool,
    /// Whether it has made the piece's call or request, and come back.
    pub(super) has_called: bool,
    /// Whether it has come back to a handler, and to the stub for an invalidated function.
    pub(super) has_caught: bool,
    pub(super) is_invalidated: bool,
    /// The landing that a foreign unwinder has come to, or 0.
    pub(super) landing: u16,
    /// How many bytes of the frame that it found it has ever given up.
    pub(super) released: u32,
    /// How the piece's test came out, once a jump has depended on it.
    pub(super) verdict: Option<bool>,
    /// How far below the caller's stack pointer it has tested the stack's limit.
    pub(super) tested_depth: Option<i64>,
    /// Which words of a new object it has set, from the header on.
    pub(super) filled: u64,
}

impl Path {
    pub(super) fn get(&self, cell: Cell) -> Option<Option<Content>> {
        self.changed.iter().find(|it| it.0 == cell).map(|it| it.1)
    }

    pub(super) fn set(&mut self, cell: Cell, content: Option<Content>) {
        match self.changed.iter_mut().find(|it| it.0 == cell) {
            Some(entry) => entry.1 = content,
            None => self.changed.push((cell, content)),
        }
    }
}

/// What all paths through a piece come to.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub(super) flags: Option<Flags>,
    /// The frame that a framing piece leaves.
    pub(super) shape: Option<Shape>,
    /// The scratch registers that it overwrites.
    pub(super) spoiled: u64,
    pub(super) edges: [bool; 2],
    pub(super) has_asked: bool,
    pub(super) has_loaded: bool,
    pub(super) has_stored: bool,
    pub(super) is_ordered: bool,
    pub(super) has_ended: bool,
}

/// What the walks of a function leave for later.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// The offset of the instruction being checked.
    pub(super) offset: u32,
    pub(super) is_reached: Vec<bool>,
    /// The offsets of the entries of the tables that have been accounted for.
    pub(super) origins: Vec<u32>,
    pub(super) sites: Vec<u32>,
    pub(super) landings: Vec<u32>,
    pub(super) relocations: Vec<u32>,
    /// Where a failed guard's request returns to, and with what frame.
    pub(super) epilogues: Vec<(u32, Shape)>,
}

pub(super) struct Walk<'a> {
    pub(super) subject: &'a Subject<'a>,
    pub(super) decoded: &'a Decoded,
    pub(super) pieces: &'a Pieces,
    pub(super) piece: usize,
    pub(super) contract: &'a mut Contract,
    pub(super) shape: &'a Shape,
    pub(super) ledger: &'a mut Ledger,
    pub(super) path: &'a mut Path,
    /// The values in the registers that last for one instruction.
    pub(super) passing: [Option<Content>; 4],
    pub(super) waiting: Vec<Path>,
    pub(super) seen: Vec<Path>,
    pub(super) outcome: Outcome,
}

impl Walk<'_> {
    pub(super) fn run(mut self) -> Checked<Outcome> {
        self.check_places()?;
        // A piece that is a whole loop starts where one of its edges leads.
        let mut is_at_start = self.pieces.owner(self.path.at) == Some(self.piece);
        loop {
            while (std::mem::take(&mut is_at_start) || !self.arrive()?) && self.step()? {}
            let Some(next) = self.waiting.pop() else { break };
            *self.path = next;
        }
        self.check_all_done()?;
        Ok(self.outcome)
    }

    fn check_places(&self) -> Checked {
        let (subject, shape) = (self.subject, self.shape);
        let is_aligned = subject.locals.is_empty() || shape.depth.is_multiple_of(16);
        let is_whole = subject.room(shape) >= subject.locals.end && is_aligned;
        require!(
            is_whole || !self.contract.needs_whole_frame,
            Frame,
            "the frame has no room for its slots"
        );
        for port in &self.contract.ports {
            if let Ok(Cell::Register(register)) = port.place {
                let is_callers = (subject.kept & !shape.saved) >> register & 1 != 0;
                require!(!is_callers, Frame, "{} has not been saved", subject.name(register));
            }
        }
        Ok(())
    }

    /// Checks one instruction, and returns whether the path goes on.
    fn step(&mut self) -> Checked<bool> {
        let (decoded, at) = (self.decoded, self.path.at);
        let index = self.pieces.step_within(at, self.piece, self.contract.source, decoded);
        let Some(index) = index else {
            fail!(Jump, "it goes on at {at:#x}, which is neither its own code nor where it should")
        };
        let step = &decoded.steps[index];
        (self.ledger.offset, self.ledger.is_reached[index]) = (at, true);
        require!(
            step.flow != Flow::Unknown,
            Undecodable,
            "the bytes are no instruction that it may use"
        );
        self.read_flags(step)?;
        for &action in &decoded.actions[step.actions.clone()] {
            self.act(step, action)?;
        }
        self.check_condition(step)?;
        self.write_flags(step);
        self.path.at = step.end;
        match step.flow {
            Flow::Next | Flow::Unknown => Ok(true),
            Flow::Jump(_) | Flow::JumpIndirect if let Goal::Callee(bytes) = self.contract.goal => {
                self.tail_call(step, bytes).map(|()| false)
            }
            Flow::Jump(target) => self.jump(step, target),
            Flow::Branch(target) => {
                let mut other = self.path.clone();
                if let (Some(meant), None) = (self.contract.condition, other.verdict) {
                    let holds_if_taken = step.condition == Some(meant);
                    (self.path.verdict, other.verdict) =
                        (Some(holds_if_taken), Some(!holds_if_taken));
                }
                self.waiting.push(other);
                self.jump(step, target)
            }
            Flow::Call => self.call(step),
            Flow::JumpIndirect => self.jump_by_table().map(|()| false),
            Flow::Return => self.leave().map(|()| false),
            Flow::Illegal => self.illegal_instruction(step).map(|()| false),
        }
    }

    fn jump(&mut self, step: &Step, target: i64) -> Checked<bool> {
        let Ok(target) = u32::try_from(target) else { fail!(Jump, "it jumps out of the function") };
        self.path.at = target;
        if self.pieces.owner(target) != Some(self.piece) {
            // Only a loop through a stub could go on for ever, and no stub is reached twice.
            self.seen.push(Path::default());
        } else {
            if target <= step.offset {
                self.forget_counters();
            }
            if self.seen.contains(self.path) {
                return Ok(false);
            }
            self.seen.push(self.path.clone());
        }
        require!(self.seen.len() < MOST_STATES, Jump, "it has too many paths");
        Ok(true)
    }

    /// A loop within a piece counts in scratch registers. Without their values, it soon repeats.
    fn forget_counters(&mut self) {
        for (cell, content) in &mut self.path.changed {
            if matches!(*cell, Cell::Register(it) if self.subject.scratch >> it & 1 != 0) {
                *content = content.map(|it| Content::opaque(it.bytes));
            }
        }
    }

    fn read_flags(&mut self, step: &Step) -> Checked {
        let Flags { valid, overflow, zero_of } = self.path.flags;
        require!(step.reads & !valid == 0, Flags, "it reads flags that nothing has set for it");
        if step.reads == 0 || self.path.has_set_flags {
            return Ok(());
        }
        if self.contract.asks_overflow.is_some() {
            let is_held = overflow == self.contract.asks_overflow;
            require!(is_held, Flags, "the flags are no longer those of the arithmetic");
            return Ok(());
        }
        let zero_test =
            zero_of.map(|it| (Form::of(Atom::Input(Cell::Register(it.register))), it.bytes));
        let meant = self.contract.compares.or(self.contract.compares_first);
        match zero_of {
            Some(part) if step.reads == ZERO_FLAG && zero_test == meant => {
                self.path.has_compared = true;
                self.read(part).map(drop)
            }
            _ => fail!(Flags, "it reads flags that an earlier piece has set"),
        }
    }

    fn write_flags(&mut self, step: &Step) {
        if step.sets | step.spoils != 0 {
            let own = if self.path.has_set_flags { self.path.flags.valid } else { 0 };
            let (valid, overflow) =
                ((own | step.sets) & !step.spoils, self.contract.leaves_overflow);
            self.path.flags = Flags { valid, overflow, zero_of: step.zero_of };
            self.path.has_set_flags = true;
        }
    }

    fn check_condition(&self, step: &Step) -> Checked {
        let (Some(found), Some(meant), None) =
            (step.condition, self.contract.condition, self.path.verdict)
        else {
            return Ok(());
        };
        let exact = self.contract.picks.filter(|_| step.flow == Flow::Next);
        let is_meant = exact.map_or(found >> 1 == meant >> 1, |exact| exact == found);
        require!(is_meant, Jump, "it depends on condition {found}, and its test is {meant}");
        let has_compared = self.path.has_compared || self.contract.compares.is_none();
        require!(has_compared, Flags, "it depends on flags that are not those of its comparison");
        Ok(())
    }

    /// Ends the path if it has come to where the piece should go.
    fn arrive(&mut self) -> Checked<bool> {
        let (at, verdict) = (self.path.at, self.path.verdict);
        match self.contract.goal {
            Goal::Offset(end) if end == at => {
                let must_ask =
                    verdict == Some(false) || self.contract.condition.is_none() && self.only_asks();
                let may_end = self.path.has_called
                    || !must_ask
                    || matches!(self.contract.asks, Asks::Nothing);
                require!(may_end, Jump, "it goes on without its request");
            }
            Goal::Edges(edges) => {
                let is_default = |side: usize| self.contract.cases.is_none() || side == 1;
                let takes = |side: usize| {
                    verdict != Some(side == 1)
                        && is_default(side)
                        && self.pieces.entrance(edges[side]) == at
                };
                let taken = [takes(0), takes(1)];
                if taken == [false; 2] {
                    return Ok(false);
                }
                self.outcome.edges = [0, 1].map(|side| self.outcome.edges[side] | taken[side]);
            }
            _ => return Ok(false),
        }
        self.finish_path().map(|()| true)
    }

    /// Whether the piece is a request and nothing else.
    fn only_asks(&self) -> bool {
        matches!(self.contract.asks, Asks::Site(site) if !self.subject.deoptimizes(site))
    }

    fn jump_by_table(&mut self) -> Checked {
        let (Some((_, cases)), Goal::Edges([default, _])) =
            (self.contract.cases.clone(), self.contract.goal)
        else {
            fail!(Jump, "it jumps through a register")
        };
        let is_clamped = self.contract.condition.is_none();
        require!(
            self.path.verdict == Some(true) || is_clamped,
            Jump,
            "it uses its table for an index that may be past it"
        );
        let destination = self.content(DESTINATION).and_then(Content::whole).unwrap_or_default();
        let entry = destination.terms().find_map(|(atom, factor)| match atom {
            Atom::Entry { table, bytes, is_signed } => Some((table, bytes, is_signed, factor)),
            _ => None,
        });
        let (Some((table, bytes, is_signed, factor)), 1) = (entry, destination.factor(Atom::Code))
        else {
            fail!(Jump, "it jumps to what is no entry of a table")
        };
        let lowered = self.subject.lowered;
        let block =
            lowered.block_of(self.contract.instruction.expect("a switch is an instruction"));
        let first = lowered.edges(block).next().unwrap_or(default).index();
        for (index, &case) in self.subject.cases[cases].iter().enumerate() {
            let entry = self.constant(
                i64::from(table) + index as i64 * i64::from(bytes),
                bytes,
                is_signed,
            )?;
            let target = destination.constant.wrapping_add(entry.wrapping_mul(factor));
            let meant = self.pieces.entrance(Edge::new(first + case as usize));
            require!(
                target == meant.into(),
                Jump,
                "case {index} goes to {target:#x}, and not to {meant:#x}"
            );
        }
        self.outcome.edges = [true, self.outcome.edges[1] | is_clamped];
        self.finish_path()
    }

    fn leave(&mut self) -> Checked {
        require!(matches!(self.contract.goal, Goal::Caller), Jump, "it returns");
        let meant = Form::of(Atom::Caller(return_address(self.subject.convention)));
        let is_meant = self.content(DESTINATION).is_some_and(|it| it.is(meant, 8));
        require!(is_meant, Frame, "it returns to what is not the return address");
        let depth = self.present_shape()?.depth;
        require!(depth == 0, Frame, "it returns with {depth} bytes still on the stack");
        self.outcome.has_ended = true;
        self.pass_inputs()
    }

    fn finish_path(&mut self) -> Checked {
        self.outcome.has_ended = true;
        let has_called = self.path.has_called || self.contract.callee.is_none();
        require!(has_called, Jump, "it goes on without its call");
        self.check_results()?;
        self.check_nothing_is_caught()?;
        self.check_landed()?;
        let mut is_frame_touched = false;
        for &(cell, _) in &self.path.changed {
            if let Cell::Register(register) = cell {
                self.outcome.spoiled |= self.subject.scratch & 1 << register;
                is_frame_touched |= register == self.subject.registers.stack_pointer;
            }
        }
        if self.contract.is_framing && !self.path.changed.is_empty() {
            let shape = self.present_shape()?;
            let tested = self.path.tested_depth.unwrap_or(self.subject.popped.into());
            let untested = i64::from(shape.depth).saturating_sub(tested);
            let is_tested = shape.depth <= self.shape.depth
                || untested <= self.subject.untested_bytes(self.path.tested_depth.is_some());
            require!(
                is_tested,
                Frame,
                "it claims {untested} bytes of stack that may be past the limit"
            );
            let is_same = *self.outcome.shape.get_or_insert_with(|| shape.clone()) == shape;
            require!(is_same, Frame, "its paths leave different frames");
        } else if is_frame_touched {
            require!(
                self.present_shape()? == *self.shape,
                Frame,
                "it leaves another frame than it found"
            );
        }
        let flags = self.path.flags;
        if *self.outcome.flags.get_or_insert(flags) != flags {
            self.outcome.flags = Some(Flags::default());
        }
        Ok(())
    }

    fn check_results(&self) -> Checked {
        let (subject, ports) = (self.subject, &self.contract.ports);
        for port in ports.iter().filter(|port| port.is_wanted) {
            let Ok(cell) = port.place else { continue };
            match self.path.get(cell) {
                Some(Some(content)) => {
                    let is_whole = content.as_number().is_some() && content.bytes >= 4;
                    let (name, bytes) = (|| subject.cell_name(cell), content.bytes);
                    require!(
                        is_whole || port.allows(bytes),
                        Width,
                        "it writes {bytes} bytes of {}",
                        name()
                    );
                }
                None if ports.iter().any(|it| !it.is_result && it.place == port.place) => {}
                _ => fail!(Write, "a path leaves no result in {}", subject.cell_name(cell)),
            }
        }
        if let Some((cell, value, bytes)) = self.contract.gives {
            let unchanged = Content::word(Form::of(Atom::Input(cell)));
            let is_right = self
                .path
                .get(cell)
                .unwrap_or(Some(unchanged))
                .is_some_and(|it| it.is(value, bytes));
            require!(is_right, Value, "{} does not get its value", subject.cell_name(cell));
        }
        self.check_new_object()
    }

    fn check_all_done(&self) -> Checked {
        let (contract, outcome) = (&*self.contract, &self.outcome);
        if contract.may_be_settled {
            return Ok(());
        }
        let is_complete = match contract.goal {
            Goal::Edges(_) => outcome.edges == [true; 2],
            Goal::Nowhere => true,
            _ => outcome.has_ended,
        };
        require!(is_complete, Jump, "no path goes where one should");
        let must_ask = !contract.is_framing && !matches!(contract.asks, Asks::Nothing);
        require!(outcome.has_asked || !must_ask, Jump, "no path makes its request");
        if let Some(port) = contract.ports.iter().find(|port| !port.is_done) {
            let name = port
                .place
                .map_or_else(|bits| format!("{bits:#x}"), |it| self.subject.cell_name(it));
            require!(port.is_result, Read, "it never reads {name}");
            fail!(Write, "it never writes {name}");
        }
        require!(outcome.is_ordered || !contract.is_ordered, Address, "it does not keep its order");
        let is_made = contract
            .access
            .is_none_or(|it| (it.loads, it.stores) == (outcome.has_loaded, outcome.has_stored));
        require!(is_made, Address, "it never makes its access");
        Ok(())
    }
}
