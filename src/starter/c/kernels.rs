//! Finds a file's kernels among its functions.

use crate::c_source::declarations::{Declared, Function, functions};
use crate::c_source::{Dialect, Tokens};
use crate::starter::tables::{Constant, ConstantValue};
use indexmap::{IndexMap, IndexSet};

pub struct Kernel<'a> {
    /// The name comes with its namespaces.
    pub name: String,
    pub template: Vec<Constant>,
    pub parameters: Vec<Declared<'a>>,
    /// Its whole definition, with one space between tokens.
    pub code: String,
}

/// Where a language has no mark for kernels, each function that another file could call is one.
fn is_kernel(function: &Function, tokens: &Tokens, dialect: Dialect) -> bool {
    let has = |words: &[&str]| tokens.within(function.head.clone()).any(|token| words.contains(&token));
    let is_marked = match dialect.kernel_marks {
        [] => !has(&["static"]) && function.name != "alignas",
        marks => has(marks),
    };
    let is_member = tokens.within(function.head.clone()).last().is_none_or(|last| matches!(last, ":" | "," | "~"));
    is_marked && !is_member && function.body.is_some() && function.name != "main" && !function.name.starts_with("__")
}

fn by_name<'a>(tokens: &Tokens<'a>, dialect: Dialect) -> IndexMap<String, Vec<Function<'a>>> {
    let mut found = IndexMap::<_, Vec<_>>::new();
    for function in functions(tokens).into_iter().filter(|function| is_kernel(function, tokens, dialect)) {
        found.entry([&function.namespaces[..], &[function.name]].concat().join("::")).or_default().push(function);
    }
    found
}

pub fn names(tokens: &Tokens, dialect: Dialect) -> IndexSet<String> {
    by_name(tokens, dialect).into_keys().collect()
}

/// Returns the kernels that a spec can call, and the name of each other with the reason.
pub fn read<'a>(tokens: &Tokens<'a>, dialect: Dialect) -> (Vec<Kernel<'a>>, Vec<(String, String)>) {
    let (mut kernels, mut refusals) = (Vec::new(), Vec::new());
    for (name, overloads) in by_name(tokens, dialect) {
        // A template's specialisations share its draft.
        let is_overload = |other: &Function| tokens.get(other.head.start + 2) != ">";
        match describe(&name, &overloads[0], tokens) {
            _ if overloads[1..].iter().any(is_overload) => {
                refusals.push((name, "it is overloaded, and a call names only one function".into()));
            }
            Ok(kernel) => kernels.push(kernel),
            Err(parameter) => refusals.push((name, format!("a spec cannot give its parameter `{parameter}`"))),
        }
    }
    (kernels, refusals)
}

/// The error is the parameter that no spec can give.
fn describe<'a>(name: &str, function: &Function, tokens: &Tokens<'a>) -> Result<Kernel<'a>, String> {
    let parameters = function.parameters(tokens);
    let is_opaque = |word: &&str| *word == "sampler_t" || (word.starts_with("image") && word.ends_with("_t"));
    if let Some(odd) = parameters.iter().find(|it| it.has("&") || it.has(".") || it.subject().iter().any(is_opaque)) {
        return Err(odd.text());
    }
    let opening = function.head.clone().find(|&at| tokens.get(at) == "template").map(|at| at + 1);
    let template = opening.into_iter().flat_map(|opening| tokens.items(opening));
    let template = template.map(|item| template_parameter(&Vec::from_iter(tokens.within(item))));
    let end = function.body.as_ref().map_or(function.head.end, |body| body.end);
    let code = Vec::from_iter(tokens.within(function.head.start..end)).join(" ");
    Ok(Kernel { name: name.into(), template: template.collect::<Result<_, _>>()?, parameters, code })
}

fn template_parameter(tokens: &[&str]) -> Result<Constant, String> {
    let declared = Declared::new(tokens.iter().copied());
    let value = match tokens {
        _ if declared.has(".") || declared.has("template") => return Err(declared.text()),
        ["typename" | "class", ..] => ConstantValue::AnyType,
        _ if declared.has("bool") => ConstantValue::AnyBool,
        [.., "=", default] if default.parse::<i64>().is_ok() => ConstantValue::Given((*default).into()),
        _ => ConstantValue::Unknown,
    };
    Ok(Constant { name: declared.name().unwrap_or_default().into(), value })
}
