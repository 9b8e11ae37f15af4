//! Types in text: names joined by `|`, with attributes in angle brackets.
//!
//! `Pair|null`, `object~Pair` (every kind but that one), `i64<5>`, `Shape<immortal exact Circle>`.
//! Attributes describe all the names since the last ones, so `A|B<mortal>|C` has mortal `A`s.

use std::fmt;

use super::Quoted;
use super::lexer::{Cursor, Parsed};
use super::literal::{self, Literal};
use crate::entity::Kind;
use crate::types::{Refinement, Repr, Type, Types};

pub(super) fn parse(types: &Types, cursor: &mut Cursor<'_>) -> Parsed<Type> {
    let (mut described, mut open) = (Type::BOTTOM, Type::BOTTOM);
    loop {
        let member = named(types, cursor)?;
        open = types.join(open, exclusions(types, cursor, member)?);
        if cursor.eat_symbol('<') {
            let group = attributes(types, cursor, std::mem::replace(&mut open, Type::BOTTOM))?;
            described = types.join(described, exclusions(types, cursor, group)?);
        }
        if !cursor.eat_symbol('|') {
            return Ok(types.join(described, open));
        }
    }
}

/// `ty` without each kind that follows a `~`.
fn exclusions(types: &Types, cursor: &mut Cursor<'_>, mut ty: Type) -> Parsed<Type> {
    while cursor.eat_symbol('~') {
        ty = types.difference(ty, Type::from_kind_mask(named(types, cursor)?.kind_mask()));
    }
    Ok(ty)
}

/// `ty` with the attributes that follow a `<`.
fn attributes(types: &Types, cursor: &mut Cursor<'_>, mut ty: Type) -> Parsed<Type> {
    let (mortal, immortal) = (cursor.eat_word("mortal"), cursor.eat_word("immortal"));
    if mortal || immortal {
        ty = ty.with_lifetimes(mortal, immortal);
    }
    if !cursor.eat_symbol('>') {
        ty = ty.refined(refinement(types, cursor, ty)?);
        cursor.symbol('>')?;
    }
    Ok(ty)
}

fn named(types: &Types, cursor: &mut Cursor<'_>) -> Parsed<Type> {
    let start = cursor.start;
    let name = cursor.name("a type")?;
    match types.named(&name) {
        Some(ty) => Ok(ty),
        None => cursor.error_from(start, format!("no type is named `{}`", Quoted(&name))),
    }
}

fn refinement(types: &Types, cursor: &mut Cursor<'_>, ty: Type) -> Parsed<Option<Refinement>> {
    let start = cursor.start;
    let Some(word) = ["class", "exact", "is"].into_iter().find(|word| cursor.eat_word(word)) else {
        let constant = Literal::parse(cursor)?.constant(cursor.source, constant_repr(ty))?;
        return Ok(constant.refinement());
    };
    Ok(Some(match (word, named(types, cursor)?.refinement()) {
        ("class", Some(Refinement::Class(class))) => Refinement::Class(class),
        ("exact", Some(Refinement::Class(class))) => Refinement::ExactClass(class),
        ("is", Some(Refinement::Object(object))) => Refinement::Object(object),
        _ => {
            return cursor
                .error_from(start, "`class` and `exact` take a class, and `is` an object");
        }
    }))
}

/// How the constant in `ty` is written. Mixed leaves use the widest.
fn constant_repr(ty: Type) -> Repr {
    let widest = if ty.has(Repr::F64) { Repr::F64 } else { Repr::I64 };
    ty.primitives().repr().unwrap_or(widest)
}

impl Types {
    /// The type as the text form writes it.
    pub fn display(&self, ty: Type) -> impl fmt::Display + use<> {
        let core = ty.without_null();
        let (mut names, implied) = match self.name_of(ty).or_else(|| self.name_of(core)) {
            Some((name, named)) => (vec![Quoted(name).to_string()], named),
            None => self.leaf_names(core),
        };
        if ty.may_be_null() && !implied.may_be_null() {
            names.push("null".into());
        }
        let mut attributes = Vec::new();
        let lifetimes =
            |ty: Type| [(ty.may_be_mortal(), "mortal"), (ty.may_be_immortal(), "immortal")];
        if lifetimes(ty) != lifetimes(implied) {
            attributes.extend(lifetimes(ty).iter().filter(|it| it.0).map(|it| it.1.to_string()));
        }
        if ty.refinement() != implied.refinement() {
            attributes.extend(ty.refinement().map(|it| self.refinement_text(it, ty)));
        }
        match (names.join("|"), attributes.join(" ")) {
            (names, _) if names.is_empty() => "never".into(),
            (names, attributes) if attributes.is_empty() => names,
            (names, attributes) => format!("{names}<{attributes}>"),
        }
    }

    /// A class, object or union that is exactly `ty`.
    fn name_of(&self, ty: Type) -> Option<(&str, Type)> {
        let declared = match ty.refinement() {
            Some(Refinement::Class(class)) => self.classes.get(class),
            Some(Refinement::Object(object)) => self.objects.get(object),
            _ if ty.kind_mask().count_ones() < 2 || ty.without_null() == Type::OBJECT => None,
            _ => self.unions.iter().find(|union| union.ty == ty),
        };
        declared.filter(|declared| declared.ty == ty).map(|declared| (declared.name.as_str(), ty))
    }

    /// Names for the leaves of `ty`, and the type that those names alone would mean.
    fn leaf_names(&self, ty: Type) -> (Vec<String>, Type) {
        let primitives = Repr::ALL.iter().filter(|&&repr| ty.primitives().has(repr));
        let mut names: Vec<_> = primitives.map(Repr::to_string).collect();
        let name = |kind: Kind| match self.kind_name(kind) {
            Some(name) => Quoted(name).to_string(),
            None => format!("{kind:?}"),
        };
        let (present, absent): (Vec<_>, Vec<_>) =
            (0..Self::MAX_KINDS).map(Kind::new).partition(|&kind| ty.has_kind(kind));
        if present.iter().any(|kind| kind.index() >= self.kinds.len())
            && present.len() > absent.len()
            || absent.iter().all(|kind| kind.index() < self.kinds.len())
                && self.kinds.len() < Self::MAX_KINDS
        {
            names.push(absent.iter().fold("object".into(), |text, &kind| text + "~" + &name(kind)));
            return (names, Type::OBJECT);
        }
        names.extend(present.iter().map(|&kind| name(kind)));
        (
            names,
            present.iter().fold(Type::BOTTOM, |all, &kind| self.join(all, self.kind_type(kind))),
        )
    }

    fn refinement_text(&self, refinement: Refinement, ty: Type) -> String {
        let (word, declared) = match refinement {
            Refinement::Class(class) => ("class", self.classes.get(class)),
            Refinement::ExactClass(class) => ("exact", self.classes.get(class)),
            Refinement::Object(object) => ("is", self.objects.get(object)),
            Refinement::Int(value) => return literal::number(constant_repr(ty), value as u64),
            Refinement::Float(bits) => return literal::number(constant_repr(ty), bits),
        };
        match declared {
            Some(declared) => format!("{word} {}", Quoted(&declared.name)),
            None => format!("{refinement:?}"),
        }
    }
}
