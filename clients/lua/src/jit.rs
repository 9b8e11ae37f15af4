//! Decides what is compiled when, and takes over when a guard fails.
//!
//! A function is *hot* after so many calls and trips. From then on the interpreter *visits* whenever it
//! comes to the function's start or to the header of a loop. It records for the first visits to such an
//! *entrance*, and after that the entrance has code of its own. A failed guard discards all the
//! function's code, and the recording goes on from there.

use crate::Statistics;
use crate::api::State;
use crate::bytecode::Position;
use crate::feedback::Feedback;
use crate::layout::{Closure, Frame, LEFT, Link, Proto, Slot, Thread};
use crate::natives::Declarations;
use crate::outline::Outline;
use crate::translate::{Caution, Job, Reason, translate};
use phinch::hir::{Context, Datum, Environment, Exit, FuncId, Stop};
use phinch::jit::{BareEntry, Compiler, Options, Program, Runtime};
use std::error::Error;
use std::ptr::{self, NonNull};

pub(crate) type Gate = BareEntry<'static, Exits>;

unsafe extern "C" {
    #[expect(improper_ctypes, reason = "C only passes the JIT's address on")]
    fn phinch_link(state: *mut State) -> *mut Link;
    fn phinch_uncompiled();
}

/// All that the JIT keeps of one hot function. Its `Proto` owns it.
pub(crate) struct Unit {
    outline: Outline,
    feedback: Feedback,
    /// By position.
    entrances: Vec<Entrance>,
    installed: Vec<FuncId>,
    /// How often its code has been discarded.
    failures: u32,
}

#[derive(Clone, Copy, Default)]
struct Entrance {
    visits: u32,
    /// The address of its code, or 0.
    code: u64,
}

pub(crate) struct Jit {
    link: *mut Link,
    /// It borrows the program, so it is dropped first.
    gate: Box<Gate>,
    program: Box<Program>,
    env: Environment,
    declarations: Declarations,
    context: Context,
    compiler: Compiler,
    /// Functions whose code is of no more use, and those that have none.
    discarded: Vec<FuncId>,
    unused: Vec<FuncId>,
    statistics: Statistics,
}

impl Jit {
    /// # Safety
    /// The state is new, and is closed before the result is freed.
    pub(crate) unsafe fn attach(
        state: *mut State,
        threshold: u32,
    ) -> Result<NonNull<Self>, Box<dyn Error>> {
        let (program, mut env) = (Box::new(Program::new()?), Environment::default());
        let declarations = Declarations::new(&mut env, &program)?;
        let entry = program.entry(declarations.natives.host)?;
        // SAFETY: the program never moves, and outlives the gate. The runtime has no size.
        let gate = Box::new(unsafe {
            entry.bare(&*ptr::from_ref(&*program), NonNull::dangling().as_ptr())
        });
        // SAFETY: the caller has a state.
        let link = unsafe { phinch_link(state) };
        let (context, compiler) = (Context::new(), Compiler::new(&Options::new()));
        let (discarded, unused, statistics) = Default::default();
        let jit = Self {
            link,
            gate,
            program,
            env,
            declarations,
            context,
            compiler,
            discarded,
            unused,
            statistics,
        };
        let jit = Box::into_raw(Box::new(jit));
        // SAFETY: both are there.
        unsafe {
            ((*link).jit, (*link).gate) = (jit, &raw const *(*jit).gate);
            (*link).threshold = threshold.try_into().unwrap_or(i32::MAX);
            Ok(NonNull::new_unchecked(jit))
        }
    }

    /// Its state must be open.
    pub(crate) fn statistics(&self) -> Statistics {
        Statistics { entries: self.link().entries, ..self.statistics.clone() }
    }

    fn link<'a>(&self) -> &'a Link {
        // SAFETY: it is part of the state, which is all that calls the JIT.
        unsafe { &*self.link }
    }

    /// Gives the code for an entrance, or 0 while there is none.
    fn visit(&mut self, proto: &mut Proto, unit: &mut Unit, start: Position) -> u64 {
        let entrance = &mut unit.entrances[start];
        if entrance.code != 0 {
            return entrance.code;
        }
        // A loop waits longer, since the code for its function's start would cover it too.
        let patience =
            self.link().threshold as u32 / if start == 0 { 128 } else { 16 } + unit.failures;
        entrance.visits += 1;
        proto.is_recording = entrance.visits <= patience;
        if proto.is_recording {
            return 0;
        }
        match self.compile(proto, unit, start) {
            Ok(code) => unit.entrances[start].code = code,
            Err(error) => {
                self.statistics.last_error = Some(error.to_string());
                proto.ticks = i32::MAX;
            }
        }
        if start == 0 && unit.entrances[0].code != 0 {
            proto.entry = unit.entrances[0].code;
        }
        unit.entrances[start].code
    }

    fn compile(
        &mut self,
        proto: &Proto,
        unit: &mut Unit,
        start: Position,
    ) -> Result<u64, Box<dyn Error>> {
        // Phinch keeps the code that still has a frame, and the id can be used again at once.
        for id in self.discarded.drain(..) {
            self.program.remove(id)?;
            self.unused.push(id);
        }
        let id = match self.unused.pop() {
            Some(id) => id,
            None => {
                let signature = self.env.signature(self.declarations.code).clone();
                self.env.declare_function(
                    &format!("lua.{}", self.env.function_ids().len()),
                    signature,
                )?
            }
        };
        unit.installed.push(id);

        let caution = match unit.failures {
            0 if self.link().threshold == 0 => Caution::Guess,
            0..6 => Caution::Speculate,
            6..20 => Caution::CoverAll,
            _ => Caution::TrustNothing,
        };
        let (link, declarations, version) = (self.link(), &self.declarations, unit.failures);
        let Unit { outline, feedback, .. } = unit;
        let job = Job { link, declarations, proto, outline, feedback, start, caution, version };
        let mut function = translate(self.context.build(&self.env, id), job)?;
        self.compiler.prepare(&self.env, &mut function)?;
        let code = self.compiler.compile(&self.env, &function)?;
        self.context.recycle(function);
        // SAFETY: the code does to Lua's memory what the interpreter would.
        unsafe { self.program.install_trusted(&self.env, [code]) }?;
        self.statistics.compiled += 1;
        Ok(self.program.code_address(id).ok_or("the code is not installed")?)
    }

    /// Learns from a guard that has failed in the function's present code.
    ///
    /// # Safety
    /// The frame is ready for the interpreter, at `position`.
    unsafe fn learn(&mut self, frame: &Frame, position: Position, reason: Reason) {
        // SAFETY: a function that has code has a unit.
        let (proto, unit) = unsafe { (proto_of(frame), &mut *proto_of(frame).unit) };
        let before = unit.feedback.sites[position];
        // SAFETY: the caller says so.
        unsafe { unit.feedback.record(self.link(), &unit.outline, frame, position) };
        let site = &mut unit.feedback.sites[position];
        site.is_wild |= reason == Reason::Site && *site == before;

        self.statistics.failed_guards += 1;
        self.discarded.append(&mut unit.installed);
        unit.failures += 1;
        unit.entrances.fill(Entrance::default());
        (proto.entry, proto.is_recording) = (phinch_uncompiled as *const () as u64, true);
    }
}

/// Hands a frame whose guard has failed to the interpreter.
pub(crate) struct Exits;

impl Runtime for Exits {
    /// The state is as [`translate`] describes it.
    fn deoptimize(
        &mut self,
        _: &Program,
        _: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let (Exit::Deoptimize(number), [jit, thread, version, registers @ ..]) = (exit, state)
        else {
            return Err(Stop::Invalid("the exit is not the translator's".into()));
        };
        let (position, reason) = Reason::of_exit(number);
        // SAFETY: the innermost frame is the one that leaves, and no other part of the JIT is running.
        unsafe {
            let frame = &mut *(*(thread.bits() as *const Thread)).frame;
            for [register, tag, bits] in
                registers.as_chunks().0.iter().map(|it| it.map(Datum::bits))
            {
                let slot: *mut Slot = frame.function.add(1 + register as usize);
                ((*slot).tag, (*slot).bits) = (tag as u8, bits);
            }
            let proto = proto_of(frame);
            frame.position = proto.code.add(position);
            if reason != Reason::Interrupted && version.bits() == u64::from((*proto.unit).failures)
            {
                (*(jit.bits() as *mut Jit)).learn(frame, position, reason);
            }
        }
        Ok(vec![Datum::I32(LEFT as i32)])
    }
}

/// # Safety
/// The frame runs a function in Lua.
unsafe fn proto_of<'a>(frame: &Frame) -> &'a mut Proto {
    // SAFETY: so it starts with a closure.
    unsafe { &mut *(*((*frame.function).bits as *const Closure)).proto }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn phinch_visit(jit: &mut Jit, frame: &Frame) -> u64 {
    // SAFETY: the interpreter calls this for its own frame, whose position it has saved.
    unsafe {
        let proto = proto_of(frame);
        if proto.unit.is_null() {
            let Some(outline) = Outline::new(proto) else {
                proto.ticks = i32::MAX;
                return 0;
            };
            let (feedback, entrances) =
                (Feedback::new(&outline), vec![Entrance::default(); outline.code.len()]);
            let unit = Unit { outline, feedback, entrances, installed: Vec::new(), failures: 0 };
            proto.unit = Box::into_raw(Box::new(unit));
        }
        let (unit, start) = (&mut *proto.unit, frame.position.offset_from_unsigned(proto.code));
        jit.visit(proto, unit, start)
    }
}

#[unsafe(no_mangle)]
extern "C" fn phinch_stack_floor(jit: &Jit) -> usize {
    jit.program.stack_floor().expect("it is called from below the gate")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn phinch_record(jit: &Jit, frame: &Frame, next: *const u32) {
    // SAFETY: the interpreter is about to run that instruction, of a function that has a unit.
    unsafe {
        let proto = proto_of(frame);
        let Unit { outline, feedback, .. } = &mut *proto.unit;
        feedback.record(jit.link(), outline, frame, next.offset_from_unsigned(proto.code));
    }
}

/// The collector may be below a `nocollect` call, where the program cannot be used. So the code goes later.
#[unsafe(no_mangle)]
extern "C" fn phinch_forget(jit: &mut Jit, mut unit: Box<Unit>) {
    jit.discarded.append(&mut unit.installed);
}
