//! What the page's script is told of a function. `page/model.js` declares the same shapes.

use serde::Serialize;

/// An index into a stage's lines.
pub(crate) type Line = usize;

/// A point along the allocated code: [`TICKS`] times a line, plus a step within it.
pub(crate) type Tick = usize;
pub(crate) const TICKS: usize = 8;

/// A function's row in the list of functions.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Summary {
    /// Empty if it stands for a whole file that has no function to draw.
    pub(crate) name: String,
    pub(crate) instructions: usize,
    pub(crate) blocks: usize,
    pub(crate) spills: usize,
    pub(crate) reloads: usize,
    pub(crate) moves: usize,
    pub(crate) fault: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Drawing {
    pub(crate) stages: Vec<Stage>,
    pub(crate) chart: Option<Chart>,
    /// Why an allocation has no chart.
    pub(crate) notice: Option<String>,
    pub(crate) fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Syntax {
    /// A file that does not parse.
    Plain,
    Lir,
    #[cfg(feature = "jit")]
    Hir,
    #[cfg(feature = "jit")]
    Assembly,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stage {
    /// No two stages have the same.
    pub(crate) title: String,
    pub(crate) syntax: Syntax,
    pub(crate) lines: Vec<String>,
    /// The number shown beside the first line.
    pub(crate) first_number: usize,
    /// Where the function starts. Above it are the file's comments and declarations.
    pub(crate) header: Line,
    /// For each line, the one in the stage before that it comes from.
    pub(crate) origins: Vec<Option<Line>>,
    /// Pairs of a value in the stage before and what it became. `None` if all keep their names.
    pub(crate) renames: Option<Vec<(String, String)>>,
    /// In the order of their lines. The first is the entry.
    pub(crate) blocks: Vec<Block>,
}

impl Stage {
    pub(crate) fn new(title: &str, syntax: Syntax, lines: Vec<String>) -> Self {
        let origins = vec![None; lines.len()];
        let (title, renames, blocks) = (title.into(), None, Vec::new());
        Self { title, syntax, lines, first_number: 1, header: 0, origins, renames, blocks }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Block {
    pub(crate) name: String,
    pub(crate) line: Line,
    pub(crate) successors: Vec<usize>,
    pub(crate) cold: bool,
    /// Its place in reverse postorder. An edge that does not go to a later place closes a loop.
    pub(crate) order: usize,
    /// How many loops it is in.
    pub(crate) depth: usize,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    #[default]
    Plain,
    /// The header of a loop with no other entry.
    Loop,
    /// The first entry found of a loop that has several.
    Irreducible,
    Unreachable,
}

/// Where each value is along the lines of one stage.
#[derive(Debug, Serialize)]
pub(crate) struct Chart {
    pub(crate) stage: usize,
    /// The names of the values that spans refer to.
    pub(crate) values: Vec<String>,
    pub(crate) lanes: Vec<Lane>,
    /// Sorted by line.
    pub(crate) transfers: Vec<Transfer>,
    pub(crate) clobbers: Vec<Clobbers>,
    /// Sorted by tick: when each group of operands is read or written, and its lanes.
    pub(crate) groups: Vec<(Tick, Vec<usize>)>,
    pub(crate) safepoints: Vec<Line>,
    pub(crate) pressure: Vec<Pressure>,
}

/// A register or a slot.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) slot: bool,
    /// Whether it is shown even where it is idle.
    pub(crate) pinned: bool,
    /// The lanes of the registers that overlap it.
    pub(crate) overlaps: Vec<usize>,
    /// Start, end and value, sorted. They overlap where one content has several names.
    pub(crate) spans: Vec<(Tick, Tick, usize)>,
    /// The same, for values that are here in only some of the blocks from start to end.
    pub(crate) outlines: Vec<(Tick, Tick, usize)>,
    /// Where operands read or write it, and where the collector does.
    pub(crate) operands: Vec<Tick>,
    pub(crate) roots: Vec<Tick>,
}

/// A move between lanes, or of a constant into one.
#[derive(Debug, Serialize)]
pub(crate) struct Transfer {
    pub(crate) line: Line,
    pub(crate) kind: &'static str,
    pub(crate) from: Option<usize>,
    pub(crate) to: usize,
    /// The names under which it is read later.
    pub(crate) values: Vec<usize>,
}

/// The lines that destroy one set of lanes.
#[derive(Debug, Serialize)]
pub(crate) struct Clobbers {
    pub(crate) lanes: Vec<usize>,
    pub(crate) lines: Vec<Line>,
}

/// The demand for one class of registers, at the worst step of each line.
#[derive(Debug, Serialize)]
pub(crate) struct Pressure {
    pub(crate) class: String,
    pub(crate) registers: usize,
    /// Values that are in a register or a slot.
    pub(crate) live: Vec<i32>,
    /// Registers that hold one.
    pub(crate) held: Vec<i32>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Fault {
    pub(crate) title: &'static str,
    pub(crate) message: String,
    pub(crate) stage: usize,
    /// The lines that play a part, with a few words each. The first is the one that fails.
    pub(crate) marks: Vec<(Line, String)>,
    /// Lines that are no fault here, but would be elsewhere.
    pub(crate) remarks: Vec<(Line, String)>,
    /// For a read that fails: the value wanted, where, and the blocks that lead there.
    pub(crate) value: Option<String>,
    pub(crate) location: Option<String>,
    pub(crate) path: Vec<usize>,
    /// The line on the path where the wrong content comes from, if it is not the entry.
    pub(crate) origin: Option<Line>,
}
