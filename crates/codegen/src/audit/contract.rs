//! What one piece of code may do and must do, from its allocation and from what lowering selected.

use super::content::{Atom, Cell, Form};
use super::shape::Shape;
use super::step::Condition;
use super::{Audited, Subject};
use crate::code::Symbol;
use crate::instruction::{
    Anywhere, Area, Base, Callee, Catch, InRegister, NewObject, Op, PlannedLanding, Question,
    Selection, SiteId, Size, Test, WayOut,
};
use crate::state::{HEADER_BYTES, StateField};
use crate::tables::CallArea;
use crate::type_test::Check;
use phinch_hir::{CheckedOp, Inst, Repr, TrapCode};
use phinch_lir::{self as lir, Constraint, Edge, Location};

/// An operand, or one end of a move.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    pub(super) position: usize,
    /// Its place, or else its bits.
    pub(super) place: Result<Cell, i64>,
    pub(super) is_result: bool,
    /// The numbers of bytes in which it may be read or written, as a mask. None stands for any.
    pub(super) widths: u8,
    /// Whether some path has read the input or written the result, or none has to.
    pub(super) is_done: bool,
    /// Whether it is a result that every path must write.
    pub(super) is_wanted: bool,
}

impl Port {
    pub(super) fn allows(&self, bytes: u8) -> bool {
        self.widths == 0 || bytes == 0 || self.widths & bytes.min(8) != 0
    }
}

/// An instruction's own load or store.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub(super) address: Option<Form>,
    pub(super) bytes: u8,
    pub(super) is_signed: bool,
    pub(super) loads: bool,
    pub(super) stores: bool,
    /// What it stores, if that can be said.
    pub(super) value: Option<Form>,
    pub(super) fault: Option<Inst>,
}

/// Where a piece goes when it is done.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Goal {
    Offset(u32),
    /// The edges for when its test holds, and when it fails.
    Edges([Edge; 2]),
    Caller,
    /// Its callee, in the function's place, with so many bytes of arguments.
    Callee(u32),
    #[default]
    Nowhere,
}

/// What a piece may ask of the service.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Asks {
    #[default]
    Nothing,
    Trap(TrapCode),
    /// The traps of a division or a conversion.
    ArithmeticTrap,
    Site(SiteId),
}

impl Asks {
    pub(super) fn allows(self, trap: TrapCode) -> bool {
        use TrapCode::{DivisionByZero, InvalidConversion, Overflow};
        match self {
            Self::Trap(meant) => trap == meant,
            Self::ArithmeticTrap => matches!(trap, DivisionByZero | Overflow | InvalidConversion),
            Self::Nothing | Self::Site(_) => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Contract {
    pub(super) instruction: Option<lir::Instruction>,
    pub(super) source: Option<Inst>,
    pub(super) ports: Vec<Port>,
    pub(super) goal: Goal,
    pub(super) asks: Asks,
    pub(super) callee: Option<Form>,
    /// What else may follow its call or its request.
    pub(super) landing: Option<PlannedLanding>,
    /// For a `landing_call`: the bytes that its callee pops, and how many landings it has.
    pub(super) foreign_landings: Option<(u32, u16)>,
    /// Whether it is a fence, or an access that must keep its place among all others.
    pub(super) is_ordered: bool,
    pub(super) sets_pinned: bool,
    pub(super) access: Option<Access>,
    /// A result, with the value that it must have in so many bytes.
    pub(super) gives: Option<(Cell, Form, u8)>,
    /// The difference that its comparison works out, and in how many bytes.
    pub(super) compares: Option<(Form, u8)>,
    /// The same for the first of two comparisons, which may take the flags of an earlier piece.
    pub(super) compares_first: Option<(Form, u8)>,
    /// The one condition that it depends on. Its test holds if that does.
    pub(super) condition: Option<Condition>,
    /// The exact condition of what picks a value without a jump.
    pub(super) picks: Option<Condition>,
    /// The overflow that it leaves in the flags, and the one that it expects there.
    pub(super) leaves_overflow: Option<CheckedOp>,
    pub(super) asks_overflow: Option<CheckedOp>,
    /// A `switch`'s index, and its part of `Selection::cases`, with the default only if it is clamped.
    pub(super) cases: Option<(Atom, std::ops::Range<usize>)>,
    /// The object that it makes, and the header.
    pub(super) makes: Option<(NewObject, u64)>,
    pub(super) polls: bool,
    /// The fields that its type tests may load, each with its size.
    pub(super) inspects: Vec<(Option<Form>, u8)>,
    pub(super) climbs_classes: bool,
    /// Whether it may leave another frame than it found.
    pub(super) is_framing: bool,
    /// Whether it touches what lies below the saved registers.
    pub(super) needs_whole_frame: bool,
    /// Whether its test may always come out the same, so that some code is never reached.
    pub(super) may_be_settled: bool,
}

impl Contract {
    pub(super) fn reset(&mut self, goal: Goal) {
        let mut ports = std::mem::take(&mut self.ports);
        ports.clear();
        *self = Self { ports, goal, ..Self::default() };
    }

    pub(super) fn catches(&self) -> bool {
        self.landing.is_some_and(|it| it.catch.is_some())
    }

    /// A prologue, an epilogue, or the end of an edge.
    pub(super) fn framing<P: Audited>(&mut self, subject: &Subject<'_>, goal: Goal) {
        self.reset(goal);
        self.is_framing = true;
        if subject.has_stack_limit() {
            (self.condition, self.asks) = (Some(P::BELOW ^ 1), Asks::Trap(TrapCode::StackOverflow));
        }
    }

    pub(super) fn moving(&mut self, subject: &Subject<'_>, shape: &Shape, ends: [Location; 2]) {
        let [to, from] = [true, false]
            .map(|is_result| self.add(subject, shape, 0, ends[usize::from(!is_result)], is_result));
        self.gives = to.ok().map(|to| (to, value_of(from), 8));
    }

    fn add(
        &mut self,
        subject: &Subject<'_>,
        shape: &Shape,
        position: usize,
        location: Location,
        is_result: bool,
    ) -> Result<Cell, i64> {
        let place = subject.place(shape, location);
        self.needs_whole_frame |= location.as_slot().is_some();
        let (widths, is_done, is_wanted) = (0, false, is_result);
        self.ports.push(Port { position, place, is_result, widths, is_done, is_wanted });
        place
    }
}

fn value_of(place: Result<Cell, i64>) -> Form {
    place.map_or_else(Form::number, |cell| Form::of(Atom::Input(cell)))
}

/// Writes the contract of one instruction.
pub(crate) struct Terms<'a, P: Audited> {
    pub(super) contract: &'a mut Contract,
    pub(super) subject: &'a Subject<'a>,
    pub(super) selection: &'a Selection<P>,
    pub(super) shape: &'a Shape,
}

impl<P: Audited> Terms<'_, P> {
    /// `is_used` says which values anything reads.
    pub(super) fn instruction(
        &mut self,
        block: lir::Block,
        at: lir::Instruction,
        is_used: &[bool],
    ) {
        let Subject { lowered, allocation, .. } = *self.subject;
        let (op, source) = self.selection.instructions[at.index()];
        (self.contract.instruction, self.contract.source) = (Some(at), source);
        let operands = lowered.operands(at).iter().zip(allocation.operand_locations(lowered, at));
        for (position, (operand, &location)) in operands.enumerate() {
            let Some(value) = operand.value() else { continue };
            if operand.constraint() == Constraint::State || matches!(op, Op::Entry | Op::Copy) {
                continue;
            }
            _ = self.contract.add(self.subject, self.shape, position, location, operand.is_def());
            if operand.is_def() && !is_used[value.index()] {
                let port = self.contract.ports.last_mut().expect("it was just added");
                (port.is_done, port.is_wanted) = (true, false);
            }
        }
        let edge = |position| lowered.edges(block).nth(position).expect("lowering made the edge");
        match op {
            Op::Own(op) => P::describe(self, &op),
            Op::Entry | Op::Copy => {}
            Op::FrameAddress { to, area, offset } => {
                let address = self.base(Base::Frame(area)).plus(Form::number(offset.into()), 1);
                self.gives(to, address, Size::S64);
            }
            Op::FunctionAddress { to, function } => {
                self.gives(to, Some(Form::of(Atom::Symbol(Symbol::Address(function)))), Size::S64);
            }
            Op::Call(callee) => self.calls(Callee::Direct(callee)),
            Op::CallIndirect(callee) => self.calls(Callee::Indirect(callee)),
            Op::CallAndLand(callee, landing) => {
                self.calls(callee);
                let landing =
                    self.contract.landing.insert(self.selection.landings[landing as usize]);
                if landing.catch == Some(Catch::ByEdge) {
                    self.contract.goal = Goal::Edges([edge(0), edge(1)]);
                }
            }
            Op::LandingCall { callee, popped, landings } => {
                self.calls(callee);
                self.contract.foreign_landings = Some((popped, landings));
            }
            Op::Inspect(to, what) => {
                self.contract.needs_whole_frame = true;
                self.gives(to, Some(self.subject.inspected(self.shape, what)), Size::S64);
            }
            Op::SetPinned(from) => {
                let (pinned, value) = (self.subject.setting.foreign_pinned, self.value(from));
                self.contract.gives = pinned.map(|it| (Cell::Register(it), value, 8));
                self.contract.sets_pinned = true;
            }
            Op::TailCall(callee, argument_bytes) => {
                self.contract.callee = Some(self.callee(callee));
                (self.contract.goal, self.contract.is_framing) =
                    (Goal::Callee(argument_bytes), true);
            }
            Op::Request(site) => self.contract.asks = Asks::Site(site),
            Op::Allocate(site, object) => {
                let [top, end] = [StateField::HeapTop, StateField::HeapEnd].map(Atom::Field);
                let next = Form::at(top, 8 * i64::from(object.words) + HEADER_BYTES as i64);
                let (room, (factor, fits)) = (Form::of(end).plus(next, -1), P::FITS);
                self.compares(room.and_then(|it| Form::number(0).plus(it, factor)), Size::S64);
                self.contract.makes =
                    Some((object, self.selection.headers[object.header as usize]));
                (self.contract.asks, self.contract.condition) = (Asks::Site(site), Some(fits));
            }
            Op::Poll(site) => {
                self.contract.polls = true;
                let invalidated = self.selection.site(site).invalidated;
                let landing =
                    PlannedLanding { area: CallArea::default(), catch: None, invalidated };
                self.contract.landing = invalidated.and(Some(landing));
                self.compares(Some(Form::of(Atom::Field(StateField::Interrupted))), P::NARROWEST);
                (self.contract.asks, self.contract.condition) = (Asks::Site(site), Some(P::EQUAL));
            }
            Op::Guard(test, way_out) => {
                self.test(&test);
                self.way_out(way_out);
            }
            Op::Exit(way_out) => self.way_out(way_out),
            Op::Jump => self.contract.goal = Goal::Edges([edge(0); 2]),
            Op::Branch(test) => {
                self.test(&test);
                self.contract.goal = Goal::Edges([edge(0), edge(1)]);
            }
            Op::Switch { index, first, count, is_clamped: true } => {
                let cases = first as usize..(first + count) as usize;
                self.contract.goal =
                    Goal::Edges([edge(self.selection.cases[cases.end - 1] as usize); 2]);
                self.contract.cases = self.value(index).as_offset().map(|index| (index.0, cases));
            }
            Op::Switch { index, first, count, is_clamped: false } => {
                let cases = first as usize..(first + count - 1) as usize;
                let default = edge(self.selection.cases[cases.end] as usize);
                let (bound, index) = (Form::number(cases.len() as i64), self.value(index));
                self.compares(index.plus(bound, -1), Size::S64);
                self.contract.cases = index.as_offset().map(|index| (index.0, cases));
                (self.contract.goal, self.contract.condition) =
                    (Goal::Edges([default; 2]), Some(P::BELOW));
            }
            Op::Return => (self.contract.goal, self.contract.is_framing) = (Goal::Caller, true),
        }
    }

    fn callee(&mut self, callee: Callee) -> Form {
        match callee {
            Callee::Direct(function) => Form::of(Atom::Symbol(Symbol::Callee(function))),
            Callee::Indirect(address) => self.value(address),
        }
    }

    fn calls(&mut self, callee: Callee) {
        (self.contract.callee, self.contract.needs_whole_frame) = (Some(self.callee(callee)), true);
    }

    pub(super) fn way_out(&mut self, way_out: WayOut) {
        self.contract.asks = match way_out {
            WayOut::Trap(code) => Asks::Trap(code),
            WayOut::Deoptimize(site) => Asks::Site(site),
        };
    }

    /// Says that the test picks a value.
    pub(super) fn picks_by(&mut self, test: &Test<P>) {
        self.test(test);
        self.contract.picks = self.contract.condition;
    }

    pub(super) fn test(&mut self, test: &Test<P>) {
        let condition = match test.question {
            Question::Own(question) => P::question(self, &question),
            Question::Overflow(op) => {
                self.contract.asks_overflow = Some(op);
                Some(P::overflow(op))
            }
            Question::Type { reference, first, count, .. } => {
                self.widths(reference, &[Size::S8, Size::S32, Size::S64]);
                for step in &self.selection.type_tests[first as usize..][..count.into()] {
                    self.type_check(reference, step.check);
                }
                if count == 0 {
                    self.contract.may_be_settled = true;
                    self.excuse(reference);
                }
                None
            }
            Question::Both(pair) => {
                let [first, second] = &self.selection.pairs[pair as usize];
                self.test(first);
                self.contract.compares_first = self.contract.compares;
                self.test(second);
                self.contract.compares = None;
                None
            }
        };
        self.contract.condition = condition.map(|it| it ^ u8::from(!test.wanted));
    }

    fn type_check(&mut self, reference: InRegister, check: Check) {
        let (offset, bytes) = match check {
            Check::KindIn { offset, .. } | Check::IsImmortal { offset, .. } => (offset, 1),
            Check::Class { field, exact, .. } => {
                self.contract.climbs_classes |= !exact;
                (field.offset(), field.bytes(Repr::I32))
            }
            Check::LowBits { .. } | Check::IsTagged | Check::NotNull => return,
            Check::Equals(_) | Check::Within { .. } | Check::AtLeast(_) => return,
        };
        let address = self.value(reference).plus(Form::number(offset.into()), 1);
        self.contract.inspects.push((address, bytes));
    }

    fn port(&mut self, operand: Anywhere) -> &mut Port {
        let port = self.contract.ports.iter_mut().find(|it| it.position == usize::from(operand.0));
        port.expect("a handle names an operand")
    }

    pub(super) fn value(&mut self, operand: impl Into<Anywhere>) -> Form {
        value_of(self.port(operand.into()).place)
    }

    pub(super) fn base(&mut self, base: Base) -> Form {
        let bottom = -i64::from(self.shape.depth);
        let offset = match base {
            Base::Register(operand) => return self.value(operand),
            Base::Frame(Area::Incoming) => {
                return Form::at(Atom::Stack, -i64::from(self.subject.popped));
            }
            Base::Frame(Area::Outgoing) => bottom,
            Base::Frame(Area::Locals) => bottom + self.subject.locals.start,
        };
        self.contract.needs_whole_frame = true;
        Form::at(Atom::Stack, offset)
    }

    pub(super) fn widths(&mut self, operand: impl Into<Anywhere>, sizes: &[Size]) {
        self.port(operand.into()).widths |= mask(sizes);
    }

    /// Gives these widths to each operand that has none yet.
    pub(super) fn other_widths(&mut self, sizes: &[Size]) {
        let others = self.contract.ports.iter_mut().filter(|port| port.widths == 0);
        others.for_each(|port| port.widths = mask(sizes));
    }

    /// Lets an input go unread, or a result that is in an input's place go unwritten.
    pub(super) fn excuse(&mut self, operand: impl Into<Anywhere>) {
        self.port(operand.into()).is_done = true;
    }

    /// Lets the inputs that are in a result's place go unread.
    pub(super) fn excuse_inputs_in(&mut self, result: InRegister) {
        let place = self.port(result.into()).place;
        let inputs = self.contract.ports.iter_mut().filter(|it| !it.is_result && it.place == place);
        inputs.for_each(|port| port.is_done = true);
    }

    /// Lets the code be empty, if the result is in an input's place.
    pub(super) fn excuse_all(&mut self) {
        self.contract.ports.iter_mut().for_each(|port| port.is_done = true);
    }

    pub(super) fn gives(&mut self, to: InRegister, value: Option<Form>, size: Size) {
        let to = self.port(to.into()).place.ok();
        self.contract.gives = to.zip(value).map(|(to, value)| (to, value, size.bits() / 8));
    }

    pub(super) fn compares(&mut self, difference: Option<Form>, size: Size) {
        self.contract.compares = difference.map(|it| (it, size.bits() / 8));
    }

    /// Declares a load, which the caller may then make into another sort of access.
    pub(super) fn access(
        &mut self,
        address: Option<Form>,
        size: Size,
        fault: Option<Inst>,
    ) -> &mut Access {
        let (bytes, loads, stores) = (size.bits() / 8, true, false);
        let access = Access { address, bytes, is_signed: false, loads, stores, value: None, fault };
        self.contract.access.insert(access)
    }
}

impl Access {
    pub(super) fn only_store(&mut self, value: Form) {
        (self.loads, self.stores, self.value) = (false, true, Some(value));
    }
}

fn mask(sizes: &[Size]) -> u8 {
    sizes.iter().fold(0, |mask, size| mask | (size.bits() / 8))
}
