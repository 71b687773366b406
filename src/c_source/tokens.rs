//! C source as tokens that remember their places, with brackets paired.

use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Patterns for a comment, and for a string or a character. A backslash carries either on to the next line.
pub const COMMENT: &str = r"//(?:\\\r?\n|[^\n])*|/\*(?s:.*?)\*/";
pub const QUOTED: &str = r#""(?:\\\r\n|\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;

/// A token is a comment, a string, a character, a number, a word, an operator of several letters, or else any one
/// letter.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let rest = r"[0-9][0-9A-Za-z_.]*|[0-9A-Za-z_]+|->|\+\+|--|&&|\|\||<<=|>>=|[-+*/%&|^=!<>]=|[^ \t\r\n\\]";
    Regex::new(&format!("{COMMENT}|{QUOTED}|{rest}")).expect("the pattern is valid")
});

/// A directive runs to the end of its line, and a comment within it may run further.
pub fn directive_pattern() -> String {
    format!(r"(?m)^[ \t]*#(?:\\\r?\n|{COMMENT}|{QUOTED}|[^\n])*")
}

/// Both sides of each `#if` stay.
pub fn without_directives(text: &str) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("(?<kept>{COMMENT}|{QUOTED})|{}", directive_pattern())).expect("the pattern is valid")
    });
    PART.replace_all(text, "$kept").into_owned()
}

pub fn is_word(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
}

pub struct Tokens<'a> {
    text: &'a str,
    pub places: Vec<Range<usize>>,
    /// Each opening bracket has the place of the one that closes it.
    closers: Vec<Option<usize>>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let is_code = |token: &regex::Match| !token.as_str().starts_with("//") && !token.as_str().starts_with("/*");
        let places: Vec<_> = TOKEN.find_iter(text).filter(is_code).map(|token| token.range()).collect();
        let (mut closers, mut open) = (vec![None; places.len()], Vec::new());
        for (at, place) in places.iter().enumerate() {
            match &text[place.clone()] {
                "(" | "[" | "{" => open.push(at),
                ")" | "]" | "}" => {
                    if let Some(opener) = open.pop() {
                        closers[opener] = Some(at);
                    }
                }
                _ => {}
            }
        }
        Self { text, places, closers }
    }

    /// A token is empty past the end.
    pub fn get(&self, at: usize) -> &'a str {
        self.places.get(at).map_or("", |place| &self.text[place.clone()])
    }

    pub fn within(&self, places: Range<usize>) -> impl Iterator<Item = &'a str> + Clone + use<'a, '_> {
        places.map(|at| self.get(at))
    }

    /// Splits the list of parameters that opens at a `(` or a `<`. A template's arguments within it stay whole.
    pub fn items(&self, opening: usize) -> Vec<Range<usize>> {
        let (mut items, mut start, mut at, mut angles) = (Vec::new(), opening + 1, opening + 1, 0);
        loop {
            match self.get(at) {
                "<" => angles += 1,
                ">" if angles > 0 => angles -= 1,
                "," if angles == 0 => {
                    items.push(start..at);
                    start = at + 1;
                }
                ">" | ";" | ")" | "]" | "}" | "" => break,
                _ => at = self.closers[at].unwrap_or(at),
            }
            at += 1;
        }
        if at > opening + 1 {
            items.push(start..at);
        }
        items
    }

    /// Finds what closes the token at `at`, if that is `opener`.
    pub fn closer(&self, at: usize, opener: &str) -> Option<usize> {
        self.closers.get(at).copied().flatten().filter(|_| self.get(at) == opener)
    }

    /// Finds the first token from `start` on that ends an operand of a comma: that, a semicolon, or a closing bracket.
    pub fn end_of_item(&self, start: usize) -> usize {
        let mut at = start;
        while !matches!(self.get(at), "," | ";" | ")" | "]" | "}" | "") {
            at = self.closers[at].unwrap_or(at) + 1;
        }
        at
    }
}
