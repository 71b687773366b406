//! `[[known]]`.

use super::format::KnownTable;
use super::reader::SpecReader;
use crate::device::Selector;
use crate::expr::{Expr, Result, Span};
use crate::outcome::Cause;

#[derive(Debug)]
pub struct Known {
    pub cause: Cause,
    pub reason: String,
    pub on: Selector,
    pub keeps: Option<Expr>,
    /// It is written as `YYYY-MM-DD`, which sorts as dates do.
    pub until: Option<String>,
    pub flaky: bool,
    pub span: Span,
}

pub fn read(table: &KnownTable, reader: &SpecReader) -> Result<Known> {
    if *table.cause == Cause::UnexpectedPass {
        return Err(table.cause.error("a known failure cannot be a pass; to allow either, add `flaky = true`"));
    }
    if table.reason.trim().is_empty() {
        return Err(table.reason.error("say why it fails"));
    }
    let date = |until: &super::raw::At<toml::Value>| {
        let given = until.as_datetime().copied().or_else(|| until.as_str()?.parse().ok());
        given
            .and_then(|given| given.date)
            .map(|date| date.to_string())
            .ok_or_else(|| until.error("expected a date, written as 2030-12-31"))
    };
    Ok(Known {
        cause: *table.cause,
        reason: table.reason.value.clone(),
        on: table.on.as_ref().map(|on| on.read(reader.vocabulary)).transpose()?.unwrap_or_default(),
        keeps: reader.optional(table.keeps.as_ref())?,
        until: table.until.as_ref().map(date).transpose()?,
        flaky: table.flaky,
        span: table.reason.span,
    })
}
