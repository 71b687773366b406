//! A `[[launch]]` with `reference` and `gradients`.

use super::arrays::{tolerance, torch_expression};
use super::format::{ArrayTable, ComputationFile, LaunchTable};
use super::raw::{At, Raw, Text, TomlTable};
use super::reader::{SpecReader, check_name};
use crate::expr::{Error, Literal, Result, Span, parse_call, suggestion};
use crate::job::{Action, Expectation, Operator, Recipe};
use indexmap::IndexMap;

/// Takes the tables of the outputs that have no array of their own out of `[arrays]`.
pub fn read(file: &mut ComputationFile, reader: &SpecReader) -> Result<Option<Operator>> {
    let launches = file.launch.as_deref().unwrap_or_default();
    let Some(table) = launches.iter().find(|table| table.reference.is_some() || table.gradients.is_some()) else {
        return Ok(None);
    };
    let Some(written) = &table.reference else {
        return Err(table.error("`gradients` needs a `reference`, as in { torch = \"F.silu(x)\" }"));
    };
    let reference = torch_expression(written, reader)?
        .ok_or_else(|| written.error("a reference is { torch = \"…\" }, which may also have a `file`"))?;
    let is_alone = launches.len() == 1 && table.repeat.is_none() && table.guard.is_none();
    if !is_alone || file.connect.as_ref().is_some_and(|all| !all.is_empty()) {
        return Err(
            written.error("a launch with a `reference` is its spec's only one, with no `for`, `if` or [[connect]]")
        );
    }
    let results = result_names(table, written.span, reader)?;
    let arrays = file.arrays.get_or_insert_default();
    let gradients = gradient_names(table, arrays)?;
    let mut tolerances = IndexMap::new();
    let outputs = results.iter().cloned().chain(gradients.iter().map(|input| Operator::gradient_name(input)));
    for name in outputs {
        let key = Text { value: name, span: written.span };
        let Some(own) = arrays.get_mut(&key) else { continue };
        if results.contains(&key) && (own.element.is_some() || own.shape.is_some()) {
            own.value.has_answer_elsewhere = true;
            continue;
        }
        tolerances.insert(key.value.clone(), tolerance(only_tolerance(&key, own)?, reader)?);
        arrays.shift_remove(&key);
    }
    if let Some((key, input)) = arrays.keys().find_map(|key| Some((key, key.strip_suffix(".grad")?))) {
        return Err(key.error(format!("`{input}` is not among the launch's `gradients`")));
    }
    let is_timed_by_pass = !gradients.is_empty() && file.bench.is_some();
    if is_timed_by_pass {
        add_passes(file, written.span)?;
    }
    Ok(Some(Operator { reference, results, gradients, tolerances, is_timed_by_pass }))
}

fn result_names(table: &LaunchTable, reference: Span, reader: &SpecReader) -> Result<Vec<String>> {
    let call = table.call.as_ref().map(|text| parse_call(text, reader.origin(text, text.span))).transpose()?;
    let mut names: Vec<String> = Vec::new();
    for result in call.iter().flat_map(|call| &call.results) {
        let name = result.as_name().unwrap_or_default();
        check_name(name, result.span)?;
        if name != Operator::IGNORED && names.iter().any(|earlier| earlier == name) {
            return Err(Error::new(result.span, format!("`{name}` is named twice")));
        }
        names.push(name.into());
    }
    if names.iter().all(|name| name == Operator::IGNORED) {
        let advice = "as in \"y = f(x)\"; give an array that is written in place `expect`";
        return Err(Error::new(reference, format!("a `reference` gives the names left of `=` in `call`, {advice}")));
    }
    Ok(names)
}

fn gradient_names(table: &LaunchTable, arrays: &TomlTable<At<ArrayTable>>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in table.gradients.iter().flatten() {
        let inputs = arrays.iter().filter(|(_, array)| array.init.is_some()).map(|(input, _)| &input.value);
        if arrays.get(name).is_none_or(|array| array.init.is_none()) {
            return Err(name.error(format!("there is no input `{}`{}", name.value, suggestion(name, inputs))));
        }
        if names.contains(&name.value) {
            return Err(name.error(format!("`{}` is named twice", name.value)));
        }
        names.push(name.value.clone());
    }
    Ok(names)
}

fn only_tolerance<'t>(name: &str, table: &'t At<ArrayTable>) -> Result<&'t super::raw::TomlValue> {
    let ArrayTable { element, shape, strides, offset, init, expect, written, .. } = &table.value;
    let others = [element, shape, strides, offset, init, expect, written];
    let has_others = others.iter().any(|value| value.is_some()) || table.scratch || table.symbol.is_some();
    let message = format!("`{name}` takes its type and shape from the call, so its table holds only a `tolerance`");
    table.tolerance.as_ref().filter(|_| !has_others).ok_or_else(|| table.error(message))
}

fn add_passes(file: &mut ComputationFile, span: Span) -> Result<()> {
    let passes = Operator::PASSES.map(|pass| At { value: Raw::Literal(Literal::Text(pass.into())), span });
    let axes = &mut file.matrix.get_or_insert_with(|| At { value: TomlTable::new(), span }).value;
    let name = Text { value: Operator::PASS.into(), span };
    if let Some((own, _)) = axes.get_key_value(&name) {
        return Err(own.error("a benchmark with `gradients` gets the axis `pass`; choose another name"));
    }
    axes.insert(name, At { value: Raw::List(passes.into()), span });
    Ok(())
}

/// Makes the reference the answer of each result that is among the arrays, and leaves only those to the call.
pub fn apply(recipe: &mut Recipe) -> Result<()> {
    let Some(operator) = &recipe.operator else { return Ok(()) };
    let span = operator.reference.span;
    for name in &operator.results {
        if recipe.all_axes().any(|axis| axis == name) || recipe.definitions.lets.contains_key(name) {
            return Err(Error::new(span, format!("`{name}` is an axis or a let, so it cannot name a result")));
        }
        let Some(usage) = recipe.usages.get_mut(name).filter(|usage| !usage.scratch) else { continue };
        if let Some((_, own)) = usage.expect.replace((Expectation::Reference, span)) {
            return Err(Error::new(own, format!("the launch's `reference` gives `{name}`, so it takes no `expect`")));
        }
    }
    for step in &mut recipe.steps {
        if let Action::Call(call) = &mut step.action {
            call.results.retain(|result| result.as_name().is_some_and(|name| recipe.usages.contains_key(name)));
        }
    }
    Ok(())
}

/// A gradient must be of an array that both sides read.
pub fn check_gradients(recipe: &Recipe) -> Result<()> {
    let Some(Operator { reference, gradients, .. }) = &recipe.operator else { return Ok(()) };
    let lacking = |read: Vec<&str>| gradients.iter().find(|name| !read.contains(&name.as_str()));
    let missing = lacking(recipe.passed()).map(|name| (name, "the call"));
    match missing.or_else(|| lacking(reference.names()).map(|name| (name, "the reference"))) {
        Some((name, side)) => {
            Err(Error::new(reference.span, format!("{side} does not read `{name}`, so it has no gradient")))
        }
        None => Ok(()),
    }
}
