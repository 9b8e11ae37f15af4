//! What a loader does for an exit that has virtual objects or several frames.
//!
//! The steps work on a list, which starts as the site's values and gains each object that is made.
//! The loader keeps that list among the collector's roots.
//!
//! ```text
//! %box = virtual_box %x                          values: 0 = %x, 1 and 2 = the counts
//! %caller = frame deoptimize 7(%box)             3 = allocate(1, 2); store(3, 0)
//! guard %c else deoptimize 2(%x, %box, %caller)  exit 2(0, 3); exit 7(3)
//! ```

use crate::tag::{Form, Tag};
use phinch_hir::{Class, Exit, FuncId, Kind};

/// One step of a [`Request::Leave`](crate::loader::Request::Leave) or a
/// [`Request::Finish`](crate::loader::Request::Finish).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExitStep {
    /// What to do.
    pub action: ExitAction,
    /// Positions in the list: first the site's values, then the objects in the order made.
    pub operands: Vec<usize>,
}

/// What an [`ExitStep`] does. Each variant lists `operands -> result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExitAction {
    /// `primitive -> object`, with this tag.
    Pack(Tag),
    /// `primitive -> object`: an immortal box of this kind.
    Box(Kind),
    /// `references, bytes -> object`, of this kind and class. The collector may run.
    Allocate(Kind, Option<Class>),
    /// `object, value`: fills in the object that was made last.
    Store {
        /// From the reference to the object.
        offset: i32,
        /// How many of the value's low bytes.
        bytes: u8,
    },
    /// `state..`: finishes this function by this exit. The results of the exit before, if there was
    /// one, follow the state. Those of the last are the request's.
    Exit(FuncId, Exit),
    /// `object, reference`: as a [`Store`](Self::Store), of the low 4 bytes of the reference after a
    /// shift to the right.
    StoreCompressed {
        /// From the reference to the object.
        offset: i32,
        /// By how many bits.
        shift: u8,
    },
    /// `bool, word, word -> object`: the first word if the condition holds, and else the second.
    Choose,
}

impl ExitAction {
    /// Whether it adds an object to the list.
    pub fn has_result(self) -> bool {
        !matches!(self, Self::Store { .. } | Self::StoreCompressed { .. } | Self::Exit(..))
    }

    /// Adds this step to the numbers that stand for all of a site's.
    pub(crate) fn write(self, operands: impl ExactSizeIterator<Item = u32>, to: &mut Vec<u32>) {
        let numbers = match self {
            Self::Pack(Tag(Form::Low { tag, shift })) => [0, tag.into(), shift.into()],
            Self::Pack(Tag(Form::High { tag, width })) => [6, tag as usize, width.into()],
            Self::Pack(Tag(Form::Double(top))) => [7, top.into(), 0],
            Self::StoreCompressed { offset, shift } => [8, offset as usize, shift.into()],
            Self::Choose => [9, 0, 0],
            Self::Box(kind) => [1, kind.index(), 0],
            Self::Allocate(kind, class) => [2, kind.index(), class.map_or(0, |it| it.index() + 1)],
            Self::Store { offset, bytes } => [3, offset as usize, bytes.into()],
            Self::Exit(function, Exit::Resume(callee)) => [4, function.index(), callee.index()],
            Self::Exit(function, Exit::Deoptimize(id)) => [5, function.index(), id as usize],
            Self::Exit(_, exit) => unreachable!("{exit:?} has no frame state"),
        };
        to.extend(numbers.into_iter().chain([operands.len()]).map(|number| number as u32));
        to.extend(operands);
    }
}

/// Undoes [`ExitAction::write`].
pub(crate) fn read(mut numbers: impl Iterator<Item = usize>) -> impl Iterator<Item = ExitStep> {
    std::iter::from_fn(move || {
        let [tag, first, second, count] = [(); 4].map(|()| numbers.next());
        let (first, second) = first.zip(second)?;
        let action = match tag? {
            0 => ExitAction::Pack(Tag(Form::Low { tag: first as u8, shift: second as u8 })),
            1 => ExitAction::Box(Kind::new(first)),
            2 => ExitAction::Allocate(Kind::new(first), second.checked_sub(1).map(Class::new)),
            3 => ExitAction::Store { offset: first as i32, bytes: second as u8 },
            4 => ExitAction::Exit(FuncId::new(first), Exit::Resume(FuncId::new(second))),
            5 => ExitAction::Exit(FuncId::new(first), Exit::Deoptimize(second as u32)),
            6 => ExitAction::Pack(Tag(Form::High { tag: first as u32, width: second as u8 })),
            7 => ExitAction::Pack(Tag(Form::Double(first as u16))),
            8 => ExitAction::StoreCompressed { offset: first as i32, shift: second as u8 },
            _ => ExitAction::Choose,
        };
        Some(ExitStep { action, operands: numbers.by_ref().take(count?).collect() })
    })
}
