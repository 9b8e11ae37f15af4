//! A function's reference maps, frame states and trap table, as strings of variable-length numbers.
//!
//! A *site* is a call that the runtime must understand: a safepoint, or a request for its service.
//! Sites are found by binary search, and neighbours with equal records share one. An *origin* ties
//! a call or a faulting access to its HIR instruction; those are read only when a run fails, so
//! they are one delta-coded list. A call's offset is that of its last byte, since its return address
//! may belong to other code.

use crate::exit_steps::{self, ExitStep};
use phinch_hir::{Class, Datum, Exit, FuncId, Inst, Kind, Repr, SourcePosition, TrapCode};

/// Where a value is at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A register, by its [index](crate::loader::Convention::register_name).
    Register(u8),
    /// This many bytes above the stack pointer.
    Stack(u32),
    /// These bits, which are nowhere.
    Constant(u64),
}

/// A value that the runtime is given at a site, by its [`Place`]s or its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observed<P = Place> {
    /// A value of one word, and how it is held.
    Word(Repr, P),
    /// A field address.
    Field {
        /// The object that it is in.
        base: P,
        /// The address itself.
        address: P,
    },
}

impl<P> Observed<P> {
    #[inline]
    pub(crate) fn map<Q>(self, mut change: impl FnMut(P) -> Q) -> Observed<Q> {
        match self {
            Self::Word(repr, word) => Observed::Word(repr, change(word)),
            Self::Field { base, address } => {
                Observed::Field { base: change(base), address: change(address) }
            }
        }
    }

    /// The value, given a way to read a word.
    #[inline]
    pub fn datum(self, read: impl FnMut(P) -> u64) -> Datum {
        match self.map(read) {
            Observed::Word(repr, word) => Datum::from_bits(repr, word),
            Observed::Field { base, address } => {
                Datum::Field { base, offset: address.wrapping_sub(base) as i64 }
            }
        }
    }
}

/// What compiled code wants at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// The state says that the program is interrupted.
    Poll,
    /// An object. The values are the counts of its references and its bytes.
    Allocate {
        /// Its kind.
        kind: Kind,
        /// Its class.
        class: Option<Class>,
        /// The register to put it in.
        result: u8,
    },
    /// An immortal box. The value is the primitive.
    Box {
        /// Its kind.
        kind: Kind,
        /// The register to put it in.
        result: u8,
    },
    /// The function's results, since a guard has failed. The values are the frame state.
    Deoptimize(Exit),
    /// The same, where the state has virtual objects or several frames: see [`Site::exit_steps`].
    Leave,
    /// The results of an inlined function, by [`Site::exit_steps`]. The first value is the address
    /// of a word for each, and the code then goes on.
    Finish,
    /// That the value be thrown: see [`Landing::handler`](crate::loader::Landing::handler).
    Throw,
}

impl Request {
    /// The same request, once the register for its object is known.
    pub(crate) fn with_result(mut self, register: u8) -> Self {
        if let Self::Allocate { result, .. } | Self::Box { result, .. } = &mut self {
            *result = register;
        }
        self
    }

    fn numbers(self) -> [usize; 4] {
        match self {
            Self::Poll => [0; 4],
            Self::Allocate { kind, class, result } => {
                [1, kind.index(), class.map_or(0, |it| it.index() + 1), result.into()]
            }
            Self::Box { kind, result } => [2, kind.index(), 0, result.into()],
            Self::Deoptimize(Exit::Resume(callee)) => [3, callee.index(), 0, 0],
            Self::Deoptimize(Exit::Deoptimize(id)) => [4, id as usize, 0, 0],
            Self::Leave => [5, 0, 0, 0],
            Self::Finish => [6, 0, 0, 0],
            Self::Throw => [7, 0, 0, 0],
            Self::Deoptimize(exit) => unreachable!("{exit:?} has no frame state"),
        }
    }

    #[inline]
    fn from_numbers([tag, first, second, result]: [usize; 4]) -> Self {
        let (kind, result) = (Kind::new(first), result as u8);
        match tag {
            0 => Self::Poll,
            1 => Self::Allocate { kind, class: second.checked_sub(1).map(Class::new), result },
            2 => Self::Box { kind, result },
            3 => Self::Deoptimize(Exit::Resume(FuncId::new(first))),
            4 => Self::Deoptimize(Exit::Deoptimize(first as u32)),
            5 => Self::Leave,
            6 => Self::Finish,
            _ => Self::Throw,
        }
    }
}

/// Where a call, a trap or a faulting access comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The function that it was inlined from, if it was.
    pub inlined: Option<FuncId>,
    /// The instruction as that function's author wrote it, unless this is the prologue.
    pub inst: Option<Inst>,
    /// Its source position.
    pub position: Option<SourcePosition>,
    /// The trap that a call to the service with no site, or a fault, stands for.
    pub trap: Option<TrapCode>,
    pub(crate) built: Built,
}

/// How much of its frame a function has at some point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Built {
    Whole,
    Lean,
    Nothing,
}

/// The part of the stack through which a call passes values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallArea {
    /// The callee [takes](crate::loader::CallLayout::popped_bytes) so many bytes off the stack.
    /// Every place, those of the site too, counts from where the stack pointer was before.
    pub popped: u32,
    /// Where the results that have no register start.
    pub results_start: u32,
    /// Where they end.
    pub results_end: u32,
}

/// The ways in which code goes on after a call, besides the plain one. An offset is one to run from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Landing {
    /// What the call has on the stack.
    pub area: CallArea,
    /// Where a throw is caught. The code there expects the stack pointer and the callee-saved
    /// registers as they were at the call, zero in each place for results, and the
    /// [exception](crate::loader::Convention::caught_registers).
    pub handler: Option<u32>,
    /// What to make the return address, so that the function leaves by the call's frame. That
    /// address has the same site, and a landing of its own.
    pub invalidated: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tables {
    /// Each site's offset, and where its record starts.
    pub(crate) sites: Vec<(u32, u32)>,
    pub(crate) records: Vec<u8>,
    pub(crate) origins: Vec<u8>,
    /// By the offset of the call. Most calls have none.
    pub(crate) landings: Vec<(u32, Landing)>,
}

impl Tables {
    #[inline]
    pub(crate) fn landing(&self, offset: u32) -> Option<Landing> {
        let index = self.landings.binary_search_by_key(&offset, |landing| landing.0).ok()?;
        Some(self.landings[index].1)
    }

    #[cfg(feature = "check-code")]
    pub(crate) fn landings(&self) -> &[(u32, Landing)] {
        &self.landings
    }

    pub(crate) fn size(&self) -> usize {
        let lists = size_of_val(&*self.sites) + size_of_val(&*self.landings);
        lists + self.records.len() + self.origins.len()
    }

    #[inline]
    pub(crate) fn site(&self, offset: u32) -> Option<Site<'_>> {
        let index = self.sites.binary_search_by_key(&offset, |site| site.0).ok()?;
        let (&flags, lists) = self.records[self.sites[index].1 as usize..].split_first()?;
        let (runs, mut lists) = (Reader(if flags & 4 == 0 { &[] } else { lists }), Reader(lists));
        if flags & 4 != 0 {
            (0..2 * lists.number()).for_each(|_| _ = lists.number());
        }
        Some(Site { is_lean: flags & 1 != 0, has_request: flags & 2 != 0, runs, lists })
    }

    #[cfg(feature = "check-code")]
    pub(crate) fn site_offsets(&self) -> impl Iterator<Item = u32> {
        self.sites.iter().map(|site| site.0)
    }

    /// Every origin, after its offset.
    pub(crate) fn origins(&self) -> impl Iterator<Item = (u32, Origin)> {
        let (mut reader, mut last) = (Reader(&self.origins), [0; 3]);
        std::iter::from_fn(move || {
            if reader.0.is_empty() {
                return None;
            }
            last = last.map(|previous| reader.delta(previous));
            let flags = reader.number() as usize;
            let origin = Origin {
                inlined: (flags & 1 != 0).then(|| FuncId::new(reader.number() as usize)),
                inst: last[1].checked_sub(1).map(|index| Inst::new(index as usize)),
                position: last[2].checked_sub(1),
                built: [Built::Whole, Built::Lean, Built::Nothing][(flags >> 1 & 3).min(2)],
                trap: trap_numbered(flags >> 3),
            };
            Some((last[0], origin))
        })
    }

    pub(crate) fn origin(&self, offset: u32) -> Option<Origin> {
        self.origins().find(|entry| entry.0 == offset).map(|entry| entry.1)
    }
}

/// One site's record.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// Whether the function has built only its lean frame there.
    pub(crate) is_lean: bool,
    pub(crate) has_request: bool,
    /// The runs of references in stack memory, or nothing.
    runs: Reader<'a>,
    /// Derived pointers, references, the request, values, and perhaps steps.
    lists: Reader<'a>,
}

impl<'a> Site<'a> {
    /// Each derived pointer, and its base.
    #[inline]
    pub fn derived(self) -> impl Iterator<Item = (Place, Place)> {
        self.lists.list(|reader| (reader.place(), reader.place()))
    }

    /// Each reference that the collector must update.
    #[inline]
    pub fn references(self) -> impl Iterator<Item = Place> {
        self.lists.skip_list(2).list(Reader::place)
    }

    /// Each reference in a `stack_memory`, which the collector must update too.
    #[inline]
    pub fn stack_references(self) -> impl Iterator<Item = Place> {
        let runs = self.runs.list(|reader| (reader.number() as u32, reader.number() as u32));
        runs.flat_map(|(first, count)| (0..count).map(move |index| Place::Stack(first + 8 * index)))
    }

    /// What is wanted, and the values that go with it.
    ///
    /// Only a call to the service has a request. The record of any other call is its map alone.
    #[inline]
    pub fn request(self) -> (Request, impl Iterator<Item = Observed> + 'a) {
        let mut reader = self.lists.skip_list(2).skip_list(1);
        let request = Request::from_numbers([(); 4].map(|()| reader.number() as usize));
        (request, reader.list(Reader::observed))
    }

    /// Whether it asks for an object, at once or when the allocation buffer is full.
    pub fn makes_object(self) -> bool {
        self.has_request
            && matches!(self.request().0, Request::Allocate { .. } | Request::Box { .. })
    }

    /// What is to be done with the values of a [`Request::Leave`] or a [`Request::Finish`].
    pub fn exit_steps(self) -> impl Iterator<Item = ExitStep> + 'a {
        let mut reader = self.lists.skip_list(2).skip_list(1);
        let request = Request::from_numbers([(); 4].map(|()| reader.number() as usize));
        (0..reader.number()).for_each(|_| _ = reader.observed());
        let has_steps = matches!(request, Request::Leave | Request::Finish);
        let numbers = has_steps.then(|| reader.list(|reader| reader.number() as usize));
        exit_steps::read(numbers.into_iter().flatten())
    }
}

/// Places below this are registers, this is a constant, and those above are on the stack.
const CONSTANT: u64 = 64;

const TRAPS: [TrapCode; 10] = [
    TrapCode::Unreachable,
    TrapCode::DivisionByZero,
    TrapCode::Overflow,
    TrapCode::InvalidConversion,
    TrapCode::OutOfBounds,
    TrapCode::NullReference,
    TrapCode::BadCast,
    TrapCode::BadCall,
    TrapCode::StackOverflow,
    TrapCode::OutOfMemory,
];

/// Never 0.
#[inline]
pub(crate) fn number_of_trap(code: TrapCode) -> usize {
    match code {
        TrapCode::User(code) => 1 + TRAPS.len() + usize::from(code),
        _ => 1 + TRAPS.iter().position(|&known| known == code).unwrap_or(0),
    }
}

pub(crate) fn trap_numbered(number: usize) -> Option<TrapCode> {
    let index = number.checked_sub(1)?;
    let user = || TrapCode::User((index - TRAPS.len()) as u16);
    Some(TRAPS.get(index).copied().unwrap_or_else(user))
}

#[derive(Clone, Copy, Debug)]
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn number(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        while let Some(&byte) = self.0.split_off_first() {
            number |= u64::from(byte & 0x7f) << shift;
            shift += 7;
            if byte < 0x80 {
                break;
            }
        }
        number
    }

    fn delta(&mut self, previous: u32) -> u32 {
        let zigzag = self.number() as u32;
        previous.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg())
    }

    #[inline]
    fn place(&mut self) -> Place {
        match self.number() {
            register @ ..CONSTANT => Place::Register(register as u8),
            CONSTANT => Place::Constant(self.number()),
            stack => Place::Stack((stack - CONSTANT - 1) as u32 * 8),
        }
    }

    #[inline]
    fn observed(&mut self) -> Observed {
        match Repr::ALL[self.number() as usize] {
            Repr::Field => Observed::Field { base: self.place(), address: self.place() },
            repr => Observed::Word(repr, self.place()),
        }
    }

    fn list<T>(mut self, item: impl Fn(&mut Self) -> T) -> impl Iterator<Item = T> {
        (0..self.number()).map(move |_| item(&mut self))
    }

    #[inline]
    fn skip_list(mut self, places_per_item: u64) -> Self {
        for _ in 0..self.number() * places_per_item {
            self.place();
        }
        self
    }
}

#[inline]
pub(crate) fn write(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn write_place(bytes: &mut Vec<u8>, place: Place) {
    match place {
        Place::Register(register) => write(bytes, register.into()),
        Place::Stack(offset) => write(bytes, CONSTANT + 1 + u64::from(offset / 8)),
        Place::Constant(bits) => [CONSTANT, bits].into_iter().for_each(|it| write(bytes, it)),
    }
}

/// Writes [`Tables`], in order of offset. Fill the lists, then call `record`.
#[derive(Debug, Default)]
pub(crate) struct TableWriter {
    pub(crate) derived: Vec<(Place, Place)>,
    pub(crate) references: Vec<Place>,
    /// Each run's offset from the stack pointer, and its length.
    pub(crate) stack_references: Vec<(u32, u32)>,
    pub(crate) values: Vec<Observed>,
    pub(crate) steps: Vec<u32>,
    tables: Tables,
    last_record: usize,
    last_origin: [u32; 3],
}

impl TableWriter {
    pub(crate) fn clear(&mut self) {
        self.tables.sites.clear();
        self.tables.records.clear();
        self.tables.origins.clear();
        self.tables.landings.clear();
        (self.last_record, self.last_origin) = (0, [0; 3]);
    }

    /// Writes a record, empties the lists, and returns the record's name for `site`.
    pub(crate) fn record(&mut self, is_lean: bool, request: Option<Request>) -> u32 {
        let bytes = &mut self.tables.records;
        let start = bytes.len();
        bytes.push(u8::from(is_lean) | u8::from(request.is_some()) << 1);
        if !self.stack_references.is_empty() {
            bytes[start] |= 4;
            write(bytes, self.stack_references.len() as u64);
            let runs = self.stack_references.drain(..);
            runs.flat_map(<[u32; 2]>::from).for_each(|number| write(bytes, number.into()));
        }
        write(bytes, self.derived.len() as u64);
        for (pointer, base) in self.derived.drain(..) {
            write_place(bytes, pointer);
            write_place(bytes, base);
        }
        write(bytes, self.references.len() as u64);
        self.references.drain(..).for_each(|place| write_place(bytes, place));
        if let Some(request) = request {
            request.numbers().into_iter().for_each(|number| write(bytes, number as u64));
            write(bytes, self.values.len() as u64);
        }
        for value in self.values.drain(..) {
            let repr = if let Observed::Word(repr, _) = value { repr } else { Repr::Field };
            write(bytes, repr as u64);
            value.map(|place| write_place(bytes, place));
        }
        if !self.steps.is_empty() {
            write(bytes, self.steps.len() as u64);
            self.steps.drain(..).for_each(|number| write(bytes, number.into()));
        }
        if bytes[self.last_record..start] == bytes[start..] {
            bytes.truncate(start);
        } else {
            self.last_record = start;
        }
        self.last_record as u32
    }

    pub(crate) fn site(&mut self, offset: u32, record: u32) {
        self.tables.sites.push((offset, record));
    }

    pub(crate) fn landing(&mut self, offset: u32, landing: Landing) {
        self.tables.landings.push((offset, landing));
    }

    #[inline]
    pub(crate) fn origin(&mut self, offset: u32, origin: Origin) {
        let inst = origin.inst.map_or(0, |inst| inst.index() as u32 + 1);
        let now = [offset, inst, origin.position.map_or(0, |position| position + 1)];
        for (now, before) in now.into_iter().zip(self.last_origin) {
            let delta = now.wrapping_sub(before) as i32;
            write(&mut self.tables.origins, u64::from((delta << 1 ^ delta >> 31) as u32));
        }
        self.last_origin = now;
        let trap = origin.trap.map_or(0, number_of_trap);
        let flags = (trap as u64) << 3 | (origin.built as u64) << 1;
        write(&mut self.tables.origins, flags | u64::from(origin.inlined.is_some()));
        if let Some(function) = origin.inlined {
            write(&mut self.tables.origins, function.index() as u64);
        }
    }

    pub(crate) fn finish(&self) -> Tables {
        self.tables.clone()
    }
}
