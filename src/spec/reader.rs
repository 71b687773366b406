//! Turns a file's values into expressions, and gathers errors so that all can be told at once.

use super::Sources;
use super::raw::{Raw, Text, TomlValue};
use crate::device::Vocabulary;
use crate::expr::{self, Error, Expr, Kind, Literal, Origin, Result, Span};

pub struct SpecReader<'a> {
    pub sources: &'a mut Sources,
    pub vocabulary: &'a Vocabulary,
    pub errors: Vec<Error>,
}

impl SpecReader<'_> {
    /// Notes an error, and carries on without the value.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn origin(&self, text: &str, span: Span) -> Origin {
        let written = self.sources.text(span);
        let quotes = if written.starts_with("'''") || written.starts_with("\"\"\"") { 3 } else { 1 };
        let start = written.len().saturating_sub(quotes + text.len());
        let is_verbatim = start <= quotes + 1 && written.get(start..start + text.len()) == Some(text);
        if is_verbatim { Origin::Verbatim(span.start + start as u32) } else { Origin::Escaped(span) }
    }

    pub fn parse(&self, text: &Text) -> Result<Expr> {
        expr::parse(text, self.origin(text, text.span))
    }

    /// A string is an expression; numbers, booleans and lists stand for themselves.
    pub fn expression(&self, value: &TomlValue) -> Result<Expr> {
        match &value.value {
            Raw::Literal(Literal::Text(text)) => expr::parse(text, self.origin(text, value.span)),
            Raw::Literal(literal) => Ok(Expr::literal(literal.clone(), value.span)),
            Raw::List(_) => Ok(Expr { kind: Kind::List(self.expressions(value)?), span: value.span }),
            Raw::Table(_) => Err(value.error("expected an expression, a number or a list, found a table")),
        }
    }

    pub fn optional(&self, value: Option<&TomlValue>) -> Result<Option<Expr>> {
        value.map(|value| self.expression(value)).transpose()
    }

    /// Reads a list of expressions, or just one.
    pub fn expressions(&self, value: &TomlValue) -> Result<Vec<Expr>> {
        value.items().iter().map(|item| self.expression(item)).collect()
    }
}

/// Names are written into expressions and into C.
pub fn check_name(name: &str, span: Span) -> Result<()> {
    const TOP_LEVEL: [&str; 4] = ["description", "labels", "timeout", "extends"];
    const RESERVED: [&str; 9] = ["if", "else", "as", "in", "true", "false", "after", "device", "null"];
    let is_word = name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    Err(Error::new(
        span,
        match name {
            _ if TOP_LEVEL.contains(&name) => format!("`{name}` belongs at the top of the file, before any [table]"),
            _ if RESERVED.contains(&name) || crate::tensor::Element::builtin(name).is_some() => {
                format!("`{name}` has a meaning of its own; choose another name")
            }
            _ if !is_word => format!("`{name}` is not a name: use letters, digits and `_`"),
            _ => return Ok(()),
        },
    ))
}
