//! Cuts a text into lines, and a line into tokens.
//!
//! A token is an arrow, one punctuation mark, a quoted string, or a word: a run of anything else.

use super::ParseError;
use alloc::format;
use alloc::string::String;
use core::ops::Range;
use core::str::FromStr;

const BYTE_ORDER_MARK: char = '\u{feff}';

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == BYTE_ORDER_MARK
}

/// The length of the word that `text` starts with.
fn word_length(text: &str) -> usize {
    let ends_word = |&(at, character): &(usize, char)| {
        matches!(character, '(' | ')' | '{' | '}' | ',' | ':' | ';' | '=' | '@' | '"' | '<' | '>')
            || is_blank(character)
            || character.is_control()
            || (character == '-' && text[at..].starts_with("->"))
    };
    text.char_indices().find(ends_word).map_or(text.len(), |(at, _)| at)
}

/// Whether `text` is exactly one word.
pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && word_length(text) == text.len()
}

/// The digits of a name such as `v12`.
pub(crate) fn numbered(word: &str, prefix: char) -> Option<&str> {
    word.strip_prefix(prefix)
        .filter(|digits| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()))
}

fn token_length(rest: &str) -> usize {
    if rest.starts_with("->") || rest.starts_with("<-") {
        return 2;
    }
    if let Some(quoted) = rest.strip_prefix('"') {
        return quoted.find('"').map_or(rest.len(), |end| end + 2);
    }
    match (word_length(rest), rest.chars().next()) {
        (_, None | Some(';')) => 0,
        (0, Some(mark)) => mark.len_utf8(),
        (length, _) => length,
    }
}

/// The lines of a text that have a token.
pub(super) struct Lines<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    pub(super) fn text(&self) -> &'a str {
        self.text
    }

    pub(super) fn next(&mut self) -> Option<Line<'a>> {
        while self.position < self.text.len() {
            let start = self.position;
            let end =
                self.text[start..].find(['\n', '\r']).map_or(self.text.len(), |at| start + at);
            self.position = end + 1;
            let mut line =
                Line { text: self.text, token: start..start, end, first: 0, consumed: start };
            line.advance();
            line.first = line.token.start;
            if !line.is_over() {
                return Some(line);
            }
        }
        None
    }

    pub(super) fn ended_early(&self, wanted: &str) -> ParseError {
        let end = self.text.trim_end().len();
        ParseError::new(
            self.text,
            end..end,
            format!("expected {wanted}, found the end of the file"),
            true,
        )
    }
}

/// A cursor over the tokens of one line.
#[derive(Clone)]
pub(super) struct Line<'a> {
    text: &'a str,
    /// The next token; empty at the end of the line.
    token: Range<usize>,
    end: usize,
    first: usize,
    consumed: usize,
}

impl<'a> Line<'a> {
    pub(super) fn peek(&self) -> &'a str {
        &self.text[self.token.clone()]
    }

    pub(super) fn is_over(&self) -> bool {
        self.token.is_empty()
    }

    pub(super) fn advance(&mut self) -> &'a str {
        let taken = self.peek();
        self.consumed = self.token.end;
        let rest = self.text[self.token.end..self.end].trim_start_matches(is_blank);
        let start = self.end - rest.len();
        self.token = start..start + token_length(rest);
        taken
    }

    /// From the line's first token to the last one taken.
    pub(super) fn span(&self) -> Range<usize> {
        self.first..self.consumed
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<(), ParseError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub(super) fn finish(&self) -> Result<(), ParseError> {
        if self.is_over() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    pub(super) fn word(&mut self, wanted: &str) -> Result<&'a str, ParseError> {
        if is_word(self.peek()) { Ok(self.advance()) } else { Err(self.expected(wanted)) }
    }

    pub(super) fn number<T: FromStr>(&mut self, wanted: &str) -> Result<T, ParseError> {
        let number = self.peek().parse().map_err(|_| self.expected(wanted))?;
        self.advance();
        Ok(number)
    }

    /// The number in a name such as `v12`.
    pub(super) fn numbered<T: FromStr>(
        &mut self,
        prefix: char,
        wanted: &str,
    ) -> Result<T, ParseError> {
        let digits = numbered(self.peek(), prefix).ok_or_else(|| self.expected(wanted))?;
        let number = digits
            .parse()
            .map_err(|_| self.refuse(format!("the number in `{}` is too large", self.peek())))?;
        self.advance();
        Ok(number)
    }

    /// Looks up the next word, which names a `what`.
    pub(super) fn known<T>(
        &mut self,
        what: &str,
        find: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ParseError> {
        let name = self.peek();
        if !is_word(name) {
            return Err(self.expected(&format!("a {what}")));
        }
        let found =
            find(name).ok_or_else(|| self.refuse(format!("the machine has no {what} `{name}`")))?;
        self.advance();
        Ok(found)
    }

    /// Reads `( item, item )`.
    pub(super) fn list(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        self.expect("(")?;
        while !self.eat(")") {
            item(self)?;
            if !self.eat(",") && self.peek() != ")" {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(())
    }

    /// Reads `( item )`.
    pub(super) fn bracketed<T>(
        &mut self,
        item: impl FnOnce(&mut Self) -> Result<T, ParseError>,
    ) -> Result<T, ParseError> {
        self.expect("(")?;
        let item = item(self)?;
        self.expect(")")?;
        Ok(item)
    }

    pub(super) fn expected(&self, wanted: &str) -> ParseError {
        let found = match self.peek() {
            "" => "the end of the line".into(),
            token => format!(
                "`{}`",
                token.chars().take(40).flat_map(char::escape_debug).collect::<String>()
            ),
        };
        ParseError::new(
            self.text,
            self.token.clone(),
            format!("expected {wanted}, found {found}"),
            true,
        )
    }

    /// An error at the next token, which is readable but cannot be.
    pub(super) fn refuse(&self, message: String) -> ParseError {
        ParseError::new(self.text, self.token.clone(), message, false)
    }

    /// An error for all of the line so far, which is readable but cannot be.
    pub(super) fn refuse_line(&self, message: String) -> ParseError {
        ParseError::new(self.text, self.span(), message, false)
    }
}
