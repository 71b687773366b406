//! Finds the functions, parameters and typedefs that C and C++ declare, from their tokens.

use super::tokens::{Tokens, is_word};
use crate::tensor::Scalar;
use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;
use strum::VariantArray;

/// A function outside any class. Its places count tokens.
pub struct Function<'a> {
    pub name: &'a str,
    pub namespaces: Vec<&'a str>,
    /// All of its declaration that comes before its name.
    pub head: Range<usize>,
    pub body: Option<Range<usize>>,
}

/// One parameter, as its tokens.
pub struct Declared<'a>(Vec<&'a str>);

/// A name that has several meanings maps to `None`.
pub type Typedefs = HashMap<String, Option<String>>;

impl Function<'_> {
    pub fn parameters<'a>(&self, tokens: &Tokens<'a>) -> Vec<Declared<'a>> {
        let all = tokens.items(self.head.end + 1).into_iter().map(|item| Declared::new(tokens.within(item)));
        all.filter(|parameter| !matches!(parameter.0[..], [] | ["void"])).collect()
    }
}

impl<'a> Declared<'a> {
    /// Leaves out any default value.
    pub fn new(tokens: impl Iterator<Item = &'a str>) -> Self {
        Self(tokens.take_while(|&token| token != "=").collect())
    }

    pub fn text(&self) -> String {
        self.0.join(" ").replace("* ", "*").replace(" [ ", "[").replace(" ]", "]").replace(" : : ", "::")
    }

    pub fn name(&self) -> Option<&'a str> {
        self.name_position().map(|at| self.0[at])
    }

    pub fn has(&self, token: &str) -> bool {
        self.0.contains(&token)
    }

    /// Counts the levels of pointers. An array is passed as one.
    pub fn pointers(&self) -> usize {
        self.0[..self.bounds_position()].iter().filter(|&&token| token == "*").count() + usize::from(self.has("["))
    }

    /// Returns the type of the value, or of what is pointed to, with its qualifiers.
    pub fn subject(&self) -> &[&'a str] {
        let end = self.0.iter().position(|&token| token == "*").or(self.name_position().filter(|&at| at > 0));
        &self.0[..end.unwrap_or(self.0.len())]
    }

    fn bounds_position(&self) -> usize {
        self.0.iter().position(|&token| token == "[").unwrap_or(self.0.len())
    }

    fn name_position(&self) -> Option<usize> {
        self.0[..self.bounds_position()].iter().rposition(|token| is_word(token))
    }

    /// Returns the same declaration with `name` in place of the parameter's own.
    pub fn renamed(&self, name: &str) -> String {
        let (end, own) = (self.bounds_position(), self.name_position());
        let mut tokens: Vec<_> =
            self.0[..end].iter().enumerate().map(|(at, &token)| if Some(at) == own { name } else { token }).collect();
        tokens.retain(|&token| token != "register");
        // An array's bounds may name other parameters, so they go, and it is a pointer to its innermost items.
        format!("{}{}", tokens.join(" "), if end < self.0.len() { "[1]" } else { "" })
    }
}

/// Lists definitions and prototypes alike. An attribute that has arguments looks like one of them.
pub fn functions<'a>(tokens: &Tokens<'a>) -> Vec<Function<'a>> {
    let (mut found, mut start, mut at) = (Vec::new(), 0, 0);
    // Each name comes with the place of its namespace's end.
    let mut namespaces = Vec::<(&str, usize)>::new();
    while at < tokens.places.len() {
        namespaces.retain(|&(_, end)| at < end);
        if let Some(close) = tokens.closer(at + 1, "(").filter(|_| is_word(tokens.get(at))) {
            let namespaces = namespaces.iter().map(|&(name, _)| name).collect();
            found.push(Function { name: tokens.get(at), namespaces, head: start..at, body: body_after(close, tokens) });
        }
        let is_linkage = at == start + 2 && tokens.get(start) == "extern" && tokens.get(start + 1).starts_with('"');
        match tokens.closer(at, "{") {
            Some(_) if is_linkage => {}
            Some(end) if tokens.get(start) == "namespace" => {
                namespaces.extend(tokens.within(start + 1..at).filter(|token| is_word(token)).map(|name| (name, end)));
            }
            end => at = end.or(tokens.closer(at, "(")).unwrap_or(at),
        }
        if matches!(tokens.get(at), ";" | "{" | "}") {
            start = at + 1;
        }
        at += 1;
    }
    found
}

fn body_after(parameters_end: usize, tokens: &Tokens) -> Option<Range<usize>> {
    let mut at = parameters_end + 1;
    while matches!(tokens.get(at), "noexcept" | "__attribute__") {
        at = tokens.closer(at + 1, "(").unwrap_or(at) + 1;
    }
    Some(at + 1..tokens.closer(at, "{")?)
}

/// Finds the plain typedefs in a source.
pub fn typedefs(text: &str) -> Typedefs {
    static TYPEDEF: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)typedef\s+((?:unsigned\s+)?\w+)\s+(\w+)\s*;").expect("it is valid"));
    let mut meanings = HashMap::new();
    // Most sources have none, and are spared the cost of compiling the pattern.
    if !text.contains("typedef") {
        return meanings;
    }
    for (_, [meaning, name]) in TYPEDEF.captures_iter(text).map(|found| found.extract()) {
        let meaning = Some(meaning.split_whitespace().collect::<Vec<_>>().join(" "));
        let known = meanings.entry(name.to_owned()).or_insert_with(|| meaning.clone());
        if *known != meaning {
            *known = None;
        }
    }
    meanings
}

/// Reads a type's name, such as `unsigned int` or `float4`, as a scalar and a count of them.
pub fn numbers_named(name: &str, typedefs: &Typedefs) -> Option<(Scalar, usize)> {
    // Typedefs may go in a circle.
    let meanings = std::iter::successors(Some(name), |name| typedefs.get(*name)?.as_deref()).take(8);
    let name = meanings.last()?.replace("unsigned ", "u");
    let base = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let scalar = Scalar::VARIANTS.iter().copied().find(|scalar| scalar.c_name() == base)?;
    Some((scalar, name[base.len()..].parse().unwrap_or(1)))
}
