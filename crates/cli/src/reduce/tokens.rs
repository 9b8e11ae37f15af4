//! Cuts any text into lines of tokens, and loses no byte of it.
//!
//! The reducer edits text rather than IR, so that what it keeps is spelled as it was, and so that
//! it can work on input that the real parsers refuse.

use super::Format;
use std::fmt::{self, Display};
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    /// The white space before it.
    pub(super) lead: &'a str,
    pub(super) text: &'a str,
}

impl<'a> Token<'a> {
    pub(super) fn spaced(text: &'a str) -> Self {
        Self { lead: " ", text }
    }

    pub(super) fn tight(text: &'a str) -> Self {
        Self { lead: "", text }
    }
}

/// A declaration, label, instruction or closing brace.
#[derive(Clone, Debug)]
pub(super) struct Line<'a> {
    /// The blank lines and comments above it, and its indentation.
    pub(super) lead: &'a str,
    pub(super) tokens: Vec<Token<'a>>,
    /// Its comment and its line ending.
    pub(super) tail: &'a str,
}

impl<'a> Line<'a> {
    pub(super) fn instruction(tokens: Vec<Token<'a>>) -> Self {
        Self { lead: "  ", tokens, tail: "\n" }
    }

    /// The token at `index`, or nothing past the end.
    pub(super) fn at(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.iter().map(|token| token.text)
    }

    pub(super) fn find(&self, text: &str) -> Option<usize> {
        self.texts().position(|it| it == text)
    }

    /// What stands inside the bracket that opens at `open`, if one does.
    pub(super) fn group(&self, open: usize) -> Option<Range<usize>> {
        let mut depth = 0;
        let length = self.texts().skip(open).position(|text| {
            depth += nesting(text);
            depth <= 0
        })?;
        (length > 0).then(|| open + 1..open + length)
    }

    /// The items of the list in `list`: what stands between commas that are in no bracket.
    pub(super) fn items(&self, list: Range<usize>) -> Vec<Range<usize>> {
        let (mut items, mut start, mut depth) = (Vec::new(), list.start, 0);
        for index in list.clone() {
            depth += nesting(self.at(index));
            if depth == 0 && self.at(index) == "," {
                items.push(start..index);
                start = index + 1;
            }
        }
        items.push(start..list.end);
        items.retain(|item| !item.is_empty());
        items
    }

    /// Lets `keep` change or drop each item of a list, given its position, and mends the commas.
    pub(super) fn retain_items(
        &mut self,
        list: Range<usize>,
        mut keep: impl FnMut(usize, &mut Vec<Token<'a>>) -> bool,
    ) {
        let mut kept: Vec<Token<'a>> = Vec::new();
        for (position, item) in self.items(list.clone()).into_iter().enumerate() {
            let (mut lead, mut tokens) = (self.tokens[item.start].lead, self.tokens[item].to_vec());
            if keep(position, &mut tokens) {
                match kept.is_empty() {
                    true => lead = self.tokens[list.start].lead,
                    false => kept.push(Token::tight(",")),
                }
                tokens[0].lead = lead;
                kept.append(&mut tokens);
            }
        }
        self.tokens.splice(list, kept);
    }

    /// Whether it has more around it than indentation and a line ending.
    pub(super) fn has_remarks(&self) -> bool {
        self.lead.contains([';', '\n']) || self.tail.contains(';')
    }

    pub(super) fn strip_remarks(&mut self) {
        self.lead =
            self.lead.rsplit(['\n', '\r']).next().filter(|it| !it.contains(';')).unwrap_or("");
        self.tail = &self.tail[self.tail.trim_end_matches(['\n', '\r']).len()..];
    }
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.lead)?;
        for (index, token) in self.tokens.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { token.lead })?;
            f.write_str(token.text)?;
        }
        f.write_str(self.tail)
    }
}

fn nesting(text: &str) -> isize {
    isize::from(matches!(text, "(" | "[")) - isize::from(matches!(text, ")" | "]"))
}

/// The last line has no token, and holds whatever follows the last one.
pub(super) fn lines(format: Format, mut rest: &str) -> Vec<Line<'_>> {
    let mut lines: Vec<Line<'_>> = Vec::new();
    loop {
        let (mut lead, text);
        (lead, rest) = rest.split_at(lead_length(rest));
        (text, rest) = rest.split_at(token_length(format, rest));
        let token = Token { lead, text };
        match lines.last_mut() {
            Some(line) if continues(format, line, token) => line.tokens.push(token),
            previous => {
                if let Some(line) = previous {
                    let end = lead.find('\n').or_else(|| lead.find('\r'));
                    (line.tail, lead) = lead.split_at(end.map_or(0, |end| end + 1));
                }
                let tokens = if text.is_empty() { Vec::new() } else { vec![Token::spaced(text)] };
                lines.push(Line { lead, tokens, tail: "" });
            }
        }
        if text.is_empty() {
            return lines;
        }
    }
}

fn continues(format: Format, line: &Line<'_>, next: Token<'_>) -> bool {
    let last = line.at(line.tokens.len() - 1);
    if last == "{" || matches!(next.text, "}" | "") {
        return false;
    }
    let is_on_same_line = !next.lead.contains(['\n', '\r']);
    match format {
        Format::Lir => is_on_same_line,
        Format::Hir if format.is_label(line) => is_on_same_line && next.text == "cold",
        Format::Hir => {
            is_on_same_line
                || matches!(last, "(" | "[" | ",")
                || matches!(next.text, ")" | "]" | "{")
        }
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn lead_length(text: &str) -> usize {
    let mut rest = text.trim_start_matches(is_blank);
    while rest.starts_with(';') {
        rest = rest.trim_start_matches(|it| it != '\n' && it != '\r').trim_start_matches(is_blank);
    }
    text.len() - rest.len()
}

/// A name's sigil and a number's sign are part of its token.
fn token_length(format: Format, text: &str) -> usize {
    if text.starts_with("->") || text.starts_with("<-") {
        return 2;
    }
    let name = text.strip_prefix(['%', '@', '-']).unwrap_or(text);
    let ends_word = |&(at, it): &(usize, char)| match format {
        Format::Hir => !it.is_alphanumeric() && !"_.$".contains(it),
        Format::Lir => is_blank(it) || "(){},:;=<>".contains(it) || name[at..].starts_with("->"),
    };
    let length = match name.strip_prefix('"') {
        Some(quoted) => match quoted.find(['"', '\n']) {
            Some(end) if quoted[end..].starts_with('"') => end + 2,
            _ => 1,
        },
        None => name.char_indices().find(ends_word).map_or(name.len(), |(at, _)| at),
    };
    (text.len() - name.len() + length).max(text.chars().next().map_or(0, char::len_utf8))
}
