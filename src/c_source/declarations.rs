//! Finds the functions, parameters and typedefs that C declares.

use super::tokens::Tokens;
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;

/// One parameter, as its tokens.
pub struct Declared<'a>(Vec<&'a str>);

impl Declared<'_> {
    pub fn text(&self) -> String {
        self.0.join(" ").replace("* ", "*").replace(" [ ", "[").replace(" ]", "]")
    }

    pub fn name(&self) -> Option<&str> {
        self.name_position().map(|at| self.0[at])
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

fn is_word(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
}

/// Lists each function declared at file scope, with the place of its opening bracket.
pub fn functions<'a>(tokens: &Tokens<'a>) -> Vec<(&'a str, usize)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < tokens.places.len() {
        if is_word(tokens.get(at)) && tokens.closer(at + 1, "(").is_some() {
            found.push((tokens.get(at), at + 1));
        }
        at = tokens.closer(at, "(").or(tokens.closer(at, "{")).unwrap_or(at) + 1;
    }
    found
}

pub fn parameters<'a>(tokens: &Tokens<'a>, opening: usize) -> Vec<Declared<'a>> {
    let (mut parameters, mut end) = (Vec::new(), opening);
    while end == opening || tokens.get(end) == "," {
        let start = end + 1;
        end = tokens.end_of_item(start);
        parameters.push(Declared((start..end).map(|at| tokens.get(at)).collect()));
    }
    parameters.retain(|parameter| !matches!(parameter.0[..], [] | ["void"]));
    parameters
}

/// Finds the plain typedefs in a source. A name that has several meanings maps to `None`.
pub fn typedefs(text: &str) -> HashMap<String, Option<String>> {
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
