//! Mistakes that show only in a recipe as a whole.

use crate::expr::{Error, Names, Result, Span};
use crate::job::{Action, Argument, Expectation, Feature, Recipe, Tolerance};

/// Checks the lets and arrays. A let that is one unknown word was most likely meant as text.
pub fn in_definitions(names: &Names) -> Vec<Error> {
    let mut errors = names.check_definitions();
    for (name, expr) in &names.definitions.lets {
        let Some(word) = expr.as_name().filter(|word| !names.has(word)) else { continue };
        for error in errors.iter_mut().filter(|error| error.span == expr.span) {
            error.message +=
                &format!("\nA let is an expression, so text needs quotes of its own: {name} = \"'{word}'\"");
        }
    }
    errors
}

/// Finds the unknown names in all the expressions that are not definitions.
pub fn unknown_names(recipe: &Recipe, default: Option<&Tolerance>, names: &Names) -> Vec<Error> {
    let mut plain: Vec<_> = recipe.kernel.defines.iter().chain([&recipe.kernel.fast_math]).collect();
    plain.extend(recipe.bench.iter().flat_map(|bench| [&bench.keeps, &bench.flops, &bench.bytes]).flatten());
    for usage in recipe.usages.values() {
        if let Some((Expectation::Contents(contents), _)) = &usage.expect {
            plain.extend(contents.expressions());
        }
        plain.extend(usage.tolerance.iter().flat_map(|tolerance| tolerance.expressions()).chain(&usage.written));
    }
    let unattached = Vec::from_iter(recipe.operator.iter().flat_map(|own| own.tolerances.values()).chain(default));
    plain.extend(unattached.iter().flat_map(|tolerance| tolerance.expressions()));
    let tolerances = recipe.usages.values().map(|usage| &usage.tolerance);
    let mut results = Vec::new();
    for tolerance in tolerances.chain(recipe.checks.iter().map(|check| &check.tolerance)).flatten().chain(unattached) {
        if let Tolerance::Derived { precision: Some(precision), .. } = tolerance
            && let Err(error) = names.check_type(precision, &[])
        {
            return vec![error];
        }
    }
    for check in &recipe.checks {
        plain.extend(check.tolerance.iter().flat_map(|tolerance| tolerance.expressions()));
        results.extend([&check.actual, &check.expect].map(|expr| names.check(expr, &["after"])));
    }
    for step in &recipe.steps {
        let mut in_view = Vec::new();
        for (name, values) in &step.repeat {
            results.push(names.check(values, &in_view));
            in_view.push(name.as_str());
        }
        results.extend(step.guard.iter().map(|guard| names.check(guard, &in_view)));
        match &step.action {
            Action::Nested(nested) => results.extend(nested.expressions().map(|expr| names.check(expr, &in_view))),
            Action::Call(call) => {
                results.extend(call.expressions().map(|expr| names.check(expr, &in_view)));
                in_view.extend(Argument::WORDS);
                results.extend(call.passed().map(|argument| names.check(argument, &in_view)));
            }
        }
    }
    plain.extend(recipe.connections.iter().flat_map(|connection| &connection.results).map(|(_, expr)| expr));
    results.into_iter().chain(plain.into_iter().map(|expr| names.check(expr, &[]))).filter_map(Result::err).collect()
}

/// A spec must check something, and each of its arrays must have a part to play.
pub fn unused_arrays(recipe: &Recipe, top: Span) -> Vec<Error> {
    let (read_after, mut errors) = (recipe.read_after(), Vec::new());
    for (name, usage) in &recipe.usages {
        let array = &recipe.definitions.arrays[name];
        if array.init.is_none() && usage.expect.is_none() && !usage.scratch && !read_after.contains(&name.as_str()) {
            errors.push(Error::new(array.span, format!("`{name}` needs `init`, `expect` or `scratch = true`")));
        }
        if usage.symbol.is_some()
            && let Some(reason) = recipe.kernel.language.lacks(Feature::Symbols)
        {
            errors.push(Error::new(array.span, reason));
        }
    }
    let has_answer = recipe.operator.is_some() || recipe.usages.values().any(|usage| usage.expect.is_some());
    if recipe.checks.is_empty() && !has_answer && errors.is_empty() {
        let place = recipe.definitions.arrays.last().map_or(top, |(_, array)| array.span);
        errors.push(Error::new(place, "this spec checks nothing: give an array `expect`, or add a [[check]]"));
    }
    errors
}
