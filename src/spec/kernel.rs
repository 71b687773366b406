//! `[kernel]`.

use super::format::KernelTable;
use super::raw::{At, Raw, Text, TomlValue, by_keys};
use super::reader::SpecReader;
use super::sources::{as_text, read_bytes};
use crate::c_source;
use crate::expr::{Expr, Literal, Result};
use crate::job::{Feature, Kernel, Language, Piece, SourceContents};
use std::path::Path;

pub fn read(table: &At<KernelTable>, reader: &SpecReader) -> Result<Kernel> {
    let (mut pieces, inferred) = match (&table.source, &table.file) {
        (Some(source), None) => (vec![own_source(source, reader)?], Some(Language::INLINE)),
        (None, Some(files)) if !files.items().is_empty() => {
            let pieces: Vec<_> = files.items().iter().map(|file| from_file(file, reader)).collect::<Result<_>>()?;
            let inferred = pieces.iter().rev().find_map(|piece| Language::of_file(&piece.path));
            (pieces, inferred)
        }
        _ => return Err(table.error("a kernel needs either `source` or `file`")),
    };
    let unknown = || table.error("the file's extension does not tell its language; give `language`");
    let define = |name: &Text| {
        let expr = reader.parse(name).ok().filter(|expr| expr.as_name().is_some());
        expr.ok_or_else(|| name.error("`defines` lists the names of axes and lets; give the value in [let]"))
    };
    let folder = |given: &TomlValue| {
        let unset = |name: String| given.error(format!("the environment variable `{name}` is not set"));
        let expanded = shellexpand::env(given.text()?).map_err(|error| unset(error.var_name))?;
        let path = reader.sources.resolve(given.span, &expanded);
        if Path::new(".").join(&path).is_dir() {
            Ok(path)
        } else {
            Err(given.error(format!("there is no folder {}", path.display())))
        }
    };
    let language = table.language.or(inferred).ok_or_else(unknown)?;
    if language.has(Feature::Interpreted) && (table.defines.is_some() || table.options.is_some()) {
        return Err(
            table.error(format!("a {language} source takes no `defines` or `options`; pass values in the call"))
        );
    }
    if let Some(preamble) = &table.preamble {
        let is_compiled = pieces.iter().any(|piece| matches!(piece.contents, SourceContents::Binary(_)));
        if is_compiled || language.has(Feature::Interpreted) {
            return Err(preamble.error("`preamble` is for a source that goes to a compiler"));
        }
        pieces.insert(0, inline(preamble, reader));
    }
    Ok(Kernel {
        language,
        pieces,
        defines: table.defines.iter().flatten().map(define).collect::<Result<_>>()?,
        options: table.options.as_ref().map_or(Ok(Vec::new()), options)?,
        include: table.include.iter().flat_map(TomlValue::items).map(folder).collect::<Result<_>>()?,
        fast_math: reader
            .optional(table.fast_math.as_ref())?
            .unwrap_or(Expr::literal(Literal::Bool(false), table.span)),
    })
}

/// Reads a list of words, or one string of them.
fn options(given: &TomlValue) -> Result<Vec<String>> {
    match &given.value {
        Raw::List(words) => words.iter().map(|word| word.text().map(Into::into)).collect(),
        _ => shlex::split(given.text()?).ok_or_else(|| given.error("a quote in these options is never closed")),
    }
}

fn own_source(source: &TomlValue, reader: &SpecReader) -> Result<Piece> {
    if let Raw::Table(table) = &source.value {
        let [words] = by_keys(table, ["command"])?;
        let words = super::arrays::command(words.ok_or_else(|| source.error("the key `command` is missing"))?)?;
        let path = reader.sources.resolve(source.span, "<generated>");
        return Ok(Piece { path, first_line: 1, contents: SourceContents::Command(words) });
    }
    Ok(inline(&At { value: source.text()?.into(), span: source.span }, reader))
}

fn inline(source: &Text, reader: &SpecReader) -> Piece {
    // TOML drops a line break that follows the opening quotes.
    let starts_below = ["'''\n", "\"\"\"\n"].iter().any(|quotes| reader.sources.text(source.span).starts_with(quotes));
    let first_line = reader.sources.line(source.span) + usize::from(starts_below);
    Piece { first_line, ..Piece::from_text(&reader.sources.file(source.span).path, source.as_str()) }
}

pub(super) fn from_file(name: &TomlValue, reader: &SpecReader) -> Result<Piece> {
    let path = reader.sources.resolve(name.span, name.text()?);
    let bytes = read_bytes(&path).map_err(|message| name.error(message))?;
    if Language::is_binary_file(&path) {
        return Ok(Piece { path, first_line: 1, contents: SourceContents::Binary(bytes.into()) });
    }
    if bytes.contains(&0) {
        return Err(name.error(format!("{} is not UTF-8 text; save it as UTF-8", path.display())));
    }
    let text = as_text(&bytes);
    Ok(Piece::from_text(path, &c_source::unwrapped(&text).unwrap_or(text)))
}
