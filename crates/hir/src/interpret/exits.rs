//! Takes exits: makes their virtual objects, and hands the results from frame to frame.
//!
//! A virtual instruction copies its operands to a *record* among its function's values, where the
//! collector sees them and no later assignment changes them. Its result only names it.

use std::collections::HashMap;
use std::ops::Range;

use super::machine::{Machine, Progress, invalid};
use super::{Datum, Host, Stop};
use crate::entity::Inst;
use crate::ir::{Exit, Op};

/// The result of a virtual instruction. No real field address has a null base.
fn name(inst: Inst) -> Datum {
    Datum::Field { base: 0, offset: inst.index() as i64 }
}

fn named(datum: Datum) -> Option<Inst> {
    let Datum::Field { base: 0, offset } = datum else { return None };
    Some(Inst::new(offset as usize))
}

pub(super) fn is_virtual(datum: Datum) -> bool {
    named(datum).is_some()
}

/// What a running function needs for its exits.
#[derive(Default)]
pub(super) struct Leaving {
    /// The slots of each virtual instruction's operands. The one after them is for its object.
    records: HashMap<Inst, Range<usize>>,
    /// The slots of the objects that this exit has made.
    made: Vec<usize>,
    exit: Option<Underway>,
}

#[derive(Clone, Copy)]
struct Underway {
    /// The instruction whose exit is being taken, and the frame that gets its results.
    running: Inst,
    parent: Option<Inst>,
    /// Whether the function goes on after the last frame, rather than return.
    rejoins: bool,
}

impl Leaving {
    pub(super) fn has_begun(&self) -> bool {
        self.exit.is_some()
    }

    pub(super) fn running_frame(&self) -> Option<Inst> {
        self.exit.map(|exit| exit.running)
    }
}

impl<H: Host + ?Sized> Machine<'_, '_, H> {
    fn leaving(&mut self) -> &mut Leaving {
        &mut self.frames.last_mut().expect("an instruction is running").leaving
    }

    fn op(&self, inst: Inst) -> Op {
        self.frames[self.frames.len() - 1].func.op(inst)
    }

    /// Runs a virtual instruction.
    pub(super) fn describe(&mut self, inst: Inst) -> Progress {
        let fresh = self.slots.len()..self.slots.len() + self.data.len();
        let record = self.leaving().records.entry(inst).or_insert(fresh).clone();
        self.slots.resize(self.slots.len().max(record.end + 1), None);
        self.slots.splice(record, self.data.drain(..).map(Some));
        self.data.push(name(inst));
        Progress::Finished
    }

    fn record(&mut self, inst: Inst) -> Result<Range<usize>, Stop> {
        let record = self.leaving().records.get(&inst).cloned();
        record.map_or_else(|| invalid("a virtual value has left its function"), Ok)
    }

    /// Takes a frame off the end of `data`, if one is there.
    pub(super) fn pop_frame(&mut self) -> Option<Inst> {
        let last =
            named(*self.data.last()?).filter(|last| self.leaving().records.contains_key(last))?;
        matches!(self.op(last), Op::Frame(_)).then(|| self.data.pop()).map(|_| last)
    }

    /// Takes the exit of `inst`, with `data` as its frame state. The function's frame stays, since
    /// the state may point into its stack slots.
    pub(super) fn exit(&mut self, inst: Inst, exit: Exit) -> Result<Progress, Stop> {
        let parent = self.pop_frame();
        self.run_exit(Underway { running: inst, parent, rejoins: false }, exit)
    }

    /// Runs a `finish`.
    pub(super) fn finish(&mut self) -> Result<Progress, Stop> {
        let frame = self.pop_frame();
        frame.map_or_else(|| invalid("`finish` needs a frame"), |frame| self.run_frame(frame, true))
    }

    /// Passes on the results of an exit, which are in `data`.
    pub(super) fn go_on_leaving(&mut self) -> Result<Progress, Stop> {
        match self.leaving().exit.take() {
            Some(Underway { parent: Some(frame), rejoins, .. }) => {
                return self.run_frame(frame, rejoins);
            }
            Some(Underway { rejoins: true, .. }) => {
                let made = std::mem::take(&mut self.leaving().made);
                made.into_iter().for_each(|slot| self.slots[slot] = None);
            }
            _ => self.leave(),
        }
        Ok(Progress::Finished)
    }

    /// Takes the exit of a frame, with its values and then those in `data`.
    pub(super) fn run_frame(&mut self, frame: Inst, rejoins: bool) -> Result<Progress, Stop> {
        let (Op::Frame(exit), record) = (self.op(frame), self.record(frame)?) else {
            unreachable!("`pop_frame` gives only frames")
        };
        let results = std::mem::take(&mut self.data);
        self.data.extend(self.slots[record].iter().flatten());
        let parent = self.pop_frame();
        self.data.extend(results);
        // Outside SSA form a frame can name itself.
        self.spend_fuel()?;
        self.run_exit(Underway { running: frame, parent, rejoins }, exit)
    }

    fn run_exit(&mut self, underway: Underway, exit: Exit) -> Result<Progress, Stop> {
        self.leaving().exit = Some(underway);
        if self.data.iter().any(|&datum| is_virtual(datum)) {
            // The state waits among the roots while its objects are made.
            let state = self.slots.len()..self.slots.len() + self.data.len();
            self.slots.extend(self.data.drain(..).map(Some));
            self.make_objects(state.clone())?;
            self.data = self.real_values(state.clone())?;
            self.slots.truncate(state.start);
        }
        let func = self.frames[self.frames.len() - 1].func;
        self.take_exit(func.origin(underway.running).function, exit)
    }

    /// Makes each virtual object in these slots, after those in its fields.
    fn make_objects(&mut self, slots: Range<usize>) -> Result<(), Stop> {
        let mut path: Vec<(Option<Inst>, Range<usize>)> = vec![(None, slots)];
        while let Some((object, left)) = path.last_mut() {
            let Some(slot) = left.next() else {
                object.map_or(Ok(()), |object| self.make_object(object))?;
                path.pop();
                continue;
            };
            let Some(inner) = self.slots[slot].and_then(named) else { continue };
            let record = self.record(inner)?;
            if path.len() > self.leaving().records.len() && self.slots[record.end].is_none() {
                return invalid("a virtual object holds itself");
            } else if self.slots[record.end].is_none() {
                path.push((Some(inner), record));
            }
        }
        Ok(())
    }

    fn make_object(&mut self, inst: Inst) -> Result<(), Stop> {
        let (func, record) = (self.frames[self.frames.len() - 1].func, self.record(inst)?);
        let object = match (func.op(inst), self.real_values(record.clone())?.as_slice()) {
            (Op::VirtualBox, &[value]) => self.box_value(value)?,
            (Op::VirtualNew(shape), &[Datum::I64(references), Datum::I64(bytes), ..]) => {
                let (ty, fields) = func.virtual_object(shape);
                let object = self.allocate(ty, references, bytes)?;
                // The allocation may have moved them.
                let values = self.real_values(record.start + 2..record.end)?;
                fields.iter().zip(values).try_for_each(|(&at, it)| self.store(object, at, it))?;
                object
            }
            _ => return invalid("no object can be made of that virtual value"),
        };
        self.slots[record.end] = Some(object);
        self.leaving().made.push(record.end);
        Ok(())
    }

    /// The values in these slots, with each virtual one's object in its place.
    fn real_values(&mut self, slots: Range<usize>) -> Result<Vec<Datum>, Stop> {
        let real = slots.map(|slot| {
            let slot = self.slots[slot]
                .and_then(named)
                .map_or(Ok(slot), |it| self.record(it).map(|it| it.end))?;
            Ok(self.slots[slot].expect("objects are made before they are needed"))
        });
        real.collect()
    }
}
