//! `[fuzz]`.

use super::format::FuzzTable;
use super::raw::Text;
use super::reader::SpecReader;
use crate::expr::{Literal, Names, Result, suggestion};
use crate::job::{Change, Fuzzing, Recipe, Variation};

/// Gives the recipe its table, and the variations of `always`.
pub fn read(table: &FuzzTable, recipe: &mut Recipe, reader: &SpecReader) -> Result<()> {
    let mut fuzzing = Fuzzing {
        keeps: reader.optional(table.keeps.as_ref())?,
        seed: table.seed,
        is_deterministic: table.deterministic,
        batch_axis: table.batch_invariant.as_ref().map(|axis| batch_axis(axis, recipe)).transpose()?,
        ..Fuzzing::default()
    };
    if let Some(keeps) = &fuzzing.keeps {
        let check_tag = |tag: &str| reader.vocabulary.tag(tag).map(drop);
        Names { definitions: &recipe.definitions, axes: recipe.all_axes().collect(), check_tag: &check_tag }
            .check(keeps, &[])?;
    }
    for text in &table.skip {
        match text.parse() {
            Ok(family) => fuzzing.skipped_families.push(family),
            Err(_) => fuzzing.skipped.push(variation(text, recipe, reader)?),
        }
    }
    recipe.fuzz = fuzzing;
    for text in &table.always {
        let variation = variation(text, recipe, reader)?;
        check_effect(&variation, recipe).map_err(|reason| text.error(reason))?;
        recipe.vary(&variation);
    }
    Ok(())
}

fn batch_axis(axis: &Text, recipe: &Recipe) -> Result<String> {
    if !recipe.axes.contains(axis) {
        return Err(axis.error(format!(
            "`{}` is not an axis of [matrix]{}",
            axis.value,
            suggestion(axis, &recipe.axes)
        )));
    }
    if recipe.usages.values().all(|usage| usage.expect.is_none()) {
        return Err(axis.error("only arrays with `expect` are compared between batches, and this spec has none"));
    }
    Ok(axis.value.clone())
}

fn variation(text: &Text, recipe: &Recipe, reader: &SpecReader) -> Result<Variation> {
    let (variation, definitions) = (Variation::parse(&reader.parse(text)?)?, &recipe.definitions);
    let names = || definitions.arrays.keys().chain(definitions.lets.keys());
    match &variation.array {
        Some(array) if names().all(|name| name != array) => {
            Err(text.error(format!("there is no array `{array}`{}", suggestion(array, names()))))
        }
        _ => Ok(variation),
    }
}

/// Refuses a variation that would change nothing.
fn check_effect(Variation { change, array, settings }: &Variation, recipe: &Recipe) -> std::result::Result<(), String> {
    let suited = recipe.suited_to(*change);
    let has_factor = matches!(settings.get(Variation::FACTOR), Some(Literal::Int(_) | Literal::Float(_)));
    Err(match (change, array) {
        (_, Some(array)) if !suited.contains(&array.as_str()) => format!("`{change}` does not apply to `{array}`"),
        _ if change.is_of_arrays() && suited.is_empty() => format!("`{change}` applies to none of this spec's arrays"),
        (Change::Scaled, _) if !has_factor => "`scaled` needs a number, as in `scaled(x, by = 64)`".into(),
        (Change::Autotune | Change::Search, _) if !recipe.may_offer_configurations() => {
            format!("`{change}` is for kernels with `@triton.autotune`")
        }
        (Change::Autotune, _) if settings.is_empty() => "`autotune` needs a configuration's settings".into(),
        (Change::Stream | Change::Graph, _) if !recipe.takes_streams() => {
            format!("`{change}` needs each launch to be a Python function, or a host launcher that is passed `stream`")
        }
        (Change::Upstream, _) if !recipe.has_gradients() => "`upstream` needs a launch with `gradients`".into(),
        (Change::Rebatched, _) if recipe.fuzz.batch_axis.is_none() => "`rebatched` needs `batch_invariant`".into(),
        _ => return Ok(()),
    })
}
