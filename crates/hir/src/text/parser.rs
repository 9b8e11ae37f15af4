//! Parses a module: first every declaration, then the bodies, which can so name any function.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use super::lexer::{Cursor, Parsed, Token};
use super::{ParseError, body, type_syntax};
use crate::entity::FuncId;
use crate::ir::{Environment, Module, Signature};
use crate::types::{DeclareError, KindOptions, Repr, Types};

/// A function whose body is still to be parsed.
pub(super) struct Header<'s> {
    pub(super) id: FuncId,
    pub(super) span: Range<usize>,
    pub(super) param_names: Vec<Cow<'s, str>>,
    /// Just after the opening brace.
    pub(super) cursor: Cursor<'s>,
}

impl Module {
    /// Parses the text form. Types that are not written are inferred.
    ///
    /// The functions need not be in SSA form, or pass the checker.
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        if u32::try_from(source.len()).is_err() {
            return Err(ParseError::new(
                source,
                0..0,
                "the text is longer than the limit of 4 GiB",
            ));
        }
        let mut module = Self::new();
        let mut cursor = Cursor::new(source);
        let mut headers = Vec::new();
        cursor.skip_newlines();
        while cursor.token != Token::End {
            headers.extend(declaration(&mut module, &mut cursor)?);
            cursor.skip_newlines();
        }
        for header in headers {
            let func = body::parse(&mut module, header)?;
            module.define(func);
        }
        Ok(module)
    }
}

impl FromStr for Module {
    type Err = ParseError;

    fn from_str(source: &str) -> Result<Self, ParseError> {
        Self::parse(source)
    }
}

fn declaration<'s>(env: &mut Environment, cursor: &mut Cursor<'s>) -> Parsed<Option<Header<'s>>> {
    let start = cursor.start;
    let expected = "`func`, `extern`, `kind`, `union`, `class`, `object` or `region`";
    let keyword = cursor.word(expected, |word| {
        let known = ["func", "extern", "kind", "union", "class", "object", "region"];
        known.contains(&word).then_some(word)
    })?;
    if !matches!(keyword, "func" | "extern") {
        let declared = match keyword {
            "region" => env.declare_region(&cursor.name("a name")?).map(drop),
            _ => type_declaration(env.types_mut(), cursor, keyword)?,
        };
        declared.or_else(|error| cursor.error_from(start, error))?;
        return cursor.end_line().map(|()| None);
    }
    cursor.symbol('@')?;
    let name = cursor.name("a function's name")?;
    let mut param_names = Vec::new();
    let signature = signature(env.types(), cursor, &mut param_names)?;
    let count = signature.params().len();
    let declared = match keyword {
        "func" => env.declare_function(&name, signature),
        _ => env.declare_runtime_function(&name, signature),
    };
    let id = declared.or_else(|error| cursor.error_from(start, error))?;
    let span = cursor.span_from(start);
    let mut ahead = *cursor;
    ahead.skip_newlines();
    if keyword == "extern" || !ahead.eat_symbol('{') {
        if keyword == "func" && !param_names.is_empty() {
            return cursor.expected("`{`");
        }
        return cursor.end_line().map(|()| None);
    }
    if param_names.len() != count {
        return cursor.error_from(start, "each parameter needs a name, as in `%n: i64`");
    }
    *cursor = ahead;
    // A missing brace is the body parser's to report, where it meets what follows.
    while cursor.token != Token::End && !cursor.eat_symbol('}') {
        cursor.advance();
    }
    Ok(Some(Header { id, span, param_names, cursor: ahead }))
}

fn type_declaration(
    types: &mut Types,
    cursor: &mut Cursor<'_>,
    keyword: &str,
) -> Parsed<Result<(), DeclareError>> {
    let name = cursor.name("a name")?;
    if keyword == "kind" {
        let immortal = cursor.eat_word("immortal");
        let boxes = cursor.eat_word("boxes").then(|| cursor.word("a primitive", Repr::from_name));
        let options = KindOptions { immortal, boxes: boxes.transpose()? };
        return Ok(types.declare_kind_with(&name, options).map(drop));
    }
    cursor.symbol(if keyword == "union" { '=' } else { ':' })?;
    let ty = type_syntax::parse(types, cursor)?;
    Ok(match keyword {
        "union" => types.declare_union(&name, &[ty]).map(drop),
        "class" => types.declare_class(&name, ty).map(drop),
        _ => types.declare_object(&name, ty).map(drop),
    })
}

/// `(%a: T, U) -> V, W pure nocollect tail`. The parameters' names, where given, go to `names`.
pub(super) fn signature<'s>(
    types: &Types,
    cursor: &mut Cursor<'s>,
    names: &mut Vec<Cow<'s, str>>,
) -> Parsed<Signature> {
    cursor.symbol('(')?;
    let (mut params, mut fixed) = (Vec::new(), None);
    cursor.list_until(')', |cursor| {
        let start = cursor.start;
        if fixed.is_none() && types.named("...").is_none() && cursor.eat_word("...") {
            fixed = Some(params.len());
            return Ok(());
        }
        if cursor.eat_symbol('%') {
            names.push(cursor.name("a parameter's name")?);
            cursor.symbol(':').or_else(|_| cursor.error_from(start, "a parameter needs a type"))?;
        }
        type_syntax::parse(types, cursor).map(|ty| params.push(ty))
    })?;
    let mut results = Vec::new();
    if cursor.eat(Token::Arrow) {
        if cursor.eat_symbol('(') {
            results = cursor.list_until(')', |cursor| type_syntax::parse(types, cursor))?;
        } else {
            while results.is_empty() || cursor.eat_symbol(',') {
                results.push(type_syntax::parse(types, cursor)?);
            }
        }
    }
    let mut signature =
        fixed.into_iter().fold(Signature::new(params, results), Signature::variadic);
    loop {
        signature = match cursor.token {
            Token::Word("nocollect") => signature.no_collect(),
            Token::Word("readonly") => signature.read_only(),
            Token::Word("pure") => signature.pure(),
            Token::Word("tail") => signature.tail(),
            _ => return Ok(signature),
        };
        cursor.advance();
    }
}
