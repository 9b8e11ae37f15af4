//! A `.hir` or `.lir` file, cut into the text that goes with each function.
//!
//! Both forms open a function with `func @`, close it with `}`, start a comment with `;`, and keep
//! a quoted name on one line. A function's text starts where the one before it ended, so that the
//! comments and declarations above it are shown too.

use crate::model::{Line, Stage, Syntax};
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct Source<'a> {
    text: &'a str,
    /// The byte at which each line but the first starts.
    breaks: Vec<usize>,
    /// The bytes of each function, from `func` to `}`.
    functions: Vec<Range<usize>>,
}

/// The part of a file that a stage shows.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt<'a> {
    source: &'a Source<'a>,
    bytes: Range<usize>,
    header: usize,
}

impl<'a> Source<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let breaks = ends.filter(|&at| !text[at..].starts_with("\r\n")).map(|at| at + 1).collect();
        Self { text, breaks, functions: functions(text) }
    }

    fn line_at(&self, byte: usize) -> Line {
        self.breaks.partition_point(|&start| start <= byte)
    }

    pub(crate) fn whole(&self) -> Excerpt<'_> {
        Excerpt { source: self, bytes: 0..self.text.len(), header: 0 }
    }

    /// The text of the function that `byte` is in.
    pub(crate) fn function_at(&self, byte: usize) -> Option<Excerpt<'_>> {
        let index = self.functions.partition_point(|it| it.end <= byte);
        let header = self.functions.get(index).filter(|it| it.contains(&byte))?.start;
        let after_last = index.checked_sub(1).map_or(0, |last| self.end_of(last));
        let blank = self.text[after_last..header].trim_start_matches(is_blank);
        let first = self.line_at(header - blank.len());
        let start = first.checked_sub(1).map_or(0, |line| self.breaks[line]).max(after_last);
        Some(Excerpt { source: self, bytes: start..self.end_of(index), header })
    }

    /// The rest of its last line goes with a function, unless another starts there.
    fn end_of(&self, function: usize) -> usize {
        let end = self.functions[function].end;
        let next_line = self.breaks.get(self.line_at(end)).copied().unwrap_or(self.text.len());
        let is_shared = self.functions.get(function + 1).is_some_and(|it| it.start < next_line);
        if is_shared { end } else { next_line }
    }
}

impl Excerpt<'_> {
    pub(crate) fn line_at(&self, byte: usize) -> Option<Line> {
        let is_inside = (self.bytes.start..=self.bytes.end).contains(&byte);
        is_inside.then(|| self.source.line_at(byte) - self.source.line_at(self.bytes.start))
    }

    /// Its lines, under the numbers that they have in the file.
    pub(crate) fn stage(&self, syntax: Syntax) -> Stage {
        let text = self.source.text[self.bytes.clone()].trim_start_matches('\u{feff}');
        let text = text.replace("\r\n", "\n");
        let lines = text.split_terminator(['\n', '\r']).map(|it| it.trim_end().into()).collect();
        Stage {
            first_number: self.source.line_at(self.bytes.start) + 1,
            header: self.line_at(self.header).unwrap_or(0),
            ..Stage::new("Input", syntax, lines)
        }
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn functions(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut header, mut position) = (Vec::new(), None, 0);
    while let Some(offset) = text[position..].find([';', '"', '@', '}']) {
        let at = position + offset;
        position = at + 1;
        let past = |stops: &[char]| text[at + 1..].find(stops).map_or(text.len(), |it| at + it + 2);
        match text.as_bytes()[at] {
            b';' => position = past(&['\n', '\r']),
            b'"' => position = past(&['"', '\n', '\r']),
            b'}' => found.extend(header.take().map(|start| start..at + 1)),
            _ => {
                let before = text[..at].trim_end_matches(is_blank).strip_suffix("func");
                header = before.map(str::len).or(header);
            }
        }
    }
    found
}
