//! TOML files as trees whose spans are offsets into [`Sources`], and the merging that `extends` does.

use super::sources::{SourceFile, Sources, as_text, read_bytes};
use crate::expr::{Error, Result, Span, suggestion};
use serde::de::DeserializeOwned;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub type Document<'a> = Spanned<DeTable<'a>>;

/// A file that cannot be read is blamed on `named_at`, or else on its own first line.
pub fn read(path: &Path, named_at: Option<Span>, sources: &mut Sources) -> Result<SourceFile> {
    // A spec's paths are sent to workers as text.
    let misnamed = || format!("the path {} is not UTF-8; rename the file or its folder", path.display());
    let bytes = (path.to_str().ok_or_else(misnamed))
        .and_then(|_| read_bytes(path))
        .map_err(|message| Error::new(named_at.unwrap_or_else(|| sources.add(path, "".into()).span(0..0)), message))?;
    let file = sources.add(path, as_text(&bytes).into());
    match file.text.find(['\u{fffd}', '\0']).filter(|_| std::str::from_utf8(&bytes).is_err() || bytes.contains(&0)) {
        Some(at) => Err(Error::new(file.span(at..at), "this is not UTF-8 text; save the file as UTF-8")),
        None => Ok(file),
    }
}

pub fn parse(file: &SourceFile) -> Result<Document<'_>> {
    let table = DeTable::parse(&file.text).map_err(|error| {
        let range = error.span().unwrap_or_default();
        let line_start = file.text.get(..range.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
        let mut line = file.text[line_start..].chars().take_while(|&letter| letter != '\n');
        let odd = line.find(|&letter| "“”‘’".contains(letter) || (letter.is_whitespace() && !letter.is_ascii()));
        let advice = odd.map(|letter| {
            format!("; this line has U+{:04X}, where TOML needs a plain quote or space", u32::from(letter))
        });
        Error::new(file.span(range), format!("{}{}", error.message(), advice.unwrap_or_default()))
    })?;
    let by = file.start as usize;
    Ok(if by == 0 { table } else { moved(table, by, |table| moved_table(table, by)) })
}

fn moved<T>(spanned: Spanned<T>, by: usize, inner: impl FnOnce(T) -> T) -> Spanned<T> {
    Spanned::new(spanned.span().start + by..spanned.span().end + by, inner(spanned.into_inner()))
}

fn moved_table(table: DeTable, by: usize) -> DeTable {
    table.into_iter().map(|(key, value)| (moved(key, by, |key| key), moved_value(value, by))).collect()
}

fn moved_value(value: Spanned<DeValue>, by: usize) -> Spanned<DeValue> {
    moved(value, by, |value| match value {
        DeValue::Table(table) => DeValue::Table(moved_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| moved_value(item, by)).collect()),
        other => other,
    })
}

/// Lays a spec's keys over those of the one that it extends. Tables merge, down to an array's own keys,
/// and connections add up.
pub fn extend<'a>(mut base: Document<'a>, own: Document<'a>) -> Document<'a> {
    let keys_of = |name: &str| {
        own.get_ref().get(name).and_then(|table| table.get_ref().as_table()).into_iter().flat_map(|table| table.keys())
    };
    // A name is a let or one kind of axis, as the last spec has it. Likewise for a kernel's two ways to give source.
    let homes = ["let", "matrix", "tune"];
    let pairs = homes.into_iter().flat_map(|own| homes.map(|other| (own, other))).filter(|(own, other)| own != other);
    let replaced = pairs
        .flat_map(|(own, other)| keys_of(own).map(move |key| (other, key.get_ref().as_ref())))
        .filter(|(_, key)| *key != "where");
    let baseline = keys_of("bench").filter(|key| key.get_ref() == "baseline").map(|_| ("bench", "baseline"));
    let sources = keys_of("kernel")
        .filter(|key| matches!(key.get_ref().as_ref(), "source" | "file"))
        .flat_map(|_| [("kernel", "source"), ("kernel", "file")]);
    for (table, key) in replaced.chain(sources).chain(baseline) {
        if let Some(DeValue::Table(table)) = base.get_mut().get_mut(table).map(Spanned::get_mut) {
            table.remove(key);
        }
    }
    if own.get_ref().contains_key("tolerance") {
        base.get_mut().remove("tolerance");
    }
    let span = own.span();
    merge(base.get_mut(), own.into_inner(), 2);
    Spanned::new(span, base.into_inner())
}

fn merge<'a>(base: &mut DeTable<'a>, own: DeTable<'a>, levels: usize) {
    for (key, value) in own {
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.span(), value.into_inner()) {
            (Some(DeValue::Table(inherited)), _, DeValue::Table(own)) if levels > 0 => {
                merge(inherited, own, levels - 1)
            }
            (Some(DeValue::Array(inherited)), _, DeValue::Array(own)) if key.get_ref() == "connect" => {
                own.into_iter().for_each(|table| inherited.push(table))
            }
            (_, span, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}

pub fn deserialize<T: DeserializeOwned>(document: Document) -> Result<T> {
    let whole = document.span();
    T::deserialize(toml::de::Deserializer::from(document))
        .map_err(|error| Error::new(error.span().unwrap_or(whole), reworded(error.message())))
}

/// Turns serde's messages into TOML's terms, with a suggestion in place of a long list.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split(" `").next(), quoted.next()) {
        (Some("unknown field"), Some(key)) => format!("unknown key `{key}`{}", suggestion(key, quoted)),
        (Some("unknown variant"), Some(value)) => format!("`{value}` is not known here{}", suggestion(value, quoted)),
        (Some("missing field"), Some(key)) => format!("the key `{key}` is missing"),
        _ if message.starts_with("invalid type: map, expected a sequence") => {
            "expected a list; a list of tables is written with double brackets, as in [[launch]]".into()
        }
        _ => message
            .replace("invalid type: ", "found ")
            .replace("a sequence", "a list")
            .replace("sequence", "a list")
            .replace("found map", "found a table"),
    }
}
