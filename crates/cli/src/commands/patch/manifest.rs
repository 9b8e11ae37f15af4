//! Adds and removes lines of `[patch.crates-io]`.
//!
//! Whole lines are put into the text and cut out of it, so that every other byte stays. Only a
//! table that is written inline or with dotted keys is left to `toml_edit`, which keeps less.

use super::Result;
use super::files::MANIFEST;
use crate::diagnostic::Diagnostic;
use std::ops::Range;
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, TableLike, Value};

/// A package, and where its patch is.
pub(super) type Line = (&'static str, InlineTable);

pub(super) fn parse<'a>(text: &'a str, name: &str) -> Result<Document<&'a str>> {
    Document::parse(text).map_err(|error| {
        Diagnostic::unusable(format!("cannot read {name}")).note(error.to_string())
    })
}

pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

pub(super) fn path_dependency(path: &str) -> InlineTable {
    InlineTable::from_iter([("path", path)])
}

pub(super) fn patch_item(manifest: &Table) -> Option<&Item> {
    manifest.get("patch")?.get("crates-io")
}

/// The table, if it has a header of its own.
fn headed_table(manifest: &Table) -> Option<&Table> {
    patch_item(manifest)?.as_table().filter(|table| !table.is_implicit() && !table.is_dotted())
}

/// Whether the manifest has a patch for the package, under any key.
pub(super) fn patches(text: &str, package: &str) -> Result<bool> {
    let manifest = parse(text, MANIFEST)?;
    let table = patch_item(&manifest).and_then(Item::as_table_like);
    let mut entries = table.into_iter().flat_map(TableLike::iter);
    Ok(entries.any(|(key, it)| it.get("package").and_then(Item::as_str).unwrap_or(key) == package))
}

pub(super) fn has_lines(text: &str, lines: &[Line]) -> Result<bool> {
    let manifest = parse(text, MANIFEST)?;
    Ok(lines.iter().all(|(name, place)| {
        let found = |key| patch_item(&manifest)?.get(name)?.get(key)?.as_str();
        place.iter().all(|(key, value)| found(key) == value.as_str())
    }))
}

pub(super) fn with_lines(text: &str, lines: &[Line]) -> Result<String> {
    let (manifest, end) = (parse(text, MANIFEST)?, line_ending(text));
    let added = lines.iter().map(|(name, place)| format!("{name} = {place}{end}"));
    let (at, header) = match headed_table(&manifest).and_then(Table::span) {
        Some(span) => (whole_lines(text, span.start..span.start).end, String::new()),
        None => (text.len(), format!("{end}[patch.crates-io]{end}")),
    };
    let (before, after) = text.split_at(at);
    let unfinished = if before.ends_with('\n') { "" } else { end };
    let spliced = format!("{before}{unfinished}{header}{}{after}", String::from_iter(added));
    if has_lines(&spliced, lines).unwrap_or(false) {
        return Ok(spliced);
    }
    rewritten(text, |table| {
        for (name, place) in lines {
            table.insert(name, Item::Value(place.clone().into()));
        }
    })
}

pub(super) fn without_lines(text: &str, names: &[&str]) -> Result<String> {
    let manifest = parse(text, MANIFEST)?;
    let cuts = headed_table(&manifest).and_then(|table| {
        let present = names.iter().filter_map(|name| table.get_key_value(name));
        let spans =
            present.map(|(key, item)| Some(key.span()?.start..item.as_value()?.span()?.end));
        let mut cuts: Vec<_> =
            spans.map(|span| Some(whole_lines(text, span?))).collect::<Option<_>>()?;
        if cuts.len() == table.len() {
            let mut header = whole_lines(text, table.span().map(|it| it.start..it.start)?);
            let above =
                whole_lines(text, header.start.saturating_sub(1)..header.start.saturating_sub(1));
            if text[above.clone()].trim().is_empty() {
                header.start = above.start;
            }
            cuts.push(header);
        }
        Some(cuts)
    });
    let Some(mut cuts) = cuts else {
        return rewritten(text, |table| names.iter().for_each(|name| drop(table.remove(name))));
    };
    cuts.sort_by_key(|cut| cut.start);
    let mut text = text.to_owned();
    cuts.into_iter().rev().for_each(|cut| text.replace_range(cut, ""));
    Ok(text)
}

fn rewritten(text: &str, edit: impl FnOnce(&mut dyn TableLike)) -> Result<String> {
    let mut manifest: DocumentMut = parse(text, MANIFEST)?.into_mut();
    let table = manifest.get_mut("patch").and_then(Item::as_table_like_mut).and_then(|patch| {
        patch
            .entry("crates-io")
            .or_insert(Item::Value(InlineTable::new().into()))
            .as_table_like_mut()
    });
    edit(table.ok_or_else(|| Diagnostic::unusable("`patch.crates-io` is not a table"))?);
    Ok(manifest.to_string().replace("\r\n", "\n").replace('\n', line_ending(text)))
}

fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// The lines that `span` touches, with their endings.
fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let is_end = |&byte: &u8| byte == b'\n';
    let start = text.as_bytes()[..span.start].iter().rposition(is_end).map_or(0, |at| at + 1);
    let rest = text.as_bytes()[span.end..].iter().position(is_end);
    start..rest.map_or(text.len(), |at| span.end + at + 1)
}
