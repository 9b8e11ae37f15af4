//! Shrinks a text for as long as it stays of interest, by delta debugging over its structure.
//!
//! `tokens` and `outline` read the text, `cuts` makes smaller ones with the help of `flow`, `hir`
//! and `lir`, and this module decides which to try. The caller judges them, with `grade` and
//! `process`.

mod cuts;
mod flow;
pub(crate) mod grade;
mod hir;
mod lir;
mod outline;
pub(crate) mod process;
mod tokens;

pub(crate) use hir::Types;

use crate::input::Format;
use cuts::{Cut, Subject, TIERS};
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;
use std::ops::Range;
use tokens::Line;

impl Format {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Hir => "hir",
            Self::Lir => "lir",
        }
    }

    fn is_label(self, line: &Line<'_>) -> bool {
        match self {
            Self::Hir => hir::is_label(line),
            Self::Lir => lir::is_label(line),
        }
    }

    /// The tokens of each edge that leaves the line.
    fn edges(self, line: &Line<'_>) -> Vec<Range<usize>> {
        match self {
            Self::Hir => hir::edges(line),
            Self::Lir => lir::edges(line),
        }
    }
}

/// Offers `is_wanted` ever smaller texts, each once, and goes on from each that it accepts. Ends
/// when no cut is accepted, or with its first error.
pub(crate) fn reduce<E>(
    format: Format,
    text: &str,
    types: &Types,
    is_wanted: impl FnMut(&str) -> Result<bool, E>,
) -> Result<(), E> {
    let tried = HashSet::from([fingerprint(text)]);
    let mut search = Search { format, types, text: text.into(), tried, is_wanted };
    let mut tier = 0;
    while let Some(cuts) = TIERS.get(tier) {
        tier = if search.descend(cuts)? { 0 } else { tier + 1 };
    }
    Ok(())
}

struct Search<'a, F> {
    format: Format,
    types: &'a Types,
    text: String,
    tried: HashSet<u64>,
    is_wanted: F,
}

impl<E, F: FnMut(&str) -> Result<bool, E>> Search<'_, F> {
    /// Tries every cut at many sites at once, then at half as many, and so on. Taking turns keeps
    /// one cut from picking at what another would remove whole. Says whether the text changed.
    fn descend(&mut self, cuts: &[Cut]) -> Result<bool, E> {
        let (mut size, mut turn, mut end) = (usize::MAX, 0, usize::MAX);
        let mut has_changed = false;
        'changed: loop {
            let subject = Subject::new(self.format, &self.text, self.types);
            let sites: Vec<_> = cuts.iter().map(|&cut| subject.sites(cut)).collect();
            size = size.min(sites.iter().map(Vec::len).max().unwrap_or(0).next_power_of_two());
            let mut was_made_everywhere = vec![false; cuts.len()];
            while size > 0 {
                let (cut, sites) = (cuts[turn], &sites[turn]);
                end = end.min(sites.len());
                if size >= sites.len() && mem::replace(&mut was_made_everywhere[turn], true) {
                    end = 0;
                }
                // From the end, so that uses go before their definitions.
                for sites in sites[..end].rchunks(size) {
                    end -= sites.len();
                    let candidate = subject.cut(cut, sites);
                    if self.tried.insert(fingerprint(&candidate)) && (self.is_wanted)(&candidate)? {
                        (self.text, has_changed) = (candidate, true);
                        continue 'changed;
                    }
                }
                (turn, end) = ((turn + 1) % cuts.len(), usize::MAX);
                if turn == 0 {
                    size /= 2;
                }
            }
            return Ok(has_changed);
        }
    }
}

fn fingerprint(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
