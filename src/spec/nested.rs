//! A `[[launch]]` that names another computation.

use super::Computation;
use super::format::LaunchTable;
use super::raw::Text;
use super::reader::SpecReader;
use crate::expr::{Error, Expr, Kind, Names, Result, suggestion};
use crate::job::{Nested, Recipe, Supply};
use indexmap::IndexMap;

/// `spec` is where the launch names `inner`, and `names` are the plan's.
pub fn read(
    table: &LaunchTable,
    spec: &Text,
    inner: &Computation,
    names: &Names,
    reader: &SpecReader,
) -> Result<Nested> {
    if let Some(given) = [&table.global, &table.groups, &table.local, &table.shared].into_iter().flatten().next() {
        return Err(given.error(format!("`{}` sizes its own launches; set its axes and lets in `with`", spec.value)));
    }
    let recipe = &inner.recipe;
    if let Some((array, _)) = recipe.usages.iter().find(|(_, usage)| usage.symbol.is_some()) {
        return Err(
            spec.error(format!("`{}` keeps `{array}` in a device variable, so it cannot be launched", spec.value))
        );
    }
    if recipe.operator.is_some() {
        return Err(spec.error(format!("`{}` has a launch with a `reference`, so it cannot be launched", spec.value)));
    }
    let (mut values, mut bound) = (IndexMap::new(), IndexMap::new());
    for (name, value) in table.with.iter().flatten() {
        let is_value =
            recipe.all_axes().any(|axis| axis == name.value) || recipe.definitions.lets.contains_key(name.as_str());
        if !is_value && !recipe.usages.contains_key(name.as_str()) {
            return Err(name.error(unknown(name, recipe)));
        }
        (if is_value { &mut values } else { &mut bound }).insert(name.value.clone(), reader.expression(value)?);
    }
    for (at, axis) in recipe.axes.iter().enumerate() {
        let value = match inner.matrix.only_value(at) {
            _ if values.contains_key(axis) => continue,
            _ if names.has_value(axis) => Expr { kind: Kind::Name(axis.clone()), span: spec.span },
            Some(only) => Expr::literal(only, spec.span),
            None => return Err(spec.error(format!("`{}` has the axis `{axis}`; give its value in `with`", spec.value))),
        };
        values.insert(axis.clone(), value);
    }
    for (axis, default) in &recipe.tuning.defaults.0 {
        values.entry(axis.clone()).or_insert_with(|| Expr::literal(default.clone(), spec.span));
    }
    let supply = |name: &String| match bound.swap_remove(name) {
        Some(expr) => Ok(binding(expr)),
        None => unbound(name, recipe, spec),
    };
    Ok(Nested { arrays: recipe.usages.keys().map(supply).collect::<Result<_>>()?, recipe: recipe.clone(), values })
}

fn unknown(name: &str, recipe: &Recipe) -> String {
    if recipe.definitions.arrays.contains_key(name) {
        return format!("a [[connect]] of `{}` hides `{name}`; bind the arrays that take its place", recipe.name);
    }
    let known = recipe.axes.iter().chain(recipe.definitions.lets.keys()).chain(recipe.usages.keys());
    format!("`{}` has no axis, let or array `{name}`{}", recipe.name, suggestion(name, known))
}

fn binding(expr: Expr) -> Supply {
    match &expr.kind {
        Kind::Call { name, arguments, options } if name == "reshape" && arguments.len() == 1 && options.is_empty() => {
            Supply::Bound { array: arguments[0].clone(), is_reshaped: true }
        }
        _ => Supply::Bound { array: expr, is_reshaped: false },
    }
}

/// Only scratch and constants come along. Test data would stand in silently for an input that was forgotten.
fn unbound(name: &str, recipe: &Recipe, spec: &Text) -> Result<Supply> {
    let init = recipe.definitions.arrays[name].init.iter().flat_map(|init| init.expressions());
    let role = match recipe.usages[name].scratch {
        false if recipe.writes(name) => "an output",
        false if init.into_iter().any(is_test_data) => "an input",
        _ => return Ok(Supply::Temporary(format!("{}.{name}", recipe.name))),
    };
    let advice = format!("bind an array to it, as in `with = {{ {name} = \"…\" }}`");
    Err(Error::new(spec.span, format!("`{name}` is {role} of `{}`; {advice}", spec.value)))
}

fn is_test_data(expr: &Expr) -> bool {
    matches!(&expr.kind, Kind::Call { name, .. } if ["uniform", "normal", "integers", "edges"].contains(&name.as_str()))
        || expr.children().into_iter().any(is_test_data)
}
