//! Errors for people: a title, an excerpt of the input, and notes, on standard error.

use crate::input::Input;
use crate::outcome::{Failure, Outcome};
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use std::io::Write;
use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Diagnostic<'a> {
    failure: Failure,
    title: String,
    input: Option<&'a Input>,
    /// Bytes of the input, each with its label. The first is the place at fault.
    marks: Vec<(Range<usize>, String)>,
    notes: Vec<String>,
}

impl<'a> Diagnostic<'a> {
    /// An input that was read and is at fault: exit status 1.
    pub(crate) fn at_fault(title: impl Into<String>) -> Self {
        let (marks, notes) = (Vec::new(), Vec::new());
        Self { failure: Failure::AtFault, title: title.into(), input: None, marks, notes }
    }

    /// Bad usage, or a file that cannot be read, parsed or written: exit status 2.
    pub(crate) fn unusable(title: impl Into<String>) -> Self {
        Self { failure: Failure::Unusable, ..Self::at_fault(title) }
    }

    /// Underlines bytes of `input`, which is the same in every call. The label may be empty.
    pub(crate) fn mark(
        mut self,
        input: &'a Input,
        span: Range<usize>,
        label: impl Into<String>,
    ) -> Self {
        self.input = Some(input);
        self.marks.push((span, label.into()));
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn title(&self) -> &str {
        &self.title
    }

    /// The first byte at fault.
    pub(crate) fn position(&self) -> Option<usize> {
        self.marks.first().map(|(span, _)| span.start)
    }

    /// Prints it, in colour if standard error is a terminal.
    pub(crate) fn emit(&self) -> Failure {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.title));
        if let Some(input) = self.input {
            let marks = self.marks.iter().enumerate().map(|(index, (span, label))| {
                let kind =
                    if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                kind.span(span.clone()).label((!label.is_empty()).then_some(label.as_str()))
            });
            group =
                group.element(Snippet::source(&input.text).path(&input.name).annotations(marks));
        }
        group = group.elements(self.notes.iter().map(|note| Level::NOTE.message(note)));
        // With standard error closed there is nobody to tell.
        _ = writeln!(anstream::stderr(), "{}", Renderer::styled().render(&[group]));
        self.failure
    }
}

/// Prints every diagnostic, and fails as the gravest does.
pub(crate) fn emit_all<'a>(diagnostics: impl IntoIterator<Item = Diagnostic<'a>>) -> Outcome {
    diagnostics.into_iter().map(|diagnostic| diagnostic.emit()).max().map_or(Ok(()), Err)
}
