//! `[arrays]` and `[[check]]`.

use super::format::{ArrayTable, CheckTable};
use super::raw::{At, Raw, TomlValue, by_keys};
use super::reader::{SpecReader, check_name};
use super::sources::{as_text, read_bytes};
use crate::expr::{Contents, Declaration, Literal, PythonFile, Result, Span, TorchExpr};
use crate::job::{Check, Expectation, Tolerance, Usage};

/// Loads the computation that `expect = { spec = … }` names.
pub type ReferenceLoader<'a> = &'a dyn Fn(&mut SpecReader, &TomlValue) -> Result<Expectation>;

pub fn declaration(name: &At<String>, table: &At<ArrayTable>, reader: &SpecReader) -> Result<Declaration> {
    check_name(name, name.span)?;
    let init = table.init.as_ref().map(|init| initial(init, reader)).transpose()?;
    let missing = |key| table.error(format!("the key `{key}` is missing"));
    Ok(Declaration {
        element: reader.expression(table.element.as_ref().ok_or_else(|| missing("type"))?)?,
        shape: reader.expressions(table.shape.as_ref().ok_or_else(|| missing("shape"))?)?,
        strides: reader.optional(table.strides.as_ref())?,
        arrangement: None,
        offset: reader.optional(table.offset.as_ref())?,
        init,
        is_fused: false,
        span: name.span,
    })
}

fn initial(value: &TomlValue, reader: &SpecReader) -> Result<Contents> {
    if let Raw::Table(table) = &value.value
        && let Ok([Some(words)]) = by_keys(table, ["command"])
    {
        return Ok(Contents::Command(command(words)?, value.span));
    }
    contents(value, reader)
}

pub fn command(value: &TomlValue) -> Result<Vec<String>> {
    let words: Vec<_> = match &value.value {
        Raw::List(items) => items.iter().map(|word| word.text().map(Into::into)).collect::<Result<_>>()?,
        _ => shlex::split(value.text()?).unwrap_or_default(),
    };
    if words.is_empty() {
        Err(value.error("a command needs a program, as in [\"python3\", \"ref.py\"]"))
    } else {
        Ok(words)
    }
}

/// Reads `{ torch = "…", file = "…" }`. It is `None` for any other value.
pub fn torch_expression(value: &TomlValue, reader: &SpecReader) -> Result<Option<TorchExpr>> {
    let Raw::Table(table) = &value.value else { return Ok(None) };
    if table.keys().all(|key| key.as_str() != "torch") {
        return Ok(None);
    }
    let [Some(text), file] = by_keys(table, ["torch", "file"])? else { return Ok(None) };
    let read = |name: &TomlValue| {
        let path = reader.sources.resolve(name.span, name.text()?);
        let bytes = read_bytes(&path).map_err(|message| name.error(message))?;
        Ok(PythonFile { path, text: as_text(&bytes) })
    };
    Ok(Some(TorchExpr { text: text.text()?.into(), file: file.map(read).transpose()?, span: text.span }))
}

fn contents(value: &TomlValue, reader: &SpecReader) -> Result<Contents> {
    if let Some(expr) = torch_expression(value, reader)? {
        return Ok(Contents::Torch(expr));
    }
    let Raw::Table(fields) = &value.value else { return reader.expression(value).map(Contents::Whole) };
    let mut flattened = indexmap::IndexMap::new();
    for (name, field) in fields {
        match contents(field, reader)? {
            Contents::Whole(expr) => flattened.extend([(name.value.clone(), expr)]),
            Contents::ByField(inner, _) => {
                flattened.extend(inner.into_iter().map(|(own, expr)| (format!("{}.{own}", name.value), expr)));
            }
            _ => return Err(field.error("a field takes an expression")),
        }
    }
    Ok(Contents::ByField(flattened, value.span))
}

pub fn usage(
    table: &At<ArrayTable>,
    has_structs: bool,
    load_reference: ReferenceLoader,
    reader: &mut SpecReader,
) -> Result<Usage> {
    let needs_expect = [("tolerance", &table.tolerance), ("written", &table.written)];
    if let Some((key, Some(value))) = needs_expect
        .into_iter()
        .find(|(_, value)| value.is_some() && table.expect.is_none() && !table.has_answer_elsewhere)
    {
        return Err(value.error(format!("`{key}` belongs beside `expect`")));
    }
    if let (Some(expect), true) = (&table.expect, table.scratch) {
        return Err(expect.error("a scratch array is compared with nothing, so it cannot have `expect`"));
    }
    let expect = |value: &TomlValue| -> Result<(Expectation, Span)> {
        Ok((expectation(value, has_structs, load_reference, reader)?, value.span))
    };
    Ok(Usage {
        expect: table.expect.as_ref().map(expect).transpose()?,
        tolerance: table.tolerance.as_ref().map(|value| tolerance(value, reader)).transpose()?,
        written: reader.optional(table.written.as_ref())?,
        scratch: table.scratch,
        symbol: table.symbol.as_ref().map(|symbol| symbol.value.clone()),
    })
}

fn expectation(
    value: &TomlValue,
    has_structs: bool,
    load_reference: ReferenceLoader,
    reader: &mut SpecReader,
) -> Result<Expectation> {
    let Raw::Table(table) = &value.value else { return contents(value, reader).map(Expectation::Contents) };
    if let Some(expr) = torch_expression(value, reader)? {
        return Ok(Expectation::Contents(Contents::Torch(expr)));
    }
    match by_keys(table, ["command", "spec", "function", "torch"]) {
        Ok([Some(words), None, None, _]) => command(words).map(Expectation::Command),
        Ok([None, Some(name), None, _]) => load_reference(reader, name),
        Ok([None, None, Some(name), _]) => Ok(Expectation::Function(name.text()?.into())),
        Ok(_) => Err(value.error("give one of `command`, `spec`, `function` and `torch`")),
        Err(_) if has_structs => contents(value, reader).map(Expectation::Contents),
        Err(error) => Err(error),
    }
}

pub fn tolerance(value: &TomlValue, reader: &SpecReader) -> Result<Tolerance> {
    let forms =
        || value.error("a tolerance is \"exact\", { bound, scale, precision }, { ulp }, { abs, rel } or { norm }");
    let table = match &value.value {
        Raw::Literal(Literal::Text(word)) if word == "exact" => return Ok(Tolerance::Exact),
        Raw::Table(table) => table,
        _ => return Err(forms()),
    };
    let [bound, amounts @ ..] = by_keys(table, ["bound", "scale", "precision", "ulp", "abs", "rel", "norm"])?;
    let is_measured = match bound.map(|bound| (bound, &bound.value)) {
        None => false,
        Some((_, Raw::Literal(Literal::Text(word)))) if word == "measured" => true,
        Some((bound, _)) => return Err(bound.error("the only `bound` that can be asked for is \"measured\"")),
    };
    let [scale, precision, ulp, abs, rel, norm] = amounts.map(|value| reader.optional(value));
    Ok(match (scale?, precision?, ulp?, abs?, rel?, norm?) {
        (scale, precision, None, None, None, None) => Tolerance::Derived { scale, precision, is_measured },
        _ if is_measured => return Err(forms()),
        (None, None, Some(count), None, None, None) => Tolerance::Ulp(count),
        (None, None, None, abs, rel, None) => Tolerance::Near { abs, rel },
        (None, None, None, None, None, Some(share)) => Tolerance::Norm(share),
        _ => return Err(forms()),
    })
}

pub fn check(table: &At<CheckTable>, reader: &SpecReader) -> Result<Check> {
    let (actual, expect) = (reader.parse(&table.actual)?, reader.expression(&table.expect)?);
    if actual.read_after().is_empty() && expect.read_after().is_empty() {
        return Err(table
            .actual
            .error("this check reads nothing that the kernel wrote; `after.out` is `out` after the launches"));
    }
    let tolerance = table.tolerance.as_ref().map(|value| tolerance(value, reader)).transpose()?;
    let text = table.actual.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Check {
        actual,
        expect,
        tolerance,
        label: if text.ends_with(')') || !text.contains(' ') { text } else { format!("({text})") },
    })
}
