//! Splits text into tokens, one at a time, and offers the parser a cursor over them.

use std::borrow::Cow;
use std::ops::Range;

use super::ParseError;

pub(super) type Parsed<T> = Result<T, ParseError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'s> {
    /// A keyword, a name or a number without its sign.
    Word(&'s str),
    /// What stands between two quotes, with its escapes.
    Quoted(&'s str),
    Arrow,
    Symbol(char),
    Newline,
    End,
}

/// CRLF so counts as two, which makes no difference: blank lines mean nothing.
const LINE_ENDS: [char; 2] = ['\n', '\r'];

pub(super) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.' | '$')
}

/// The current token. Copying a cursor is how the parser looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'s> {
    pub(super) source: &'s str,
    pub(super) token: Token<'s>,
    pub(super) start: usize,
    end: usize,
    /// Where the token before this one ended.
    pub(super) previous_end: usize,
}

impl<'s> Cursor<'s> {
    pub(super) fn new(source: &'s str) -> Self {
        let mut cursor = Self { source, token: Token::End, start: 0, end: 0, previous_end: 0 };
        cursor.advance();
        cursor
    }

    pub(super) fn advance(&mut self) {
        self.previous_end = self.end;
        let is_space = |c: char| (c.is_whitespace() && !LINE_ENDS.contains(&c)) || c == '\u{feff}';
        let mut rest = self.source[self.end..].trim_start_matches(is_space);
        if rest.starts_with(';') {
            rest = rest.trim_start_matches(|c| !LINE_ENDS.contains(&c));
        }
        let (token, length) = match rest.chars().next() {
            None => (Token::End, 0),
            Some('\n' | '\r') => (Token::Newline, 1),
            Some('-') if rest.starts_with("->") => (Token::Arrow, 2),
            Some('"') => match rest[1..].find(['"', '\n', '\r']) {
                Some(length) if rest[1 + length..].starts_with('"') => {
                    (Token::Quoted(&rest[1..][..length]), length + 2)
                }
                _ => (Token::Symbol('"'), 1),
            },
            Some(c) if is_word_char(c) => {
                let length = word_length(rest);
                (Token::Word(&rest[..length]), length)
            }
            Some(c) => (Token::Symbol(c), c.len_utf8()),
        };
        self.token = token;
        self.start = self.source.len() - rest.len();
        self.end = self.start + length;
    }

    pub(super) fn next(mut self) -> Self {
        self.advance();
        self
    }

    /// From `start` to the end of the last token taken.
    pub(super) fn span_from(&self, start: usize) -> Range<usize> {
        start..self.previous_end.max(start)
    }

    pub(super) fn error_from<T>(&self, start: usize, message: impl ToString) -> Parsed<T> {
        Err(ParseError::new(self.source, self.span_from(start), message))
    }

    pub(super) fn expected<T>(&self, what: &str) -> Parsed<T> {
        let (found, span) = match self.token {
            Token::Newline => ("the end of the line".into(), self.previous_end..self.previous_end),
            Token::End => ("the end of the text".into(), self.previous_end..self.previous_end),
            _ => {
                let text = &self.source[self.start..self.end];
                (format!("`{}`", text.escape_debug()), self.start..self.end)
            }
        };
        Err(ParseError::new(self.source, span, format!("expected {what}, but found {found}")))
    }

    pub(super) fn eat(&mut self, token: Token<'_>) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn eat_symbol(&mut self, symbol: char) -> bool {
        self.eat(Token::Symbol(symbol))
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.eat(Token::Word(word))
    }

    pub(super) fn symbol(&mut self, symbol: char) -> Parsed<()> {
        if self.eat_symbol(symbol) { Ok(()) } else { self.expected(&format!("`{symbol}`")) }
    }

    pub(super) fn skip_newlines(&mut self) {
        while self.eat(Token::Newline) {}
    }

    pub(super) fn at_line_end(&self) -> bool {
        matches!(self.token, Token::Newline | Token::End | Token::Symbol('}'))
    }

    pub(super) fn end_line(&mut self) -> Parsed<()> {
        if self.at_line_end() { Ok(()) } else { self.expected("the end of the line") }
    }

    /// Takes the current word if `read` makes something of it.
    pub(super) fn word<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'s str) -> Option<T>,
    ) -> Parsed<T> {
        if let Token::Word(word) = self.token
            && let Some(item) = read(word)
        {
            self.advance();
            return Ok(item);
        }
        self.expected(what)
    }

    pub(super) fn name(&mut self, what: &str) -> Parsed<Cow<'s, str>> {
        let name = match self.token {
            Token::Word(word) => Some(word.into()),
            Token::Quoted(text) => unescape(text).map(Cow::from),
            _ => None,
        };
        let Some(name) = name else { return self.expected(what) };
        self.advance();
        Ok(name)
    }

    /// Items with commas between, up to and including `close`.
    pub(super) fn list_until<T>(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        self.skip_newlines();
        while !self.eat_symbol(close) {
            items.push(item(self)?);
            self.skip_newlines();
            if self.token != Token::Symbol(close) && !self.eat_symbol(',') {
                return self.expected(&format!("`,` or `{close}`"));
            }
            self.skip_newlines();
        }
        Ok(items)
    }
}

fn word_length(text: &str) -> usize {
    let run = |from: usize| text.len() - text[from..].trim_start_matches(is_word_char).len();
    let length = run(0);
    let mantissa = text[..length].strip_suffix(['e', 'E']);
    let signed_exponent = text[length..].starts_with(['+', '-'])
        && mantissa.is_some_and(|digits| digits.parse::<f64>().is_ok());
    if signed_exponent { run(length + 1) } else { length }
}

/// The only escape is `\u{…}`.
fn unescape(text: &str) -> Option<String> {
    let mut pieces = text.split('\\');
    let mut name = pieces.next()?.to_string();
    for piece in pieces {
        let (digits, rest) = piece.strip_prefix("u{")?.split_once('}')?;
        name.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
        name.push_str(rest);
    }
    Some(name)
}
