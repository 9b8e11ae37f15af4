//! Draws functions as one self-contained HTML page: their stages side by side, their control flow,
//! and where each value lives. This is what `phinch view` writes.
//!
//! ```
//! use phinch_view::{View, page};
//!
//! let text = "
//!     machine {
//!       class int 8: r0 r1
//!     }
//!     func @forgets {
//!     b0:
//!       args def v0:int fixed(r0) = r0
//!       call clobbers(r0 r1)
//!       ret use v0 fixed(r0) = r0
//!     }";
//! let parsed = &phinch_lir::text::parse(text)?[0];
//! let view = View::lir(parsed.function(), parsed.allocation());
//! assert!(view.fault().is_some_and(|fault| fault.contains("reads v0 from r0")));
//!
//! let html = page("A lost value", &[view]).to_string();
//! assert!(html.starts_with("<!doctype html>"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

#[cfg(feature = "jit")]
mod assembly;
mod chart;
mod flow;
#[cfg(feature = "jit")]
mod hir_listing;
#[cfg(feature = "jit")]
mod hir_stages;
mod lir_stages;
mod listing;
mod loops;
mod model;
mod page;
mod rejection;
#[cfg(feature = "jit")]
mod renames;
mod residence;
mod source;

#[cfg(feature = "jit")]
pub use hir_stages::HirViewer;
pub use lir_stages::LirViewer;
pub use page::page;

use listing::Listing;
use model::{Drawing, Fault, Summary, Syntax};
use phinch_lir::{Allocation, Function, Site};
use source::Source;
use std::fmt;

/// A function gets no chart if the values that are live on each of its edges add up to more than
/// this. The rest of its page is drawn, and says so.
pub const CHART_LIMIT: usize = 1 << 24;

/// One function, ready for a [`page()`]. Making one never fails: what is wrong with the function is
/// part of the picture.
#[derive(Clone)]
pub struct View {
    summary: Summary,
    data: String,
}

impl View {
    /// A function of machine instructions, beside any allocator's answer for it. The verifier
    /// judges the answer, and the page shows why if it is rejected.
    pub fn lir(function: &Function, allocation: Option<&Allocation>) -> Self {
        lir_stages::view(Listing::new(function, None), allocation)
    }

    /// A function for which an allocator found no answer, with where and why.
    pub fn unallocated(function: &Function, site: &Site, message: &str) -> Self {
        lir_stages::unallocated(Listing::new(function, None), site, message)
    }

    /// A text that gives no function to draw, with the byte at fault if there is one, and why.
    pub fn unreadable(text: &str, byte: Option<usize>, message: &str) -> Self {
        let source = Source::new(text);
        let mut stage = source.whole().stage(Syntax::Plain);
        let line = byte.and_then(|it| source.whole().line_at(it));
        // The fault may be at the very end, on a line that has nothing.
        stage.lines.resize(stage.lines.len().max(line.unwrap_or(0) + 1), String::new());
        stage.origins.resize(stage.lines.len(), None);
        let fault = Fault {
            title: "This file cannot be drawn",
            message: message.into(),
            marks: line.map(|line| (line, message.into())).into_iter().collect(),
            ..Fault::default()
        };
        let drawing = Drawing { stages: vec![stage], fault: Some(fault), ..Drawing::default() };
        Self::new(Summary::default(), drawing)
    }

    fn new(summary: Summary, mut drawing: Drawing) -> Self {
        for index in 1..drawing.stages.len() {
            let [earlier, stage] = &mut drawing.stages[index - 1..=index] else { continue };
            stage.origins[stage.header] = Some(earlier.header);
        }
        let fault = drawing.fault.as_ref().map(|fault| fault.message.clone());
        Self { summary: Summary { fault, ..summary }, data: page::embed(&drawing) }
    }

    /// What the page says is wrong with the function.
    pub fn fault(&self) -> Option<&str> {
        self.summary.fault.as_deref()
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("summary", &self.summary).finish_non_exhaustive()
    }
}
